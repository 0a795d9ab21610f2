"""Decides whether a run may ship: is it surely no worse than the baseline by more than a margin?"""

import math
from collections.abc import Iterable, Mapping, Sequence

from rankgauge.base.display import brief
from rankgauge.base.errors import InputError
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.statistics.paired import ALPHA

EXIT_STATUS = {"fail": 1, "inconclusive": 3, "pass": 0}  # The gravest comes first.


def margins(given: float | Mapping[str, float] | None, asked: Sequence[Metric]) -> dict[str, float]:
    """The margin of each metric that the gate holds to one."""
    if not isinstance(given, Mapping):
        given = {} if given is None else {metric.name: given for metric in asked}
    found: dict[str, float] = {}
    named = [(metric, margin) for names, margin in given.items() for metric in parse_metrics(names)]
    for metric, margin in named:
        if metric not in asked:
            raise InputError(
                f"There is a margin for {metric.name}, which is not measured. Add it to the metrics"
                f" with -m, or give margins only for: {', '.join(each.name for each in asked)}."
            )
        if margin >= 1 and metric.definition.bounded:
            raise InputError(
                f"A margin of {brief(margin)} could never fail, as {metric.name} lies between 0 "
                "and 1. Give it in the metric's units, such as 0.01 for one point."
            )
        if found.setdefault(metric.name, margin) != margin:
            raise InputError(f"{metric.name} has two margins. Give it one.")
    return found


def decide(bounds: tuple[float, float], margin: float, barred: bool = False) -> str:
    """From the difference's one-sided 95% bounds. Bounds that are NaN decide nothing."""
    lower, upper = bounds
    if lower > -margin and not barred:
        return "pass"
    return "fail" if upper < -margin else "inconclusive"


def missed_share(queries: float) -> float:
    """The share of all queries that could move, at 95%, though none in a sample this large did."""
    return 1 - math.pow(ALPHA, 1 / queries)


def gravest(decisions: Iterable[str | None]) -> str | None:
    """The decision of the whole gate, or ``None`` if nothing was gated."""
    made = set(decisions)
    return next((decision for decision in EXIT_STATUS if decision in made), None)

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
    """The margin of each metric, or part of one such as ``ndcg@10[tail]``, that the gate holds."""
    if not isinstance(given, Mapping):
        given = {} if given is None else {metric.name: given for metric in asked}
    found: dict[str, float] = {}
    named = [(metric, margin) for names, margin in given.items() for metric in _named(names)]
    for metric, margin in named:
        if metric.whole not in asked:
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


def _named(names: str) -> list[Metric]:
    whole, bracket, part = names.partition("[")
    if not (bracket and part.endswith("]")):
        return [*parse_metrics(names)]
    return [metric.with_part(part[:-1]) for metric in parse_metrics(whole)]


def refuse_unmeasured(margins: Iterable[str], measured: Sequence[str]) -> None:
    """Which parts a metric has is known only once it is measured."""
    for name in (name for name in margins if name not in measured):
        raise InputError(
            f"There is a margin for {name}, which is not measured. Add the option that makes it, "
            f"such as --by-item, or give margins only for: {', '.join(measured)}."
        )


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

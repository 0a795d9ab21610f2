"""Decides whether a run may ship: is it surely no worse than the baseline by more than a margin?"""

import math
from collections.abc import Iterable

from rankgauge.statistics.paired import ALPHA

EXIT_STATUS = {"fail": 1, "inconclusive": 3, "pass": 0}  # The gravest comes first.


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

"""Decides whether a run may ship: is it surely no worse than the baseline by more than a margin?"""

from collections.abc import Iterable

EXIT_STATUS = {"fail": 1, "inconclusive": 3, "pass": 0}  # The gravest comes first.


def decide(bounds: tuple[float, float], margin: float, barred: bool = False) -> str:
    """From the difference's one-sided 95% bounds. Bounds that are NaN decide nothing."""
    lower, upper = bounds
    if lower > -margin and not barred:
        return "pass"
    return "fail" if upper < -margin else "inconclusive"


def gravest(decisions: Iterable[str | None]) -> str | None:
    """The decision of the whole gate, or ``None`` if nothing was gated."""
    made = set(decisions)
    return next((decision for decision in EXIT_STATUS if decision in made), None)

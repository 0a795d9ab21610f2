"""Decides whether a run may ship: is it surely no worse than the baseline by more than a margin?"""

from collections.abc import Iterable

from rankgauge.base.results import Finding

EXIT_STATUS = {"fail": 1, "inconclusive": 3, "pass": 0}  # The gravest comes first.

# Findings under which the figures cannot show that nothing was lost, each with its gist.
ALARMS = {
    "no_common_items": "the truth and a run have no item in common",
    "all_zero": "every query scores 0",
    "skipped_queries": "a run skips queries that the baseline answers",
}


def alarms(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each alarm raised. These lead a verdict, and bar the gate from passing."""
    raised = {finding.code: finding for finding in findings}
    return [raised[code] for code in ALARMS if code in raised]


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

"""Decides whether a run may ship: is it surely no worse than the baseline by more than a margin?"""

import math
from collections.abc import Iterable
from dataclasses import replace

from rankgauge.statistics.paired import ALPHA, Outcome

EXIT_STATUS = {"fail": 1, "inconclusive": 3, "pass": 0}  # The gravest comes first.
FEW_MOVED = 20  # Fewer moved queries say too little about how large a move can be.
USUAL_MOVE = 0.1  # of the metric's scale; the least size that is assumed for a loss not yet seen
_Z = 1.644854  # the normal distribution's one-sided 95% point


def decide(bounds: tuple[float, float], margin: float, barred: bool = False) -> str:
    """From the difference's one-sided 95% bounds. Bounds that are NaN decide nothing."""
    lower, upper = bounds
    if lower > -margin and not barred:
        return "pass"
    return "fail" if upper < -margin else "inconclusive"


def missed_share(queries: float) -> float:
    """The share of all queries that could move, at 95%, though none in a sample this large did."""
    return 1 - math.pow(ALPHA, 1 / queries)


def allow_for_rare_losses(outcome: Outcome, moved: int, scale: float) -> Outcome:
    """The outcome with a lower bound that holds when few queries moved, or none.

    The t bound shrinks to the mean there, though a sample can easily miss a rare loss. This one
    follows the exact Poisson bound on a count of losses: 3 for none seen, 4.7 for one, 6.3 for
    two. Each is as large as the moves that were seen, and at least ``USUAL_MOVE`` of ``scale``.
    """
    estimate = outcome.estimate
    if moved >= FEW_MOVED or 2 * moved > estimate.count or math.isnan(outcome.bounds[0]):
        return outcome
    squares = estimate.count * (estimate.degrees * estimate.error**2 + estimate.mean**2)
    size = max(math.sqrt(squares / max(moved, 1)), USUAL_MOVE * scale)
    one_loss = size * missed_share(estimate.degrees + 1) / 3
    lower = estimate.mean - (3 - _Z) * one_loss - _Z * math.hypot(estimate.error, one_loss)
    return replace(outcome, bounds=(min(lower, outcome.bounds[0]), outcome.bounds[1]))


def gravest(decisions: Iterable[str | None]) -> str | None:
    """The decision of the whole gate, or ``None`` if nothing was gated."""
    made = set(decisions)
    return next((decision for decision in EXIT_STATUS if decision in made), None)

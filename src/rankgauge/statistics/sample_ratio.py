"""Tests whether units were shared among variants as planned."""

import math
from collections.abc import Sequence

ALARM = 0.001
_CONCENTRATION = 1000  # of the Dirichlet alternative: Beta(500, 500) for an even pair


def mismatch_p_value(counts: Sequence[int], shares: Sequence[float], *, sequential: bool) -> float:
    """Pearson's chi-square, or the reciprocal of a Bayes factor, which is safe to watch."""
    from scipy.special import chdtrc

    total, pairs = sum(counts), list(zip(counts, shares, strict=True))
    if len(pairs) < 2 or not total:
        return 1.0
    if not sequential:
        squares = sum((count - total * share) ** 2 / (total * share) for count, share in pairs)
        return float(chdtrc(len(pairs) - 1, squares))

    def evidence(count: int, share: float) -> float:
        prior = _CONCENTRATION * share
        return math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)

    log_factor = sum(evidence(*pair) for pair in pairs) - evidence(total, 1)
    return math.exp(-max(log_factor, 0))

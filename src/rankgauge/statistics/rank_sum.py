"""The Mann-Whitney U test of values from 0 to 1, from histograms, which add up."""

import math
from typing import NamedTuple

import numpy as np

from rankgauge.base.ragged import Array

_STEPS = 10_000


class RankSum(NamedTuple):
    u: float
    superiority: float  # the chance that a variant's value beats a control's, ties counting half
    p_value: float


def histogram(values: Array) -> Array:
    """Counts of the values, rounded to four decimals."""
    # Just over a half, so that a fraction such as 1/32 rounds one way whatever its last bit.
    return np.bincount((values * _STEPS + 0.500001).astype(np.int64), minlength=_STEPS + 1)


def mann_whitney(control: Array, variant: Array) -> RankSum:
    """Two-sided, by the normal approximation with tie and continuity corrections."""
    control, variant = control.astype(np.float64), variant.astype(np.float64)
    ties, pairs = control + variant, float(control.sum() * variant.sum())
    u, total = float((variant * (control.cumsum() - control / 2)).sum()), float(ties.sum())
    variance = pairs / 12 * float((ties * (total**2 - ties**2)).sum()) / (total * (total - 1))
    distance = max(abs(u - pairs / 2) - 0.5, 0)
    return RankSum(u, u / pairs, math.erfc(distance / math.sqrt(2 * variance)) if variance else 1.0)

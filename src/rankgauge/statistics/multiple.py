"""Corrects p-values for the number of tests that were made."""

from collections.abc import Sequence

import numpy as np


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment. A NaN stands for a test that was not made, and stays NaN."""
    adjusted = np.array(p_values, dtype=np.float64)
    made = np.count_nonzero(~np.isnan(adjusted))
    order = np.argsort(adjusted)[:made]
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(made, 0, -1)).clip(max=1)
    return [float(p) for p in adjusted]

"""The sums behind a weighted mean and its interval, for groups of queries that can be pooled.

A group is one row: its count, its largest weight, its mean, and the sums of w, w², w² d and w² d².
Here w is a weight over the largest, and d is a value's distance from the mean.
"""

import numpy as np

from rankgauge.base.ragged import Array, lengths_of, rows_where
from rankgauge.statistics.means import Estimate, estimate


def group_sums(values: Array, weights: Array | None, starts: Array) -> Array:
    """Group ``g`` owns ``values[starts[g]:starts[g + 1]]``. NaN and a weight of 0 do not count."""
    if weights is None and len(starts) == 2:  # The usual case takes fewer steps.
        n = (found := estimate(values)).count
        squares = found.error**2 * n * (n - 1) if n > 1 else 0
        return np.array([[n, 1, found.mean, n, n, 0, squares]], float)
    left_out = np.isnan(values) if weights is None else np.isnan(values) | ~(weights > 0)
    if left_out.any():
        rows, starts = rows_where(~left_out, starts)
        values, weights = values[rows], None if weights is None else weights[rows]
    sums, filled = np.zeros((len(starts) - 1, 7)), lengths_of(starts) > 0
    lows, counts = starts[:-1][filled], lengths_of(starts)[filled]

    def total(terms: Array) -> Array:
        """Each group's sum. The terms' leading bits add up exactly, so order does not show."""
        largest = np.maximum.reduceat(np.abs(terms), lows).clip(1e-280, 1e280)
        shift = np.ldexp(1.0, np.frexp(largest)[1] + np.frexp(counts)[1] + 1).repeat(counts)
        leading = terms + shift - shift
        return np.asarray(np.add.reduceat(leading, lows) + np.add.reduceat(terms - leading, lows))

    if weights is None:
        means = total(values) / counts
        spread = total(np.square(values - means.repeat(counts)))
        columns = [np.ones(len(lows)), means, counts, counts, 0 * counts, spread]
    else:
        largest = np.maximum.reduceat(weights, lows)
        w = weights / largest.repeat(counts)
        means = total(w * values) / (weight := total(w))
        wd = w * (values - means.repeat(counts))
        columns = [largest, means, weight, total(w * w), total(w * wd), total(wd * wd)]
    sums[filled] = np.column_stack([counts, *columns])
    return sums


def pooled(sums: Array) -> Estimate:
    """The mean over the queries of all these groups."""
    if len(sums) != 1:
        sums = sums[sums[:, 0] > 0]
    if len(sums) < 2:
        count, _, mean, weight, squares, _, spread = sums[0].tolist() if len(sums) else [0] * 7
        return Estimate.from_sums(int(count), mean, weight, squares, spread)
    counts, largest, means, w, ww, wwd, wwdd = sums.T
    scale = largest / largest.max()
    weight = (scale * w).sum()
    mean = means[0] + (scale * w * (means - means[0])).sum() / weight
    shift = means - mean
    spread = (scale**2 * (wwdd + 2 * shift * wwd + shift**2 * ww)).sum()
    totals = map(float, (mean, weight, (scale**2 * ww).sum(), max(spread, 0)))
    return Estimate.from_sums(int(counts.sum()), *totals)

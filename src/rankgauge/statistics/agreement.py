"""How far raters agree, beyond what chance would give. Each measure is NaN where undefined."""

import math

import numpy as np

from rankgauge.base.ragged import Array


def cohen_kappa(confusion: Array) -> float:
    """Cohen's kappa from a square table of counts.

    >>> cohen_kappa(np.array([[20, 5], [10, 15]]))
    0.4
    """
    total = int(confusion.sum())
    chance = int(confusion.sum(0) @ confusion.sum(1))
    if chance == total**2:
        return math.nan
    return (total * int(confusion.trace()) - chance) / (total**2 - chance)


def ordinal_alpha(units: Array, levels: Array, copies: Array | None = None) -> float:
    """Krippendorff's ordinal alpha, from each rating's unit and level, both numbered from 0.

    A unit stands for ``copies[unit]`` equal ones. The ordinal distance of two levels is the
    squared difference of their mid-ranks, so alpha compares sums of squares and takes linear time.
    """
    sizes = np.bincount(units)
    paired = sizes[units] > 1
    units, levels = units[paired], levels[paired]
    weights = np.ones(len(units)) if copies is None else copies[units]
    counts = np.bincount(levels, weights)
    if np.count_nonzero(counts) < 2:
        return math.nan
    total, size = counts.sum(), sizes[units]
    ranks = (counts.cumsum() - counts / 2 - total / 2)[levels]
    within = (ranks - np.bincount(units, ranks)[units] / size) ** 2 * size / (size - 1)
    return float(1 - (total - 1) / total * (weights * within).sum() / (weights * ranks**2).sum())


def alpha_of_two(confusion: Array) -> float:
    """The ordinal alpha of two raters, from their table of counts."""
    cells = np.nonzero(confusion)
    units = np.tile(np.arange(len(cells[0])), 2)
    return ordinal_alpha(units, np.concatenate(cells), confusion[cells])

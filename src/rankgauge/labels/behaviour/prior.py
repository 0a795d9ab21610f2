"""Shrinks each pair's rate towards that of pairs shown at about the same position."""

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array

_ACTED_PER_BAND, _MOST_BANDS = 30, 20
_GUESS = 3  # pairs' worth of belief that true rates spread as widely as their mean
_LEAST_SPREAD = 0.1  # their variance over their squared mean


def shrink(pairs: pl.DataFrame, smoothing: float | None) -> Array:
    """Each pair's gain per examination, after ``smoothing`` more at its band's mean.

    By default each band's strength is its noise over its spread of true rates (empirical Bayes).
    A pair earns the prior by its actions, so one with none, or only stale ones, stays at 0.
    """
    gain, squares, acted, examinations, shown, depth = (
        pairs[name].to_numpy()
        for name in ("gain", "squares", "acted", "examinations", "impressions", "depth")
    )
    if not gain.any():
        return gain
    band = _bands(depth, gain > 0)

    def total(values: Array) -> Array:
        return np.bincount(band, values)[band]

    with np.errstate(all="ignore"):  # A band with no gain has no prior, and needs none.
        # Past a few actions, more traffic adds little to a pair's weight in its band's mean.
        weight = 1 / (examinations + total(examinations) / total(acted))
        mean = total(weight * gain) / total(weight * examinations)
        noise = squares - (gain**2 - squares) / np.maximum(np.maximum(shown, examinations) - 1, 1)
        excess = total(weight**2 * ((gain - mean * examinations) ** 2 - noise)) / mean**2
        spread = np.maximum(
            (excess + _GUESS) / (total((weight * examinations) ** 2) + _GUESS), _LEAST_SPREAD
        )
        learnt = total(weight * noise) / total(weight * examinations) / (spread * mean**2)
        strength = learnt if smoothing is None else smoothing
        grades = (gain + strength * mean * acted / (acted + 1)) / (examinations + strength)
    return np.where(np.isfinite(grades), grades, 0.0)


def _bands(depth: Array, acted: Array) -> Array:
    """Number ranges of mean position that hold equally many pairs with an action."""
    count = np.clip(acted.sum() // _ACTED_PER_BAND, 1, _MOST_BANDS)
    depth = depth.round(6)  # Equal positions fall in one band, whatever the rounding.
    ends = np.quantile(depth[acted], np.arange(1, count) / count, method="lower")
    return np.searchsorted(ends, depth)

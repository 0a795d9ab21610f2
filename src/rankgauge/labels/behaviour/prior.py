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
    gain, squares, acted, looks, shown, depth = (
        pairs[name].to_numpy()
        for name in ("gain", "squares", "acted", "looks", "impressions", "depth")
    )
    if not gain.any():
        return gain
    band = _bands(depth, gain > 0)

    def total(values: Array) -> Array:
        return np.bincount(band, values)[band]

    with np.errstate(all="ignore"):  # A band with no gain has no prior, and needs none.
        # Past a few actions, more traffic gives a pair no more say in its band.
        say = 1 / (looks + total(looks) / total(acted))
        mean = total(say * gain) / total(say * looks)
        noise = squares - (gain**2 - squares) / np.maximum(np.maximum(shown, looks) - 1, 1)
        excess = total(say**2 * ((gain - mean * looks) ** 2 - noise)) / mean**2
        spread = np.maximum((excess + _GUESS) / (total((say * looks) ** 2) + _GUESS), _LEAST_SPREAD)
        learnt = total(say * noise) / total(say * looks) / (spread * mean**2)
        strength = learnt if smoothing is None else smoothing
        grades = (gain + strength * mean * acted / (acted + 1)) / (looks + strength)
    return np.where(np.isfinite(grades), grades, 0.0)


def _bands(depth: Array, acted: Array) -> Array:
    """Number ranges of mean position that hold equally many pairs with an action."""
    count = np.clip(acted.sum() // _ACTED_PER_BAND, 1, _MOST_BANDS)
    depth = depth.round(6)  # Equal positions share a band, whatever the rounding.
    ends = np.quantile(depth[acted], np.arange(1, count) / count, method="lower")
    return np.searchsorted(ends, depth)

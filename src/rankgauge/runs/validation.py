"""Cross-validates the choice of a setting, against the baseline that is best on all queries."""

import math
from dataclasses import dataclass

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.statistics.means import Estimate, estimate
from rankgauge.statistics.paired import ALPHA, ROUNDING, t_test

_DRAWS, _NORMAL = 2000, 1.959964


@dataclass(frozen=True)
class Validation:
    """Each query is measured under the setting that did best on the other folds.

    Attributes:
        fold: Each query's fold.
        chosen: Each fold's setting.
        baseline: One for all folds. Chosen in each, it could fall below every run, and fake a gain.
        tuned: Each query's held-out value.
        widening: How many times wider than the paired t interval ``interval`` is.
    """

    fold: Array
    chosen: Array
    baseline: int
    tuned: Array
    difference: Estimate
    interval: tuple[float, float]
    widening: float

    @classmethod
    def of(
        cls, values: Array, weights: Array, direction: int, simple: int, folds: int, seed: int
    ) -> "Validation":
        """``values`` has a row for each query. Its first ``simple`` columns may be the baseline."""
        rng, rows = np.random.default_rng(seed), np.arange(len(values))
        fold = rng.permutation(len(values)) % folds
        # Only differences between settings matter, and these are exactly 0 where two agree.
        shares = direction * weights / weights.sum()
        gains = (values - values[:, :1]) * shares[:, None]
        sums = np.array([gains[fold == each].sum(0) for each in range(folds)])
        total = gains.sum(0)
        chosen, baseline = first_best(sums.sum(0) - sums), int(first_best(total[:simple]))
        tuned = values[rows, chosen[fold]]
        difference = estimate(tuned - values[:, baseline], weights)
        noise = gains - np.outer(np.abs(shares), total)
        widening = _widening(total, noise.T @ noise, simple, folds, rng)
        outcome, mean = t_test(difference), difference.mean
        reach = (outcome.interval[1] - mean) * widening
        if outcome.constant and mean and outcome.p_value >= ALPHA:  # too few to rule out luck
            reach = math.nan
        interval = mean - reach, mean + reach
        return cls(fold, chosen, baseline, tuned, difference, interval, widening)


def first_best(gains: Array) -> Array:
    """Along the last axis, the first entry that only rounding parts from the highest."""
    slack = ROUNDING * np.abs(gains).max(-1, keepdims=True)
    return np.asarray((gains >= gains.max(-1, keepdims=True) - slack).argmax(-1))


def _widening(
    means: Array, covariance: Array, simple: int, folds: int, rng: np.random.Generator
) -> float:
    """How far the t interval must stretch, as the held-out values are not independent.

    A setting that is lucky on all the queries is chosen in every fold, and brings its luck along.
    So the whole procedure is replayed on normal fold totals with the settings' own covariance: with
    the settings all equal, as far apart as they seem, and half way. The worst case counts.
    """
    sizes, axes = np.linalg.eigh(covariance / folds)
    root = ((axes * np.sqrt(sizes.clip(min=0))) @ axes.T).astype(np.float32)
    noise = rng.standard_normal((_DRAWS * folds, len(means)), np.float32) @ root
    noise = noise.reshape(_DRAWS, folds, -1)
    whole = noise.sum(1, keepdims=True)
    others, variances, worst = whole - noise, covariance.diagonal(), _NORMAL
    for apart in (0, 0.5, 1):
        seen = others + (apart * means * (folds - 1) / folds).astype(np.float32)
        a, b = seen.argmax(-1), (whole + apart * means)[..., :simple].argmax(-1)
        luck_a, luck_b = (np.take_along_axis(noise, at[..., None], -1).sum((1, 2)) for at in (a, b))
        spread = (variances[a] + variances[b] - 2 * covariance[a, b]).mean(1)
        if (moved := spread > 1e-9 * variances.max()).any():
            t = np.abs(luck_a - luck_b) * moved / np.sqrt(np.where(moved, spread, 1))
            worst = max(worst, float(np.quantile(t, 1 - ALPHA)))
    return worst / _NORMAL

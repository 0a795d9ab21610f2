"""Tests whether the mean of paired differences is 0: t, randomisation, bootstrap and Wilcoxon."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.statistics.means import Estimate, t_quantile
from rankgauge.statistics.resampling import SAME_DIFFERENCE, flipped_p_value, resampled_t

ALPHA, POWER = 0.05, 0.8
ROUNDING = 1e-12  # Figures that differ by less than this share of their size are equal.


@dataclass(frozen=True)
class Outcome:
    """What a test says of a mean difference. Figures that one pair cannot give are NaN."""

    estimate: Estimate
    interval: tuple[float, float]  # Two-sided 95%.
    bounds: tuple[float, float]  # Each a one-sided 95% bound.
    p_value: float
    contrary: bool = False  # The test points against the mean's sign.

    @property
    def constant(self) -> bool:
        """Whether several pairs all differ by the same amount."""
        return self.estimate.error <= SAME_DIFFERENCE * abs(self.estimate.mean)

    @property
    def detectable(self) -> float:
        """The smallest true difference that a t test of this size finds with 80% power."""
        if self.constant:
            return math.nan
        return _reach(self.estimate, 1 - ALPHA / 2) + _reach(self.estimate, POWER)


def t_test(difference: Estimate) -> Outcome:
    """The paired t test. It needs only the estimate, which sums can give."""
    from scipy.special import stdtr

    mean = difference.mean
    wide, narrow = _reach(difference, 1 - ALPHA / 2), _reach(difference, 1 - ALPHA)
    outcome = Outcome(difference, (mean - wide, mean + wide), (mean - narrow, mean + narrow), 1.0)
    if not outcome.constant:
        p_value = 2 * float(stdtr(difference.degrees, -abs(mean / difference.error)))
        return replace(outcome, p_value=p_value)
    # Without spread there is no t. What is left is the chance that every sign agrees.
    if not mean:
        return outcome
    p_value = 2.0 ** (1 - difference.count)
    bounds = outcome.bounds if p_value < ALPHA else (math.nan, math.nan)
    return replace(outcome, p_value=p_value, bounds=bounds)


def paired_test(
    test: str,
    difference: Estimate,
    values: Array,
    weights: Array | None = None,
    draws: int = 10_000,
    seed: int = 0,
    n_jobs: int = -1,
) -> Outcome:
    """Test the differences ``values``, whose weighted mean is ``difference``.

    Randomisation and Wilcoxon give a p-value alone, and keep the t interval of the mean.
    """
    outcome = t_test(difference)
    if test == "t" or outcome.constant or not difference.degrees:
        return outcome
    if test == "randomisation":
        terms = values if weights is None else values * (weights / weights.max())
        return replace(outcome, p_value=flipped_p_value(terms, draws, seed))
    if test == "bootstrap":
        centred = values - difference.mean
        return _bootstrap(outcome, resampled_t(centred, weights, draws, seed, n_jobs))
    return _wilcoxon(outcome, values)


def _reach(difference: Estimate, level: float) -> float:
    if not difference.degrees:
        return math.nan
    return t_quantile(level, difference.degrees) * difference.error


def _bootstrap(outcome: Outcome, distances: Array) -> Outcome:
    """The symmetric bootstrap t. Plain percentiles raise too many alarms when few queries move."""
    mean, error = outcome.estimate.mean, outcome.estimate.error
    as_far = int(
        np.count_nonzero(distances >= abs(mean) / error * (1 - SAME_DIFFERENCE) - ROUNDING)
    )
    outcome = replace(outcome, p_value=(as_far + 1) / (len(distances) + 1))
    levels = [1 - ALPHA, 1 - 2 * ALPHA]
    wide, narrow = (error * np.quantile(distances, levels, method="higher")).tolist()
    if math.isinf(wide):  # So few pairs differ that many samples hold none of them.
        return outcome
    return replace(
        outcome, interval=(mean - wide, mean + wide), bounds=(mean - narrow, mean + narrow)
    )


def _wilcoxon(outcome: Outcome, values: Array) -> Outcome:
    from scipy.stats import rankdata, wilcoxon

    levels = np.sign(values) * _size_levels(np.abs(values))
    changed = levels[levels != 0]
    leaning = float(np.sum(np.sign(changed) * rankdata(np.abs(changed))))
    mean, error = outcome.estimate.mean, outcome.estimate.error
    contrary = leaning * mean <= 0 or abs(mean) <= SAME_DIFFERENCE * error
    return replace(outcome, p_value=float(wilcoxon(levels).pvalue), contrary=contrary)


def _size_levels(sizes: Array) -> Array:
    """Whole numbers from 1 in the order of ``sizes``, equal where only rounding parts those."""
    distinct, indices = np.unique(sizes, return_inverse=True)
    steps = np.diff(distinct, prepend=-np.inf) > SAME_DIFFERENCE * distinct
    return np.asarray(steps.cumsum()[indices])

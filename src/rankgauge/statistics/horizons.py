"""Intervals and p-values for one look at a fixed horizon, or for any number of looks."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.statistics.ratios import Difference

# The mixture's variance over the variance at the planned end; it makes the end narrowest.
_TUNING = 8.2


@dataclass(frozen=True)
class Horizon:
    """Student's t when ``progress`` is None, and otherwise a normal-mixture confidence sequence.

    ``progress`` is the users so far over the users planned. Intervals have Bonferroni's
    correction for ``tests`` comparisons; p-values have none.
    """

    alpha: float
    progress: float | Array | None = None
    tests: int = 1

    def p_value(self, difference: Difference) -> Array:
        """Two-sided. Under a sequence it ever falls below alpha with chance at most alpha."""
        from scipy.special import stdtr

        squared = difference.value**2 / difference.variance
        fixed: Array = 2 * stdtr(difference.degrees, -np.sqrt(squared))
        if self.progress is None:
            return fixed
        mix = _TUNING * self.progress
        anytime = np.sqrt(1 + mix) * np.exp(-squared * mix / (2 + 2 * mix))
        # With few users the normal mixture could be bolder than one t-test.
        return np.asarray(np.clip(anytime, fixed, 1))

    def half_width(self, difference: Difference) -> Array:
        """Half the width of the interval."""
        from scipy.special import stdtrit

        student = stdtrit(difference.degrees, 1 - self.alpha / self.tests / 2)
        return np.asarray(np.maximum(student, self.critical_value()) * np.sqrt(difference.variance))

    def critical_value(self) -> float:
        """Half the interval's width in standard errors, with many users."""
        alpha = self.alpha / self.tests
        if self.progress is None:
            return NormalDist().inv_cdf(1 - alpha / 2)
        mix = _TUNING * self.progress
        return float(np.sqrt((1 + 1 / mix) * np.log((1 + mix) / alpha**2)))

    def detectable(self, variance: float, power: float) -> float:
        """The true difference that an estimate of this variance finds with chance ``power``."""
        return float((self.critical_value() + NormalDist().inv_cdf(power)) * np.sqrt(variance))

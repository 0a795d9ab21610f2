"""A mean with its t interval: plain, weighted, or pooled over segments with fixed weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from rankgauge.base.ragged import Array

_FEW = 400  # Python adds this many exactly in less time than NumPy takes to start.


@dataclass(frozen=True)
class Estimate:
    """``error`` is the mean's standard error; it is NaN for fewer than two values."""

    mean: float
    error: float
    count: int
    degrees: float

    @classmethod
    def from_sums(
        cls, count: int, mean: float, weight: float, weight_squares: float, spread: float
    ) -> Self:
        """From the sums of w, of w squared and (``spread``) of (w (x - mean)) squared.

        Unequal weights leave fewer effective values (Kish's count), which sets the degrees of
        freedom. With equal weights this is the usual t interval.
        """
        if not count:
            return cls(math.nan, math.nan, 0, 0)
        degrees = weight * weight / weight_squares - 1
        if count < 2 or degrees <= 0:
            return cls(mean, math.nan, count, 0)
        error = math.sqrt(spread * (degrees + 1) / degrees) / weight
        return cls(mean, error, count, max(degrees, 1))

    @property
    def interval(self) -> tuple[float, float]:
        """The two-sided 95% interval."""
        half_width = t_quantile(0.975, self.degrees) * self.error if self.degrees else math.nan
        return self.mean - half_width, self.mean + half_width


def estimate(values: Array, weights: Array | None = None) -> Estimate:
    """The mean of the values that are not NaN and have a weight above 0."""
    left_out = np.isnan(values) if weights is None else np.isnan(values) | ~(weights > 0)
    if left_out.any():
        values, weights = values[~left_out], None if weights is None else weights[~left_out]
    if not (count := len(values)):
        return Estimate.from_sums(0, 0, 0, 0, 0)
    if weights is None:
        mean = _total(values) / count
        return Estimate.from_sums(count, mean, count, count, _total(np.square(values - mean)))
    weights = weights / weights.max()
    weight = _total(weights)
    mean = _total(weights * values) / weight
    spread = _total(np.square(weights * (values - mean)))
    return Estimate.from_sums(count, mean, weight, _total(np.square(weights)), spread)


def pool(parts: Sequence[Estimate], shares: Sequence[float]) -> Estimate:
    """The mean of independent estimates under fixed shares, with Welch's degrees of freedom."""
    present = [(p, share) for p, share in zip(parts, shares, strict=True) if p.count and share]
    if not present:
        return Estimate.from_sums(0, 0, 0, 0, 0)
    whole = math.fsum(share for _, share in present)
    mean = math.fsum(part.mean * share for part, share in present) / whole
    count = sum(part.count for part, _ in present)
    variances = [((part.error * share / whole) ** 2, part.degrees) for part, share in present]
    variance = math.fsum(v for v, _ in variances)
    if not variance > 0:
        return Estimate(mean, variance, count, count - len(present) if variance == 0 else 0)
    degrees = 1 / math.fsum((v / variance) ** 2 / degrees for v, degrees in variances)
    return Estimate(mean, math.sqrt(variance), count, degrees)


def _total(values: Array) -> float:
    """A sum that the order of its terms does not change.

    The terms' leading bits add up exactly, and the rounding of the rest falls far below the
    result's last digit.
    """
    if len(values) < _FEW:
        return math.fsum(values.tolist())
    largest = max(float(values.max()), -float(values.min()))
    if not 1e-280 < largest < 1e280:
        return float(values.sum())
    shift = math.ldexp(1.0, math.frexp(largest)[1] + len(values).bit_length() + 1)
    part = values + shift
    part -= shift
    leading = float(part.sum())
    return leading + float(np.subtract(values, part, out=part).sum())


@lru_cache(maxsize=1024)
def t_quantile(p: float, degrees: float) -> float:
    """Student's t quantile, by Newton's method. Importing SciPy would outlast a small run."""
    if p < 0.5:
        return -t_quantile(1 - p, degrees)
    half = (degrees + 1) / 2
    ratio = math.lgamma(half) - math.lgamma(degrees / 2) - math.log(degrees / 2) / 2
    # The difference of two huge log-gammas is mostly rounding; its series takes over.
    peak = math.exp(ratio if degrees < 1e4 else -0.25 / degrees) / math.sqrt(2 * math.pi)
    t = 0.0
    for _ in range(200):
        density = peak * math.exp(-half * math.log1p(t * t / degrees))
        share = t * t / (degrees + t * t)
        if share < 0.5:
            tail = 0.5 - t * density * _hypergeometric(half, 1.5, share)
        else:
            tail = t * density / degrees * _hypergeometric(half, half + 0.5, 1 - share)
        step = (tail - (1 - p)) / density
        t += step
        if step <= 1e-9 * t:
            break
    return t


def _hypergeometric(a: float, c: float, z: float) -> float:
    """Gauss's series 2F1(a, 1; c; z), for z up to a half."""
    total = term = 1.0
    while term > 1e-17 * total:
        term *= a / c * z
        total, a, c = total + term, a + 1, c + 1
    return total

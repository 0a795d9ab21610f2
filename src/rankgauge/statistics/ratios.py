"""Ratios of sums over independent units, with the delta method's variance.

All work from *moments*: the sum over units of ``outer(x, x)``, where a unit's vector ``x`` begins
with 1. Moments of disjoint sets of units add up. Leading axes hold many matrices at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankgauge.base.ragged import Array

_ROUNDING = 1e-12  # A spread this small beside its terms is rounding error.
_FEW_EVENTS = 50  # A variance that rests on fewer is not trusted alone.


class Term(NamedTuple):
    """``weight`` times the sum of one entry of the units' vectors over the sum of another."""

    numerator: int
    denominator: int
    weight: float | Array = 1.0


@dataclass(frozen=True)
class Ratio:
    """The mean is NaN without units, and the variance with fewer than two."""

    mean: Array
    variance: Array
    units: Array


@dataclass(frozen=True)
class Difference:
    value: Array
    variance: Array
    degrees: Array


@np.errstate(divide="ignore", invalid="ignore")
def linearised(
    moments: Array, terms: Sequence[Term], centres: Array | None = None
) -> tuple[Array, Array]:
    """The sum of ``terms``, and its gradient in the sums of the entries as they are stored."""
    sums, units = moments[..., 0, :], moments[..., 0, 0]
    if centres is not None:
        sums = sums + np.einsum("...ij,...j->...i", centres, sums)
    mean, gradient = np.zeros_like(units), np.zeros_like(sums)
    for numerator, denominator, weight in terms:
        size = np.where(weight == 0, 1, sums[..., denominator])  # An unused term may be 0 / 0.
        part = sums[..., numerator] / size
        mean = mean + weight * part
        gradient[..., numerator] += weight / size
        gradient[..., denominator] -= weight * part / size
    if centres is not None:
        gradient = gradient + np.einsum("...i,...ij->...j", gradient, centres)
    return mean, gradient


@np.errstate(divide="ignore", invalid="ignore")
def ratio(moments: Array, terms: Sequence[Term], centres: Array | None = None) -> Ratio:
    """The sum of ``terms``. ``centres`` were taken off the entries, as ``Moments`` describes."""
    (mean, gradient), units = linearised(moments, terms, centres), moments[..., 0, 0]
    products = gradient[..., :, None] * moments * gradient[..., None, :]
    spread = products.sum(axis=(-2, -1))
    spread = spread * (spread > _ROUNDING * np.abs(products).sum(axis=(-2, -1)))
    return Ratio(mean, np.where(units > 1, spread * units / (units - 1), np.nan), units)


@np.errstate(divide="ignore", invalid="ignore")
def difference(control: Ratio, variant: Ratio, bounds: Sequence[float] = (0, 1)) -> Difference:
    """The variant's ratio less the control's, with Welch's degrees of freedom.

    A small group that happens to miss a rare event shows too little variance. So where a mean is
    within a few events of one of the metric's ``bounds``, or a group is flat, the variance is at
    least the pooled one. Where both are flat, it is what one differing unit would bring.
    """
    sides = (control, variant)
    variance = control.variance + variant.variance
    fewest = np.minimum(control.units, variant.units)
    degrees = variance**2 / sum(side.variance**2 / (side.units - 1) for side in sides)
    squares = sum(side.variance * side.units * (side.units - 1) for side in sides)
    spread = squares / (control.units + variant.units - 2)
    nearest = np.min([np.abs(side.mean - end) for side in sides for end in bounds], axis=0)
    thin = (nearest**2 * fewest < _FEW_EVENTS * spread) | (control.variance * variant.variance == 0)
    pooled = spread * (1 / control.units + 1 / variant.units)
    variance = np.where(thin, np.maximum(variance, pooled), variance)
    scale = np.maximum(np.abs(control.mean), np.abs(variant.mean))
    floor = (np.where(scale > 0, scale, 1) / fewest) ** 2
    flat = variance == 0
    return Difference(
        variant.mean - control.mean,
        np.where(flat, floor, variance),
        np.where(flat, fewest - 1, degrees),
    )


@np.errstate(divide="ignore", invalid="ignore")
def paired_difference(gap: Ratio, differing: Array) -> Difference:
    """A difference measured within units, of which ``differing`` are not tied.

    Only those units carry degrees of freedom. Where they are few, or all alike, the variance is
    taken about 0 rather than about their mean. Where none differs, it is what one would bring.
    """
    thin = (differing < _FEW_EVENTS) | (gap.variance == 0)
    variance = gap.variance + thin * gap.mean**2 / gap.units
    variance = np.where(variance == 0, 1 / gap.units**2, variance)
    return Difference(gap.mean, variance, np.maximum(differing - 1, 1))


def correlation(moments: Array, first: int, second: int) -> float:
    """Pearson's correlation over units of two entries; NaN where one does not vary."""
    pair = [first, second]
    raw = moments[np.ix_(pair, pair)]
    centred = raw - np.outer(moments[0, pair], moments[0, pair]) / moments[0, 0]
    if (np.diag(centred) <= _ROUNDING * np.diag(raw)).any():
        return np.nan
    return float(np.clip(centred[0, 1] / np.sqrt(np.diag(centred)).prod(), -1, 1))

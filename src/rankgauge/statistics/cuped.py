"""CUPED: removes from a metric the variance that units' earlier values predict."""

from collections.abc import Mapping, Sequence

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.statistics.moments import Moments
from rankgauge.statistics.ratios import Ratio

_ROUNDING = 1e-10  # A spread this small beside its terms is rounding error.
LEAST_UNITS = 100  # in each group, for each covariate. With fewer, the slopes would fit noise.


@np.errstate(divide="ignore", invalid="ignore")
def adjusted(
    groups: Sequence[Moments],
    weights: Mapping[tuple[str, str], Array | float],
    covariates: Sequence[tuple[str, str]],
) -> list[Ratio]:
    """Each group's ``ratio(weights)``, as if all groups had had the same earlier values.

    A covariate names two entries that are not centred. A unit's value of it is the first less the
    second times their ratio in all groups, so it is 0 for a unit that has neither. The slopes
    come from a least-squares fit within the groups.
    """
    names, sums = groups[0].names, np.sum([g.products[..., 0, :] for g in groups], axis=0)
    contrasts = np.zeros((*sums.shape[:-1], len(covariates), len(names)))
    for row, pair in enumerate(covariates):
        top, bottom = map(names.index, pair)
        contrasts[..., row, top] = 1
        contrasts[..., row, bottom] = -_finite(sums[..., top] / sums[..., bottom])

    means, squares, crosses, sizes = [], [], [], []
    for group in groups:
        units, products = group.units[..., None], contrasts @ group.products
        means.append(mean := _finite(products[..., 0] / units))
        squares.append(
            products @ contrasts.swapaxes(-1, -2) - products[..., :1] * mean[..., None, :]
        )
        crosses.append(units * _finite(_times(products, group.gradient(weights))))
        sizes.append(_dot(abs(contrasts) @ abs(group.products), abs(contrasts)))

    square = np.sum(squares, axis=0)
    spread = np.diagonal(square, axis1=-2, axis2=-1)
    scale = np.where(spread > _ROUNDING * np.sum(sizes, axis=0), spread**-0.5, 0)
    enough = np.min([g.units for g in groups], axis=0) >= LEAST_UNITS * len(covariates)
    scale = scale * enough[..., None]
    inverse = np.linalg.pinv(square * scale[..., None] * scale[..., None, :], 1e-8, hermitian=True)
    slopes = scale * _times(inverse, scale * np.sum(crosses, axis=0))

    found = []
    for group, mean, own_square, cross in zip(groups, means, squares, crosses, strict=True):
        plain = group.ratio(weights)
        explained = _dot(slopes, 2 * cross - _times(own_square, slopes))
        variance = plain.variance - explained / (plain.units * (plain.units - 1))
        variance = variance * (variance > _ROUNDING * plain.variance)
        found.append(Ratio(plain.mean - _dot(slopes, mean), variance, plain.units))
    return found


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def _dot(first: Array, second: Array) -> Array:
    return np.asarray((first * second).sum(axis=-1))


def _times(matrices: Array, vectors: Array) -> Array:
    return _dot(matrices, vectors[..., None, :])

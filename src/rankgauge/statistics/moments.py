"""Sums and sums of products of named values over independent units. Disjoint sets add up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.statistics.ratios import Ratio, Term, correlation, linearised, ratio

_ROUNDING = 1e-13  # Units that differ by less than this part of their mean are all alike.


@dataclass(frozen=True)
class Moments:
    """The sum over units of ``outer(x, x)``, where ``x`` has an entry for each of ``names``.

    The first entry is 1 for every unit. Leading axes hold many groups of units at once.

    Squares of large amounts would drown a small spread. So ``x[i]`` may be centred: it is then
    the true value less ``centres[i, j] * x[j]``, where entry ``j`` is not itself centred.
    """

    names: tuple[str, ...]
    products: Array
    centres: Array

    @classmethod
    def raw(cls, names: Sequence[str], products: Array) -> "Moments":
        """From the products of values that were not centred."""
        return cls(tuple(names), products, np.zeros_like(products))

    @classmethod
    def of(cls, names: Sequence[str], vectors: Array, centred: Mapping[str, str]) -> "Moments":
        """From a row for each name and a column for each unit, which are overwritten.

        ``centred`` gives the entries to centre, and the denominator of each.
        """
        centres = np.zeros((len(names), len(names)))
        for pair in centred.items():
            own, denominator = map(names.index, pair)
            centres[own, denominator] = vectors[own].sum() / vectors[denominator].sum()
            vectors[own] -= centres[own, denominator] * vectors[denominator]
        return cls(tuple(names), vectors @ vectors.T, centres)

    @classmethod
    def stack(cls, groups: Sequence["Moments"]) -> "Moments":
        products, centres = zip(*((g.products, g.centres) for g in groups), strict=True)
        return cls(groups[0].names, np.array(products), np.array(centres))

    def __add__(self, other: "Moments") -> "Moments":
        recentre = np.eye(len(self.names)) + (other.centres - self.centres)
        return replace(self, products=self.products + recentre @ other.products @ recentre.T)

    def __neg__(self) -> "Moments":
        return replace(self, products=-self.products)

    @property
    def units(self) -> Array:
        return self.products[..., 0, 0]

    def sum(self, name: str) -> Array:
        at, sums = self.names.index(name), self.products[..., 0, :]
        return np.asarray(sums[..., at] + (self.centres[..., at, :] * sums).sum(axis=-1))

    def ratio(self, weights: Mapping[tuple[str, str], Array | float]) -> Ratio:
        """A weighted sum of ratios, each given by the names of its numerator and denominator."""
        named = [self.names.index(name) for pair in weights for name in pair]
        centres = self.centres[..., named, :].reshape(-1, len(self.names))
        used = sorted({0, *named, *np.flatnonzero(centres.any(axis=0)).tolist()})
        terms = [
            Term(used.index(numerator), used.index(denominator), weight)
            for numerator, denominator, weight in zip(
                named[::2], named[1::2], weights.values(), strict=True
            )
        ]
        rows = np.array(used)
        block: Any = (..., rows[:, None], rows)
        found = ratio(self.products[block], terms, self.centres[block])
        alike = found.variance * found.units < (_ROUNDING * found.mean) ** 2
        return replace(found, variance=np.where(alike, 0, found.variance))

    def gradient(self, weights: Mapping[tuple[str, str], Array | float]) -> Array:
        """How much ``ratio(weights)`` moves with the sum of each entry."""
        index = self.names.index
        terms = [Term(index(top), index(bottom), w) for (top, bottom), w in weights.items()]
        return linearised(self.products, terms, self.centres)[1]

    def correlation(self, first: str, second: str) -> float:
        """Pearson's correlation of two entries, neither centred on an entry that varies."""
        return correlation(self.products, self.names.index(first), self.names.index(second))

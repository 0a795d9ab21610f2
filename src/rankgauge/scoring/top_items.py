"""The ranked items themselves, for the metrics that read more than their judgments."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, owners, rows_where
from rankgauge.scoring import sums
from rankgauge.scoring.sums import Hits, Weights

if TYPE_CHECKING:
    from rankgauge.scoring.ranked import Ranked


class TopItems:
    """The leading items of every query in a chunk, as flat columns with a row for each item.

    The rows may reach below k, so sum over them with ``total`` or weigh them with ``chance``.

    Attributes:
        query: The index of each row's query in the chunk.
        repeated: Whether the item also stands higher in the same ranking.
    """

    def __init__(self, ranked: "Ranked") -> None:
        self._ranked, self._rows = ranked, ranked.ranking.rows()
        top, self.query = self._rows.top, owners(self._rows.top.starts)
        top = top if ranked.options.ties == "expected" else top.untied()
        first = top.first
        if (order := self._rows.tie_order(ranked.options)) is not None:
            first = np.empty_like(first)
            first[order] = top.first
        self.positions = Hits(len(top.starts) - 1, self.query, first, top.size, self._rows.grades)
        if ranked.options.judged_only:
            self.positions = self.positions.among_judged()
        self.repeated = np.zeros(len(first), bool)
        if ranked.ranking.repeats is not None:
            self.repeated[ranked.ranking.repeats] = True

    @property
    def items(self) -> pl.Series:
        """The ids, always as text. An item of a score array has its column's number."""
        return self.ids.cast(pl.String)

    @property
    def ids(self) -> pl.Series:
        """The ids as they were read: integers or text."""
        assert self._rows.items is not None
        return self._rows.items()

    @property
    def judgments(self) -> Array:
        """The index of each row's judgment in the chunk, or -1."""
        assert self._rows.judgments is not None
        return self._rows.spread(self._rows.judgments, -1)

    def attribute(self, name: str) -> pl.Series:
        """A column of the items table that the metric declares; null for an item that it lacks."""
        look_up = self._ranked.ranking.items.attribute
        if name not in self._ranked.plan.attributes or look_up is None:
            raise TypeError(f"A metric that reads {name!r} must declare it among its attributes.")
        return look_up(name, self.ids)

    def chance(self, k: Array, weights: Weights = np.ones) -> Array:
        """Each row's chance of lying in the top k, or its expected weight there."""
        return sums.expected_weights(self.positions, *self._ranked.cut(k, weights))

    def total(self, values: Array | pl.Series, k: Array, weights: Weights = np.ones) -> Array:
        """Each query's sum over its top k of a value for each row; null counts as 0."""
        if isinstance(values, pl.Series):
            values = values.cast(pl.Float64).fill_null(0).to_numpy()
        return self.positions.add_up(values * self.chance(k, weights))

    def mean(self, values: Array, k: Array) -> Array:
        """Each query's mean over its top k, or over a shorter ranking."""
        return np.asarray(self.total(values, k) / self._ranked.length.clip(max=k).clip(min=1))

    def similarity(self, k: Array) -> Array:
        """Each query's sum of the similarities of all pairs in its top k.

        A tie across the cutoff fills its positions with any of its items equally often, so its
        pairs count by the chance that both are in.
        """
        if (features := self._ranked.ranking.items.features) is None:
            raise TypeError("This metric must declare Needs.FEATURES.")
        shown, starts = rows_where((chance := self.chance(k)) > 0, self._rows.top.starts)
        rows, sure = features.rows_of(self.ids.gather(shown)), chance[shown] == 1

        def among(mask: Array) -> Array:
            picked, own = rows_where(mask, starts)
            return features.similarity(rows[picked], own)

        if sure.all():
            return features.similarity(rows, starts)
        size = np.bincount(self.query[shown], ~sure, len(k))
        taken = np.bincount(self.query[shown], chance[shown] * ~sure, len(k)).round()
        one, both = taken / size.clip(min=1), taken * (taken - 1) / (size * (size - 1)).clip(min=1)
        above, tied = among(sure), among(~sure)
        across = features.similarity(rows, starts) - above - tied
        return np.asarray(above + one * across + both * tied)

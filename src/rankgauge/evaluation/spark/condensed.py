"""A tally boiled down to sums, which is all that leaves Spark's executors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.evaluation.breakdown import MOST_SEGMENTS
from rankgauge.evaluation.options import Grouping
from rankgauge.evaluation.tally import Tally
from rankgauge.statistics.means import Estimate

MOST_ROWS = 20 * MOST_SEGMENTS


@dataclass(frozen=True)
class Condensed(Tally):
    """A row stands for ``sizes`` queries with the same marks and facts, under their least id.

    Its weight is their largest, and w below is a weight divided by that. Its value is a row of
    ``sums``: the count, the mean, and the sums of w, w², w² d and w² d², where d is the distance
    from that mean.
    """

    sizes: Array = field(default_factory=lambda: np.empty(0))
    sums: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls, tally: Tally, grouping: Grouping, values: Mapping[Any, Array] | None = None
    ) -> "Condensed":
        """With the sums of ``values``, which are the tally's own unless given."""
        facts, counted, weight = tally.facts, tally.counted, grouping.weight
        weights = facts[weight].to_numpy().astype(np.float64) if weight else np.ones(len(counted))
        keys = [*map(pl.Series, tally.measured.flags.values()), pl.Series(counted)]
        keys += [
            column
            for name, column in facts.items()
            if name != weight or name in (*grouping.by, "k")
        ]
        keys.append(pl.Series(np.where(weights >= 0, 0, weights)))  # A bad one stays in sight.
        table = pl.DataFrame({str(at): key for at, key in enumerate(keys)})
        groups = (
            table.with_columns(row=pl.int_range(len(table)), query=tally.queries, weight=weights)
            .group_by(table.columns)
            .agg("row", pl.min("query"), pl.max("weight"))
        )
        if len(groups) > MOST_ROWS:
            raise InputError(
                f"The columns {', '.join(facts)} have over {MOST_ROWS:,} combinations of values, "
                "the limit on Spark. Group their values first, or use the per-query table."
            )
        sizes = groups["row"].list.len().to_numpy().astype(np.int64)
        rows, starts = groups["row"].explode().to_numpy(), np.cumsum(sizes) - sizes
        first = tally.take(rows[starts])
        if weight:
            first.facts[weight] = groups["weight"]
        with np.errstate(invalid="ignore", divide="ignore"):
            scaled = weights[rows] / np.repeat(groups["weight"].to_numpy(), sizes)
        sums = {
            name: _sums(column[rows], scaled, starts, sizes)
            for name, column in (tally.values if values is None else values).items()
        }
        about = first.measured, first.facts, tally.strangers, tally.shares_items
        return cls(groups["query"], *about, sizes, sums)

    @classmethod
    def merge(cls, parts: Sequence["Condensed"]) -> "Condensed":
        plain = Tally.join(
            [Tally(p.queries, p.measured, p.facts, p.strangers, p.shares_items) for p in parts]
        )
        sums = {name: np.concatenate([part.sums[name] for part in parts]) for name in parts[0].sums}
        return cls(**vars(plain), sizes=np.concatenate([p.sizes for p in parts]), sums=sums)

    @property
    def values(self) -> dict[str, Array]:
        return self.sums

    def size(self, rows: Array | None = None) -> int:
        return int(self.sizes.sum() if rows is None else self.sizes[rows].sum())

    def levels(self, numbers: Array, rows: Array) -> tuple[Array, Array]:
        levels, codes = np.unique(numbers[rows], return_inverse=True)
        return levels, np.bincount(codes, self.sizes[rows])

    def estimate(self, values: Array, weights: Array | None) -> Estimate:
        if not (used := values[:, 0] > 0).any():
            return Estimate.from_sums(0, 0, 0, 0, 0)
        scale = 1.0 if weights is None else weights[used] / weights[used].max()
        counts, means, w, ww, wwd, wwdd = values[used].T
        weight = (scale * w).sum()
        mean = means[0] + (scale * w * (means - means[0])).sum() / weight
        shift = means - mean
        spread = (scale**2 * (wwdd + 2 * shift * wwd + shift**2 * ww)).sum()
        totals = map(float, (mean, weight, (scale**2 * ww).sum(), max(spread, 0)))
        return Estimate.from_sums(int(counts.sum()), *totals)


def _sums(values: Array, weights: Array, starts: Array, sizes: Array) -> Array:
    def total(terms: Array) -> Array:
        return np.add.reduceat(terms, starts, dtype=np.float64)

    used = ~np.isnan(values) & (weights > 0)
    w, x = np.where(used, weights, 0), np.where(used, values, 0)
    weight = total(w)
    means = total(w * x) / (weight + (weight == 0))
    d = x - np.repeat(means, sizes)
    return np.column_stack([total(used), means, weight, *(total(w * w * d**p) for p in range(3))])

"""The second step: from sums by user to moments, which add up across disjoint sets of users."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array
from rankgauge.online.design import Design
from rankgauge.online.sums import add_up
from rankgauge.statistics.rank_sum import histogram

K = TypeVar("K")


class Cell(NamedTuple):
    """A variant's users in one segment, or all of them."""

    variant: str
    by: str = ""
    value: str = ""


@dataclass(frozen=True)
class Summary:
    """All that a verdict needs. Its size does not depend on the number of users."""

    moments: Mapping[Cell, Array] = field(default_factory=dict)  # of ``Design.entries``
    means: Mapping[str, Array] = field(default_factory=dict)  # histograms of users' mean nDCG
    crossed: int = 0  # users seen in several variants

    def plus(self, other: "Summary", sign: int = 1) -> "Summary":
        """With the users of ``other`` added, or for a sign of -1 taken out."""

        def add(ours: Mapping[K, Array], theirs: Mapping[K, Array]) -> dict[K, Array]:
            return {**ours, **{key: ours.get(key, 0) + sign * v for key, v in theirs.items()}}

        crossed = self.crossed + sign * other.crossed
        moments = {cell: m for cell, m in add(self.moments, other.moments).items() if m[0, 0]}
        return Summary(moments, add(self.means, other.means), crossed)

    def without(self, variants: Collection[str]) -> "Summary":
        moments = {cell: m for cell, m in self.moments.items() if cell.variant not in variants}
        return Summary(moments, self.means, self.crossed)

    @property
    def users(self) -> dict[str, int]:
        return {name: round(moments[0, 0]) for name, moments in self.totals.items()}

    @property
    def totals(self) -> dict[str, Array]:
        """The moments of each whole variant, by name."""
        return {cell.variant: self.moments[cell] for cell in sorted(self.moments) if not cell.by}


def summarise(sums: pl.DataFrame, design: Design, *, distinct: bool = False) -> Summary:
    """The summary of users whose sums are all in ``sums``, in any number of rows each.

    ``distinct`` promises that no two rows have the same ``design.keys``.
    """
    if sums.is_empty():
        return Summary()
    strata = {
        f"{name}@{k}": pl.col(name) * (pl.col("cutoff") == k)
        for k in design.cutoffs
        for name in ("requests", "ndcg")
    }
    sums, columns = sums.with_columns(**strata), [*design.sums, *strata]

    def by_user(*keys: str) -> pl.DataFrame:
        ready = not design.users or (distinct and len(keys) == len(design.keys) - 1)
        return sums if ready else add_up(sums, ["user", *keys], columns)

    moments, means, users = {}, {}, by_user("variant")
    _refuse_many(users["variant"], design.experiment.max_variants, "variants")
    for (variant,), vectors in _vectors(users, ["variant"], design):
        moments[Cell(variant)] = vectors @ vectors.T
        means[variant] = histogram(vectors[design.entries.index("mean:ndcg")])
    for name in design.by:
        keys = ["variant", f"by:{name}"]
        _refuse_many(
            sums[keys[1]].drop_nulls().alias(name), design.experiment.max_segments, "segments"
        )
        for (variant, value), vectors in _vectors(by_user(*keys).drop_nulls(keys), keys, design):
            moments[Cell(variant, name, value)] = vectors @ vectors.T
    ids = users["user"]
    crossed = design.users and ids.n_unique() < len(ids)
    return Summary(moments, means, ids.filter(ids.is_duplicated()).n_unique() if crossed else 0)


def _vectors(
    users: pl.DataFrame, keys: list[str], design: Design
) -> Iterator[tuple[list[str], Array]]:
    """Each group's names, and a matrix with a row for each entry and a column for each user."""
    stored = design.entries[1 : -len(design.labels)]
    for names, group in users.select(*keys, *stored).partition_by(keys, as_dict=True).items():
        vectors = np.ones((len(design.entries), len(group)))
        for row, name in enumerate(stored, 1):
            vectors[row] = group[name].to_numpy()
        np.divide(vectors[2 : 2 + len(design.labels)], vectors[1], out=vectors[len(stored) + 1 :])
        yield [*map(str, names)], vectors


def _refuse_many(values: pl.Series, most: int, kind: str) -> None:
    if (count := values.n_unique()) > most:
        raise InputError(
            f"The column {values.name!r} has at least {count:,} different values, and the limit is "
            f"{most:,} {kind}. Name another column, or raise max_{kind}."
        )

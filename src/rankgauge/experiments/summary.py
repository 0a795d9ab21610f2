"""The second step: from sums by user to moments, which add up across disjoint sets of users."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.experiments.design import Design
from rankgauge.experiments.exclusions import Activity, Limits, SetAside, count_activity
from rankgauge.experiments.metrics import NDCG, REQUESTS
from rankgauge.experiments.sums import add_up
from rankgauge.inputs.keys.grouping import locate
from rankgauge.statistics.moments import Moments
from rankgauge.statistics.rank_sum import histogram

K = TypeVar("K")
V = TypeVar("V", Moments, Array)


class Cell(NamedTuple):
    """A variant's users in one segment, or all of them."""

    variant: str
    by: str = ""
    value: str = ""


@dataclass(frozen=True)
class Summary:
    """All that a verdict needs. It holds nothing for each user."""

    moments: Mapping[Cell, Moments] = field(default_factory=dict)  # of ``Design.entries``
    histograms: Mapping[str, Array] = field(default_factory=dict)  # of users' mean nDCG
    activity: Counter[Activity] = field(default_factory=Counter)  # the ids that have each
    set_aside: SetAside = field(default_factory=SetAside)
    limits: Limits = Limits()  # noqa: RUF009

    def __add__(self, other: "Summary") -> "Summary":
        moments = _merged(self.moments, other.moments)
        return Summary(
            {cell: own for cell, own in moments.items() if own.units},
            _merged(self.histograms, other.histograms),
            self.activity + other.activity,
            self.set_aside + other.set_aside,
        )

    def __sub__(self, other: "Summary") -> "Summary":
        """Without the users of ``other``, who are among these."""
        moments = {cell: -own for cell, own in other.moments.items()}
        histograms = {variant: -own for variant, own in other.histograms.items()}
        return replace(self + Summary(moments, histograms), activity=self.activity - other.activity)

    def without(self, variants: Collection[str]) -> "Summary":
        moments = {cell: m for cell, m in self.moments.items() if cell.variant not in variants}
        return replace(self, moments=moments)

    @property
    def variants(self) -> dict[str, Moments]:
        """The moments of each whole variant, by name."""
        return {cell.variant: self.moments[cell] for cell in sorted(self.moments) if not cell.by}

    @property
    def users(self) -> dict[str, int]:
        return {name: round(float(moments.units)) for name, moments in self.variants.items()}

    @property
    def crossed(self) -> int:
        """The number of users seen in several variants."""
        return sum(ids for own, ids in self.activity.items() if own.crossed)

    def requests(self, by: str = "") -> int:
        """The number of all requests, or of those that have a value in the column ``by``."""
        cells = (moments for cell, moments in self.moments.items() if cell.by == by)
        return round(sum(float(moments.sum(REQUESTS.name)) for moments in cells))


def with_earlier(users: pl.DataFrame, earlier: pl.DataFrame | None) -> pl.DataFrame:
    """Each row with its user's ``earlier`` values, which are 0 for a new user."""
    if earlier is None:
        return users
    rows = pl.Series(locate(users["user"], earlier["user"])).replace(-1, None)
    return users.hstack(earlier.drop("user").select(pl.all().gather(rows)).fill_null(0))


def summarise(
    sums: pl.DataFrame,
    design: Design,
    *,
    distinct: bool = False,
    earlier: pl.DataFrame | None = None,
) -> Summary:
    """The summary of users whose sums are all in ``sums``, in any number of rows each.

    ``distinct`` promises that no two rows have the same ``design.keys``. ``earlier`` has a row for
    each user who has earlier values, with the columns ``user`` and ``design.earlier``.
    """
    if sums.is_empty():
        return Summary()
    strata = {
        name: pl.col(total) * (pl.col("cutoff") == k) for name, (total, k) in design.strata.items()
    }
    sums, columns = sums.with_columns(**strata), [*design.sums, *strata]

    def by_user(*keys: str) -> pl.DataFrame:
        ready = not design.users or (distinct and len(keys) == len(design.keys) - 1)
        return with_earlier(sums if ready else add_up(sums, ["user", *keys], columns), earlier)

    moments, histograms, users = {}, {}, by_user("variant")
    _refuse_many(users["variant"], design.experiment.max_variants, "variants")
    for (variant,), vectors in _vectors(users, ["variant"], design):
        if NDCG in design.totals:
            histograms[variant] = histogram(vectors[design.entries.index(NDCG.mean)])
        moments[Cell(variant)] = Moments.of(design.entries, vectors, design.centred)
    for name in design.by:
        keys = ["variant", f"by:{name}"]
        _refuse_many(
            sums[keys[1]].drop_nulls().alias(name), design.experiment.max_segments, "segments"
        )
        for (variant, value), vectors in _vectors(by_user(*keys).drop_nulls(keys), keys, design):
            moments[Cell(variant, name, value)] = Moments.of(
                design.entries, vectors, design.centred
            )
    return Summary(moments, histograms, count_activity(users) if design.users else Counter())


def _merged(ours: Mapping[K, V], theirs: Mapping[K, V]) -> dict[K, V]:
    return {**ours, **{key: ours[key] + v if key in ours else v for key, v in theirs.items()}}


def _vectors(
    users: pl.DataFrame, keys: list[str], design: Design
) -> Iterator[tuple[list[str], Array]]:
    """Each group's names, and a matrix with a row for each entry and a column for each user."""
    stored = users.select(*keys, *design.sums, *design.strata, *design.earlier)
    for names, group in stored.partition_by(keys, as_dict=True).items():
        yield [*map(str, names)], design.vectors(group)


def _refuse_many(values: pl.Series, most: int, kind: str) -> None:
    if (count := values.n_unique()) > most:
        raise InputError(
            f"The column {values.name!r} has at least {count:,} different values, and the limit is "
            f"{most:,} {kind}. Name another column, or raise max_{kind}."
        )

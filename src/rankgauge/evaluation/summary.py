"""Reduces a per-query table to sums and counts, which merge with those of other partitions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, lengths_of, owners, starts_of
from rankgauge.evaluation.options import Grouping
from rankgauge.evaluation.per_query import TOO_FEW, PerQuery
from rankgauge.evaluation.sums import group_sums
from rankgauge.inputs.keys.grouping import encode
from rankgauge.scoring.checks import Check
from rankgauge.scoring.exposure import Exposure

MOST_SEGMENTS = 10_000


class Affected(NamedTuple):
    """How many queries something applies to, the least of their ids, and that query's value."""

    queries: int
    example: Any
    value: Any = None

    @classmethod
    def of(cls, ids: pl.Series, mask: Array, values: Array | None = None) -> "Affected":
        rows = mask.nonzero()[0]
        least = int(rows[ids.gather(rows).arg_min()])
        return cls(len(rows), ids[least], None if values is None else values[least])

    def __str__(self) -> str:
        such_as = "such as " * (self.queries > 1)
        return f"{counted(self.queries, 'query')} ({such_as}{str(self.example)!r})"


Flagged = Mapping[Check, Affected]


@dataclass(frozen=True)
class Groups:
    """The counted queries, grouped by the ``keys`` of one column. A key may recur after a join."""

    keys: Array
    sizes: Array
    sums: dict[Any, Array]
    exposure: dict[Any, Exposure]

    @classmethod
    def of(
        cls, table: PerQuery, weights: Array | None, keys: Array, rows: Array | slice, starts: Array
    ) -> "Groups":
        """Group ``g`` has the queries ``rows[starts[g]:starts[g + 1]]``."""
        sums, exposure = {}, {}
        for key, values in table.values.items():
            own = None if weights is None or key in table.exposure else weights[rows]
            sums[key] = group_sums(values[rows], own, starts)
        for key, items in table.exposure.items():
            group = np.full(len(table.queries), -1)
            group[rows] = owners(starts)
            exposure[key] = items.regrouped(np.where(np.isnan(table.values[key]), -1, group))
        return cls(keys, lengths_of(starts), sums, exposure)

    @classmethod
    def join(cls, parts: Sequence["Groups"]) -> "Groups":
        sizes, first = [len(part.keys) for part in parts], parts[0]
        return cls(
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.sizes for part in parts]),
            {key: np.concatenate([part.sums[key] for part in parts]) for key in first.sums},
            {k: Exposure.join([part.exposure[k] for part in parts], sizes) for k in first.exposure},
        )


@dataclass(frozen=True)
class Summary:
    """All that means, intervals and findings need of a per-query table.

    Attributes:
        size: How many queries there are, counted or not.
        by: The groups of each column that makes segments.
        flagged: The queries that each check applies to.
        reported: The same, but a query with too few results is only reported as that.
        lacking: For each column, the counted queries with no value, or with a number below 0.
        weighted: Whether any query has a weight above 0, or none needs one.
        matched: Whether any ranked item has a judgment.
    """

    size: int
    overall: Groups
    by: dict[str, Groups]
    flagged: Flagged
    reported: Flagged
    lacking: Mapping[str, Affected]
    weighted: bool
    matched: bool
    examples: tuple[pl.DataFrame, ...]

    @property
    def queries(self) -> int:
        """How many queries count."""
        return int(sum(self.overall.sizes.tolist()))

    @classmethod
    def of(cls, grouping: Grouping, table: PerQuery) -> "Summary":
        ids, flags, counts = table.queries, table.measured.flags, table.measured.counted
        lacking, weights, weighted, by = {}, None, True, {}
        if grouping.weight:
            weights = table.attributes[grouping.weight].to_numpy().astype(np.float64, copy=False)
            if (bad := (needed := table.averaged) & ~(weights >= 0)).any():
                lacking[grouping.weight] = Affected.of(ids, bad, weights)
            weighted = bool((weights[needed] > 0).any()) or bool(
                table.exposure and not needed.any()
            )
        own_cutoffs = ["k"] * ("k" in table.attributes and not grouping.cutoffs)
        for name in dict.fromkeys([*grouping.by, *own_cutoffs]):
            keys, rows, starts = group_queries(table, name)
            by[name] = Groups.of(table, weights, keys, rows, starts)
            if (odd := keys == "" if keys.dtype == object else ~(keys >= 0)).any():
                mask = np.zeros(len(ids), bool)
                mask[rows] = odd.repeat(lengths_of(starts))
                lacking[name] = Affected.of(ids, mask, table.attributes[name].to_numpy())
        size = np.count_nonzero(counts)
        picked = slice(None) if size == len(ids) else counts.nonzero()[0]
        overall = Groups.of(table, weights, np.zeros(1), picked, np.array([0, size]))
        flagged = reported = _flagged(ids, flags)
        if (few := flags.get(TOO_FEW)) is not None:
            reported = _flagged(ids, {c: mask & ~few for c, mask in flags.items()} | {TOO_FEW: few})
        rest = weighted, table.measured.matched, table.examples
        return cls(len(ids), overall, by, flagged, reported, lacking, *rest)

    @classmethod
    def join(cls, parts: Sequence["Summary"]) -> "Summary":
        return cls(
            sum(part.size for part in parts),
            Groups.join([part.overall for part in parts]),
            {name: Groups.join([part.by[name] for part in parts]) for name in parts[0].by},
            _added(part.flagged for part in parts),
            _added(part.reported for part in parts),
            _added(part.lacking for part in parts),
            any(part.weighted for part in parts),
            any(part.matched for part in parts),
            tuple(frame for part in parts for frame in part.examples),
        )


def group_queries(table: PerQuery, name: str) -> tuple[Array, Array, Array]:
    """A column's distinct values, the counted queries in their order, and where each starts."""
    rows, column = table.measured.counted.nonzero()[0], table.attributes[name]
    if column.dtype == pl.String:
        codes, distinct = encode(column.fill_null("") if column.has_nulls() else column)
        refuse_many_segments(name, len(distinct))
        keys, codes = np.array(distinct.to_list(), object), codes.astype(np.uint16)[rows]
    else:
        keys, codes = np.unique(column.to_numpy()[rows].astype(np.float64), return_inverse=True)
    sizes = np.bincount(codes, minlength=len(keys))
    return keys[sizes > 0], rows[codes.argsort(kind="stable")], starts_of(sizes[sizes > 0])


def refuse_many_segments(name: str, values: int) -> None:
    if values > MOST_SEGMENTS:
        raise InputError(
            f"Column {name!r} has at least {values:,} values, and the limit is {MOST_SEGMENTS:,} "
            "segments. Group its values first, or use the per-query table."
        )


def _flagged(ids: pl.Series, flags: Mapping[Check, Array]) -> Flagged:
    return {check: Affected.of(ids, mask) for check, mask in flags.items() if mask.any()}


def _added(parts: Iterable[Mapping[Any, Affected]]) -> dict[Any, Affected]:
    found: dict[Any, Affected] = {}
    for key, new in (pair for part in parts for pair in part.items()):
        if old := found.get(key):
            as_id: Any = str if type(old.example) is not type(new.example) else type(old.example)
            least = min(old, new, key=lambda each: as_id(each.example))
            new = least._replace(queries=old.queries + new.queries)
        found[key] = new
    return found

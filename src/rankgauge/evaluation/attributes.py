"""Looks up each query's weight, cutoff and segments, wherever their columns are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.options import respelled
from rankgauge.base.ragged import Array, owners
from rankgauge.engines.interface import Backend
from rankgauge.evaluation.options import Grouping
from rankgauge.inputs.keys.grouping import encode, locate
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.sources import Input
from rankgauge.inputs.tables.schemas import Role
from rankgauge.inputs.tables.table import Table
from rankgauge.scoring.definitions import LARGEST_CUTOFF
from rankgauge.scoring.ordering import EVERYTHING


@dataclass(frozen=True)
class Attributes:
    """``table`` has what the queries table gives. The other ``roles`` come from the truth or a run.

    A queries table on a cluster is ``remote`` instead, and is read partition by partition.
    In ``grouping``, ``weight`` is a column's name or ``None``.
    """

    grouping: Grouping
    table: pl.DataFrame | None
    roles: tuple[Role, ...]
    remote: tuple[Input, ...] = ()

    @classmethod
    def read(
        cls, grouping: Grouping, table: Table | None, own_cutoffs: bool, backend: Backend
    ) -> Self:
        weight = grouping.weight or ("weight" if table and "weight" in table.columns else "none")
        if table or grouping.weight:
            grouping = grouping.but(weight=None if weight == "none" else weight, queries=None)
        if grouping.cutoffs and not (grouping.by and own_cutoffs):
            raise InputError(
                "cutoffs needs the segments' column and a metric written with @k, as in: "
                "--by device --cutoffs mobile=3,desktop=10 -m ndcg@k"
            )
        numbers = {grouping.weight, "k" if own_cutoffs and not grouping.cutoffs else None}
        numbers |= {"frequency"} & {*grouping.by}
        names = dict.fromkeys([*grouping.by, *sorted(filter(None, numbers))])
        roles = [Role(n, "number" if n in numbers else "text", nullable=True) for n in names]
        roles = [role for role in roles if role.name != "query"]
        if table is None:
            return cls(grouping, None, tuple(roles))
        table = table.with_roles(
            *(role for role in roles if role.name not in ("k", "weight", "frequency"))
        )
        present = [role.name for role in roles if role.name in table.columns]
        if backend.is_remote(table):
            return cls(grouping, None, tuple(roles), (Input(table, ("query", *present)),))
        frame = _one_row_each(table.collect(["query", *present]), table.name)
        grouping = grouping.but(orders={name: table.categories(name) for name in present})
        return cls(grouping, frame, tuple(role for role in roles if role.name not in present))

    def with_orders(self, sources: Sequence[Input], backend: Backend) -> Self:
        """These attributes, with the order of each segment column that the truth or a run types."""
        roles = [r for r in self.roles if r.name in self.grouping.by and r.kind == "text"]
        tables = [s.table for s in sources if s.table and not backend.is_remote(s.table)]
        orders = dict(self.grouping.orders or {})
        for role, table in product(roles, tables):
            if not orders.get(role.name) and role.name in (typed := table.with_roles(role)).columns:
                orders[role.name] = typed.categories(role.name)
        return replace(self, grouping=self.grouping.but(orders=orders)) if roles else self

    def find_columns(self, sources: Sequence[Input]) -> list[Input]:
        """The truth and runs, set to read the columns that the queries table lacks."""
        roles = [r for r in self.roles if not any(r.name in own.columns for own in self.remote)]
        found = [source.with_roles(*roles) for source in sources]
        for role in roles:
            if not any(role.name in source.columns for source in found):
                raise InputError(
                    f"There is no column {role.name!r} in the queries table, the truth or the run. "
                    "Give a table that has it with --queries (queries= in Python)."
                    + " A metric written @k reads each query's cutoff there."
                    * (role.name == "k")
                )
        return found

    def stated(self, lists: Sequence[Lists]) -> list[tuple[pl.Series, pl.Series]]:
        """The queries of each of these tables, with each column that is wanted from it."""
        return [
            (one.queries, _constant(one, role.name))
            for role in self.roles
            for one in lists
            if one.frame is not None and role.name in one.frame.columns
        ]

    def of(
        self, queries: pl.Series, stated: Sequence[tuple[pl.Series, pl.Series]]
    ) -> dict[str, pl.Series]:
        """Each column's value for these queries; null where no table gives one."""
        attributes = {"query": queries.cast(pl.String)} if "query" in self.grouping.by else {}
        if self.table is not None and self.table.width > 1:
            rows = locate(queries, self.table["query"])
            attributes |= {
                c.name: column_at(c, rows) for c in self.table.get_columns() if c.name != "query"
            }
        for own, values in stated:
            column = column_at(values, locate(queries, own))
            known = attributes.get(column.name, column)
            attributes[column.name] = known.zip_with(known.is_not_null(), column.cast(known.dtype))
        if (cutoffs := self.grouping.cutoffs) is not None:
            codes, segments = encode(attributes[self.grouping.by[0]].fill_null(""))
            cutoffs = respelled(cutoffs, segments)
            per_segment = np.array([cutoffs.get(segment, np.nan) for segment in segments])
            attributes["k"] = pl.Series("k", per_segment[codes], nan_to_null=True).cast(pl.Int64)
        return attributes

    def possible_cutoffs(self) -> Array:
        """The values of k, as far as they are known before the truth and runs are read."""
        if self.grouping.cutoffs:
            return np.array([*self.grouping.cutoffs.values()])
        if self.table is None or "k" not in self.table.columns:
            return np.array([EVERYTHING])
        return self.table["k"].drop_nulls().to_numpy()

    def cutoffs(self, queries: pl.Series, attributes: dict[str, pl.Series], needed: Array) -> Array:
        """Each query's k, which every ``needed`` query must have."""
        k = attributes["k"].to_numpy()
        fine = (k >= 1) & (k <= LARGEST_CUTOFF) & (k == np.rint(k))
        if (bad := needed & ~fine).any():
            row = int(bad.argmax())
            if self.grouping.cutoffs is not None:
                by = self.grouping.by[0]
                raise InputError(
                    f"cutoffs has no k for {by} {attributes[by][row]!r} (query {queries[row]!r}). "
                    "Give every segment one."
                )
            raise InputError(
                f"The k of query {queries[row]!r} is {'missing' if k[row] != k[row] else k[row]}. "
                f"Give each query a whole number from 1 to {LARGEST_CUTOFF:,}."
            )
        return np.where(fine, k, 1).astype(np.int64)


def _one_row_each(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """A queries table, whose first column is the query, without its repeats."""
    rows = Lists.from_frame(frame, name)
    if len(rows.queries) == len(frame):
        return frame
    return pl.DataFrame([rows.queries, *(_constant(rows, column) for column in frame.columns[1:])])


def column_at(column: pl.Series, rows: Array) -> pl.Series:
    """The values at these rows; null at -1."""
    if len(rows) == len(column) and (rows == np.arange(len(rows))).all():
        return column
    return column.extend_constant(None, 1).gather(np.where(rows < 0, len(column), rows))


def _constant(lists: Lists, name: str) -> pl.Series:
    """Each query's value of a column that must not vary within a query, but for blanks."""
    column, owner = lists.column(name), owners(lists.starts)
    if column.null_count():
        stated = pl.first().drop_nulls().first().over(pl.Series(owner))
        column = column.to_frame().select(pl.first().fill_null(stated)).to_series()
    firsts = column.gather(lists.starts[:-1])
    if (differs := column.ne_missing(firsts.gather(owner))).any():
        row = int(differs.arg_true()[0])
        raise InputError(
            f"{lists.name}: query {lists.queries[int(owner[row])]!r} has two values of {name}, "
            f"{firsts[int(owner[row])]!r} and {column[row]!r}. Give each query one, or give "
            "each such pair a query id of its own."
        )
    return firsts

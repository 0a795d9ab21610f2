"""Opens a truth or a run, in whichever form it comes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.forms import as_table, framed, is_nested, settled
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.objects.dense import NumberRows, refuse_matrix
from rankgauge.inputs.objects.documents import (
    MOST_COLUMNS,
    by_query,
    is_plain,
)
from rankgauge.inputs.objects.nested import read_nested
from rankgauge.inputs.objects.one_list import checked_list
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.changes import changed, glimpse
from rankgauge.inputs.tables.no_results import NO_RESULTS, WithEmptyLists
from rankgauge.inputs.tables.one_table import open_both
from rankgauge.inputs.tables.roles import ColumnError, chosen_columns, count_roles
from rankgauge.inputs.tables.schemas import ITEMS, QUERIES, RUN, TRUTH, Role, Schema
from rankgauge.inputs.tables.several import as_one, truths_in
from rankgauge.inputs.tables.table import Table, open_run, open_table


@dataclass(frozen=True)
class Input:
    """A table, of which only ``columns`` are read, or lists that came as Python objects."""

    data: Table | Lists
    columns: tuple[str, ...] = ()
    number_rows: NumberRows | None = None  # set where the lists could be a matrix
    first_glimpse: object = None  # of lists, which may share the caller's memory
    list_count: int | None = None  # set where the queries are positions in the caller's list

    @property
    def name(self) -> str:
        return self.data.name

    @property
    def table(self) -> Table | None:
        return self.data if isinstance(self.data, Table) else None

    @property
    def in_memory(self) -> bool:
        return self.table is None or self.table.in_memory

    @property
    def by_index(self) -> bool:
        """Whether the queries are positions in the caller's list."""
        return self.list_count is not None

    @property
    def findings(self) -> list[Finding]:
        return list(self.data.findings)

    @property
    def can_change_unseen(self) -> bool:
        """Whether ``refuse_changed`` could miss a change."""
        return self.table is None or self.table.reader.can_change_unseen

    def refuse_changed(self) -> None:
        if isinstance(self.data, Table):
            differs = self.data.reader.has_changed()
        else:
            differs = self.first_glimpse is not None and _glimpse(self.data) != self.first_glimpse
        if differs:
            raise changed(self.name)

    def order_findings(self) -> list[Finding]:
        """For a run: says so where a table's row order is its ranking."""
        if self.table is None or {"score", "rank"} & {*self.columns}:
            return []
        message = f"{self.name} has no score or rank, so row order is the ranking."
        return [Finding("row_order", message)]

    def without(self, column: str) -> "Input":
        return replace(self, columns=tuple(name for name in self.columns if name != column))

    def by_rank(self) -> "Input":
        """A run that its ranks order. The numbers in a dict are then ranks."""
        lists = self.data
        if (
            isinstance(lists, Lists)
            and lists.values is not None
            and (below := lists.values < 0).any()
        ):
            raise InputError(
                f"{lists.where(int(below.argmax()))}: the rank is below 0, which could mean first "
                "or not ranked at all. Remove the items that were not ranked, or count from 0."
            )
        return self.without("score")

    def with_roles(self, *roles: Role) -> "Input":
        """This input, also reading those of ``roles`` that it has."""
        if self.table is None:
            return self
        table = self.table.with_roles(*roles) if roles else self.table
        table.refuse_unused()  # Only now is it known which columns are spare.
        extra = [role.name for role in roles if role.name in table.columns]
        return replace(self, data=table, columns=tuple(dict.fromkeys([*self.columns, *extra])))

    def lists(self, n_jobs: int = -1) -> Lists:
        self.refuse_changed()
        if isinstance(self.data, Lists):
            return self.data
        self.data.refuse_unused()
        return Lists.from_frame(self.data.collect(self.columns), self.name, self.data.place, n_jobs)

    def batches(self) -> Iterator[pl.DataFrame]:
        if self.table is not None:
            self.refuse_changed()
            self.table.refuse_unused()
            yield from self.table.batches(self.columns)

    def place(self, row: int) -> str:
        return self.name if self.table is None else self.table.place(row)


def open_truth(source: Any, reading: Reading, name: str = "truth", graded: bool = True) -> Input:
    """Unless its rows must be ``graded``, a table may have spare columns of numbers."""
    if isinstance(source, Input):
        return source
    reading = reading if graded else reading.but(grades=None)
    if graded and (truths := truths_in(source, reading)):
        # What is aimed at the truth applies to those of them that have the column.
        reading = reading.but(columns=chosen_columns(TRUTH, reading) or None)
        parts = (open_truth(each, reading, f"{name} {at}") for at, each in enumerate(truths, 1))
        return _tabular(as_one([*map(_truth_table, parts)], reading), TRUTH)
    source, count = as_table(settled(source), TRUTH, reading, name)
    if is_nested(source, TRUTH, reading):
        if (rows := NumberRows.sample(source)) and rows.are_grades():
            raise refuse_matrix(name, "grades")
        return replace(_nested(source, name, ranked=False), number_rows=rows)
    table = open_keyed(source, TRUTH, reading, name)
    table.lacks_values &= graded
    table.skips_blank_grades &= graded
    return replace(_tabular(table, TRUTH), list_count=count)


def open_ranking(source: Any, truth: Input, reading: Reading, name: str = "run") -> Input:
    if isinstance(source, Input):
        return source
    source, count = as_table(settled(source), RUN, reading, name)
    if not is_nested(source, RUN, reading):
        table = open_run(framed(source, name), truth.table, reading, name)
        if {"item", NO_RESULTS} <= {*table.reader.columns}:
            table = open_run(WithEmptyLists(table.reader), None, reading, name)
            note_unjudged_empties(table, truth)
        run = replace(_tabular(table, RUN), list_count=count)
    else:
        rows = NumberRows.sample(source)
        if rows and (rows.flags or rows.are_values_beside(_items(truth))):
            raise refuse_matrix(name, "scores")
        run = _nested(source, name, ranked=True)
    rows = truth.number_rows
    if rows and rows.repeats.any() and rows.are_values_beside(_items(run)):
        raise refuse_matrix(truth.name, "grades")
    if (judged := truth.list_count) and (ranked := run.list_count) and judged != ranked:
        raise InputError(
            f"truth has {judged:,} lists and {name} has {ranked:,}. Lists are matched by "
            "position, so give one of each for every query, or use dicts keyed by query."
        )
    return run


def note_unjudged_empties(run: Table | None, *truths: Input) -> None:
    """Says if a search found nothing for queries that no truth has. No check sees those."""
    if run is None or not isinstance(run.reader, WithEmptyLists):
        return
    run.reader.findings.pop("unjudged_no_results", None)
    if all(any(NO_RESULTS in own.cast(pl.String) for own in _items(truth)) for truth in truths):
        return  # A pool gave such queries their share.
    empty, judged = pl.Series(dtype=pl.String), 0
    for queries in run.unanswered():
        empty.append(queries.cast(pl.String))
    for truth in truths:
        rows = (batch["query"] for batch in truth.batches())
        for queries in rows if truth.table else [truth.lists().queries]:
            empty = empty.filter(~empty.is_in(queries.cast(pl.String).implode()))
            judged += len(queries)
    if judged and len(empty):
        run.reader.note(
            "unjudged_no_results",
            f"found nothing for {counted(len(empty), 'query')} that the truth lacks, such as "
            f"{empty[0]!r}, which are left out. If only queries with results were judged, the "
            "means are too high; pool lists the others too.",
        )


def with_faults_of_runs(
    fault: ColumnError, runs: Mapping[str, Any], reading: Reading
) -> InputError:
    """The truth's ``fault`` and those of the runs' columns, so that one try can mend them all."""
    faults = [fault]
    for name, run in runs.items():
        try:
            if run is not None and not is_nested(run, RUN, reading):
                open_run(framed(run, name), None, reading, name)
        except ColumnError as error:
            faults.append(error)
        except InputError:  # It will be reported once the truth can be read.
            continue
    aim = "\nTo aim at one table, put its name first, as in truth.query or run.query."
    return InputError("\n".join(map(str, faults)) + aim * (len(faults) > 1))


def open_one_table(source: Any, reading: Reading) -> tuple[Input, Input]:
    """The truth and the run that one table holds."""
    source, _ = as_table(settled(source), RUN, reading, "table")
    if isinstance(source, Mapping) and is_nested(source, RUN, reading):
        columns = count_roles([*map(str, islice(source, MOST_COLUMNS))], RUN, reading)[1] > 1
    else:
        columns = not is_nested(source, RUN, reading) or isinstance(next(iter(source), 0), Mapping)
    if not columns:
        raise InputError("Give a truth and a run, or one table with query, grade and score.")
    truth, run = open_both(framed(source, "table"), reading)
    return _tabular(truth, TRUTH), _tabular(run, RUN)


def read_one(entry: Any, name: str, *, ranked: bool) -> Lists:
    """One query's ranking or judgments."""
    if is_plain(entries := [checked_list(entry, name, ranked)]):
        return read_nested(entries, name, ranked=ranked)
    schema, reader = RUN if ranked else TRUTH, by_query(pl.Series([0]), entries, name)
    return _tabular(open_table(reader, schema), schema).lists()


def open_keyed(source: Any, schema: Schema, reading: Reading, name: str | None = None) -> Table:
    """Open a table that may also be a dict: of columns, or from id to attributes or to text."""
    if isinstance(source, Mapping) and source:
        if schema in (QUERIES, ITEMS) and all(isinstance(v, str) for v in source.values()):
            source = {key: {"text": text} for key, text in source.items()}
        if all(isinstance(v, Mapping) for v in source.values()):
            source = [{schema.roles[0].name: key, **row} for key, row in source.items()]
    return open_table(framed(source, name or schema.name), schema, reading, name=name)


def _tabular(table: Table, schema: Schema) -> Input:
    return Input(table, tuple(role.name for role in schema.roles if role.name in table.columns))


def _truth_table(truth: Input) -> Table:
    if truth.table is not None:
        return truth.table
    lists = truth.lists()
    grades = {} if lists.values is None else {"grade": pl.Series(lists.values)}
    return open_table(lists.pairs().with_columns(**grades), TRUTH, name=truth.name)


def _items(source: Input) -> Iterator[pl.Series]:
    """An input's items, starting with a few, which are enough for most callers."""
    if isinstance(source.data, Lists):
        yield source.data.items_at(source.data.rows(0, min(source.data.starts[-1], 64)))
        yield source.data.grouped_items()
    elif "item" in source.data.columns:
        for batch in source.data.batches(["item"]):
            yield from (batch["item"][:64], batch["item"])


def _nested(source: Any, name: str, ranked: bool) -> Input:
    lists = read_nested(source, name, ranked=ranked)
    if not lists.starts[-1]:
        raise InputError(f"{name} is empty. Give at least one query with an item.")
    count = len(lists.queries) if lists.by_index else None
    return Input(lists, first_glimpse=_glimpse(lists), list_count=count)


def _glimpse(lists: Lists) -> object:
    """Some of the items, to tell later whether they have changed."""
    if isinstance(lists.items, pl.Series):
        return glimpse(lists.items)
    return lists.items.glimpse()

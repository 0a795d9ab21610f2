"""Reads one table as both the truth and the run: its rows have a grade and a score or rank."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import owners, starts_of
from rankgauge.inputs.objects.one_list import TOP_GRADE
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables import cells
from rankgauge.inputs.tables.list_names import names_items, names_list, singular, spellings_of
from rankgauge.inputs.tables.lists_in_cells import Unpacked
from rankgauge.inputs.tables.reader import Chunk, Loaded, Reader, View
from rankgauge.inputs.tables.roles import (
    chosen_columns,
    item_column,
    listing,
    named,
    spelled,
    way_out,
)
from rankgauge.inputs.tables.schemas import DISTANCE, RANK, RUN, SCORE, TRUTH
from rankgauge.inputs.tables.table import Table, open_reader
from rankgauge.inputs.tables.unpacking import flattened, list_column, unpack

_ORDERS = (SCORE, RANK, DISTANCE)


def open_both(source: Any, reading: Reading) -> tuple[Table, Table]:
    """The truth and the run. Without an item column, each row is an item."""
    reader = flattened(open_reader(source, RUN, reading, "table"), {})
    chosen, columns = chosen_columns(RUN, reading), listing(reader)
    if not item_column(reader.columns, chosen):
        scores = [c for c in reader.nested if spelled(spellings_of(SCORE), [singular(c, SCORE)])]
        scores = [c for c in scores if cells.holds_fractions(reader.sample([c])[c])]
        lists = [c for c in reader.columns if names_items(c) or names_list(c, "run")]
        others = _Without(reader, {*reader.columns} - {*lists} | {*scores})
        listed = list_column(others, RUN, chosen)
        if not listed and (ids := spelled(["id"], reader.columns)) and not scores:
            reading = _with(reading, "item", ids[0])
        elif not listed:
            reader = _Numbered(reader, next(iter(scores), None))
    if (ranked := list_column(reader, RUN, chosen)) and "item" not in chosen_columns(
        TRUTH, reading
    ):
        reading = _with(reading, "truth.item", _judged_list(reader, ranked, bool(reading.grades)))
    judged = unpack(reader, TRUTH, reading)
    orders = spelled(spellings_of(*_ORDERS), judged.columns)
    orders += [named(chosen.get(role.name, ""), judged.columns) or "" for role in _ORDERS]
    grade = named(chosen_columns(TRUTH, reading).get("grade", ""), judged.columns)
    judged = _Without(judged, {*orders} - {grade})
    judged.lists_results = True
    truth = Table(judged, TRUTH, reading)
    grades = truth.stored(["grade"]) if "grade" in truth.columns else []
    if not grades and (not ranked or chosen_columns(TRUTH, reading).get("item") == ranked):
        raise InputError(
            f"{reader.name} has no grade column, so it cannot be measured without a truth. Give "
            f"the judgments and then the run, or name it with {way_out('grade', 'NAME')}. "
            f"{columns}"
        )
    rows = unpack(reader, RUN, _with(reading, "grade", grades[0]) if grades else reading)
    run = Table(_Without(rows, grades), RUN, reading)
    if not isinstance(rows, Unpacked) and run.lacks_values and not run.guessed:
        run.refuse_unused()
        raise InputError(
            f"{reader.name} has no score or rank column. Give a run after it, or if row order is "
            f"the ranking, use {way_out('score', 'none')}. {columns}"
        )
    return truth, run


def _with(reading: Reading, role: str, column: str) -> Reading:
    return reading.but(columns={**(reading.columns or {}), role: column})


def _judged_list(reader: Reader, ranked: str, graded: bool) -> str:
    """The list of relevant ids beside the ``ranked`` list, or else that list, which has grades.

    If text labels are to be ``graded``, a list of text as long as the ranking holds those.
    """
    names = [c for c in reader.columns if c != ranked and names_list(c, "truth")]
    if not names:
        return ranked
    first = reader.sample([ranked, *names])
    lengths, fields = cells.entries_of(first[ranked], False)
    small_ids, found = _are_small(next(iter(fields.values()))), []
    for name in names:
        if cells.holds_records(first[name]):
            found.append(name)
            continue
        sizes, values = cells.values_of(first[name])
        if not (np.array_equal(sizes, lengths) and _are_small(values)):
            labels = graded and np.array_equal(sizes, lengths)
            found += [] if labels else [name]
            continue
        repeats = pl.DataFrame({"row": owners(starts_of(sizes)), "id": values}).is_duplicated()
        if small_ids and not names_items(ranked) and not repeats.any():
            raise InputError(
                f"{reader.name}: {name!r} could list the relevant items, or the grade of each item "
                f"in {ranked!r}. Say which with {way_out('truth.item', name)} or "
                f"{way_out('truth.item', ranked)}."
            )
    if len(found) > 1:
        raise InputError(
            f"{reader.name}: {' and '.join(map(repr, found))} could each list the relevant items. "
            f"Say which with {way_out('truth.item', found[0])}."
        )
    return next(iter(found), ranked)


def _are_small(values: pl.Series) -> bool:
    """Whether these could all be grades."""
    if cells.is_nested(values):
        return False
    numbers = values.cast(pl.Float64, strict=False)
    return numbers.null_count() == values.null_count() and (numbers.abs() <= TOP_GRADE).all()


class _Without(View):
    def __init__(self, stored: Reader, hidden: Collection[str | None]) -> None:
        super().__init__(stored, [name for name in stored.columns if name not in hidden])
        self.nested = [name for name in stored.nested if name not in hidden]
        self.ranked_by_list, self.from_lists = stored.ranked_by_list, stored.from_lists

    def empty_lists(self, column: str) -> Iterator[Chunk]:
        return self.stored.empty_lists(column)

    def sources(self, columns: Sequence[str]) -> list[str]:
        return list(columns)

    def derived(self, chunk: Chunk, columns: Sequence[str]) -> Chunk:
        return chunk


class _Numbered(View):
    """Adds an item: the row's number, or the positions in its list of ``scores``."""

    def __init__(self, stored: Reader, scores: str | None) -> None:
        if not stored.keeps_order:  # The truth and the run must number the rows alike.
            stored = Loaded(stored.name, next(stored.whole(stored.columns)))
            stored.in_memory = stored.counts_rows = True
        super().__init__(stored, [*stored.columns, "item"])
        self._scores, self.nested = scores, [*stored.nested, *["item"] * bool(scores)]

    @property
    def root(self) -> Reader:
        """The rows cannot be read in partitions, each of which would number its own from 0."""
        return self

    def sources(self, columns: Sequence[str]) -> list[str]:
        return [(self._scores or self.columns[0]) if name == "item" else name for name in columns]

    def derived(self, chunk: Chunk, columns: Sequence[str]) -> Chunk:
        if "item" not in columns:
            return chunk
        items = chunk.row_numbers()
        if self._scores:
            lengths = pl.Series(cells.values_of(chunk.frame[self._scores])[0])
            items = pl.int_ranges(0, lengths, eager=True)
        return replace(chunk, frame=chunk.frame.with_columns(item=items))

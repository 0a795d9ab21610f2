"""Reads a table whose cells hold lists as one with a row for each entry."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, owners, starts_of
from rankgauge.inputs.objects.padding import minus_ones
from rankgauge.inputs.tables import cells
from rankgauge.inputs.tables.cells import ENTRY, MAPPED, VALUE
from rankgauge.inputs.tables.list_names import (
    VALUE_ROLES,
    names_list,
    singular,
    spellings_of,
)
from rankgauge.inputs.tables.reader import Chunk, Reader, View
from rankgauge.inputs.tables.roles import item_column, named, spelled, way_out
from rankgauge.inputs.tables.schemas import (
    DISTANCE,
    GRADE,
    ITEM,
    QUERY,
    RANK,
    SCORE,
    Schema,
    bare,
)
from rankgauge.inputs.tables.values import BadValue, holds_numbers, is_compound, tidy

_ORDERS = (SCORE, RANK, DISTANCE)


class Unpacked(View):
    """A row for each entry of the lists in ``column``, which repeats the rest of its stored row.

    Lists of the same lengths in other columns are unpacked in step.
    """

    from_lists = True

    def __init__(self, stored: Reader, column: str, schema: Schema, chosen: dict[str, str]) -> None:
        self.stored, self.name, self._column = stored, stored.name, column
        self._ranked, self._empty = schema.name != "truth", 0
        values = spellings_of(GRADE) if schema.name == "truth" else spellings_of(*_ORDERS)
        wanted = {*values, *map(bare, chosen.values())}
        names = {
            other: other
            if other in chosen.values()
            else singular(other, *VALUE_ROLES, *schema.roles)
            for other in stored.columns
            if other != column
        }
        first = self._first_with_entries(
            [c for c in names if c in stored.nested or bare(names[c]) in wanted]
        )
        with self._errors(first):
            lengths, fields = cells.entries_of(first.frame[column], self._ranked)
        self._fields = self._named(lengths, fields, schema, chosen)
        self._in_step: dict[str, str] = {}
        inner = {name: fields[field] for name, field in self._fields.items()}
        for other in (c for c in first.frame if c.name in names and names[c.name] not in inner):
            listed = other.name in stored.nested or cells.written_as_lists(other, False)
            if listed and not cells.holds_records(other):
                with self._errors(first):
                    sizes, entries = cells.values_of(other)
                of_ids = any(names_list(other.name, table) for table in ("truth", "run"))
                alike = np.array_equal(sizes, lengths) and not of_ids
                if alike or bare(names[other.name]) in wanted:
                    self._in_step[names[other.name]], inner[names[other.name]] = other.name, entries
        if self._fields.get("score") == VALUE and _moves(lengths, fields[VALUE]) == {1}:
            raise InputError(
                f"{self.name}: the numbers rise down every list, so they could be distances, best "
                f"first, or scores, worst first. Say which with {way_out('distance', VALUE)} or "
                f"{way_out('score', VALUE)}."
            )
        self._order = _order_name(inner, schema, chosen)
        self._outer = self._kept(inner, schema, chosen)
        self.nested = [name for name, values in inner.items() if cells.is_nested(values)]
        self.ranked_by_list = schema.name == "run" and bool(self._order)
        super().__init__(stored, [*self._outer, *inner, *filter(None, [self._order])])
        self.counts_rows = self.parses_numbers = False
        self.lists_results = bare(column) in ("ratings", "judgements", "judgments")

    def _first_with_entries(self, beside: Sequence[str]) -> Chunk:
        """The rows that show which fields the entries have. Typed lists need only a few."""
        stored, columns = self.stored, [self._column, *beside]
        few = stored.counts_rows and not stored.holds_objects
        sampled = [Chunk(stored.sample(columns))] if few else []
        for chunk in chain(sampled, stored.chunks(columns)):
            lists = chunk.frame[self._column]
            if lists.dtype == pl.Object:
                if any(len(cell) for cell in lists if is_compound(cell)):
                    return chunk
                continue
            with self._errors(chunk):
                for part in (chunk.head(100), chunk):
                    if cells.entries_of(part.frame[self._column], False)[0].any():
                        return part
        raise InputError(f"{self.name} has no rows, as every list is empty.")

    def _named(
        self, lengths: Array, fields: dict[str, pl.Series], schema: Schema, chosen: dict[str, str]
    ) -> dict[str, str]:
        """The field behind each of the entries' columns."""
        names = {field: field for field in fields}
        value = "grade" if schema.name == "truth" else "score"
        item = self._column if chosen.get("item") == self._column else "item"
        has_item = item_column(self.stored.columns, chosen) not in (None, self._column)
        if has_item and item != self._column:  # The lists hold the judgments of the row's item.
            names |= {ENTRY: "judge" if len(fields) > 1 else value} if ENTRY in fields else {}
        elif ENTRY in fields:
            names[ENTRY] = item
        elif not named(chosen.get("item", ""), [*fields]):
            own = spelled(spellings_of(ITEM) - {"id"}, [*fields]) or spelled(["id"], [*fields])
            names |= {own[0]: item} if len(own) == 1 else {}
        if MAPPED in fields:
            names[MAPPED] = value
        if VALUE in fields and ENTRY in fields and VALUE not in chosen.values():
            names[VALUE] = value
        # A rating that never rises down a run's lists is a predicted one.
        predicted = spelled(["rating", "relevance", "relevancy", "relevance_score"], [*fields])
        ordered = spelled([*spellings_of(*_ORDERS), *chosen.values()], [*fields])
        if schema.name == "run" and predicted and not ordered:
            names |= {} if 1 in _moves(lengths, fields[predicted[0]]) else {predicted[0]: "score"}
        return {name: field for field, name in names.items()}

    def _kept(
        self, inner: Collection[str], schema: Schema, chosen: dict[str, str]
    ) -> dict[str, str]:
        """The stored column behind each column that a row's entries repeat."""
        used = {self._column, *self._in_step.values(), *self.stored.nested}
        outer = {name: name for name in self.stored.columns if name not in used}
        acts = [role for role in schema.roles if role.kind == "flag" or role.name == "event"]
        actions = [*spellings_of(*acts), *(chosen.get(role.name, "") for role in acts)]
        if acted := spelled(actions, [*outer]):
            raise InputError(
                f"{self.name} has one {acted[0]!r} for a whole list in {self._column!r}, which "
                "does not tell its item. Give a list with a flag for each item, or a row "
                "for each item."
            )
        owner = schema.roles[0]  # A row's `id` is that of its query, or of a log's request.
        owners = spelled([*spellings_of(owner), chosen.get(owner.name, "")], [*outer, *inner])
        if (ids := spelled(["id"], [*outer])) and not owners:
            outer[owner.name] = outer.pop(ids[0])
        # One score for a whole list cannot order it.
        hidden = [*inner, self._order, *(spellings_of(*_ORDERS, GRADE) if self._ranked else ())]
        hidden += ["score"] * bool(spelled(spellings_of(GRADE), [*inner]))
        if item_column([*inner], chosen):
            hidden += spellings_of(ITEM)
        shadowed = spelled(hidden, [c for c in outer if c not in chosen.values() or c in inner])
        return {name: column for name, column in outer.items() if name not in shadowed}

    @contextmanager
    def _errors(self, chunk: Chunk) -> Iterator[None]:
        try:
            yield
        except BadValue as bad:
            raise InputError(f"{self.name}, {chunk.place(bad.row)}: {bad}") from None

    def sources(self, columns: Sequence[str]) -> list[str]:
        stored = self._outer | self._in_step
        self._empty = 0  # A pass begins.
        return [self._column, *(stored[name] for name in columns if name in stored)]

    def derived(self, chunk: Chunk, columns: Sequence[str]) -> Chunk:
        with self._errors(chunk):
            lengths, fields = cells.entries_of(chunk.frame[self._column], self._ranked)
            starts, frame = starts_of(lengths), {}
            rows = owners(starts)
            for name in columns:
                if name in self._outer:
                    frame[name] = chunk.frame[self._outer[name]].gather(rows)
                elif name in self._in_step:
                    frame[name] = self._beside(chunk, self._in_step[name], lengths)
                elif name == self._order:
                    frame[name] = pl.Series(np.arange(1, len(rows) + 1) - starts[rows])
                elif (field := fields.get(self._fields[name])) is None or not len(rows):
                    frame[name] = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
                else:
                    frame[name] = field
        if empty := np.count_nonzero(lengths == 0):
            self._empty += int(empty)
            self.note("empty_lists", f"{counted(self._empty, 'row')} with an empty list.")
        entries = tidy(pl.DataFrame(frame)) if self.is_text else pl.DataFrame(frame)
        return Chunk(entries, chunk.unit, numbers=chunk.row_numbers().gather(rows))

    def empty_lists(self, column: str) -> Iterator[Chunk]:
        if (stored := self._outer.get(column)) is None:
            return
        for chunk in self.stored.chunks([self._column, stored]):
            with self._errors(chunk):
                lengths, fields = cells.entries_of(chunk.frame[self._column], False)
            items = fields.get(self._fields.get("item", ENTRY))
            if items is not None and (padding := minus_ones(items)) is not None:
                real = owners(starts_of(lengths))[~padding.to_numpy()]
                lengths = np.bincount(real, minlength=len(lengths))
            frame = chunk.frame[stored].to_frame(column)
            rows = replace(chunk, frame=tidy(frame) if self.is_text else frame)
            yield rows.keep(pl.Series(lengths == 0)).without_blank_rows()

    def _beside(self, chunk: Chunk, column: str, lengths: Array) -> pl.Series:
        sizes, entries = cells.values_of(chunk.frame[column])
        if (differ := sizes != lengths).any():
            row = int(differ.argmax())
            raise BadValue(
                f"{self._column!r} has {counted(lengths[row], 'item')} and {column!r} has "
                f"{sizes[row]:,}. Give one value for each item.",
                row,
            )
        return entries


def _order_name(inner: dict[str, pl.Series], schema: Schema, chosen: dict[str, str]) -> str:
    """The column for an entry's position in its list, unless a field could give the order."""
    if schema.name == "log":
        return "" if spelled(spellings_of(RANK), [*inner]) else "position"
    ids = spelled(
        [*spellings_of(ITEM, QUERY), chosen.get("item", ""), chosen.get("grade", "")], [*inner]
    )
    others = [v for name, v in inner.items() if name not in ids and not cells.is_nested(v)]
    has_order = spelled(spellings_of(*_ORDERS), [*{*inner} - {*ids}]) or any(
        map(holds_numbers, others)
    )
    return "" if schema.name != "run" or has_order else "rank"


def _moves(lengths: Array, values: pl.Series) -> set[int]:
    """Has 1 if the numbers ever rise down a list, and -1 if they ever fall."""
    if cells.is_nested(values):
        return set()
    rows, numbers = owners(starts_of(lengths)), values.cast(pl.Float64, strict=False).to_numpy()
    later, earlier, same = numbers[1:], numbers[:-1], rows[1:] == rows[:-1]
    return {
        sign for sign, moved in ((1, later > earlier), (-1, later < earlier)) if moved[same].any()
    }

"""Decides which nested records of a table become columns, and which lists become rows."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables import cells
from rankgauge.inputs.tables.list_names import (
    VALUE_ROLES,
    keyed_by_item,
    lists_items,
    names_items,
    names_list,
    singular,
    spellings_of,
)
from rankgauge.inputs.tables.lists_in_cells import Unpacked
from rankgauge.inputs.tables.reader import Chunk, Reader, View
from rankgauge.inputs.tables.roles import ORDER, chosen_columns, item_column, spelled, way_out
from rankgauge.inputs.tables.schemas import (
    DISTANCE,
    GRADE,
    QUERY,
    RANK,
    SCORE,
    Schema,
    bare,
)

_JUDGMENTS = ("judgments", "judgements", "ratings", "labels", "grades")


def unpack(reader: Reader, schema: Schema, reading: Reading) -> Reader:
    """``reader`` with one item a row. A table that has that already is returned as it is."""
    chosen = chosen_columns(schema, reading)
    reader = flattened(reader, chosen)
    while lists_items(schema) and (column := list_column(reader, schema, chosen)):
        reader = Unpacked(reader, column, schema, chosen)
    return reader


def flattened(reader: Reader, chosen: dict[str, str]) -> Reader:
    """``reader`` with a column for each field of a nested record."""
    if not reader.nested:
        return reader
    others = [name for name in reader.nested if name not in (chosen.get("item"), reader.by_item)]
    records = [column.name for column in _first_rows(reader, others) if _holds_fields(column)]
    return _Flattened(reader, records) if records else reader


def _holds_fields(column: pl.Series) -> bool:
    if not cells.holds_records(column):
        return False
    return not keyed_by_item(column.name, cells.keys_of(filter(None, map(cells.as_record, column))))


def list_column(reader: Reader, schema: Schema, chosen: dict[str, str]) -> str | None:
    """The column whose lists hold the items, or hold the grades of each row's item."""
    if reader.by_item:
        return reader.by_item
    if not (item := item_column(reader.columns, chosen)):
        return _only(_lists_of_items(reader, schema), reader, schema)
    if item in reader.nested:
        return item
    named_list = item == chosen.get("item") and _names_any_list(item)
    if named_list or reader.may_spell_lists(item):
        first = _first_rows(reader, [item])
        if first and cells.written_as_lists(first[0], named_list):
            return item
        if first and item != chosen.get("item") and cells.written_as_pairs(first[0]):
            _refuse_if_lists(reader, schema, chosen, item)
    own = [column for column in reader.nested if names_list(column, schema.name)]
    if not own or schema.name == "log":
        return None
    values = (GRADE,) if schema.name == "truth" else (SCORE, RANK, DISTANCE)
    if spelled([*spellings_of(*values), *(chosen.get(r.name, "") for r in values)], reader.columns):
        return None
    if schema.name == "truth" and bare(own[0]) in _JUDGMENTS:
        return own[0]
    return None if item == chosen.get("item") else _only([*own, item], reader, schema)


def _refuse_if_lists(reader: Reader, schema: Schema, chosen: dict[str, str], item: str) -> None:
    """Cells such as ``12 34`` may be lists, where each query has one row and no value."""
    values = [*spellings_of(*VALUE_ROLES), *(chosen.get(role.name, "") for role in VALUE_ROLES)]
    if schema.name == "log" or spelled(values, reader.columns):
        return
    names = [chosen["query"]] if "query" in chosen else []
    queries = spelled(names, reader.columns) or spelled(spellings_of(QUERY), reader.columns)
    if all(column.is_unique().all() for column in _first_rows(reader, queries)):
        raise InputError(
            f"{reader.name}: a cell of {item!r} with a space could be one id or a list of two. "
            "For lists, rename the column to 'items'. For single ids, use "
            f"{way_out(f'{schema.name}.item', item)}."
        )


def _lists_of_items(reader: Reader, schema: Schema) -> list[str]:
    """The columns with the best claim to list the items of a table that has no item column."""
    texts = [
        c
        for c in reader.columns
        if names_items(c) or names_list(c, schema.name) or _names_any_list(c)
    ]
    texts = [c for c in texts if c not in reader.nested and bare(c) != "id"]
    written = [c.name for c in _first_rows(reader, texts) if cells.written_as_lists(c, True)]
    first = _first_rows(reader, [*reader.nested, *written])
    lists = [column.name for column in first if not cells.holds_fractions(column)]
    own = [column for column in lists if names_list(column, schema.name)]
    plain = [column for column in lists if names_items(column)]
    # Beside a list of items, `scores` or `labels` holds their values.
    sure = [c for c in own if bare(singular(c, *VALUE_ROLES)) not in spellings_of(*VALUE_ROLES)]
    if found := sure or plain or own:
        return found
    # Any other list is an attribute, if each row seems to be about one item already.
    scalars = [column for column in reader.columns if column not in reader.nested]
    has_id = spelled(["id"], scalars) and spelled(spellings_of(QUERY), scalars)
    if has_id or spelled(spellings_of(*VALUE_ROLES), [c for c in scalars if c not in written]):
        return []
    other = {"run": "truth", "truth": "run"}.get(schema.name, "")
    if len(lists) == 1 and names_list(lists[0], other):
        raise InputError(
            f"{reader.name} was given as the {schema.name}, but its column {lists[0]!r} belongs "
            f"in a {other}. {ORDER} If they are in that order, use "
            f"{way_out(f'{schema.name}.item', lists[0])}."
        )
    return lists


def _names_any_list(column: str) -> bool:
    return names_list(column, "run") or names_list(column, "truth")


def _only(columns: Sequence[str], reader: Reader, schema: Schema) -> str | None:
    if len(columns) > 1:
        raise InputError(
            f"{reader.name}: {' and '.join(map(repr, columns))} could each give the items. Say "
            f"which with {way_out(f'{schema.name}.item', columns[0])}."
        )
    return next(iter(columns), None)


def _first_rows(reader: Reader, columns: Sequence[str]) -> list[pl.Series]:
    first = reader.sample(columns) if columns else pl.DataFrame()
    return [first[name] for name in columns if name in first.columns]


class _Flattened(View):
    """The fields of each of ``records`` are the columns ``outer.inner``, as the first rows show."""

    def __init__(self, stored: Reader, records: Sequence[str]) -> None:
        self._fields: dict[str, tuple[str, str]] = {}
        self.nested = [name for name in stored.nested if name not in records]
        for column in _first_rows(stored, records):
            for name, field in cells.fields_of(column).items():
                self._fields[f"{column.name}.{name}"] = column.name, name
                self.nested += [f"{column.name}.{name}"] * cells.is_nested(field)
        super().__init__(stored, [*(c for c in stored.columns if c not in records), *self._fields])

    def sources(self, columns: Sequence[str]) -> list[str]:
        return [self._fields.get(name, (name,))[0] for name in columns]

    def derived(self, chunk: Chunk, columns: Sequence[str]) -> Chunk:
        records = {self._fields[name][0] for name in columns if name in self._fields}
        fields = {name: cells.fields_of(chunk.frame[name]) for name in records}
        frame, blank = {}, pl.repeat(None, chunk.frame.height, dtype=pl.String, eager=True)
        for name in columns:
            outer, inner = self._fields.get(name, ("", ""))
            frame[name] = fields[outer].get(inner, blank) if outer else chunk.frame[name]
        return replace(chunk, frame=pl.DataFrame(frame))

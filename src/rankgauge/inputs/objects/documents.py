"""Finds the table in a JSON document, or in the same thing as Python objects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.cells import Record, flat, keys_of
from rankgauge.inputs.tables.list_names import (
    lists_items,
    names_fields,
    names_items,
    names_list,
    spellings_of,
)
from rankgauge.inputs.tables.reader import Chunk, Loaded, Reader
from rankgauge.inputs.tables.roles import count_roles
from rankgauge.inputs.tables.schemas import QUERY, Schema, bare
from rankgauge.inputs.tables.values import (
    is_compound,
    is_compound_type,
    objects_of,
    series_of,
    tidy,
)

MOST_COLUMNS = 100  # A dict with more keys than this is keyed by query.
_GLANCE = 8  # the entries that show what a document holds


def is_plain(entries: Iterable[Any]) -> bool:
    """Whether the entries, one for each query, start as lists of ids or dicts of numbers."""
    looked = 0
    for entry in entries:
        if isinstance(entry, dict):
            kinds: Iterable[type] = map(type, islice(entry.values(), _GLANCE))
        elif isinstance(entry, (list, tuple, set, frozenset)):
            kinds = map(type, islice(entry, 1))
        else:
            kinds = [str]
        if any(map(is_compound_type, found := {*kinds})):
            return False
        if (looked := looked + bool(found)) == _GLANCE:
            break
    return True


def records_with_lists(entries: Sequence[Any], schema: Schema) -> bool:
    """Whether entries are records that each hold a list, as opposed to dicts keyed by item."""
    first = [entry for entry in islice(entries, _GLANCE) if isinstance(entry, Mapping)]
    return any(_has_list(flat(record), schema) for record in first)


def names_queries(records: Sequence[Any], schema: Schema, reading: Reading) -> bool:
    """Whether records are a table by themselves. Beside a list, ``id`` is the query."""
    keys = [str(key) for key in keys_of(map(flat, records[:MOST_COLUMNS]))]
    keys += [key.partition(".")[2] for key in keys if key.count(".") == 1]
    if records_with_lists(records, schema) and "id" in (bare(str(key)) for key in records[0]):
        return True
    return count_roles(keys, schema, reading)[0]


def read_document(
    document: Any, name: str, schema: Schema, reading: Reading, is_text: bool = False
) -> Reader:
    """A list of records, a dict of columns, a dict by query, or a dict that wraps one of them."""
    if isinstance(document, Mapping):
        wrapped = dict(_tables_in(document, schema, reading))
        # Beside a list of records, a dict of dicts holds settings.
        wrapped = {path: t for path, t in wrapped.items() if isinstance(t, list)} or wrapped
        if len(wrapped) > 1:
            raise InputError(
                f"{name} holds several tables: {', '.join(map(repr, islice(wrapped, 5)))}. "
                "Give one of them alone."
            )
        document = next(iter(wrapped.values()), document)
    if isinstance(document, Mapping):
        if is_text and not any(map(is_compound, document.values())):
            document = [document]
        elif (rows := _rows_of_columns(document, schema, reading)) is not None:
            document = rows
        elif _holds_records([*document.values()]) and not _keyed_by_item(document, schema):
            document = [{schema.roles[0].name: key, **row} for key, row in document.items()]
        elif lists_items(schema):
            queries, entries = zip(*document.items(), strict=True)
            return by_query(series_of(queries), entries, name, is_text)
    if isinstance(document, list) and lists_items(schema) and any(map(_holds_records, document)):
        return by_query(pl.int_range(len(document), eager=True), document, name, is_text)
    if not _holds_records(document):
        raise InputError(
            f'{name} is not a table. Give a list of objects, such as [{{"query": ...}}], '
            'or for a truth or run {"query": {"item": value}}.'
        )
    records = [flat(record) for record in document]
    frame = frame_of_records(records, printable_keys(records))
    return _loaded(name, Chunk(frame, "record", 1) if is_text else Chunk(frame), is_text)


def by_query(
    queries: pl.Series, entries: Sequence[Any] | pl.Series, name: str, is_text: bool = False
) -> Reader:
    """A row for each query, with its list or its dict by item."""
    entries = entries if isinstance(entries, pl.Series) else objects_of(entries)
    chunk = Chunk(pl.DataFrame({"query": queries, "items": entries}), "query", numbers=queries)
    reader = _loaded(name, chunk, is_text)
    reader.by_item = "items"
    return reader


def _loaded(name: str, chunk: Chunk, is_text: bool) -> Reader:
    reader = Loaded(name, replace(chunk, frame=tidy(chunk.frame)) if is_text else chunk)
    reader.is_text, reader.in_memory = is_text, not is_text
    return reader


def ids_and_scores(source: Any) -> pl.Series | None:
    """Lists of pairs from two matrices, ``(ids, scores)`` or ``(scores, ids)``; otherwise none."""
    if not isinstance(source, tuple | list) or len(source) != 2:
        return None
    if isinstance(source, list) and getattr(source[0], "ndim", 0) != 2:
        return None
    sides = [side.detach().cpu().numpy() if hasattr(side, "detach") else side for side in source]
    try:
        firsts = [side[0][0] for side in sides if not isinstance(side[0], str | Mapping)]
    except (TypeError, LookupError):
        return None
    floats = [isinstance(first, float | np.floating) for first in firsts]
    if sorted(floats) != [False, True]:
        return None
    ids, scores = sides[::-1] if floats[0] else sides
    if [*map(len, ids)] != [*map(len, scores)]:
        raise InputError("The ids and the scores differ in shape. Give one score for each id.")
    if not all(isinstance(side, np.ndarray) and side.dtype.kind in "iuf" for side in sides):
        return series_of([[*zip(*rows, strict=True)] for rows in zip(ids, scores, strict=True)])
    pairs = pl.DataFrame({"_1": ids.ravel(), "_2": scores.ravel()}).to_struct()
    return pairs.reshape(ids.shape)


def transposed(source: Any) -> Any:
    """A dict of lists of lists, such as ``{"ids": ..., "distances": ...}``, as one dict a query."""
    if not isinstance(source, dict) or not isinstance(ids := source.get("ids"), list) or not ids:
        return source
    lists = {k: v for k, v in source.items() if isinstance(v, list) and len(v) == len(ids)}
    has_query = spellings_of(QUERY) & {bare(str(key)) for key in source}
    if has_query or not all(isinstance(entry, list) for entry in ids):
        return source
    lists = {key: column for key, column in lists.items() if isinstance(column[0], list)}
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def printable_keys(records: Iterable[Record]) -> list[str]:
    return [key for key in keys_of(records) if isinstance(key, str) and key.isprintable()]


def frame_of_records(records: Sequence[Record], columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame({n: series_of([row.get(n) for row in records]) for n in columns})


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, Mapping) for v in value)


def _keyed_by_item(document: Mapping[Any, Any], schema: Schema) -> bool:
    """Whether the values of a dict by query are keyed by item, as opposed to being records."""
    if not lists_items(schema):
        return False
    return not records_with_lists([*islice(document.values(), _GLANCE)], schema)


def _has_list(record: Mapping[Any, Any], schema: Schema) -> bool:
    return any(
        is_compound(value) and (names_items(str(key)) or names_list(str(key), schema.name))
        for key, value in islice(record.items(), MOST_COLUMNS)
    )


def _rows_of_columns(
    document: Mapping[Any, Any], schema: Schema, reading: Reading
) -> list[Record] | None:
    """The rows of a dict of columns, each a list or a dict by row as pandas writes it."""
    if len(document) >= MOST_COLUMNS:
        return None
    if not all(map(is_compound, document.values())):
        return [dict(document)] if names_queries([document], schema, reading) else None
    first = {key: next(iter(_cells(column).values()), None) for key, column in document.items()}
    if all(isinstance(cell, Mapping) and names_fields(cell) for cell in first.values()):
        return None
    if not names_queries([first], schema, reading):
        return None
    columns = [*map(_cells, document.values())]
    if any(column.keys() != columns[0].keys() for column in columns):
        return None
    return [dict(zip(document, (c[row] for c in columns), strict=True)) for row in columns[0]]


def _cells(column: Any) -> Mapping[Any, Any]:
    return column if isinstance(column, Mapping) else dict(enumerate(column))


def _tables_in(
    document: Mapping[Any, Any], schema: Schema, reading: Reading, path: str = ""
) -> Iterator[tuple[str, Any]]:
    """The tables that ``document`` wraps, by their paths. A dict by query wraps none."""
    if len(document) >= MOST_COLUMNS:
        return
    for key, member in document.items():
        if _holds_records(member):
            own = len(document) > 1 and str(key) in map(str, member[0].values())
            if names_queries(member, schema, reading) and not own:
                yield f"{path}{key}", member
        elif isinstance(member, Mapping) and member:
            inner = [*islice(member.values(), _GLANCE)]
            if _has_list(member, schema) and not path and not _holds_records(inner[0]):
                continue
            if deeper := [*_tables_in(member, schema, reading, f"{path}{key}.")]:
                yield from deeper
            elif all(isinstance(entry, Mapping) and not names_fields(entry) for entry in inner):
                yield f"{path}{key}", member

"""Tells a table from an entry for each query, among the Python objects that may hold either."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.objects.documents import (
    MOST_COLUMNS,
    by_query,
    ids_and_scores,
    is_plain,
    names_queries,
    read_document,
    records_with_lists,
    transposed,
)
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.frames import frame_of
from rankgauge.inputs.tables.roles import count_roles
from rankgauge.inputs.tables.schemas import TRUTH, Schema


def settled(source: Any) -> Any:
    """An iterator as a list, and pandas' dict of dicts by column as a dict of columns."""
    if isinstance(source, Iterator) and not hasattr(source, "__arrow_c_stream__"):
        return list(source)
    if isinstance(source, Mapping) and len(source) < MOST_COLUMNS:
        columns = list(source.values())
        aligned = all(isinstance(c, Mapping) and c.keys() == columns[0].keys() for c in columns)
        if aligned and _names_columns(source, TRUTH, Reading()):
            return {name: [column[row] for row in columns[0]] for name, column in source.items()}
    return source


def as_table(source: Any, schema: Schema, reading: Reading, name: str) -> tuple[Any, int | None]:
    """A reader for Python objects that hold more than ids and numbers; others as they are.

    Also gives the number of lists, where the queries are their positions.
    """
    entries = ids_and_scores(source := transposed(source))
    if isinstance(source, pl.Series) and isinstance(
        getattr(source.dtype, "inner", None), pl.Struct
    ):
        entries = source
    if entries is None:
        labelled = schema == TRUTH and bool(reading.grades)
        if hasattr(source, "iloc") and source.ndim == 1 and source.index.is_unique:
            source = source if is_plain(source) and not labelled else source.to_dict()
        if not isinstance(source, Mapping | list | tuple):
            return source, None
        plain = is_plain(source.values() if isinstance(source, Mapping) else source)
        if (plain and not labelled) or not is_nested(source, schema, reading):
            return source, None
        if isinstance(source, Mapping):
            return read_document(source, name, schema, reading), None
        if records_with_lists(source, schema):
            if names_queries(source, schema, reading):
                return read_document([*source], name, schema, reading), None
            return read_document(dict(enumerate(source)), name, schema, reading), len(source)
    queries = pl.int_range(len(source if entries is None else entries), eager=True)
    return by_query(queries, source if entries is None else entries, name), len(queries)


def framed(source: Any, name: str) -> Any:
    """A dict of columns as a frame; anything else as it is."""
    return frame_of(source, name) if isinstance(source, Mapping) else source


def _names_columns(keys: Mapping[Any, Any], schema: Schema, reading: Reading) -> bool:
    return len(keys) < MOST_COLUMNS and count_roles([*map(str, keys)], schema, reading)[0]


def _holds_rows(entries: Sequence[Any], schema: Schema, reading: Reading) -> bool:
    """Whether entries are rows such as ``(query, item, grade)``, and not one list a query."""
    first = entries[0]
    if isinstance(first, Mapping):
        return _names_columns(first, schema, reading)
    if hasattr(first, "_fields") or not isinstance(first, tuple) or len(first) not in (2, 3):
        return hasattr(first, "_fields")
    if not all(isinstance(entry, tuple) and len(entry) == len(first) for entry in entries):
        return False
    if len({*map(type, first)}) > 1:
        return True
    if len({str(entry[0]) for entry in entries}) < len(entries):
        raise InputError(
            f"{schema.name} has tuples such as {first!r:.60}, which could be rows or a list of "
            "items for each query. Give rows as a table, dicts or named tuples, or items as lists."
        )
    return False


def is_nested(source: Any, schema: Schema, reading: Reading) -> bool:
    """Whether ``source`` has an entry for each query, as opposed to rows or columns."""
    if isinstance(source, Mapping):
        nested = any(isinstance(entry, Mapping) for entry in islice(source.values(), MOST_COLUMNS))
        return nested or not _names_columns(source, schema, reading)
    if isinstance(source, list | tuple) and source:
        return not _holds_rows(source, schema, reading)
    if isinstance(source, pl.Series) or hasattr(source, "tolist"):
        return True
    tabular = (
        isinstance(source, pl.LazyFrame)
        or hasattr(source, "columns")
        or hasattr(source, "__arrow_c_stream__")
    )
    return not (tabular or isinstance(source, str | bytes | os.PathLike)) and isinstance(
        source, Iterable
    )

"""Reads the queries to send, with the value of each placeholder."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.results import Finding
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.tables.schemas import QUERIES
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.texts import text_column, with_text
from rankgauge.live.placeholders import as_json
from rankgauge.live.runs import texts_as_queries

Values = dict[str, Any]
_SAYS_TEXT = re.compile("text|query|search|question|keywords", re.IGNORECASE)


def open_queries(source: Any, reading: Reading) -> Table:
    """A queries table, or a list of texts that are their own ids."""
    if isinstance(source, Table):
        return source
    if source is None:
        raise InputError("An engine needs queries. Give them with --queries (queries= in Python).")
    return open_keyed(texts_as_queries(source), QUERIES, reading)


def looks_like_ids(ids: Collection[Any]) -> bool:
    """Whether most are one word with a digit in it."""
    return 2 * sum(bool(re.fullmatch(r"\S*\d\S*", str(each))) for each in ids) > len(ids)


def read_values(
    table: Table, needs: Collection[str], parameters: Collection[str]
) -> dict[Any, Values]:
    """The values that each query gives to the placeholders in ``needs``, by its id."""
    text, typed = text_column(table), with_text(table) or table
    columns = {typed.stored([name])[0]: name for name in typed.columns}
    columns |= {name: name for name in typed.columns} | {"query_id": "query"}
    for name in columns.keys() & {*parameters}:
        raise InputError(f"{name!r} is a parameter and a column of {table.name}. Rename one.")
    for name in sorted({*needs} - columns.keys()):
        raise unknown("placeholder", name, [*columns, *parameters, "k", "offset", "page"])
    frame = typed.collect(["query", *["text"] * bool(text), *(columns[name] for name in needs)])
    if "query" in needs and text and not _SAYS_TEXT.search(text):
        _refuse_two_texts(typed, text)
    found: dict[Any, Values] = {}
    for row in frame.iter_rows(named=True):
        id, values = row["query"], {name: _sendable(row[columns[name]]) for name in sorted(needs)}
        if "query" in needs:
            own = row["text"] if text else id
            values["query"] = None if own is None or not str(own).strip() else str(own)
        _check(values, found.setdefault(id, values), f"{table.name}: query {id!r}")
    return found


def ids_as_text(table: Table, needs: Collection[str], ids: Collection[Any]) -> list[Finding]:
    """Ids are sent for want of a text, but not beside an unused column that could be one."""
    if "query" not in needs or text_column(table) or not looks_like_ids(ids):
        return []
    example = next(each for each in ids if looks_like_ids([each]))
    problem = (
        f"{table.name} has no column of text, and its queries look like ids, such as {example!r}"
    )
    for name in table.reader.columns:
        if name not in (*needs, *table.stored(["query"])) and _is_wording(table, name):
            raise InputError(
                f"{problem}. Either they or {name} could be what to search for. Put that in a "
                "column named text."
            )
    message = f"{problem}. The ids were sent; if that is not meant, add a column named text."
    return [Finding("ids_as_text", message)]


def _is_wording(table: Table, name: str) -> bool:
    """Unlike a segment's names, texts seldom repeat."""
    cells = table.reader.sample([name])[name]
    return (
        cells.dtype == pl.String
        and 2 * cells.n_unique() > len(cells)
        and any(re.search(r"[^\W\d]", cell) for cell in cells.drop_nulls())
    )


def _refuse_two_texts(table: Table, text: str) -> None:
    """A title or description stands for the text, but not beside a column of queries in words."""
    for name in (name for name in table.reader.columns if name.lower() == "query"):
        if not looks_like_ids(table.reader.sample([name])[name]):
            raise InputError(
                f"{table.name}: either {name} or {text} could be what to search for. Put that in "
                f"a column named text, or leave out {text}."
            )


def _sendable(value: Any) -> Any:
    """As JSON holds it; ``None`` for what it cannot hold."""
    try:
        return value if isinstance(value, str | int) else as_json(value)
    except ValueError:
        return None


def _check(values: Values, first: Mapping[str, Any], place: str) -> None:
    for name, value in values.items():
        shown = "text" if name == "query" else name
        if value is None:
            raise InputError(f"{place} has no {shown}, which the request needs. Give it one.")
        if value != first[name]:
            raise InputError(
                f"{place} has two values of {shown}, "
                f"{first[name]!r:.60} and {value!r:.60}. Give each its own id."
            )

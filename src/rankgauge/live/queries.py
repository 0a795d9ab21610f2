"""Reads the queries to send, with the value of each placeholder."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.tables.schemas import QUERIES
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.texts import text_column, with_text
from rankgauge.live.placeholders import as_json

Values = dict[str, Any]
_SAYS_TEXT = re.compile("text|query|search|question|keywords", re.IGNORECASE)


def open_queries(source: Any, reading: Reading) -> Table:
    """A queries table, or a list of texts that are their own ids."""
    if isinstance(source, Table):
        return source
    if source is None:
        raise InputError("An engine needs queries. Give them with --queries (queries= in Python).")
    if isinstance(source, list | tuple) and all(isinstance(text, str) for text in source):
        source = pl.DataFrame(dict.fromkeys(("query", "text"), pl.Series(source, dtype=pl.String)))
    return open_keyed(source, QUERIES, reading)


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
    if "query" in needs and not text and looks_like_ids(found):
        raise InputError(
            f"{table.name} has no column of text, and its queries look like ids, such as "
            f"{next(q for q in found if looks_like_ids([q]))!r}. Put what to search for in a "
            "column named text, even if that is the id itself."
        )
    return found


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

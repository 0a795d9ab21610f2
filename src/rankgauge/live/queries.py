"""Reads the queries to send, with the value of each placeholder."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError, unknown
from rankgauge.base.results import Finding
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.tables.schemas import QUERIES
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.texts import text_column, with_text

Values = dict[str, Any]


def open_queries(source: Any, reading: Reading) -> Table:
    """A queries table, or a list of texts that are their own ids."""
    if isinstance(source, Table):
        return source
    if source is None:
        raise InputError("An engine needs queries. Give them with --queries (queries= in Python).")
    if isinstance(source, list | tuple) and all(isinstance(text, str) for text in source):
        source = pl.DataFrame({"query": source}, {"query": pl.String})
    return open_keyed(source, QUERIES, reading)


def looks_like_ids(ids: Collection[Any]) -> bool:
    return all(re.fullmatch(r"\S*\d\S*", str(each)) for each in ids)


def read_values(
    table: Table, needs: Collection[str], parameters: Collection[str], notes: list[Finding]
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
    found: dict[Any, Values] = {}
    untold = []
    for row in frame.iter_rows(named=True):
        id, values = row["query"], {name: _plain(row[columns[name]]) for name in sorted(needs)}
        if "query" in needs:
            own = str(row["text"]) if text and row["text"] is not None else ""
            values["query"] = own if own.strip() else str(id)
            untold += [id] * (not own.strip())
        _check(values, found.setdefault(id, values), f"{table.name}: query {id!r}")
    if untold and (text or looks_like_ids(untold)):
        notes.append(
            Finding(
                "no_query_text",
                f"{table.name} has no text for {counted(len({*untold}), 'query')}, such as "
                f"{untold[0]!r}, so the id was searched for. Put the text in a column named text.",
            )
        )
    return found


def _plain(value: Any) -> Any:
    """As JSON holds it; ``None`` for what it cannot hold."""
    if value is None or isinstance(value, str | int):
        return value
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=_listed))
    except ValueError:
        return None


def _listed(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _check(values: Values, first: Mapping[str, Any], place: str) -> None:
    for name, value in values.items():
        if value is None:
            raise InputError(f"{place} has no {name}, which the request needs. Give it one.")
        if value != first[name]:
            raise InputError(
                f"{place} has two values of {'text' if name == 'query' else name}, "
                f"{first[name]!r:.60} and {value!r:.60}. Give each its own id."
            )

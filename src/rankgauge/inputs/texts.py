"""Looks up the text of queries and items, which is shown beside their ids."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from rankgauge.inputs.tables.roles import spelled
from rankgauge.inputs.tables.schemas import TEXT
from rankgauge.inputs.tables.table import Table

TEXTS = {"query": "query_text", "item": "item_text"}  # the columns beside a pair's ids


def text_column(table: Table | None) -> str | None:
    """The user's name for the column of text in a table of queries or items, if it has one."""
    described = with_text(table)
    return described.stored([TEXT.name])[0] if described else None


def texts_of(table: Table | None, ids: Iterable[Any]) -> dict[str, str]:
    """The text of each of these ids that has one."""
    described = with_text(table)
    return dict(text_rows(described, ids)) if described else {}


def text_rows(described: Table, ids: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """These ids with their texts, from a table ``with_text`` that is read in bounded memory."""
    key, wanted = described.columns[0], pl.Series([*map(str, ids)], dtype=pl.String).implode()
    for batch in described.batches([key, TEXT.name]):
        rows = batch.cast(pl.String).filter(pl.col(key).is_in(wanted), pl.col(TEXT.name) != "")
        yield from rows.iter_rows()


def with_text(table: Table | None) -> Table | None:
    """The table with its text typed, if a column other than the id holds plain values for that."""
    if table is None:
        return None
    key = table.stored(table.columns[:1])

    def spare(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if not spelled([name], key))

    role = replace(TEXT, spellings=spare(TEXT.spellings), fallbacks=spare(TEXT.fallbacks))
    if TEXT.name not in (table := table.with_roles(role)).columns:
        return None
    (column,) = table.stored([TEXT.name])
    sample = table.reader.sample([column])
    return None if column not in sample or sample[column].dtype.is_nested() else table

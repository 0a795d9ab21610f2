"""Looks up the text of queries and items, which is shown beside their ids."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from rankgauge.inputs.tables.schemas import TEXT
from rankgauge.inputs.tables.table import Table


def text_column(table: Table | None) -> str | None:
    """The user's name for the column of text in a table of queries or items, if it has one."""
    if table is None or TEXT.name not in (table := table.with_roles(TEXT)).columns:
        return None
    _, *text = table.stored([table.columns[0], TEXT.name])
    return text[0] if text else None  # A column that serves as the id adds nothing to it.


def texts_of(table: Table | None, ids: Iterable[Any]) -> dict[str, str]:
    """The text of each of these ids that has one. The table is read in bounded memory."""
    if table is None or not text_column(table):
        return {}
    key, wanted = table.columns[0], pl.Series([*map(str, ids)], dtype=pl.String).implode()
    found: dict[str, str] = {}
    for batch in table.with_roles(TEXT).batches([key, TEXT.name]):
        rows = batch.cast(pl.String).filter(pl.col(key).is_in(wanted), pl.col(TEXT.name) != "")
        found.update(rows.iter_rows())
    return found

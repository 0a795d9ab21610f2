"""Reads Metarank's events: rankings, which list the items shown, and interactions with them."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.spelling import spelled
from rankgauge.inputs.tables.cells import Record
from rankgauge.inputs.tables.reader import Chunk, Reader, View
from rankgauge.inputs.tables.values import is_compound, series_of

_OWN = ("request", "item", "position", "event")
_READ = ("event", "id", "ranking", "type", "item", "items", "fields")


def holds_rankings(reader: Reader) -> bool:
    return {"event", "id", "items", "type", "item"} <= {*reader.columns}


class Rankings(View):
    """One row for each item shown and each interaction. Each of the ``fields`` is a column."""

    def __init__(self, stored: Reader) -> None:
        self._read = [name for name in _READ if name in stored.columns]
        self._others = [name for name in stored.columns if name not in (*_READ, *_OWN)]
        self.name, names = stored.name, dict.fromkeys([*_OWN, *self._others])
        if "fields" in self._read:
            for chunk in stored.chunks(self._read):
                names |= {name: None for _, row in self._rows(chunk) for name in row}
        super().__init__(stored, [name for name in names if name not in _READ or name in _OWN])
        self.parses_numbers = self.counts_rows = False

    def sources(self, columns: Sequence[str]) -> list[str]:
        return [*self._read, *(name for name in columns if name in self._others)]

    def derived(self, chunk: Chunk, columns: Sequence[str]) -> Chunk:
        rows = list(self._rows(chunk))
        frame = pl.DataFrame({n: series_of([row.get(n) for _, row in rows]) for n in columns})
        numbers = chunk.row_numbers().gather([index for index, _ in rows])
        return Chunk(frame, chunk.unit, numbers=numbers)

    def _rows(self, chunk: Chunk) -> Iterator[tuple[int, Record]]:
        for index, record in enumerate(chunk.frame.iter_rows(named=True)):
            try:
                yield from ((index, row) for row in _spread(record))
            except (KeyError, TypeError):
                raise InputError(
                    f"{self.name}, {chunk.place(index)} is not a Metarank event. It is an item, a "
                    "user, an interaction, or a ranking whose items each have an id."
                ) from None


def _spread(record: dict[str, Any]) -> Iterator[Record]:
    """Events that describe an item or a user are no part of the log."""
    if (kind := record["event"]) in ("item", "user"):
        return
    fields = {field["name"]: field["value"] for field in record.get("fields") or ()}
    row = {
        name: spelled(value) for name, value in fields.items() if not is_compound(value)
    } | record
    if kind == "interaction":
        yield row | {"request": record.get("ranking"), "event": record["type"], "position": None}
        return
    row |= {"request": record["id"], "event": {"ranking": "impression"}[kind]}
    if not len(record["items"]):
        yield row | {"event": "search", "item": None, "position": None}
    for position, shown in enumerate(record["items"], 1):
        yield row | {"item": shown["id"], "position": position}

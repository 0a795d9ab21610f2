"""Keeps ids whole through a spreadsheet, which opens 007 in a CSV file as 7 and 1-2 as a date.

Such an id is written again, after a prefix, in a spare column from which reading restores it.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from rankgauge.inputs.tables.reader import Chunk, Reader, View

COPIES = {"query": "exact_query", "item": "exact_item"}
_PREFIX = "id:"
# A short whole number survives, and so does a word, unless it could be a date or a flag.
_SURVIVES = r"^(0|[1-9][0-9]{0,10})$|^\p{L}"
_DATE_OR_FLAG = r"(?i)^(true|false)$|^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\p{L}*\W*\d"


def with_exact_ids(frame: pl.DataFrame) -> pl.DataFrame:
    """Add the spare columns, if some id needs them."""
    for name, copy in COPIES.items():
        ids = frame[name].cast(pl.String)
        if (at_risk := ~ids.str.contains(_SURVIVES) | ids.str.contains(_DATE_OR_FLAG)).any():
            frame = frame.with_columns(pl.when(at_risk).then(_PREFIX + ids).alias(copy))
    return frame


def restored(reader: Reader) -> Reader:
    """``reader`` with its ids as they were written. Most tables are returned as they are."""
    copies = {name: copy for name, copy in COPIES.items() if {name, copy} <= {*reader.columns}}
    return _Restored(reader, copies) if copies else reader


class _Restored(View):
    def __init__(self, stored: Reader, copies: dict[str, str]) -> None:
        super().__init__(stored, [name for name in stored.columns if name not in copies.values()])
        self._copies = copies

    def sources(self, columns: Sequence[str]) -> list[str]:
        return [*columns, *(self._copies[name] for name in columns if name in self._copies)]

    def derived(self, chunk: Chunk, columns: Sequence[str]) -> Chunk:
        frame = chunk.frame
        for name in sorted(self._copies.keys() & {*columns}):
            ids = frame[name].cast(pl.String)
            exact = frame[self._copies[name]].cast(pl.String).str.extract(f"(?s)^{_PREFIX}(.+)")
            if len(changed := (exact != ids).arg_true()):
                self.note(
                    f"restored_{name}_ids",
                    f"{name} ids had changed, such as {exact[changed[0]]!r} to "
                    f"{ids[changed[0]]!r}, and were restored from {self._copies[name]}.",
                )
            frame = frame.with_columns(exact.fill_null(ids).alias(name))
        return replace(chunk, frame=frame)

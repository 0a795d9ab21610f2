"""Reads several truths as one, whatever their formats and column names."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Result
from rankgauge.inputs.files import open_file
from rankgauge.inputs.files.stored import File, parquet_parts
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.joined import Joined
from rankgauge.inputs.tables.list_names import spellings_of
from rankgauge.inputs.tables.reader import Chunk, Reader
from rankgauge.inputs.tables.roles import declined
from rankgauge.inputs.tables.schemas import TRUTH, bare
from rankgauge.inputs.tables.table import Table

_GLANCE = 8  # entries of a list that tell truths from one query's judgments each


def truths_in(source: Any, reading: Reading) -> Sequence[Any]:
    """The truths of a list, of ``old.txt,new.csv``, or of a folder or pattern of unlike files."""
    if isinstance(source, list | tuple):
        return source if any(map(_is_whole, source[:_GLANCE])) else ()
    if not isinstance(source, str | os.PathLike):
        return ()
    path = os.fspath(source)
    if "," in path and not _exists(path) and any(map(_exists, path.split(","))):
        return path.split(",")
    parts = parquet_parts(path)
    if len({Path(part).suffix for part in parts}) > 1:
        return parts
    if not parts or File(parts[0], reading.encoding_of(TRUTH.name)).magic == b"PAR1":
        return ()
    layouts = {frozenset(open_file(part, TRUTH, reading).columns) for part in parts}
    return parts if len(layouts) > 1 else ()


def as_one(tables: Sequence[Table], reading: Reading) -> Table:
    """The judged rows of each table in turn, with their other columns."""
    for table in tables:
        table.refuse_unused()
    lacking = [table for table in tables if "grade" not in table.columns]
    if lacking and len(lacking) < len(tables):
        raise InputError(
            f"{lacking[0].name} has no grade column, which another truth has. Add one, so that "
            "they share a scale."
        )
    for table in lacking:
        if "grade" in table.reader.columns and declined(table.reader, TRUTH, reading):
            raise InputError(
                f"grade=none would hide the grades in {table.name}. Add a grade column to the "
                "truths that have none."
            )
    name = ", ".join(table.name for table in tables[:3]) + ", ..." * (len(tables) > 3)
    joined = Joined(name, [*map(_ByRole, tables)])
    joined.can_change_unseen = any(table.reader.can_change_unseen for table in tables)
    return Table(joined, TRUTH, Reading())


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))


def _is_whole(entry: Any) -> bool:
    """Whether an entry of a list is a file or a table, as opposed to an item or a list of them."""
    if isinstance(entry, str):
        return "." in entry and os.path.isfile(os.path.expanduser(entry))
    return isinstance(entry, os.PathLike | Result | pl.LazyFrame) or hasattr(entry, "columns")


class _ByRole(Reader):
    """A table's rows under their role names, typed so that any two tables fit together."""

    def __init__(self, table: Table) -> None:
        # A spare column that is named like a role could be taken for it in the whole.
        roles, taken = {role.name for role in TRUTH.roles}, spellings_of(*TRUTH.roles[:3])
        spare = {name for name in table.columns if bare(name) in taken} - roles
        spare |= {*table.reader.nested} - roles
        super().__init__(table.name, [name for name in table.columns if name not in spare])
        self._table, self.findings = table, table.reader.findings

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        for chunk in self._table.chunks(columns):
            types = {name: pl.Float64 if name == "grade" else pl.String for name in columns}
            yield replace(chunk, frame=chunk.frame.cast(pl.Schema(types)))

    def has_changed(self) -> bool:
        return self._table.reader.has_changed()

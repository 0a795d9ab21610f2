"""Reads several truths as one, whatever their formats and column names."""

import glob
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
from rankgauge.inputs.scales import SCALE, Scale
from rankgauge.inputs.tables.joined import Joined
from rankgauge.inputs.tables.list_names import spellings_of
from rankgauge.inputs.tables.reader import Chunk, Reader
from rankgauge.inputs.tables.roles import declined
from rankgauge.inputs.tables.schemas import TRUTH, bare
from rankgauge.inputs.tables.table import Table, open_table

_GLANCE = 8  # entries of a list that tell truths from one query's judgments each
_COMPARED = 100  # files of a folder that tell several truths from the parts of one
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
_BY_PRODUCTS = (".html", ".db")  # the grading page, and the cache that label keeps


def truths_in(source: Any, reading: Reading) -> Sequence[Any]:
    """The truths of a list, of ``old.txt,new.csv``, or of a folder or pattern of unlike files."""
    if isinstance(source, list | tuple):
        return source if any(_is_truth(entry, reading) for entry in source[:_GLANCE]) else ()
    if not isinstance(source, str | os.PathLike):
        return ()
    path = os.fspath(source)
    if "," in path and not _exists(path):
        named = [part.strip() for part in path.split(",") if part.strip()]
        if any(map(_exists, named)):
            return named
    parts = parquet_parts(path)
    if any("=" in str(Path(part).parent) and File(part).magic == b"PAR1" for part in parts[:1]):
        return ()  # The folders of a partitioned table hold its columns.
    if len({Path(part).suffix for part in parts}) > 1:
        return [part for part in parts if Path(part).suffix not in _BY_PRODUCTS]
    layouts = {frozenset(open_file(part, TRUTH, reading).columns) for part in parts[:_COMPARED]}
    return parts if len(layouts) > 1 else ()


def as_one(tables: Sequence[Table], reading: Reading) -> Table:
    """The judged rows of each table in turn, with their other columns."""
    for table in tables:
        table.refuse_unused()
        table.refuse_run("Give only truths together.")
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
    judged = [table for table in tables if SCALE in table.columns]
    for table in judged if len(judged) < len(tables) else ():
        if next(table.batches([SCALE]))[SCALE][0] != Scale.MAPPED:
            raise InputError(
                f"{table.name} has rates from clicks, which share no scale with the other truths. "
                "To blend them, give those to judge with --labels."
            )
    names: dict[str, str] = {}
    name = ", ".join(table.name for table in tables[:3]) + ", ..." * (len(tables) > 3)
    joined = Joined(name, [_ByRole(table, names) for table in tables])
    joined.can_change_unseen = any(table.reader.can_change_unseen for table in tables)
    return Table(joined, TRUTH, Reading())


def _exists(path: str) -> bool:
    place = os.path.expanduser(path)
    return os.path.exists(place) or any(glob.iglob(place, recursive=True))


def _is_truth(entry: Any, reading: Reading) -> bool:
    """Whether an entry of a list is a truth, as opposed to an item or a list of them.

    An item may be named after a file, such as a picture or a text.
    """
    if not isinstance(entry, str):
        return isinstance(entry, os.PathLike | Result | pl.LazyFrame) or hasattr(entry, "columns")
    if not os.path.isfile(os.path.expanduser(entry)):
        return False
    try:
        return entry.endswith(_TABLES) or "grade" in open_table(entry, TRUTH, reading).columns
    except InputError:
        return False


class _ByRole(Reader):
    """A table's rows under their role names, typed so that any two tables fit together.

    ``names`` gathers the first spelling of each column, so that ``Source`` joins ``source``.
    """

    def __init__(self, table: Table, names: dict[str, str]) -> None:
        # A spare column that is named like a role could be taken for it in the whole.
        roles, taken = {role.name for role in TRUTH.roles}, spellings_of(*TRUTH.roles[:3])
        spare = {name for name in table.columns if bare(name) in taken} - roles
        spare |= {*table.reader.nested} - roles
        self._own: dict[str, str] = {}
        for name in (name for name in table.columns if name not in spare):
            shared = names.setdefault(bare(name), name)
            self._own[name if shared in table.columns or shared in self._own else shared] = name
        super().__init__(table.name, [*self._own])
        self._table, self.findings = table, table.reader.findings

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        typed = [
            pl.selectors.by_name(self._own[name])
            .cast(pl.Float64 if name == "grade" else pl.String)
            .alias(name)
            for name in columns
        ]
        for chunk in self._table.chunks([self._own[name] for name in columns]):
            yield replace(chunk, frame=chunk.frame.select(typed))

    def has_changed(self) -> bool:
        return self._table.reader.has_changed()

"""A file or frame whose columns are known by their roles, typed and checked as they are read."""

import copy
import os
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.files import open_file
from rankgauge.inputs.files.letor import Labels, with_scores
from rankgauge.inputs.frames import open_frame
from rankgauge.inputs.options import Reading
from rankgauge.inputs.progress import shown
from rankgauge.inputs.reader import Chunk, Reader
from rankgauge.inputs.roles import bare, check_values, chosen_columns, find, listing, match
from rankgauge.inputs.schemas import RUN, Role, Schema
from rankgauge.inputs.values import BadValue, convert

_DEFAULTS = Reading()


def open_table(
    source: Any, schema: Schema, reading: Reading = _DEFAULTS, *, name: str | None = None
) -> "Table":
    """Open a path, ``"-"``, a frame or a list of records. ``name`` names one that has no path."""
    if isinstance(source, str | os.PathLike):
        source = open_file(os.fspath(source), schema, reading)
    elif not isinstance(source, Reader):
        source = open_frame(source, schema, name or schema.name)
    return Table(source, schema, reading)


def open_run(
    source: Any, truth: "Table | None", reading: Reading = _DEFAULTS, name: str | None = None
) -> "Table":
    """Open a run. Beside a label file, it may be a file with one score for each label."""
    if truth and isinstance(truth.reader, Labels) and isinstance(source, str | os.PathLike):
        source = with_scores(truth.reader, os.fspath(source), reading)
    return open_table(source, RUN, reading, name=name)


class Table:
    """``columns`` has the roles found, under their role names, then the other columns."""

    def __init__(self, reader: Reader, schema: Schema, reading: Reading) -> None:
        self.reader, self.name, self.in_memory = reader, reader.name, reader.in_memory
        self._schema, self._reading = schema, reading
        found = match(reader, schema, reading)
        check_values(reader, schema, found, reading)
        self._roles = {role.name: role for role in schema.roles if role.name in found}
        taken = {*found.values(), *(role.name for role in schema.roles)}
        self._stored = found | {name: name for name in reader.columns if name not in taken}
        # Quepid exports the pairs that nobody has rated yet, with a blank rating.
        quepid = [bare(found.get(role, "")) for role in ("item", "grade")]
        self._unrated = quepid == ["docid", "rating"] and not reader.counts_rows

    @property
    def columns(self) -> list[str]:
        return list(self._stored)

    @property
    def findings(self) -> list[Finding]:
        """What the reader must know about how the table was read; complete after one pass."""
        return list(self.reader.findings.values())

    def with_roles(self, *roles: Role) -> "Table":
        """This table with more columns typed. An absent role is an error if it is required."""
        table = copy.copy(self)
        table._roles, table._stored = dict(self._roles), dict(self._stored)
        chosen = chosen_columns(self._schema, self._reading)
        for role in roles:
            column = table._stored.get(role.name) if role.name in table._roles else None
            column = column or find(role, self.reader.columns, chosen.get(role.name))
            if column:
                if column not in table._roles:
                    table._stored.pop(column, None)
                table._roles[role.name], table._stored[role.name] = role, column
            elif role.required:
                raise self._absent(role.name)
        return table

    def collect(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """The typed and checked rows. A column that already has its type is not copied."""
        frames = list(self._read(columns, whole=True))
        return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed")

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """The same rows, in order and in bounded memory."""
        frames = self._read(columns, whole=False)
        return frames if self.in_memory else shown(frames, self.reader)

    def stored(self, columns: Sequence[str]) -> list[str]:
        """The reader's columns that hold these."""
        return list(dict.fromkeys(self._stored[name] for name in columns))

    def place(self, row: int) -> str:
        """Where a row of ``collect`` is stored. A file is read again to find out."""
        if self.reader.counts_rows:
            return f"{self.name}, row {row}"
        for chunk in self._chunks(self.columns[:1], whole=False):
            if row < chunk.frame.height:
                return f"{self.name}, {chunk.place(row)}"
            row -= chunk.frame.height
        return self.name

    def _read(self, columns: Sequence[str] | None, whole: bool) -> Iterator[pl.DataFrame]:
        names = self.columns if columns is None else list(dict.fromkeys(columns))
        empty = True
        for chunk in self._chunks(names, whole):
            if chunk.frame.height:
                empty = False
                yield pl.DataFrame([self._typed(chunk, name) for name in names])
        if empty:
            raise InputError(f"{self.name} has no {'rated ' * self._unrated}rows.")

    def _chunks(self, names: Sequence[str], whole: bool) -> Iterator[Chunk]:
        for name in names:
            if name not in self._stored:
                raise self._absent(name)
        names = [*names, "grade"] if self._unrated else names
        stored = self.stored(names)
        numbers = {self._stored[n] for n, role in self._roles.items() if role.kind == "number"}
        numbers -= {self._stored[n] for n, role in self._roles.items() if role.kind != "number"}
        unrated = 0
        for chunk in (self.reader.whole if whole else self.reader.chunks)(stored, numbers):
            if self._unrated and (blanks := chunk.frame[self._stored["grade"]].null_count()):
                chunk = chunk.keep(chunk.frame[self._stored["grade"]].is_not_null())
                unrated += blanks
            yield chunk
        if unrated:
            rows = counted(unrated, "row")
            self.reader.note("unrated_pairs", f"{rows} with a blank rating left out as unjudged.")

    def _typed(self, chunk: Chunk, name: str) -> pl.Series:
        column = chunk.frame.get_column(self._stored[name])
        if name not in self._roles:
            return column
        try:
            typed = convert(column, self._roles[name], self._reading, self.reader.decimal_comma)
        except BadValue as bad:
            row = chunk.frame.row(bad.row, named=True)
            keys = [key for key in ("query", "request", "item") if key != name]
            ids = {key: row.get(self._stored.get(key, "")) for key in keys}
            known = ", ".join(f"{key} {id!r:.80}" for key, id in ids.items() if id is not None)
            about = f" ({known})" if known else ""
            raise InputError(f"{self.name}, {chunk.place(bad.row)}{about}: {bad}") from None
        return typed.alias(name)

    def _absent(self, name: str) -> InputError:
        return InputError(f"{self.name} has no column {name!r}. {listing(self.reader)}")

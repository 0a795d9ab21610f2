"""A file or frame whose columns are known by their roles, typed and checked as they are read."""

import copy
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.files import open_file
from rankgauge.inputs.files.letor import Labels
from rankgauge.inputs.files.letor_scores import with_scores
from rankgauge.inputs.objects.padding import Padding
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.frames import open_frame
from rankgauge.inputs.tables.large_scores import LargeScores
from rankgauge.inputs.tables.layouts import against_order, rank_or_score
from rankgauge.inputs.tables.no_results import zeroed
from rankgauge.inputs.tables.progress import shown
from rankgauge.inputs.tables.reader import Chunk, Reader
from rankgauge.inputs.tables.roles import (
    bare,
    check_values,
    chosen_columns,
    declined,
    find,
    judges,
    listing,
    match,
    spelled,
    way_out,
)
from rankgauge.inputs.tables.schemas import DISTANCE, GRADE, RANK, RUN, SCORE, TRUTH, Role, Schema
from rankgauge.inputs.tables.sheets import restored
from rankgauge.inputs.tables.unpacking import unpack
from rankgauge.inputs.tables.unused import predicted_grade, refuse_rival, refuse_unused
from rankgauge.inputs.tables.values import BadValue, convert

_DEFAULTS = Reading()
_TOP_GRADE = 5  # of the usual scales
_RESULT_COLUMNS = (RANK.name, *RANK.spellings, "priority")


def open_table(
    source: Any, schema: Schema, reading: Reading = _DEFAULTS, *, name: str | None = None
) -> "Table":
    """Open a path, ``"-"``, a frame or a list of records. ``name`` names one that has no path."""
    reader = open_reader(source, schema, reading, name)
    return Table(unpack(restored(reader), schema, reading), schema, reading)


def open_reader(source: Any, schema: Schema, reading: Reading, name: str | None) -> Reader:
    if isinstance(source, str | os.PathLike):
        return open_file(os.fspath(source), schema, reading)
    return source if isinstance(source, Reader) else open_frame(source, schema, name or schema.name)


def open_run(
    source: Any, truth: "Table | None", reading: Reading = _DEFAULTS, name: str | None = None
) -> "Table":
    """Open a run. Beside a label file, it may be a file with one score for each label."""
    if truth and isinstance(truth.reader, Labels) and isinstance(source, str | os.PathLike):
        source = with_scores(truth.reader, os.fspath(source), reading)
    reader = unpack(open_reader(source, RUN, reading, name), RUN, reading)
    # A truth whose grade is called score may be the run, which leaves the two in doubt.
    if not (truth and truth.guessed) and (column := predicted_grade(reader, reading)):
        reader.note("predicted_grade", f"ranked by {column!r}, as it holds no usual grades.")
        reading = reading.but(columns={**(reading.columns or {}), "run.score": column})
    return Table(reader, RUN, reading)


class Table:
    """``columns`` has the roles found, under their role names, then the other columns."""

    def __init__(self, reader: Reader, schema: Schema, reading: Reading) -> None:
        self.reader, self.name, self.in_memory = reader, reader.name, reader.in_memory
        self._schema, self._reading = schema, reading
        found = match(reader, schema, reading)
        check_values(reader, schema, found, reading)
        self._roles = {role.name: role for role in schema.roles if role.name in found}
        if "distance" in found and schema == RUN:  # It is read as a score, with its sign turned.
            found["score"], self._roles["score"] = found.pop("distance"), DISTANCE
            note = f"ranked by {found['score']!r}, lowest first. If it holds similarities, use"
            reader.note("distance_order", f"{note} {way_out('score', found['score'])}.")
        taken = {*found.values(), *(role.name for role in schema.roles)}
        self._stored = found | {name: name for name in reader.columns if name not in taken}
        self._judges = judges(reader, schema, reading)
        self.skips_blank_grades = bool(self._judges) or (
            schema == TRUTH and self._awaits_labels(found)
        )
        values = {"grade", "score", "rank", "distance"} & {
            *found,
            *declined(reader, schema, reading),
        }
        # A grade or order may rest on a name that counts only for lack of a better one.
        role = "grade" if schema == TRUTH else "score"
        weak = (
            GRADE.fallbacks
            if schema == TRUTH
            else (*SCORE.fallbacks, DISTANCE.name, *DISTANCE.spellings)
        )
        named = {*map(bare, chosen_columns(schema, reading).values())}
        guessed = values == {role} and role in found and bare(found[role]) not in named
        self.guessed = spelled(weak, [found[role]]) if guessed else []
        self.lacks_values = schema in (TRUTH, RUN) and (not values or bool(self.guessed))
        self._dropped_rows = False

    def _awaits_labels(self, found: dict[str, str]) -> bool:
        """Whether a truth lists results for people to grade, so that a blank means unjudged."""
        if "grade" not in found:
            return False
        if self.reader.lists_results or spelled(_RESULT_COLUMNS, self.reader.columns):
            return True
        exported = bare(found["grade"]) == "rating" and not self.reader.counts_rows  # by Quepid
        one_judge = "grade" in chosen_columns(TRUTH, self._reading)
        return bare(found["item"]) == "docid" and (exported or one_judge)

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

    def refuse_unused(self) -> None:
        """Refuse a truth or run with no sure grade or order, if a spare column could be it."""
        if self.lacks_values:
            used = self.stored(list(self._roles))
            spare = [column for column in self.reader.columns if column not in used]
            if self.guessed:
                refuse_rival(self.reader, self._schema, self.guessed[0], spare)
            else:
                refuse_unused(self.reader, self._schema, spare)
            self.lacks_values = False

    def refuse_run(self, advice: str) -> None:
        """Refuse a truth whose grade was guessed, unless its values are small and whole."""
        for chunk in self.chunks(["grade"]) if self.guessed else ():
            grades = chunk.frame["grade"].cast(pl.Float64)
            if ((grades % 1 != 0) | (grades.abs() > _TOP_GRADE)).any():
                raise InputError(
                    f"{self.name} was given as a truth, but its {self.guessed[0]!r} could be a "
                    f"run's. {advice} If it holds grades, use {way_out('grade', self.guessed[0])}."
                )

    def collect(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """The typed and checked rows. A column that already has its type is not copied."""
        frames = list(self._read(columns, whole=True))
        return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed")

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """The same rows, in order and in bounded memory."""
        frames = self._read(columns, whole=False)
        return frames if self.in_memory else shown(frames, self.reader)

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        """A truth's typed rows with their places. Unlike ``batches``, it may give none."""
        for chunk in self._chunks(columns, whole=False):
            yield replace(chunk, frame=pl.DataFrame([self._typed(chunk, n) for n in columns]))

    def unanswered(self) -> list[pl.Series]:
        """The queries whose list is empty, and which so have no row. It takes a pass."""
        chunks = self.reader.empty_lists(self._stored["query"])
        return [self._typed(chunk, "query") for chunk in chunks if chunk.frame.height]

    def categories(self, name: str) -> list[str]:
        """A column's categories in their order, if its type gives one. A text file has no types."""
        if not self.reader.counts_rows:
            return []
        dtype = self.reader.sample(self.stored([name]))[self._stored[name]].dtype
        return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else []

    def stored(self, columns: Sequence[str]) -> list[str]:
        """The reader's columns that hold these."""
        stored = [self._stored[name] for name in columns]
        return list(dict.fromkeys(stored + self._judges if "grade" in columns else stored))

    def place(self, row: int) -> str:
        """Where a row of ``collect`` is stored. A file is read again to find out."""
        if self.reader.counts_rows and not (self._dropped_rows and self.reader.rereadable):
            return f"{self.name}, row {row}"
        for chunk in self._chunks(self.columns[:2], whole=False):
            if row < chunk.frame.height:
                return f"{self.name}, {chunk.place(row)}"
            row -= chunk.frame.height
        return self.name

    def _read(self, columns: Sequence[str] | None, whole: bool) -> Iterator[pl.DataFrame]:
        names = self.columns if columns is None else list(dict.fromkeys(columns))
        empty, listed = True, []
        for chunk in self._exact_chunks(names, whole):
            if chunk.frame.height:
                empty = False
                frame = pl.DataFrame([self._typed(chunk, name) for name in names])
                if self.reader.ranked_by_list and {"query", "rank"} <= {*names}:
                    listed.append(frame["query"].filter(frame["rank"] == 1).cast(pl.String))
                yield self._in_order(frame, chunk) if self._schema == RUN else frame
        if listed and (twice := (queries := pl.concat(listed)).is_duplicated()).any():
            raise InputError(
                f"{self.name} has several lists for query {queries.filter(twice)[0]!r}. Keep one, "
                f"or name a column that tells them apart with {way_out('query', 'NAME')}."
            )
        if empty:
            raise InputError(f"{self.name} has no {'rated ' * self.skips_blank_grades}rows.")

    def _in_order(self, frame: pl.DataFrame, chunk: Chunk) -> pl.DataFrame:
        """A run's rows, whose ranks are checked and whose higher scores are the better ones."""
        names, role = frame.columns, self.reader.inferred_order
        if role and {"query", role} <= {*names}:
            row = against_order(frame["query"], frame[role], role)
            if row is not None:
                raise rank_or_score(f"{self.name}, {chunk.place(row)}")
        if "rank" in names and "score" not in names and (below := frame["rank"] < 0).any():
            row = below.arg_true()[0]
            raise InputError(
                f"{self.name}, {chunk.place(row)}: the rank is {frame['rank'][row]:g}, which could "
                "mean first or not ranked at all. Remove the rows that were not ranked, or if "
                f"lowest is best, use {way_out('distance', self._stored['rank'])}."
            )
        if "score" in names and self._roles["score"] == DISTANCE:
            distances = frame["score"]
            return frame.with_columns(~distances if distances.dtype.is_integer() else -distances)
        return frame

    def _exact_chunks(self, names: Sequence[str], whole: bool) -> Iterator[Chunk]:
        """Chunks in which scores that differ still differ as floats."""
        if self._schema != RUN or "score" not in names:
            return self._chunks(names, whole)
        scores = LargeScores(self.reader, self._stored["score"], lambda c: self._typed(c, "score"))
        return scores.exact(lambda as_text: self._chunks(names, whole, as_text))

    def _chunks(
        self, names: Sequence[str], whole: bool, text_scores: bool = False
    ) -> Iterator[Chunk]:
        for name in names:
            if name not in self._stored:
                raise self._absent(name)
        names = [*names, "item", "grade"] if self.skips_blank_grades else names
        numbers = {self._stored[n] for n, role in self._roles.items() if role.kind == "number"}
        numbers |= {*self._judges}
        numbers -= {self._stored[n] for n, role in self._roles.items() if role.kind != "number"}
        if self._reading.grades and "grade" in self._roles:
            numbers -= {self._stored["grade"], *self._judges}
        if text_scores:
            numbers.remove(self._stored["score"])
        padding = Padding(self.reader, quick="score" in self._roles)
        unrated = 0
        for chunk in (self.reader.whole if whole else self.reader.chunks)(
            self.stored(names), numbers
        ):
            rows = chunk.frame.height
            if self._schema in (TRUTH, RUN) and "item" in names:
                chunk = padding.removed(chunk, self._stored["item"])
            if self.skips_blank_grades:
                unrated += chunk.frame.height
                chunk = self._rated(chunk)
                unrated -= chunk.frame.height
            self._dropped_rows |= chunk.frame.height < rows
            yield chunk
        if unrated:
            note = f"{counted(unrated, 'row')} with a blank rating left out as unjudged."
            self.reader.note("unrated_pairs", note)

    def _rated(self, chunk: Chunk) -> Chunk:
        """The rows that some judge has rated, with the mean rating as their grade."""
        grade, role = self._stored["grade"], replace(self._roles["grade"], nullable=True)
        ratings = [self._converted(chunk, column, role) for column in self._judges or [grade]]
        mean = (pl.DataFrame(ratings).mean_horizontal() if ratings[1:] else ratings[0]).alias(grade)
        mean = zeroed(mean, chunk.frame[self._stored["item"]])
        return replace(chunk, frame=chunk.frame.with_columns(mean)).keep(mean.is_not_null())

    def _typed(self, chunk: Chunk, name: str) -> pl.Series:
        if name not in self._roles:
            return chunk.frame.get_column(self._stored[name])
        if (
            name == "grade" and self.skips_blank_grades
        ):  # It was typed when the blanks were left out.
            return chunk.frame[self._stored[name]].alias(name)
        return self._converted(chunk, self._stored[name], self._roles[name]).alias(name)

    def _converted(self, chunk: Chunk, column: str, role: Role) -> pl.Series:
        try:
            return convert(chunk.frame[column], role, self._reading, self.reader.decimal_comma)
        except BadValue as bad:
            row = chunk.frame.row(bad.row, named=True)
            keys = [
                key for key in ("query", "request", "item") if key not in (role.name, chunk.unit)
            ]
            ids = {key: row.get(self._stored.get(key, "")) for key in keys}
            known = ", ".join(f"{key} {id!r:.80}" for key, id in ids.items() if id is not None)
            about = f" ({known})" if known else ""
            raise InputError(f"{self.name}, {chunk.place(bad.row)}{about}: {bad}") from None

    def _absent(self, name: str) -> InputError:
        return InputError(f"{self.name} has no column {name!r}. {listing(self.reader)}")

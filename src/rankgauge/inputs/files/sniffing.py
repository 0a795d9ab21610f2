"""Tells from a text file's first lines how its fields are separated and what they are."""

import re
from collections.abc import Iterator
from itertools import islice

from rankgauge.base.errors import InputError
from rankgauge.inputs.files import letor
from rankgauge.inputs.files.delimited import COLONS, Delimited, split
from rankgauge.inputs.files.spaced import Spaced
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.files.text import Text
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables import layouts
from rankgauge.inputs.tables.reader import Reader
from rankgauge.inputs.tables.schemas import ITEMS, QUERIES, Schema

_SEPARATORS = {"csv": ",;\t|", "tsv": "\t", "trec": " "}
_TREC_START = r"\s*\S+\s+(Q0|\d+)\s"
_TREC_LINE = _TREC_START + r"\s*\S+\s+[-+.\d]"


def open_text(file: File, schema: Schema, reading: Reading) -> Reader:
    top = _Top(file, schema, reading)
    if labels := letor.open_labels(file, top.data[0].strip(), schema, reading):
        return labels
    reader = (
        top.ids_and_texts()
        or top.with_full_header()
        or top.without_header()
        or top.with_any_header()
    )
    reader.parses_numbers = reading.decimal != "comma"
    reader.checks_marks = reading.decimal is None
    return reader


class _Top:
    """A file's first lines, and the ways to read them."""

    def __init__(self, file: File, schema: Schema, reading: Reading) -> None:
        self.file, self.schema, self.reading = file, schema, reading
        self.lines = file.head().split("\n")
        self.separators = [*_SEPARATORS.get(reading.format or "", ",;\t| ")]
        # The lines that are neither blank nor comments.
        starts = (i for i, line in enumerate(self.lines) if line.lstrip()[:1] not in ("", "#"))
        self.starts = list(islice(starts, 300))
        self.data = [self.lines[index].strip(" ") for index in self.starts]
        if not self.data:
            raise InputError(f"{file.name} has no rows, only comments.")
        # Two colons may also stand inside an id, so they count only where nothing else could.
        if re.match(r"[^\s,;|]+::", self.data[0]) and all(COLONS in line for line in self.data):
            counts = [{line.count(other) for line in self.data} for other in ",;\t| "]
            if all(0 in seen or len(seen) > 1 for seen in counts):
                self.separators = [COLONS]
        self.delimiters = [separator for separator in self.separators if separator != " "]
        # The best header, and of equals the earliest.
        self.separator: str
        self.fit, self.header, self.separator = max(
            (
                (layouts.header_fit(split(line, separator), schema, reading), index, separator)
                for index, line in enumerate(self.lines[: layouts.HEADER_ROWS])
                for separator in self.delimiters
                if separator in line or separator == self.separators[0]
            ),
            key=lambda candidate: candidate[0],
            default=(layouts.Fit(), 0, ""),
        )

    def ids_and_texts(self) -> Text | None:
        """Queries or items as MS MARCO lists them: no header, and a tab between id and text."""
        if self.schema not in (QUERIES, ITEMS) or "\t" not in self.separators:
            return None
        rows, names = [line.split("\t") for line in self.data], [self.schema.roles[0].name, "text"]
        headed = layouts.header_fit(rows[0], self.schema, self.reading).roles
        if headed or layouts.is_number(rows[0][-1]) or not re.search(r"\d", rows[0][0]):
            return None
        if any(len(row) != 2 for row in rows):
            return None
        # Quotes are text, unless they stand as a writer of CSV leaves them: round ids, or doubled.
        quoting = any(key[:1] == '"' or (text[:1] == '"' and '""' in text) for key, text in rows)
        return Delimited(self.file, names, self.starts[0], "\t", quoting)

    def with_full_header(self) -> Text | None:
        if self.fit.complete and (self.fit.uncommented or self.separator in self.data[0]):
            return self._below(self.header, self.separator)
        # A title may name the roles too, so words between spaces are a header only at the top.
        cells = split(self.data[0], " ")
        fits = layouts.header_fit(cells, self.schema, self.reading).complete
        if fits and " " in self.separators and not any(map(layouts.is_number, cells)):
            return self._below(self.starts[0], " ")
        return None

    def without_header(self) -> Text | None:
        for separator, first in self._beginnings():
            rows = [split(line, separator) for line in self.data[first:]]
            if separator == " " and not re.match(_TREC_LINE, self.data[first]):
                # If only the first line is broken, the reader will name it.
                rows = rows[1:] if self._is_trec(self.data[first + 1 :]) else rows
            if names := layouts.name_fields(rows, self.file.name, self.schema, self.reading):
                reader = self._reader(names, self.starts[first], separator)
                layouts.note_titles(reader, (line.strip(separator) for line in self.data[:first]))
                layouts.note_fields(reader)
                reader.inferred_order = layouts.inferred_order(names, rows, self.reading)
                return reader
        return None

    def _beginnings(self) -> Iterator[tuple[str, int]]:
        """Each likely separator, with the first of ``data`` that would be a row and no title."""
        top = list(enumerate(self.data[:6]))
        first = next((index for index, line in top if re.match(_TREC_START, line + " ")), 0)
        if (
            " " in self.separators
            and self._is_trec(self.data[first:])
            and not (first and self.fit.roles)
        ):
            yield " ", first
        for separator in (COLONS, *"\t;,| "):
            rows = (index for index, line in top if sum(map(bool, split(line, separator))) > 1)
            if separator not in self.separators or (first := next(rows, -1)) < 0:
                continue
            # Below a header, spaces lie within the fields.
            headed = (
                first
                and self.fit.roles
                and self.fit.cells > 1
                and self.separator in self.data[first]
            )
            if not (separator == " " and headed):
                yield separator, first

    @staticmethod
    def _is_trec(lines: list[str]) -> bool:
        fitting = sum(bool(re.match(_TREC_LINE, line)) for line in lines)
        return fitting > 0.6 * len(lines)

    def with_any_header(self) -> Text:
        """The likeliest header, so that a message can list its columns."""
        if self.fit.roles:
            return self._below(self.header, self.separator)
        separator = max(self.delimiters or [" "], key=self.data[0].count)
        return self._below(self.starts[0], separator)

    def _below(self, header: int, separator: str) -> Text:
        names = layouts.unique_names(split(self.lines[header], separator))
        reader = self._reader(names, header + 1, separator)
        above = (line.strip(separator + " ") for line in self.lines[:header])
        layouts.note_titles(reader, (line for line in above if not line.startswith("sep=")))
        return reader

    def _reader(self, names: list[str], skip: int, separator: str) -> Text:
        if separator == " ":
            return Spaced(self.file, names, skip)
        return Delimited(self.file, names, skip, separator)

"""Tells from a text file's first lines how its fields are separated and what they are."""

import re

from rankgauge.base.errors import InputError
from rankgauge.inputs import layouts
from rankgauge.inputs.files import letor
from rankgauge.inputs.files.delimited import Delimited, split
from rankgauge.inputs.files.spaced import Spaced
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.files.text import Text
from rankgauge.inputs.layouts import is_number
from rankgauge.inputs.options import Reading
from rankgauge.inputs.reader import Reader
from rankgauge.inputs.schemas import Schema

_SEPARATORS = {"csv": ",;\t|", "tsv": "\t", "trec": " "}


def open_text(file: File, schema: Schema, reading: Reading) -> Reader:
    lines = file.head().split("\n")
    starts = [i for i, line in enumerate(lines) if line.strip() and line.lstrip()[0] != "#"]
    if starts and (labels := letor.open_labels(file, lines[starts[0]].strip(), schema, reading)):
        return labels
    reader = _open_fields(file, lines, starts, schema, reading)
    reader.parses_numbers = reading.decimal != "comma"
    return reader


def _open_fields(
    file: File, lines: list[str], starts: list[int], schema: Schema, reading: Reading
) -> Text:
    """``starts`` has the indices of the lines that are neither blank nor comments."""
    data = [lines[index].strip(" ") for index in starts[:300]]
    separators = _SEPARATORS.get(reading.format or "", ",;\t| ")
    # A title could name the roles too, so a header split at spaces must come first.
    fits = [
        (layouts.header_fit(split(line, separator), schema, reading), -index, -order, separator)
        for index, line in enumerate(lines[: layouts.HEADER_ROWS])
        for order, separator in enumerate(separators)
        if (separator in line or not order) and separator != " "
    ]
    fit, index, _, separator = max(fits, default=((False, False, 0, 0), 0, 0, ""))
    if not fit[0] and " " in separators and data:
        cells = split(data[0], " ")
        if layouts.header_fit(cells, schema, reading)[0] and not any(map(is_number, cells)):
            return _with_header(file, lines, starts[0], " ")
    if fit[0] and (fit[1] or not data or separator in data[0]):
        return _with_header(file, lines, -index, separator)
    if not data:
        raise InputError(f"{file.name} has no rows, only comments.")
    for candidate in _by_likelihood(data, separators):
        rows = [split(line, candidate) for line in data]
        if names := layouts.name_fields(rows, file.name, schema, reading):
            reader = _reader(file, names, starts[0], candidate)
            layouts.note_fields(reader)
            return reader
    if any(fit):
        return _with_header(file, lines, -index, separator)
    return _with_header(file, lines, starts[0], max(separators, key=data[0].count))


def _with_header(file: File, lines: list[str], index: int, separator: str) -> Text:
    names = layouts.unique_names(split(lines[index], separator))
    reader = _reader(file, names, index + 1, separator)
    above = (line.strip(separator + " ") for line in lines[:index])
    layouts.note_titles(reader, (line for line in above if not line.startswith("sep=")))
    return reader


def _reader(file: File, names: list[str], skip: int, separator: str) -> Text:
    if separator == " ":
        return Spaced(file, names, skip)
    return Delimited(file, names, skip, separator)


def _by_likelihood(data: list[str], separators: str) -> list[str]:
    """The separators to try on a file without a header. Spaces lead if it looks like TREC's."""
    trec = all(re.match(r"\S+\s+(Q0|\d+)\s+\S+\s+[-+.\d]", line) for line in data[:20])
    present = [s for s in "\t;,|" if s in separators and all(s in line for line in data[:1])]
    spaces = [" "] if " " in separators else []
    return spaces + present if trec else present + spaces

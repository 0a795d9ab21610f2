"""Reads lines of fields. Polars parses a clean block; any other takes a tolerant path."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.inputs.files.stored import LINE_LIMIT, File
from rankgauge.inputs.layouts import TREC_RUN
from rankgauge.inputs.source import Chunk, Source
from rankgauge.inputs.values import tidy
from rankgauge.inputs.writing import FORMULA


class Text(Source):
    """A table that starts after the first ``skip`` lines of a text file."""

    def __init__(self, file: File, columns: Sequence[str], skip: int = 0) -> None:
        super().__init__(file.name, columns)
        self.file, self.skip = file, skip

    def share_read(self, rows: int) -> float:
        return self.file.share_read

    def _parse(
        self, block: bytes, separator: str, numbers: Collection[str], width: int, quote: str | None
    ) -> pl.DataFrame | None:
        """The first ``width`` fields of a block that Polars can parse."""
        names = self.columns[:width]
        # Polars would take a name such as * for a pattern, so it sees the fields by index.
        types = {str(i): pl.Float64 if n in numbers else pl.String for i, n in enumerate(names)}
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=separator,
                quote_char=quote,
                schema=types,
                infer_schema_length=1,
                **({"extra_columns": "ignore"} if width < len(self.columns) else {}),
            )
        except (pl.exceptions.PolarsError, OSError):
            return None
        frame.columns = names
        return frame


class Spaced(Text):
    """Fields between runs of spaces and tabs, as in TREC files."""

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        # trec_eval lets anything follow a run's score.
        is_run = tuple(self.columns[:5]) == TREC_RUN
        width, line = 5 if is_run else len(self.columns), self.skip + 1
        for block in self.file.blocks(self.skip):
            if b"\t" in block:
                block = block.replace(b"\t", b" ")
            frame = self._parse(block, " ", numbers, width, None)
            if frame is None or not _regular(frame, block):
                chunk = self._split(block, line, width, is_run)
                line += block.count(b"\n")
            else:
                chunk = Chunk(frame, "line", line)
                line += frame.height
            if is_run and (shifted := chunk.frame["item"] == "Q0").any():
                raise InputError(
                    f"{self.name}, {chunk.place(shifted.arg_true()[0])}: the query has a space "
                    "in it. Use ids without spaces, or CSV with a header."
                )
            yield chunk if block.isascii() else replace(chunk, frame=tidy(chunk.frame))

    def _split(self, block: bytes, line: int, width: int, junk: bool) -> Chunk:
        lines = significant_lines(self.file, block, line)
        fields = lines.frame.to_series().str.extract_all(r"[^ ]+")
        counts = fields.list.len()
        if (wrong := counts < width if junk else counts != width).any():
            row = wrong.arg_true()[0]
            raise InputError(
                f"{self.name}, {lines.place(row)} has {counted(counts[row], 'field')}: "
                f"{lines.frame.item(row, 0)[:80]!r}. Expected: {' '.join(self.columns[:width])}."
            )
        columns = [fields.list.get(i).alias(name) for i, name in enumerate(self.columns[:width])]
        return replace(lines, frame=pl.DataFrame(columns))


def significant_lines(file: File, block: bytes, first: int) -> Chunk:
    """The lines of ``block`` that are neither blank nor comments, in one column."""
    lines = pl.Series(file.decode(block, first).split("\n")).str.strip_chars()
    return Chunk(lines.to_frame(), "line", first).keep((lines != "") & ~lines.str.starts_with("#"))


def _regular(frame: pl.DataFrame, block: bytes) -> bool:
    """Whether every line had all its fields, and none was a comment."""
    if any(column.null_count() for column in frame):
        return False
    first = frame.to_series()
    return not (b"#" in block and first.dtype == pl.String and first.str.starts_with("#").any())


class Delimited(Text):
    """CSV and its relatives."""

    def __init__(self, file: File, columns: Sequence[str], skip: int, separator: str) -> None:
        super().__init__(file, columns, skip)
        self._separator = separator
        self.decimal_comma = separator == ";"

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        line, blocks = self.skip + 1, self.file.blocks(self.skip)
        comments: list[int] = []
        for block in blocks:
            frame = self._clean(block, numbers)
            if frame is None and numbers:
                frame, numbers = self._clean(block, ()), ()
            if frame is None:
                while (chunk := self._split(block, line, comments, more=True)) is None:
                    following = next(blocks, b"") if len(block) <= LINE_LIMIT else b""
                    if not following:
                        chunk = self._split(block, line, comments, more=False)
                        break
                    block += following
                line += block.count(b"\n")
            else:
                chunk = Chunk(frame, "line", line)
                line += frame.height
            assert chunk is not None
            yield self._finish(chunk, block, columns)
        if comments:
            lines = counted(len(comments), "comment line")
            self.note("comment_lines", f"skipped {lines}, the first on line {comments[0]}.")

    def _clean(self, block: bytes, numbers: Collection[str]) -> pl.DataFrame | None:
        """The block's rows, if each line is one row."""
        quoted = b'"' in block
        if quoted and self._separator.encode() + b' "' in block:
            return None
        frame = self._parse(block, self._separator, numbers, len(self.columns), '"')
        if frame is None or (quoted and frame.height != block.count(b"\n")):
            return None
        if b"#" in block and frame.to_series(-1).null_count() + (frame.width == 1):
            return None if block.startswith(b"#") or b"\n#" in block else frame
        return frame

    def _split(self, block: bytes, first: int, comments: list[int], more: bool) -> Chunk | None:
        """Parse line by line. Gives nothing if a quoted field may go on in the next block."""
        lines = io.StringIO(self.file.decode(block, first), newline="\n").readlines()
        width, rows, numbers, skipped, at = len(self.columns), [], [], [], 0
        rest = iter(lines)
        for text in rest:
            taken, row = [text], text[:-1].split(self._separator)
            if text.startswith("#") and len(row) != width and not self._is_row(text):
                skipped.append(first + at)
            else:
                if '"' in text:
                    try:
                        row = self._unquote(lines, at, taken)
                    except csv.Error as error:
                        if more and "end of data" in str(error):
                            return None
                        if self._separator != "\t" or len(row) != width:  # TSV need not quote.
                            raise InputError(
                                f"{self.name}, line {first + at} has a quote that does not close "
                                f"its field: {text[:80].strip()!r}. Put the whole field in quotes, "
                                "and double the quotes inside it."
                            ) from None
                        del taken[1:]
                    for _ in taken[1:]:
                        next(rest)
                if len(row) != width:
                    if any(cell.strip() for cell in row[width:]):
                        raise InputError(
                            f"{self.name}, line {first + at} has {len(row)} fields where the table "
                            f"has {width}: {text[:80].strip()!r}. Put quotes around a value that "
                            f"holds {self._separator!r}."
                        )
                    row = (row + [""] * width)[:width]
                rows.append(row)
                numbers.append(first + at)
            at += len(taken)
        comments += skipped
        frame = pl.DataFrame(rows, dict.fromkeys(self.columns, pl.String), orient="row")
        return Chunk(frame, "line", numbers=pl.Series(numbers, dtype=pl.Int64))

    def _is_row(self, text: str) -> bool:
        return len(split(text, self._separator)) == len(self.columns)

    def _unquote(self, lines: list[str], at: int, taken: list[str]) -> list[str]:
        """The row that starts on line ``at``. Its further lines are added to ``taken``."""
        following = map(lines.__getitem__, range(at, len(lines)))
        reader = csv.reader(
            following, delimiter=self._separator, skipinitialspace=True, strict=True
        )
        row = next(reader)
        taken += lines[at + 1 : at + reader.line_num]
        return row

    def _finish(self, chunk: Chunk, block: bytes, columns: Sequence[str]) -> Chunk:
        spaces = [b" ", b'"', *([] if self._separator == "\t" else [b"\t"])]
        untidy = chunk.numbers is not None or not block.isascii() or any(s in block for s in spaces)
        frame = pl.DataFrame([chunk.frame[name] for name in columns])
        frame = tidy(frame) if untidy else frame
        if all(column.null_count() for column in frame):
            chunk = replace(chunk, frame=tidy(chunk.frame)).without_blank_rows()
            frame = pl.DataFrame([chunk.frame[name] for name in columns])
        if b"'" in block:  # Undo the guard that keeps written text from running as a formula.
            frame = frame.with_columns(pl.col(pl.String).str.replace(f"^'({FORMULA})", "$1"))
        return replace(chunk, frame=frame)


def split(line: str, separator: str) -> list[str]:
    """The fields of one line, for a look at the top of a file."""
    if separator == " " or '"' not in line:
        return [cell.strip() for cell in line.split(None if separator == " " else separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]

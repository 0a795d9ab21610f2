"""CSV and its relatives."""

import csv
import io
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.files.text import Text, Wanted, parse_fields
from rankgauge.inputs.tables.reader import LIST_IN_TEXT, Chunk
from rankgauge.inputs.tables.values import tidy
from rankgauge.inputs.tables.writing import FORMULA

COLONS = "::"  # MovieLens separates its fields so, and quotes none.


class Delimited(Text):
    """A line that starts with # is a comment unless it has as many fields as the table."""

    def __init__(
        self, file: File, columns: Sequence[str], skip: int, separator: str, quoting: bool = True
    ) -> None:
        super().__init__(file, columns, skip)
        self._separator, self._quoting = separator, quoting and separator != COLONS
        self._comments: dict[int, int] = {}  # How many each block has, by the line of its first.
        self.decimal_comma = separator == ";"

    def may_spell_lists(self, column: str) -> bool:
        head, at = self.file.head()[:4000], self.columns.index(column)
        lines = head.split("\n")[self._skip :] if "[" in head or " " in head else []
        cells = (cell for line in lines for cell in split(line, self._separator)[at : at + 1])
        return any(map(LIST_IN_TEXT.search, cells))

    def _may_hold_commas(self, block: bytes) -> bool:
        return (b'"' if self._separator == "," else b",") in block

    def _quickly(self, block: bytes, wanted: Wanted) -> pl.DataFrame | None:
        separator, quoted = self._separator, self._quoting and b'"' in block
        if separator == COLONS:  # Polars takes only one character.
            block, separator = block.replace(COLONS.encode(), b"\x1f"), "\x1f"
        if quoted and (block.count(b'"') % 2 or self._separator.encode() + b' "' in block):
            return None
        # Every field is parsed, because only then does Polars refuse a line with too many.
        types, quote = wanted.types(self.columns), '"' if self._quoting else None
        frame = parse_fields(block, types, separator=separator, quote_char=quote)
        if frame is None and wanted.numbers:
            return self._quickly(block, Wanted(wanted.columns, ()))
        if frame is None or (quoted and frame.height != block.count(b"\n")):
            return None
        short = frame.to_series(-1).null_count()
        if short and b"#" in block and (block.startswith(b"#") or b"\n#" in block):
            return None
        spaces = [b" ", b'"', *([] if self._separator == "\t" else [b"\t"])]
        if not block.isascii() or any(space in block for space in spaces):
            frame = frame.with_columns(tidy(pl.DataFrame([frame[n] for n in wanted.columns])))
        return _unguarded(frame, block)

    def _carefully(
        self, block: bytes, line: int, wanted: Wanted, more: bool
    ) -> tuple[Chunk, bytes]:
        lines = io.StringIO(self.file.decode(block, line), newline="\n").readlines()
        width, rows, numbers, comments, at = len(self.columns), [], [], [], 0
        while at < len(lines):
            text, number = lines[at], line + at
            if text.startswith("#") and self._is_comment(text):
                comments.append(number)
                at += 1
                continue
            row, taken = text[:-1].split(self._separator), 1
            if '"' in text and self._quoting:
                row, taken = self._quoted(lines, at, number, more)
                if not taken:
                    break
            if len(row) != width:
                if any(cell.strip() for cell in row[width:]):
                    raise InputError(
                        f"{self.name}, line {number} has {len(row)} fields where the table has "
                        f"{width}: {text[:80].strip()!r}. Put quotes around a value that holds "
                        f"{self._separator!r}."
                    )
                row = (row + [""] * width)[:width]
            rows.append(row)
            numbers.append(number)
            at += taken
        if comments:
            self._comments[comments[0]] = len(comments)
            skipped = counted(sum(self._comments.values()), "comment line")
            self.note("comment_lines", f"skipped {skipped}, from line {min(self._comments)}.")
        frame = tidy(pl.DataFrame(rows, dict.fromkeys(self.columns, pl.String), orient="row"))
        chunk = Chunk(_unguarded(frame, block), "line", numbers=pl.Series(numbers, dtype=pl.Int64))
        return chunk, "".join(lines[at:]).encode()

    def _is_comment(self, line: str) -> bool:
        opens_a_field = self._separator + '"' in line
        return not opens_a_field and len(split(line, self._separator)) != len(self.columns)

    def _quoted(self, lines: list[str], at: int, number: int, more: bool) -> tuple[list[str], int]:
        """The row that starts at ``lines[at]``, and how many lines it takes: 0 if it needs more."""
        following = map(lines.__getitem__, range(at, len(lines)))
        rows = csv.reader(following, delimiter=self._separator, skipinitialspace=True, strict=True)
        # TSV is often written without quoting: where its lines are whole rows, quotes are text.
        literal = self._separator == "\t" and all(
            line.count("\t") == len(self.columns) - 1 for line in lines[at : at + 2]
        )
        how = ""
        try:
            row = next(rows)
            if rows.line_num == 1 or not literal:
                return row, rows.line_num
        except csv.Error as error:
            if more and "end of data" in str(error):
                return [], 0
            if "field limit" in str(error):
                how = f" within {csv.field_size_limit():,} characters, the limit"
        if literal:
            return lines[at][:-1].split("\t"), 1
        raise InputError(
            f"{self.name}, line {number} has a quote that does not close its field{how}: "
            f"{lines[at][:80].strip()!r}. Put the field in quotes, and double those inside it."
        )

    def _finish(self, chunk: Chunk, wanted: Wanted) -> Chunk:
        if all(chunk.frame[name].null_count() for name in wanted.columns):
            return replace(chunk, frame=tidy(chunk.frame)).without_blank_rows()
        return chunk


def split(line: str, separator: str) -> list[str]:
    """The fields of one line, for a first look."""
    if separator in (" ", COLONS) or '"' not in line:
        return [cell.strip() for cell in line.split(None if separator == " " else separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _unguarded(frame: pl.DataFrame, block: bytes) -> pl.DataFrame:
    """Undo the apostrophe that keeps written text from running as a formula."""
    if b"'" not in block:
        return frame
    return frame.with_columns(pl.col(pl.String).str.replace(f"^'({FORMULA})", "$1"))

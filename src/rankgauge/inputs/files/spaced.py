"""Fields between runs of spaces and tabs, as in TREC files."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.files.text import Text, Wanted, parse_fields
from rankgauge.inputs.tables.layouts import TREC_RUN
from rankgauge.inputs.tables.reader import Chunk
from rankgauge.inputs.tables.values import tidy


class Spaced(Text):
    def __init__(self, file: File, columns: Sequence[str], skip: int = 0) -> None:
        # As in trec_eval, anything may follow a run's score.
        self._is_run = tuple(columns[:5]) == TREC_RUN
        super().__init__(file, columns[:5] if self._is_run else columns, skip)

    def _quickly(self, block: bytes, wanted: Wanted) -> pl.DataFrame | None:
        if b"\t" in block:
            block = block.replace(b"\t", b" ")
        frame = None if b"  " in block[:200] else self._single_spaced(block, wanted)
        if frame is None:
            while len(shorter := block.replace(b"  ", b" ")) < len(block):
                block = shorter
            block = block.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")
            frame = self._single_spaced(block, wanted)
        return frame

    def _single_spaced(self, block: bytes, wanted: Wanted) -> pl.DataFrame | None:
        junk = {"extra_columns": "ignore"} if self._is_run else {}
        frame = parse_fields(
            block, wanted.types(self.columns), separator=" ", quote_char=None, **junk
        )
        if frame is None or any(column.null_count() for column in frame):
            return None
        if b"#" in block and frame.to_series().cast(pl.String).str.starts_with("#").any():
            return None
        return frame if block.isascii() else tidy(frame)

    def _carefully(
        self, block: bytes, line: int, wanted: Wanted, more: bool
    ) -> tuple[Chunk, bytes]:
        lines = significant_lines(self.file, block, line)
        fields = lines.frame.to_series().str.extract_all(r"[^ \t]+")
        counts, width = fields.list.len(), len(self.columns)
        if (wrong := counts < width if self._is_run else counts != width).any():
            row = wrong.arg_true()[0]
            raise InputError(
                f"{self.name}, {lines.place(row)} has {counted(counts[row], 'field')}: "
                f"{lines.frame.item(row, 0)[:80]!r}. Each line needs: {' '.join(self.columns)}."
            )
        columns = [fields.list.get(index).alias(name) for index, name in enumerate(self.columns)]
        return replace(lines, frame=tidy(pl.DataFrame(columns))), b""

    def _finish(self, chunk: Chunk, wanted: Wanted) -> Chunk:
        if self._is_run and (shifted := chunk.frame["item"] == "Q0").any():
            raise InputError(
                f"{self.name}, {chunk.place(shifted.arg_true()[0])}: the query has a space in it. "
                "Use ids without spaces, or CSV with a header."
            )
        return chunk


def significant_lines(file: File, block: bytes, first: int) -> Chunk:
    """The lines of ``block`` that are neither blank nor comments, in one column."""
    lines = pl.Series(file.decode(block, first).split("\n")).str.strip_chars()
    return Chunk(lines.to_frame(), "line", first).keep((lines != "") & ~lines.str.starts_with("#"))

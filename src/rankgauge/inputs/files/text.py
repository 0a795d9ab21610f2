"""Reads a text file in blocks. Polars parses a clean block; any other takes a tolerant path."""

import re
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple

import polars as pl

from rankgauge.inputs.files.decimals import check_marks, numbers_with_commas
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.tables.reader import Chunk, Reader

_AHEAD = 3  # Blocks being parsed while the caller works on the one before.
_THREE_DECIMALS = re.compile(rb"\.\d{3}(?![\d.])")


class Wanted(NamedTuple):
    columns: Sequence[str]
    numbers: Collection[str]

    def types(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: pl.Float64 if name in self.numbers else pl.String for name in names}


class Text(Reader):
    """A table that starts after the first ``skip`` lines of a text file."""

    parses_numbers = is_text = True
    checks_marks = False  # Whether the decimal mark is open to doubt.

    def __init__(self, file: File, columns: Sequence[str], skip: int = 0) -> None:
        super().__init__(file.name, columns)
        self.file, self._skip = file, skip
        self._checked: set[str] = set()  # the columns whose decimal marks are known to be clear

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        unchecked = ({*columns} & {*numbers}) - self._checked if self.checks_marks else set()
        ids, in_doubt = {*columns} - {*numbers}, False
        for block, chunk in self._parsed(Wanted(columns, numbers if self.parses_numbers else ())):
            if unchecked and not in_doubt:
                in_doubt = self._may_hold_commas(block) and numbers_with_commas(chunk.frame, ids)
                in_doubt |= self.decimal_comma and bool(_THREE_DECIMALS.search(block))
            yield chunk
        if in_doubt:  # Only then is the file read once more, as text.
            texts = (chunk for _, chunk in self._parsed(Wanted(columns, ())))
            check_marks(self.name, texts, sorted(unchecked), ids, self.decimal_comma)
        self._checked |= unchecked

    def _may_hold_commas(self, block: bytes) -> bool:
        return b"," in block

    def _parsed(self, wanted: Wanted) -> Iterator[tuple[bytes, Chunk]]:
        line = self._skip + 1
        blocks = _ahead(lambda block: self._quickly(block, wanted), self.file.blocks(self._skip))
        rest = b""
        for block, frame in chain(blocks, [(b"", None)]):
            if frame is not None and not rest:
                yield block, self._finish(Chunk(frame, "line", line), wanted)
                line += frame.height
            elif lines := rest + block:
                chunk, rest = self._carefully(lines, line, wanted, more=bool(block))
                yield lines, self._finish(chunk, wanted)
                line += lines.count(b"\n") - rest.count(b"\n")

    def share_read(self, rows: int) -> float:
        return self.file.share_read()

    @abstractmethod
    def _quickly(self, block: bytes, wanted: Wanted) -> pl.DataFrame | None:
        """One row for each line, or nothing if the block is not that simple. Runs on a thread."""

    @abstractmethod
    def _carefully(
        self, block: bytes, line: int, wanted: Wanted, more: bool
    ) -> tuple[Chunk, bytes]:
        """The rows of a block that starts on ``line``, and a last row that needs ``more`` lines."""

    def _finish(self, chunk: Chunk, wanted: Wanted) -> Chunk:
        return chunk


def parse_fields(block: bytes, types: dict[str, Any], **dialect: Any) -> pl.DataFrame | None:
    """A block's fields, if Polars can parse them as ``types``."""
    # Polars would take a name such as * for a pattern, so it knows the fields by index.
    schema = {str(index): dtype for index, dtype in enumerate(types.values())}
    try:
        frame = pl.read_csv(block, has_header=False, schema=schema, **dialect)
    except (pl.exceptions.PolarsError, OSError):
        return None
    frame.columns = list(types)
    return frame


def _ahead(
    parse: Callable[[bytes], pl.DataFrame | None], blocks: Iterator[bytes]
) -> Iterator[tuple[bytes, pl.DataFrame | None]]:
    """Each block with its parse, in order."""
    first = list(islice(blocks, 2))
    if len(first) < 2:
        yield from ((block, parse(block)) for block in first)
        return
    blocks = chain(iter(first), blocks)
    del first
    pool = ThreadPoolExecutor(_AHEAD)
    try:
        jobs = ((block, pool.submit(parse, block)) for block in blocks)
        pending = deque(islice(jobs, _AHEAD - 1))
        while pending:
            pending.extend(islice(jobs, 1))
            block, job = pending.popleft()
            yield block, job.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

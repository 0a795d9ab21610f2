"""JSON, as one document or as one record a line."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.files.text import Text, Wanted
from rankgauge.inputs.objects.documents import frame_of_records, printable_keys, read_document
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.cells import Record, flat
from rankgauge.inputs.tables.reader import Chunk, Reader
from rankgauge.inputs.tables.schemas import Schema
from rankgauge.inputs.tables.values import tidy

DEPTH_LIMIT = 64
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"\n'))


def records(file: File) -> Iterator[tuple[list[int], list[Record]]]:
    """The objects of a JSON Lines file, a block at a time, after their line numbers."""
    first = 1
    for block in file.blocks():
        _check_depth(file, block)
        yield _parse_lines(file, block, first)
        first += block.count(b"\n")


class JsonLines(Text):
    """The columns are the keys of all lines. A nested key is named ``outer.inner``."""

    def __init__(self, file: File) -> None:
        keys: dict[str, None] = {}
        first, nested = 1, set[str]()
        for block in file.blocks():
            lines = block.count(b"\n")
            if not keys or _may_add_keys(block, lines, keys):
                _check_depth(file, block)
                rows = [*map(flat, _parse_lines(file, block, first)[1])]
                keys |= dict.fromkeys(printable_keys(rows))
                nested |= {key for row in rows for key in row if type(row[key]) in (list, dict)}
            first += lines
        super().__init__(file, list(keys))
        self.nested = [key for key in keys if key in nested]

    def _quickly(self, block: bytes, wanted: Wanted) -> pl.DataFrame | None:
        _check_depth(self.file, block)
        if any("." in name or name in self.nested for name in wanted.columns):
            return None
        try:
            frame = pl.read_ndjson(block, schema=wanted.types(wanted.columns))
        except (pl.exceptions.PolarsError, OSError):
            return None
        texts = (column for column in frame if column.dtype == pl.String)
        lists = b"[" in block and any(column.str.starts_with("[").any() for column in texts)
        return tidy(frame) if frame.height == block.count(b"\n") and not lists else None

    def _carefully(
        self, block: bytes, line: int, wanted: Wanted, more: bool
    ) -> tuple[Chunk, bytes]:
        lines, rows = _parse_lines(self.file, block, line)
        numbers = pl.Series(lines, dtype=pl.Int64)
        if any("." in name for name in wanted.columns):
            rows = [*map(flat, rows)]
        return Chunk(tidy(frame_of_records(rows, wanted.columns)), "line", numbers=numbers), b""


def _may_add_keys(block: bytes, lines: int, keys: Iterable[str]) -> bool:
    """A search that spares parsing the usual block, which is flat and has only known keys."""
    if block.count(b"{") != lines or b" :" in block or b"\t:" in block:
        return True
    known = (re.escape(json.dumps(key, ensure_ascii=False).encode()) for key in keys)
    return bool(re.search(b'":' + b"".join(b"(?<!%s:)" % key for key in known), block))


def whole(file: File, object_pairs_hook: Callable[[Any], Any] | None = None) -> Any:
    """A file that is one JSON value."""
    content = file.content(text=True)
    _check_depth(file, content)
    decoder = json.JSONDecoder(object_pairs_hook=object_pairs_hook)
    return _parse(file, file.decode(content), 1, decoder)


class _Repeated(dict[str, Any]):
    """An object that repeats a key, all of whose pairs are kept."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def _object(pairs: list[tuple[str, Any]]) -> Record:
    members = dict(pairs)
    return members if len(members) == len(pairs) else _Repeated(pairs)


def open_json(file: File, schema: Schema, reading: Reading) -> Reader:
    if (document := whole(file, _object)) in ({}, []):
        raise InputError(f"{file.name} has no rows.")
    return read_document(document, file.name, schema, reading, is_text=True)


def _parse_lines(file: File, block: bytes, first: int) -> tuple[list[int], list[Record]]:
    decoder, numbers, rows = json.JSONDecoder(), [], []
    for number, line in enumerate(file.decode(block, first).split("\n"), first):
        if line.strip():
            row = _parse(file, line, number, decoder)
            if not isinstance(row, dict):
                raise InputError(f"{file.name}, line {number} is not a JSON object: {line[:60]!r}.")
            numbers.append(number)
            rows.append(row)
    return numbers, rows


def _parse(file: File, text: str, first: int, decoder: json.JSONDecoder) -> Any:
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20].strip()
        raise InputError(
            f"{file.name}, line {first + error.lineno - 1}, column {error.colno} is not valid "
            f"JSON, near {near!r}: {error.msg}. Remove any comment, code fence or trailing comma."
        ) from None
    except ValueError:
        raise InputError(f"{file.name} has a number with too many digits.") from None


def _check_depth(file: File, content: bytes) -> None:
    if b"\\" in content:
        content = re.sub(rb"\\.", b"", content)
    marks = np.frombuffer(content.translate(None, _NOT_STRUCTURE).replace(b'""', b""), np.uint8)
    marks = marks[~np.logical_xor.accumulate(marks == ord('"'))]
    steps = np.isin(marks, list(b"[{")).astype(np.int8) - np.isin(marks, list(b"]}"))
    if steps.cumsum(dtype=np.int32).max(initial=0) > DEPTH_LIMIT:
        raise InputError(f"{file.name} nests JSON more than {DEPTH_LIMIT} levels deep, the limit.")

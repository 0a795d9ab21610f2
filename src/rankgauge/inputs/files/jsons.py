"""JSON: records, one record a line, a dict of dicts or lists, and OpenSearch judgment lists."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.files.text import Text, Wanted
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.reader import Chunk, Loaded, Reader
from rankgauge.inputs.tables.roles import count_roles
from rankgauge.inputs.tables.schemas import RUN, TRUTH, Schema
from rankgauge.inputs.tables.values import series_of, tidy

DEPTH_LIMIT = 64
Record = dict[str, Any]
Pairs = tuple[tuple[str, Any], ...]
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
        first = 1
        for block in file.blocks():
            lines = block.count(b"\n")
            if not keys or _may_add_keys(block, lines, keys):
                _check_depth(file, block)
                keys |= dict.fromkeys(_keys(map(_flat, _parse_lines(file, block, first)[1])))
            first += lines
        super().__init__(file, list(keys))

    def _quickly(self, block: bytes, wanted: Wanted) -> pl.DataFrame | None:
        _check_depth(self.file, block)
        if any("." in name for name in wanted.columns):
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
        return Chunk(_frame(rows, wanted.columns), "line", numbers=numbers), b""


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


def open_json(file: File, schema: Schema, reading: Reading) -> Reader:
    # Objects arrive as tuples of pairs, so that a repeated key is seen.
    document = whole(file, tuple)
    if document in ((), []):
        raise InputError(f"{file.name} has no rows.")
    if isinstance(document, tuple):
        rows = _unwrapped(file, document, lambda keys: count_roles(keys, schema, reading)[0])
        if rows is None and schema in (TRUTH, RUN):
            return Loaded(file.name, Chunk(tidy(_nested(file, document, schema)), "entry", 1))
        document = rows
    if not _holds_objects(document):
        raise InputError(
            f'{file.name} is not a table. Give a list of objects, such as [{{"query": ...}}], '
            'or for a truth or run {"query": {"item": value}}.'
        )
    flat = [_flat(_as_dict(row)) for row in document]
    return Loaded(file.name, Chunk(_frame(flat, _keys(flat)), "record", 1))


def _unwrapped(
    file: File, pairs: Pairs, names_columns: Callable[[list[str]], bool]
) -> list[Pairs] | None:
    """The records in an object, unless it maps each query to its items."""
    members = dict(pairs)
    if "judgmentRatings" in members:
        return _judgment_list(file, members["judgmentRatings"])
    if not any(isinstance(value, tuple | list) for value in members.values()):
        return [pairs]
    if len(members) < 100 and names_columns(list(members)):  # Columns, as pandas writes them.
        columns = [_cells(value) for value in members.values()]
        if all(column.keys() == columns[0].keys() for column in columns):
            return [tuple(zip(members, (c[i] for c in columns), strict=True)) for i in columns[0]]
    tables = [value for _, value in pairs if _holds_objects(value)]
    if len(tables) == 1 and names_columns([*{key for row in tables[0] for key, _ in row}]):
        return list(tables[0])
    if tables and all(value == [] or _holds_objects(value) for _, value in pairs):
        return [(("query", query), *row) for query, rows in pairs for row in rows]
    return None


def _cells(column: Any) -> dict[Any, Any]:
    if isinstance(column, list):
        return dict(enumerate(column))
    return dict(column) if isinstance(column, tuple) else {}


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, tuple) for v in value)


def _nested(file: File, document: Pairs, schema: Schema) -> pl.DataFrame:
    """``{query: {item: value}}`` or ``{query: [item, ...]}`` as rows."""
    items: list[Any] = []
    values: list[Any] = []
    kind = next((type(inner) for _, inner in document if inner), tuple)
    for query, inner in document:
        is_list = isinstance(inner, list) and not any(isinstance(i, tuple | list) for i in inner)
        if inner not in ((), []) and not (type(inner) is kind and (is_list or kind is tuple)):
            raise InputError(
                f"{file.name}: query {query[:80]!r} has {inner!r:.60}. Give every query "
                '{"item": value, ...}, or give every query ["item", ...].'
            )
        items += inner if is_list else [item for item, _ in inner]
        values += range(1, len(inner) + 1) if is_list else [value for _, value in inner]
    owners = np.repeat(np.arange(len(document)), [len(inner) for _, inner in document])
    queries = series_of([query for query, _ in document]).gather(owners)
    frame = pl.DataFrame({"query": queries, "item": series_of(items)})
    if kind is list and schema == TRUTH:
        return frame
    name = "grade" if schema == TRUTH else "rank" if kind is list else "score"
    return frame.with_columns(series_of(values).alias(name))


def _judgment_list(file: File, judgments: Any) -> list[Pairs]:
    try:
        return [
            (("query", judged["query"]), ("item", rated["docId"]), ("grade", rated["rating"]))
            for judged in map(dict, judgments)
            for rated in map(dict, judged["ratings"])
        ]
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{file.name}: each of the judgmentRatings needs a query and ratings, "
            "and each of those a docId and a rating."
        ) from None


def _as_dict(pairs: Any) -> Any:
    return {key: _as_dict(value) for key, value in pairs} if isinstance(pairs, tuple) else pairs


def _flat(record: Record) -> Record:
    if dict not in map(type, record.values()):
        return record
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": entry for inner, entry in _flat(value).items()}
        else:
            flat[key] = value
    return flat


def _keys(rows: Iterable[Record]) -> list[str]:
    return list(filter(str.isprintable, {key: None for row in rows for key in row}))


def _frame(rows: Sequence[Record], columns: Sequence[str]) -> pl.DataFrame:
    if any("." in name for name in columns):
        rows = [_flat(row) for row in rows]
    return tidy(pl.DataFrame({n: series_of([row.get(n) for row in rows]) for n in columns}))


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

"""Opens a file with the reader that its content calls for."""

import re
from pathlib import Path

from rankgauge.inputs.files.stored import File, parquet_parts
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.joined import Joined
from rankgauge.inputs.tables.reader import Reader
from rankgauge.inputs.tables.schemas import Schema


def open_file(path: str, schema: Schema, reading: Reading) -> Reader:
    if parts := parquet_parts(path):
        first = File(parts[0], reading.encoding_of(schema.name))
        if first.magic != b"PAR1" and len({Path(part).suffix for part in parts}) == 1:
            joined = Joined(path, [open_file(part, schema, reading) for part in parts])
            joined.refuse_unlike()
            return joined
        from rankgauge.inputs.files.parquet import Parquet

        return Parquet(path, parts)
    return read_file(File(path, reading.encoding_of(schema.name)), schema, reading)


def read_file(file: File, schema: Schema, reading: Reading) -> Reader:
    reader = _reader(file, schema, reading)
    reader.watch(file.on_disk)
    return reader


def _reader(file: File, schema: Schema, reading: Reading) -> Reader:
    format = format_of(file, reading)
    if format == "parquet":
        from rankgauge.inputs.files.parquet import Parquet

        return Parquet(file.name, [file.path] if file.path else file.content())
    if format == "xlsx":
        from rankgauge.inputs.files.workbook import open_workbook

        return open_workbook(file, schema, reading)
    if format in ("json", "jsonl"):
        from rankgauge.inputs.files.jsons import JsonLines, open_json

        return open_json(file, schema, reading) if format == "json" else JsonLines(file)
    from rankgauge.inputs.files.sniffing import open_text

    return open_text(file, schema, reading)


def format_of(file: File, reading: Reading) -> str:
    """``parquet``, ``xlsx``, ``json`` or ``jsonl``; anything else is lines of fields."""
    if reading.format:
        return reading.format
    if file.magic == b"PAR1":
        return "parquet"
    if file.magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return "xlsx"
    text = file.head().lstrip()
    if re.match(r'\{\s*["}]|\[\s*[][{"]', text) or file.extension in (".json", ".jsonl", ".ndjson"):
        one_a_line = re.match(r"\{[^\n]*\}[ \t]*\n\s*\{", text)
        by_name = file.extension in (".jsonl", ".ndjson") and not text.startswith("[")
        return "jsonl" if one_a_line or by_name else "json"
    return "text"

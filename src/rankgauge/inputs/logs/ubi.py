"""Reads OpenSearch User Behavior Insights queries and events (schemas 1.0 to 1.3) as events."""

import gzip
import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.ids import as_text
from rankgauge.inputs.values import parse_time

_MARKS = ("ubi_queries", "ubi_events", "event_attributes", "query_attributes", "query_response_")
_TEXTS = ("request", "query", "user", "application", "item", "event", "origin")
_COLUMNS: dict[str, Any] = dict.fromkeys(_TEXTS, pl.String) | {
    "position": pl.Int64,
    "dwell": pl.Float64,
    "time": pl.Datetime("us", "UTC"),
}


def files(source: Any) -> list[Path]:
    """The UBI files that ``source`` names: a list of paths, or one JSON file with UBI's fields."""
    sources = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(each, str | os.PathLike) for each in sources):
        return []
    paths = [Path(each).expanduser() for each in sources]
    for path in paths:
        head = ""
        if path.is_file() and {".json", ".jsonl", ".ndjson"} & {s.lower() for s in path.suffixes}:
            with _opened(path) as file:
                head = file.read(1 << 16)
        if any(f'"{mark}' in head for mark in _MARKS):
            return paths
    if sources is source:
        raise InputError(
            "A log is one file or table, or the JSON files of UBI queries and events. "
            f"No UBI record was found in: {', '.join(map(str, paths))}."
        )
    return []


def read(paths: Sequence[Path]) -> tuple[pl.DataFrame, list[Finding]]:
    """One row per event, hit and query, and what the reader should know about them."""
    rows = (row for path in paths for row in _rows(path))
    frames = [pl.DataFrame(schema=_COLUMNS)]
    while chunk := list(islice(rows, 100_000)):
        attributes = dict.fromkeys((name for row in chunk for name in row), pl.String)
        frames.append(pl.DataFrame(chunk, schema=attributes | _COLUMNS))
    frame, findings = _reconcile(pl.concat(frames, how="diagonal"))
    filled = [name for name in frame.columns if frame[name].count() or name == "item"]
    return frame.select(filled), findings


@contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}. Give UTF-8 JSON, plain or .gz.") from None


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with _opened(path) as file:
        first = file.readline()
        by_line = first.rstrip().endswith("}") or not first.strip()
        file.seek(0)
        for line, text in enumerate(file if by_line else [file.read()], 1):
            try:
                for record in _records(json.loads(text)) if text.strip() else ():
                    yield from _spread(record)
            except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
                place = f"{path}, line {line}" if by_line else path
                raise InputError(f"{place} is not a UBI query or event: {error}") from None


def _records(document: Any) -> Iterator[dict[str, Any]]:
    """The records of a bulk file's line, an array or a search response."""
    if isinstance(document, list):
        for entry in document:
            yield from _records(entry)
    elif wrapper := {"_source", "hits"}.intersection(document.keys()):
        yield from _records(document[min(wrapper)])
    elif document.keys() not in ({"index"}, {"create"}):
        yield document


def _spread(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """An event is one row. A query is one row, and an impression for each of its hits."""
    stamp = record.get("timestamp")
    row = {
        "request": as_text(record.get("query_id")),
        "query": as_text(record.get("user_query")),
        "user": as_text(record.get("client_id")) or as_text(record.get("user_id")),
        "application": as_text(record.get("application")),
        "time": None if stamp in (None, "") else parse_time(stamp),
    }
    if "action_name" in record:
        details = record.get("event_attributes") or {}
        ordinal = (details.get("position") or {}).get("ordinal")
        ordinal = ordinal.get("index") if isinstance(ordinal, dict) else ordinal
        event, dwell = as_text(record["action_name"]), details.get("dwell_time")
        yield row | {
            "origin": "event",
            "event": event,
            "item": as_text((details.get("object") or {}).get("object_id")),
            "position": None if ordinal is None or int(ordinal) < 0 else min(int(ordinal), 2**62),
            "dwell": None if dwell is None or event == "impression" else float(dwell),
        }
        return
    attributes = record.get("query_attributes") or {}
    own = {name: as_text(value) for name, value in attributes.items() if name not in _COLUMNS}
    yield own | row | {"origin": "query"}
    hits = record.get("query_response_hit_ids") or record.get("query_response_object_ids") or ()
    for position, hit in enumerate(hits, 1):
        shown = {"origin": "hit", "event": "impression", "item": as_text(hit), "position": position}
        yield row | shown


def _reconcile(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[Finding]]:
    """Count ordinals from 1, and let a hit list settle its request's positions and query."""
    origin, position, request = pl.col("origin"), pl.col("position"), pl.col("request")
    event, hit = origin == "event", origin == "hit"
    # UBI leaves the first ordinal open, so each application has its own.
    from_zero = event & (event & (position == 0)).any().over("application")
    listed = position.filter(hit).min().over("request", "item")
    frame = frame.with_columns(position + from_zero, from_zero.alias("#shifted")).with_columns(
        listed.alias("#listed"),
        # A query id is often reused while the user types; the text with results is the one.
        pl.col("query")
        .sort_by(~hit, pl.col("item").is_null(), maintain_order=True)
        .first(ignore_nulls=True)
        .over("request"),
    )
    asked = (origin == "query").any().over("request")
    shifted, disputed, orphans = frame.select(
        a=pl.col("#shifted").sum(),
        b=(event & (position != pl.col("#listed"))).sum(),
        c=(event & request.is_not_null() & ~asked).sum(),
    ).row(0)
    notes = {
        "positions_from_zero": (shifted, "come from an application that counts positions from 0"),
        "ubi_positions": (disputed, "disagree with the hit list, whose position was used"),
        "ubi_orphans": (orphans, "have a query_id that no query record has"),
    }
    findings = [
        Finding(code, f"UBI events that {what}: {count:,}.")
        for code, (count, what) in notes.items()
        if count
    ]
    confirms = event & pl.col("event").eq_missing("impression") & pl.col("#listed").is_not_null()
    frame = frame.filter(~confirms).sort(~hit, maintain_order=True)
    return frame.drop("origin", "#shifted", "#listed"), findings

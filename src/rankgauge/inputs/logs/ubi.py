"""Reads OpenSearch User Behavior Insights queries and events (schemas 1.0 to 1.3) as events."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.files import format_of, jsons
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.ids import as_text
from rankgauge.inputs.options import Reading
from rankgauge.inputs.values import parse_time

_MARKS = ("ubi_queries", "ubi_events", "event_attributes", "query_attributes", "query_response_")
_TEXTS = ("request", "query", "user", "application", "item", "event", "origin")
_COLUMNS: dict[str, Any] = dict.fromkeys(_TEXTS, pl.String) | {
    "position": pl.Int64,
    "dwell": pl.Float64,
    "time": pl.Datetime("us", "UTC"),
}


def holds_ubi(file: File, reading: Reading) -> bool:
    """Whether this is JSON with UBI's fields."""
    is_json = format_of(file, reading) in ("json", "jsonl")
    return is_json and any(f'"{mark}' in file.head() for mark in _MARKS)


def read(files: Sequence[File], reading: Reading) -> tuple[pl.DataFrame, list[Finding]]:
    """One row per event, hit and query, and what the reader should know about them."""
    rows = (row for file in files for row in _rows(file, reading))
    frames = [pl.DataFrame(schema=_COLUMNS)]
    while chunk := list(islice(rows, 100_000)):
        attributes = dict.fromkeys((name for row in chunk for name in row), pl.String)
        frames.append(pl.DataFrame(chunk, schema=attributes | _COLUMNS))
    frame, findings = _reconcile(pl.concat(frames, how="diagonal"))
    filled = [name for name in frame.columns if frame[name].count() or name == "item"]
    return frame.select(filled), findings


def _rows(file: File, reading: Reading) -> Iterator[dict[str, Any]]:
    by_line = format_of(file, reading) == "jsonl"
    for lines, documents in jsons.records(file) if by_line else [([1], [jsons.whole(file)])]:
        for line, document in zip(lines, documents, strict=True):
            try:
                for record in _records(document):
                    yield from _spread(record)
            except (ValueError, TypeError, AttributeError, OverflowError) as error:
                place = f"{file.name}, line {line}" if by_line else file.name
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

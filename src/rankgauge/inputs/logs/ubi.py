"""Reads OpenSearch User Behavior Insights queries and events (schemas 1.0 to 1.3) as events."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.files import format_of, jsons
from rankgauge.inputs.files.stored import File
from rankgauge.inputs.keys.ids import as_text
from rankgauge.inputs.logs import positions
from rankgauge.inputs.logs.paging import paging_role
from rankgauge.inputs.logs.schema import log_schema
from rankgauge.inputs.logs.ubi_searches import split_searches
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.roles import spelled
from rankgauge.inputs.tables.values import parse_time

_MARKS = ("ubi_queries", "ubi_events", "event_attributes", "query_attributes", "query_response_")
_TEXTS = ("request", "query", "user", "application", "item", "event", "origin", "#page", "#filters")
_COLUMNS: dict[str, Any] = dict.fromkeys(_TEXTS, pl.String) | {
    "#record": pl.Int64,
    "position": pl.Int64,
    "dwell": pl.Float64,
    "time": pl.Datetime("us", "UTC"),
}
_WORKING = ("#record", "#page", "#filters", "#shifted", "#places", "#listed")


def holds_ubi(file: File, reading: Reading) -> bool:
    """Whether this is JSON with UBI's fields."""
    is_json = format_of(file, reading) in ("json", "jsonl")
    return is_json and any(f'"{mark}' in file.head() for mark in _MARKS)


def names_ubi(columns: Iterable[str]) -> bool:
    """Whether a file that did not start with UBI's fields has them further on."""
    return any(
        column.startswith(("event_attributes.object.", "query_response_")) for column in columns
    )


class _Responses:
    """Counts the hits of search responses. Together, those of a scroll must reach their total."""

    def __init__(self) -> None:
        self._hits: dict[tuple[int, bool, bool], set[Any]] = defaultdict(set)
        self._files: dict[tuple[int, bool, bool], str] = {}
        self._incomplete = ""

    def add(self, name: str, response: dict[str, Any]) -> None:
        failed = (response.get("_shards") or {}).get("failed")
        if failed or response.get("timed_out") or response.get("terminated_early"):
            self._incomplete = name
        hits, total = response["hits"].get("hits") or [], response["hits"].get("total") or 0
        at_least = isinstance(total, dict) and total.get("relation") == "gte"
        if hits:
            events = "action_name" in hits[0].get("_source", hits[0])
            key = int(total["value"] if isinstance(total, dict) else total), at_least, events
            seen, self._files[key] = self._hits[key], name
            seen.update(
                [(h.get("_index"), h.get("_id", len(seen) + n)) for n, h in enumerate(hits)]
            )

    def refuse_truncated(self) -> None:
        if self._incomplete:
            raise InputError(
                f"{self._incomplete} is a truncated search response: it timed out, ended early or "
                "lost a shard. Export it again."
            )
        for key, hits in self._hits.items():
            total, at_least, _ = key
            if len(hits) < total + at_least:
                raise InputError(
                    f"{self._files[key]} is a truncated search response: it has {len(hits):,} of "
                    f"{'over ' * at_least}{total:,} hits. Export the rest with scroll or "
                    "search_after, and give all the responses together."
                )


def read(files: Sequence[File], reading: Reading) -> tuple[pl.DataFrame, list[Finding]]:
    """One row per event, hit and query, and what the reader should know about them."""
    responses = _Responses()
    records = (rows for file in files for rows in _rows(file, reading, responses))
    rows = (row | {"#record": number} for number, own in enumerate(records) for row in own)
    frames = [pl.DataFrame(schema=_COLUMNS)]
    while chunk := list(islice(rows, 100_000)):
        attributes = dict.fromkeys((name for row in chunk for name in row), pl.String)
        frames.append(pl.DataFrame(chunk, schema=attributes | _COLUMNS))
    responses.refuse_truncated()
    name = ", ".join(file.name for file in files)
    frame, findings = _reconcile(name, pl.concat(frames, how="diagonal"))
    if frame.is_empty():
        raise InputError(f"{name} has no rows.")
    filled = [column.name for column in frame if column.count() or column.name == "item"]
    # An attribute such as `sku` gives way to the field of UBI that has the same meaning.
    own = [role for role in log_schema().roles if role.name in _COLUMNS and role.name in filled]
    rivals = spelled([s for role in own for s in (role.name, *role.spellings)], filled)
    renamed = {name: f"query_attributes.{name}" for name in rivals if name not in _COLUMNS}
    return frame.select(filled).rename(renamed), findings


def _rows(file: File, reading: Reading, responses: _Responses) -> Iterator[list[dict[str, Any]]]:
    """The rows of each record."""
    by_line = format_of(file, reading) == "jsonl"
    for lines, documents in jsons.records(file) if by_line else [([1], [jsons.whole(file)])]:
        for line, document in zip(lines, documents, strict=True):
            try:
                for record in _records(document, file.name, responses):
                    yield list(_spread(record))
            except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
                place = f"{file.name}, line {line}" if by_line else file.name
                raise InputError(f"{place} is not a UBI query or event: {error}") from None


def _records(document: Any, name: str, responses: _Responses) -> Iterator[dict[str, Any]]:
    """The records of a bulk file's line, an array or a search response."""
    if isinstance(document, list):
        for entry in document:
            yield from _records(entry, name, responses)
    elif wrapper := {"_source", "hits", "responses"}.intersection(document.keys()):
        if isinstance(document.get("hits"), dict):
            responses.add(name, document)
        yield from _records(document[min(wrapper)], name, responses)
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
    paging = {name: value for name, value in own.items() if paging_role(name)}
    if offset := _offset(record.get("query")):
        paging = {"offset": str(offset)} | paging
    filters = sorted(own.items() - paging.items(), key=str)
    row |= paging
    yield own | row | {"origin": "query", "#page": _page(paging), "#filters": str(filters)}
    hits = record.get("query_response_hit_ids") or record.get("query_response_object_ids") or ()
    for position, hit in enumerate(hits, 1):
        shown = {"origin": "hit", "event": "impression", "item": as_text(hit), "position": position}
        yield row | shown


def _offset(body: Any) -> int:
    """How many hits the search request, which the plugin stores as text, asked to skip."""
    if isinstance(body, str) and '"from"' in body:
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    return int(body.get("from") or 0) if isinstance(body, dict) else 0


def _page(paging: dict[str, str | None]) -> str:
    """The same text for the same page."""
    return str(sorted((name, value or "") for name, value in paging.items()))


def _reconcile(name: str, frame: pl.DataFrame) -> tuple[pl.DataFrame, list[Finding]]:
    """Count ordinals from 1, and let a hit list settle its request's positions and query."""
    frame, reused = split_searches(frame)
    origin, position, request = pl.col("origin"), pl.col("position"), pl.col("request")
    event, hit, listed = origin == "event", origin == "hit", pl.col("#listed")
    impression = pl.col("event").eq_missing("impression")
    # UBI leaves the first ordinal open, so each application has its own. Its impressions come
    # from other code than its actions, and a stray 0 among those must not move them.
    zero = event & pl.col("item").is_not_null() & (position == 0)
    has_impressions = (event & impression).any().over("application")
    places = event & (impression | ~has_impressions)
    from_zero = event & (zero & places).any().over("application")
    frame = frame.with_columns(
        from_zero.alias("#shifted"),
        places.alias("#places"),
        position.filter(hit).min().over("request", "item").alias("#listed"),
        # A query record with no results may have a later text than the one that was searched.
        pl.col("query")
        .sort_by(~hit, pl.col("item").is_null(), maintain_order=True)
        .first(ignore_nulls=True)
        .over("request"),
    )
    _refuse_mixed_counting(name, frame)
    frame = frame.with_columns(position + pl.col("#shifted"))
    asked = (origin == "query").any().over("request")
    paging = [pl.col(c).is_not_null() for c in frame.columns if c != "#page" and paging_role(c)]
    paged = pl.any_horizontal(False, *paging).any().over("request") if paging else pl.lit(False)
    compared = event & ~paged & (position != listed).is_not_null()
    length, gap = position.filter(hit).max(), position - listed
    pages_down = (gap > 0) & ((gap % length.over("request") == 0) | (gap % length == 0))
    shifted, disputed, deeper, checked, orphans = frame.select(
        a=pl.sum("#shifted"),
        b=(compared & (gap != 0)).sum(),
        c=(compared & pages_down).sum(),
        d=compared.sum(),
        e=(event & request.is_not_null() & ~asked).sum(),
    ).row(0)
    if deeper > checked / 100:
        raise InputError(
            f"{name}: the ordinals of {deeper:,} of {checked:,} events are whole pages below "
            "their place in the hit list, so some lists must be later pages. Give each query "
            "record its page or offset in query_attributes."
        )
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
    if reused:
        message = f"UBI query ids that held several searches, each now a request: {reused:,}."
        findings.append(Finding("ubi_searches", message))
    frame = frame.filter(~(event & impression & listed.is_not_null())).sort(
        ~hit, maintain_order=True
    )
    return frame.drop("origin", *_WORKING), findings


def _refuse_mixed_counting(name: str, frame: pl.DataFrame) -> None:
    """Check each application that is to be shifted, where no hit list gives the positions."""
    if not frame["#shifted"].any():
        return
    attributes = [
        column for column in frame.columns if column not in _COLUMNS and column not in _WORKING
    ]
    rows = (
        frame.with_columns(pl.col(attributes).first(ignore_nulls=True).over("request"))
        .filter("#shifted", "#places", pl.col("#listed").is_null(), pl.col("item").is_not_null())
        .select(
            "application",
            "position",
            "time",
            *attributes,
            pl.col("request").hash().alias("#request"),
        )
    )
    for _, own in rows.group_by("application", maintain_order=True):
        at_zero, at_one = (int((own["position"] == at).sum()) for at in (0, 1))
        positions.first_position(name, at_zero, at_one)
        positions.refuse_mixed_counting(name, own)

"""Tells apart the searches that share a UBI query id, as they do while the user types."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

Row = dict[str, Any]


@dataclass
class _Search:
    first: Row  # the query record or impression that opened it
    items: set[str] = field(default_factory=set)
    pages: dict[str, list[str]] = field(default_factory=dict)  # each page's hits


def split_searches(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Give each search its own request id; and how many query ids held several."""
    origin, request = pl.col("origin"), pl.col("request")
    texts = pl.col("query").filter(pl.col("event") == "impression").drop_nulls().n_unique()
    lists = pl.col("#record").filter(origin == "hit").n_unique()
    reused = frame.filter(
        request.is_not_null(), (pl.max_horizontal(texts, lists) > 1).over(request)
    )
    if reused.is_empty():
        return frame, 0
    records = (
        reused.group_by("#record", maintain_order=True)
        .agg(
            pl.first("request", "origin", "event", "item", "query", "user", "time"),
            pl.first("#page", "#filters"),
            hits=pl.col("item").filter(origin == "hit"),
        )
        .sort("time", maintain_order=True)
    )
    renamed, split = {}, set()
    for (id,), own in records.group_by("request"):
        for record, number in _numbered(own.to_dicts()):
            if number:
                renamed[record] = f"{id}#{number + 1}"
                split.add(id)
    ids = pl.col("#record").replace_strict(renamed, default=request, return_dtype=pl.String)
    return frame.with_columns(request=ids) if renamed else frame, len(split)


def _numbered(records: Sequence[Row]) -> Iterator[tuple[int, int]]:
    """The search that each record belongs to, for one query id's records in order of time."""
    searches: list[_Search] = []
    numbers = {}
    lists = [record for record in records if record["hits"]]
    shown = [r for r in records if r["event"] == "impression" and r["item"] and r["query"]]
    listed = {record["query"] for record in lists}
    unlisted = [] if None in listed else [r for r in shown if r["query"] not in listed]
    hits = {hit for record in lists for hit in record["hits"]}
    for record in [*lists, *(r for r in unlisted if r["item"] not in hits)]:
        fitting = (n for n, search in enumerate(searches) if _continues(search, record))
        if (number := max(fitting, default=len(searches))) == len(searches):
            searches.append(_Search(record))
        searches[number].items.update(record["hits"] or [record["item"]])
        searches[number].pages[record["#page"]] = record["hits"]
        numbers[record["#record"]] = number
    for record in records:
        known = record["#record"] in numbers
        yield record["#record"], numbers[record["#record"]] if known else _owner(searches, record)


def _continues(search: _Search, record: Row) -> bool:
    """Whether a hit list or an impression is more of this search, rather than a new one."""
    if any(search.first[name] != record[name] for name in ("query", "user")):
        return False
    before = search.pages.get(record["#page"])
    if not before or before == record["hits"]:
        return True
    # Other hits for the very same query may be its next page, which the log does not say. They
    # stay, so that their positions clash.
    return search.first["#filters"] == record["#filters"] and search.items.isdisjoint(
        record["hits"]
    )


def _owner(searches: Sequence[_Search], record: Row) -> int:
    """The latest of the searches that showed the record's item, with its text, before it."""
    time = record["time"]
    candidates = list(range(len(searches)))
    for fits in (
        [record["item"] in search.items for search in searches],
        [record["user"] == search.first["user"] for search in searches],
        [record["query"] == search.first["query"] for search in searches],
        [bool(time and (s.first["time"] or time) <= time) for s in searches],
    ):
        candidates = [number for number in candidates if fits[number]] or candidates
    return max(candidates, default=0)

"""Reads a behaviour log on Spark, as ``Log.parts`` does on one machine."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.engines.spark.readers import detached, refuse_unordered
from rankgauge.engines.spark.session import Session
from rankgauge.engines.spark.stages import Stage, partition_number
from rankgauge.inputs.logs import Log, Pages
from rankgauge.inputs.logs.scanning import scan_here
from rankgauge.inputs.tables.table import Table


def map_users(
    session: Session,
    log: Log,
    columns: Sequence[str],
    sums: Callable[[Pages], pl.DataFrame],
    work: Callable[[pl.DataFrame], Any],
) -> list[Any]:
    """What ``work`` makes of the rows of ``sums``, split by user. Completes the log's findings."""
    if "position" not in log.columns:
        refuse_unordered(log.table, "A log with no position")
    columns, light = [*dict.fromkeys(columns)], _on(log, detached(log.table, ()))
    read = partial(_rows, light, columns)
    rows = Stage.scan(session, log.table, log.needed(columns), read, "request")
    for first in (1, 0):  # Only the whole log tells where its positions start, and 1 is usual.
        pages = rows.regroup(partial(_pages, light, columns, first, sums), "user")
        results = pages.regroup(lambda frames: [work(frames[0])]).collect()
        counts = sum((each for each in results if isinstance(each, Counter)), Counter[Any]())
        if not counts["rows"]:
            raise InputError(f"{log.name} has no rows.")
        if log.first_position(counts) == first:
            break
    log.finish(columns, counts)
    return [each for each in results if not isinstance(each, Counter)]


def _on(log: Log, table: Table) -> Log:
    other = copy.copy(log)
    other.table, other.scan = table, scan_here  # A session cannot travel to executors.
    return other


def _rows(log: Log, columns: Sequence[str], table: Table) -> Iterator[Any]:
    counts: Counter[Any] = Counter()
    for batch in _on(log, table).rows(columns, counts):
        numbered = "request" not in log.columns and batch["request"].dtype.is_integer()
        yield (
            batch.with_columns(pl.col("request") + (partition_number() << 32))
            if numbered
            else batch
        )
    yield counts


def _pages(
    log: Log,
    columns: Sequence[str],
    first: int,
    work: Callable[[Pages], pl.DataFrame],
    frames: list[pl.DataFrame],
) -> Iterator[Any]:
    (frame,), counts = frames, Counter[Any]()
    shown = log.layout.shown(frame.columns)
    if (
        "position" in frame.columns
        and frame.select((shown & (pl.col("position") < first)).any()).item()
    ):
        return
    if len((pages := log.pages(frame, columns, first, counts)).rows):
        yield work(pages)
    yield counts

"""Reads a behaviour log on Spark, as ``Log.parts`` does on one machine."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.engines.spark.parcels import Flow, partition_number
from rankgauge.engines.spark.session import session_for
from rankgauge.engines.spark.sources import Distributed, detached, distribute, refuse_unordered
from rankgauge.inputs.logs import Log, Pages, open_log
from rankgauge.inputs.logs.scanning import scan_here
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.table import Table


class SparkLogs:
    """Opens and reduces logs in the session that suits ``source``."""

    def __init__(self, source: Any, master: str | None) -> None:
        self._session = session_for([source], master)

    def open(self, source: Any, reading: Reading, **how: Any) -> Log:
        source = distribute(source, "log", self._session, reading)
        return open_log(source, reading, scan=self._scan, **how)

    def _scan(
        self, table: Table, columns: Sequence[str], work: Callable[[Table], Any]
    ) -> list[Any]:
        if not isinstance(table.reader, Distributed):
            return scan_here(table, columns, work)
        return Flow.scan(self._session, table, columns, lambda own: [work(own)]).notes()

    def reduce(
        self,
        log: Log,
        columns: Sequence[str],
        by_request: Callable[[Pages], pl.DataFrame],
        key: str,
        by_key: Callable[[pl.DataFrame], Any],
    ) -> list[Any]:
        """What ``by_key`` makes of ``by_request``'s rows, regrouped; completes the findings."""
        if "position" not in log.columns:
            refuse_unordered(log.table, "A log with no position")
        columns, light = [*dict.fromkeys(columns)], _on(log, detached(log.table, ()))
        rows = Flow.scan(
            self._session, log.table, log.needed(columns), partial(_rows, light, columns), "request"
        )
        for first in (1, 0):  # Only the whole log tells where its positions start, and 1 is usual.
            pages = rows.regroup(partial(_pages, light, columns, first, by_request), key)
            notes = pages.regroup(lambda frames: [by_key(frames[0])]).notes()
            tally = sum((note for note in notes if isinstance(note, Counter)), Counter[Any]())
            if not tally["rows"]:
                raise InputError(f"{log.name} has no rows.")
            if log.first_position(tally) == first:
                break
        log.finish(columns, tally)
        return [note for note in notes if not isinstance(note, Counter)]


def _on(log: Log, table: Table) -> Log:
    other = copy.copy(log)
    other.table, other.scan = table, scan_here  # A session cannot travel to executors.
    return other


def _rows(log: Log, columns: Sequence[str], table: Table) -> Iterator[Any]:
    tally: Counter[Any] = Counter()
    for batch in _on(log, table).rows(columns, tally):
        numbered = "request" not in log.columns and batch["request"].dtype.is_integer()
        yield (
            batch.with_columns(pl.col("request") + (partition_number() << 32))
            if numbered
            else batch
        )
    yield tally


def _pages(
    log: Log,
    columns: Sequence[str],
    first: int,
    work: Callable[[Pages], pl.DataFrame],
    frames: list[pl.DataFrame],
) -> Iterator[Any]:
    (frame,), tally = frames, Counter[Any]()
    shown = log.layout.shown(frame.columns)
    if (
        "position" in frame.columns
        and frame.select((shown & (pl.col("position") < first)).any()).item()
    ):
        return
    if len((pages := log.pages(frame, columns, first, tally)).rows):
        yield work(pages)
    yield tally

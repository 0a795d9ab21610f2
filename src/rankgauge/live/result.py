"""The run that a search makes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, counted, settings
from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding
from rankgauge.base.table_results import TableResult
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.tables.no_results import NO_RESULTS
from rankgauge.inputs.tables.schemas import ITEMS
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.tables.writing import write_table
from rankgauge.live.answers import Answer

_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
_PREVIEW = 5


@dataclass(frozen=True, repr=False)
class SearchRun(TableResult):
    """A run from a live engine, which goes wherever a run does.

    ``table`` has ``query``, ``item`` and ``rank``, and ``title`` if titles were fetched. If the
    engine gave scores, ``engine_score`` has them, and ``score`` the same with just the changes
    that make it follow the engine's order. ``per_query`` has each query's number of ``results``
    and ``latency_ms``, and ``latency_ms`` has their percentiles.
    """

    table: pl.DataFrame
    per_query: pl.DataFrame
    method: Mapping[str, Any]
    findings: Sequence[Finding]

    @property
    def latency_ms(self) -> dict[str, float]:
        times = np.percentile(self.per_query["latency_ms"].to_numpy(), [*_PERCENTILES.values()])
        return dict(zip(_PERCENTILES, times.tolist(), strict=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write CSV, TSV or Parquet. A query with no results gets a row marked ``no_results``."""
        write_table(self.stored(), path)

    def stored(self) -> pl.DataFrame:
        """The table, and a marked row for each query that found nothing."""
        empty = self.per_query.filter(results=0).select("query", pl.lit(True).alias(NO_RESULTS))
        return pl.concat([self.table, empty], how="diagonal") if len(empty) else self.table

    def content(self) -> dict[str, Any]:
        counts = {"queries": len(self.per_query), "results": len(self)}
        return counts | {"latency_ms": self.latency_ms, "run": self.table.to_dicts()}

    def summary(self) -> str:
        return f"{counted(len(self), 'result')} for {counted(len(self.per_query), 'query')}"

    def blocks(self) -> list[Block]:
        columns = [name for name in ("query", "item", "title", "rank") if name in self.table]
        first = zip(*(self.table[name].head(_PREVIEW) for name in columns), strict=True)
        rows = [["" if cell is None else str(cell)[:60] for cell in row] for row in first]
        times = [f"{ms:,.1f}" for ms in self.latency_ms.values()]
        latency = Grid([*_PERCENTILES], [times], "Latency of a query, in ms:")
        return [self._preview(columns, rows), latency]

    def method_line(self) -> str:
        return settings({k: v for k, v in self.method.items() if k not in ("request", "version")})

    def _tables(self) -> dict[str, Any]:
        return {"run": self.table, "per_query": self.per_query}

    def _chart(self) -> Chart:
        return Chart("Latency in ms", [Point(*entry) for entry in self.latency_ms.items()], ",.1f")


def titles(runs: Sequence[SearchRun], name: str) -> Table:
    rows = pl.concat(run.table["item", "title"] for run in runs).drop_nulls()
    first = rows.unique("item", keep="first", maintain_order=True)
    return open_keyed(first, ITEMS, Reading(), name)


def tables_of(answers: Mapping[Any, Answer]) -> tuple[pl.DataFrame, pl.DataFrame, list[Any]]:
    """The run, a row for each query, and the queries whose scores do not follow their order."""
    ids, counts = pl.Series([*answers]), [len(answer.hits) for answer in answers.values()]
    times = [1000.0 * answer.seconds for answer in answers.values()]
    hits = [hit for answer in answers.values() for hit in answer.hits]
    table = pl.DataFrame(
        {
            "query": ids.gather(np.repeat(np.arange(len(ids)), counts)),
            "item": pl.Series([hit.item for hit in hits], dtype=pl.String),
            "rank": np.concatenate([np.arange(1, count + 1) for count in counts]),
        }
    )
    given, unordered = pl.Series([hit.score for hit in hits], dtype=pl.Float64), []
    if given.null_count() < len(given):
        scores = np.split(given.to_numpy(), np.cumsum(counts)[:-1])
        for at, (query, own) in enumerate(zip(answers, scores, strict=True)):
            if (np.abs(own) < 1e38).all() and (np.diff(own) <= 0).all():
                scores[at] = _untied(own)
            else:
                scores[at] = np.arange(len(own), 0.0, -1)
                unordered.append(query)
        table = table.with_columns(score=np.concatenate(scores), engine_score=given)
    if (titles := pl.Series([hit.title for hit in hits], dtype=pl.String)).null_count() < len(hits):
        table = table.with_columns(title=titles)
    return table, pl.DataFrame({"query": ids, "results": counts, "latency_ms": times}), unordered


def _untied(scores: Array) -> Array:
    """Falling scores with each tie lowered by the least that trec_eval's 32 bits can tell."""
    short = scores.astype(np.float32)
    for at in range(1, len(short)) if (np.diff(short) == 0).any() else ():
        if short[at] >= short[at - 1]:
            short[at] = np.nextafter(short[at - 1], np.float32(-np.inf))
    return np.where(short == scores.astype(np.float32), scores, short)

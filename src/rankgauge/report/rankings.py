"""The rankings of the explorer's queries, as the plain data that ``rankings.js`` reads.

Each table is held by column. The rows of run ``r`` and query ``q`` start at
``starts[r * queries + q]``, and an item is an index into ``ids`` and ``texts``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, starts_of
from rankgauge.evaluation.details import SEARCH_DEPTH, Details
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.texts import texts_of
from rankgauge.scoring.checks import missing_queries
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metrics import ndcg

# These bound the page's size. No ranking is cut above position 20.
_MOST_POSITIONS, _LEAST_DEPTH, _MOST_MISSED, _MOST_TIED = 1_500_000, 20, 10, 10
_MOST_CHARACTERS, _TEXT_LENGTHS = 10_000_000, (100, 2000)


@dataclass(frozen=True)
class Texts:
    """Each id's text, or ``None`` if none has any. ``cut`` is the length that some were cut to."""

    values: list[str | None] | None
    cut: int | None = None

    @classmethod
    def of(cls, table: Table | None, ids: pl.Series) -> "Texts":
        if not (found := texts_of(table, ids)):
            return cls(None)
        most = int(np.clip(_MOST_CHARACTERS // len(found), *_TEXT_LENGTHS))
        long = {id: f"{text[:most]}…" for id, text in found.items() if len(text) > most}
        return cls([*map((found | long).get, ids)], most if long else None)


@dataclass(frozen=True)
class Rankings:
    """``counts`` has the missed and unjudged items by run and query. ``depth`` may be ``"k"``."""

    data: dict[str, Any]
    counts: dict[str, list[list[int]]]
    depth: int | str
    texts: Texts


def rankings_of(details: Details, runs: Sequence[str], ids: pl.Series, metric: Metric) -> Rankings:
    most = max(_LEAST_DEPTH, _MOST_POSITIONS // (len(ids) * (len(runs) + 1)))
    cutoff = metric.cutoff or SEARCH_DEPTH
    depth = cutoff if isinstance(cutoff, str) else min(cutoff, most)
    most = most if isinstance(depth, str) else depth
    search = SEARCH_DEPTH if isinstance(depth, str) else max(depth, SEARCH_DEPTH)
    found = details.positions(ids, replace(metric, definition=ndcg, cutoff=depth), search)
    run, query = pl.col("run").cast(pl.Enum(runs)), pl.col("query").cast(pl.Enum(ids))
    index = run.to_physical().cast(pl.Int64) * len(ids) + query.to_physical()
    queries, ranked, ideal, missed = (
        table.with_columns(pl.col("^item$").cast(pl.String), list=index) for table in found
    )
    own_ideals = details.plan.options.of_metric(metric).ideal in ("retrieved", "length")

    def count(rows: pl.DataFrame) -> Array:
        return np.bincount(rows["list"], minlength=len(runs) * len(ids))

    def first(rows: pl.DataFrame, size: int) -> pl.DataFrame:
        kept = rows.filter(pl.int_range(pl.len()).over("list") < size)
        return kept.sort("list", maintain_order=True)

    counts = {"missed": count(missed), "unjudged": count(ranked.filter(note="unjudged"))}
    # What the first run showed and this one lost says most about a change.
    lost_first = missed.sort(~(pl.col("before") <= most).fill_null(False), maintain_order=True)
    # A tie that crosses the cutoff earns from all its items, so those with a grade above 0 follow.
    beyond = ranked.filter(pl.int_range(pl.len()).over("list") >= most, pl.col("position") <= most)
    tied = beyond.filter(pl.col("grade") > 0).sort("grade", descending=True, maintain_order=True)
    shown = pl.concat([first(ranked, most), first(tied, _MOST_TIED)])
    tables = {
        "ranked": shown.sort("list", maintain_order=True).select(
            "list", "item", "grade", "position", "last", "before", repeat=pl.col("note") == "repeat"
        ),
        "missed": first(lost_first, _MOST_MISSED).select(
            "list", "item", "grade", "position", "before"
        ),
        "ideal": first(ideal if own_ideals else ideal.filter(run=runs[0]), most).select(
            "list", "item", "grade"
        ),
    }
    items = pl.concat([rows["item"] for rows in tables.values()]).unique(maintain_order=True)
    lacking = queries.filter(pl.col("checks").list.contains(missing_queries.code))
    texts = Texts.of(details.items, items)
    data = {
        "queries": len(ids),
        "ids": items.to_list(),
        "texts": texts.values,
        "absent": [own.nonzero()[0].tolist() for own in count(lacking).reshape(len(runs), -1)],
        "own_ideals": own_ideals,
        "depth": most,
        # A live engine's ranking goes on past what was fetched.
        "searched": min([search, *(s.method["k"] for s in details.searches.values())]),
        **{name: _columns(rows, count(rows), items) for name, rows in tables.items()},
    }
    by_run = {name: own.reshape(len(runs), -1).tolist() for name, own in counts.items()}
    return Rankings(data, by_run, depth, texts)


def _columns(rows: pl.DataFrame, counts: Array, items: pl.Series) -> dict[str, list[Any]]:
    """To be short in JSON, a position that is unknown is 0, and whole grades are integers."""
    grades = rows["grade"].round_sig_figs(4)
    whole = ((grades % 1 == 0) & (grades.abs() < 2**53)).all()
    columns = rows.select(
        pl.exclude("list", "item", "grade").cast(pl.Int64).fill_null(0),
        pl.col("item").cast(pl.Enum(items)).to_physical(),
        grades.cast(pl.Int64) if whole else grades,
    )
    return columns.to_dict(as_series=False) | {"starts": starts_of(counts).tolist()}

"""The page of a diff. Its explorer shows each query's two rankings, and how the items moved."""

from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.ragged import starts_of
from rankgauge.evaluation.details import SEARCH_DEPTH
from rankgauge.report import charts
from rankgauge.report.explorer import ASSETS, MOST_QUERIES, Explorer, described, kept
from rankgauge.report.page import render
from rankgauge.report.queries import DECIMALS
from rankgauge.report.rankings import Texts
from rankgauge.runs.diff import Diff

_EDGES = np.linspace(0, 1, 21).round(DECIMALS)
_MOST_SHOWN = 50  # items of one ranking


def page(result: Diff, command: str | None) -> str:
    values = result.per_query["rbo"].to_numpy().round(DECIMALS)
    shares = charts.Series("rbo", (np.histogram(values, _EDGES)[0] / len(values)).tolist())
    return render(
        "diff.html",
        assets=(*ASSETS[:-1], "moves.js", ASSETS[-1]),
        title=" and ".join(result.rankings),
        result=result,
        command=command,
        spread=charts.histogram(_EDGES.tolist(), [shares], "rbo", "share of queries"),
        explorer=_explorer(result),
    )


def _explorer(result: Diff) -> Explorer:
    total, (a, b) = len(result.per_query), result.rankings
    table = result.per_query[kept(np.arange(total))]
    ids, depth = table["query"].cast(pl.String), min(max(result.method["k"], 10), _MOST_SHOWN)
    texts, (moves, titles) = Texts.of(result.queries_table, ids), _moves(result, ids, depth)
    data = {
        "runs": ["rbo"],
        "run": 0,
        "metrics": [*result.estimates],
        "directions": [1, 1],
        "ids": ids.to_list(),
        "texts": texts.values,
        "values": [[table[name].round(DECIMALS).to_list()] for name in result.estimates],
        "weights": None,
        "segments": [],
        "edges": _EDGES.tolist(),
        "counts": {
            f"results in {a}": [table["results_a"].to_list()],
            f"results in {b}": [table["results_b"].to_list()],
        },
        "legend": f'The top {depth}. "New" and "gone" mean not among the other run\'s first '
        f"{SEARCH_DEPTH}. Click long text to open it.",
    }
    scope = f"{'All ' * (total > 1)}{counted(total, 'query')}, the most changed first."
    if total > MOST_QUERIES:
        scope = (
            f"{MOST_QUERIES:,} of the {total:,} queries: the {MOST_QUERIES // 2:,} that changed "
            "most, and a random sample of the rest. --per-query writes them all."
        )
    held = ["query ids", *described(result.queries_table, texts, "query text"), "item ids"]
    held += described(result.items_table, titles, "item text")
    return Explorer(data, moves, scope, f"Of your data, this file holds: {'; '.join(held)}.")


def _moves(result: Diff, ids: pl.Series, depth: int) -> tuple[dict[str, Any], Texts]:
    """Each run's leading rows by column, with each item's position in the ``other`` run, or 0."""
    query = pl.col("query").cast(pl.String).cast(pl.Enum(ids), strict=False).to_physical()
    position = pl.col("first") + 1
    a, b = (
        rows.filter(position <= SEARCH_DEPTH)
        .select(query, pl.col("item").cast(pl.String), position=position, size="size")
        .drop_nulls("query")
        for rows in result.rankings.values()
    )
    sides = [
        own.filter(pl.col("position") <= depth)
        .sort("query", "position", "item")
        .filter(pl.int_range(pl.len()).over("query") < depth)
        .join(other.select("query", "item", other="position"), ["query", "item"], "left")
        .sort("query", "position", "item")
        for own, other in ((a, b), (b, a))
    ]
    items = pl.concat([side["item"] for side in sides]).unique(maintain_order=True)
    titles, item = Texts.of(result.items_table, items), pl.col("item").cast(pl.Enum(items))
    runs = [
        side.select(item.to_physical(), "position", "size", pl.col("other").fill_null(0)).to_dict(
            as_series=False
        )
        | {"name": name, "starts": starts_of(np.bincount(side["query"], None, len(ids))).tolist()}
        for name, side in zip(result.rankings, sides, strict=True)
    ]
    return {"ids": items.to_list(), "texts": titles.values, "runs": runs}, titles

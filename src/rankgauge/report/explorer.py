"""The queries that a page holds, as the plain data that ``explorer.js`` reads."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.ragged import Array
from rankgauge.evaluation.details import Details
from rankgauge.evaluation.model_labelled import MODEL_TRUTH
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.texts import text_column
from rankgauge.report.figures import Figures
from rankgauge.report.queries import DECIMALS, Queries
from rankgauge.report.rankings import Rankings, Texts, rankings_of

MOST_QUERIES = 10_000
ASSETS = ("explorer.css", "vendor/preact.min.js", "vendor/htm.min.js", "rankings.js", "explorer.js")


@dataclass(frozen=True)
class Explorer:
    """``scope`` says which queries the page holds, and ``holds`` which of the user's columns."""

    data: dict[str, Any]
    rankings: dict[str, Any] | None
    scope: str
    holds: str


def explorer_of(
    queries: Queries, details: Details | None, figures: Figures | None, run: str
) -> Explorer | None:
    """``run`` is the one that the page opens on. ``None`` if no query has a value."""
    if not len(every := queries.by_interest(figures)):
        return None
    ids, weights = queries.ids(rows := kept(every)), queries.weights
    table = details.queries if details else None
    texts, segments = Texts.of(table, ids), queries.segments()
    rankings = None
    if details and details.has_truth:
        rankings = rankings_of(details, queries.runs, ids, queries.metric)

    def listed(values: Array) -> list[float | None]:
        return pl.Series(values[rows], nan_to_null=True).to_list()

    data = {
        "runs": queries.runs,
        "run": queries.runs.index(run),
        "metrics": [metric.name for metric in queries.values],
        "directions": [metric.definition.direction for metric in queries.values],
        "ids": ids.to_list(),
        "texts": texts.values,
        "values": [
            [listed(own.round(DECIMALS)) for own in runs] for runs in queries.values.values()
        ],
        "weights": None if weights is None else listed(weights),
        "segments": [
            {"by": by, "values": labels, "codes": codes[rows].tolist()}
            for by, (labels, codes) in segments.items()
        ],
        "edges": queries.edges.tolist(),
        "counts": rankings.counts if rankings else {},
        "legend": _legend(queries, rankings),
    }
    held = ["query ids", *described(table, texts, "query text")]
    held += [f"the segment column {by!r}" for by in segments]
    held += [f"the weight column {queries.first.method.get('weight')!r}"] * (weights is not None)
    if details and rankings:
        held += ["item ids and grades", *described(details.items, rankings.texts, "item text")]
    holds = f"Of your data, this file holds: {'; '.join(held)}."
    return Explorer(data, rankings.data if rankings else None, _scope(queries, len(every)), holds)


def kept(rows: Array) -> Array:
    """All the rows, or the first half of the limit and a random sample of the rest."""
    if len(rows) <= MOST_QUERIES:
        return rows
    half = MOST_QUERIES // 2
    sample = np.random.default_rng(0).choice(len(rows) - half, half, replace=False)
    return np.concatenate([rows[:half], rows[half + np.sort(sample)]])


def _scope(queries: Queries, total: int) -> str:
    comparing, half = len(queries.runs) > 1, MOST_QUERIES // 2
    order = "the largest losses first" if comparing else "those with most to gain first"
    if total <= MOST_QUERIES:
        if MODEL_TRUTH in queries.first.method:
            return f"The {counted(total, 'query')} that people judged, by their grades, {order}."
        return f"{'All ' * (total > 1)}{counted(total, 'query')}, {order}."
    chosen = "largest changes" if comparing else "most to gain"
    return (
        f"{MOST_QUERIES:,} of the {total:,} queries: the {half:,} with the {chosen}, and a random "
        "sample of the rest. The charts and tests use them all, and --per-query writes them all."
    )


def described(table: Table | None, texts: Texts, what: str) -> list[str]:
    if table is None or texts.values is None:
        return []
    cut = f", cut to {texts.cut:,} characters" if texts.cut else ""
    return [f"{what} (the column {text_column(table)!r} of {table.name}{cut})"]


def _legend(queries: Queries, rankings: Rankings | None) -> str:
    if rankings is None:
        return "The rankings are not kept in this result."
    legend = f"The top {rankings.depth}"
    if rankings.depth != queries.metric.cutoff:
        legend += f" only, though {queries.metric.name} may read further"
    legend += ". Each item shows its grade. ? is unjudged and earns nothing, as does a repeat. "
    if len(queries.runs) > 1:
        legend += (
            f'Moves are from {queries.runs[0]}; "new" means not among its first '
            f"{rankings.data['searched']}. "
        )
    return legend + "Click long text to open it."

"""Further figures of an offline report. They take another pass, so only a page asks for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from rankgauge.base.kernels import Array
from rankgauge.offline.audit import BAND_NAMES, chance_plan, lead_ndcg
from rankgauge.offline.compare_pairs import Pairs
from rankgauge.offline.evaluation import Evaluation
from rankgauge.offline.explain import explain_queries
from rankgauge.offline.options import Auditing
from rankgauge.report import charts
from rankgauge.scoring.metrics import parse_metrics

MOST_ROWS = 60  # of a table or chart; the JSON has the rest
MOST_QUERIES = 30
_CUTOFFS, _POSITIONS = (1, 2, 3, 5, 10, 15, 20), 10


@dataclass(frozen=True)
class Looks:
    """nDCG by cutoff and by query, for each run and for the first run's results shuffled."""

    metric: str
    chance: float
    curve: charts.Chart
    spread: charts.Chart


def look_again(results: Mapping[str, Evaluation]) -> Looks | None:
    """``None`` for results that no longer have their inputs."""
    first = next(iter(results.values()))
    runs = [result.run for result in results.values() if result.run]
    if (evaluator := first.evaluator) is None:
        return None
    lead = lead_ndcg(evaluator.plan)
    cutoffs = sorted({*_CUTOFFS, lead.cutoff if isinstance(lead.cutoff, int) else 1})
    names = [f"ndcg@{k}" for k in cutoffs]
    plan = replace(evaluator.plan, metrics=parse_metrics([lead.name, *names]))
    own, shuffled = evaluator.tallies(runs, [plan, chance_plan(plan)])
    tallies = dict(zip(results, own, strict=True))
    pairs = Pairs(tallies, [lead.name, *names], evaluator.facts.grouping)

    def chance(name: str) -> float:
        return pairs.mean(pairs.baseline, shuffled[0].values[name])

    curves = [
        charts.Series(run, [pairs.breakdown.overall(pairs.values[n][run]).mean for n in names])
        for run in results
    ]
    curves.append(charts.Series("chance", [*map(chance, names)], tone="unsure", dashed=True))
    level, edges = chance(lead.name), np.linspace(0, 1, 21)
    lows = [band.low for band in first.audit.bands] if first.audit else [*Auditing().bands, 0]
    spread = charts.histogram(
        edges.tolist(),
        [charts.Series(run, shares(v, edges)) for run, v in pairs.values[lead.name].items()],
        lead.name,
        "share of queries",
        {"chance": level},
        dict(zip(BAND_NAMES, lows, strict=True)),
    )
    return Looks(lead.name, level, charts.lines(cutoffs, curves, "k", "nDCG@k"), spread)


def shares(values: Array, edges: Array) -> list[float]:
    """The share of the values in each bin. NaN is no value."""
    known = values[~np.isnan(values)].clip(edges[0], edges[-1])
    return [count / max(len(known), 1) for count in np.histogram(known, edges)[0].tolist()]


def rankings(
    results: Mapping[str, Evaluation], queries: Sequence[Any]
) -> dict[Any, dict[str, Any]]:
    """For each query, the top of each run's ranking and of the ideal, position by position."""
    found = []
    for result in results.values():
        if result.evaluator is None or result.run is None or not queries:
            return {}
        found.append(explain_queries(result.evaluator, result.run, queries, _POSITIONS))
    tables = {}
    for query, explained in zip(queries, zip(*found, strict=True), strict=True):
        columns = [*(each.ranking for each in explained), explained[0].ideal]
        best = max((row["gain"] for column in columns for row in column), default=0) or 1
        rows = [*zip_longest(*(column[:_POSITIONS] for column in columns))]
        tables[query] = {"header": [*results, "ideal"], "rows": rows, "best": best}
    return tables

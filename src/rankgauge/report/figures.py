"""Further figures of an offline report. They take another pass, so only a page asks for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.evaluation.audit import BAND_NAMES, chance_plan, lead_ndcg
from rankgauge.evaluation.comparing.compare import coverage_plan
from rankgauge.evaluation.comparing.pairs import Pairs
from rankgauge.evaluation.explain import explain_queries
from rankgauge.evaluation.options import Auditing
from rankgauge.evaluation.result import Evaluation
from rankgauge.report import charts
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metrics import ndcg

MOST_ROWS = 60  # of a table or chart; the JSON has the rest
MOST_QUERIES = 30
_CUTOFFS, _POSITIONS = (1, 2, 3, 5, 10, 15, 20), 10


@dataclass(frozen=True)
class Figures:
    """nDCG by cutoff and by query, for each run and for the first run's results shuffled.

    ``mean`` and ``judged``, the judged share of the top results, are the first run's.
    """

    metric: str
    mean: float
    judged: float
    chance: float
    curve: charts.Chart
    spread: charts.Chart


def look_again(results: Mapping[str, Evaluation]) -> Figures | None:
    """``None`` for results that no longer have their inputs."""
    first = next(iter(results.values()))
    runs = [result.run for result in results.values() if result.run]
    if (evaluator := first.evaluator) is None:
        return None
    lead = lead_ndcg(evaluator.plan)
    cutoffs = sorted({*_CUTOFFS, lead.cutoff if isinstance(lead.cutoff, int) else 1})
    names = [*map(ndcg.at, cutoffs)]
    plan = evaluator.plan.measuring(*dict.fromkeys([lead, *names]))
    own, shuffled, judged = evaluator.tallies(runs, [plan, chance_plan(plan), coverage_plan(plan)])
    tallies = dict(zip(results, own, strict=True))
    pairs = Pairs(tallies, plan.metrics, evaluator.facts.grouping)

    def chance(name: Metric) -> float:
        return pairs.mean(pairs.baseline, shuffled[0].values[name])

    curves = [
        charts.Series(run, [pairs.breakdown.overall(pairs.values[n][run]).mean for n in names])
        for run in results
    ]
    curves.append(charts.Series("chance", [*map(chance, names)], tone="unsure", dashed=True))
    # With a shared ideal, a few queries can score far above 1. The last bin takes them in.
    top = max(1.0, *(np.nanquantile(v, 0.99) for v in pairs.values[lead].values()))
    level, edges = chance(lead), np.linspace(0, np.ceil(top), 21)
    spread = charts.histogram(
        edges.tolist(),
        [charts.Series(run, shares(v, edges)) for run, v in pairs.values[lead].items()],
        lead.name,
        "share of queries",
        {"chance": level},
        bands(first),
    )
    mean = pairs.mean(pairs.baseline, own[0].values[lead])
    share = pairs.mean(pairs.baseline, next(iter(judged[0].values.values())))
    curve = charts.lines(cutoffs, curves, "k", "nDCG@k")
    return Figures(lead.name, mean, share, level, curve, spread)


def bands(result: Evaluation) -> dict[str, float]:
    """Each quality band's lowest nDCG, the best band first; none where they do not apply."""
    if not result.has_bands:
        return {}
    lows = [band.low for band in result.audit.bands] if result.audit else [*Auditing().bands, 0]
    return dict(zip(BAND_NAMES, lows, strict=True))


def shares(values: Array, edges: Array) -> list[float]:
    """The share of the values in each bin. NaN is no value."""
    known = values[~np.isnan(values)].clip(edges[0], edges[-1])
    return [count / max(len(known), 1) for count in np.histogram(known, edges)[0].tolist()]


def rankings(
    results: Mapping[str, Evaluation], queries: Sequence[Any]
) -> dict[tuple[str, Any], dict[str, Any]]:
    """By run and query, the top of its ranking beside the first run's and the ideal."""
    (baseline, first), *_ = results.items()
    if (evaluator := first.evaluator) is None or not queries:
        return {}
    runs = [result.run for result in results.values() if result.run]
    found = explain_queries(evaluator, runs, queries, lead_ndcg(evaluator.plan).cutoff)
    tables = {}
    for query, explained in zip(queries, found, strict=True):
        for run, own in zip(results, explained, strict=True):
            shown = {baseline: explained[0].ranking, run: own.ranking}
            columns = [column[:_POSITIONS] for column in (*shown.values(), own.ideal)]
            best = max((row["gain"] for column in columns for row in column), default=0) or 1
            rows = [*zip_longest(*columns)]
            tables[run, query] = {"header": [*shown, "ideal"], "rows": rows, "best": best}
    return tables

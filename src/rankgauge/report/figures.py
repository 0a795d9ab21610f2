"""Further figures of an offline report. They take another pass, so only a page asks for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product, zip_longest
from typing import Any

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.engines.options import refuse_on_spark
from rankgauge.evaluation.audit import BAND_NAMES
from rankgauge.evaluation.comparing.pairs import Column, Kind, Pairs
from rankgauge.evaluation.details import Details, chance_plan, judged_plan
from rankgauge.evaluation.options import Auditing
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.result import Evaluation
from rankgauge.report import charts
from rankgauge.scoring.definitions import Metric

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


def details_of(results: Mapping[str, Evaluation]) -> Details | None:
    """``None`` for results that have no truth, or no longer have their inputs."""
    first = next(iter(results.values()))
    refuse_on_spark(html=first.rows.kept is None)
    details = first.details([result.run for result in results.values()])
    return details if details and details.has_truth else None


def ndcg_figures(details: Details, results: Mapping[str, Evaluation]) -> Figures:
    lead, baseline = details.lead, next(iter(results))
    cutoffs = sorted({*_CUTOFFS, lead.cutoff if isinstance(lead.cutoff, int) else 1})
    names = [replace(lead, cutoff=k) for k in cutoffs]
    plan = details.plan.measuring(*dict.fromkeys([lead, *names]))
    plans = [plan, chance_plan(plan), judged_plan(plan)]

    def pair(partition: Partition) -> list[PerQuery]:
        own, shuffled, judged = partition.measure(plans)
        pairs = Pairs(dict(zip(results, own, strict=True)), plan.metrics)
        pairs.add(Kind.CHANCE, baseline, shuffled[0])
        pairs.add(Kind.JUDGED, baseline, judged[0])
        return [pairs.table]

    ((breakdown, table),) = details.measure(plans, pair)
    values = {run: table.values[Column(Kind.VALUE, lead, run)] for run in results}

    def mean(metric: Metric, kind: Kind = Kind.VALUE, run: str = baseline) -> float:
        return breakdown.estimate(Column(kind, metric, run)).mean

    curves = [charts.Series(run, [mean(n, run=run) for n in names]) for run in results]
    curves.append(
        charts.Series("chance", [mean(n, Kind.CHANCE) for n in names], tone="unsure", dashed=True)
    )
    # With a shared ideal, a few queries can score far above 1. The last bin takes them in.
    top = max(1.0, *(np.nanquantile(v, 0.99) for v in values.values()))
    level, edges = mean(lead, Kind.CHANCE), np.linspace(0, np.ceil(top), 21)
    spread = charts.histogram(
        edges.tolist(),
        [charts.Series(run, shares(v, edges)) for run, v in values.items()],
        lead.name,
        "share of queries",
        {"chance": level},
        bands(results[baseline]),
    )
    share = mean(plans[2].metrics[0], Kind.JUDGED)
    curve = charts.lines(cutoffs, curves, "k", "nDCG@k")
    return Figures(lead.name, mean(lead), share, level, curve, spread)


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
    details: Details | None, runs: Sequence[str], queries: Sequence[Any]
) -> dict[tuple[str, Any], dict[str, Any]]:
    """By run and query, the top of its ranking beside the first run's and the ideal."""
    if details is None or not queries:
        return {}
    found = details.positions(queries, details.lead)
    ranked, ideal = (
        table.group_by("run", "query").head(_POSITIONS).rows_by_key(["run", "query"], named=True)
        for table in (found.ranking, found.ideal)
    )
    tables = {}
    for run, query in product(runs, queries):
        shown = {name: ranked.get((name, str(query)), []) for name in (runs[0], run)}
        columns = [*shown.values(), ideal.get((run, str(query)), [])]
        best = max((row["gain"] for column in columns for row in column), default=0) or 1
        rows = [*zip_longest(*columns)]
        tables[run, query] = {"header": [*shown, "ideal"], "rows": rows, "best": best}
    return tables

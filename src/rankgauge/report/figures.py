"""Further figures of an offline report. They take another pass, so only a page asks for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rankgauge.evaluation.audit import BAND_NAMES, WELL_JUDGED
from rankgauge.evaluation.chance import catalogue_chance, has_chance
from rankgauge.evaluation.comparing.pairs import Column, Kind, Pairs
from rankgauge.evaluation.details import Details, chance_plan, judged_plan
from rankgauge.evaluation.options import Auditing
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.result import Evaluation
from rankgauge.report import charts
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metrics import dcg, idcg
from rankgauge.scoring.plan import Plan

MOST_ROWS = 60  # of a table or chart; the JSON has the rest
HARD_TASK = 3  # A score this many times that of its own results shuffled is one of a hard task.
_CUTOFFS = (1, 2, 3, 5, 10, 15, 20)
_CATALOGUE, _IDEAL = "catalogue", "ideal"  # further kinds of paired columns


@dataclass(frozen=True)
class Figures:
    """What one metric's mean is to be read against. All but the ``curve`` is of the first run.

    Attributes:
        judged: The judged share of the top results.
        shuffled: The mean with the same results in random order; NaN if it has no exact value.
        order_matters: Whether that changes any query's value.
        chance: The mean of random picks from a ``catalogue`` of that many items, or, where that
            is 0, the same as ``shuffled``.
        shortfall: Each ``query`` with the ``gain`` by which its DCG falls short of the ideal.
    """

    judged: float
    shuffled: float
    order_matters: bool
    chance: float
    catalogue: int
    curve: charts.Chart | None
    shortfall: pl.DataFrame


def figures_of(details: Details | None, runs: Sequence[str], metric: Metric) -> Figures | None:
    """``None`` where the inputs are gone, or the metric reads no judgments."""
    if not (details and details.has_truth and metric.definition.needs_truth):
        return None
    baseline, own = runs[0], [metric.cutoff] if isinstance(metric.cutoff, int) else []
    cutoffs = sorted({*_CUTOFFS, *own}) if metric.definition.takes_cutoff else []
    along = {k: replace(metric, cutoff=k) for k in cutoffs}
    plan = details.plan.measuring(*dict.fromkeys([metric, *along.values()]))
    sums = [replace(metric, definition=each) for each in (dcg, idcg)]
    plans: dict[Kind | str, Plan] = {Kind.JUDGED: judged_plan(plan)}
    plans[_IDEAL] = plan.measuring(*sums).but(ideal="judged")
    plans |= {Kind.CHANCE: chance_plan(plan)} if has_chance(plan) else {}
    catalogue = details.catalogue() if has_chance(plan) else None
    depths, listed = dict.fromkeys(runs, 0), list[bool]()

    def pair(partition: Partition) -> list[PerQuery]:
        tables, *others = partition.measure([plan, *plans.values()])
        pairs = Pairs(dict(zip(runs, tables, strict=True)), plan.metrics)
        for kind, (first, *_) in zip(plans, others, strict=True):
            pairs.add(kind, baseline, first.values)
        job, _ = partition.job(plan)
        for run, pairing in zip(runs, job.pairings, strict=True):
            depths[run] = max(depths[run], int(pairing.lengths.max(initial=0)))
        if catalogue is not None:
            random = catalogue_chance(partition, job, plan, catalogue)
            listed.append(random is not None)
            pairs.add(
                _CATALOGUE, baseline, {m: (random or tables[0]).values[m] for m in plan.metrics}
            )
        return [pairs.table]

    ((breakdown, table),) = details.measure([plan, *plans.values()], pair)
    size = len(catalogue) if catalogue is not None and all(listed) else 0
    chance = _CATALOGUE if size else Kind.CHANCE

    def mean(kind: Kind | str, metric: Metric, run: str = baseline) -> float:
        key = Column(kind, metric, run)
        return breakdown.estimate(key).mean if key in table.values else math.nan

    def line(kind: Kind | str, run: str) -> list[float | None]:
        """The means by cutoff, down to the end of the run's longest ranking."""
        return [mean(kind, along[k], run) if k <= depths[run] else None for k in drawn]

    drawn = [k for k in cutoffs if k <= max(depths.values())]
    series = [charts.Series(run, line(Kind.VALUE, run)) for run in runs]
    if Kind.CHANCE in plans:
        series.append(charts.Series("chance", line(chance, baseline), tone="unsure", dashed=True))
    earned, ideal = (table.values[Column(_IDEAL, each, baseline)] for each in sums)
    values = table.values[Column(Kind.VALUE, metric, baseline)]
    shuffled = table.values.get(Column(Kind.CHANCE, metric, baseline), values)
    return Figures(
        judged=mean(Kind.JUDGED, plans[Kind.JUDGED].metrics[0]),
        shuffled=mean(Kind.CHANCE, metric),
        order_matters=not np.allclose(values, shuffled, equal_nan=True),
        chance=mean(chance, metric),
        catalogue=size,
        curve=charts.lines(drawn, series, "k", replace(metric, cutoff="k").name)
        if len(drawn) > 1
        else None,
        shortfall=pl.DataFrame({"query": table.queries, "gain": ideal - earned}),
    )


def bands(result: Evaluation, metric: Metric, figures: Figures | None) -> dict[str, float]:
    """Each quality band's lowest nDCG, the best band first; none where they would mislead.

    The usual bands suit the ordering of results that are mostly judged. Where most are not, or
    where finding the few relevant items is the hard part, a good ranker scores far below them.
    """
    if not (result.has_bands and metric.definition.normalised):
        return {}
    usual, mean = [*Auditing().bands, 0], result[metric.name]
    lows = [band.low for band in result.audit.bands] if result.audit else usual
    suited = figures and figures.judged >= WELL_JUDGED and mean <= HARD_TASK * figures.shuffled
    wanted = suited or lows != usual or mean >= lows[0]
    return dict(zip(BAND_NAMES, lows, strict=True)) if wanted else {}

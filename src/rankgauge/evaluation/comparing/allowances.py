"""What grades from a log leave open in a comparison, beyond the spread between queries.

Items that the log never showed have no grade, though they may be good. And an error in the
examination curve, or in how labels were blended, moves every query the same way.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.evaluation.breakdown import Breakdown, Segment
from rankgauge.evaluation.comparing.pairs import Column, Pairs
from rankgauge.evaluation.partition import Partition
from rankgauge.inputs.keys.grouping import alike
from rankgauge.inputs.scales import CURVE_ERROR, LABEL_GAP, RESCALE_ERROR, SHARED_ERRORS
from rankgauge.scoring.definitions import Metric, Needs
from rankgauge.scoring.gains import discounts
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.metrics import idcg
from rankgauge.scoring.pairing import Pairing
from rankgauge.scoring.plan import Plan
from rankgauge.statistics.paired import ROUNDING, Outcome, t_test

UNSEEN_GAIN, UNSEEN_LOSS = "unseen_gain", "unseen_loss"


def add_columns(pairs: Pairs, partition: Partition, plan: Plan) -> None:
    """Add what each run could gain or lose against the baseline to the paired table.

    Under a shared error's name is the difference with the grades moved by that error. The unseen
    gain and loss are the most that unjudged items could add to a run's lead over the baseline, or
    take from it, if none is better than its query's best judged item.
    """
    columns = pairs.table.values
    for kind in SHARED_ERRORS:
        if (moved := _moved(partition.truth, kind, plan)) is not None:
            ((first, *others),) = replace(partition, truth=moved).measure([plan])
            for metric in first.values.keys() - first.exposure.keys():
                old = pairs.paired(pairs.baseline, first.values[metric])
                for run, own in zip(pairs.runs, others, strict=True):
                    columns[Column(kind, metric, run)] = pairs.paired(run, own.values[metric]) - old
    ((_, *best),) = partition.measure([plan.but(ideal="judged").measuring(idcg.at(1))])
    job, _ = partition.job(plan)
    for metric in plan.metrics:
        definition = metric.definition
        if not definition.linear or (Needs.IDEAL in definition.needs and not definition.normalised):
            continue  # Either it is no sum of gains, or it reads the ideal list alone.
        unit = discounts(plan.options, 1)[0] * (partition.mean_ideals.of(plan, metric) or 1)
        runs = zip(job.pairings, job.cutoffs, strict=True)
        baseline, *unjudged = (_unjudged(pairing, metric, plan, k) for pairing, k in runs)
        for run, table, items in zip(pairs.runs, best, unjudged, strict=True):
            worth = np.nan_to_num(table.values[idcg.at(1)]) / unit
            queries, shifts = _shifts(baseline, items)
            for kind, sign in ((UNSEEN_GAIN, 1), (UNSEEN_LOSS, -1)):
                weight = np.bincount(queries, np.maximum(sign * shifts, 0), len(worth))
                columns[Column(kind, metric, run)] = pairs.paired(run, worth * weight)


def lead(
    breakdown: Breakdown, run: str, segment: Segment | None, kind: str, metric: Metric
) -> float | None:
    """The mean of one of these columns, if the grades called for it."""
    key = Column(kind, metric, run)
    return breakdown.estimate(key, segment).mean if key in breakdown.summary.overall.sums else None


def widen(outcome: Outcome, metric: Metric, lead: Callable[[str, Metric], float | None]) -> Outcome:
    """The outcome, allowing for what is open. ``lead`` gives the mean of a column."""
    estimate = outcome.estimate

    def shift(kind: str) -> float:
        moved = lead(kind, metric)
        return 0.0 if moved is None else moved - estimate.mean

    # Random errors add to the standard error. The verdict must hold at both ends of the others.
    shared = math.hypot(shift(CURVE_ERROR), shift(RESCALE_ERROR))
    gain, loss = (lead(kind, metric.whole) or 0.0 for kind in (UNSEEN_GAIN, UNSEEN_LOSS))
    gain, loss = gain + max(shift(LABEL_GAP), 0), loss + max(-shift(LABEL_GAP), 0)
    if not estimate.degrees or max(shared, gain, loss) <= ROUNDING:
        return outcome
    wider = replace(estimate, error=math.hypot(estimate.error, shared))
    low, high = estimate.mean - loss, estimate.mean + gain
    lowest, highest, nearest = (
        t_test(replace(wider, mean=mean)) for mean in (low, high, min(max(low, 0.0), high))
    )

    def hull(own: tuple[float, float], low: float, high: float) -> tuple[float, float]:
        return float(np.minimum(own[0], low)), float(np.maximum(own[1], high))

    return replace(
        outcome,
        estimate=wider,
        interval=hull(outcome.interval, lowest.interval[0], highest.interval[1]),
        bounds=hull(outcome.bounds, lowest.bounds[0], highest.bounds[1]),
        p_value=max(outcome.p_value, nearest.p_value),
    )


def _moved(truth: Judgments, kind: str, plan: Plan) -> Judgments | None:
    """The truth with its grades moved by the shared error of this kind, if it states one."""
    source = truth.source
    if source.frame is None or source.values is None or kind not in source.frame.columns:
        return None
    grades = source.values + source.column(kind).fill_null(0).to_numpy()
    return Judgments.prepare(replace(source, values=grades), plan.options.combine or "mean")


def _unjudged(pairing: Pairing, metric: Metric, plan: Plan, cutoffs: Array | None) -> pl.DataFrame:
    """A run's unjudged items: the query's index in the truth, and the weight of their position."""
    cutoffs = cutoffs if metric.cutoff == "k" else None
    rows = pairing.unjudged(replace(plan, metrics=(metric,)), cutoffs)
    # Tied items share a rank. They take the positions from there on, in the order of their ids.
    rank = pl.col("rank") + pl.col("item").rank("ordinal").over("index", "rank") - 1
    queries, ranks = rows["index"].to_numpy(), rows.select(rank).to_series().to_numpy().astype(int)
    weights = np.ones(len(ranks))
    if metric.definition.discounted:
        weights = discounts(plan.options, int(ranks.max(initial=1)))[ranks - 1]
    if metric.cutoff is not None:
        weights = weights * (ranks <= (metric.cutoff if cutoffs is None else cutoffs[queries]))
    return pl.DataFrame(
        {"index": pairing.in_truth[queries], "item": rows["item"], "weight": weights}
    )


def _shifts(first: pl.DataFrame, run: pl.DataFrame) -> tuple[Array, Array]:
    """For each item of either, its query's index and how much more weight ``run`` gives it."""
    theirs, ours = alike(first["item"], run["item"])
    both = pl.concat([first.with_columns(theirs, -pl.col("weight")), run.with_columns(ours)])
    sums = both.group_by("index", "item", maintain_order=True).agg(pl.sum("weight"))
    return sums["index"].to_numpy(), sums["weight"].to_numpy()

"""What grades from a log leave open in a comparison, beyond the spread between queries.

Items that the log never showed have no grade, though they may be good. And an error in the
examination curve, or in how labels were blended, moves every query the same way.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.evaluation.part import Part
from rankgauge.evaluation.tally import Tally
from rankgauge.inputs.keys.grouping import alike
from rankgauge.labels.scales import CURVE_ERROR, LABEL_GAP, RESCALE_ERROR, SHARED_ERRORS
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.gains import discounts
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.metrics import cg, idcg
from rankgauge.scoring.pairing import Pairing
from rankgauge.scoring.plan import Plan
from rankgauge.statistics.paired import ROUNDING, Outcome, t_test

UNSEEN_GAIN, UNSEEN_LOSS = "unseen_gain", "unseen_loss"


def column(kind: str, metric: Metric) -> tuple[str, Metric]:
    return kind, metric


def measure(part: Part, plan: Plan) -> list[Tally]:
    """For each run, the ``column`` of each kind and metric.

    Under a shared error's name is the metric with the grades moved by that error. The unseen gain
    and loss are the most that unjudged items could add to a run's lead over the first run, or
    take from it, if none is better than its query's best judged item.
    """
    best = part.tallies(plan.but(ideal="judged").measuring(idcg.at(1)))
    columns: list[dict[Any, Array]] = [{} for _ in part.runs]
    for kind in SHARED_ERRORS:
        if (moved := _moved(part.truth, kind, plan)) is not None:
            for own, tally in zip(columns, replace(part, truth=moved).tallies(plan), strict=True):
                own |= {column(kind, name): values for name, values in tally.values.items()}
    job, _ = part.job(plan)
    for metric in plan.metrics:
        if not metric.definition.linear or metric.definition is idcg:
            continue
        unit = discounts(plan.options, 1)[0] * part.divisor(metric, plan)
        runs = zip(job.pairings, job.cutoffs, strict=True)
        unjudged = [_unjudged(pairing, metric, plan, cutoffs) for pairing, cutoffs in runs]
        for own, tally, items in zip(columns, best, unjudged, strict=True):
            worth = np.nan_to_num(tally.values[idcg.at(1)]) / unit
            places, shifts = _shifts(unjudged[0], items)
            for kind, sign in ((UNSEEN_GAIN, 1), (UNSEEN_LOSS, -1)):
                weight = np.bincount(places, np.maximum(sign * shifts, 0), len(worth))
                own[column(kind, metric)] = worth * weight
    return [
        replace(tally, measured=replace(tally.measured, values=own))
        for tally, own in zip(best, columns, strict=True)
    ]


def widen(outcome: Outcome, metric: Metric, lead: Callable[[Any], float | None]) -> Outcome:
    """The outcome, allowing for what is open. ``lead`` is a column's mean less the first run's."""
    estimate = outcome.estimate

    def shift(kind: str) -> float:
        moved = lead(column(kind, metric))
        return 0.0 if moved is None else moved - estimate.mean

    # Random errors add to the standard error. The verdict must hold at both ends of the others.
    shared = math.hypot(shift(CURVE_ERROR), shift(RESCALE_ERROR))
    gain, loss = (lead(column(kind, metric.whole)) or 0.0 for kind in (UNSEEN_GAIN, UNSEEN_LOSS))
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


def withhold(outcome: Outcome) -> Outcome:
    """The outcome with no interval, bounds or p-value, and so no verdict."""
    unknown, estimate = (math.nan, math.nan), replace(outcome.estimate, error=math.nan)
    return Outcome(estimate, unknown, unknown, math.nan)


def _moved(truth: Judgments, kind: str, plan: Plan) -> Judgments | None:
    """The truth with its grades moved by the shared error of this kind, if it states one."""
    source = truth.source
    if source.frame is None or source.values is None or kind not in source.frame.columns:
        return None
    grades = source.values + source.column(kind).fill_null(0).to_numpy()
    return Judgments.prepare(replace(source, values=grades), plan.options.combine or "mean")


def _unjudged(pairing: Pairing, metric: Metric, plan: Plan, cutoffs: Array | None) -> pl.DataFrame:
    """A run's unjudged items: the query's place in the truth, and the weight of their position."""
    cutoffs = cutoffs if metric.cutoff == "k" else None
    rows = pairing.unjudged(replace(plan, metrics=(metric,)), cutoffs)
    # Tied items share a rank. They take the positions from there on, in the order of their ids.
    rank = pl.col("rank") + pl.col("item").rank("ordinal").over("index", "rank") - 1
    places, ranks = rows["index"].to_numpy(), rows.select(rank).to_series().to_numpy().astype(int)
    weights = np.ones(len(ranks))
    if metric.definition is not cg:
        weights = discounts(plan.options, int(ranks.max(initial=1)))[ranks - 1]
    if metric.cutoff is not None:
        weights = weights * (ranks <= (metric.cutoff if cutoffs is None else cutoffs[places]))
    return pl.DataFrame(
        {"place": pairing.in_truth[places], "item": rows["item"], "weight": weights}
    )


def _shifts(first: pl.DataFrame, run: pl.DataFrame) -> tuple[Array, Array]:
    """For each item of either, its query's place and how much more weight ``run`` gives it."""
    theirs, ours = alike(first["item"], run["item"])
    both = pl.concat([first.with_columns(theirs, -pl.col("weight")), run.with_columns(ours)])
    sums = both.group_by("place", "item", maintain_order=True).agg(pl.sum("weight"))
    return sums["place"].to_numpy(), sums["weight"].to_numpy()

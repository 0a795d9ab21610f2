"""Measures one partition of the queries, on whichever engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, lengths_of, owners
from rankgauge.engines.local.streaming import first_rows
from rankgauge.engines.matrices.pairing import MatrixPairing, Unscored
from rankgauge.evaluation.attributes import Attributes
from rankgauge.evaluation.business.goals import Goals
from rankgauge.evaluation.per_query import TOO_FEW, PerQuery
from rankgauge.evaluation.recommending.matrices import with_queries
from rankgauge.evaluation.shared_ideal import MeanIdeals, ideal_plan
from rankgauge.inputs.keys.grouping import is_among
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.arrays import EXCLUDED_RELEVANT
from rankgauge.scoring.checks import Check
from rankgauge.scoring.items import NO_ITEM_DATA
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.pairing import EXCLUDED, HAS_EXCLUSIONS, Job, Pairing, is_excluded
from rankgauge.scoring.plan import Plan


@dataclass(frozen=True)
class AtDepth(Check):
    """Each depth is its own check, and none is among those that are registered by code."""

    depth: int | str | None = None

    @classmethod
    def of(cls, depth: int | str | None) -> Self:
        return cls(cls.__name__, None, depth=depth)

    def __post_init__(self) -> None:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self.depth,)


class Shortened(AtDepth):
    """``exclude`` took a list that reached this depth below it."""


class Longest(AtDepth):
    """The list has this length, and none in its partition is longer."""


@dataclass(frozen=True)
class Partition:
    """The truth and each run's rows for the same queries.

    ``queries_table`` has their rows of a queries table that is too large to hold whole.
    """

    truth: Judgments
    runs: Sequence[Lists]
    queries_table: Sequence[Lists]
    exclude: Lists | None
    attributes: Attributes
    goals: Goals | None
    highest_grade: float  # of the whole truth
    mean_ideals: MeanIdeals
    n_jobs: int

    def measure(self, plans: Sequence[Plan]) -> list[list[PerQuery]]:
        """For each plan, each run's table, with the queries in the truth's order."""
        plans = [plan.on_scale(self.highest_grade) for plan in plans]
        job, attributes = self.job(plans[0])
        ideals = [*map(ideal_plan, plans)]
        every = [*plans, *filter(None, ideals)]
        goals, found = self.goals, []
        measured = [goals.measure(job, p) for p in every] if goals else job.measure_each(every)
        own_ideals = iter(measured[len(plans) :])
        for plan, ideal, runs in zip(plans, ideals, measured, strict=False):
            if ideal:
                pairs = zip(runs, next(own_ideals), strict=True)
                runs = [self.mean_ideals.applied(plan, *pair) for pair in pairs]
            found.append([*map(self._table, job.pairings, runs, attributes)])
        return found

    def job(self, plan: Plan) -> tuple[Job, list[dict[str, pl.Series]]]:
        """The runs paired with the truth, and the attributes of each pairing's queries."""
        pairings = self._pairings(plan)
        stated = self.attributes.stated([*self.queries_table, self.truth.source, *self.runs])
        attributes = [self.attributes.of(pairing.queries, stated) for pairing in pairings]

        def cutoffs(pairing: Pairing, known: dict[str, pl.Series]) -> Array | None:
            if not plan.own_cutoffs:
                return None
            every = plan.options.unjudged != "skip" or not all(
                metric.definition.needs_truth for metric in plan.metrics
            )
            needed = (pairing.judgment_counts > 0) | every
            return self.attributes.cutoffs(pairing.queries, known, needed)

        job = Job(pairings, [*map(cutoffs, pairings, attributes)], self.n_jobs)
        if self.exclude is not None:
            for run, pairing, own in zip(self.runs, pairings, job.cutoffs, strict=True):
                if not isinstance(run, Unscored):
                    _flag_shortened(pairing, lengths_of(run.starts), plan, own)
        return job, attributes

    def _pairings(self, plan: Plan) -> list[Pairing]:
        truth, exclude = self.truth, self.exclude
        if exclude is not None:
            seen = is_excluded(truth.queries, truth.starts, truth.items, exclude)
            losing, truth = owners(truth.starts)[seen & (truth.grades > 0)], truth.keep(~seen)
        items = self.goals.item_data if self.goals else NO_ITEM_DATA
        pairings = [
            MatrixPairing(truth, run, plan.options, items, exclude)
            if isinstance(run, Unscored)
            else Pairing(truth, run, plan.options, items, exclude)
            for run in with_queries(self.runs, truth.source, exclude)
        ]
        if exclude is not None:
            for pairing in pairings:
                pairing.flags[EXCLUDED_RELEVANT] = np.isin(pairing.in_truth, losing)
                pairing.flags[HAS_EXCLUSIONS] = is_among(pairing.queries, exclude.queries)
        return pairings

    def _table(
        self, pairing: Pairing, measured: Measured, attributes: dict[str, pl.Series]
    ) -> PerQuery:
        grouping = self.attributes.grouping
        if grouping.min_results or grouping.min_judgments:
            few = pairing.lengths < grouping.min_results
            few |= pairing.judgment_counts < grouping.min_judgments
            measured.flag(TOO_FEW, few & measured.counted)
            for values in measured.values.values():
                values[few] = np.nan
        if len(self.runs) > 1 and (longest := int(pairing.lengths.max(initial=0))):
            measured.flag(Longest.of(longest), pairing.lengths == longest)
        table = PerQuery(pairing.queries, measured, attributes, first_rows(self.truth.source))
        order = pairing.truth_order()
        return table if order is None else replace(table.take(order), truth_rows=table.truth_rows)


def _flag_shortened(pairing: Pairing, before: Array, plan: Plan, cutoffs: Array | None) -> None:
    cut = np.unique(pairing.flags[EXCLUDED])
    after, judged = pairing.lengths[cut], pairing.judgment_counts[cut] > 0
    for cutoff in {metric.cutoff for metric in plan.metrics} - {None}:
        k: Any = cutoffs[cut] if cutoff == "k" and cutoffs is not None else cutoff
        every = any(m.cutoff == cutoff and not m.definition.needs_truth for m in plan.metrics)
        short = (after < k) & (before[cut] >= k) & (judged | every)
        pairing.flags[Shortened.of(cutoff)] = cut[short]

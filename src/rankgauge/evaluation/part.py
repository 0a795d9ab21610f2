"""Tallies one share of the queries. Whole inputs, streams and Spark partitions all come here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.evaluation.business.goals import Goals
from rankgauge.evaluation.facts import Facts
from rankgauge.evaluation.shared_ideal import (
    MeanIdeals,
    ideal_plan,
    ideal_plans,
    key_of,
    over_mean_ideal,
)
from rankgauge.evaluation.tally import Tally
from rankgauge.inputs.keys.grouping import overlap
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.checks import Check
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.metrics import idcg
from rankgauge.scoring.pairing import Job, Pairing
from rankgauge.scoring.plan import Plan

TOO_FEW = Check("too_few", "Below the minimum of results or judgments, and left out")
Further = Callable[["Part", Plan], list[Tally]]  # measures something else of each run


@dataclass(frozen=True)
class Part:
    """A truth, prepared once, and each run's rows for the same queries."""

    truth: Judgments
    runs: Sequence[Lists]
    facts: Facts
    goals: Goals | None
    n_jobs: int
    mean_ideals: MeanIdeals = field(default_factory=dict)

    def tallies(self, plan: Plan) -> list[Tally]:
        """One for each run, with queries in the truth's order."""
        return self.all_tallies([plan])[0]

    def all_tallies(
        self, plans: Sequence[Plan], further: Further | None = None
    ) -> list[list[Tally]]:
        """The tallies of each plan, and then what ``further`` makes of the first."""
        job, facts = self.job(plans[0])
        ideals = ideal_plans(plans)
        every = [*plans, *ideals.values()]
        by_plan = (
            [self.goals.measure(job, p) for p in every] if self.goals else job.measure_each(every)
        )
        own_ideals, found = dict(zip(ideals, by_plan[len(plans) :], strict=True)), []
        for plan, runs in zip(plans, by_plan, strict=False):
            if ideal := ideal_plan(plan):
                means, own = self.mean_ideals[key_of(ideal)], own_ideals[key_of(ideal)]
                runs = [over_mean_ideal(*run, means) for run in zip(runs, own, strict=True)]
            found.append(
                [self._tally(*each) for each in zip(job.pairings, runs, facts, strict=True)]
            )
        return found + ([further(self, plans[0])] if further else [])

    def divisor(self, metric: Metric, plan: Plan) -> float:
        """The mean ideal that divides this metric, or 1 if none does."""
        ideal = ideal_plan(plan)
        if ideal is None or not metric.definition.normalised:
            return 1.0
        mean = self.mean_ideals[key_of(ideal)][idcg.at(metric.cutoff)]
        return mean if mean > 0 else 1.0

    def job(self, plan: Plan) -> tuple[Job, list[dict[str, pl.Series]]]:
        """The runs paired with the truth, and the facts about each pairing's queries."""
        attribute = self.goals.catalogue.column if self.goals else None
        pairings = [Pairing(self.truth, run, plan.options, attribute) for run in self.runs]
        stated = self.facts.stated([self.truth.source, *self.runs])
        facts = [self.facts.about(pairing.queries, stated) for pairing in pairings]

        def cutoffs(pairing: Pairing, known: dict[str, pl.Series]) -> Array:
            needed = (pairing.judgment_counts > 0) | (plan.options.unjudged != "skip")
            return self.facts.cutoffs(pairing.queries, known, needed)

        own = [
            cutoffs(*pair) if plan.own_cutoffs else None
            for pair in zip(pairings, facts, strict=True)
        ]
        return Job(pairings, own, self.n_jobs), facts

    def _tally(self, pairing: Pairing, measured: Measured, facts: dict[str, pl.Series]) -> Tally:
        grouping = self.facts.grouping
        if grouping.min_results or grouping.min_judgments:
            few = pairing.lengths < grouping.min_results
            few |= pairing.judgment_counts < grouping.min_judgments
            measured.flag(TOO_FEW, few & measured.counted)
            for values in measured.values.values():
                values[few] = np.nan
        shared, samples = True, None
        if not measured.matched:
            judged, ranked = self.truth.items, pairing.run.grouped_items()
            shared = overlap(ranked, judged)
            if not shared and len(judged) and len(ranked):
                samples = str(judged.min()), str(ranked.min())
        tally = Tally(pairing.queries, measured, facts, samples, shared)
        order = pairing.truth_order()
        return tally if order is None else tally.take(order)

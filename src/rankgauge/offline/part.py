"""Tallies one share of the queries. Whole inputs, streams and Spark partitions all come here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rankgauge.base.kernels import Array
from rankgauge.inputs.grouping import overlap
from rankgauge.inputs.lists import Lists
from rankgauge.offline.facts import Facts
from rankgauge.offline.shared_ideal import MeanIdeals, ideal_plan, key_of, over_mean_ideal
from rankgauge.offline.tally import Tally
from rankgauge.relevance.business.goals import Goals
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.metrics import Metric
from rankgauge.scoring.pairing import Job, Pairing
from rankgauge.scoring.plan import Mark, Measured, Plan, mark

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
        job, facts = self.job(plan)
        measured = self._measure(job, plan)
        if ideal := ideal_plan(plan):
            means, ideals = self.mean_ideals[key_of(ideal)], self._measure(job, ideal)
            measured = [over_mean_ideal(*run, means) for run in zip(measured, ideals, strict=True)]
        return [self._tally(*each) for each in zip(job.pairings, measured, facts, strict=True)]

    def all_tallies(self, plans: Sequence[Plan], further: Further | None) -> list[list[Tally]]:
        """The tallies of each plan, and then what ``further`` makes of the first."""
        return [*map(self.tallies, plans), *([further(self, plans[0])] if further else [])]

    def divisor(self, metric: Metric, plan: Plan) -> float:
        """The mean ideal that divides this metric, or 1 if none does."""
        ideal = ideal_plan(plan)
        if ideal is None or metric.definition.name != "ndcg":
            return 1.0
        mean = self.mean_ideals[key_of(ideal)][metric.name.replace("ndcg", "idcg")]
        return mean if mean > 0 else 1.0

    def job(self, plan: Plan) -> tuple[Job, list[dict[str, pl.Series]]]:
        """The runs paired with the truth, and the facts about each pairing's queries."""
        pairings = [Pairing(self.truth, run, plan.options) for run in self.runs]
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

    def _measure(self, job: Job, plan: Plan) -> list[Measured]:
        return self.goals.measure(job, plan) if self.goals else job.measure(plan)

    def _tally(self, pairing: Pairing, measured: Measured, facts: dict[str, pl.Series]) -> Tally:
        grouping = self.facts.grouping
        if grouping.min_results or grouping.min_judgments:
            few = pairing.lengths < grouping.min_results
            few |= pairing.judgment_counts < grouping.min_judgments
            mark(measured.marks, few & measured.counted, Mark.TOO_FEW)
            for values in measured.values.values():
                values[few] = np.nan
        shared, samples = True, None
        if not (measured.marks & Mark.MATCHED).any():
            judged, ranked = self.truth.items, pairing.run.grouped_items()
            shared = overlap(ranked, judged)
            if not shared and len(judged) and len(ranked):
                samples = str(judged.min()), str(ranked.min())
        tally = Tally(pairing.queries, measured, facts, samples, shared)
        order = pairing.truth_order()
        return tally if order is None else tally.take(order)

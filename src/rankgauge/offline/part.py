"""Tallies one share of the queries. Whole inputs, streams and Spark partitions all come here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from rankgauge.base.kernels import Array
from rankgauge.inputs.grouping import overlap
from rankgauge.inputs.lists import Lists
from rankgauge.offline.facts import Facts
from rankgauge.offline.tally import Tally
from rankgauge.relevance.business.goals import Goals
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.pairing import Job, Pairing
from rankgauge.scoring.plan import Mark, Measured, Plan, mark


@dataclass(frozen=True)
class Part:
    """A truth, prepared once, and each run's rows for the same queries."""

    truth: Judgments
    runs: Sequence[Lists]
    facts: Facts
    goals: Goals | None
    n_jobs: int

    def tallies(self, plan: Plan) -> list[Tally]:
        """One for each run, with queries in the truth's order."""
        job, facts = self.job(plan)
        measured = self.goals.measure(job, plan) if self.goals else job.measure(plan)
        return [self._tally(*each) for each in zip(job.pairings, measured, facts, strict=True)]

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

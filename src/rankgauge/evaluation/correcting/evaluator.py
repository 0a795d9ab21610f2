"""Measures everything twice, by people's grades and by the model's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import lengths_of
from rankgauge.base.results import Finding
from rankgauge.engines.interface import Backend
from rankgauge.engines.options import refuse_on_spark
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.correcting import doubts
from rankgauge.evaluation.correcting.breakdown import BothSides, CorrectedBreakdown
from rankgauge.evaluation.details import judged_plan
from rankgauge.evaluation.evaluator import Evaluator, Summarised
from rankgauge.evaluation.model_labelled import MODEL_TRUTH, NO_MODEL, WITH_RATERS, Labellers
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.recommending.matrices import Axes
from rankgauge.evaluation.summary import Summary
from rankgauge.inputs.keys.grouping import alike, locate
from rankgauge.inputs.options import TruthReading
from rankgauge.inputs.scales import SCALE, Scale
from rankgauge.inputs.sources import Input, note_unjudged_empties, open_truth
from rankgauge.scoring.checks import unjudged_queries
from rankgauge.scoring.plan import Plan


class CorrectedEvaluator(Evaluator):
    """Its rows and details are people's. Its breakdowns estimate people's means on all queries."""

    def __init__(
        self,
        truth: Any,
        runs: Mapping[str, Any],
        metrics: str | Iterable[str] | None,
        options: Mapping[str, Any],
        backend: Backend,
    ) -> None:
        refuse_on_spark(model_truth=not backend.keeps_rows)
        options = dict(options)
        source = options.pop(MODEL_TRUTH)
        if any(each is None for each in (truth, *runs.values())):
            raise InputError(
                "model_truth needs a truth and a run: people's grades for a random sample of the "
                "queries, and rankings of them all. With no grades from people, give the model's "
                "as the truth."
            )
        axes = Axes(runs)
        source = axes.table(source, MODEL_TRUTH, graded=True)
        self.model_truth = axes.checked(_open(source, TruthReading.pick(options)))
        self.model_labellers = Labellers.of(self.model_truth, backend)
        super().__init__(truth, runs, metrics, options, backend)
        self._refuse_unfit()
        for run in self.runs.values():
            note_unjudged_empties(run.table, self.truth, self.model_truth)
        self.sampled = _graded_queries(self.truth)
        if not self.model_labellers.models:
            self._refuse_swapped()

    def judged_queries(self) -> pl.Series:
        sides = (truth.lists().queries for truth in (self.model_truth, self.truth))
        return pl.concat(alike(*sides)).unique(maintain_order=True)

    def summarise(
        self, plans: Sequence[Plan], work: Callable[[Partition], Sequence[PerQuery]]
    ) -> list[Summarised]:
        people, model = (side.summarise(plans, work) for side in self._sides())
        found: list[Summarised] = []
        for (summary, rows), (other, theirs) in zip(people, model, strict=True):
            assert rows.kept and theirs.kept
            both = BothSides(**vars(summary), people=rows.kept, model=theirs.kept, of_model=other)
            found.append((both, rows))
        return found

    def breakdown(self, summary: Summary) -> Breakdown:
        assert isinstance(summary, BothSides)
        size = self.catalogue_size
        return CorrectedBreakdown(summary, self.sampled, self.grouping, size, len(self.runs))

    def findings(self, name: str, summary: Summary) -> list[Finding]:
        assert isinstance(summary, BothSides)
        people, model = self._sides()
        own = [f for f in people.findings(name, summary) if f.code != unjudged_queries.code]
        further = [f for f in model.findings(name, summary.of_model) if f not in own]
        return [
            doubts.basis(len(self.sampled), self.model_labellers),
            *self._gaps[name],
            *own,
            *(replace(each, message=f"In model_truth: {each}") for each in further),
        ]

    def method(self) -> dict[str, Any]:
        name = self.model_truth.name
        named = {MODEL_TRUTH: "table" if name == MODEL_TRUTH else name}
        return super().method() | named | self.model_labellers.method()

    @cached_property
    def _gaps(self) -> dict[str, list[Finding]]:
        """For each run, what the two sides' judged shares of its top results give away."""
        plan = judged_plan(self.plan).but(missing="skip_empty")  # No results leave no gap.
        runs = zip(self.runs, self.measure([plan]), strict=True)
        tables = {run: (s.people, s.model) for run, (s, _) in runs if isinstance(s, BothSides)}
        return doubts.gaps(tables, self.sampled)

    def _sides(self) -> tuple[Evaluator, Evaluator]:
        """Plain evaluators of the same runs, with people's grades and with the model's."""
        return self._plain_copy(), self._plain_copy(truth=self.model_truth, labellers=NO_MODEL)

    def _refuse_swapped(self) -> None:
        """The model's number would otherwise pass for people's."""
        queries = _graded_queries(self.model_truth)
        if len(queries) < len(self.sampled) and (locate(queries, self.sampled) >= 0).all():
            raise InputError(
                f"{self.model_truth.name} has only {len(queries):,} of the {len(self.sampled):,} "
                f"queries in {self.truth.name}, and no other. If the two are swapped, give "
                "people's sample as the truth. If not, the model adds nothing: leave it out."
            )

    def _refuse_unfit(self) -> None:
        truth, model = self.truth, self.model_truth
        if self.labellers.models:
            raise InputError(
                f"{truth.name} is model-labelled ({self.labellers.names}), so it cannot correct a "
                "model. Give only people's grades as the truth, and the model's as model_truth."
            )
        models, others = self.model_labellers.models, self.model_labellers.others
        if models and (others or any(WITH_RATERS in name for name in models)):
            mixed = f"{others:,} grades whose source is no model" if others else "merged grades"
            raise InputError(
                f"{model.name} has {mixed}. People's grades among them would hide the model's "
                "bias. Give only the model's, for all queries, those that people judged included."
            )
        if self.scale is not Scale.MAPPED or (model.table and SCALE in model.table.columns):
            raise InputError(
                "model_truth cannot be combined with grades from clicks. Give people's labels as "
                "the truth and a model's as model_truth."
            )
        for role in self.attributes.roles:
            sources = truth, model, *self.runs.values()
            own, other, *runs = (role.name in each.with_roles(role).columns for each in sources)
            if own != other and not any(runs):
                raise InputError(
                    f"Only {(truth if own else model).name} has the column {role.name!r}, which "
                    "both sides need. Give it for every query with --queries (queries= in Python)."
                )
        for options in (plan.options for plan in self.plan.split()):
            if options.ideal == "shared":
                raise InputError(
                    'model_truth cannot take ideal="shared", which is itself a mean over all '
                    "queries. Leave it out, or measure dcg."
                )
            if options.unjudged != "skip":
                raise InputError(
                    f"With unjudged={options.unjudged}, every query outside people's sample would "
                    'count as judged. With model_truth, add --unjudged skip (unjudged="skip").'
                )


def _graded_queries(truth: Input) -> pl.Series:
    lists = truth.lists()
    return lists.queries.filter(lengths_of(lists.starts) > 0)


def _open(source: Any, reading: TruthReading) -> Input:
    """The names of columns and of grades that people's table needs may not suit the model's."""
    try:
        opened = open_truth(source, reading, MODEL_TRUTH)
        if reading.grades:
            next(opened.batches(), None)
    except InputError:
        if reading.columns or reading.grades:
            with suppress(InputError):
                return open_truth(source, reading.but(columns=None, grades=None), MODEL_TRUTH)
        raise
    return opened

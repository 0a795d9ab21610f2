"""Opens the inputs and options of an evaluation, and has an engine work on their partitions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rankgauge import __version__
from rankgauge.base.errors import InputError
from rankgauge.base.options import Settings
from rankgauge.base.results import Finding
from rankgauge.engines.interface import Backend, R, S, Stored
from rankgauge.engines.local.backend import LocalBackend
from rankgauge.engines.matrices.pairing import Unscored
from rankgauge.engines.matrices.runs import Matrix
from rankgauge.engines.options import Execution
from rankgauge.evaluation import findings, scale
from rankgauge.evaluation.attributes import Attributes
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.business.goals import Goals
from rankgauge.evaluation.business.options import Business
from rankgauge.evaluation.model_labelled import Labellers
from rankgauge.evaluation.options import Grouping, Recommending
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.recommending import interactions
from rankgauge.evaluation.recommending.matrices import Axes, open_matrix
from rankgauge.evaluation.shared_ideal import MeanIdeals
from rankgauge.evaluation.summary import Summary
from rankgauge.inputs.keys.grouping import alike, overlap
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.options import TruthReading
from rankgauge.inputs.scales import SCALE, Scale
from rankgauge.inputs.sources import (
    Input,
    open_keyed,
    open_one_table,
    open_ranking,
    open_truth,
    with_faults_of_runs,
)
from rankgauge.inputs.tables.no_results import WithEmptyLists
from rankgauge.inputs.tables.roles import ColumnError
from rankgauge.inputs.tables.schemas import ITEMS, QUERIES
from rankgauge.inputs.tables.table import Table
from rankgauge.live import runs as live
from rankgauge.scoring import metrics as formulas
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import EVERYTHING
from rankgauge.scoring.plan import Plan

OPTION_GROUPS: tuple[type[Settings], ...] = (
    Options,
    Grouping,
    Recommending,
    Business,
    TruthReading,
    Execution,
)
Summarised = tuple[Summary, Stored[PerQuery]]


class Evaluator:
    """``options`` has the fields of ``OPTION_GROUPS``. ``truth`` is ``None`` if there is none.

    A live engine among the runs is searched here, once, and for the query ``only`` if given.
    """

    def __init__(
        self,
        truth: Any,
        runs: Mapping[str, Any],
        metrics: str | Iterable[str] | None,
        options: Mapping[str, Any],
        backend: Backend | None = None,
        only: Any = None,
    ) -> None:
        self.backend = backend = backend or LocalBackend(Execution.pick(options).n_jobs)
        options = {name: backend.portable(name, v) for name, v in options.items() if v is not None}
        self.plan, reading = Plan.of(metrics, Options.pick(options)), TruthReading.pick(options)
        self.business, grouping = Business.pick(options), Grouping.pick(options)
        if len(runs) == 1 and next(iter(runs.values())) is None:
            # One table is the run, and also the truth if a metric needs one.
            (name,), truth, run = runs, None, truth
            if _needing_truth(self.plan):
                truth, run = open_one_table(backend.source(run, "table", reading), reading)
            runs = {name: run}
        self.recommending, axes = Recommending.pick(options), Axes(runs)
        truth = axes.table(truth, "truth", graded=True)
        self.has_truth, self.scale = truth is not None, Scale.MAPPED
        try:
            self.truth = (
                _no_truth(self.plan)
                if truth is None
                else axes.checked(open_truth(backend.source(truth, "truth", reading), reading))
            )
        except ColumnError as fault:
            tables = {name: run for name, run in runs.items() if not live.is_engine(run)}
            sources = {name: backend.source(run, name, reading) for name, run in tables.items()}
            raise with_faults_of_runs(fault, sources, reading) from None
        if (table := self.truth.table) and SCALE in table.columns:
            stated = backend.scan(table.with_roles(scale.SCALE_ROLE), [SCALE], scale.stated_scales)
            self.scale = Scale.of(set().union(*stated))
        self.labellers = Labellers.of(self.truth, backend)
        if self.scale is Scale.RATE:
            self.plan = scale.plan_for_rates(self.plan, self.business, options)
            self.truth = self.truth.with_roles(*scale.ERROR_ROLES)
        self.queries: Table | None = None
        if grouping.queries is not None:
            source = backend.source(grouping.queries, "queries", reading)
            if any(map(live.is_engine, runs.values())):
                source = live.texts_as_queries(source)
            self.queries = open_keyed(source, QUERIES, reading)
        self.attributes = Attributes.read(grouping, self.queries, self.plan.own_cutoffs, backend)
        items = self.business.items
        self.items = None if items is None else open_keyed(items, ITEMS, reading)
        self.grouping, self.goals = self.attributes.grouping, None
        given = self.recommending
        self.exclude = interactions.open_pairs(given.exclude, "exclude", axes, backend, reading)
        self.train = train = interactions.open_pairs(given.train, "train", axes, backend, reading)
        compared = Needs.FEATURES in self.plan.needs or self.business.cold_start == "similar"
        if self.business.vectors is not None and not compared:
            raise InputError("vectors needs cold_start similar, or the metric list_diversity.")
        if given.by_item or Goals.apply_to(self.business, self.plan):
            subtopics = "subtopic" in self.truth.columns
            counts = interactions.count_popularity(train, backend) if train else None
            self.goals = Goals(
                self.business,
                self.items,
                self.plan,
                subtopics,
                reading,
                given.by_item,
                counts,
                axes,
            )
        runs = self._searched(runs, reading, options.get("depth"), only)
        self.searches = live.searches_in(runs)
        self.items = self.items or live.titles_of(self.searches)
        self.runs = {
            name: open_matrix(run, name, backend)
            if isinstance(run, Matrix)
            else open_ranking(backend.source(run, name, reading), self.truth, reading, name)
            for name, run in runs.items()
        }
        self.attributes = self.attributes.with_orders([self.truth, *self.runs.values()], backend)
        self.grouping = self.attributes.grouping
        for run in self.runs.values():
            axes.checked(run)
        self._mean_ideals, self._labels = MeanIdeals(), reading.grades

    def _searched(
        self, runs: Mapping[str, Any], reading: TruthReading, least: int | None, only: Any
    ) -> Mapping[str, Any]:
        if not any(map(live.is_engine, runs.values())):
            return runs
        from rankgauge.live.as_run import searched

        cutoffs = [m.cutoff for m in self.plan.metrics if isinstance(m.cutoff, int)]
        # What reads no truth, such as fusion, may go on to read more than these metrics do.
        least = int(least or (live.SHALLOWEST if _needing_truth(self.plan) else live.USUAL_DEPTH))
        whole = (depth := self._depth([self.plan])) >= EVERYTHING
        spare = any(plan.options.drop_self for plan in self.plan.split())  # for the dropped one
        return searched(
            runs,
            self.queries,
            max(least, *cutoffs, 0 if whole else depth) + spare,
            reading,
            judged=self.judged_queries() if self.has_truth else None,
            every_judged=any(plan.options.missing != "skip" for plan in self.plan.split()),
            only=only,
            unlimited=whole,
        )

    def judged_queries(self) -> pl.Series:
        return self.truth.lists().queries

    def measure(self, plans: Sequence[Plan]) -> list[Summarised]:
        """The first plan's table of each run, then the next plan's, from one pass."""
        return self.summarise(plans, lambda p: [t for tables in p.measure(plans) for t in tables])

    def summarise(
        self, plans: Sequence[Plan], work: Callable[[Partition], Sequence[PerQuery]]
    ) -> list[Summarised]:
        """The summary and rows of each table that ``work`` makes. It may measure ``plans``."""
        return self.apply(plans, work, partial(Summary.of, self.grouping))

    def apply(
        self,
        plans: Sequence[Plan],
        work: Callable[[Partition], Sequence[R]],
        summary: Callable[[R], S],
    ) -> list[tuple[S, Stored[R]]]:
        """Read the inputs as deep as ``plans`` need, and apply ``work`` to each partition."""
        if ideals := self._mean_ideals.lacking(plans):  # These take a pass of their own.
            first_run = self.measure(ideals)[:: len(self.runs)]
            for ideal, (found, _) in zip(ideals, first_run, strict=True):
                self._mean_ideals.add(ideal, self.breakdown(found).means())
        truth, *runs = self.attributes.find_columns([self.truth, *self.runs.values()])
        if all(plan.options.order == "rank" for plan in plans):
            runs = [run.by_rank() for run in runs]
        tables = [truth] * self.has_truth + [*self.attributes.remote]
        tables += [self.exclude] if self.exclude else []
        partitions = self.backend.by_query(tables, runs, plans[0], partial(self._depth, plans))
        scaled = self.goals or any(plan.needs_scale or plan.options.max_grade for plan in plans)
        highest = self.highest_grade() if scaled and not partitions.single else None
        # Only where absent queries are skipped does an empty list count otherwise than they do.
        skips = any(own.options.missing == "skip" for plan in plans for own in plan.split())
        unanswered = [self._unanswered(run, skips) for run in runs]
        # The work may be sent to other machines, so it must not refer to ``self``.
        stand_in, count = [] if self.has_truth else [truth.lists()], len(runs)
        settings, excludes = (self.attributes, self.goals), self.exclude is not None
        means, combine, n_jobs = self._mean_ideals, plans[0].options.combine, self.backend.n_jobs

        def on_partition(lists: list[Lists]) -> Sequence[R]:
            own, *others = *stand_in, *lists
            judged = Judgments.prepare(own, combine, n_jobs)
            top = judged.highest if highest is None else highest
            exclude = others.pop(-count - 1) if excludes else None
            ranked = [
                run if empty is None else replace(run, unanswered=empty)
                for run, empty in zip(others[-count:], unanswered, strict=True)
            ]
            rows = ranked, others[:-count], exclude
            return work(Partition(judged, *rows, *settings, top, means, n_jobs))

        return partitions.summarise(on_partition, summary)

    def highest_grade(self) -> float:
        """The top of the whole truth's scale, which no single partition knows."""
        if (table := self.truth.table) is None:
            grades = self.truth.lists().values
            return 1.0 if grades is None else float(grades.max(initial=0))
        if "grade" not in self.truth.columns:
            return 1.0
        return max(self.backend.scan(table, self.truth.columns, _highest_grade), default=0.0)

    @property
    def catalogue_size(self) -> int:
        catalogue = self.goals.item_data.catalogue if self.goals else None
        return 0 if catalogue is None else len(catalogue)

    def breakdown(self, summary: Summary) -> Breakdown:
        return Breakdown(summary, self.grouping, self.catalogue_size)

    def findings(self, name: str, summary: Summary) -> list[Finding]:
        """What a reader must know about one run's values. Raises if they mean nothing."""
        run, truth = self.runs[name], self.truth
        interactions.refuse_emptied_truth(summary, truth.name)
        findings.refuse_nonsense(summary, truth.name, run.name)
        found = self.reading_findings(name) + findings.describe(summary.reported, self.plan)
        found += findings.unread_min_grade(self.plan)
        if self.goals and (counts := self.goals.item_data.train):
            readers = [run] * (Needs.TRAIN in self.plan.needs)
            for each in readers + [truth] * (self.recommending.by_item == "popularity"):
                interactions.refuse_unknown_items(self._distinct_items(each), each.name, counts)
        if self.train and self.recommending.exclude is None:
            found += self._seen_in_top(name, self.train)
        if self.exclude:
            whole_catalogue = isinstance(run.data, Unscored)
            found += interactions.describe_exclusion(summary, run.name, whole_catalogue)
        first = findings.leading(summary)
        found.sort(key=lambda finding: finding.code not in first)
        if self.has_truth and not summary.matched:
            judged, ranked = map(self._distinct_items, (truth, run))
            if not overlap(ranked, judged):
                examples = str(judged.min()), str(ranked.min())
                found.insert(0, findings.no_common_item(examples, truth.name, run.name))
        return found

    def _plain_copy(self, **changes: object) -> "Evaluator":
        """An evaluator of one truth, never a subclass, that shares the inputs already opened."""
        other = Evaluator.__new__(Evaluator)
        vars(other).update(vars(self), **changes)
        return other

    def _seen_in_top(self, name: str, train: Input) -> list[Finding]:
        """With ``train`` as the truth, the judged share is the share of items already seen."""
        other = self._plain_copy(truth=train, has_truth=True, goals=None)
        other.runs, other.grouping = {name: self.runs[name]}, Grouping()
        other.attributes = Attributes.read(other.grouping, None, False, self.backend)
        k = next((m.cutoff for m in self.plan.metrics if isinstance(m.cutoff, int)), 10)
        options = Options(order=self.plan.options.order, missing="skip_empty", unjudged="zero")
        ((summary, _),) = other.measure([Plan((share := formulas.judged.at(k),), options)])
        return interactions.describe_seen(other.breakdown(summary).means()[share], k)

    def reading_findings(self, name: str) -> list[Finding]:
        run, goals = self.runs[name], self.goals.findings if self.goals else []
        grades = scale.describe(self.scale, self.plan, self.business)
        return [
            *self.labellers.findings(),
            *grades,
            *self.truth.findings,
            *(f for f in run.findings if f not in self.truth.findings),
            *goals,
            *(self.searches[name].findings if name in self.searches else ()),
            *run.order_findings(),
        ]

    def method(self) -> dict[str, Any]:
        """Every setting that the numbers depend on."""
        grouping = {name: value for name, value in self.grouping.to_dict().items() if value}
        if "cutoffs" in grouping:
            grouping.setdefault("segment_weights", dict.fromkeys(grouping["cutoffs"], 1.0))
        grades: dict[str, Any] = {} if self.scale is Scale.MAPPED else {SCALE: self.scale.value}
        grades |= {"grades": self._labels} if self._labels else {}
        grades |= self.labellers.method()
        goals = self.goals.method() if self.goals else {}
        others = self.recommending.method() | live.search_method(self.searches)
        return method_of(self.plan) | grades | grouping | goals | others

    def _depth(self, plans: Sequence[Plan]) -> int:
        """How much of each ranking must be kept while a run is read."""
        first = plans[0].options
        ranked_alike = all(
            (plan.options.order, plan.options.score_bits) == (first.order, first.score_bits)
            for whole in plans
            for plan in whole.split()
        )
        if not ranked_alike or self.business.sponsored or self.exclude:
            return EVERYTHING
        cutoffs = self.attributes.possible_cutoffs()
        return max(self.grouping.min_results, *(plan.depth(cutoffs) for plan in plans))

    def _unanswered(self, run: Input, skips: bool) -> pl.Series | None:
        if (table := run.table) is None or not table.reader.from_lists:
            return None
        if not (skips or isinstance(table.reader, WithEmptyLists)):  # A search is worth the pass.
            return None
        found = self.backend.scan(table, run.columns, Table.unanswered)
        queries = [each for part in found for each in part]
        return pl.concat(alike(*queries)).unique() if queries else None

    def _distinct_items(self, source: Input) -> pl.Series:
        if source.table is None:
            return source.lists().grouped_items().unique()
        return pl.concat(alike(*self.backend.scan(source.table, source.columns, _distinct_items)))


def method_of(plan: Plan) -> dict[str, Any]:
    metrics = [metric.name for metric in plan.metrics]
    return {"metrics": metrics, **plan.method(), "interval": "t", "version": __version__}


def _needing_truth(plan: Plan) -> list[str]:
    alone = (own.measuring(metric) for own in plan.split() for metric in own.metrics)
    return [own.metrics[0].name for own in alone if own.needs & Needs.TRUTH]


def _no_truth(plan: Plan) -> Input:
    """A truth with no queries, for metrics that need none."""
    if needing := _needing_truth(plan):
        raise InputError(
            f"{', '.join(needing)} cannot be measured without a truth. Give judgments before the "
            "run, or choose a metric that needs none, such as coverage@10."
        )
    ids = pl.Series(dtype=pl.Int64)
    return Input(Lists("truth", ids, np.zeros(1, np.int64), ids, distinct=True))


def _highest_grade(table: Table) -> float:
    return max(float(b["grade"].to_numpy().max(initial=0)) for b in table.batches(["grade"]))


def _distinct_items(table: Table) -> pl.Series:
    seen = [pl.Series("item", dtype=pl.Int64)]
    for batch in table.batches(["item"]):
        seen.append(batch["item"].unique())
        if sum(map(len, seen)) > 2 * len(seen[0]):
            seen = [pl.concat(alike(*seen)).unique()]
    return pl.concat(alike(*seen))

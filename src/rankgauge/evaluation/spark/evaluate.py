"""``evaluate`` on Spark: executors tally whole queries, and the driver gets sums."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.engines.local import streaming
from rankgauge.engines.options import Engine, is_spark_frame, refuse_on_spark
from rankgauge.engines.spark.parcels import Flow
from rankgauge.engines.spark.session import SparkFrame, session_for
from rankgauge.engines.spark.sources import Distributed, distribute, refuse_unordered
from rankgauge.evaluation import scale
from rankgauge.evaluation.business.goals import Goals
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.facts import Facts, one_row_each
from rankgauge.evaluation.part import Further, Part
from rankgauge.evaluation.result import Summary
from rankgauge.evaluation.shared_ideal import MeanIdeals
from rankgauge.evaluation.spark.condensed import Condensed
from rankgauge.evaluation.tally import Tally
from rankgauge.inputs.keys.grouping import alike, overlap
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import Input, open_keyed
from rankgauge.inputs.tables.schemas import QUERIES, Role
from rankgauge.inputs.tables.table import Table
from rankgauge.labels.scales import SCALE
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Plan

T = TypeVar("T")
Tallies = list[list[Tally]]  # for each plan, each run's


@dataclass(repr=False, eq=False)
class SparkEvaluation(Summary):
    """A summary whose per-query values stay on the cluster."""

    make_table: Callable[[], SparkFrame] | None = None

    @cached_property
    def per_query(self) -> SparkFrame:
        """A lazy Spark DataFrame with a row for each query that counts."""
        if self.make_table is None:
            raise InputError("The per-query values stayed with the Spark session that made them.")
        return self.make_table()

    def unjudged(self) -> None:
        refuse_on_spark(export_unjudged=True)

    def __getstate__(self) -> dict[str, Any]:
        return {**{k: v for k, v in vars(self).items() if k != "per_query"}, "make_table": None}


@dataclass(frozen=True)
class Tallying:
    """What an executor needs to tally its share: the truth's rows, each run's, and the facts'."""

    names: list[str]
    plans: list[Plan]
    facts: Facts
    goals: Goals | None
    n_jobs: int
    facts_name: str | None  # of a queries table that is dealt out with the rest
    mean_ideals: MeanIdeals
    further: Further | None

    def __call__(self, frames: list[pl.DataFrame]) -> Tallies:
        facts = self.facts
        if self.facts_name:
            facts = replace(facts, table=one_row_each(frames[-1], self.facts_name))
        if not any(map(len, frames[: len(self.names)])):
            return []
        truth, *runs = (
            Lists.from_frame(frame, name, None, self.n_jobs)
            for frame, name in zip(frames, self.names, strict=False)
        )
        judgments = Judgments.prepare(truth, self.plans[0].options.combine, self.n_jobs)
        part = Part(judgments, runs, facts, self.goals, self.n_jobs, self.mean_ideals)
        return part.all_tallies(self.plans, self.further)


@dataclass(frozen=True)
class Dealt:
    """The sources, dealt out by query. Nothing has run yet."""

    flow: Flow
    tallying: Tallying

    def notes(self, work: Callable[[Tallies], T]) -> list[T]:
        """Run the job, and bring here what ``work`` makes of each share's tallies."""
        notes = self.flow.regroup(partial(_worked, self.tallying, work)).notes()
        seen = {note.source for note in notes if isinstance(note, _Seen)}
        for at, name in enumerate(filter(None, [*self.tallying.names, self.tallying.facts_name])):
            if at not in seen:
                raise InputError(f"{name} has no rows.")
        return [note for note in notes if not isinstance(note, _Seen)]

    def table(
        self, work: Callable[[Tallies], pl.DataFrame], columns: Mapping[str, pl.DataType]
    ) -> SparkFrame:
        """The lazy DataFrame that ``work`` makes of the tallies."""
        return self.flow.table(partial(_worked, self.tallying, work), columns)


class SparkEvaluator(Evaluator):
    """An evaluator with its runs, all opened for executors to read."""

    def __init__(
        self,
        truth: Any,
        runs: Mapping[str, Any],
        metrics: str | Iterable[str] | None,
        engine: Engine,
        **options: Any,
    ) -> None:
        self.session = session_for([truth, *runs.values(), *options.values()], engine.master)
        reading = Reading.pick(options)
        queries = distribute(options.pop("queries", None), "queries", self.session, reading)
        options = {n: Distributed(n, v) if is_spark_frame(v) else v for n, v in options.items()}
        spread = isinstance(queries, Distributed)  # Its first rows show which columns it has.
        truth = distribute(truth, "truth", self.session, reading)
        super().__init__(truth, metrics, queries=queries.head() if spread else queries, **options)
        self.runs = [
            self.open(distribute(run, name, self.session, reading), name)
            for name, run in runs.items()
        ]
        self.sources = self.facts.find_columns([self.truth, *self.runs])
        for source in self.sources:
            self._refuse_unfit(source)
        if spread:
            self.sources.append(self._facts_source(queries))
            self.facts = replace(self.facts, table=None)

    def deal(self, plans: Sequence[Plan], further: Further | None = None) -> Dealt:
        ideals = dict(self.mean_ideals(self.runs, plans))
        count, depth = len(self.runs), self.depth(plans)
        flows = []
        for at, source in enumerate(self.sources):
            trim = (depth, self.plan.options) if 0 < at <= count else None
            work = partial(_rows, at, source.columns, trim)
            flows.append(Flow.scan(self.session, _table(source), source.columns, work, "query", at))
        if self.needs_scale(plans):
            highest = self._highest_grade()
            plans = [plan.on_scale(highest) for plan in plans]
        names = [source.name for source in self.sources]
        facts_name = names.pop() if len(names) > 1 + count else None
        tallying = Tallying(
            names,
            [*plans],
            self.facts,
            self.goals,
            max(self.n_jobs, 1),
            facts_name,
            ideals,
            further,
        )
        return Dealt(Flow.union(flows), tallying)

    def evaluation(self, dealt: Dealt, at: int, tally: Condensed) -> SparkEvaluation:
        """The result of run number ``at``."""
        done = self.summarise(self.runs[at], tally)
        columns = Tally(tally.queries, tally.measured, tally.facts).frame().schema
        table = partial(dealt.table, lambda tallies: tallies[0][at].frame(), columns)
        return SparkEvaluation(done.overall, done.segments, done.findings, done.method, table)

    def stated_scales(self) -> set[str]:
        table = _table(self.truth).with_roles(scale.SCALE_ROLE)
        return {*Flow.scan(self.session, table, (SCALE,), _stated_scales).notes()}

    def first_tallies(self, runs: Sequence[Input], plans: Sequence[Plan]) -> Sequence[Tally]:
        grouping = self.facts.grouping
        shares = self.deal(plans).notes(
            lambda by_plan: [Condensed.of(t[0], grouping) for t in by_plan]
        )
        return [Condensed.merge(parts) for parts in zip(*shares, strict=True)]

    def share_unseen_items(self, run: Input) -> bool:
        scans = (
            Flow.scan(self.session, _table(source), source.columns, _distinct_items)
            for source in (run, self.truth)
        )
        return overlap(*(pl.concat(alike(*scan.notes())) for scan in scans))

    def _highest_grade(self) -> float:
        if "grade" not in self.truth.columns:
            return 1.0
        tops = Flow.scan(
            self.session, _table(self.truth), self.truth.columns, _highest_grade
        ).notes()
        return float(max(tops, default=0))

    def _facts_source(self, queries: Distributed) -> Input:
        columns = pl.Schema() if self.facts.table is None else self.facts.table.schema
        table = open_keyed(queries, QUERIES, self.reading)
        own = {role.name for role in QUERIES.roles}
        roles = [
            Role(name, "text" if kind == pl.String else "number", nullable=True)
            for name, kind in columns.items()
            if name not in own
        ]
        return Input(table.with_roles(*roles), tuple(columns))

    def _refuse_unfit(self, source: Input) -> None:
        table, options = _table(source), self.plan.options
        if source is self.sources[0]:
            if options.combine == "last":
                refuse_unordered(table, 'combine="last"')
        elif not {"score", "rank"} & {*source.columns}:
            refuse_unordered(table, "A run with no score or rank")
        elif any(plan.options.ties == "input" for plan in self.plan.split()):
            refuse_unordered(table, 'ties="input"')


def evaluate_on_spark(
    truth: Any, run: Any, metrics: str | Iterable[str] | None, engine: Engine, **options: Any
) -> SparkEvaluation:
    evaluator = SparkEvaluator(truth, {"run": run}, metrics, engine, **options)
    grouping = evaluator.facts.grouping
    dealt = evaluator.deal([evaluator.plan])
    parts = dealt.notes(lambda tallies: Condensed.of(tallies[0][0], grouping))
    return evaluator.evaluation(dealt, 0, Condensed.merge(parts))


@dataclass(frozen=True)
class _Seen:
    """Tells the driver that a source has rows."""

    source: int


def _table(source: Input) -> Table:
    if source.table is None:
        raise InputError(
            f"On Spark, {source.name} cannot be a dict or a list of lists. Give a table or a path."
        )
    return source.table


def _rows(
    at: int, columns: tuple[str, ...], trim: tuple[int, Options] | None, table: Table
) -> Iterator[Any]:
    source = Input(table, columns)
    yield from streaming.trim_for_sending(source, *trim) if trim else source.batches()
    yield _Seen(at)


def _highest_grade(table: Table) -> Sequence[float]:
    return [streaming.highest_grade(Input(table, ("grade",)))]


def _stated_scales(table: Table) -> Sequence[str]:
    return [*scale.stated_scales(Input(table))]


def _distinct_items(table: Table) -> Sequence[pl.Series]:
    return [streaming.distinct_items(Input(table, ("item",)))]


def _worked(
    tallying: Tallying, work: Callable[[Tallies], Any], frames: list[pl.DataFrame]
) -> Iterator[Any]:
    if tallies := tallying(frames):
        yield work(tallies)

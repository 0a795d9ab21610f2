"""``evaluate`` on Spark: executors tally whole queries, and the driver gets sums."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.engines import streaming
from rankgauge.engines.options import Engine, is_spark_frame, refuse_on_spark
from rankgauge.engines.spark.parcels import Flow
from rankgauge.engines.spark.session import SparkFrame, failures, session_for
from rankgauge.engines.spark.sources import Distributed, distribute
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.options import Reading
from rankgauge.inputs.rankings import Input, open_keyed
from rankgauge.inputs.schemas import QUERIES, Role
from rankgauge.inputs.table import Table
from rankgauge.offline.condensed import Condensed
from rankgauge.offline.evaluation import Summary
from rankgauge.offline.evaluator import Evaluator
from rankgauge.offline.facts import Facts, one_row_each
from rankgauge.offline.part import Part
from rankgauge.offline.tally import Tally
from rankgauge.relevance.business.goals import Goals
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Plan

_INTEGERS = ("tinyint", "smallint", "int", "bigint")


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

    def write_per_query(self, path: str) -> None:
        """Have the executors write a new folder of Parquet parts."""
        with failures(f"Cannot write {path}"):
            self.per_query.write.parquet(path if "://" in path else f"file:{Path(path).absolute()}")

    def __getstate__(self) -> dict[str, Any]:
        return {**{k: v for k, v in vars(self).items() if k != "per_query"}, "make_table": None}


@dataclass(frozen=True)
class Tallying:
    """What an executor needs to tally its share: the truth's rows, each run's, and the facts'."""

    names: list[str]
    plan: Plan
    facts: Facts
    goals: Goals | None
    n_jobs: int
    facts_name: str | None  # of a queries table that is dealt out with the rest

    def __call__(self, frames: list[pl.DataFrame]) -> list[Tally]:
        facts = self.facts
        if self.facts_name:
            facts = replace(facts, table=one_row_each(frames[-1], self.facts_name))
        if not any(map(len, frames[: len(self.names)])):
            return []
        truth, *runs = (
            Lists.from_frame(frame, name, None, self.n_jobs)
            for frame, name in zip(frames, self.names, strict=False)
        )
        judgments = Judgments.prepare(truth, self.plan.options.combine, self.n_jobs)
        return Part(judgments, runs, facts, self.goals, self.n_jobs).tallies(self.plan)


class SparkEvaluator(Evaluator):
    """Deals out a truth and its runs by query. ``run_job`` then tallies them."""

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
        names, plan = [source.name for source in self.sources], self._scaled_plan()
        if spread:
            self.sources.append(self._facts_source(queries))
            self.facts = replace(self.facts, table=None)
        n_jobs, facts_name = max(self.n_jobs, 1), queries.name if spread else None
        self.tallying = Tallying(names, plan, self.facts, self.goals, n_jobs, facts_name)
        self.flow = Flow.union([self._scan(at) for at in range(len(self.sources))])

    def run_job(self, work: Callable[[list[Tally]], Any]) -> list[Any]:
        """What ``work`` makes of each share's tallies, which hold one for each run."""
        notes = self.flow.regroup(partial(_worked, self.tallying, work)).notes()
        for at, source in enumerate(self.sources):
            if _Seen(at) not in [note for note in notes if isinstance(note, _Seen)]:
                raise InputError(f"{source.name} has no rows.")
        return [note for note in notes if not isinstance(note, _Seen)]

    def table(self, work: Callable[[list[Tally]], pl.DataFrame], columns: pl.Schema) -> SparkFrame:
        """The lazy DataFrame that ``work`` makes of the tallies."""
        kinds = {
            name: "long" if kind.is_integer() else "double" if kind.is_float() else "string"
            for name, kind in columns.items()
        }
        return self.flow.table(partial(_worked, self.tallying, work), kinds)

    def evaluation(self, at: int, tally: Condensed) -> SparkEvaluation:
        """The result of run number ``at``."""
        done = self.summarise(self.runs[at], tally)
        columns = Tally(tally.queries, tally.measured, tally.facts).frame().schema
        if weight := self.facts.grouping.weight:
            columns[weight] = pl.Float64()
        table = partial(self.table, lambda tallies: tallies[at].frame(), columns)
        return SparkEvaluation(done.overall, done.segments, done.findings, done.method, table)

    def _scan(self, at: int) -> Flow:
        source, options = self.sources[at], self.plan.options
        is_run = 0 < at <= len(self.runs)
        depth = self.depth([self.plan]) if is_run else None
        work = partial(_rows, at, source.columns, depth, options)
        return Flow.scan(self.session, _table(source), source.columns, work, "query", at)

    def _scaled_plan(self) -> Plan:
        truth = self.sources[0]
        if not self.needs_scale([self.plan]):
            return self.plan
        if "grade" not in truth.columns:
            return self.plan.on_scale(1.0)
        tops = Flow.scan(self.session, _table(truth), truth.columns, _highest_grade).notes()
        return self.plan.on_scale(max(tops, default=0.0))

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
        reader, options = _table(source).reader, self.plan.options
        if not isinstance(reader, Distributed) or reader.ordered:
            return
        if source is self.sources[0]:
            what = 'combine="last"' * (options.combine == "last")
        elif not {"score", "rank"} & {*source.columns}:
            what = "A run with no score or rank"
        else:
            what = 'ties="input"' * (options.ties == "input")
        if what:
            raise InputError(
                f"{what} depends on row order, and Spark reads the files of {source.name} in an "
                "order of its own. Choose another rule, add a rank column, or leave Spark out."
            )


def evaluate_on_spark(
    truth: Any, run: Any, metrics: str | Iterable[str] | None, engine: Engine, **options: Any
) -> SparkEvaluation:
    evaluator = SparkEvaluator(truth, {"run": run}, metrics, engine, **options)
    grouping = evaluator.facts.grouping
    parts = evaluator.run_job(lambda tallies: Condensed.of(tallies[0], grouping))
    return evaluator.evaluation(0, Condensed.merge(parts))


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
    at: int, columns: tuple[str, ...], depth: int | None, options: Options, table: Table
) -> Iterator[Any]:
    source = Input(table, columns)
    yield from source.batches() if depth is None else streaming.trimmed(source, depth, options)
    yield _Seen(at)


def _highest_grade(table: Table) -> Sequence[float]:
    return [streaming.highest_grade(Input(table, ("grade",)))]


def _worked(
    tallying: Tallying, work: Callable[[list[Tally]], Any], frames: list[pl.DataFrame]
) -> Iterator[Any]:
    if tallies := tallying(frames):
        yield work(tallies)

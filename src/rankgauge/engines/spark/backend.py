"""The Spark engine. Executors summarise their partitions, and only summaries reach the driver."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.engines.interface import EachPartition, R, S, Stored, T
from rankgauge.engines.local.streaming import trim_for_sending
from rankgauge.engines.options import is_spark_frame
from rankgauge.engines.spark.logs import map_users
from rankgauge.engines.spark.readers import Distributed, Remote, refuse_unordered
from rankgauge.engines.spark.session import SparkFrame, session_for
from rankgauge.engines.spark.sources import distribute
from rankgauge.engines.spark.stages import Stage
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.logs import Log, Pages
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import Input
from rankgauge.inputs.tables.table import Table
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Plan


@dataclass
class Recomputed(Generic[R]):
    """Table ``index`` of those that ``work`` makes. ``empty`` shows its columns."""

    stage: Stage | None
    work: Callable[[list[pl.DataFrame]], Sequence[R]]
    index: int
    empty: R
    kept = None

    def table(self, to_frame: Callable[[R], pl.DataFrame]) -> SparkFrame:
        if self.stage is None:
            raise InputError("The per-query values stayed with the Spark session that made them.")
        work, index = self.work, self.index
        return self.stage.table(
            lambda frames: map(to_frame, work(frames)[index : index + 1]),
            to_frame(self.empty).schema,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"stage": None}


@dataclass(frozen=True)
class SparkPartitions:
    stage: Stage
    names: list[str]
    n_jobs: int
    single: bool = False

    def summarise(
        self, work: Callable[[list[Lists]], Sequence[R]], summary: Callable[[R], S]
    ) -> list[tuple[S, Stored[R]]]:
        names, n_jobs = self.names, self.n_jobs

        def tables(frames: list[pl.DataFrame]) -> Sequence[R]:
            named = zip(frames, names, strict=True)
            return work([Lists.from_frame(frame, name, None, n_jobs) for frame, name in named])

        results = self.stage.regroup(
            lambda frames: [[(summary(table), table.clear()) for table in tables(frames)]]
        ).collect()
        for index, name in enumerate(names):
            if _HasRows(index) not in results:
                raise InputError(f"{name} has no rows.")
        found: list[tuple[S, Stored[R]]] = []
        for pairs in zip(*(r for r in results if not isinstance(r, _HasRows)), strict=True):
            merged, empty = (parts[0].join(parts) for parts in zip(*pairs, strict=True))
            found.append((merged, Recomputed(self.stage, tables, len(found), empty)))
        return found


class SparkBackend:
    keeps_rows = False

    def __init__(self, sources: Sequence[Any], master: str | None, n_jobs: int) -> None:
        self._session, self.n_jobs = session_for(sources, master), max(n_jobs, 1)

    def source(self, source: Any, name: str, reading: Reading) -> Any:
        return distribute(source, name, self._session, reading)

    def portable(self, name: str, option: Any) -> Any:
        return Distributed(name, option) if is_spark_frame(option) else option

    def is_remote(self, table: Table) -> bool:
        return isinstance(table.reader.root, Remote)

    def scan(self, table: Table, columns: Sequence[str], work: Callable[[Table], T]) -> list[T]:
        if not self.is_remote(table):
            return [work(table)]
        return Stage.scan(self._session, table, columns, lambda own: [work(own)]).collect()

    def by_query(
        self, tables: Sequence[Input], runs: Sequence[Input], plan: Plan, depth: Callable[[], int]
    ) -> SparkPartitions:
        sources, stages = [*tables, *runs], []
        for index, source in enumerate(sources):
            if (table := source.table) is None:
                raise InputError(
                    f"On Spark, {source.name} cannot be a dict or a list of lists. Give a table "
                    "or a path."
                )
            is_run = index >= len(tables)
            if index == 0 and plan.options.combine == "last":
                refuse_unordered(table, 'combine="last"')
            if is_run and not {"score", "rank"} & {*source.columns}:
                refuse_unordered(table, "A run with no score or rank")
            if is_run and any(own.options.ties == "input" for own in plan.split()):
                refuse_unordered(table, 'ties="input"')
            rows = partial(_rows, index, source.columns, depth() if is_run else None, plan.options)
            stages.append(Stage.scan(self._session, table, source.columns, rows, "query", index))
        return SparkPartitions(Stage.union(stages), [s.name for s in sources], self.n_jobs)

    def by_user(
        self, log: Log, columns: Sequence[str], sums: Callable[[Pages], pl.DataFrame], whole: bool
    ) -> nullcontext[tuple[EachPartition, bool]]:
        return nullcontext((partial(map_users, self._session, log, columns, sums), False))


@dataclass(frozen=True)
class _HasRows:
    """Tells the driver that the table with this index is not empty."""

    index: int


def _rows(
    index: int, columns: tuple[str, ...], depth: int | None, options: Options, table: Table
) -> Iterator[Any]:
    source = Input(table, columns)
    yield from source.batches() if depth is None else trim_for_sending(source, depth, options)
    yield _HasRows(index)

"""The local engine. It joins the partitions' rows and summarises once.

Its results therefore do not depend on row order or batching, even in the last digit.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic

import polars as pl

from rankgauge.engines.interface import EachPartition, R, S, Stored, T
from rankgauge.engines.local import streaming
from rankgauge.inputs.keys.spilling import by_key, temporary_file
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.logs import Log, Pages
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import Input
from rankgauge.inputs.tables.table import Table
from rankgauge.scoring.plan import Plan


@dataclass(frozen=True)
class Kept(Generic[R]):
    kept: R

    def table(self, to_frame: Callable[[R], pl.DataFrame]) -> pl.DataFrame:
        return to_frame(self.kept)


@dataclass(frozen=True)
class LocalPartitions:
    partitions: Iterable[list[Lists]]
    single: bool

    def summarise(
        self, work: Callable[[list[Lists]], Sequence[R]], summary: Callable[[R], S]
    ) -> list[tuple[S, Stored[R]]]:
        tables = [parts[0].join(parts) for parts in zip(*map(work, self.partitions), strict=True)]
        return [(summary(table), Kept(table)) for table in tables]


@dataclass
class LocalBackend:
    n_jobs: int = -1
    keeps_rows: bool = True

    def source(self, source: Any, name: str, reading: Reading) -> Any:
        return source

    def portable(self, name: str, option: Any) -> Any:
        return option

    def is_remote(self, table: Table) -> bool:
        return False

    def scan(self, table: Table, columns: Sequence[str], work: Callable[[Table], T]) -> list[T]:
        return [work(table)]

    def by_query(
        self, tables: Sequence[Input], runs: Sequence[Input], plan: Plan, depth: Callable[[], int]
    ) -> LocalPartitions:
        if all(source.in_memory for source in (*tables, *runs)):
            return LocalPartitions([[s.lists(self.n_jobs) for s in (*tables, *runs)]], True)
        stream = streaming.partitions(tables, runs, depth(), plan.options, self.n_jobs)
        return LocalPartitions(stream, False)

    @contextmanager
    def by_user(
        self, log: Log, columns: Sequence[str], sums: Callable[[Pages], pl.DataFrame], whole: bool
    ) -> Iterator[tuple[EachPartition, bool]]:
        frames: Iterator[pl.DataFrame] = map(sums, log.parts(columns))
        if "user" not in log.columns:  # No id can be extreme, so one pass is all that is needed.
            yield (lambda work: map(work, frames)), whole
            return
        if not whole:
            frames = (frame for (frame,) in by_key([frames], "user"))
        with temporary_file() as file:
            count, last = 0, list[pl.DataFrame]()  # All frames but the last wait in the file.
            for frame in frames:
                for earlier in last:
                    pickle.dump(earlier, file)
                    count += 1
                last = [frame]

            def each(work: Callable[[pl.DataFrame], Any]) -> Iterator[Any]:
                file.seek(0)
                yield from (work(pickle.load(file)) for _ in range(count))
                yield from map(work, last)

            yield each, whole

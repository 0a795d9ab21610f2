"""Tables whose rows lie with the executors, which type and check them as a file is."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.tables import collect_spark
from rankgauge.engines.spark.session import SparkFrame, failures
from rankgauge.inputs.tables.layouts import unique_names
from rankgauge.inputs.tables.reader import BATCH_ROWS, Chunk, Reader
from rankgauge.inputs.tables.table import Table

Decode = Callable[[Iterable[Any]], Iterator[pl.DataFrame]]


class Remote(Reader):
    """A table that executors can read. Reading it as a ``Reader`` brings its rows to the driver."""

    in_memory = counts_rows = ordered = True

    @abstractmethod
    def partitions(self, columns: Sequence[str]) -> tuple[SparkFrame, Decode]:
        """A DataFrame, and what turns the Arrow batches of each partition into the table's rows."""


class Distributed(Remote):
    """A Spark DataFrame."""

    keeps_order = False

    def __init__(self, name: str, frame: SparkFrame, ordered: bool = True) -> None:
        super().__init__(name, unique_names(frame.columns))
        self.frame, self.ordered = frame, ordered
        nested = (kind.startswith(("array", "struct", "map")) for _, kind in frame.dtypes)
        self.nested = list(compress(self.columns, nested))

    def select(self, columns: Sequence[str]) -> SparkFrame:
        """Some columns, under names that Spark cannot read as paths or mix up by letter case."""
        numbered = self.frame.toDF(*(f"c{index}" for index in range(len(self.columns))))
        return numbered.select(*(f"c{self.columns.index(name)}" for name in columns))

    def partitions(self, columns: Sequence[str]) -> tuple[SparkFrame, Decode]:
        return self.select(columns), partial(map, partial(_framed, columns))

    def head(self) -> "Distributed":
        return Distributed(self.name, self.frame.limit(100))

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        with failures(f"Cannot read {self.name}"):
            yield Chunk(_framed(columns, collect_spark(self.select(columns))))

    def sample(self, columns: Sequence[str]) -> pl.DataFrame:
        return next(self.head().chunks(columns)).frame

    def values_of(self, column: str) -> Iterator[list[Any]]:
        yield self.sample([column])[column].to_list()
        distinct = self.select([column]).distinct().toDF(column)
        yield Distributed(self.name, distinct).sample([column])[column].to_list()

    def __getstate__(self) -> dict[str, Any]:
        """Options that name a table travel to executors, and a DataFrame cannot."""
        return vars(self) | {"frame": None}


class _Partition(Reader):
    """The rows of one task, in chunks that are worth a pass."""

    counts_rows, rereadable = True, False

    def __init__(
        self, name: str, columns: Sequence[str], frames: Iterable[pl.DataFrame] = ()
    ) -> None:
        super().__init__(name, columns)
        self._frames = frames

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        held, rows, first = [], 0, 0
        for frame in chain(self._frames, [None]):
            if frame is not None:
                held.append(frame)
                rows += len(frame)
            if rows >= BATCH_ROWS or (rows and frame is None):
                yield Chunk(pl.concat(held, rechunk=True), first=first)
                held, rows, first = [], 0, first + rows


def detached(table: Table, stored: Sequence[str]) -> Table:
    """The table's roles without its rows, to send to executors."""
    return _with_reader(table, _Partition(table.name, stored))


def attached(table: Table, partition: int, frames: Iterable[pl.DataFrame]) -> Table:
    """A detached table on one partition's rows."""
    name = f"{table.name}, partition {partition}"
    return _with_reader(table, _Partition(name, table.reader.root.columns, frames))


def refuse_unordered(table: Table, what: str) -> None:
    """Raise if the table's rows have no order for ``what`` to go by."""
    if isinstance(root := table.reader.root, Remote) and not root.ordered:
        raise InputError(
            f"{what} depends on row order, and Spark reads the files of {table.name} in an order "
            "of its own. Choose another rule, add a rank or position column, or leave Spark out."
        )


def _with_reader(table: Table, reader: Reader) -> Table:
    other = copy.copy(table)
    other.reader, other.name, other.in_memory = table.reader.over(reader), reader.name, False
    return other


def _framed(columns: Sequence[str], arrow: Any) -> pl.DataFrame:
    frame = pl.DataFrame(arrow)
    frame.columns = list(columns)
    return frame

"""Spark DataFrames and Parquet paths as tables, which executors type and check as a file is."""

import copy
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.engines.options import is_spark_frame
from rankgauge.engines.spark.session import Session, SparkFrame, configured, failures
from rankgauge.inputs.files import format_of
from rankgauge.inputs.files.stored import File, parquet_parts
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.layouts import unique_names
from rankgauge.inputs.tables.reader import BATCH_ROWS, Chunk, Reader
from rankgauge.inputs.tables.table import Table

# A folder named user=007 keeps its text, as it does when read without Spark.
_FOLDERS_AS_TEXT = {"spark.sql.sources.partitionColumnTypeInference.enabled": "false"}


class Distributed(Reader):
    """A Spark DataFrame. Reading it as a ``Reader`` brings its rows to the driver."""

    in_memory = counts_rows = True

    def __init__(self, name: str, frame: SparkFrame, ordered: bool = True) -> None:
        super().__init__(name, unique_names(frame.columns))
        self.frame, self.ordered = frame, ordered

    def select(self, columns: Sequence[str]) -> SparkFrame:
        """Some columns, under names that Spark cannot read as paths or mix up by letter case."""
        numbered = self.frame.toDF(*(f"c{index}" for index in range(len(self.columns))))
        return numbered.select(*(f"c{self.columns.index(name)}" for name in columns))

    def head(self) -> "Distributed":
        return Distributed(self.name, self.frame.limit(100))

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        with failures(f"Cannot read {self.name}"):
            yield Chunk(_framed(self.select(columns).toArrow(), columns))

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
    """The Arrow batches of one task, in chunks that are worth a pass."""

    counts_rows, rereadable = True, False

    def __init__(self, name: str, columns: Sequence[str], batches: Iterable[Any] = ()) -> None:
        super().__init__(name, columns)
        self._batches = batches

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        import pyarrow as pa

        held, rows, first = [], 0, 0
        for batch in chain(self._batches, [None]):
            if batch is not None:
                held.append(batch)
                rows += batch.num_rows
            if rows >= BATCH_ROWS or (rows and batch is None):
                frame = _framed(pa.Table.from_batches(held).combine_chunks(), self.columns)
                yield Chunk(frame, first=first)
                held, rows, first = [], 0, first + rows


def detached(table: Table, stored: Sequence[str]) -> Table:
    """The table's roles without its rows, to send to executors."""
    return _with_reader(table, _Partition(table.name, stored))


def attached(table: Table, partition: int, batches: Iterable[Any]) -> Table:
    """A detached table on one partition's rows."""
    name = f"{table.name}, partition {partition}"
    return _with_reader(table, _Partition(name, table.reader.columns, batches))


def distribute(source: Any, name: str, session: Session, reading: Reading) -> Any:
    """A reader for what executors can read themselves; any other source as it is."""
    if is_spark_frame(source):
        return Distributed(name, source)
    if not isinstance(source, str | os.PathLike) or (path := os.fspath(source)) == "-":
        return source
    reader, paths = session.read, [path]
    if remote := "://" in path:
        if reading.format not in (None, "parquet"):
            return source
    else:
        parts = parquet_parts(path)
        if not parts and not _is_parquet(path, reading):
            return source
        files = [Path(part).expanduser().absolute() for part in parts or [path]]
        if any(file.name[0] in "._" for file in files):  # Spark would skip them.
            return source
        paths = [re.sub(r"[][*?{}\\]", r"\\\g<0>", _local(file)) for file in files]
        base = Path(*takewhile(lambda step: "=" not in step, files[0].parent.parts))
        if parts and base != files[0].parent:
            reader = reader.option("basePath", _local(base))
    with failures(f"Cannot read {path}"), configured(session, _FOLDERS_AS_TEXT):
        frame = reader.parquet(*paths)
        return Distributed(path, frame, len(frame.inputFiles() if remote else paths) < 2)


def write_parquet(frame: SparkFrame, path: str) -> None:
    """Have the executors write a new folder of Parquet parts."""
    with failures(f"Cannot write {path}"):
        frame.write.parquet(path if "://" in path else _local(Path(path)))


def refuse_unordered(table: Table, what: str) -> None:
    """Raise if the table's rows have no order for ``what`` to go by."""
    if isinstance(table.reader, Distributed) and not table.reader.ordered:
        raise InputError(
            f"{what} depends on row order, and Spark reads the files of {table.name} in an order "
            "of its own. Choose another rule, add a rank or position column, or leave Spark out."
        )


def _local(path: Path) -> str:
    """A path as Hadoop spells it, with a slash before a drive letter too."""
    return "file:/" + path.expanduser().absolute().as_posix().removeprefix("/")


def _is_parquet(path: str, reading: Reading) -> bool:
    """Looks only at regular files, as a pipe can be read just once."""
    regular = Path(path).expanduser().is_file()
    return regular and format_of(File(path), reading) == "parquet"


def _with_reader(table: Table, reader: Reader) -> Table:
    other = copy.copy(table)
    other.reader, other.name, other.in_memory = reader, reader.name, False
    return other


def _framed(arrow: Any, columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(arrow.rename_columns(list(columns)))

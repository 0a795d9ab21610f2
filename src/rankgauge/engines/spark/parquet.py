"""Parquet files that executors read with the local engine's reader.

Spark's own reader refuses nanosecond timestamps, and parts whose types differ.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rankgauge.engines.spark.readers import Decode, Remote
from rankgauge.engines.spark.session import Session, SparkFrame
from rankgauge.inputs.files.parquet import Parquet
from rankgauge.inputs.tables.frames import reading_errors
from rankgauge.inputs.tables.reader import BATCH_ROWS

TASK_ROWS = 1 << 21  # A task takes whole row groups until it has this many rows.


class _Slice(NamedTuple):
    """Consecutive rows of one file. ``source`` names the file, folder or pattern that was given."""

    source: str
    path: str
    first: int
    rows: int


class SharedParquet(Parquet, Remote):
    """Files that the driver and every executor see at the same path."""

    def __init__(self, name: str, parts: list[str], session: Session) -> None:
        super().__init__(name, parts)
        self._parts, self._session = parts, session

    def partitions(self, columns: Sequence[str]) -> tuple[SparkFrame, Decode]:
        tasks, schema = self._tasks(), self._select(columns).collect_schema()
        numbers = self._session.range(len(tasks), numPartitions=len(tasks))
        return numbers, partial(_read, tasks, schema)

    def _tasks(self) -> list[list[_Slice]]:
        from pyarrow.parquet import read_metadata

        tasks: list[list[_Slice]] = [[]]
        taken = 0
        for part in self._parts:
            path = str(Path(part).expanduser().absolute())
            source, first = path if self._parts == [self.name] else self.name, 0
            with reading_errors(self.name, OSError, ValueError):
                footer = read_metadata(path)
            for group in range(footer.num_row_groups):
                if taken >= TASK_ROWS:
                    tasks.append([])
                    taken = 0
                rows, task = footer.row_group(group).num_rows, tasks[-1]
                if not task or task[-1].path != path:
                    task.append(_Slice(source, path, first, 0))
                task[-1] = task[-1]._replace(rows=task[-1].rows + rows)
                first, taken = first + rows, taken + rows
        return tasks

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}


class _Part(Parquet):
    def read(self, wanted: _Slice, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        """Some rows, with the columns and types that all the parts have together."""
        own = self._frame.collect_schema()

        def conformed(name: str, kind: pl.DataType) -> pl.Expr:
            if name not in own:
                return pl.repeat(None, pl.len(), dtype=kind)
            column = pl.nth(self.columns.index(name)).cast(kind)
            whole_numbers = kind == pl.String and own[name].is_float()
            return column.str.strip_suffix(".0") if whole_numbers else column

        columns = (conformed(name, kind).alias(name) for name, kind in schema.items())
        rows = self._frame.slice(wanted.first, wanted.rows).select(columns)
        with reading_errors(self.name):
            yield from rows.collect_batches(chunk_size=BATCH_ROWS)


def _read(
    tasks: Sequence[Sequence[_Slice]], schema: pl.Schema, batches: Iterable[Any]
) -> Iterator[pl.DataFrame]:
    """The rows of the tasks whose numbers are in ``batches``."""
    for number in (number for batch in batches for number in batch.column(0).to_pylist()):
        for wanted in tasks[number]:
            yield from _Part(wanted.source, [wanted.path]).read(wanted, schema)

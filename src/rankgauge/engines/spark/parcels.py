"""Moves rows and notes between Spark's stages as parcels, which Spark treats as plain bytes.

Work on an executor yields frames and notes. Frames are dealt into buckets by a key, so a query
that straddles batches or partitions comes together again. Any other object is a note for the
driver, and so is an ``InputError``, which Spark would otherwise retry and bury in a Java trace.
"""

import io
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, count, groupby
from operator import itemgetter
from typing import IO, Any

import polars as pl
import pyarrow as pa

from rankgauge.base.errors import InputError
from rankgauge.engines.spark.session import Session, SparkFrame, configured, failures, quiet
from rankgauge.engines.spark.sources import Distributed, attached, detached
from rankgauge.inputs.keys.spilling import deal, joined, size_of, temporary_file
from rankgauge.inputs.tables.table import Table

ROOM = 32 << 20  # Bytes of rows that a task deals out, or measures, at once.
_SLICE = 8 << 10
# Spark adds up a batch's bytes after every row unless the limit is this very number, which makes
# sending rows to Python four times slower. Small slices bound a batch instead.
_FAST_ARROW = {
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    "spark.sql.execution.arrow.maxRecordsPerBatch": "32768",
}
_COLUMNS = "bucket int, source int, place long, data binary"
_ARROW = pa.schema(
    {"bucket": pa.int32(), "source": pa.int32(), "place": pa.int64(), "data": pa.binary()}
)
_NOTES = -1  # the bucket of what goes to the driver

Parcel = tuple[int, int, int, bytes]
Regrouped = Callable[[list[pl.DataFrame]], Iterable[Any]]


@dataclass(frozen=True)
class _Failure:
    stage: int
    message: str


@dataclass(frozen=True)
class _Packer:
    key: str | None
    source: int
    stage: int
    buckets: int
    probe: int  # what the driver's Polars makes of one id

    def pack(self, work: Iterable[Any], partition: int) -> Iterator[Any]:
        """Arrow batches of parcels."""
        places = count(partition << 32)
        for shipment in self._shipments(work):
            parcels = [
                (bucket, self.source, next(places), data[at : at + _SLICE])
                for bucket, content in shipment
                for data in [pickle.dumps(content)]
                for at in range(0, len(data), _SLICE)
            ]
            yield _batch(parcels)

    def _shipments(self, work: Iterable[Any]) -> Iterator[Iterable[tuple[int, Any]]]:
        held: list[pl.DataFrame] = []
        try:
            if _probe() != self.probe:
                raise InputError("Install the driver's version of Polars on every executor.")
            for made in work:
                if not isinstance(made, pl.DataFrame):
                    yield [(_NOTES, made)]
                    continue
                held.append(made)
                if sum(map(size_of, held)) >= ROOM:
                    yield self._dealt(joined(held))
                    held = []
            if held:
                yield self._dealt(joined(held))
        except InputError as error:
            yield [(_NOTES, _Failure(self.stage, str(error)))]

    def _dealt(self, frame: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        """Every bucket gets a piece, so that each knows every source's columns."""
        frame = frame.with_columns(_narrow(c) for c in frame if c.dtype == pl.Int64)
        pieces, empty = deal(frame, self.key or "", self.buckets), frame.clear()
        return ((bucket, pieces.get(bucket, empty)) for bucket in range(self.buckets))


@dataclass(frozen=True)
class Flow:
    """Parcels in a lazy Spark DataFrame, from ``sources`` tables. Only ``notes`` runs a job."""

    parcels: SparkFrame
    sources: int = 1
    stage: int = 0

    @classmethod
    def scan(
        cls,
        session: Session,
        table: Table,
        columns: Sequence[str],
        work: Callable[[Table], Iterable[Any]],
        key: str | None = None,
        source: int = 0,
    ) -> "Flow":
        """``work`` on each partition; on the driver for a table that only it can read."""
        packer = _packer(session, key, source, 0)
        if not isinstance(table.reader, Distributed):
            packed = pa.Table.from_batches(packer.pack(_lazily(work, table), 0), _ARROW)
            with quiet():
                return cls(session.createDataFrame(packed, _COLUMNS))
        stored = table.stored(columns)
        roles = detached(table, stored)

        def task(batches: Iterator[Any]) -> Iterator[Any]:
            if (first := next((b for b in batches if b.num_rows), None)) is not None:
                partition = partition_number()
                own = attached(roles, partition, chain([first], batches))
                yield from packer.pack(_lazily(work, own), partition)

        return cls(_mapped(table.reader.select(stored), task, _COLUMNS))

    @classmethod
    def union(cls, flows: Sequence["Flow"]) -> "Flow":
        return cls(reduce(lambda a, b: a.union(b), (flow.parcels for flow in flows)), len(flows))

    def regroup(self, work: Regrouped, key: str | None = None) -> "Flow":
        """``work`` on shares of the keys: a frame for each source, with rows in input order."""
        sources, stage = self.sources, self.stage + 1
        packer = _packer(self.parcels.sparkSession, key, 0, stage)

        def task(batches: Iterator[Any]) -> Iterator[Any]:
            yield from packer.pack(_unpacked(batches, sources, work), partition_number())

        return Flow(_mapped(self._shuffled(), task, _COLUMNS), 1, stage)

    def table(self, work: Regrouped, columns: Mapping[str, pl.DataType]) -> SparkFrame:
        """As ``regroup``, but the frames make a DataFrame with these columns."""
        from pyspark.sql.pandas.types import from_arrow_schema

        sources = self.sources
        schema = pa.schema(
            (
                name,
                pa.int64()
                if kind.is_integer()
                else pa.float64()
                if kind.is_float()
                else pa.string(),
            )
            for name, kind in columns.items()
        )

        def task(batches: Iterator[Any]) -> Iterator[Any]:
            for made in _unpacked(batches, sources, work):
                if isinstance(made, _Failure):
                    raise InputError(made.message)
                if isinstance(made, pl.DataFrame):  # Spark binds by position, and casts nothing.
                    yield from made.to_arrow().select(schema.names).cast(schema).to_batches()

        return _mapped(self._shuffled(), task, from_arrow_schema(schema))

    def notes(self) -> list[Any]:
        """Run every stage, and bring the notes here. The earliest error is raised."""
        session = self.parcels.sparkSession
        with failures("Spark could not finish"), configured(session, _FAST_ARROW):
            rows = self.parcels.toArrow().sort_by([("source", "ascending"), ("place", "ascending")])
        notes = list(_contents(rows["data"].to_pylist()))
        if failed := [note for note in notes if isinstance(note, _Failure)]:
            raise InputError(min(failed, key=lambda failure: failure.stage).message)
        return notes

    def _shuffled(self) -> SparkFrame:
        return self.parcels.repartition("bucket").sortWithinPartitions("bucket", "source", "place")


def _unpacked(batches: Iterator[Any], sources: int, work: Regrouped) -> Iterator[Any]:
    """Earlier notes, and what ``work`` makes of a few whole buckets at a time."""
    parcels = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    held: list[list[pl.DataFrame]] = [[] for _ in range(sources)]
    size = 0
    for bucket, group in chain(groupby(parcels, itemgetter(0)), [(None, ())]):
        for source, own in groupby(group, itemgetter(1)):
            contents = list(_contents(map(itemgetter(3), own)))
            if bucket == _NOTES:
                yield from contents
            else:
                held[source] += contents
                size += sum(map(size_of, contents))
        if size >= ROOM or bucket is None:
            frames = [joined(pieces).cast({pl.Int32: pl.Int64}) for pieces in held if pieces]
            held, size = [[] for _ in range(sources)], 0
            if len(frames) == sources and any(
                map(len, frames)
            ):  # Else a source failed or is empty.
                yield from work(frames)


def _narrow(column: pl.Series) -> pl.Series:
    """Half the bytes for the journey, where the integers fit."""
    narrow = column.cast(pl.Int32, strict=False)
    return narrow if narrow.null_count() == column.null_count() else column


def _contents(slices: Iterable[bytes]) -> Iterator[Any]:
    return _loaded(io.BytesIO(b"".join(slices)))


def _loaded(stream: IO[bytes]) -> Iterator[Any]:
    end = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    while stream.tell() < end:
        yield pickle.load(stream)


def _lazily(work: Callable[[Table], Iterable[Any]], table: Table) -> Iterator[Any]:
    yield from work(table)


def _batch(parcels: Sequence[Parcel]) -> Any:
    return pa.record_batch([*map(list, zip(*parcels, strict=True))], schema=_ARROW)


def _mapped(frame: SparkFrame, task: Callable[..., Any], schema: Any) -> SparkFrame:
    with quiet():
        return frame.mapInArrow(partial(_reading_first, task), schema)


def _reading_first(task: Callable[..., Any], batches: Iterator[Any]) -> Iterator[Any]:
    """Hold a task's output back until its input ends.

    One socket carries both, and Linux can stall it for good when it is full in both directions.
    """
    with temporary_file(in_memory=ROOM) as held:
        for batch in task(batches):
            pickle.dump(batch, held, pickle.HIGHEST_PROTOCOL)
        deque(batches, maxlen=0)
        yield from _loaded(held)


def _packer(session: Session, key: str | None, source: int, stage: int) -> _Packer:
    partitions = str(session.conf.get("spark.sql.shuffle.partitions"))
    return _Packer(key, source, stage, int(partitions) if partitions.isdecimal() else 200, _probe())


def _probe() -> int:
    """Polars may hash differently from one version to the next, which would split queries."""
    return hash(tuple(pl.Series([id]).hash()[0] for id in (7, "rankgauge")))


def partition_number() -> int:
    from pyspark import TaskContext

    task = TaskContext.get()
    return int(task.partitionId()) if task else 0

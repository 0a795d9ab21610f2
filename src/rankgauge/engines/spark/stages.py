"""Moves rows and results between Spark's stages as packets, which Spark treats as plain bytes.

Work on an executor yields frames and other objects. Frames are split into buckets by a key, so a
query that straddles batches or partitions comes together again. Any other object is a result for
the driver, and so is an ``InputError``, which Spark would otherwise retry and bury in a Java trace.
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
from rankgauge.base.tables import collect_spark
from rankgauge.engines.spark.readers import Remote, attached, detached
from rankgauge.engines.spark.session import (
    Session,
    SparkFrame,
    failures,
    preferring,
    quiet,
    setting,
)
from rankgauge.inputs.keys.spilling import by_bucket, joined, size_of, temporary_file
from rankgauge.inputs.tables.table import Table

ROOM = 32 << 20  # Bytes of rows that a task splits, or measures, at once.
_SLICE = 8 << 10
# Spark adds up a batch's bytes after every row unless the limit is this very number, which makes
# sending rows to Python four times slower. Small slices bound a batch instead.
_FAST_ARROW = {
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    "spark.sql.execution.arrow.maxRecordsPerBatch": "32768",
}
_COLUMNS = "bucket int, source int, position long, data binary"
_ARROW = pa.schema(
    {"bucket": pa.int32(), "source": pa.int32(), "position": pa.int64(), "data": pa.binary()}
)
_RESULTS = -1  # the bucket of what goes to the driver

Packet = tuple[int, int, int, bytes]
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
        """Arrow batches of packets."""
        positions = count(partition << 32)
        for message in self._messages(work):
            packets = [
                (bucket, self.source, next(positions), data[at : at + _SLICE])
                for bucket, content in message
                for data in [pickle.dumps(content)]
                for at in range(0, len(data), _SLICE)
            ]
            yield _batch(packets)

    def _messages(self, work: Iterable[Any]) -> Iterator[Iterable[tuple[int, Any]]]:
        held: list[pl.DataFrame] = []
        try:
            if _probe() != self.probe:
                raise InputError("Install the driver's version of Polars on every executor.")
            for made in work:
                if not isinstance(made, pl.DataFrame):
                    yield [(_RESULTS, made)]
                    continue
                held.append(made)
                if sum(map(size_of, held)) >= ROOM:
                    yield self._split(joined(held))
                    held = []
            if held:
                yield self._split(joined(held))
        except InputError as error:
            yield [(_RESULTS, _Failure(self.stage, str(error)))]

    def _split(self, frame: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        """Every bucket gets a piece, so that each knows every source's columns."""
        frame = frame.with_columns(_narrow(c) for c in frame if c.dtype == pl.Int64)
        pieces, empty = by_bucket(frame, self.key or "", self.buckets), frame.clear()
        return ((bucket, pieces.get(bucket, empty)) for bucket in range(self.buckets))


@dataclass(frozen=True)
class Stage:
    """Packets in a lazy Spark DataFrame, from ``sources`` tables. Only ``collect`` runs a job."""

    packets: SparkFrame
    sources: int = 1
    number: int = 0

    @classmethod
    def scan(
        cls,
        session: Session,
        table: Table,
        columns: Sequence[str],
        work: Callable[[Table], Iterable[Any]],
        key: str | None = None,
        source: int = 0,
    ) -> "Stage":
        """``work`` on each partition; on the driver for a table that only it can read."""
        packer = _packer(session, key, source, 0)
        if not isinstance(root := table.reader.root, Remote):
            packets = list(_packets(packer.pack(_lazily(work, table), 0)))
            with quiet():
                return cls(session.createDataFrame(packets, _COLUMNS))
        stored = table.reader.root_columns(table.stored(columns))
        roles, (frame, decode) = detached(table, stored), root.partitions(stored)

        def on_partition(batches: Iterator[Any]) -> Iterator[Any]:
            frames = filter(len, decode(batches))
            if (first := next(frames, None)) is not None:
                yield from work(attached(roles, partition_number(), chain([first], frames)))

        def task(batches: Iterator[Any]) -> Iterator[Any]:
            yield from packer.pack(on_partition(batches), partition_number())

        return cls(_mapped(frame, task, _COLUMNS))

    @classmethod
    def union(cls, stages: Sequence["Stage"]) -> "Stage":
        return cls(
            reduce(lambda a, b: a.union(b), (stage.packets for stage in stages)), len(stages)
        )

    def regroup(self, work: Regrouped, key: str | None = None) -> "Stage":
        """``work`` on each partition of the keys: a frame for each source, in input order."""
        sources, stage = self.sources, self.number + 1
        packer = _packer(self.packets.sparkSession, key, 0, stage)

        def task(batches: Iterator[Any]) -> Iterator[Any]:
            yield from packer.pack(_unpacked(batches, sources, work), partition_number())

        return Stage(_mapped(self._shuffled(), task, _COLUMNS), 1, stage)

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

    def collect(self) -> list[Any]:
        """Run every stage, and bring the results here. The earliest error is raised."""
        session = self.packets.sparkSession
        with failures("Spark could not finish"), preferring(session, _FAST_ARROW):
            rows = collect_spark(self.packets).sort_by(
                [("source", "ascending"), ("position", "ascending")]
            )
        results = list(_contents(rows["data"].to_pylist()))
        if failed := [result for result in results if isinstance(result, _Failure)]:
            raise InputError(min(failed, key=lambda failure: failure.stage).message)
        return results

    def _shuffled(self) -> SparkFrame:
        return self.packets.repartition("bucket").sortWithinPartitions(
            "bucket", "source", "position"
        )


def _unpacked(batches: Iterator[Any], sources: int, work: Regrouped) -> Iterator[Any]:
    """Earlier results, and what ``work`` makes of a few whole buckets at a time."""
    held: list[list[pl.DataFrame]] = [[] for _ in range(sources)]
    size = 0
    for bucket, group in chain(groupby(_packets(batches), itemgetter(0)), [(None, ())]):
        for source, own in groupby(group, itemgetter(1)):
            contents = list(_contents(map(itemgetter(3), own)))
            if bucket == _RESULTS:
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
    """Half the bytes to send, where the integers fit."""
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


def _batch(packets: Sequence[Packet]) -> Any:
    return pa.record_batch([*map(list, zip(*packets, strict=True))], schema=_ARROW)


def _packets(batches: Iterable[Any]) -> Iterator[Any]:
    return (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))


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
    partitions = str(setting(session, "spark.sql.shuffle.partitions"))
    return _Packer(key, source, stage, int(partitions) if partitions.isdecimal() else 200, _probe())


def _probe() -> int:
    """Polars may hash differently from one version to the next, which would split queries."""
    return hash(tuple(pl.Series([id]).hash()[0] for id in (7, "rankgauge")))


def partition_number() -> int:
    from pyspark import TaskContext

    task = TaskContext.get()
    return int(task.partitionId()) if task else 0

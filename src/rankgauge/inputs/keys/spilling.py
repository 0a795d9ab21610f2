"""Regroups streams of rows so that each key's rows arrive together, in bounded memory."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import IO

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import starts_of
from rankgauge.inputs.keys.numbering import sort_rows

BUDGET = 96 << 20  # Bytes of rows that may be held at once.
BUCKETS = 256


def by_key(
    streams: Sequence[Iterable[pl.DataFrame]], key: str, *, budget: int | None = None
) -> Iterator[list[pl.DataFrame]]:
    """Yield one frame per stream, with all of a key's rows in the same yield, in input order.

    There is one yield if everything fits ``budget``. Otherwise rows pass through a temporary
    file, which has no name and so vanishes however the process ends. The key 7 goes with "7".
    """
    return _regroup(streams, key, budget or BUDGET, seed=0)


def _regroup(
    streams: Sequence[Iterable[pl.DataFrame]], key: str, budget: int, seed: int
) -> Iterator[list[pl.DataFrame]]:
    rests = [iter(stream) for stream in streams]
    held: list[list[pl.DataFrame]] = []
    room = budget
    for rest in rests:
        frames, size = _take(rest, room)
        held.append(frames)
        room -= size
    if room > 0:
        yield [joined(_drain(frames)) for frames in held]
        return
    with temporary_file() as file:
        spills = [
            _Spill(file, chain(_drain(frames), rest), key, budget // 2, seed)
            for frames, rest in zip(held, rests, strict=True)
        ]
        sizes = [sum(spill.sizes[bucket] for spill in spills) for bucket in range(BUCKETS)]
        for buckets, size in _runs(sizes, budget // 4):
            parts = [spill.read(buckets) for spill in spills]
            if size > budget and size < sum(sizes):  # Otherwise it is one giant key.
                yield from _regroup(parts, key, budget, seed + 1)
            else:
                yield [joined(part) for part in parts]


class _Spill:
    """One stream, written to ``file`` in pieces that each hold rows of one bucket."""

    def __init__(
        self, file: IO[bytes], frames: Iterator[pl.DataFrame], key: str, room: int, seed: int
    ) -> None:
        self._file, self._empty = file, pl.DataFrame()
        self._pieces: list[list[tuple[int, int]]] = [[] for _ in range(BUCKETS)]
        self.sizes = [0] * BUCKETS
        while taken := _take(frames, room)[0]:
            frame = joined(_drain(taken))
            self._empty = frame.clear()
            pieces = by_bucket(frame, key, BUCKETS, seed)
            for bucket, piece in pieces.items():
                self._write(bucket, piece)
            del frame, pieces

    def _write(self, bucket: int, piece: pl.DataFrame) -> None:
        buffer = io.BytesIO()
        piece.write_ipc_stream(buffer)
        self._pieces[bucket].append((self._file.tell(), self._file.write(buffer.getbuffer())))
        self.sizes[bucket] += size_of(piece)

    def read(self, buckets: Sequence[int]) -> Iterator[pl.DataFrame]:
        pieces = [piece for bucket in buckets for piece in self._pieces[bucket]]
        for start, length in pieces:
            self._file.seek(start)
            yield pl.read_ipc_stream(self._file.read(length))
        if not pieces:
            yield self._empty


def by_bucket(
    frame: pl.DataFrame, key: str, buckets: int, seed: int = 0
) -> dict[int, pl.DataFrame]:
    """Rows by their key's bucket. Text that spells an integer goes where that integer goes."""
    keys = frame[key]
    whole = keys.cast(pl.Int64, strict=False)
    hashes = whole.hash(seed)
    if whole.null_count() > keys.null_count():
        spelled = keys.cast(pl.String).hash(seed)
        hashes = hashes.zip_with(whole.is_not_null() | keys.is_null(), spelled)
    codes = ((hashes.to_numpy() >> 32) * buckets >> 32).astype(np.min_scalar_type(buckets - 1))
    starts = starts_of(np.bincount(codes))
    rows, spans = frame[sort_rows(codes)[0]], pairwise(starts.tolist())
    return {bucket: rows[low:high] for bucket, (low, high) in enumerate(spans) if high > low}


def _runs(sizes: Sequence[int], room: int) -> Iterator[tuple[list[int], int]]:
    """Neighbouring buckets that fit ``room`` together, and their size."""
    buckets: list[int] = []
    total = 0
    for bucket, size in enumerate(sizes):
        if total and total + size > room:
            yield buckets, total
            buckets, total = [], 0
        buckets.append(bucket)
        total += size
    if total:
        yield buckets, total


def _take(frames: Iterator[pl.DataFrame], room: int) -> tuple[list[pl.DataFrame], int]:
    """The next frames, up to the first that fills ``room``, and their size."""
    taken, size = [], 0
    while size < max(room, 1) and (frame := next(frames, None)) is not None:
        taken.append(frame)
        size += size_of(frame)
    return taken, size


def size_of(frame: pl.DataFrame) -> int:
    """Polars' estimate leaves out the 16 bytes that each text value takes beside its letters."""
    return int(frame.estimated_size()) + 16 * frame.height * frame.dtypes.count(pl.String())


def _drain(frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Hand over each frame without keeping it alive."""
    frames.reverse()
    while frames:
        yield frames.pop()


def joined(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(list(frames) or [pl.DataFrame()], how="vertical_relaxed", rechunk=True)


@contextmanager
def temporary_file(in_memory: int = 1) -> Iterator[IO[bytes]]:
    """A nameless file, which stays in memory until it passes that many bytes."""
    import tempfile

    try:
        with tempfile.SpooledTemporaryFile(in_memory, prefix="rankgauge-") as file:
            yield file
    except OSError as error:
        raise InputError(
            f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with room."
        ) from None

"""Notices that an input is no longer the one that was first read."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError

_SMALL_FILES = 1 << 20  # Up to this many bytes, files are known by their content.
_GLIMPSED_ROWS = 10_000


def changed(name: str) -> InputError:
    return InputError(
        f"{name} has changed since it was first read, so a second look would show other numbers. "
        "Evaluate it again, and leave it as it is until any report is written."
    )


def stamp(paths: Sequence[str]) -> list[object]:
    """What differs once one of the files has been rewritten or removed."""
    try:
        stats = [os.stat(path) for path in paths]
        if sum(stat.st_size for stat in stats) <= _SMALL_FILES:
            return [zlib.crc32(Path(path).read_bytes()) for path in paths]
    except OSError:
        return []
    return [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]


def glimpse(column: pl.Series) -> bytes:
    """Evenly spread values of a column of numbers, whose memory the caller may share."""
    if not column.dtype.is_numeric() or column.dtype in (pl.Int128, pl.UInt128, pl.Decimal):
        return b""
    rows = np.arange(0, len(column), len(column) // _GLIMPSED_ROWS + 1)
    return column.gather(rows).to_numpy().tobytes()


def checksum(frame: pl.DataFrame) -> int:
    """A sum over the rows, blind to their order and to the last bits of their floats."""
    hashable = frame.select(pl.exclude(pl.Object)).cast({pl.Float64: pl.Float32})
    return int(hashable.hash_rows().cast(pl.Int128).sum()) if hashable.width else 0

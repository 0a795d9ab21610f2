"""Many lists in one flat array: list ``i`` owns the rows ``starts[i]:starts[i + 1]``."""

from itertools import pairwise

import numpy as np

from rankgauge.base.kernels import Array

CHUNK_ROWS = 1 << 20


def starts_of(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def owners(starts: Array) -> Array:
    """The list that each row belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def owners_of(starts: Array, rows: Array) -> Array:
    """The list that each of some rows belongs to."""
    return np.searchsorted(starts, rows, side="right") - 1


def owner_of(starts: Array, row: int) -> int:
    return int(owners_of(starts, np.asarray(row)))


def offsets(starts: Array) -> Array:
    """Each row's place within its list, from 0."""
    return np.asarray(np.arange(starts[0], starts[-1]) - np.repeat(starts[:-1], np.diff(starts)))


def rows_between(lows: Array, highs: Array) -> Array:
    """The rows of every span ``lows[i]:highs[i]``, one span after another."""
    starts = starts_of(highs - lows)
    return np.asarray(np.arange(starts[-1]) + np.repeat(lows - starts[:-1], highs - lows))


def sorted_distinct(values: Array) -> Array:
    """``np.unique``, which hashes and is many times slower when most values differ."""
    ordered = np.sort(values)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]])


def chunks(starts: Array, rows: int = CHUNK_ROWS) -> list[slice]:
    """Runs of whole lists with about ``rows`` rows each; at least one run."""
    count = len(starts) - 1
    pieces = -(-int(starts[-1]) // rows)
    # An even number of equal pieces keeps two threads busy to the end.
    marks = np.linspace(0, starts[-1], pieces + pieces % 2 + 1 if pieces > 1 else 2)[1:-1]
    cuts = sorted({*np.searchsorted(starts, marks.astype(np.int64)).tolist()} - {0, count})
    return [slice(low, high) for low, high in pairwise([0, *cuts, count])]

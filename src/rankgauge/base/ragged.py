"""Many lists in one flat array: list ``i`` owns the rows ``starts[i]:starts[i + 1]``."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CHUNK_ROWS = 1 << 20
_SMALL = 1 << 13  # Padding this many cells costs less than a further round of NumPy calls.


def starts_of(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def lengths_of(starts: Array) -> Array:
    lengths: Array = starts[1:] - starts[:-1]
    return lengths


def owners(starts: Array) -> Array:
    """The list that each row belongs to."""
    return np.arange(len(starts) - 1).repeat(lengths_of(starts))


def owners_of(starts: Array, rows: Array) -> Array:
    """The list that each of some rows belongs to."""
    return starts.searchsorted(rows, side="right") - 1


def owner_of(starts: Array, row: int) -> int:
    return int(owners_of(starts, np.asarray(row)))


def offsets(starts: Array) -> Array:
    """Each row's index within its list."""
    rows = np.arange(starts[0], starts[-1])
    rows -= starts[:-1].repeat(lengths_of(starts))
    return rows


def rows_between(lows: Array, highs: Array) -> Array:
    """The rows of every span ``lows[i]:highs[i]``, one span after another."""
    lengths = highs - lows
    starts = starts_of(lengths)
    rows = np.arange(starts[-1])
    rows += (lows - starts[:-1]).repeat(lengths)
    return rows


def rows_where(mask: Array, starts: Array) -> tuple[Array, Array]:
    """The rows that a mask picks, and where each list starts among them."""
    rows = mask.nonzero()[0]
    return rows, rows.searchsorted(starts)


def count_where(mask: Array, starts: Array) -> Array:
    """How many rows of each list a mask picks."""
    return lengths_of(rows_where(mask, starts)[1])


def follows(related: Array, starts: Array) -> Array:
    """From a comparison of each row with the next: whether it holds of a row and the one before.

    It never holds across lists. A last, false entry stands for the row after the end.
    """
    linked = np.empty(starts[-1] + 1, bool)
    linked[1:-1] = related
    linked[starts] = False
    return linked


def running_totals(counts: Array, starts: Array) -> Array:
    """For each row, the sum of the whole numbers before it in its list."""
    totals = starts_of(counts)
    before: Array = totals[:-1] - totals[starts[:-1]].repeat(lengths_of(starts))
    return before


def similar_lengths(lengths: Array) -> Iterator[Array | slice]:
    """Groups of lists that can be padded to one length for at most twice the cells."""
    if lengths.max(initial=0) * len(lengths) <= 1.25 * lengths.sum() + _SMALL:
        yield slice(None)
    else:
        powers = np.frexp(np.maximum(lengths - 1, 1))[1]
        yield from ((powers == power).nonzero()[0] for power in np.bincount(powers).nonzero()[0])


def rectangles(values: Array, starts: Array, fill: float) -> Iterator[tuple[Array | slice, Array]]:
    """Groups of lists, each with a matrix that has a row for each list, padded with ``fill``.

    NumPy can then sort or accumulate every list in one call. A matrix may be a view of ``values``.
    """
    lengths = lengths_of(starts)
    longest = int(lengths.max(initial=1))
    if longest * len(lengths) == len(values):
        yield slice(None), values.reshape(-1, longest)
        return
    padded = np.concatenate([values, np.empty(longest, values.dtype)])
    for lists in similar_lengths(lengths):
        width = int(lengths[lists].max(initial=1))
        matrix = _windows(padded, width)[starts[:-1][lists]]
        past_end = _windows(np.arange(2 * width) >= width, width)[width - lengths[lists]]
        np.copyto(matrix, values.dtype.type(fill), where=past_end)
        yield lists, matrix


def along_lists(
    change: Callable[[Array], object], values: Array, starts: Array, fill: float
) -> tuple[Array, Array]:
    """Let ``change`` overwrite the rows of each rectangle, and perhaps ``values`` with them.

    Returns the rectangles as one flat array, and where each list begins in it.
    """
    lows, pieces, done = np.empty(len(starts) - 1, np.int64), [], 0
    for lists, matrix in rectangles(values, starts, fill):
        change(matrix)
        lows[lists] = np.arange(done, done + matrix.size, matrix.shape[1])
        pieces.append(matrix.ravel())
        done += matrix.size
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces), lows


def _windows(values: Array, width: int) -> Array:
    """A view whose row ``i`` is ``values[i : i + width]``."""
    shape = len(values) - width + 1, width
    return np.ndarray(shape, values.dtype, values.data, strides=values.strides * 2)


def sorted_distinct(values: Array) -> Array:
    """``np.unique``, which hashes and is many times slower when most values differ."""
    ordered = np.sort(values)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]])


def find_sorted(values: Array, ascending: Array) -> Array:
    """Each value's index among some sorted ones, or -1."""
    at = ascending.searchsorted(values)
    return np.where((at < len(ascending)) & (np.append(ascending, 0)[at] == values), at, -1)


def chunks(starts: Array, rows: int = CHUNK_ROWS) -> list[slice]:
    """Runs of whole lists with about ``rows`` rows each; at least one run."""
    count = len(starts) - 1
    if (pieces := -(-int(starts[-1]) // rows)) < 2:
        return [slice(0, count)]
    # An even number of equal pieces keeps two threads busy to the end.
    ends = np.linspace(0, starts[-1], pieces + pieces % 2 + 1)[1:-1]
    cuts = sorted({*np.searchsorted(starts, ends.astype(np.int64)).tolist()} - {0, count})
    return [slice(low, high) for low, high in pairwise([0, *cuts, count])]

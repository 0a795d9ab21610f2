"""Finds the best rows of each list, in order, without sorting the rest."""

from dataclasses import dataclass

import numpy as np

from rankgauge.base.kernels import Array, helper, kernel
from rankgauge.base.ragged import offsets, rows_between, starts_of

EVERYTHING = 1 << 40  # a depth or cutoff that no list reaches
_LONG = 4000  # rows of one list, from which NumPy sorts it sooner
_BLOCK = 16  # values that the processor compares at once


@dataclass(frozen=True)
class Top:
    """Each list's leading rows, best first. A tie that starts within the depth is kept whole.

    ``first`` is the rank, from 0, at which the row's tie starts, and ``size`` that tie's size.
    """

    starts: Array
    rows: Array
    first: Array
    size: Array

    def untied(self) -> "Top":
        """The same rows, each with a rank of its own."""
        ranks = offsets(self.starts).astype(np.int32)
        return Top(self.starts, self.rows, ranks, np.ones_like(ranks))

    def order_within_ties(self, *keys: Array) -> Array:
        """The order that sorts each tie by ``keys``, ascending; the last key leads."""
        order, tied = np.arange(len(self.rows)), np.flatnonzero(self.size > 1)
        opens = (offsets(self.starts) == self.first)[tied]
        ties, members = np.append(np.flatnonzero(opens), len(tied)), tied
        for key in keys:
            members = members[top_rows(-comparable(key[members], 64), ties, EVERYTHING).rows]
        order[tied] = members
        return order


class NotANumber(Exception):
    """Carries the row of a NaN score to the caller, who knows its name."""


def comparable(scores: Array, bits: int) -> Array:
    """Scores as floats that order and tie as they would in ``bits`` bits."""
    if bits == 32:
        with np.errstate(over="ignore"):
            return scores.astype(np.float32, copy=False)
    if scores.dtype in (np.float32, np.float64):
        return scores
    floats = scores.astype(np.float64)
    if scores.dtype.kind in "iu" and np.abs(floats).max(initial=0) >= 2**53:
        return np.unique(scores, return_inverse=True)[1].astype(np.float64)
    return floats


def count_above(floor: float | None, scores: Array, starts: Array) -> Array | None:
    """How many scores of each list lie above ``floor``, if there is one."""
    if floor is None:
        return None
    running = starts_of(scores[starts[0] : starts[-1]] > floor)
    return np.asarray(np.diff(running[starts - starts[0]]))


def top_rows(scores: Array | None, starts: Array, depth: int) -> Top:
    """Rank lists by descending score, or as they stand when there are no scores."""
    if scores is None:
        kept = np.minimum(np.diff(starts), depth)
        top_starts = starts_of(kept)
        rows, first = np.empty(top_starts[-1], np.int64), np.empty(top_starts[-1], np.int32)
        _as_listed(starts, top_starts, rows, first)
        return Top(top_starts, rows, first, np.ones(len(rows), np.int32))
    top_starts = np.zeros(len(starts), np.int64)
    rows, (first, size) = np.empty(len(scores), np.int64), np.empty((2, len(scores)), np.int32)
    longest = int(np.diff(starts).max(initial=0))
    order = _long_lists_sorted(scores, starts, depth) if min(longest, depth) >= _LONG else None
    listed = scores if order is None else scores.take(order)
    if not _select(listed, starts, depth, *_workspace(longest), top_starts, rows, first, size):
        raise NotANumber(int(np.isnan(scores).argmax()))
    count = top_starts[-1]
    rows = rows[:count] if order is None else order.take(rows[:count])
    return Top(top_starts, rows, first[:count], size[:count])


def best_values(values: Array, lows: Array, highs: Array, depth: int) -> tuple[Array, Array]:
    """The ``depth`` largest values above 0 of each span, descending; as starts and values."""
    lengths = highs - lows
    starts = np.zeros(len(lows) + 1, np.int64)
    best = np.empty(np.minimum(lengths, depth).sum())
    if values.size > 4 * lengths.sum():  # Keep a few small spans from counting as large work.
        values, packed = values[rows_between(lows, highs)], starts_of(lengths)
        lows, highs = packed[:-1], packed[1:]
    _best(values, lows, highs, depth, *_workspace(int(lengths.max(initial=0))), starts, best)
    return starts, best[: starts[-1]]


def _long_lists_sorted(scores: Array, starts: Array, depth: int) -> Array:
    """The rows, with those of each long list that is wanted in depth sorted stably, best first.

    NumPy sorts integers several times faster than anything sorts pairs. So each score gives up its
    last bits to its row, and a second sort mends the few neighbours that only those bits part.
    """
    order, lengths = np.arange(len(scores)), np.diff(starts)
    for query in np.flatnonzero((lengths >= _LONG) & (lengths <= 4 * depth)):
        rows, own = order[starts[query] : starts[query + 1]], scores[starts[query] :]
        rising = np.subtract(0.0, own[: len(rows)], dtype=np.float64)
        bits, spare = rising.view(np.int64), (1 << len(rows).bit_length()) - 1
        keys = (bits ^ (bits >> 63 & 2**63 - 1)) & ~spare | rows - starts[query]
        keys.sort()
        keys &= spare
        rows[:] = keys.take(rising.take(keys).argsort(kind="stable")) + starts[query]
    return order


def _workspace(longest: int) -> tuple[Array, Array, Array, Array]:
    room = longest + 12 * _BLOCK
    return np.empty(room), np.empty(room, np.int64), np.empty(room), np.empty(room, np.int64)


@kernel(writes="rows first")
def _as_listed(starts: Array, top_starts: Array, rows: Array, first: Array) -> None:
    for query in range(len(starts) - 1):
        out = top_starts[query]
        for i in range(top_starts[query + 1] - out):
            rows[out + i], first[out + i] = starts[query] + i, i


@kernel(writes="keys tags spare_keys spare_tags top_starts rows first size", cost=8)
def _select(
    scores: Array,
    starts: Array,
    depth: int,
    keys: Array,
    tags: Array,
    spare_keys: Array,
    spare_tags: Array,
    top_starts: Array,
    rows: Array,
    first: Array,
    size: Array,
) -> bool:
    """Fill the fields of ``Top``. Returns false at a NaN."""
    out = 0
    for query in range(len(starts) - 1):
        low = starts[query]
        listed = scores[low : starts[query + 1]]
        if _descends(listed):
            count = _with_ties(listed, depth)
            for i in range(count):
                keys[i], tags[i] = listed[i], i
        else:
            floor = _floor(listed, depth, keys, tags, spare_keys, spare_tags)
            count = broken = 0
            for i in range(len(listed)):
                tags[count] = i
                count += not listed[i] < floor
            for i in range(count):
                keys[i] = key = listed[tags[i]]
                broken += key != key
            if broken:
                return False
            _sort(keys, tags, spare_keys, spare_tags, count)
            count = _with_ties(keys[:count], depth)
        start, end = 0, count
        for i in range(count):
            start = i if i and keys[i] != keys[i - 1] else start
            rows[out + i], first[out + i] = low + tags[i], start
        for i in range(count - 1, -1, -1):
            size[out + i] = end - first[out + i]
            end = i if first[out + i] == i else end
        out += count
        top_starts[query + 1] = out
    return True


@kernel(writes="keys tags spare_keys spare_tags starts best", cost=6)
def _best(
    values: Array,
    lows: Array,
    highs: Array,
    depth: int,
    keys: Array,
    tags: Array,
    spare_keys: Array,
    spare_tags: Array,
    starts: Array,
    best: Array,
) -> None:
    out = 0
    for query in range(len(lows)):
        listed = values[lows[query] : highs[query]]
        floor = max(0.0, _floor(listed, depth, keys, tags, spare_keys, spare_tags))
        count = 0
        for i in range(len(listed)):
            keys[count] = listed[i]
            count += listed[i] > floor
        if count <= _BLOCK:  # An insertion sort with no branches, as there are no tags to move.
            for i in range(1, count):
                key = keys[i]
                for j in range(i):
                    keys[j], key = _larger(keys[j], key), keys[j] if keys[j] < key else key
                keys[i] = key
        elif not _descends(keys[:count]):
            _sort(keys, tags, spare_keys, spare_tags, count)
        # Enough values equal a floor above 0 to fill the depth.
        for i in range(depth if floor > 0 else min(count, depth)):
            best[out] = keys[i] if i < count else floor
            out += 1
        starts[query + 1] = out


@helper
def _larger(one: float, other: float) -> float:
    """Unlike ``max``, this compiles to a single instruction."""
    return one if one > other else other


@helper
def _with_ties(ordered: Array, depth: int) -> int:
    """How many values reach ``depth``, with those that tie the last."""
    count = min(depth, len(ordered))
    while count < len(ordered) and ordered[count] == ordered[count - 1]:
        count += 1
    return count


@helper
def _descends(values: Array) -> bool:
    """Whether the values are in order already; never with a NaN among them."""
    if len(values) < 2:
        return len(values) == 0 or bool(values[0] == values[0])
    if values[0] < values[len(values) - 1] and len(values) > 8 * _BLOCK:
        return False
    later, steps = values[1:], 0
    for i in range(len(later)):
        steps += values[i] >= later[i]
    return steps == len(later)


@helper
def _floor(
    values: Array, depth: int, keys: Array, tags: Array, spare_keys: Array, spare_tags: Array
) -> float:
    """A value that at least ``depth`` values reach, and few more do.

    The values are dealt into lanes. The ``depth`` best lanes each hold a value at or above the
    weakest of their maxima. No step branches on the data, which is what makes this fast.
    """
    lanes = (depth + depth // 2 + _BLOCK - 1) // _BLOCK * _BLOCK
    if len(values) < 2 * lanes:
        return -np.inf
    for lane in range(lanes):
        keys[lane] = -np.inf
    last = len(values) // lanes * lanes - lanes
    for at in range(0, last + 1, 2 * lanes):
        one, other = values[at:], values[min(at + lanes, last) :]
        for lane in range(lanes):
            keys[lane] = _larger(_larger(one[lane], other[lane]), keys[lane])
    _sort(keys, tags, spare_keys, spare_tags, lanes)
    return float(keys[depth - 1])


@helper
def _sort(keys: Array, tags: Array, spare_keys: Array, spare_tags: Array, count: int) -> None:
    """Sort keys descending, stably, and their tags with them: short runs first, then merges."""
    width = 4 * _BLOCK
    for low in range(0, count, width):
        _sort_run(keys[low:], tags[low:], spare_keys, spare_tags, min(width, count - low))
    while width < count:
        for low in range(0, count - width, 2 * width):
            _merge(
                keys[low:], tags[low:], spare_keys, spare_tags, width, min(2 * width, count - low)
            )
        width *= 2


@helper
def _sort_run(keys: Array, tags: Array, spare_keys: Array, spare_tags: Array, count: int) -> None:
    """Place each key by counting the larger ones, which vectorises and never mispredicts."""
    padded = (count + _BLOCK - 1) // _BLOCK * _BLOCK
    above, placed = spare_tags[padded:], spare_tags[2 * padded :]
    for i in range(padded):
        key = keys[i]
        spare_keys[i], spare_tags[i], above[i] = key if i < count else -np.inf, tags[i], 0
    for low in range(0, padded, _BLOCK):
        block = spare_keys[low:]
        for i in range(padded):
            key, larger = spare_keys[i], 0
            for j in range(_BLOCK):
                larger += block[j] > key
            above[i] += larger
    total = 0
    for i in range(count):
        keys[above[i]], tags[above[i]] = spare_keys[i], spare_tags[i]
        total += above[i]
    if total < count * (count - 1) // 2:  # Equal keys took the same place.
        for i in range(count):
            placed[i] = 0
        for i in range(count):
            place = above[i] + placed[above[i]]
            keys[place], tags[place] = spare_keys[i], spare_tags[i]
            placed[above[i]] += 1


@helper
def _merge(
    keys: Array, tags: Array, spare_keys: Array, spare_tags: Array, middle: int, end: int
) -> None:
    for i in range(end):
        spare_keys[i], spare_tags[i] = keys[i], tags[i]
    left, right = 0, middle
    while left < middle and right < end:
        later = spare_keys[right] > spare_keys[left]
        source, place = left + later * (right - left), left + right - middle
        keys[place], tags[place] = spare_keys[source], spare_tags[source]
        left, right = left + 1 - later, right + later
    for i in range(left, middle):
        keys[end - middle + i], tags[end - middle + i] = spare_keys[i], spare_tags[i]

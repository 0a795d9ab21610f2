"""Numbers distinct 64-bit keys, and sorts rows by key without leaving the processor's cache."""

from itertools import pairwise

import numpy as np

from rankgauge.base.kernels import Array, in_threads, kernel, thread_count
from rankgauge.base.ragged import starts_of

MIXER = -0x61C8864680B583EB  # 2^64 over the golden ratio, as a signed integer
BUCKET_ROWS, _MOST_BUCKETS = 1 << 18, 512


def number(values: Array, room: int = 1 << 18) -> tuple[Array, Array]:
    """Each value's number in order of appearance, and the first row of each number."""
    codes, firsts = np.empty((2, len(values)), np.uint32)
    distinct = np.empty(len(values), np.int64)
    room = min(len(values), room - 1)  # A small table stays in the processor's cache.
    while True:
        slots = np.zeros(2 << room.bit_length(), np.uint32)
        if (count := _assign(values, 63 - room.bit_length(), slots, distinct, codes, firsts)) >= 0:
            return codes, firsts[:count]
        if (span := int(values.max()) - int(low := values.min())) < 2 * len(values):
            count = _assign_close(values, low, np.zeros(span + 1, np.uint32), codes, firsts)
            return codes, firsts[:count]
        room = min(len(values), room * 8)


@kernel(writes="slots distinct codes firsts", cost=4)
def _assign(
    values: Array, shift: int, slots: Array, distinct: Array, codes: Array, firsts: Array
) -> int:
    """Open addressing, where a slot holds a code plus 1. Returns -1 once it is half full."""
    mask, count = len(slots) - 1, 0
    for row in range(len(values)):
        value = values[row]
        slot = (value ^ (value >> 32)) * MIXER >> shift & mask
        while slots[slot] and distinct[slots[slot] - 1] != value:
            slot = (slot + 1) & mask
        if not slots[slot]:
            if 2 * count > mask:
                return -1
            distinct[count], firsts[count] = value, row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count


@kernel(writes="slots codes firsts", cost=2)
def _assign_close(values: Array, low: int, slots: Array, codes: Array, firsts: Array) -> int:
    """Values that lie close together have a slot each, and need no hashing."""
    count = 0
    for row in range(len(values)):
        code = slots[values[row] - low]
        firsts[count], count = row, count + (code == 0)
        slots[values[row] - low] = code = code if code else count
        codes[row] = code - 1
    return count


class Sorter:
    """A stable counting sort of rows by key, with the groups in order of appearance.

    Placing each row directly would miss the cache every time. So rows are first dealt into
    buckets by key, which writes a few streams, and each bucket then places its own few groups.
    """

    def __init__(self, keys: Array, n_jobs: int) -> None:
        self._n_jobs, rows = n_jobs, len(keys)
        count = min(1 << (rows // BUCKET_ROWS).bit_length(), _MOST_BUCKETS)
        self._shares = _spans(np.linspace(0, rows, min(thread_count(n_jobs), count) + 1))
        self._bucket_of = np.empty(rows, np.uint16)
        sizes = np.zeros((len(self._shares), count), np.int64)

        def survey(share: int) -> None:
            span = self._shares[share]
            _choose_buckets(keys[span], self._bucket_of[span], sizes[share])

        in_threads(survey, range(len(self._shares)), n_jobs)
        ends = starts_of(sizes.T.ravel())
        self._share_cursors = ends[:-1].reshape(count, -1).T
        self._buckets = _spans(ends[:: len(self._shares)])

        dealt_keys, dealt_rows = self._deal(keys), self._deal(np.arange(rows, dtype=np.uint32))
        self._codes = np.empty(rows, np.uint32)

        def number_bucket(span: slice) -> tuple[Array, Array]:
            self._codes[span], firsts = number(dealt_keys[span], room=BUCKET_ROWS // 16)
            return dealt_rows[span][firsts], np.bincount(self._codes[span])

        firsts, group_sizes = zip(*in_threads(number_bucket, self._buckets, n_jobs), strict=True)
        appearance = np.argsort(first_rows := np.concatenate(firsts))
        groups = np.empty_like(appearance)
        groups[appearance] = np.arange(len(groups))
        self._groups = np.split(groups, np.cumsum([*map(len, firsts)])[:-1])
        self.first_rows = first_rows[appearance]
        self.starts = starts_of(np.concatenate(group_sizes)[appearance])
        self.order = self._settle(dealt_rows)

    def arrange(self, values: Array) -> Array:
        """``values[order]``, several times faster."""
        return self._settle(self._deal(values))

    def group_of_each_row(self) -> Array:
        pairs = zip(self._groups, self._buckets, strict=True)
        dealt = np.concatenate([groups.astype(np.uint32)[self._codes[at]] for groups, at in pairs])
        out = np.empty_like(dealt)
        _collect(self._bucket_of, dealt, self._share_cursors[0].copy(), out)
        return out

    def _deal(self, values: Array) -> Array:
        out = np.empty(len(values), values.dtype)

        def deal(share: int) -> None:
            span = self._shares[share]
            _place(self._bucket_of[span], values[span], self._share_cursors[share].copy(), out)

        in_threads(deal, range(len(self._shares)), self._n_jobs)
        return out

    def _settle(self, dealt: Array) -> Array:
        out = np.empty_like(dealt)

        def settle(bucket: int) -> None:
            span = self._buckets[bucket]
            _place(self._codes[span], dealt[span], self.starts[self._groups[bucket]], out)

        in_threads(settle, range(len(self._buckets)), self._n_jobs)
        return out


def placed(values: Array, codes: Array, starts: Array) -> Array:
    """The values in order of their codes, where code ``c`` takes the places from ``starts[c]``."""
    out = np.empty(len(values), values.dtype)
    _place.compiled(codes, values, starts.copy(), out)
    return out


def _spans(ends: Array) -> list[slice]:
    return [slice(low, high) for low, high in pairwise(ends.astype(np.int64).tolist())]


@kernel(writes="buckets sizes", cost=2)
def _choose_buckets(keys: Array, buckets: Array, sizes: Array) -> None:
    for row in range(len(keys)):
        # These bits of the hash are not those that ``_assign`` goes on to use.
        buckets[row] = bucket = (keys[row] ^ (keys[row] >> 32)) * MIXER >> 28 & (len(sizes) - 1)
        sizes[bucket] += 1


@kernel(writes="cursors out", cost=2)
def _place(codes: Array, values: Array, cursors: Array, out: Array) -> None:
    for row in range(len(codes)):
        out[cursors[codes[row]]] = values[row]
        cursors[codes[row]] += 1


@kernel(writes="cursors out", cost=2)
def _collect(codes: Array, placed: Array, cursors: Array, out: Array) -> None:
    """Undoes ``_place``."""
    for row in range(len(codes)):
        out[row] = placed[cursors[codes[row]]]
        cursors[codes[row]] += 1

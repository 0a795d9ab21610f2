"""Finds equal 64-bit keys, numbers them, and sorts rows by such numbers."""

from itertools import pairwise

import numpy as np

from rankgauge.base.ragged import CHUNK_ROWS, Array
from rankgauge.base.threads import in_threads, thread_count

_MIXER = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio
_FIRST_BITS = 22  # Many rows often have few keys, so their first hash table is no larger.


def mixed(keys: Array, seed: int = 0) -> Array:
    """Unsigned keys whose leading bits are spread evenly. Different keys stay different."""
    return keys.view(np.uint64) * np.uint64(pow(_MIXER, seed + 1, 1 << 64))


def first_copies(hashes: Array, tries: int = 0) -> Array:
    """For each row, the first row with the same hash, whose leading bits are spread evenly.

    Every row writes its number into a table, last row first, and reads back the winner. The few
    whose slot went to another hash try again among themselves.
    """
    bits = min(max((4 * len(hashes)).bit_length(), 14), _FIRST_BITS + 3 * tries)
    slots = (hashes[::-1] >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(1 << bits, np.uint32)
    table[slots] = np.arange(len(hashes) - 1, -1, -1, dtype=np.int32).view(np.uint32)
    slots[:] = table.take(slots)[::-1]
    if len(lost := (hashes.take(slots) != hashes).nonzero()[0]):
        slots[lost] = lost.take(first_copies(mixed(hashes.take(lost)), tries + 1))
    return slots


def number(keys: Array) -> tuple[Array, Array]:
    """Each key's number in order of appearance, and the first row of each number."""
    copies = first_copies(mixed(keys))
    firsts = (copies == np.arange(len(keys))).nonzero()[0]
    numbers = np.empty(len(keys), np.int64)
    numbers[firsts] = np.arange(len(firsts))
    return numbers.take(copies), firsts


def can_sort(low: int, high: int, rows: int) -> bool:
    """Whether ``sort_rows`` has room for numbers of this range."""
    return (high - low).bit_length() + rows.bit_length() < 64


def sort_rows(numbers: Array, n_jobs: int = 1) -> tuple[Array, Array]:
    """The rows in stable order of their numbers, and where each distinct number starts in it.

    NumPy sorts plain integers several times faster than it sorts indices, so each number carries
    its row in its low bits.
    """
    count, bits = len(numbers), len(numbers).bit_length()
    packed, step = np.empty(count, np.int64), CHUNK_ROWS // 8

    def pack(at: int) -> None:
        piece = packed[at : at + step]
        np.subtract(numbers[at : at + step], numbers[0], out=piece, dtype=np.int64)
        piece <<= bits
        piece |= np.arange(at, at + len(piece))

    def unpack(at: int) -> Array:
        piece = packed[at : at + step]
        own = piece >> bits
        piece &= (1 << bits) - 1
        return np.flatnonzero(own != np.append(before[at // step], own[:-1])) + at

    in_threads(pack, range(0, count, step), n_jobs)
    _sort(packed, min(thread_count(n_jobs), 1 + count // step))
    before = np.append((packed[:1] >> bits) - 1, packed[step - 1 :: step] >> bits)
    return packed, np.concatenate([*in_threads(unpack, range(0, count, step), n_jobs), [count]])


def _sort(values: Array, threads: int) -> None:
    """Split the values at their median until each thread has a part to sort."""
    if threads < 2:
        values.sort()
        return
    values.partition(middle := len(values) // 2)
    halves = [values[low:high] for low, high in pairwise([0, middle, len(values)])]
    in_threads(lambda half: _sort(half, threads // 2), halves, 2)

"""Brings the rows of each id together, and matches ids between tables. Both are exact."""

from dataclasses import dataclass
from itertools import count, pairwise

import numpy as np
import polars as pl

from rankgauge.base.kernels import Array, in_threads, kernel, thread_count
from rankgauge.base.ragged import CHUNK_ROWS, starts_of

_MIXER = -0x61C8864680B583EB  # 2^64 over the golden ratio, as a signed integer


@dataclass(frozen=True)
class Groups:
    """Distinct ids in order of appearance. Group ``g`` is ``order[starts[g]:starts[g + 1]]``.

    ``order`` keeps each group's rows in input order, and is ``None`` when they lie together.
    """

    ids: pl.Series
    starts: Array
    order: Array | None


def group_rows(ids: pl.Series, n_jobs: int = -1) -> Groups:
    """Group rows by their Int64 or String ids."""
    sample = ids[len(ids) // 2 :][:1000]
    if len(_changes(sample)) < 0.9 * len(sample) or len(ids) < 1000:
        starts = stretches(ids, n_jobs)
        heads = ids.gather(starts[:-1])
        if _ascending(heads) or len(encode(heads)[1]) == len(heads):
            return Groups(heads, starts, None)
    return _group_scattered(ids, n_jobs)


def stretches(ids: pl.Series, n_jobs: int = -1) -> Array:
    """The starts of the stretches of neighbouring rows that share an id."""
    pieces = range(0, len(ids), CHUNK_ROWS)
    cuts = in_threads(lambda at: at + _changes(ids[at : at + CHUNK_ROWS + 1]), pieces, n_jobs)
    return np.concatenate([[0], *cuts, [len(ids)]]) if len(ids) else np.zeros(1, np.int64)


def encode(ids: pl.Series) -> tuple[Array, pl.Series]:
    """Each row's number among the distinct ids, and those ids in order of appearance."""
    for seed in count():
        codes, firsts = _number(keys(ids, seed))
        distinct = ids.gather(firsts)
        exact = ids.dtype == pl.Int64 or len(firsts) == len(ids)
        if exact or (distinct.gather(codes) == ids).all():
            break
    return codes, distinct


def locate(ids: pl.Series, among: pl.Series) -> Array:
    """Where each id stands in ``among``, whose ids are distinct; -1 where it is absent."""
    ids, among = alike(ids, among)
    if len(ids) == len(among) and (ids == among).all():
        return np.arange(len(ids))
    places = encode(pl.concat([among, ids]))[0][len(among) :].astype(np.int64)
    places[places >= len(among)] = -1
    return places


def overlap(ids: pl.Series, others: pl.Series) -> bool:
    """Whether the two share an id. The first few usually settle it."""
    ids, others = alike(ids, others)
    return any(some.is_in(others.implode()).any() for some in (ids[:1000], ids))


def alike(*columns: pl.Series) -> list[pl.Series]:
    """Id columns in one type: integers become text if any column is text."""
    if all(column.dtype == pl.Int64 for column in columns):
        return list(columns)
    return [column.cast(pl.String) for column in columns]


def take(ids: pl.Series, rows: Array) -> pl.Series:
    """``ids.gather(rows)``, which NumPy does faster for integers."""
    if ids.dtype == pl.Int64 and ids.n_chunks() == 1:
        return pl.Series(ids.to_numpy().take(rows))
    return ids.gather(rows)


def keys(ids: pl.Series, seed: int = 0) -> Array:
    """Integer ids as they are, and a 64-bit hash of text ids, whose matches callers confirm."""
    return ids.to_numpy() if ids.dtype == pl.Int64 else ids.hash(seed).to_numpy().view(np.int64)


def _changes(ids: pl.Series) -> Array:
    """The rows whose id differs from the one before."""
    if ids.dtype == pl.Int64:
        numbers = ids.to_numpy()
        return np.flatnonzero(numbers[1:] != numbers[:-1]) + 1
    return (ids[1:] != ids[:-1]).arg_true().to_numpy().astype(np.int64) + 1


def _ascending(ids: pl.Series) -> bool:
    return ids.dtype == pl.Int64 and bool((ids[1:] > ids[:-1]).all())


def _group_scattered(ids: pl.Series, n_jobs: int) -> Groups:
    """A counting sort in which each thread numbers, counts and places its own share of rows."""
    threads = min(thread_count(n_jobs), len(ids) // CHUNK_ROWS + 1)
    shares = list(pairwise(np.linspace(0, len(ids), threads + 1).astype(int).tolist()))

    def survey(share: tuple[int, int]) -> tuple[Array, pl.Series, Array]:
        codes, distinct = encode(ids[share[0] : share[1]])
        sizes = np.zeros(len(distinct), np.int64)
        _count(codes, sizes)
        return codes, distinct, sizes

    codes, found, sizes = zip(*in_threads(survey, shares, n_jobs), strict=True)
    merged, distinct = encode(pl.concat(found))
    groups = np.split(merged, np.cumsum([len(size) for size in sizes])[:-1])
    starts = starts_of(np.bincount(merged, np.concatenate(sizes)).astype(np.int64))
    free, cursors = starts[:-1].copy(), []
    for group, size in zip(groups, sizes, strict=True):
        cursors.append(free[group].astype(np.uint32))
        free[group] += size
    order = np.empty(len(ids), np.uint32)
    in_threads(lambda t: _place(codes[t], shares[t][0], cursors[t], order), range(threads), n_jobs)
    return Groups(distinct, starts, order)


def _number(values: Array) -> tuple[Array, Array]:
    """Each value's number in order of appearance, and the first row of each number."""
    codes, firsts = np.empty((2, len(values)), np.uint32)
    distinct = np.empty(len(values), np.int64)
    room = min(len(values), (1 << 18) - 1)  # A small table stays in the processor's cache.
    while True:
        slots = np.zeros(2 << room.bit_length(), np.uint32)
        if (count := _assign(values, 63 - room.bit_length(), slots, distinct, codes, firsts)) >= 0:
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
        slot = (value ^ (value >> 32)) * _MIXER >> shift & mask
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


@kernel(writes="sizes")
def _count(codes: Array, sizes: Array) -> None:
    for code in codes:
        sizes[code] += 1


@kernel(writes="cursors order", cost=2)
def _place(codes: Array, first_row: int, cursors: Array, order: Array) -> None:
    for row in range(len(codes)):
        order[cursors[codes[row]]] = first_row + row
        cursors[codes[row]] += 1

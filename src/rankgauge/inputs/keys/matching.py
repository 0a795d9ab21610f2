"""Finds each ranked item among its own query's judgments, and spots repeated items."""

from itertools import count

import numpy as np
import polars as pl

from rankgauge.base.ragged import (
    Array,
    chunks,
    lengths_of,
    owners_of,
    rows_between,
    sorted_distinct,
    starts_of,
)
from rankgauge.inputs.keys.grouping import keys, take
from rankgauge.inputs.keys.numbering import first_copies, mixed

_CACHED_ROWS = 1 << 16  # The hash table of this many rows stays in the processor's cache.
_STEP = 40_503  # 2^16 over the golden ratio; it sets the tags of neighbouring lists far apart
_SHORT, _MANY = 48, 10_000  # the longest list, and the fewest rows, for which sifting pays


def match(
    items: pl.Series, starts: Array, judged: pl.Series, judged_starts: Array
) -> tuple[Array, Array, Array]:
    """The rows whose item is among their query's ``judged``, the index of each there, and repeats.

    The repeats are pairs of (row, earlier row with the same item), and only that earliest copy is
    matched. Both id columns have one type, and a query's judged items are distinct.
    """
    for seed in count():
        item_keys, judged_keys, hits, repeats = keys(items, seed), keys(judged, seed), [], []
        for span in chunks(starts + judged_starts, _CACHED_ROWS):
            own, known = (each[span.start : span.stop + 1] for each in (starts, judged_starts))
            size = own[-1] - own[0]
            copies = _first_copies(item_keys, own, judged_keys, known, seed)
            later = (copies[:size] != np.arange(size)).nonzero()[0]
            judgments = (copies[size:] < size).nonzero()[0]
            hits.append([copies[size:].take(judgments) + own[0], judgments + known[0]])
            repeats.append(np.array([later, copies.take(later)]) + own[0])
        (rows, judgments), (later, firsts) = np.hstack(hits), np.hstack(repeats)
        if _same(items, rows, judged, judgments) and _same(items, later, items, firsts):
            break
    by_row = np.sort(rows << 32 | judgments)
    return by_row >> 32, by_row & 0xFFFFFFFF, np.array([later, firsts]).T


def _first_copies(
    item_keys: Array, starts: Array, judged_keys: Array, judged_starts: Array, seed: int
) -> Array:
    """Among the items and then the judged items: each one's first copy in the same query."""
    both = [item_keys[starts[0] : starts[-1]], judged_keys[judged_starts[0] : judged_starts[-1]]]
    hashes, query_bits = mixed(np.concatenate(both), seed), np.uint64(len(starts).bit_length())
    # The query leads each hash, so a query's rows use neighbouring slots of the hash table.
    queries = np.arange(len(starts) - 1, dtype=np.uint64) << np.uint64(64) - query_bits
    hashes >>= query_bits
    hashes[: len(both[0])] |= queries.repeat(lengths_of(starts))
    hashes[len(both[0]) :] |= queries.repeat(lengths_of(judged_starts))
    return first_copies(hashes)


def repeats_within(items: pl.Series, starts: Array) -> Array:
    """Pairs of (row, earlier row of the same list with the same item)."""
    if (longest := int(lengths_of(starts).max(initial=0))) > _SHORT or len(items) < _MANY:
        return match(items, starts, items.clear(), np.zeros_like(starts))[2]
    # Few short lists have a repeat. Comparing 16-bit tags of near rows rules out the others.
    tags = keys(items).astype(np.uint16)
    tags += (np.arange(len(starts) - 1) * _STEP).astype(np.uint16).repeat(lengths_of(starts))
    suspect = np.zeros(len(tags), bool)
    for distance in range(1, longest):
        suspect[distance:] |= tags[distance:] == tags[:-distance]
    lists = sorted_distinct(owners_of(starts, suspect.nonzero()[0]))
    rows, own = rows_between(starts[lists], starts[lists + 1]), starts_of(lengths_of(starts)[lists])
    return rows.take(match(take(items, rows), own, items.clear(), np.zeros_like(own))[2])


def _same(ids: pl.Series, rows: Array, others: pl.Series, other_rows: Array) -> bool:
    """Whether rows with equal hashes truly have equal items."""
    return not len(rows) or take(ids, rows).equals(take(others, other_rows))

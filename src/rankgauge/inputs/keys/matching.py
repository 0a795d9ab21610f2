"""Finds each ranked item among its own query's judgments, and spots repeated items."""

from itertools import count

import numpy as np
import polars as pl

from rankgauge.base.ragged import (
    Array,
    chunks,
    lengths_of,
    starts_of,
)
from rankgauge.inputs.keys.grouping import keys, take
from rankgauge.inputs.keys.numbering import first_copies, mixed

_CACHED_ROWS = 1 << 16  # The hash table of this many rows stays in the processor's cache.
_PAIRS, _MANY = 2_500, 1_000  # the most pairs of a query, and the fewest queries, worth sifting


def match(
    items: pl.Series, starts: Array, judged: pl.Series, judged_starts: Array
) -> tuple[Array, Array, Array]:
    """The rows whose item is among their query's ``judged``, the index of each there, and repeats.

    The repeats are pairs of (row, earlier row with the same item), and only that earliest copy is
    matched. Both id columns have one type, and a query's judged items are distinct.
    """
    find = _sifted if _worth_sifting(starts, judged_starts) else _hashed
    for seed in count():
        found = find(keys(items, seed), starts, keys(judged, seed), judged_starts, seed)
        rows, judgments, later, firsts = found
        if _same(items, rows, judged, judgments) and _same(items, later, items, firsts):
            break
    by_row = np.sort(rows << 32 | judgments)
    return by_row >> 32, by_row & 0xFFFFFFFF, np.array([later, firsts]).T


def repeats_within(items: pl.Series, starts: Array) -> Array:
    """Pairs of (row, earlier row of the same list with the same item)."""
    return match(items, starts, items.clear(), np.zeros_like(starts))[2]


def _worth_sifting(starts: Array, judged_starts: Array) -> bool:
    if len(starts) < _MANY:
        return False
    width, judged_width = (int(lengths_of(each).max()) for each in (starts, judged_starts))
    rows = (starts[-1] + judged_starts[-1]) / len(starts)
    return bool(0 < width * (width / 2 + judged_width) < min(_PAIRS, 32 * rows))


def _sifted(
    item_keys: Array, starts: Array, judged_keys: Array, judged_starts: Array, seed: int
) -> list[Array]:
    """``_hashed`` for short lists. Comparing 16-bit tags pair by pair rules out most rows."""
    tags, known = _tags(item_keys, starts), _tags(judged_keys, judged_starts)
    suspect, wanted = np.zeros(tags.shape, bool), np.zeros(known.shape, bool)
    for place, tag in enumerate(tags):
        copies, hits = tags[:place] == tag, known == tag
        suspect[:place] |= copies
        suspect[place] = copies.any(axis=0) | hits.any(axis=0)
        wanted |= hits
    lists = np.flatnonzero(suspect.any(axis=0))
    rows, starts = _marked(suspect, lists, starts)
    judgments, judged_starts = _marked(wanted, lists, judged_starts)
    found = _hashed(item_keys.take(rows), starts, judged_keys.take(judgments), judged_starts, seed)
    return [*map(np.take, (rows, judgments, rows, rows), found)]


def _tags(keys: Array, starts: Array) -> Array:
    """A column for each list. A short one is filled from the rows that follow it."""
    tags, width = keys.astype(np.uint16), int(lengths_of(starts).max())
    if width * (len(starts) - 1) == len(tags):
        return np.ascontiguousarray(tags.reshape(len(starts) - 1, width).T)
    return tags.take(starts[:-1] + np.arange(width)[:, None], mode="clip")


def _marked(marks: Array, lists: Array, starts: Array) -> tuple[Array, Array]:
    """The rows of some lists whose tags are marked, and where each list starts among them."""
    places, among = np.divmod(np.flatnonzero(marks.take(lists, axis=1)), max(len(lists), 1))
    rows = starts.take(lists).take(among) + places
    own = rows < starts.take(lists + 1).take(among)
    return np.sort(rows[own]), starts_of(np.bincount(among[own], minlength=len(lists)))


def _hashed(
    item_keys: Array, starts: Array, judged_keys: Array, judged_starts: Array, seed: int
) -> list[Array]:
    """Rows and the judgments with the same hash; then repeats and their earliest copies."""
    hits, repeats = [], []
    for span in chunks(starts + judged_starts, _CACHED_ROWS):
        own, known = (each[span.start : span.stop + 1] for each in (starts, judged_starts))
        size = own[-1] - own[0]
        copies = _first_copies(item_keys, own, judged_keys, known, seed)
        later = (copies[:size] != np.arange(size)).nonzero()[0]
        judgments = (copies[size:] < size).nonzero()[0]
        hits.append([copies[size:].take(judgments) + own[0], judgments + known[0]])
        repeats.append(np.array([later, copies.take(later)]) + own[0])
    return [*np.hstack(hits), *np.hstack(repeats)]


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


def _same(ids: pl.Series, rows: Array, others: pl.Series, other_rows: Array) -> bool:
    """Whether rows with equal hashes truly have equal items."""
    return not len(rows) or take(ids, rows).equals(take(others, other_rows))

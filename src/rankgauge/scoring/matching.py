"""Finds each ranked item among its own query's judgments, and spots repeated items."""

import numpy as np
import polars as pl

from rankgauge.base.kernels import Array, kernel
from rankgauge.inputs.grouping import keys
from rankgauge.inputs.numbering import MIXER

_NONE = np.empty(0, np.int64)


def match(
    items: pl.Series, starts: Array, judged: pl.Series, lows: Array, highs: Array
) -> tuple[Array, Array]:
    """For each row, its item's place in ``judged[lows[q]:highs[q]]`` or -1; and the repeats.

    The repeats are pairs of (row, earlier row with the same item), and only that earliest copy is
    matched. Both id columns have one type, and a query's judged items are distinct.
    """
    longest = int(np.diff(starts).max(initial=0))
    seed = 0
    while True:
        slots = np.full(max(4 << longest.bit_length(), 1024), -1, np.int32)
        found, pairs = np.full(len(items), -1, np.int64), np.empty(2 * len(items), np.int32)
        known = keys(judged, seed) if len(judged) else _NONE
        count = _match(keys(items, seed), starts, known, lows, highs, slots, found, pairs)
        repeats = pairs[: 2 * count].reshape(-1, 2)
        if items.dtype == pl.Int64:
            return found, repeats
        hits = np.flatnonzero(found >= 0)
        if _same(items, hits, judged, found[hits]) and _same(
            items, repeats[:, 0], items, repeats[:, 1]
        ):
            return found, repeats
        seed += 1  # Two different ids shared a hash.


def repeats_within(items: pl.Series, starts: Array) -> Array:
    """Pairs of (row, earlier row of the same list with the same item)."""
    return match(items, starts, items.clear(), starts, starts)[1]


def _same(ids: pl.Series, rows: Array, others: pl.Series, other_rows: Array) -> bool:
    return not len(rows) or bool((ids.gather(rows) == others.gather(other_rows)).all())


@kernel(writes="slots found repeats", cost=5)
def _match(
    items: Array,
    starts: Array,
    judged: Array,
    lows: Array,
    highs: Array,
    slots: Array,
    found: Array,
    repeats: Array,
) -> int:
    """One small hash table serves every query: a slot that holds an earlier query's row is free."""
    mask, count = len(slots) - 1, 0
    for q in range(len(starts) - 1):
        low = starts[q]
        for row in range(low, starts[q + 1]):
            item = items[row]
            slot = ((item ^ (item >> 32)) * MIXER >> 32) & mask
            while slots[slot] >= low and items[slots[slot]] != item:
                slot = (slot + 1) & mask
            if slots[slot] >= low:
                repeats[2 * count], repeats[2 * count + 1] = row, slots[slot]
                count += 1
            else:
                slots[slot] = row
        for place in range(lows[q], highs[q]):
            item = judged[place]
            slot = ((item ^ (item >> 32)) * MIXER >> 32) & mask
            while slots[slot] >= low:
                if items[slots[slot]] == item:
                    found[slots[slot]] = place
                    break
                slot = (slot + 1) & mask
    return count

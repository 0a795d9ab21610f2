"""Finds the best rows of each list, in order and with their ties."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rankgauge.base.ragged import (
    CHUNK_ROWS,
    Array,
    along_lists,
    chunks,
    count_where,
    follows,
    lengths_of,
    offsets,
    owners,
    rows_between,
    rows_where,
    sorted_distinct,
    starts_of,
)

EVERYTHING = 1 << 40  # a depth or cutoff that no list reaches
_SHORT_LIST = 256  # Up to this length, 32 bits hold a row's index and enough of its score.
_TOP_ROWS = 1 << 17
_TENS = 10 ** np.arange(15)
_FEW_ROWS = 20_000  # For fewer rows, 32-bit keys save less than their close calls cost.
_WORTH_SIFTING = 32  # how many times the depth a list must hold for sifting to beat sorting


@dataclass(frozen=True)
class Top:
    """Each list's leading rows, best first. A tie that starts within the depth is kept whole.

    ``first`` is the rank, from 0, at which the row's tie starts, and ``size`` that tie's size.
    Tied rows keep their input order.
    """

    starts: Array
    rows: Array
    first: Array
    size: Array

    @classmethod
    def in_order(cls, starts: Array, rows: Array) -> "Top":
        """These rows, each with a rank of its own."""
        return cls(starts, rows, offsets(starts), np.ones(len(rows), np.int32))

    def untied(self) -> "Top":
        return Top.in_order(self.starts, self.rows)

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


def count_above(scores: Array, starts: Array, floor: float) -> Array:
    """How many scores of each list lie above ``floor``."""
    return count_where(scores > floor, starts)


def text_order(items: pl.Series, wanted: Array) -> Array:
    """Numbers above 0 that sort the wanted items as their text sorts; 0 for the other items."""
    order, ids = np.zeros(len(items), np.int64), items.filter(wanted)
    numbers = ids.to_numpy() if ids.dtype == pl.Int64 else None
    if numbers is not None and numbers.min(initial=0) >= 0 and numbers.max(initial=0) < _TENS[-1]:
        # Padded with zeros on the right, digits sort as text does; the shorter of equals first.
        digits = np.searchsorted(_TENS[1:], numbers, side="right") + 1
        order[wanted] = numbers * _TENS[::-1][digits] * len(_TENS) + digits
    else:
        order[wanted] = ids.cast(pl.String).rank("dense").to_numpy()
    return order


def spans_for(starts: Array, depth: int) -> list[slice]:
    """Runs of whole lists to rank at once: as many as leave a top that stays in the cache."""
    if starts[-1] <= _TOP_ROWS:
        return [slice(0, len(starts) - 1)]
    rows, kept = int(starts[-1]), int(np.minimum(lengths_of(starts), depth).sum())
    for_threads = max(rows // 8, 2 * _TOP_ROWS)
    return chunks(starts, min(_TOP_ROWS * rows // kept, for_threads, 2 * CHUNK_ROWS))


def top_rows(scores: Array | None, starts: Array, depth: int) -> Top:
    """Rank lists by descending score, or as they stand when there are no scores."""
    if scores is None:
        lows, kept = starts[:-1], np.minimum(lengths_of(starts), depth)
        return Top.in_order(starts_of(kept), rows_between(lows, lows + kept))
    if _in_order(scores, starts):
        return _top_of_sorted(scores, starts, depth)
    if not _worth_sifting(starts, depth):
        return _top_by_sorting(scores, starts, depth)
    kept, starts = _reaching(_floors(scores, starts, depth), scores, starts)
    top = _top_by_sorting(scores.take(kept), starts, depth)
    return replace(top, rows=kept.take(top.rows))


def ranks_of(
    values: Array, lists: Array, scores: Array, starts: Array, depth: int
) -> tuple[Array, Array]:
    """``Top.first`` and ``Top.size`` of some scores, each known by its value and its list alone.

    Of a score that ranks below ``depth``, only that much is known.
    """
    first, size = np.full(len(values), depth), np.ones(len(values), np.int64)
    sifted: Array | slice = slice(None)
    if _worth_sifting(starts, depth):
        floors = _floors(scores, starts, depth)
        sifted = (values >= floors.take(lists)).nonzero()[0]
        kept, starts = _reaching(floors, scores, starts, sorted_distinct(lists[sifted]))
        scores = scores.take(kept)
    elif np.isnan(scores.min(initial=0)):
        raise NotANumber(int(np.isnan(scores).argmax()))
    first[sifted], size[sifted] = _search(values[sifted], lists[sifted], scores, starts)
    return first, size


def _search(values: Array, lists: Array, scores: Array, starts: Array) -> tuple[Array, Array]:
    """How many scores of its list lie above each value, and how many equal it."""
    ordered, lows = along_lists(np.ndarray.sort, -scores, starts, np.inf)
    values, lows, lengths = -values, lows.take(lists), lengths_of(starts).take(lists)
    lasts, size = lows + lengths - 1, np.ones(len(values), np.int64)
    found = _bisect(np.less, ordered, values, lows, lasts)
    if len(
        tied := ((found < lasts) & (ordered.take(found + 1, mode="clip") == values)).nonzero()[0]
    ):
        ends = _bisect(np.less_equal, ordered, values[tied], found[tied], lasts[tied])
        size[tied] = np.minimum(ends, lasts[tied] + 1) - found[tied]
    return found - lows, size


def _bisect(before: np.ufunc, ordered: Array, values: Array, lows: Array, lasts: Array) -> Array:
    """For each value, the first row from ``lows`` to ``lasts`` that does not lie ``before`` it."""
    passed: Array = lows - 1
    for power in reversed(range(int((lasts - passed).max(initial=0)).bit_length())):
        probe = np.minimum(passed + (1 << power), lasts)
        passed = np.where(before(ordered.take(probe), values), probe, passed)
    return passed + 1


def _worth_sifting(starts: Array, depth: int) -> bool:
    return int(starts[-1]) >= _WORTH_SIFTING * depth * len(starts)


def _floors(scores: Array, starts: Array, depth: int) -> Array:
    """For each list, a score that ``depth`` rows reach, and few more do. No lower row matters.

    Each list is cut into stretches. The ``depth`` best stretches each hold a score at or above the
    lowest of their maxima.
    """
    lengths, stretches = lengths_of(starts), 2 * depth
    filled, floors = lengths.nonzero()[0], np.full(len(lengths), -np.inf, scores.dtype)
    cuts = (lengths[filled, None] * (np.arange(stretches) / stretches)).astype(np.int64)
    cuts += starts[filled, None]
    maxima = np.maximum.reduceat(scores, cuts.ravel()).reshape(cuts.shape)
    maxima.sort()
    if np.isnan(maxima[:, -1]).any():
        raise NotANumber(int(np.isnan(scores).argmax()))
    floors[filled] = np.where(lengths[filled] > 2 * stretches, maxima[:, -depth], -np.inf)
    return floors


def _reaching(
    floors: Array, scores: Array, starts: Array, wanted: Array | None = None
) -> tuple[Array, Array]:
    """The rows at or above their list's floor, and where each list starts among them.

    Lists other than the ``wanted`` ones may be left empty.
    """
    lengths = lengths_of(starts)
    if (width := lengths.max()) * len(lengths) != len(scores):
        return rows_where(scores >= floors.repeat(lengths), starts)
    matrix = scores.reshape(-1, width)
    if wanted is None or 2 * len(wanted) > len(matrix):
        return rows_where((matrix >= floors[:, None]).ravel(), starts)
    lists, columns = np.divmod(np.flatnonzero(matrix[wanted] >= floors[wanted, None]), width)
    rows = starts[wanted[lists]] + columns
    return rows, rows.searchsorted(starts)


def _in_order(scores: Array, starts: Array) -> bool:
    """Whether every list is sorted already, as most saved runs are. Never so with a NaN."""
    head = scores[: min(starts[min(1, len(starts) - 1)], 32)]
    if (head[1:] > head[:-1]).any() or follows(scores[1:] > scores[:-1], starts).any():
        return False
    return not np.isnan(scores.min(initial=0))


def _top_of_sorted(scores: Array, starts: Array, depth: int) -> Top:
    rows, starts = _through_ties(scores, starts[:-1], lengths_of(starts), depth)
    top, scores = Top.in_order(starts, rows), scores.take(rows)
    if not (tied := follows(scores[1:] == scores[:-1], starts)).any():
        return top
    ties = (~tied).nonzero()[0]
    sizes = lengths_of(ties)
    return Top(starts, rows, top.first.take(ties[:-1]).repeat(sizes), sizes.repeat(sizes))


def _through_ties(
    ordered: Array, lows: Array, lengths: Array, depth: int, index_bits: int = 0
) -> tuple[Array, Array]:
    """The first ``depth`` rows of each sorted list, and any that tie the last; and their starts.

    Sort keys tie if they differ only in their ``index_bits``.
    """

    def level(rows: Array) -> Array:
        return ordered.take(rows) >> index_bits if index_bits else ordered.take(rows)

    kept, longer = np.minimum(lengths, depth), (lengths > depth).nonzero()[0]
    beyond = lows.take(longer) + depth
    last = level(beyond - 1)
    if len(tied := (level(beyond) == last).nonzero()[0]):
        lists = longer[tied]
        rest = lengths[lists] - depth
        same = level(rows_between(beyond[tied], beyond[tied] + rest)) == last[tied].repeat(rest)
        kept[lists] += count_where(same, starts_of(rest))
    return rows_between(lows, lows + kept), starts_of(kept)


def _top_by_sorting(scores: Array, starts: Array, depth: int, wide: bool = False) -> Top:
    """Sort integer keys, which NumPy does several times faster than it sorts indices.

    A key is the leading bits of a score and then its index in the list. The few neighbours whose
    leading bits are equal are then ranked again by their whole scores.
    """
    lengths = lengths_of(starts)
    longest = int(lengths.max(initial=1))
    wide = wide or longest > _SHORT_LIST or len(scores) < _FEW_ROWS
    index_bits = (longest - 1).bit_length()
    index_mask = (1 << index_bits) - 1

    def sort(keys: Array) -> None:
        keys |= index_mask
        keys ^= ~np.arange(keys.shape[1], dtype=keys.dtype)  # The best now has the lowest key.
        keys.sort()

    keys = _as_integers(scores, wide)
    keys, lows = along_lists(sort, keys, starts, np.iinfo(keys.dtype).min)
    picked, top_starts = _through_ties(keys, lows, lengths, depth, index_bits)
    keys = keys.take(picked)
    rows = starts[:-1].repeat(lengths_of(top_starts))
    rows += keys & index_mask
    keys >>= index_bits
    top, close = Top.in_order(top_starts, rows), follows(keys[1:] == keys[:-1], top_starts)
    return _ranked_again(top, close, scores, depth, wide) if close.any() else top


def _as_integers(scores: Array, wide: bool) -> Array:
    """Integers of 64 or 32 bits that never fall as the scores rise."""
    with np.errstate(over="ignore"):
        floats = scores.astype(np.float64 if wide else np.float32)
    if np.isnan(lowest := floats.min(initial=1)):
        raise NotANumber(int(np.isnan(scores).argmax()))
    keys: Array = floats.view(np.int64 if wide else np.int32)
    if lowest <= 0:  # A float holds its sign apart, and 0.0 may have either.
        signs = keys >> 8 * keys.itemsize - 1
        keys &= np.iinfo(keys.dtype).max
        keys ^= signs
        keys -= signs
    return keys


def _ranked_again(top: Top, close: Array, scores: Array, depth: int, wide: bool) -> Top:
    """Rank each run of ``close`` neighbours exactly, as a list of its own."""
    members = (close[:-1] | close[1:]).nonzero()[0]
    runs = np.append((~close.take(members)).nonzero()[0], len(members))
    rows = top.rows.take(members)
    exact = scores.take(rows)
    if _in_order(exact, runs):
        again = _top_of_sorted(exact, runs, EVERYTHING)
    elif not wide:
        again = _top_by_sorting(exact, runs, EVERYTHING, wide=True)
    else:
        order = np.lexsort((-exact, owners(runs)))
        again = replace(_top_of_sorted(exact.take(order), runs, EVERYTHING), rows=order)
    first = top.first.take(members.take(runs[:-1])).repeat(lengths_of(runs)) + again.first
    top.rows[members], top.first[members], top.size[members] = rows[again.rows], first, again.size
    if not len(too_deep := members[first >= depth]):
        return top
    columns = (np.delete(column, too_deep) for column in (top.rows, top.first, top.size))
    return Top(top.starts - too_deep.searchsorted(top.starts), *columns)

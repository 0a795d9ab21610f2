"""The sums behind the metrics. Each is the exact expected value over all orders of a tie.

Every sum runs through a query's hits in rank order, so a value never depends on which other
queries share its chunk.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rankgauge.base.ragged import (
    Array,
    along_lists,
    lengths_of,
    offsets,
    owners,
    rows_between,
    running_totals,
    similar_lengths,
    starts_of,
)
from rankgauge.scoring.ordering import EVERYTHING

Weights = Callable[[int], Array]  # the weights of the first n positions
_ZERO = np.zeros(1)
_NEGLIGIBLE = 45  # A chance below e^-45 no longer changes a sum.


@dataclass
class Hits:
    """Ranked items that have a judgment, by query and then by rank.

    A hit's tie starts at rank ``first``, from 0, and holds ``size`` items. Only the judged ones
    among those are hits.
    """

    queries: int
    query: Array
    first: Array
    size: Array
    grade: Array
    tied: bool = field(init=False)  # whether any hit shares its rank

    def __post_init__(self) -> None:
        self.tied = bool(self.size.max(initial=1) > 1)

    @property
    def starts(self) -> Array:
        return self.query.searchsorted(np.arange(self.queries + 1))

    def take(self, rows: Array) -> "Hits":
        columns = self.query, self.first, self.size, self.grade
        return Hits(self.queries, *(column.take(rows) for column in columns))

    def add_up(self, values: Array) -> Array:
        """Each query's sum of a value for each hit."""
        return np.bincount(self.query, values, self.queries).astype(np.float64, copy=False)

    def ties(self) -> Array:
        """Where the hits of each tie start. An untied hit is a tie of one."""
        opens = np.ones(len(self.query) + 1, bool)
        opens[1:-1] = (self.first[1:] != self.first[:-1]) | (self.query[1:] != self.query[:-1])
        return opens.nonzero()[0]

    def among_judged(self) -> "Hits":
        """With ranks that count only the hits graded 0 or more. The others rank past any cutoff."""
        ranks, judged = self.query << 32 | self.first, self.grade >= 0
        kept = np.sort(ranks[judged])
        above = kept.searchsorted(ranks)
        first = np.where(judged, above - kept.searchsorted(self.query << 32), EVERYTHING)
        size = np.where(judged, kept.searchsorted(ranks, "right") - above, 1)
        return Hits(self.queries, self.query, first, size, self.grade)

    def in_fixed_order(self) -> "Hits":
        """With each tie's grades descending, so that row order cannot change a sum's last digit."""
        if not self.tied:
            return self
        ties = self.ties()
        grades, lows = along_lists(np.ndarray.sort, -self.grade, ties, np.inf)
        grade = -grades.take(rows_between(lows, lows + lengths_of(ties)))
        return Hits(self.queries, self.query, self.first, self.size, grade)


def expected_weights(hits: Hits, k: Array, weights: Array) -> Array:
    """Each hit's weight: that of its position, or the mean over its tie. Past ``k`` it is 0."""
    padded = np.concatenate([weights, _ZERO])
    if not hits.tied and k.min(initial=len(weights)) >= len(weights):
        return padded.take(hits.first, mode="clip")
    cutoff = k.take(hits.query)
    expected: Array = padded.take(hits.first, mode="clip") * (hits.first < cutoff)
    if len(tied := (hits.size > 1).nonzero()[0]):
        first, size, cutoff = hits.first.take(tied), hits.size.take(tied), cutoff.take(tied)
        totals = running(weights)
        ends = (totals.take(np.minimum(rank, cutoff)) for rank in (first + size, first))
        expected[tied] = np.subtract(*ends) / size
    return expected


def running(weights: Array) -> Array:
    """The total of the first 0, 1, 2... weights."""
    return np.concatenate([[0.0], weights.cumsum()])


def row_sums(matrix: Array, weights: Array) -> Array:
    """Each row's weighted sum, added from left to right."""
    if len(matrix) < 16 * matrix.shape[1]:
        return np.asarray((matrix * weights).cumsum(1)[:, -1])
    totals = np.zeros(len(matrix))  # Many short rows are quicker to add a column at a time.
    for column, weight in zip(matrix.T, weights, strict=True):
        totals += np.multiply(column, weight, dtype=np.float64)
    return totals


def precision_sums(relevant: Hits, k: Array) -> Array:
    """The sum of the precision at each of these hits within ``k``."""
    rank, cutoff, above = relevant.first, k.take(relevant.query), offsets(relevant.starts)
    precision = (above + 1) / (rank + 1) * (rank < cutoff)
    if relevant.tied:
        ties, tied = relevant.ties(), (relevant.size > 1).nonzero()[0]
        found, above = (v.repeat(lengths_of(ties)) for v in (lengths_of(ties), above[ties[:-1]]))
        found, above, size, cutoff = (v[tied] for v in (found, above, relevant.size, cutoff))
        low, high = np.minimum(rank[tied], cutoff), np.minimum(rank[tied] + size, cutoff)
        harmonic = running(1 / np.arange(1, high.max() + 1))
        # At position j of the tie, j * others of the tied items above it are relevant on average.
        others = (found - 1) / (size - 1)
        level = (above + 1 - others * (low + 1)) * (harmonic[high] - harmonic[low])
        precision[tied] = (level + others * (high - low)) / size
    return relevant.add_up(precision)


def stop_sums(hits: Hits, stop: Array, k: Array, weights: Array) -> Array:
    """The expected weight of the position where a reader stops, given the chance at each hit."""
    rows = ((stop > 0) & (hits.first < k.take(hits.query))).nonzero()[0]
    hits, stop = hits.take(rows), stop.take(rows)
    starts = hits.starts
    passing, lows = along_lists(lambda m: m.cumprod(1, out=m), 1 - stop, starts, 1)
    reading = passing.take(rows_between(lows - 1, lows - 1 + lengths_of(starts)))
    reading[offsets(starts) == 0] = 1
    earned = stop * weights.take(hits.first)
    if hits.tied:  # A tie's first hit earns for all of it.
        ties = hits.ties()
        earned[hits.size > 1] = 0
        reached = (hits.size[ties[:-1]] > 1) & (abs(reading[ties[:-1]]) > np.exp(-_NEGLIGIBLE))
        lows, highs = ties[:-1][reached], ties[1:][reached]
        heads, members = hits.take(lows), stop.take(rows_between(lows, highs))
        earned[lows] = _stops_in_ties(heads, members, starts_of(highs - lows), k, weights)
    return hits.add_up(reading * earned)


def _stops_in_ties(ties: Hits, stop: Array, starts: Array, k: Array, weights: Array) -> Array:
    """What a reader who reaches each tie earns in it. Its chances are ``stop[starts[t]:...]``.

    ``passing[t, j]`` is the chance of getting past the tie's first j positions: the mean, over all
    its subsets of j items, of passing each. It is built up one hit at a time.
    """
    hits, earned = lengths_of(starts), np.empty(len(ties.size))
    depth = np.minimum(ties.size, k.take(ties.query) - ties.first)
    depth = np.minimum(depth, _NEGLIGIBLE * ties.size / np.bincount(owners(starts), stop))
    depth = depth.astype(np.int64).clip(min=1)
    for group in similar_lengths(depth):
        order = np.arange(len(hits))[group][np.argsort(-hits[group], kind="stable")]
        positions = np.arange(1, depth[group].max(initial=1) + 1)
        passing, other_items = np.ones((len(order), len(positions) + 1)), (ties.size - hits)[order]
        having = np.searchsorted(-hits[order], -np.arange(hits[group].max(initial=0)))
        for hit, count in enumerate(having.tolist()):
            chance, own = stop[starts[order[:count]] + hit, None], passing[:count]
            included = np.minimum(positions / (other_items[:count, None] + hit + 1), 1)
            own[:, 1:] += included * (own[:, :-1] * (1 - chance) - own[:, 1:])
        worth = weights.take(ties.first[order, None] + positions - 1, mode="clip")
        totals = ((passing[:, :-1] - passing[:, 1:]) * worth).cumsum(1)
        earned[order] = totals[np.arange(len(order)), depth[order] - 1]
    return earned


def preference_sums(
    hits: Hits, relevant: Array, rejected: Array, relevant_count: Array, rejected_count: Array
) -> Array:
    """The sum over relevant hits of how rarely rejected (judged irrelevant) ones outrank them."""
    ties = hits.ties()
    sizes, most = lengths_of(ties), relevant_count.take(hits.query)
    above = running_totals(rejected, hits.starts)[ties[:-1]].repeat(sizes)
    beside = lengths_of(starts_of(rejected)[ties]).repeat(sizes)
    # From none to all of the rejected items in a tie lie above a hit, each count equally often.
    uncapped = np.clip(most - above, 0, beside + 1)
    outranked = uncapped * above + uncapped * (uncapped - 1) // 2 + (beside + 1 - uncapped) * most
    scale = np.maximum(1, np.minimum(most, rejected_count.take(hits.query)))
    return hits.add_up(relevant * (1 - outranked / (beside + 1) / scale))

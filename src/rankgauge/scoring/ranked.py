"""What ranking a chunk of queries leaves behind, and the sums that every metric is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from rankgauge.base.kernels import Array, kernel
from rankgauge.base.ragged import owners, rows_between, starts_of
from rankgauge.scoring import sums
from rankgauge.scoring.gains import discounts, gains, lowest_relevant, relevant
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import EVERYTHING, Top, best_values

T = TypeVar("T")
Weights = Callable[[int], Array]  # the weights of the first n positions


@dataclass(frozen=True)
class Judged:
    """Query ``q``'s judgments are ``grades[lows[q]:highs[q]]``."""

    grades: Array
    lows: Array
    highs: Array

    def count_at_least(self, lowest: float) -> Array:
        counts = np.empty(len(self.lows), np.int64)
        sums.count_at_least(self.grades, self.lows, self.highs, float(lowest), counts)
        return counts


@dataclass(frozen=True)
class Hits:
    """The judged items that were ranked, in the layout that ``sums`` describes."""

    starts: Array
    first: Array
    size: Array
    grade: Array

    def above(self, rank: int) -> "Hits":
        """The hits whose tie starts within ``rank``."""
        kept = self.first < rank
        return Hits(
            starts_of(kept)[self.starts], self.first[kept], self.size[kept], self.grade[kept]
        )

    @classmethod
    def among(cls, top: Top, grades: Array) -> "Hits":
        """The rows of ``top`` whose grade is not NaN."""
        starts = np.zeros(len(top.starts), np.int64)
        (first, size), grade = np.empty((2, len(grades)), np.int32), np.empty(len(grades))
        if not _keep_judged(top.starts, top.first, top.size, grades, starts, first, size, grade):
            grade = grade[: starts[-1]]
            grade[:] = grade[np.lexsort((-grade, first[: starts[-1]], owners(starts)))]
        return cls(starts, first[: starts[-1]], size[: starts[-1]], grade[: starts[-1]])


@kernel(writes="starts first size grade", cost=4)
def _keep_judged(
    top_starts: Array,
    top_first: Array,
    top_size: Array,
    grades: Array,
    starts: Array,
    first: Array,
    size: Array,
    grade: Array,
) -> bool:
    """Sorts each tie's grades, so that row order cannot reach even the last digit of a sum.

    Returns false if a tie was too long to sort here.
    """
    out, finished = 0, True
    for q in range(len(starts) - 1):
        for row in range(top_starts[q], top_starts[q + 1]):
            first[out], size[out], at = top_first[row], top_size[row], out
            if top_size[row] > 1 and grades[row] == grades[row]:
                while (
                    at > starts[q] and first[at - 1] == first[out] and grade[at - 1] < grades[row]
                ):
                    if out - at == 256 or not finished:
                        finished = False
                        break
                    grade[at] = grade[at - 1]
                    at -= 1
            grade[at] = grades[row]
            out += grades[row] == grades[row]
        starts[q + 1] = out
    return finished


@dataclass
class Ranked:
    """A chunk of ranked queries. ``k`` is always an array with each query's cutoff."""

    hits: Hits
    length: Array
    judged: Judged
    options: Options
    depth: int  # how far down the ideal lists are needed
    max_grade: float
    top_gain: float
    above_floor: Array | None = None  # how many of each query's items score above ``score_floor``
    _known: dict[str, Any] = field(default_factory=dict)

    def _once(self, name: str, compute: Callable[[], T]) -> T:
        """Like ``cached_property``, whose lock in Python 3.11 would make the threads take turns."""
        if name not in self._known:
            self._known[name] = compute()
        value: T = self._known[name]
        return value

    @property
    def gain(self) -> Array:
        return self._once("gain", lambda: gains(self.options, self.hits.grade))

    @property
    def relevant(self) -> Array:
        found = self._once("relevant", lambda: relevant(self.options, self.hits.grade) * 1.0)
        if self.above_floor is None:
            return found
        return np.asarray(found * (self.hits.first < self.above_floor[owners(self.hits.starts)]))

    @property
    def relevant_count(self) -> Array:
        lowest, source = lowest_relevant(self.options), self._among(self.options.relevant_among)
        return self._once("relevant_count", lambda: source.count_at_least(lowest))

    @property
    def stop_chance(self) -> Array:
        """The chance that each hit satisfies ERR's reader."""
        grade, top = self.hits.grade.clip(min=0), max(self.max_grade, 0.0)
        as_given = self.options.stop_chance == "grade"
        return np.asarray(grade if as_given else 2.0 ** (grade - top) - 2.0**-top)

    @property
    def rbp_gain(self) -> Array:
        if self.options.rbp_gain != "scaled":
            return self.relevant if self.options.rbp_gain == "binary" else self.gain
        starts, best = self._once("ideal", self._ideal)
        return np.asarray(self.gain / np.append(best, 0)[starts[owners(self.hits.starts)]].clip(1))

    @property
    def has_gain(self) -> Array:
        """Whether anything in the query's ideal list earns a gain."""
        starts, best = self._once("ideal", self._ideal)
        some: Array = starts[1:] > starts[:-1]
        return some if best.all() else some & (np.append(best, 0)[starts[:-1]] > 0)

    def discounts(self, count: int) -> Array:
        return discounts(self.options, count)

    def reciprocals(self, count: int) -> Array:
        return 1 / np.arange(1.0, count + 1)

    def geometric(self, count: int) -> Array:
        persistence = self.options.persistence
        return np.asarray((1 - persistence) * persistence ** np.arange(count))

    def slots(self, k: Array) -> Array:
        """Precision's denominator."""
        if self.options.precision_denominator == "length":
            return self._within(k)[0]
        return np.where(k == EVERYTHING, self.length, k)

    def map_denominator(self, k: Array) -> Array:
        if self.options.map_denominator == "found":
            return self.found(k)
        capped = self.options.map_denominator == "capped"
        return self.relevant_count.clip(max=k) if capped else self.relevant_count

    def total(self, values: Array, k: Array, weights: Weights = np.ones) -> Array:
        """The sum over the top k of each hit's value times its position's weight."""
        hits, (k, reach) = self.hits, self._within(k)
        return _weighted(hits.starts, hits.first, hits.size, values, k, weights(reach), False)

    def found(self, k: Array) -> Array:
        """How many relevant items the top k hold."""
        return self.total(self.relevant, k)

    def ideal_total(self, k: Array) -> Array:
        """The discounted gain of the ideal top k."""
        if self.options.ideal == "slots":
            k = np.where(k == EVERYTHING, self.length, k)
            return np.asarray(self.top_gain * _running(self.discounts(int(k.max(initial=0))))[k])
        if self.options.ideal == "length":
            k = np.minimum(k, self.length)
        starts, best = self._once("ideal", self._ideal)
        ranks = np.arange(
            min(self.depth, len(best), np.diff(starts).max(initial=0)), dtype=np.int32
        )
        weights = self.discounts(len(ranks))
        return _weighted(starts, ranks, np.ones_like(ranks), best, k, weights, True)

    def stop_total(self, stop: Array, k: Array, weights: Weights = np.ones) -> Array:
        """The expected weight of the position where a reader stops, given each hit's chance."""
        hits, (k, reach), out = self.hits, self._within(k), np.empty(len(k))
        scratch = np.empty(reach + 1)
        sums.stop_sums(hits.starts, hits.first, hits.size, stop, k, weights(reach), scratch, out)
        return out

    def precision_total(self, k: Array) -> Array:
        hits, out = self.hits, np.empty(len(k))
        if self.options.map_ties == "threshold":  # Each hit takes the precision at its tie's end.
            owner, running = owners(hits.starts), _running(self.relevant)
            tie = owner.astype(np.int64) << 32 | hits.first
            found = running[tie.searchsorted(tie, "right")] - running[hits.starts[owner]]
            return self.total(self.relevant * found / (hits.first + hits.size), k)
        sums.precision_sums(
            hits.starts, hits.first, hits.size, self.relevant, self._within(k)[0], out
        )
        return out

    def preference_total(self) -> Array:
        hits, out = self.hits, np.empty(len(self.length))
        lowest = 0 if self.options.bpref_negative == "unjudged" else -np.inf
        rejected = (hits.grade >= lowest) * (1 - self.relevant)
        counts = (
            self.relevant_count,
            np.maximum(self.judged.count_at_least(lowest) - self.relevant_count, 0),
        )
        sums.preference_sums(hits.starts, hits.first, self.relevant, rejected, *counts, out)
        return out

    def _within(self, k: Array) -> tuple[Array, int]:
        """The cutoffs limited to each ranking's length, and the largest of them."""
        k = np.minimum(k, self.length)
        return k, int(k.max(initial=0))

    def _among(self, rule: str) -> Judged:
        """Each query's judgments: those of retrieved items if the rule says so, or else all."""
        if rule != "retrieved":
            return self.judged
        return Judged(self.hits.grade, self.hits.starts[:-1], self.hits.starts[1:])

    def _ideal(self) -> tuple[Array, Array]:
        """The gains of each ideal list, as starts and values."""
        source = self._among(self.options.ideal)
        if self.options.gain in ("linear", "exponential"):  # These keep the grades' order.
            starts, best = best_values(source.grades, source.lows, source.highs, self.depth)
            return starts, best if self.options.gain == "linear" else gains(self.options, best)
        worth = gains(self.options, source.grades[rows_between(source.lows, source.highs)])
        starts = starts_of(source.highs - source.lows)
        return best_values(worth, starts[:-1], starts[1:], self.depth)


def _running(weights: Array) -> Array:
    return np.concatenate([[0.0], np.cumsum(weights)])


def _weighted(
    starts: Array, first: Array, size: Array, values: Array, k: Array, weights: Array, shared: bool
) -> Array:
    out = np.empty(len(k))
    sums.weighted_sums(starts, first, size, values, k, weights, _running(weights), shared, out)
    return out

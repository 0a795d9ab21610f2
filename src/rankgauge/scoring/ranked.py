"""What a metric's formula sees: a ranking under one set of options, and the sums over it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rankgauge.base.ragged import Array, lengths_of, offsets
from rankgauge.scoring import sums
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.gains import discounts, gains, relevant
from rankgauge.scoring.items import Popularity
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import EVERYTHING
from rankgauge.scoring.ranking import Judged, Ranking, Rectangles, Remembering
from rankgauge.scoring.subtopics import Subtopics
from rankgauge.scoring.sums import Hits, Weights
from rankgauge.scoring.top_items import TopItems

if TYPE_CHECKING:
    from rankgauge.scoring.plan import Plan


@dataclass(frozen=True)
class Ranked(Remembering):
    """A chunk of ranked queries. ``k`` is always an array with each query's cutoff.

    ``hits`` are the ranked items with a grade above 0, or with any judgment if a metric declares
    ``Needs.JUDGMENTS``. ``gain`` and ``relevant`` have an entry for each hit, and most other
    arrays one for each query.
    """

    plan: "Plan"
    ranking: Ranking

    @property
    def options(self) -> Options:
        return self.plan.options

    @property
    def judged(self) -> Judged:
        return self.ranking.judged

    @property
    def hits(self) -> Hits:
        return self.once("hits", lambda: self.ranking.once(self._hit_rules, self._hits_under_rule))

    @property
    def scored_hits(self) -> Hits:
        """The hits with their ties as the scores have them, whatever rule the options give."""
        return self.ranking.once(self.plan.reads_zeros, lambda: self._mattering(self.ranking.hits))

    @property
    def length(self) -> Array:
        """How many items each ranking holds."""
        if self.options.judged_only:
            return lengths_of(self.hits.starts)
        most = self.options.max_rank
        return np.minimum(self.ranking.length, most) if most else self.ranking.length

    @property
    def depth(self) -> Array:
        """How far down each ranking the metrics read: a number for each query, or one for all."""
        return self.once("depth", lambda: self.plan.depths(self.ranking.cutoffs, self.judged))

    @property
    def top(self) -> TopItems:
        """Every ranked item down to ``depth``, judged or not."""
        self._require(Needs.ITEMS | Needs.SUBTOPICS)
        return self.once("top", lambda: TopItems(self))

    @property
    def subtopics(self) -> Subtopics:
        self._require(Needs.SUBTOPICS)
        assert self.ranking.subtopics is not None
        return self.ranking.subtopics

    @property
    def train(self) -> Popularity:
        self._require(Needs.TRAIN)
        assert self.ranking.items.train is not None
        return self.ranking.items.train

    @property
    def max_grade(self) -> float:
        """The top of the whole truth's scale."""
        self._require(Needs.GRADE_SCALE)
        return max(self.plan.highest_grade, 0.0)

    @property
    def gain(self) -> Array:
        return self.once("gain", lambda: gains(self.options, self.hits.grade))

    @property
    def relevant(self) -> Array:
        found = self.once("relevant", lambda: relevant(self.options, self.hits.grade))
        floor, count_above = self.options.score_floor, self.ranking.count_above
        if floor is None or count_above is None:
            return found
        return np.asarray(found & (self.hits.first < count_above(floor).take(self.hits.query)))

    @property
    def relevant_count(self) -> Array:
        return self._among(self.options.relevant_among).relevant_count(self.options)

    @property
    def best_gain(self) -> Array:
        """The most that any item of the query's ideal list earns."""

        def first_column() -> Array:
            best = np.empty(len(self.length))
            for queries, matrix in self._best_gains(1):
                best[queries] = matrix[:, 0]
            return best

        return self.once("best_gain", first_column)

    def nothing_relevant(self, needs: Needs) -> Array | None:
        """The queries in which a metric with these needs can find nothing, if it looks for any."""
        if needs & (Needs.GAINS | Needs.GRADE_SCALE):
            return np.asarray(self.best_gain == 0)
        if Needs.RELEVANCE in needs:
            return np.asarray(self.relevant_count == 0)
        return None

    def discounts(self, count: int) -> Array:
        return discounts(self.options, count)

    def reciprocals(self, count: int) -> Array:
        return 1 / np.arange(1.0, count + 1)

    def geometric(self, count: int) -> Array:
        persistence = self.options.persistence
        return np.asarray((1 - persistence) * persistence ** np.arange(count))

    def slots(self, k: Array) -> Array:
        """Precision's denominator: k, or with no cutoff the ranking's length."""
        if self.options.precision_denominator == "length":
            return np.asarray(np.minimum(k, self.length))
        return np.where(k == EVERYTHING, self.length, k)

    def total(self, values: Array | float, k: Array, weights: Weights = np.ones) -> Array:
        """The sum over the top k of each hit's value times its position's weight."""
        return self.hits.add_up(values * sums.expected_weights(self.hits, *self.cut(k, weights)))

    def found(self, k: Array) -> Array:
        """How many relevant items the top k hold."""
        return self.total(self.relevant, k)

    def stop_total(self, stop: Array, k: Array, weights: Weights = np.ones) -> Array:
        """The expected weight of the position where a reader stops, given each hit's chance."""
        return sums.stop_sums(self.hits, stop.astype(np.float64), *self.cut(k, weights))

    def precision_total(self, k: Array) -> Array:
        """The sum of the precision at each relevant item in the top k."""
        found = self.hits.take(self.relevant.nonzero()[0])
        if self.options.map_ties == "order":
            return sums.precision_sums(found, np.minimum(k, self.length))
        ties = found.ties()  # Each hit takes the precision at its tie's end.
        through_tie = (offsets(found.starts)[ties[1:] - 1] + 1).repeat(lengths_of(ties))
        weights = sums.expected_weights(found, *self.cut(k, np.ones))
        return found.add_up(through_tie / (found.first + found.size) * weights)

    def preference_total(self) -> Array:
        """The sum over relevant items of how rarely judged irrelevant ones outrank them."""
        lowest = 0 if self.options.bpref_negative == "unjudged" else -np.inf
        rejected = (self.hits.grade >= lowest) & ~self.relevant
        rejected_count = (self.judged.count_at_least(lowest) - self.relevant_count).clip(min=0)
        counts = self.relevant_count, rejected_count
        return sums.preference_sums(self.hits, self.relevant, rejected, *counts)

    def ideal_gains(self, k: Array) -> Rectangles:
        """The gains of each query's ideal top k, padded with 0. One row may serve a whole group."""
        self._require(Needs.IDEAL)
        if self.options.ideal == "slots":
            k = np.where(k == EVERYTHING, self.length, k)
            slots = np.full((1, k.max(initial=0)), self.plan.top_gain)
            return [((k == own).nonzero()[0], slots[:, :own]) for own in np.unique(k)]
        k = np.minimum(k, self.length) if self.options.ideal == "length" else k
        return _cut_rows(self._best_gains(int(k.max(initial=1))), k)

    def ideal_total(self, k: Array) -> Array:
        """The discounted gain of the ideal top k."""
        return self._discounted(self.ideal_gains(k))

    def best_total(self, worth: Array, k: Array) -> Array:
        """The discounted sum of each query's ``k`` highest values, given one for each judgment."""
        return self._discounted(_cut_rows(Judged(worth, self.judged.starts).best_first(), k))

    def cut(self, k: Array, weights: Weights) -> tuple[Array, Array]:
        """The cutoffs within ``max_rank``, and the weights of the positions that they reach."""
        k = np.minimum(k, self.options.max_rank) if self.options.max_rank else k
        deepest = int(min(k.max(initial=0), self.once("longest", self._longest)))
        if deepest > self.once("deepest", lambda: self.depth.max(initial=0)):
            raise TypeError("A metric that reads below its cutoff must declare its depth.")
        return k, weights(deepest)

    @property
    def _hit_rules(self) -> tuple[object, ...]:
        """All that the hits depend on. Plans that agree in it share them."""
        options = self.options
        by_gain = repr((options.gain, options.min_grade)) * (options.ties in ("best", "worst"))
        return options.ties, by_gain, options.max_rank, options.judged_only, self.plan.reads_zeros

    def _mattering(self, hits: Hits) -> Hits:
        if self.plan.reads_zeros or (above_zero := hits.grade > 0).all():
            return hits
        return hits.take(above_zero.nonzero()[0])

    def _hits_under_rule(self) -> Hits:
        hits, options = self.scored_hits, self.options
        if options.ties != "expected" and hits.tied:
            hits = self._mattering(self.ranking.rows().untied(options).hits())
        if options.max_rank:
            hits = hits.take((hits.first < options.max_rank).nonzero()[0])
        if options.judged_only:
            hits = (judged := hits.among_judged()).take((judged.grade >= 0).nonzero()[0])
        return hits

    def _longest(self) -> int:
        return int(self.length.max(initial=0))

    def _discounted(self, best: Rectangles) -> Array:
        totals = np.zeros(len(self.length))
        for queries, matrix in best:
            if matrix.size:  # Summed in the same order as a DCG, so a perfect ranking gives 1.
                totals[queries] = sums.row_sums(matrix, self.discounts(matrix.shape[1]))
        return totals

    def _among(self, rule: str) -> Judged:
        """Each query's judgments: those of retrieved items if the rule says so, or else all."""
        if rule != "retrieved":
            return self.judged
        return self.ranking.once(
            (rule, self._hit_rules), lambda: Judged(self.hits.grade, self.hits.starts)
        )

    def _best_gains(self, depth: int) -> Rectangles:
        options, source = self.options, self._among(self.options.ideal)
        if options.gain == "linear":
            return [(queries, grades[:, :depth]) for queries, grades in source.best_first()]
        if options.gain == "exponential":  # It keeps the grades' order.
            return [(q, gains(options, grades[:, :depth])) for q, grades in source.best_first()]
        rules = repr((options.gain, options.min_grade))
        worth = source.once(rules, lambda: Judged(gains(options, source.grades), source.starts))
        return [(queries, matrix[:, :depth]) for queries, matrix in worth.best_first()]

    def _require(self, needs: Needs) -> None:
        if not self.plan.needs & needs:
            raise TypeError(f"This metric must declare Needs.{next(iter(needs)).name}.")


def _cut_rows(best: Rectangles, k: Array) -> Rectangles:
    """The rectangles with 0 past each query's ``k``."""
    return [
        (queries, matrix)
        if k[queries].min(initial=EVERYTHING) >= matrix.shape[1]
        else (queries, matrix * (np.arange(matrix.shape[1]) < k[queries, None]))
        for queries, matrix in best
    ]

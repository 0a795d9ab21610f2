"""Novelty gains: an item earns for each subtopic that it covers, less each time that recurs."""

from dataclasses import dataclass

import numpy as np

from rankgauge.base.ragged import (
    Array,
    lengths_of,
    offsets,
    owners,
    rows_between,
    rows_where,
    starts_of,
)
from rankgauge.inputs.keys.numbering import number, sort_rows

_NEGLIGIBLE = 1e-18  # Smaller gains no longer change a sum.


@dataclass(frozen=True)
class Subtopics:
    """Judgment ``j`` covers the subtopics numbered ``topics[starts[j]:starts[j + 1]]``.

    ``id_order`` is above 0, and sorts the judgments as their items' ids sort.
    """

    starts: Array
    topics: Array
    id_order: Array

    def take(self, judgments: Array) -> "Subtopics":
        lows, highs = self.starts[judgments], self.starts[judgments + 1]
        topics = self.topics.take(rows_between(lows, highs))
        return Subtopics(starts_of(highs - lows), topics, self.id_order[judgments])

    def by_query(self, starts: Array) -> "Subtopics":
        """With each query's subtopics numbered apart, given where its judgments start."""
        pairs = owners(starts)[owners(self.starts)] << 32 | self.topics
        return Subtopics(self.starts, number(pairs)[0], self.id_order)

    def novelty(self, judgments: Array, decay: float) -> Array:
        """The gains of rows in rank order, given each one's judgment or -1."""
        gains, ranked = np.zeros(len(judgments)), self.take(judgments[judgments >= 0])
        order, starts = sort_rows(ranked.topics)
        seen = np.empty(len(order))
        seen[order] = offsets(starts)
        gains[judgments >= 0] = ranked._add_up(decay**seen)
        return gains

    def greedy_novelty(self, starts: Array, k: Array, decay: float) -> Array:
        """Each query's ideal gains: at each rank the item that earns most, or the largest id."""
        ideal, seen = np.zeros(starts[-1]), np.zeros(self.topics.max(initial=0) + 1, np.int64)
        powers = decay ** np.arange(lengths_of(starts).max(initial=0) + 1)
        left, lows, taken = self, starts[:-1], np.empty(0, np.int64)
        for rank in range(k.max(initial=0)):
            gains = left._add_up(powers.take(seen.take(left.topics)))
            gains[taken] = 0
            kept, starts = rows_where(gains > _NEGLIGIBLE, starts)
            if not len(kept):
                break
            unfinished = lengths_of(starts).nonzero()[0]
            lows, starts = lows[unfinished], np.append(starts[unfinished], len(kept))
            left, gains = left.take(kept), gains[kept]
            ideal[lows + rank] = most = np.maximum.reduceat(gains, starts[:-1])
            ids = left.id_order * (gains == most.repeat(lengths_of(starts)))
            largest = np.maximum.reduceat(ids, starts[:-1])
            taken = (ids == largest.repeat(lengths_of(starts))).nonzero()[0]
            seen[left.take(taken).topics] += 1
        return ideal

    def _add_up(self, worth: Array) -> Array:
        """Each judgment's sum of a worth for each subtopic that it covers."""
        return np.bincount(owners(self.starts), worth, len(self.starts) - 1).astype(np.float64)

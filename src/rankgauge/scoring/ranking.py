"""A chunk of queries, ranked and set against their judgments. Every way in produces this."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, count_where, lengths_of, owners, rectangles, rows_where
from rankgauge.scoring.gains import gains, lowest_relevant
from rankgauge.scoring.items import NO_ITEM_DATA, ItemData
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import Top, ranks_of
from rankgauge.scoring.subtopics import Subtopics
from rankgauge.scoring.sums import Hits

T = TypeVar("T")
Rectangles = list[tuple[Array | slice, Array]]  # groups of queries, each with a row for each query


@dataclass(frozen=True)
class Remembering:
    """Keeps what it has worked out. Python 3.11's ``cached_property`` makes threads take turns."""

    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def once(self, key: Any, compute: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = compute()
        value: T = self._known[key]
        return value


@dataclass(frozen=True)
class Judged(Remembering):
    """Query ``q``'s judgments are ``grades[starts[q]:starts[q + 1]]``."""

    grades: Array
    starts: Array

    @property
    def counts(self) -> Array:
        return self.once("counts", lambda: lengths_of(self.starts))

    def count_at_least(self, lowest: float) -> Array:
        reached = np.float64(lowest)
        return self.once(lowest, lambda: count_where(self.grades >= reached, self.starts))

    def relevant_count(self, options: Options) -> Array:
        return self.count_at_least(lowest_relevant(options))

    def best_first(self) -> Rectangles:
        """Each query's grades above 0, descending and padded with 0."""
        return self.once("best_first", self._sorted)

    def few_above_zero(self) -> tuple[Array, "Judged"] | None:
        """The rows with a grade above 0, and those alone, where long lists hold mostly zeros."""

        def find() -> tuple[Array, Judged] | None:
            grades, head = self.grades, self.grades[:1024]
            if len(grades) <= 16 * len(self.starts) or 8 * np.count_nonzero(head) >= len(head):
                return None
            rows, starts = rows_where(grades > 0, self.starts)
            return rows, Judged(grades.take(rows), starts)

        return self.once("few_above_zero", find)

    def _sorted(self) -> Rectangles:
        own = few[1] if (few := self.few_above_zero()) else self
        clipped = np.maximum(own.grades, 0, dtype=np.result_type(own.grades, np.float32))
        found = list(rectangles(clipped, own.starts, 0))
        for _, matrix in found:
            matrix.sort()
        return [(queries, matrix[:, ::-1]) for queries, matrix in found]


@dataclass(frozen=True)
class Rows:
    """The leading rows of each query. Ties by id are in that order already.

    Attributes:
        judged: The rows that have a judgment, in order, or ``None`` if they all have.
        judged_grades: The grade of each of those. A repeated item has one in its first row alone.
        items: Gives the ids, where the rows have any.
        judgments: The index in ``Judged`` of each judged row's judgment, where it is known.
    """

    top: Top
    judged: Array | None
    judged_grades: Array
    items: Callable[[], pl.Series] | None = None
    judgments: Array | None = None

    @classmethod
    def graded(
        cls, top: Top, grades: Array, items: Callable[[], pl.Series] | None = None
    ) -> "Rows":
        """From a grade for each row, which is NaN for an unjudged one."""
        if (known := grades == grades).all():
            return cls(top, None, grades, items)
        return cls(top, judged := known.nonzero()[0], grades.take(judged), items)

    def spread(self, values: Array, fill: float) -> Array:
        """Values of the judged rows, with ``fill`` in every other row."""
        if self.judged is None:
            return values
        every = np.full(len(self.top.first), fill, values.dtype)
        every[self.judged] = values
        return every

    @property
    def grades(self) -> Array:
        return self.spread(self.judged_grades, np.nan)

    def tie_order(self, options: Options) -> Array | None:
        """The order that puts the best or the worst of each tie first, if the options ask."""
        if options.ties not in ("best", "worst"):
            return None
        unjudged = np.isnan(grades := self.grades)
        known = np.where(unjudged, -np.inf, grades)
        sign = -1 if options.ties == "best" else 1
        worth = np.where(unjudged, 0, gains(options, known))
        return self.top.order_within_ties(sign * known, sign * worth)

    def untied(self, options: Options) -> "Rows":
        """These rows with their ties broken by the options' rule."""
        order = self.tie_order(options)
        return Rows.graded(self.top.untied(), self.grades if order is None else self.grades[order])

    def hits(self) -> Hits:
        top, rows = self.top, self.judged
        if rows is None:
            columns = owners(top.starts), top.first, top.size
        else:
            columns = (
                owners(rows.searchsorted(top.starts)),
                top.first.take(rows),
                top.size.take(rows),
            )
        return Hits(len(top.starts) - 1, *columns, self.judged_grades).in_fixed_order()


@dataclass(frozen=True)
class Ranking(Remembering):
    """``hits`` has its ties as the scores have them, whatever rule the options give.

    Attributes:
        length: How many items each query's ranking holds.
        rows: Gives every leading row, which most metrics do not need.
        cutoffs: Each query's own k, for metrics written ``@k``.
        count_above: Counts the scores of each query that lie above a floor.
        absent: Which queries the run lacks; ``None`` if it has them all.
        repeats: The rows that repeat an item ranked above them.
        stated_ranks: Each row's rank, where a run has both ranks and scores.
        subtopics: What each judgment covers.
        items: What is known about the items themselves.
    """

    hits: Hits
    length: Array
    judged: Judged
    rows: Callable[[], Rows]
    cutoffs: Array | None = None
    count_above: Callable[[float], Array] | None = None
    absent: Array | None = None
    repeats: Array | None = None
    stated_ranks: Array | None = None
    subtopics: Subtopics | None = None
    items: ItemData = NO_ITEM_DATA

    @classmethod
    def of(cls, rows: Rows, length: Array, judged: Judged, **more: Any) -> "Ranking":
        return cls(rows.hits(), length, judged, lambda: rows, **more)


def hits_by_score(
    query: Array, score: Array, grade: Array, scores: Array, starts: Array, depth: int
) -> Hits:
    """The hits among judged items whose scores are known. No other row needs to be identified."""
    first, size = ranks_of(score, query, scores, starts, depth)
    within = (first < depth).nonzero()[0]
    order = within.take((query << 32 | first).take(within).argsort())
    hits = Hits(len(starts) - 1, query, first, size, grade.astype(np.float64, copy=False))
    return hits.take(order).in_fixed_order()

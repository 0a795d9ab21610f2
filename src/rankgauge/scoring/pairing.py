"""Sets a run against the truth, query by query, and ranks it one chunk at a time."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array, in_threads
from rankgauge.base.ragged import chunks, owners, owners_of, rows_between, starts_of
from rankgauge.inputs.grouping import alike, locate
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.matching import match
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import NotANumber, Top, comparable, count_above, top_rows
from rankgauge.scoring.plan import Mark, Measured, Plan, mark
from rankgauge.scoring.ranked import Judged

RANK_CHECK_DEPTH = 10  # Scores are set against a rank column at least this far down.
_TENS = 10 ** np.arange(15)


@dataclass(frozen=True)
class Ranking:
    """A chunk's leading rows. ``found`` is each one's place in ``judged.grades``, or -1."""

    top: Top
    items: pl.Series
    grades: Array  # NaN for an unjudged item or a repeat
    found: Array
    repeats: Array  # the rows that repeat an earlier item
    length: Array
    judged: Judged
    judged_rows: slice | Array  # where ``judged`` lies in the truth
    marks: Array


class Pairing:
    """The run's queries, then the judged ones that it lacks.

    ``places`` gives each one's place among the truth's queries, or -1.
    """

    def __init__(self, truth: Judgments, run: Lists, options: Options) -> None:
        self.truth = truth
        self._self_matches = np.empty(0, np.int64)
        if options.drop_self:
            pairs = run.pairs()
            queries, items = alike(pairs["query"], pairs["item"])
            same = (queries == items).to_numpy()
            self._self_matches, run = owners(run.starts)[same], run.keep(~same)
        self.run = run
        places = locate(run.queries, truth.queries)
        absent = np.ones(len(truth.queries) + 1, bool)
        absent[places] = False
        missing = np.flatnonzero(absent[:-1])
        self.queries, self._starts, self.places = run.queries, run.starts, places
        if len(missing):
            self.queries = pl.concat(alike(run.queries, truth.queries.gather(missing)))
            self._starts = np.pad(run.starts, (0, len(missing)), mode="edge")
            self.places = np.concatenate([places, missing])
        self.chunks = chunks(self._starts)

    def but(self, truth: Judgments, run: Lists | None = None) -> "Pairing":
        """This pairing with other rows for the same queries."""
        other = copy.copy(self)
        other.truth, other.run = truth, run or self.run
        if run is not None:
            other._starts = np.pad(run.starts, (0, len(self._starts) - len(run.starts)), "edge")
        return other

    @property
    def lengths(self) -> Array:
        return np.diff(self._starts)

    @property
    def judgment_counts(self) -> Array:
        return np.append(np.diff(self.truth.starts), 0)[self.places]

    def truth_order(self) -> Array | None:
        """The order that lists the truth's queries, then the rest; ``None`` if they are so."""
        places = np.where(self.places < 0, len(self.places), self.places)
        return None if (places[1:] >= places[:-1]).all() else np.argsort(places, kind="stable")

    def measure(
        self,
        plan: Plan,
        cutoffs: Array | None = None,
        n_jobs: int = -1,
        regrade: Callable[[Ranking], Ranking] = lambda ranking: ranking,
    ) -> Measured:
        """``regrade`` serves metrics whose gains depend on what was ranked above."""
        return plan.measure_split(lambda own: self._measure(own, cutoffs, n_jobs, regrade))

    def _measure(
        self, plan: Plan, cutoffs: Array | None, n_jobs: int, regrade: Callable[[Ranking], Ranking]
    ) -> Measured:
        def measure_chunk(span: slice) -> Measured:
            own = None if cutoffs is None else cutoffs[span]
            ranking = regrade(self.rank(span, plan, own))
            done = plan.measure(
                ranking.top,
                ranking.grades,
                ranking.length,
                ranking.judged,
                own,
                self._above_floor(span, plan.options),
            )
            return Measured(done.values, done.marks | ranking.marks)

        measured = Measured.join(in_threads(measure_chunk, self.chunks, n_jobs))
        marks, missing = measured.marks, slice(len(self.run.queries), None)
        was_judged = marks[missing] & Mark.EMPTY > 0
        marks[missing] ^= was_judged * np.uint16(Mark.EMPTY | Mark.MISSING)
        if plan.options.missing == "skip":
            for values in measured.values.values():
                values[missing] = np.nan
        mark(marks, self._self_matches, Mark.SELF_MATCH)
        if len(self.truth.repeated):
            mark(marks, np.isin(self.places, self.truth.repeated), Mark.REPEATED_JUDGMENT)
        return measured

    def rank(self, span: slice, plan: Plan, cutoffs: Array | None = None) -> Ranking:
        """Rank some queries as deep as ``plan`` needs. ``top.rows`` are the run's source rows."""
        run, options = self.run, plan.options
        low, high = self._starts[span.start], self._starts[span.stop]
        starts = self._starts[span.start : span.stop + 1] - low
        judged, judged_rows = self._judgments(span)
        depth, marks = plan.depth(cutoffs, judged), np.zeros(len(starts) - 1, np.uint16)
        scores = ranking_scores(run, options, slice(low, high))
        checks_ranks = run.values is not None and run.ranks is not None and not options.order
        try:
            top = top_rows(scores, starts, max(depth, RANK_CHECK_DEPTH * checks_ranks))
        except NotANumber as error:
            raise run.refuse_nan(low + error.args[0]) from None
        if checks_ranks and run.ranks is not None:
            compare_with_ranks(top, run.ranks[low:high].take(top.rows), marks)
        rows = top.rows + low if run.order is None else run.order[low:high].take(top.rows)
        top = Top(top.starts, rows, top.first, top.size)
        items = run.leading_items(span, depth, rows) if scores is None else run.items_at(rows)
        items, judged_items = alike(items, self.truth.items[judged_rows])
        if options.ties.startswith("id") and top.size.max(initial=1) > 1:
            order = top.order_within_ties(text_order(items, top.size > 1, options.ties == "id"))
            top, items = Top(top.starts, rows[order], top.first, top.size), items.gather(order)
        found, repeats = match(items, top.starts, judged_items, judged.lows, judged.highs)
        repeats = repeats[:, 0]
        mark(marks, owners_of(top.starts, repeats), Mark.REPEATED)
        grades = np.append(judged.grades, np.nan).take(found)
        return Ranking(
            top, items, grades, found, repeats, np.diff(starts), judged, judged_rows, marks
        )

    def unjudged(self, plan: Plan, cutoffs: Array | None = None) -> pl.DataFrame:
        """The unjudged items within the cutoff, for judged queries: query's place, item, rank."""
        found, judged = [], self.judgment_counts > 0
        for span in self.chunks:
            own = None if cutoffs is None else cutoffs[span]
            ranking = self.rank(span, plan, own)
            place, first = owners(ranking.top.starts) + span.start, ranking.top.first
            wanted = judged[place] & (ranking.found < 0) & (first < plan.depth(own, ranking.judged))
            wanted[ranking.repeats] = False
            if cutoffs is not None:
                wanted &= first < cutoffs[place]
            columns = {"place": place, "item": ranking.items, "rank": first + 1}
            found.append(pl.DataFrame(columns).filter(wanted))
        return pl.concat(found, how="vertical_relaxed")

    def _above_floor(self, span: slice, options: Options) -> Array | None:
        if self.run.values is None or options.order in ("rank", "random"):
            return None
        return count_above(
            options.score_floor, self.run.values, self._starts[span.start : span.stop + 1]
        )

    def _judgments(self, span: slice) -> tuple[Judged, slice | Array]:
        """The judgments of some queries, copied together unless they lie close already."""
        truth, places = self.truth, self.places[span]
        lows = truth.starts[places]
        highs = np.maximum(truth.starts[places + 1], lows)  # Place -1 gives an empty span.
        sizes = highs - lows
        low, high = lows.min(initial=truth.starts[-1]), highs.max(initial=0, where=sizes > 0)
        if 0 <= high - low <= 2 * sizes.sum():
            rows: slice | Array = slice(low, high)
            lows = np.minimum(lows, high) - low
        else:
            rows, lows = rows_between(lows, highs), starts_of(sizes)[:-1]
        grades = truth.grades[rows].astype(np.float64, copy=False)
        return Judged(grades, lows, lows + sizes), rows


@dataclass(frozen=True)
class Job:
    """Runs paired with one truth, each with the cutoffs of its queries."""

    pairings: Sequence[Pairing]
    cutoffs: Sequence[Array | None]
    n_jobs: int

    @property
    def truth(self) -> Judgments:
        return self.pairings[0].truth

    def measure(self, plan: Plan, truth: Judgments | None = None) -> list[Measured]:
        return [
            pairing.but(truth or pairing.truth).measure(plan, own, self.n_jobs)
            for pairing, own in zip(self.pairings, self.cutoffs, strict=True)
        ]


def ranking_scores(run: Lists, options: Options, rows: slice) -> Array | None:
    """The numbers that rank some grouped rows, highest first; ``None`` if row order does."""
    if options.order == "random":
        return np.zeros(rows.stop - rows.start)
    if options.order and (run.ranks if options.order == "rank" else run.values) is None:
        if run.frame is not None:
            raise InputError(
                f"order={options.order!r} needs a {options.order} column, and {run.name} has none. "
                "Name it with --column, or leave order out."
            )
        if options.order == "rank" and run.values is not None:  # A dict from item to rank.
            return -comparable(run.values[rows], 64)
    if run.ranks is not None and (run.values is None or options.order == "rank"):
        return -comparable(run.ranks[rows], 64)
    return None if run.values is None else comparable(run.values[rows], options.score_bits)


def compare_with_ranks(top: Top, ranks: Array, marks: Array) -> None:
    """Mark each query by how its rank column moves as the scores fall."""
    if len(ranks) < 2:
        return
    falls = top.first[1:] > top.first[:-1]  # False within a tie and between queries.
    lows, highs = top.starts[:-1].clip(max=len(falls)), (top.starts[1:] - 1).clip(0)

    def count(steps: Array) -> Array:
        running = starts_of(steps & falls)
        return np.asarray(running[highs] - running[lows])

    backwards = ranks[1:] < ranks[:-1]
    if not (backwards & falls).any():
        mark(marks, (highs > lows) & (top.first[highs] > 0), Mark.WITH_RANKS)
        return
    agree, disagree = count(ranks[1:] > ranks[:-1]), count(backwards)
    mark(marks, disagree > 3 * agree, Mark.AGAINST_RANKS)
    mark(marks, (disagree <= 3 * agree) & (agree > 0), Mark.WITH_RANKS)


def text_order(items: pl.Series, tied: Array, descending: bool) -> Array:
    """Numbers above 0 that sort the tied items as their text sorts; 0 for the other items."""
    order, ids = np.zeros(len(items), np.int64), items.filter(tied)
    numbers = ids.to_numpy() if ids.dtype == pl.Int64 else None
    if numbers is not None and numbers.min(initial=0) >= 0 and numbers.max(initial=0) < _TENS[-1]:
        # Padded with zeros on the right, digits sort as text does; the shorter of equals first.
        digits = np.searchsorted(_TENS[1:], numbers, side="right") + 1
        keys = numbers * _TENS[::-1][digits] * len(_TENS) + digits
    else:
        keys = ids.cast(pl.String).rank("dense").to_numpy().astype(np.int64)
    order[tied] = keys.max(initial=0) + 1 - keys if descending else keys
    return order

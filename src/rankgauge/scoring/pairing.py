"""Sets a run against the truth, query by query, and ranks it one chunk at a time."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, find_sorted, lengths_of, owners, rows_between, starts_of
from rankgauge.base.threads import in_threads
from rankgauge.inputs.keys.grouping import alike, encode, locate
from rankgauge.inputs.keys.matching import match
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.checks import RANK_CHECK_DEPTH, Check
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.items import NO_ITEM_DATA, ItemData
from rankgauge.scoring.judgments import REPEATED_JUDGMENTS, Judgments
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import (
    NotANumber,
    comparable,
    count_above,
    spans_for,
    text_order,
    top_rows,
)
from rankgauge.scoring.plan import Plan, measure_each
from rankgauge.scoring.ranking import Judged, Ranking, Rows, hits_by_score
from rankgauge.scoring.sums import Hits

SELF_MATCHES = Check("self_matches", "A result with the query's own id was dropped")
EXCLUDED = Check("excluded", None)  # The ranking held an item of the query's ``exclude``.
HAS_EXCLUSIONS = Check("has_exclusions", None)  # ``exclude`` names the query.
T = TypeVar("T")


class Pairing:
    """The run's queries, then the judged ones that it lacks.

    ``in_truth`` gives each one's index among the truth's queries, or -1. ``flags`` has the
    queries that each check on the inputs applies to.
    """

    def __init__(
        self,
        truth: Judgments,
        run: Lists,
        options: Options,
        items: ItemData = NO_ITEM_DATA,
        exclude: Lists | None = None,
    ) -> None:
        self.truth, self._items = truth, items
        self.flags: dict[Check, Array] = {}
        if exclude is not None:
            seen = is_excluded(run.queries, run.starts, run.grouped_items(), exclude)
            self.flags[EXCLUDED], run = owners(run.starts)[seen], run.keep(~seen)
        if options.drop_self:
            pairs = run.pairs()
            queries, ranked = alike(pairs["query"], pairs["item"])
            same = (queries == ranked).to_numpy()
            self.flags[SELF_MATCHES], run = owners(run.starts)[same], run.keep(~same)
        self.run = run
        in_truth = locate(run.queries, truth.queries)
        absent = np.ones(len(truth.queries) + 1, bool)
        absent[in_truth] = False
        missing = absent[:-1].nonzero()[0]
        self.queries, self._starts, self.in_truth = run.queries, run.starts, in_truth
        if len(missing):
            self.queries = pl.concat(alike(run.queries, truth.queries.gather(missing)))
            self._starts = np.pad(run.starts, (0, len(missing)), mode="edge")
            self.in_truth = np.concatenate([in_truth, missing])
        self._absent = np.arange(len(self.queries)) >= len(run.queries)
        if run.unanswered is not None:
            self._absent &= locate(self.queries, run.unanswered) < 0

    def but(self, truth: Judgments, run: Lists | None = None) -> "Pairing":
        """This pairing with other rows for the same queries."""
        other = copy.copy(self)
        other.truth, other.run = truth, run or self.run
        if run is not None:
            other._starts = np.pad(run.starts, (0, len(self._starts) - len(run.starts)), "edge")
        return other

    @property
    def lengths(self) -> Array:
        return lengths_of(self._starts)

    @property
    def judgment_counts(self) -> Array:
        return np.append(lengths_of(self.truth.starts), 0)[self.in_truth]

    def truth_order(self) -> Array | None:
        """The order that lists the truth's queries, then the rest; ``None`` if they are so."""
        indices = np.where(self.in_truth < 0, len(self.in_truth), self.in_truth)
        return None if (indices[1:] >= indices[:-1]).all() else np.argsort(indices, kind="stable")

    def measure(
        self, plans: Sequence[Plan], cutoffs: Array | None = None, n_jobs: int = -1
    ) -> list[Measured]:
        """The values under each plan. Plans that rank alike share one ranking."""
        by_chunk = self.each_span(lambda _, rank: measure_each(plans, rank), plans, cutoffs, n_jobs)
        found = [Measured.join(parts) for parts in zip(*by_chunk, strict=True)]
        for measured in found:
            for check, queries in self.flags.items():
                measured.flag(check, queries)
            if len(self.truth.repeated):
                measured.flag(REPEATED_JUDGMENTS, np.isin(self.in_truth, self.truth.repeated))
        return found

    def each_span(
        self,
        work: Callable[[slice, Callable[[Sequence[Plan]], Ranking]], T],
        plans: Sequence[Plan],
        cutoffs: Array | None,
        n_jobs: int,
        picked: Array | None = None,
    ) -> list[T]:
        """Give ``work`` each span of the queries, with a function that ranks it for some plans.

        Given a mask, only the ``picked`` queries need be ranked. There is always at least one span.
        """

        def on_span(span: slice) -> T:
            own = None if cutoffs is None else cutoffs[span]
            return work(span, lambda group: self.rank(span, group, own))

        spans = spans_for(self._starts, max(plan.depth(cutoffs) for plan in plans))
        if picked is not None:
            found = (picked[span].nonzero()[0] + span.start for span in spans)
            spans = [slice(int(at[0]), int(at[-1]) + 1) for at in found if len(at)] or [slice(0, 1)]
        # Python objects are read by one thread at a time, and a second would only hold it up.
        return in_threads(on_span, spans, n_jobs if isinstance(self.run.items, pl.Series) else 1)

    def rank(self, span: slice, plans: Sequence[Plan], cutoffs: Array | None = None) -> Ranking:
        """Rank some queries as deep as the plans need. They all rank alike."""
        truth, absent, (judged, judgments) = self.truth, self._absent[span], self.judged(span)
        subtopics = None
        if truth.subtopics and any(Needs.SUBTOPICS in plan.needs for plan in plans):
            own = np.arange(len(truth.grades))[judgments]
            subtopics = truth.subtopics.take(own).by_query(judged.starts)
        ranking = self._ranking(span, plans, cutoffs, judged, judgments)
        return replace(
            ranking,
            cutoffs=cutoffs,
            absent=absent if absent.any() else None,
            subtopics=subtopics,
            items=self._items,
        )

    def _ranking(
        self,
        span: slice,
        plans: Sequence[Plan],
        cutoffs: Array | None,
        judged: Judged,
        judgments: slice | Array,
    ) -> Ranking:
        """The part of ``rank`` that reads the run."""
        run, options = self.run, plans[0].options
        rows = slice(self._starts[span.start], self._starts[span.stop])
        starts = self._starts[span.start : span.stop + 1] - rows.start
        scores, by_score = ranking_scores(run, options, rows), not options.order and run.has_both
        depth = max(RANK_CHECK_DEPTH * by_score, *(plan.depth(cutoffs, judged) for plan in plans))
        chunk = _Chunk(self, span, rows, starts, scores, judged, judgments, options)
        scored = run.values is not None and options.order not in ("rank", "random")
        above = partial(count_above, scores, starts) if scored and scores is not None else None
        try:
            if (hits := chunk.looked_up(depth)) is not None:
                every_row = cache(lambda: chunk.leading(depth, False)[0])
                return Ranking(hits, lengths_of(starts), judged, every_row, count_above=above)
            leading, repeats, ranks = chunk.leading(depth, by_score)
        except NotANumber as error:
            raise run.refuse_nan(rows.start + error.args[0]) from None
        more = {"count_above": above, "repeats": repeats, "stated_ranks": ranks}
        return Ranking.of(leading, lengths_of(starts), judged, **more)

    def judged(self, span: slice) -> tuple[Judged, slice | Array]:
        """The judgments of some queries, and where they lie in the truth."""
        truth, indices = self.truth, self.in_truth[span]
        lows = truth.starts[indices]
        highs = np.maximum(truth.starts[indices + 1], lows)  # Index -1 gives an empty span.
        rows: slice | Array
        if len(lows) and (lows[1:] == highs[:-1]).all():
            rows = slice(lows[0], highs[-1])
        else:
            rows = rows_between(lows, highs)
        return Judged(truth.grades[rows], starts_of(highs - lows)), rows

    def unjudged(self, plan: Plan, cutoffs: Array | None = None) -> pl.DataFrame:
        """The unjudged items within the cutoff, for judged queries: query's index, item, rank."""
        judged = self.judgment_counts > 0

        def find(span: slice, rank: Callable[[Sequence[Plan]], Ranking]) -> pl.DataFrame:
            own = None if cutoffs is None else cutoffs[span]
            ranking = rank([plan])
            rows = ranking.rows()
            query, first = owners(rows.top.starts) + span.start, rows.top.first
            wanted = (
                judged[query] & np.isnan(rows.grades) & (first < plan.depth(own, ranking.judged))
            )
            if ranking.repeats is not None:
                wanted[ranking.repeats] = False
            if cutoffs is not None:
                wanted &= first < cutoffs[query]
            columns = {"index": query, "item": rows.items and rows.items(), "rank": first + 1}
            return pl.DataFrame(columns).filter(wanted)

        return pl.concat(self.each_span(find, [plan], cutoffs, 1, judged), how="vertical_relaxed")


def is_excluded(queries: pl.Series, starts: Array, items: pl.Series, exclude: Lists) -> Array:
    """Whether each item of some lists is among its query's in ``exclude``."""
    codes, distinct = encode(items)
    owner = locate(exclude.queries, queries)[owners(exclude.starts)]
    seen = owner << 32 | locate(exclude.grouped_items(), distinct)  # below 0 if either is absent
    return np.asarray(find_sorted(owners(starts) << 32 | codes, np.sort(seen)) >= 0)


@dataclass(frozen=True)
class _Chunk:
    """Some queries of a run, which own its grouped ``rows``, beside their judgments."""

    pairing: Pairing
    queries: slice
    rows: slice
    starts: Array
    scores: Array | None
    judged: Judged
    judgments: slice | Array  # where ``judged`` lies in the truth
    options: Options

    def leading(self, depth: int, with_ranks: bool) -> tuple[Rows, Array, Array | None]:
        """The rows down to ``depth``, those among them that are repeats, and their stated ranks."""
        run, top = self.pairing.run, top_rows(self.scores, self.starts, depth)
        ranks = (
            run.ranks[self.rows].take(top.rows) if with_ranks and run.ranks is not None else None
        )
        rows = top.rows + self.rows.start if run.order is None else run.order[self.rows][top.rows]
        in_order = self.scores is None
        items = run.leading_items(self.queries, depth, rows) if in_order else run.items_at(rows)
        items, judged_items = alike(items, self.pairing.truth.items[self.judgments])
        if self.options.id_order and top.size.max(initial=1) > 1:
            order = top.order_within_ties(self.options.id_order * text_order(items, top.size > 1))
            top, items = replace(top, rows=top.rows[order]), items.gather(order)
        hits, judgments, repeats = match(items, top.starts, judged_items, self.judged.starts)
        grades = self.judged.grades.take(judgments).astype(np.float64, copy=False)
        return Rows(top, hits, grades, lambda: items, judgments), repeats[:, 0], ranks

    def looked_up(self, depth: int) -> Hits | None:
        """The hits of a run of dicts, found by key, which spares reading its other ids."""
        dicts, truth = self.pairing.run.dicts, self.pairing.truth
        if not (dicts and dicts.key_type) or self.scores is None or self.options.order:
            return None
        keys = truth.keys_of(self.pairing.in_truth[self.queries], self.judgments, dicts.key_type)
        if keys is None:
            return None
        values = dicts.look_up(self.queries, keys, self.judged.starts)
        found = (values == values).nonzero()[0]
        query, values = owners(self.judged.starts).take(found), values.take(found)
        values = comparable(values, self.options.score_bits)
        grade = self.judged.grades.take(found)
        return hits_by_score(query, values, grade, self.scores, self.starts, depth)


@dataclass(frozen=True)
class Job:
    """Runs paired with one truth, each with the cutoffs of its queries."""

    pairings: Sequence[Pairing]
    cutoffs: Sequence[Array | None]
    n_jobs: int

    @property
    def truth(self) -> Judgments:
        return self.pairings[0].truth

    def against(self, truth: Judgments) -> "Job":
        """The same runs against other judgments of the same queries."""
        return replace(self, pairings=[pairing.but(truth) for pairing in self.pairings])

    def measure_each(self, plans: Sequence[Plan]) -> list[list[Measured]]:
        """For each plan, each run's values."""
        by_run = [
            pairing.measure(plans, own, self.n_jobs)
            for pairing, own in zip(self.pairings, self.cutoffs, strict=True)
        ]
        return [list(runs) for runs in zip(*by_run, strict=True)]

    def measure(self, plan: Plan) -> list[Measured]:
        return self.measure_each([plan])[0]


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

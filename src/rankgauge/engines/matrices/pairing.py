"""Sets a matrix run against the truth. Its scores are computed when a span is ranked."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import (
    CHUNK_ROWS,
    Array,
    chunks,
    lengths_of,
    owners,
    sorted_distinct,
    starts_of,
)
from rankgauge.base.threads import in_threads
from rankgauge.engines.matrices.blocks import Block, TooManyTies
from rankgauge.engines.matrices.scorers import Scorer
from rankgauge.inputs.keys.grouping import locate, take
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.checks import Check
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.items import NO_ITEM_DATA, ItemData
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import text_order, top_rows
from rankgauge.scoring.pairing import EXCLUDED, SELF_MATCHES, Pairing
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranking import Judged, Ranking, Rows
from rankgauge.scoring.sums import Hits

T = TypeVar("T")
UNSCORED = Check("unscored_items", "Relevant items have no column in the run, and count as missed")
_REMEMBERED = 128  # the most cells of a query, on average, that are kept for a further pass
_BLAS = Lock()


@dataclass(frozen=True, kw_only=True)
class Unscored(Lists):
    """A matrix run, which has no rows. Its ``items`` are its columns, which every query ranks."""

    scorer: Scorer
    for_everyone: bool  # whether it takes its queries from the other inputs
    hidden: Array | None = None

    def keep(self, kept: Array) -> "Unscored":
        """Only the columns that a mask picks."""
        return replace(self, hidden=~kept)

    def for_queries(self, queries: pl.Series) -> "Unscored":
        return replace(self, queries=queries, starts=np.zeros(len(queries) + 1, np.int64))


class MatrixPairing(Pairing):
    """A cell is known by its query's index times the number of columns, plus its column."""

    run: Unscored

    def __init__(
        self,
        truth: Judgments,
        run: Unscored,
        options: Options,
        items: ItemData = NO_ITEM_DATA,
        exclude: Lists | None = None,
    ) -> None:
        if options.order == "rank" or options.score_floor is not None:
            name = 'order="rank"' if options.order == "rank" else "score_floor"
            raise InputError(f"{name} does not apply to Factors or Scores. Leave it out.")
        super().__init__(truth, run, options.but(drop_self=False), items)
        self._columns = run.grouped_items()
        self._width, cells = len(self._columns), [np.empty(0, np.int64)]
        if exclude is not None:
            queries = locate(exclude.queries, run.queries)[owners(exclude.starts)]
            cells.append(self._cells(queries, exclude.grouped_items()))
            self.flags[EXCLUDED] = cells[-1] // self._width
        if options.drop_self:
            cells.append(self._cells(np.arange(len(run.queries)), run.queries))
            self.flags[SELF_MATCHES] = cells[-1] // self._width
        self._excluded = sorted_distinct(np.concatenate(cells))
        self._judged, self._wanted = self.judgment_counts > 0, np.ones(len(self.queries), bool)
        self._remembered: dict[object, tuple[Array, Array, Array]] = {}
        self._prepare()
        lacking = owners(truth.starts)[(self._judged_columns < 0) & (truth.grades > 0)]
        self.flags[UNSCORED] = np.isin(self.in_truth, lacking)

    def _cells(self, queries: Array, items: pl.Series) -> Array:
        columns = locate(items, self._columns)
        return np.asarray((queries * self._width + columns)[(queries >= 0) & (columns >= 0)])

    def _prepare(self) -> None:
        """Work out what depends on the truth's items and on the hidden columns."""
        self._judged_columns = locate(self.truth.items, self._columns)
        shown = np.ones(self._width, bool) if self.run.hidden is None else ~self.run.hidden
        queries, columns = np.divmod(self._excluded, self._width)
        lengths = shown.sum() - np.bincount(queries[shown[columns]], minlength=len(self.queries))
        lengths[len(self.run.queries) :] = 0
        self._shown, self._starts = np.append(shown, False), starts_of(lengths)

    def but(self, truth: Judgments, run: Lists | None = None) -> "MatrixPairing":
        other = super().but(truth, run)
        assert isinstance(other, MatrixPairing)
        other._remembered = self._remembered if run is None else {}
        other._prepare()
        return other

    def each_span(
        self,
        work: Callable[[slice, Callable[[Sequence[Plan]], Ranking]], T],
        plans: Sequence[Plan],
        cutoffs: Array | None,
        n_jobs: int,
    ) -> list[T]:
        # A query with no judgments is scored only for a metric that reads its items.
        some = copy.copy(self)
        some._wanted = wanted = self._judged | any(Needs.ITEMS in plan.needs for plan in plans)
        depth = min(max(plan.depth(cutoffs) for plan in plans), self._width)
        size = min(self.run.scorer.where.queries, max(CHUNK_ROWS // depth, 1))

        def in_pieces(span: slice) -> list[T]:
            own = None if cutoffs is None else cutoffs[span]
            try:
                return [work(span, lambda group: some.rank(span, group, own))]
            except TooManyTies:
                middle = (span.start + span.stop) // 2
            return in_pieces(slice(span.start, middle)) + in_pieces(slice(middle, span.stop))

        with _one_blas_thread():
            found = in_threads(in_pieces, chunks(starts_of(wanted), size), n_jobs)
        return [piece for pieces in found for piece in pieces]

    def _ranking(
        self,
        span: slice,
        plans: Sequence[Plan],
        cutoffs: Array | None,
        judged: Judged,
        judgments: slice | Array,
    ) -> Ranking:
        options, width = plans[0].options, self._width
        lengths = lengths_of(self._starts[span.start : span.stop + 1])
        depth = min(max(plan.depth(cutoffs, judged) for plan in plans), width)
        scored = (lengths > 0) & self._wanted[span]
        before = starts_of(scored)  # each query's row in the block
        low, high = self._excluded.searchsorted([span.start * width, span.stop * width])
        excluded = self._excluded[low:high] - span.start * width
        query, columns = owners(judged.starts), self._judged_columns[judgments]
        cells = query * width + columns
        ranked = self._shown[columns] & scored[query] & (_find(cells, excluded) < 0)
        ranked = ranked.nonzero()[0][cells[ranked].argsort()]

        def block(queries: Array) -> Block:
            own, columns = np.divmod(excluded, width)
            own = _find(own, queries)
            unranked, rows = (own[own >= 0], columns[own >= 0]), queries + span.start
            return Block(
                self.run.scorer, rows, width, unranked, self.run.hidden, options.score_bits
            )

        @cache
        def rows() -> Rows:
            shuffled = options.order == "random"
            key = span.start, scored.tobytes(), width if shuffled else depth, options.score_bits
            found = self._remembered.get(key) or block(scored.nonzero()[0]).contenders(key[2])
            starts, columns, scores = found
            if len(columns) <= _REMEMBERED * before[-1]:
                self._remembered[key] = found
            top = top_rows(np.zeros(len(scores)) if shuffled else scores, starts[before], depth)
            if options.id_order and top.size.max(initial=1) > 1:
                ids = text_order(take(self._columns, columns[top.rows]), top.size > 1)
                top = replace(top, rows=top.rows[top.order_within_ties(options.id_order * ids)])
            columns = columns[top.rows]
            among = _find(owners(top.starts) * width + columns, cells[ranked])
            hits = (among >= 0).nonzero()[0]
            matches = ranked[among[hits]]
            grades = judged.grades[matches].astype(np.float64)
            return Rows(top, hits, grades, cache(lambda: take(self._columns, columns)), matches)

        reads_items = any(Needs.ITEMS in plan.needs for plan in plans)
        counted = ranked[(judged.grades[ranked] > 0) | any(plan.reads_zeros for plan in plans)]
        if options.order == "random":
            first, size = np.zeros(len(counted), np.int64), lengths[query[counted]]
        elif not reads_items and _quicker_to_count(len(counted), depth * int(before[-1]), width):
            first, size = _counted(query[counted], columns[counted], block, width)
        else:
            return Ranking(rows().hits(), lengths, judged, rows)
        grades = judged.grades[counted].astype(np.float64)
        hits = Hits(len(lengths), query[counted], first, size, grades)
        order = np.lexsort((first, hits.query))
        return Ranking(
            hits.take(order[first[order] < depth]).in_fixed_order(), lengths, judged, rows
        )


def _quicker_to_count(judged: int, leading: int, width: int) -> bool:
    """Whether reading a row for each judged cell costs less than sorting the leading cells."""
    return judged * (32 + width // 512) < leading


def _counted(
    query: Array, columns: Array, block: Callable[[Array], Block], width: int
) -> tuple[Array, Array]:
    """The first rank and the size of each cell's tie, from a few whole rows at a time."""
    first, size = np.empty((2, len(query)), np.int64)
    queries, step = sorted_distinct(query), max(4 * CHUNK_ROWS // width, 1)
    for own in (queries[at : at + step] for at in range(0, len(queries), step)):
        cells = slice(*query.searchsorted([own[0], own[-1] + 1]))
        first[cells], size[cells] = block(own).ranks(_find(query[cells], own), columns[cells])
    return first, size


def _find(values: Array, ascending: Array) -> Array:
    """Each value's index among some that are not negative, or -1."""
    at = ascending.searchsorted(values)
    return np.where((at < len(ascending)) & (np.append(ascending, 0)[at] == values), at, -1)


@contextmanager
def _one_blas_thread() -> Iterator[Any]:
    """Each of our threads multiplies its own tiles. The limit is global, so calls take turns."""
    from threadpoolctl import threadpool_limits

    with _BLAS, threadpool_limits(1, "blas"):
        yield

"""Sets a matrix run against the truth. Its scores are computed when a span is ranked."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import (
    CHUNK_ROWS,
    Array,
    lengths_of,
    owners,
    sorted_distinct,
    starts_of,
)
from rankgauge.base.threads import in_threads
from rankgauge.engines.matrices.blocks import Block, TooManyTies
from rankgauge.engines.matrices.chunks import Chunk
from rankgauge.engines.matrices.scorers import Scorer
from rankgauge.inputs.keys.grouping import locate
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.checks import Check
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.items import NO_ITEM_DATA, ItemData
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.options import Options
from rankgauge.scoring.pairing import EXCLUDED, SELF_MATCHES, Pairing
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranking import Judged, Ranking

T = TypeVar("T")
UNSCORED = Check("unscored_items", "Relevant items have no column in the run, and count as missed")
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
        if options.order == "rank":
            raise InputError('order="rank" does not apply to Factors or Scores. Leave it out.')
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
        self._starts = starts_of(lengths)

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
        picked: Array | None = None,
    ) -> list[T]:
        # A query with no judgments is scored only for a metric that reads its items.
        wanted = self._judged | any(Needs.ITEMS in plan.needs for plan in plans)
        some = copy.copy(self)
        some._wanted = wanted = wanted if picked is None else picked
        depth = min(max(plan.depth(cutoffs) for plan in plans), self._width)
        size = min(self.run.scorer.where.queries, max(CHUNK_ROWS // depth, 1))

        def in_pieces(span: slice) -> list[T]:
            own = None if cutoffs is None else cutoffs[span]
            try:
                return [work(span, lambda group: some.rank(span, group, own))]
            except TooManyTies:
                middle = (span.start + span.stop) // 2
            return in_pieces(slice(span.start, middle)) + in_pieces(slice(middle, span.stop))

        cuts = [0, *wanted.nonzero()[0][size::size].tolist(), len(wanted)]
        spans = [slice(low, high) for low, high in pairwise(cuts)]
        with _one_blas_thread():
            found = in_threads(in_pieces, spans, n_jobs)
        return [piece for pieces in found for piece in pieces]

    def _ranking(
        self,
        span: slice,
        plans: Sequence[Plan],
        cutoffs: Array | None,
        judged: Judged,
        judgments: slice | Array,
    ) -> Ranking:
        width, lengths = self._width, lengths_of(self._starts[span.start : span.stop + 1])
        low, high = self._excluded.searchsorted([span.start * width, span.stop * width])
        own, columns = np.divmod(self._excluded[low:high] - span.start * width, width)
        every, options = np.arange(span.start, span.stop), plans[0].options
        block = Block(
            self.run.scorer, every, width, (own, columns), self.run.hidden, options.score_bits
        )
        depth = min(max(plan.depth(cutoffs, judged) for plan in plans), width)
        scored = (lengths > 0) & self._wanted[span]
        chunk = Chunk(
            block,
            self._columns,
            lengths,
            scored,
            depth,
            options,
            judged,
            self._judged_columns[judgments],
            self._remembered,
        )
        return chunk.ranking(plans)


@contextmanager
def _one_blas_thread() -> Iterator[Any]:
    """Each of our threads multiplies its own tiles. The limit is global, so calls take turns."""
    from threadpoolctl import threadpool_limits

    with _BLAS, threadpool_limits(1, "blas"):
        yield

"""Ranks some queries of a matrix run: by their leading cells, or by counting for deep metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl

from rankgauge.base.ragged import CHUNK_ROWS, Array, find_sorted, owners, sorted_distinct, starts_of
from rankgauge.engines.matrices.blocks import Block
from rankgauge.inputs.keys.grouping import take
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import count_above, text_order, top_rows
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranking import Judged, Ranking, Remembering, Rows
from rankgauge.scoring.sums import Hits

_REMEMBERED = 128  # the most cells of a query, on average, that are kept for a further pass


@dataclass(frozen=True)
class Chunk(Remembering):
    """``block`` has a row for each query, of which only the ``scored`` are ranked.

    Attributes:
        items: The id of each column.
        judged_columns: The column of each judgment, or -1.
        remembered: The contenders that earlier passes over the same run found.
    """

    block: Block
    items: pl.Series
    lengths: Array
    scored: Array
    depth: int
    options: Options
    judged: Judged
    judged_columns: Array
    remembered: dict[object, tuple[Array, Array, Array]]

    def ranking(self, plans: Sequence[Plan]) -> Ranking:
        ranked, rows = self._ranked_judgments()[0], cache(self._rows)
        ranked = ranked[(self.judged.grades[ranked] > 0) | any(plan.reads_zeros for plan in plans)]
        if self.options.order == "random":
            return Ranking(self._counted_hits(ranked), self.lengths, self.judged, rows)
        leading = self.depth * int(self.scored.sum())
        counts = not any(Needs.ITEMS in plan.needs for plan in plans) and _quicker_to_count(
            len(ranked), leading, self.block.width
        )
        hits = self._counted_hits(ranked) if counts else rows().hits()
        return Ranking(hits, self.lengths, self.judged, rows, count_above=self._count_above)

    def _ranked_judgments(self) -> tuple[Array, Array]:
        """The judgments whose items are ranked, and their cells, which ascend."""

        def find() -> tuple[Array, Array]:
            block, query, columns = self.block, owners(self.judged.starts), self.judged_columns
            cells, excluded = (
                query * block.width + columns,
                block.excluded[0] * block.width + block.excluded[1],
            )
            ranked = (columns >= 0) & self.scored[query] & (find_sorted(cells, excluded) < 0)
            if block.hidden is not None:
                ranked &= ~block.hidden[columns]
            judgments = ranked.nonzero()[0][cells[ranked].argsort()]
            return judgments, cells[judgments]

        return self.once("ranked", find)

    def _contenders(self) -> tuple[Array, Array, Array]:
        """Where each query's contenders start, and their columns and scores."""
        block, before = self.block, starts_of(self.scored)
        depth = block.width if self.options.order == "random" else self.depth
        key = int(block.rows[0]), self.scored.tobytes(), depth, block.bits
        found = self.remembered.get(key) or self.once(
            key, lambda: block.take(self.scored.nonzero()[0]).contenders(depth)
        )
        if len(found[1]) <= _REMEMBERED * before[-1]:
            self.remembered[key] = found
        return found[0][before], found[1], found[2]

    def _count_above(self, floor: float) -> Array:
        starts, _, scores = self._contenders()
        return count_above(scores, starts, floor)

    def _rows(self) -> Rows:
        (starts, columns, scores), options = self._contenders(), self.options
        top = top_rows(
            np.zeros(len(scores)) if options.order == "random" else scores, starts, self.depth
        )
        if options.id_order and top.size.max(initial=1) > 1:
            ids = text_order(take(self.items, columns[top.rows]), top.size > 1)
            top = replace(top, rows=top.rows[top.order_within_ties(options.id_order * ids)])
        (judgments, cells), columns = self._ranked_judgments(), columns[top.rows]
        among = find_sorted(owners(top.starts) * self.block.width + columns, cells)
        judgments = judgments[among[hits := (among >= 0).nonzero()[0]]]
        grades = self.judged.grades[judgments].astype(np.float64)
        return Rows(top, hits, grades, cache(lambda: take(self.items, columns)), judgments)

    def _counted_hits(self, judgments: Array) -> Hits:
        """The hits among some judgments, ranked within a few whole rows at a time."""
        query, columns = owners(self.judged.starts)[judgments], self.judged_columns[judgments]
        first, size = np.zeros(len(query), np.int64), self.lengths[query]  # as in random order
        queries = sorted_distinct(query[:0] if self.options.order == "random" else query)
        step = max(4 * CHUNK_ROWS // self.block.width, 1)
        for own in (queries[at : at + step] for at in range(0, len(queries), step)):
            cells = slice(*query.searchsorted([own[0], own[-1] + 1]))
            rows = own.searchsorted(query[cells])
            first[cells], size[cells] = self.block.take(own).ranks(rows, columns[cells])
        grades = self.judged.grades[judgments].astype(np.float64)
        hits, order = (
            Hits(len(self.lengths), query, first, size, grades),
            np.lexsort((first, query)),
        )
        return hits.take(order[first[order] < self.depth]).in_fixed_order()


def _quicker_to_count(judged: int, leading: int, width: int) -> bool:
    """Whether reading a row for each judged cell costs less than sorting the leading cells."""
    return judged * (32 + width // 512) < leading

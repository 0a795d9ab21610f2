"""Ranks a block of a matrix run's rows, one tile of scores at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankgauge.base.ragged import CHUNK_ROWS, Array, find_sorted, lengths_of, rectangles, starts_of
from rankgauge.engines.matrices.scorers import Scorer


class TooManyTies(Exception):
    """So many cells may reach the depth that the block must be split."""


@dataclass(frozen=True)
class Block:
    """Some ``rows`` of a matrix with ``width`` columns.

    Attributes:
        excluded: The cells that are not ranked, as indices into ``rows`` and their columns.
        hidden: A mask of the columns that no row ranks, if there are any.
        bits: How many bits of a score count.
    """

    scorer: Scorer
    rows: Array
    width: int
    excluded: tuple[Array, Array]
    hidden: Array | None
    bits: int

    def take(self, indices: Array) -> "Block":
        """Some of the rows, by ascending index."""
        own = find_sorted(self.excluded[0], indices)
        excluded = own[own >= 0], self.excluded[1][own >= 0]
        return replace(self, rows=self.rows[indices], excluded=excluded)

    def contenders(self, depth: int) -> tuple[Array, Array, Array]:
        """The cells that may rank within ``depth``: each row's start, their columns and scores.

        Each row keeps a floor that ``depth`` of its cells are known to reach. Few cells of a later
        tile do, and only those are looked at.
        """
        count, where, slack = len(self.rows), self.scorer.where, 2 * self.scorer.error
        if not count:
            return np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0)
        floors, found, held, enough = np.full(count, -np.inf), [], 0, 2 * depth * count
        for first, tile in self._tiles(max(where.cells >> (count - 1).bit_length(), 1)):
            if not first and depth < tile.shape[1]:
                floors = np.fmax(floors, where.kth_best(tile, depth) - slack)
            own, columns, scores = where.reaching(tile, floors)
            found.append((own, columns + first, scores))
            if (held := held + len(own)) > enough or first + tile.shape[1] == self.width:
                floors, kept = _sifted(found, count, depth, slack)
                found, held = [kept], len(kept[0])
                enough = max(enough, 2 * held)
                if held > CHUNK_ROWS + 2 * self.width:
                    raise TooManyTies
        own, columns, scores = found[0]
        order = (own * self.width + columns).argsort()  # Ties in input order go by column.
        own, columns, scores = own[order], columns[order], scores[order]
        if slack:
            scores = self.scorer.exact(self.rows[own], columns, self.bits)
        return own.searchsorted(np.arange(count + 1)), columns, scores

    def ranks(self, own: Array, columns: Array) -> tuple[Array, Array]:
        """For some cells: how many of their row score higher, and how many score the same."""
        scorer, rows = self.scorer, self.rows[own]
        exact = scorer.exact(rows, columns, self.bits)
        ((_, tile),) = self._tiles(self.width)
        tile, middles = np.ascontiguousarray(scorer.where.fetch(tile)), scorer.scaled(rows, exact)
        lows, highs = ((middles + sign * scorer.error).astype(tile.dtype) for sign in (-1, 1))
        above, same = np.empty(len(own), np.int64), np.ones(len(own), np.int64)
        for at, scores in enumerate(tile[row] for row in own.tolist()):
            higher, reaching = scores > highs[at], scores >= lows[at]
            above[at] = np.count_nonzero(higher)
            same[at] = np.count_nonzero(reaching) - above[at]
            if same[at] > 1 and scorer.error:
                close = (reaching ^ higher).nonzero()[0]
                close = scorer.exact(np.full(len(close), rows[at]), close, self.bits)
                above[at] += np.count_nonzero(close > exact[at])
                same[at] = np.count_nonzero(close == exact[at])
        return above, same

    def _tiles(self, width: int) -> Iterator[tuple[int, Any]]:
        """Each tile's first column and its scores, with NaN in the cells that are not ranked."""
        block, order = self.scorer.block(self.rows), self.excluded[1].argsort()
        own, columns = (side[order] for side in self.excluded)
        ends = columns.searchsorted(np.arange(0, self.width + width, width)).tolist()
        for index, first in enumerate(range(0, self.width, width)):
            tile = self.scorer.tile(block, slice(first, first + width), self.bits)
            cells = slice(ends[index], ends[index + 1])
            tile[own[cells], columns[cells] - first] = np.nan
            if self.hidden is not None:
                tile[:, self.hidden[first : first + width].nonzero()[0]] = np.nan
            yield first, tile


def _sifted(
    found: list[tuple[Array, Array, Array]], count: int, depth: int, slack: float
) -> tuple[Array, tuple[Array, Array, Array]]:
    """Each row's floor, and the cells that reach it, by row."""
    own, columns, scores = map(np.concatenate, zip(*found, strict=True))
    order = own.astype(np.min_scalar_type(count)).argsort(kind="stable")
    starts, floors = starts_of(np.bincount(own, minlength=count)), np.full(count, -np.inf)
    for rows, matrix in rectangles(scores.take(order), starts, -np.inf):
        if matrix.shape[1] >= depth:
            floors[rows] = np.sort(matrix)[:, -depth] - slack
    kept = order[scores.take(order) >= floors.repeat(lengths_of(starts))]
    return floors, (own.take(kept), columns.take(kept), scores.take(kept))

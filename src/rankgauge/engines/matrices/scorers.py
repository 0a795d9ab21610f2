"""Gives a matrix run's scores: quickly for a whole tile, and exactly for single cells.

BLAS may round one product differently in different parts of a tile, which would split ties. So a
tile of factors only finds the cells that matter, and those are scored again, each the same way.
"""

from typing import Any, Protocol

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.engines.matrices.host import Host
from rankgauge.engines.matrices.runs import Factors, Matrix, Scores
from rankgauge.scoring.ordering import comparable

_CACHED_NUMBERS = 1 << 16


class Scorer(Protocol):
    """Rows and columns are the matrix's own. Exact scores are compared in ``bits`` bits."""

    where: Host
    error: float  # the most by which a tile's score differs from the exact one, once scaled

    def block(self, rows: Array) -> Any:
        """What ``tile`` needs of some rows."""

    def tile(self, block: Any, columns: slice, bits: int) -> Any:
        """Scores that the caller may overwrite."""

    def exact(self, rows: Array, columns: Array, bits: int) -> Array: ...

    def scaled(self, rows: Array, exact: Array) -> Array:
        """Exact scores on the scale of their rows' tiles."""


def scorer_of(run: Matrix, name: str) -> Scorer:
    where = Host()
    if run.device:
        from rankgauge.engines.gpu.tiles import Device

        where = Device(run.device)
    if isinstance(run, Factors):
        return _Products(run, name, where)
    assert isinstance(run, Scores)
    return _Stored(run, name, where)


class _Products:
    """Tiles hold 32-bit products of vectors scaled to a length of at most 1."""

    def __init__(self, run: Factors, name: str, where: Host) -> None:
        self.where, self._run = where, run
        self.error = (run.item_vectors.shape[1] + 16) * 2.0**-24 + where.rounding
        lengths = _lengths(run.query_vectors, run.queries, f"{name}: the vector of query")
        self._blank, self._query_lengths = lengths == 0, lengths + (lengths == 0)
        lengths = _lengths(run.item_vectors, run.items, f"{name}: the vector of item")
        self._cosine, self._longest = run.similarity == "cosine", lengths.max() or 1.0
        self._item_lengths = lengths + (lengths == 0)
        divisor = self._item_lengths[:, None] if self._cosine else self._longest
        self._items = where.put(_divided(run.item_vectors, divisor))

    def block(self, rows: Array) -> Any:
        vectors = self._run.query_vectors[rows]
        return self.where.put(_divided(vectors, self._query_lengths[rows, None]))

    def tile(self, block: Any, columns: slice, bits: int) -> Any:
        return self.where.product(block, self._items[columns])

    def exact(self, rows: Array, columns: Array, bits: int) -> Array:
        queries, items = self._run.query_vectors, self._run.item_vectors
        scores, wanted = np.zeros(len(rows)), (~self._blank[rows]).nonzero()[0]
        for at in range(0, len(wanted), step := _CACHED_NUMBERS // items.shape[1] + 1):
            cells = wanted[at : at + step]
            scores[cells] = _dots(queries[rows[cells]], items[columns[cells]])
        if self._cosine:
            scores /= self._query_lengths[rows] * self._item_lengths[columns]
        return comparable(scores, bits)

    def scaled(self, rows: Array, exact: Array) -> Array:
        return exact if self._cosine else exact / self._query_lengths[rows] / self._longest


class _Stored:
    """Tiles are copies of the user's scores, so they are exact."""

    error = 0.0

    def __init__(self, run: Scores, name: str, where: Host) -> None:
        self.where, self._shared = where, run.shape[0] is None
        self._values = values = run.values[None] if self._shared else run.values
        lowest, highest = float(values.min()), float(values.max())
        if lowest != lowest:
            row = next(at for at, scores in enumerate(values) if (scores != scores).any())
            column = int(where.fetch(values[row] != values[row]).argmax())
            query = "" if self._shared else f"query {run.queries[row]!r}, "
            raise InputError(
                f"{name} ({query}item {run.items[column]!r}): the score is NaN. Fix the model's "
                "output, or give a sparse matrix of the cells that are scored."
            )
        if "int" in str(values.dtype) and max(-lowest, highest) >= 2**53:
            ranks = comparable(where.fetch(values).ravel(), 64)  # Floats would merge such numbers.
            self._values = where.put(ranks.astype(np.int64).reshape(values.shape))

    def block(self, rows: Array) -> Any:
        return self.where.put(rows * (not self._shared))

    def tile(self, block: Any, columns: slice, bits: int) -> Any:
        return self.where.floats(self._values[block, columns], bits)

    def exact(self, rows: Array, columns: Array, bits: int) -> Array:
        cells = self._values[self.block(rows), self.where.put(columns)]
        return self.where.fetch(self.where.floats(cells, bits))

    def scaled(self, rows: Array, exact: Array) -> Array:
        return exact


def _dots(left: Array, right: Array) -> Array:
    """Each pair of rows' product in 64 bits, which depends on those two rows alone."""
    left, right = (np.ascontiguousarray(side, np.float64) for side in (left, right))
    return np.asarray(np.einsum("ij,ij->i", left, right))


def _lengths(vectors: Array, ids: Any, place: str) -> Array:
    step = _CACHED_NUMBERS // vectors.shape[1] + 1
    pieces = (vectors[at : at + step] for at in range(0, len(vectors), step))
    squares = np.concatenate([_dots(piece, piece) for piece in pieces])
    if not (finite := np.isfinite(squares)).all():
        raise InputError(
            f"{place} {ids[int(finite.argmin())]!r} holds NaN or is infinitely long. "
            "Fix the model's output."
        )
    return np.asarray(np.sqrt(squares))


def _divided(vectors: Array, divisor: Any) -> Array:
    quotient: Array = np.empty(vectors.shape, np.float32)
    np.divide(vectors, divisor, out=quotient, dtype=np.float64)
    return quotient

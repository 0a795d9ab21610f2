"""Keeps the order of whole scores past 2^53, several of which would round to one float."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.inputs.tables.reader import Chunk, Reader

EXACT_BELOW = 2.0**53
_SENTINELS_FROM = 2.0**127  # Beyond any integer type lie infinity and its stand-ins.
Exact = int | float | Decimal


def large_rows(scores: Array) -> Array:
    """Where floats are large enough to have lost a whole number's last digits."""
    if scores.min(initial=0) > -EXACT_BELOW and scores.max(initial=0) < EXACT_BELOW:
        return np.empty(0, np.int64)
    sizes = np.abs(scores, dtype=np.float64)
    return np.flatnonzero((sizes >= EXACT_BELOW) & (sizes < _SENTINELS_FROM))


def exact_sizes(given: Iterable[Any], rounded: Array) -> list[Exact]:
    """The absolute value of each score as it was ``given``, with all its digits."""

    def size(value: Any, nearest: float) -> Exact:
        if isinstance(value, str):
            if re.fullmatch(r"\s*[-+]?\d+(\.\d*)?([eE]\+?\d+)?\s*", value):
                return Decimal(value).copy_abs()
            if re.fullmatch(r"[-+]?\d{1,3}([,.' ])\d{3}(\1\d{3})+", value):
                return int(re.sub(r"\D", "", value))
        if isinstance(value, Decimal):
            return value.copy_abs()
        return abs(int(value)) if isinstance(value, Integral) else abs(nearest)

    return [*map(size, given, rounded.tolist())]


def distinct_floats(sizes: Iterable[Exact]) -> dict[Exact, float]:
    """A float for each size: its nearest, or the next one up where a smaller size has that."""
    ordered = sorted(set(sizes))
    # Positive floats rise with their bits, so the next float is the next integer.
    bits, steps = np.array([*map(float, ordered)]).view(np.int64), np.arange(len(ordered))
    floats = (np.maximum.accumulate(bits - steps) + steps).view(np.float64)
    return dict(zip(ordered, floats.tolist(), strict=True))


def in_exact_order(scores: Array, given: Iterable[Any]) -> Array:
    """Flat ``scores``, rounded from ``given``, with no tie that only the rounding made."""
    if not len(rows := large_rows(scores)):
        return scores
    values: Sequence[Any] = list(given)
    sizes = exact_sizes(map(values.__getitem__, rows.tolist()), scores[rows])
    return with_sizes(scores, rows, map(distinct_floats(sizes).__getitem__, sizes))


@dataclass(frozen=True)
class LargeScores:
    """A table's score column, which ``typed`` converts."""

    reader: Reader
    column: str
    typed: Callable[[Chunk], pl.Series]

    def exact(self, read: Callable[[bool], Iterator[Chunk]]) -> Iterator[Chunk]:
        """The chunks of ``read``, whose argument asks for the scores as text.

        At the first large score, a pass collects them all, so that every chunk agrees on them.
        """
        for done, chunk in enumerate(read(False)):
            stored = chunk.frame[self.column].dtype
            floats = stored.is_float() and not self.reader.parses_numbers
            integers = stored.is_integer() and stored not in (pl.Int128, pl.UInt128)
            if floats or (integers and self.reader.counts_rows):
                yield chunk
                continue
            scores = self.typed(chunk)
            if len(rows := large_rows(scores.to_numpy())):
                yield from self._from(done, read, chunk.place(int(rows[0])))
                return
            yield replace(chunk, frame=chunk.frame.with_columns(scores.alias(self.column)))

    def _from(
        self, first: int, read: Callable[[bool], Iterator[Chunk]], place: str
    ) -> Iterator[Chunk]:
        if not self.reader.rereadable:
            raise InputError(
                f"{self.reader.name}, {place}: the score is past 2^53, where it would lose digits. "
                f"Cast {self.column!r} to long, or to double if those digits do not matter."
            )

        def chunks() -> Iterator[Chunk]:
            return islice(read(self.reader.parses_numbers), first, None)

        floats = distinct_floats(size for chunk in chunks() for size in self._sizes(chunk)[2])
        for chunk in chunks():
            scores, rows, sizes = self._sizes(chunk)
            exact = pl.Series(self.column, with_sizes(scores, rows, map(floats.__getitem__, sizes)))
            yield replace(chunk, frame=chunk.frame.with_columns(exact))

    def _sizes(self, chunk: Chunk) -> tuple[Array, Array, list[Exact]]:
        scores = self.typed(chunk).to_numpy().astype(np.float64)
        rows = large_rows(scores)
        return scores, rows, exact_sizes(chunk.frame[self.column].gather(rows), scores[rows])


def with_sizes(scores: Array, rows: Array, sizes: Iterable[float]) -> Array:
    """A copy of ``scores`` in which ``rows`` keep their signs and take these sizes."""
    scores = scores.copy()
    scores[rows] = np.copysign(list(sizes), scores[rows])
    return scores

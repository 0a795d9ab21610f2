"""Keeps the order of whole scores past 2^53, several of which would round to one float."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from rankgauge.base.kernels import Array

EXACT_BELOW = 2.0**53
_SENTINELS_FROM = 2.0**127  # Beyond any integer type lie infinity and its stand-ins.
Exact = int | float | Decimal


def large_rows(scores: Array) -> Array:
    """Where floats are large enough to have lost a whole number's last digits."""
    if scores.min(initial=0) > -EXACT_BELOW and scores.max(initial=0) < EXACT_BELOW:
        return np.empty(0, np.int64)
    sizes = np.abs(scores)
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


def with_sizes(scores: Array, rows: Array, sizes: Iterable[float]) -> Array:
    """A copy of ``scores`` in which ``rows`` keep their signs and take these sizes."""
    scores = scores.copy()
    scores[rows] = np.copysign(list(sizes), scores[rows])
    return scores

"""Tells a matrix of grades or whole scores from lists of ids, for which it could pass.

A list of ids names each item once, while a matrix repeats its values. And a matrix has a column
for each item, so the other input's ids must all be column numbers.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.inputs.objects.one_list import TOP_GRADE, as_list

_ROWS, _CELLS = 64, 100_000  # At most this much is looked at, from all over the input.
_MANY_IDS = 30


@dataclass(frozen=True)
class NumberRows:
    """Some rows of an input that holds nothing but lists of numbers."""

    cells: Array  # without the padding
    width: int | None  # None if the rows differ in length
    repeats: Array  # for each row, how many of its cells repeat an earlier one
    repeats_zero: bool
    permuted: bool  # whether the rows hold 0, 1, 2... once each, in several orders
    flags: bool  # whether the cells are true and false

    @classmethod
    def sample(cls, source: Any) -> "NumberRows | None":
        rows, cells = [], 0
        for entry in _spread(source):
            if isinstance(entry, Mapping | set | frozenset | str) or not hasattr(entry, "__len__"):
                return None
            row = as_list(entry, "", False) if getattr(entry, "ndim", 1) == 1 else {}
            if isinstance(row, dict) or (row and not isinstance(row[0], Real | np.bool_)):
                return None
            rows.append(row)
            if (cells := cells + len(row)) > _CELLS and len(rows) >= 4:
                break
        if not cells or not all(
            issubclass(t, Real | np.bool_) for r in rows for t in {*map(type, r)}
        ):
            return None
        real = [[cell for cell in row if cell != -1] for row in rows]
        return cls(
            np.array([cell for row in real for cell in row], np.float64),
            len(rows[0]) if len({*map(len, rows)}) == 1 else None,
            np.array([len(row) - len(set(row)) for row in real]),
            any(row.count(0) > 1 for row in real),
            all(sorted(row) == [*range(len(rows[0]))] for row in rows)
            and len({*map(tuple, rows)}) > 1,
            all(isinstance(row[0], bool | np.bool_) for row in rows if row),
        )

    def are_grades(self) -> bool:
        """Whether the rows show by themselves that they hold grades."""
        small = np.abs(self.cells).max(initial=0) <= TOP_GRADE
        zeros = np.count_nonzero(self.cells == 0)
        if small and self.permuted:  # As ids, these would make the same items relevant everywhere.
            return True
        if self.flags or np.mean(self.repeats > 0) < 0.3:  # Ids repeat now and then too.
            return self.flags
        if self.repeats_zero and (small or 4 * zeros > len(self.cells)):
            return True
        return bool(small and self.width and self.repeats.sum() >= (1 if zeros else 2))

    def are_values_beside(self, others: Iterable[pl.Series]) -> bool:
        """Whether the rows hold a value for each column, given the other input's items."""
        if not self.width:
            return False
        repeating = self.repeats.sum() >= 3 and np.mean(self.repeats > 0) >= 0.1
        beyond = np.count_nonzero((self.cells < 0) | (self.cells > self.width))
        if not repeating and beyond <= 0.9 * len(self.cells):
            return False
        columns: set[int] = set()
        for items in others:
            ids = items.cast(pl.Int64, strict=False)
            if ids.has_nulls() or not ids.is_between(-1, self.width).all():
                return False
            columns.update(ids.unique())
        return bool(repeating or len(columns) >= _MANY_IDS)


def refuse_matrix(name: str, values: str) -> InputError:
    return InputError(
        f"{name} looks like a matrix of {values}, with a column for each item, but rows of "
        f"numbers are read as lists of item ids. For a matrix of {values}, use "
        "rg.evaluate_scores(y_true, y_score), or give each row as dict(enumerate(row)). If these "
        "are ids, list each once and pad with -1, or give them as text."
    )


def _spread(source: Any) -> Iterable[Any]:
    """Entries from all over the source, those far apart first."""
    if not hasattr(source, "__len__") or hasattr(source, "tocsr") or not len(source):
        return ()
    step = -(-len(source) // _ROWS)
    if isinstance(source, Mapping):
        entries: Sequence[Any] = list(islice(source.values(), 0, None, step))
    elif isinstance(source, np.matrix):
        entries = list(np.asarray(source)[::step])
    elif isinstance(source, list | tuple) or hasattr(source, "shape"):
        entries = list(getattr(source, "iloc", source)[::step])
    else:
        entries = list(islice(source, 0, None, step))
    return (entry for first in range(16) for entry in entries[first::16])

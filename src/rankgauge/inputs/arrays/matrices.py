"""Reads label and score arrays: dense, sparse, or flat with group sizes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, owner_of, owners, sorted_distinct, starts_of
from rankgauge.inputs.arrays.byte_order import native
from rankgauge.inputs.arrays.labels import check_labels
from rankgauge.inputs.tables.large_scores import in_exact_order


@dataclass(frozen=True)
class Cells:
    """Some cells of a matrix, by ascending flat position. Row ``r`` owns ``starts[r:r + 2]``."""

    starts: Array
    positions: Array
    values: Array

    def between(self, rows: slice, origin: int) -> "Cells":
        """The cells of some rows, with positions counted from ``origin``."""
        low, high = self.starts[rows.start], self.starts[rows.stop]
        starts = self.starts[rows.start : rows.stop + 1] - low
        return Cells(starts, self.positions[low:high] - origin, self.values[low:high])

    def keep(self, kept: Array) -> "Cells":
        return Cells(starts_of(kept)[self.starts], self.positions[kept], self.values[kept])

    def at(self, positions: Array) -> Array:
        """The values at these positions; NaN where there is no cell."""
        places = np.searchsorted(self.positions, positions)
        stored = np.append(self.positions, -1)[places] == positions
        return np.where(stored, np.append(self.values, 0)[places], np.nan)


@dataclass(frozen=True)
class Matrices:
    """Query ``q`` owns the flat positions ``starts[q]:starts[q + 1]``."""

    starts: Array
    scores: Array
    truth: Array | Cells
    excluded: Cells | None
    two_dimensional: bool

    def where(self, name: str, position: int) -> str:
        if not self.two_dimensional:
            return f"{name}[{position}]"
        row = owner_of(self.starts, position)
        return f"{name}[{row}, {position - self.starts[row]}]"


def read_matrices(y_true: Any, y_score: Any, group: Any = None, exclude: Any = None) -> Matrices:
    scores, truth, starts = arrange(y_true, y_score, group)
    check_labels("exclude", exclude, y_score)
    return Matrices(
        starts,
        scores.ravel(),
        stored_cells(truth, starts) if is_sparse(truth) else truth.ravel(),
        None if exclude is None else excluded_cells(exclude, scores.shape, starts),
        scores.ndim == 2,
    )


def arrange(y_true: Any, y_score: Any, group: Any) -> tuple[Array, Any, Array]:
    """The scores and the truth in one shape, and where each query starts."""
    if is_sparse(y_score):
        raise InputError("y_score is sparse, which leaves items unscored. Give a dense array.")
    check_labels("y_true", y_true, y_score)
    scores = _scores(y_score)
    truth = y_true if is_sparse(y_true) else numbers(y_true, "y_true")
    if group is not None:  # A column of values is as good as a flat array.
        scores, truth = (
            a[:, 0] if a.shape[1:] == (1,) and not is_sparse(a) else a for a in (scores, truth)
        )
    elif scores.shape[1:] == (1,) and len(scores) > 1:
        raise InputError(
            f"y_score has shape {scores.shape}, which would make each item a query of its own. "
            f"Give each query's number of rows as group=; for one query, group=[{len(scores)}]."
        )
    starts = layout(scores.shape, group)
    check_shape("y_true", truth.shape, scores.shape)
    return scores, truth, starts


def _scores(y_score: Any) -> Array:
    """The scores, in their exact order where they had to be rounded to floats."""
    scores = numbers(y_score, "y_score")
    if type(y_score) is np.ndarray and y_score.dtype.kind == "f":
        return scores
    types: Any = getattr(y_score, "dtypes", getattr(y_score, "dtype", object))
    types = types if isinstance(types, list) or hasattr(types, "iloc") else [types]
    if scores.dtype != np.float64 or all(str(kind).lower()[:5] == "float" for kind in types):
        return scores

    def given() -> Iterator[Any]:
        rows = y_score.astype(object) if hasattr(y_score, "iloc") else y_score
        yield from np.array(rows.rows() if hasattr(rows, "rows") else rows, object).ravel()

    return in_exact_order(scores.ravel(), given()).reshape(scores.shape)


def is_sparse(source: Any) -> bool:
    return hasattr(source, "tocsr")


def numbers(source: Any, name: str) -> Array:
    if hasattr(source, "compressed") and np.any(source.mask):
        raise InputError(f"{name} is a masked array. Give a plain one, and the mask as exclude=.")
    try:
        array = np.asarray(source)
        return native(array) if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is not a rectangular array of numbers ({error}). "
            "For lists of unequal length, give flat arrays and their sizes as group=."
        ) from None


def check_shape(name: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if tuple(shape) != tuple(expected):
        raise InputError(
            f"{name} has shape {tuple(shape)} and y_score has {tuple(expected)}. They must match."
        )


def layout(shape: tuple[int, ...], group: Any) -> Array:
    """Where each query starts among the flattened scores."""
    if 0 in shape or len(shape) not in (1, 2):
        raise InputError(
            f"y_score has shape {tuple(shape)}. Give a non-empty 2-D array with a row for each "
            "query, or a flat one with group sizes."
        )
    if group is None:
        return np.arange(1 + (shape[0] if len(shape) == 2 else 1)) * shape[-1]
    if len(shape) == 2:
        raise InputError("group is for flat arrays, and y_score is 2-D. Leave group out.")
    sizes = numbers(group, "group").ravel()
    if (bad := ~(sizes >= 0) | (sizes % 1 != 0)).any():
        raise InputError(f"group[{bad.argmax()}] is {sizes[bad][0]}. A size is a whole number.")
    if sizes.sum() != shape[0]:
        raise InputError(
            f"The group sizes add up to {sizes.sum():,.0f}, and y_score has {shape[0]:,} rows. "
            "Give each query's number of rows, in order, or each row's query id as qid=."
        )
    return starts_of(sizes.astype(np.int64))


def stored_cells(matrix: Any, starts: Array) -> Cells:
    """The stored cells of a SciPy sparse matrix, whose repeated entries add up as SciPy's do."""
    if matrix.ndim != 2:
        raise InputError("A sparse input needs two dimensions: a row for each query.")
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    ends = rows.indptr.astype(np.int64)
    return Cells(ends, starts[owners(ends)] + rows.indices, native(rows.data.astype(np.float64)))


def excluded_cells(exclude: Any, shape: tuple[int, ...], starts: Array) -> Cells:
    """From a sparse matrix, a mask, or each query's list of column numbers."""
    if is_sparse(exclude):
        check_shape("exclude", exclude.shape, shape)
        cells = stored_cells(exclude, starts)
        return cells.keep(cells.values != 0)
    if (mask := _as_mask(exclude, shape)) is not None:
        positions = np.flatnonzero(mask)
    else:
        positions = sorted_distinct(_listed_positions(exclude, starts))
    return Cells(np.searchsorted(positions, starts), positions, np.ones(len(positions)))


def _as_mask(exclude: Any, shape: tuple[int, ...]) -> Array | None:
    try:
        array = np.asarray(exclude)
    except ValueError:
        return None
    if array.dtype == bool:
        check_shape("exclude", array.shape, shape)
    # A full row of column numbers would exclude everything, so this shape means a mask.
    return array if array.shape == tuple(shape) and array.dtype.kind in "biuf" else None


def _listed_positions(exclude: Any, starts: Array) -> Array:
    count = len(starts) - 1
    advice = "Give a sparse matrix, a mask, or a list of column numbers for each query."
    try:
        if isinstance(exclude, dict):
            if strays := exclude.keys() - range(count):
                raise InputError(f"exclude names row {strays.pop()!r} of {count:,} rows. {advice}")
            exclude = [exclude.get(row, ()) for row in range(count)]
        lists = [list(columns) for columns in exclude]
    except TypeError:
        raise InputError(f"exclude cannot be read. {advice}") from None
    if len(lists) != count:
        raise InputError(f"exclude has {len(lists):,} lists for {count:,} queries. {advice}")
    rows = owners(starts_of(np.array([*map(len, lists)])))
    columns = numbers([column for listed in lists for column in listed], "exclude")
    if (bad := ~(columns >= 0) | (columns >= np.diff(starts)[rows]) | (columns % 1 != 0)).any():
        raise InputError(f"exclude[{rows[bad][0]}] names no column: {columns[bad][0]}. {advice}")
    return np.asarray(starts[rows] + columns.astype(np.int64))

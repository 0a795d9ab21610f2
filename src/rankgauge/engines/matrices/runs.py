"""``rg.Factors`` and ``rg.Scores``: runs with a row for each query and a column for each item."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError, unknown
from rankgauge.base.ragged import Array
from rankgauge.engines.gpu.host import is_dense_tensor, to_host
from rankgauge.engines.tensors import on_device
from rankgauge.inputs.arrays.matrices import is_sparse, numbers
from rankgauge.inputs.keys.ids import checked_id
from rankgauge.inputs.tables.roles import spelled
from rankgauge.inputs.tables.schemas import ITEM, QUERY


class Matrix:
    """What both kinds of run have. Ids that are ``None`` are the numbers 0, 1, 2..."""

    shape: tuple[int | None, int]  # One vector for everyone has no number of rows.
    query_ids: list[Any] | None  # Lists, as a forked process must not use Polars.
    item_ids: list[Any] | None
    device: Any = None  # where its tensors are, if that is not the CPU

    def _name_axes(self, query_ids: Any, item_ids: Any) -> None:
        rows, columns = self.shape
        self.query_ids = None if query_ids is None else _ids(query_ids, "query_ids", rows)
        self.item_ids = None if item_ids is None else _ids(item_ids, "item_ids", columns)

    @cached_property
    def queries(self) -> pl.Series:
        return numbered(self.shape[0] or 0) if self.query_ids is None else pl.Series(self.query_ids)

    @cached_property
    def items(self) -> pl.Series:
        return numbered(self.shape[1]) if self.item_ids is None else pl.Series(self.item_ids)

    def __repr__(self) -> str:
        rows, columns = self.shape
        queries = "every query" if rows is None else counted(rows, "query")
        return f"<{type(self).__name__}: {queries} x {columns:,} items>"


class Factors(Matrix):
    """A run that scores every item for every query by the product of their vectors.

    Args:
        query_vectors: A row for each query or user: an array, a frame or a torch tensor.
        item_vectors: A row for each item. Tensors on a GPU are multiplied there.
        similarity: ``"dot"`` or ``"cosine"``. A vector of zeros scores 0 under both.
        query_ids: The id of each row of ``query_vectors`` (default: a pandas index, or 0, 1, 2...).
        item_ids: Likewise for ``item_vectors``.

    >>> Factors([[1.0, 0.0]], [[0.2, 0.9], [0.7, 0.1]], item_ids=["a", "b"])
    <Factors: 1 query x 2 items>
    """

    def __init__(
        self,
        query_vectors: Any,
        item_vectors: Any,
        similarity: str = "dot",
        query_ids: Any = None,
        item_ids: Any = None,
    ) -> None:
        if similarity not in ("dot", "cosine"):
            raise unknown("similarity", similarity, ("dot", "cosine"))
        self.similarity, self.device = similarity, _device(item_vectors) or _device(query_vectors)
        self.query_vectors = _vectors(query_vectors, "query_vectors")
        self.item_vectors = _vectors(item_vectors, "item_vectors")
        if self.query_vectors.shape[1] != self.item_vectors.shape[1]:
            raise InputError(
                f"query_vectors has shape {self.query_vectors.shape} and item_vectors has "
                f"{self.item_vectors.shape}. Give each a row for each vector, of one length."
            )
        _refuse_reordered(query_vectors, item_vectors)
        self.shape = len(self.query_vectors), len(self.item_vectors)
        self._name_axes(_or_index(query_ids, query_vectors), _or_index(item_ids, item_vectors))


class Scores(Matrix):
    """A run given as its scores. Higher is better.

    Args:
        scores: A matrix with a row for each query and a column for each item, or one vector for
            every query, which may be a dict from item to score. A sparse matrix ranks only its
            stored cells.
        query_ids: The id of each row (default: a pandas index, or 0, 1, 2...).
        item_ids: The id of each column (default: a frame's labels, or 0, 1, 2...).

    >>> Scores({"a": 120, "b": 45})
    <Scores: every query x 2 items>
    """

    def __init__(self, scores: Any, query_ids: Any = None, item_ids: Any = None) -> None:
        if isinstance(scores, Mapping):
            item_ids, scores = [*scores] if item_ids is None else item_ids, [*scores.values()]
        elif hasattr(scores, "columns"):
            query_ids = _or_index(query_ids, scores)
            item_ids = scores.columns if item_ids is None else item_ids
            _refuse_id_column(scores)
            scores = scores.to_numpy() if hasattr(scores, "to_numpy") else scores
        elif isinstance(scores, np.matrix) and len(scores) == 1:  # the sum of a SciPy matrix's rows
            scores = scores.A1
        else:
            item_ids = _or_index(item_ids, scores)
        self.device = _device(scores)
        values = scores.detach() if self.device else to_host(scores)
        self.values = values if self.device or is_sparse(values) else numbers(values, "scores")
        shape = tuple(self.values.shape)
        if 0 in shape or len(shape) not in ((2,) if is_sparse(values) else (1, 2)):
            raise InputError(
                f"scores has shape {shape}. Give a matrix with a row for each query and a column "
                "for each item, or one dense vector for every query."
            )
        self.shape = shape[0] if len(shape) == 2 else None, shape[-1]
        self._name_axes(query_ids, item_ids)


def numbered(count: int) -> pl.Series:
    return pl.Series(np.arange(count, dtype=np.int64))


def _device(values: Any) -> Any:
    return values.device if is_dense_tensor(values) and on_device(values) else None


def _or_index(ids: Any, values: Any) -> Any:
    return values.index if ids is None and hasattr(values, "iloc") else ids


def _refuse_id_column(frame: Any) -> None:
    """A column of ids would be ranked as one more item."""
    names = [name for name in frame.columns if isinstance(name, str)]
    if ids := spelled([*QUERY.spellings, QUERY.name, ITEM.name, "item_id", "id"], names):
        raise InputError(
            f"scores has the column {ids[0]!r}, which could be ids or an item's scores. Give ids "
            "as query_ids or item_ids, and the scores without them. If it is an item, give the "
            "scores as an array."
        )


def _refuse_reordered(*frames: Any) -> None:
    first, second = ([*getattr(frame, "columns", ())] for frame in frames)
    if first != second and {*first} == {*second}:
        raise InputError(
            "query_vectors and item_vectors have the same columns in different orders. Put them "
            "in one order."
        )


def _vectors(source: Any, name: str) -> Array:
    if is_sparse(source := to_host(source)):
        raise InputError(f"{name} is sparse. Give a dense array, or their product to rg.Scores.")
    if hasattr(source, "columns"):
        floats = ["float" in str(kind).lower() for kind in source.dtypes]
        if any(floats) and not all(floats):
            raise InputError(
                f"{name} has the column {source.columns[floats.index(False)]!r}, which could be "
                "ids or a dimension. Give ids as query_ids or item_ids, and dimensions as floats."
            )
    source = source.to_numpy() if hasattr(source, "to_numpy") else source
    is_column = isinstance(source, np.ndarray) and source.dtype == object  # with a vector a cell
    vectors = numbers([*source] if is_column else source, name)
    if vectors.ndim != 2 or not vectors.size:
        raise InputError(f"{name} has shape {vectors.shape}. Give a row for each vector.")
    return vectors


def _ids(source: Any, name: str, count: int | None) -> list[Any]:
    """Distinct ids, as integers or text."""
    if isinstance(source, str | Mapping | set | frozenset) or not hasattr(source, "__iter__"):
        raise InputError(f"{name} is a {type(source).__name__}. Give a list of the ids, in order.")
    ids: list[Any] = source.tolist() if hasattr(source, "tolist") else list(source)
    if hasattr(source, "iloc") and {*map(type, ids)} == {int}:
        positions = [*range(len(ids))]
        if sorted(ids) == positions and source.index.tolist() not in (positions, ids):
            raise InputError(
                f"{name} is a Series whose values could be the ids, or the position of each id in "
                "its index. Give series.to_list() for the first, or series.sort_values().index "
                "for the second."
            )
    if {*map(type, ids)} != {int} or max(map(abs, ids)) >= 2**63:
        ids = [checked_id(each, name) for each in ids]
    if not ids or (count is not None and len(ids) != count):
        raise InputError(
            f"{name} has {len(ids):,} ids, and needs {count or 'some'}. Give one each."
        )
    if len(set(ids)) < len(ids):
        twice = Counter(ids).most_common(1)[0][0]
        raise InputError(f"{name} has {twice!r} twice. Give each row or column its own id.")
    return ids

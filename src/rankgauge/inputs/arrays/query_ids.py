"""Brings together the rows of each query, in flat arrays that come with each row's query id."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import lengths_of
from rankgauge.inputs.arrays.byte_order import native
from rankgauge.inputs.arrays.labels import check_labels
from rankgauge.inputs.arrays.matrices import is_sparse
from rankgauge.inputs.keys.grouping import group_rows
from rankgauge.inputs.tables.schemas import Role
from rankgauge.inputs.tables.values import BadValue, convert, series_of


class Grouped(NamedTuple):
    arrays: tuple[Any, Any, Any, Any]  # y_true, y_score, group and exclude
    queries: pl.Series | None = None


def by_query(y_true: Any, y_score: Any, group: Any, exclude: Any, qid: Any) -> Grouped:
    """The arrays with group sizes in place of ``qid``, and the queries in order of appearance."""
    if qid is None:
        return Grouped((y_true, y_score, group, exclude))
    if group is not None:
        raise InputError("Give group sizes as group=, or each row's query as qid=, but not both.")
    given = {"y_true": y_true, "y_score": y_score, "exclude": exclude}
    for name, array in (given | {"qid": qid}).items():
        check_labels(name, array, y_score)
    ids = _ids(qid)
    for name, array in given.items():
        if array is not None and (
            is_sparse(array) or _shape(array) not in [(len(ids),), (len(ids), 1)]
        ):
            raise InputError(
                f"qid has {len(ids):,} ids and {name} has shape {_shape(array)}. With qid, give "
                "flat arrays of one length, and exclude as a mask."
            )
    groups = group_rows(ids)
    if (order := groups.order) is not None:
        for name in ("y_true", "y_score"):  # Later, a row would be known by its new position.
            if (row := _first_nan(given[name])) is not None:
                raise InputError(f"{name}[{row}] is NaN. Give a number, or drop the row.")
        y_true, y_score, exclude = (
            None
            if a is None
            else (a if hasattr(a, "detach") else _array(a))[order.astype(np.int64)]
            for a in given.values()
        )
    return Grouped((y_true, y_score, lengths_of(groups.starts), exclude), groups.ids)


def _array(values: Any) -> Any:
    """A list keeps its objects, so that large whole scores keep their digits."""
    return np.asanyarray(values, object if isinstance(values, list) and _large(values) else None)


def _large(values: list[Any]) -> bool:
    return any(type(value) is int and abs(value) >= 2**53 for value in values)


def _shape(array: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(array))
    except ValueError:
        return (len(array), -1)


def _first_nan(values: Any) -> int | None:
    values = (values if hasattr(values, "detach") else np.asarray(values)).reshape(-1)
    missing = values != values
    return int((missing * 1).argmax()) if missing.any() else None


def _ids(qid: Any) -> pl.Series:
    ids = qid.cpu().numpy() if hasattr(qid, "detach") else qid
    if len(shape := _shape(ids)) != 1 and shape[1:] != (1,):
        raise InputError(f"qid has shape {shape}. Give one query id for each row.")
    if isinstance(ids, list | tuple) and len(shape) == 1:
        ids = series_of(ids)
    elif not isinstance(ids, pl.Series):
        array = np.asarray(ids).ravel()
        ids = pl.Series(native(array)) if array.dtype.kind in "iuf" else series_of(array.tolist())
    try:
        return convert(ids, Role("query", "id"))
    except BadValue as bad:
        raise InputError(f"qid[{bad.row}]: {bad}") from None

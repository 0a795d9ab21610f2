"""Checks the row and column labels of score arrays, whose cells are matched by position."""

from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.spelling import spelled


def check_labels(name: str, array: Any, y_score: Any) -> None:
    """Refuse ``array`` if its labels show that its cells are not those of ``y_score``."""
    for axis, own, other in zip(("row", "column"), _axes(array), _axes(y_score), strict=True):
        if own is None or other is None or len(own) != len(other):
            continue
        if hasattr(own, "equals") and own.equals(other):
            continue
        ours, theirs = [*map(spelled, own)], [*map(spelled, other)]
        if ours == theirs:
            continue
        if {*ours} == {*theirs}:
            raise InputError(
                f"{name} and y_score have the same {axis} labels in different orders. Align them "
                f"first, as in y_score.reindex_like({name}) or y_score[{name}.columns]."
            )
        if not (_is_default(own) or _is_default(other)):
            at = next(at for at, label in enumerate(ours) if label != theirs[at])
            raise InputError(
                f"{name} and y_score have different {axis} labels: {ours[at]!r:.60} stands where "
                f"y_score has {theirs[at]!r:.60}. Give both the same labels, or pass "
                f"{name}.to_numpy() if the cells do match by position."
            )


def _axes(array: Any) -> tuple[Any, Any]:
    """The row and column labels. A lone column is named for what it holds, and has none."""
    columns = getattr(array, "column_names" if hasattr(array, "num_rows") else "columns", ())
    return array.index if hasattr(array, "iloc") else None, columns if len(columns) > 1 else None


def _is_default(labels: Any) -> bool:
    """Whether pandas or Polars made the labels up, so that they say nothing."""
    if hasattr(labels, "step"):
        return bool(labels.start == 0 and labels.step == 1)
    return all(label == f"column_{at}" for at, label in enumerate(labels))

"""Checks one query's judgments or ranking, as Python objects."""

import math
import re
from collections.abc import Iterable, Mapping, Set
from numbers import Real
from typing import Any

from rankgauge.base.errors import InputError

TOP_GRADE = 10  # Numbers up to this may well be grades.


def checked_list(entry: Any, place: str, ranked: bool) -> dict[Any, Any] | list[Any]:
    """The only query's dict from item to grade or score, or its list of items."""
    if type(entry) is dict or (ranked and type(entry) is list):
        return entry
    items = as_list(entry, place, ranked)
    return items if ranked or isinstance(items, dict) else _relevant_items(items, place)


def _relevant_items(items: list[Any], place: str) -> list[Any]:
    """A list of relevant items without its padding. A list of grades is refused."""
    try:
        distinct = set(items)
    except TypeError:  # The caller names what cannot be an id.
        return items
    padded = -1 in distinct or "-1" in distinct
    if padded and not any(re.fullmatch(r"-\d+(\.0)?", str(i)) for i in distinct - {-1, "-1"}):
        items, distinct = [i for i in items if i not in (-1, "-1")], distinct - {-1, "-1"}
    if (repeats := len(items) - len(distinct)) and all(isinstance(i, Real) for i in distinct):
        small = max(map(abs, distinct)) <= TOP_GRADE
        if items.count(0) > 1 or (small and (repeats > 1 or 0 in distinct)):
            raise InputError(
                f"{place} looks like a row of a matrix of grades, {items!r:.60}, but a list is "
                "read as item ids. For grades, give dict(enumerate(grades)) or use "
                "rg.evaluate_scores. If these are ids, give them as a set."
            )
    return items


def as_list(entry: Any, place: str, ranked: bool) -> dict[Any, Any] | list[Any]:
    """A dict from item to grade or score, or a list of items."""
    if type(entry) is list or type(entry) is dict:
        return entry
    if isinstance(entry, Mapping):
        return dict(entry)
    if hasattr(entry, "iloc") and _indexed_by_item(entry, place):
        return dict(entry.items())
    if hasattr(entry, "compressed"):  # A masked array.
        entry = entry.compressed()
    if ranked and isinstance(entry, Set) and not hasattr(entry, "mapping"):
        raise InputError(f"{place}: a set has no order. Give a list, or a dict of scores.")
    if isinstance(entry, str | bytes) or not isinstance(entry, Iterable):
        raise InputError(
            f"{place}: expected a list of items or a dict of {'scores' if ranked else 'grades'}, "
            f"not {entry!r:.60}. Each query needs its own list; for a single one, use rg.ndcg."
        )
    return list(entry.tolist() if hasattr(entry, "tolist") else entry)


def _indexed_by_item(series: Any, place: str) -> bool:
    """Whether a pandas series maps items to numbers, as opposed to listing items."""
    if series.ndim != 1:
        raise InputError(f"{place} is a table. Give one column of it, or use rg.evaluate.")
    if series.dtype.kind not in "iufb":
        return False
    labelled = series.index.dtype.kind not in "iu" or series.index.name is not None
    if (indexed := bool(labelled or (series * 1 % 1 > 0).any())) and not series.index.is_unique:
        raise InputError(f"{place} has an item twice in its index. Keep one, or give a list.")
    return indexed


def checked_number(value: Any, role: str, place: str, item: Any) -> float:
    """A grade, which is finite, or a score, which may be infinite."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if math.isnan(number) or (role == "grade" and math.isinf(number)):
        raise InputError(
            f"{place}, item {item!r}: the {role} is {value!r:.60}. Give a number or drop the item."
        )
    return number

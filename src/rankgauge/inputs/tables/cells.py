"""Takes apart cells that hold lists and records, whether typed or still Python objects."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, owner_of, starts_of
from rankgauge.base.spelling import spelled
from rankgauge.inputs.objects.one_list import TOP_GRADE
from rankgauge.inputs.tables.list_names import keyed_by_item
from rankgauge.inputs.tables.values import BadValue, is_compound, series_of

Record = dict[str, Any]
# The fields of entries that have no names: the id, the number of a pair, and a value in a dict.
ENTRY, VALUE, MAPPED = "", "value", "{}"
_WORD = r"""'[^']*'|"[^"]*"|[^\s,;|\[\]]+"""
_ID = r"[\w-]*\d[\w-]*"
_THREE_IDS = r"\w[ ,;|]+[\w-]+[ ,;|]+\w"


def as_record(value: Any) -> Mapping[Any, Any] | None:
    """A dict, a named tuple, a dataclass or a Pydantic model, as a dict."""
    if isinstance(value, Mapping):
        return value
    names = getattr(value, "_fields", None) or getattr(type(value), "__dataclass_fields__", None)
    names = names or getattr(type(value), "model_fields", None)
    return {name: getattr(value, name) for name in names} if names else None


def flat(record: Mapping[Any, Any]) -> Record:
    """A nested key becomes ``outer.inner``, except in a dict that is keyed by item."""
    if not any(isinstance(value, dict) for value in record.values()):
        return record if isinstance(record, dict) else dict(record)
    fields: Record = {}
    for key, value in record.items():
        if isinstance(value, dict) and not keyed_by_item(str(key), value):
            fields |= {f"{key}.{inner}": entry for inner, entry in flat(value).items()}
        else:
            fields[key] = value
    return fields


def keys_of(records: Iterable[Mapping[Any, Any]]) -> list[Any]:
    return list({key: None for record in records for key in record})


def holds_records(column: pl.Series) -> bool:
    if column.dtype == pl.Object:
        first = (cell for cell in column if is_compound(cell) and not _is_empty(cell))
        return as_record(next(first, None)) is not None
    return column.dtype.is_nested() and not isinstance(column.dtype, pl.List | pl.Array)


def _is_empty(cell: Any) -> bool:
    return hasattr(cell, "__len__") and not len(cell)


def fields_of(column: pl.Series) -> dict[str, pl.Series]:
    """The fields of a column of records or of pairs. Any other column is one field, ``ENTRY``."""
    if isinstance(column.dtype, pl.Struct):
        fields: dict[str, pl.Series] = {}
        for inner in column.struct.unnest():
            if isinstance(inner.dtype, pl.Struct) and not keyed_by_item(
                inner.name, inner.struct.fields
            ):
                fields |= {f"{inner.name}.{n}": f for n, f in fields_of(inner).items()}
            else:
                fields[inner.name] = inner
        unnamed = list(fields) in (["_1", "_2"], ["field_0", "field_1"])
        return _pair(*fields.values()) if unnamed else fields
    if not is_nested(column):
        return {ENTRY: column}
    cells = column.to_list()
    if holds_records(column):
        records = [flat(as_record(cell) or {}) for cell in cells]
        return {str(key): series_of([r.get(key) for r in records]) for key in keys_of(records)}
    for row, cell in enumerate(cells):
        if not isinstance(cell, tuple | list | np.ndarray) or len(cell) != 2:
            advice = "Give all as ids, all as (id, number) pairs, or all as dicts"
            raise BadValue(f"a list holds {cell!r:.60}. {advice}.", row)
    return _pair(*(series_of([cell[side] for cell in cells]) for side in (0, 1)))


def _pair(first: pl.Series, second: pl.Series) -> dict[str, pl.Series]:
    """An id and its number. The id comes first, unless only the first side has fractions."""
    turned = _has_fractions(first) and not _has_fractions(second)
    if first.dtype.is_float() and second.dtype.is_integer() and not turned and len(first):
        raise BadValue(
            f"either side of ({first[0]}, {second[0]}) could be the id. Put the id first, as an "
            "integer or text.",
            0,
        )
    return {ENTRY: second if turned else first, VALUE: first if turned else second}


def entries_of(column: pl.Series, ranked: bool) -> tuple[Array, dict[str, pl.Series]]:
    """How many entries each cell has, and the fields of the entries from end to end."""
    if not holds_records(column):
        lengths, values = values_of(column, ranked)
        try:
            return lengths, fields_of(values)
        except BadValue as bad:
            raise BadValue(str(bad), owner_of(starts_of(lengths), bad.row)) from None
    dicts = column.to_list()
    if isinstance(column.dtype, pl.Struct):  # It has a field for the keys of every row.
        dicts = [{k: v for k, v in (cell or {}).items() if v is not None} for cell in dicts]
    for row, cell in enumerate(dicts):
        if not isinstance(cell, Mapping):
            if len(_listed(cell, row, False)):
                advice = 'Give every query {"item": value, ...}, or give every query a list'
                raise BadValue(f"{cell!r:.60} stands among dicts. {advice}.", row)
            dicts[row] = {}
    pairs: list[Collection[tuple[Any, Any]]] = [cell.items() for cell in dicts]
    if not ranked and _keyed_by_grade(pairs):
        pairs = [[(item, grade) for grade, items in own for item in items] for own in pairs]
    keys, values = (series_of([*map(itemgetter(at), chain.from_iterable(pairs))]) for at in (0, 1))
    fields = fields_of(values) if holds_records(values) else {MAPPED: values}
    return np.array([*map(len, pairs)], np.int64), {ENTRY: keys, **fields}


def _keyed_by_grade(pairs: Sequence[Collection[tuple[Any, Any]]]) -> bool:
    """Whether dicts list the items that have each grade. Lists of small numbers are grades."""
    if not all(isinstance(value, list) for own in pairs for _, value in own):
        return False
    listed = (entry for own in pairs for _, value in own for entry in value)
    return any(not isinstance(entry, Real) or abs(float(entry)) > TOP_GRADE for entry in listed)


def values_of(column: pl.Series, ranked: bool = False) -> tuple[Array, pl.Series]:
    """The length of each list, and their values from end to end. A lone value is a list of one."""
    if column.dtype == pl.String:
        column = _written_lists(column)
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if isinstance(column.dtype, pl.List):
        lengths = column.list.len().fill_null(0)
        return lengths.to_numpy().astype(np.int64), column.filter(lengths > 0).explode()
    lists = [_listed(cell, row, ranked) for row, cell in enumerate(column.to_list())]
    return np.array([*map(len, lists)], np.int64), series_of([*chain.from_iterable(lists)])


def _listed(cell: Any, row: int, ranked: bool) -> Sequence[Any]:
    if ranked and isinstance(cell, set | frozenset):
        raise BadValue("a set has no order. Give a list, or a dict of scores.", row)
    if isinstance(cell, Mapping) and cell:
        raise BadValue(f"{cell!r:.60} stands among lists. Give every query a list.", row)
    if isinstance(cell, tuple) and len(cell) == 2 and _are_ids_and_scores(*cell):
        pairs = [*zip(*(_listed(side, row, False) for side in cell), strict=True)]
        return [pair[::-1] if isinstance(pair[0], float) else pair for pair in pairs]
    if is_compound(cell) or hasattr(cell, "detach"):
        return list(cell.tolist() if hasattr(cell, "tolist") else cell)
    return [] if spelled(cell) in (None, "<NA>") else [cell]


def _are_ids_and_scores(first: Any, second: Any) -> bool:
    """Whether these are a list of ids and a list of their scores, in either order."""
    sides = [side.tolist() if hasattr(side, "tolist") else side for side in (first, second)]
    if not all(isinstance(side, list) for side in sides) or len(sides[0]) != len(sides[1]):
        return False
    floats = [{isinstance(value, float) for value in side} for side in sides]
    return floats in ([{True}, {False}], [{False}, {True}], [set(), set()])


def holds_fractions(column: pl.Series) -> bool:
    """Whether lists are vectors or scores, and so cannot be ids."""
    values = pl.Series() if holds_records(column) else values_of(column)[1]
    return _has_fractions(values)


def _has_fractions(values: pl.Series) -> bool:
    return not is_nested(values) and bool((values.cast(pl.Float64, strict=False) % 1 > 0).any())


def is_nested(column: pl.Series) -> bool:
    return column.dtype.is_nested() or column.dtype == pl.Object


def written_as_lists(column: pl.Series, named_list: bool) -> bool:
    """Whether text spells lists: in brackets, or as ids with digits and a separator between.

    Two ids make a list only in a column whose name says that it holds lists.
    """
    texts = column.drop_nulls() if column.dtype == pl.String else pl.Series(dtype=pl.String)
    if len(texts) and texts.str.contains(r"(?s)^\[[^\[\]]*\]$").all():
        return True
    ids = texts.str.contains(rf"^({_ID}([ ,;|]+|$))+$").all()
    grouped = not named_list and texts.str.contains(r"^[1-9]\d{0,2}([ ,]\d{3})*$").all()
    if not ids or grouped:  # "1 234 567" is one id, as a spreadsheet shows it.
        return False
    if not named_list:  # One id may have parts, as "12|3|4" does.
        return texts.str.contains(r"\w +[\w-]+ +\w").any()
    return texts.str.contains(f"{_THREE_IDS}| ").any()


def written_as_pairs(column: pl.Series) -> bool:
    """Whether text has ids with digits, in some cells two with a space between."""
    texts = column.drop_nulls() if column.dtype == pl.String else pl.Series(dtype=pl.String)
    return texts.str.contains(rf"^{_ID}( {_ID})?$").all() and texts.str.contains(" ").any()


def _written_lists(column: pl.Series) -> pl.Series:
    bare = column.str.replace_all(r"""'[^']*'|"[^"]*\"""", "")
    if (bad := bare.str.contains(r"\.\.\.|[({\\]") | column.str.contains(r"\\")).any():
        row = bad.arg_true()[0]
        advice = "Write it as plain ids between spaces, or save the table as Parquet or JSON"
        raise BadValue(f"the list {column[row]!r:.60} is cut short or nested. {advice}.", row)
    return column.str.extract_all(_WORD).list.eval(pl.element().str.strip_chars("'\""))

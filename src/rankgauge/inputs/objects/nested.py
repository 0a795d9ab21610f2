"""Reads dicts, lists of lists and 2-D id arrays."""

import struct
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import chain, filterfalse, islice, pairwise, repeat
from operator import contains, iadd, itemgetter
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, lengths_of, owners_of, starts_of
from rankgauge.base.results import Finding
from rankgauge.inputs.arrays.byte_order import native
from rankgauge.inputs.arrays.matrices import stored_cells
from rankgauge.inputs.keys.grouping import alike, encode
from rankgauge.inputs.keys.ids import as_text, checked_id
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.objects.one_list import as_list, checked_number
from rankgauge.inputs.objects.padding import any_ends_in_padding, without_padding
from rankgauge.inputs.tables.large_scores import in_exact_order

_CHECKED_IN_FULL = 100_000  # A larger run of lists converts only the ids that rank high enough.
_LONG = 50  # the entries that a dict needs to be worth a call of its own
_BLOCK = 300  # Lists are converted a few at a time, whose objects then stay in the cache.


def read_nested(source: Any, name: str, *, ranked: bool) -> Lists:
    """A run (``ranked``) or a truth, from a dict by query or a sequence aligned by index."""
    if hasattr(source, "tocsr"):
        return _sparse(source, name)
    if isinstance(source, np.ndarray) and source.ndim == 2 and np.can_cast(source.dtype, np.int64):
        return without_padding(_id_array(source, name), ranked)
    by_index = not isinstance(source, Mapping)
    if hasattr(source, "to_dict") and hasattr(source, "iloc"):  # A pandas series of lists.
        if not source.index.is_unique:
            raise InputError(f"{name} has a query twice in its index. Give each query one list.")
        source, by_index = source.to_dict(), False
    entries = _python(source) if by_index else list(source.values())
    queries = pl.Series(np.arange(len(entries))) if by_index else _query_ids(list(source), name)
    kinds = set(map(type, entries))
    if not ranked and kinds <= ({int, str} if by_index else {str}):  # One held-out item a query.
        entries, kinds = [[entry] for entry in entries], {list}
    if not kinds <= ({dict, list, tuple} if ranked else {dict, list, tuple, set, frozenset}):
        places = (f"{name}, query {query!r}" for query in queries)
        entries = [as_list(e, place, ranked) for e, place in zip(entries, places, strict=True)]
        kinds = set(map(type, entries))
    starts = starts_of(np.fromiter(map(len, entries), np.int64, len(entries)))
    rows = _Rows(name, queries, starts, entries)
    values = rows.numbers(ranked) if dict in kinds else None
    floats = values
    if ranked and values is not None:
        given = (e.values() if type(e) is dict else _falling(len(e)) for e in entries)
        values = in_exact_order(values, chain.from_iterable(given))
    if kinds == {dict} and values is floats and (key_type := _key_type(entries)):
        rows.key_type = key_type
        return Lists(name, queries, starts, rows, values, by_index=by_index, distinct=True)
    lazy = ranked and starts[-1] > _CHECKED_IN_FULL and dict not in kinds
    lazy = lazy and not any_ends_in_padding(entries)
    items = rows if lazy else rows.leading(slice(0, len(entries)), None)
    distinct = kinds <= {dict, set, frozenset} and not rows.respelled
    lists = Lists(name, queries, starts, items, values, by_index=by_index, distinct=distinct)
    return without_padding(lists, ranked)


def _key_type(entries: Sequence[dict[Any, Any]]) -> type | None:
    """``str`` or ``int`` if every key is a valid id of that type, so that dicts can be asked."""
    try:
        if type(next(chain.from_iterable(entries), None)) is not str:
            for entry in entries:
                _packer(len(entry), "q").pack(*entry)
            return int
        deque(map(str.encode, filterfalse(str.isascii, map("".join, entries))), maxlen=0)
    except (struct.error, TypeError, UnicodeError):
        return None
    return None if any(map(contains, entries, repeat(""))) else str


@lru_cache(maxsize=1024)
def _packer(count: int, code: str) -> struct.Struct:
    """Packing is the quickest way from Python numbers to an array."""
    return struct.Struct(f"{count}{code}")


def _id_array(source: Array, name: str) -> Lists:
    """Masked cells are padding."""
    ids, queries = native(np.asarray(source, np.int64)), pl.Series(np.arange(len(source)))
    starts = np.arange(len(ids) + 1) * ids.shape[1]
    lists = Lists(name, queries, starts, pl.Series(ids.ravel()), by_index=True)
    if not (padding := np.asarray(getattr(source, "mask", False))).any():
        return lists
    note = Finding("padding", f"{name}: {counted(int(padding.sum()), 'cell')} of padding left out.")
    return replace(lists.keep(~padding.ravel()), findings=[note])


def _sparse(matrix: Any, name: str) -> Lists:
    """A row for each query, in which a stored cell's column is its item."""
    origins = np.zeros(matrix.shape[0] + 1, np.int64)
    cells, queries = stored_cells(matrix, origins), pl.Series(np.arange(matrix.shape[0]))
    lists = Lists(
        name, queries, cells.starts, pl.Series(cells.positions), cells.values, by_index=True
    )
    if not (finite := np.isfinite(cells.values)).all():
        raise InputError(f"{lists.where(int(finite.argmin()))}: the value is not a finite number.")
    return lists


@dataclass
class _Rows:
    """The rows of all the entries, numbered from end to end."""

    name: str
    queries: pl.Series
    starts: Array
    entries: Sequence[Any]
    key_type: type | None = None  # of all keys, where every entry is a dict
    respelled: bool = False  # whether ids of mixed types became text

    def leading(self, queries: slice, depth: int | None) -> pl.Series:
        entries = self.entries[queries]
        whole = depth is None or depth >= lengths_of(self.starts)[queries].max(initial=0)
        blocks = (entries[low : low + _BLOCK] for low in range(0, len(entries), _BLOCK))
        cut = blocks if whole else (map(itemgetter(slice(depth)), block) for block in blocks)
        ids = [self._ids(reduce(iadd, block, [])) for block in cut]
        return self._checked(_joined(ids), range(queries.start, queries.stop))

    def gather(self, indices: Array, /) -> pl.Series:
        owner = owners_of(self.starts, indices)
        within, picked = (indices - self.starts[owner]).tolist(), list[Any]()
        cuts = np.flatnonzero(np.diff(owner, prepend=-1, append=-1)).tolist()
        for low, high in pairwise(cuts):
            picked += map(list(self.entries[owner[low]]).__getitem__, within[low:high])
        return self._checked(_joined([self._ids(picked)]), owner[cuts[:-1]].tolist())

    def glimpse(self) -> object:
        return [(len(e), *islice(e, 2)) for e in self.entries[:: len(self.entries) // 8 + 1]]

    def keys_of(self, queries: Array, key_type: type) -> Iterable[Any] | None:
        if key_type is not self.key_type:
            return None
        return chain.from_iterable(map(self.entries.__getitem__, queries[queries >= 0].tolist()))

    def look_up(self, queries: slice, keys: Iterable[Any], starts: Array) -> Array:
        dicts, found = self.entries[queries], np.full(starts[-1], np.nan)
        asked = chain.from_iterable(map(repeat, dicts, lengths_of(starts).tolist()))
        known = starts[len(dicts)]  # Queries that the run lacks come last.
        found[:known] = np.fromiter(map(dict.get, asked, keys, repeat(np.nan)), np.float64, known)
        return found

    def numbers(self, ranked: bool) -> Array:
        """Each row's grade or score. Among dicts, a list means grade 1 or falling scores."""
        size, filler = self.starts[-1], _falling if ranked else _ones
        columns: Iterable[Collection[Any]] = (
            e.values() if type(e) is dict else filler(len(e)) for e in self.entries
        )
        try:
            if size > _LONG * len(self.entries):
                out = np.empty(size)
                cells, ends = out.data.cast("B"), pairwise((8 * self.starts).tolist())
                for (low, high), column in zip(ends, columns, strict=True):
                    cells[low:high] = _packer(len(column), "d").pack(*column)
            else:
                out = np.fromiter(chain.from_iterable(columns), np.float64, size)
            if ranked or np.isfinite(out).all():
                return out
        except (struct.error, TypeError, ValueError, OverflowError):
            pass
        role = "score" if ranked else "grade"
        return np.array(
            [
                checked_number(value, role, f"{self.name}, query {query!r}", item)
                for query, e in zip(self.queries, self.entries, strict=True)
                for item, value in (e.items() if type(e) is dict else enumerate(filler(len(e))))
            ]
        )

    def _ids(self, objects: list[Any]) -> pl.Series | bytes:
        """Items as a column, with null or empty text for what cannot be an id."""
        if (ids := _plain_ids(objects)) is not None:
            return ids
        if fraction := next((o for o in objects if isinstance(o, float) and o % 1 > 0), None):
            raise InputError(
                f"{self.name} lists {fraction} as an item. Lists hold item ids, best first; for "
                "a matrix of grades or scores, use rg.evaluate_scores."
            )
        self.respelled = True
        return pl.Series([*map(as_text, objects)], dtype=pl.String)

    def _checked(self, ids: pl.Series, queries: Iterable[int]) -> pl.Series:
        """Refuses a missing id, and names its place among ``queries``."""
        for query in queries if _any_missing(ids) else ():
            for item in self.entries[query]:
                checked_id(item, f"{self.name}, query {self.queries[query]!r}")
        return ids


def _ones(count: int) -> list[float]:
    return [1.0] * count


def _falling(count: int) -> range:
    return range(count, 0, -1)


def _python(source: Iterable[Any]) -> list[Any]:
    if type(source) is list:
        return source
    if isinstance(source, pl.Series):
        return source.to_list()
    return list(source.tolist() if hasattr(source, "tolist") else source)


def _plain_ids(objects: list[Any]) -> pl.Series | bytes | None:
    """The ids if they are all text, or packed as bytes if they are all integers."""
    text = bool(objects) and type(objects[0]) is str
    try:
        if not text:
            return _packer(len(objects), "q").pack(*objects)
        return pl.Series(objects, dtype=pl.String)
    except (struct.error, TypeError, ValueError):
        return None


def _joined(blocks: Sequence[pl.Series | bytes]) -> pl.Series:
    """One column of ids. Packed integers stay bytes until here, as each column has a fixed cost."""
    packed = [block for block in blocks if isinstance(block, bytes)]
    if len(packed) == len(blocks):
        return pl.Series(np.frombuffer(b"".join(packed), np.int64))
    columns = [_joined([block]) if isinstance(block, bytes) else block for block in blocks]
    return columns[0] if len(columns) == 1 else pl.concat(alike(*columns), rechunk=True)


def _any_missing(ids: pl.Series) -> bool:
    return ids.dtype == pl.String and (ids.has_nulls() or ids.min() == "")


def _query_ids(keys: list[Any], name: str) -> pl.Series:
    if (plain := _plain_ids(keys)) is not None and not _any_missing(ids := _joined([plain])):
        return ids
    ids = pl.Series(
        [checked_id(key, f"{name}, among the queries") for key in keys], dtype=pl.String
    )
    codes, distinct = encode(ids)
    if len(distinct) < len(ids):
        twice = distinct[int(np.bincount(codes).argmax())]
        raise InputError(
            f"{name} has query {twice!r} twice, as a number and as text. Merge the two entries."
        )
    return ids

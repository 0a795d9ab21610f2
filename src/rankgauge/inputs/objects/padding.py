"""The item -1, with which FAISS and others fill a short list. It is no item.

Where an input has other negative ids, such as signed hashes, -1 is an id like them.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import owners, starts_of
from rankgauge.base.results import Finding
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.tables.reader import Chunk, Reader

_GLIMPSED_ROWS = 10_000


class Padding:
    """Drops a table's rows of padding, over one pass.

    A ``quick`` pass searches a large frame only if a sample of its rows shows padding. That
    suits a scored run, in which a stray -1 is just an unjudged item.
    """

    def __init__(self, reader: Reader, quick: bool) -> None:
        self._reader, self._quick = reader, quick and reader.in_memory
        self._dropped, self._signed = 0, False

    def removed(self, chunk: Chunk, column: str) -> Chunk:
        items = chunk.frame[column]
        if self._quick and len(items) > 100 * _GLIMPSED_ROWS:
            rows = np.random.default_rng(0).integers(0, len(items), _GLIMPSED_ROWS)
            if minus_ones(items.gather(rows)) is None:
                return chunk
        found = minus_ones(items)
        if found is not None and self._reader.in_memory and not chunk.first and found.all():
            return chunk  # With no other item, there is nothing to pad.
        if found is not None or self._dropped:
            self._signed = self._signed or has_negative_ids(items)
        if self._signed and self._dropped:
            raise InputError(
                f"{self._reader.name} has the item -1, which could be padding or one of its "
                "negative ids. Remove those rows, or give the item another id."
            )
        if found is None or self._signed:
            return chunk
        self._dropped += int(found.sum())
        note = f"{counted(self._dropped, 'row')} of padding, with the item -1, left out."
        self._reader.note("padding", note)
        return chunk.keep(~found)


def minus_ones(items: pl.Series) -> pl.Series | None:
    """Which items are -1, as a number or as text; ``None`` if none is."""
    if items.dtype.is_signed_integer() or items.dtype.is_float():
        found = items == -1
    elif items.dtype in (pl.String, pl.Categorical, pl.Enum):
        found = items.cast(pl.String) == "-1"
    else:
        return None
    return found.fill_null(False) if found.any() else None


def has_negative_ids(items: pl.Series) -> bool:
    numbers = items if items.dtype.is_numeric() else items.cast(pl.String)
    return bool((numbers.cast(pl.Int64, strict=False) < -1).any())


def any_ends_in_padding(entries: Sequence[Any]) -> bool:
    """Whether some list of numbers ends in -1, found without converting the lists."""
    first = next(filter(None, entries))
    if isinstance(first, dict) or isinstance(first[-1], str):
        return False
    try:
        return -1 in map(itemgetter(-1), filter(None, entries))
    except (KeyError, ValueError):  # The caller's full conversion will name what is amiss.
        return True


def without_padding(lists: Lists, ranked: bool) -> Lists:
    """Lists of ids, less their padding. A -1 above a ranked item is a slot that earns nothing."""
    items = lists.items
    if lists.values is not None or not isinstance(items, pl.Series):
        return lists
    ends = lists.starts[1:]
    last = ends[ends > 0] - 1 if lists.order is None else lists.order[ends[ends > 0] - 1]
    if ranked and minus_ones(lists.items_at(last)) is None:
        return lists
    items = lists.grouped_items()
    if (found := minus_ones(items)) is None or has_negative_ids(items):
        return lists
    padding = found.to_numpy()
    if ranked:
        real_before = starts_of(~padding)
        padding = real_before[:-1] == real_before[ends][owners(lists.starts)]
    cells = counted(int(np.count_nonzero(padding)), "cell")
    note = Finding("padding", f"{lists.name}: {cells} of padding left out.")
    return replace(lists.keep(~padding), findings=[note])

"""How often each item of a catalogue is in a top k: what a metric over all queries reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, rows_between, starts_of
from rankgauge.scoring.ranked import Ranked

CATALOGUE_ROW = "\0row"  # the column of the items table that numbers its rows


class Shown(NamedTuple):
    """An entry for each item of the catalogue. Both are expectations over the orders of ties."""

    lists: Array  # how many top-k lists hold the item
    chance: Array  # whether any does


@dataclass(frozen=True)
class Exposure:
    """``lists[i]`` rankings of ``owner[i]`` have ``item[i]`` in their top k with ``chance[i]``.

    An owner is the index of a query or of a group of queries, and owners ascend. An item is a row
    of the catalogue. The counts are whole numbers, so merging them in any order is exact.
    """

    owner: Array
    item: Array
    chance: Array
    lists: Array

    @classmethod
    def of(cls, r: Ranked, k: Array) -> "Exposure":
        chance, ids = r.top.chance(k), r.top.ids
        rows = ((chance > 0) & ~r.top.repeated).nonzero()[0]
        look_up = r.ranking.attribute  # A score array has none: its ids are its column numbers.
        items = (look_up(CATALOGUE_ROW, ids) if look_up else ids).to_numpy()[rows]
        if (unknown := items != items).any():
            raise InputError(
                f"The run ranks item {ids[int(rows[unknown][0])]!r}, which the items table lacks. "
                "The table is the catalogue, so give it a row for every item that can be ranked."
            )
        lists = np.ones(len(rows), np.int64)
        return cls(r.top.query[rows], items.astype(np.int64), chance[rows], lists)

    @classmethod
    def join(cls, parts: Sequence["Exposure"], sizes: Sequence[int]) -> "Exposure":
        """The owners of each part, one part after another. ``sizes`` counts each part's owners."""
        firsts = starts_of(np.array(sizes))
        moved = (replace(p, owner=p.owner + first) for p, first in zip(parts, firsts, strict=False))
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in moved), strict=True)))

    def regrouped(self, owners: Array) -> "Exposure":
        """With each owner ``o`` changed to ``owners[o]``, or dropped if that is -1."""
        kept = (owner := owners[self.owner]) >= 0
        chances, codes = np.unique(self.chance[kept], return_inverse=True)
        shape = owner.max(initial=0) + 1, self.item.max(initial=0) + 1, len(chances) + 1
        keys = np.ravel_multi_index((owner[kept], self.item[kept], codes), shape)
        keys, merged = np.unique(keys, return_inverse=True)
        owner, item, codes = np.unravel_index(keys, shape)
        lists = np.bincount(merged, self.lists[kept]).astype(np.int64)
        return Exposure(owner, item, chances[codes], lists)

    def take(self, owners: Array) -> "Exposure":
        """The rows of these owners, which are numbered afresh from 0."""
        lows, highs = self.owner.searchsorted([owners, owners + 1])
        rows, owner = rows_between(lows, highs), np.arange(len(owners)).repeat(highs - lows)
        return Exposure(owner, self.item[rows], self.chance[rows], self.lists[rows])

    def shown(self, catalogue_size: int) -> Shown:
        """The totals of all owners. Each ranking's ties fall independently of the others'."""
        with np.errstate(divide="ignore"):
            terms = self.chance, np.log1p(-self.chance.clip(max=1))
        lists, log_missed = (np.bincount(self.item, self.lists * t, catalogue_size) for t in terms)
        return Shown(lists, -np.expm1(log_missed))

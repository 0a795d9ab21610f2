"""How often each item of a catalogue is in a top k: what a metric over all queries reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, rows_between, starts_of
from rankgauge.inputs.keys.grouping import locate
from rankgauge.scoring.ranked import Ranked

_LONG_TIE = 256


class Shown(NamedTuple):
    """An entry for each item of the catalogue. Both are expectations over the orders of ties."""

    lists: Array  # how many top-k lists hold the item
    chance: Array  # whether any does


@dataclass(frozen=True)
class Exposure:
    """``lists[i]`` rankings of ``owner[i]`` have ``item[i]`` in their top k with ``chance[i]``.

    An owner is the index of a query or of a group of queries, and owners ascend. An item is a row
    of the catalogue. The counts are whole numbers, so merging them in any order is exact.

    A tie of most of the catalogue, such as a new user's, takes few rows: one for every item, whose
    ``item`` is the catalogue's size, and one with -1 ``lists`` for each item outside the tie.
    """

    owner: Array
    item: Array
    chance: Array
    lists: Array

    @classmethod
    def of(cls, r: Ranked, k: Array) -> "Exposure":
        chance, ids = r.top.chance(k), r.top.ids
        rows = ((chance > 0) & ~r.top.repeated).nonzero()[0]
        owner, chance, known = r.top.query[rows], chance[rows], r.ranking.items
        if known.catalogue is None:  # A score array's ids are its column numbers.
            return cls(owner, ids.to_numpy()[rows], chance, np.ones(len(rows), np.int64))
        if (unknown := (items := locate(ids.gather(rows), known.catalogue)) < 0).any():
            raise InputError(
                f"The run ranks item {ids[int(rows[unknown][0])]!r}, which {known.catalogue_name} "
                "lacks. That is the catalogue, so give an items table with a row for every item "
                "that can be ranked."
            )
        found = cls(owner, items, chance, np.ones(len(rows), np.int64))
        return found._with_long_ties_inverted(len(known.catalogue))

    def _with_long_ties_inverted(self, size: int) -> "Exposure":
        tied = self.chance < 1
        long = 2 * np.bincount(self.owner, tied) > max(size, _LONG_TIE)
        if not long.any():
            return self
        tied &= long[self.owner]
        owners, index = long.nonzero()[0], long.cumsum()[self.owner[tied]] - 1
        outside, chances = np.ones((len(owners), size + 1), bool), np.empty(len(owners))
        outside[index, self.item[tied]], chances[index] = False, self.chance[tied]
        index, item = outside.nonzero()
        added = owners[index], item, chances[index], np.where(item == size, 1, -1)
        columns = [np.append(a[~tied], b) for a, b in zip(vars(self).values(), added, strict=True)]
        order = columns[0].argsort(kind="stable")
        return Exposure(*(column[order] for column in columns))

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
        totals = (np.bincount(self.item, self.lists * t, catalogue_size + 1) for t in terms)
        lists, log_missed = (total[:-1] + total[-1] for total in totals)
        return Shown(lists, -np.expm1(log_missed))

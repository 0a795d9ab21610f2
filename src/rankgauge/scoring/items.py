"""What is known about the items themselves, for the metrics that describe a list's contents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import (
    CHUNK_ROWS,
    Array,
    chunks,
    lengths_of,
    owners,
    rows_between,
    sorted_distinct,
    starts_of,
)
from rankgauge.inputs.keys.grouping import alike, encode, locate
from rankgauge.inputs.lists import Lists


@dataclass(frozen=True)
class Popularity:
    """How many interactions and distinct users each item has in ``train``, which has ``users``."""

    items: pl.Series
    interactions: Array
    item_users: Array
    users: int

    @classmethod
    def of(cls, train: Lists) -> "Popularity":
        codes, items = encode(train.grouped_items())
        pairs = sorted_distinct(owners(train.starts) << 32 | codes.astype(np.int64))
        item_users = np.bincount(pairs & 0xFFFFFFFF)
        return cls(items, np.bincount(codes), item_users, int((lengths_of(train.starts) > 0).sum()))

    @classmethod
    def join(cls, parts: Sequence["Popularity"]) -> "Popularity":
        """The whole, from partitions that share no user. Its items are in order."""
        listed = pl.concat(alike(*(part.items for part in parts)))
        rows = locate(listed, items := listed.unique().sort())
        interactions = np.bincount(rows, np.concatenate([part.interactions for part in parts]))
        item_users = np.bincount(rows, np.concatenate([part.item_users for part in parts]))
        return cls(items, interactions, item_users, sum(part.users for part in parts))

    def clear(self) -> "Popularity":
        return Popularity(self.items.clear(), np.empty(0), np.empty(0), 0)

    def count(self, ids: pl.Series) -> Array:
        return np.asarray(np.append(self.interactions, 0)[locate(ids, self.items)])

    def surprise(self, ids: pl.Series) -> Array:
        """-log2 of the share of users who have each item. An unknown item counts one user."""
        bits = np.log2(self.users / np.append(self.item_users, 1))
        return np.asarray(bits[locate(ids, self.items)])


@dataclass(frozen=True)
class Features:
    """What makes the items with these ``ids`` alike. ``source`` starts a message about a gap."""

    ids: pl.Series
    source: str

    def rows_of(self, ids: pl.Series) -> Array:
        if (lacking := (rows := locate(ids, self.ids)) < 0).any():
            raise InputError(
                f"{self.source} for item {ids[int(lacking.argmax())]!r}, which is in a top k. "
                "Give one for every item that can be ranked."
            )
        return rows

    def similarity(self, rows: Array, starts: Array) -> Array:
        """For each list of rows, the sum of the similarities of all its pairs."""
        raise NotImplementedError


@dataclass(frozen=True)
class Vectors(Features):
    """Similarity is the cosine. Each vector has a length of 1, or of 0."""

    vectors: Array
    squares: Array  # of those lengths

    def similarity(self, rows: Array, starts: Array) -> Array:
        # The square of a list's sum holds each pair twice, and each vector with itself once.
        lists = _incidence(rows, starts, len(self.ids))
        sums = lists @ self.vectors
        return np.asarray((np.einsum("ij,ij->i", sums, sums) - lists @ self.squares) / 2)


@dataclass(frozen=True)
class LabelSets(Features):
    """Similarity is Jaccard's. Item ``i`` has the set ``s = sets[i]`` of distinct labels, which
    are ``labels[starts[s]:starts[s + 1]]``."""

    sets: Array
    starts: Array
    labels: Array

    def similarity(self, rows: Array, starts: Array) -> Array:
        # A list's items with one set of labels are taken together, which keeps long ties cheap.
        keys, copies = np.unique(owners(starts) << 32 | self.sets[rows], return_counts=True)
        lists, sets = keys >> 32, keys & 0xFFFFFFFF
        sizes, copies = lengths_of(self.starts)[sets], copies.astype(np.float64)
        labels = self.labels[rows_between(self.starts[sets], self.starts[sets + 1])]
        columns, distinct = encode(pl.Series(lists.repeat(sizes) << 32 | labels))
        members = _incidence(columns, starts_of(sizes), len(distinct))
        transposed, totals = members.T.tocsr(), np.zeros(len(keys))
        for span in chunks(starts_of(np.bincount(lists)[lists]), CHUNK_ROWS // 4):
            common = members[span] @ transposed  # Only sets of one list share columns.
            either = sizes[span].repeat(lengths_of(common.indptr)) + sizes.take(common.indices)
            common.data /= either - common.data
            totals[span] = copies[span] * (common @ copies - 1) / 2
        return np.bincount(lists, totals, len(starts) - 1)


def _incidence(columns: Array, starts: Array, width: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(columns)), columns, starts), (len(starts) - 1, width))


@dataclass(frozen=True)
class ItemData:
    """Each part is there if some metric declares a need for it.

    Attributes:
        attribute: Looks up a column of the items table for some items.
        catalogue: Every item that could be ranked, as ``catalogue_name`` lists them.
    """

    attribute: Callable[[str, pl.Series], pl.Series] | None = None
    catalogue: pl.Series | None = None
    catalogue_name: str = ""
    train: Popularity | None = None
    features: Features | None = None


NO_ITEM_DATA = ItemData()

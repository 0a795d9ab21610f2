"""Gathers what the metrics need to know of the items, and splits them into ``by_item``'s groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, lengths_of, sorted_distinct, starts_of
from rankgauge.engines.gpu.host import to_host
from rankgauge.evaluation.breakdown import tiers
from rankgauge.evaluation.business.catalogue import Catalogue
from rankgauge.evaluation.business.cold_start import read_vectors
from rankgauge.evaluation.business.options import Business
from rankgauge.evaluation.options import TIERS
from rankgauge.evaluation.recommending.matrices import Axes
from rankgauge.inputs.keys.grouping import encode, locate
from rankgauge.inputs.options import Reading
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.items import Features, ItemData, LabelSets, Popularity, Vectors
from rankgauge.scoring.plan import Plan

MOST_GROUPS = 100


def item_data(
    plan: Plan,
    business: Business,
    table: Catalogue,
    train: Popularity | None,
    axes: Axes,
    reading: Reading,
) -> ItemData:
    name, catalogue = "", None
    if Needs.CATALOGUE in plan.needs:
        sources = {
            "the items table": None if business.items is None else table.frame["item"],
            "the matrix runs": axes.columns(),
            "train": train.items if train else None,
        }
        name, catalogue = next(
            ((n, ids) for n, ids in sources.items() if ids is not None), ("", None)
        )
        if catalogue is None:
            raise InputError(
                "These metrics need the catalogue. Give a table with a row for every item that "
                "could be ranked, with --items (items= in Python), or take the items of --train."
            )
    features = _features(business, table, axes, reading) if Needs.FEATURES in plan.needs else None
    return ItemData(table.column, catalogue, name, train, features)


def _features(business: Business, table: Catalogue, axes: Axes, reading: Reading) -> Features:
    if business.vectors is None:
        return _label_sets(table, business.attribute)
    source: Any = to_host(business.vectors)
    if isinstance(source, np.ndarray) and source.ndim == 2:
        items = axes.ids(1, len(source), "vectors")
        source = pl.DataFrame({"item": items, "vector": source.astype(np.float64)})
    ids, vectors = read_vectors(source, reading)
    vectors = np.ascontiguousarray(vectors)
    return Vectors(ids, "vectors has no vector", vectors, np.einsum("ij,ij->i", vectors, vectors))


def _label_sets(table: Catalogue, column: str) -> LabelSets:
    labels = table.labels(column)
    labelled = lengths_of(labels.starts) > 0
    sets = encode(table.frame[column].filter(labelled))[0].astype(np.int64)
    examples = labelled.nonzero()[0][np.unique(sets, return_index=True)[1]]
    owner, codes = labels.of(examples)
    pairs = sorted_distinct(owner << 32 | codes)
    starts = starts_of(np.bincount(pairs >> 32, minlength=len(examples)))
    ids, source = table.frame["item"].filter(labelled), f"{table.name} has no {column}"
    return LabelSets(ids, source, sets, starts, pairs & 0xFFFFFFFF)


@dataclass(frozen=True)
class ItemGroups:
    """Groups by popularity in ``train``, or else by a column of the items table."""

    column: str
    table: Catalogue
    train: Popularity | None

    def __post_init__(self) -> None:
        if not self.train and (count := len(self.table.labels(self.column).names)) > MOST_GROUPS:
            raise InputError(
                f"Column {self.column!r} has {count:,} values, and by_item takes at most "
                f"{MOST_GROUPS}. Group its values first."
            )

    def masks(self, items: pl.Series, relevant: Array) -> Iterator[tuple[str, Array]]:
        """Each group's name, and which of some judged items are in it."""
        if self.train:
            counts, codes, sizes = np.unique(
                self.train.interactions, return_inverse=True, return_counts=True
            )
            tier = np.append(tiers(counts * sizes)[codes], 2)[locate(items, self.train.items)]
            yield from ((name, tier == index) for index, name in enumerate(TIERS))
            return
        labels = self.table.labels(self.column)
        owner, codes = labels.of(self.table.rows_of(items))
        unlabelled = np.bincount(owner, minlength=len(items)) == 0
        self.table.require(self.column, items, relevant & unlabelled)
        for code in labels.names.arg_sort():
            yield labels.names[code], np.bincount(owner[codes == code], None, len(items)) > 0

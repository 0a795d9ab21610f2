"""How much each user likes each value of an item attribute: supplied, or learned."""

from typing import NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, owners
from rankgauge.base.results import Finding
from rankgauge.evaluation.business.catalogue import Catalogue, as_label, attribute
from rankgauge.evaluation.business.options import Business
from rankgauge.inputs.keys.grouping import encode, locate, overlap, stretches
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed, open_truth
from rankgauge.inputs.tables.schemas import QUERY, Role, Schema
from rankgauge.scoring.judgments import Judgments


class _Likes(NamedTuple):
    """An affinity for each key, which is a user's index times the labels' count plus a label."""

    users: pl.Series
    keys: pl.Series
    affinities: Array
    unseen: Array  # each user's affinity for any other label


class Affinities:
    def __init__(self, business: Business, catalogue: Catalogue, reading: Reading) -> None:
        self._attribute, self._catalogue = business.attribute, catalogue
        self.findings: list[Finding] = []
        self._labels = catalogue.labels(business.attribute)
        read = self._learn if business.affinity is None else self._read
        source = business.history if business.affinity is None else business.affinity
        self._likes = read(source, reading)

    def of(self, truth: Judgments, item_rows: Array) -> tuple[Array, Array]:
        """Each judgment's affinity, the mean over its item's labels; and which users are known."""
        likes = self._likes
        users = locate(truth.queries, likes.users)
        owner = users[owners(truth.starts)]
        unseen = np.append(likes.unseen, 1.0)[owner]
        rows, labels = self._labels.of(item_rows)
        found = locate(self._keys(owner[rows], labels), likes.keys)
        each = np.where(found < 0, unseen[rows], likes.affinities[found])
        total, count = (
            np.bincount(rows, each, len(item_rows)),
            np.bincount(rows, None, len(item_rows)),
        )
        return np.where(count > 0, total / np.maximum(count, 1), unseen), users >= 0

    def _keys(self, users: Array, labels: Array) -> pl.Series:
        return pl.Series(users.astype(np.int64) * len(self._labels.names) + labels)

    def _read(self, source: object, reading: Reading) -> _Likes:
        value = Role("affinity", "number", required=True, fallbacks=("weight", "score"))
        schema = Schema("affinity", (QUERY, attribute(self._attribute, "text"), value))
        if isinstance(source, dict) and all(isinstance(v, dict) for v in source.values()):
            source = [
                {"query": user, self._attribute: label, "affinity": affinity}
                for user, liked in source.items()
                for label, affinity in liked.items()
            ]
        table = open_keyed(source, schema, reading)
        frame = table.collect([role.name for role in schema.roles])
        label = as_label(pl.col(self._attribute))
        frame = frame.select("query", pl.col("affinity").cast(pl.Float64), label=label)
        if not overlap(frame["label"], self._labels.names):
            raise InputError(
                f"No item of {self._catalogue.name} has a {self._attribute} that {table.name} "
                f"names, such as {frame[0, 'label']!r}. Spell them the same way."
            )
        if (negative := frame["affinity"] < 0).any():
            row = int(negative.arg_true()[0])
            raise InputError(
                f"{table.place(row)}: the affinity is {frame[row, 1]}. Give 0 or more."
            )
        frame = frame.unique()
        if len(twice := frame.filter(pl.struct("query", "label").is_duplicated())):
            raise InputError(
                f"{table.name}: user {twice[0, 'query']!r} has two affinities for "
                f"{twice[0, 'label']!r}. Keep one."
            )
        (owner, users), labels = encode(frame["query"]), locate(frame["label"], self._labels.names)
        self.findings = [*table.findings]
        if len(unused := frame["label"].filter(labels < 0).unique()):
            count = counted(len(unused), f"{self._attribute} value")
            message = f"{table.name} names {count} that no item has, such as {unused.min()!r}."
            self.findings.append(Finding("unused_affinities", message))
        keys, affinities = self._keys(owner, labels), frame["affinity"].to_numpy()
        return _Likes(users, keys.filter(labels >= 0), affinities[labels >= 0], np.ones(len(users)))

    def _learn(self, source: object, reading: Reading) -> _Likes:
        """(1 + items with the label) / (1 + items with the user's favourite label)."""
        history = open_truth(source, reading, "history", graded=False).lists()
        item_rows = self._catalogue.rows_of(history.grouped_items())
        if history.values is not None:
            item_rows[history.values <= 0] = -1
        rows, labels = self._labels.of(item_rows)
        if not len(rows):
            raise InputError(
                f"No item of {history.name} has a {self._attribute} in {self._catalogue.name}. "
                "Spell the ids the same way in both."
            )
        owner = owners(history.starts)[rows]
        starts = stretches(pl.Series(owner))
        kinds, keys = encode(self._keys(owners(starts), labels))
        counts, user = 1.0 + np.bincount(kinds), keys.to_numpy() // len(self._labels.names)
        favourite = np.maximum.reduceat(counts, kinds[starts[:-1]])
        users = history.queries.gather(owner[starts[:-1]])
        return _Likes(users, keys, counts / favourite[user], 1 / favourite)

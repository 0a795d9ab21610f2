"""How much each user likes each value of an item attribute: supplied, or learned."""

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array
from rankgauge.base.ragged import owners
from rankgauge.inputs.grouping import locate, overlap
from rankgauge.inputs.options import Reading
from rankgauge.inputs.schemas import QUERY, Role, Schema
from rankgauge.inputs.sources import open_keyed, open_truth
from rankgauge.relevance.business.catalogue import Catalogue, attribute
from rankgauge.relevance.business.options import Business
from rankgauge.scoring.judgments import Judgments


class Affinities:
    """``table`` has query, label and affinity; ``unseen`` is each user's for any other label."""

    def __init__(self, business: Business, catalogue: Catalogue, reading: Reading) -> None:
        self._attribute, self._catalogue = business.attribute, catalogue
        read = self._learn if business.affinity is None else self._read
        source = business.history if business.affinity is None else business.affinity
        self._table, self._users = read(source, reading)

    def of(self, truth: Judgments, places: Array) -> tuple[Array, Array]:
        """Each judgment's affinity, the mean over its item's labels; and which users are known."""
        users = locate(truth.queries, self._users["query"])
        owner = users[owners(truth.starts)]
        unseen = np.append(self._users["unseen"].to_numpy(), 1.0)[owner]
        rows, labels = self._catalogue.labels(self._attribute, places)
        table = self._table.with_columns(user=locate(self._table["query"], self._users["query"]))
        wanted = pl.DataFrame({"user": owner[rows], "label": labels})
        found = wanted.join(table, on=["user", "label"], how="left", maintain_order="left")
        each = found["affinity"].to_numpy()
        total = np.bincount(rows, np.where(np.isnan(each), unseen[rows], each), len(places))
        count = np.bincount(rows, minlength=len(places))
        return np.where(count > 0, total / np.maximum(count, 1), unseen), users >= 0

    def _read(self, source: object, reading: Reading) -> tuple[pl.DataFrame, pl.DataFrame]:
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
        label = pl.col(self._attribute).str.to_lowercase()
        frame = frame.select("query", pl.col("affinity").cast(pl.Float64), label=label)
        _, known = self._catalogue.labels(self._attribute, np.arange(len(self._catalogue.frame)))
        if not overlap(frame["label"], known):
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
        return frame, frame.select(pl.col("query").unique(), unseen=1.0)

    def _learn(self, source: object, reading: Reading) -> tuple[pl.DataFrame, pl.DataFrame]:
        """(1 + items with the label) / (1 + items with the user's favourite label)."""
        history = open_truth(source, reading, "history").lists()
        pairs = history.pairs()
        if history.values is not None:
            pairs = pairs.filter(history.values > 0)
        rows, labels = self._catalogue.labels(
            self._attribute, self._catalogue.places(pairs["item"])
        )
        if not len(rows):
            raise InputError(
                f"No item of {history.name} has a {self._attribute} in {self._catalogue.name}. "
                "Spell the ids the same way in both."
            )
        seen = pl.DataFrame({"query": pairs["query"].gather(rows), "label": labels})
        counts = seen.group_by("query", "label").len()
        favourite = 1 + pl.col("len").max()
        table = counts.with_columns(affinity=(1 + pl.col("len")) / favourite.over("query"))
        return table, counts.group_by("query").agg(unseen=1 / favourite)

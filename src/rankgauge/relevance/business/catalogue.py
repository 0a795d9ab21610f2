"""The items table: looks up attributes by item id."""

from typing import Any, Literal

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array
from rankgauge.base.ragged import owners, rows_between, starts_of
from rankgauge.inputs.grouping import encode, locate
from rankgauge.inputs.options import Reading
from rankgauge.inputs.rankings import open_keyed
from rankgauge.inputs.schemas import ITEMS, Role, words

PUBLISHED = Role(
    "published",
    "time",
    words("published_at publish_date release_date released created created_at date"),
    required=True,
    nullable=True,
)
NEW = Role("new", "flag", words("is_new"), required=True, nullable=True)
SPONSORED = Role("sponsored", "flag", words("is_sponsored is_ad ad"), required=True, nullable=True)


def attribute(name: str, kind: Literal["number", "text"]) -> Role:
    spellings = words("categories genre genres") if name == "category" else ()
    return Role(name, kind, spellings, required=True, nullable=True)


class Catalogue:
    def __init__(self, source: Any, roles: list[Role], reading: Reading) -> None:
        table = open_keyed(source, ITEMS, reading).with_roles(*roles)
        frame = table.collect(["item", *(role.name for role in roles)])
        self.name, self.findings = table.name, table.findings
        if len(encode(frame["item"])[1]) < len(frame):
            frame = frame.unique(maintain_order=True)
            if len(twice := frame["item"].filter(frame["item"].is_duplicated())):
                raise InputError(
                    f"{self.name} has item {twice[0]!r} twice, with different values. Keep one "
                    "row; several categories go in one cell, as a|b."
                )
        self.frame = frame

    def places(self, items: pl.Series) -> Array:
        """Each item's row, or -1."""
        return locate(items, self.frame["item"])

    def numbers(self, name: str, places: Array) -> Array:
        """A column as floats (a time in microseconds), with NaN where there is no value."""
        column = self.frame[name].to_physical().cast(pl.Float64).to_numpy()
        return np.append(column, np.nan)[places]

    def required(self, name: str, places: Array, items: pl.Series, needed: Array) -> Array:
        """Like ``numbers``, where the ``needed`` items must have a value and the rest get 0."""
        values = self.numbers(name, places)
        self.require(name, items, needed & np.isnan(values))
        return np.where(needed, values, 0.0)

    def require(self, name: str, items: pl.Series, lacking: Array) -> None:
        if lacking.any():
            absent = items.filter(lacking).unique()
            raise InputError(
                f"{self.name} has no {name} for {counted(len(absent), 'relevant item')}, such as "
                f"{absent.min()!r}. Give each one, or remove it from the truth."
            )

    def labels(self, name: str, places: Array) -> tuple[Array, pl.Series]:
        """Pairs of an index into ``places`` and one of that item's labels; ``a|b`` is two."""
        split = self.frame[name].fill_null("").str.split("|")
        starts = starts_of(split.list.len().to_numpy())
        lows = starts[places]
        highs = np.maximum(starts[places + 1], lows)  # Place -1 gives an empty span.
        labels = split.explode().str.strip_chars().gather(rows_between(lows, highs))
        given = (labels != "").to_numpy()
        return owners(starts_of(highs - lows))[given], labels.filter(given)

"""The items table: looks up attributes by item id."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, owners, rows_between, starts_of
from rankgauge.base.results import Finding
from rankgauge.evaluation.business.options import Business
from rankgauge.inputs.keys.grouping import encode, locate, overlap
from rankgauge.inputs.tables.schemas import Role, words
from rankgauge.inputs.tables.table import Table
from rankgauge.scoring.pairing import Job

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


def roles_for(business: Business, by_category: bool) -> list[Role]:
    """The columns that the options use."""
    roles = [attribute(name, "number") for name in business.value_columns]
    if isinstance(business.cold_start, str) and business.cold_start != "similar":
        roles.append(attribute(business.cold_start, "number"))
    if business.cold_start is not None and business.new_since is None:
        roles.append(NEW)
    if business.half_life or business.new_since is not None:
        roles.append(PUBLISHED)
    if by_category or business.personal:
        roles.append(attribute(business.attribute, "text"))
    return roles + [SPONSORED] * business.sponsored


def as_label(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().str.to_lowercase()


class Labels(NamedTuple):
    """The item in row ``r`` has the ``names`` numbered ``codes[starts[r]:starts[r + 1]]``."""

    names: pl.Series
    starts: Array
    codes: Array

    def of(self, item_rows: Array) -> tuple[Array, Array]:
        """Pairs of an index into ``item_rows`` and the number of a label of that item."""
        lows = self.starts[item_rows]
        highs = np.maximum(self.starts[item_rows + 1], lows)  # Row -1 gives an empty span.
        return owners(starts_of(highs - lows)), self.codes[rows_between(lows, highs)]


class Catalogue:
    """Empty when there is no ``table``."""

    def __init__(self, table: Table | None, roles: list[Role]) -> None:
        self.name, self.findings = "items", list[Finding]()
        self.frame = pl.DataFrame(schema={"item": pl.Int64})
        self._labels: dict[str, Labels] = {}
        if table is None:
            return
        table = table.with_roles(*roles)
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

    def rows_of(self, items: pl.Series) -> Array:
        """Each item's row, or -1."""
        return locate(items, self.frame["item"])

    def numbers(self, name: str, item_rows: Array) -> Array:
        """A column as floats (a time in microseconds), with NaN where there is no value."""
        column = self.frame[name].to_physical().cast(pl.Float64).to_numpy()
        return np.append(column, np.nan)[item_rows]

    def column(self, name: str, items: pl.Series) -> pl.Series:
        """A column's value for each item; null for an item that the table lacks."""
        rows = self.rows_of(items)
        return self.frame[name].extend_constant(None, 1).gather(rows % (len(self.frame) + 1))

    def highest(self, name: str) -> float:
        return float(np.nanmax(self.frame[name].cast(pl.Float64).to_numpy(), initial=0))

    def require_some(self, job: Job) -> None:
        """Refuse a table whose ids match nothing, which would leave the options without effect."""
        known, judged = self.frame["item"], job.truth.items
        if not len(known) or not len(judged) or overlap(judged, known):
            return
        if not any(overlap(pairing.run.grouped_items(), known) for pairing in job.pairings):
            raise InputError(
                f"{self.name} has none of the judged or ranked items: its ids are such as "
                f"{known[0]!r}, and theirs such as {judged[0]!r}. Spell them the same way."
            )

    def required(self, name: str, item_rows: Array, items: pl.Series, needed: Array) -> Array:
        """Like ``numbers``, where the ``needed`` items must have a value and the rest get 0."""
        values = self.numbers(name, item_rows)
        self.require(name, items, needed & np.isnan(values))
        return np.where(needed, values, 0.0)

    def require(self, name: str, items: pl.Series, lacking: Array) -> None:
        if lacking.any():
            absent = items.filter(lacking).unique()
            raise InputError(
                f"{self.name} has no {name} for {counted(len(absent), 'relevant item')}, such as "
                f"{absent.min()!r}. Give each one, or remove it from the truth."
            )

    def labels(self, name: str) -> Labels:
        """A column's labels; a|b is two."""
        if name not in self._labels:
            cells, spellings = encode(self.frame[name].fill_null(""))
            split = spellings.str.split("|").list.eval(as_label(pl.element()))
            split = split.list.filter(pl.element() != "")
            codes, names = encode(split.explode().drop_nulls())
            spelled = Labels(names, starts_of(split.list.len().to_numpy()), codes.astype(np.int64))
            starts = starts_of(np.diff(spelled.starts)[cells])
            self._labels[name] = Labels(names, starts, spelled.of(cells)[1])
        return self._labels[name]

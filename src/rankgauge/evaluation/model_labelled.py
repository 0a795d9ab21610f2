"""Notices the grades that a model gave, by their ``source``, so that every result can say so."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from rankgauge.base.results import Finding
from rankgauge.engines.interface import Backend
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.sources import Input
from rankgauge.inputs.tables.schemas import Role, bare
from rankgauge.inputs.tables.table import Table

MODEL_LABELLED, MODEL_TRUTH = "model_labelled", "model_truth"  # keys of a result's method
WITH_RATERS = "+raters"  # ends the source of a grade merged from a model's and others'
SOURCE = Role("source", "text", nullable=True)
_MODEL = pl.col("source").str.extract(r"(?si)^\s*model:\s*(.+)")  # null for other sources


@dataclass(frozen=True)
class Labellers:
    """The ``models`` behind a truth, and how many of its grades are theirs and ``others``'."""

    models: tuple[str, ...] = ()
    grades: int = 0
    others: int = 0

    @classmethod
    def of(cls, truth: Input, backend: Backend) -> "Labellers":
        table = truth.table
        spare = [] if table is None else [c for c in table.columns if c not in truth.columns]
        if not (table and (column := next((c for c in spare if bare(c) == "source"), None))):
            return NO_MODEL
        parts = backend.scan(table, [column], partial(_count, column))
        return cls.counted(sum(parts, Counter[Any]()))

    @classmethod
    def counted(cls, names: Counter[str | None]) -> "Labellers":
        """From the number of rows with each model's name, or with ``None``."""
        models = tuple(sorted(filter(None, names)))
        return cls(models, names.total() - names[None], names[None])

    @property
    def names(self) -> str:
        return ", ".join(self.models[:3]) + " and others" * (len(self.models) > 3)

    def method(self) -> dict[str, Any]:
        return {MODEL_LABELLED: self.models} if self.models else {}

    def findings(self) -> list[Finding]:
        if not self.models:
            return []
        some = f"{self.grades:,} of {self.grades + self.others:,}" if self.others else "The"
        message = (
            f"{some} grades are model-labelled ({self.names}). A model can be lenient or favour "
            "one ranker, and no interval here allows for that. To correct for it, give people's "
            "grades for a random sample of queries as the truth, and the model's as model_truth."
        )
        return [Finding(MODEL_LABELLED, message)]


NO_MODEL = Labellers()


def qualifier(method: Mapping[str, Any]) -> str:
    """What ends the headline of a result that rests on a model's grades."""
    if MODEL_TRUTH in method:
        return " (model-labelled, corrected by people)"
    return " (model-labelled)" * (MODEL_LABELLED in method)


def with_models(pairs: pl.DataFrame, lists: Lists) -> pl.DataFrame:
    """Adds the ``model`` that graded each pair, from a truth that was read with ``SOURCE``."""
    if lists.frame is None or SOURCE.name not in lists.frame.columns:
        return pairs.with_columns(model=pl.lit(None, pl.String))
    models = lists.frame.group_by("query", "item").agg(model=_MODEL.max())
    return pairs.join(models, ["query", "item"], "left", maintain_order="left")


def _count(column: str, table: Table) -> Counter[str | None]:
    """The rows of each ``model:NAME`` by name, and the rest under ``None``."""
    counts = Counter[str | None]()
    for batch in table.batches([column]):
        if batch[column].dtype not in (pl.String, pl.Categorical, pl.Enum):
            counts[None] += len(batch)
            continue
        names = batch.select(source=pl.col(column).cast(pl.String)).select(_MODEL).to_series()
        counts.update(dict(names.value_counts().iter_rows()))
    return counts

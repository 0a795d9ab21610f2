"""The per-query table of one run: what every mean, finding and comparison is made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.inputs.keys.grouping import alike
from rankgauge.scoring.measured import Measured
from rankgauge.statistics.means import Estimate, estimate


@dataclass(frozen=True)
class Tally:
    """Every query of the truth or the run. A value is NaN where the query does not count.

    ``facts`` has a row a query, with the columns that weights, cutoffs and segments use.
    ``strangers`` is an item of the truth and one of the run, if the two share none.
    """

    queries: pl.Series
    measured: Measured
    facts: dict[str, pl.Series] = field(default_factory=dict)
    strangers: tuple[str, str] | None = None
    shares_items: bool = True

    @property
    def values(self) -> dict[Any, Array]:
        return self.measured.values

    @property
    def counted(self) -> Array:
        return self.measured.counted

    def size(self, rows: Array | None = None) -> int:
        """How many queries there are in all, or in the rows that an index or a mask picks."""
        if rows is None:
            return len(self.queries)
        return int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)

    def levels(self, numbers: Array, rows: Array) -> tuple[Array, Array]:
        """The distinct numbers in some rows, and how many queries have each."""
        return np.unique(numbers[rows], return_counts=True)

    def estimate(self, values: Array, weights: Array | None) -> Estimate:
        return estimate(values, weights)

    def take(self, places: Array) -> "Tally":
        facts = {name: column.gather(places) for name, column in self.facts.items()}
        queries, measured = self.queries.gather(places), self.measured.take(places)
        return Tally(queries, measured, facts, self.strangers, self.shares_items)

    @classmethod
    def join(cls, parts: Sequence["Tally"]) -> "Tally":
        """The tally of parts that hold different queries."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            pl.concat(alike(*(part.queries for part in parts))),
            Measured.join([part.measured for part in parts]),
            {name: pl.concat([part.facts[name] for part in parts]) for name in parts[0].facts},
            next((part.strangers for part in parts if part.strangers), None),
            any(part.shares_items for part in parts),
        )

    @classmethod
    def in_truth_order(cls, parts: Sequence["Tally"], rows: Sequence[Array]) -> "Tally":
        """Joins parts whose leading queries first appear at these rows of the truth."""
        if len(parts) == 1:
            return parts[0]
        places = [
            np.append(own, np.full(len(part.queries) - len(own), np.inf))
            for part, own in zip(parts, rows, strict=True)
        ]
        return cls.join(parts).take(np.concatenate(places).argsort(kind="stable"))

    def frame(self, every_query: bool = False) -> pl.DataFrame:
        """The queries that count, or all of them, with a column a metric and then the facts."""
        metrics = [pl.Series(m.name, v, nan_to_null=True) for m, v in self.values.items()]
        facts = [column.alias(name) for name, column in self.facts.items() if name != "query"]
        columns = [self.queries.alias("query"), *metrics, *facts]
        if not every_query and not (counted := self.counted).all():
            columns = [column.filter(counted) for column in columns]
        return pl.DataFrame(columns)

"""The per-query table that every summary is made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.inputs.keys.grouping import alike
from rankgauge.scoring.checks import Check
from rankgauge.scoring.exposure import Exposure
from rankgauge.scoring.measured import Measured

TOO_FEW = Check("too_few", "Below the minimum of results or judgments, and left out")


@dataclass(frozen=True)
class PerQuery:
    """Every query of the truth or the run. A value is NaN where the query does not count.

    Attributes:
        attributes: The columns that weights, cutoffs and segments use.
        truth_rows: Where each of the leading, judged queries first appears in the whole truth.
        examples: A few rows of any kind, which the summary keeps as they are.
    """

    queries: pl.Series
    measured: Measured
    attributes: dict[str, pl.Series] = field(default_factory=dict)
    truth_rows: Array | tuple[()] = ()
    examples: tuple[pl.DataFrame, ...] = ()

    @property
    def values(self) -> dict[Any, Array]:
        return self.measured.values

    @property
    def exposure(self) -> dict[Any, Exposure]:
        return self.measured.exposure

    @property
    def averaged(self) -> Array:
        """Whether each query counts in any metric that is a mean."""
        averaged = np.zeros(len(self.queries), bool)
        for key in self.values.keys() - self.exposure.keys():
            averaged |= ~np.isnan(self.values[key])
        return averaged

    def with_values(self, values: dict[Any, Array]) -> "PerQuery":
        """The same queries with other columns, and no flags."""
        return replace(self, measured=Measured(len(self.queries), values))

    def take(self, rows: Array) -> "PerQuery":
        attributes = {name: column.gather(rows) for name, column in self.attributes.items()}
        queries, measured = self.queries.gather(rows), self.measured.take(rows)
        return PerQuery(queries, measured, attributes, examples=self.examples)

    def clear(self) -> "PerQuery":
        return replace(self.take(np.arange(0)), examples=())

    @classmethod
    def join(cls, parts: Sequence["PerQuery"]) -> "PerQuery":
        """The queries of several partitions, in the truth's order."""
        if len(parts) == 1:
            return parts[0]
        joined = cls(
            pl.concat(alike(*(part.queries for part in parts))),
            Measured.join([part.measured for part in parts]),
            {name: pl.concat([p.attributes[name] for p in parts]) for name in parts[0].attributes},
            examples=tuple(frame for part in parts for frame in part.examples),
        )
        rows = [
            np.append(part.truth_rows, np.full(len(part.queries) - len(part.truth_rows), np.inf))
            for part in parts
        ]
        return joined.take(np.concatenate(rows).argsort(kind="stable"))

    def frame(self, every_query: bool = False) -> pl.DataFrame:
        """The queries that count, or all of them, with the metrics and then the attributes."""
        means = {m: values for m, values in self.values.items() if m not in self.exposure}
        columns = [
            self.queries.alias("query"),
            *(pl.Series(m.name, values, nan_to_null=True) for m, values in means.items()),
            *(column.alias(name) for name, column in self.attributes.items() if name != "query"),
        ]
        counted = self.averaged if means else self.measured.counted
        if not every_query and not counted.all():
            columns = [column.filter(counted) for column in columns]
        return pl.DataFrame(columns)

"""Lines several runs' values up on the same queries, one partition at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.inputs.keys.grouping import locate
from rankgauge.scoring.checks import Check
from rankgauge.scoring.definitions import Metric
from rankgauge.statistics.paired import ROUNDING

UNPAIRED = Check("unpaired", None)  # The query counts in this run, and another run skips it.


class Kind(Enum):
    VALUE = auto()
    DIFFERENCE = auto()  # from the baseline
    WIN = auto()  # the difference, where it is for the better
    LOSS = auto()  # and where it is for the worse
    CHANCE = auto()  # the value in random order
    JUDGED = auto()  # the judged share of the top results
    KNOWN = auto()  # the same, with 1 for an empty ranking


class Column(NamedTuple):
    """The key of a column of paired values. ``allowances`` has further kinds."""

    kind: Kind | str
    metric: Metric
    run: str
    against: str | None = None  # the run that a difference is from, if not the baseline


class Pairs:
    """Builds ``table``, which has the queries of the first run, the baseline.

    A query that does not count in one run is NaN in all of them.
    """

    def __init__(self, tables: Mapping[str, PerQuery], metrics: Sequence[Metric]) -> None:
        self.baseline, *self.runs = tables
        first, self._metrics = tables[self.baseline], metrics
        self._rows = {run: locate(first.queries, own.queries) for run, own in tables.items()}
        self.table = table = first.with_values({})
        for metric in metrics:
            aligned = {run: self._aligned(run, own.values[metric]) for run, own in tables.items()}
            lacking = np.logical_or.reduce([np.isnan(values) for values in aligned.values()])
            for run, own in tables.items():
                key = Column(Kind.VALUE, metric, run)
                table.values[key] = np.where(lacking, np.nan, aligned[run])
                if metric in own.exposure:
                    table.exposure[key] = own.exposure[metric].take(self._rows[run])
        self._averaged, paired = table.averaged, table.measured.counted
        for run, own in tables.items():
            alone = own.measured.counted
            alone[self._rows[run][paired]] = False
            own.measured.flag(UNPAIRED, alone)

    def paired(self, run: str, values: Array) -> Array:
        """A column of the run's own table, on the paired queries."""
        return np.where(self._averaged, self._aligned(run, values), np.nan)

    def add(self, kind: Kind | str, run: str, columns: Mapping[Metric, Array]) -> None:
        """Add the metrics of another table with that run's queries."""
        for metric, values in columns.items():
            self.table.values[Column(kind, metric, run)] = self.paired(run, values)

    def with_differences(self, top: int, all_pairs: bool) -> PerQuery:
        """The table with its differences, and as examples the queries that moved most."""
        values = self.table.values
        means = [metric for metric in self._metrics if not metric.definition.over_all]
        pairs = [*product([None], self.runs), *(combinations(self.runs, 2) if all_pairs else ())]
        for metric, (against, run) in product(means, pairs):
            sides = self.baseline if against is None else against, run
            old, new = (values[Column(Kind.VALUE, metric, own)] for own in sides)
            gap = np.where(np.abs(new - old) <= ROUNDING * np.abs(old), 0.0, new - old)
            values[Column(Kind.DIFFERENCE, metric, run, against)] = gap
            gain = gap * metric.definition.direction
            values[Column(Kind.WIN, metric, run, against)] = np.where(gain > 0, gap, np.nan)
            values[Column(Kind.LOSS, metric, run, against)] = np.where(gain < 0, gap, np.nan)
        rows = differences(self.baseline, self.table, means[:1])
        moved = [moved_most(rows, run, sign, top) for run in self.runs for sign in (-1, 1)]
        return replace(self.table, examples=(pl.concat(moved),))

    def _aligned(self, run: str, values: Array) -> Array:
        aligned: Array = np.append(values, np.nan)[self._rows[run]]
        return aligned


def differences(
    baseline: str,
    table: PerQuery,
    metrics: Sequence[Metric] | None = None,
    attributes: bool = False,
) -> pl.DataFrame:
    """A row for each metric, run and query of a paired table, and its ``attributes`` if asked."""
    labels = {"query": table.queries.dtype, "run": pl.String(), "metric": pl.String()}
    numbers = dict.fromkeys(("baseline", "value", "difference"), pl.Float64())
    extra = {
        f"query_{name}" if name in labels | numbers else name: column
        for name, column in table.attributes.items()
        if attributes and name != "query"
    }
    frames = [
        pl.DataFrame({"query": table.queries})
        .with_columns(
            run=pl.lit(run),
            metric=pl.lit(metric.name),
            baseline=table.values[Column(Kind.VALUE, metric, baseline)],
            value=table.values[Column(Kind.VALUE, metric, run)],
            difference=values,
        )
        .with_columns(**extra)
        for (kind, metric, run, against), values in table.values.items()
        if kind is Kind.DIFFERENCE and against is None and (metrics is None or metric in metrics)
    ]
    types = {name: column.dtype for name, column in extra.items()}
    rows = pl.concat([pl.DataFrame(schema=labels | numbers | types), *frames])
    return rows.filter(pl.col("difference").is_not_nan())


def moved_most(rows: pl.DataFrame, run: str, sign: int, top: int) -> pl.DataFrame:
    """The rows of ``differences`` in which a run moved furthest in the direction of ``sign``."""
    moved = rows.filter(pl.col("run") == run, pl.col("difference") * sign > 0)
    order = [pl.col("difference") * -sign, pl.col("query")]
    return moved.bottom_k(min(top, moved.height), by=order).sort(order)

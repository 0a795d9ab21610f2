"""Lines several runs' tallies up on the same queries, and tests their differences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding
from rankgauge.evaluation.breakdown import Breakdown, Segment
from rankgauge.evaluation.comparing.comparison import Change, Contrast
from rankgauge.evaluation.comparing.options import Comparing
from rankgauge.evaluation.options import Grouping
from rankgauge.evaluation.tally import Tally
from rankgauge.inputs.keys.grouping import locate
from rankgauge.scoring.definitions import Metric
from rankgauge.statistics.paired import ROUNDING, paired_test


class Pairs:
    """``values[metric][run]`` has a value for each query of the first run, the baseline.

    A query that does not count in one run is NaN in all of them. ``leads[name, run]`` is a
    column of the run's ``allowances``, less the baseline's.
    """

    def __init__(
        self,
        tallies: Mapping[str, Tally],
        metrics: Sequence[Metric],
        grouping: Grouping,
        allowances: Sequence[Tally] = (),
    ) -> None:
        self.baseline, *self.runs = tallies
        self._tallies, first = tallies, tallies[self.baseline]
        self._places = {run: locate(first.queries, each.queries) for run, each in tallies.items()}
        self.values: dict[Metric, dict[str, Array]] = {}
        for metric in metrics:
            own = {run: self._aligned(run, each.values[metric]) for run, each in tallies.items()}
            lacking = np.logical_or.reduce([np.isnan(column) for column in own.values()])
            self.values[metric] = {run: np.where(lacking, np.nan, v) for run, v in own.items()}
        paired = {metric: runs[self.baseline] for metric, runs in self.values.items()}
        self.tally = replace(first, measured=replace(first.measured, values=paired))
        self._grouping = grouping
        self.leads: dict[Any, Array] = {
            (name, run): self.paired(run, values)
            - self.paired(self.baseline, allowances[0].values[name])
            for run, tally in zip(self.runs, allowances[1:], strict=False)
            for name, values in tally.values.items()
        }

    @cached_property
    def breakdown(self) -> Breakdown:
        if not self.tally.counted.any():
            raise InputError(
                "No query counts in every run, so there is nothing to pair. Give runs of the same "
                "queries, or relax the rule that skips them."
            )
        return Breakdown(self.tally, self._grouping)

    def unpaired(self, run: str) -> Tally:
        """The queries that count in this run, and that another skips."""
        alone = self._tallies[run].counted.copy()
        alone[self._places[run][self.tally.counted]] = False
        return self._tallies[run].take(np.flatnonzero(alone))

    def findings(self) -> Iterator[Finding]:
        """What pairing left out of the runs under test."""
        for run in self.runs:
            if (alone := self.unpaired(run)).size():
                yield Finding(
                    "unpaired_queries",
                    f"{run}: left out {counted(alone.size(), 'query')} (such as "
                    f"{str(alone.queries.min())!r}) that another run skips, so that "
                    "every run is measured on the same queries.",
                )

    def mean(self, run: str, values: Array) -> float:
        """The mean over the paired queries of ``values``, which follow the run's own tally."""
        return self.breakdown.overall(self.paired(run, values)).mean

    def paired(self, run: str, values: Array) -> Array:
        return np.where(self.tally.counted, self._aligned(run, values), np.nan)

    def lead(self, run: str, segment: Segment | None, name: Any) -> float | None:
        """The mean of one of ``leads``, if there is such a column."""
        if (values := self.leads.get((name, run))) is None:
            return None
        return (
            self.breakdown.within(segment, values) if segment else self.breakdown.overall(values)
        ).mean

    def differences(self, metric: Metric, run: str) -> Array:
        old, new = self.values[metric][self.baseline], self.values[metric][run]
        return np.where(np.abs(new - old) <= ROUNDING * np.abs(old), 0.0, new - old)

    def contrasts(self, metric: Metric, run: str, how: Comparing, n_jobs: int) -> list[Contrast]:
        """The overall contrast, then each segment's."""
        breakdown, columns = self.breakdown, self.values[metric]
        differences = self.differences(metric, run)

        def contrast(segment: Segment | None) -> Contrast:
            old, difference = (
                breakdown.within(segment, each) if segment else breakdown.overall(each)
                for each in (columns[self.baseline], differences)
            )
            values = differences[segment.rows] if segment else differences
            weights = self._weights(segment, differences)
            used = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
            values, weights = values[used], None if weights is None else weights[used]
            outcome = paired_test(
                how.test, difference, values, weights, how.draws, how.seed, n_jobs
            )
            wins, losses = int((values > 0).sum()), int((values < 0).sum())
            found = Contrast(run, metric.name, outcome, old.mean, wins, losses)
            return replace(found, by=segment.by, value=segment.value) if segment else found

        return [contrast(None), *map(contrast, breakdown.segments)]

    def changes(self, metric: Metric, sign: int, top: int) -> Iterator[Change]:
        """Each run's queries that moved furthest in the direction of ``sign``."""
        old = self.values[metric][self.baseline]
        for run in self.runs:
            moved = pl.DataFrame(
                {
                    "query": self.tally.queries,
                    "baseline": old,
                    "value": self.values[metric][run],
                    "difference": np.nan_to_num(self.differences(metric, run)),
                }
            ).filter(pl.col("difference") * sign > 0)
            order = [pl.col("difference") * -sign, pl.col("query")]
            listed = moved.bottom_k(min(top, moved.height), by=order).sort(order)
            yield from (Change(run, *row) for row in listed.iter_rows())

    def frame(self) -> pl.DataFrame:
        frames = [
            pl.DataFrame({"query": self.tally.queries}).with_columns(
                run=pl.lit(run),
                metric=pl.lit(metric.name),
                baseline=columns[self.baseline],
                value=columns[run],
                difference=self.differences(metric, run),
            )
            for metric, columns in self.values.items()
            for run in self.runs
        ]
        return pl.concat(frames).filter(pl.col("difference").is_not_nan())

    def _aligned(self, run: str, values: Array) -> Array:
        aligned: Array = np.append(values, np.nan)[self._places[run]]
        return aligned

    def _weights(self, segment: Segment | None, values: Array) -> Array | None:
        """Each query's part in a mean. Fixed shares are spread over their segments' queries."""
        weights, shares = self.breakdown.weights, self.breakdown.shares
        if segment or shares is None:
            return weights[segment.rows] if segment and weights is not None else weights
        parts = np.where(np.isnan(values), 0.0, 1.0 if weights is None else weights)
        for pooled, share in zip(self.breakdown.segments, shares.values(), strict=False):
            parts[pooled.rows] *= share / (parts[pooled.rows].sum() or 1)
        return parts

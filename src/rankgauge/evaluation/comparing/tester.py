"""Tests each run's differences from the baseline, overall and by segment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

import numpy as np

from rankgauge.base.ragged import Array, rows_between
from rankgauge.evaluation.breakdown import Breakdown, Segment
from rankgauge.evaluation.comparing import allowances
from rankgauge.evaluation.comparing.contrast import Contrast
from rankgauge.evaluation.comparing.options import Comparing
from rankgauge.evaluation.comparing.pairs import Column, Kind
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.summary import group_queries
from rankgauge.scoring.definitions import Metric
from rankgauge.statistics.means import Estimate
from rankgauge.statistics.paired import Outcome, paired_test, t_test
from rankgauge.statistics.prediction import Corrected


@dataclass
class Tester:
    """Works from the summary of the paired table. Only tests other than t read its ``rows``.

    ``doubt`` is a reason not to trust the correction of a model's grades. If those may be
    ``copied`` from people's, the test must hold on people's alone too.
    """

    baseline: str
    breakdown: Breakdown
    rows: PerQuery | None
    how: Comparing
    n_jobs: int
    doubt: str | None = None
    copied: bool = False
    _groups: dict[str, tuple[Array, Array, Array]] = field(default_factory=dict)

    def contrasts(self, metric: Metric, run: str, withheld: str | None) -> list[Contrast]:
        """The overall contrast, then each segment's. ``withheld`` is a reason to test nothing."""
        segments = [None, *self.breakdown.segments]
        return [self._contrast(metric, run, segment, withheld) for segment in segments]

    def pairs(self, metric: Metric, runs: Sequence[str], withheld: str | None) -> list[Contrast]:
        """The overall contrast of each two of ``runs``, which come after the baseline."""
        return [self._contrast(metric, b, None, withheld, a) for a, b in combinations(runs, 2)]

    def _contrast(
        self,
        metric: Metric,
        run: str,
        segment: Segment | None,
        withheld: str | None,
        against: str | None = None,
    ) -> Contrast:
        def estimate(kind: Kind) -> Estimate:
            return self.breakdown.estimate(Column(kind, metric, run, against), segment)

        def mean(run: str) -> Estimate:
            return self.breakdown.estimate(Column(Kind.VALUE, metric, run), segment)

        old, wins, losses = mean(self.baseline if against is None else against), None, None
        if metric.definition.over_all:
            difference = replace(old, mean=mean(run).mean - old.mean)
            withheld = f"{metric.definition.name} has no per-query values to test"
        else:
            difference = estimate(Kind.DIFFERENCE)
            wins, losses = estimate(Kind.WIN).count, estimate(Kind.LOSS).count
        if withheld:
            unknown = math.nan, math.nan
            outcome = Outcome(replace(difference, error=math.nan), unknown, unknown, math.nan)
        else:
            outcome = self._test(Column(Kind.DIFFERENCE, metric, run, against), difference, segment)
            outcome = allowances.widen(
                outcome, metric, partial(allowances.lead, self.breakdown, run, segment)
            )
        if isinstance(difference, Corrected) and not withheld:
            where = f" in {segment.by} {segment.label}" if segment else ""
            withheld = f"people judged too few queries{where}" if difference.too_few else self.doubt
            if withheld:
                outcome = replace(outcome, bounds=(math.nan, math.nan), p_value=math.nan)
            elif self.copied:
                outcome = _weaker(outcome, t_test(difference.people))
        by, value = (segment.by, segment.value) if segment else (None, None)
        return Contrast(
            run,
            metric.name,
            outcome,
            old.mean,
            wins,
            losses,
            by,
            value,
            withheld=withheld,
            against=against,
            direction=metric.definition.direction,
        )

    def _test(self, key: Column, difference: Estimate, segment: Segment | None) -> Outcome:
        how, name = self.how, self.breakdown.grouping.weight
        if how.test == "t" or self.rows is None:
            return t_test(difference)
        values = self.rows.values[key]
        weights = self.rows.attributes[name].to_numpy().astype(np.float64) if name else None
        if segment:
            rows = self._queries(segment)
            values, weights = values[rows], None if weights is None else weights[rows]
        elif shares := self.breakdown.shares:  # Each share is spread over its segment's queries.
            weights = np.where(np.isnan(values), 0.0, 1.0 if weights is None else weights)
            for pooled, share in zip(self.breakdown.segments, shares.values(), strict=False):
                rows = self._queries(pooled)
                weights[rows] *= share / (weights[rows].sum() or 1)
        used = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
        values, weights = values[used], None if weights is None else weights[used]
        return paired_test(how.test, difference, values, weights, how.draws, how.seed, self.n_jobs)

    def _queries(self, segment: Segment) -> Array:
        if self.rows and segment.by not in self._groups:
            self._groups[segment.by] = group_queries(self.rows, segment.by)
        _, rows, starts = self._groups[segment.by]
        return np.sort(rows[rows_between(starts[segment.groups], starts[segment.groups + 1])])


def _weaker(own: Outcome, other: Outcome) -> Outcome:
    """``own``, claiming no more than ``other`` does."""

    def hull(*spans: tuple[float, float]) -> tuple[float, float]:
        return float(np.min(spans)), float(np.max(spans))

    opposed = own.estimate.mean * other.estimate.mean < 0
    return replace(
        own,
        interval=hull(own.interval, other.interval),
        bounds=hull(own.bounds, other.bounds),
        p_value=1.0 if opposed else float(np.maximum(own.p_value, other.p_value)),
    )

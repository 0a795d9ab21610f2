"""``compare`` on Spark: executors pair whole queries, and the driver tests sums."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.engines.options import Engine
from rankgauge.evaluation.breakdown import Segment
from rankgauge.evaluation.comparing.compare import (
    allowing,
    conclude,
    coverage_plan,
    refuse_unfit,
    tested,
)
from rankgauge.evaluation.comparing.comparison import Change, Comparison, Contrast
from rankgauge.evaluation.comparing.options import Comparing
from rankgauge.evaluation.comparing.pairs import Pairs
from rankgauge.evaluation.options import Grouping
from rankgauge.evaluation.spark.condensed import Condensed
from rankgauge.evaluation.spark.evaluate import SparkEvaluator
from rankgauge.evaluation.tally import Tally
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.plan import Plan
from rankgauge.statistics.paired import t_test


class SparkComparison(Comparison):
    """A comparison whose ``per_query`` is a lazy Spark DataFrame, and which has no HTML report."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"per_query": None}


def compare_on_spark(
    truth: Any,
    runs: Mapping[str, Any],
    metrics: str | Iterable[str] | None,
    how: Comparing,
    engine: Engine,
    **options: Any,
) -> Comparison:
    if how.test != "t":
        raise InputError(
            f"The {how.test} test does not work on Spark, as it needs every query's value in one "
            "place. Use the t test, which suits many queries."
        )
    evaluator = SparkEvaluator(truth, runs, metrics, engine, **options)
    plan, grouping = evaluator.plan, evaluator.facts.grouping
    refuse_unfit(how, evaluator)
    dealt = evaluator.deal([plan, coverage_plan(plan)], allowing(evaluator))
    pair = partial(_pair, list(runs), plan, grouping)
    shares = dealt.notes(partial(_Share.of, pair, grouping, how.top))
    evaluations = {
        run: evaluator.evaluation(dealt, at, Condensed.merge([share.own[at] for share in shares]))
        for at, run in enumerate(runs)
    }
    pairs = _SummedPairs(list(runs), shares, grouping)
    names = tested(evaluations[pairs.baseline].overall.by_metric, plan)
    judged = {run: pairs.breakdown.overall(pairs.sums["judged", run]).mean for run in runs}
    columns = {"query": pairs.tally.queries.dtype, "run": pl.String(), "metric": pl.String()}
    columns |= dict.fromkeys(("baseline", "value", "difference"), pl.Float64())
    per_query = dealt.table(lambda tallies: pair(tallies[0]).frame(), columns)
    result = conclude(evaluator, pairs, names, how, judged, per_query, evaluations)
    return SparkComparison(**vars(result))


def _pair(
    runs: Sequence[str],
    plan: Plan,
    grouping: Grouping,
    tallies: list[Tally],
    allowances: Sequence[Tally] = (),
) -> Pairs:
    named = dict(zip(runs, tallies, strict=True))
    return Pairs(named, tested(tallies[0].values, plan), grouping, allowances)


@dataclass(frozen=True)
class _Share:
    """What the driver learns of one share of the queries."""

    own: list[Condensed]
    paired: Condensed
    unpaired: dict[str, Condensed]
    changes: list[Change]

    @classmethod
    def of(
        cls, pair: partial[Pairs], grouping: Grouping, top: int, tallies: list[list[Tally]]
    ) -> "_Share":
        own, coverage, *allowed = tallies
        pairs = pair(own, *allowed)
        values: dict[Any, Array] = {**pairs.leads}
        runs = [pairs.baseline, *pairs.runs]
        for run, tally in zip(runs, coverage, strict=True):
            values["judged", run] = pairs.paired(run, *tally.values.values())
        for metric, columns in pairs.values.items():
            values["baseline", metric] = columns[pairs.baseline]
            for run in pairs.runs:
                gap = values["difference", metric, run] = pairs.differences(metric, run)
                values["wins", metric, run] = np.where(gap > 0, gap, np.nan)
                values["losses", metric, run] = np.where(gap < 0, gap, np.nan)
        return cls(
            [Condensed.of(tally, grouping) for tally in own],
            Condensed.of(pairs.tally, grouping, values),
            {run: Condensed.of(pairs.unpaired(run), grouping, {}) for run in runs},
            [c for sign in (-1, 1) for c in pairs.changes(next(iter(pairs.values)), sign, top)],
        )


class _SummedPairs(Pairs):
    """Answers from the shares' sums what ``Pairs`` answers from each query's values."""

    def __init__(self, runs: Sequence[str], shares: Sequence[_Share], grouping: Grouping) -> None:
        self.baseline, *self.runs = runs
        self._shares, self._grouping = shares, grouping
        self.tally = Condensed.merge([share.paired for share in shares])
        self.sums: dict[Any, Array] = self.tally.values
        self.leads = self.sums

    def unpaired(self, run: str) -> Tally:
        return Condensed.merge([share.unpaired[run] for share in self._shares])

    def contrasts(self, metric: Metric, run: str, how: Comparing, n_jobs: int) -> list[Contrast]:
        breakdown = self.breakdown
        columns = [self.sums[name, metric, run] for name in ("difference", "wins", "losses")]

        def contrast(segment: Segment | None) -> Contrast:
            old, difference, wins, losses = (
                breakdown.within(segment, each) if segment else breakdown.overall(each)
                for each in (self.sums["baseline", metric], *columns)
            )
            found = Contrast(
                run, metric.name, t_test(difference), old.mean, wins.count, losses.count
            )
            return replace(found, by=segment.by, value=segment.value) if segment else found

        return [contrast(None), *map(contrast, breakdown.segments)]

    def changes(self, metric: Metric, sign: int, top: int) -> Iterator[Change]:
        moved = [c for share in self._shares for c in share.changes if c.difference * sign > 0]
        moved.sort(key=lambda c: (c.difference * -sign, isinstance(c.query, str), c.query))
        for run in self.runs:
            yield from [change for change in moved if change.run == run][:top]

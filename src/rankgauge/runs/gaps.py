"""Asks of each setting what ``compare`` would: could a gap in the data explain how it fares?"""

from collections.abc import Mapping
from dataclasses import replace

from rankgauge.evaluation.comparing.contrast import Contrast
from rankgauge.evaluation.comparing.handicaps import Handicaps, add_columns, with_depths
from rankgauge.evaluation.comparing.pairs import Column, Kind, Pairs
from rankgauge.evaluation.details import judged_metric, judged_plan
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.summary import Summary
from rankgauge.inputs.scales import Scale
from rankgauge.runs.validation import Validation
from rankgauge.scoring.gains import relevant
from rankgauge.scoring.plan import Plan
from rankgauge.statistics.paired import t_test


def plans_for(evaluator: Evaluator) -> list[Plan]:
    """The metric's plan, and one for judged shares unless those would be just precision."""
    plan = evaluator.plan
    if not evaluator.has_truth or evaluator.scale is not Scale.MAPPED or plan.options.judged_only:
        return [plan]
    if (grades := evaluator.truth.lists().values) is None or relevant(plan.options, grades).all():
        return [plan]
    return [plan, with_depths(judged_plan(plan), plan.metrics)]


class Gaps:
    """The baseline is the first of ``tables``. ``judged`` has the judged shares, if any."""

    def __init__(
        self, evaluator: Evaluator, tables: Mapping[str, PerQuery], shares: Mapping[str, PerQuery]
    ) -> None:
        (self._metric,), self.share = evaluator.plan.metrics, judged_metric(evaluator.plan.metrics)
        self._pairs = pairs = Pairs(tables, [self._metric])
        add_columns(pairs, shares, irrelevant=bool(shares))
        columns = pairs.table.values
        old, *others = (columns[Column(Kind.VALUE, self._metric, name)] for name in tables)
        for name, new in zip(pairs.runs, others, strict=True):
            columns[Column(Kind.DIFFERENCE, self._metric, name)] = new - old
        breakdown = evaluator.breakdown(Summary.of(evaluator.grouping, pairs.table))
        own = {name: Summary.of(evaluator.grouping, table) for name, table in tables.items()}
        self._handicaps, self._estimate = (
            Handicaps(breakdown, own, bool(shares), evaluator.method()),
            breakdown.estimate,
        )
        self.judged = {n: self._estimate(Column(Kind.KNOWN, self.share, n)).mean for n in shares}

    def explaining_gain(self, best: str, found: Validation) -> str | None:
        """What the baseline lacks, if that could account for the held-out gain."""
        each = self._contrast(best)
        outcome = replace(each.outcome, estimate=found.difference, interval=found.interval)
        each = replace(each, outcome=outcome, p_adjusted=0.0)
        return self._handicaps.allowed_for(each, self._metric, None).withheld

    def hiding_gain(self) -> str | None:
        """What a setting lacks, if it might otherwise not lose to the baseline."""
        for name in sorted(self._pairs.runs, key=lambda name: self.judged.get(name, 1)):
            each = replace(self._contrast(name), gate="fail", margin=0.0)
            if reason := self._handicaps.allowed_for(each, self._metric, None).undecided:
                return reason.replace("explain the difference", "hide a gain")
        return None

    def _contrast(self, name: str) -> Contrast:
        metric = self._metric
        outcome = t_test(self._estimate(Column(Kind.DIFFERENCE, metric, name)))
        mean = self._estimate(Column(Kind.VALUE, metric, self._pairs.baseline)).mean
        return Contrast(
            name, metric.name, outcome, mean, 0, 0, direction=metric.definition.direction
        )

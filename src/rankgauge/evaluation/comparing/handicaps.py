"""Withholds a verdict, or a gate's decision, that a gap in one run's data could explain.

Judgments pooled from one run leave the other's results unjudged, ``exclude`` can cut an
exported list below k, and one run may have been saved less deep than the other. In each case a run
earns nothing at positions that might deserve it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rankgauge.base.display import counted
from rankgauge.evaluation.breakdown import Breakdown, Segment
from rankgauge.evaluation.comparing import gate
from rankgauge.evaluation.comparing.caveats import JUDGED_GAP
from rankgauge.evaluation.comparing.contrast import Contrast
from rankgauge.evaluation.comparing.pairs import Column, Kind, Pairs
from rankgauge.evaluation.partition import Longest, Shortened
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.summary import Summary
from rankgauge.scoring import checks
from rankgauge.scoring.definitions import Metric, Needs
from rankgauge.scoring.metrics import judged
from rankgauge.scoring.ordering import EVERYTHING
from rankgauge.scoring.plan import Plan
from rankgauge.statistics.paired import ROUNDING

_POOLED, _WHOLLY_POOLED = 0.5, 0.9  # judged shares of a run that the judgments were made from
_POOL_DEPTHS = (3, 10)
_SHALLOWEST_EXPORT = 10
IRRELEVANT = checks.Check("judges_irrelevant", None)  # The truth lists irrelevant items too.


class Handicap(NamedTuple):
    """How much higher a run's mean could be, and why. The first sentence serves as a headline."""

    size: float
    reason: str


def judged_depths(metric: Metric) -> list[Metric]:
    """The judged shares that would give a pool away: at the cutoff, and at usual depths above."""
    if not metric.definition.needs_truth or Needs.JUDGMENTS in metric.definition.needs:
        return []
    cutoff = metric.cutoff or max(_POOL_DEPTHS)
    above = [depth for depth in _POOL_DEPTHS if isinstance(cutoff, int) and depth < cutoff]
    return [judged.at(depth) for depth in (*above, cutoff)]


def with_depths(shares: Plan, metrics: Sequence[Metric]) -> Plan:
    """A plan for a judged share, with those that these metrics need as well."""
    further = (share for metric in metrics for share in judged_depths(metric))
    return shares.measuring(*dict.fromkeys([*shares.metrics, *further]))


def add_columns(pairs: Pairs, shares: Mapping[str, PerQuery], irrelevant: bool) -> None:
    """Add each run's judged shares. An empty ranking hides nothing, so it counts as judged."""
    pairs.table.measured.flag(IRRELEVANT, np.full(len(pairs.table.queries), irrelevant))
    for run, table in shares.items():
        flags, nothing = table.measured.flags, np.zeros(len(table.queries), bool)
        empty = flags.get(checks.missing_queries, nothing) | flags.get(
            checks.empty_rankings, nothing
        )
        known = {m: own + empty for m, own in table.values.items() if not m.part}
        pairs.add(Kind.KNOWN, run, known)


def _longest(summary: Summary) -> tuple[int, int]:
    """The length of a run's longest lists, and how many have it."""
    found = ((c.depth, own.queries) for c, own in summary.flagged.items() if type(c) is Longest)
    return max(((n, count) for n, count in found if isinstance(n, int)), default=(0, 0))


@dataclass(frozen=True)
class Handicaps:
    """``own`` has each run's summary, the baseline's first. ``pooled`` is whether to look for one
    run's pool: where only relevant items are listed, the judged share is just precision."""

    breakdown: Breakdown
    own: Mapping[str, Summary]
    pooled: bool
    method: Mapping[str, Any] = field(default_factory=dict)

    def allowed_for(self, each: Contrast, metric: Metric, segment: Segment | None) -> Contrast:
        """The contrast, without any verdict or decision that a handicap could explain."""
        if each.verdict == "inconclusive" and each.gate in (None, "inconclusive"):
            return each
        old = next(iter(self.own)) if each.against is None else each.against
        means = {old: each.baseline_mean, each.run: each.mean}
        gain, loss = (
            max(self._of(run, other, means, each, metric, segment), default=Handicap(0.0, ""))
            for run, other in ((each.run, old), (old, each.run))
        )
        if not metric.definition.needs_truth:  # More items could move it either way.
            gain = loss = max(gain, loss)
        if not (gain.size or loss.size):
            return each
        (low, high), outcome = each.gain_bounds, each.outcome
        wider = low - loss.size, high + gain.size
        if each.gate not in (None, "inconclusive", gate.decide(wider, each.margin or 0)):
            bounds = outcome.bounds[0] - loss.size, outcome.bounds[1] + gain.size
            reason = (gain if each.gate == "fail" else loss).reason
            outcome = replace(outcome, bounds=bounds)
            each = replace(each, outcome=outcome, gate="inconclusive", undecided=reason)
        against = gain if each.difference < 0 else loss
        lead = -each.interval[1] if each.difference < 0 else each.interval[0]
        if each.verdict == "inconclusive" or not against.size or against.size + ROUNDING < lead:
            return each
        outcome = replace(outcome, interval=(math.nan, math.nan), p_value=math.nan)
        return replace(each, outcome=outcome, p_adjusted=math.nan, withheld=against.reason)

    def _depth(self, metric: Metric) -> int:
        """How deep the metric is known to read, or 0 if the user has said how deep runs count."""
        if self.method.get("max_rank") or metric.definition.depth or metric.cutoff == "k":
            return 0
        return int(metric.cutoff or self.method.get("default_cutoff") or EVERYTHING)

    def _of(
        self,
        run: str,
        other: str,
        means: Mapping[str, float],
        each: Contrast,
        metric: Metric,
        segment: Segment | None,
    ) -> Iterator[Handicap]:
        if cut := self.own[run].flagged.get(Shortened.of(metric.cutoff)):
            # Each such query could gain 1, or about the mean where there is no bound. With
            # weights, they could be the queries that count most.
            share = 1 if self.breakdown.grouping.weight else min(cut.queries / each.queries, 1)
            yield Handicap(
                share * (1 if metric.definition.bounded else max(means.values())),
                f"lists that exclude cut short could explain the difference. It cut "
                f"{counted(cut.queries, 'list')} of {run} below the cutoff. Export longer lists, "
                "or remove the seen items yourself if users get the short ones",
            )
        (saved, ending), (deeper, _) = (_longest(self.own[name]) for name in (run, other))
        reach = min(deeper, self._depth(metric))
        if _SHALLOWEST_EXPORT <= saved < reach and 2 * ending > self.own[run].queries:
            yield Handicap(
                1 if metric.definition.bounded else max(means.values()),
                f"the depths of the runs could explain the difference. {run} stops at {saved:,} "
                f"results, and {metric.name} reads more of {other}. Save both as deep, or give "
                f"--max-rank {saved} to cut both; if users get only those, --max-rank {reach}",
            )
        if not self.pooled or metric.options.get("judged_only"):
            return
        for depth in judged_depths(metric):
            low, high = (
                self.breakdown.estimate(Column(Kind.KNOWN, depth, name), segment).mean
                for name in (run, other)
            )
            if not (high >= _POOLED and high > low + ROUNDING):
                continue
            # The further unjudged items are credited like the other run's judged ones.
            size = means[other] * (high - low) / high
            # A small gap tells only beside a run that is all but judged, and if it is a main cause.
            telling = high >= _WHOLLY_POOLED and 2 * size >= abs(each.difference)
            if telling or high - low > JUDGED_GAP:
                yield Handicap(
                    size,
                    f"unjudged results could explain the difference. {depth.name} is {low:.1%} for "
                    f"{run} and {high:.1%} for {other}. Grade the results that `rankgauge pool` "
                    "lists, and compare again",
                )

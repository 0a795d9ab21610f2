"""The result of evaluating one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from rankgauge.base.display import Block, Grid, brief, figure, settings, span
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding, Result
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.findings import raised_alarms
from rankgauge.evaluation.tally import Tally
from rankgauge.labels.scales import SCALE
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.scoring.options import Options
from rankgauge.statistics.means import Estimate

if TYPE_CHECKING:
    from rankgauge.evaluation.audit import Audit
    from rankgauge.evaluation.evaluator import Evaluator
    from rankgauge.inputs.sources import Input

_ALWAYS_SHOWN = ("gain", "discount", "ideal", "ties")


@dataclass(frozen=True)
class Means:
    """Each metric's estimate over some queries."""

    queries: int
    by_metric: Mapping[Metric, Estimate]
    shared_ideal: bool = field(default=False, kw_only=True)  # nDCG can then pass 1.

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {metric.name: estimate for metric, estimate in self.by_metric.items()}

    @property
    def means(self) -> dict[Metric, float]:
        return {metric: estimate.mean for metric, estimate in self.by_metric.items()}

    def interval(self, name: str) -> tuple[float, float]:
        """The 95% t interval, cut to the values that the metric can take."""
        metric, estimate = next(pair for pair in self.by_metric.items() if pair[0].name == name)
        (low, high), definition = estimate.interval, metric.definition
        bounded = definition.bounded and not (self.shared_ideal and definition.normalised)
        top = 1.0 if bounded else high
        if not 0 <= estimate.mean <= top + 1e-9:  # as some tools' RBP and ERR can
            return low, high
        return max(low, 0.0), min(high, top)

    def content(self) -> dict[str, Any]:
        return {
            "queries": self.queries,
            "metrics": {name: value.mean for name, value in self.estimates.items()},
            "intervals": {name: self.interval(name) for name in self.estimates},
            "counts": {name: value.count for name, value in self.estimates.items()},
        }

    def rows(self) -> list[list[str]]:
        return [
            [name, figure(value.mean), span(self.interval(name)), f"{value.count:,}"]
            for name, value in self.estimates.items()
        ]


@dataclass(frozen=True)
class SegmentMeans(Means):
    by: str
    value: Any

    @property
    def label(self) -> str:
        return "(none)" if self.value is None else brief(self.value)


@dataclass(repr=False, eq=False)
class Summary(Result):
    """Means with their intervals, overall and by segment. ``result["ndcg@10"]`` is a mean."""

    overall: Means
    segments: Sequence[SegmentMeans]
    findings: Sequence[Finding]
    method: Mapping[str, Any]

    @property
    def metrics(self) -> dict[str, float]:
        return {name: value.mean for name, value in self.overall.estimates.items()}

    @property
    def queries(self) -> int:
        """How many queries count."""
        return self.overall.queries

    @property
    def has_bands(self) -> bool:
        """Whether quality bands apply. They need plain grades, each query on its own ideal."""
        return SCALE not in self.method and self.method["ideal"] != "shared"

    def __getitem__(self, metric: str) -> float:
        return self.overall.estimates[self._name(metric)].mean

    def interval(self, metric: str) -> tuple[float, float]:
        """A mean's 95% interval."""
        return self.overall.interval(self._name(metric))

    def _name(self, metric: str) -> str:
        try:
            name = metric if metric in self.metrics else parse_metrics(metric)[0].name
        except InputError:
            name = metric
        if name not in self.metrics:
            raise KeyError(
                f"{metric!r} was not measured. This result has: {', '.join(self.metrics)}"
            )
        return name

    def content(self) -> dict[str, Any]:
        segments = [{"by": s.by, "value": s.value} | s.content() for s in self.segments]
        return self.overall.content() | {"segments": segments}

    def blocks(self) -> list[Block]:
        header = ["metric", "mean", "95% interval", "queries"]
        blocks: list[Block] = [
            *map(str, raised_alarms(self.findings)),
            Grid(header, self.overall.rows()),
        ]
        for by in dict.fromkeys(segment.by for segment in self.segments):
            rows = [[s.label, *row] for s in self.segments if s.by == by for row in s.rows()]
            blocks.append(Grid([by, *header], rows))
        return blocks

    def method_line(self) -> str:
        return brief_method(self.method)


@dataclass(repr=False, eq=False)
class Evaluation(Summary):
    """A summary with its per-query values.

    ``evaluator`` and ``run`` let a report look again; they are left behind when pickling.
    """

    tally: Tally
    breakdown: Breakdown
    by_index: bool = False
    evaluator: "Evaluator | None" = None
    run: "Input | None" = None
    audit: "Audit | None" = field(default=None)

    @classmethod
    def of(
        cls, tally: Tally, breakdown: Breakdown, findings: Sequence[Finding], **rest: Any
    ) -> "Evaluation":
        values, shared = tally.values.items(), rest["method"]["ideal"] == "shared"
        means = {name: breakdown.overall(v) for name, v in values}
        overall = Means(tally.size(tally.counted), means, shared_ideal=shared)
        if not overall.queries:
            reasons = " ".join(finding.message for finding in findings)
            raise InputError(
                f"No query is left to measure. {reasons} Relax the rule that skips them."
            )
        segments = [
            SegmentMeans(
                tally.size(s.rows),
                {n: breakdown.within(s, v) for n, v in values},
                s.by,
                s.value,
                shared_ideal=shared,
            )
            for s in breakdown.segments
        ]
        findings = [*findings, *breakdown.findings]
        return cls(overall, segments, findings, tally=tally, breakdown=breakdown, **rest)

    @cached_property
    def per_query(self) -> pl.DataFrame:
        """A row for each query that counts. Input aligned by index keeps the others, as null."""
        return self.tally.frame(every_query=self.by_index)

    def unjudged(self) -> pl.DataFrame:
        """The unjudged items in the top k, with an empty grade column to fill in."""
        from rankgauge.evaluation.audit import unjudged_items

        return unjudged_items(self)

    def content(self) -> dict[str, Any]:
        return super().content() | ({"audit": self.audit.content()} if self.audit else {})

    def blocks(self) -> list[Block]:
        return super().blocks() + (self.audit.blocks() if self.audit else [])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"evaluator": None, "run": None}


def brief_method(method: Mapping[str, Any]) -> str:
    """The settings that define nDCG, and any other that is not at its default."""
    defaults = Options().to_dict() | {"min_results": 0, "min_judgments": 0}
    hidden = {"metrics", "version", "interval", "by_metric"}
    shared = settings(
        {
            name: value
            for name, value in method.items()
            if name in _ALWAYS_SHOWN or (name not in hidden and value != defaults.get(name))
        }
    )
    apart = [f"for {name}, {settings(own)}" for name, own in method.get("by_metric", {}).items()]
    return "; ".join([shared, *apart])

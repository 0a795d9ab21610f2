"""The result of evaluating one run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, figure, settings, span
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding, Result
from rankgauge.engines.interface import Stored
from rankgauge.engines.options import refuse_on_spark
from rankgauge.evaluation.audit import Audit
from rankgauge.evaluation.breakdown import Breakdown, Segment, segment_label
from rankgauge.evaluation.business.goals import imputed_share
from rankgauge.evaluation.correcting import sides
from rankgauge.evaluation.details import Details
from rankgauge.evaluation.evaluator import Evaluator, Summarised
from rankgauge.evaluation.findings import raised_alarms
from rankgauge.evaluation.model_labelled import MODEL_TRUTH
from rankgauge.evaluation.options import Grouping
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.inputs.scales import SCALE
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.scoring.options import Options
from rankgauge.statistics.means import Estimate

_ALWAYS_SHOWN = ("gain", "discount", "ideal", "ties")
_OVER_ALL = (
    "one value for all rankings together, whether their queries are judged or not. It moves with "
    "the number of queries, takes no weights, and has no interval and no per-query values."
)


@dataclass(frozen=True)
class Means:
    """Each metric's estimate over some queries."""

    queries: int
    by_metric: Mapping[Metric, Estimate]
    shared_ideal: bool = field(default=False, kw_only=True)  # nDCG can then pass 1.

    @cached_property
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
    keys: Any = field(default=(), repr=False, compare=False)  # the column's values in it

    @property
    def label(self) -> str:
        return segment_label(self.value)


@dataclass(repr=False, eq=False)
class Evaluation(Result):
    """Means with their intervals, overall and by segment. ``result["ndcg@10"]`` is a mean."""

    overall: Means
    segments: Sequence[SegmentMeans]
    findings: Sequence[Finding]
    method: Mapping[str, Any]
    rows: Stored[PerQuery]
    by_index: bool = True  # whether the queries are positions in the caller's lists
    run: str = "run"  # its name in a comparison
    source: str = "run"  # its path, if it has one
    audit: Audit | None = None
    grouping: Grouping = field(kw_only=True)
    catalogue_size: int = field(kw_only=True)
    _details: Details | None = None  # It refers to the inputs, and is left behind when pickling.

    @classmethod
    def of(
        cls,
        breakdown: Breakdown,
        findings: Sequence[Finding],
        method: Mapping[str, Any],
        rows: Stored[PerQuery],
    ) -> "Evaluation":
        summary, shared = breakdown.summary, method["ideal"] == "shared"
        if not summary.queries:
            reasons = " ".join(finding.message for finding in findings)
            raise InputError(
                f"No query is left to measure. {reasons} Relax the rule that skips them."
            )

        def estimates(segment: Segment | None) -> dict[Metric, Estimate]:
            return {metric: breakdown.estimate(metric, segment) for metric in summary.overall.sums}

        overall = Means(summary.queries, estimates(None), shared_ideal=shared)
        segments = [
            SegmentMeans(s.queries, estimates(s), s.by, s.value, s.keys, shared_ideal=shared)
            for s in breakdown.segments
        ]
        found = [*findings, *breakdown.findings, *imputed_share(overall.by_metric)]
        if names := ", ".join(metric.name for metric in summary.overall.exposure):
            found.append(Finding("over_all_queries", f"{names}: {_OVER_ALL}"))
        grouping, size = breakdown.grouping, breakdown.catalogue_size
        return cls(overall, segments, found, method, rows, grouping=grouping, catalogue_size=size)

    @cached_property
    def per_query(self) -> pl.DataFrame:
        """A row for each query that counts. Input aligned by index keeps the others, as null.

        On Spark this is a lazy Spark DataFrame.
        """
        table: pl.DataFrame = self.rows.table(partial(PerQuery.frame, every_query=self.by_index))
        return table

    def details(self, runs: Iterable[str] = ()) -> Details | None:
        """What lies behind this run's values, or those of ``runs`` that were compared with it."""
        return self._details and self._details.checked(runs or [self.run])

    def unjudged(self) -> pl.DataFrame:
        """The unjudged items in the top k, with an empty grade column to fill in."""
        refuse_on_spark(export_unjudged=self.rows.kept is None)
        if not ((details := self.details()) and details.has_truth):
            raise InputError(
                "This needs the truth and run. Only a fresh result of rg.evaluate has them."
            )
        return details.unjudged()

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

    def interval(self, metric: str) -> tuple[float, float]:
        """A mean's 95% interval."""
        return self.overall.interval(self._name(metric))

    def _name(self, metric: str) -> str:
        if (name := self._key(metric)) not in self.overall.estimates:
            raise KeyError(f"{metric!r} is not in this result, which has: {', '.join(self)}")
        return name

    def content(self) -> dict[str, Any]:
        segments = [{"by": s.by, "value": s.value} | s.content() for s in self.segments]
        audit = {"audit": self.audit.content()} if self.audit else {}
        model = {MODEL_TRUTH: self._sides()} if MODEL_TRUTH in self.method else {}
        return self.overall.content() | {"segments": segments} | model | audit

    def _sides(self) -> list[sides.Row]:
        scopes = [(self.overall, None, None), *((s, s.by, s.label) for s in self.segments)]
        return sides.rows(
            ({"metric": name, "by": by, "segment": label}, each)
            for means, by, label in scopes
            for name, each in means.estimates.items()
        )

    def blocks(self) -> list[Block]:
        header = ["metric", "mean", "95% interval", "queries"]
        blocks: list[Block] = [
            *map(str, raised_alarms(self.findings)),
            Grid(header, self.overall.rows()),
        ]
        if MODEL_TRUTH in self.method and (listed := self._sides()):
            blocks.append(sides.grid(listed, ["metric"], ".4f", "People alone and the model alone"))
        for by in dict.fromkeys(segment.by for segment in self.segments):
            rows = [[s.label, *row] for s in self.segments if s.by == by for row in s.rows()]
            blocks.append(Grid([by, *header], rows))
        return blocks + (self.audit.blocks() if self.audit else [])

    def method_line(self) -> str:
        return brief_method(self.method)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_details", "per_query")}

    def __getitem__(self, metric: str) -> float:
        return float(super().__getitem__(metric))

    def _entries(self) -> Mapping[str, float]:
        return self.metrics

    def _key(self, key: str) -> str:
        """Our spelling of one metric. A key that names several, such as "ndcg@5,10", has none."""
        try:
            named = () if key in self.overall.estimates else parse_metrics(key)
        except InputError:
            return key
        return named[0].name if len(named) == 1 else key

    def _tables(self) -> dict[str, Any]:
        def rows(means: Means, **segment: str) -> list[dict[str, Any]]:
            return [
                {**segment, "metric": name, "mean": each.mean, "interval": means.interval(name)}
                | {"queries": each.count}
                for name, each in means.estimates.items()
            ]

        segments = [row for s in self.segments for row in rows(s, by=s.by, segment=s.label)]
        return {
            "means": rows(self.overall),
            "segments": segments,
            "per_query": lambda: self.per_query,
        } | ({MODEL_TRUTH: self._sides} if MODEL_TRUTH in self.method else {})

    def _chart(self) -> Chart:
        points = [Point(name, self[name], self.interval(name)) for name in self] + [
            Point(f"{name}, {s.by} {s.label}", s.estimates[name].mean, s.interval(name))
            for s in self.segments
            for name in [*s.estimates][:1]
        ]
        return Chart("Means, with 95% intervals", points)


def evaluations(evaluator: Evaluator, measured: Sequence[Summarised]) -> dict[str, Evaluation]:
    """Each run's result, from its values under the evaluator's own plan."""
    runs = dict(zip(evaluator.runs, measured, strict=True))
    details = Details(evaluator, {run: rows.kept for run, (_, rows) in runs.items() if rows.kept})
    results = {}
    for run, (summary, rows) in runs.items():
        found, source = evaluator.findings(run, summary), evaluator.runs[run]
        result = Evaluation.of(evaluator.breakdown(summary), found, evaluator.method(), rows)
        result.by_index = evaluator.truth.by_index or source.by_index
        result.run, result.source, result._details = run, source.name, details
        results[run] = result
    return results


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

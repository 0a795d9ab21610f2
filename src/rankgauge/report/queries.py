"""Each query's values in each run, and the order in which a page lists the queries."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, rows_between
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.options import Grouping
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.result import Evaluation
from rankgauge.evaluation.summary import Summary, group_queries
from rankgauge.inputs.keys.grouping import locate
from rankgauge.report import charts
from rankgauge.report.figures import Figures
from rankgauge.scoring.definitions import Metric
from rankgauge.statistics.paired import ROUNDING

DECIMALS = 6  # The page and the histogram round alike, so that a bar and its queries agree.
_BINS = 20


@dataclass(frozen=True)
class Queries:
    """For each metric that is a mean, ``values`` has each run's value in each row of ``table``."""

    table: PerQuery
    runs: Sequence[str]
    values: Mapping[Metric, Sequence[Array]]
    first: Evaluation  # of the first run

    @property
    def metric(self) -> Metric:
        return next(iter(self.values))

    @property
    def weights(self) -> Array | None:
        name = self.first.method.get("weight")
        return self.table.attributes[name].to_numpy().astype(np.float64) if name else None

    @cached_property
    def edges(self) -> Array:
        """The histogram's. A few queries can score far above the rest; the last bin has them."""
        known = np.concatenate([own[~np.isnan(own)] for own in self.values[self.metric]])
        top = max(1, math.ceil(np.quantile(known, 0.99))) if len(known) else 1
        return np.linspace(0, top, _BINS + 1).round(DECIMALS)

    def histogram(self, chance: float, bands: Mapping[str, float]) -> charts.Chart:
        def shares(values: Array) -> list[float]:
            known = values[~np.isnan(values)].round(DECIMALS).clip(0, self.edges[-1])
            return [n / max(len(known), 1) for n in np.histogram(known, self.edges)[0].tolist()]

        series = [*map(charts.Series, self.runs, map(shares, self.values[self.metric]))]
        rules = {} if math.isnan(chance) else {"chance": chance}
        edges = self.edges.tolist()
        return charts.histogram(edges, series, self.metric.name, "share of queries", rules, bands)

    def segments(self) -> dict[str, tuple[list[str], Array]]:
        """For each column, its segments' labels in order, and each row's index among them."""
        grouping = Grouping(by=self.first.method.get("by", ()))
        every = Breakdown(Summary.of(grouping, self.table), grouping).segments
        order = {(s.by, s.value): at for at, s in enumerate(self.first.segments)}
        every.sort(key=lambda s: order.get((s.by, s.value), len(order)))
        found = {}
        for by in dict.fromkeys(segment.by for segment in every):
            own, codes = [s for s in every if s.by == by], np.zeros(len(self.table.queries), int)
            _, rows, starts = group_queries(self.table, by)
            for code, segment in enumerate(own):
                codes[rows[rows_between(starts[segment.groups], starts[segment.groups + 1])]] = code
            found[by] = [segment.label for segment in own], codes
        if tiers := [s for s in self.first.segments if s.by == "frequency"]:
            # Tiers are cut on all queries, of which the table may hold a sample.
            frequency = self.table.attributes["frequency"].to_numpy()
            codes = np.argmax([np.isin(frequency, tier.keys) for tier in tiers], axis=0)
            found["frequency"] = [tier.label for tier in tiers], codes
        return found

    def by_interest(self, figures: Figures | None) -> Array:
        """The rows that count: the largest changes first, or for one run the most to gain."""
        first, *others = self.values[self.metric]
        if others:
            keys = [np.max([np.abs(own - first) for own in others], axis=0)]
        else:
            keys = self._to_gain(first, figures)
        order = np.lexsort([-key for key in reversed(keys)])
        return order[self.table.averaged[order]]

    def _to_gain(self, values: Array, figures: Figures | None) -> list[Array]:
        """What each query could add to the mean, then the gain that it misses, to break ties."""
        weights = 1 if self.weights is None else self.weights
        if figures is None:
            signed = values * self.metric.definition.direction
            return [weights * (np.nanmax(signed, initial=-np.inf) - signed)]
        rows = locate(self.table.queries, figures.shortfall["query"])
        missed = figures.shortfall["gain"].to_numpy()[rows]
        bounded = self.metric.definition.bounded and self.first.method["ideal"] != "shared"
        return [weights * (missed > ROUNDING) * (1 - values if bounded else missed), missed]

    def ids(self, rows: Array) -> pl.Series:
        return self.table.queries.gather(rows).cast(pl.String)

"""Weights and segments: how the sums of a summary become means."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from rankgauge.base.display import brief, counted, natural
from rankgauge.base.errors import InputError
from rankgauge.base.options import respelled
from rankgauge.base.ragged import Array, starts_of
from rankgauge.base.results import Finding
from rankgauge.evaluation.options import TIERS, Grouping
from rankgauge.evaluation.summary import Summary, refuse_many_segments
from rankgauge.evaluation.sums import pooled
from rankgauge.scoring.definitions import Metric
from rankgauge.statistics.means import Estimate, pool


@dataclass(frozen=True)
class Segment:
    """The queries whose column ``by`` has ``value`` (``None``: no value)."""

    by: str
    value: Any
    groups: Array  # their rows among the summary's groups of that column
    queries: int
    keys: Array  # the column's values in it, of which a tier of frequency has many

    @property
    def label(self) -> str:
        return segment_label(self.value)


def segment_label(value: Any) -> str:
    return "(none)" if value is None else brief(value)


class Breakdown:
    """Estimates each column of a summary, such as a metric or a difference between runs.

    ``grouping.weight`` names the weight column or is ``None``, as ``Attributes`` leaves it.
    """

    def __init__(self, summary: Summary, grouping: Grouping, catalogue_size: int = 0) -> None:
        self.summary, self.grouping, self.catalogue_size = summary, grouping, catalogue_size
        self.findings: list[Finding] = []
        if grouping.weight:
            self._require(grouping.weight, summary.weighted)
            message = f"Means are weighted by the column {grouping.weight!r}; counts are not."
            self.findings.append(Finding("weighted", message))
        columns = [
            by for by, own in summary.by.items() if by in grouping.by or len({*own.keys}) > 1
        ]
        self.segments = [segment for by in columns for segment in self._split(by)]
        self.shares = self._fixed_shares(grouping, columns)

    def means(self) -> dict[Any, float]:
        return {key: self.estimate(key).mean for key in self.summary.overall.sums}

    def estimate(self, key: Any, segment: Segment | None = None) -> Estimate:
        """A column's mean in a segment, or overall, where fixed shares may pool the segments."""
        groups = self.summary.by[segment.by] if segment else self.summary.overall
        exposure = groups.exposure.get(key)
        if self.shares and not (segment or exposure):
            parts = [self.estimate(key, each) for each in self.segments[: len(self.shares)]]
            return pool(parts, list(self.shares.values()))
        found = pooled(groups.sums[key][segment.groups] if segment else groups.sums[key])
        if not (exposure and found.count):
            return found
        formula = (key if isinstance(key, Metric) else key.metric).definition.over_all
        shown = (exposure.take(segment.groups) if segment else exposure).shown(self.catalogue_size)
        return Estimate(formula(shown) if formula else math.nan, math.nan, found.count, 0)

    def _require(self, name: str, any_positive: bool) -> None:
        """Every counted query must have a number from 0 up in this column."""
        if lacking := self.summary.lacking.get(name):
            value = "missing" if np.isnan(lacking.value) else brief(float(lacking.value))
            raise InputError(
                f"The {name} of query {lacking.example!r} is {value} "
                f"({counted(lacking.queries, 'such query')}). Give each a number, 0 or more."
            )
        if self.summary.queries and not any_positive:
            raise InputError(f"Every query's {name} is 0. Give at least one a value above 0.")

    def _split(self, by: str) -> list[Segment]:
        groups = self.summary.by[by]
        keys, codes = np.unique(groups.keys, return_inverse=True)
        if by == "frequency":
            self._require(by, bool(keys.any()))
            codes, values = tiers(keys * np.bincount(codes, groups.sizes))[codes], list[Any](TIERS)
        else:
            refuse_many_segments(by, len(keys))
            values = [*map(_segment_value, keys.tolist())]
        order = codes.argsort(kind="stable")
        spans = pairwise(starts_of(np.bincount(codes, minlength=len(values))))
        found = [
            Segment(by, value, own, int(groups.sizes[own].sum()), groups.keys[own])
            for value, (low, high) in zip(values, spans, strict=True)
            if len(own := order[low:high])
        ]
        if lacking := self.summary.lacking.get(by):
            queries = counted(lacking.queries, "query")
            message = f"No {by} is given for {queries} (such as {lacking.example!r})."
            self.findings.append(Finding("no_segment", message))
        given = TIERS if by == "frequency" else (self.grouping.orders or {}).get(by, ())
        rank = {value: at for at, value in enumerate(given)}
        return sorted(found, key=lambda s: (rank.get(s.value, len(rank)), natural(s.value)))

    def _fixed_shares(self, grouping: Grouping, columns: list[str]) -> Mapping[str, float] | None:
        given = grouping.segment_weights
        if given is None and grouping.cutoffs is None:
            if "k" in columns and "k" not in grouping.by:
                message = "Cutoffs differ, so the overall mean moves with the mix of queries. "
                self.findings.append(
                    Finding("mixed_cutoffs", message + "segment_weights fixes it.")
                )
            return None
        if not columns:
            raise InputError("segment_weights needs segments. Name their column with --by.")
        present = [brief(segment.value) for segment in self.segments if segment.by == columns[0]]
        given = respelled(given or dict.fromkeys(grouping.cutoffs or (), 1.0), present)
        if lacking := [value for value in present if value not in given]:
            raise InputError(
                f"segment_weights has no share for {columns[0]} {lacking[0]!r}. "
                f"Give one for each of: {', '.join(present[:20])}."
            )
        if absent := [value for value in given if value not in present and given[value]]:
            message = (
                f"No query has {columns[0]} {', '.join(absent)}; the other shares were rescaled."
            )
            self.findings.append(Finding("empty_segments", message))
        if not (whole := sum(given[value] for value in present)):
            raise InputError("Every segment's share is 0. Give at least one a share above 0.")
        shares = {value: given[value] / whole for value in present}
        listed = ", ".join(f"{value} {shares[value]:.1%}" for value in present[:10])
        message = (
            f"Every metric's overall mean is weighted by fixed shares of {columns[0]}, whatever "
            f"the mix of queries: {listed}{' and more' * (len(present) > 10)}. "
            "segment_weights sets them."
        )
        self.findings.append(Finding("fixed_shares", message))
        return shares


def tiers(traffic: Array) -> Array:
    """From the traffic of each distinct frequency, ascending: its third of the whole, 0 to 2."""
    busier = traffic.sum() - np.cumsum(traffic)
    return np.asarray((3 * busier >= traffic.sum()).astype(int) + (3 * busier >= 2 * traffic.sum()))


def _segment_value(key: str | float) -> Any:
    if isinstance(key, str):
        return key or None
    return None if math.isnan(key) else int(key) if key % 1 == 0 else key

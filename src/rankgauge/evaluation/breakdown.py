"""Weights and segments: how per-query values become means."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import brief, counted
from rankgauge.base.errors import InputError
from rankgauge.base.options import respelled
from rankgauge.base.ragged import Array, starts_of
from rankgauge.base.results import Finding
from rankgauge.evaluation.options import TIERS, Grouping
from rankgauge.evaluation.tally import Tally
from rankgauge.inputs.keys.grouping import encode
from rankgauge.statistics.means import Estimate, pool

MOST_SEGMENTS = 10_000


@dataclass(frozen=True)
class Segment:
    """The queries, as rows of the tally, whose column ``by`` has ``value`` (``None``: no value)."""

    by: str
    value: Any
    rows: Array


class Breakdown:
    """Averages any per-query values of a tally, such as a metric or a difference between runs.

    ``grouping.weight`` names the weight column or is ``None``, as ``Facts`` leaves it.
    """

    def __init__(self, tally: Tally, grouping: Grouping) -> None:
        self.findings: list[Finding] = []
        self._tally, self._counted = tally, np.flatnonzero(tally.counted)
        self.weights = self._numbers(grouping.weight) if grouping.weight else None
        if grouping.weight:
            message = f"Means are weighted by the column {grouping.weight!r}; counts are not."
            self.findings.append(Finding("weighted", message))
        columns = list(grouping.by)
        if "k" in tally.facts and not grouping.cutoffs and "k" not in columns:
            columns += ["k"] * (len(np.unique(self._numbers("k")[self._counted])) > 1)
        self.segments = [segment for by in columns for segment in self._split(by)]
        self.shares = self._fixed_shares(grouping, columns)

    def overall(self, values: Array) -> Estimate:
        """The mean over all queries: pooled with the fixed shares, where there are any."""
        if self.shares is None:
            return self._tally.estimate(values, self.weights)
        pooled = self.segments[: len(self.shares)]
        return pool([self.within(s, values) for s in pooled], list(self.shares.values()))

    def within(self, segment: Segment, values: Array) -> Estimate:
        weights = None if self.weights is None else self.weights[segment.rows]
        return self._tally.estimate(values[segment.rows], weights)

    def _numbers(self, name: str) -> Array:
        """A column that every counted query must have, with values from 0 up."""
        numbers = self._tally.facts[name].to_numpy().astype(np.float64, copy=False)
        used = numbers[self._counted]
        if not (fine := used >= 0).all():
            row, lacking = int(self._counted[fine.argmin()]), self._tally.size(self._counted[~fine])
            value = "missing" if np.isnan(numbers[row]) else brief(numbers[row])
            raise InputError(
                f"The {name} of query {self._tally.queries[row]!r} is {value} "
                f"({counted(lacking, 'such query')}). Give each a number, 0 or more."
            )
        if len(used) and not used.any():
            raise InputError(f"Every query's {name} is 0. Give at least one a value above 0.")
        return numbers

    def _split(self, by: str) -> Iterator[Segment]:
        codes, values = self._tiers() if by == "frequency" else self._codes(by)
        if len(values) > MOST_SEGMENTS:
            raise InputError(
                f"Column {by!r} has {len(values):,} values, and the limit is {MOST_SEGMENTS:,} "
                "segments. Group its values first, or use the per-query table."
            )
        codes = codes.astype(np.uint16)[self._counted]
        rows = self._counted[np.argsort(codes, kind="stable")]
        spans = pairwise(starts_of(np.bincount(codes, minlength=len(values))))
        found = [
            Segment(by, v, rows[low:high]) for v, (low, high) in zip(values, spans, strict=True)
        ]
        if lacking := [
            segment.rows for segment in found if segment.value is None and len(segment.rows)
        ]:
            example = self._tally.queries.gather(lacking[0]).min()
            queries = counted(self._tally.size(lacking[0]), "query")
            message = f"No {by} is given for {queries} (such as {example!r})."
            self.findings.append(Finding("no_segment", message))
        if by != "frequency":
            found.sort(key=lambda segment: _natural(segment.value))
        return (segment for segment in found if len(segment.rows))

    def _codes(self, by: str) -> tuple[Array, list[Any]]:
        column = self._tally.facts[by]
        if column.dtype != pl.String:
            numbers, codes = np.unique(column.to_numpy(), return_inverse=True)
            return codes, [
                None if n != n else int(n) if n % 1 == 0 else n for n in numbers.tolist()
            ]
        codes, distinct = encode(column.fill_null("") if column.has_nulls() else column)
        return codes, [value or None for value in distinct]

    def _tiers(self) -> tuple[Array, list[Any]]:
        """Thirds of the traffic, most frequent queries first; equal frequencies stay together."""
        frequency = self._numbers("frequency")
        levels, counts = self._tally.levels(frequency, self._counted)
        traffic = levels * counts
        busier = traffic.sum() - np.cumsum(traffic)
        floors = [
            levels[3 * busier < thirds * traffic.sum()].min(initial=np.inf) for thirds in (1, 2)
        ]
        return (frequency < floors[0]).astype(np.uint16) + (frequency < floors[1]), list(TIERS)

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


def _natural(value: Any) -> tuple[int, float, str]:
    """Sorts numbers by size, then text, then the missing value."""
    text = str(value)
    return (0, int(text), text) if text.isdecimal() else (1 + (value is None), 0, text)

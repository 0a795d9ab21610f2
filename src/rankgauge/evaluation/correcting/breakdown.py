"""Lines up people's and the model's values, and estimates people's means on all queries."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, rows_between
from rankgauge.evaluation.attributes import column_at
from rankgauge.evaluation.breakdown import Breakdown, Segment
from rankgauge.evaluation.comparing.pairs import Column, Kind
from rankgauge.evaluation.correcting import doubts
from rankgauge.evaluation.options import Grouping
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.summary import Summary, group_queries
from rankgauge.inputs.keys.grouping import alike, locate
from rankgauge.scoring.measured import Measured
from rankgauge.statistics.means import Estimate
from rankgauge.statistics.paired import ROUNDING
from rankgauge.statistics.prediction import Corrected, corrected, pool_corrected

_MOST_TRAITS = 50  # segments whose shares of the sample are checked


@dataclass(frozen=True)
class BothSides(Summary):
    """The summary of people's table, with its rows, and the model's of the same columns."""

    people: PerQuery
    model: PerQuery
    of_model: Summary


class CorrectedBreakdown(Breakdown):
    """Segments and weights are those of all queries. Counts of wins and losses are people's."""

    def __init__(
        self, both: BothSides, sampled: pl.Series, grouping: Grouping, catalogue: int, runs: int
    ) -> None:
        people, model = both.people, both.model
        further = model.queries.filter(locate(model.queries, people.queries) < 0)
        queries = pl.concat(alike(people.queries, further))
        people, model = _aligned(people, queries), _aligned(model, queries)
        self._people, self._sampled = people.values, locate(queries, sampled) >= 0
        self._model = {key: values for key, values in model.values.items() if _is_graded(key)}
        # This table only tells which queries count. One that people skip is still in their sample.
        counted = {key: np.where(self._sampled, 0.0, own) for key, own in self._model.items()}
        attributes = {
            name: own.zip_with(own.is_not_null(), model.attributes[name].cast(own.dtype))
            if own.null_count() < len(own)
            else model.attributes[name]
            for name, own in people.attributes.items()
        }
        measured = replace(people.measured, values=people.values | counted)
        table = PerQuery(queries, measured, attributes)
        super().__init__(Summary.of(grouping, table), grouping, catalogue)
        self._groups = {by: group_queries(table, by) for by in self.summary.by}
        name = grouping.weight
        self._weights = attributes[name].to_numpy().astype(np.float64) if name else None
        self._found: dict[tuple[Any, ...], Corrected] = {}
        for key in [*self._model][:1]:
            strata = [*map(self._rows, self.segments[: len(self.shares or ())])]
            traits = dict(self._traits(key, table))
            self.findings += doubts.not_random(traits, self._sampled, strata, runs)
            if not (isinstance(key, Column) or self._sampled.all()):
                self.findings += doubts.copied(people.values[key], model.values[key])
            scopes = {f"{s.by} {s.label}": self._corrected(key, s) for s in self.segments}
            self.findings += doubts.sample_size(self._corrected(key, None), scopes)

    def estimate(self, key: Any, segment: Segment | None = None) -> Estimate:
        if key in self._model:
            return self._corrected(key, segment)
        return super().estimate(key, segment)

    def _corrected(self, key: Any, segment: Segment | None) -> Corrected:
        if self.shares and not segment:
            parts = [self._corrected(key, each) for each in self.segments[: len(self.shares)]]
            return pool_corrected(parts, [*self.shares.values()])
        scope = (key, segment.by, segment.value) if segment else (key,)
        if scope not in self._found:
            rows = self._rows(segment) if segment else slice(None)
            sides = self._people[key][rows], self._model[key][rows], self._sampled[rows]
            weights = None if self._weights is None else self._weights[rows]
            if isinstance(key, Column) and key.kind is Kind.DIFFERENCE:
                self._found[scope] = corrected(*sides, weights, *self._known(key, segment))
            else:
                self._found[scope] = corrected(*sides, weights)
        return self._found[scope]

    def _known(self, key: Column, segment: Segment | None) -> tuple[bool, tuple[float, float]]:
        """What the two runs' own values say of their difference.

        That no query moved is believed only of a model that tells queries apart. And the
        baseline's mean plus the difference cannot lie beyond every value.
        """
        rows = self._rows(segment) if segment else slice(None)
        values = [c for c in self._model if c.kind is Kind.VALUE and c.metric == key.metric]
        old = next(c for c in values if key.against in (None, c.run))
        new = Column(Kind.VALUE, key.metric, key.run)
        graded = pl.Series(self._model[new][rows]).drop_nans().to_numpy()
        both = np.concatenate([side[c] for side in (self._people, self._model) for c in (old, new)])
        start = self._corrected(old, segment).mean
        limits = np.fmin.reduce(both) - start, np.fmax.reduce(both) - start
        return bool(len(graded) and np.ptp(graded) > ROUNDING), limits

    def _rows(self, segment: Segment) -> Array:
        _, rows, starts = self._groups[segment.by]
        return rows[rows_between(starts[segment.groups], starts[segment.groups + 1])]

    def _traits(self, key: Any, table: PerQuery) -> Iterator[tuple[str, Array]]:
        """What is known of every query, and in which a random sample is like the rest."""
        if isinstance(key, Column):
            for (kind, metric, run, against), values in self._model.items():
                if kind is Kind.DIFFERENCE and metric == key.metric and not against:
                    yield f"the model's change in {metric.name} for {run}", values
                    yield f"how far {run} moves {metric.name}", np.abs(values)
            return
        yield f"the model's {key.name}", self._model[key]
        counted = np.where(table.measured.counted, 0.0, np.nan)
        for name in {self.grouping.weight, "frequency"} & table.attributes.keys():
            yield str(name), table.attributes[str(name)].to_numpy() + counted
        for segment in self.segments[:_MOST_TRAITS]:
            member = counted.copy()
            member[self._rows(segment)] = 1
            yield f"the share of {segment.by} {segment.label}", member


def _aligned(table: PerQuery, queries: pl.Series) -> PerQuery:
    """A row for each of these queries, which is empty if the table lacks it."""
    rows = locate(queries, table.queries)
    values = {key: np.append(own, np.nan)[rows] for key, own in table.values.items()}
    exposure = {key: own.take(rows) for key, own in table.exposure.items()}
    attributes = {name: column_at(own, rows) for name, own in table.attributes.items()}
    return PerQuery(queries, Measured(len(rows), values, exposure=exposure), attributes)


def _is_graded(key: Any) -> bool:
    if isinstance(key, Column):
        return key.kind not in (Kind.WIN, Kind.LOSS, Kind.JUDGED) and _is_graded(key.metric)
    return bool(key.definition.needs_truth)

"""Gives each request its built-in sums. Requests that were acted on alike are scored once."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import unknown
from rankgauge.base.ragged import Array
from rankgauge.experiments.design import Design
from rankgauge.experiments.sums import score
from rankgauge.inputs.logs.actions import ActionGrades
from rankgauge.inputs.logs.schema import STANDARD_ACTIONS, usual_name
from rankgauge.monitor.requests import Batch
from rankgauge.monitor.samples import RowError

_FEW = 20  # clicks, past which searching the ranking for each would take quadratic time
_MOST_KEPT = 20_000  # scored patterns
_UNSHOWN = -1


class Measurer:
    """A request's pattern is a set of (index in the ranking, action).

    For the usual request, with a few clicks on items that were shown, it is a tuple of indices.
    """

    def __init__(self, design: Design) -> None:
        self._design, self.k = design, design.k
        grades = {usual_name(name): grade for name, grade in design.grades.items()}
        self.grading = ActionGrades.of(dict.fromkeys(STANDARD_ACTIONS, 0.0) | grades)
        self._scored: dict[Hashable, tuple[float, ...]] = {}

    def measure(self, batch: Batch, cutoffs: Array) -> tuple[Array, Array]:
        """A row of ``BUILT_IN`` sums for each request, and whether it acts on an unshown item."""
        patterns = self._patterns(batch)
        keys: list[Any] = patterns
        if self._design.cutoffs:
            keys = list(zip(cutoffs.tolist(), patterns, strict=True))
        example = dict(zip(keys, range(len(keys)), strict=True))
        scored = self._scored
        if new := [key for key in example if key not in scored]:
            rows = [example[key] for key in new]
            found = self._score([patterns[row] for row in rows], cutoffs[rows])
            scored.update(zip(new, map(tuple, found.tolist()), strict=True))
        table = np.empty((len(keys), 5))
        table[list(example.values())] = [scored[key] for key in example]
        table = table[list(map(example.__getitem__, keys))]
        if len(scored) > _MOST_KEPT:
            self._scored = {}
        return table[:, :4], table[:, 4] > 0

    def _patterns(self, batch: Batch) -> list[Any]:
        rankings, clicks = batch.column("ranking"), batch.column("clicks")
        plain = not self.grading.shown and "actions" not in batch.details
        if plain and max(map(len, filter(None, clicks)), default=0) <= _FEW:
            with suppress(ValueError, AttributeError):
                pairs = zip(rankings, clicks, strict=True)
                return [tuple(map(shown.index, own)) if own else () for shown, own in pairs]
        columns = range(len(batch)), rankings, clicks, batch.column("actions")
        return list(map(self._pattern, *columns))

    def _pattern(self, row: int, ranking: Any, clicks: Any, actions: Any) -> Hashable:
        if not (clicks or actions or self.grading.shown):
            return ()
        ranking = ranking or []
        index = dict(zip(reversed(ranking), range(len(ranking) - 1, -1, -1), strict=True))
        pattern = {(index.get(item, _UNSHOWN), "click") for item in clicks or ()}
        for action, items in actions.items() if actions else ():
            if action not in self.grading.actions:
                error = unknown("action", action, self.grading.actions)
                raise RowError(f"{error} Or give it a grade.", row)
            pattern.update((index.get(item, _UNSHOWN), action) for item in items)
        if self.grading.shown:
            pattern.update((at, "impression") for at in index.values())
        return frozenset(pattern)

    def _score(self, patterns: list[Any], cutoffs: Array) -> Array:
        """Columns for requests, nDCG, reward, a click, and an action on an unshown item."""
        events = [
            (page, *((event, "click") if type(event) is int else event))
            for page, pattern in enumerate(patterns)
            for event in pattern
        ]
        schema = {"page": pl.Int64, "index": pl.Int64, "action": pl.String}
        frame = pl.DataFrame(events, schema, orient="row")
        table = np.zeros((len(patterns), 5))
        table[:, 0] = 1
        table[frame.filter(index=_UNSHOWN)["page"].to_numpy(), 4] = 1
        frame = frame.filter(pl.col("index") != _UNSHOWN)
        table[frame.filter(action="click")["page"].to_numpy(), 3] = 1
        # Prefixes keep the keys apart from actions that have the same names.
        keys = [pl.col(name).alias(f"#{name}") for name in ("page", "index")]
        flags = {name: (pl.col("action") == name).any() for name in self.grading.actions}
        items = frame.group_by(keys).agg(**flags).sort("#page", "#index")
        pages, indices, grades = items.select(
            "#page", "#index", self.grading.strongest(flags).alias("grade")
        )
        given = cutoffs if self._design.cutoffs else None
        arrays = pages.to_numpy(), indices.to_numpy() + 1, grades.to_numpy()
        table[:, 1], table[:, 2] = score(len(patterns), *arrays, given, self._design)
        return table

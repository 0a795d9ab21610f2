"""Gives each request its built-in sums. Requests that were acted on alike are scored once."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.ragged import Array
from rankgauge.experiments.design import Design
from rankgauge.experiments.sums import score
from rankgauge.inputs.logs.actions import ActionGrades
from rankgauge.inputs.logs.events import REFUND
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
        self._rows: dict[Hashable, int] = {}  # each scored pattern's row in the table
        self._table = np.zeros((0, 5))
        self._grade = lru_cache(maxsize=1024)(self._strongest)

    def measure(self, batch: Batch, cutoffs: Array) -> tuple[Array, Array]:
        """A row of ``BUILT_IN`` sums for each request, and whether it acts on an unshown item."""
        patterns = self._patterns(batch)
        keys: list[Any] = patterns
        if self._design.cutoffs:
            keys = list(zip(cutoffs.tolist(), patterns, strict=True))
        if len(self._rows) > _MOST_KEPT:
            self._rows, self._table = {}, self._table[:0]
        rows = np.fromiter(map(self._rows.get, keys, repeat(-1)), np.intp, len(keys))
        if unseen := np.flatnonzero(rows < 0).tolist():
            new = {keys[row]: row for row in unseen}
            found = self._score([patterns[row] for row in new.values()], cutoffs[[*new.values()]])
            first, self._table = len(self._table), np.concatenate([self._table, found])
            self._rows.update(zip(new, range(first, len(self._table)), strict=True))
            rows[unseen] = [self._rows[keys[row]] for row in unseen]
        table = self._table.take(rows, axis=0)
        return table[:, :4], table[:, 4] > 0

    def check_gains(self, batch: Batch) -> None:
        """Refuse an action that a gain map lacks now, since its item may only be shown later."""
        if not isinstance(self._design.experiment.gain, Mapping):
            return
        rows: dict[str, int] = {}  # each action's first
        for row in np.flatnonzero(batch.records["unshown"]).tolist():
            request = batch[row]
            for action in ["click"] * bool(request.clicks) + [*(request.actions or ())]:
                rows.setdefault(action, row)
        for action, row in rows.items():
            try:
                self._score([{(0, action)}], np.array([self.k]))
            except InputError as error:
                raise RowError(str(error), row) from None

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
                hint = "Or give it a grade."
                if re.search(REFUND, action):
                    hint = "Send a refund as a negative amount, with no ranking and no action."
                raise RowError(f"{error} {hint}", row)
            pattern.update((index.get(item, _UNSHOWN), action) for item in items)
        if self.grading.shown:
            pattern.update((at, "impression") for at in index.values())
        return frozenset(pattern)

    def _score(self, patterns: list[Any], cutoffs: Array) -> Array:
        """Columns for requests, nDCG, reward, a click, and an action on an unshown item."""
        table = np.zeros((len(patterns), 5))
        table[:, 0] = 1
        items: dict[tuple[int, int], set[str]] = {}
        for page, pattern in enumerate(patterns):
            for index, action in ((own, "click") if type(own) is int else own for own in pattern):
                if index == _UNSHOWN:
                    table[page, 4] = 1
                else:
                    table[page, 3] = table[page, 3] or action == "click"
                    items.setdefault((page, index), set()).add(action)
        order = sorted(items)
        pages, indices = np.array(order, np.int64).reshape(-1, 2).T
        grades = np.array([self._grade(frozenset(items[item])) for item in order])
        given = cutoffs if self._design.cutoffs else None
        table[:, 1:3] = np.transpose(
            score(len(table), pages, indices + 1, grades, given, self._design)
        )
        return table

    def _strongest(self, actions: frozenset[str]) -> float:
        flags = pl.DataFrame({name: [name in actions] for name in self.grading.actions})
        return float(flags.select(self.grading.strongest(flags.columns)).item())

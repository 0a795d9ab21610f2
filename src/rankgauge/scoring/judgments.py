"""The truth, prepared once for any number of runs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import CHUNK_ROWS, Array, chunks, owners, owners_of, starts_of
from rankgauge.base.threads import in_threads
from rankgauge.inputs.keys.grouping import alike
from rankgauge.inputs.keys.matching import repeats_within
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.checks import Check
from rankgauge.scoring.options import LARGEST_GRADE
from rankgauge.scoring.ranking import Remembering
from rankgauge.scoring.subtopics import Subtopics

REPEATED_JUDGMENTS = Check(
    "repeated_judgments",
    lambda plan: (
        "Duplicate judgments; "
        + (
            f"combined by {rule}"
            if (rule := plan.options.combine)
            else "the equal copies were merged"
        )
    ),
)


@dataclass(frozen=True)
class Judgments(Remembering):
    """Query ``q`` owns the distinct items ``starts[q]:starts[q + 1]`` and their grades."""

    source: Lists
    starts: Array
    _items: pl.Series | None  # None while they are the source's own, which may be unconverted
    grades: Array
    highest: float
    repeated: Array  # the queries that had a judgment more than once
    subtopics: Subtopics | None = None

    @property
    def queries(self) -> pl.Series:
        return self.source.queries

    @property
    def items(self) -> pl.Series:
        return self.once("items", self.source.grouped_items) if self._items is None else self._items

    def keys_of(self, queries: Array, rows: slice | Array, key_type: type) -> Iterable[Any] | None:
        """The items of some queries, which own ``rows``, as dict keys of this type if they fit."""
        own = self.source.dicts if self._items is None else None
        if own and (keys := own.keys_of(queries, key_type)) is not None:
            return keys
        items = self.items[rows]
        if key_type is str:
            return items.cast(pl.String).to_list()
        return items.to_list() if items.dtype == pl.Int64 else None

    def regraded(self, grades: Array) -> "Judgments":
        return replace(self, grades=grades)

    def keep(self, kept: Array) -> "Judgments":
        """Only the judgments that a mask picks. Every query stays."""
        starts = starts_of(kept)[self.starts]
        return replace(
            self, starts=starts, _items=self.items.filter(kept), grades=self.grades[kept]
        )

    def adding(self, queries: Array, items: pl.Series, grades: Array) -> tuple["Judgments", Array]:
        """With further judgments for the queries with these indices; and which rows are the new."""
        owner = np.concatenate([owners(self.starts), queries])
        order = np.argsort(owner, kind="stable")
        joined = replace(
            self,
            starts=starts_of(np.bincount(owner, minlength=len(self.queries))),
            _items=pl.concat(alike(self.items, items)).gather(order),
            grades=np.concatenate([self.grades, grades])[order],
        )
        return joined, order >= len(self.grades)

    @classmethod
    def prepare(cls, truth: Lists, combine: str | None = None, n_jobs: int = -1) -> "Judgments":
        starts = truth.starts
        grades = np.ones(starts[-1]) if truth.values is None else truth.values
        by_subtopic = truth.frame is not None and "subtopic" in truth.frame.columns
        if (highest := float(grades.max(initial=0))) > LARGEST_GRADE:
            raise InputError(
                f"{truth.where(int(grades.argmax()))}: the grade {highest:g} is above the limit "
                f"of {LARGEST_GRADE:g}. Rescale the grades."
            )
        if truth.distinct:
            return cls(truth, starts, None, grades, highest, np.empty(0, np.int64))
        items = truth.grouped_items()

        def repeats(span: slice) -> Array:
            low, high = starts[span.start], starts[span.stop]
            own = starts[span.start : span.stop + 1] - low
            return np.asarray(repeats_within(items[low:high], own) + low)

        spans = chunks(starts, CHUNK_ROWS // 4)
        copies, firsts = np.concatenate(in_threads(repeats, spans, n_jobs)).T
        repeated = np.unique(owners_of(starts, copies)) if len(copies) else copies
        if by_subtopic:  # An item has a row for each subtopic; its grade is its best.
            combine, repeated = combine or "max", repeated[:0]
        if len(copies):
            kept = np.ones(len(grades), bool)
            kept[copies] = False
            grades = _combined(truth, grades, copies, firsts, combine)[kept]
            starts, items = starts_of(kept)[starts], items.filter(kept)
            highest = float(grades.max(initial=0))
        return cls(truth, starts, items, grades, highest, repeated)


def _combined(truth: Lists, grades: Array, copies: Array, firsts: Array, rule: str | None) -> Array:
    """The grades, with each first copy's settled by ``rule``."""
    if not (differs := grades[copies] != grades[firsts]).any():
        return grades
    if rule is None:
        copy, first = int(copies[differs][0]), int(firsts[differs][0])
        raise InputError(
            f"{truth.where(copy)}: judged twice, as {grades[first]:g} and as {grades[copy]:g}. "
            "Remove one, or give a rule: --combine max, mean or last (combine= in Python)."
        )
    settled = grades.astype(np.float64)
    if rule == "mean":
        extra = np.bincount(firsts, grades[copies], len(grades))
        return np.asarray((settled + extra) / (1 + np.bincount(firsts, minlength=len(grades))))
    if rule == "max":
        np.maximum.at(settled, firsts, grades[copies])
    else:
        last = np.arange(len(grades))
        np.maximum.at(last, firsts, copies)
        settled = settled[last]
    return settled

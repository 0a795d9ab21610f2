"""The truth, prepared once for any number of runs."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array, in_threads
from rankgauge.base.ragged import CHUNK_ROWS, chunks, owners, owners_of, starts_of
from rankgauge.inputs.grouping import alike
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.matching import repeats_within
from rankgauge.scoring.options import LARGEST_GRADE


@dataclass(frozen=True)
class Judgments:
    """Query ``q`` owns the distinct items ``starts[q]:starts[q + 1]`` and their grades."""

    source: Lists
    starts: Array
    items: pl.Series
    grades: Array
    highest: float
    repeated: Array  # the queries that had a judgment more than once

    @property
    def queries(self) -> pl.Series:
        return self.source.queries

    def regraded(self, grades: Array) -> "Judgments":
        return replace(self, grades=grades)

    def keep(self, kept: Array) -> "Judgments":
        """Only the judgments that a mask picks. Every query stays."""
        starts = starts_of(kept)[self.starts]
        return replace(self, starts=starts, items=self.items.filter(kept), grades=self.grades[kept])

    def adding(self, queries: Array, items: pl.Series, grades: Array) -> tuple["Judgments", Array]:
        """With further judgments for the queries at these places; and which rows are the new."""
        owner = np.concatenate([owners(self.starts), queries])
        order = np.argsort(owner, kind="stable")
        joined = replace(
            self,
            starts=starts_of(np.bincount(owner, minlength=len(self.queries))),
            items=pl.concat(alike(self.items, items)).gather(order),
            grades=np.concatenate([self.grades, grades])[order],
        )
        return joined, order >= len(self.grades)

    @classmethod
    def prepare(cls, truth: Lists, combine: str | None = None, n_jobs: int = -1) -> "Judgments":
        starts, items = truth.starts, truth.grouped_items()
        grades = np.ones(starts[-1]) if truth.values is None else truth.values

        by_subtopic = truth.frame is not None and "subtopic" in truth.frame.columns

        def survey(span: slice) -> tuple[Array, float]:
            low, high = starts[span.start], starts[span.stop]
            repeats = repeats_within(items[low:high], starts[span.start : span.stop + 1] - low)
            return repeats + low, float(grades[low:high].max(initial=0))

        found, highests = zip(
            *in_threads(survey, chunks(starts, CHUNK_ROWS // 4), n_jobs), strict=True
        )
        if (highest := max(highests)) > LARGEST_GRADE:
            raise InputError(
                f"{truth.where(int(grades.argmax()))}: the grade {highest:g} is above the limit "
                f"of {LARGEST_GRADE:g}. Rescale the grades."
            )
        copies, firsts = np.concatenate(found).T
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

"""A block's scores, truth and exclusions on the device, and its judgments in brief."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from rankgauge.base.ragged import Array, starts_of
from rankgauge.engines.gpu.blocks import (
    Block,
    Tensor,
    at_least,
    histogram,
    largest,
    lowered,
)
from rankgauge.engines.gpu.host import to_host
from rankgauge.inputs.arrays.matrices import Cells, Matrices
from rankgauge.scoring import arrays
from rankgauge.scoring.conventions import CONVENTIONS
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranking import Judged


@dataclass(frozen=True)
class _Abridged(Judged):
    """Only the grades that ideal lists need. Counts still cover every judgment."""

    count: Callable[[float], Array]

    def count_at_least(self, lowest: float) -> Array:
        return self.count(float(lowest))


@dataclass(frozen=True)
class Rows:
    data: Matrices
    block: Block
    plan: Plan

    @cached_property
    def absent(self) -> Tensor | None:
        """The cells that hold no item: padding and exclusions."""
        excluded, block = self.data.excluded, self.block
        if excluded is None:
            return block.padding
        if isinstance(excluded, Cells):
            rows, columns, _ = block.locate(excluded)
            mask = block.scatter(len(block.queries), rows, columns, np.ones(len(rows), bool))
        else:
            mask = block.of(excluded)
        return mask if block.padding is None else mask | block.padding

    @cached_property
    def length(self) -> Array:
        if self.data.excluded is None or self.absent is None:
            return self.block.lengths
        return np.asarray(self.block.width - to_host(self.absent.sum(1)))

    @cached_property
    def scores(self) -> Tensor:
        scores, options = self.block.of(self.data.scores), self.plan.options
        if options.order == "random":
            scores = torch.zeros_like(scores)
        elif options.score_bits == 32 and scores.element_size() > 2:
            scores = scores.float()
        return lowered(scores, self.absent)

    @cached_property
    def grades(self) -> Tensor:
        """A dense truth's rows, checked."""
        truth: Tensor = self.data.truth
        grades = self.block.of(truth)
        whole = not grades.is_floating_point()
        if not (whole or arrays.are_grades(to_host(torch.stack(grades.aminmax())))):
            extremes = to_host(torch.stack(grades.aminmax(dim=1), 1))
            for query, pair in zip(self.block.queries, extremes, strict=True):
                if not arrays.are_grades(pair):  # Padding may be to blame, and then this passes.
                    low, high = self.data.starts[query : query + 2]
                    arrays.check_grades(self.data, to_host(truth[low:high]), low)
        return grades

    @cached_property
    def cells(self) -> tuple[Array, Array, Array, Array]:
        """A sparse truth's rows, columns and grades; and which are not excluded."""
        truth: Any = self.data.truth
        rows, columns, grades = self.block.locate(truth)
        if self.absent is None:
            return rows, columns, grades, np.ones(len(rows), bool)
        return rows, columns, grades, ~to_host(self.absent[*map(self.block.send, (rows, columns))])

    @property
    def sparse(self) -> bool:
        return isinstance(self.data.truth, Cells)

    @property
    def needs_every_grade(self) -> bool:
        """Whether more than a dense truth's highest grades can matter."""
        options = self.plan.options
        odd = options.convention and CONVENTIONS[options.convention].odd_grades
        return not self.sparse and bool(odd or not isinstance(options.gain, str))

    @cached_property
    def judged(self) -> Judged:
        count = len(self.block.queries)
        if self.sparse:
            rows, _, grades, kept = self.cells
            starts = starts_of(np.bincount(rows[kept], minlength=count))
            return Judged(grades[kept], starts)
        dense, absent, depth = self.grades, self.absent, self.plan.ideal_depth()
        if self.needs_every_grade:
            rows, levels, copies = histogram(dense, None if absent is None else ~absent)
            copies = np.minimum(copies, depth)
            sizes, grades = np.bincount(rows, copies, count), np.repeat(levels, copies)
        else:
            best = to_host(largest(lowered(dense, absent), depth)[0])
            sizes = np.minimum(self.length, depth)
            grades = best[np.arange(best.shape[1]) < sizes[:, None]]

        @cache
        def counts(lowest: float) -> Array:
            reached = at_least(dense, lowest)
            return np.asarray(to_host((reached if absent is None else reached & ~absent).sum(1)))

        starts = starts_of(sizes.astype(np.int64))
        return _Abridged(grades.astype(np.float64), starts, counts)

    def grades_at(self, columns: Tensor) -> Array:
        if isinstance(self.data.truth, Cells):
            return self.data.truth.at(self.data.starts[self.block.queries, None] + to_host(columns))
        return np.asarray(to_host(self.grades.gather(1, columns)), np.float64)

    def hides_relevant(self) -> Array:
        if self.sparse:
            rows, _, grades, kept = self.cells
            return np.asarray(rows[~kept & (grades > 0)])
        hidden = self.absent & (self.grades > 0)
        if self.block.padding is not None:
            hidden &= ~self.block.padding
        return np.asarray(to_host(hidden.any(1)))

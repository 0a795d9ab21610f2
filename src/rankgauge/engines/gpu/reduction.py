"""Finds each query's leading items and their ties on the device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch

from rankgauge.base.ragged import Array, owners, starts_of
from rankgauge.engines.gpu import host
from rankgauge.engines.gpu.blocks import (
    Tensor,
    blocks,
    histogram,
    largest,
    lowered,
    sortable,
)
from rankgauge.engines.gpu.host import is_dense_tensor, to_host
from rankgauge.engines.gpu.rows import Rows
from rankgauge.inputs.arrays import matrices
from rankgauge.inputs.arrays.matrices import Cells, Matrices
from rankgauge.scoring import arrays
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.gains import gains, relevant
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.ordering import Top, comparable, text_order, top_rows
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranking import Ranking
from rankgauge.scoring.ranking import Rows as RankedRows

SCANNED = 1 << 28  # cells that one step reads on the device
SORTED = 1 << 22  # cells that one step sorts there, or brings here
SPARE = 8  # items taken beyond the depth, so that a short tie across it needs no second look


def measure_on_device(y_true: Any, y_score: Any, group: Any, exclude: Any, plan: Plan) -> Measured:
    data = _read(y_true, y_score, to_host(group), exclude)
    plan = arrays.on_scale(data, plan)
    if isinstance(data.truth, Cells):
        arrays.check_grades(data, data.truth, 0)
    return Measured.beside([_measure(data, own) for own in plan.split()], plan.metrics)


def _measure(data: Matrices, plan: Plan) -> Measured:
    done = [
        pair
        for like in blocks(data.starts, data.scores.device)
        for block in like.split(max(SCANNED // like.width, 1))
        for pair in _Reduction(data, block, plan).measure()
    ]
    order = np.concatenate([queries for queries, _ in done]).argsort(kind="stable")
    return Measured.join([measured for _, measured in done]).take(order)


def _read(y_true: Any, y_score: Any, group: Any, exclude: Any) -> Matrices:
    """As ``read_matrices``, with flat tensors in place of dense arrays."""

    def flat(values: Any) -> Tensor:
        tensor = values if is_dense_tensor(values) else torch.tensor(np.ascontiguousarray(values))
        return sortable(tensor.detach()).flatten()

    def stand_in(values: Any) -> Any:
        """An array that takes no memory and lets the shared code check the shape."""
        return np.broadcast_to(False, values.shape) if is_dense_tensor(values) else to_host(values)

    scores, truth, starts = matrices.arrange(stand_in(y_true), stand_in(y_score), group)
    if matrices.is_sparse(truth):
        truth = matrices.stored_cells(truth, starts)
    else:
        grades = flat(y_true if is_dense_tensor(y_true) else truth)
        truth = _dense_truth(grades, starts, y_score.device)
    if is_dense_tensor(exclude) and exclude.shape == scores.shape:
        exclude = exclude.detach().bool().to(y_score.device).flatten()
    elif exclude is not None:
        exclude = matrices.excluded_cells(to_host(exclude), scores.shape, starts)
    return Matrices(starts, flat(y_score), truth, exclude, scores.ndim == 2)


def _dense_truth(grades: Tensor, starts: Array, device: Any) -> Tensor | Cells:
    """The grades on the device. They stay on the host if it could only hold them rounded."""
    if grades.dtype != torch.float64 or host.has_float64(device):
        return grades.to(device)
    if (narrow := grades.float()).eq(grades).all():
        return narrow.to(device)
    return Cells(starts, np.arange(len(grades)), to_host(grades))


@dataclass(frozen=True)
class _Reduction(Rows):
    def measure(self) -> Iterator[tuple[Array, Measured]]:
        """The block's queries and their values, in smaller steps where much must be sorted."""
        block, rows = self.block, len(self.block.queries)
        if rows > 1 and (steps := self._steps()) > 1:
            for smaller in block.split(max(int(rows / steps), 1)):
                yield from replace(self, block=smaller).measure()
            return
        above = None if self.plan.options.order == "random" else self._count_above
        ranking = Ranking.of(
            RankedRows.graded(*self._top()), self.length, self.judged, count_above=above
        )
        done = self.plan.measure(ranking)
        if self.data.excluded is not None:
            done.flag(arrays.EXCLUDED_RELEVANT, self.hides_relevant())
        yield block.queries, done

    def _count_above(self, floor: float) -> Array:
        return np.asarray(to_host((self.scores > floor).sum(1)))

    def _steps(self) -> float:
        """How many times over the block exceeds what one step may take."""
        rows, width = len(self.block.queries), self.block.width
        depth = width if self.needs_every_grade else self.plan.but(max_rank=None).depth()
        if (steps := rows * min(depth, width) / SORTED) > 1:
            return steps
        best, _, crowded = self.leaders
        if (copied := int(crowded.sum()) * width) <= SORTED or 8 * copied > SCANNED:
            return 8 * copied / SCANNED
        picked = self.block.send(np.flatnonzero(crowded))
        return int((self.scores[picked] == best[picked, -1:]).count_nonzero()) / SORTED

    @cached_property
    def depth(self) -> int:
        return min(self.plan.depth(None, self.judged), self.block.width)

    @cached_property
    def leaders(self) -> tuple[Tensor, Tensor, Array]:
        """Each row's best scores and their columns; and the rows whose last tie runs past those."""
        whole = self.plan.options.ideal == "retrieved"
        best, columns = largest(self.scores, self.block.width if whole else self.depth + SPARE)
        first, floor, last = to_host(best[:, [0, self.depth - 1, -1]]).T
        if np.isnan(first).any():
            row = int(np.isnan(first).argmax())
            column = int(self.scores[row].isnan().nonzero()[0])
            raise arrays.refuse_nan(self.data, self.data.starts[self.block.queries[row]] + column)
        return best, columns, (floor == last) & (best.shape[1] < self.block.width)

    def _top(self) -> tuple[Top, Array]:
        """What ranking the whole rows would give, less the tied items that cannot matter."""
        best, columns, crowded = self.leaders
        floor, id_order = best[:, self.depth - 1, None], self.plan.options.id_order
        columns, order = columns.sort()
        best = best.gather(1, order)
        kept = torch.where(self.block.send(crowded)[:, None], best > floor, best >= floor)
        if self.absent is not None:
            kept &= ~self.absent.gather(1, columns)
        kept = to_host(kept)
        scores, starts = comparable(to_host(best)[kept], 64), starts_of(kept.sum(1))
        top = top_rows(scores, starts, self.depth)
        rows = top.rows
        if id_order:
            ids = text_order(pl.Series(to_host(columns)[kept][rows]), top.size > 1)
            rows = rows[top.order_within_ties(id_order * ids)]
        grades = self.grades_at(columns)[kept][rows]
        if not crowded.any():
            return top, grades
        rows = np.flatnonzero(crowded)
        owner, tied, sizes = self._long_ties(rows, floor)
        ranks, owner = np.diff(top.starts)[rows[owner]], np.append(owners(top.starts), rows[owner])
        order = owner.argsort(kind="stable")
        first, size = (
            np.append(old, new).astype(np.int32)[order]
            for old, new in ((top.first, ranks), (top.size, sizes))
        )
        starts = starts_of(np.bincount(owner, minlength=len(crowded)))
        return Top(starts, order, first, size), np.append(grades, tied)[order]

    def _long_ties(self, rows: Array, floor: Tensor) -> tuple[Array, Array, Array]:
        """The items of each row's last tie, as index in ``rows``, grade and the tie's size.

        A tie leaves the device as a count of each grade. Where position orders it, its first
        items come before those counts.
        """
        options, picked = self.plan.options, self.block.send(rows)
        members = self.scores[picked] == floor[picked]
        if self.absent is not None:
            members &= ~self.absent[picked]
        sizes = to_host(members.sum(1))
        if self.sparse:  # Each cell holds its grade's index in a table, which starts with NaN.
            cell_rows, columns, grades, _ = self.cells
            wanted = np.isin(cell_rows, rows)
            levels, codes = np.unique(grades[wanted], return_inverse=True)
            indices = rows.searchsorted(cell_rows[wanted])
            values = self.block.scatter(len(rows), indices, columns[wanted], codes + 1)
            grade_of: Callable[[Array], Array] = np.append(np.nan, levels).take
        else:
            values, grade_of = self.grades[picked], lambda grades: grades.astype(np.float64)
        leading, leading_grades = np.empty(0, np.int64), np.empty(0)
        if options.ties in ("input", "id", "id_ascending"):
            keys = np.arange(self.block.width)
            if options.id_order:
                keys = options.id_order * text_order(pl.Series(keys), keys >= 0)
            priority = lowered(self.block.send(-keys).expand_as(members), ~members)
            first = largest(priority, self.depth)[1]
            real = np.arange(self.depth) < sizes[:, None]
            leading = real.nonzero()[0]
            leading_grades = grade_of(to_host(values.gather(1, first))[real])
            members.scatter_(1, first, False)
        owner, found, copies = histogram(values, members)
        grades = grade_of(found)
        # One order needs no more of a grade than the depth holds. The mean over all orders
        # needs every item that earns.
        earns = ~np.isnan(grades) & (options.ties == "expected")
        if Needs.JUDGMENTS not in self.plan.needs:
            known = np.nan_to_num(grades)
            mapped = gains(options, known.clip(max=0)) > 0
            earns &= (known > 0) | relevant(options, known) | mapped
        copies = np.where(earns, copies, np.minimum(copies, self.depth))
        owner = np.append(leading, np.repeat(owner, copies))
        return owner, np.append(leading_grades, np.repeat(grades, copies)), sizes[owner]

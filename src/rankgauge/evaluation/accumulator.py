"""``rg.Accumulator``: ``evaluate_scores`` for one batch after another."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any, Self

import numpy as np

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.options import refuse_unknown
from rankgauge.base.ragged import Array, lengths_of, starts_of
from rankgauge.base.signatures import takes
from rankgauge.engines.options import Execution
from rankgauge.engines.tensors import measure_scores, read_on_host, stays_on_device
from rankgauge.evaluation.evaluate import catalogue_size, summarise_rows
from rankgauge.evaluation.evaluator import method_of
from rankgauge.evaluation.result import Evaluation
from rankgauge.evaluation.shared_ideal import refuse_shared_ideal
from rankgauge.inputs.arrays.matrices import Cells, Matrices
from rankgauge.inputs.arrays.query_ids import by_query
from rankgauge.inputs.tables.values import series_of
from rankgauge.scoring.arrays import measure_arrays, on_scale, refuse_unfit
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.gains import LARGEST_EXPONENT
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.options import LARGEST_GRADE, Options
from rankgauge.scoring.plan import Plan

_SMALL_BATCH, _FULL_QUEUE = 1 << 16, 1 << 19  # scores


class _Queue:
    """Copies of small batches. A call costs as much as thousands of scores, so they share one."""

    def __init__(self) -> None:
        self.batches: list[tuple[Array, Array, Array]] = []
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size >= _FULL_QUEUE

    def takes(self, batch: Matrices, plan: Plan) -> bool:
        """Whether the batch is small and plain, and surely will not be refused when measured."""
        scores, grades = batch.scores, batch.truth
        if len(scores) > _SMALL_BATCH or batch.excluded is not None or isinstance(grades, Cells):
            return False
        if scores.dtype.kind != "f" or isinstance(plan.options.gain, Mapping):
            return False
        on_scale(batch, plan).split()
        highest = LARGEST_EXPONENT if plan.options.gain == "exponential" else LARGEST_GRADE
        return bool(scores.min() >= -np.inf < grades.min() and float(grades.max()) <= highest)

    def add(self, batch: Matrices) -> None:
        self.batches.append((lengths_of(batch.starts), batch.scores.copy(), np.array(batch.truth)))
        self._size += len(batch.scores)

    def joined(self) -> Matrices:
        lengths, scores, grades = map(np.concatenate, zip(*self.batches, strict=True))
        return Matrices(starts_of(lengths), scores, grades, None, False)


@takes(Options, Execution)
class Accumulator:
    """Gives exactly what ``evaluate_scores`` would give for all its batches at once.

    Call ``update`` with each batch, and ``result`` for the ``Evaluation``. It keeps only each
    query's values, and can be pickled and merged.

    Args:
        metrics: A name such as ``"ndcg@10"`` (the default) or ``"map"``, or a list of names.

    Raises:
        InputError: A metric or option is unknown, or needs all the data at once.

    >>> total = Accumulator("mrr")
    >>> total.update([[0, 1]], [[0.9, 0.5]])
    >>> total.update([[1, 0]], [[0.9, 0.5]])
    >>> total.result()["mrr"]
    0.75
    """

    def __init__(self, metrics: str | Iterable[str] | None = None, **options: Any) -> None:
        refuse_unknown(options, Options, Execution)
        self._plan = Plan.of(metrics, Options.pick(options))
        refuse_unfit(self._plan)
        refuse_shared_ideal(self._plan.options)
        self._n_jobs = Execution.pick(options).n_jobs
        self._batches: list[Measured] = []
        self._queue, self._columns = _Queue(), 0
        self._ids: dict[str, Any] = {}
        self._has_ids: bool | None = None  # None until the first batch
        if any(p.needs_scale and p.options.max_grade is None for p in self._plan.split()):
            what = "ERR" if Needs.GRADE_SCALE in self._plan.needs else 'ideal="slots"'
            raise InputError(
                f"{what} depends on the highest grade of the whole truth, which no batch knows. "
                "Give it as max_grade."
            )

    def update(
        self, y_true: Any, y_score: Any, group: Any = None, exclude: Any = None, qid: Any = None
    ) -> None:
        """Add a batch of whole queries. One that is refused leaves the accumulator as it was."""
        if all(getattr(array, "shape", ())[:1] == (0,) for array in (y_true, y_score)):
            return  # A worker's last batch may be empty.
        arrays, queries = by_query(y_true, y_score, group, exclude, qid)
        ids = self._new_ids([] if queries is None else queries.to_list(), queries is not None)
        self._add(arrays)
        self._ids |= ids
        self._has_ids = queries is not None

    def _new_ids(self, ids: Iterable[Any], has_ids: bool | None) -> dict[str, Any]:
        """Query ids by their text. A query that is split between batches would count twice."""
        if {self._has_ids, has_ids} == {True, False}:
            raise InputError("Give qid with every batch, or with none.")
        new = {str(id): id for id in ids}
        if again := next((text for text in new if text in self._ids), None):
            raise InputError(
                f"Query {new[again]!r} is in two batches. Give all of a query's rows in one batch."
            )
        return new

    def _add(self, arrays: tuple[Any, Any, Any, Any]) -> None:
        plan, (_, y_score, group, _) = self._plan, arrays
        columns = self._same_columns(catalogue_size(y_score, group, plan))
        if stays_on_device(y_score, plan):
            measured = measure_scores(*arrays, plan)
        elif self._queue.takes(batch := read_on_host(*arrays), plan) and not columns:
            self._queue.add(batch)
            if self._queue.is_full:
                self._measure_queued()
            return
        else:
            measured = measure_arrays(batch, plan, self._n_jobs)
        self._measure_queued()
        for metric, items in measured.exposure.items():  # Only the totals of each item are kept.
            first = np.full(measured.size, items.owner[:1].sum())
            measured.exposure[metric] = items.regrouped(first)
        self._batches.append(measured)
        self._columns = columns

    def _same_columns(self, *sizes: int) -> int:
        """The size of the catalogue, on which all batches must agree; 0 if none is needed."""
        if len(known := sorted({self._columns, *sizes} - {0})) > 1:
            raise InputError(
                f"The batches have {known[0]:,} and {known[1]:,} columns. These metrics take the "
                "columns for the catalogue, so give every batch the same ones."
            )
        return max(known, default=0)

    def _measure_queued(self) -> list[Measured]:
        """Measure the batches that wait. Returns all that have been measured."""
        if self._queue.batches:
            self._batches.append(measure_arrays(self._queue.joined(), self._plan, self._n_jobs))
            self._queue = _Queue()
        return self._batches

    def merge(self, *others: "Accumulator") -> Self:
        """Add other accumulators' queries after this one's, and return this one."""
        own = method_of(self._plan)
        for other in others:
            if not isinstance(other, Accumulator):
                raise InputError(f"merge takes accumulators, not a {type(other).__name__}.")
            for name, value in method_of(other._plan).items():
                if value != own.get(name):
                    raise InputError(
                        f"These accumulators differ in {name}: {own.get(name)!r} and {value!r}. "
                        "Create them with the same metrics and options."
                    )
        if len({*map(id, (self, *others))}) <= len(others):
            raise InputError("An accumulator was given twice, and would count twice.")
        columns, merged = self._same_columns(*(other._columns for other in others)), copy(self)
        for other in others:
            merged._ids = merged._ids | merged._new_ids(other._ids.values(), other._has_ids)
            merged._has_ids = merged._has_ids if other._has_ids is None else other._has_ids
        self._columns, self._ids, self._has_ids = columns, merged._ids, merged._has_ids
        self._measure_queued().extend(b for other in others for b in other._measure_queued())
        return self

    def result(self) -> Evaluation:
        """The evaluation so far. Without ``qid``, queries are numbered as they were added."""
        if not self._measure_queued():
            raise InputError("The accumulator is empty. Call update with a batch first.")
        self._batches = [Measured.join(self._batches)]
        queries = series_of([*self._ids.values()]) if self._ids else None
        return summarise_rows(self._batches[0], self._plan, self._columns, queries)

    def reset(self) -> None:
        """Forget every batch, as at the start of an epoch."""
        self._batches, self._queue, self._columns = [], _Queue(), 0
        self._ids, self._has_ids = {}, None

    def __getstate__(self) -> dict[str, Any]:
        self._measure_queued()
        return vars(self)

    def __repr__(self) -> str:
        metrics = ", ".join(metric.name for metric in self._plan.metrics)
        queries = counted(sum(batch.size for batch in self._measure_queued()), "query")
        return f"<Accumulator of {metrics}: {queries}>"

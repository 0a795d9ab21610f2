"""``rg.Accumulator``: ``evaluate_scores`` for one batch after another."""

from collections.abc import Iterable
from typing import Any, Self

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.options import refuse_unknown
from rankgauge.engines.options import Execution
from rankgauge.engines.tensors import measure_scores
from rankgauge.offline.evaluate import summarise_rows
from rankgauge.offline.evaluation import Evaluation
from rankgauge.offline.evaluator import method_of
from rankgauge.offline.shared_ideal import refuse_shared_ideal
from rankgauge.scoring.arrays import refuse_unfit
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Measured, Plan


class Accumulator:
    """Gives exactly what ``evaluate_scores`` would give for all its batches at once.

    It takes that function's options, keeps only each query's values, and can be pickled.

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
        if any(p.needs_scale and p.options.max_grade is None for p in self._plan.split()):
            what = "ERR" if self._plan.has("err") else 'ideal="slots"'
            raise InputError(
                f"{what} depends on the highest grade of the whole truth, which no batch knows. "
                "Give it as max_grade."
            )

    def update(self, y_true: Any, y_score: Any, group: Any = None, exclude: Any = None) -> None:
        """Add a batch of whole queries. One that is refused leaves the accumulator as it was."""
        if all(getattr(array, "shape", ())[:1] == (0,) for array in (y_true, y_score)):
            return  # A worker's last batch may be empty.
        batch = measure_scores(y_true, y_score, group, exclude, self._plan, self._n_jobs)
        self._batches.append(batch)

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
        self._batches += [batch for other in others for batch in other._batches]
        return self

    def result(self) -> Evaluation:
        """The evaluation so far. Its queries are numbered in the order they were added."""
        if not self._batches:
            raise InputError("The accumulator is empty. Call update with a batch first.")
        self._batches = [Measured.join(self._batches)]
        return summarise_rows(self._batches[0], self._plan)

    def reset(self) -> None:
        """Forget every batch, as at the start of an epoch."""
        self._batches = []

    def __repr__(self) -> str:
        metrics = ", ".join(metric.name for metric in self._plan.metrics)
        queries = counted(sum(len(batch.marks) for batch in self._batches), "query")
        return f"<Accumulator of {metrics}: {queries}>"

"""The one source of what lies behind a result, for explain, the audit, labelling and reports.

Details take another pass over the inputs, so nothing is read until they are asked for.
"""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.engines.matrices.pairing import Unscored
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.positions import Positions, lay_out, searching
from rankgauge.inputs.keys.ids import checked_id
from rankgauge.inputs.tables.changes import changed
from rankgauge.inputs.tables.table import Table
from rankgauge.live.runs import TITLES
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metrics import dcg, idcg, judged, ndcg
from rankgauge.scoring.plan import Plan

if TYPE_CHECKING:
    from rankgauge.live.result import SearchRun

SEARCH_DEPTH = 100  # how far down explain and reports look for an item that moved or was missed


@dataclass(frozen=True)
class Frames:
    """Tables of any kind, which an engine joins row after row."""

    tables: Sequence[pl.DataFrame]

    @classmethod
    def join(cls, parts: Sequence["Frames"]) -> "Frames":
        by_table = zip(*(part.tables for part in parts), strict=True)
        return cls([pl.concat(pieces, how="vertical_relaxed") for pieces in by_table])

    def clear(self) -> "Frames":
        return Frames([table.clear() for table in self.tables])


@dataclass(frozen=True)
class Details:
    """``measured`` has each run's values, by which ``checked`` notices inputs that have changed."""

    _evaluator: Evaluator
    _measured: Mapping[str, PerQuery]

    @property
    def plan(self) -> Plan:
        return self._evaluator.plan

    @property
    def has_truth(self) -> bool:
        return self._evaluator.has_truth

    @property
    def lead(self) -> Metric:
        """The first nDCG that was asked for, or else nDCG@10."""
        return next(m for m in (*self.plan.metrics, ndcg.at(10)) if m.definition.normalised)

    @property
    def queries(self) -> Table | None:
        return self._evaluator.queries

    @property
    def items(self) -> Table | None:
        return self._evaluator.items

    @property
    def searches(self) -> Mapping[str, "SearchRun"]:
        """The runs that came from a live engine."""
        return self._evaluator.searches

    def catalogue(self) -> pl.Series | None:
        """The id of every item that could be ranked, if an items table or a matrix run says."""
        if self.items and self.items.name != TITLES:  # Those are only of the items fetched.
            return self.items.collect(["item"])["item"].unique()
        runs = (run.data for run in self._evaluator.runs.values())
        return next((run.grouped_items() for run in runs if isinstance(run, Unscored)), None)

    def columns(self, run: str) -> tuple[str, ...]:
        return self._evaluator.runs[run].columns

    def checked(self, runs: Iterable[str]) -> "Details":
        """The details of some runs. Raises if the inputs are no longer those that were measured."""
        evaluator = self._evaluator
        sources = [evaluator.truth] * self.has_truth + [*evaluator.runs.values()]
        for source in sources:
            source.refuse_changed()
        # Only a file shows every change by itself. Anything else is measured again.
        if names := " or ".join(source.name for source in sources if source.can_change_unseen):
            try:
                now = [rows.kept for _, rows in evaluator.measure([self.plan])]
            except (ValueError, LookupError, pl.exceptions.PolarsError) as error:
                raise changed(names) from error
            if not all(map(_same, self._measured.values(), now)):
                raise changed(names)
        some = copy.copy(evaluator)
        some.runs = {run: evaluator.runs[run] for run in runs}
        return Details(some, {run: self._measured[run] for run in some.runs})

    def measure(
        self, plans: Sequence[Plan], work: Callable[[Partition], Sequence[PerQuery]]
    ) -> list[tuple[Breakdown, PerQuery]]:
        """The means and rows of each table that ``work`` makes. It may measure ``plans``."""
        found = self._evaluator.summarise(plans, work)
        return [(self._evaluator.breakdown(s), rows.kept) for s, rows in found if rows.kept]

    def positions(self, queries: Iterable[Any], metric: Metric, search: int = 0) -> Positions:
        """The rankings and ideal lists of some queries, as an nDCG ``metric`` reads them.

        Items that moved or were missed are looked for down to position ``search``.
        """
        wanted = pl.Series([checked_id(query, "query") for query in queries], dtype=pl.String)
        plan = self.plan.measuring(metric, *(replace(metric, definition=d) for d in (dcg, idcg)))
        runs = self._evaluator.runs
        work = partial(lay_out, [*runs], plan, wanted.unique(), search)
        *tables, ids = self._frames(searching(plan, search), work)
        found = Positions(*tables)
        for query in wanted.filter(~wanted.is_in(found.queries["query"].implode()))[:1]:
            raise InputError(
                f"Query {query!r} is in neither {self._evaluator.truth.name} nor "
                f"{next(iter(runs.values())).name}. Their ids are such as {ids[0, 0]!r}."
            )
        return found

    def grades(self) -> Array:
        """The grade of each of the truth's rows."""
        truth = self._evaluator.truth.lists()
        return np.ones(truth.starts[-1]) if truth.values is None else truth.values * 1.0

    def judgments(self) -> pl.DataFrame:
        """The truth's rows, in one order and with ids as text."""
        rows = self._evaluator.truth.lists().pairs().cast(pl.String)
        return rows.with_columns(grade=self.grades().astype(np.float32)).sort(pl.all())

    def interactions(self, name: str) -> pl.DataFrame:
        """The rows of ``exclude`` or ``train``, in one order and with ids as text."""
        source = {"exclude": self._evaluator.exclude, "train": self._evaluator.train}[name]
        return source.lists().pairs().cast(pl.String).sort(pl.all()) if source else pl.DataFrame()

    def unjudged(self) -> pl.DataFrame:
        """The first run's unjudged items in the top k of judged queries."""
        plan = self.plan.measuring(*[m for m in self.plan.metrics if m.cutoff] or [ndcg.at(10)])

        def find(partition: Partition) -> list[pl.DataFrame]:
            job, _ = partition.job(plan)
            rows = job.pairings[0].unjudged(plan, job.cutoffs[0])
            return [rows.with_columns(query=job.pairings[0].queries.gather(rows["index"]))]

        (rows,) = self._frames([plan], find)
        return rows.select("query", "item", "rank", grade=pl.lit(None, pl.Float64))

    def _frames(
        self, plans: Sequence[Plan], work: Callable[[Partition], Sequence[pl.DataFrame]]
    ) -> Sequence[pl.DataFrame]:
        ((found, _),) = self._evaluator.apply(plans, lambda p: [Frames(work(p))], lambda f: f)
        return found.tables


def chance_plan(plan: Plan) -> Plan:
    """The expected values when each ranking's items are shuffled."""
    return plan.but(order="random", ties="expected")


def judged_plan(plan: Plan) -> Plan:
    """The judged share of the top results."""
    return plan.measuring(judged_metric(plan.metrics))


def judged_metric(metrics: Sequence[Metric]) -> Metric:
    return judged.at(metrics[0].cutoff or 10)


def _same(before: PerQuery, after: Any) -> bool:
    """Whether each query has the same values. A lazy frame may give them in another order."""
    old, new = (table.queries.arg_sort().to_numpy() for table in (before, after))
    return before.queries.gather(old).equals(after.queries.gather(new)) and all(
        np.allclose(values[old], after.values[name][new], equal_nan=True)
        for name, values in before.values.items()
    )

"""Reads runs of any form as tables of their leading rows, with ids that match across them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, follows, lengths_of, offsets, owners, rows_where
from rankgauge.base.results import Finding
from rankgauge.engines.matrices.pairing import Unscored
from rankgauge.evaluation.details import Frames
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.summary import Affected
from rankgauge.inputs.keys.grouping import alike, locate
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.tables.schemas import Role
from rankgauge.live.runs import is_engine, titles_of
from rankgauge.runs.options import MATRIX_DEPTH
from rankgauge.scoring import checks
from rankgauge.scoring.metrics import coverage
from rankgauge.scoring.ordering import Top
from rankgauge.scoring.pairing import Pairing
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranking import Ranking

_FLAGS = ("repeats", "against", "along")


@dataclass(frozen=True)
class Leading:
    """Each run's leading rows. All the query ids have one type, and so have all the item ids.

    Attributes:
        tables: By run: ``query``, ``item``, ``score``, ``first`` (the rank, from 0, at which the
            row's tie starts), ``size`` (of that tie) and ``grade`` (null if unjudged). A query's
            rows lie together, best first, and a tie that starts within the depth is whole. Only an
            item's best copy is kept. ``score`` is null if ranks or row order made the ranking.
        queries: By run, its queries, with those that have no rows.
    """

    tables: Mapping[str, pl.DataFrame]
    queries: Mapping[str, pl.Series]
    findings: Sequence[Finding]


class Opened(Evaluator):
    """Runs to read and not to measure. Live engines are searched to ``options["depth"]``."""

    def __init__(self, runs: Mapping[str, Any], options: Mapping[str, Any], truth: Any = None):
        # Coverage reads items and no truth. It is never measured, so any catalogue will do.
        items = {"item": [0]} if options.get("items") is None else options["items"]
        super().__init__(truth, runs, "coverage@1", {**options, "items": items})
        if options.get("items") is None:
            self.items = titles_of(self.searches)
        self._given = {name: run for name, run in runs.items() if is_engine(run)}, options, truth

    def reach(self, depth: int) -> None:
        """Search again any engine that was asked for fewer results than this."""
        engines, options, truth = self._given
        if short := {n: run for n, run in engines.items() if self.searches[n].method["k"] < depth}:
            deeper = Opened(short, {**options, "depth": depth}, truth)
            self.runs, self.searches = self.runs | deeper.runs, self.searches | deeper.searches


def open_runs(runs: Mapping[str, Any], options: Mapping[str, Any], truth: Any = None) -> Opened:
    """Open runs by name, with the options of ``evaluate``. They need no truth."""
    return Opened(runs, options, truth)


def leading(evaluator: Evaluator, depth: int | None = None) -> Leading:
    """Rank the evaluator's runs down to ``depth``, or whole."""
    if depth and isinstance(evaluator, Opened):
        evaluator.reach(depth)
    # With missing="skip", a table's empty lists are looked for.
    plain: dict[str, Any] = {"max_rank": None, "default_cutoff": None}
    options = evaluator.plan.options.but(ties="expected", missing="skip", **plain)
    plans, findings = [], []
    for name, run in evaluator.runs.items():
        cut = depth is None and isinstance(run.data, Unscored) and len(run.data.grouped_items())
        # Naming the order spares a dict the look-up of its judged items, as all are read anyway.
        scored = isinstance(run.data, Lists) and run.data.dicts and run.data.values is not None
        own = options.but(order="score") if scored and not options.order else options
        plans.append(Plan((coverage.at(MATRIX_DEPTH if cut else depth),), own))
        findings += [*run.findings, *run.order_findings()]
        findings += evaluator.searches[name].findings if name in evaluator.searches else ()
        if cut > MATRIX_DEPTH:
            message = f"{name} was read to rank {MATRIX_DEPTH:,}. Set depth to change that."
            findings.append(Finding("matrix_depth", message))
    ((found, _),) = evaluator.apply(plans, partial(_partition, plans), lambda frames: frames)
    frames = _aligned(_aligned(found.tables, "query"), "item")
    tables = dict(zip(evaluator.runs, frames[::2], strict=True))
    queries = dict(zip(evaluator.runs, frames[1::2], strict=True))
    for name, flags in queries.items():
        findings += _checked(name, flags)
    ids = {name: own["query"].unique(maintain_order=True) for name, own in queries.items()}
    return Leading(tables, ids, [*dict.fromkeys(findings)])


def with_columns(found: Leading, evaluator: Evaluator, *roles: Role) -> Leading:
    """Adds further columns to the rows of each run that has them."""
    tables, keys = {**found.tables}, [pl.col(key).cast(pl.String) for key in ("query", "item")]
    for name, run in evaluator.runs.items():
        run = run.with_roles(*roles)
        if more := [role.name for role in roles if role.name in run.columns]:
            rows = pl.concat(batch.select(*keys, *more) for batch in run.batches())
            rows = rows.unique(on := ["query", "item"], keep="first")
            own = tables[name].select(keys).join(rows, on, "left", maintain_order="left")
            tables[name] = tables[name].with_columns(own[more])
    return replace(found, tables=tables)


def _partition(plans: Sequence[Plan], partition: Partition) -> list[Frames]:
    """Each run's rows, and then its queries."""
    job, frames = partition.job(plans[0])[0], []
    for run, pairing, plan in zip(partition.runs, job.pairings, plans, strict=True):
        spans = pairing.each_span(partial(_span, pairing, plan), [plan], None, job.n_jobs)
        rows, queries = Frames.join(spans).tables
        queries = queries[: len(pairing.run.queries)]
        if run.unanswered is not None:
            empty = [queries, pl.DataFrame({"query": run.unanswered})]
            queries = pl.concat(_aligned(empty, "query"), how="diagonal").fill_null(False)
        frames += [rows, queries]
    return [Frames(frames)]


def _span(
    pairing: Pairing, plan: Plan, span: slice, rank: Callable[[Sequence[Plan]], Ranking]
) -> Frames:
    ranking, ids = rank([plan]), pairing.queries[span]
    rows = ranking.rows()
    assert rows.items is not None
    top, items, flags = rows.top, rows.items(), {name: np.zeros(len(ids), bool) for name in _FLAGS}
    query = owners(top.starts)
    scores = _scores(pairing, plan, span, top, items)
    table = pl.DataFrame({"query": ids.gather(query), "item": items}).with_columns(
        score=pl.lit(None, pl.Float64) if scores is None else pl.Series(scores, dtype=pl.Float64),
        grade=pl.Series(rows.grades, dtype=pl.Float64, nan_to_null=True),
    )
    if ranking.stated_ranks is not None:
        votes = checks.compare_with_ranks(
            top, ranking.stated_ranks, max(plan.depth(), checks.RANK_CHECK_DEPTH)
        )
        flags["against"], flags["along"] = votes
    kept = top.first < plan.depth()
    if (repeats := ranking.repeats) is not None:
        flags["repeats"][query[repeats[kept[repeats]]]], kept[repeats] = True, False
    if not kept.all():
        table, top = table.filter(kept), _closed_up(top, kept)
    ties = {"first": top.first.astype(np.int64), "size": top.size.astype(np.int64)}
    table = table.with_columns(**ties).select("query", "item", "score", *ties, "grade")
    return Frames([table, pl.DataFrame({"query": ids, **flags})])


def _scores(pairing: Pairing, plan: Plan, span: slice, top: Top, items: pl.Series) -> Array | None:
    run = pairing.run
    if isinstance(run, Unscored):
        cells = owners(top.starts) + span.start, locate(items, run.grouped_items())
        return run.scorer.exact(*cells, plan.options.score_bits)
    if run.values is None or plan.options.order == "rank":
        return None
    return np.take(run.values, top.rows + int(run.starts[min(span.start, len(run.queries))]))


def _closed_up(top: Top, kept: Array) -> Top:
    """The rows that a mask keeps, with no gaps in their ranks."""
    rows, starts = rows_where(kept, top.starts)
    first = top.first[rows]
    ties = (~follows(first[1:] == first[:-1], starts)).nonzero()[0]
    sizes = lengths_of(ties)
    return Top(starts, rows, offsets(starts)[ties[:-1]].repeat(sizes), sizes.repeat(sizes))


def _aligned(frames: Sequence[pl.DataFrame], column: str) -> list[pl.DataFrame]:
    ids = iter(alike(*(frame[column] for frame in frames if column in frame)))
    return [frame.with_columns(next(ids)) if column in frame else frame for frame in frames]


def _checked(name: str, queries: pl.DataFrame) -> list[Finding]:
    """Refuses distances that pose as scores, and words what else was noticed."""
    repeats, against, along = (queries[flag].to_numpy() for flag in _FLAGS)
    checks.refuse_distances(name, int(against.sum()), int(along.sum()))
    noticed = {
        checks.repeated_items: (repeats, "duplicate items; only the best copy counts"),
        checks.ranks_contradict_scores: (against, "ranks that run against its scores, which win"),
    }
    return [
        Finding(check.code, f"{name} has {words}: {Affected.of(queries['query'], mask)}.")
        for check, (mask, words) in noticed.items()
        if mask.any()
    ]

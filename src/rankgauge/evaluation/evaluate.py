"""``rg.evaluate`` and ``rg.evaluate_scores``."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import polars as pl

from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.engines.options import Engine, Execution, refuse_on_spark
from rankgauge.engines.tensors import measure_scores
from rankgauge.evaluation import findings
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.evaluator import OPTION_GROUPS, Evaluator, method_of
from rankgauge.evaluation.options import Auditing, Grouping
from rankgauge.evaluation.result import Evaluation
from rankgauge.evaluation.shared_ideal import refuse_shared_ideal
from rankgauge.evaluation.tally import Tally
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Plan


@fork_safe
def evaluate(
    truth: Any,
    run: Any,
    metrics: str | Iterable[str] | None = None,
    convention: str | None = None,
    queries: Any = None,
    items: Any = None,
    by: str | Iterable[str] | None = None,
    n_jobs: int = -1,
    **options: Any,
) -> Evaluation:
    """Measure a run against judgments; the default metric is ``"ndcg@10"``.

    ``truth`` (query, item, grade) and ``run`` (query, item, score or rank) may each be a path, a
    dict by query, lists aligned by index, or a table. ``queries`` and ``items`` are tables of
    attributes, and ``by`` names columns to report by. ``options`` are the flags of
    ``rankgauge evaluate``, with underscores: ``gain="exponential"``, ``min_grade=2``.
    Spark DataFrames are measured on their executors, and ``per_query`` is then one too.

    >>> evaluate({"q": {"a": 3, "b": 1}}, {"q": ["b", "x", "a"]}, "mrr")["mrr"]
    1.0
    """
    refuse_unknown(options, *OPTION_GROUPS, Auditing, Engine)
    auditing, engine = Auditing.pick(options), Engine.pick(options)
    options = {n: v for n, v in options.items() if n not in (*Auditing.names(), *Engine.names())}
    options |= {"convention": convention, "queries": queries, "items": items, "by": by}
    if engine.is_spark(truth, run):
        from rankgauge.evaluation.spark.evaluate import evaluate_on_spark

        refuse_on_spark(audit=auditing.audit)
        return cast(
            Evaluation, evaluate_on_spark(truth, run, metrics, engine, n_jobs=n_jobs, **options)
        )
    result = Evaluator(truth, metrics, n_jobs=n_jobs, **options).evaluate({"run": run})["run"]
    if auditing.audit:
        from rankgauge.evaluation.audit import audit

        result.audit = audit(result, auditing)
    return result


def evaluate_scores(
    y_true: Any,
    y_score: Any,
    metrics: str | Iterable[str] | None = None,
    group: Any = None,
    exclude: Any = None,
    **options: Any,
) -> Evaluation:
    """Measure score arrays: a row for each query, or flat with each query's size in ``group``.

    ``y_true`` may be a SciPy sparse matrix, whose absent cells are unjudged. ``exclude`` removes
    the items that each user has already seen: a sparse matrix, a mask, or lists of column numbers.
    Each may be a torch tensor; scores on a GPU are reduced there.
    ``options`` are the metric options of ``evaluate``, with ``convention`` and ``n_jobs``.

    >>> evaluate_scores([[0, 1, 0]], [[0.9, 0.5, 0.1]], "mrr")["mrr"]
    0.5
    """
    refuse_unknown(options, Options, Execution)
    plan = Plan.of(metrics, Options.pick(options))
    refuse_shared_ideal(plan.options)
    n_jobs = Execution.pick(options).n_jobs
    return summarise_rows(measure_scores(y_true, y_score, group, exclude, plan, n_jobs), plan)


def summarise_rows(measured: Measured, plan: Plan) -> Evaluation:
    """The evaluation of queries that are known by their position alone."""
    tally = Tally(pl.Series(np.arange(measured.size)), measured)
    found = findings.describe(findings.take_census(tally), plan)
    breakdown = Breakdown(tally, Grouping())
    return Evaluation.of(tally, breakdown, found, method=method_of(plan), by_index=True)

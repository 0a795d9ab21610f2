"""``rg.evaluate`` and ``rg.evaluate_scores``."""

import re
from collections.abc import Iterable
from os.path import exists
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.signatures import takes
from rankgauge.engines.choice import backend_for
from rankgauge.engines.local.backend import Kept
from rankgauge.engines.options import Engine, Execution, refuse_on_spark
from rankgauge.engines.tensors import measure_scores
from rankgauge.evaluation.audit import audit
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.correcting.choice import evaluator_for
from rankgauge.evaluation.details import Details
from rankgauge.evaluation.evaluator import OPTION_GROUPS, method_of
from rankgauge.evaluation.findings import describe
from rankgauge.evaluation.options import Auditing, Correcting, Grouping
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.result import Evaluation, evaluations
from rankgauge.evaluation.shared_ideal import refuse_shared_ideal
from rankgauge.evaluation.summary import Summary
from rankgauge.inputs.arrays.query_ids import by_query
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Plan


@takes(*OPTION_GROUPS, Correcting, Auditing, Engine)
@fork_safe
def evaluate(
    truth: Any,
    run: Any = None,
    metrics: str | Iterable[str] | None = None,
    convention: str | None = None,
    queries: Any = None,
    items: Any = None,
    by: str | Iterable[str] | None = None,
    n_jobs: int = -1,
    **options: Any,
) -> Evaluation:
    """Measure a run against judgments.

    Args:
        truth: The judgments (query, item, grade): a path, a table, a dict by query, lists
            aligned by index, or the result of ``judge``. ``None`` if no metric needs any.
            With ``model_truth``, people's grades for a random sample of the queries.
        run: The rankings (query, item, and score or rank), in any of those forms, or
            ``Factors`` or ``Scores``. Leave it out if ``truth`` is one table with a grade and a
            score or rank on each row.
        metrics: A name such as ``"ndcg@10"`` (the default) or ``"map"``, or a list of names.

    Returns:
        An ``Evaluation``: ``result["ndcg@10"]`` is a mean, ``result.interval("ndcg@10")`` its 95%
        interval and ``result.per_query`` a table. Read ``result.findings``. Spark DataFrames are
        measured on their executors, and ``per_query`` is then one too.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.

    >>> evaluate({"q": {"a": 3, "b": 1}}, {"q": ["b", "x", "a"]}, "mrr")["mrr"]
    1.0
    """
    refuse_unknown(options, *OPTION_GROUPS, Correcting, Auditing, Engine)
    if metrics is None and _is_metric(run[0] if isinstance(run, list) and run else run):
        raise InputError(f"{run!r:.60} stands where the run goes. Give it as metrics=.")
    options |= {"convention": convention, "queries": queries, "items": items, "by": by}
    auditing = Auditing.pick(options)
    backend = backend_for([truth, run], options if n_jobs == -1 else options | {"n_jobs": n_jobs})
    refuse_on_spark(audit=auditing.audit and not backend.keeps_rows)
    if auditing.audit and options.get("model_truth") is not None:
        raise InputError("The audit reads one truth. Leave model_truth out, and audit each alone.")
    evaluator = evaluator_for(truth, {"run": run}, metrics, options, backend)
    result = evaluations(evaluator, evaluator.measure([evaluator.plan]))["run"]
    if auditing.audit:
        result.audit = audit(Details(evaluator, {}), auditing, result.has_bands)
    return result


def _is_metric(run: Any) -> bool:
    return (
        isinstance(run, str) and bool(re.fullmatch(r"[A-Za-z_]+@[\d,]+", run)) and not exists(run)
    )


@takes(Options, Execution)
def evaluate_scores(
    y_true: Any,
    y_score: Any,
    metrics: str | Iterable[str] | None = None,
    group: Any = None,
    exclude: Any = None,
    qid: Any = None,
    **options: Any,
) -> Evaluation:
    """Measure arrays of scores. Each may be a torch tensor; scores on a GPU are reduced there.

    Args:
        y_true: The grades: a row for each query, or flat with ``group``. The absent cells of a
            SciPy sparse matrix are unjudged.
        y_score: The scores, in the same shape. Higher is better.
        metrics: A name such as ``"ndcg@10"`` (the default) or ``"map"``, or a list of names.
        group: Each query's size, for flat arrays.
        exclude: The items that each user has already seen: a sparse matrix, a mask, or lists of
            column numbers.
        qid: Each row's query id, for flat arrays whose rows are in any order.

    Returns:
        An ``Evaluation``, as ``evaluate`` gives. Without ``qid``, its queries are numbered from 0.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.

    >>> evaluate_scores([[0, 1, 0]], [[0.9, 0.5, 0.1]], "mrr")["mrr"]
    0.5
    """
    refuse_unknown(options, Options, Execution)
    plan = Plan.of(metrics, Options.pick(options))
    refuse_shared_ideal(plan.options)
    n_jobs = Execution.pick(options).n_jobs
    arrays, queries = by_query(y_true, y_score, group, exclude, qid)
    columns = catalogue_size(y_score, arrays[2], plan)
    return summarise_rows(measure_scores(*arrays, plan, n_jobs), plan, columns, queries)


def catalogue_size(y_score: Any, group: Any, plan: Plan) -> int:
    """The number of a score matrix's columns, if a metric takes them for the catalogue."""
    if Needs.CATALOGUE not in plan.needs:
        return 0
    if group is not None or len(shape := np.shape(y_score)) != 2:
        raise InputError(
            "These metrics need the catalogue, and flat scores do not tell which item each is for. "
            "Give a matrix with a column for each item, or use rg.evaluate with items=."
        )
    return int(shape[1])


def summarise_rows(
    measured: Measured, plan: Plan, catalogue_size: int, queries: pl.Series | None = None
) -> Evaluation:
    """The evaluation of queries that are known by their position, unless ``queries`` names them."""
    queries = pl.Series(np.arange(measured.size)) if queries is None else queries
    table, grouping = PerQuery(queries, measured), Grouping.pick({})
    summary = Summary.of(grouping, table)
    breakdown = Breakdown(summary, grouping, catalogue_size)
    return Evaluation.of(breakdown, describe(summary.reported, plan), method_of(plan), Kept(table))

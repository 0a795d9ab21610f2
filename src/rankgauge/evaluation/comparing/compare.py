"""``rg.compare``: is a run better than the baseline, where is it worse, and may it ship?"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.signatures import takes
from rankgauge.engines.choice import backend_for
from rankgauge.engines.local.backend import Kept
from rankgauge.engines.options import Engine, Execution
from rankgauge.evaluation import scale
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.comparing import allowances, finished, gate, handicaps
from rankgauge.evaluation.comparing.comparison import Comparison
from rankgauge.evaluation.comparing.conclusion import Basis, conclude, tested
from rankgauge.evaluation.comparing.options import Comparing
from rankgauge.evaluation.comparing.pairs import Kind, Pairs
from rankgauge.evaluation.correcting.choice import evaluator_for
from rankgauge.evaluation.details import judged_plan
from rankgauge.evaluation.evaluator import OPTION_GROUPS
from rankgauge.evaluation.options import Correcting, Grouping
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.result import Evaluation, evaluations
from rankgauge.evaluation.summary import Summary
from rankgauge.inputs.scales import Scale
from rankgauge.scoring import checks
from rankgauge.scoring.gains import relevant
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.scoring.plan import Plan


@takes(Comparing, *OPTION_GROUPS, Correcting, Engine)
@fork_safe
def compare(
    truth: Any,
    runs: Mapping[str, Any] | Sequence[Any] | None = None,
    metrics: str | Iterable[str] | None = None,
    test: str = "t",
    **options: Any,
) -> Comparison:
    """Test each run against the first, the baseline, on the same queries.

    Args:
        truth: The judgments (query, item, grade): a path, a table, a dict by query, lists
            aligned by index, or the result of ``judge``. Or, with no ``runs``, finished
            evaluations in a map or a list.
        runs: A map from name to run, or a list of runs; each is anything that ``evaluate`` takes.
        metrics: A name such as ``"ndcg@10"`` (the default) or ``"map"``, or a list of names.

    Returns:
        A ``Comparison``: ``result["ndcg@10"]["new"]`` has that run's ``verdict``, ``difference``,
        ``interval`` and ``p_adjusted``. With a ``margin``, ``result.gate`` decides a release.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.

    >>> runs = {"old": {"q": ["b", "a"]}, "new": {"q": ["a", "b"]}}
    >>> compare({"q": {"a"}}, runs, "mrr").comparisons[0].difference
    0.5
    """
    refuse_unknown(options, *OPTION_GROUPS, Comparing, Correcting, Engine)
    if runs is None:
        truth, runs = None, _evaluations_alone(truth)
    how, named = Comparing.pick(options | {"test": test}), name_runs(runs)
    if any(isinstance(run, Evaluation) for run in named.values()):
        return _compare_finished(truth, named, metrics, how, options)
    asked = parse_metrics(metrics)
    margins = gate.margins(how.margin, asked)
    backend = backend_for([truth, *named.values()], options)
    if how.test != "t" and options.get("model_truth") is not None:
        raise InputError(
            f"The {how.test} test needs people's value of every query, and model_truth estimates "
            "only their mean. Use the t test."
        )
    evaluator = evaluator_for(truth, named, [metric.name for metric in asked], options, backend)
    _refuse_unfit(how, evaluator.grouping, evaluator.scale, backend.keeps_rows)
    shares = handicaps.with_depths(judged_plan(evaluator.plan), asked)
    plans = [evaluator.plan, *[shares] * evaluator.has_truth]
    work = partial(_pair, [*named], plans, evaluator.scale is Scale.RATE, how)
    paired, *own = evaluator.summarise(plans, work)
    plan, results = evaluator.plan, evaluations(evaluator, own)
    basis = Basis(
        plan.metrics,
        evaluator.breakdown,
        evaluator.method(),
        backend.n_jobs,
        rates=evaluator.scale is Scale.RATE,
        biased=[
            m for m in plan.metrics if scale.bias(evaluator.scale, m, plan, evaluator.business)
        ],
        # A queries table on a cluster is not read for the text of a few queries.
        queries=None if evaluator.attributes.remote else evaluator.queries,
    )
    return conclude(basis, how, margins, results, paired, [summary for summary, _ in own])


def _evaluations_alone(given: Any) -> Any:
    entries = given.values() if isinstance(given, Mapping) else given
    if not isinstance(given, Mapping | list | tuple) or Evaluation not in map(type, entries):
        raise InputError("Give a truth and runs, or results of evaluate: compare([old, new]).")
    return given


def _compare_finished(
    truth: Any,
    given: Mapping[str, Any],
    metrics: str | Iterable[str] | None,
    how: Comparing,
    options: Mapping[str, Any],
) -> Comparison:
    if truth is not None or not all(isinstance(each, Evaluation) for each in given.values()):
        raise InputError("Give a truth and runs, or only results of evaluate: compare([old, new]).")
    for name in options.keys() - {*Comparing.names(), *Execution.names()}:
        raise InputError(f"{name} cannot change finished evaluations. Give it to evaluate.")
    asked, first = finished.common_metrics(given, metrics), next(iter(given.values()))
    margins, tables = gate.margins(how.margin, asked), finished.per_query_tables(given, asked)
    _refuse_unfit(how, first.grouping, Scale.MAPPED, keeps_rows=True)
    basis = Basis(
        asked,
        partial(Breakdown, grouping=first.grouping, catalogue_size=first.catalogue_size),
        {**first.method, "metrics": [metric.name for metric in asked]},
        Execution.pick(options).n_jobs,
        findings=finished.check_inputs(given),
    )
    pairs = Pairs(tables, tested(first.overall.by_metric, asked))
    if shares := finished.judged_shares(given, asked):
        handicaps.add_columns(pairs, shares, irrelevant=True)
    paired = pairs.with_differences(how.top, how.all_pairs)
    summary, *own = (Summary.of(first.grouping, table) for table in (paired, *tables.values()))
    results = {name: replace(each, run=name, _details=None) for name, each in given.items()}
    return conclude(basis, how, margins, results, (summary, Kept(paired)), own)


def _pair(
    runs: Sequence[str], plans: Sequence[Plan], rates: bool, how: Comparing, partition: Partition
) -> list[PerQuery]:
    """One partition's paired table, and then each run's own."""
    own, *judged = partition.measure(plans)
    pairs = Pairs(dict(zip(runs, own, strict=True)), tested(own[0].values, plans[0].metrics))
    for tables in judged:
        shares, shown = dict(zip(runs, tables, strict=True)), plans[1].metrics[0]
        for run, table in shares.items():
            empty = table.measured.flags.get(checks.empty_rankings, False)  # It hides nothing.
            pairs.add(Kind.JUDGED, run, {shown: np.where(empty, np.nan, table.values[shown])})
        handicaps.add_columns(pairs, shares, _judges_irrelevant(partition, plans[0]) and not rates)
    if rates:
        allowances.add_columns(pairs, partition, plans[0])
    return [pairs.with_differences(how.top, how.all_pairs), *own]


def _judges_irrelevant(partition: Partition, plan: Plan) -> bool:
    return not relevant(plan.options, partition.truth.grades).all()


def name_runs(runs: Any) -> dict[str, Any]:
    """Runs by name. A file goes by the shortest end of its path that no other file has."""
    if not isinstance(runs, Mapping | list | tuple) or len(runs) < 2:
        raise InputError('Give two or more runs, the baseline first: {"old": run_a, "new": run_b}.')
    if isinstance(runs, Mapping):
        labels, runs = [*map(str, runs)], [*runs.values()]
    else:
        paths = [PurePath(r).parts if isinstance(r, str | os.PathLike) else () for r in runs]
        labels = [_shortest(path, paths) or f"run {at}" for at, path in enumerate(paths, 1)]
    named: dict[str, Any] = {}
    for at, (label, run) in enumerate(zip(labels, runs, strict=True), 1):
        while label in named:
            label += f" ({at})"
        named[label] = run
    return named


def _shortest(path: tuple[str, ...], paths: Collection[tuple[str, ...]]) -> str:
    for depth in range(1, len(path) + 1):
        if all(other == path or other[-depth:] != path[-depth:] for other in paths):
            return PurePath(*path[-depth:]).as_posix()
    return PurePath(*path).as_posix() if path else ""


def _refuse_unfit(how: Comparing, grouping: Grouping, grades: Scale, keeps_rows: bool) -> None:
    if how.test != "t" and not keeps_rows:
        raise InputError(
            f"The {how.test} test does not work on Spark, as it needs every query's value on one "
            "machine. Use the t test, which suits many queries."
        )
    if grades is Scale.RATE and how.test == "wilcoxon":
        raise InputError(
            "The wilcoxon test cannot take rates from clicks: the ranker that served the log wins "
            "most queries by a little, even against an equal one. Use t, randomisation or "
            "bootstrap."
        )
    if grades is Scale.RATE and how.all_pairs:
        raise InputError(
            "all_pairs cannot take rates from clicks, whose allowances for unseen items hold "
            "against the baseline alone. Compare again with another run first."
        )
    pooled = grouping.segment_weights or grouping.cutoffs
    if pooled and how.test in ("bootstrap", "wilcoxon"):
        raise InputError(
            f"The {how.test} test cannot take fixed segment weights. Use t or randomisation."
        )
    if grouping.weight and how.test == "wilcoxon":
        raise InputError(
            f"The wilcoxon test cannot take weights (column {grouping.weight!r}). Use t, "
            "randomisation or bootstrap, or --weight none."
        )
    if how.gate_segments and not grouping.by:
        raise InputError(
            "gate_segments needs segments. Name their column with --by. To gate a group of "
            "by_item, give it a margin, as in ndcg@10[tail]=0.01."
        )

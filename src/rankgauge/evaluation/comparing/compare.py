"""``rg.compare``: is a run better than the baseline, where is it worse, and may it ship?"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.signatures import takes
from rankgauge.engines.choice import backend_for
from rankgauge.engines.options import Engine
from rankgauge.evaluation import scale
from rankgauge.evaluation.business.goals import IMPUTED
from rankgauge.evaluation.comparing import allowances, caveats, gate
from rankgauge.evaluation.comparing.comparison import Change, Comparison
from rankgauge.evaluation.comparing.contrast import Contrast
from rankgauge.evaluation.comparing.options import Comparing
from rankgauge.evaluation.comparing.pairs import Kind, Pairs, moved_most
from rankgauge.evaluation.comparing.tester import Tester
from rankgauge.evaluation.details import judged_plan
from rankgauge.evaluation.evaluator import OPTION_GROUPS, Evaluator, Summarised
from rankgauge.evaluation.findings import ALARMS, raised_alarms
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.result import Evaluation, evaluations
from rankgauge.inputs.texts import texts_of
from rankgauge.labels.scales import Scale
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.scoring.plan import Plan
from rankgauge.statistics.multiple import holm


@takes(Comparing, *OPTION_GROUPS, Engine)
@fork_safe
def compare(
    truth: Any,
    runs: Mapping[str, Any] | Sequence[Any],
    metrics: str | Iterable[str] | None = None,
    test: str = "t",
    **options: Any,
) -> Comparison:
    """Test each run against the first, the baseline, on the same queries.

    Args:
        truth: The judgments (query, item, grade): a path, a table, a dict by query, lists
            aligned by index, or the result of ``judge``.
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
    refuse_unknown(options, *OPTION_GROUPS, Comparing, Engine)
    how, named = Comparing.pick(options | {"test": test}), name_runs(runs)
    asked = parse_metrics(metrics)
    margins = gate.margins(how.margin, asked)
    backend = backend_for([truth, *named.values()], options)
    evaluator = Evaluator(truth, named, [metric.name for metric in asked], options, backend)
    _refuse_unfit(how, evaluator)
    plans = [evaluator.plan, *[judged_plan(evaluator.plan)] * evaluator.has_truth]
    work = partial(_pair, [*named], plans, evaluator.scale is Scale.RATE, how)
    paired, *own = evaluator.summarise(plans, work)
    return _conclude(evaluator, how, margins, paired, own)


def _pair(
    runs: Sequence[str], plans: Sequence[Plan], rates: bool, how: Comparing, partition: Partition
) -> list[PerQuery]:
    """One partition's paired table, and then each run's own."""
    own, *judged = partition.measure(plans)
    pairs = Pairs(dict(zip(runs, own, strict=True)), _tested(own[0].values, plans[0]))
    for run, table in zip(runs, *judged, strict=True) if judged else ():
        pairs.add(Kind.JUDGED, run, table)
    if rates:
        allowances.add_columns(pairs, partition, plans[0])
    return [pairs.with_differences(how.top, how.all_pairs), *own]


def _tested(measured: Iterable[Metric], plan: Plan) -> list[Metric]:
    """The metrics asked for, and their parts, except the one of which more is not better."""
    return [
        metric for metric in measured if metric.whole in plan.metrics and metric.part != IMPUTED
    ]


def _conclude(
    evaluator: Evaluator,
    how: Comparing,
    margins: Mapping[str, float],
    paired: Summarised,
    own: Sequence[Summarised],
) -> Comparison:
    """Test the differences, decide the gate and word the findings."""
    results, plan, (summary, rows) = evaluations(evaluator, own), evaluator.plan, paired
    if not summary.queries:
        raise InputError(
            "No query counts in every run, so there is nothing to pair. Give runs of the same "
            "queries, or relax the rule that skips them."
        )
    (first, *runs), breakdown = results, evaluator.breakdown(summary)
    tester = Tester(first, breakdown, rows.kept, how, evaluator.backend.n_jobs)
    overall: list[Contrast] = []
    segments: list[Contrast] = []
    pairs: list[Contrast] = []
    for metric in _tested(results[first].overall.by_metric, plan):
        withheld = _why_untested(evaluator, results[first], metric)
        found = [tester.contrasts(metric, run, withheld) for run in runs]
        overall += _corrected([each[0] for each in found])
        segments += _corrected([contrast for each in found for contrast in each[1:]])
        if how.all_pairs:
            with_baseline = [replace(each[0], against=first) for each in found]
            pairs += _corrected([*with_baseline, *tester.pairs(metric, runs, withheld)])
    shares = {
        key.run: breakdown.estimate(key).mean
        for key in summary.overall.sums
        if key.kind is Kind.JUDGED and not key.metric.part and breakdown.estimate(key).count
    }
    asked = [metric.name for metric in plan.metrics]
    by_run = [*caveats.by_run({run: each.findings for run, each in results.items()})]
    decisive = [each for each in overall if each.metric in asked and each.wins is not None]
    findings = [
        *(finding for finding in by_run if finding.code in ALARMS),
        *caveats.all_zero(decisive, first),
        *caveats.skipped(decisive, runs, results[first], own[0][0]),
        *(
            caveats.unshown(decisive, breakdown)
            if evaluator.scale is Scale.RATE
            else caveats.judged_gaps(shares, judged_plan(plan).metrics[0].name)
        ),
        *caveats.unpaired({run: each for run, (each, _) in zip(runs, own[1:], strict=True)}),
        *(finding for finding in by_run if finding.code not in ALARMS),
    ]
    barred = bool(raised_alarms(findings))
    gated_by = [None, *evaluator.grouping.by] if how.gate_segments else [None]

    def gated(each: Contrast) -> Contrast:
        if (margin := margins.get(each.metric)) is None or each.by not in gated_by:
            return each
        if each.by and not each.queries:
            return each
        return replace(each, margin=margin, gate=gate.decide(each.gain_bounds, margin, barred))

    overall, segments = [*map(gated, overall)], [*map(gated, segments)]
    findings += caveats.weak_tests([*overall, *(each for each in segments if each.gate)])
    findings += caveats.none_moved([*overall, *segments])
    findings += caveats.gated_without_test(overall)
    findings += caveats.not_gated(asked, margins)
    moved = pl.concat(summary.examples, how="vertical_relaxed").drop("metric")
    # A queries table on a cluster is not read for the text of these few.
    texts = {} if evaluator.attributes.remote else texts_of(evaluator.queries, moved["query"])
    better = next((each.direction for each in overall if each.wins is not None), 1)
    lost, gained = (
        [
            Change(**row, text=texts.get(str(row["query"])))
            for run in runs
            for row in moved_most(moved, run, sign, how.top).to_dicts()
        ]
        for sign in (-better, better)
    )
    method = evaluator.method() | how.method()
    return Comparison(
        first, overall, segments, lost, gained, shares, findings, method, rows, results, pairs
    )


def _why_untested(evaluator: Evaluator, baseline: Evaluation, metric: Metric) -> str | None:
    if scale.bias(evaluator.scale, metric.whole, evaluator.plan, evaluator.business):
        return "these grades would favour one ranker"
    if any(finding.code == "no_common_items" for finding in baseline.findings):
        return "the baseline has no item in common with the truth, so any run would beat it"
    return None


def _corrected(family: Sequence[Contrast]) -> list[Contrast]:
    """A family of contrasts, with p-values corrected for their number."""
    adjusted = holm([each.p_value for each in family])
    return [replace(each, p_adjusted=p) for each, p in zip(family, adjusted, strict=True)]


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


def _refuse_unfit(how: Comparing, evaluator: Evaluator) -> None:
    grouping = evaluator.grouping
    if how.test != "t" and not evaluator.backend.keeps_rows:
        raise InputError(
            f"The {how.test} test does not work on Spark, as it needs every query's value on one "
            "machine. Use the t test, which suits many queries."
        )
    if evaluator.scale is Scale.RATE and how.test == "wilcoxon":
        raise InputError(
            "The wilcoxon test cannot take rates from clicks: the ranker that served the log wins "
            "most queries by a little, even against an equal one. Use t, randomisation or "
            "bootstrap."
        )
    if evaluator.scale is Scale.RATE and how.all_pairs:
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
        raise InputError("gate_segments needs segments. Name their column with --by.")

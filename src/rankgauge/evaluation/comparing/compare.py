"""``rg.compare``: is a run better than the baseline, where is it worse, and may it ship?"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

from rankgauge.base.display import brief
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.engines.options import Engine
from rankgauge.evaluation import scale
from rankgauge.evaluation.business.goals import IMPUTED
from rankgauge.evaluation.comparing import allowances, caveats, gate
from rankgauge.evaluation.comparing.comparison import Comparison, Contrast
from rankgauge.evaluation.comparing.options import Comparing
from rankgauge.evaluation.comparing.pairs import Pairs
from rankgauge.evaluation.evaluator import OPTION_GROUPS, Evaluator
from rankgauge.evaluation.findings import ALARMS, raised_alarms
from rankgauge.evaluation.part import Further
from rankgauge.evaluation.result import Summary
from rankgauge.labels.scales import Scale
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.scoring.metrics import judged
from rankgauge.scoring.plan import Plan
from rankgauge.statistics.multiple import holm


@fork_safe
def compare(
    truth: Any,
    runs: Mapping[str, Any] | Sequence[Any],
    metrics: str | Iterable[str] | None = None,
    test: str = "t",
    **options: Any,
) -> Comparison:
    """Test each run against the first, the baseline, on the same queries.

    ``runs`` maps names to runs, or lists them; each is anything that ``evaluate`` takes.
    ``options`` are the flags of ``rankgauge compare``, with underscores: ``margin=0.01``.

    >>> runs = {"old": {"q": ["b", "a"]}, "new": {"q": ["a", "b"]}}
    >>> compare({"q": {"a"}}, runs, "mrr").comparisons[0].difference
    0.5
    """
    refuse_unknown(options, *OPTION_GROUPS, Comparing, Engine)
    how, named = Comparing.pick(options | {"test": test}), name_runs(runs)
    asked = parse_metrics(metrics)
    _refuse_idle_margin(how.margin, asked)
    metrics = [metric.name for metric in asked]
    shared = {n: v for n, v in options.items() if n not in (*Comparing.names(), *Engine.names())}
    if (engine := Engine.pick(options)).is_spark(truth, *named.values()):
        from rankgauge.evaluation.spark.compare import compare_on_spark

        return compare_on_spark(truth, named, metrics, how, engine, **shared)
    evaluator = Evaluator(truth, metrics, **shared)
    plan, grouping = evaluator.plan, evaluator.facts.grouping
    refuse_unfit(how, evaluator)

    opened = [evaluator.open(run, name) for name, run in named.items()]
    judged_plan = coverage_plan(plan)
    tallies, coverage, *allowed = evaluator.tallies(
        opened, [plan, judged_plan], allowing(evaluator)
    )
    evaluations = dict(zip(named, map(evaluator.summarise, opened, tallies), strict=True))
    names = tested(tallies[0].values, plan)
    pairs = Pairs(dict(zip(named, tallies, strict=True)), names, grouping, *allowed)
    shares = {
        run: pairs.mean(run, tally.values[judged_plan.metrics[0]])
        for run, tally in zip(named, coverage, strict=True)
    }
    return conclude(evaluator, pairs, names, how, shares, pairs.frame(), evaluations)


def allowing(evaluator: Evaluator) -> Further | None:
    """What measures the allowances, where the grades call for any."""
    return allowances.measure if evaluator.scale is Scale.RATE else None


def coverage_plan(plan: Plan) -> Plan:
    return plan.measuring(judged.at(plan.metrics[0].cutoff or 10))


def tested(measured: Iterable[Metric], plan: Plan) -> list[Metric]:
    """The metrics asked for, and their parts, except the one of which more is not better."""
    return [
        metric for metric in measured if metric.whole in plan.metrics and metric.part != IMPUTED
    ]


def conclude(
    evaluator: Evaluator,
    pairs: Pairs,
    names: Sequence[Metric],
    how: Comparing,
    shares: Mapping[str, float],
    per_query: Any,
    evaluations: Mapping[str, Any],
) -> Comparison:
    """Test the metrics ``names``, and word the result. ``shares`` are each run's judged share."""
    asked = [metric.name for metric in evaluator.plan.metrics]
    baseline = evaluations[pairs.baseline]
    overall: list[Contrast] = []
    segments: list[Contrast] = []
    for name in names:
        found = [_contrasts(evaluator, baseline, pairs, name, run, how) for run in pairs.runs]
        overall += _corrected([each[0] for each in found])
        segments += _corrected([contrast for each in found for contrast in each[1:]])
    own = [*caveats.by_run({run: each.findings for run, each in evaluations.items()})]
    decisive = [each for each in overall if each.metric in asked]
    findings = [
        *(finding for finding in own if finding.code in ALARMS),
        *caveats.all_zero(decisive, pairs.baseline),
        *caveats.skipped(decisive, pairs, baseline),
        *(
            caveats.unshown(decisive, pairs)
            if evaluator.scale is Scale.RATE
            else caveats.judged_gaps(shares, coverage_plan(evaluator.plan).metrics[0].name)
        ),
        *pairs.findings(),
        *(finding for finding in own if finding.code not in ALARMS),
    ]
    barred = bool(raised_alarms(findings))
    places = [None, *evaluator.facts.grouping.by] if how.gate_segments else [None]

    def gated(each: Contrast) -> Contrast:
        if how.margin is None or each.metric not in asked or each.by not in places:
            return each
        if each.by and not each.queries:
            return each
        return replace(each, gate=gate.decide(each.outcome.bounds, how.margin, barred))

    overall, segments = [*map(gated, overall)], [*map(gated, segments)]
    findings += caveats.weak_tests([*overall, *(each for each in segments if each.gate)])
    findings += caveats.none_moved([*overall, *segments])
    lost, gained = ([*pairs.changes(names[0], sign, how.top)] for sign in (-1, 1))
    method = evaluator.method() | how.method()
    return Comparison(
        pairs.baseline,
        overall,
        segments,
        lost,
        gained,
        shares,
        findings,
        method,
        per_query,
        evaluations,
    )


def _contrasts(
    evaluator: Evaluator, baseline: Summary, pairs: Pairs, name: Metric, run: str, how: Comparing
) -> list[Contrast]:
    """The overall contrast and each segment's, claiming no more than the grades can show."""
    found = pairs.contrasts(name, run, how, evaluator.n_jobs)
    reason = None
    if scale.bias(evaluator.scale, name.whole, evaluator.plan, evaluator.business):
        reason = "these grades would favour one ranker"
    elif any(finding.code == "no_common_items" for finding in baseline.findings):
        reason = "the baseline has no item in common with the truth, so any run would beat it"
    if reason:
        return [replace(c, outcome=allowances.withhold(c.outcome), withheld=reason) for c in found]
    return [
        replace(c, outcome=allowances.widen(c.outcome, name, partial(pairs.lead, run, segment)))
        for c, segment in zip(found, [None, *pairs.breakdown.segments], strict=True)
    ]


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


def refuse_unfit(how: Comparing, evaluator: Evaluator) -> None:
    grouping = evaluator.facts.grouping
    if evaluator.scale is Scale.RATE and how.test == "wilcoxon":
        raise InputError(
            "The wilcoxon test cannot take rates from clicks: the ranker that served the log wins "
            "most queries by a little, even against an equal one. Use t, randomisation or "
            "bootstrap."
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


def _refuse_idle_margin(margin: float | None, metrics: Sequence[Metric]) -> None:
    for metric in metrics:
        if margin is not None and margin >= 1 and metric.definition.bounded:
            raise InputError(
                f"A margin of {brief(margin)} could never fail, as {metric.name} lies between 0 "
                "and 1. Give it in the metric's units, such as 0.01 for one point."
            )

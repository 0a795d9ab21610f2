"""``rg.compare``: is a run better than the baseline, where is it worse, and may it ship?"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

from rankgauge.base.display import brief, counted, span
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding
from rankgauge.engines.options import Engine
from rankgauge.offline import scale
from rankgauge.offline.comparing import allowances, gate
from rankgauge.offline.comparing.comparison import Comparison, Contrast, first_few
from rankgauge.offline.comparing.options import Comparing
from rankgauge.offline.comparing.pairs import Pairs
from rankgauge.offline.evaluation import Summary
from rankgauge.offline.evaluator import OPTION_GROUPS, Evaluator
from rankgauge.offline.findings import ALARMS, raised_alarms
from rankgauge.offline.options import Grouping
from rankgauge.offline.part import Further
from rankgauge.relevance.scales import Scale
from rankgauge.scoring.metrics import Metric, parse_metrics
from rankgauge.scoring.plan import Plan
from rankgauge.statistics.multiple import holm
from rankgauge.statistics.paired import ALPHA

JUDGED_GAP = 0.05  # Judged shares that lie further apart get a finding.
_DOUBTS = {
    "too_few_to_test": "an interval and a test need two queries or more, also in each segment "
    "that is pooled",
    "no_variance": "every query moves equally, so the interval is a point and the p-value is the "
    "sign test's, which must be significant for a gate to decide",
    "ranks_against_mean": "Wilcoxon's ranks point against the mean, so there is no verdict",
}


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
        from rankgauge.offline.spark.compare import compare_on_spark

        return compare_on_spark(truth, named, metrics, how, engine, **shared)
    evaluator = Evaluator(truth, metrics, **shared)
    plan, grouping = evaluator.plan, evaluator.facts.grouping
    refuse_unfit(how, grouping)

    opened = [evaluator.open(run, name) for name, run in named.items()]
    judged = coverage_plan(plan)
    tallies, coverage, *allowed = evaluator.tallies(opened, [plan, judged], allowing(evaluator))
    evaluations = dict(zip(named, map(evaluator.summarise, opened, tallies), strict=True))
    names = tested(tallies[0].values, plan)
    pairs = Pairs(dict(zip(named, tallies, strict=True)), names, grouping, *allowed)
    shares = {
        run: pairs.mean(run, tally.values[judged.metrics[0].name])
        for run, tally in zip(named, coverage, strict=True)
    }
    return conclude(evaluator, pairs, names, how, shares, pairs.frame(), evaluations)


def allowing(evaluator: Evaluator) -> Further | None:
    """What measures the allowances, where the grades call for any."""
    return allowances.measure if evaluator.scale is Scale.RATE else None


def coverage_plan(plan: Plan) -> Plan:
    return replace(plan, metrics=parse_metrics(f"judged@{plan.metrics[0].cutoff or 10}"))


def tested(measured: Iterable[str], plan: Plan) -> list[str]:
    """The metrics asked for, and their parts, except the one of which more is not better."""
    asked = [metric.name for metric in plan.metrics]
    return [
        name for name in measured if name.partition("[")[0] in asked and "[imputed]" not in name
    ]


def conclude(
    evaluator: Evaluator,
    pairs: Pairs,
    names: Sequence[str],
    how: Comparing,
    shares: Mapping[str, float],
    per_query: Any,
    evaluations: Mapping[str, Any],
) -> Comparison:
    """Test the metrics ``names``, and word the result. ``shares`` are each run's judged share."""
    asked = [metric.name for metric in evaluator.plan.metrics]
    overall: list[Contrast] = []
    segments: list[Contrast] = []
    for name in names:
        found = [_contrasts(evaluator, pairs, name, run, how) for run in pairs.runs]
        overall += _corrected([each[0] for each in found])
        segments += _corrected([contrast for each in found for contrast in each[1:]])
    own = [*_by_run({run: each.findings for run, each in evaluations.items()})]
    decisive = [each for each in overall if each.metric in asked]
    findings = [
        *(finding for finding in own if finding.code in ALARMS),
        *_all_zero(decisive, pairs.baseline),
        *_skipped(decisive, pairs, evaluations[pairs.baseline]),
        *(
            _unshown(decisive, pairs)
            if evaluator.scale is Scale.RATE
            else _judged_gaps(shares, coverage_plan(evaluator.plan).metrics[0].name)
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
    findings += _doubts([*overall, *(each for each in segments if each.gate)])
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
    evaluator: Evaluator, pairs: Pairs, name: str, run: str, how: Comparing
) -> list[Contrast]:
    """The overall contrast and each segment's, claiming no more than the grades can show."""
    found = pairs.contrasts(name, run, how, evaluator.n_jobs)
    (metric,) = parse_metrics(name.partition("[")[0])
    if scale.bias(evaluator.scale, metric, evaluator.plan, evaluator.business):
        return [replace(c, outcome=allowances.withhold(c.outcome), withheld=True) for c in found]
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


def refuse_unfit(how: Comparing, grouping: Grouping) -> None:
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


def _all_zero(contrasts: Sequence[Contrast], baseline: str) -> Iterator[Finding]:
    for each in contrasts:
        if each.baseline_mean == 0 and each.ties == each.queries:
            yield Finding(
                "all_zero",
                f"{baseline} and {each.run} both score 0 in {each.metric} on every query, so "
                "nothing was compared. Check the ids, the grades and the cutoff.",
            )


def _skipped(contrasts: Sequence[Contrast], pairs: Pairs, baseline: Summary) -> Iterator[Finding]:
    """A rule may skip a query in every metric, or in one alone."""
    counts = [baseline.overall.estimates[each.metric].count - each.queries for each in contrasts]
    if skipped := max(pairs.unpaired(pairs.baseline).size(), *counts):
        yield Finding(
            "skipped_queries",
            f"{' or '.join(pairs.runs)} skips {skipped:,} of the "
            f"{counted(baseline.queries, 'query')} that {pairs.baseline} answers. Skipped queries "
            "are left out of every run, so a loss on them cannot show.",
        )


def _judged_gaps(shares: Mapping[str, float], metric: str) -> Iterator[Finding]:
    baseline, *runs = shares
    for run in runs:
        if abs(shares[run] - shares[baseline]) > JUDGED_GAP:
            yield Finding(
                "judged_share",
                f"{metric} is {shares[baseline]:.0%} for {baseline} and {shares[run]:.0%} for "
                f"{run}. Unjudged items earn nothing; if some are relevant, the comparison is "
                f"biased against {min(baseline, run, key=shares.__getitem__)}.",
            )


def _unshown(contrasts: Sequence[Contrast], pairs: Pairs) -> Iterator[Finding]:
    reaches = []
    for each in contrasts:
        gain, loss = (
            pairs.lead(each.run, None, allowances.column(kind, each.metric)) or 0.0
            for kind in (allowances.UNSEEN_GAIN, allowances.UNSEEN_LOSS)
        )
        if (gain or loss) and not each.withheld:
            reaches.append(f"{span((-loss or 0.0, gain), '+.4f')} for {each.run} in {each.metric}")
    if reaches:
        yield Finding(
            "unshown_items",
            "The runs differ on items that have no grade from the log, which the means count as 0. "
            "Up to their query's best grade, they could move the difference by "
            f"{first_few(reaches)}. Intervals, verdicts and the gate allow for that. To narrow "
            "them, log more of each ranker's results, label those items, or lower the cutoff.",
        )


def _doubts(contrasts: Sequence[Contrast]) -> Iterator[Finding]:
    def doubt(each: Contrast) -> str | None:
        if each.withheld:
            return None
        if not each.outcome.estimate.degrees:
            return "too_few_to_test"
        if each.outcome.constant and each.difference:
            return "no_variance"
        return "ranks_against_mean" if each.outcome.contrary and each.p_adjusted < ALPHA else None

    for code, reason in _DOUBTS.items():
        if places := [f"{each.run} in {each.place}" for each in contrasts if doubt(each) == code]:
            yield Finding(code, f"{first_few(places)}: {reason}.")


def _by_run(findings: Mapping[str, Sequence[Finding]]) -> Iterator[Finding]:
    """Each finding once, under its runs' names unless it holds for all of them."""
    for finding in dict.fromkeys(each for own in findings.values() for each in own):
        runs = [run for run, own in findings.items() if finding in own]
        prefix = f"{', '.join(runs)}: " * (len(runs) < len(findings))
        yield Finding(finding.code, prefix + finding.message)

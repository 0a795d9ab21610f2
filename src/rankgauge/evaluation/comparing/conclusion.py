"""From paired values to verdicts, the gate and the findings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.business.goals import IMPUTED
from rankgauge.evaluation.comparing import caveats, gate
from rankgauge.evaluation.comparing.comparison import Change, Comparison
from rankgauge.evaluation.comparing.contrast import Contrast
from rankgauge.evaluation.comparing.handicaps import IRRELEVANT, Handicaps
from rankgauge.evaluation.comparing.options import Comparing
from rankgauge.evaluation.comparing.pairs import Kind, moved_most
from rankgauge.evaluation.comparing.tester import Tester
from rankgauge.evaluation.details import judged_metric
from rankgauge.evaluation.evaluator import Summarised
from rankgauge.evaluation.findings import ALARMS, DOUBTS, leading, raised_alarms
from rankgauge.evaluation.result import Evaluation
from rankgauge.evaluation.summary import Summary
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.texts import texts_of
from rankgauge.scoring.definitions import Metric
from rankgauge.statistics.multiple import holm


@dataclass(frozen=True)
class Basis:
    """How the runs were measured. The grades favour one ranker in the ``biased`` metrics."""

    metrics: Sequence[Metric]
    breakdown: Callable[[Summary], Breakdown]
    method: Mapping[str, Any]
    n_jobs: int
    rates: bool = False
    biased: Sequence[Metric] = ()
    queries: Table | None = None
    findings: Sequence[Finding] = ()


def tested(measured: Iterable[Metric], asked: Sequence[Metric]) -> list[Metric]:
    """The metrics asked for, and their parts, except the one of which more is not better."""
    return [metric for metric in measured if metric.whole in asked and metric.part != IMPUTED]


def conclude(
    basis: Basis,
    how: Comparing,
    margins: Mapping[str, float],
    results: Mapping[str, Evaluation],
    paired: Summarised,
    own: Sequence[Summary],
) -> Comparison:
    """Test the differences, decide the gate and word the findings."""
    summary, rows = paired
    if not summary.queries:
        raise InputError(
            "No query counts in every run, so there is nothing to pair. Give runs of the same "
            "queries, or relax the rule that skips them."
        )
    (first, *runs), breakdown = results, basis.breakdown(summary)
    by_run = [*caveats.by_run({run: each.findings for run, each in results.items()})]
    by_run += [finding for finding in breakdown.findings if finding.code in DOUBTS]
    doubts = {finding.code: DOUBTS[finding.code] for finding in by_run if finding.code in DOUBTS}
    copied = bool(doubts.pop("model_equals_people", None))
    doubt = next(iter(doubts.values()), None)
    tester = Tester(first, breakdown, rows.kept, how, basis.n_jobs, doubt, copied)
    overall: list[Contrast] = []
    segments: list[Contrast] = []
    pairs: list[Contrast] = []
    metrics = {m.name: m for m in tested(results[first].overall.by_metric, basis.metrics)}
    gate.refuse_unmeasured(margins, [*metrics])
    for metric in metrics.values():
        withheld = _why_untested(basis, results[first], metric)
        found = [tester.contrasts(metric, run, withheld) for run in runs]
        overall += _corrected([each[0] for each in found])
        segments += _corrected([contrast for each in found for contrast in each[1:]])
        if how.all_pairs:
            with_baseline = [replace(each[0], against=first) for each in found]
            pairs += _corrected([*with_baseline, *tester.pairs(metric, runs, withheld)])
    shares = {
        key.run: breakdown.estimate(key).mean
        for key in summary.overall.sums
        if key.kind is Kind.JUDGED and breakdown.estimate(key).count
    }
    asked = [metric.name for metric in basis.metrics]
    decisive = [each for each in overall if each.metric in asked and each.wins is not None]
    # Only what happens in a gated metric can bar the gate.
    deciding = [each for each in overall if each.metric in (margins or asked)]
    first_codes = {code for each in own for code in leading(each)}
    findings = [
        *(finding for finding in by_run if finding.code in ALARMS),
        *caveats.all_zero(deciding, first),
        *caveats.skipped(overall, margins or asked[:1], results[first]),
        *(finding for finding in by_run if finding.code in first_codes),
        *(
            caveats.unshown(decisive, breakdown)
            if basis.rates
            else caveats.judged_gaps(shares, judged_metric(basis.metrics).name)
        ),
        *caveats.unpaired(dict(zip(runs, own[1:], strict=True))),
        *basis.findings,
        *(finding for finding in by_run if finding.code not in {*ALARMS, *first_codes}),
    ]
    barred = bool(raised_alarms(findings))
    gated_by = [None, *breakdown.grouping.by] if how.gate_segments else [None]

    def gated(each: Contrast) -> Contrast:
        if (margin := margins.get(each.metric)) is None or each.by not in gated_by:
            return each
        if each.by and not each.queries:
            return each
        return replace(each, margin=margin, gate=gate.decide(each.gain_bounds, margin, barred))

    pooled = IRRELEVANT in summary.flagged and not basis.method.get("judged_only")
    handicaps = Handicaps(breakdown, dict(zip(results, own, strict=True)), pooled, basis.method)
    scopes = {(segment.by, segment.value): segment for segment in breakdown.segments}

    def allowed(contrasts: Iterable[Contrast]) -> list[Contrast]:
        return [
            handicaps.allowed_for(c, metrics[c.metric], scopes[c.by, c.value] if c.by else None)
            for c in contrasts
        ]

    before = [*overall, *segments, *pairs]
    overall, segments = allowed(map(gated, overall)), allowed(map(gated, segments))
    pairs = allowed(pairs)
    at = sum(finding.code in ALARMS for finding in findings)
    findings[at:at] = caveats.withheld(before, [*overall, *segments, *pairs])
    findings += caveats.weak_tests([*overall, *(each for each in segments if each.gate)])
    findings += caveats.none_moved([*overall, *segments])
    findings += caveats.gated_without_test(overall)
    findings += caveats.not_gated([*metrics], margins)
    moved = pl.concat(summary.examples, how="vertical_relaxed").drop("metric")
    texts = texts_of(basis.queries, moved["query"])
    better = next((each.direction for each in overall if each.wins is not None), 1)
    lost, gained = (
        [
            Change(**row, text=texts.get(str(row["query"])))
            for run in runs
            for row in moved_most(moved, run, sign, how.top).to_dicts()
        ]
        for sign in (-better, better)
    )
    method = {**basis.method, **how.method()}
    return Comparison(
        first, overall, segments, lost, gained, shares, findings, method, rows, results, pairs
    )


def _why_untested(basis: Basis, baseline: Evaluation, metric: Metric) -> str | None:
    if metric.whole in basis.biased:
        return "these grades would favour one ranker"
    if any(finding.code == "no_common_items" for finding in baseline.findings):
        return "the baseline has no item in common with the truth, so any run would beat it"
    return None


def _corrected(family: Sequence[Contrast]) -> list[Contrast]:
    """A family of contrasts, with p-values corrected for their number."""
    adjusted = holm([each.p_value for each in family])
    return [replace(each, p_adjusted=p) for each, p in zip(family, adjusted, strict=True)]

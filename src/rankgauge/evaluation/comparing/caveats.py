"""Words the findings of a comparison: what its verdicts cannot show."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from rankgauge.base.display import counted, span
from rankgauge.base.results import Finding
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.comparing import allowances, gate
from rankgauge.evaluation.comparing.contrast import Contrast, first_few
from rankgauge.evaluation.comparing.pairs import UNPAIRED
from rankgauge.evaluation.result import Evaluation
from rankgauge.evaluation.summary import Summary
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.statistics.paired import ALPHA

JUDGED_GAP = 0.05  # Judged shares that lie further apart get a finding.
_DOUBTS = {
    "too_few_to_test": "an interval and a test need two queries or more, also in each segment "
    "that is pooled",
    "no_variance": "every query moves equally, so the interval is a point and the p-value is the "
    "sign test's, which must be significant for a gate to decide",
    "ranks_against_mean": "Wilcoxon's ranks point against the mean, so there is no verdict",
}


def all_zero(contrasts: Sequence[Contrast], baseline: str) -> Iterator[Finding]:
    for each in contrasts:
        if each.baseline_mean == 0 and each.wins == each.losses == 0:
            yield Finding(
                "all_zero",
                f"{baseline} and {each.run} both score 0 in {each.metric} on every query, so "
                "nothing was compared. Check the ids, the grades and the cutoff.",
            )


def skipped(
    contrasts: Sequence[Contrast], deciding: Collection[str], baseline: Evaluation
) -> Iterator[Finding]:
    """A query may be skipped in one metric alone. That is an alarm if the metric is deciding."""
    answered, runs = baseline.overall.estimates, dict.fromkeys(each.run for each in contrasts)
    lost = {each.metric: answered[each.metric].count - each.queries for each in contrasts}
    lost = {metric: count for metric, count in lost.items() if count > 0}
    alarming = [metric for metric in lost if metric in deciding]
    if names := alarming or [*lost]:
        worst = max(names, key=lost.__getitem__)
        scope = f" in {first_few(names)}" * (len(names) < len(answered))
        yield Finding(
            "skipped_queries" if alarming else "skipped_in_other_metrics",
            f"{' or '.join(runs)} skips {lost[worst]:,} of the "
            f"{counted(answered[worst].count, 'query')} that {baseline.run} answers{scope}. "
            "Skipped queries are left out of every run, so a loss on them cannot show.",
        )


def withheld(before: Sequence[Contrast], after: Sequence[Contrast]) -> Iterator[Finding]:
    """Names the verdicts and decisions that a handicap took away."""
    pairs = zip(before, after, strict=True)
    if lost := [new for old, new in pairs if new.undecided or new.withheld != old.withheld]:
        scopes = [*dict.fromkeys(f"{each.run} in {each.scope}" for each in lost)]
        yield Finding(
            "withheld",
            f"Withheld for {first_few(scopes)}: "
            f"{'in the first, ' * (len(scopes) > 1)}{lost[0].undecided or lost[0].withheld}.",
        )


def unpaired(summaries: Mapping[str, Summary]) -> Iterator[Finding]:
    """What pairing left out of the runs under test."""
    for run, summary in summaries.items():
        if alone := summary.flagged.get(UNPAIRED):
            yield Finding(
                "unpaired_queries",
                f"{run}: left out {counted(alone.queries, 'query')} (such as "
                f"{str(alone.example)!r}) that another run skips, so that "
                "every run is measured on the same queries.",
            )


def judged_gaps(shares: Mapping[str, float], metric: str) -> Iterator[Finding]:
    baseline, *runs = shares or [""]
    if apart := [run for run in runs if abs(shares[run] - shares[baseline]) > JUDGED_GAP]:
        others = ", ".join(f"{shares[run]:.0%} for {run}" for run in apart)
        lower = min(baseline, *apart, key=shares.__getitem__)
        yield Finding(
            "judged_share",
            f"{metric} is {shares[baseline]:.0%} for {baseline} and {others}. Unjudged items earn "
            "nothing; if some are relevant, the comparison is biased against "
            f"{'the runs with the lower shares' if apart[1:] else lower}.",
        )


def unshown(contrasts: Sequence[Contrast], breakdown: Breakdown) -> Iterator[Finding]:
    ranges = []
    for each in contrasts:
        gain, loss = (
            allowances.lead(breakdown, each.run, None, kind, *parse_metrics(each.metric)) or 0.0
            for kind in (allowances.UNSEEN_GAIN, allowances.UNSEEN_LOSS)
        )
        if (gain or loss) and not each.withheld:
            ranges.append(f"{span((-loss or 0.0, gain), '+.4f')} for {each.run} in {each.metric}")
    if ranges:
        yield Finding(
            "unshown_items",
            "The runs differ on items that have no grade from the log, which the means count as 0. "
            "Up to their query's best grade, they could move the difference by "
            f"{first_few(ranges)}. Intervals, verdicts and the gate allow for that. To narrow "
            "them, log more of each ranker's results, label those items, or lower the cutoff.",
        )


def not_gated(asked: Sequence[str], margins: Mapping[str, float]) -> Iterator[Finding]:
    if margins and (left := [metric for metric in asked if metric not in margins]):
        hint = "".join([f" A part needs its own, as in {m}=0.01." for m in left if "[" in m][-1:])
        message = f"The gate leaves out {first_few(left)}: no margin is given.{hint}"
        yield Finding("not_gated", message)


def none_moved(contrasts: Sequence[Contrast]) -> Iterator[Finding]:
    """Says how rare a loss the gate could have missed, where it saw no query move."""
    still = [c for c in contrasts if c.gate and c.unmoved and c.queries > 1 and not c.withheld]
    if still:
        each = min(still, key=lambda each: each.outcome.estimate.degrees)
        share = gate.missed_share(each.outcome.estimate.degrees + 1)
        yield Finding(
            "none_moved",
            f"None of {counted(each.queries, 'query')} moved for {each.run} in {each.scope}, so a "
            f"rare loss, on up to {100 * share:.2g}% of all queries, could have been missed. More "
            "queries would rule out a rarer one.",
        )


def gated_without_test(contrasts: Sequence[Contrast]) -> Iterator[Finding]:
    if names := [*dict.fromkeys(c.metric for c in contrasts if c.gate and c.wins is None)]:
        yield Finding(
            "gated_without_test",
            f"In {first_few(names)}, the gate holds the difference itself to the margin. That is "
            "exact for these queries, and says nothing of how other queries would fare.",
        )


def weak_tests(contrasts: Sequence[Contrast]) -> Iterator[Finding]:
    def doubt(each: Contrast) -> str | None:
        if each.withheld:
            return None
        if not each.outcome.estimate.degrees:
            return "too_few_to_test"
        if each.outcome.constant and each.difference:
            return "no_variance"
        return "ranks_against_mean" if each.outcome.contrary and each.p_adjusted < ALPHA else None

    for code, reason in _DOUBTS.items():
        if scopes := [f"{each.run} in {each.scope}" for each in contrasts if doubt(each) == code]:
            yield Finding(code, f"{first_few(scopes)}: {reason}.")


def by_run(findings: Mapping[str, Sequence[Finding]]) -> Iterator[Finding]:
    """Each finding once, under its runs' names unless it holds for all of them."""
    for finding in dict.fromkeys(each for own in findings.values() for each in own):
        runs = [run for run, own in findings.items() if finding in own]
        prefix = f"{', '.join(runs)}: " * (len(runs) < len(findings))
        yield Finding(finding.code, prefix + finding.message.removeprefix(prefix))

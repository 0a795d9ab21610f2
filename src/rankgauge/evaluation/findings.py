"""Words what was noticed about the queries: one line for each thing that applies."""

from collections.abc import Iterable

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.evaluation.summary import Affected, Flagged, Summary
from rankgauge.scoring import checks
from rankgauge.scoring.checks import CHECKS
from rankgauge.scoring.conventions import CONVENTIONS
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.judgments import REPEATED_JUDGMENTS
from rankgauge.scoring.plan import Plan

_NONE = Affected(0, "")
_MANY_MISSING = 0.05  # of the queries
_ABOUT_THE_TRUTH = (
    checks.missing_queries,
    checks.empty_rankings,
    checks.unjudged_queries,
    checks.no_relevant,
)
# Findings under which a model's grades cannot be corrected, each with its gist.
DOUBTS = {
    "sample_not_random": "people's queries are no random sample",
    "model_equals_people": "model_truth repeats people's grades",
    "people_left_gaps": "people left top results of a run unjudged",
}
# Findings under which the figures cannot show that nothing was lost, each with its gist.
ALARMS = {
    "no_common_items": "the truth and a run have no item in common",
    "all_zero": "every query scores 0",
    "skipped_queries": "a run skips queries that the baseline answers",
    "ids_as_text": "ids were searched for in place of texts",
    **DOUBTS,
}


def raised_alarms(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each alarm raised. These lead a verdict, and bar the gate from passing."""
    raised = {finding.code: finding for finding in findings}
    return [raised[code] for code in ALARMS if code in raised]


def leading(summary: Summary) -> list[str]:
    """The codes of findings that weigh so much on a run's means that they come first."""
    missing = summary.flagged.get(checks.missing_queries, _NONE).queries
    many = missing >= max(_MANY_MISSING * summary.queries, 10)
    return ["seen_items_ranked", *[checks.missing_queries.code] * many]


def unread_min_grade(plan: Plan) -> list[Finding]:
    """Graded metrics take every grade for what it is worth, unless the gain is binary."""
    options = plan.options
    tool = CONVENTIONS[options.convention].settings if options.convention else {}
    if options.min_grade in (None, tool.get("min_grade")):
        return []
    names = [
        metric.name
        for metric in plan.metrics
        if Needs.GAINS in metric.definition.needs and options.of_metric(metric).gain != "binary"
    ]
    message = (
        f"min_grade has no effect on {', '.join(names)}, where every grade above 0 earns its gain. "
        'Add gain="binary" (--gain binary), or drop the lower grades from the truth.'
    )
    return [Finding("min_grade_unread", message)] if names else []


def refuse_nonsense(summary: Summary, truth: str, run: str) -> None:
    """Raise where the inputs, though readable, cannot mean what the user intends."""
    if not summary.flagged:
        return
    missing, unjudged = (
        summary.flagged.get(check, _NONE)
        for check in (checks.missing_queries, checks.unjudged_queries)
    )
    if missing.queries + unjudged.queries == summary.size:
        raise InputError(
            f"{truth} and {run} have no query in common: the first has ids such as "
            f"{str(missing.example)!r}, the second such as {str(unjudged.example)!r}. Ids are "
            "compared as text; spell them the same way, or name the right column with "
            "--column query=NAME."
        )
    refuse_distances(summary.flagged, run)


def refuse_distances(flagged: Flagged, run: str) -> None:
    votes = checks.ranks_contradict_scores, checks.ranks_agree_with_scores
    against, along = (flagged.get(check, _NONE).queries for check in votes)
    checks.refuse_distances(run, against, along)


def describe(flagged: Flagged, plan: Plan) -> list[Finding]:
    """Where metrics follow different rules, each rule's line names its metrics."""
    lines: dict[Finding, list[str]] = {}
    for own in plan.split() if flagged else ():
        for check in filter(flagged.__contains__, CHECKS.values()):
            if words := check.words(own):
                line = Finding(check.code, f"{words}: {flagged[check]}.")
                for metric in own.metrics:
                    if metric.definition.needs_truth or check not in _ABOUT_THE_TRUTH:
                        lines.setdefault(line, []).append(metric.name)
    found = [
        line
        if len(names) == len(plan.metrics)
        else Finding(line.code, f"{', '.join(names)}: {line}")
        for line, names in lines.items()
    ]
    return found + about_convention(flagged, plan)


def no_common_item(examples: tuple[str, str], truth: str, run: str) -> Finding:
    return Finding(
        "no_common_items",
        f"NO ITEM IN COMMON, so nothing can score: {truth} has ids such as {examples[0]!r}, and "
        f"{run} such as {examples[1]!r}. Check that both spell their ids the same way.",
    )


def about_convention(flagged: Flagged, plan: Plan) -> list[Finding]:
    """Says where a match with the convention's tool is not to be assumed."""
    if (tool := plan.options.convention) is None:
        return []
    found, has = [], dict.fromkeys(CONVENTIONS[tool].checked, True)
    if lacking := [metric.name for metric in plan.metrics if not metric.entry_in(has)]:
        message = f"The tool has no {', '.join(lacking)}; this is our definition with its settings."
        found.append(Finding("unchecked_metric", message))
    if checks.repeated_items in flagged or REPEATED_JUDGMENTS in flagged:
        message = "The tool's handling of duplicates is not reproduced, so its value may differ."
        found.append(Finding("duplicates_not_reproduced", message))
    return found

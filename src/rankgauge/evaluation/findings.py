"""Words what was noticed about the queries: one line for each thing that applies."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.evaluation.tally import Tally
from rankgauge.scoring import checks
from rankgauge.scoring.checks import CHECKS, Check
from rankgauge.scoring.conventions import CONVENTIONS
from rankgauge.scoring.judgments import REPEATED_JUDGMENTS
from rankgauge.scoring.plan import Plan


@dataclass(frozen=True)
class Sighting:
    """How many queries a check applies to, and the least of their ids."""

    count: int
    example: str

    def __str__(self) -> str:
        return f"{counted(self.count, 'query')} ({'such as ' * (self.count > 1)}{self.example!r})"


Census = Mapping[Check, Sighting]
_UNSEEN = Sighting(0, "")


# Findings under which the figures cannot show that nothing was lost, each with its gist.
ALARMS = {
    "no_common_items": "the truth and a run have no item in common",
    "all_zero": "every query scores 0",
    "skipped_queries": "a run skips queries that the baseline answers",
}


def raised_alarms(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each alarm raised. These lead a verdict, and bar the gate from passing."""
    raised = {finding.code: finding for finding in findings}
    return [raised[code] for code in ALARMS if code in raised]


def take_census(tally: Tally) -> Census:
    flags = tally.measured.flags
    return {
        check: Sighting(tally.size(flags[check]), str(tally.queries.filter(flags[check]).min()))
        for check in CHECKS.values()
        if check in flags and flags[check].any()
    }


def refuse_nonsense(census: Census, queries: int, truth: str, run: str) -> None:
    """Raise where the inputs, though readable, cannot mean what the user intends."""
    missing, unjudged = (
        census.get(flag, _UNSEEN) for flag in (checks.missing_queries, checks.unjudged_queries)
    )
    if missing.count + unjudged.count == queries:
        raise InputError(
            f"{truth} and {run} have no query in common: the first has ids such as "
            f"{missing.example!r}, the second such as {unjudged.example!r}. Ids are compared as "
            "text; spell them the same way, or name the right column with --column query=NAME."
        )
    refuse_distances(census, run)


def refuse_distances(census: Census, run: str) -> None:
    votes = checks.ranks_contradict_scores, checks.ranks_agree_with_scores
    against, along = (census.get(check, _UNSEEN).count for check in votes)
    checks.refuse_distances(run, against, along)


def describe(census: Census, plan: Plan) -> list[Finding]:
    """Where metrics follow different rules, each rule's line names its metrics."""
    lines: dict[Finding, list[str]] = {}
    for own in plan.split():
        for check, queries in census.items():
            if words := check.words(own):
                line = Finding(check.code, f"{words}: {queries}.")
                lines.setdefault(line, []).extend(metric.name for metric in own.metrics)
    found = [
        line
        if len(names) == len(plan.metrics)
        else Finding(line.code, f"{', '.join(names)}: {line}")
        for line, names in lines.items()
    ]
    return found + about_convention(census, plan)


def no_common_item(strangers: tuple[str, str], truth: str, run: str) -> Finding:
    return Finding(
        "no_common_items",
        f"NO ITEM IN COMMON, so nothing can score: {truth} has ids such as {strangers[0]!r}, and "
        f"{run} such as {strangers[1]!r}. Check that both spell their ids the same way.",
    )


def about_convention(census: Census, plan: Plan) -> list[Finding]:
    """Says where a match with the convention's tool is not to be assumed."""
    if (tool := plan.options.convention) is None:
        return []
    found, has = [], dict.fromkeys(CONVENTIONS[tool].checked, True)
    if lacking := [metric.name for metric in plan.metrics if not metric.entry_in(has)]:
        message = f"The tool has no {', '.join(lacking)}; this is our definition with its settings."
        found.append(Finding("unchecked_metric", message))
    if checks.repeated_items in census or REPEATED_JUDGMENTS in census:
        message = "The tool's handling of duplicates is not reproduced, so its value may differ."
        found.append(Finding("duplicates_not_reproduced", message))
    return found

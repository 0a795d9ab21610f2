"""Words what was noticed about the queries: one line for each thing that applies."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.offline.tally import Tally
from rankgauge.scoring.conventions import CONVENTIONS
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Mark, Plan


@dataclass(frozen=True)
class Sighting:
    """How many queries bear a mark, and the least of their ids."""

    count: int
    example: str

    def __str__(self) -> str:
        return f"{counted(self.count, 'query')} ({'such as ' * (self.count > 1)}{self.example!r})"


Census = Mapping[Mark, Sighting]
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
    marks, census = tally.measured.marks, {}
    for flag in Mark(int(np.bitwise_or.reduce(marks)) & ~Mark.MATCHED):
        bearers = marks & np.uint16(flag) > 0
        census[flag] = Sighting(tally.size(bearers), str(tally.queries.filter(bearers).min()))
    return census


def refuse_nonsense(census: Census, queries: int, truth: str, run: str) -> None:
    """Raise where the inputs, though readable, cannot mean what the user intends."""
    missing, unjudged = (census.get(flag, _UNSEEN) for flag in (Mark.MISSING, Mark.UNJUDGED))
    if missing.count + unjudged.count == queries:
        raise InputError(
            f"{truth} and {run} have no query in common: the first has ids such as "
            f"{missing.example!r}, the second such as {unjudged.example!r}. Ids are compared as "
            "text; spell them the same way, or name the right column with --column query=NAME."
        )
    refuse_distances(census, run)


def refuse_distances(census: Census, run: str) -> None:
    against, along = (census.get(flag, _UNSEEN) for flag in (Mark.AGAINST_RANKS, Mark.WITH_RANKS))
    if against.count > along.count:
        raise InputError(
            f"In {run}, the scores run against the ranks in {against}: the best rank has the "
            'lowest score, as distances do. Use --order rank (order="rank"), or --order score '
            "if the scores are right."
        )


def describe(census: Census, plan: Plan) -> list[Finding]:
    """Where metrics follow different rules, each rule's line names its metrics."""
    lines: dict[Finding, list[str]] = {}
    for own in plan.split():
        for finding in _describe(census, own.options):
            lines.setdefault(finding, []).extend(metric.name for metric in own.metrics)
    found = [
        line
        if len(names) == len(plan.metrics)
        else Finding(line.code, f"{', '.join(names)}: {line}")
        for line, names in lines.items()
    ]
    return found + about_convention(census, plan)


def _describe(census: Census, options: Options) -> list[Finding]:
    fate = {"zero": "counted as 0", "skip": "left out", "one": "counted as 1"}
    fate |= {"irrelevant": fate[options.no_relevant], "skip_empty": fate["skip"]}
    empty = fate["skip" if options.missing == "skip_empty" else "zero"]
    ties = {
        "expected": "each tie gets its expected value over all orders",
        "input": "ties keep their input order",
        "id": "ties are ordered by descending id",
        "id_ascending": "ties are ordered by ascending id",
    }.get(options.ties, f"ties are put in their {options.ties} order")
    combined = (
        f"combined by {options.combine}" if options.combine else "the equal copies were merged"
    )
    among = "retrieved" if options.ideal == "retrieved" else "judged"
    lines = {
        Mark.MISSING: (
            "missing_queries",
            f"Judged but absent from the run, and {fate[options.missing]}",
        ),
        Mark.EMPTY: ("empty_rankings", f"Judged but ranked with no results, and {empty}"),
        Mark.UNJUDGED: ("unjudged_queries", f"No judgments, and {fate[options.unjudged]}"),
        Mark.NO_RELEVANT: (
            "no_relevant",
            f"No relevant item {among}, and {fate[options.no_relevant]}",
        ),
        Mark.REPEATED: ("repeated_items", "Duplicate items in a ranking; only the best copy earns"),
        Mark.REPEATED_JUDGMENT: ("repeated_judgments", f"Duplicate judgments; {combined}"),
        Mark.TIED: ("ties", f"Tied scores among judged items; {ties}"),
        Mark.TIED_BY_ID: ("ties_by_id", "alpha_ndcg ordered tied scores by ascending id"),
        Mark.NO_AFFINITY: ("no_affinity", "No affinity is known, so the gain was left as it is"),
        Mark.AGAINST_RANKS: ("ranks_contradict_scores", "Ranks run against the scores, which win"),
        Mark.SELF_MATCH: ("self_matches", "A result with the query's own id was dropped"),
        Mark.TOO_FEW: ("too_few", "Below the minimum of results or judgments, and left out"),
        Mark.EXCLUDED_RELEVANT: (
            "excluded_relevant",
            "Relevant items were among those excluded, and left the truth too",
        ),
    }
    if options.order == "random":
        del lines[Mark.TIED]
    return [
        Finding(code, f"{text}: {census[m]}.") for m, (code, text) in lines.items() if m in census
    ]


def no_common_item(strangers: tuple[str, str], truth: str, run: str) -> Finding:
    return Finding(
        "no_common_items",
        f"NO ITEM IN COMMON, so nothing can score: {truth} has ids such as {strangers[0]!r}, and "
        f"{run} such as {strangers[1]!r}. Check that both spell their ids the same way.",
    )


def about_convention(census: Census, plan: Plan) -> list[Finding]:
    """Says where a match with the convention's tool is not to be assumed."""
    options = plan.options
    if options.convention is None:
        return []
    name, convention, found = options.convention, CONVENTIONS[options.convention], []
    if unchecked := [m.name for m in plan.metrics if m.definition.name not in convention.checked]:
        message = (
            f"{name} has no {', '.join(unchecked)}, so this is our definition with its settings."
        )
        found.append(Finding("unchecked_metric", message))
    own_ties = any(own.options.ties == "input" for own in plan.split())
    if convention.tie_limit and Mark.TIED in census and own_ties:
        message = f"{name}'s order of ties cannot be reproduced: {convention.tie_limit}."
        found.append(Finding("ties_not_reproduced", message))
    if Mark.REPEATED in census or Mark.REPEATED_JUDGMENT in census:
        message = f"{name}'s handling of duplicates is not reproduced, so its value may differ."
        found.append(Finding("duplicates_not_reproduced", message))
    if Mark.ODD_GRADES in census:
        kinds = " or ".join(convention.odd_grades)
        message = f"{name}'s handling of {kinds} grades is not reproduced: "
        found.append(Finding("grades_not_reproduced", f"{message}{census[Mark.ODD_GRADES]}."))
    return found

"""What a reader must know about the queries behind a mean. Each check becomes one finding.

A check has a code, its wording and its test. The test takes a chunk of ranked queries and gives a
mask of those that it applies to, or ``None``. The finding adds their number and an example.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, count_where, owners_of
from rankgauge.scoring.conventions import CONVENTIONS, Convention
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.ordering import Top
from rankgauge.scoring.ranked import Ranked

if TYPE_CHECKING:
    from rankgauge.scoring.plan import Plan

Test = Callable[[Ranked], Array | None]
Wording = str | Callable[["Plan"], str | None] | None
RANK_CHECK_DEPTH = 10  # Scores are set against a rank column at least this far down.
CHECKS: dict[str, "Check"] = {}


@dataclass(frozen=True, eq=False)
class Check:
    """``wording`` may depend on the plan, and ``None`` gives no finding.

    A check on a step before the ranking has no ``test``. It is declared beside that step, which
    calls ``Measured.flag``.
    """

    code: str
    wording: Wording
    test: Test | None = None

    def __post_init__(self) -> None:
        CHECKS[self.code] = self

    def words(self, plan: "Plan") -> str | None:
        return self.wording(plan) if callable(self.wording) else self.wording

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (self.code,)


def _registered(code: str) -> Check:
    return CHECKS[code]


def check(wording: Wording) -> Callable[[Test], Check]:
    """Declare a check. Its code is the name of its test."""
    return lambda test: Check(test.__name__, wording, test)


def _fate(rule: str) -> str:
    return {"zero": "counted as 0", "one": "counted as 1"}.get(rule, "left out")


def _mask(r: Ranked, queries: Array) -> Array:
    mask = np.zeros(len(r.length), bool)
    mask[queries] = True
    return mask


@check(lambda plan: f"Judged but absent from the run, and {_fate(plan.options.missing)}")
def missing_queries(r: Ranked) -> Array | None:
    return None if r.ranking.absent is None else r.ranking.absent & (r.judged.counts > 0)


@check(
    lambda plan: (
        "Judged but ranked with no results, and "
        + _fate("skip" if plan.options.missing == "skip_empty" else "zero")
    )
)
def empty_rankings(r: Ranked) -> Array | None:
    if r.ranking.length.all():
        return None
    empty: Array = (r.ranking.length == 0) & (r.judged.counts > 0)
    return empty if r.ranking.absent is None else empty & ~r.ranking.absent


def _unjudged_wording(plan: "Plan") -> str:
    rule = plan.options.unjudged
    return f"No judgments, and {_fate(plan.options.no_relevant if rule == 'irrelevant' else rule)}"


@check(_unjudged_wording)
def unjudged_queries(r: Ranked) -> Array | None:
    return r.judged.counts == 0 if r.plan.needs & Needs.TRUTH else None


@check(
    lambda plan: (
        f"No relevant item {'retrieved' if plan.options.ideal == 'retrieved' else 'judged'}, "
        f"and {_fate(plan.options.no_relevant)}"
    )
)
def no_relevant(r: Ranked) -> Array | None:
    masks = [r.nothing_relevant(needs) for needs in {m.definition.needs for m in r.plan.metrics}]
    if not (found := [mask for mask in masks if mask is not None and mask.any()]):
        return None
    return np.asarray(np.logical_or.reduce(found) & (r.judged.counts > 0))


@check("Duplicate items in a ranking; only the best copy earns")
def repeated_items(r: Ranked) -> Array | None:
    if (rows := r.ranking.repeats) is None or not len(rows):
        return None
    top = r.ranking.rows().top
    return _within_depth(r, owners_of(top.starts, rows), top.first[rows])


def _within_depth(r: Ranked, queries: Array, ranks: Array) -> Array:
    """A chunk is ranked as deep as its deepest query needs, which must not show in findings."""
    return _mask(r, queries[ranks < np.broadcast_to(r.depth, r.length.shape)[queries]])


def _tied(r: Ranked) -> Array | None:
    if not (hits := r.scored_hits).tied:
        return None
    return _within_depth(r, hits.query[hits.size > 1], hits.first[hits.size > 1])


def _tie_wording(plan: "Plan") -> str | None:
    rule = {
        "expected": "each tie gets its expected value over all orders",
        "input": "ties keep their input order",
        "id": "ties are ordered by descending id",
        "id_ascending": "ties are ordered by ascending id",
    }.get(plan.options.ties, f"ties are put in their {plan.options.ties} order")
    silent = plan.options.order == "random" or plan.ties_by_id
    return None if silent else f"Tied scores among judged items; {rule}"


@check(_tie_wording)
def ties(r: Ranked) -> Array | None:
    return None if r.plan.ties_by_id else _tied(r)


@check(lambda plan: "Tied scores were ordered by ascending id" if plan.ties_by_id else None)
def ties_by_id(r: Ranked) -> Array | None:
    return _tied(r) if r.plan.ties_by_id else None


def compare_with_ranks(top: Top, ranks: Array, depth: int) -> tuple[Array, Array]:
    """Which queries' stated ranks run against their scores down to ``depth``, and which agree."""
    steps = (top.first[1:] > top.first[:-1]) & (top.first[1:] < depth)  # never within a tie
    starts = top.starts.clip(max=len(steps))
    rising, falling = (
        count_where(steps & moves(ranks[1:], ranks[:-1]), starts) for moves in (np.greater, np.less)
    )
    return falling > 3 * rising, (falling <= 3 * rising) & (rising > 0)


def refuse_distances(run: str, against: int, agreeing: int) -> None:
    """Raise if more queries have ranks that run against their scores than ranks that agree."""
    if against > agreeing:
        raise InputError(
            f"In {run}, the scores run against the ranks in {counted(against, 'query')}: the best "
            'rank has the lowest score, as distances do. Use --order rank (order="rank"), or '
            "--order score if the scores are right."
        )


def _rank_votes(r: Ranked) -> tuple[Array, Array] | None:
    if (ranks := r.ranking.stated_ranks) is None:
        return None
    depth = max(RANK_CHECK_DEPTH, int(r.depth.max(initial=0)))
    return r.once("rank_votes", lambda: compare_with_ranks(r.ranking.rows().top, ranks, depth))


@check("Ranks run against the scores, which win")
def ranks_contradict_scores(r: Ranked) -> Array | None:
    return votes[0] if (votes := _rank_votes(r)) else None


@check(None)  # It is counted to tell a few odd queries from a run of distances.
def ranks_agree_with_scores(r: Ranked) -> Array | None:
    return votes[1] if (votes := _rank_votes(r)) else None


def _tool(plan: "Plan") -> Convention:
    return CONVENTIONS[plan.options.convention or ""]


@check(lambda plan: f"The tool's order of ties cannot be reproduced, as {_tool(plan).tie_limit}")
def ties_not_reproduced(r: Ranked) -> Array | None:
    limited = r.options.convention and _tool(r.plan).tie_limit and r.options.ties == "input"
    return _tied(r) if limited else None


@check(
    lambda plan: (
        f"The tool's handling of {' or '.join(_tool(plan).odd_grades)} grades is not reproduced"
    )
)
def grades_not_reproduced(r: Ranked) -> Array | None:
    if not (r.options.convention and (kinds := _tool(r.plan).odd_grades)):
        return None
    grades = r.judged.grades
    odd = (grades < 0) & ("negative" in kinds) | (grades != np.rint(grades)) & (
        "fractional" in kinds
    )
    return count_where(odd, r.judged.starts) > 0

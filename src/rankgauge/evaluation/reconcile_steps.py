"""Measures the many plans that ``reconcile`` tries, less those that cannot change a value."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.summary import Flagged
from rankgauge.scoring import checks
from rankgauge.scoring.definitions import Metric, Needs
from rankgauge.scoring.gains import gains
from rankgauge.scoring.ordering import EVERYTHING
from rankgauge.scoring.plan import Plan

_OF_BINARY_METRICS = ("relevant_among", "score_floor", "precision_denominator", "map_denominator")


@dataclass(frozen=True)
class Outcome:
    """Empty for a plan that these grades refuse."""

    means: Mapping[Metric, float]
    flagged: Flagged


Outcomes = Callable[[Plan], Outcome]


def idle_settings(ours: Plan, flagged: Flagged) -> list[str]:
    """The settings that cannot change this metric, given the checks that apply to the run."""
    idle = ["default_cutoff"] if ours.metrics[0].cutoff else []
    if Needs.RELEVANCE not in ours.needs:
        idle += _OF_BINARY_METRICS
    if not flagged.keys() & {checks.missing_queries, checks.empty_rankings}:
        idle.append("missing")
    if checks.unjudged_queries not in flagged:
        idle.append("unjudged")
    if not (flagged.keys() & {checks.ties, checks.ties_by_id} or ours.options.max_rank):
        idle += ["ties"] if Needs.RELEVANCE in ours.needs else ["ties", "score_bits"]
    return idle


def measure_steps(
    evaluator: Evaluator,
    steps: Sequence[Plan],
    searched: Sequence[Plan],
    idle: Mapping[int, Sequence[str]],
) -> Outcomes:
    """Measure each distinct plan that the grades allow. ``idle`` is keyed by ``score_bits``."""
    highest, ours = evaluator.highest_grade(), evaluator.plan.options
    needed: list[tuple[Plan, Plan]] = []  # each with its convention's name, and without

    def simplified(plan: Plan) -> Plan:
        """The plan with our own value of each idle setting, if it is one of the steps."""
        names = idle[plan.options.score_bits] if plan in steps else ()
        return plan.but(**{name: getattr(ours, name) for name in names})

    def index_of(plan: Plan) -> int | None:
        """A convention's name only adds findings, so one plan serves with and without it."""
        plan = simplified(plan)
        return next((index for index, pair in enumerate(needed) if plan in pair), None)

    for plan in sorted([*steps, *searched], key=lambda plan: plan.options.convention is None):
        with suppress(InputError):  # A tool's own max_grade or gain may refuse these grades.
            plan.on_scale(highest).split()
            gains(plan.options, np.array([highest]))
            if index_of(plan) is None:
                needed.append((own := simplified(plan), own.but(convention=None)))
    found: dict[int, Outcome] = {}
    # Plans that read whole rankings take a pass of their own, so that the rest rank only the top.
    whole = [own.depth(np.ones(1, int)) >= EVERYTHING for own, _ in needed]
    for deep in set(whole):
        group = {index: own for index, (own, _) in enumerate(needed) if whole[index] == deep}
        for index, (summary, _) in zip(group, evaluator.measure([*group.values()]), strict=True):
            found[index] = Outcome(evaluator.breakdown(summary).means(), summary.flagged)
    return lambda plan: Outcome({}, {}) if (at := index_of(plan)) is None else found[at]

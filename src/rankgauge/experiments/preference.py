"""The verdict and the result of an interleaving test."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Grid, figure, p_value, span
from rankgauge.base.results import Finding
from rankgauge.experiments.effects import (
    Effect,
    decide,
    horizon_of,
    segment_effects,
    variant_effects,
)
from rankgauge.experiments.findings import FEW_USERS, traffic_findings
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.summary import Cell, Summary
from rankgauge.experiments.teams import EXPOSURES, PREFERENCE, Teams
from rankgauge.statistics.horizons import Horizon
from rankgauge.statistics.moments import Moments
from rankgauge.statistics.sample_ratio import ALARM

_NOT_A_LIFT = Finding(
    "not_a_lift",
    "A preference is not a lift: it says which ranker users choose when they see both, not how "
    "much a metric would move. An A/B test measures that.",
)


@dataclass(repr=False)
class Preference(ABTest):
    """The result of an interleaving test, whose ``variants`` are the teams. No effect has a lift.

    ``sample_ratio`` holds the outcome of the ``exposure`` checks.
    """

    exposure: Sequence[Mapping[str, Any]] = ()

    @property
    def headline(self) -> str:
        if not self.effects:
            return "There is nothing to compare yet."
        if self.verdict == "invalid":
            cause = self.invalid_because or "The teams were not shown equally"
            return f"{cause}, so no result can be trusted."
        primary, *others = self.effects
        pair = [primary.variant, self.control][:: primary.benefit or 1]
        won, tied = "Users prefer {} to {}.", "No preference between {} and {} has been shown."
        lost = f"they prefer {self.control}"
        if primary.metric != PREFERENCE.name:
            won = "The items of {} do better than those of {} in {}."
            tied = "No difference between {} and {} in {} has been shown."
            lost = f"the items of {self.control} do better"
        sentences = [(won if primary.benefit else tied).format(*pair, primary.metric)]
        if harmed := [effect.metric for effect in others if effect.harmed]:
            sentences.append(f"The items of {primary.variant} do worse in {', '.join(harmed)}.")
        against = [row.name for row in self.segments if row.effect.harmed]
        if against and primary.benefit >= 0:
            more = f" and {len(against) - 3:,} more" * (len(against) > 3)
            sentences.append(f"In {', '.join(against[:3])}{more}, {lost}.")
        return " ".join(sentences)

    def variant_table(self) -> Grid:
        rows = [
            [
                row["variant"],
                self.verdicts.get(row["variant"], "control"),
                *(f"{row[name]:,}" for name in ("users", "requests", "preferred_by")),
            ]
            for row in self.variants
        ]
        return Grid(["team", "verdict", "users", "requests", "users who prefer it"], rows)

    def sample_ratio_table(self) -> Grid:
        rows = [
            [row["measure"], *map(figure, row["teams"].values()), p_value(row["p_value"])]
            for row in self.exposure
        ]
        outcome = "failed" if self.sample_ratio["mismatch"] else "passed"
        header = ["per request", *self.sample_ratio["planned"], "p"]
        return Grid(header, rows, f"Exposure check: {outcome}")

    def segment_lift_table(self) -> Grid:
        return Grid([], [])

    def _header(self) -> list[str]:
        return [*self.sample_ratio["planned"], "difference", "interval", "p"]

    def _cells(self, effect: Effect) -> list[str]:
        values = [figure(effect.control_value), figure(effect.value)]
        change = [figure(effect.difference, "+.4f"), span(effect.interval, "+.4f")]
        return [*values, *change, p_value(effect.p_adjusted)]

    @property
    def _replayed(self) -> str:
        return "the users, with one half's teams swapped,"

    def _chart(self) -> Chart:
        shown = self.effects[: self.verdict != "invalid"]
        points = [Point(f"{e.variant}: {e.metric}", e.difference, e.interval) for e in shown]
        return Chart(f"Difference from {self.control}, with its interval", points, "+.4f")


def for_both_teams(summary: Summary, design: Teams) -> Summary:
    """The summary of one group of users, under the name of each team."""
    cells = summary.moments.items()
    return replace(
        summary, moments={Cell(team, c.by, c.value): m for team in design.teams for c, m in cells}
    )


def prefer(summary: Summary, design: Teams) -> Preference:
    """Test the second team against the first. All users of ``summary`` are in one variant."""
    control, rival = design.teams
    nobody = Moments.raw(design.entries, np.zeros((len(design.entries),) * 2))
    everyone = next(iter(summary.variants.values()), nobody)
    users, both = round(float(everyone.units)), for_both_teams(summary, design)
    horizon = horizon_of(design, users)
    effects = variant_effects(both, control, rival, design, horizon) if users else []
    exposure = list(_exposure(everyone, design, horizon)) if users > 1 else []
    p = min((row["p_value"] for row in exposure), default=1.0)
    verdict = "invalid" if p < ALARM else decide(effects, design) if effects else "inconclusive"
    found = {metric.name: design.contrast(metric, [everyone]) for metric in design.metrics}
    variances = {name: float(own.gap.variance) for name, own in found.items()}
    variants = [
        {
            "variant": team,
            "users": users,
            "requests": summary.requests(),
            "preferred_by": round(float(everyone.sum(design.sides(PREFERENCE)[side]))),
            "metrics": {n: float(c.variant if side else c.control) for n, c in found.items()},
        }
        for side, team in enumerate(design.teams)
    ]
    return Preference(
        verdict=verdict,
        verdicts={rival: verdict},
        control=control,
        variants=variants,
        effects=effects,
        segments=list(segment_effects(both, control, [rival], design, horizon)),
        mann_whitney=[],
        associations=[],
        sample_ratio={
            "planned": dict.fromkeys(design.teams, 0.5),
            "users": dict.fromkeys(design.teams, users),
            "p_value": p,
            "mismatch": p < ALARM,
        },
        crossed_users=0,
        extreme_ids={
            "ids": summary.set_aside.extreme_ids,
            "requests": summary.set_aside.extreme_requests,
        },
        deviations={name: math.sqrt(variance * users) for name, variance in variances.items()},
        detectable=horizon.detectable(variances[design.primary.name], 0.8) if users else math.nan,
        method=_method(design),
        findings=[_NOT_A_LIFT, *traffic_findings(summary, design), *_findings(variants, p)],
        exposure=exposure,
    )


def _exposure(everyone: Moments, design: Teams, horizon: Horizon) -> Iterator[dict[str, Any]]:
    for metric in EXPOSURES:
        *means, gap, _ = design.contrast(metric, [everyone])
        yield {
            "measure": metric.name,
            "teams": dict(zip(design.teams, map(float, means), strict=True)),
            "p_value": min(1.0, float(horizon.p_value(gap)) * len(EXPOSURES)),
        }


def _findings(teams: Sequence[Mapping[str, Any]], exposure_p: float) -> Iterator[Finding]:
    if exposure_p < ALARM:
        yield Finding(
            "unequal_exposure",
            f"One team's items were shown more, or higher up; p {p_value(exposure_p)}. Check that "
            "each request has its own id, that nothing filters or reorders the list after "
            "interleave, and that every shown item is logged with its team.",
        )
    if not any(team["metrics"]["reward"] for team in teams):
        yield Finding("no_actions", "No item of either team has a graded action.")
    elif teams[0]["users"] < FEW_USERS:
        message = f"With fewer than {FEW_USERS:,} users the intervals are approximate."
        yield Finding("few_users", message)


def _method(design: Teams) -> dict[str, Any]:
    experiment = design.experiment
    return {
        "control": design.teams[0],
        "primary": design.primary.name,
        "grades": design.grades,
        "alpha": experiment.alpha,
        "horizon": experiment.horizon,
        "planned_users": experiment.planned_users if experiment.horizon == "sequential" else None,
        "max_requests": experiment.max_requests,
        "unit": "user" if design.users else "request",
        "test": "team-draft interleaving",
    }

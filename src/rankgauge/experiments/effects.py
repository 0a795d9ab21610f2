"""Tests each metric of a variant against the control, overall and in segments."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rankgauge.base.display import figure, natural, p_value, span
from rankgauge.experiments.design import Design
from rankgauge.experiments.metrics import NDCG
from rankgauge.experiments.summary import Cell, Summary
from rankgauge.statistics.horizons import Horizon
from rankgauge.statistics.moments import Moments


@dataclass(frozen=True)
class Effect:
    """A variant against the control.

    The interval and ``p_adjusted`` allow for the number of variants and segments. ``harmed`` says
    that the primary metric or a guardrail got worse, and allows for the number of guardrails too.
    ``variance_removed`` is the fraction of the difference's variance that CUPED took away.
    """

    variant: str
    metric: str
    control_value: float
    value: float
    difference: float
    lift: float
    interval: tuple[float, float]
    p_value: float
    p_adjusted: float
    guardrail: bool
    lower_is_better: bool
    harmed: bool
    variance_removed: float = 0.0

    @property
    def direction(self) -> int:
        """1 or -1 where the interval lies above or below 0, and otherwise 0."""
        return (self.interval[0] > 0) - (self.interval[1] < 0)

    @property
    def benefit(self) -> int:
        """1 or -1 where the interval lies on the good or the bad side of 0, and otherwise 0."""
        return -self.direction if self.lower_is_better else self.direction

    @property
    def possible_harm(self) -> float:
        """The bad end of the interval, as a part of the control's value."""
        harm = self.interval[1] if self.lower_is_better else -self.interval[0]
        return harm / abs(self.control_value) if self.control_value else math.nan

    def change(self) -> str:
        """The effect in words, as ``revenue fell by 64.0%``."""
        visible = 0.0005 <= abs(self.lift) < math.inf  # Otherwise it would read as 0.0%.
        amount = f"{abs(self.lift):.1%}" if visible else f"{abs(self.difference):.4g}"
        return f"{self.metric} {'rose' if self.difference > 0 else 'fell'} by {amount}"

    def cells(self) -> list[str]:
        values = [figure(self.control_value), figure(self.value), figure(self.difference, "+.4f")]
        lift = figure(self.lift, "+.1%")
        return [*values, lift, span(self.interval, "+.4f"), p_value(self.p_adjusted)]


@dataclass(frozen=True)
class SegmentEffect:
    by: str
    value: str
    users: int
    effect: Effect  # on the primary metric
    others: Sequence[Effect]  # on the other metrics

    @property
    def name(self) -> str:
        return f"{self.by}={self.value}"


def variant_effects(
    summary: Summary, control: str, variant: str, design: Design, horizon: Horizon
) -> list[Effect]:
    """The effect on each metric, the primary one first."""
    sides = [Moments.stack([summary.moments[Cell(name)]]) for name in (control, variant)]
    # Click nDCG can rise as clicks fall, so reward is tested as keenly as the primary metric.
    return list(_effects(variant, sides, design, horizon, uncorrected="reward")[0])


def segment_effects(
    summary: Summary, control: str, variants: Sequence[str], design: Design, horizon: Horizon
) -> Iterator[SegmentEffect]:
    """The effects in each segment, corrected for the number of segments of its column."""
    nobody = Moments.raw(design.entries, np.zeros((len(design.entries),) * 2))
    segments = sorted({(cell.by, cell.value) for cell in summary.moments if cell.by})
    for by, size in Counter(by for by, _ in segments).items():
        values = sorted((value for column, value in segments if column == by), key=natural)
        sides = {
            name: Moments.stack([summary.moments.get(Cell(name, by, v), nobody) for v in values])
            for name in (control, *variants)
        }
        corrected = replace(horizon, tests=horizon.tests * size)
        found = {v: _effects(v, [sides[control], sides[v]], design, corrected) for v in variants}
        for at, value in enumerate(values):
            for name in variants:
                # Where rankers are interleaved, both sides are the same users.
                users = round(sides[control].units[at] + sides[name].units[at] * design.variants)
                primary, *others = found[name][at]
                yield SegmentEffect(by, value, users, primary, others)


def decide(effects: Sequence[Effect], design: Design) -> str:
    """One variant's verdict, from its effects with the primary one first."""
    primary = effects[0]
    if primary.benefit < 0:  # Click nDCG can fall merely because users do more.
        more_reward = any(effect.metric == "reward" and effect.benefit > 0 for effect in effects)
        return "conflict" if more_reward and design.primary.numerator == NDCG else "worse"
    if any(effect.harmed for effect in effects):
        return "conflict"
    return "better" if primary.benefit else "inconclusive"


def horizon_of(design: Design, users: int, tests: int = 1) -> Horizon:
    experiment = design.experiment
    sequential = experiment.horizon == "sequential"
    return Horizon(
        experiment.alpha, users / experiment.planned_users if sequential else None, tests
    )


def _effects(
    variant: str, sides: list[Moments], design: Design, horizon: Horizon, uncorrected: str = ""
) -> list[tuple[Effect, ...]]:
    """For each pair of stacked groups, the effect on each metric.

    The guardrails, other than one called ``uncorrected``, have one chance of a false alarm in all.
    """
    guardrails = [metric for metric in design.metrics[1:] if metric.guardrail]
    corrected = [metric for metric in guardrails if metric.name != uncorrected]
    by_metric = []
    for metric in design.metrics:
        before, after, gap, removed = design.contrast(metric, sides)
        p, half_width = horizon.p_value(gap), horizon.half_width(gap)
        adjusted = np.minimum(p * horizon.tests, 1)
        adverse = gap.value > 0 if metric.lower_is_better else gap.value < 0
        alpha = horizon.alpha / (len(corrected) if metric in corrected else 1)
        harmed = adverse & (adjusted < alpha) & (metric in (design.primary, *guardrails))
        columns = (before, after, gap.value, half_width, p, adjusted, harmed, removed)
        by_metric.append(
            [
                Effect(
                    variant=variant,
                    metric=metric.name,
                    control_value=base,
                    value=value,
                    difference=change,
                    lift=change / abs(base) if base and design.variants else math.nan,
                    interval=(change - half, change + half),
                    p_value=own_p,
                    p_adjusted=own_adjusted,
                    guardrail=metric in guardrails,
                    lower_is_better=metric.lower_is_better,
                    harmed=harm,
                    variance_removed=own_removed,
                )
                for base, value, change, half, own_p, own_adjusted, harm, own_removed in zip(
                    *(column.tolist() for column in columns), strict=True
                )
            ]
        )
    return list(zip(*by_metric, strict=True))

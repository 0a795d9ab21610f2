"""What an interleaving test measures. Every user sees both rankers, and is their own control."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from rankgauge.base.errors import unknown
from rankgauge.base.ragged import Array
from rankgauge.experiments.design import Contrast, Design
from rankgauge.experiments.metrics import BUILT_IN, REQUESTS, USERS, Metric, Total
from rankgauge.inputs.logs.actions import ActionGrades
from rankgauge.statistics.moments import Moments
from rankgauge.statistics.ratios import Difference, paired_difference

PREFERENCE = Metric("preference", Total("prefers"), USERS)
# A fair draft gives both teams as much of each.
EXPOSURES = (
    Metric("items shown", Total("shown", pl.col("item").is_not_null()), REQUESTS),
    Metric("items over their position", Total("exposure", 1 / pl.col("position")), REQUESTS),
)
_ROUNDING = 1e-9  # Credits that differ by less are tied.


@dataclass(frozen=True)
class Teams(Design):
    """The design for a log whose ``team`` column names the ranker credited with each item.

    Each total is kept once for each team, as ``reward:0`` and ``reward:1``. A user prefers the
    team whose items earned more reward over all the user's requests.
    """

    variants: bool = False
    teams: tuple[str, str] = ("a", "b")  # the control first

    @cached_property
    def reward(self) -> Metric:
        """An item earns the grade of its strongest action, and nothing for being shown."""
        grading = replace(ActionGrades.of(self.grades), shown=0.0)
        return Metric("reward", Total("reward", grading.strongest(grading.actions)), REQUESTS)

    @cached_property
    def metrics(self) -> list[Metric]:
        business = [
            metric
            for metric in self.declared
            if metric.numerator not in BUILT_IN and metric.denominator == REQUESTS
        ]
        metrics = [PREFERENCE, self.reward, *business]
        primary = PREFERENCE.name if self.experiment.primary == "ndcg" else self.experiment.primary
        if primary not in (names := [metric.name for metric in metrics]):
            raise unknown("primary for interleaving:", primary, names)
        return sorted(metrics, key=lambda metric: metric.name != primary)

    @cached_property
    def totals(self) -> list[Total]:
        team = pl.col("team").cast(pl.String)
        return [
            REQUESTS,
            *(
                replace(total, name=name, rows=pl.when(team == own).then(total.rows))
                for metric in (*self.metrics, *EXPOSURES)
                if (total := metric.numerator).rows is not None
                for name, own in zip(self.sides(metric), self.teams, strict=True)
            ),
        ]

    @cached_property
    def entries(self) -> tuple[str, ...]:
        return (USERS.name, *self.sums, *self.sides(PREFERENCE))

    @cached_property
    def centred(self) -> dict[str, str]:
        return {}

    def sides(self, metric: Metric) -> list[str]:
        """The entries that hold the metric's numerator for each team."""
        return [f"{metric.numerator.name}:{side}" for side in (0, 1)]

    def entries_of(self, metric: Metric) -> tuple[str, ...]:
        names = [USERS.name, metric.denominator.name, *self.sides(metric), *self.sides(PREFERENCE)]
        return tuple(dict.fromkeys(names))

    def _derive(self, row: dict[str, Array]) -> None:
        control, variant = (row[name] for name in self.sides(self.reward))
        for name, lead in zip(self.sides(PREFERENCE), (-1, 1), strict=True):
            row[name][:] = lead * (variant - control) > _ROUNDING

    def contrast(self, metric: Metric, sides: Sequence[Moments]) -> Contrast:
        """Both sides are the same users, so only the first is read."""
        users = sides[0]
        control, variant = ((name, metric.denominator.name) for name in self.sides(metric))
        decided = np.sum([users.sum(name) for name in self.sides(PREFERENCE)], axis=0)
        differing = users.units if metric in EXPOSURES else decided
        gap = paired_difference(users.ratio({variant: 1.0, control: -1.0}), differing)
        means = (users.ratio({own: 1.0}).mean for own in (control, variant))
        return Contrast(next(means), next(means), gap, np.zeros_like(gap.value))

    def kept_apart(self, users: Moments) -> bool:
        """Whether users saw lists of several items from one team alone, as in an A/B test."""
        shown = self.sides(EXPOSURES[0])
        if sum(map(users.sum, shown)) < 2 * users.sum(REQUESTS.name):
            return False
        control, variant = map(users.names.index, shown)
        squares = users.products[control, control] + users.products[variant, variant]
        # A draft shows each user both teams alike, which makes this product half the squares.
        return bool(users.products[control, variant] < squares / 20)

    def placebo(self, halves: Sequence[Moments]) -> Difference:
        """The primary metric's difference, once half the users have had their teams swapped."""
        kept, swapped = halves
        products = kept.products + self.swap(swapped).products
        return self.contrast(self.primary, [Moments.raw(kept.names, products)]).gap

    def swap(self, users: Moments) -> Moments:
        """The same users, with each team's totals given to the other."""
        other = dict(self.sides(metric) for metric in (*self.metrics, *EXPOSURES))
        other |= {variant: control for control, variant in other.items()}
        order = [users.names.index(other.get(name, name)) for name in users.names]
        return Moments.raw(users.names, users.products[..., order, :][..., order])

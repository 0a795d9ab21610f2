"""Plans how many users a test needs."""

import math
from dataclasses import dataclass
from typing import Any

from rankgauge.base.display import Block
from rankgauge.base.errors import InputError
from rankgauge.base.options import number, refuse_unknown
from rankgauge.base.results import Result
from rankgauge.online.options import Planning
from rankgauge.statistics.horizons import Horizon


@dataclass(repr=False)
class SampleSize(Result):
    effect: float
    deviation: float
    planning: Planning

    def __post_init__(self) -> None:
        plan = self.planning
        sequential = plan.horizon == "sequential"
        horizon = Horizon(plan.alpha / (plan.variants - 1), 1.0 if sequential else None)
        at_one_user = horizon.detectable(2 * self.deviation**2, plan.power)
        self.users_per_variant = max(2, math.ceil((at_one_user / self.effect) ** 2))
        self.users = self.users_per_variant * plan.variants
        self.method = plan.to_dict() | {"horizon": plan.horizon or "fixed"}
        self.findings = []

    def content(self) -> dict[str, Any]:
        names = ("effect", "deviation", "users_per_variant", "users")
        return {name: getattr(self, name) for name in names}

    def blocks(self) -> list[Block]:
        return [
            f"To find a difference of {self.effect:g} with chance {self.planning.power:.0%}, plan "
            f"for {self.users_per_variant:,} users in each variant, {self.users:,} in all."
        ]


def sample_size(effect: float, deviation: float, **options: Any) -> SampleSize:
    """The users needed, in an equal split, to find a true difference of ``effect``.

    ``deviation`` is the metric's standard deviation per user. Every A/B result has one; take it
    from a log that is as long as the planned test.
    """
    refuse_unknown(options, Planning)
    for name, value in (("effect", effect), ("deviation", deviation)):
        try:
            number(1e-50, 1e50)(value)
        except ValueError:
            raise InputError(f"{name} cannot be {value!r}: give a number above 0.") from None
    return SampleSize(float(effect), float(deviation), Planning.pick(options))

"""Plans how many users a test needs."""

import math
from dataclasses import dataclass
from typing import Any

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block
from rankgauge.base.errors import InputError, unknown
from rankgauge.base.options import number, refuse_unknown
from rankgauge.base.results import Result
from rankgauge.base.signatures import takes
from rankgauge.experiments.options import Planning
from rankgauge.experiments.variants import usual_control
from rankgauge.statistics.horizons import Horizon


@dataclass(repr=False)
class SampleSize(Result):
    """The ``users`` that a test needs in all; ``users_per_variant`` is the smallest variant's."""

    effect: float
    deviation: float
    planning: Planning

    def __post_init__(self) -> None:
        plan = self.planning
        sequential = plan.horizon == "sequential"
        shares = plan.split or dict.fromkeys(map(str, range(plan.variants)), 1 / plan.variants)
        # Of an unknown control, assume the worst.
        control = (plan.split and plan.control) or usual_control(shares)
        control = control or min(shares, key=shares.__getitem__)
        if control not in shares:
            raise unknown("control", control, shares)
        smallest = min(share for name, share in shares.items() if name != control)
        horizon = Horizon(plan.alpha, 1.0 if sequential else None, len(shares) - 1)
        variance = self.deviation**2 * (1 / shares[control] + 1 / smallest)
        users = (horizon.detectable(variance, plan.power) / self.effect) ** 2
        self._sizes = {name: max(2, math.ceil(users * share)) for name, share in shares.items()}
        self.users, self.users_per_variant = sum(self._sizes.values()), min(self._sizes.values())
        self.method = plan.to_dict() | {"horizon": plan.horizon or "fixed", "variants": len(shares)}
        self.findings = []

    def content(self) -> dict[str, Any]:
        names = ("effect", "deviation", "users_per_variant", "users")
        return {name: getattr(self, name) for name in names}

    def blocks(self) -> list[Block]:
        each = f"{self.users_per_variant:,} users in each variant"
        if self.planning.split:
            each = ", ".join(f"{size:,} users in {name}" for name, size in self._sizes.items())
        return [
            f"To find a difference of {self.effect:g} with chance {self.planning.power:.0%}, plan "
            f"for {each}, {self.users:,} in all."
        ]

    def _tables(self) -> dict[str, Any]:
        return {"variants": [{"variant": name, "users": n} for name, n in self._sizes.items()]}

    def _chart(self) -> Chart:
        return Chart("Users by variant", [Point(*pair) for pair in self._sizes.items()], ",")


@takes(Planning)
def sample_size(effect: float, deviation: float, **options: Any) -> SampleSize:
    """Plan how many users an A/B test needs.

    Args:
        effect: The true difference in the metric that the test should find.
        deviation: The metric's standard deviation per user. Every A/B result has one; take it
            from a log that is as long as the planned test.

    Returns:
        A ``SampleSize``, with ``users`` in all and ``users_per_variant``.

    Raises:
        InputError: A number is out of range, or an option is unknown.
    """
    refuse_unknown(options, Planning)
    for name, value in (("effect", effect), ("deviation", deviation)):
        try:
            number(1e-50, 1e50)(value)
        except ValueError:
            raise InputError(f"{name} cannot be {value!r}: give a number above 0.") from None
    return SampleSize(float(effect), float(deviation), Planning.pick(options))

"""Plans how many users a test needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, counted
from rankgauge.base.errors import unknown
from rankgauge.base.results import Result
from rankgauge.experiments.options import Planning
from rankgauge.experiments.variants import usual_control
from rankgauge.statistics.horizons import Horizon


@dataclass(repr=False)
class SampleSize(Result):
    """The ``users`` that a test needs in all; ``users_per_variant`` is the smallest variant's.

    ``days`` is None unless ``users_per_day`` or a log with times says how users arrive.
    """

    effect: float
    deviation: float
    planning: Planning
    users_by_day: Sequence[int] = ()  # the distinct users of a log, up to each of its days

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
        if plan.interleaved:
            users = (horizon.detectable(self.deviation**2, plan.power) / self.effect) ** 2
            shares = {"interleaved": 1.0}
        self._sizes = {name: max(2, math.ceil(users * share)) for name, share in shares.items()}
        self.users, self.users_per_variant = sum(self._sizes.values()), min(self._sizes.values())
        self.method = plan.to_dict() | {"horizon": plan.horizon or "fixed", "variants": len(shares)}
        self.findings = []
        self.days = _days(self.users, self.users_by_day) if self.users_by_day else None
        if plan.users_per_day:
            self.days = math.ceil(self.users / plan.users_per_day)

    def content(self) -> dict[str, Any]:
        names = ("effect", "deviation", "users_per_variant", "users", "days")
        return {name: getattr(self, name) for name in names}

    def blocks(self) -> list[Block]:
        each = f"{self.users_per_variant:,} users in each variant"
        if self.planning.split:
            each = ", ".join(f"{size:,} users in {name}" for name, size in self._sizes.items())
        size = f"{each}, {self.users:,} in all"
        if self.planning.interleaved:
            size = f"{self.users:,} users"
        time = ""
        if self.days:
            time = f" At this traffic that takes about {counted(self.days, 'day')}."
            if self.users_by_day and self.users > self.users_by_day[-1]:
                time += " It takes longer if new users become scarcer than at the log's end."
        elif self.users_by_day:
            time = " The log's last days brought no new user, so waiting will not get there."
        return [
            f"To find a difference of {self.effect:g} with chance {self.planning.power:.0%}, plan "
            f"for {size}.{time}"
        ]

    def _tables(self) -> dict[str, Any]:
        return {"variants": [{"variant": name, "users": n} for name, n in self._sizes.items()]}

    def _chart(self) -> Chart:
        return Chart("Users by variant", [Point(*pair) for pair in self._sizes.items()], ",")


def _days(users: int, users_by_day: Sequence[int]) -> int | None:
    """The days in which a test becomes as precise as ``users`` of this log's users make it.

    A shorter test has fewer requests of each user, so it gets only its fraction of the precision.
    A longer one gains by new users alone, who arrive as they did in the log's last week.
    """
    length, seen = len(users_by_day), users_by_day[-1]
    if users <= seen or length == 1:
        return math.ceil(length * users / seen)
    recent = min(7, length // 2)
    arrivals = (seen - users_by_day[-1 - recent]) / recent
    return length + math.ceil((users - seen) / arrivals) if arrivals else None

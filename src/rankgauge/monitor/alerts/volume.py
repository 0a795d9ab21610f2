"""Learns how many requests a variant usually has, and finds when they go missing."""

import math
from dataclasses import dataclass, field

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.monitor.alerts.baseline import WEEK
from rankgauge.monitor.options import DAY, HOUR

ENOUGH = 40  # requests, whose absence is no accident
_KEPT = 3 * WEEK + 2  # hours
_RECOVERED = 4.0  # the log likelihood ratio that ends a shortfall


@dataclass
class Volume:
    first_hour: int  # the first whole one
    hours: Array = field(default_factory=lambda: np.zeros(_KEPT))  # requests; the newest is last
    last_hour: int = 0
    own: float = 0.0  # recent requests of this variant,
    others: float = 0.0  # and of the others at the same times

    def record(self, start: int, end: int, requests: float) -> None:
        first, last = start // HOUR, (end - 1) // HOUR
        if (shift := min(last - self.last_hour, _KEPT)) > 0:
            self.hours, self.last_hour = np.append(self.hours[shift:], np.zeros(shift)), last
        self.hours[first - last - 1 :] += requests / (last - first + 1)

    def learn_share(self, seconds: int, requests: float, others: float) -> None:
        if others:
            kept = math.exp(-seconds / (2 * DAY))
            self.own, self.others = self.own * kept + requests, self.others * kept + others

    def expected(self, start: int, end: int, others: float) -> float:
        """The fewest requests that would be usual, by the clock or by the other variants."""
        hours = range(start // HOUR, (end - 1) // HOUR + 1)
        length = (end - start) / HOUR
        by_clock = sum(map(self._usual, hours)) / len(hours) * length
        if self.others < ENOUGH:
            return by_clock
        # The cap keeps a flood in another variant from passing for a loss in this one.
        return max(by_clock, min(others * self.own / self.others, self.hours.max() * length))

    def usual_between(self, start: int, end: int) -> float:
        """The requests of those hours on the busiest earlier week, or day; inf on the first day."""
        known = self._known()
        if len(known) < 24:
            return math.inf
        cycle = WEEK if len(known) >= WEEK else 24
        hours = range(start // HOUR + 1, min(end, start + WEEK * HOUR) // HOUR)
        return sum(known[(hour - self.last_hour) % cycle - cycle :: -cycle].max() for hour in hours)

    def _known(self) -> Array:
        """The requests of each whole hour before the last."""
        return self.hours[max(0, self.first_hour - self.last_hour + _KEPT - 1) : -1]

    def _usual(self, hour: int) -> float:
        known = self._known()
        if len(known) < 24:  # The first night may be silent.
            return 0.0
        if len(known) <= WEEK:  # So may the first weekend, if the nights are.
            days = np.pad(known, (0, -len(known) % 24)).reshape(-1, 24)
            return float(days.max(axis=0).min()) / 4

        def lower_median(hour: int) -> float:
            weeks = sorted(known[(hour - self.last_hour) % WEEK - WEEK :: -WEEK][:3].tolist())
            return float(weeks[(len(weeks) - 1) // 2])

        # The hours on each side allow for summer time, and for offices that open at half past.
        return min(map(lower_median, (hour - 1, hour, hour + 1)))


@dataclass
class Shortfall:
    """A cumulative sum for counts that fall under a quarter of those expected."""

    onset: int = 0
    observed: float = 0.0
    expected: float = 0.0
    evidence: float = 0.0
    recovery: float = 0.0
    recovery_onset: int = 0

    @property
    def certain(self) -> bool:
        return self.evidence >= 0.4 * ENOUGH

    @property
    def recovered(self) -> bool:
        return self.recovery > _RECOVERED

    def add(self, start: int, observed: float, expected: float, burst: float) -> None:
        # The log likelihood ratio of a tenth against half of the expected bursts, as Poisson.
        evidence = (0.4 * expected - math.log(5) * observed) / burst
        if self.certain:
            self.recovery_onset = self.recovery_onset if self.recovery else start
            self.recovery = max(0.0, self.recovery - evidence)
        else:
            if not self.evidence:
                self.onset, self.observed, self.expected = start, 0.0, 0.0
            self.evidence = max(0.0, self.evidence + evidence)
        if not self.recovery:
            self.observed += observed
            self.expected += expected

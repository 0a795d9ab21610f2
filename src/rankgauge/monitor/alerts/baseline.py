"""Learns a metric's usual level for each hour of the week, and finds steps away from it.

A Kalman filter holds the logarithm of each hour's level, and a passing deviation that all hours
share. Its prior allows for daily and weekly swings, so an hour that has not been seen yet is judged
leniently. Each recent period is tried as the onset of a step, by a generalised likelihood ratio.
A step that is found is taken out of the filter again, which learns nothing more until it is over.
"""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.monitor.alerts.alert import LASTING
from rankgauge.monitor.options import DAY, HOUR

WEEK = 168  # hours
_ALARM = 3.7  # standard errors
_FEWEST_REQUESTS = 50  # since an onset, for the normal approximation to hold
_MOST_ONSETS, _OLDEST_ONSET = 60, 3 * DAY
_LASTING_RISE = 2 * DAY
# Noise beyond sampling, as fractions of the level: over a day, in a period, and in a step's size.
_PASSING_NOISE, _PERIOD_NOISE, _STEP_NOISE = 0.012, 0.005, 0.01
# The log likelihood ratio in favour of the usual level: its most in one period, and two thresholds.
_MOST_EVIDENCE, _RECOVERING, _RECOVERED = 3.0, 2.5, 8.0
# The columns of ``Baseline.onsets``. The rest are the effect of a unit step on the filter's state.
_TIME, _EVIDENCE, _INFORMATION, _REQUESTS, _EXPECTED, _EFFECT = range(6)


@dataclass
class Step:
    """A departure from the usual level. Its sums run from the onset to any recovery."""

    onset: int
    sums: Array  # requests, their observed total and their expected total
    since_recovery: Array = field(default_factory=lambda: np.zeros(3))
    recovery: float = 0.0  # the evidence that the level is back
    recovery_onset: int = 0
    outcome: str = ""  # recovered or lasting, once it is over

    @property
    def size(self) -> float:
        return float(self.sums[1] / self.sums[2] - 1)

    @property
    def recovering(self) -> bool:
        return self.recovery > _RECOVERING


@dataclass
class Baseline:
    time: int
    state: Array
    covariance: Array
    onsets: Array  # a row for each period that may yet prove to be the onset of a step
    first_seen: Array  # when each hour of the week was first observed
    step: Step | None = None
    # The mean square of past scores above the usual level, which shows if traffic is noisier than
    # assumed. Scores below it would let a slow drop hide itself.
    noise: float = 1.0
    noise_hours: float = 72.0

    @classmethod
    def starting(cls, time: int, level: float) -> "Baseline":
        state = np.append(np.full(WEEK, math.log(level)), 0)
        covariance = _swings().copy()
        covariance[:WEEK, :WEEK] += 0.25
        covariance[WEEK, WEEK] = _PASSING_NOISE**2
        onsets = np.zeros((0, _EFFECT + WEEK + 1))
        return cls(time, state, covariance, onsets, np.full(WEEK, np.inf))

    def usual(self, time: int) -> float:
        return math.exp(self.state[time // HOUR % WEEK] + self.state[WEEK])

    def observe(self, time: int, requests: float, value: float, variance: float) -> Step | None:
        """Take a period's mean and its sampling variance. Gives the step that it is part of."""
        elapsed, hour = time - self.time, time // HOUR % WEEK
        self._advance(time)
        self.first_seen[hour] = min(self.first_seen[hour], time)
        usual = self.usual(time)
        shared = self.covariance[hour] + self.covariance[WEEK]
        residual = value / usual - 1
        spread = shared[hour] + shared[WEEK] + variance / usual**2 + _PERIOD_NOISE**2
        if self.step:
            sums = requests * np.array([1, value, usual])
            return self._follow(self.step, sums, residual, spread)

        onsets = self.onsets = self._with_onset(time)
        unexplained = 1 - onsets[:, _EFFECT + hour] - onsets[:, _EFFECT + WEEK]
        onsets[:, _EVIDENCE] += unexplained * (residual / spread)
        onsets[:, _INFORMATION] += unexplained**2 / spread
        onsets[:, _REQUESTS] += requests
        onsets[:, _EXPECTED] += requests * usual * np.exp((unexplained - 1) * self._sizes())
        gain = shared / spread
        onsets[:, _EFFECT:] += np.outer(unexplained, gain)
        self.state += gain * residual
        self.covariance -= np.outer(gain, shared)
        self._find_step(elapsed)
        return self.step

    def _advance(self, time: int) -> None:
        """The passing deviation fades within days, and the levels themselves wander slowly."""
        days, self.time = (time - self.time) / DAY, time
        kept = math.exp(-days)
        for part in (self.state, self.covariance, self.covariance.T, self.onsets):
            part[..., -1] *= kept
        self.covariance += days * _wandering()
        self.covariance[WEEK, WEEK] += _PASSING_NOISE**2 * (1 - kept**2)

    def _with_onset(self, time: int) -> Array:
        """The onsets with this period added. Older ones are thinned to keep their number down."""
        onsets = self.onsets
        if len(onsets) > 6 and onsets[0, _TIME] < time - _OLDEST_ONSET:
            onsets = onsets[1:]
        if len(onsets) >= _MOST_ONSETS:
            times = onsets[:, _TIME]
            crowded = 1 + np.argmin((times[2:] - times[:-2]) / (time - times[1:-1]))
            onsets = np.delete(onsets, crowded, axis=0)
        newest = np.zeros((1, onsets.shape[1]))
        newest[0, _TIME] = time
        return np.concatenate([onsets, newest])

    def _sizes(self) -> Array:
        return np.asarray(self.onsets[:, _EVIDENCE] / self.onsets[:, _INFORMATION])

    def _find_step(self, elapsed: int) -> None:
        onsets, sizes = self.onsets, self._sizes()
        errors = np.sqrt(1 / onsets[:, _INFORMATION] + _STEP_NOISE**2)
        # Where actions are rare, a single one is many standard errors above the usual level.
        judged = (onsets[:, _REQUESTS] >= _FEWEST_REQUESTS) & (errors < 1 / _ALARM)
        scores = sizes / errors * judged
        best = int(np.argmax(np.abs(scores)))
        if abs(scores[best]) < _ALARM * math.sqrt(max(self.noise, 1)):
            hours = min(elapsed / HOUR, 24)
            self.noise_hours = min(self.noise_hours + hours, 4 * WEEK)
            square = 2 * float(np.mean(np.maximum(scores, 0) ** 2))
            self.noise += (square - self.noise) * hours / self.noise_hours
            return
        onset, size = onsets[best], max(float(sizes[best]), -1)
        effect = onset[_EFFECT:]
        self.state -= effect * sizes[best]
        self.covariance += np.outer(effect, effect) / onset[_INFORMATION]
        expected = onset[_EXPECTED]
        sums = np.array([onset[_REQUESTS], expected * (1 + size), expected])
        self.step, self.onsets = Step(int(onset[_TIME]), sums), onsets[:0]

    def _follow(self, step: Step, sums: Array, residual: float, spread: float) -> Step:
        """Weigh the usual level against the step's, with a cumulative sum."""
        evidence = ((residual - step.size) ** 2 - residual**2) / (2 * spread)
        if not step.recovery:
            step.recovery_onset = self.time
        step.recovery = max(0, step.recovery + min(max(evidence, -_RECOVERED), _MOST_EVIDENCE))
        step.since_recovery += sums
        if not step.recovery:
            step.sums, step.since_recovery = step.sums + step.since_recovery, np.zeros(3)
        if step.recovery > _RECOVERED:
            step.outcome, self.step = "recovered", None
            self._allow_for_a_swing(step)
        elif self.time - step.onset >= (LASTING if step.size < 0 else _LASTING_RISE):
            step.outcome, self.step = "lasting", None
            self.state[:WEEK] += math.log(max(1 + step.size, 0.001))
            self.covariance[:WEEK, :WEEK] += 0.1**2
        return step

    def _allow_for_a_swing(self, step: Step) -> None:
        """A step in hours never seen before may be their usual level, and must not recur daily."""
        hours = np.zeros(WEEK, bool)
        hours[np.arange(step.onset // HOUR, step.recovery_onset // HOUR) % WEEK] = True
        seen = self.first_seen < step.onset
        daily = hours.reshape(7, 24).any(axis=0) & ~seen.reshape(7, 24).any(axis=0)
        for unseen in (hours & ~seen, np.tile(daily, 7)):
            doubt = unseen * min(abs(step.size), 0.4) / 2
            self.covariance[:WEEK, :WEEK] += np.outer(doubt, doubt)


@cache
def _swings() -> Array:
    """The prior covariance of the hours: a daily swing, a weekly one, and a weekend of its own."""
    hours = np.arange(WEEK)

    def alike(cycle: int, within: float) -> Array:
        apart = np.abs(hours[:, None] - hours) % cycle
        return np.asarray(np.exp(-np.minimum(apart, cycle - apart) / within))

    weekend = np.isin(hours // 24, (2, 3))  # The epoch began on a Thursday.
    swings = 0.08**2 * alike(24, 6) + 0.03**2 * alike(WEEK, 10) + 0.01**2 * np.eye(WEEK)
    return np.pad(swings + 0.05**2 * np.outer(weekend, weekend), (0, 1))


@cache
def _wandering() -> Array:
    """The covariance of one day's lasting change in the hours' levels."""
    return np.asarray(np.pad(np.full((WEEK, WEEK), 0.004**2), (0, 1)) + _swings() / 1000)

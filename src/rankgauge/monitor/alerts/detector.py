"""Judges each closed period of an experiment's variants, and raises and ends their alerts."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.monitor.alerts.alert import LASTING, Alert
from rankgauge.monitor.alerts.baseline import Baseline, Step
from rankgauge.monitor.alerts.volume import Shortfall, Volume
from rankgauge.monitor.options import DAY, HOUR

_ENOUGH_SCORE = 20  # a total of nDCG whose absence is no accident, and from which levels are learnt
_LEAST_LEVEL = 0.02  # the nDCG that is assumed until an action has been seen
_FAMILIAR = 50  # requests, from which a segment's own level counts more than the overall one
_LARGEST_BURST = 10  # Users outnumber buckets in heavy traffic, where a burst hardly matters.
_CORRELATION = 0.2  # what is assumed between the scores of one user's requests
_ROUNDING = 1e-9


class Period(NamedTuple):
    """One variant's traffic in one period, without its robots."""

    requests: float = 0.0
    score: float = 0.0  # the sum of nDCG
    variance: float = 0.0  # of the mean, with users as the units; 0 if there is only one
    # Rows of group id, requests and score; None where robots would distort them.
    groups: Array | None = None
    users: float = 0.0  # as far as buckets tell them apart
    pairs: float = 0.0  # ordered pairs of requests that have the same user


@dataclass
class Mix:
    """How each group of segments scores, relative to the others."""

    sums: Array = field(
        default_factory=lambda: np.zeros((3, 0))
    )  # requests, score, recent requests
    scale: float = 0.0  # makes levels relative, so that the first mix is worth 1

    def worth(self, groups: Array) -> tuple[float, float]:
        """What this mix would score if each group kept its level, and the variance of that."""
        ids, requests = groups[0].astype(int), groups[1]
        if (lacking := ids.max() + 1 - self.sums.shape[1]) > 0:
            self.sums = np.pad(self.sums, ((0, 0), (0, lacking)))
        if not self.scale:
            return 1.0, 0.0
        past = self.sums[:2, ids]
        is_new = past[0] < min(_FAMILIAR, self.sums[0].sum() / 100)  # It sets its own level.
        levels = self._levels(past + groups[1:] * is_new) * self.scale
        mean = float(requests @ levels / requests.sum())
        # A few requests may all be in one group, so the recent mix's spread is a floor.
        recent, usual = self.sums[2] / self.sums[2].sum(), self._levels(self.sums) * self.scale
        spreads = (
            requests @ (levels - mean) ** 2 / requests.sum(),
            recent @ (usual - recent @ usual) ** 2,
        )
        return mean, float(max(spreads) / requests.sum())

    def learn(self, groups: Array, seconds: int) -> None:
        """Better knowledge of the levels leaves the worth of the recent mix as it was."""
        ids, sums = groups[0].astype(int), self.sums
        sums[2] *= math.exp(-seconds / DAY)
        sums[2, ids] += groups[1]
        before = sums[2] @ self._levels(sums) * self.scale if self.scale else sums[2].sum()
        sums[:2] *= math.exp(-seconds / (28 * DAY))
        sums[:2, ids] += groups[1:]
        if sums[1].sum() > _ROUNDING:
            self.scale = float(before / (sums[2] @ self._levels(sums)))

    def _levels(self, sums: Array) -> Array:
        overall = self.sums[1].sum() / self.sums[0].sum()
        return np.asarray((sums[1] + _FAMILIAR * overall) / (sums[0] + _FAMILIAR))


@dataclass
class Detector:
    """All that is remembered of one variant."""

    variant: str
    start: int
    volume: Volume
    shortfall: Shortfall = field(default_factory=Shortfall)
    mix: Mix = field(default_factory=Mix)
    quality_baseline: Baseline | None = None
    mix_baseline: Baseline | None = None
    requests: float = 0.0  # Recent sums, of periods that had no alert about quality or actions.
    score: float = 0.0
    squares: float = 0.0  # each period's variance, times its requests squared
    burst: float = 0.0  # a user's usual requests in a period, which come or fail together
    idle_onset: int = 0  # The latest run of requests without any action.
    idle_requests: float = 0.0
    active: dict[str, Alert] = field(default_factory=dict)

    def season(self, now: int) -> str:
        age = now - self.start if self.quality_baseline else 0
        return "weekly" if age >= 7 * DAY else "daily" if age >= DAY else "none"

    def judge(self, start: int, end: int, period: Period, others: float) -> list[Alert]:
        """The alerts that this period raises, continues or ends."""
        self._judge_volume(start, end, period.requests, others)
        if period.users > 1:
            burst = min(period.requests / period.users, _LARGEST_BURST)
            self.burst = 0.9 * self.burst + 0.1 * burst if self.burst else burst
        if period.requests and self._has_actions(start, period):
            self._judge_quality(start, end, period)
        alerts = list(self.active.values())
        self.active = {alert.code: alert for alert in alerts if alert.end is None}
        return alerts

    def _alert(self, code: str, onset: int, now: int, observed: float, expected: float) -> Alert:
        if code not in self.active:
            self.active[code] = Alert(code, self.variant, onset, now, season=self.season(now))
        alert = self.active[code]
        alert.observed, alert.expected = float(observed), float(expected)
        return alert

    def _judge_volume(self, start: int, end: int, requests: float, others: float) -> None:
        volume, shortfall = self.volume, self.shortfall
        volume.record(start, end, requests)
        shortfall.add(start, requests, volume.expected(start, end, others), self.burst or 1)
        if not shortfall.certain:
            if start > self.start:  # The variant may have begun late in its first period.
                volume.learn_share(end - start, requests, others)
            return
        figures = shortfall.observed, shortfall.expected
        alert = self._alert("missing_data", shortfall.onset, start, *figures)
        if shortfall.recovered:
            alert.finish(shortfall.recovery_onset)
        elif requests and start - shortfall.onset >= LASTING:
            alert.finish(start, "lasting")
            volume.own = volume.others = 0.0
            volume.first_hour = shortfall.onset // HOUR + 1
        if alert.end is not None:
            self.shortfall = Shortfall()

    def _has_actions(self, start: int, period: Period) -> bool:
        """False while actions are missing, so that such periods teach the baselines nothing."""
        if period.score > _ROUNDING:
            self.idle_requests = 0.0
            if alert := self.active.get("missing_actions"):
                alert.finish(start)
            return alert is None  # They came back at some time within this period.
        self.idle_onset = self.idle_onset if self.idle_requests else start
        self.idle_requests += period.requests
        level = self.score / self.requests if self.score else _LEAST_LEVEL
        if level * self.idle_requests < _ENOUGH_SCORE * math.sqrt(self.burst or 1):
            return self.score > 0
        self._alert("missing_actions", self.idle_onset, start, 0.0, level)
        return False

    def _judge_quality(self, start: int, end: int, period: Period) -> None:
        requests, mean = period.requests, period.score / period.requests
        worth, worth_variance = (1.0, 0.0)
        if period.groups is not None:
            worth, worth_variance = self.mix.worth(period.groups)
        elif self.mix_baseline:
            worth = self.mix_baseline.usual(start)
        if self.quality_baseline and self.mix_baseline:
            variance = self._variance(start, period) / worth**2
            step = self.quality_baseline.observe(start, requests, mean / worth, variance)
            if step and step.size < 0:
                self._report("quality_drop", step, start, worth)
            if period.groups is not None:
                # A user's requests mostly share their segments, which widens the mix's spread.
                step = self.mix_baseline.observe(start, requests, worth, 4 * worth_variance)
                if step:
                    self._report("mix_shift", step, start, self.quality_baseline.usual(start))
            if self.quality_baseline.step:
                return
        kept = math.exp(-(end - start) / (7 * DAY))
        self.requests = self.requests * kept + requests
        self.score = self.score * kept + period.score
        self.squares = self.squares * kept + period.variance * requests**2
        if period.groups is not None and "mix_shift" not in self.active:
            self.mix.learn(period.groups, end - start)
        if not self.quality_baseline and self.score >= _ENOUGH_SCORE:
            self.quality_baseline = Baseline.starting(start, self.score / self.requests)
            self.mix_baseline = Baseline.starting(start, 1.0)

    def _variance(self, start: int, period: Period) -> float:
        """A period's own variance is too low when it has few users, or its mean happens to be."""
        level, requests = self.score / self.requests, period.requests
        most = level * max(1 - level, 0)  # that of scores which are all 0 or 1
        usual = self.squares / self.requests
        if not usual or self.season(start) == "none":
            usual = max(usual, most)
        # A burst of 0 means that every period has had one id, which then stands for no user.
        shared = _CORRELATION * most * period.pairs / requests if self.burst else 0
        return max(period.variance, usual / requests, (min(usual, most) + shared) / requests)

    def _report(self, code: str, step: Step, now: int, unit: float) -> None:
        """``unit`` turns the step's figures into nDCG."""
        alert = self._alert(code, step.onset, now, *(unit * step.sums[1:] / step.sums[0]))
        alert.state = "recovering" if step.recovering else "active"
        if step.outcome:
            alert.finish(step.recovery_onset if step.outcome == "recovered" else now, step.outcome)


def judge_periods(
    detectors: dict[str, Detector],
    periods: Mapping[int, Mapping[str, Period]],
    first: int,
    end: int,
    length: int,
) -> list[Alert]:
    """Judge the time from ``first`` to ``end``, given each variant's periods by their start."""
    alerts: dict[int, Alert] = {}
    for start, stop in _spans(
        periods, first if detectors else min(periods, default=end), end, length
    ):
        traffic = periods.get(start, {})
        for variant in traffic.keys() - detectors.keys():
            whole = -(-stop // HOUR)
            detectors[variant] = Detector(variant, start, Volume(whole, last_hour=start // HOUR))
        everyone = sum(period.requests for period in traffic.values())
        for variant, detector in sorted(detectors.items()):
            own = traffic.get(variant, Period())
            found = detector.judge(start, stop, own, everyone - own.requests)
            alerts |= {id(alert): alert for alert in found}
    return list(alerts.values())


def _spans(
    periods: Mapping[int, object], start: int, end: int, length: int
) -> Iterator[tuple[int, int]]:
    """Each period with traffic, and the time between them in spans of about an hour."""
    for busy in [*sorted(periods), end]:
        for idle in range(start, busy, stride := max(length, HOUR)):
            yield idle, min(idle + stride, busy)
        if busy < end:
            yield busy, (start := busy + length)

"""Tells missing data, a shift in traffic mix and a real drop apart in a series of periods."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankgauge.base.ragged import Array

FEWEST_PERIODS = 12  # of history, before quality and mix are judged
_RECENT = 72  # periods that are judged, and so kept out of the baseline
_ALARM = 5
_LEAST_NOISE = 0.001
_ENOUGH = 20  # requests, or score, whose absence is no accident


class Drift(NamedTuple):
    """What is wrong in the last period. The figures are requests for ``missing_data``."""

    code: str  # missing_data, missing_actions, mix_shift, quality_drop, or learning
    observed: float = 0.0
    expected: float = 0.0
    season: str = "none"  # weekly, daily or none


@dataclass(frozen=True)
class _Baseline:
    """Means by place in the season, over the periods that ``past`` gives a weight."""

    phases: Array
    past: Array

    @np.errstate(divide="ignore", invalid="ignore")
    def expected(self, values: Array) -> Array:
        """Each period's expectation from the others; NaN where its phase has no other."""
        own = np.nan_to_num(values) * self.past
        sums, weights = (np.bincount(self.phases, x)[self.phases] - x for x in (own, self.past))
        return np.where(weights > 0, sums / weights, np.nan)

    def noise(self, residuals: Array, requests: Array) -> Array:
        """The past residuals' deviation, widened for periods that are quieter than usual."""
        known = (self.past > 0) & np.isfinite(residuals)
        if known.sum() < FEWEST_PERIODS:
            return np.full(len(requests), np.inf)
        deviation = max(np.sqrt(np.mean(residuals[known] ** 2)), _LEAST_NOISE)
        usual = 1 / np.mean(1 / requests[known])
        return np.asarray(deviation * np.sqrt(np.maximum(1, usual / np.maximum(requests, 1))))


@np.errstate(divide="ignore", invalid="ignore")
def detect(requests: Array, scores: Array, per_day: int) -> list[Drift]:
    """Judge the last period, given sums with a row a period and a column a segment."""
    count = len(requests)
    learnt = count - min(_RECENT, count // 3)
    seasons = [("weekly", 7 * per_day), ("daily", per_day), ("none", 1)]
    season, length = next(pair for pair in seasons if learnt >= 3 * pair[1] or pair[1] == 1)
    phases, past = np.arange(count) % length, np.arange(count) < learnt
    volume, total = requests.sum(axis=1), scores.sum(axis=1)
    baseline, means = _Baseline(phases, volume * past), total / volume

    young = [Drift("learning")] * (learnt < FEWEST_PERIODS)
    if _too_few(volume[-1], usual_volume := _usual_volume(volume, per_day)):
        return [Drift("missing_data", float(volume[-1]), usual_volume, season), *young]
    if len(acted := np.flatnonzero(total > 1e-9)):
        level = total.sum() / volume[: acted[-1] + 1].sum()
        if level * volume[acted[-1] + 1 :].sum() >= _ENOUGH:
            return [Drift("missing_actions", 0.0, float(level), season), *young]
    usual = baseline.expected(means)

    # What each period would score if every segment kept its past level; a new one sets its own.
    levels = scores[past].sum(axis=0) / requests[past].sum(axis=0)
    levels = np.where(np.isnan(levels), scores.sum(axis=0) / requests.sum(axis=0), levels)
    mix = (requests * np.nan_to_num(levels)).sum(axis=1) / volume
    moved = mix - baseline.expected(mix)
    residuals = means - usual - moved
    noise = baseline.noise(residuals, volume)
    if np.isinf(noise[-1]):
        return [Drift("learning")]
    slack = 1 if season == "weekly" else 2  # A season that is not yet learnt looks like drift.

    found = []
    if _cusum(-(residuals / noise)[learnt:], slack):
        found.append(Drift("quality_drop", float(means[-1]), float((usual + moved)[-1]), season))
    shifts = (moved / np.maximum(noise, baseline.noise(moved, volume)))[learnt:]
    if _cusum(shifts, slack) or _cusum(-shifts, slack):
        found.append(Drift("mix_shift", float((usual + moved)[-1]), float(usual[-1]), season))
    return found


def _too_few(requests: float, usual: float) -> bool:
    return usual >= _ENOUGH and requests < usual / 4


def _usual_volume(volume: Array, per_day: int) -> float:
    """The last period's usual requests, by the same time of earlier weeks, or else of days.

    On the first day, which may be sinking into its first night, it is the fewest seen so far.
    """
    whole = volume[1:]  # The first period began before the test did.
    for length in (7 * per_day, per_day):
        if len(whole) > length:
            return float(np.median(whole[-1 - length :: -length]))
    fewest = float(whole[:-1][:2].min()) if len(whole) > 2 else 0.0
    for requests in whole[:-1].tolist():
        fewest = fewest if _too_few(requests, fewest) else min(fewest, requests)
    return fewest


def _cusum(excesses: Array, slack: float) -> bool:
    """Whether the cumulative sum ends in alarm. Its cap lets an alarm end soon after its cause."""
    total = 0.0
    for excess in excesses[np.isfinite(excesses)].tolist():
        total = min(max(0.0, total + excess - slack), 2 * _ALARM)
    return total > _ALARM

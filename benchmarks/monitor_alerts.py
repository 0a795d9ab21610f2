"""Simulates the monitor's alerts on synthetic traffic, and prints the table of docs/monitor.md.

Usage: python benchmarks/monitor_alerts.py [RUNS [FIRST_SEED]]

The detector was tuned on seeds under 1,000. After more tuning, print the table from unused ones.
"""

import sys

import numpy as np

from rankgauge.monitor.alerts.detector import Period, judge_periods

HOUR, MONTH = 3600, 30 * 24
MONDAY = 1_699_833_600
SHAPES = ("flat", "swings", "office")


def traffic(seed, rate, shape, hours, drop=0.0, drop_at=None):
    """One variant's hourly periods, its first hour, and the hours of its outages.

    ``rate`` is the mean of requests an hour. Each run starts at a random time of the week in a
    random time zone. Quality moves by 1% from day to day and, unless the shape is flat, swings by
    5% each way in a day and is 5% lower at weekends. The mobile share swings too. Six hours of
    clicks are lost once in the first week, and six hours of all traffic once in the second.
    """
    random = np.random.default_rng(seed)
    first = MONDAY // HOUR + int(random.integers(168))
    local = np.arange(hours) + first - MONDAY // HOUR + int(random.integers(-8, 9))
    day, weekend = local // 24 + 1, local // 24 % 7 >= 5
    wave = np.sin((local % 24 - 9) * np.pi / 12) * (shape != "flat")
    volume = {
        "flat": np.ones(hours),
        "swings": (1 + 0.7 * wave) * np.where(weekend, 0.7, 1),
        "office": np.where((local % 24 >= 9) & (local % 24 < 18) & ~weekend, 1, 0.05),
    }[shape]
    quality = (1 + 0.05 * wave) * (1 - 0.05 * weekend * (shape != "flat"))
    quality *= 1 + 0.01 * random.standard_normal(day.max() + 1)[day]
    if drop_at is not None:
        quality[drop_at:] *= 1 - drop
    volume *= rate / volume.mean()
    outages = [int(random.integers(24, 150)), int(random.integers(168, 230))]
    quality[outages[0] : outages[0] + 6] = 0
    volume[outages[1] : outages[1] + 6] = 0
    mobile = 0.5 - 0.15 * wave
    requests = random.poisson(volume[:, None] * np.c_[mobile, 1 - mobile])
    clicks = random.binomial(requests, quality[:, None] * [0.4, 0.55])
    # A click scores 0.6 on average, with a deviation of 0.27.
    scores = 0.6 * clicks + 0.27 * np.sqrt(clicks) * random.standard_normal(clicks.shape).clip(-2)
    periods = {}
    for hour in np.flatnonzero(requests.sum(axis=1)).tolist():
        count, score = requests[hour].sum(), scores[hour].sum()
        variance = max(clicks[hour].sum() * (0.6**2 + 0.27**2) - score**2 / count, 0) / count**2
        groups = np.array([[1, 2], requests[hour], scores[hour]])
        periods[(first + hour) * HOUR] = {"a": Period(count, score, variance, groups)}
    return periods, first, outages


def alerts_of(seed, rate, shape, hours, **drop):
    """Each alert's code and the hour that raised it, apart from those of the outages."""
    periods, first, outages = traffic(seed, rate, shape, hours, **drop)
    alerts = judge_periods({}, periods, first * HOUR, (first + hours) * HOUR, HOUR)
    raised = [(alert.code, alert.period // HOUR - first) for alert in alerts]
    return [(code, hour) for code, hour in raised if not any(0 <= hour - o < 8 for o in outages)]


def delay(seed, rate, shape, drop, limit):
    """The hours from a drop on day 15 to its alert, and the requests within ``limit`` hours."""
    at = 14 * 24 + seed % 24
    found = alerts_of(seed, rate, shape, at + 96, drop=drop, drop_at=at)
    hours = [hour + 1 - at for code, hour in found if code == "quality_drop" and hour >= at]
    periods, first, _ = traffic(seed, rate, shape, at + 96, drop, at)
    seen = (own["a"] for start, own in periods.items() if 0 <= start // HOUR - first - at < limit)
    return min(hours, default=np.inf), sum(period.requests for period in seen)


def main(runs=60, first_seed=10_000):
    header = ["Traffic", "Requests an hour", "False alerts a month", "Drop", "Median hours to find"]
    print("|", " | ".join([*header, "Slowest", "Found in time", "Requests in a miss"]), "|")
    print("|---" + "|--:" * 7 + "|")
    seeds = range(first_seed, first_seed + runs)
    for shape in SHAPES:
        for rate, drop, limit in ((100, 0.2, 30), (800, 0.25, 12), (20_000, 0.1, 12)):
            false = np.mean([len(alerts_of(seed, rate, shape, MONTH)) for seed in seeds])
            hours, seen = np.array([delay(seed, rate, shape, drop, limit) for seed in seeds]).T
            missed = seen[hours > limit]
            cells = [shape, f"{rate:,}", f"{false:.2f}", f"{drop:.0%}", f"{np.median(hours):.0f}"]
            cells += [f"{hours.max():.0f}", f"{np.mean(hours <= limit):.0%} in {limit} h"]
            cells += [f"{missed.min():,.0f} to {missed.max():,.0f}" if len(missed) else "-"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""Keeps sums for each period of event time, by group and by bucket of users."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.experiments.metrics import NDCG, REQUESTS
from rankgauge.monitor.alerts.alert import timestamp
from rankgauge.monitor.alerts.detector import Period
from rankgauge.monitor.experiment import SUMS, StoredExperiment
from rankgauge.monitor.storage.packing import from_blob, to_blob
from rankgauge.statistics.activity import LEAST_LIMIT, LEAST_MULTIPLE
from rankgauge.statistics.horizons import Horizon
from rankgauge.statistics.moments import Moments
from rankgauge.statistics.ratios import Ratio

TREND_PERIODS = 168
_ENTRIES = ("buckets", *SUMS)
_MOST_ROBOTS = 0.05  # the share of a period's requests, past which its mix is not judged


def add(experiment: StoredExperiment, changes: pl.DataFrame) -> None:
    """Add signed sums to their periods."""
    watching, tables = experiment.watching, experiment.tables
    starts = pl.col("time") // watching.period * watching.period
    changes = changes.select("user", "group", *SUMS, start=starts)
    changes = changes.filter(pl.col("start") >= experiment.progress.clock - watching.history)
    changes = changes.join(experiment.labels.select("group", "variant"), on="group")
    for (start, variant), rows in changes.partition_by("start", "variant", as_dict=True).items():
        bucket = rows["user"].to_numpy() % watching.buckets
        buckets = np.array(
            [np.bincount(bucket, rows[n].to_numpy(), watching.buckets) for n in SUMS]
        )
        groups = rows.select("group", REQUESTS.name, NDCG.name).to_numpy().T
        if stored := tables.period(start, variant):
            if stored.buckets is None:  # The period was closed under a shorter grace.
                continue
            buckets += from_blob(stored.buckets, len(SUMS))
            groups = np.hstack([groups, from_blob(stored.groups, 3)])
        ids, inverse = np.unique(groups[0], return_inverse=True)
        groups = np.array([ids, *(np.bincount(inverse, own) for own in groups[1:])])
        put(experiment, start, variant, groups, buckets)


def put(
    experiment: StoredExperiment, start: int, variant: str, groups: Array, buckets: Array
) -> None:
    """``groups`` has rows of id, requests and nDCG, and ``buckets`` a row for each of ``SUMS``."""
    requests = buckets[0]
    usual = np.median(requests[requests > 0]) if requests.any() else 0
    regular = requests <= max(LEAST_LIMIT, LEAST_MULTIPLE * usual)  # The others hold a robot.
    experiment.tables.put_period(
        start=start,
        variant=variant,
        moments=to_blob(_moments(buckets).products),
        regular_moments=to_blob(_moments(buckets[:, regular]).products),
        groups=to_blob(groups),
        buckets=to_blob(buckets),
    )


def trim(experiment: StoredExperiment) -> None:
    watching, clock = experiment.watching, experiment.progress.clock
    needed = max(watching.window, watching.grace) + watching.period
    experiment.tables.trim_periods(clock - needed, clock - watching.history)


def closed(experiment: StoredExperiment, first: int, end: int) -> dict[int, dict[str, Period]]:
    """What alerts need of each period and variant."""
    found: dict[int, dict[str, Period]] = defaultdict(dict)
    for row in experiment.tables.periods(first, end, "regular_moments", "groups"):
        moments, groups = _stored_moments(row.regular_moments), from_blob(row.groups, 3)
        if requests := float(moments.sum(REQUESTS.name)):
            variance = float(np.nan_to_num(_ndcg(moments).variance, posinf=0))
            fair = requests >= (1 - _MOST_ROBOTS) * groups[1].sum()
            score = float(moments.sum(NDCG.name))
            # Some pairs of requests share a bucket by chance.
            by_chance = requests * (requests - 1) / experiment.watching.buckets
            pairs = max(moments.products[1, 1] - requests - by_chance, 0)
            found[row.start][row.variant] = Period(
                requests, score, variance, groups if fair else None, float(moments.units), pairs
            )
    return found


def window(experiment: StoredExperiment) -> Iterator[dict[str, Any]]:
    watching = experiment.watching
    first = experiment.progress.clock - max(watching.window, watching.period) + 1
    sums: dict[str, Any] = defaultdict(int)
    for row in experiment.tables.periods(first, None, "buckets"):
        if row.buckets is not None:
            sums[row.variant] += from_blob(row.buckets, len(SUMS))
    for variant, buckets in sorted(sums.items()):
        moments = _moments(buckets)
        if requests := moments.sum(REQUESTS.name):
            means = {
                metric.name: float(moments.sum(metric.numerator.name) / requests)
                for metric in experiment.design.metrics
                if metric.denominator == REQUESTS and metric.numerator.name in {*SUMS} - {NDCG.name}
            }
            yield {"variant": variant, **_level(moments, experiment), **means}


def trend(experiment: StoredExperiment) -> Iterator[dict[str, Any]]:
    first = experiment.progress.clock - TREND_PERIODS * experiment.watching.period + 1
    for row in experiment.tables.periods(first, None, "moments"):
        if (moments := _stored_moments(row.moments)).sum(REQUESTS.name):
            start = timestamp(row.start)
            yield {"variant": row.variant, "start": start, **_level(moments, experiment)}


def _moments(buckets: Array) -> Moments:
    """Buckets that have requests are the units."""
    vectors = np.vstack([np.ones(buckets.shape[1]), buckets])[:, buckets[0] > 0]
    return Moments.raw(_ENTRIES, vectors @ vectors.T)


def _stored_moments(blob: bytes) -> Moments:
    return Moments.raw(_ENTRIES, from_blob(blob, len(_ENTRIES)))


def _ndcg(moments: Moments) -> Ratio:
    return moments.ratio({(NDCG.name, REQUESTS.name): 1.0})


def _level(moments: Moments, experiment: StoredExperiment) -> dict[str, Any]:
    ndcg = _ndcg(moments)
    mean, error = float(ndcg.mean), float(np.sqrt(ndcg.variance))
    # The rule of three serves for buckets that are all alike.
    half = Horizon(experiment.setup.experiment.alpha).critical_value() * error or 3 / moments.units
    return {
        "requests": round(float(moments.sum(REQUESTS.name))),
        "ndcg": mean,
        "interval": np.clip([mean - half, mean + half], 0, 1).tolist(),
    }

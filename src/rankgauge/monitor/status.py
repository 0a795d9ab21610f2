"""A monitor's state at one moment: the test, the window, the trend, alerts and data health."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import numpy as np

from rankgauge.base.display import Block, Bullets, Grid, counted, figure, span
from rankgauge.base.results import Finding
from rankgauge.experiments.metrics import NDCG, REQUESTS
from rankgauge.experiments.outcome import ABTest, Keyed
from rankgauge.experiments.verdict import conclude
from rankgauge.monitor.drift import Drift, detect
from rankgauge.monitor.ledger import BUCKET_ENTRIES, Ledger, bucket_moments
from rankgauge.monitor.options import DAY, duration
from rankgauge.monitor.store import unpack
from rankgauge.statistics.horizons import Horizon
from rankgauge.statistics.moments import Moments

TREND_PERIODS = 168
ALERTS = {
    "missing_data": "{0.observed:,.0f} requests in the last closed period, where "
    "{0.expected:,.0f} are usual.",
    "missing_actions": "requests arrive with no actions at all. Check the click tracking.",
    "mix_shift": "the traffic mix has shifted, which alone moves nDCG from {0.expected:.4f} to "
    "{0.observed:.4f}.",
    "quality_drop": "nDCG has dropped to {0.observed:.4f}; {0.expected:.4f} is usual for this time "
    "and traffic mix.",
}
LEARNING = (
    "Still learning what is usual: drops in quality and shifts in traffic cannot be judged yet."
)
HEALTH = {
    "repeats": "Repeats of a request, united with it",
    "conflicts": "Repeats set aside for being shown to another user or variant",
    "late": "A request or action later than the grace, so in the test but in no window",
    "future": "Dated in the future, so in the test but in no window",
    "orphans": "Actions set aside until the ranking of their request arrives",
    "unshown": "With an action, not counted, on an item that was not shown",
}


@dataclass(repr=False)
class Status(Keyed):
    samples: int
    test: ABTest
    window: list[dict[str, Any]]
    trend: list[dict[str, Any]]
    alerts: list[dict[str, Any]]
    health: dict[str, Any]
    learning: bool  # There is too little history yet to judge quality and traffic mix.

    @property
    def verdict(self) -> str:
        return self.test.verdict

    def _tables(self) -> dict[str, Any]:
        own = {"window": self.window, "trend": self.trend, "alerts": self.alerts}
        return self.test._tables() | own

    def _chart(self) -> Any:
        return self.test._chart()

    def content(self) -> dict[str, Any]:
        names = ("window", "trend", "alerts", "learning", "health")
        own = {name: getattr(self, name) for name in names}
        return {"samples": self.samples} | self.test.content() | own

    def blocks(self) -> list[Block]:
        alerts = [Bullets("Alerts", [a["message"] for a in self.alerts])] if self.alerts else []
        window = [self.window_table()] if self.window else []
        opening = f"{counted(self.samples, 'sample')}." + f" {LEARNING}" * self.learning
        return [opening, *alerts, *self.test.blocks(), *window]

    def window_table(self) -> Grid:
        rows = [
            [row["variant"], f"{row['requests']:,}", figure(row["ndcg"]), span(row["interval"])]
            for row in self.window
        ]
        title = f"The last {self.method['window']} of event time"
        return Grid(["variant", "requests", "nDCG", "interval"], rows, title)


def status_of(ledger: Ledger, now: float, drifts: list[dict[str, Any]]) -> Status:
    tally, watching = ledger.tally, ledger.watching
    test = conclude(ledger.tested_summary(), ledger.design)
    health: dict[str, Any] = {name: tally[name] for name in HEALTH}
    health["newest_event"] = _stamp(tally["clock"]) if tally["clock"] else None
    health["last_arrival"] = _stamp(tally["arrived"]) if tally["arrived"] else None
    tested = {row["variant"] for row in test.variants}
    found, window, trend = (
        [row for row in rows if row["variant"] in tested]
        for rows in (drifts, _window(ledger), _trend(ledger))
    )
    alerts = [alert for alert in found if alert["code"] in ALERTS]
    learning = not tested or len(alerts) < len(found)
    if tally["arrived"] and now - tally["arrived"] > watching.period + watching.grace:
        message = f"No sample has arrived since {health['last_arrival']}."
        alerts.insert(0, {"code": "missing_data", "variant": "", "message": message})
    status = Status(tally["samples"], test, window, trend, alerts, health, learning)
    clocks = {n: v if n == "buckets" else duration(v) for n, v in watching.to_dict().items()}
    status.method = {**test.method, **clocks}
    status.findings = [*test.findings, *health_findings(ledger)]
    return status


def health_findings(ledger: Ledger) -> list[Finding]:
    return [
        Finding(f"{name}_samples", f"{label}: {counted(ledger.tally[name], 'sample')}.")
        for name, label in HEALTH.items()
        if ledger.tally[name] and name != "repeats"
    ]


def first_open(ledger: Ledger) -> int:
    """The start of the earliest period that can still take samples."""
    period = ledger.watching.period
    return (ledger.tally["clock"] - ledger.watching.grace) // period * period


def drift_alerts(ledger: Ledger, *, backtest: bool = False) -> list[dict[str, Any]]:
    """The alerts of the last closed period, or each onset of one in the whole history.

    A variant that cannot be judged yet has an entry with the code ``learning``.
    """
    period, end = ledger.watching.period, first_open(ledger)
    query = (
        "SELECT variant, start, grp, requests, ndcg FROM periods JOIN groups ON id = grp "
        "WHERE start < ? AND requests > 0 ORDER BY variant"
    )
    alerts, unjudged = [], set(ledger.summary.users)
    for variant, rows in groupby(ledger.db.execute(query, [end]), lambda row: row[0]):
        starts, groups, *sums = np.array([row[1:] for row in rows]).T
        first, column = int(starts.min()), np.unique(groups, return_inverse=True)[1]
        table = np.zeros((2, (end - first) // period, column.max() + 1))
        table[:, ((starts - first) // period).astype(int), column] = sums
        before: list[Drift] = []
        for count in range(1 if backtest else table.shape[1], table.shape[1] + 1):
            found = detect(table[0, :count], table[1, :count], DAY // period)
            alerts += [
                drift._asdict()
                | {"variant": variant, "period": _stamp(first + (count - 1) * period)}
                | {"message": f"{variant}: {ALERTS[drift.code].format(drift)}"}
                for drift in found
                if drift.code in ALERTS and all(drift.code != earlier.code for earlier in before)
            ]
            before = found
        if Drift("learning") not in before:
            unjudged.discard(variant)
    return alerts + [{"code": "learning", "variant": name} for name in unjudged if not backtest]


def _window(ledger: Ledger) -> Iterator[dict[str, Any]]:
    watching = ledger.watching
    query = "SELECT variant, sums FROM buckets WHERE start > ? AND sums NOTNULL ORDER BY variant"
    rows = ledger.db.execute(query, [ledger.tally["clock"] - max(watching.window, watching.period)])
    for variant, tables in groupby(rows, lambda row: row[0]):
        moments = bucket_moments(np.sum([unpack(blob) for _, blob in tables], axis=0))
        if not moments.sum(REQUESTS.name):
            continue
        means = {
            metric.name: float(moments.sum(metric.numerator.name) / moments.sum(REQUESTS.name))
            for metric in ledger.design.metrics
            if metric.denominator == REQUESTS and metric.numerator != NDCG
        }
        yield {"variant": variant, **_level(moments, ledger), **means}


def _trend(ledger: Ledger) -> Iterator[dict[str, Any]]:
    since = ledger.tally["clock"] - TREND_PERIODS * ledger.watching.period
    query = "SELECT start, variant, moments FROM buckets WHERE start > ? ORDER BY start, variant"
    for start, variant, blob in ledger.db.execute(query, [since]):
        products = np.frombuffer(blob, "<f8").reshape(len(BUCKET_ENTRIES), -1)
        if (moments := Moments.raw(BUCKET_ENTRIES, products)).sum(REQUESTS.name):
            yield {"variant": variant, "start": _stamp(start), **_level(moments, ledger)}


def _level(moments: Moments, ledger: Ledger) -> dict[str, Any]:
    ndcg = moments.ratio({(NDCG.name, REQUESTS.name): 1.0})
    mean, error = float(ndcg.mean), float(np.sqrt(ndcg.variance))
    # The rule of three serves for buckets that are all alike.
    half = Horizon(ledger.design.experiment.alpha).critical_value() * error or 3 / moments.units
    interval = np.clip([mean - half, mean + half], 0, 1).tolist()
    return {
        "requests": round(float(moments.sum(REQUESTS.name))),
        "ndcg": mean,
        "interval": interval,
    }


def _stamp(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

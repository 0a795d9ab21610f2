"""Each experiment's status as Prometheus metrics. No label names a user or a query."""

import math
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from rankgauge.experiments.verdict import VERDICTS
from rankgauge.monitor.alerts.alert import CODES
from rankgauge.monitor.status import HEALTH, Status

Family = tuple[str, str, str, Mapping[Any, float]]  # name, help, label names, and values by labels


class Collector:
    def __init__(self, statuses: Mapping[str, Status | None]) -> None:
        """An experiment that cannot be read has no status."""
        self._statuses = [own for own in statuses.values() if own and not own.method["archived"]]
        self._unreadable = {own.experiment: 0 for own in self._statuses}
        self._unreadable |= {name: 1 for name, own in statuses.items() if not own}

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "rankgauge_experiments", "Running experiments.", len(self._statuses)
        )
        unreadable = GaugeMetricFamily(
            "rankgauge_unreadable", "1 if its status cannot be read.", labels=["experiment"]
        )
        for name, value in self._unreadable.items():
            unreadable.add_metric([name], value)
        yield unreadable
        for same in zip(*map(_families, self._statuses), strict=True):
            name, help, labels, _ = same[0]
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"rankgauge_{name}", help, labels=["experiment", *labels.split()])
            for status, (*_, values) in zip(self._statuses, same, strict=True):
                for key, value in values.items():
                    own = [key] if isinstance(key, str) else key
                    family.add_metric([status.experiment, *own], float(value))
            yield family


def _families(status: Status) -> Iterator[Family]:
    test = status.test
    variants = {row["variant"]: row for row in test.variants}
    effects = {(effect.variant, effect.metric): effect for effect in test.effects}
    window = {row["variant"]: row for row in status.window}
    since = datetime.fromisoformat(status.health["last_request"] or status.health["started"])

    yield "samples_total", "Requests counted.", "", {(): status.samples}
    kinds = {kind: status.health[kind] for kind in HEALTH}
    yield "irregular_samples", "Samples that needed care.", "kind", kinds
    age = {(): time.time() - since.timestamp()}
    yield "data_age_seconds", "Time since the last new request arrived, or the start.", "", age
    for name in ("users", "requests"):
        counts = {variant: row[name] for variant, row in variants.items()}
        yield f"{name}_total", f"Distinct {name}.", "variant", counts
    means = {(v, m): mean for v, row in variants.items() for m, mean in row["metrics"].items()}
    yield "mean", "The mean since the start.", "variant metric", means
    recent = {v: window[v]["ndcg"] if v in window else math.nan for v in status.watched}
    yield "window_ndcg", "nDCG in the sliding window.", "variant", recent
    gaps = {key: effect.difference for key, effect in effects.items()}
    yield "difference", "The difference from the control.", "variant metric", gaps
    for index, end in enumerate(("low", "high")):
        ends = {key: effect.interval[index] for key, effect in effects.items()}
        yield f"difference_{end}", f"Its interval's {end} end.", "variant metric", ends
    verdicts = {(v, each): own == each for v, own in test.verdicts.items() for each in VERDICTS}
    yield "verdict", "1 for each variant's verdict.", "variant verdict", verdicts
    mismatch = {(): test.sample_ratio["mismatch"]}
    yield "sample_ratio_mismatch", "1 if users are not split as planned.", "", mismatch
    # An alert without a variant is about all of them, and has a series even if there is none yet.
    raised = {(alert["variant"], alert["code"]) for alert in status.alerts}
    alerts = {
        (variant, code): bool(raised & {(variant, code), ("", code)})
        for variant in status.watched or [""]
        for code in CODES
    }
    yield "alert", "1 while an alert is raised.", "variant code", alerts

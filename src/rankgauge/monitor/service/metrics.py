"""A monitor's status as Prometheus metrics. No label names a user or a query."""

import math
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from rankgauge.experiments.verdict import VERDICTS
from rankgauge.monitor.status import ALERTS, HEALTH, Status


class Collector:
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, test = self._status, self._status.test
        variants = {row["variant"]: row for row in test.variants}
        effects = {(effect.variant, effect.metric): effect for effect in test.effects}
        window = {row["variant"]: row for row in status.window}
        raised = {(alert["variant"], alert["code"]) for alert in status.alerts}
        arrival = status.health["last_arrival"]
        age = time.time() - datetime.fromisoformat(arrival).timestamp() if arrival else math.nan

        yield _family("samples_total", "Requests counted.", "", {(): status.samples})
        kinds = {kind: status.health[kind] for kind in HEALTH}
        yield _family("irregular_samples", "Samples that needed care.", "kind", kinds)
        yield _family("data_age_seconds", "Time since the last sample arrived.", "", {(): age})
        for name in ("users", "requests"):
            counts = {variant: row[name] for variant, row in variants.items()}
            yield _family(f"{name}_total", f"Distinct {name}.", "variant", counts)
        means = {(v, m): mean for v, row in variants.items() for m, mean in row["metrics"].items()}
        yield _family("mean", "The mean since the start.", "variant metric", means)
        recent = {v: window[v]["ndcg"] if v in window else math.nan for v in variants}
        yield _family("window_ndcg", "nDCG in the sliding window.", "variant", recent)
        gaps = {key: effect.difference for key, effect in effects.items()}
        yield _family("difference", "The difference from the control.", "variant metric", gaps)
        for index, end in enumerate(("low", "high")):
            ends = {key: effect.interval[index] for key, effect in effects.items()}
            yield _family(f"difference_{end}", f"Its interval's {end} end.", "variant metric", ends)
        verdicts = {(v, each): own == each for v, own in test.verdicts.items() for each in VERDICTS}
        yield _family("verdict", "1 for each variant's verdict.", "variant verdict", verdicts)
        mismatch = {(): test.sample_ratio["mismatch"]}
        yield _family("sample_ratio_mismatch", "1 if users are not split as planned.", "", mismatch)
        alerts = {(v, code): (v, code) in raised for v in variants for code in ALERTS}
        yield _family("alert", "1 while a drift alert is raised.", "variant code", alerts)


def _family(name: str, help: str, labels: str, values: Mapping[Any, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"rankgauge_{name}", help, labels=labels.split())
    for key, value in values.items():
        family.add_metric([key] if isinstance(key, str) else key, float(value))
    return family

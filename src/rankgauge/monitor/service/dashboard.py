"""The parts of the monitor's dashboard."""

import json
import shlex
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from rankgauge.base.display import printable
from rankgauge.monitor.alerts.alert import timestamp
from rankgauge.monitor.options import seconds_of
from rankgauge.monitor.status import HEALTH, LEARNING, Status
from rankgauge.report import charts
from rankgauge.report.abtest import test_parts

_FIRST_SAMPLE = {"user": "u1", "variant": "a", "ranking": ["x", "y"], "clicks": ["y"]}


def overview(name: str, status: Status | None) -> dict[str, Any]:
    """An experiment's line in the list of them. One that cannot be read has no status."""
    return {
        "experiment": name,
        "samples": status.samples if status else None,
        "verdict": status.verdict if status else "unreadable",
        "alerts": len(status.alerts) if status else 0,
        "archived": bool(status and status.method["archived"]),
    }


def dashboard(status: Status, statuses: Mapping[str, Status | None]) -> dict[str, Any]:
    """What ``monitor.html`` shows of one experiment among ``statuses``."""
    listed = [
        overview(name, own) | {"link": "?" + urlencode({"experiment": name})}
        for name, own in statuses.items()
    ]
    listed.sort(key=lambda own: (not own["alerts"], own["experiment"]))
    sample = _FIRST_SAMPLE | {"request": "r1", "experiment": status.experiment}
    return {
        "status": status,
        "experiments": listed,
        "tones": charts.TONES | {"unreadable": "bad"},
        "first_sample": shlex.quote(json.dumps([sample])),
        "trend": _trend(status),
        "health": HEALTH,
        "learning": LEARNING,
        **test_parts(status.test),
    }


def _trend(status: Status) -> charts.Chart:
    """Every period has a label, so that one without traffic leaves a gap in the line."""
    seen = [int(datetime.fromisoformat(point["start"]).timestamp()) for point in status.trend]
    period = seconds_of(status.method["period"])
    starts = [
        str(timestamp(own)) for own in range(min(seen, default=1), max(seen, default=0) + 1, period)
    ]
    series = []
    for variant in status.watched:
        own = {point["start"]: point for point in status.trend if point["variant"] == variant}
        points = [own.get(start, {"ndcg": None, "interval": (None, None)}) for start in starts]
        low, high = ([point["interval"][end] for point in points] for end in (0, 1))
        values = [point["ndcg"] for point in points]
        series.append(charts.Series(printable(variant), values, low, high))
    labels = [start[5:16].replace("T", " ") for start in starts]
    return charts.lines(labels, series, "event time (UTC)", "nDCG")

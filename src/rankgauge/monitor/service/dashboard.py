"""The parts of the monitor's dashboard."""

from typing import Any

from rankgauge.monitor.status import HEALTH, LEARNING, Status
from rankgauge.report import charts
from rankgauge.report.abtest import test_parts


def dashboard(status: Status) -> dict[str, Any]:
    """What ``monitor.html`` shows."""
    starts = sorted({point["start"] for point in status.trend})
    series = []
    for variant in (row["variant"] for row in status.test.variants):
        own = {point["start"]: point for point in status.trend if point["variant"] == variant}
        points = [own.get(start, {"ndcg": None, "interval": (None, None)}) for start in starts]
        low, high = ([point["interval"][end] for point in points] for end in (0, 1))
        series.append(charts.Series(variant, [point["ndcg"] for point in points], low, high))
    labels = [start[5:16].replace("T", " ") for start in starts]
    trend = charts.lines(labels, series, "event time (UTC)", "nDCG")
    return {
        "status": status,
        "trend": trend,
        "health": HEALTH,
        "learning": LEARNING,
        **test_parts(status.test),
    }

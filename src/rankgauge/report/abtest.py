"""The page of an A/B test, and the parts of the monitor's dashboard."""

from typing import Any

from rankgauge.online.effects import Effect
from rankgauge.online.outcome import ABTest
from rankgauge.online.status import HEALTH, LEARNING, Status
from rankgauge.report import charts
from rankgauge.report.page import render

_MOST_ROWS = 40  # of the chart of segments; its table has them all


def page(result: ABTest, command: str | None = None) -> str:
    return render("abtest.html", title="A/B test", result=result, command=command, **_test(result))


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
        **_test(status.test),
    }


def _test(test: ABTest) -> dict[str, Any]:
    def tone(effect: Effect) -> str:
        trusted = test.verdict != "invalid"
        return {1: "good", -1: "bad", 0: "muted"}[effect.benefit * trusted]

    def relative(effect: Effect) -> charts.Interval:
        scale = 100 / abs(effect.control_value)
        ends = [end * scale for end in effect.interval]
        label = f"{effect.variant}: {effect.metric}"
        return charts.Interval(label, effect.difference * scale, ends, tone(effect))

    lifts = [relative(effect) for effect in test.effects if effect.control_value]
    segments = [
        charts.Interval(f"{e.variant}: {row.value}", e.difference, e.interval, tone(e))
        for row in sorted(test.segments, key=lambda row: -row.users)[:_MOST_ROWS]
        for e in [row.effect]
    ]
    harms_a_segment = any(e.harmed for row in test.segments for e in (row.effect, *row.others))
    zero = {"no change": 0.0}
    return {
        "test": test,
        "tone": "unsure"
        if harms_a_segment and test.verdict == "better"
        else charts.TONES[test.verdict],
        "tone_of": tone,
        "lifts": charts.intervals(lifts, "difference, as % of the control's value", zero),
        "segments": charts.intervals(segments, "difference", zero),
    }

"""The page of an A/B test."""

from typing import Any

from rankgauge.experiments.effects import Effect
from rankgauge.experiments.outcome import ABTest
from rankgauge.report import charts
from rankgauge.report.page import render

_MOST_ROWS = 40  # of the chart of segments; its table has them all


def page(result: ABTest, command: str | None = None) -> str:
    return render(
        "abtest.html", title="A/B test", result=result, command=command, **test_parts(result)
    )


def test_parts(test: ABTest) -> dict[str, Any]:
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

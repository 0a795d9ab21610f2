"""The page of an A/B test."""

import math
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.experiments.effects import Effect, SegmentEffect
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.preference import Preference
from rankgauge.report import charts
from rankgauge.report.page import render

_MOST_ROWS = 40  # of the chart of segments; its table has them all


def page(result: ABTest, command: str | None = None) -> str:
    title = "Interleaving test" if isinstance(result, Preference) else "A/B test"
    parts = test_parts(result) | _day_parts(result)
    return render("abtest.html", title=title, result=result, command=command, **parts)


def _day_parts(test: ABTest) -> dict[str, Any]:
    """A line for each variant's difference by day, or the reason why the log gives none."""
    try:
        rows = test.days if test.verdict != "invalid" else []
    except InputError as error:
        return {"days": None, "days_problem": str(error)}
    labels, series = list(dict.fromkeys(row.value for row in rows)), []
    for name in test.verdicts:
        effects = [row.effect for row in rows if row.effect.variant == name]
        ends = ([effect.interval[end] for effect in effects] for end in (0, 1))
        series.append(charts.Series(name, [e.difference for e in effects], next(ends), next(ends)))
    chart = charts.lines(labels, series, "day (UTC)", "difference", {"no change": 0.0})
    return {"days": chart if len(labels) > 1 else None, "days_problem": None}


def test_parts(test: ABTest) -> dict[str, Any]:
    def tone(effect: Effect) -> str:
        trusted = test.verdict != "invalid"
        return {1: "good", -1: "bad", 0: "muted"}[effect.benefit * trusted]

    def label(effect: Effect, subject: str) -> list[str]:
        return [effect.variant, subject] if len(test.verdicts) > 1 else [subject]

    def relative(effect: Effect) -> charts.Interval:
        scale = 100 / abs(effect.control_value)
        value, ends = effect.difference * scale, [end * scale for end in effect.interval]
        return charts.Interval(label(effect, effect.metric), value, ends, tone(effect))

    lifts = [relative(effect) for effect in test.effects if effect.control_value]
    segments = [
        charts.Interval(label(e, row.name), e.difference, e.interval, tone(e))
        for row in charts.worst_if_cut(test.segments, _MOST_ROWS, _harm_first)
        for e in [row.effect]
    ]
    harms_a_segment = any(e.harmed for row in test.segments for e in (row.effect, *row.others))
    zero = {"no change": 0.0}
    return {
        "test": test,
        "interleaved": isinstance(test, Preference),
        "tone": "unsure"
        if harms_a_segment and test.verdict == "better"
        else charts.TONES[test.verdict],
        "tone_of": tone,
        "lifts": charts.intervals(lifts, "difference, as % of the control's value", zero),
        "segments": charts.intervals(segments, "difference", zero),
    }


def _harm_first(row: SegmentEffect) -> tuple[bool, float]:
    """Segments with a proven harm come first, and then those whose primary metric did worst."""
    gain = -row.effect.difference if row.effect.lower_is_better else row.effect.difference
    harmed = any(effect.harmed for effect in (row.effect, *row.others))
    return not harmed, math.inf if math.isnan(gain) else gain

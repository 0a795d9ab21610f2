"""The page of a tuning: the held-out gain, and the metric against each parameter."""

from rankgauge.base.display import Grid, figure
from rankgauge.report import charts
from rankgauge.report.page import render
from rankgauge.runs.tuned import Tuned

_MOST_CURVES, _MOST_TRIALS = 12, 10


def page(result: Tuned, command: str | None) -> str:
    curves, rules = {}, {"baseline": result.baseline_mean}
    for name, points in [*result.shown_curves().items()][:_MOST_CURVES]:
        values, means = zip(*points, strict=True)
        labels = [*map(result.spelled, values)]
        series = [charts.Series(result.metric, means)]
        x = result.axis(name)
        curves[x] = charts.lines(labels, series, x, f"{result.metric}, in sample", rules)
    tone, trials = charts.TONES[result.verdict], result.trials[:_MOST_TRIALS]
    gain = charts.Interval("held out", result.difference, result.interval, tone)
    header = ["setting", f"{result.metric}, in sample", *result.judged]
    rows = [
        [result.described(each["setting"]), figure(each["mean"]), figure(each["judged"], ".1%")]
        for each in trials
    ]
    return render(
        "tuning.html",
        title=f"Tuning {result.metric}",
        result=result,
        command=command,
        tone=tone,
        gain=charts.intervals([gain], f"change in {result.metric}", {"no change": 0.0}),
        curves=curves,
        trials=Grid(header, [row[: len(header)] for row in rows]),
    )

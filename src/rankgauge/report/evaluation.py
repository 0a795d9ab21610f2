"""The page of an evaluation."""

import math

import numpy as np

from rankgauge.base.display import figure
from rankgauge.offline import gate
from rankgauge.offline.evaluation import Evaluation
from rankgauge.report import charts
from rankgauge.report.looks import MOST_ROWS, Looks, bands, look_again, rankings, shares
from rankgauge.report.page import render
from rankgauge.statistics.paired import ROUNDING

_WORST = 10
_VERDICTS = {
    "excellent": ("good", "The ranking is excellent"),
    "needs work": ("unsure", "The ranking needs work"),
    "poor": ("bad", "The ranking is poor"),
    "serious": ("bad", "The ranking has serious problems"),
}


def page(result: Evaluation, command: str | None) -> str:
    name, metric = result.run.name if result.run else "run", next(iter(result.metrics))
    rows = [charts.Interval("overall", result[metric], result.interval(metric))] + [
        charts.Interval(f"{s.by} {s.label}", s.estimates[metric].mean, s.interval(metric))
        for s in result.segments[:MOST_ROWS]
    ]
    measured = result.per_query.select("query", metric).drop_nulls()
    worst = measured.bottom_k(_WORST, by=[metric, "query"]).sort(metric, "query")
    values = measured[metric].to_numpy()
    edges = np.linspace(0, values.max(initial=1), 21)
    spread = [charts.Series(name, shares(values, edges))]
    looks = look_again({"run": result})
    return render(
        "evaluation.html",
        title=f"Evaluation of {name}",
        result=result,
        command=command,
        metric=metric,
        forest=charts.intervals(rows, metric),
        spread=charts.histogram(edges.tolist(), spread, metric, "share of queries"),
        looks=looks,
        verdict=_verdict(result, metric, looks),
        alarms=[*map(str, gate.alarms(result.findings))],
        worst=worst.rows(),
        rankings=rankings({"run": result}, worst["query"].to_list()),
        most=MOST_ROWS,
    )


def _verdict(result: Evaluation, metric: str, looks: Looks | None) -> tuple[str, str, str]:
    """A tone, a label and a headline. The quality bands hold for nDCG alone."""
    if alarms := gate.alarms(result.findings):
        return "bad", "check the data", f"Nothing was measured: {gate.ALARMS[alarms[0].code]}"
    name, mean = (looks.metric, looks.mean) if looks else (metric, result[metric])
    score = f"{name} is {figure(mean)}"
    if not name.startswith("ndcg") or math.isnan(mean):
        return "muted", "evaluation", score
    if looks and mean < 1 and mean <= looks.chance + ROUNDING:
        return "bad", "at chance", f"The ranking is no better than a random order: {score}"
    band = next((band for band, low in bands(result).items() if mean >= low), "serious")
    tone, words = _VERDICTS[band]
    return tone, band, f"{words}: {score}"

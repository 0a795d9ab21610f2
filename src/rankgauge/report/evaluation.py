"""The page of an evaluation."""

import math

import numpy as np

from rankgauge.base.display import figure
from rankgauge.evaluation.findings import ALARMS, raised_alarms
from rankgauge.evaluation.result import Evaluation
from rankgauge.report import charts
from rankgauge.report.figures import (
    MOST_ROWS,
    Figures,
    bands,
    details_of,
    ndcg_figures,
    rankings,
    shares,
)
from rankgauge.report.page import render
from rankgauge.scoring.definitions import Metric
from rankgauge.statistics.paired import ROUNDING

_WORST = 10
_VERDICTS = {
    "excellent": ("good", "The ranking is excellent"),
    "needs work": ("unsure", "The ranking needs work"),
    "poor": ("bad", "The ranking is poor"),
    "serious": ("bad", "The ranking has serious problems"),
}


def page(result: Evaluation, command: str | None) -> str:
    details, (first, *_) = details_of({result.run: result}), result.overall.by_metric
    metric, figures = first.name, ndcg_figures(details, {result.run: result}) if details else None
    rows = [charts.Interval("overall", result[metric], result.interval(metric))] + [
        charts.Interval(f"{s.by} {s.label}", s.estimates[metric].mean, s.interval(metric))
        for s in result.segments[:MOST_ROWS]
    ]
    worst, spread = [], None
    if not first.definition.over_all:
        measured = result.per_query.select("query", metric).drop_nulls()
        worst = measured.bottom_k(_WORST, by=[metric, "query"]).sort(metric, "query").rows()
        values = measured[metric].to_numpy()
        edges = np.linspace(0, values.max(initial=1), 21)
        series = [charts.Series(result.source, shares(values, edges))]
        spread = charts.histogram(edges.tolist(), series, metric, "share of queries")
    return render(
        "evaluation.html",
        title=f"Evaluation of {result.source}",
        result=result,
        command=command,
        metric=metric,
        forest=charts.intervals(rows, metric),
        spread=spread,
        figures=figures,
        verdict=_verdict(result, first, figures),
        alarms=[*map(str, raised_alarms(result.findings))],
        worst=worst,
        rankings=rankings(details, [result.run], [query for query, _ in worst]),
        most=MOST_ROWS,
    )


def _verdict(result: Evaluation, metric: Metric, figures: Figures | None) -> tuple[str, str, str]:
    """A tone, a label and a headline. The quality bands hold for nDCG alone."""
    if alarms := raised_alarms(result.findings):
        return "bad", "check the data", f"Nothing was measured: {ALARMS[alarms[0].code]}"
    name, mean = (figures.metric, figures.mean) if figures else (metric.name, result[metric.name])
    score = f"{name} is {figure(mean)}"
    if not (figures or metric.definition.normalised) or math.isnan(mean):
        return "muted", "evaluation", score
    if figures and mean < 1 and mean <= figures.chance + ROUNDING:
        return "bad", "at chance", f"The ranking is no better than a random order: {score}"
    if not result.has_bands:
        return "muted", "evaluation", score
    band = next((band for band, low in bands(result).items() if mean >= low), "serious")
    tone, words = _VERDICTS[band]
    return tone, band, f"{words}: {score}"

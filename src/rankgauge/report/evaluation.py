"""The page of an evaluation."""

from rankgauge.base.display import figure
from rankgauge.evaluation.audit import WELL_JUDGED
from rankgauge.evaluation.findings import ALARMS, raised_alarms
from rankgauge.evaluation.model_labelled import qualifier
from rankgauge.evaluation.result import Evaluation, SegmentMeans
from rankgauge.report import charts
from rankgauge.report.figures import HARD_TASK, MOST_ROWS, Figures
from rankgauge.report.offline import Offline, kept_rows
from rankgauge.report.page import render
from rankgauge.report.queries import Queries
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.metrics import idcg, judged
from rankgauge.statistics.paired import ROUNDING

_VERDICTS = {
    "excellent": ("good", "The ranking is excellent"),
    "needs work": ("unsure", "The ranking needs work"),
    "poor": ("bad", "The ranking is poor"),
    "serious": ("bad", "The ranking has serious problems"),
}


def page(result: Evaluation, command: str | None) -> str:
    table, metric = kept_rows(result.rows), next(iter(result.overall.by_metric))
    values = {m: [own] for m, own in table.values.items() if not m.definition.over_all}
    queries = Queries(table, [result.run], values, result)
    shared = Offline.of(queries, result.run)
    leading = shared if shared.metric == metric.name else Offline()

    def mean(segment: SegmentMeans) -> float:
        return segment.by_metric[metric].mean

    segments = charts.worst_if_cut(
        result.segments, MOST_ROWS, lambda s: mean(s) * metric.definition.direction
    )
    rows = [charts.Interval("overall", result[metric.name], result.interval(metric.name))] + [
        charts.Interval(
            f"{s.by} {s.label}", mean(s), s.interval(metric.name), segment=(s.by, s.label)
        )
        for s in segments
    ]
    return render(
        "evaluation.html",
        assets=shared.assets,
        title=f"Evaluation of {result.source}",
        result=result,
        command=command,
        metric=metric,
        shared=shared,
        figures=leading.figures,
        forest=charts.intervals(rows, metric.name),
        verdict=_verdict(result, metric, leading),
        alarms=[*map(str, raised_alarms(result.findings))],
        most=MOST_ROWS,
    )


def _verdict(result: Evaluation, metric: Metric, shared: Offline) -> tuple[str, str, str]:
    """A tone, a label and a headline."""
    if alarms := raised_alarms(result.findings):
        nothing = alarms[0].code == "no_common_items"
        upshot = "Nothing was measured" if nothing else "No sound estimate"
        return "bad", "check the data", f"{upshot}: {ALARMS[alarms[0].code]}"
    # The judged share and the ideal DCG describe the truth, and do not rate the ranking.
    figures = None if metric.definition in (judged, idcg) else shared.figures
    mean = result[metric.name]
    score = f"{metric.name} is {figure(mean)}{qualifier(result.method)}"
    if figures and _at_chance(mean, figures):
        return "bad", "at chance", f"The ranking is no better than a random order: {score}"
    if band := next((band for band, low in (shared.bands or {}).items() if mean >= low), None):
        tone, words = _VERDICTS[band]
        return tone, band, f"{words}: {score}"
    if figures and mean > HARD_TASK * figures.chance > 0:
        return "muted", "above chance", f"{score}, {mean / figures.chance:,.0f} times chance"
    return "muted", "evaluation", score


def _at_chance(mean: float, figures: Figures) -> bool:
    """To shuffle a ranking says nothing of how well its results were chosen.

    So that level counts only where they are judged, and where their order can change the metric.
    """
    levels = [figures.chance] if figures.catalogue else []
    levels += [figures.shuffled] if figures.judged >= WELL_JUDGED and figures.order_matters else []
    return mean < 1 and any(mean <= level + ROUNDING for level in levels)

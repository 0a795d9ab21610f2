"""The page of an evaluation."""

import numpy as np

from rankgauge.offline.evaluation import Evaluation
from rankgauge.report import charts
from rankgauge.report.looks import MOST_ROWS, look_again, rankings, shares
from rankgauge.report.page import render

_WORST = 10


def page(result: Evaluation, command: str | None) -> str:
    name, metric = result.run.name if result.run else "run", next(iter(result.metrics))
    rows = [charts.Interval("all queries", result[metric], result.interval(metric))] + [
        charts.Interval(f"{s.by} {s.label}", s.estimates[metric].mean, s.interval(metric))
        for s in result.segments[:MOST_ROWS]
    ]
    measured = result.per_query.select("query", metric).drop_nulls()
    worst = measured.bottom_k(_WORST, by=[metric, "query"]).sort(metric, "query")
    values = measured[metric].to_numpy()
    edges = np.linspace(0, values.max(initial=1), 21)
    spread = [charts.Series(name, shares(values, edges))]
    return render(
        "evaluation.html",
        title=f"Evaluation of {name}",
        result=result,
        command=command,
        metric=metric,
        forest=charts.intervals(rows, metric),
        spread=charts.histogram(edges.tolist(), spread, metric, "share of queries"),
        looks=look_again({"run": result}),
        worst=worst.rows(),
        rankings=rankings({"run": result}, worst["query"].to_list()),
        most=MOST_ROWS,
    )

"""The page of a comparison."""

from collections.abc import Sequence

from rankgauge.offline.comparison import Comparison, Contrast
from rankgauge.report import charts
from rankgauge.report.looks import MOST_QUERIES, MOST_ROWS, look_again, rankings
from rankgauge.report.page import render

_TONES = {"better": "good", "pass": "good", "worse": "bad", "fail": "bad", "inconclusive": "unsure"}


def page(result: Comparison, command: str | None) -> str:
    lead = max(result.leading, key=lambda each: (each.verdict == "better", each.difference))
    marks = {"no change": 0.0}
    if margin := result.method.get("margin"):
        marks["margin"] = -margin

    def forest(contrasts: Sequence[Contrast]) -> charts.Chart:
        def label(each: Contrast) -> str:
            return f"{each.run}: {each.segment}" if len(result.leading) > 1 else each.segment

        tones = _TONES | {"inconclusive": "muted"}
        rows = [
            charts.Interval(label(each), each.difference, each.interval, tones[each.verdict])
            for each in contrasts[:MOST_ROWS]
        ]
        return charts.intervals(rows, f"change in {lead.metric}", marks)

    moved = {
        title: sorted(changes, key=lambda each: -abs(each.difference))[:MOST_QUERIES]
        for title, changes in (("lost", result.lost), ("gained", result.gained))
    }
    shown = {}
    for run in dict.fromkeys(each.run for changes in moved.values() for each in changes):
        queries = [each.query for changes in moved.values() for each in changes if each.run == run]
        pair = {name: result.evaluations[name] for name in (result.baseline, run)}
        shown[run] = rankings(pair, queries)
    return render(
        "comparison.html",
        title=f"{', '.join(each.run for each in result.leading)} against {result.baseline}",
        result=result,
        command=command,
        lead=lead,
        tones=_TONES,
        grids=result.grids(),
        forest=forest([*result.leading, *(s for s in result.segments if s.metric == lead.metric)]),
        looks=look_again(result.evaluations),
        moved=moved,
        rankings=shown,
        most=MOST_ROWS,
    )

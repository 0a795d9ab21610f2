"""The page of a comparison."""

from collections.abc import Sequence

from rankgauge.evaluation.comparing.comparison import Comparison
from rankgauge.evaluation.comparing.contrast import Contrast, worst_first
from rankgauge.evaluation.findings import ALARMS, raised_alarms
from rankgauge.report import charts
from rankgauge.report.figures import MOST_QUERIES, MOST_ROWS, details_of, ndcg_figures, rankings
from rankgauge.report.page import render


def page(result: Comparison, command: str | None) -> str:
    details = details_of(result.evaluations)
    lead = max(result.leading, key=lambda each: (each.verdict == "better", each.difference))
    if result.gate not in (None, "pass"):
        lead = next(each for each in result.leading if each.run == result.gated[0].run)
    lines = {"no change": 0.0}
    if margin := lead.margin:
        lines["margin"] = -margin

    def forest(contrasts: Sequence[Contrast]) -> charts.Chart:
        def label(each: Contrast) -> list[str]:
            return [each.run, each.segment] if len(result.leading) > 1 else [each.segment]

        rows = [
            charts.Interval(label(each), each.difference, each.interval, charts.TONES[each.verdict])
            for each in contrasts[:MOST_ROWS]
        ]
        return charts.intervals(rows, f"change in {lead.metric}", lines)

    moved = {
        title: sorted(changes, key=lambda each: -abs(each.difference))[:MOST_QUERIES]
        for title, changes in (("lost", result.lost), ("gained", result.gained))
    }
    queries = [each.query for changes in moved.values() for each in changes]
    segments = worst_first(each for each in result.segments if each.metric == lead.metric)
    return render(
        "comparison.html",
        title=f"{', '.join(each.run for each in result.leading)} against {result.baseline}",
        result=result,
        command=command,
        lead=lead,
        alarms=raised_alarms(result.findings),
        gists=ALARMS,
        tones=charts.TONES,
        grids=result.grids(),
        forest=forest([*result.leading, *segments]),
        figures=details and ndcg_figures(details, result.evaluations),
        moved=moved,
        rankings=rankings(details, [*result.evaluations], queries),
        most=MOST_ROWS,
    )

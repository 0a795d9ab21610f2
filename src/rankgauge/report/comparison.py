"""The page of a comparison."""

from rankgauge.evaluation.comparing.comparison import Comparison
from rankgauge.evaluation.comparing.contrast import Contrast, harm_first
from rankgauge.evaluation.comparing.pairs import Column, Kind
from rankgauge.evaluation.findings import ALARMS, raised_alarms
from rankgauge.report import charts
from rankgauge.report.figures import MOST_ROWS
from rankgauge.report.offline import Offline, kept_rows
from rankgauge.report.page import render
from rankgauge.report.queries import Queries


def page(result: Comparison, command: str | None) -> str:
    table, runs, several = kept_rows(result.rows), [*result.evaluations], len(result.leading) > 1
    by_run, order = {each.run: each for each in result.leading}, result.leaderboard.order
    overall = [by_run[run] for run in order if run in by_run]
    lead = overall[0] if result.gate in (None, "pass") else by_run[result.gated[0].run]
    values = {
        key.metric: [table.values[Column(Kind.VALUE, key.metric, run)] for run in runs]
        for key in table.values
        if key.kind is Kind.DIFFERENCE
    }
    queries = Queries(table, runs, values, result.evaluations[result.baseline])
    shared = Offline.of(queries, lead.run)

    def row(each: Contrast) -> charts.Interval:
        label = [each.run] * several + [each.segment] * (each.by is not None or not several)
        segment = None if each.by is None else (each.by, each.label)
        tone = charts.TONES[each.verdict]
        return charts.Interval(label, each.difference, each.interval, tone, each.run, segment)

    segments = [each for each in result.segments if each.metric == lead.metric]
    drawn = charts.worst_if_cut(segments, MOST_ROWS, harm_first)
    rules = {"no change": 0.0} | ({"margin": -lead.margin * lead.direction} if lead.margin else {})
    return render(
        "comparison.html",
        assets=shared.assets,
        title=f"{f'{len(runs) - 1} runs' if several else lead.run} against {result.baseline}",
        result=result,
        command=command,
        several=several,
        lead=lead,
        verdict=_verdict(result, lead),
        alarms=raised_alarms(result.findings),
        tones=charts.TONES,
        grids=result.grids(),
        forest=charts.intervals([*map(row, (*overall, *drawn))], f"change in {lead.metric}", rules),
        segments_drawn=(len(drawn), len(segments)),
        shared=shared,
        most=MOST_ROWS,
    )


def _verdict(result: Comparison, lead: Contrast) -> tuple[str, str, str]:
    """A tone, a label and a headline."""
    if result.gate:
        return charts.TONES[result.gate], f"gate: {result.gate}", result.gate_headline()
    if alarms := raised_alarms(result.findings):
        return "bad", "check the data", f"No verdict: {ALARMS[alarms[0].code]}"
    label = "leaderboard" if len(result.leading) > 1 and not lead.withheld else lead.verdict
    return charts.TONES[lead.verdict], label, result.summary()[0]

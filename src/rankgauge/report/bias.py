"""The position-bias page: the examination curve, and a new ranker's estimate if there is one."""

from rankgauge.base.display import Grid
from rankgauge.clicks.bias import LABELS, PositionBias
from rankgauge.clicks.counterfactual import Counterfactual
from rankgauge.report import charts
from rankgauge.report.page import render

_TONES = {"better": "good", "worse": "bad", "inconclusive": "unsure"}


def page(result: PositionBias | Counterfactual, command: str | None = None) -> str:
    replay = result if isinstance(result, Counterfactual) else None
    bias = result if isinstance(result, PositionBias) else result.bias
    series = _curves(bias) if bias else [charts.Series("given", result.propensity)]
    positions = list(range(1, len(result.propensity) + 1))
    return render(
        "bias.html",
        title="Position bias",
        result=result,
        command=command,
        chart=charts.lines(positions, series, "position", "relative to position 1"),
        tables=[block for block in (bias.blocks() if bias else []) if isinstance(block, Grid)],
        replay=replay,
        tone=_TONES[replay.verdict] if replay else "muted",
    )


def _curves(bias: PositionBias) -> list[charts.Series]:
    low, high = zip(*bias.intervals, strict=True)
    series = [charts.Series(LABELS[bias.model], bias.propensity, low, high)]
    series += [
        charts.Series(LABELS[name], curve.propensity[: len(low)].tolist(), dashed=True)
        for name, curve in bias.curves.items()
        if name != bias.model
    ]
    if top := bias.click_rate[0]:
        rates = [None if rate is None else rate / top for rate in bias.click_rate]
        series.append(charts.Series("raw click rate", rates, tone="muted", dashed=True))
    return series

"""The position-bias page: the examination curve, and a new ranker's estimate if there is one."""

from rankgauge.base.display import Grid
from rankgauge.clicks.bias import LABELS, PositionBias
from rankgauge.clicks.counterfactual_result import Counterfactual
from rankgauge.report import charts
from rankgauge.report.page import render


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
        tone=charts.TONES[replay.verdict] if replay else "muted",
    )


def _curves(bias: PositionBias) -> list[charts.Series]:
    """Raw click rate comes first, so that it takes the baseline's colour."""
    top, (low, high) = bias.click_rate[0], zip(*bias.intervals, strict=True)
    rates = [rate / top if top and rate is not None else None for rate in bias.click_rate]
    return [
        charts.Series("raw click rate", rates, dashed=True),
        charts.Series(LABELS[bias.model], bias.propensity, low, high),
        *(
            charts.Series(LABELS[name], curve.propensity[: len(low)].tolist(), dashed=True)
            for name, curve in bias.curves.items()
            if name != bias.model
        ),
    ]

"""The result of ``ips_dcg``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, figure, span
from rankgauge.base.results import Finding, Result
from rankgauge.clicks.bias import PositionBias
from rankgauge.statistics.means import Estimate

_ROWS = {"dcg": "new ranker", "logged": "logged rankings", "difference": "difference"}


@dataclass(frozen=True, repr=False)
class Counterfactual(Result):
    """DCG per request of the new ranker and of the logged rankings, and their difference.

    ``naive_difference`` is what uncorrected clicks would say. ``never_shown`` is the share of
    the new ranker's top k that the log never showed for that query, and so earns nothing.
    """

    dcg: Estimate
    logged: Estimate
    difference: Estimate
    naive_difference: float
    effective_clicks: float
    clipped: float
    never_shown: float
    requests: int
    propensity: list[float]
    bias: PositionBias | None
    method: Mapping[str, Any]
    findings: Sequence[Finding]

    @property
    def verdict(self) -> str:
        low, high = self.difference.interval
        if low > 0:
            return "better"
        # What was never shown or was clipped could only add to the estimate.
        return "worse" if high < 0 and self.never_shown + self.clipped < 0.01 else "inconclusive"

    @property
    def reason(self) -> str:
        """Why the verdict is what it is."""
        low, high = self.difference.interval
        if self.verdict != "inconclusive":
            return f"The whole interval lies {'above' if low > 0 else 'below'} 0."
        if high < 0:
            return (
                f"The interval lies below 0, but the estimate errs low: {self.never_shown:.1%} of "
                f"the new top {self.method['k']} was never shown and earns nothing, and "
                f"{self.clipped:.1%} of clicks were clipped. The new ranker may be no worse."
            )
        return "The interval includes 0." if low <= high else "There is too little data to tell."

    def content(self) -> dict[str, Any]:
        estimates: dict[str, Any] = {
            name: {"mean": getattr(self, name).mean, "interval": getattr(self, name).interval}
            for name in _ROWS
        }
        names = "verdict", "reason", "naive_difference", "effective_clicks", "clipped"
        estimates |= {name: getattr(self, name) for name in (*names, "never_shown", "requests")}
        curve = self.bias.content() if self.bias else {"propensity": self.propensity}
        return curve | {"ips": estimates}

    def own_blocks(self) -> list[Block]:
        estimates = {label: getattr(self, name) for name, label in _ROWS.items()}
        rows = [[label, figure(e.mean), span(e.interval)] for label, e in estimates.items()]
        metric = f"dcg@{self.method['k']}"
        return [
            Grid(["", metric, "95% interval"], rows, f"By inverse propensity: {self.verdict}"),
            self.reason,
            f"Uncorrected clicks give a difference of {self.naive_difference:+.4f}. Effective "
            f"sample size {self.effective_clicks:,.0f} clicks in {self.requests:,} requests; "
            f"{self.clipped:.1%} of clicks clipped; {self.never_shown:.1%} of its top "
            f"{self.method['k']} never shown.",
        ]

    def blocks(self) -> list[Block]:
        return [*(self.bias.blocks() if self.bias else []), *self.own_blocks()]

    def _tables(self) -> dict[str, Any]:
        rows = [{"estimate": name} | self.content()["ips"][name] for name in _ROWS]
        return {"estimates": rows} | (self.bias._tables() if self.bias else {})

    def _chart(self) -> Chart:
        estimates = {label: getattr(self, name) for name, label in _ROWS.items()}
        points = [Point(label, each.mean, each.interval) for label, each in estimates.items()]
        return Chart(f"dcg@{self.method['k']}, with 95% intervals", points)

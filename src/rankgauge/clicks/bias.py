"""Position bias: how likely each position is to be examined, relative to the first."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, counted, figure, span
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding, Result
from rankgauge.base.signatures import takes
from rankgauge.clicks import models
from rankgauge.clicks.influence import allow_for_users
from rankgauge.clicks.options import Bias
from rankgauge.clicks.pbm import MOST_STEPS, Curve, Unidentified
from rankgauge.clicks.traffic import EXPERIMENTS, Traffic, open_clicks, owner
from rankgauge.inputs.logs import Log
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading

ADVICE = (
    "The same items must be seen at several positions: log two rankers side by side, or serve "
    "a few random swaps with rankgauge.swap. If some lists were shown in random order, name their "
    "flag with --column random_order=NAME."
)
_CONTRADICTION = 3  # standard errors
LABELS = {
    "pbm": "position-based (EM)",
    "swaps": "random swaps",
    "random": "shuffled lists",
    "sdbn": "cascade (SDBN)",
}


@takes(Bias, Reading, skip=NOT_FOR_LOGS)
@fork_safe
def position_bias(log: Any, **options: Any) -> "PositionBias":
    """Estimate from a click log how likely each position is to be examined.

    Args:
        log: The items shown and what users did: a path, a table, or UBI files.

    Returns:
        A ``PositionBias``: the ``propensity`` of each position with its ``intervals``, and the
        held-out ``log_likelihood`` of each click model that the log supports.

    Raises:
        InputError: An input or option cannot be used, or the log cannot identify the bias.
    """
    refuse_unknown(options, Bias, Reading)
    settings, opened = Bias.pick(options), open_clicks(log, Reading.pick(options))
    traffic = Traffic.of(opened, owner(opened, settings.per), settings.max_requests)
    return measure(opened, traffic, settings)


@dataclass(frozen=True, repr=False)
class PositionBias(Result):
    """``curves`` and ``log_likelihood`` hold each model that the log supports."""

    model: str
    curves: Mapping[str, Curve]
    log_likelihood: Mapping[str, float]
    impressions: list[int]
    clicks: list[int]
    requests: int
    method: Mapping[str, Any]
    findings: Sequence[Finding] = field(default_factory=list)

    @property
    def propensity(self) -> list[float]:
        """From position 1, which is 1.0."""
        return list(self.curves[self.model].propensity.tolist())

    @property
    def intervals(self) -> list[list[float]]:
        """The 95% interval of each propensity."""
        return list(self.curves[self.model].intervals.tolist())

    @property
    def click_rate(self) -> list[float | None]:
        return [c / n if n else None for c, n in zip(self.clicks, self.impressions, strict=True)]

    def content(self) -> dict[str, Any]:
        fits = [
            {
                "model": name,
                "propensity": curve.propensity,
                "intervals": curve.intervals,
                "held_out_log_likelihood": self.log_likelihood.get(name),
            }
            for name, curve in self.curves.items()
        ]
        names = ("propensity", "intervals", "impressions", "clicks", "requests")
        return {name: getattr(self, name) for name in names} | {"models": fits}

    def blocks(self) -> list[Block]:
        columns = zip(
            self.propensity, self.intervals, self.click_rate, self.impressions, strict=True
        )
        rows = [
            [str(position), figure(chance), span(interval), figure(rate), f"{shown:,}"]
            for position, (chance, interval, rate, shown) in enumerate(columns, 1)
        ]
        header = ["position", "propensity", "95% interval", "click rate", "impressions"]
        title = (
            f"Examination by position: {LABELS[self.model]}, {counted(self.requests, 'request')}"
        )
        blocks: list[Block] = [Grid(header, rows, title)]
        if len(self.log_likelihood) > 1:
            fits = [[name, figure(value, ".5f")] for name, value in self.log_likelihood.items()]
            title = "Held-out fit per impression (higher is better)"
            blocks.append(Grid(["model", "log-likelihood"], fits, title))
        return blocks

    def _tables(self) -> dict[str, Any]:
        names = ("position", "propensity", "interval", "click_rate", "impressions", "clicks")
        counts = self.click_rate, self.impressions, self.clicks
        rows = enumerate(zip(self.propensity, self.intervals, *counts, strict=True), 1)
        return {"positions": [dict(zip(names, (i, *row), strict=True)) for i, row in rows]}

    def _chart(self) -> Chart:
        rows = enumerate(zip(self.propensity, self.intervals, strict=True), 1)
        points = [Point(str(position), *row) for position, row in rows]
        return Chart("Examination by position, with 95% intervals", points)


def measure(log: Log, traffic: Traffic, settings: Bias) -> PositionBias:
    """Fit every model that ``traffic`` supports; the chosen one must be among them."""
    names = ["pbm", *EXPERIMENTS, *["sdbn"] * ("request" in log.columns)]
    if settings.model and settings.model not in names:
        raise InputError(f"The sdbn model needs whole lists, and {log.name} has no request column.")
    curves, fits, refusals, rest = {}, {}, {}, traffic.without_sample()
    for name in names:
        try:
            curves[name] = models.examination(name, traffic, settings.depth)
        except Unidentified as reason:
            refusals[name] = str(reason)
        if name in curves and len(traffic.sample):
            with suppress(Unidentified):
                fits[name] = models.log_likelihood(name, rest, settings.depth)
    experiments = [name for name in ("random", "swaps") if name in curves]
    model = settings.model or (experiments[0] if "pbm" in refusals and experiments else "pbm")
    if not settings.model and model in refusals and len(traffic.experiments.get("random", ())):
        model = "random"  # Its reason for failing is the one that helps.
    users = traffic.users
    aside = [*users.findings()] if users else []
    if model in refusals:
        pooled = " Or pool users with --per item." if "user" in traffic.pair else ""
        message = f"{log.name} cannot identify position bias: {refusals[model]}. {ADVICE}{pooled}"
        raise InputError(" ".join(map(str, [message, *aside])))
    if users:
        curves = allow_for_users(curves, log, traffic, users)
    against = [n for n in experiments if "pbm" in curves and differ(curves["pbm"], curves[n])]
    if not settings.model:
        sure = "random" in curves and curves["random"].is_precise(traffic.counts)
        model = "random" if sure else against[0] if against else model

    curve = curves[model]
    depth, counts = len(curve.propensity), traffic.counts
    indices = np.minimum(counts["position"].to_numpy() - 1, depth)
    shown, clicks = (
        np.bincount(indices, counts[name].to_numpy(), depth + 1).astype(int).tolist()
        for name in ("shown", "clicks")
    )
    method = {
        "model": model,
        "unit": "user" if users else "request",
        "max_requests": users.limit if users and aside else settings.max_requests,
        "per": traffic.pair[0],
        "depth": depth,
        "em_steps": curve.steps or None,
        "held_out_requests": traffic.sample["request_hash"].n_unique(),
    }
    findings = [*log.findings, *aside, *_cautions(model, traffic, curves, fits, shown)]
    for name in against if model != "sdbn" else ():
        message = (
            f"The {LABELS[name]} contradict the pbm curve, as they do when ranking follows the "
            f"user or the season. Only the {name} model holds then."
        )
        findings.append(Finding(f"{name}_disagree", message))
    return PositionBias(
        model, curves, fits, shown[:-1], clicks[:-1], traffic.requests, method, findings
    )


def differ(first: Curve, second: Curve) -> bool:
    """Whether the mean heights of two log curves are further apart than chance allows."""
    depth = min(len(first.propensity), len(second.propensity))
    gaps = np.log(first.propensity[:depth] / second.propensity[:depth])
    known = np.isfinite(gaps)
    # One log gives both curves, so the gap's variance is at most about the larger of theirs.
    variance = max(
        curve.covariance[:depth, :depth][known][:, known].sum() for curve in (first, second)
    )
    return bool(gaps[known].sum() ** 2 > _CONTRADICTION**2 * variance)


def _cautions(
    model: str,
    traffic: Traffic,
    curves: Mapping[str, Curve],
    fits: Mapping[str, float],
    shown: Sequence[int],
) -> Iterator[Finding]:
    curve = curves[model]
    if shown[-1]:
        below = f"below position {len(curve.propensity)}, where the estimate ends"
        yield Finding("below_depth", f"Shown {below}: {counted(shown[-1], 'row')}.")
    if gaps := [str(i + 1) for i in np.flatnonzero(np.isnan(curve.propensity) * shown[:-1])]:
        message = f"No estimate, as no clicks link them to the top: positions {', '.join(gaps)}."
        yield Finding("unlinked_positions", message)
    if not curve.is_precise(traffic.counts):
        yield Finding("imprecise", f"Too few clicked items move to pin the curve down. {ADVICE}")
    if curve.steps >= MOST_STEPS:
        yield Finding("not_converged", f"EM was still moving after {MOST_STEPS:,} steps.")
    if model == "pbm" and traffic.pair == ["item"]:
        yield Finding(
            "per_item",
            "Each item is taken as equally attractive in every request. That holds when the "
            "order is random, and not when it follows a query or a user.",
        )
    if model == "sdbn":
        yield Finding(
            "assumed_cascade",
            "SDBN assumes that users read from the top and stop only after a click. Its curve "
            "rests on that, not on items that moved.",
        )
    best = max(fits, key=fits.__getitem__, default=model)
    # A shuffled arm measures the curve itself, whichever model predicts clicks best.
    if model in fits and model != "random" and (best == "sdbn") != (model == "sdbn"):
        message = f"The {best} model predicts held-out clicks better; --model {best} reports it."
        yield Finding("better_model", message)

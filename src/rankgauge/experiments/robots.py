"""Withholds a verdict that rests on a few busy ids that hardly ever click, or nearly always do.

Where they crowd into one variant they are likely robots. Setting them aside would choose users by
their clicks, and could hide a real harm to them, so a verdict must hold with and without them.
"""

from dataclasses import replace

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.results import Finding
from rankgauge.experiments.design import Design
from rankgauge.experiments.metrics import CLICKED
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.summary import Summary, summarise
from rankgauge.experiments.verdict import conclude, overall

_LEAST_REQUESTS = 20
_RARER = 10  # A robot clicks, or fails to, so many times less often than all users together.
_CROWDED = 7  # Such ids have so many times the share of one variant's requests as of another's.
_MOST_IDS, _MOST_SHARE = 1000, 0.01
_NAMED = 3


def possible_robots(sums: pl.DataFrame, summary: Summary, design: Design) -> list[pl.DataFrame]:
    """Of some whole users' sums, those that could be robots' at any click share of the log."""
    busy = any(own.requests >= _LEAST_REQUESTS for own in summary.activity)
    if not (busy and design.variants) or design.experiment.max_requests:
        return []
    if len(sums) == summary.activity.total():  # With a row for each id, few need grouping.
        sums = sums.filter(pl.col("requests") >= _LEAST_REQUESTS)
    return [found] if len(found := _suspects(sums, _MOST_IDS, clicking=1, idle=1)) else []


def held_without_robots(
    result: ABTest,
    summary: Summary,
    design: Design,
    sums: pl.DataFrame,
    earlier: pl.DataFrame | None,
) -> ABTest:
    """The result, less the verdicts that robots decide. ``sums`` joins all ``possible_robots``."""
    clicked = sum(float(own.sum(CLICKED.name)) for own in summary.variants.values())
    share, most = clicked / summary.requests(), _MOST_SHARE * sum(summary.users.values())
    sums = _suspects(sums, _MOST_IDS, clicking=1, idle=1)  # the same, however the log was cut
    kinds = _suspects(sums, most, clicking=share), _suspects(sums, most, idle=1 - share)
    robots = pl.concat([sums.clear(), *(own for own in kinds if _crowd(own, result))])
    if robots.is_empty():
        return result
    people = summary - summarise(robots, design, earlier=earlier)
    without = conclude(people, design).verdicts
    changed = {
        name: f"{name} is {own} with, and {without[name]} without,"
        for name, own in result.verdicts.items()
        if _disagree(own, without.get(name, own))
    }
    if not changed:
        return result
    ids = _by_id(robots).select("requests", pl.col("user").cast(pl.String), "clicked")
    names = ", ".join(
        f"{user!r:.40} (in {clicks:,.0f} of {requests:,.0f} requests)"
        for requests, user, clicks in ids.sort(pl.all(), descending=True).head(_NAMED).rows()
    )
    message = (
        f"No verdict, as {'; '.join(changed.values())} {counted(len(ids), 'busy id')} that click "
        f"hardly ever or nearly always, led by {names}. If these are robots, remove them from the "
        "log. If they are people, give any max_requests above theirs."
    )
    verdicts = {**result.verdicts, **dict.fromkeys(changed, "inconclusive")}
    findings = [*result.findings, Finding("likely_robots", message)]
    return replace(result, verdict=overall(verdicts.values()), verdicts=verdicts, findings=findings)


def _disagree(one: str, other: str) -> bool:
    """Both ``worse`` and ``conflict`` speak against a variant."""
    return one != other and "invalid" not in (one, other) and {one, other} != {"worse", "conflict"}


def _suspects(
    sums: pl.DataFrame, most: float, clicking: float = 0, idle: float = 0
) -> pl.DataFrame:
    """The sums of the ``most`` busiest ids far below a share of requests with a click, or none."""
    requests, clicked = pl.col("requests"), pl.col("clicked")
    pairs = (clicked, requests * clicking), (requests - clicked, requests * idle)
    rare = pl.any_horizontal(count.clip(1) * _RARER <= expected for count, expected in pairs)
    ids = _by_id(sums).filter(requests >= _LEAST_REQUESTS, rare)
    ids = ids.filter(requests.rank("max", descending=True) <= most)
    return sums.filter(pl.col("user").is_in(ids["user"].implode()))


def _by_id(sums: pl.DataFrame) -> pl.DataFrame:
    return sums.group_by("user").agg(pl.sum("requests", "clicked"))


def _crowd(sums: pl.DataFrame, result: ABTest) -> bool:
    """People who seldom click are found in every variant alike."""
    own = dict(sums.group_by(pl.col("variant").cast(pl.String)).agg(pl.sum("requests")).rows())
    shares = [own.get(row["variant"], 0) / row["requests"] for row in result.variants]
    return max(shares, default=0) > _CROWDED * min(shares, default=0)

"""What the reader of a test must know about its traffic."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rankgauge.base.display import counted, p_value
from rankgauge.base.results import Finding
from rankgauge.experiments.design import RETURNING, Design
from rankgauge.experiments.effects import Effect
from rankgauge.experiments.metrics import REWARD
from rankgauge.experiments.summary import Summary
from rankgauge.statistics.cuped import LEAST_UNITS

FEW_USERS = 1000


def traffic_findings(summary: Summary, design: Design) -> Iterator[Finding]:
    """Those of an A/B test and of interleaving alike."""
    yield from summary.set_aside.findings(summary.requests(), summary.limits)
    if not design.users:
        yield Finding(
            "independent_requests",
            "The log has no user column, so requests were taken as independent. If people made "
            "several each, the intervals are too narrow: give --column user=NAME.",
        )
    for name in design.by:
        if lacking := summary.requests() - summary.requests(name):
            message = f"With no {name}, so in none of its segments: {counted(lacking, 'request')}."
            yield Finding("missing_segment", message)


def cuped_findings(summary: Summary, design: Design) -> Iterator[Finding]:
    if not design.earlier or not summary.users:
        return
    users = sum(summary.users.values())
    returning = round(sum(float(own.sum(RETURNING)) for own in summary.variants.values()))
    if not returning:
        message = "No user has earlier values, so nothing was adjusted. Check that ids are alike."
        yield Finding("no_earlier_users", message)
    elif returning < users:
        new = f"{counted(users - returning, 'user')} ({1 - returning / users:.1%})"
        yield Finding("new_users", f"With no earlier values, and counted as they are: {new}.")
    counts = {metric.name: len(design.covariates(metric)) for metric in design.metrics}
    if lacking := [name for name, count in counts.items() if not count]:
        message = (
            f"Not adjusted, as they were not read from the earlier log: {', '.join(lacking)}. It "
            "must have their columns, and a monitor must name them in business before it is loaded."
        )
        yield Finding("not_adjusted", message)
    if (least := LEAST_UNITS * max(counts.values())) > min(summary.users.values()):
        message = f"CUPED adjusts every metric only from {least:,} users in each variant."
        yield Finding("too_few_to_adjust", message)


def variant_findings(
    summary: Summary,
    design: Design,
    users: Mapping[str, int],
    balance: Mapping[str, Any],
    effects: Sequence[Effect],
) -> Iterator[Finding]:
    unit, total = "user" if design.users else "request", sum(users.values())
    if balance["mismatch"]:
        shares = ", ".join(
            f"{name} has {count:,} ({count / total:.1%}, planned {balance['planned'][name]:.1%})"
            for name, count in balance["users"].items()
        )
        yield Finding(
            "sample_ratio_mismatch",
            f"Sample-ratio mismatch in {unit}s: {shares}; p {p_value(balance['p_value'])}. "
            "Look for a fault in assignment or logging, or give the planned split.",
        )
    if summary.crossed:
        yield Finding(
            "crossed_users",
            f"Seen in several variants, and counted in each: {counted(summary.crossed, 'user')}"
            ". This blurs the difference; check that assignment is stable.",
        )
    if few := [f"{name} has {count:,}" for name, count in users.items() if count < FEW_USERS]:
        yield Finding(
            "few_users",
            f"With fewer than {FEW_USERS:,} {unit}s in a variant the intervals are approximate: "
            f"{', '.join(few)}.",
        )
    if total and not any(m.sum(REWARD.name) for m in summary.variants.values()):
        yield Finding("no_actions", "No request has a graded action. Check that clicks are logged.")
    for effect in effects:
        if effect.metric == "requests_per_user" and effect.direction and not balance["mismatch"]:
            yield Finding(
                "requests_moved",
                f"Requests per user moved by {effect.lift:+.1%} in {effect.variant}, so figures "
                "per request compare different traffic. Check the result with average=user.",
            )
    seen = {cell.value for cell in summary.moments if cell.by == design.experiment.cutoff_by}
    if design.cutoffs and (others := sorted(seen - set(design.experiment.cutoffs or ()))):
        message = (
            f"These have no cutoff of their own, and use {design.k}: {', '.join(others[:10])}."
        )
        yield Finding("default_cutoff", message)

"""The last step: from moments alone to effects and a verdict."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankgauge.base.display import counted, p_value
from rankgauge.base.kernels import Array
from rankgauge.base.results import Finding
from rankgauge.online.arms import strays, usual_control
from rankgauge.online.design import Design
from rankgauge.online.outcome import ABTest, Effect, SegmentEffect
from rankgauge.online.summary import Cell, Summary
from rankgauge.statistics.horizons import Horizon
from rankgauge.statistics.rank_sum import mann_whitney
from rankgauge.statistics.ratios import correlation, difference, ratio
from rankgauge.statistics.sample_ratio import ALARM, mismatch_p_value

FEW_USERS = 1000
VERDICTS = ("invalid", "better", "conflict", "worse", "inconclusive")  # by precedence


def conclude(summary: Summary, design: Design, only: str | None = None) -> ABTest:
    """Test every variant, or ``only`` one, against the control."""
    experiment, everyone = design.experiment, summary.users
    aside = strays(everyone, experiment)
    summary = summary.without(aside)
    totals, users = summary.totals, summary.users
    names = list(experiment.split or totals)
    known = experiment.control or usual_control(names)
    control = known or min(
        names, key=lambda name: (name.casefold(), -users.get(name, 0)), default=""
    )
    notes = []
    if not known and len(names) > 1:
        message = (
            f"The names do not tell which variant is the control, so {control!r} was taken. "
            "If that is wrong, better and worse are swapped: set control."
        )
        notes.append(Finding("guessed_control", message))
    for name in dict.fromkeys([experiment.control, only]):
        if name and name not in everyone:
            seen = f" There are samples of: {', '.join(everyone)}." * bool(everyone)
            notes.append(Finding("no_samples", f"There is no sample of {name!r} yet.{seen}"))
    if aside:
        reason = "having no share in the split" if experiment.split else "having so few users"
        sizes = ", ".join(f"{name} ({counted(everyone[name], 'user')})" for name in aside)
        message = (
            f"Set aside for {reason}: {sizes}. To test a variant, give it a share in the split."
        )
        notes.append(Finding("unplanned_variants", message))
    progress = sum(users.values()) / experiment.planned_users
    horizon = Horizon(experiment.alpha, progress if experiment.horizon == "sequential" else None)
    tests = max(1, len(names) - 1)
    rivals = [v for v in totals if v != control and control in totals and only in (None, v)]

    effects = {
        (metric, name): _effect(name, metric, totals[control], totals[name], design, horizon, tests)
        for metric in [*design.labels, *["requests"] * design.users]
        for name in rivals
    }
    balance = _sample_ratio(users, design)
    verdicts = {
        name: "invalid"
        if balance["mismatch"]
        else _decide(effects[experiment.primary, name].direction, effects["reward", name].direction)
        for name in rivals
    }
    overall = [*verdicts.values(), "invalid" if balance["mismatch"] else "inconclusive"]
    deviation, detectable = _sensitivity(totals, control, rivals, design, horizon, tests)
    whole = np.sum([*totals.values()], axis=0)
    at = design.entries.index
    return ABTest(
        verdict=min(overall, key=VERDICTS.index),
        verdicts=verdicts,
        control=control,
        variants=[_variant(name, totals, design) for name in totals],
        effects=list(effects.values()),
        segments=list(_segments(summary, control, rivals, design, horizon, tests)),
        mann_whitney=[
            {"variant": name, **mann_whitney(summary.means[control], summary.means[name])._asdict()}
            for name in rivals
        ],
        associations=[
            {"metric": label, "correlation": correlation(whole, at("mean:ndcg"), at(f"mean:{n}"))}
            for n, label in design.labels.items()
            if totals and n not in ("ndcg", "clicked")
        ],
        sample_ratio=balance,
        crossed_users=summary.crossed,
        deviation=deviation,
        detectable=detectable,
        method=_method(design, control, tests),
        findings=[*notes, *_findings(summary, design, users, balance, effects)],
    )


def _decide(primary: int, reward: int) -> str:
    if reward * primary < 0 or (reward < 0 and not primary):
        return "conflict"
    return {1: "better", -1: "worse", 0: "inconclusive"}[primary]


def _effect(
    name: str, metric: str, base: Array, other: Array, design: Design, horizon: Horizon, tests: int
) -> Effect:
    """The effect, with Bonferroni's correction for ``tests`` comparisons."""
    terms = design.terms(metric, base, other)
    before, after = ratio(base, terms), ratio(other, terms)
    gap = difference(before, after, design.edges(metric))
    reach = float(replace(horizon, alpha=horizon.alpha / tests).reach(gap))
    change, p = float(gap.value), horizon.p_value(gap)
    return Effect(
        variant=name,
        metric=design.labels.get(metric, "requests_per_user"),
        control_value=float(before.mean),
        value=float(after.mean),
        difference=change,
        lift=change / abs(float(before.mean)) if before.mean else math.nan,
        interval=(change - reach, change + reach),
        p_value=float(p),
        p_adjusted=float(np.minimum(p * tests, 1)),
    )


def _variant(name: str, totals: Mapping[str, Array], design: Design) -> dict[str, Any]:
    metrics = {
        label: float(ratio(totals[name], design.terms(metric, *totals.values())).mean)
        for metric, label in design.labels.items()
    }
    users, requests = map(round, totals[name][0, :2].tolist())
    return {"variant": name, "users": users, "requests": requests, "metrics": metrics}


def _segments(
    summary: Summary, control: str, rivals: list[str], design: Design, horizon: Horizon, tests: int
) -> Iterator[SegmentEffect]:
    """The primary metric in each segment, corrected for the number of segments of its column."""
    segments = sorted({(cell.by, cell.value) for cell in summary.moments if cell.by})
    sizes, nobody = Counter(by for by, _ in segments), np.zeros((len(design.entries),) * 2)
    for by, value in segments:
        for name in rivals:
            base, other = (summary.moments.get(Cell(v, by, value), nobody) for v in (control, name))
            primary = design.experiment.primary
            effect = _effect(name, primary, base, other, design, horizon, tests * sizes[by])
            yield SegmentEffect(by, value, round(base[0, 0] + other[0, 0]), effect)


def _sample_ratio(users: Mapping[str, int], design: Design) -> dict[str, Any]:
    planned = design.experiment.split or {name: 1 / len(users) for name in users}
    observed = {name: users.get(name, 0) for name in planned}
    sequential = design.experiment.horizon == "sequential"
    p = mismatch_p_value([*observed.values()], [*planned.values()], sequential=sequential)
    return {"planned": planned, "users": observed, "p_value": p, "mismatch": p < ALARM}


def _sensitivity(
    totals: Mapping[str, Array],
    control: str,
    rivals: Sequence[str],
    design: Design,
    horizon: Horizon,
    tests: int,
) -> tuple[float, float]:
    """The primary metric's deviation per user, and the difference found with chance 80%."""
    if control not in totals:
        return math.nan, math.nan
    terms = design.terms(design.experiment.primary, *totals.values())
    base = ratio(totals[control], terms)
    edges = design.edges(design.experiment.primary)
    variances = [difference(base, ratio(totals[name], terms), edges).variance for name in rivals]
    corrected = replace(horizon, alpha=horizon.alpha / tests)
    detectable = corrected.detectable(float(np.max(variances)), 0.8) if rivals else math.nan
    return math.sqrt(base.variance * base.units), detectable


def _method(design: Design, control: str, tests: int) -> dict[str, Any]:
    experiment = design.experiment
    options = {n: value for n, value in experiment.to_dict().items() if not n.startswith("max_")}
    return options | {
        "control": control or None,
        "split": experiment.split or "equal",
        "grades": design.grades,
        "cutoff_by": experiment.cutoff_by if experiment.cutoffs else None,
        "planned_users": experiment.planned_users if experiment.horizon == "sequential" else None,
        "unit": "user" if design.users else "request",
        "test": "delta method",
        "no_click": "zero",
        "correction": "bonferroni" if tests > 1 else None,
    }


def _findings(
    summary: Summary,
    design: Design,
    users: Mapping[str, int],
    balance: Mapping[str, Any],
    effects: Mapping[tuple[str, str], Effect],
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
    if not design.users:
        yield Finding(
            "independent_requests",
            "The log has no user column, so requests were taken as independent. If people made "
            "several each, the intervals are too narrow: give --column user=NAME.",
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
    if total and not any(m[0, design.entries.index("reward")] for m in summary.totals.values()):
        yield Finding("no_actions", "No request has a graded action. Check that clicks are logged.")
    for (metric, name), effect in effects.items():
        if metric == "requests" and effect.direction and not balance["mismatch"]:
            yield Finding(
                "requests_moved",
                f"Requests per user moved by {effect.lift:+.1%} in {name}, so figures per request "
                "compare different traffic. Check the result with average=user.",
            )
    for name in design.by:
        cells = (m[0, 1] for cell, m in summary.moments.items() if cell.by == name)
        if lacking := round(sum(m[0, 1] for m in summary.totals.values()) - sum(cells)):
            message = f"With no {name}, so in none of its segments: {counted(lacking, 'request')}."
            yield Finding("missing_segment", message)
    seen = {cell.value for cell in summary.moments if cell.by == design.experiment.cutoff_by}
    if design.cutoffs and (others := sorted(seen - set(design.experiment.cutoffs or ()))):
        message = (
            f"These have no cutoff of their own, and use {design.k}: {', '.join(others[:10])}."
        )
        yield Finding("default_cutoff", message)

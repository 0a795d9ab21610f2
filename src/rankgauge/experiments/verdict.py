"""The last step: from moments alone to effects and a verdict."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from rankgauge.base.display import counted
from rankgauge.base.results import Finding
from rankgauge.experiments.design import Design
from rankgauge.experiments.effects import decide, horizon_of, segment_effects, variant_effects
from rankgauge.experiments.findings import cuped_findings, traffic_findings, variant_findings
from rankgauge.experiments.metrics import CLICKED, NDCG, REQUESTS
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.preference import prefer
from rankgauge.experiments.summary import Summary
from rankgauge.experiments.teams import Teams
from rankgauge.experiments.variants import unplanned, usual_control
from rankgauge.statistics.horizons import Horizon
from rankgauge.statistics.moments import Moments
from rankgauge.statistics.rank_sum import mann_whitney
from rankgauge.statistics.ratios import Ratio, difference
from rankgauge.statistics.sample_ratio import ALARM, mismatch_p_value

VERDICTS = ("invalid", "conflict", "worse", "better", "inconclusive")  # by precedence
_MOST_NAMED = 10
_Estimates = Mapping[str, Mapping[str, Ratio]]  # by metric, and then by variant


def conclude(summary: Summary, design: Design, only: str | None = None) -> ABTest:
    """Test every variant, or ``only`` one, against the control."""
    if isinstance(design, Teams):
        return prefer(summary, design)
    experiment, everyone = design.experiment, summary.users | summary.set_aside.outside
    aside = sorted(unplanned(everyone, experiment), key=lambda name: (-everyone[name], name))
    summary = summary.without(aside)
    variants, users = summary.variants, summary.users
    names = list(experiment.split or variants)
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
        sizes = ", ".join(
            f"{name} ({counted(everyone[name], 'user')})" for name in aside[:_MOST_NAMED]
        )
        sizes += f" and {len(aside) - _MOST_NAMED:,} more" * (len(aside) > _MOST_NAMED)
        message = (
            f"Set aside for {reason}: {sizes}. To test a variant, give it a share in the split."
        )
        notes.append(Finding("unplanned_variants", message))
    horizon = horizon_of(design, sum(users.values()), max(1, len(names) - 1))
    rivals = [v for v in variants if v != control and control in variants and only in (None, v)]

    by_variant = {name: variant_effects(summary, control, name, design, horizon) for name in rivals}
    effects = [effect for own in zip(*by_variant.values(), strict=True) for effect in own]
    balance = _sample_ratio(users, design)
    verdicts = {
        name: "invalid" if balance["mismatch"] else decide(own, design)
        for name, own in by_variant.items()
    }
    observed = _estimates(variants, design, adjust=False)
    adjusted = _estimates(variants, design, adjust=True) if design.earlier else observed
    deviations, detectable = _sensitivity(adjusted, control, rivals, design, horizon)
    histograms, set_aside = summary.histograms, summary.set_aside
    return ABTest(
        verdict="invalid" if balance["mismatch"] else overall(verdicts.values()),
        verdicts=verdicts,
        control=control,
        variants=_variants(variants, observed, design),
        effects=effects,
        segments=list(segment_effects(summary, control, rivals, design, horizon)),
        mann_whitney=[
            {"variant": name, **mann_whitney(histograms[control], histograms[name])._asdict()}
            for name in rivals
        ],
        associations=_associations(reduce(add, variants.values()), design) if variants else [],
        sample_ratio=balance,
        crossed_users=summary.crossed,
        extreme_ids={"ids": set_aside.extreme_ids, "requests": set_aside.extreme_requests},
        deviations=deviations,
        detectable=detectable,
        method=_method(design, control, horizon.tests),
        findings=[
            *notes,
            *traffic_findings(summary, design),
            *variant_findings(summary, design, users, balance, effects),
            *cuped_findings(summary, design),
        ],
    )


def overall(verdicts: Collection[str]) -> str:
    """The verdict on all variants, in which one's gain never hides another's harm."""
    if "better" in verdicts and "worse" in verdicts:
        return "conflict"
    return min(verdicts, key=VERDICTS.index, default="inconclusive")


def _estimates(variants: Mapping[str, Moments], design: Design, *, adjust: bool) -> _Estimates:
    groups = [*variants.values()]
    return {
        metric.name: dict(
            zip(variants, design.estimate(metric, groups, adjust=adjust), strict=True)
        )
        for metric in design.metrics
    }


def _variants(
    variants: Mapping[str, Moments], observed: _Estimates, design: Design
) -> list[dict[str, Any]]:
    metrics = [metric.name for metric in design.metrics if not metric.per_user]
    return [
        {
            "variant": name,
            "users": round(float(moments.units)),
            "requests": round(float(moments.sum(REQUESTS.name))),
            "metrics": {metric: float(observed[metric][name].mean) for metric in metrics},
        }
        for name, moments in variants.items()
    ]


def _associations(everyone: Moments, design: Design) -> list[dict[str, Any]]:
    """The correlation across users of mean nDCG with each other mean per request."""
    return [
        {
            "metric": metric.name,
            "correlation": everyone.correlation(NDCG.mean, metric.numerator.mean),
        }
        for metric in design.metrics
        if not metric.per_user and metric.numerator not in (NDCG, CLICKED)
    ]


def _sample_ratio(users: Mapping[str, int], design: Design) -> dict[str, Any]:
    planned = design.experiment.split or {name: 1 / len(users) for name in users}
    observed = {name: users.get(name, 0) for name in planned}
    sequential = design.experiment.horizon == "sequential"
    p = mismatch_p_value([*observed.values()], [*planned.values()], sequential=sequential)
    return {"planned": planned, "users": observed, "p_value": p, "mismatch": p < ALARM}


def _sensitivity(
    estimates: _Estimates, control: str, rivals: Sequence[str], design: Design, horizon: Horizon
) -> tuple[dict[str, float], float]:
    """Each metric's deviation per user, and the primary difference found with chance 80%."""
    deviations = {
        metric: math.sqrt(own[control].variance * own[control].units)
        if control in own
        else math.nan
        for metric, own in estimates.items()
    }
    found, bounds = estimates[design.primary.name], design.primary.bounds
    variances = [difference(found[control], found[name], bounds).variance for name in rivals]
    return deviations, horizon.detectable(float(np.max(variances)), 0.8) if rivals else math.nan


def _method(design: Design, control: str, tests: int) -> dict[str, Any]:
    experiment = design.experiment
    options = experiment.to_dict()
    del options["max_variants"], options["max_segments"]
    return options | {
        "control": control or None,
        "split": experiment.split or "equal",
        "grades": design.grades,
        "cutoff_by": experiment.cutoff_by if experiment.cutoffs else None,
        "planned_users": experiment.planned_users if experiment.horizon == "sequential" else None,
        "unit": "user" if design.users else "request",
        "test": "delta method with CUPED" if design.earlier else "delta method",
        "lower_is_better": [m.name for m in design.metrics if m.lower_is_better] or None,
        "no_click": "zero",
        "correction": "bonferroni" if tests > 1 else None,
    }

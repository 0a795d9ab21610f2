"""Analyses an A/B test from its log."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from inspect import unwrap
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.signatures import takes
from rankgauge.engines.choice import backend_for
from rankgauge.engines.options import Engine
from rankgauge.experiments.design import Design, choose_metrics
from rankgauge.experiments.exclusions import Limits, extreme_ids, in_experiment, limits_for
from rankgauge.experiments.options import Analysis, Experiment
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.planning import sample_size
from rankgauge.experiments.replay import group_moments, replay
from rankgauge.experiments.summary import Summary, summarise
from rankgauge.experiments.sums import user_sums
from rankgauge.experiments.verdict import conclude
from rankgauge.inputs.logs import Log, open_log
from rankgauge.inputs.logs.schema import log_schema, usual_name
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading
from rankgauge.inputs.tables.schemas import Role

_MOST_MIXED = 0.1  # the share of requests with several variants past which a log is no A/B test


@takes(Experiment, Analysis, Reading, Engine, skip=NOT_FOR_LOGS)
def abtest(
    log: Any,
    control: object = None,
    horizon: str = "fixed",
    split: Mapping[Any, float] | None = None,
    **options: Any,
) -> ABTest:
    """Test each variant of ``log`` against ``control``, with the user as the unit.

    Args:
        log: The items shown and what users did, with each row's user and variant: a path, a
            table, or UBI files.

    Returns:
        An ``ABTest``: the ``verdict``, a ``headline`` in words, and ``effects`` with the
        ``difference`` and ``interval`` of each variant in each metric.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.
    """
    refuse_unknown(options, Experiment, Analysis, Reading, Engine)
    given = {"control": control, "horizon": horizon or "fixed", "split": split}
    on_spark = Engine.pick(options).is_spark(log)  # Its frames cannot leave this process.
    result: ABTest = (unwrap(_analyse) if on_spark else _analyse)(log, options | given)
    return result


@fork_safe
def _analyse(log: Any, options: dict[str, Any]) -> ABTest:
    analysis, reading = Analysis.pick(options), Reading.pick(options)
    if analysis.by and not options.get("cutoff_by"):
        options = options | {"cutoff_by": analysis.by[0]}
    backend = backend_for([log], options)
    read = partial(open_log, backend.source(log, "log", reading), reading, scan=backend.scan)
    opened, design = _open(read, Experiment.pick(options), analysis)

    keys = ["variant", *["user"] * design.users, *["time"] * design.days]
    read_by_metrics = (name for total in design.totals for name in total.columns)
    columns = [*keys, *design.by, *read_by_metrics, *opened.actions]
    # In these cases no user spans two parts of the log.
    whole = not design.users or isinstance(log, pl.DataFrame)
    sums = partial(user_sums, design=design)

    # Only the whole log tells which ids are extreme. If any is, users are reduced again without it.
    with backend.by_user(opened, columns, sums, whole) as (each, distinct):
        reducer = partial(
            _reduce, design=design, analysis=analysis, distinct=distinct or not design.users
        )
        summary, groups = _merge(each(reducer))
        limits = limits_for(summary.activity, design.experiment.max_requests)
        if limits.passed_by(summary.activity):
            summary, groups = _merge(each(partial(reducer, limits=limits)))
            summary = replace(summary, limits=limits)

    result = report(summary, design, analysis, opened.name)
    result.findings = [*result.findings, *opened.findings]
    if groups and result.control in summary.users:
        everyone = pl.concat(groups)
        result.replay = replay(everyone, design, result.control, analysis.replays, analysis.seed)
    return result


def _reduce(
    sums: pl.DataFrame,
    design: Design,
    analysis: Analysis,
    distinct: bool,
    limits: Limits | None = None,
) -> tuple[Summary, list[pl.DataFrame]]:
    """The summary of some whole users, and what a replay needs of them."""
    sums, set_aside = in_experiment(sums, design.experiment.split)
    if limits:
        extreme, found = extreme_ids(sums, limits)
        sums, set_aside = sums.filter(~extreme), set_aside + found
    groups = [group_moments(sums, design, analysis.seed)] if analysis.replays and len(sums) else []
    return replace(summarise(sums, design, distinct=distinct), set_aside=set_aside), groups


def _merge(
    reduced: Iterable[tuple[Summary, list[pl.DataFrame]]],
) -> tuple[Summary, list[pl.DataFrame]]:
    summary, groups = Summary(), []
    for own_summary, own_groups in reduced:
        summary += own_summary
        groups += own_groups
    return summary, groups


def report(summary: Summary, design: Design, analysis: Analysis, name: str) -> ABTest:
    """The result for the whole log called ``name``, from its summary alone."""
    experiment, variants, set_aside = design.experiment, list(summary.users), summary.set_aside
    if set_aside.mixed_requests > _MOST_MIXED * (summary.requests() + set_aside.mixed_requests):
        raise InputError(
            f"{name}: {set_aside.mixed_requests:,} requests have rows of several variants. An A/B "
            "test shows each request in one variant: give each shown list its own request id."
        )
    if experiment.split and set_aside.outside and len(variants) < 2:
        raise InputError(
            f"{name}: the variant {set_aside.outside.most_common(1)[0][0]!r} has users but no "
            f"share in the split, and of {', '.join(experiment.split)} fewer than two have users. "
            "Spell the variants in the split as the log does."
        )
    if set_aside.extreme_ids and len(variants) < 2:
        findings = " ".join(map(str, set_aside.findings(summary.requests(), summary.limits)))
        raise InputError(f"{name} has no two variants left to compare. {findings}")
    if experiment.control in set_aside.outside:
        raise InputError(f"The control {experiment.control!r} has no share. Give it one in split.")
    if experiment.control and experiment.control not in [*variants, *(experiment.split or ())]:
        raise unknown(f"control in {name}:", experiment.control, variants)
    if len(variants) < 2 and not experiment.split:
        raise InputError(
            f"{name} has only the variant {variants[0]!r}. Give a log of two variants or more, or "
            "name the right column with --column variant=NAME."
        )
    result = conclude(summary, design)
    if any(finding.code == "guessed_control" for finding in result.findings):
        raise InputError(
            f"{name}: the names do not tell which variant is the control. Give --control (control= "
            f"in Python), one of: {', '.join(experiment.split or variants)}."
        )
    if analysis.detect:
        if not result.deviation > 0:
            raise InputError(f"{name}: the control's users do not vary, so no plan can be made.")
        shape = {name: getattr(experiment, name) for name in ("split", "alpha", "horizon")}
        shape |= {"variants": max(len(result.variants), 2), "control": result.control}
        result.plan = sample_size(analysis.detect, result.deviation, **shape)
    return result


def _open(
    read: Callable[..., Log], experiment: Experiment, analysis: Analysis
) -> tuple[Log, Design]:
    by = tuple(dict.fromkeys([*analysis.by, *[experiment.cutoff_by] * bool(experiment.cutoffs)]))
    grades = Design(experiment).grades
    actions = [name for name in grades if usual_name(name) != "impression"]
    actions += ["click"] * ("click" not in map(usual_name, actions))
    own = {*actions, "request", "item", "position", "user", "variant", "query", "time"}
    extra = [Role(name, "text", required=True, nullable=True) for name in by if name not in own]
    extra += [
        Role(name, "number", required=True, nullable=True)
        for name in analysis.business
        if name not in actions
    ]
    # Requests with a blank user, as of logged-out visitors, are set aside and counted.
    extra += [replace(role, nullable=True) for role in log_schema().roles if role.name == "user"]
    log = read(actions=actions, extra=extra)
    if "variant" not in log.columns:
        raise InputError(
            f"{log.name} has no variant column. Its columns are: {', '.join(log.columns[:30])}. "
            "Name it with --column variant=NAME."
        )
    daily = bool(analysis.replays) and experiment.horizon == "sequential" and "time" in log.columns
    used = {n: g for n, g in grades.items() if n in log.actions or n not in actions}
    if not any(used.values()):
        raise InputError(f"{log.name} has no action with a grade above 0. Give one with --grades.")
    business = list(dict.fromkeys(analysis.business))
    metrics = choose_metrics(
        [*log.columns, "request", "position"], business, analysis.lower_is_better
    )
    return log, Design(replace(experiment, grades=used), by, metrics, "user" in log.columns, daily)

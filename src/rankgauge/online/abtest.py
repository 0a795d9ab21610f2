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
from rankgauge.engines.options import Engine
from rankgauge.inputs.logs import Log, open_log
from rankgauge.inputs.logs.schema import usual_name
from rankgauge.inputs.options import Reading
from rankgauge.inputs.schemas import Role
from rankgauge.inputs.spilling import by_key
from rankgauge.online.design import Design
from rankgauge.online.options import Analysis, Experiment
from rankgauge.online.outcome import ABTest
from rankgauge.online.planning import sample_size
from rankgauge.online.replay import group_moments, replay
from rankgauge.online.summary import Summary, summarise
from rankgauge.online.sums import user_sums
from rankgauge.online.verdict import conclude


def abtest(
    log: Any,
    control: object = None,
    horizon: str = "fixed",
    split: Mapping[Any, float] | None = None,
    **options: Any,
) -> ABTest:
    """Test each variant of ``log`` against ``control``, with the user as the unit.

    ``horizon="fixed"`` allows one look, at the planned end; ``"sequential"`` is safe to watch.
    ``split`` gives the planned shares of users, which are equal by default.
    """
    refuse_unknown(options, Experiment, Analysis, Reading, Engine)
    given = {"control": control, "horizon": horizon or "fixed", "split": split}
    on_spark = Engine.pick(options).is_spark(log)  # Its frames cannot leave this process.
    result: ABTest = (unwrap(_analyse) if on_spark else _analyse)(log, options | given)
    return result


@fork_safe
def _analyse(log: Any, options: dict[str, Any]) -> ABTest:
    analysis, engine = Analysis.pick(options), Engine.pick(options)
    if analysis.by and not options.get("cutoff_by"):
        options = options | {"cutoff_by": analysis.by[0]}
    cluster = None
    if engine.is_spark(log):
        from rankgauge.engines.spark.logs import SparkLogs

        cluster = SparkLogs(log, engine.master)
    read = partial(cluster.open if cluster else open_log, log, Reading.pick(options))
    opened, design = _open(read, Experiment.pick(options), analysis)

    keys = ["variant", *["user"] * design.users, *["time"] * design.days]
    columns = [*keys, *design.by, *design.business, *opened.actions]
    whole = not design.users or (
        isinstance(log, pl.DataFrame) and not cluster
    )  # No user spans two parts.
    by_user = partial(user_sums, design=design)

    def reduce(sums: pl.DataFrame) -> tuple[Summary, list[pl.DataFrame]]:
        groups = [group_moments(sums, design, analysis.seed)] if analysis.replays else []
        return summarise(sums, design, distinct=whole), groups

    if cluster:
        reduced: Iterable[Any] = cluster.reduce(opened, columns, by_user, "user", reduce)
    else:
        parts = map(by_user, opened.parts(columns))
        reduced = map(reduce, parts if whole else (frame for (frame,) in by_key([parts], "user")))
    summary, groups = Summary(), []
    for share, own_groups in reduced:
        summary = summary.plus(share)
        groups += own_groups

    result = report(summary, design, analysis, opened.name)
    result.findings = [*result.findings, *opened.findings]
    if groups:
        everyone = pl.concat(groups)
        result.replay = replay(everyone, design, result.control, analysis.replays, analysis.seed)
    return result


def report(summary: Summary, design: Design, analysis: Analysis, name: str) -> ABTest:
    """The result for the whole log called ``name``, from its summary alone."""
    experiment, variants = design.experiment, list(summary.totals)
    if experiment.control and experiment.control not in [*variants, *(experiment.split or ())]:
        raise unknown(f"control in {name}:", experiment.control, variants)
    if len(variants) < 2 and not experiment.split:
        raise InputError(
            f"{name} has only the variant {variants[0]!r}. Give a log of two variants or more, or "
            "name the right column with --column variant=NAME."
        )
    if experiment.split and (unplanned := [v for v in variants if v not in experiment.split]):
        raise InputError(
            f"The variant {unplanned[0]!r} has users but no share in the split, which names "
            f"{', '.join(experiment.split)}. Give every variant a share."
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
    business = tuple(dict.fromkeys(analysis.business))
    return log, Design(replace(experiment, grades=used), by, business, "user" in log.columns, daily)

"""Analyses an A/B test or an interleaving test from its log."""

from collections.abc import Mapping
from inspect import unwrap
from pathlib import Path
from typing import Any

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding
from rankgauge.base.signatures import takes
from rankgauge.engines.choice import backend_for
from rankgauge.engines.options import Engine
from rankgauge.experiments.capping import capped
from rankgauge.experiments.design import Design
from rankgauge.experiments.earlier import Earlier, read_earlier
from rankgauge.experiments.opening import open_test, untested_income
from rankgauge.experiments.options import Analysis, Experiment, Planning
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.overlap import check_dates
from rankgauge.experiments.planning import SampleSize
from rankgauge.experiments.replay import replay
from rankgauge.experiments.robots import held_without_robots
from rankgauge.experiments.summary import Summary
from rankgauge.experiments.teams import Teams
from rankgauge.experiments.traffic import Traffic
from rankgauge.experiments.verdict import conclude
from rankgauge.inputs.keys.spilling import joined
from rankgauge.inputs.logs.amounts import PerhapsPrices, refusal
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading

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

    A log with a ``team`` column, as from ``interleave``, gives the users' preference instead.

    Args:
        log: The items shown and what users did, with each row's user and variant or team: a
            path, a table, or UBI files.

    Returns:
        An ``ABTest``: the ``verdict``, a ``headline`` in words, and ``effects`` with the
        ``difference`` and ``interval`` of each variant in each metric.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.
    """
    refuse_unknown(options, Experiment, Analysis, Reading, Engine)
    given = {"control": control, "horizon": horizon or "fixed", "split": split}
    # Spark's frames cannot leave this process.
    on_spark = Engine.pick(options).is_spark(log, options.get("before"))
    result: ABTest = (unwrap(_analyse) if on_spark else _analyse)(log, options | given)
    return result


def open_traffic(
    log: Any, options: dict[str, Any], *, planning: bool = False, guard: bool = True
) -> tuple[Traffic, Earlier | None, dict[str, float], list[Finding]]:
    """The traffic with its caps and earlier values applied; those values, the caps and findings."""
    analysis, reading = Analysis.pick(options), Reading.pick(options)
    if analysis.by and not options.get("cutoff_by"):
        options = options | {"cutoff_by": analysis.by[0]}
    backend = backend_for([log, analysis.before], options)
    source = backend.source(log, "log", reading)
    experiment = Experiment.pick(options)
    opened, design = open_test(
        source, backend, reading, experiment, analysis, planning=planning, guard=guard
    )
    traffic = Traffic(backend, opened, design, Traffic.is_one_part(log))
    traffic.design, limits, notes = capped(traffic, analysis.cap, analysis.cap_quantile)
    earlier = None
    if analysis.before is not None:
        window = opened.window.earlier
        earlier = read_earlier(analysis.before, traffic.design, backend, reading, window)
        traffic.design, traffic.earlier = earlier.adjusting(traffic.design), earlier.values
    return traffic, earlier, limits, notes


@fork_safe
def _analyse(log: Any, options: dict[str, Any]) -> ABTest:
    try:
        return _tested(log, options, None)
    except PerhapsPrices as doubt:
        if isinstance(log, str) and (log == "-" or Path(log).is_fifo()):  # It can be read once.
            raise refusal("revenue", str(doubt)) from None
        return _tested(log, options, doubt)


def _tested(log: Any, options: dict[str, Any], unread: InputError | None) -> ABTest:
    traffic, earlier, limits, notes = open_traffic(log, options, guard=not unread)
    analysis, opened = Analysis.pick(options), traffic.log
    message = f"Revenue is not tested, so the verdict would miss a fall in it. {unread}"
    notes += [Finding("untested_amounts", message)] if unread else untested_income(opened)
    summary, groups, robots = traffic.summarise(analysis.seed if analysis.replays else None)
    design = traffic.design
    result = _concluded(summary, design, opened.name)
    if robots:
        result = held_without_robots(result, summary, design, joined(robots), traffic.earlier)
    if earlier:
        notes += [*check_dates(earlier, opened, summary, design), *earlier.findings]
    result.findings, result.source = [*result.findings, *notes, *opened.findings], traffic
    result.method = {**result.method, "cap": limits or None}
    if window := opened.window:
        result.method = {**result.method, "since": window.since, "until": window.until}
    if groups and (result.control in summary.users or not design.variants):
        result.replay = replay(
            joined(groups), design, result.control, analysis.replays, analysis.seed
        )
    if analysis.detect:
        _add_plan(result, analysis.detect, traffic)
    return result


def _add_plan(result: ABTest, detect: float, traffic: Traffic) -> None:
    if not result.deviation > 0:
        raise InputError(
            f"{traffic.log.name}: the control's users do not vary, so no plan can be made."
        )
    design = traffic.design
    shape = {name: getattr(design.experiment, name) for name in ("split", "alpha", "horizon")}
    shape |= {"variants": max(len(result.variants), 2), "control": result.control}
    shape["interleaved"] = not design.variants
    result.plan = SampleSize(detect, result.deviation, Planning.pick(shape))
    try:
        arrivals = traffic.users_by_day()
    except InputError as error:  # The test itself needs no times, so it stands.
        result.findings = [*result.findings, Finding("no_days", f"The plan has no days. {error}")]
    else:
        result.plan = SampleSize(detect, result.deviation, Planning.pick(shape), arrivals)


def _concluded(summary: Summary, design: Design, name: str) -> ABTest:
    """The result for the whole log called ``name``, from its summary alone."""
    experiment, variants, set_aside = design.experiment, list(summary.users), summary.set_aside
    if not design.variants:
        if isinstance(design, Teams) and any(map(design.kept_apart, summary.variants.values())):
            raise InputError(
                f"{name}: users saw the items of one team each, so the rankers were not "
                "interleaved. For an A/B test, give --column variant=team (in Python, "
                "columns={'variant': 'team'})."
            )
        return conclude(summary, design)
    if set_aside.mixed_requests > _MOST_MIXED * (summary.requests() + set_aside.mixed_requests):
        raise InputError(
            f"{name}: {set_aside.mixed_requests:,} requests have rows of several variants. An A/B "
            "test shows each request in one variant: give each shown list its own request id. "
            "If the rankers were interleaved, give --column team=NAME and --column variant=none."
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
    return result

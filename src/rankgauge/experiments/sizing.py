"""Sizes a test from a metric's deviation, or from a log that shows it."""

import math
import os
import re
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import number, refuse_unknown
from rankgauge.base.signatures import takes
from rankgauge.experiments.abtest import open_traffic
from rankgauge.experiments.findings import traffic_findings
from rankgauge.experiments.options import Measuring, Planning
from rankgauge.experiments.overlap import check_dates
from rankgauge.experiments.planning import SampleSize
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading


@takes(Planning, Measuring, Reading, skip=NOT_FOR_LOGS)
def sample_size(effect: float, deviation: Any, **options: Any) -> SampleSize:
    """Plan how many users an A/B test needs.

    Args:
        effect: The true difference in the metric that the test should find.
        deviation: A log that is as long as the planned test, and needs no variant. Or the
            metric's standard deviation per user, as in an A/B result's ``deviations``.

    Returns:
        A ``SampleSize``, with ``users`` in all, ``users_per_variant`` and ``days``.

    Raises:
        InputError: A number is out of range, or an option is unknown.
    """
    is_log = hasattr(deviation, "columns") or isinstance(deviation, os.PathLike | list | dict)
    is_log |= isinstance(deviation, str) and not re.fullmatch(r"[-+.\de]*", deviation)
    refuse_unknown(options, Planning, Measuring, Reading)
    if not is_log and (unused := sorted(options.keys() - Planning.names())):
        raise InputError(f"{unused[0]} is for a plan from a log. Give one in place of the number.")
    for name, value in [("effect", effect), ("deviation", deviation)][: 2 - is_log]:
        try:
            number(1e-50, 1e50)(value)
        except ValueError:
            raise InputError(f"{name} cannot be {value!r}: give a number above 0.") from None
    if is_log:
        if Planning.pick(options).interleaved:
            raise InputError("To plan interleaving from a log, give abtest its log with detect.")
        return plan_from(deviation, float(effect), options)
    return SampleSize(float(effect), float(deviation), Planning.pick(options))


@fork_safe
def plan_from(log: Any, effect: float, options: dict[str, Any]) -> SampleSize:
    """The plan for a test on traffic like that of a log, whose variants play no part."""
    columns = {**(Reading.pick(options).columns or {}), "variant": "none"}
    unsplit = options | {"columns": columns, "split": None, "control": None}
    traffic, earlier, _, notes = open_traffic(log, unsplit, planning=True)
    summary, design = traffic.summarise(None).summary, traffic.design
    if earlier:
        notes += [*check_dates(earlier, traffic.log, summary, design), *earlier.findings]
    found = design.estimate(design.primary, [*summary.variants.values()], adjust=True)
    if not (found and found[0].variance > 0):
        raise InputError(f"{traffic.log.name}: its users do not vary, so no plan can be made.")
    deviation = math.sqrt(found[0].variance * found[0].units)
    plan = SampleSize(effect, deviation, Planning.pick(options), traffic.users_by_day())
    plan.method = {**plan.method, "primary": design.primary.name}
    plan.findings = [*traffic_findings(summary, design), *notes, *traffic.log.findings]
    return plan

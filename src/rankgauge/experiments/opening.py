"""Opens a test's log, and settles what can be measured in it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.results import Finding
from rankgauge.engines.interface import Backend
from rankgauge.experiments.design import Design, choose_metrics
from rankgauge.experiments.interleaving import NO_TEAM
from rankgauge.experiments.metrics import METRICS
from rankgauge.experiments.options import Analysis, Experiment
from rankgauge.experiments.teams import PREFERENCE, Teams
from rankgauge.experiments.variants import usual_control
from rankgauge.inputs.logs import Log, open_log
from rankgauge.inputs.logs.amounts import is_wait
from rankgauge.inputs.logs.schema import REVENUE, log_schema, usual_name
from rankgauge.inputs.logs.window import Window
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.roles import bare, spelled
from rankgauge.inputs.tables.schemas import Role
from rankgauge.inputs.tables.table import Table

TEAM = Role("team", "id", nullable=True)
_MOST_NAMED = 5
_INCOME = r".*(revenue|gmv|profit).*|(net|gross)?sales|(order|purchase)(value|total|amount)"


class NoVariants(InputError):
    """The log is of no test, though one can be planned from it."""


def open_test(
    source: Any,
    backend: Backend,
    reading: Reading,
    experiment: Experiment,
    analysis: Analysis,
    *,
    planning: bool = False,
    guard: bool = True,
) -> tuple[Log, Design]:
    """The log of an A/B test or of an interleaving test, and its design.

    For ``planning``, all its users are one group. To ``guard`` is to test revenue unasked.
    """
    by = tuple(dict.fromkeys([*analysis.by, *[experiment.cutoff_by] * bool(experiment.cutoffs)]))
    business = [*dict.fromkeys([*analysis.business, *analysis.cap])]
    for name in analysis.cap:
        if name not in analysis.business and _primary_column(name, ()) != name:
            raise InputError(
                f"cap takes a column of amounts, such as revenue, but {name!r} names a metric. "
                "Capping a column caps its total per user too. If a column has that name, give "
                "it in business as well."
            )
    if column := _primary_column(experiment.primary, business):
        business.append(column)
    extra = [] if "team" in (*by, *business) else [TEAM]
    named = [*by, *business, *map(usual_name, experiment.grades or ())]
    guards = guard and not (planning or analysis.business or spelled([REVENUE.name], named))
    roles = extra + [REVENUE] * guards
    read = partial(open_actions, source, backend, reading, experiment, by=by, extra=roles)
    try:
        log, grades = read(business)
    except InputError:
        if not column:
            raise
        # If the log opens without the primary metric's column, then that name is the fault.
        columns = read(business[:-1])[0].columns
        names = [metric.name for metric in METRICS]
        refusal = unknown("primary", experiment.primary, [*names, *business[:-1]])
        raise InputError(
            f"{refusal} Or name a number column of: {', '.join(columns[:30])}."
        ) from None
    experiment = replace(experiment, grades=grades)
    business += [REVENUE.name] * (guards and REVENUE.name in log.columns)
    log.restrict(Window.of(analysis.since, analysis.until))
    metrics = choose_metrics(
        [*log.columns, "request", "position"], business, analysis.lower_is_better
    )
    users = "user" in log.columns
    if not users and any(m.per_user and m.name == experiment.primary for m in metrics):
        raise InputError(
            f"{log.name} has no user column, which {experiment.primary} needs. Name it with "
            "--column user=NAME."
        )
    daily = bool(analysis.replays) and experiment.horizon == "sequential" and "time" in log.columns
    if planning:
        return log, Design(experiment, by, metrics, users, daily, variants=False)
    if extra and (teams := _teams(log, experiment.control)):
        refuse_for_teams(log.name, experiment, analysis, business)
        log.layout = replace(log.layout, by_item=True)
        return log, Teams(experiment, by, metrics, users, daily, teams=teams)
    if "variant" not in log.columns:
        raise NoVariants(
            f"{log.name} has no variant column. Its columns are: {', '.join(log.columns[:30])}. "
            "Name it with --column variant=NAME or, for interleaving, --column team=NAME. To "
            "plan a test from it, give --detect (in Python, give the log to sample_size)."
        )
    return log, Design(experiment, by, metrics, users, daily)


def untested_income(log: Log) -> Iterator[Finding]:
    """Names the columns that look like revenue, and are no guardrail."""
    spare = (name for name in log.columns if name not in log.layout.amounts)
    if names := [name for name in spare if re.fullmatch(_INCOME, bare(name))]:
        yield Finding(
            "untested_amounts",
            f"Not tested, so the verdict would miss a fall in it: {', '.join(names)}. To guard it, "
            "add it to --business (business= in Python).",
        )


def open_actions(
    source: Any,
    backend: Backend,
    reading: Reading,
    experiment: Experiment,
    business: Sequence[str],
    by: Sequence[str] = (),
    extra: Sequence[Role] = (),
) -> tuple[Log, dict[str, float]]:
    """The log with these columns typed, and the grades of the actions that it records."""
    grades = Design(experiment).grades
    actions = [name for name in grades if usual_name(name) != "impression"]
    actions += ["click"] * ("click" not in map(usual_name, actions))
    own = {*actions, "request", "item", "position", "user", "variant", "query", "time"}
    needed = partial(Role, required=True, nullable=True)
    roles = [*extra, *(needed(name, "text") for name in by if name not in own)]
    roles += [needed(name, "number") for name in business if name not in actions]
    # Requests with a blank user, as of logged-out visitors, are set aside and counted.
    roles += [replace(role, nullable=True) for role in log_schema().roles if role.name == "user"]
    log = open_log(source, reading, actions=actions, extra=roles, scan=backend.scan)
    log.events.refuse_unread_clicks(log.scan, log.table, grades)
    used = {n: g for n, g in grades.items() if n in log.actions or n not in actions}
    if not any(used.values()):
        raise InputError(f"{log.name} has no action with a grade above 0. Give one with --grades.")
    return log, used


def _primary_column(primary: str, business: Collection[str]) -> str | None:
    """The column that the primary metric names, if it is not yet among the business columns."""
    column = primary.removesuffix("_per_user")
    built_in = primary in (PREFERENCE.name, *(metric.name for metric in METRICS))
    listed = {primary, column, column.removesuffix(" (column)")} & {*business}
    return None if built_in or listed or primary.startswith("ndcg@") else column


def _teams(log: Log, control: str | None) -> tuple[str, str] | None:
    """The two interleaved rankers, with the control first. None for the log of an A/B test."""
    if "team" not in log.columns:
        return None
    columns: list[str] = [name for name in ("team", "variant", "request") if name in log.columns]
    found = log.scan(log.table, columns, partial(_team_rows, columns))
    rows = pl.concat([frame for frames in found for frame in frames])
    names = sorted(rows["team"].unique())
    if "variant" in columns:
        # An A/B test's log may have a column about other teams, such as a shirt's or a user's.
        if len(names) != 2 or not rows["mixed"].any():
            return None
        if rows["variant"].n_unique() > 1 and (rows["variant"] != rows["team"]).any():
            raise InputError(
                f"{log.name} has both variants and two teams, so it could be an A/B test or an "
                "interleaving test. Give --column team=none for the first, or --column "
                "variant=none for the second (in Python, columns={'variant': 'none'})."
            )
    if len(names) != 2:
        raise InputError(
            f"{log.name}: an interleaving test has two teams, but the team column has "
            f"{', '.join(map(repr, names[:_MOST_NAMED])) or 'none'}"
            f"{' and more' * (len(names) > _MOST_NAMED)}. Give the log of one pair of rankers, "
            "with a blank team where neither is credited."
        )
    if control and control not in names:
        raise unknown(f"control in {log.name}:", control, names)
    if not (control := control or usual_control(names)):
        raise InputError(
            f"{log.name}: the names do not tell which team is the control. Give --control "
            f"(control= in Python), one of: {', '.join(names)}."
        )
    return control, names[names[0] == control]


def _team_rows(columns: list[str], table: Table) -> list[pl.DataFrame]:
    """Each batch's distinct teams and variants, and whether a request there has several teams."""
    mixed = pl.lit(False)
    if {"variant", "request"} <= {*columns}:
        mixed = (pl.col("team").n_unique().over("request") > 1).any()
    keys = pl.col([name for name in columns if name != "request"]).cast(pl.String)
    return [
        batch.with_columns(keys)
        .filter(~pl.col("team").str.to_lowercase().is_in(NO_TEAM))
        .select(keys, mixed=mixed)
        .unique()
        for batch in table.batches(columns)
    ]


def refuse_for_teams(
    name: str, experiment: Experiment, analysis: Analysis, business: Sequence[str]
) -> None:
    """Refuse the options that mean nothing in an interleaving test."""
    given = {"split": experiment.split, "cutoffs": experiment.cutoffs, "before": analysis.before}
    unusable = [option for option, value in given.items() if value is not None]
    unusable += ["average"] * (experiment.average == "user")
    unusable += [f"the column {column!r}" for column in business if is_wait(column)]
    if unusable:
        raise InputError(
            f"{name} comes from an interleaving test, in which every request shows both "
            f"rankers, so {unusable[0]} has no use. Leave it out."
        )

"""Credits the items of interleaved samples to their teams, with the totals of ``abtest``."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.ragged import Array
from rankgauge.experiments.opening import refuse_for_teams
from rankgauge.experiments.options import Analysis, Experiment
from rankgauge.experiments.teams import Teams
from rankgauge.inputs.logs.schema import usual_name
from rankgauge.monitor.options import Tracking
from rankgauge.monitor.requests import Batch

NO_AMOUNTS = (
    "An interleaving test credits each amount to its item's team, but a sample's amounts belong "
    "to its whole request. To test them, give abtest a log with the amounts by item."
)


def stored_names(team: str) -> list[str]:
    """The names of a team's sums."""
    return [f"{total}:{team}" for total in ("reward", "shown", "exposure")]


def teams_in(sums: Iterable[str]) -> list[str]:
    """The teams that have sums among these, in the order of their arrival."""
    return [name.removeprefix("shown:") for name in sums if name.startswith("shown:")]


def design_names(teams: Sequence[str]) -> dict[str, str]:
    """The name that a ``Teams`` design has for each stored sum."""
    sides = (zip(stored_names(t), stored_names(str(i)), strict=True) for i, t in enumerate(teams))
    return dict(chain.from_iterable(sides))


def check_options(name: str, options: Experiment, tracking: Tracking, teams: Sequence[str]) -> None:
    """Refuse options under which these teams cannot be compared."""
    refuse_for_teams(f"The traffic of {name!r}", options, Analysis(), ())
    if tracking.business:
        raise InputError(f"{name!r} cannot have the option business. {NO_AMOUNTS}")
    _ = Teams(options).primary
    if len(teams) > 1 and options.control not in (None, *teams):
        raise unknown(f"control among the teams of {name!r}:", options.control, teams)


def credit(batch: Batch, options: Experiment, teams: Sequence[str]) -> dict[str, Array]:
    """Each request's value of each team's sums."""
    grades = {usual_name(name): grade for name, grade in Teams(options).grades.items()}
    first, second, *_ = *teams, "", ""
    design = Teams(options.but(grades=grades), teams=(first, second))
    items, owners = _credited_items(batch, grades)
    rows = {total.name: total.rows for total in design.totals}
    values = items.select(**{stored: rows[own] for stored, own in design_names(teams).items()})
    return {
        column.name: np.bincount(
            owners, column.cast(pl.Float64).fill_null(0).to_numpy(), len(batch)
        )
        for column in values
    }


def _credited_items(batch: Batch, actions: Iterable[str]) -> tuple[pl.DataFrame, Array]:
    """The rows that a log would have for items with a team, and the request of each row."""
    rows: list[tuple[int, str, int, str]] = []
    acted: dict[str, list[int]] = {action: [] for action in actions}
    columns = map(batch.column, ("teams", "ranking", "clicks", "actions"))
    for request, (teams, ranking, clicks, others) in enumerate(zip(*columns, strict=True)):
        if not teams:
            continue
        row_of: dict[str, int | None] = {}  # An item that is shown twice counts where it is first.
        for position, (item, team) in enumerate(zip(ranking, teams, strict=True), 1):
            if item not in row_of:
                row_of[item] = len(rows) if team else None
                if team:
                    rows.append((request, item, position, team))
        for action, items in ({"click": clicks or ()} | (others or {})).items():
            if action in acted:
                acted[action] += [row for row in map(row_of.get, items) if row is not None]
    schema = {"#request": pl.Int64, "item": pl.String, "position": pl.Int64, "team": pl.String}
    flags = {action: np.isin(np.arange(len(rows)), own) for action, own in acted.items()}
    frame = pl.DataFrame(rows, schema, orient="row").with_columns(**flags)
    return frame, frame["#request"].to_numpy()

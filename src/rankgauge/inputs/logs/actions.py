"""Finds which of a log's columns or events are actions, and grades an item by them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.results import Finding
from rankgauge.inputs.logs.scanning import literal_names
from rankgauge.inputs.logs.schema import STANDARD_ACTIONS, Action, usual_name
from rankgauge.inputs.tables.roles import listing, way_out
from rankgauge.inputs.tables.schemas import Schema
from rankgauge.inputs.tables.table import Table

_FLAGS = {"0", "1", "0.0", "1.0", "true", "false", "yes", "no", "y", "n", "t", "f"}


@dataclass(frozen=True)
class ActionGrades:
    """An item earns the grade of its strongest action, and at least ``shown`` for being shown."""

    actions: Mapping[str, float]
    shown: float

    @classmethod
    def of(cls, grades: Mapping[str, float]) -> Self:
        """From a ``grades`` option, in which the impression may have a grade too."""
        actions = {name: g for name, g in grades.items() if usual_name(name) != "impression"}
        return cls(actions, max((grades[name] for name in grades.keys() - actions), default=0.0))

    def strongest(self, flags: Iterable[str]) -> pl.Expr:
        """Each row's grade, from the Boolean columns ``flags``."""
        earned = (pl.col(name).cast(pl.Float64) * self.actions.get(name, 0.0) for name in flags)
        return pl.max_horizontal(*earned, self.shown)


def find_actions(
    table: Table, wanted: Sequence[Action], events: list[str]
) -> tuple[list[Action], list[Finding]]:
    """The wanted actions that the log records, and what was assumed to find them."""
    columns = table.columns
    found = []
    for action in wanted:
        among = events if events and action.least is None else columns
        if action.source in among:
            found.append(action)
        elif action.least is not None:
            raise InputError(
                f"{table.name} has no {action.source} column. {listing(table.reader)} "
                f"Say which it is with {way_out(action.source, 'NAME')}."
            )
        elif action.source not in STANDARD_ACTIONS:
            raise unknown(f"action of {table.name}", action.source, among)
    lists = events or {"request", "position"}.intersection(columns)
    clicks = [action for action in wanted if action.source == "click"]
    if not found and not lists and clicks:
        message = (
            "The log has no action column, so each row counts as a click. To read a column "
            "instead, give grades such as 'rating>=4'."
        )
        return clicks, [Finding("rows_are_clicks", message)]
    if not found:
        names = ", ".join(action.name for action in wanted)
        kind = "events" if events else "columns"
        raise InputError(
            f"{table.name} records none of these actions: {names}. Its {kind} are: "
            f"{', '.join((events or columns)[:30])}. Name the actions with --grades NAME=1"
            + ("." if events else ", or a column with --column click=NAME.")
        )
    return found, []


def other_flags(table: Table, schema: Schema) -> tuple[list[str], list[str]]:
    """Unread columns that start out as flags do, and those that start out blank.

    The usual actions are left out, even when they are unwanted.
    """
    known = {*STANDARD_ACTIONS, *(role.name for role in schema.roles)}
    rest = [
        name for name in literal_names(table.columns) if known.isdisjoint([name, usual_name(name)])
    ]
    sample = table.reader.sample(rest) if rest else pl.DataFrame()
    columns = [c for c in sample if c.name in rest and not c.dtype.is_nested()]
    blank = [column.name for column in columns if not column.count()]
    return [column.name for column in columns if column.count() and holds_flags(column)], blank


def holds_flags(column: pl.Series) -> bool:
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.String)):
        return False
    values = {str(value).lower() for value in column.drop_nulls().unique().head(100)}
    return values <= _FLAGS and values != {"0.0"}  # Only 0.0 is more likely an amount.

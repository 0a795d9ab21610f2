"""Checks a log's rows, and hands them out in whole requests."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError, unknown
from rankgauge.base.results import Finding
from rankgauge.inputs.logs.actions import find_actions, other_flags
from rankgauge.inputs.logs.pages import Layout, Pages, pages_of
from rankgauge.inputs.logs.requests import by_impression, by_query, by_user, may_mix_users
from rankgauge.inputs.logs.schema import Action, usual_name
from rankgauge.inputs.roles import bare
from rankgauge.inputs.schemas import Schema
from rankgauge.inputs.spilling import by_key
from rankgauge.inputs.table import Table

MOST_CLASHES = 0.1  # the share of rows past which the request column cannot be naming one list
LAST_POSITION = 10**9

_ASIDE = {
    "repeats": "United with an earlier row of the same request and item: {rows}.",
    "never_shown": "Set aside, as their request never showed that item at any position: {rows}.",
    "position_clash": "Set aside, as an earlier item of their request has that position: {rows}.",
    "no_request": "Set aside for having no request id: {rows}.",
    "no_variant": "Set aside as outside the experiment, for having no variant: {rows}.",
    "incomplete_requests": (
        "Set aside, as no event of their request gives the query, user or time that is needed: "
        "{rows}."
    ),
}


class Log:
    """One row per shown item, whichever shape the source had.

    ``columns`` lists what the source holds, so it may lack ``request`` and ``position`` although
    the rows of ``parts`` always have them. ``findings`` is complete once ``parts`` is exhausted.
    """

    def __init__(
        self,
        table: Table,
        schema: Schema,
        wanted: Sequence[Action],
        events: dict[str, int],
        notes: Sequence[Finding],
        amounts: Sequence[str] = (),
    ) -> None:
        self.name, self.table = table.name, table
        spellings = {event: usual_name(event) for event in events}
        found, assumed = find_actions(table, wanted, sorted(set(spellings.values())))
        self._notes = [*notes, *assumed]
        shared = [role.name for role in schema.roles if role.kind in ("id", "text", "time")]
        shared = [name for name in shared if name not in ("request", "item", "event")]
        self.layout = Layout(tuple(found), 1, spellings, tuple(shared), amounts=tuple(amounts))
        self.actions = [action.name for action in found]
        own = [name for name in table.columns if name != "event"]
        self.columns = list(dict.fromkeys([*own, *self.actions]))
        self._owners = [name for name in ("query", "user") if name in own]
        self._source = table.stored(["request"])[0] if "request" in own else ""
        self._sessions = "query" in own and bare(self._source).startswith("session")
        self._by_user = "user" in own and "request" in own  # Users may share request ids.
        self._user = next(role for role in schema.roles if role.name == "user")
        self._describe(events, schema)
        self.findings = list(self._notes)

    def parts(self, columns: Iterable[str] = ()) -> Iterator[Pages]:
        """Whole requests, with ``request``, ``item``, ``position`` and ``columns``."""
        columns = list(dict.fromkeys(columns))
        tally: Counter[Any] = Counter()
        batches = self.rows(columns, tally)
        if self.table.in_memory:
            frames: Iterable[pl.DataFrame] = list(batches)
        else:  # by_key reads every row before its first yield, so the tally is complete by then.
            frames = (frame for (frame,) in by_key([batches], "request"))
        for frame in frames:
            pages = self.pages(frame, columns, self.first_position(tally), tally)
            self._refuse_clashes(tally)
            if len(pages.rows):
                yield pages
        self.finish(columns, tally)

    def needed(self, columns: Sequence[str]) -> list[str]:
        """The table's columns that ``rows`` reads to give these."""
        for name in columns:
            if name not in (*self.columns, "request", "position"):
                raise unknown(f"column of {self.name}", name, self.columns)
        sources = [action.source for action in self._actions(columns)]
        names = ["request", "item", "position", *columns, *sources]
        names += ["event" if self.layout.events else "impression", *self._keys]
        names += ["query"] * self._sessions + ["time"] * bool(self._keys) + ["user"] * self._by_user
        return [name for name in dict.fromkeys(names) if name in self.table.columns]

    def pages(
        self, frame: pl.DataFrame, columns: Sequence[str], first: int, tally: Counter[Any]
    ) -> Pages:
        """Clean some whole requests. ``tally`` counts what was kept, acted on and set aside."""
        actions = self._actions(columns)
        if self._keys:
            frame = by_impression(frame, self.layout.events)
        elif self._sessions:
            frame = by_query(frame)
        needs_user = "user" in columns or bool(self._keys)
        layout = replace(self.layout, actions=actions, first_position=first, needs_user=needs_user)
        layout = replace(layout, amounts=tuple(name for name in layout.amounts if name in columns))
        pages = pages_of(frame, layout)
        if self._by_user and may_mix_users(frame, pages):
            apart, reused = by_user(frame, layout.events)
            pages = pages_of(apart, layout) if reused else pages
            tally["reused"] += reused
        tally.update(pages.aside, kept=len(pages.rows) - pages.rows["item"].null_count())
        tally["acted"] += not actions or any(pages.rows[action.name].any() for action in actions)
        return pages

    def finish(self, columns: Sequence[str], tally: Counter[Any]) -> None:
        """Word the findings from the tally of every row and page."""
        self._refuse_clashes(tally)
        self.findings = [*self.table.findings, *self._notes]
        self.findings += [*self._positions_note(tally, columns), *_set_aside(tally)]
        if tally["reused"]:
            count = counted(tally["reused"], "request id")
            message = f"Used by several users, and counted as a request of each: {count}."
            self.findings.append(Finding("reused_requests", message))
        if not tally["kept"]:
            reasons = " ".join(map(str, self.findings))
            raise InputError(f"{self.name} has no shown item to work with. {reasons}".strip())
        if not tally["acted"] and tally["never_shown"] > 1 and self.layout.events:
            raise InputError(
                f"{self.name}: no action is on an item that its request showed. Check that "
                "impressions and actions spell ids alike. If an action's row also stands for its "
                "impression, rename the event 'impression' to 'none'."
            )

    def latest(self) -> datetime:
        """The time of the last row."""
        ends = [batch["time"].max() for batch in self.table.batches(["time"])]
        times = [end for end in ends if isinstance(end, datetime)]
        if not times:
            raise InputError(f"{self.name}: the time column is empty. Fill it in.")
        return max(times)

    def _actions(self, columns: Sequence[str]) -> tuple[Action, ...]:
        return tuple(action for action in self.layout.actions if action.name in columns)

    @property
    def _keys(self) -> list[str]:
        """What ties an action to its impression, in events that have no request id."""
        return (
            [*self._owners, "item"] if self.layout.events and "request" not in self.columns else []
        )

    def _refuse_clashes(self, tally: Counter[Any]) -> None:
        if tally["position_clash"] > MOST_CLASHES * tally["rows"]:
            raise InputError(
                f"{self.name}: {counted(tally['position_clash'], 'row')} put a second item at "
                f"a position of their request, which is read from {self._source!r}. Give each "
                "shown list its own request id, or name the right column with --column "
                "request=NAME, or remove that column."
            )

    def _describe(self, events: dict[str, int], schema: Schema) -> None:
        """Note what has to be assumed about this log."""

        def note(code: str, message: str) -> None:
            self._notes.append(Finding(code, message))

        if "request" not in self.columns:
            unit = "showing of an item, with the actions that follow it," if events else "row"
            note("no_request_column", f"The log has no request column, so each {unit} is one.")
        if self._sessions:
            note("session_requests", f"Each query of a {self._source!r} counts as one request.")
        if events and "impression" not in self.layout.events.values():
            note(
                "no_impressions",
                "The log has no impression events, so an item counts as shown only where it has "
                "an event, and a request with no event is not counted.",
            )
        used = {"impression", *(action.source for action in self.layout.actions)}
        others = Counter({e: n for e, n in events.items() if self.layout.events[e] not in used})
        if others:
            names = ", ".join(name for name, _ in others.most_common(5))
            more = ", ..." if len(others) > 5 else ""
            count = counted(others.total(), "event")
            note("other_events", f"Not counted as an action: {count} ({names}{more}).")
        if not events and (flags := other_flags(self.table, schema)):
            count, names = counted(len(flags), "column"), ", ".join(flags[:10])
            note("other_columns", f"Not counted as an action: {count} ({names}).")

    def rows(self, columns: Sequence[str], tally: Counter[Any]) -> Iterator[pl.DataFrame]:
        """Checked rows with a request id. ``tally`` counts them, and those at positions 0 and 1."""
        table, events = self.table, bool(self.layout.events)
        keyed, names = self._keys, self.needed(columns)
        if self._by_user and "user" not in columns:
            table = table.with_roles(replace(self._user, nullable=True))
        for batch in [table.collect(names)] if table.in_memory else table.batches(names):
            first = tally["rows"]
            self._check(batch, tally)
            if keyed:
                key = pl.struct(keyed).struct.json_encode()
                batch = batch.with_columns(request=key)
            elif "request" not in self.columns:
                batch = batch.with_columns(request=pl.int_range(first, first + len(batch)))
            if not events and "click" in columns and "click" not in table.columns:
                batch = batch.with_columns(click=True)
            yield batch

    def _check(self, batch: pl.DataFrame, tally: Counter[Any]) -> None:
        first, items = tally["rows"], batch["item"]
        tally["rows"] += len(batch)

        def refuse(bad: pl.Series, problem: str) -> None:
            if bad.any():
                row = bad.arg_true()[0]
                values = batch.row(row, named=True)
                raise InputError(f"{self.table.place(first + row)}: {problem.format(**values)}")

        if "impression" in batch.columns:
            refuse(
                batch["impression"] > 1,
                "the row stands for {impression:g} impressions. Give one row for each time that "
                "an item was shown, not totals.",
            )
        positions = batch.get_column("position", default=None)
        if items.has_nulls() and not self.layout.events:
            bad = (
                items.is_null() if positions is None else items.is_null() & positions.is_not_null()
            )
            refuse(bad, "the item is missing. Fill it in, or remove the row.")
        if positions is None or positions.null_count() == len(positions):
            return
        low, high = batch.select(low=pl.min("position"), high=pl.max("position")).row(0)
        if low < 0 or high > LAST_POSITION or positions.dtype.is_float():
            refuse(
                ~positions.is_between(0, LAST_POSITION) | (positions % 1 != 0),
                "the position is {position:g}. Give whole numbers from 0 or 1, and leave it "
                "blank for an item that was not shown.",
            )
        if low == 0 or not self.table.in_memory:
            tally.update({place: int((positions == place).sum()) for place in (0, 1)})

    def first_position(self, tally: Counter[Any]) -> int:
        if 0 < tally[0] < tally[1] / 20:
            raise InputError(
                f"{self.name} has {counted(tally[0], 'row')} at position 0 and {tally[1]:,} at "
                "position 1, so it is unclear where positions start. Count them from 1 "
                "throughout, and leave an unknown position blank."
            )
        return 0 if tally[0] else 1

    def _positions_note(self, tally: Counter[Any], columns: Sequence[str]) -> Iterator[Finding]:
        if tally[0]:
            doubt = (
                f" Only {tally[0]:,} rows are at 0 against {tally[1]:,} at 1: check that all "
                "sources count alike."
            )
            message = "Positions start at 0, so 1 was added to each."
            yield Finding("positions_from_zero", message + doubt * (tally[0] < 0.8 * tally[1]))
        if "position" in columns and "position" not in self.columns:
            message = "The log has no position column, so row order is taken as the shown order."
            yield Finding("row_order", message)


def _set_aside(aside: Counter[str]) -> list[Finding]:
    """The findings for ``Pages.aside``, summed over a log."""
    return [
        Finding(code, message.format(rows=counted(aside[code], "row")))
        for code, message in _ASIDE.items()
        if aside[code]
    ]

"""Hands out a log's checked rows in whole requests."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError, unknown
from rankgauge.base.results import Finding
from rankgauge.inputs.keys.spilling import by_key
from rankgauge.inputs.logs import amounts, checks, positions, redelivery
from rankgauge.inputs.logs.actions import find_actions, holds_flags, other_flags
from rankgauge.inputs.logs.events import Events
from rankgauge.inputs.logs.pages import Layout, Pages, pages_of
from rankgauge.inputs.logs.paging import Paging
from rankgauge.inputs.logs.requests import by_impression, by_query, by_user, may_mix_users
from rankgauge.inputs.logs.scanning import (
    Scan,
    literal_names,
    sample_requests,
    scan_here,
    whole_ids,
)
from rankgauge.inputs.logs.schema import REVENUE, Action, count_column, usual_name
from rankgauge.inputs.logs.window import Window
from rankgauge.inputs.tables.roles import bare
from rankgauge.inputs.tables.schemas import Role, Schema
from rankgauge.inputs.tables.table import Table

_ASIDE = {
    "repeats": "United with an earlier row of the same request and item: {rows}.",
    "later_pages": "Moved to their depth in the list, as positions restart on each page: {rows}.",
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
        kinds: Events,
        notes: Sequence[Finding],
        summed: Sequence[str],
        chosen: Mapping[str, str],
        scan: Scan = scan_here,
    ) -> None:
        self.name, self.table, self.scan = table.name, table, scan
        self.events, events, self.window = kinds, kinds.counts, Window()
        spellings = {event: usual_name(event) for event in events}
        found, assumed = find_actions(table, wanted, sorted(set(spellings.values())))
        self._unasked = REVENUE in schema.roles
        self._notes, self._signs = [*notes, *assumed], {}
        for name in summed:
            self._signs[name], read_as = kinds.signs(self.name, name)
            self._notes += read_as
        shared = [role.name for role in schema.roles if role.kind in ("id", "text", "time")]
        shared = [name for name in shared if name not in ("request", "item", "event", "team")]
        # An action's own column may hold counts, which its flag would lose.
        stored = [
            a for a in found if a.name == a.source == "dwell" or (a.least is None and not events)
        ]
        stored = [action for action in stored if action.source in table.columns]
        count_roles = [
            Role(count_column(a.name), "number", tuple(table.stored([a.source])), nullable=True)
            for a in stored
        ]
        summed = [*summed, *(role.name for role in count_roles)]
        reactions = tuple(map(usual_name, kinds.reactions([action.source for action in found])))
        self.layout = Layout(
            tuple(found), 1, spellings, tuple(shared), amounts=tuple(summed), reactions=reactions
        )
        self.actions = [action.name for action in found]
        own = [name for name in table.columns if name != "event"]
        self.columns = list(dict.fromkeys([*own, *self.actions]))
        self._owners = [name for name in ("query", "user") if name in own]
        self._source = table.stored(["request"])[0] if "request" in own else ""
        self._sessions = "query" in own and bare(self._source).startswith("session")
        self._by_user = "user" in own and "request" in own  # Users may share request ids.
        # An order's row, or one event of several, may leave blank what its request states.
        roles = [role for role in schema.roles if events or role.name in shared]
        self._required = [role.name for role in roles if not role.nullable and not events]
        self.table = table.with_roles(
            *(replace(role, nullable=True) for role in roles), *count_roles
        )
        lists = "impression" in spellings.values() if events else "request" in own
        self._paging = Paging.of(scan, self.table, chosen, self.layout.shown(own), lists)
        typed = {role.name for role in schema.roles}
        if "position" not in own and (unused := [name for name in own if name not in typed]):
            positions.refuse_overlooked_position(self.name, self._sample(unused), unused)
        self._flags, self._undecided = ([], []) if events else other_flags(table, schema)
        self._describe(events)
        self.findings = list(self._notes)

    def parts(self, columns: Iterable[str] = ()) -> Iterator[Pages]:
        """Whole requests, with ``request``, ``item``, ``position`` and ``columns``."""
        columns = list(dict.fromkeys(columns))
        counts: Counter[Any] = Counter()
        batches = self.rows(columns, counts)
        if self.table.in_memory:
            frames: Iterable[pl.DataFrame] = list(batches)
        else:  # by_key reads every row before its first yield, so the counts are complete by then.
            frames = (frame for (frame,) in by_key([batches], "request"))
        for frame in frames:
            pages = self.pages(frame, columns, self.first_position(counts), counts)
            checks.refuse_common_clashes(self.name, self._source, counts)
            if len(pages.rows):
                yield pages
        self.finish(columns, counts)

    def restrict(self, window: Window) -> None:
        """Give only the requests of this window from now on."""
        if window and "time" not in self.columns:
            raise InputError(
                f"{self.name} has no time column, which since and until need. Name it with "
                "--column time=NAME."
            )
        self.window = window

    def needed(self, columns: Sequence[str]) -> list[str]:
        """The table's columns that ``rows`` reads to give these."""
        marked = (name for names in self._marks(columns).values() for name in names)
        return list(dict.fromkeys([*self._kept(columns), *self._undecided, *marked]))

    def _marks(self, columns: Sequence[str]) -> dict[str, list[str]]:
        """What tells an event's deliveries apart, which matters only to amounts."""
        summed = any(name in columns and not amounts.is_wait(name) for name in self.layout.amounts)
        spare = [name for name in self.table.columns if name not in self.layout.amounts]
        return redelivery.marks_in(literal_names(spare)) if summed else {}

    def _kept(self, columns: Sequence[str]) -> list[str]:
        for name in columns:
            if name not in (*self.columns, "request", "position", *map(count_column, self.actions)):
                raise unknown(f"column of {self.name}", name, self.columns)
        sources = [action.source for action in self._actions(columns)]
        names = ["request", "item", "position", *columns, *sources]
        names += ["event" if self.layout.events else "impression", *self._keys]
        names += ["query"] * self._sessions + ["time"] * bool(self._keys or self.window) + ["user"]
        names += self._paging.columns.values() if self._paging else ()
        return [name for name in dict.fromkeys(names) if name in self.table.columns]

    def pages(
        self, frame: pl.DataFrame, columns: Sequence[str], first: int, counts: Counter[Any]
    ) -> Pages:
        """Clean some whole requests. ``counts`` gains what was kept, acted on and set aside."""
        actions, marks = self._actions(columns), self._marks(columns)
        frame = self.window.known_rows(frame)
        for name in self.layout.amounts if marks else ():
            if name in columns and not amounts.is_wait(name):
                frame = redelivery.once(frame, name, counts)
        frame = frame.drop(marks)
        if self._keys:
            frame = by_impression(frame, self.layout.events)
        elif self._sessions:
            frame = by_query(frame)
        needs_user = "user" in columns or bool(self._keys)
        layout = replace(self.layout, actions=actions, first_position=first, needs_user=needs_user)
        layout = replace(layout, amounts=tuple(name for name in layout.amounts if name in columns))
        shown = layout.shown(frame.columns)
        for name in layout.amounts:
            frame = amounts.settle(frame, name, self._signs.get(name, {}))
        if self._paging:
            flags = [pl.col(a.source) for a in actions if a.least is None and not layout.events]
            only_acted = (
                bool(flags) and frame.select(pl.any_horizontal(flags).fill_null(False).all()).item()
            )
            paging = replace(self._paging, whole_lists=False) if only_acted else self._paging
            frame = paging.deepen(self.name, frame, shown, first, counts)
        pages = pages_of(frame, layout)
        texts = [name for name in ("variant", "user") if frame.schema.get(name) == pl.String]
        if any((pages.heads(name) == "").any() for name in texts):
            frame = frame.with_columns(pl.col(texts).replace("", None))
            pages = pages_of(frame, layout)
        if self._by_user and may_mix_users(frame, pages):
            apart, reused = by_user(frame, layout.events)
            pages = pages_of(apart, layout) if reused else pages
            counts["reused"] += reused
        for name in layout.amounts:
            may_repeat = len(pages.rows) < len(frame) and not marks
            amounts.count_doubts(frame, name, shown, may_repeat, counts)
        pages = self.window.requests(pages)
        # An event or a threshold has no column of counts, and counts once for each item.
        once = {count_column(name): name for name in self.actions}
        once = {n: flag for n, flag in once.items() if n in columns and n not in layout.amounts}
        if once:
            pages = replace(pages, rows=pages.rows.with_columns(**once))
        counts.update(pages.aside, kept=len(pages.rows) - pages.rows["item"].null_count())
        acted = sum(int(pages.rows[action.name].sum()) for action in actions)
        counts.update(acted=acted if actions else 1, requests=len(pages.starts) - 1)
        if layout.events and actions and "variant" in columns:
            done = pl.any_horizontal(action.name for action in actions).sum().alias("#done")
            clicks = [action.name for action in actions if action.source == "click"]
            tallies = pl.len(), done, pl.any_horizontal(False, *clicks).sum().alias("#clicked")
            for variant, *own in pages.rows.group_by("variant").agg(*tallies).rows():
                kinds = ((kind, str(variant)) for kind in ("shown in", "acted in", "clicked in"))
                counts.update(dict(zip(kinds, own, strict=True)))
        if first == 0:
            counts["lacks_top"] += int((pages.heads("position") == 2).sum())
        return pages

    def finish(self, columns: Sequence[str], counts: Counter[Any]) -> None:
        """Word the findings from the counts of every row and page."""
        checks.refuse_common_clashes(self.name, self._source, counts)
        checks.refuse_lost_lists(self.name, counts)
        if counts["lacks_top"] and "position" in self.columns:
            positions.refuse_mixed_counting(self.name, self._sample(self.table.columns))
        if self._paging:
            self._paging.refuse_unknown_sizes(self.name, counts)
        self.findings = [*self.table.findings, *self._notes]
        self.findings += [*self._positions_note(counts, columns), *_set_aside(counts)]
        late = [
            n for n in self._undecided if counts["flags", n, True] and not counts["flags", n, False]
        ]
        if flags := [*self._flags, *late]:
            count, names = counted(len(flags), "column"), ", ".join(flags[:10])
            self.findings.append(
                Finding("other_columns", f"Not counted as an action: {count} ({names}).")
            )
        if counts["reused"]:
            count = counted(counts["reused"], "request id")
            message = f"Used by several users, and counted as a request of each: {count}."
            self.findings.append(Finding("reused_requests", message))
        if not counts["kept"]:
            reasons = " ".join(map(str, self.findings))
            when = " before since" if self.window.closed else " between since and until"
            lack = f"no shown item to work with{when * bool(self.window)}"
            raise InputError(f"{self.name} has {lack}. {reasons}".strip())
        for name in (name for name in self.layout.amounts if name in columns):
            self.findings += amounts.check(self.scan, self.table, name, counts)
            if self._unasked and name == REVENUE.name:
                amounts.refuse_prices(self.name, counts)
        if self.layout.events:
            checks.refuse_unmatched_actions(self.name, counts)
            unread = self.events.unread([action.source for action in self.layout.actions])
            checks.refuse_clickless_variant(self.name, counts, unread)

    def latest(self) -> datetime:
        """The time of the last row."""
        ends = [batch["time"].max() for batch in self.table.batches(["time"])]
        times = [end for end in ends if isinstance(end, datetime)]
        if not times:
            raise InputError(f"{self.name}: the time column is empty. Fill it in.")
        return max(times)

    def _actions(self, columns: Sequence[str]) -> tuple[Action, ...]:
        actions = self.layout.actions
        return tuple(a for a in actions if a.name in columns or count_column(a.name) in columns)

    @property
    def _keys(self) -> list[str]:
        """What ties an action to its impression, in events that have no request id."""
        return (
            [*self._owners, "item"] if self.layout.events and "request" not in self.columns else []
        )

    def _sample(self, columns: Sequence[str]) -> pl.DataFrame:
        return sample_requests(self.scan, self.table, columns, self.layout.shown(self.columns))

    def _describe(self, events: dict[str, int]) -> None:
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

    def rows(self, columns: Sequence[str], counts: Counter[Any]) -> Iterator[pl.DataFrame]:
        """Checked rows with a request id. ``counts`` gains them, and those at positions 0 and 1."""
        table, events = self.table, bool(self.layout.events)
        keyed, names, kept = self._keys, self.needed(columns), self._kept(columns)
        marks, floats = self._marks(columns), dict[str, bool]()
        required = [n for n in self._required if n in kept and (n != "user" or n in columns)]
        for batch in [table.collect(names)] if table.in_memory else table.batches(names):
            first = counts["rows"]
            checks.check_rows(self.table, self.layout, batch, required, counts)
            for name in (name for name in self._undecided if batch[name].count()):
                counts["flags", name, holds_flags(batch[name])] += 1
            batch = (redelivery.marked(batch, marks) if marks else batch)[[*kept, *marks]]
            if not table.reader.counts_rows:
                batch = whole_ids(batch, floats)
            if keyed:
                key = pl.struct(keyed).struct.json_encode()
                batch = batch.with_columns(request=key)
            elif "request" not in self.columns:
                batch = batch.with_columns(request=pl.int_range(first, first + len(batch)))
            if not events and "click" in columns and "click" not in table.columns:
                batch = batch.with_columns(click=True)
            yield batch

    def first_position(self, counts: Counter[Any]) -> int:
        return positions.first_position(self.name, counts[0], counts[1])

    def _positions_note(self, counts: Counter[Any], columns: Sequence[str]) -> Iterator[Finding]:
        if counts[0]:
            yield Finding("positions_from_zero", "Positions start at 0, so 1 was added to each.")
        ranked = "position" in columns or ("variant" in columns and "request" in self.columns)
        if ranked and "position" not in self.columns:
            message = "The log has no position column, so row order is taken as the shown order."
            yield Finding("row_order", message)


def _set_aside(aside: Counter[str]) -> list[Finding]:
    """The findings for ``Pages.aside``, summed over a log."""
    return [
        Finding(code, message.format(rows=counted(aside[code], "row")))
        for code, message in _ASIDE.items()
        if aside[code]
    ]

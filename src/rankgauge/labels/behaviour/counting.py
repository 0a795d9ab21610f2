"""Adds up a log's impressions and actions by query, item and position."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding
from rankgauge.clicks.influence import allow_for_users_in_pbm
from rankgauge.clicks.pbm import Curve
from rankgauge.clicks.shuffled import RANDOM_ORDER, SHUFFLED_LENGTH, shuffled_lengths
from rankgauge.clicks.sums import Sums
from rankgauge.clicks.users import Users, count_people
from rankgauge.inputs.logs import Log, Pages
from rankgauge.inputs.logs.actions import ActionGrades
from rankgauge.inputs.logs.window import Window
from rankgauge.labels.behaviour.options import Judging

EVERYONE = "all"  # the one query of a log that names no query, user or request


@dataclass(frozen=True)
class Selection:
    """The rows of a log that are judged, and the column ``per`` that gives their queries."""

    log: Log
    per: str
    window: Window
    timed: bool  # whether the time column is needed
    shuffles: bool  # whether the flag of shuffled lists is needed

    @classmethod
    def of(cls, log: Log, per: str, settings: Judging) -> Self:
        window = Window.of(settings.since, settings.until)
        timed = bool(window or settings.half_life)
        if timed and "time" not in log.columns:
            raise InputError(
                f"{log.name} has no time column, which since, until and half_life need. "
                "Name it with --column time=NAME."
            )
        fits_curve = "position" in log.columns and settings.debias and not settings.propensity
        return cls(log, per, window, timed, fits_curve and RANDOM_ORDER.name in log.columns)

    @property
    def columns(self) -> list[str]:
        wanted = {self.per: self.per != EVERYONE, "time": self.timed}
        wanted[RANDOM_ORDER.name] = self.shuffles
        return [*filter(wanted.get, wanted), *self.log.actions]

    def rows(self, pages: Pages) -> pl.DataFrame:
        return pages.rows.with_columns(shuffled_lengths(pages)) if self.shuffles else pages.rows

    @property
    def query(self) -> pl.Expr:
        return pl.lit(EVERYONE) if self.per == EVERYONE else pl.col(self.per)

    @property
    def acted(self) -> pl.Expr:
        return pl.any_horizontal(*self.log.actions)

    @property
    def in_window(self) -> pl.Expr:
        return self.window.holds


@dataclass(frozen=True)
class Counts:
    """``cells`` has the sums by query, item and position, without robots and shared ids.

    ``shuffled`` has the impressions and clicks of shuffled lists, by length and position.
    """

    cells: pl.DataFrame
    shuffled: pl.DataFrame
    selection: Selection
    users: Users | None
    method: dict[str, Any]

    def allow_for_users(self, curve: Curve, of_shuffled: bool) -> Curve:
        """A curve fitted to ``cells`` or ``shuffled``, with users as the units of its error."""
        if not (users := self.users):
            return curve
        selection = self.selection
        owner = "user" if selection.per == "user" else "query"
        counts, pair = self.cells.drop_nulls("item").rename({"query": owner}), [owner, "item"]
        if of_shuffled:
            counts, pair = self.shuffled, [SHUFFLED_LENGTH]
        key = pl.when(selection.in_window).then(pair[-1])  # A row with none has no influence.
        columns = {owner: selection.query, pair[-1]: key, "click": selection.acted}
        parts: Iterator[tuple[Pages, Array]] = (
            (replace(pages, rows=selection.rows(pages).with_columns(**columns)), groups)
            for pages, groups in users.parts(selection.log, selection.columns)
        )
        return allow_for_users_in_pbm(curve, counts, pair, parts, users)


def count(
    log: Log, per: str, grading: ActionGrades, settings: Judging, notes: list[Finding]
) -> Counts:
    """An impression's gain is its grade above that of being shown, times its decayed weight."""
    selection = Selection.of(log, per, settings)
    weight, now = pl.lit(1.0, pl.Float64), selection.window.until
    if settings.half_life:
        now = now or log.latest()
        age = (now - pl.col("time")).dt.total_microseconds()
        weight = 0.5 ** (age / (86_400e6 * settings.half_life))
    acted, gain = selection.acted, (grading.strongest(log.actions) - grading.shown) * weight
    wanted = {
        "shown": pl.len(),
        "clicks": acted.sum(),
        "gain": gain.sum(),
        "squares": (gain * gain).sum(),
        "largest": gain.max(),
        "requests": (weight * pl.col("#opens")).sum(),
    }
    if settings.half_life:
        wanted |= {"weight": weight.sum(), "acted": (weight * acted).sum()}
    by_position = "position" in log.columns and settings.debias

    def add_up(parts: Iterable[Pages]) -> tuple[pl.DataFrame, pl.DataFrame, int]:
        sums, outside = Sums(["query", "item", *["position"] * by_position]), 0
        shuffled = Sums([SHUFFLED_LENGTH, "position"])
        for pages in parts:
            opens = np.zeros(len(pages.rows), np.bool_)
            opens[pages.starts[:-1]] = True
            rows = selection.rows(pages)
            rows = rows.with_columns(pl.Series("#opens", opens), query=selection.query)
            rows = rows.filter(selection.in_window) if selection.timed else rows
            outside += len(pages.rows) - len(rows)
            sums.add(rows, **wanted)
            if selection.shuffles:
                arm = rows.drop_nulls(["item", SHUFFLED_LENGTH])
                shuffled.add(arm, shown=pl.len(), clicks=acted.sum())
        return sums.total(), shuffled.total() if selection.shuffles else pl.DataFrame(), outside

    # Where each user or request is a query, one id moves others' grades only through the curve.
    fits_curve = by_position and per != "request" and not settings.propensity
    if per in ("query", EVERYONE) or fits_curve or selection.shuffles or settings.max_requests:
        found, users = count_people(log, selection.columns, add_up, settings.max_requests)
    else:
        found, users = add_up(log.parts(selection.columns)), None
    cells, shuffled, outside = found
    if not settings.half_life:
        cells = cells.with_columns(weight="shown", acted="clicks")
    if not cells["item"].count():
        raise InputError(f"{log.name} has no traffic between since and until. Widen the window.")
    if outside:
        message = f"Left out as outside the date window: {counted(outside, 'row')}."
        notes.append(Finding("outside_window", message))
    notes += users.findings() if users else ()
    limit = users.limit if users and len(users.extreme) else settings.max_requests
    method = {"max_requests": limit, "since": selection.window.since, "until": now}
    return Counts(cells, shuffled, selection, users, method)

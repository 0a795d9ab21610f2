"""Puts a frame of whole requests in order, and repairs the requests that need it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import polars as pl

from rankgauge.base.ragged import CHUNK_ROWS, Array, chunks, follows, offsets, owners, owners_of
from rankgauge.base.threads import in_threads
from rankgauge.inputs.keys.grouping import group_rows, take
from rankgauge.inputs.keys.matching import repeats_within
from rankgauge.inputs.keys.numbering import sort_rows
from rankgauge.inputs.logs.schema import Action

T = TypeVar("T")

UNPLACED = 2**62  # stands for a missing position, and sorts last


@dataclass(frozen=True)
class Layout:
    """What holds for a whole log, and so cannot be read from a part of it."""

    actions: tuple[Action, ...] = ()
    first_position: int = 1
    events: Mapping[str, str] = field(default_factory=dict)  # each spelling's usual name
    shared: tuple[str, ...] = ()  # columns that any one event may give for its whole request
    needs_user: bool = True  # or is the user there only to tell requests apart?
    amounts: tuple[str, ...] = ()  # number columns, such as revenue, whose totals are kept
    reactions: tuple[str, ...] = ()  # the usual names of events that follow a showing
    by_item: bool = False  # An amount counts only on its own shown item, not for its request.

    def shown(self, columns: Collection[str]) -> pl.Expr:
        """Which rows of a table with these columns show an item, rather than act on one."""
        shown = pl.col("item").is_not_null()
        if impressions := [event for event, usual in self.events.items() if usual == "impression"]:
            return shown & pl.col("event").is_in([*impressions, "impression"]).fill_null(False)
        return shown & pl.col("impression").ne_missing(0) if "impression" in columns else shown


@dataclass(frozen=True)
class Pages:
    """Request ``r`` owns ``rows[starts[r]:starts[r + 1]]``, by position from 1.

    A request that showed nothing keeps one row, with a null item and no action, so that it
    still counts. An amount has no blanks, and a request's rows add up to all that the log gave
    it: the first row also carries what came with no shown item. ``aside`` counts the rows that were
    united or set aside, by finding code.
    """

    rows: pl.DataFrame
    starts: Array
    aside: Counter[Any] = field(default_factory=Counter)
    _heads: dict[str, pl.Series] = field(default_factory=dict, init=False, compare=False)

    def heads(self, name: str) -> pl.Series:
        """A column's value in each request's first row."""
        if name not in self._heads:
            self._heads[name] = self.values_at(name, self.starts[:-1])
        return self._heads[name]

    def values_at(self, name: str, rows: Array) -> pl.Series:
        return take(self.rows[name], rows).alias(name)


def pages_of(frame: pl.DataFrame, layout: Layout = Layout()) -> Pages:
    """Clean a typed frame of whole requests. Without positions, row order is the ranking."""
    aside: Counter[Any] = Counter()
    ranked = "position" in frame.columns
    if not ranked:
        frame = frame.with_columns(position=pl.int_range(pl.len()))
    frame = _with_actions(_complete(frame, layout, aside), layout)
    if frame.is_empty():
        return Pages(frame, np.zeros(1, np.int64), aside)

    groups = group_rows(frame["request"])
    starts, order = groups.starts.astype(np.int64, copy=False), groups.order
    if order is not None or (faulty := _faulty(frame, starts)).any():
        frame = _in_order(frame, starts, order)
        faulty = _faulty(frame, starts)
    if faulty.any():
        frame, starts = _repair(frame, starts, faulty, layout, aside)

    if not ranked:
        frame = frame.with_columns(position=offsets(starts) + 1)
    elif layout.first_position == 0:
        frame = frame.with_columns(pl.col("position") + 1)
    return Pages(frame.drop("event", strict=False), starts, aside)


def _with_actions(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """A Boolean column for each action, and a position only on the rows that show an item."""
    position = pl.col("position").cast(pl.Int64)
    if layout.events or "impression" in frame.columns or frame["item"].has_nulls():
        position = pl.when(layout.shown(frame.columns)).then(position)

    def done(action: Action) -> pl.Expr:
        if action.least is not None:
            return pl.col(action.source) >= action.least
        if layout.events:
            return pl.col("event") == action.source
        return pl.col(action.source).cast(pl.Boolean)

    flags = {action.name: done(action).fill_null(False) for action in layout.actions}
    return frame.with_columns(position=position, **flags)


def _complete(frame: pl.DataFrame, layout: Layout, aside: Counter[Any]) -> pl.DataFrame:
    """Give each event its usual name, and each row what only others of its request state."""
    if renamed := {old: new for old, new in layout.events.items() if old != new}:
        frame = frame.with_columns(pl.col("event").replace(renamed))
    gapped = [name for name in layout.shared if name in frame.columns and frame[name].has_nulls()]
    frame = frame.with_columns(_shared(frame, layout, name) for name in gapped)
    needs = {
        "no_request": {"request"} if frame["request"].has_nulls() else set(),
        "no_variant": {"variant"}.intersection(gapped),
        "incomplete_requests": {"query", "time", *["user"] * layout.needs_user} & {*gapped},
    }
    for code, names in needs.items():
        kept = frame.drop_nulls(list(names)) if names else frame
        aside[code] += len(frame) - len(kept)
        for name in layout.amounts if code != "no_variant" and len(kept) < len(frame) else ():
            blank = pl.any_horizontal(pl.col(names).is_null())
            if "user" in names:  # What was shown to nobody known is outside the test, not lost.
                anonymous = frame.filter(layout.shown(frame.columns), pl.col("user").is_null())
                blank &= ~pl.col("request").is_in(anonymous["request"].implode())
            aside["lost", name] += frame.select(pl.col(name).abs().filter(blank).sum()).item()
        frame = kept
    return frame


def _shared(frame: pl.DataFrame, layout: Layout, name: str) -> pl.Expr:
    """A column whose blanks are filled in from the same request.

    An action cannot give a request its user or variant, or only those with one would be counted.
    """
    column = pl.col(name)
    filled = column.fill_null(column.drop_nulls().first().over("request"))
    if name not in ("user", "variant") or "impression" not in layout.events.values():
        return filled
    acts = pl.col("item").is_not_null() | pl.col("event").is_in(layout.reactions).fill_null(False)
    acts &= ~layout.shown(frame.columns)
    if not frame.select((acts & column.is_not_null()).any()).item():
        return filled
    stated = pl.when(~acts).then(column).drop_nulls().first().over("request")
    known = pl.when(stated.is_not_null()).then(column.fill_null(stated))
    return known.when(acts.all().over("request")).then(filled)


def _positions(frame: pl.DataFrame) -> Array:
    positions = frame["position"]
    return (positions.fill_null(UNPLACED) if positions.has_nulls() else positions).to_numpy()


def _in_jobs(starts: Array, work: Callable[[int, int], T]) -> list[T]:
    """Call ``work(first page, end page)`` on runs of pages, in threads."""
    return in_threads(lambda pages: work(pages.start, pages.stop), chunks(starts, CHUNK_ROWS // 2))


def _faulty(frame: pl.DataFrame, starts: Array) -> Array:
    """Which rows may share an item within their page, or lack a strictly rising position."""
    faulty = np.zeros(len(frame), np.bool_)

    def inspect(first: int, end: int) -> None:
        rows = frame[int(starts[first]) : int(starts[end])]
        local, items = starts[first : end + 1] - starts[first], rows["item"]
        plain = items.dtype == pl.Int64 and not items.has_nulls()
        keys = items if plain else items.hash().reinterpret(signed=True)
        positions, own = _positions(rows), faulty[starts[first] : starts[end]]
        falling = follows(positions[1:] <= positions[:-1], local)
        np.logical_or(falling[1:], falling[:-1], out=own)
        own[repeats_within(keys, local).ravel()] = True
        if rows["position"].has_nulls():
            own |= positions == UNPLACED

    _in_jobs(starts, inspect)
    return faulty


def _in_order(frame: pl.DataFrame, starts: Array, order: Array | None) -> pl.DataFrame:
    """The rows of each page together, by position and then by their order in the log."""
    rows = np.arange(len(frame), dtype=np.uint32) if order is None else order.astype(np.uint32)
    positions = _positions(frame)

    def arrange(first: int, end: int) -> pl.DataFrame:
        own = rows[starts[first] : starts[end]]
        shown = positions.take(own)
        if shown.max(initial=0) >> 16:  # Their order is all that matters, and needs fewer bits.
            shown = np.unique(shown, return_inverse=True)[1]
        pages = owners(starts[first : end + 1]) * (shown.max(initial=0) + 1)
        return frame[own.take(sort_rows(pages + shown)[0])]

    return pl.concat(_in_jobs(starts, arrange), rechunk=True)


def _repair(
    frame: pl.DataFrame, starts: Array, faulty: Array, layout: Layout, aside: Counter[Any]
) -> tuple[pl.DataFrame, Array]:
    """Unite each page's faulty rows by item, and keep one item for each position."""
    chosen = np.flatnonzero(faulty)
    numbers = owners_of(starts, chosen)
    page, item, position = pl.col("#page"), pl.col("item"), pl.col("position")
    flags = [action.name for action in layout.actions]

    def unite(name: str, dtype: pl.DataType) -> pl.Expr:
        if name == "position" or dtype.is_temporal():
            return pl.col(name).min()
        if name in layout.amounts:
            return pl.col(name).sum()
        largest = dtype.is_numeric() or dtype == pl.Boolean
        return pl.col(name).max() if largest else pl.col(name).first(ignore_nulls=True)

    repeats = pl.len() - (pl.col("event").n_unique() if layout.events else 1)
    row_keys = {"#page": numbers, "#row": chosen, "#opens": chosen == starts[numbers]}
    names = [name for name in frame.columns if name != "event"]
    united = (
        frame.filter(faulty)
        .with_columns(**row_keys)
        .group_by(page, item, maintain_order=True)
        .agg(
            *(unite(name, frame.schema[name]) for name in names if name != "item"),
            pl.first("#row", "#opens"),
            repeats.alias("#more"),
        )
    )
    clashes = (page.eq_missing(page.shift()) & (position == position.shift())).fill_null(False)
    unshown = position.is_null() & pl.any_horizontal(item.is_not_null(), *flags)
    clashing = united.filter(clashes)["#page"]
    twice = clashing.filter(clashing.is_duplicated())
    counts = united.select(
        repeats=pl.col("#more").filter(item.is_not_null()).sum(),
        position_clash=clashes.sum(),
        acted_clash=(clashes & pl.any_horizontal(False, *flags)).sum(),
        # A second list takes the request's top position again, and the next one too.
        second_list=(pl.col("#opens").shift() & clashes & page.is_in(twice.implode())).sum(),
        never_shown=unshown.sum(),
    )
    aside.update(counts.row(0, named=True))

    shown = position.is_not_null()
    stays = pl.col("#opens") | shown & ~clashes
    if layout.by_item:
        placed = shown & ~clashes
        for name in layout.amounts:
            loose = united.filter(~placed).group_by(item.is_null()).agg(pl.col(name).abs().sum())
            aside.update(
                {("no_item" if blank else "not_shown", name): x for blank, x in loose.rows()}
            )
        united = united.with_columns(pl.col(name) * placed for name in layout.amounts)
    mended = united.filter(stays).with_columns(
        pl.when(shown).then(item),
        position.fill_null(layout.first_position),
        *(pl.col(flag) & shown for flag in flags),
    )
    at, kept, order = mended["#row"].to_numpy(), ~faulty, np.arange(len(frame), dtype=np.uint32)
    kept[at], order[at] = True, len(frame) + np.arange(len(at))
    rows = pl.concat([frame.select(names), mended.select(names)])[order[kept]]
    starts = starts - np.searchsorted(np.flatnonzero(~kept), starts)
    dropped = united.filter(~stays)
    firsts = starts[dropped["#page"].to_numpy()]
    return rows.with_columns(
        pl.col(name) + pl.Series(np.bincount(firsts, dropped[name].to_numpy(), len(rows)))
        for name in layout.amounts
    ), starts

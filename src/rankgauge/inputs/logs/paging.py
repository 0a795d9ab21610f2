"""Gives the items of later result pages their depth in the whole list."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.logs.scanning import Scan, as_number
from rankgauge.inputs.tables.roles import bare, way_out
from rankgauge.inputs.tables.table import Table

_NAMES = {
    "page": r"(results?|serp|search|current|list)?page(number|num|no|nr|index|idx)?|pagination",
    "offset": r"(page|results?|search)?(offset|from|start|startindex|skip)",
    "page_size": r"pagesize|(results|hits|items)?perpage",
}
_DEEPEST = 10_000  # The survey counts anything deeper as this.
_FARTHEST_NEXT_PAGE = 2  # in page lengths
_ADVICE = "Add an offset or page_size column, or count positions on across pages."


def paging_role(column: str) -> str | None:
    """``page``, ``offset`` or ``page_size``, for a column that is named like one."""
    return next((role for role, names in _NAMES.items() if re.fullmatch(names, bare(column))), None)


@dataclass(frozen=True)
class Paging:
    """The columns that say which page a row is on, in a log whose positions restart on each."""

    columns: Mapping[str, str]  # by role
    firsts: Mapping[str, float]  # the first page's number and offset
    deepest: float  # the last position of the longest page
    whole_lists: bool  # or does the log have only the items that were acted on?

    @classmethod
    def of(
        cls, scan: Scan, table: Table, chosen: Mapping[str, str], shown: pl.Expr, whole_lists: bool
    ) -> Self | None:
        """Nothing if the log has no later pages, or if its positions already count on."""
        named = [(role, column) for column in table.columns if (role := paging_role(column))]
        for role in _NAMES.keys() & chosen.keys():
            if chosen[role] not in table.columns:
                raise InputError(f"{table.name} has no column {chosen[role]!r} for the {role}.")
            named = [*(pair for pair in named if pair[0] != role), (role, chosen[role])]
        columns = {role: column for role, column in named if role == "page_size"}
        firsts, deepest = {}, 0.0
        for role, column in (pair for pair in named if pair[0] != "page_size"):
            names = [
                n for n in (column, "item", "position", "event", "impression") if n in table.columns
            ]
            cells = sum(scan(table, names, partial(_survey, names, shown)), Counter[Any]())
            if (first := _first_page(table.name, role, column, cells)) is None:
                continue
            placed = [(value or 0, position) for value, position in cells if position is not None]
            top = [position for value, position in placed if value <= first]
            later = [position for value, position in placed if value > first]
            restart = max(top, default=1) if not whole_lists else min(top, default=0) + 1
            if not later or min(later) <= min(restart, max(top, default=1)):
                if role == "offset" and whole_lists and role not in chosen:
                    _refuse_far_offsets(table.name, column, first, cells)
                columns[role], firsts[role] = column, first
                deepest = max([deepest, *(top or later)])
        return cls(columns, firsts, deepest, whole_lists) if firsts else None

    def deepen(
        self, name: str, frame: pl.DataFrame, shown: pl.Expr, first: int, counts: Counter[Any]
    ) -> pl.DataFrame:
        """Whole requests, with positions that count on across pages."""
        page, offset, size = (pl.col(f"#{role}") for role in _NAMES)
        rows = frame.with_columns(self._stated(frame, role).alias(f"#{role}") for role in _NAMES)
        is_later, on_page = (page > 0) | (offset > 0), ["request", "#page", "#offset"]
        if "position" not in frame.columns:
            if (
                "variant" in frame.columns
                and rows.select(is_later.all().over("request").any()).item()
            ):
                raise InputError(f"{name} has requests for later pages. Add a position column.")
            return rows.sort(page, offset, maintain_order=True).select(frame.columns)
        position = pl.when(shown).then(pl.col("position") + 1 - first)
        rows = rows.with_columns(
            position.min().over(on_page).alias("#top"), position.max().over(on_page).alias("#end")
        )
        # A request that has its own first page shows how long its pages are.
        own = pl.col("#end").filter(page == 0).max()
        own = pl.when(self.whole_lists, own >= pl.col("#end").max()).then(own).over("request")
        rows = rows.with_columns(size.fill_null(own))
        by_size = page * size.fill_null(self.deepest + 1 - first)
        before = pl.when(offset > 0).then(offset).otherwise(by_size)
        shift = pl.when(pl.col("#top") <= before).then(before).otherwise(0)
        rows = rows.with_columns(shift.alias("#shift"))
        moved = pl.col("#shift") > 0
        counts["later_pages"] += rows.select((moved & shown).sum()).item()
        if self.whole_lists:
            assumed = moved & (offset == 0) & size.is_null()
            ends = rows.filter(assumed | ~is_later).select(*on_page, "#end", "#shift").unique()
            for later, end, count in ends.group_by(moved, "#end").len().drop_nulls().iter_rows():
                counts["page_length", later, end] += count
        return rows.with_columns(pl.col("position") + pl.col("#shift")).select(frame.columns)

    def refuse_unknown_sizes(self, name: str, counts: Counter[Any]) -> None:
        """Refuse pages whose depth rests on the log's page size, if the log has several."""
        lengths = {is_later: Counter[float]() for is_later in (False, True)}
        for key, count in counts.items():
            if isinstance(key, tuple) and key[0] == "page_length":
                lengths[key[1]][key[2]] = count
        if not lengths[True]:
            return
        firsts = lengths[False] or lengths[True]
        later = lengths[True]
        longest = max([*firsts, *later])
        others = [n for n in firsts if all(c[n] > c.total() / 10 for c in (firsts, later))]
        if firsts[longest] < firsts.total() / 20 and later[longest] < later.total() / 2:
            others.append(firsts.most_common(1)[0][0])  # The longest page is an exception.
        if (shorter := min(others, default=longest)) < longest:
            raise InputError(
                f"{name} has pages of {shorter:g} and of {longest:g} items, so it is unclear how "
                f"deep a later page starts. {_ADVICE}"
            )

    def _stated(self, frame: pl.DataFrame, role: str) -> pl.Expr:
        """A row's pages or items before its page, or its page size."""
        if role not in self.columns:
            return pl.lit(None if role == "page_size" else 0, pl.Float64)
        value = as_number(self.columns[role], frame.schema[self.columns[role]])
        if role == "page_size" or frame["item"].has_nulls():
            # A search event can state the page for the items of its request.
            unstated = value.filter(pl.col("item").is_not_null()).is_null().all()
            spreads = (unstated & (value.min() == value.max())) | (role == "page_size")
            value = value.fill_null(pl.when(spreads).then(value.max()).over("request"))
        return value if role == "page_size" else (value - self.firsts[role]).clip(0).fill_null(0)


def _refuse_far_offsets(name: str, column: str, first: float, cells: Counter[Any]) -> None:
    """Refuse offsets that all lie many pages down, as a time zone's minutes would."""
    longest = max((position for _, position in cells if position is not None), default=None)
    nearest = min(value for value, _ in cells if value is not None and value > first)
    if longest is not None and nearest - first > _FARTHEST_NEXT_PAGE * (longest + 1):
        raise InputError(
            f"{name}: {column!r} jumps to {nearest:g} although no position is above {longest:g}, "
            "so it could count the items on earlier pages, or something else. If it counts those "
            f"items, use {way_out('offset', column)}. Otherwise rename or remove it."
        )


def _survey(names: Sequence[str], shown: pl.Expr, table: Table) -> Counter[Any]:
    """How many rows have each value of the first column and each position."""
    cells: Counter[Any] = Counter()
    position = pl.when(shown).then("position") if "position" in names else pl.lit(None, pl.Int64)
    for batch in table.batches(names):
        value = as_number(names[0], batch.schema[names[0]]).clip(-1, _DEEPEST).ceil()
        found = batch.select(value=value, position=position).group_by("value", "position").len()
        cells.update({(value, at): count for value, at, count in found.iter_rows()})
    return cells


def _first_page(name: str, role: str, column: str, cells: Counter[Any]) -> float | None:
    """The value that stands for the first page; nothing if the column has no later page."""
    rows: Counter[Any] = Counter()
    for (value, _), count in cells.items():
        rows[value] += count
    first = 0 if rows[0] or (role == "offset" and not rows[1]) else 1
    later = [value for value in rows if value is not None and value > first]
    placed = Counter[Any]()
    for (value, position), count in cells.items():
        placed[value] += count * (position is not None)
    if role == "page" and first == 1 and placed[None] > placed[1] > 0:
        raise InputError(
            f"{name}: {column!r} is blank more often than 1, so 1 could be the first page or the "
            "second. Fill it in, counting pages from 1."
        )
    if not later or rows[_DEEPEST] > rows.total() / 10:
        return None
    if role == "offset":  # A message queue's offsets count rows, and a time zone's are negative.
        paged = not rows[-1] and not rows[first + 1]
        return first if paged and rows[None] + rows[first] >= rows.total() / 10 else None
    if first == 0 and rows[1] > rows[0] + rows[None]:
        raise InputError(
            f"{name}: {column!r} is 1 more often than 0, so either could be the first page. "
            "Count pages from 1 throughout, or rename the column if it is no page number."
        )
    return first if min(later) <= first + 2 else None

"""A truth or a run as one list of rows a query: the form that scoring reads."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, owner_of, owners
from rankgauge.base.results import Finding
from rankgauge.inputs.keys.grouping import Groups, group_rows, take


class Unconverted(Protocol):
    """Items that are still Python objects, and become a column only where asked for."""

    def gather(self, indices: Array, /) -> pl.Series: ...

    def leading(self, queries: slice, depth: int | None) -> pl.Series:
        """The first ``depth`` items of each of some queries, or all of them."""

    key_type: type | None  # ``str`` or ``int``, where every list is a dict with such keys

    def glimpse(self) -> object:
        """The lengths and first items of a few lists, to tell later whether they have changed."""

    def keys_of(self, queries: Array, key_type: type) -> Iterable[Any] | None:
        """The items of the queries with these indices, if they are keys of this type."""

    def look_up(self, queries: slice, keys: Iterable[Any], starts: Array) -> Array:
        """The value of each query's ``keys`` in its dict, or NaN."""


@dataclass(frozen=True)
class Lists:
    """Query ``q`` owns the rows ``order[starts[q]:starts[q + 1]]``; no order means row order.

    ``values`` are grades or scores, and a run with neither scores nor ``ranks`` is ranked as it
    stands. Those two are in grouped order; ``items`` and ``frame``, with the rows' other columns,
    are in the source's.
    """

    name: str
    queries: pl.Series
    starts: Array
    items: pl.Series | Unconverted
    values: Array | None = None
    ranks: Array | None = None
    order: Array | None = None
    frame: pl.DataFrame | None = None
    place: Callable[[int], str] | None = None
    by_index: bool = False  # the queries are positions in the caller's list
    findings: Sequence[Finding] = ()
    distinct: bool = False  # no list can hold an item twice
    unanswered: pl.Series | None = None  # other queries, for which a table has an empty list

    @classmethod
    def from_frame(
        cls,
        frame: pl.DataFrame,
        name: str,
        place: Callable[[int], str] | None = None,
        n_jobs: int = -1,
    ) -> "Lists":
        """From a checked truth or run, with its columns under their role names."""
        return cls.from_groups(frame, name, group_rows(frame["query"], n_jobs), place)

    @classmethod
    def from_groups(
        cls,
        frame: pl.DataFrame,
        name: str,
        groups: Groups,
        place: Callable[[int], str] | None = None,
    ) -> "Lists":
        value = next((c for c in ("grade", "score") if c in frame.columns), None)
        values = None if value is None else groups.arrange(frame[value].to_numpy())
        ranks = groups.arrange(frame["rank"].to_numpy()) if "rank" in frame.columns else None
        items = frame.get_column("item", default=frame["query"])
        return cls(
            name, groups.ids, groups.starts, items, values, ranks, groups.order, frame, place
        )

    @property
    def has_both(self) -> bool:
        """Whether a run has both scores and ranks."""
        return self.values is not None and self.ranks is not None

    @property
    def dicts(self) -> Unconverted | None:
        """The lists, where each is still the user's dict and can be asked by key."""
        items = self.items
        unconverted = self.order is None and not isinstance(items, pl.Series) and items.key_type
        return cast(Unconverted, items) if unconverted else None

    def column(self, name: str) -> pl.Series:
        """One of the frame's columns, in grouped order."""
        column = self.frame[name] if self.frame is not None else pl.Series(name)
        return column if self.order is None else column.gather(self.order)

    def rows(self, low: int = 0, high: int | None = None) -> Array:
        """The source rows of the grouped rows from ``low`` to ``high``."""
        high = int(self.starts[-1]) if high is None else high
        return np.arange(low, high) if self.order is None else self.order[low:high]

    def keep(self, kept: Array) -> "Lists":
        """Only the grouped rows that a mask picks. Every query stays, perhaps with no rows."""
        rows = np.flatnonzero(kept)
        values, ranks = (None if v is None else v[rows] for v in (self.values, self.ranks))
        starts, order = (
            np.searchsorted(rows, self.starts),
            rows if self.order is None else self.order[rows],
        )
        return replace(self, starts=starts, order=order, values=values, ranks=ranks)

    def items_at(self, rows: Array) -> pl.Series:
        items = self.items
        return take(items, rows) if isinstance(items, pl.Series) else items.gather(rows)

    def leading_items(self, queries: slice, depth: int, rows: Array) -> pl.Series:
        """The items at ``rows``, which are the first ``depth`` rows of each of ``queries``."""
        if isinstance(self.items, pl.Series) or self.order is not None:
            return self.items_at(rows)
        return self.items.leading(slice(queries.start, min(queries.stop, len(self.queries))), depth)

    def grouped_items(self) -> pl.Series:
        if self.order is not None:
            return self.items_at(self.order)
        items = self.items
        return (
            items
            if isinstance(items, pl.Series)
            else items.leading(slice(0, len(self.queries)), None)
        )

    def pairs(self) -> pl.DataFrame:
        """The query and item of each grouped row."""
        queries = self.queries.gather(owners(self.starts))
        return pl.DataFrame({"query": queries, "item": self.grouped_items()})

    def where(self, grouped_row: int) -> str:
        """Words that lead a reader to one row."""
        row = self.rows(grouped_row, grouped_row + 1)
        query, item = self.queries[owner_of(self.starts, grouped_row)], self.items.gather(row)[0]
        place = self.place(int(row[0])) if self.place else self.name
        return f"{place} (query {query!r}, item {item!r})"

    def refuse_nan(self, grouped_row: int) -> InputError:
        return InputError(
            f"{self.where(grouped_row)}: the score is NaN. Fix the model's output or drop the row."
        )

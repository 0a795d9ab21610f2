"""The period of a log that is to be used."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Self

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import lengths_of, starts_of
from rankgauge.inputs.logs.pages import Pages
from rankgauge.inputs.tables.values import parse_time


@dataclass(frozen=True)
class Window:
    """Both ends are inside. A request belongs to the time of its showing, with its later actions.

    In a ``closed`` window, nothing that happened after ``until`` counts.
    """

    since: datetime | None = None
    until: datetime | None = None
    closed: bool = False

    @classmethod
    def of(cls, since: Any, until: Any) -> Self:
        return cls(_moment(since, "since"), _moment(until, "until"))

    def __bool__(self) -> bool:
        return bool(self.since or self.until)

    @property
    def earlier(self) -> "Window":
        """All that happened before this one."""
        return Window(None, self.since and self.since - timedelta(microseconds=1), closed=True)

    @property
    def holds(self) -> pl.Expr:
        inside = pl.col("time") >= self.since if self.since else pl.lit(True)
        return inside & (pl.col("time") <= self.until) if self.until else inside

    def known_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The rows of whole requests, less those that came after a closed window."""
        if not (self.closed and self.until):
            return frame
        time = pl.col("time").fill_null(pl.col("time").min().over("request"))
        return frame.filter((time <= self.until).fill_null(True))

    def requests(self, pages: Pages) -> Pages:
        if not self or pages.rows.is_empty():
            return pages
        inside = pages.heads("time").to_frame().select(self.holds).to_series().to_numpy()
        lengths = lengths_of(pages.starts)
        rows = pages.rows.filter(inside.repeat(lengths))
        return replace(pages, rows=rows, starts=starts_of(lengths[inside]))


def _moment(value: Any, name: str) -> datetime | None:
    """A bound of the window. As ``until``, a date alone takes in its whole day."""
    if value is None:
        return None
    try:
        moment = parse_time(value)
    except ValueError:
        raise InputError(f"{name} cannot be {value!r}: give a date such as 2025-03-31.") from None
    day = not re.search(r":|\dT\d|\d{9}", str(value))  # neither a time of day nor an epoch
    whole = name == "until" and day and moment.time() == datetime.min.time()
    return moment + timedelta(days=1, microseconds=-1) if whole else moment

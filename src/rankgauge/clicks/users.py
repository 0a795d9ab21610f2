"""Groups a log's requests by user, since one user's requests are not independent evidence.

Users are divided into a fixed number of groups. Groups are as independent as users are, and their
sums take the same memory however long the log is.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, starts_of
from rankgauge.base.results import Finding
from rankgauge.clicks.sums import Sums
from rankgauge.inputs.logs import Log, Pages
from rankgauge.statistics.activity import LEAST_LIMIT, LEAST_MULTIPLE, busy_and_limit

T = TypeVar("T")

GROUPS = 2048
# An id far beyond a busy user, with this share of all requests, would leave the intervals with
# almost no degrees of freedom. It is set aside even if a person could be that active.
_DOMINANT = 0.05
_ASIDE = -1  # the group of robots and shared ids


@dataclass(frozen=True)
class Users:
    """``table`` has each user's ``requests`` and ``group``, busiest first.

    A request with no user is taken to be a user of its own.
    """

    table: pl.DataFrame
    anonymous: int  # requests with no user
    limit: int  # the most requests that a person is taken to make

    @classmethod
    def of(cls, activity: pl.DataFrame, max_requests: int | None) -> Self | None:
        """From the ``requests`` of each ``user``. ``None`` if the column tells nobody apart."""
        named = activity.drop_nulls("user").cast({"requests": pl.Int64})
        if len(activity) < 2:  # Blank counts as one value here.
            return None
        requests = pl.col("requests")
        named = named.sort(-requests, pl.col("user").cast(pl.String))
        ids = Counter(dict(named.group_by(requests).len().iter_rows()))
        busy, limit = busy_and_limit(ids)
        total = int(activity["requests"].sum())
        dominant = max(LEAST_LIMIT, LEAST_MULTIPLE * busy, int(_DOMINANT * total))
        limit = max_requests or min(limit, dominant)
        group = pl.when(requests > limit).then(_ASIDE).otherwise(pl.int_range(pl.len()) % GROUPS)
        anonymous = total - int(named["requests"].sum())
        return cls(named.with_columns(group=group), anonymous, limit)

    @property
    def extreme(self) -> pl.DataFrame:
        return self.table.filter(group=_ASIDE)

    @property
    def sizes(self) -> Array:
        """Each group's requests, with the anonymous ones spread evenly."""
        kept = self.table.filter(pl.col("group") != _ASIDE)
        named = np.bincount(kept["group"].to_numpy(), kept["requests"].to_numpy(), GROUPS)
        return named + self.anonymous / GROUPS

    def parts(self, log: Log, columns: Iterable[str]) -> Iterator[tuple[Pages, Array]]:
        """The log's pages, less those of extreme ids, and each page's group."""
        known, aside = self.table.select("user", "group"), len(self.extreme)
        for pages in log.parts(columns):
            heads = pl.DataFrame([pages.heads("request"), pages.heads("user")])
            heads = heads.cast({"user": known.schema["user"]})
            group = pl.col("group")
            if self.anonymous:
                by_request = pl.col("request").cast(pl.String).hash() % GROUPS
                group = group.fill_null(by_request.cast(pl.Int64))
            heads = heads.join(known, "user", "left", maintain_order="left")
            groups = heads.select(group)["group"].to_numpy()
            if aside:
                kept, lengths = groups != _ASIDE, np.diff(pages.starts)
                pages = Pages(pages.rows.filter(kept.repeat(lengths)), starts_of(lengths[kept]))
                groups = groups[kept]
            if len(groups):
                yield pages, groups

    def findings(self) -> Iterator[Finding]:
        if len(extreme := self.extreme):
            total = int(self.table["requests"].sum()) + self.anonymous
            share = int(extreme["requests"].sum()) / total
            names = ", ".join(f"{str(user)!r:.40} ({n:,})" for user, n, _ in extreme.head(3).rows())
            yield Finding(
                "extreme_ids",
                f"Set aside as robots or shared ids: {counted(len(extreme), 'id')} with "
                f"{share:.1%} of all requests, led by {names}. Each has over {self.limit:,} "
                "requests. If these are people, raise max_requests; if one id stands for many "
                "people, leave it blank.",
            )


def count_people(
    log: Log, columns: list[str], count: Callable[[Iterable[Pages]], T], max_requests: int | None
) -> tuple[T, Users | None]:
    """What ``count`` makes of the log without its robots and shared ids, and the log's users.

    Only the whole log tells which ids those are, so it is read again if it has any.
    """
    if "user" not in log.columns:
        return count(log.parts(columns)), None
    activity = Sums(["user"])

    def noted(pages: Pages) -> Pages:
        activity.add(pages.heads("user").to_frame(), requests=pl.len())
        return pages

    counts = count(map(noted, log.parts(columns)))
    users = Users.of(activity.total(), max_requests)
    if users and len(users.extreme):
        if np.count_nonzero(users.sizes) < 2:
            raise InputError(
                f"{log.name} has under two users with at most {users.limit:,} requests. "
                "Raise max_requests."
            )
        counts = count(pages for pages, _ in users.parts(log, columns))
    return counts, users


def jackknifed(influence: Array, sizes: Array) -> Array:
    """Each group's row of ``influence``, scaled so that their squares add up to a variance.

    A large group pulls the estimate towards itself, and so hides part of its own deviation.
    """
    count, rest = int(np.count_nonzero(sizes)), 1 - sizes / max(sizes.sum(), 1)
    scale = np.divide(np.sqrt(1 - 1 / max(count, 1)), rest, np.zeros(len(sizes)), where=rest > 0)
    return np.asarray(influence * scale[:, None])


def degrees_of_freedom(sizes: Array) -> float:
    """Satterthwaite's, where each group's deviation grows with its size; 0 for a single group."""
    squares = sizes**2
    return float(min(squares.sum() ** 2 / (squares @ squares), np.count_nonzero(sizes) - 1))

"""Finds the traffic that must not enter a test: extreme ids, and variants outside the split.

An id is judged by its numbers of requests alone. No click, amount or variant's name plays a part,
so setting it aside cannot favour a variant.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.results import Finding
from rankgauge.statistics.activity import FEW_IDS, LEAST_LIMIT, busy_and_limit

_NAMED = 3


class Activity(NamedTuple):
    """An id's requests, and how many of them were outside the variant where it made most."""

    requests: int
    crossed: int


class Limits(NamedTuple):
    """The most that an id may have of each kind of ``Activity``."""

    requests: float = math.inf
    crossed: float = math.inf

    def passed_by(self, ids: Collection[Activity]) -> bool:
        return any(own.requests > self.requests or own.crossed > self.crossed for own in ids)


@dataclass(frozen=True)
class SetAside:
    """What was left out of some users' sums. Those of disjoint sets of users add up."""

    outside: Counter[str] = field(default_factory=Counter)  # users of each unplanned variant
    mixed_requests: int = 0
    extreme_ids: int = 0
    extreme_requests: int = 0
    busiest: tuple[tuple[int, str], ...] = ()  # the requests and names of a few extreme ids

    def __add__(self, other: "SetAside") -> "SetAside":
        return SetAside(
            self.outside + other.outside,
            self.mixed_requests + other.mixed_requests,
            self.extreme_ids + other.extreme_ids,
            self.extreme_requests + other.extreme_requests,
            tuple(sorted([*self.busiest, *other.busiest], reverse=True)[:_NAMED]),
        )

    def findings(self, kept_requests: int, limits: Limits) -> Iterator[Finding]:
        if self.mixed_requests:
            count = counted(self.mixed_requests, "request")
            yield Finding("mixed_requests", f"Set aside for having several variants: {count}.")
        if self.extreme_ids:
            share = self.extreme_requests / (self.extreme_requests + kept_requests)
            names = ", ".join(f"{name!r:.40} ({requests:,})" for requests, name in self.busiest)
            crossed = f", or over {limits.crossed:,} outside its main variant"
            yield Finding(
                "extreme_ids",
                f"Set aside as robots or shared ids: {counted(self.extreme_ids, 'id')} with "
                f"{share:.1%} of all requests{f', led by {names}' * bool(names)}. Each has over "
                f"{limits.requests:,} requests{crossed * (limits.crossed < limits.requests)}. "
                "If these are people, raise max_requests.",
            )


def count_activity(users: pl.DataFrame) -> Counter[Activity]:
    """How many ids have each activity, from a row for each user and variant."""
    requests = users["requests"].cast(pl.Int64)
    counts: Counter[Activity] = Counter()
    if users["user"].n_unique() < len(users):
        several = users["user"].is_duplicated()
        requests = requests.filter(~several)
        crossed = _activity(users.filter(several)).group_by(Activity._fields).len()
        counts.update({Activity(total, outside): n for total, outside, n in crossed.iter_rows()})
    ids = np.bincount(requests.to_numpy())
    counts.update({Activity(total, 0): int(ids[total]) for total in np.flatnonzero(ids).tolist()})
    return counts


def limits_for(activity: Counter[Activity], max_requests: int | None) -> Limits:
    """The limits that follow from all ids of a log, unless ``max_requests`` replaces them."""
    if max_requests or not activity:
        return Limits(max_requests or math.inf)
    requests, crossed = Counter[int](), Counter[int]()
    for own, ids in activity.items():
        requests[own.requests] += ids
        crossed[own.crossed] += ids * (own.crossed > 0)
    busy, most = busy_and_limit(requests)
    # Where many users cross variants, as when assignment is unstable, they set their own limit.
    usual = busy_and_limit(crossed)[1] if crossed.total() > FEW_IDS else LEAST_LIMIT
    return Limits(most, max(busy, usual))


def in_experiment(
    sums: pl.DataFrame, split: Collection[str] | None
) -> tuple[pl.DataFrame, SetAside]:
    """The sums of requests that have one variant, which has a share in the split."""
    mixed, outside = 0, Counter[str]()
    if sums["variant"].has_nulls():
        mixed = round(sums.filter(pl.col("variant").is_null())["requests"].sum())
        sums = sums.drop_nulls("variant")
    if split and not (planned := sums["variant"].cast(pl.String).is_in(list(split))).all():
        users = sums.filter(~planned).group_by("variant").agg(pl.col("user").n_unique())
        outside.update({str(variant): count for variant, count in users.iter_rows()})
        sums = sums.filter(planned)
    return sums, SetAside(outside, mixed)


def extreme_ids(sums: pl.DataFrame, limits: Limits) -> tuple[pl.Series, SetAside]:
    """Which rows of whole users' sums belong to ids that pass a limit."""
    ids = _activity(sums.group_by("user", "variant").agg(pl.sum("requests"))).filter(
        (pl.col("requests") > limits.requests) | (pl.col("crossed") > limits.crossed)
    )
    named = ids.select("requests", pl.col("user").cast(pl.String))
    busiest = tuple(named.sort(named.columns, descending=True).head(_NAMED).rows())
    found = SetAside(
        extreme_ids=len(ids), extreme_requests=int(ids["requests"].sum()), busiest=busiest
    )
    return sums["user"].is_in(ids["user"].implode()), found


def _activity(users: pl.DataFrame) -> pl.DataFrame:
    requests = pl.col("requests").cast(pl.Int64)
    return users.group_by("user").agg(requests.sum(), crossed=requests.sum() - requests.max())

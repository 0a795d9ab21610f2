"""Passes over a test's log, on any engine: for the verdict, by day, and for the table of users."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.engines.interface import Backend, EachPartition
from rankgauge.experiments.design import BEFORE, RETURNING, Design
from rankgauge.experiments.effects import SegmentEffect, horizon_of, segment_effects
from rankgauge.experiments.exclusions import (
    Limits,
    SetAside,
    extreme_ids,
    in_experiment,
    limits_for,
)
from rankgauge.experiments.preference import for_both_teams
from rankgauge.experiments.replay import group_moments
from rankgauge.experiments.robots import possible_robots
from rankgauge.experiments.summary import Summary, summarise, with_earlier
from rankgauge.experiments.sums import add_up, user_sums
from rankgauge.experiments.teams import PREFERENCE, Teams
from rankgauge.experiments.variants import unplanned, usual_control
from rankgauge.inputs.logs import Log

T = TypeVar("T")


class Reduced(NamedTuple):
    """What is kept of some whole users. Those of disjoint sets of users add up."""

    summary: Summary
    groups: list[pl.DataFrame]  # what a replay needs
    robots: list[pl.DataFrame]  # the sums of ``possible_robots``


@dataclass
class Traffic:
    """A log and its design. ``summarise`` comes first: it settles who is in the test."""

    backend: Backend
    log: Log
    design: Design
    one_part: bool  # The log is read in one part, so no user spans two.
    earlier: pl.DataFrame | None = None
    _summary: Summary = field(default_factory=Summary)

    @staticmethod
    def is_one_part(source: Any) -> bool:
        return isinstance(source, pl.DataFrame)

    def columns(self, design: Design) -> list[str]:
        """The log's columns that the design reads."""
        keys = ["variant"] * design.variants + ["user"] * design.users + ["time"] * design.days
        read_by_metrics = (name for total in design.totals for name in total.columns)
        return [*keys, *design.by, *read_by_metrics, *self.log.actions]

    def by_user(self, design: Design) -> AbstractContextManager[tuple[EachPartition, bool]]:
        """The design's sums, in partitions of whole users."""
        sums, whole = partial(user_sums, design=design), self.one_part or not design.users
        return self.backend.by_user(self.log, self.columns(design), sums, whole)

    def summarise(self, replay_seed: int | None) -> Reduced:
        """The summary of all users and, given a seed, what a replay needs of them."""
        design = self.design
        with self.by_user(design) as (each, distinct):
            reducer = partial(_reduce, design, self.earlier, distinct or not design.users)
            summary, groups, robots = _merge(each(partial(reducer, replay_seed, None)))
            # Only the whole log tells which ids are extreme. If any is, the rest are reduced again.
            limits = limits_for(summary.activity, design.experiment.max_requests)
            if limits.passed_by(summary.activity):
                summary, groups, robots = _merge(each(partial(reducer, replay_seed, limits)))
                summary = replace(summary, limits=limits)
        self._summary = summary
        return Reduced(summary, groups, robots)

    def per_user(self) -> pl.DataFrame:
        design = replace(self.design, by=self.design.by * bool(self.design.cutoffs), days=False)
        users = pl.concat(self._again(design, partial(_users, design, self.earlier)))
        self._refuse_changed(round(users["requests"].sum()))
        return users.sort(users.columns[: 1 + design.variants])

    def days(self) -> list[SegmentEffect]:
        if "time" not in self.log.columns:
            return []
        design, variants = self._daily(), self._variants()
        by_day = replace(design, by=("day",), experiment=design.experiment.but(max_segments=10**6))
        summary = sum(self._again(design, partial(_by_day, by_day, self.earlier)), Summary())
        self._refuse_changed(summary.requests())
        if isinstance(design, Teams):
            summary, variants = for_both_teams(summary, design), list(design.teams)
            control = design.teams[0]
        else:
            split = design.experiment.split
            control = design.experiment.control or usual_control(split or variants) or ""
        rivals = [name for name in variants if name != control]
        horizon = horizon_of(design, sum(self._summary.users.values()), max(1, len(rivals)))
        return list(segment_effects(summary, control, rivals, design, horizon))

    def users_by_day(self) -> list[int]:
        """The distinct users up to each day of the log; nothing if it has no times."""
        if "time" not in self.log.columns:
            return []
        arrivals, last = Counter[int](), []
        for own, own_last in self._again(self._daily(), _arrivals):
            arrivals += own
            last.append(own_last)
        return list(accumulate(arrivals[day] for day in range(min(arrivals), max(last) + 1)))

    def _daily(self) -> Design:
        return replace(self.design, by=self.design.by * bool(self.design.cutoffs), days=True)

    def _variants(self) -> list[str]:
        users = self._summary.users
        aside = unplanned(users, self.design.experiment)
        return [name for name in users if name not in aside]

    def _again(self, design: Design, work: Callable[[pl.DataFrame], T]) -> Iterator[T]:
        """What ``work`` makes of each partition of the users who were tested."""
        tested = partial(_on_tested, work, self._variants(), self._summary.limits)
        # A pass rewrites its log's findings, so this one reads a copy.
        with replace(self, log=copy.copy(self.log)).by_user(design) as (each, _):
            yield from (made for own in each(tested) for made in own)

    def _refuse_changed(self, requests: int) -> None:
        aside = unplanned(self._summary.users, self.design.experiment)
        if requests != (tested := self._summary.without(aside).requests()):
            raise InputError(
                f"{self.log.name} now gives {requests:,} requests, but {tested:,} were tested. "
                "Either it has changed, or some requests have no time. Run abtest on it again."
            )


def _kept(
    sums: pl.DataFrame, split: Iterable[str] | None, limits: Limits | None
) -> tuple[pl.DataFrame, SetAside]:
    sums, set_aside = in_experiment(sums, list(split or ()))
    if limits:
        extreme, found = extreme_ids(sums, limits)
        sums, set_aside = sums.filter(~extreme), set_aside + found
    return sums, set_aside


def _reduce(
    design: Design,
    earlier: pl.DataFrame | None,
    distinct: bool,
    replay_seed: int | None,
    limits: Limits | None,
    sums: pl.DataFrame,
) -> Reduced:
    sums, set_aside = _kept(sums, design.experiment.split, limits)
    summary = summarise(sums, design, distinct=distinct, earlier=earlier)
    groups = []
    if replay_seed is not None and len(sums):
        groups.append(group_moments(sums, design, replay_seed, earlier))
    robots = possible_robots(sums, summary, design)
    return Reduced(replace(summary, set_aside=set_aside), groups, robots)


def _merge(reduced: Iterable[Reduced]) -> Reduced:
    summary, groups, robots = Summary(), [], []
    for own in reduced:
        summary += own.summary
        groups += own.groups
        robots += own.robots
    return Reduced(summary, groups, robots)


def _on_tested(
    work: Callable[[pl.DataFrame], T], variants: list[str], limits: Limits, sums: pl.DataFrame
) -> list[T]:
    sums = _kept(sums, variants, limits)[0]
    return [work(sums)] if len(sums) else []


def _by_day(design: Design, earlier: pl.DataFrame | None, sums: pl.DataFrame) -> Summary:
    day = pl.col("day").cast(pl.Int32).cast(pl.Date).cast(pl.String)
    return summarise(sums.with_columns(day.alias("by:day")), design, earlier=earlier)


def _arrivals(sums: pl.DataFrame) -> tuple[Counter[int], int]:
    """How many users were first seen on each day, and the last day of any."""
    firsts = sums.group_by("user").agg(pl.min("day"))["day"].value_counts()
    return Counter(dict(firsts.iter_rows())), int(sums["day"].to_numpy().max())


def _users(design: Design, earlier: pl.DataFrame | None, sums: pl.DataFrame) -> pl.DataFrame:
    """A row for each user and variant, with the names that readers know."""
    users = with_earlier(add_up(sums, ["user", "variant"], design.sums), earlier)
    users = users.with_columns(pl.col("variant").cast(pl.String))
    labels = {name: name for name in design.sums}
    if isinstance(design, Teams):
        row = dict(zip(design.entries, design.vectors(users), strict=True))
        control, variant = (row[name] for name in design.sides(PREFERENCE))
        users = users.with_columns(preference=variant - control).drop("variant")
        labels |= {name: f"{name[:-2]}_{design.teams[int(name[-1])]}" for name in design.sums[1:]}
    for name in design.earlier:
        entry = name.removeprefix(BEFORE).removeprefix("column:")
        if entry in labels or not design.earlier_log:
            labels[name] = f"before_{entry}"
    labels |= {RETURNING: "returning"} if design.earlier else {}
    users = users.drop(name for name in design.earlier if name not in labels)
    for name, label in labels.items():
        short = label.replace("business:", "").replace("measured:", "requests_with_")
        labels[name] = label if short in users.columns else short
    return users.rename(labels | {"user": "user" if design.users else "request"})

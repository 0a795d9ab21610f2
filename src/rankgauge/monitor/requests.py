"""A request as the monitor remembers it, alone or in a batch, and how its samples become one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from rankgauge.base.ragged import Array
from rankgauge.inputs.logs.amounts import is_wait

NO_ID = -1
NO_VARIANT = ""
INTERLEAVED = "interleaved"  # the variant of every sample that has teams
Group = tuple[str, tuple[tuple[str, str], ...]]  # a variant and its segments

RECORD = np.dtype(
    [
        ("request", "<i8"),
        ("user", "<i8"),
        ("time", "<i8"),
        ("group", "<i4"),
        ("shown", "?"),
        ("future", "?"),
        ("mixed", "?"),
        ("unshown", "?"),
    ]
)
DETAILS = ("ranking", "clicks", "actions", "amounts", "teams")


class Amounts(NamedTuple):
    """The business amounts of one sample, with what tells that sample from others."""

    values: dict[str, float]
    ranked: bool  # whether the sample had a ranking
    actions: list[list[str]]  # its pairs of action and item, sorted
    time: int | None  # if it gave one


class Request(NamedTuple):
    """The fields of ``RECORD``, and then of ``DETAILS``. An empty detail may be None."""

    request: int
    user: int
    time: int
    group: int
    shown: bool  # False for actions that came without a ranking
    future: bool  # dated after its arrival
    mixed: bool  # shown in several variants, or with an item in both teams
    unshown: bool  # has an action on an item that the ranking lacks; set when it is measured
    ranking: list[str] | None
    clicks: list[str] | None
    actions: dict[str, list[str]] | None  # items by action, other than clicks
    amounts: list[Amounts] | None
    teams: list[str | None] | None = None  # the ranker credited with each item of the ranking

    def to_json(self) -> str:
        return msgspec.json.encode(self._asdict()).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**msgspec.json.decode(text))


@dataclass
class Batch:
    """Requests by column. A detail that none of them has may be left out."""

    records: Array
    details: dict[str, list[Any]]

    @classmethod
    def of(cls, requests: Sequence[Request]) -> Self:
        records = np.array([request[: -len(DETAILS)] for request in requests], RECORD)
        details = {name: [getattr(request, name) for request in requests] for name in DETAILS}
        return cls(records, {name: column for name, column in details.items() if any(column)})

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, row: int) -> Request:
        details = (self.details[name][row] if name in self.details else None for name in DETAILS)
        return Request(*self.records[row].item(), *details)

    def take(self, rows: list[int]) -> "Batch":
        details = {name: [column[row] for row in rows] for name, column in self.details.items()}
        return Batch(self.records[rows], details)

    def column(self, name: str) -> list[Any]:
        return self.details.get(name) or [None] * len(self)

    @cached_property
    def details_json(self) -> str | None:
        """None if no request has an id: then none can be repeated, and so be needed again."""
        if (self.records["request"] == NO_ID).all():
            return None
        return msgspec.json.encode(self.details).decode()


def unite(first: Request, second: Request, groups: Mapping[int, Group]) -> Request:
    """One request from two of its samples, whichever came first.

    It has the actions of both and the longer ranking, with its teams. Its user, variant, segments
    and time are those of the earlier, where a sample that has only actions counts as the later.
    So an action fills in no blank user, which would admit only the visitors who act.
    """
    if first == second:
        return first
    early, late = sorted((first, second), key=lambda own: (not own.shown, own.time))
    (variant, segments), (other, _) = groups[early.group], groups[late.group]
    lacking = not segments if variant == other else variant == NO_VARIANT and late.shown
    conflict = late.shown and len({variant, other} - {NO_VARIANT}) > 1
    if first.teams and second.teams:
        credited = _credited(first)
        conflict |= any(
            credited.get(item, team) != team for item, team in _credited(second).items()
        )
    actions = dict(first.actions or {})
    for name, items in (second.actions or {}).items():
        actions[name] = _union(actions.get(name), items)
    amounts = first.amounts or []
    amounts = amounts + [own for own in second.amounts or () if own not in amounts]
    fullest = max(early, late, key=lambda own: (any(own.teams or ()), len(own.ranking or ())))
    return early._replace(
        group=late.group if lacking else early.group,
        mixed=first.mixed or second.mixed or conflict,
        ranking=fullest.ranking,
        teams=fullest.teams,
        clicks=_union(first.clicks, second.clicks) or first.clicks,
        actions=actions or None,
        amounts=amounts or None,
    )


def business_totals(samples: Iterable[Sequence[Any]]) -> Counter[str]:
    """A request's amounts, from the ``Amounts`` of its distinct samples.

    A sample with a ranking tells the whole request so far, so only the fullest of those counts.
    The amounts of the others are added, unless it already has their actions. A 0 is as good as a
    blank, unless it comes later than an amount for the same actions: then that was refunded.
    """
    stated = [Amounts(*sample) for sample in samples]
    totals: Counter[Any] = Counter()

    def when(sample: Amounts) -> int:
        """Samples with no time are in the order of their arrival."""
        return sample.time or stated.index(sample)

    for name in {name for sample in stated for name in sample.values}:
        own = [sample for sample in stated if sample.values.get(name)]
        whole = max(
            (sample for sample in own if sample.ranked),
            key=lambda sample: (len(sample.actions), when(sample), sample.values[name]),
            default=None,
        )
        if whole and len(own) < len(stated) and not is_wait(name):
            for zero in (s for s in stated if s.ranked and s.values.get(name) == 0):
                if when(zero) > when(whole) and len(zero.actions) >= len(whole.actions):
                    whole = zero
        totals[name] = sum(
            sample.values[name]  # type: ignore[misc]
            for sample in own
            if sample is whole or not (sample.ranked or (whole and _covers(whole, sample, name)))
        )
    return totals


def _covers(whole: Amounts, part: Amounts, name: str) -> bool:
    """Whether a request's total has this part. A refund names a purchase that it already had."""
    refund = part.values[name] < 0 < whole.values[name] and (part.time or 0) >= (whole.time or 0)
    return bool(part.actions) and not refund and all(a in whole.actions for a in part.actions)


def _credited(request: Request) -> dict[str, str]:
    """The team of each item that has one. An item that is shown twice counts where it is first."""
    pairs = [*zip(request.ranking or (), request.teams or (), strict=False)]
    return {item: team for item, team in dict(reversed(pairs)).items() if team}


def _union(first: list[str] | None, second: list[str] | None) -> list[str]:
    return list(dict.fromkeys([*(first or ()), *(second or ())]))

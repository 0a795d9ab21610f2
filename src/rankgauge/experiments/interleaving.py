"""Serves two rankings as one list, by a team draft in competitive pairs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.hashing import stable_hash
from rankgauge.base.options import whole
from rankgauge.inputs.keys.ids import checked_id

T = TypeVar("T")
V = TypeVar("V")
_LENGTH = whole(1)
_FLOATS = (float, np.floating)
NO_TEAM = ("", "none", "null", "nan")  # how programs write a missing value in a log


class Interleaved(NamedTuple, Generic[T, V]):
    """The items to show, and the ranker credited with each, or None."""

    items: list[T]
    teams: list[V | None]


def interleave(
    rankings: Mapping[V, Iterable[T]], request: object, k: int | None = None, *, salt: str = ""
) -> Interleaved[T, V]:
    """Merge two rankings into one list, so that users' actions tell which they prefer.

    Each round takes both rankers' best unused item. Two different items are shown as a pair, each
    credited to its ranker. An item that both offer, or that has no rival left, has no team.

    Args:
        rankings: Two rankers' names, in any order, each with its item ids, best first.
        request: The request's id. It decides who goes first, so a retry gives the same list, in
            every process, on every machine and in every version.
        k: The most items to show (default: all of both rankings).
        salt: Any text. Another salt tosses another coin for each request.

    Returns:
        The ``items`` to show and their ``teams``. Log each item's ``team`` beside its position.

    Raises:
        InputError: There are not two rankings, an id is missing, or ``k`` is below 1.
    """
    if not isinstance(rankings, Mapping) or len(rankings) != 2:
        raise InputError(
            f"rankings cannot be {rankings!r:.60}. Give two rankings by name, such as "
            "{'a': ['x', 'y'], 'b': ['y', 'z']}."
        )
    try:
        most = float("inf") if k is None else _LENGTH(k)
    except ValueError as error:
        raise InputError(f"k cannot be {k!r}: {error}.") from None
    names = sorted(rankings, key=str)
    for name in names:
        if str(name).lower() in NO_TEAM:
            raise InputError(f"In a log, the name {name!r} means no team. Rename that ranking.")
    if stable_hash(checked_id(request, "request"), f"interleave:{salt}") >> 63:
        names.reverse()

    used: set[str] = set()
    first, second = (_unused(name, rankings[name], used) for name in names)
    items: list[T] = []
    teams: list[V | None] = []
    while len(items) < most:
        offers = dict(filter(None, (next(first, None), next(second, None))))
        if not offers:
            break
        used.update(offers)
        items += offers.values()
        teams += names if len(offers) == 2 else [None]
    if len(items) > most:  # The coin decides whose half of the last pair is shown.
        del items[-1], teams[-1]
    return Interleaved(items, teams)


def _unused(name: object, ranking: Iterable[T], used: set[str]) -> Iterator[tuple[str, T]]:
    """The id's text and the item, for each item that is not yet used when its turn comes."""
    unordered = isinstance(ranking, str | bytes | Mapping | set | frozenset)
    if unordered or hasattr(ranking, "columns") or not hasattr(ranking, "__iter__"):
        raise InputError(f"The ranking {name!r} is {ranking!r:.60}. Give a list, best first.")
    for item in ranking:
        if isinstance(item, _FLOATS) and item % 1 > 0:
            raise InputError(
                f"The ranking {name!r} holds {item}, which looks like a score. Give item ids, best "
                "first; an id with a fraction must be text."
            )
        text = str(item) if type(item) is str and item else checked_id(item, f"ranking {name!r}")
        if text not in used:
            yield text, item

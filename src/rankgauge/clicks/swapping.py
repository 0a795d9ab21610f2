"""The serving-side random swap, which makes position bias measurable."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from rankgauge.base.errors import InputError
from rankgauge.base.hashing import stable_hash
from rankgauge.base.options import number, whole

T = TypeVar("T")


class Swapped(NamedTuple, Generic[T]):
    """The items to show, and the position that the ranker gave each."""

    items: list[T]
    original_positions: list[int]


def swap(
    ranking: Iterable[T], request: object, *, rate: float = 0.1, depth: int = 10, salt: str = ""
) -> Swapped[T]:
    """Swap the first item with a later one in some requests, so that position bias can be measured.

    Args:
        ranking: The items, best first.
        request: The request's id. It decides, so a retry or another server shows the same list.
        rate: The fraction of requests with a swap.
        depth: The other item comes from positions 2 to this.
        salt: Any text. Another salt chooses other requests.

    Returns:
        The ``items`` to show and their ``original_positions``. Log each item's
        ``original_position`` beside its ``position``.

    Raises:
        InputError: The request id is missing, or ``rate`` or ``depth`` is out of range.
    """
    try:
        rate, depth = number(0, 1)(rate), whole(2)(depth)
    except ValueError as error:
        raise InputError(f"Cannot swap with rate={rate!r}, depth={depth!r}: {error}.") from None
    if request is None or request == "" or request != request:
        raise InputError(f"The request id is {request!r}. Give each request its own id.")
    items = list(ranking)
    positions = list(range(1, len(items) + 1))
    draw, choice = divmod(stable_hash(request, f"swap:{salt}"), 2**32)
    if len(items) > 1 and draw < rate * 2**32:
        other = 1 + choice % (min(depth, len(items)) - 1)
        positions[0], positions[other] = other + 1, 1
    return Swapped([items[position - 1] for position in positions], positions)

"""Assigns users to variants."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import TypeVar

from rankgauge.base.errors import InputError
from rankgauge.base.hashing import stable_hash
from rankgauge.base.options import number
from rankgauge.inputs.keys.ids import checked_id

V = TypeVar("V")
_WEIGHT = number(0, 1e100)


def assign(
    user: object,
    variants: Iterable[V] | Mapping[V, float] = ("a", "b"),  # type: ignore[assignment]
    salt: str = "",
) -> V:
    """The variant of ``user``: the same in every process, on every machine and in every version.

    Args:
        user: The user's id. It counts as text, so 7 and "7" are the same user.
        variants: Names that split users equally, or a map from name to weight, in any order.
        salt: Give each experiment its own, or they all split users alike.

    Returns:
        One of ``variants``.

    Raises:
        InputError: The id is missing, or no variant has a weight above 0.
    """
    try:
        given = variants if isinstance(variants, Mapping) else dict.fromkeys(variants, 1.0)
        names = sorted(given, key=str)
        ends = list(accumulate(_WEIGHT(given[name]) for name in names))
    except (TypeError, ValueError):
        ends = []
    if isinstance(variants, str) or not ends or not ends[-1]:
        raise InputError(
            f"variants cannot be {variants!r}. Give names such as ['a', 'b'], or weights of 0 or "
            "more such as {'a': 90, 'b': 10}."
        )
    draw = (stable_hash(checked_id(user, "user"), f"assign:{salt}") >> 12) / 2**52
    return names[bisect_right(ends, draw * ends[-1])]

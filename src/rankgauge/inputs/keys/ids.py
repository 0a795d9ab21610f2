"""Ids, which compare as text: 7 matches "7" and 7.0, but not "007"."""

from numbers import Number

from rankgauge.base.errors import InputError
from rankgauge.base.spelling import spelled


def as_text(value: object) -> str | None:
    """An id's text, or ``None`` for a value that cannot be an id."""
    if type(value) is int:
        return str(value)
    if isinstance(value, str | bytes | Number) or type(value).__module__ in ("uuid", "datetime"):
        return spelled(value) or None
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):  # A scalar of an array.
        return as_text(value.item())
    return spelled(value) if hasattr(value, "isoformat") and value == value else None


def checked_id(value: object, place: str) -> str:
    """An id's text, or an error that names ``place``."""
    if (text := as_text(value)) is not None:
        return text
    if isinstance(value, tuple | list):
        raise InputError(
            f"{place}: {value!r:.60} is not an id. For (item, number) pairs, pass dict(pairs)."
        )
    raise InputError(
        f"{place}: an id is missing or unusable ({value!r:.60}). Give text or a number, "
        "or leave the entry out."
    )

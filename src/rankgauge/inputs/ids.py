"""Ids, which compare as text: 7 matches "7" and 7.0, but not "007"."""

from decimal import Decimal
from numbers import Integral, Real

from rankgauge.base.errors import InputError


def as_text(value: object) -> str | None:
    """An id's text, or ``None`` for a value that cannot be an id."""
    if isinstance(value, str):
        return str.__str__(value) or None
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real | Decimal):
        try:
            whole = int(value)  # type: ignore[arg-type]
        except (ValueError, OverflowError):
            return None
        return str(whole if whole == value else value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace") or None
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        return as_text(value.item())
    return str(value) if type(value).__module__ in ("uuid", "datetime") else None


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

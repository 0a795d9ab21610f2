"""Ids, which compare as text: 7 matches "7" and 7.0, but not "007"."""

from decimal import Decimal
from numbers import Integral, Real
from uuid import UUID


def as_text(value: object) -> str | None:
    """An id's text, or ``None`` for a value that cannot be an id."""
    if isinstance(value, str):
        return str.__str__(value) or None
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real | Decimal):
        try:
            whole = int(value)  # type: ignore[call-overload]
        except (ValueError, OverflowError):
            return None
        return str(whole if whole == value else value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace") or None
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        return as_text(value.item())
    return str(value) if isinstance(value, UUID) or hasattr(value, "toordinal") else None

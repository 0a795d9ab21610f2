"""The one way that a Python value becomes text, so that 7, 7.0 and "7" are the same id."""

import re
from datetime import date
from decimal import Decimal
from numbers import Integral, Real
from typing import Any


def _binary(value: bytes) -> str:
    """The text that bytes spell; or else a UUID if there are 16 of them, or hexadecimal."""
    text = value.decode(errors="surrogateescape")
    if not re.search("[\0-\x08\x0e-\x1f\udc80-\udcff]", text):
        return text
    return re.sub(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", r"\1-\2-\3-\4-\5", value.hex())


def spelled(value: Any) -> str | None:
    """``None`` for a value that is missing."""
    if isinstance(value, str):
        text = str.__str__(value)
    elif value is None or (isinstance(value, Real | Decimal) and value != value):
        return None
    elif isinstance(value, bool):
        return str(value).lower()
    elif isinstance(value, Integral):
        return str(int(value))
    elif isinstance(value, Decimal):
        return re.sub(r"\.0+$", "", str(value))
    elif isinstance(value, Real):
        return repr(float(value)).removesuffix(".0")
    elif isinstance(value, bytes):
        return _binary(value)
    else:
        text = value.isoformat() if isinstance(value, date) else str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()

"""The one way that a Python value becomes text, so that 7, 7.0 and "7" are the same id."""

import re
from datetime import date
from decimal import Decimal
from numbers import Integral, Real
from typing import Any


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
        return value.decode(errors="backslashreplace")
    else:
        text = value.isoformat() if isinstance(value, date) else str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()

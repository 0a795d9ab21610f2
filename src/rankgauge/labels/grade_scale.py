"""Scales of valid grades, as an option gives them."""

import re
from collections.abc import Iterable
from typing import Any

from rankgauge.base.options import number, several

USUAL_SCALE = (0.0, 1.0, 2.0, 3.0)
MOST_GRADES = 101


def grade_scale(value: Any) -> tuple[float, ...]:
    """The grades, lowest first, from a list or a range of whole numbers such as ``0-3``."""
    if isinstance(value, str) and (ends := re.fullmatch(r"(-?\d{1,4})-(\d{1,4})", value)):
        value = range(int(ends[1]), int(ends[2]) + 1)
    grades = tuple(sorted({*several(number())(value)}))
    if not 2 <= len(grades) <= MOST_GRADES:
        raise ValueError(f"give 2 to {MOST_GRADES} grades, as in 0-3 or 0,1,3")
    return grades


def as_written(scale: Iterable[float]) -> list[float]:
    """The grades with 2 in place of 2.0."""
    return [int(grade) if grade.is_integer() else grade for grade in scale]

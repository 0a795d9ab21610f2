"""Options of the monitor. Nothing heavy is imported here."""

import re
from dataclasses import dataclass
from typing import Any

from rankgauge.base.options import Settings, option, whole

HOUR, DAY = 3600, 86400
_UNITS = {"s": 1, "m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}


def _seconds(value: Any) -> int:
    """A parser of a duration: seconds, a timedelta, or text such as 90m, 24h or 7d."""
    text = str(value.total_seconds() if hasattr(value, "total_seconds") else value)
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d*)?) ?([smhdw]?)", text.strip().lower())):
        raise ValueError("give seconds, or a duration such as 90m, 24h or 7d")
    return round(float(match[1]) * _UNITS[match[2] or "s"])


def _period(value: Any) -> int:
    seconds = _seconds(value)
    if not seconds or DAY % seconds:
        raise ValueError("give a duration that divides a day, such as 10m or 1h")
    return seconds


def duration(seconds: float) -> str:
    """Seconds in the largest of days, hours, minutes and seconds that is whole."""
    unit = next((unit for unit in "dhm" if seconds and seconds % _UNITS[unit] == 0), "s")
    return f"{seconds / _UNITS[unit]:.0f}{unit}"


@dataclass(frozen=True)
class Watching(Settings):
    """The monitor's clocks, in seconds."""

    period: int = option("1h", "the step of the trend and of drift alerts", _period)
    window: int = option("24h", "the length of the sliding window", _seconds)
    grace: int = option("1h", "how late a sample may be and still enter its period", _seconds)
    retention: int = option("7d", "how long after its arrival a request is remembered", _seconds)
    history: int = option("8w", "how long periods are kept for trends and seasons", _seconds)
    buckets: int = option(1000, "groups of users in each variant, for windows", whole(2))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("period", "window", "grace", "retention", "history"):
            object.__setattr__(self, name, _seconds(getattr(self, name)))

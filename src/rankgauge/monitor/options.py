"""Options of the monitor. Nothing heavy is imported here."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from rankgauge.base.options import Settings, option, several, switch, whole

DEFAULT_EXPERIMENT = "default"
HOUR, DAY = 3600, 86400
_DURATION = (str, float, timedelta)
_UNITS = {"s": 1, "m": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}


def seconds_of(value: Any) -> int:
    """A parser of a duration: seconds, a timedelta, or text such as 90m, 24h or 7d."""
    text = str(value.total_seconds() if hasattr(value, "total_seconds") else value)
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d*)?) ?([smhdw]?)", text.strip().lower())):
        raise ValueError("give seconds, or a duration such as 90m, 24h or 7d")
    if (seconds := round(float(match[1]) * _UNITS[match[2] or "s"])) >= 10**9:
        raise ValueError("give a duration under 30 years")
    return seconds


def _period(value: Any) -> int:
    seconds = seconds_of(value)
    if not seconds or DAY % seconds:
        raise ValueError("give a duration that divides a day, such as 10m or 1h")
    return seconds


def duration(seconds: float) -> str:
    """Seconds in the largest of days, hours, minutes and seconds that is whole."""
    unit = next((unit for unit in "dhm" if seconds and seconds % _UNITS[unit] == 0), "s")
    return f"{seconds / _UNITS[unit]:.0f}{unit}"


@dataclass(frozen=True)
class Watching(Settings):
    """Options of the monitor's clocks. Durations are seconds, or text such as 90m, 24h or 7d."""

    period: int = option("1h", "the step of the trend and of drift alerts", _period, also=_DURATION)
    window: int = option("24h", "the length of the sliding window", seconds_of, also=_DURATION)
    grace: int = option(
        "1h", "how late a sample may be and still enter its period", seconds_of, also=_DURATION
    )
    retention: int = option(
        "7d", "how long after its arrival a request is remembered", seconds_of, also=_DURATION
    )
    history: int = option(
        "8w", "how long periods are kept for trends and seasons", seconds_of, also=_DURATION
    )
    buckets: int = option(1000, "groups of users in each variant, for windows", whole(2))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("period", "window", "grace", "retention", "history"):
            object.__setattr__(self, name, seconds_of(getattr(self, name)))


@dataclass(frozen=True)
class Tracking(Settings):
    """Options of guardrails and alerts."""

    business: tuple[str, ...] = option(
        (),
        "the business amounts to test as guardrails (default: all that samples carry)",
        several(),
        repeat=True,
    )
    lower_is_better: tuple[str, ...] = option(
        (),
        "a business amount, such as latency, in which a rise is the harm",
        several(),
        repeat=True,
    )
    archived: bool = option(False, "the experiment is over, and raises no more alerts", switch)

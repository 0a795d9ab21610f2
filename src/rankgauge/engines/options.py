"""Where the work runs. Nothing heavy is imported here."""

from dataclasses import dataclass
from typing import Any

from rankgauge.base.options import Settings, option


def _jobs(value: Any) -> int:
    if not str(value).removeprefix("-").isdecimal() or int(value) == 0:
        raise ValueError("give a number of threads, or -1 for every core")
    return int(value)


@dataclass(frozen=True)
class Execution(Settings):
    n_jobs: int = option(-1, "threads to rank with; -1 is every core", _jobs)

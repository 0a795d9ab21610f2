"""Where the work runs. Nothing heavy is imported here."""

from dataclasses import dataclass
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.options import Settings, option


def _jobs(value: Any) -> int:
    if not str(value).removeprefix("-").isdecimal() or int(value) == 0:
        raise ValueError("give a number of threads, or -1 for every core")
    return int(value)


@dataclass(frozen=True)
class Execution(Settings):
    """Options for threads."""

    n_jobs: int = option(-1, "threads to rank with; -1 is every core", _jobs)


@dataclass(frozen=True)
class Engine(Settings):
    """Options for Spark."""

    engine: str | None = option(
        None,
        "where the work runs (default: spark for Spark DataFrames)",
        choices=("local", "spark"),
    )
    master: str | None = option(None, "Spark's master URL (default: local[*])")

    def is_spark(self, *sources: Any) -> bool:
        """Whether these sources are to be measured on Spark."""
        implied = self.master is not None or any(map(is_spark_frame, sources))
        if implied and self.engine == "local":
            raise InputError('engine="local" takes no master and no Spark DataFrame. Leave it out.')
        return implied or self.engine == "spark"


def refuse_on_spark(**options: Any) -> None:
    """Raise for any of these options that is given."""
    for name, value in options.items():
        if value:
            raise InputError(
                f"{name} (--{name.replace('_', '-')}) does not work on Spark. Leave it out, or "
                "use it without Spark, on a sample of the queries if need be."
            )


def is_spark_frame(source: Any) -> bool:
    return hasattr(type(source), "mapInArrow")

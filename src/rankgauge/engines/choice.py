"""Starts the engine that suits the options and the inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from rankgauge.engines.interface import Backend
from rankgauge.engines.local.backend import LocalBackend
from rankgauge.engines.options import Engine, Execution


def backend_for(sources: Sequence[Any], options: Mapping[str, Any]) -> Backend:
    engine, n_jobs = Engine.pick(options), Execution.pick(options).n_jobs
    if not engine.is_spark(*sources):
        return LocalBackend(n_jobs)
    from rankgauge.engines.spark.backend import SparkBackend

    return SparkBackend([*sources, *options.values()], engine.master, n_jobs)

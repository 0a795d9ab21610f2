"""Finds or starts a Spark session, and reports its failures in one line."""

import os
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rankgauge.base.errors import InputError, import_extra
from rankgauge.engines.options import is_spark_frame

Session = Any
SparkFrame = Any

_ON_LOOPBACK = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.log.level": "OFF",
}
_configuring = threading.RLock()  # Calls that overlapped would restore each other's settings.


def session_for(sources: Iterable[Any], master: str | None) -> Session:
    """The session of the sources, or the active one, or a new one."""
    with failures("Spark could not start (it needs Java 17 or later)"):
        sessions = import_extra("pyspark.sql", "spark").SparkSession
        owners = (source.sparkSession for source in sources if is_spark_frame(source))
        session = next(owners, None) or sessions.getActiveSession() or _start(sessions, master)
    if master is not None and master != (running := session.conf.get("spark.master")):
        raise InputError(
            f"master={master!r} cannot apply: Spark already runs on {running!r}. Leave master out."
        )
    return session


def _start(sessions: Any, master: str | None) -> Session:
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # spark-submit has chosen a master.
    local = (master or "local").startswith("local") and not submitted
    config = {"spark.ui.showConsoleProgress": str(sys.stderr.isatty()).lower()}
    config |= ({"spark.master": master} if master else {}) | (_ON_LOOPBACK if local else {})
    session = sessions.builder.config(map=config).getOrCreate()
    if local and "PYSPARK_PYTHON" not in os.environ:
        session.sparkContext.pythonExec = sys.executable  # The one that has rankgauge.
    return session


@contextmanager
def configured(session: Session, settings: Mapping[str, str]) -> Iterator[None]:
    """Apply settings for a while, and leave the session as it was."""
    with _configuring:
        before = {name: session.conf.get(name, None) for name in settings}
        try:
            for name, value in settings.items():
                session.conf.set(name, value)
            yield
        finally:
            for name, old in before.items():
                session.conf.unset(name) if old is None else session.conf.set(name, old)


@contextmanager
def failures(what: str) -> Iterator[None]:
    """Report a failure of Spark by its root cause. The whole trace stays in ``__cause__``."""
    try:
        with quiet():
            yield
    except Exception as error:
        if not type(error).__module__.startswith(("pyspark", "py4j")):
            raise
        causes = re.findall(r"\w(?:Error|Exception): (.+)", text := str(error).strip())
        reason = causes[-1] if causes else text.partition("\n")[0]
        raise InputError(f"{what}: {reason.rstrip('.')}.") from error


@contextmanager
def quiet() -> Iterator[None]:
    """PySpark warns about the version of pandas, which is not used here."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        yield

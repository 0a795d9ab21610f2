"""Finds or starts a Spark session, and reports its failures in one line."""

import logging
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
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
    if master is not None and master != (running := setting(session, "spark.master")):
        raise InputError(
            f"master={master!r} cannot apply: Spark already runs on {running!r}. Leave master out."
        )
    return session


def _start(sessions: Any, master: str | None) -> Session:
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ  # spark-submit has chosen a master.
    local = (master or "local").startswith("local") and not submitted
    config = {"spark.ui.showConsoleProgress": str(sys.stderr.isatty()).lower()}
    config |= ({"spark.master": master} if master else {}) | (_ON_LOOPBACK if local else {})
    # Spark reads these from the environment alone. This Python is one that has rankgauge.
    wanted = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable} if local else {}
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        return sessions.builder.config(map=config).getOrCreate()
    finally:
        for name in added:
            del os.environ[name]


def setting(session: Session, name: str) -> str | None:
    """A setting's value, unless it has none or the host hides it."""
    with suppress(InputError), failures(name):
        value: str | None = session.conf.get(name, None)
        return value
    return None


@contextmanager
def preferring(session: Session, settings: Mapping[str, str]) -> Iterator[None]:
    """Apply for a while those settings that the host allows. No result may depend on them."""
    with _configuring, ExitStack() as restore:
        for name, value in settings.items():
            old = setting(session, name)
            with suppress(InputError), failures(name):
                session.conf.set(name, value)
                if old is None:
                    restore.callback(session.conf.unset, name)
                else:
                    restore.callback(session.conf.set, name, old)
        yield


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
    """Py4J logs tracebacks on Ctrl-C, and PySpark warns about pandas, which is not used here."""

    def wanted(record: logging.LogRecord) -> bool:
        return "py4j" not in record.pathname

    logging.root.addFilter(wanted)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
            yield
    finally:
        logging.root.removeFilter(wanted)

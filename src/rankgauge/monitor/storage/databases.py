"""What differs between SQLite and PostgreSQL: connecting, locking, and durability."""

import os
import re
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, StaticPool, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError

from rankgauge.base.errors import InputError, import_extra
from rankgauge.monitor.storage.schema import FORMAT

_APPLICATION = int.from_bytes(b"rkgg")
_WAIT = 60  # seconds, for another writer


class Database(ABC):
    name: str  # safe to show
    advice: str  # for when it cannot be opened
    engine: Engine
    insert: Any  # the dialect's ``insert``, which has ``on_conflict`` clauses

    @abstractmethod
    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A transaction that is on disk once it has ended."""

    @abstractmethod
    def claim(self, connection: Connection) -> int | None:
        """Keep others from setting the tables up. Gives the format in the file's header, if any."""

    def redact(self, text: str) -> str:
        return text

    def close(self) -> None:
        self.engine.dispose()


class SQLite(Database):
    advice = "Give another path."
    insert = staticmethod(sqlite.insert)

    def __init__(self, path: str | None) -> None:
        self.name = "the monitor" if path is None else path
        # SQLite keeps a nameless database in memory until it outgrows the cache.
        self._file = "" if path is None else str(Path(path).expanduser().resolve())
        self._threads = threading.Lock()
        self._processes: sqlite3.Connection | None = None
        self.engine = create_engine("sqlite://", creator=self._connect, poolclass=StaticPool)

    def _connect(self) -> sqlite3.Connection:
        def connect(file: str) -> sqlite3.Connection:
            return sqlite3.connect(
                file, timeout=_WAIT, isolation_level=None, check_same_thread=False
            )

        with ExitStack() as on_failure:
            db = connect(self._file)
            on_failure.callback(db.close)
            query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
            application, tables = db.execute(query).fetchone()
            if application != _APPLICATION and (application or tables):
                raise InputError(f"{self.name} is another program's database. {self.advice}")
            # In WAL mode only FULL syncs each commit, and on macOS only fullfsync reaches the disk.
            durable = ("synchronous=FULL", "fullfsync=ON")
            for pragma in (*durable, "page_size=16384", "cache_size=-65536"):
                db.execute(f"PRAGMA {pragma}")
            if self._file:
                self._processes = self._processes or connect(f"{self._file}-lock")
                self._processes.execute("PRAGMA journal_mode=OFF")
                with self._alone():
                    db.execute("PRAGMA journal_mode=WAL")
            on_failure.pop_all()
        return db

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Lock an empty file beside the database, until after a commit's checkpoint.

        Before version 3.51.3, SQLite can corrupt a file if one connection writes while another
        makes a checkpoint. Its own write lock is released before that checkpoint.
        """
        if self._processes:
            self._processes.execute("BEGIN EXCLUSIVE")
        try:
            yield
        finally:
            if self._processes:
                self._processes.execute("ROLLBACK")

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._threads, self.engine.connect() as connection, self._alone(), connection.begin():
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def claim(self, connection: Connection) -> int | None:
        found: int = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
        if found < FORMAT:  # The header is part of the transaction.
            connection.exec_driver_sql(f"PRAGMA application_id = {_APPLICATION}")
            connection.exec_driver_sql(f"PRAGMA user_version = {FORMAT}")
        return found or None

    def close(self) -> None:
        with self._threads:
            super().close()
            if self._processes:
                self._processes.close()


class PostgreSQL(Database):
    advice = "Check that the server is up, and the URL's host, user, password and database."
    insert = staticmethod(postgresql.insert)

    def __init__(self, text: str) -> None:
        import_extra("psycopg", "postgres")
        try:
            url = make_url(text)
            if "@" in f"{url.host}{url.database}" or any("@" in key for key in url.query):
                raise ValueError
            url = url.set(drivername="postgresql+psycopg")
            url.get_dialect()().create_connect_args(url)  # This reads hosts and ports in the query.
        except (ArgumentError, ValueError):
            raise InputError(
                "The database's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/NAME,"
                " with any @ in the password as %40, or put the password in PGPASSWORD."
            ) from None
        self.name = (
            url.set(drivername="postgresql", query={})._replace(password=None).render_as_string()
        )
        secrets = [url.password, *(value for key, value in url.query.items() if "password" in key)]
        self._secrets = [str(secret) for secret in secrets if secret]
        # Without these, a server that has vanished holds a call for many minutes.
        patience = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
        self.engine = create_engine(
            url,
            connect_args={name: own for name, own in patience.items() if name not in url.query},
            isolation_level="READ COMMITTED",
            paramstyle="format",
            pool_pre_ping=True,
        )
        event.listen(self.engine, "connect", self._configure)

    @staticmethod
    def _configure(db: Any, _: object) -> None:
        if db.execute("SHOW synchronous_commit").fetchone()[0] == "off":
            db.execute("SET synchronous_commit = on")
        db.execute(f"SET lock_timeout = '{_WAIT}s'")
        # A replica that hangs must not keep an experiment locked for good.
        db.execute("SET idle_in_transaction_session_timeout = '5min'")
        # Every query goes by a key, but tables outgrow the planner's statistics within a fold.
        for plan in ("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"):
            db.execute(f"SET {plan} = off")
        db.commit()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            yield connection

    def claim(self, connection: Connection) -> int | None:
        connection.execute(select(func.pg_advisory_xact_lock(_APPLICATION)))
        return None

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text


def database_at(location: str | os.PathLike[str] | None) -> Database:
    """The database of a path or a URL. A location that is refused is not shown in the error."""
    text = None if location is None else os.fspath(location)
    if text and re.match(r"postgres(ql)?(\+\w+)?://", text):
        return PostgreSQL(text)
    if text and re.search(r"://|^\w\w+:/|password\s*=", text):
        raise InputError(
            "The database must be a file's path, or a postgresql:// URL given as text."
        )
    return SQLite(text)

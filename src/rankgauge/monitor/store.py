"""The monitor's SQLite database: its format, transactions and named values."""

import io
import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.forks import forked
from rankgauge.base.ragged import Array

FORMAT = 1
_APPLICATION = int.from_bytes(b"rkgg")
_TABLES = (
    "state (name TEXT PRIMARY KEY, value)",
    "groups (id INTEGER PRIMARY KEY, variant TEXT, segments TEXT)",
    "journal (id INTEGER PRIMARY KEY AUTOINCREMENT, arrived REAL, upto INTEGER, lines TEXT)",
    "requests (hash INTEGER PRIMARY KEY, place INTEGER, united TEXT)",
    "users (hash INTEGER, grp INTEGER, requests REAL, ndcg REAL, reward REAL, clicked REAL,"
    " PRIMARY KEY (hash, grp)) WITHOUT ROWID",
    "periods (start INTEGER, grp INTEGER, requests REAL, ndcg REAL,"
    " PRIMARY KEY (start, grp)) WITHOUT ROWID",
    "buckets (start INTEGER, variant TEXT, moments BLOB, sums BLOB, PRIMARY KEY (start, variant))",
)


class StorageError(OSError):
    """The database could not be read or written. Nothing of the failed call was stored."""


class Store:
    """Holds all of a monitor's state, so that threads and processes that share it agree."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.name = "the monitor" if path is None else os.fspath(path)
        self._lock = threading.Lock()
        _refuse_fork()
        try:
            # SQLite keeps a nameless database in memory until it outgrows the cache.
            place = "" if path is None else Path(path).expanduser().absolute()
            self.db = sqlite3.connect(
                place, timeout=30, isolation_level=None, check_same_thread=False
            )
            with self.transaction():
                self._check_format()
            for pragma in ("journal_mode=WAL", "synchronous=FULL", "cache_size=-65536"):
                self.db.execute(f"PRAGMA {pragma}")
        except (sqlite3.Error, StorageError) as error:
            reason = error.__cause__ or error
            raise InputError(f"Cannot open {self.name}: {reason}. Give another path.") from None

    @contextmanager
    def transaction(self, *, writing: bool = True) -> Iterator[None]:
        """Commit the block's changes whole, or none of them."""
        _refuse_fork()
        with self._lock:
            try:
                self.db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                with self.db:
                    yield
            except sqlite3.DatabaseError as error:
                raise StorageError(f"Cannot use {self.name}: {error}.") from error

    def close(self) -> None:
        if not forked():  # A forked child leaves the parent's connection alone.
            with self._lock:
                self.db.close()

    def get(self, name: str, default: Any = None) -> Any:
        row = self.db.execute("SELECT value FROM state WHERE name = ?", [name]).fetchone()
        if row is None:
            return default
        return json.loads(row[0]) if isinstance(row[0], str) else unpack(row[0])

    def put(self, name: str, value: Any) -> None:
        stored = pack(value) if isinstance(value, np.ndarray) else json.dumps(value)
        self.db.execute("REPLACE INTO state VALUES (?, ?)", [name, stored])

    def _check_format(self) -> None:
        query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, "
        application, version, tables = self.db.execute(query + "pragma_user_version").fetchone()
        if not application and not tables:
            for table in _TABLES:
                self.db.execute(f"CREATE TABLE {table}")
            self.db.execute(f"PRAGMA application_id = {_APPLICATION}")
            self.db.execute(f"PRAGMA user_version = {FORMAT}")
        elif application != _APPLICATION:
            raise InputError(f"{self.name} is another program's database. Give another path.")
        elif version != FORMAT:
            raise InputError(
                f"{self.name} has format {version}, and this rankgauge reads format {FORMAT}. "
                "Open it with the version that wrote it."
            )


def _refuse_fork() -> None:
    if forked():
        raise InputError(
            "A monitor cannot run in a process that was forked after Polars was loaded. Start "
            'processes with multiprocessing\'s "spawn" method, or post to rankgauge serve.'
        )


def pack(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(blob: bytes) -> Array:
    return np.asarray(np.load(io.BytesIO(blob), allow_pickle=False))

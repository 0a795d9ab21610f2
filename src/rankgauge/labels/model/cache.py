"""Keeps every answer in an SQLite file, under a digest of all that shaped it."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.labels.model.prompt import Answer

VERSION = 1
_APPLICATION = int.from_bytes(b"rglc")
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS answers (
        grader BLOB, texts BLOB, grade REAL, problem TEXT, PRIMARY KEY (grader, texts)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS aliases (alias BLOB PRIMARY KEY, grader BLOB);
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {VERSION};
    COMMIT;
"""


class Cache:
    """The answers of one grader, which is known by its ``identity``."""

    def __init__(self, database: sqlite3.Connection, identity: Any) -> None:
        self._database, digest = database, _digest(identity)
        known = database.execute("SELECT grader FROM aliases WHERE alias = ?", [digest]).fetchone()
        self._grader = known[0] if known else digest

    def get(self, texts: tuple[str, str]) -> Answer | None:
        select = "SELECT grade, problem FROM answers WHERE grader = ? AND texts = ?"
        row = self._database.execute(select, [self._grader, _digest(texts)]).fetchone()
        return Answer(*row) if row else None

    def put(self, texts: tuple[str, str], answer: Answer) -> None:
        row = [self._grader, _digest(texts), *answer]
        self._database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", row)

    def also_known_as(self, identity: Any) -> None:
        """A function that changes its own data as it runs, say to count calls, stays the same."""
        if (alias := _digest(identity)) != self._grader:
            row = [alias, self._grader]
            self._database.execute("INSERT OR IGNORE INTO aliases VALUES (?, ?)", row)


@contextmanager
def open_cache(path: str | None, identity: Any, create: bool) -> Iterator[Cache]:
    """The cache in a file; or an empty one in memory, without a file to open or ``create``."""
    file = os.path.abspath(os.path.expanduser(path)) if path else ""
    file = file if path and (create or os.path.exists(file)) else ":memory:"
    try:
        with closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as database:
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if tables and application != _APPLICATION:
                raise sqlite3.DatabaseError("it is another kind of database")
            if tables and version != VERSION:
                raise sqlite3.DatabaseError(f"it has version {version}, and this reads {VERSION}")
            if create or not tables:  # A file that cannot be written fails before any request.
                database.executescript(_SCHEMA)
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA synchronous = NORMAL")
            yield Cache(database, identity)
    except sqlite3.Error as error:
        raise InputError(f"Cannot use {path} as the cache: {error}. Name another file.") from None


def _digest(value: Any) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()

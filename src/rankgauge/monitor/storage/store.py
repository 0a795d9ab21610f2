"""The monitor's database: its format, its transactions, and the experiments in it."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, bindparam, exc, select

from rankgauge.base.errors import InputError
from rankgauge.base.forks import forked
from rankgauge.monitor.storage import schema
from rankgauge.monitor.storage.bulk import Bulk
from rankgauge.monitor.storage.databases import database_at
from rankgauge.monitor.storage.tables import Tables
from rankgauge.monitor.storage.version1 import Version1

_LOCK = (
    select(schema.experiments)
    .where(schema.experiments.c.name == bindparam("name"))
    .with_for_update()
)


class StorageError(OSError):
    """The database could not be read or written. The call's samples should be sent again."""

    reason = ""  # the database's own words, without its name


class Transaction:
    def __init__(self, connection: Connection, bulk: Bulk, insert: Any) -> None:
        self.connection, self._bulk, self._insert = connection, bulk, insert

    def batch_counts(self) -> dict[str, int]:
        """The number of batches that each experiment has had."""
        rows = self.connection.execute(
            select(schema.experiments.c.name, schema.experiments.c.batches)
        )
        return {row.name: row.batches for row in rows}

    def lock(self, name: str) -> Tables | None:
        """An experiment's tables, which nobody else can use until this transaction ends."""
        row = self.connection.execute(_LOCK, {"name": name}).first()
        return Tables(self.connection, self._bulk, row) if row else None

    def create(self, name: str, **columns: Any) -> Tables:
        """Add an experiment and lock it. If another replica has just added it, that one stands."""
        insert = self._insert(schema.experiments).values(name=name, **columns)
        self.connection.execute(insert.on_conflict_do_nothing())
        tables = self.lock(name)
        assert tables
        return tables


class Store:
    """Holds all of a monitor's state, so that threads, processes and replicas agree.

    ``migrate`` copies a database of format 1, within the transaction that then drops its tables.
    """

    def __init__(
        self,
        location: str | os.PathLike[str] | None,
        migrate: Callable[[Version1, Transaction], None],
    ) -> None:
        _refuse_fork()
        self._database = database = database_at(location)
        self.name, self._bulk, self._closed = database.name, Bulk(database), False
        try:
            with self.transaction() as transaction:
                self.salt = self._set_up(transaction, migrate)
        except BaseException as error:
            self.close()
            if isinstance(error, StorageError):
                message = f"Cannot open {self.name}: {error.reason}. {database.advice}"
                raise InputError(message) from None
            raise

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commit the block's changes whole, or none of them."""
        _refuse_fork()
        reason = "it is closed"
        try:
            if not self._closed:
                with self._database.transaction() as connection:
                    yield Transaction(connection, self._bulk, self._database.insert)
                return
        except (exc.DBAPIError, exc.TimeoutError, sqlite3.Error) as error:
            words = str(getattr(error, "orig", error)).partition("\n")[0]
            reason = self._database.redact(words).rstrip(".")
        # Raised here, so that it does not carry the driver's error, which can hold a password.
        failure = StorageError(f"Cannot use {self.name}: {reason}.")
        failure.reason = reason
        raise failure from None

    def close(self) -> None:
        if not forked():  # A forked child leaves the parent's connections alone.
            self._closed = True
            self._database.close()

    def _set_up(
        self, transaction: Transaction, migrate: Callable[[Version1, Transaction], None]
    ) -> bytes:
        """Create or migrate the tables, and give the salt."""
        connection = transaction.connection
        found = self._database.claim(connection)
        self._check_format(found if found not in (None, 1) else schema.FORMAT)
        schema.meta.create(connection, checkfirst=True)
        meta = {row.name: row.value for row in connection.execute(select(schema.meta))}
        if not meta:
            old = Version1(connection) if found == 1 else None
            salt = old.get("salt") if old else None
            meta = {"format": str(schema.FORMAT), "salt": salt or os.urandom(16).hex()}
            schema.metadata.create_all(connection)
            connection.execute(schema.meta.insert().values(list(meta.items())))
            if old:
                migrate(old, transaction)
                old.drop()
        self._check_format(int(meta["format"]))
        return bytes.fromhex(meta["salt"])

    def _check_format(self, found: int | None) -> None:
        if found != schema.FORMAT:
            raise InputError(
                f"{self.name} has format {found}, and this rankgauge reads formats 1 and "
                f"{schema.FORMAT}. Open it with the version that wrote it."
            )


def _refuse_fork() -> None:
    if forked():
        raise InputError(
            "A monitor cannot run in a process that was forked after Polars was loaded. Start "
            'processes with multiprocessing\'s "spawn" method, or post to rankgauge serve.'
        )

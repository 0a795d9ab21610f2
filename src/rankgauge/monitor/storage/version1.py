"""Reads the tables of format 1, for the migration."""

import json
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, MetaData, select

_TABLES = ("state", "groups", "journal", "requests", "users", "periods", "buckets")


class Version1:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._metadata = connection, MetaData()
        self._metadata.reflect(connection, only=_TABLES)

    def get(self, name: str) -> Any:
        state = self._metadata.tables["state"]
        value = self._connection.scalar(select(state.c.value).where(state.c.name == name))
        return None if value is None else json.loads(value)

    def rows(self, table: str, order: str) -> Iterator[Any]:
        return iter(self._connection.execute(select(self._metadata.tables[table]).order_by(order)))

    def drop(self) -> None:
        self._metadata.drop_all(self._connection)

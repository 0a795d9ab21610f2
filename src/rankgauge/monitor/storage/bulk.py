"""Writes and looks up many rows at once.

Each statement is compiled once for a number of rows, and then goes to the driver with plain values.
That is several times quicker than a statement, or a dict of parameters, for each row.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from sqlalchemy import Connection, Table, and_, bindparam, column, literal_column, select, values

from rankgauge.monitor.storage.databases import Database

Columns = Mapping[str, Sequence[Any]]
Verb = Literal["add", "put", "find"]
_SIZES = (400, 20, 1)  # rows in a statement
_AT_ONCE = 20_000  # rows in a call to the driver


class Bulk:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sql = lru_cache(maxsize=512)(self._compile)

    def write(
        self, connection: Connection, verb: Verb, table: Table, experiment: int, rows: Columns
    ) -> int:
        """``put`` replaces rows that exist, and ``add`` skips them. Gives the number written."""
        calls = self._calls(verb, table, experiment, rows)
        return sum(connection.exec_driver_sql(sql, many).rowcount for sql, many in calls)

    def find(
        self, connection: Connection, table: Table, experiment: int, keys: Columns
    ) -> list[Any]:
        """The rows that have these values, which begin the table's key, without the experiment."""
        found: list[Any] = []
        for sql, many in self._calls("find", table, experiment, keys):
            for parameters in many:
                found += connection.exec_driver_sql(sql, parameters).fetchall()
        return found

    def _calls(
        self, verb: Verb, table: Table, experiment: int, rows: Columns
    ) -> Iterator[tuple[str, list[tuple[Any, ...]]]]:
        start, total, width = 0, len(next(iter(rows.values()))), len(rows)
        for size in _SIZES:
            while count := min(total - start, _AT_ONCE) // size * size:
                flat: list[Any] = [None] * (count * width)
                for at, own in enumerate(rows.values()):
                    flat[at::width] = own[start : start + count]
                start += count
                many = list(zip(*[iter(flat)] * (size * width), strict=True))
                yield self._sql(verb, table, experiment, tuple(rows), size), many

    def _compile(
        self, verb: Verb, table: Table, experiment: int, names: tuple[str, ...], size: int
    ) -> str:
        own: Any = literal_column(str(experiment))
        ordered = [each for each in table.c if each.name in names]
        assert names == tuple(each.name for each in ordered), "Values bind in the table's order."
        rows: list[dict[str, Any]] = [
            {each.name: bindparam(f"{each.name}_{row}", None, each.type) for each in ordered}
            for row in range(size)
        ]
        if verb == "find":
            keys = values(*(column(each.name, each.type) for each in ordered))
            wanted = keys.data([tuple(row.values()) for row in rows]).cte("wanted")
            same = and_(table.c.experiment == own, *(table.c[n] == wanted.c[n] for n in names))
            statement = select(*list(table.c)[1:]).select_from(wanted.join(table, same))
        else:
            insert = self._database.insert(table).values(
                [{"experiment": own} | row for row in rows]
            )
            changes = {c.name: insert.excluded[c.name] for c in ordered if not c.primary_key}
            statement = insert.on_conflict_do_nothing()
            if verb == "put":
                statement = insert.on_conflict_do_update(
                    index_elements=table.primary_key, set_=changes
                )
        return str(statement.compile(self._database.engine))

"""Every query on one experiment's rows. Rows are named tuples of the columns in ``schema``."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, Table, bindparam, func, select

from rankgauge.monitor.storage import schema
from rankgauge.monitor.storage.bulk import Bulk, Columns

# These run for every batch, so they are built once.
_UPDATE = schema.experiments.update().where(schema.experiments.c.id == bindparam("own"))
_APPEND = schema.journal.insert()


class Tables:
    """One experiment, locked within a transaction. ``header`` is its row of ``experiments``."""

    def __init__(self, connection: Connection, bulk: Bulk, header: Row[Any]) -> None:
        self._connection, self._bulk = connection, bulk
        self.header, self._id = header._asdict(), header.id

    def update(self, **changes: Any) -> None:
        self._connection.execute(_UPDATE, {"own": self._id, **changes})
        self.header |= changes

    def drop(self) -> None:
        """Delete the experiment and all its rows."""
        for table in schema.metadata.tables.values():
            if "experiment" in table.c:
                self._delete(table)
        experiments = schema.experiments
        self._connection.execute(experiments.delete().where(experiments.c.id == self._id))

    def state(self, name: str) -> bytes | None:
        rows = self._find(schema.state, {"name": [name]})
        return rows[0].value if rows else None

    def put_state(self, name: str, value: bytes) -> None:
        self._put(schema.state, {"name": [name], "value": [value]})

    def groups(self) -> Sequence[Any]:
        return self._all(self._select(schema.groups))

    def add_groups(self, rows: Columns) -> None:
        self._put(schema.groups, rows)

    # The journal

    def append(self, **row: Any) -> None:
        self._connection.execute(_APPEND, {"experiment": self._id, **row})

    def batches_after(self, batch: int) -> Sequence[Any]:
        query = self._select(schema.journal, "batch", "arrived", "records", "sums")
        return self._all(query.where(schema.journal.c.batch > batch).order_by("batch"))

    def batch(self, batch: int) -> Any:
        return self._find(schema.journal, {"batch": [batch]})[0]

    def drop_batches_without_details(self, after: int) -> None:
        journal = schema.journal
        self._delete(journal, journal.c.batch > after, journal.c.details.is_(None))

    def oldest_arrival(self) -> int | None:
        query = self._select(schema.journal, "arrived").order_by(schema.journal.c.batch).limit(1)
        oldest: int | None = self._connection.scalar(query)
        return oldest

    def last_batch_before(self, time: float) -> int:
        query = self._select(schema.journal).with_only_columns(func.max(schema.journal.c.batch))
        return self._connection.scalar(query.where(schema.journal.c.arrived < time)) or 0

    def forget(self, batch: int, location: int) -> None:
        """Drop the journal before ``batch``, which begins at ``location``, and its requests."""
        self._delete(schema.journal, schema.journal.c.batch < batch)
        for table in (schema.requests, schema.actions):
            self._delete(table, table.c.location < location)

    # Remembered requests, and the actions that no request of their own user has claimed

    def add_requests(self, rows: Columns) -> int:
        """Add those that are new, and give their number."""
        return self._bulk.write(self._connection, "add", schema.requests, self._id, rows)

    def put_requests(self, rows: Columns) -> None:
        self._put(schema.requests, rows)

    def requests(self, keys: Columns) -> list[Any]:
        return self._find(schema.requests, keys)

    def only_user(self, request: int) -> int | None:
        """The user who was shown this request id, unless none or several were."""
        query = self._select(schema.requests, "user").where(schema.requests.c.request == request)
        users = self._all(query.limit(2))
        return users[0].user if len(users) == 1 else None

    def actions(self, requests: Sequence[int]) -> list[Any]:
        return self._find(schema.actions, {"request": requests})

    def has_actions(self) -> bool:
        return bool(self._all(self._select(schema.actions, "user").limit(1)))

    def put_actions(self, rows: Columns) -> None:
        self._put(schema.actions, rows)

    def drop_action(self, request: int, user: int) -> None:
        actions = schema.actions
        self._delete(actions, actions.c.request == request, actions.c.user == user)

    # Sums by user

    def user_blocks(self, blocks: Sequence[int]) -> list[Any]:
        return self._find(schema.users, {"block": blocks})

    def put_user_blocks(self, rows: Columns) -> None:
        self._put(schema.users, rows)

    def drop_users(self) -> None:
        self._delete(schema.users)
        self._delete(schema.state, schema.state.c.name == "blocks")

    def busy_blocks(self, requests: int) -> list[int]:
        """Those in which a user has more requests than this."""
        query = self._select(schema.users, "block").where(schema.users.c.busiest > requests)
        return list(self._connection.scalars(query))

    # Sums by period

    def periods(self, first: int, end: int | None, *columns: str) -> Sequence[Any]:
        """The start, the variant and ``columns`` of the periods in this range, in order."""
        start = schema.periods.c.start
        query = self._select(schema.periods, "start", "variant", *columns).where(start >= first)
        query = query if end is None else query.where(start < end)
        return self._all(query.order_by("start", "variant"))

    def period(self, start: int, variant: str) -> Any:
        return next(
            iter(self._find(schema.periods, {"start": [start], "variant": [variant]})), None
        )

    def put_period(self, **row: Any) -> None:
        self._put(schema.periods, {name: [value] for name, value in row.items()})

    def trim_periods(self, buckets_from: int, periods_from: int) -> None:
        table = schema.periods
        old = (
            table.c.experiment == self._id,
            table.c.start < buckets_from,
            table.c.buckets.isnot(None),
        )
        self._connection.execute(table.update().where(*old).values(buckets=None))
        self._delete(table, table.c.start < periods_from)

    # Alerts

    def alerts(self) -> list[dict[str, Any]]:
        query = self._select(schema.alerts).order_by(
            schema.alerts.c.onset.desc(), "variant", "code"
        )
        return [row._asdict() for row in self._all(query)]

    def put_alert(self, alert: Mapping[str, Any]) -> None:
        self._put(schema.alerts, {name: [value] for name, value in alert.items()})

    def _select(self, table: Table, *names: str) -> Select[Any]:
        columns = [table.c[name] for name in names] or list(table.c)[1:]
        return select(*columns).where(table.c.experiment == self._id)

    def _all(self, query: Select[Any]) -> Sequence[Any]:
        return self._connection.execute(query).all()

    def _delete(self, table: Table, *conditions: Any) -> None:
        self._connection.execute(table.delete().where(table.c.experiment == self._id, *conditions))

    def _find(self, table: Table, keys: Columns) -> list[Any]:
        return self._bulk.find(self._connection, table, self._id, keys)

    def _put(self, table: Table, rows: Columns) -> None:
        self._bulk.write(self._connection, "put", table, self._id, rows)

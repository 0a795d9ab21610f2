"""The tables of format 2. Their names have a prefix, so that a database may hold others too."""

from typing import Any

from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, MetaData, Table, Text

FORMAT = 2
metadata = MetaData()


def _table(name: str, keys: dict[str, Any], *, narrow: bool = False, **columns: Any) -> Table:
    """A table of each experiment's rows. SQLite keeps ``narrow`` rows within their key's index."""
    key = {"experiment": Integer} | keys
    return Table(
        f"rankgauge_{name}",
        metadata,
        *(Column(name, kind, primary_key=True) for name, kind in key.items()),
        *(Column(name, kind) for name, kind in columns.items()),
        sqlite_with_rowid=not narrow,
    )


meta = Table(
    "rankgauge_meta", metadata, Column("name", Text, primary_key=True), Column("value", Text)
)
experiments = Table(
    "rankgauge_experiments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, unique=True, nullable=False),
    Column("created", BigInteger),
    Column("options", Text),
    Column("sums", Text),  # The names of the sums, in their stored order. Names are only added.
    Column("batches", BigInteger, default=0),
    Column("waiting_samples", BigInteger, default=0),
    Column("waiting_bytes", BigInteger, default=0),
    sqlite_autoincrement=True,  # Processes remember experiments by id, so none is used again.
)
state = _table("state", {"name": Text}, value=LargeBinary)
groups = _table("groups", {"id": Integer}, variant=Text, segments=Text)
journal = _table(
    "journal",
    {"batch": BigInteger},
    arrived=BigInteger,
    records=LargeBinary,
    sums=LargeBinary,
    details=Text,
)
_REQUEST = {"request": BigInteger, "user": BigInteger}
requests = _table("requests", _REQUEST, narrow=True, location=BigInteger, merged=Text)
actions = _table(
    "actions", _REQUEST, narrow=True, location=BigInteger, merged=Text, owner=BigInteger
)
# ``busiest`` is the most requests of any user in the block, and ``width`` the sums in each row.
users = _table("users", {"block": BigInteger}, busiest=BigInteger, width=Integer, rows=LargeBinary)
periods = _table(
    "periods",
    {"start": BigInteger, "variant": Text},
    moments=LargeBinary,
    regular_moments=LargeBinary,
    groups=LargeBinary,
    buckets=LargeBinary,
)
alerts = _table(
    "alerts",
    {"code": Text, "variant": Text, "onset": BigInteger},
    period=BigInteger,
    observed=Double,
    expected=Double,
    season=Text,
    state=Text,
    end=BigInteger,
)

"""Reads what users did before a test, for CUPED: an earlier log, or a table of their values."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain, islice
from numbers import Real
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.engines.interface import Backend
from rankgauge.experiments.design import BEFORE, RETURNING, Design
from rankgauge.experiments.exclusions import count_activity, limits_for
from rankgauge.experiments.opening import open_actions
from rankgauge.experiments.sums import add_up
from rankgauge.experiments.traffic import Traffic
from rankgauge.inputs.logs import Log
from rankgauge.inputs.logs.scanning import Scan, literal_names
from rankgauge.inputs.logs.schema import log_schema, usual_name
from rankgauge.inputs.logs.ubi import names_ubi
from rankgauge.inputs.logs.window import Window
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.tables.roles import chosen_columns, listing, spelled
from rankgauge.inputs.tables.schemas import Role, Schema
from rankgauge.inputs.tables.table import Table

_ROLES = {role.name: role for role in log_schema().roles}
_MOST_COLUMNS = 20
_NUMBER = r"^\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*$"


@dataclass(frozen=True)
class Earlier:
    """``values`` has a row for each user, with ``user`` and the entries of ``Design.earlier``."""

    name: str
    values: pl.DataFrame
    log: Log | None  # None for a table of users
    end: datetime | None
    findings: Sequence[Finding]

    def adjusting(self, design: Design) -> Design:
        """The design whose metrics are adjusted for these values."""
        return replace(design, earlier=tuple(self.values.columns[1:]), earlier_log=bool(self.log))


def read_earlier(
    before: Any, design: Design, backend: Backend, reading: Reading, window: Window
) -> Earlier:
    """The values of each user, from a table of users or from the ``window`` of a log."""
    if not design.users:
        raise InputError("before needs the log's users. Name their column with --column user=NAME.")
    if isinstance(before, Mapping) and all(isinstance(v, Real | None) for v in before.values()):
        before = [{"user": user, "value": value} for user, value in before.items()]
    source = backend.source(before, "before", reading)
    reading = reading.but(columns=chosen_columns(log_schema(), reading) | _aimed(reading))
    chosen = dict(reading.columns or {})
    paths = source if isinstance(source, list | tuple) and source else [source]
    is_path = all(isinstance(path, str | os.PathLike) for path in paths)
    columns = list(chosen.values())
    if not is_path or len(paths) == 1:
        schema = Schema("before", (replace(_ROLES["user"], nullable=True),))
        named = reading.but(columns={"user": chosen["user"]} if "user" in chosen else None)
        table = open_keyed(paths[0] if is_path else source, schema, named)
        columns = list(table.reader.columns)
        if not (is_path and os.path.isfile(paths[0])):  # A stream can be opened only once.
            source = table.reader
        if not _is_log(table, chosen):
            return _from_table(table, chosen.get("time"), backend)
    # The earlier log need not have every column that is named for the test's.
    present = {role: c for role, c in chosen.items() if c == "none" or spelled([c], columns)}
    reading = reading.but(columns=present | {"variant": "none"})
    return _from_log(source, columns, design, backend, reading, Traffic.is_one_part(before), window)


def _aimed(reading: Reading) -> dict[str, str]:
    """The columns that are named for ``before`` alone, as by ``before.user``."""
    given = (reading.columns or {}).items()
    return {key.removeprefix("before."): c for key, c in given if key.startswith("before.")}


def _is_log(table: Table, chosen: Mapping[str, str]) -> bool:
    """Whether it has items, requests, positions or events, and not users' totals named so."""
    named = {
        name: found[0]
        for name in ("item", "request", "position", "event")
        if (choice := chosen.get(name, name)) != "none"
        and (found := spelled([choice, *_ROLES[name].spellings], table.columns))
    }
    if not named or "user" not in table.columns or names_ubi(table.columns):
        return bool(named)
    sample = table.reader.sample(literal_names(table.reader.columns))
    if sample.is_empty() or any(column.dtype.is_nested() for column in sample):
        return True
    if item := named.get("item"):  # Counts repeat, as the request ids of distinct users do not.
        ids = "request" in named and sample[named["request"]].is_unique().all()
        if ids or "item" in chosen or not _holds_numbers(sample[item]):
            return True
    users = chain([sample[table.stored(["user"])]], islice(table.batches(["user"]), 1))
    if any(own.drop_nulls().is_duplicated().any() for own in users):
        return True
    if item:
        raise InputError(
            f"{table.name} has one row for each user, and a column {item!r}. It could be a log of "
            f"shown items, or a table of users' totals. For a log, give --column before.item={item}"
            "; for a table, --column before.item=none."
        )
    return False


def _from_log(
    source: Any,
    columns: Sequence[str],
    design: Design,
    backend: Backend,
    reading: Reading,
    one_part: bool,
    window: Window,
) -> Earlier:
    """The same totals as in the test, as far as the earlier log has their columns."""
    named = {c for metric in design.chosen for total in metric.totals for c in total.columns}
    business = sorted(c for c in named if spelled([(reading.columns or {}).get(c, c)], columns))
    experiment = design.experiment.but(cutoffs=None, split=None, primary="ndcg")
    log, grades = open_actions(source, backend, reading, experiment, business)
    _need_users(log.table)
    if "time" in log.columns:
        log.restrict(window)
    known = {*log.columns, *map(usual_name, log.actions), "request", "position"}
    metrics = tuple(m for m in design.chosen if all(known >= {*t.columns} for t in m.totals))
    own = Design(experiment.but(grades=grades), chosen=metrics, variants=False)
    with Traffic(backend, log, own, one_part).by_user(own) as (each, distinct):
        parts = each(partial(_whole_users, own.sums, distinct))
        users = pl.concat([frame for (frame,) in parts], how="vertical_relaxed")
    # One robot's totals would decide the slope, so it counts as new.
    most = limits_for(count_activity(users), experiment.max_requests).requests
    users = users.filter(pl.col("requests") <= most)

    row = dict(zip(own.entries, own.vectors(users), strict=True))
    entries = {BEFORE + name: row[name] for metric in own.metrics for name in own.fraction(metric)}
    values = users.select("user", pl.lit(1.0).alias(RETURNING)).with_columns(**entries)
    notes = [Finding(f"before_{note.code}", f"In {log.name}: {note}") for note in log.findings]
    end = _last_time(log.scan, log.table)
    return Earlier(log.name, values, log, end and min(end, window.until or end), notes)


def _whole_users(columns: list[str], distinct: bool, sums: pl.DataFrame) -> list[pl.DataFrame]:
    return [sums if distinct else add_up(sums, ["user", "variant"], columns)]


def _from_table(table: Table, time: str | None, backend: Backend) -> Earlier:
    """Every number column, less its mean, so that a blank or a new user counts as average."""
    _need_users(table)
    spellings = (*filter(None, [time]), *_ROLES["time"].spellings)
    table = table.with_roles(replace(_ROLES["time"], spellings=spellings, nullable=True))
    spare = [name for name in table.columns if name not in ("user", "variant", "time")]
    sample = table.reader.sample(spare) if spare else pl.DataFrame()
    if spare and sample.is_empty():
        raise InputError(f"{table.name} has no rows.")
    numbers = [name for name in spare if _holds_numbers(sample[name])]
    if not 0 < len(numbers) <= _MOST_COLUMNS:
        raise InputError(
            f"{table.name} has {len(numbers)} number columns. Give a table of users with 1 to "
            f"{_MOST_COLUMNS}, or an earlier log with an item column. {listing(table.reader)}"
        )
    typed = table.with_roles(*(Role(name, "number", nullable=True) for name in numbers))
    rows = typed.collect(["user", *numbers])
    entries = {name: f"{BEFORE}column:{name}" for name in numbers}
    value = pl.col(entries.values())
    values = (
        rows.rename(entries)
        .drop_nulls("user")
        .with_columns(value.cast(pl.Float64).fill_nan(None))
        .group_by("user", maintain_order=True)
        .agg(pl.when(value.count() > 0).then(value.sum()))
        .select("user", pl.lit(1.0).alias(RETURNING), (value - value.mean()).fill_null(0))
    )
    message = f"Every metric is adjusted for these columns of {table.name}: {', '.join(numbers)}."
    notes = [Finding("before_columns", message), *typed.findings]
    return Earlier(table.name, values, None, _last_time(backend.scan, table), notes)


def _holds_numbers(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return 2 * column.str.contains(_NUMBER).sum() > column.count()
    return column.dtype.is_numeric() or column.dtype == pl.Boolean


def _need_users(table: Table) -> None:
    if "user" not in table.columns:
        raise InputError(
            f"{table.name} has no user column. {listing(table.reader)} Name it as the log does."
        )


def _last_time(scan: Scan, table: Table) -> datetime | None:
    """The last time that the rows cover. A date without a time of day covers its whole day."""
    first, last = time_span(scan, table)
    if first and last and first.time() == last.time() == datetime.min.time():
        return datetime.combine(last, datetime.max.time(), last.tzinfo)
    return last


def time_span(scan: Scan, table: Table) -> tuple[datetime | None, datetime | None]:
    """The first and last time. A row with a blank variant is outside the test."""
    if "time" not in table.columns:
        return None, None
    columns: list[str] = [name for name in ("time", "variant") if name in table.columns]
    ends = [end for own in scan(table, columns, partial(_ends, columns)) for end in own if end]
    return min(ends, default=None), max(ends, default=None)


def _ends(columns: list[str], table: Table) -> list[Any]:
    times = (batch.drop_nulls()["time"] for batch in table.batches(columns))
    return [end for own in times for end in (own.min(), own.max())]

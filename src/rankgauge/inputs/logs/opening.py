"""Opens a log from whichever source holds it."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.files import read_file
from rankgauge.inputs.files.stored import File, parquet_parts
from rankgauge.inputs.logs import ubi
from rankgauge.inputs.logs.log import Log
from rankgauge.inputs.logs.schema import STANDARD_ACTIONS, Action, log_schema, usual_name
from rankgauge.inputs.options import Reading
from rankgauge.inputs.schemas import Role, Schema
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.table import Table, open_table


def count_events(table: Table) -> Counter[str]:
    counts: Counter[str] = Counter()
    for batch in table.batches(["event"]):
        counts.update(dict(batch["event"].drop_nulls().value_counts().iter_rows()))
    return counts


def open_log(
    source: Any,
    reading: Reading = Reading(),  # noqa: B008
    *,
    actions: Iterable[str] | None = None,
    extra: Sequence[Role] = (),
    count: Callable[[Table], Counter[str]] = count_events,
) -> Log:
    """Open a log with one row per shown item or per event, or OpenSearch UBI files.

    ``actions`` names flag columns, events or thresholds such as ``dwell>=30``; click, cart and
    purchase are the default, and may be absent. ``extra`` types further columns. A number
    that it requires, such as revenue, is an amount: its total survives the cleaning.
    """
    wanted = [Action.parse(name) for name in actions or STANDARD_ACTIONS]
    schema = log_schema(wanted, extra)
    table, notes = _open(source, schema, reading)
    events = _events(table, wanted, count)
    if events:  # One event may leave blank what another of its request states.
        table = table.with_roles(*(replace(role, nullable=True) for role in schema.roles))
    amounts = [role.name for role in extra if role.kind == "number" and role.required]
    return Log(table, schema, wanted, events, notes, amounts)


def _open(source: Any, schema: Schema, reading: Reading) -> tuple[Table, list[Finding]]:
    """Only UBI's queries and events may come as several files."""
    paths = list(source) if isinstance(source, list | tuple) and source else [source]
    named = all(isinstance(path, str | os.PathLike) for path in paths)
    if not named or parquet_parts(os.fspath(paths[0])):
        return open_keyed(paths[0] if named and len(paths) == 1 else source, schema, reading), []
    files = [File(os.fspath(path), reading.encoding_of(schema.name)) for path in paths]
    name = ", ".join(file.name for file in files)
    if any(ubi.holds_ubi(file, reading) for file in files):
        rows, notes = ubi.read(files, reading)
        return open_table(rows, schema, reading, name=name), notes
    if len(files) > 1:
        raise InputError(
            "A log is one file or table, or the JSON files of UBI queries and events. "
            f"No UBI record was found in: {name}."
        )
    return open_table(read_file(files[0], schema, reading), schema, reading), []


def _events(
    table: Table, wanted: Sequence[Action], count: Callable[[Table], Counter[str]]
) -> dict[str, int]:
    """How often each event occurs; nothing if the log has a column for each action instead."""
    if "event" not in table.columns:
        return {}
    counts = count(table)
    flags = {*STANDARD_ACTIONS, *(action.source for action in wanted if action.least is None)}
    wide = flags.intersection(table.columns) and flags.isdisjoint(map(usual_name, counts))
    return {} if wide else counts

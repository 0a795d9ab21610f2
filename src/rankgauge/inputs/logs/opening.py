"""Opens a log from whichever source holds it."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.files import format_of, open_file, read_file
from rankgauge.inputs.files.stored import File, parquet_parts
from rankgauge.inputs.logs import ubi
from rankgauge.inputs.logs.events import Events
from rankgauge.inputs.logs.log import Log
from rankgauge.inputs.logs.rankings import Rankings, holds_rankings
from rankgauge.inputs.logs.scanning import Scan, scan_here
from rankgauge.inputs.logs.schema import REVENUE, STANDARD_ACTIONS, Action, log_schema, usual_name
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.tables.joined import Joined
from rankgauge.inputs.tables.roles import chosen_columns, spelled
from rankgauge.inputs.tables.schemas import Role, Schema
from rankgauge.inputs.tables.table import Table, open_table


def open_log(
    source: Any,
    reading: Reading = Reading(),  # noqa: B008
    *,
    actions: Iterable[str] | None = None,
    extra: Sequence[Role] = (),
    scan: Scan = scan_here,
) -> Log:
    """Open a log with one row per shown item or per event, or OpenSearch UBI files.

    ``actions`` names flag columns, events or thresholds such as ``dwell>=30``; click, cart and
    purchase are the default, and may be absent. ``extra`` types further columns. A number
    that it requires, such as revenue, is an amount: its total survives the cleaning.
    So is ``REVENUE``.
    """
    wanted = [Action.parse(name) for name in actions or STANDARD_ACTIONS]
    # A column such as ``purchases`` may be both an amount and an action, so it is typed last.
    sources, plain = {action.source for action in wanted}, log_schema(wanted)
    names = [name for role in plain.roles if role.name in sources for name in role.spellings]
    names += [name for role, name in chosen_columns(plain, reading).items() if role in sources]
    shared = [role for role in extra if role.name not in sources and spelled(names, [role.name])]
    schema = log_schema(wanted, [role for role in extra if role not in shared])
    table, notes = _open(source, schema, reading)
    table, schema = table.with_roles(*shared), log_schema(wanted, extra)
    amounts = [role.name for role in extra if role.kind == "number" and role.required]
    amounts += [REVENUE.name] * (REVENUE in extra and REVENUE.name in table.columns)
    amounts = [name for name in amounts if name not in ("request", "user", "item", "position")]
    events = _events(table, wanted, amounts, scan)
    return Log(table, schema, wanted, events, notes, amounts, chosen_columns(schema, reading), scan)


def _open(source: Any, schema: Schema, reading: Reading) -> tuple[Table, list[Finding]]:
    """One table, several files with the same columns, or the files of UBI or Metarank."""
    given = list(source) if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(path, str | os.PathLike) for path in given):
        return open_keyed(source, schema, reading), []
    paths = [os.fspath(path) for path in given]
    if len({os.path.realpath(os.path.expanduser(path)) for path in paths}) < len(paths):
        raise InputError("A file was given twice, and its rows would count twice. Give it once.")
    name, encoding = ", ".join(paths), reading.encoding_of(schema.name)
    files = {path: File(path, encoding) for path in paths if not parquet_parts(path)}
    all_json = len(files) == len(paths)
    all_json &= all(format_of(file, reading) in ("json", "jsonl") for file in files.values())
    if not (all_json and any(ubi.holds_ubi(file, reading) for file in files.values())):
        readers = [
            read_file(files[path], schema, reading)
            if path in files
            else open_file(path, schema, reading)
            for path in paths
        ]
        if not (all_json and any(ubi.names_ubi(reader.columns) for reader in readers)):
            reader = Joined(name, readers) if readers[1:] else readers[0]
            if holds_rankings(reader):
                reader = Rankings(reader)
            elif isinstance(reader, Joined):
                reader.refuse_unlike()
            return open_table(reader, schema, reading), []
    rows, notes = ubi.read([*files.values()], reading)
    return open_table(rows, schema, reading, name=", ".join(f.name for f in files.values())), notes


def _events(table: Table, wanted: Sequence[Action], amounts: Sequence[str], scan: Scan) -> Events:
    """The log's events; none if the log has a column for each action instead."""
    if "event" not in table.columns:
        return Events()
    events = Events.of(scan, table, [name for name in amounts if name != "event"])
    flags = {*STANDARD_ACTIONS, *(action.source for action in wanted if action.least is None)}
    wide = flags.intersection(table.columns) and flags.isdisjoint(map(usual_name, events.counts))
    return Events() if wide else events

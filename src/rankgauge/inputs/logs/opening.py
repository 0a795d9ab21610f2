"""Opens a log from whichever source holds it."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.files import format_of, read_file
from rankgauge.inputs.files.stored import File, parquet_parts
from rankgauge.inputs.logs import ubi
from rankgauge.inputs.logs.log import Log
from rankgauge.inputs.logs.scanning import Scan, scan_here
from rankgauge.inputs.logs.schema import STANDARD_ACTIONS, Action, log_schema, usual_name
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed
from rankgauge.inputs.tables.roles import chosen_columns, spelled
from rankgauge.inputs.tables.schemas import Role, Schema
from rankgauge.inputs.tables.table import Table, open_table


def _count_events(table: Table) -> Counter[str]:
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
    scan: Scan = scan_here,
) -> Log:
    """Open a log with one row per shown item or per event, or OpenSearch UBI files.

    ``actions`` names flag columns, events or thresholds such as ``dwell>=30``; click, cart and
    purchase are the default, and may be absent. ``extra`` types further columns. A number
    that it requires, such as revenue, is an amount: its total survives the cleaning.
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
    events = _events(table, wanted, scan)
    amounts = [role.name for role in extra if role.kind == "number" and role.required]
    amounts = [name for name in amounts if name not in ("request", "user", "item", "position")]
    return Log(table, schema, wanted, events, notes, amounts, chosen_columns(schema, reading), scan)


def _open(source: Any, schema: Schema, reading: Reading) -> tuple[Table, list[Finding]]:
    """Only UBI's queries and events may come as several files."""
    paths = list(source) if isinstance(source, list | tuple) and source else [source]
    named = all(isinstance(path, str | os.PathLike) for path in paths)
    if not named or parquet_parts(os.fspath(paths[0])):
        return open_keyed(paths[0] if named and len(paths) == 1 else source, schema, reading), []
    files = [File(os.fspath(path), reading.encoding_of(schema.name)) for path in paths]
    name = ", ".join(file.name for file in files)
    if not any(ubi.holds_ubi(file, reading) for file in files):
        readers = [read_file(file, schema, reading) for file in files]
        in_json = all(format_of(file, reading) in ("json", "jsonl") for file in files)
        if not (in_json and any(ubi.names_ubi(reader.columns) for reader in readers)):
            if len(files) > 1:
                raise InputError(
                    "A log is one file or table, or the JSON files of UBI queries and events. "
                    f"No UBI record was found in: {name}."
                )
            return open_table(readers[0], schema, reading), []
    rows, notes = ubi.read(files, reading)
    return open_table(rows, schema, reading, name=name), notes


def _events(table: Table, wanted: Sequence[Action], scan: Scan) -> dict[str, int]:
    """How often each event occurs; nothing if the log has a column for each action instead."""
    if "event" not in table.columns:
        return {}
    counts = sum(scan(table, ["event"], _count_events), Counter[str]())
    flags = {*STANDARD_ACTIONS, *(action.source for action in wanted if action.least is None)}
    wide = flags.intersection(table.columns) and flags.isdisjoint(map(usual_name, counts))
    return {} if wide else counts

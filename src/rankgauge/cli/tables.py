"""Delivers a result that is a table for the next step: to a file, into a pipe, or as a preview."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rankgauge.base.display import printable
from rankgauge.cli import flags

if TYPE_CHECKING:
    from rankgauge.base.table_results import TableResult


def output_help(noun: str) -> str:
    return (
        f"write the {noun} as .csv, .tsv, .xlsx or .parquet (default: CSV into a pipe or a "
        "redirection, and the first rows on a terminal)"
    )


def deliver_table(result: "TableResult", path: str | None, output: flags.Output, noun: str) -> None:
    """``noun`` says what the table is, such as a run."""
    from rankgauge.inputs.tables.writing import write_table

    if not (path or output.style or sys.stdout.isatty()):
        _stream(result)
        return
    if path:
        write_table(result.stored(), path)
    output.deliver(result)
    if path or not output.style:
        print(f"Wrote {path}." if path else f"Save them all with -o {noun}.csv.", file=sys.stderr)


def _stream(result: "TableResult") -> None:
    """The same bytes that ``-o table.csv`` writes, and the findings on standard error."""
    from tempfile import TemporaryDirectory

    from rankgauge.inputs.tables.writing import write_table

    for line in (f"{result.summary()}.", *map(str, result.findings)):
        print(printable(line), file=sys.stderr)
    with TemporaryDirectory() as folder:
        write_table(result.stored(), path := Path(folder, "table.csv"))
        with path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.flush()

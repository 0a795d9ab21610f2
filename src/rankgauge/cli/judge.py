"""``rankgauge judge``."""

import argparse
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rankgauge.base.display import printable
from rankgauge.cli import flags
from rankgauge.inputs.options import Reading
from rankgauge.labels.behaviour.options import Judging

if TYPE_CHECKING:
    from rankgauge.labels.behaviour.judge import Grades

EXAMPLE = "rankgauge judge rankgauge-demo/log.csv --grades click=1,purchase=3 -o judged.csv"
COMMON = "-o --grades --labels --min-impressions --since --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", nargs="+", help="a behaviour log, or UBI files")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="write the truth as .csv, .tsv or .parquet (default: CSV into a pipe or a "
        "redirection, and the first rows on a terminal)",
    )
    parser.add_argument("--labels", metavar="FILE", help="a truth to blend with the behaviour")
    flags.add_styles(parser)
    flags.add_settings(parser, Judging, "grading")
    flags.add_settings(parser, Reading, "reading")


def run(options: dict[str, Any], output: flags.Output) -> None:
    from rankgauge.inputs.tables.writing import write_table
    from rankgauge.labels.behaviour.judge import judge

    logs, path = options.pop("log"), options.pop("output", None)
    result = judge(logs, **options)
    if not (path or output.style or sys.stdout.isatty()):
        _stream(result)
        return
    if path:
        write_table(result.table, path)
    output.deliver(result)
    if path or not output.style:
        print(f"Wrote {path}." if path else "Save them all with -o truth.csv.", file=sys.stderr)


def _stream(result: "Grades") -> None:
    """The same bytes that ``-o truth.csv`` writes, and the findings on standard error."""
    from tempfile import TemporaryDirectory

    from rankgauge.inputs.tables.writing import write_table

    for line in (f"{result.summary()}.", *map(str, result.findings)):
        print(printable(line), file=sys.stderr)
    with TemporaryDirectory() as folder:
        write_table(result.table, path := Path(folder, "truth.csv"))
        with path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.flush()

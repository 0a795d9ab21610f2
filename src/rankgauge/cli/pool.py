"""``rankgauge pool``."""

import argparse
import sys
from dataclasses import replace
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.cli import flags
from rankgauge.cli.tables import deliver_table
from rankgauge.inputs.options import TruthReading
from rankgauge.labels.pool.options import Pooling

EXAMPLE = "rankgauge pool truth.csv old.csv new.csv --budget 200 --items items.csv -o round1.xlsx"
COMMON = "-o --html -k --budget --sample --queries --items --scale --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "truth",
        metavar="TRUTH",
        nargs="?",
        help="the judgments so far: a file, several joined by commas, or the word none",
    )
    parser.add_argument("runs", metavar="RUN", nargs="+", help="the runs to pool")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write a sheet to grade: .xlsx, .csv, .tsv, .parquet"
    )
    parser.add_argument("--html", metavar="FILE", help="write a self-contained page for grading")
    flags.add_styles(parser)
    flags.add_settings(parser, Pooling, "pooling")
    flags.add_settings(parser, TruthReading, "reading files")


def run(options: dict[str, Any], output: flags.Output) -> None:
    from rankgauge.inputs.tables.roles import ORDER
    from rankgauge.labels.pool.pool import NO_TRUTH, pool

    truth, path = options.pop("truth", "none"), options.pop("output", None)
    try:
        result = pool(None if truth.lower() == "none" else truth, **options)
    except InputError as error:
        raise InputError(str(error).replace(ORDER, f"{ORDER} {NO_TRUTH}")) from None
    if not (path or output.html):
        shown = result if output.style else replace(result, table=result.sheet())
        deliver_table(shown, None, output, "pool")
        return
    if path:
        result.save(path)
    output.deliver(result)
    print(f"Wrote {' and '.join(filter(None, [path, output.html]))}.", file=sys.stderr)

"""``rankgauge pool``."""

import argparse
import sys
from typing import Any

from rankgauge.cli import flags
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
    from rankgauge.labels.pool.pool import pool

    truth, path = options.pop("truth", "none"), options.pop("output", None)
    result = pool(None if truth.lower() == "none" else truth, **options)
    if path:
        result.save(path)
    output.deliver(result)
    if written := " and ".join(filter(None, [path, output.html])):
        print(f"Wrote {written}.", file=sys.stderr)
    elif len(result) and not output.style:
        print("Grade them in a sheet (-o pool.xlsx) or a page (--html pool.html).", file=sys.stderr)

"""``rankgauge agreement``."""

import argparse
import sys
from typing import Any

import rankgauge as rg
from rankgauge.cli import flags
from rankgauge.inputs.options import TruthReading
from rankgauge.labels.agreement.options import Agreeing

EXAMPLE = "rankgauge agreement people.csv model.csv --runs old.csv new.csv"
COMMON = "--runs -m --scale --raters --merge -o --queries --items --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "labels",
        metavar="TRUTH",
        nargs="+",
        help="a truth for each rater, or one table with a rater column or a column for each rater",
    )
    parser.add_argument("--runs", metavar="RUN", nargs="+", help="runs to order by each rater")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the merged truth")
    flags.add_styles(parser)
    flags.add_settings(parser, Agreeing, "agreement")
    flags.add_settings(parser, TruthReading, "reading")


def run(options: dict[str, Any], output: flags.Output) -> None:
    from rankgauge.inputs.tables.writing import write_table

    labels, path = options.pop("labels"), options.pop("output", None)
    result = rg.agreement(labels if labels[1:] else labels[0], **options)
    if path:
        write_table(result.table, path)
        print(f"Wrote {path}.", file=sys.stderr)
    output.deliver(result)

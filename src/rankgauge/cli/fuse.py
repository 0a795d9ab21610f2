"""``rankgauge fuse``."""

import argparse
from typing import Any

import rankgauge as rg
from rankgauge.cli import diff, flags
from rankgauge.cli.tables import deliver_table, output_help
from rankgauge.runs.options import Fusing

EXAMPLE = "rankgauge fuse bm25.txt dense.txt --method sum --weights 0.3,0.7 -o hybrid.csv"
COMMON = "-o --method --weights --depth --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="two or more runs")
    parser.add_argument("-o", "--output", metavar="FILE", help=output_help("run"))
    flags.add_styles(parser)
    flags.add_settings(parser, Fusing, "fusion")
    diff.add_run_settings(parser)


def run(options: dict[str, Any], output: flags.Output) -> None:
    path = options.pop("output", None)
    deliver_table(rg.fuse(**options), path, output, "run")

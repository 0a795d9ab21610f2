"""``rankgauge judge``."""

import argparse
from typing import Any

import rankgauge as rg
from rankgauge.cli import flags
from rankgauge.cli.tables import deliver_table, output_help
from rankgauge.inputs.options import Reading
from rankgauge.labels.behaviour.options import Judging

EXAMPLE = "rankgauge judge rankgauge-demo/log.csv --grades click=1,purchase=3 -o judged.csv"
COMMON = "-o --grades --labels --min-impressions --since --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", nargs="+", help="a behaviour log, or UBI files")
    parser.add_argument("-o", "--output", metavar="FILE", help=output_help("truth"))
    parser.add_argument("--labels", metavar="FILE", help="a truth to blend with the behaviour")
    flags.add_styles(parser)
    flags.add_settings(parser, Judging, "grading")
    flags.add_settings(parser, Reading, "reading")


def run(options: dict[str, Any], output: flags.Output) -> None:
    logs, path = options.pop("log"), options.pop("output", None)
    deliver_table(rg.judge(logs, **options), path, output, "truth")

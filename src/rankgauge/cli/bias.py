"""``rankgauge bias``."""

import argparse
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.results import Result
from rankgauge.cli import flags
from rankgauge.clicks.options import Bias, Replay
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading

EXAMPLE = "rankgauge bias rankgauge-demo/log.csv --run rankgauge-demo/new.csv --html bias.html"
COMMON = "--run -k --model --depth --column --html --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", nargs="+", help="a click log, or UBI files")
    parser.add_argument(
        "--run", metavar="FILE", help="also estimate this ranker's DCG from the log"
    )
    parser.add_argument("--html", metavar="FILE", help="write a report with the curve's plot")
    flags.add_styles(parser)
    flags.add_settings(parser, Bias, "click model")
    flags.add_settings(parser, Replay, "with --run")
    flags.add_settings(parser, Reading, "reading", NOT_FOR_LOGS)


def run(options: dict[str, Any], output: flags.Output) -> Result:
    import rankgauge as rg

    log, ranker = options.pop("log"), options.pop("run", None)
    if ranker is None and (given := [name for name in Replay.names() if name in options]):
        raise InputError(f"--{given[0]} applies to a new ranker. Give one with --run FILE.")
    return rg.ips_dcg(log, ranker, **options) if ranker else rg.position_bias(log, **options)

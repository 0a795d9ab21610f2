"""``rankgauge abtest``: analyses an A/B test or an interleaving test from its log."""

import argparse
from typing import Any

from rankgauge.base.results import Result
from rankgauge.cli import flags
from rankgauge.engines.options import Engine
from rankgauge.experiments.options import Analysis, Experiment
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading

EXAMPLE = "rankgauge abtest rankgauge-demo/log.csv --control a --by device --business revenue"
COMMON = "--control --split -m --horizon --by --business --primary --before --column --html --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "log",
        metavar="LOG",
        nargs="+",
        help="shown items and actions, by user and by variant or team; or UBI files",
    )
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained report")
    flags.add_settings(parser, Experiment, "experiment")
    flags.add_settings(parser, Analysis, "analysis")
    flags.add_settings(parser, Reading, "reading", NOT_FOR_LOGS)
    flags.add_settings(parser, Engine, "Spark")
    flags.add_styles(parser)


def run(options: dict[str, Any], output: flags.Output) -> Result:
    from rankgauge.experiments.abtest import abtest
    from rankgauge.experiments.opening import NoVariants
    from rankgauge.experiments.sizing import plan_from

    logs = options.pop("log")
    log = logs[0] if len(logs) == 1 else logs
    try:
        return abtest(log, **options)
    except NoVariants:
        if not (effect := Analysis.pick(options).detect):
            raise
    return plan_from(log, effect, options)

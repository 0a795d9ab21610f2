"""``rankgauge reconcile``."""

import argparse
from typing import Any

from rankgauge.base.results import Result
from rankgauge.cli import evaluate, flags
from rankgauge.inputs.options import TruthReading
from rankgauge.scoring.options import Options

EXAMPLE = "rankgauge reconcile qrels.txt run.txt -m ndcg@10 --value 0.4123"
COMMON = "-m --value --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    evaluate.add_inputs(parser)
    evaluate.add_metrics(parser)
    parser.add_argument("--value", help="a number from another tool: find what gives it")
    flags.add_styles(parser)
    flags.add_settings(parser, Options, "settings that override every convention", ["convention"])
    flags.add_settings(parser, TruthReading, "reading files")


def run(options: dict[str, Any], output: flags.Output) -> Result:
    from rankgauge.evaluation.reconcile import reconcile

    return reconcile(**options)

"""``rankgauge explain``."""

import argparse
from typing import Any

from rankgauge.base.results import Result
from rankgauge.cli import evaluate, flags
from rankgauge.evaluation.business.options import Business
from rankgauge.inputs.options import Reading
from rankgauge.scoring.options import Options

EXAMPLE = 'rankgauge explain truth.csv run.csv --query "running shoes" -k 5'
COMMON = "--query -k --gain --convention --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    evaluate.add_inputs(parser)
    parser.add_argument("--query", required=True, help="the query to lay out")
    parser.add_argument("-k", "--k", help="the cutoff, or all (default: 10)")
    flags.add_styles(parser)
    flags.add_settings(parser, Options, "metric definition")
    flags.add_settings(parser, Business, "business goals")
    flags.add_settings(parser, Reading, "reading files")


def run(options: dict[str, Any], output: flags.Output) -> Result:
    from rankgauge.evaluation.explain import explain

    k = options.pop("k", 10)
    return explain(ranking=options.pop("run"), k=None if k == "all" else k, **options)

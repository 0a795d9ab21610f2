"""``rankgauge explain``."""

import argparse
from pathlib import Path
from typing import Any

from rankgauge.base.results import Result
from rankgauge.cli import flags
from rankgauge.evaluation.business.options import Business
from rankgauge.inputs.options import TruthReading
from rankgauge.scoring.options import Options

EXAMPLE = 'rankgauge explain truth.csv old.csv new.csv --query "running shoes" -k 5'
COMMON = "--query -k --queries --items --gain --convention --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", metavar="TRUTH", help="judgments: query, item, grade")
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run, or several side by side")
    parser.add_argument("--query", required=True, help="the query to lay out")
    parser.add_argument("-k", "--k", help="the cutoff, or all (default: 10)")
    parser.add_argument("--queries", metavar="FILE", help="table of query and text")
    flags.add_styles(parser)
    flags.add_settings(parser, Options, "metric definition")
    flags.add_settings(parser, Business, "business goals")
    flags.add_settings(parser, TruthReading, "reading files")


def run(options: dict[str, Any], output: flags.Output) -> Result:
    from rankgauge.evaluation.explain import explain

    k, paths = options.pop("k", 10), options.pop("runs")
    ranking = [*map(Path, paths)] if len(paths) > 1 else paths[0]
    return explain(ranking=ranking, k=None if k == "all" else k, **options)

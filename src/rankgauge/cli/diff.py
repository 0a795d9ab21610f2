"""``rankgauge diff``."""

import argparse
from typing import Any

import rankgauge as rg
from rankgauge.base.results import Result
from rankgauge.cli import evaluate, flags
from rankgauge.engines.options import Execution
from rankgauge.inputs.options import Reading
from rankgauge.runs.options import NOT_FOR_RUNS, Diffing, Opening

EXAMPLE = "rankgauge diff old.csv new.csv --queries queries.csv --html diff.html"
COMMON = "--persistence -k --queries --items --column --per-query --html --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_a", metavar="RUN_A", help="rankings: query, item, and score or rank")
    parser.add_argument("run_b", metavar="RUN_B", help="the run to set beside it")
    parser.add_argument("--per-query", metavar="FILE", help="write each query's overlap")
    parser.add_argument("--html", metavar="FILE", help="write a self-contained report")
    flags.add_styles(parser)
    flags.add_settings(parser, Diffing, "overlap")
    add_run_settings(parser)


def add_run_settings(parser: argparse.ArgumentParser) -> None:
    flags.add_settings(parser, Opening, "runs")
    flags.add_settings(parser, Reading, "reading files", NOT_FOR_RUNS)
    flags.add_settings(parser, Execution, "execution")


def run(options: dict[str, Any], output: flags.Output) -> Result:
    save = evaluate.per_query_writer(options.pop("per_query", None), options)
    save(result := rg.diff(**options))
    return result

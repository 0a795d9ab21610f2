"""``rankgauge compare``."""

import argparse
from typing import Any

import rankgauge as rg
from rankgauge.base.results import Result
from rankgauge.cli import evaluate, flags
from rankgauge.engines.options import Engine
from rankgauge.evaluation.comparing.options import Comparing
from rankgauge.evaluation.options import Correcting

EXAMPLE = "rankgauge compare truth.csv old.csv new.csv --margin 0.01 --html report.html"
COMMON = "-m --margin --all-pairs --test --by --queries --column --per-query --html --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", metavar="TRUTH", help="judgments: query, item, grade")
    parser.add_argument("baseline", metavar="BASELINE", help="the run to compare against")
    parser.add_argument("runs", metavar="RUN", nargs="+", help="the runs to test")
    evaluate.add_metrics(parser)
    parser.add_argument("--per-query", metavar="FILE", help="write each query's differences")
    parser.add_argument("--html", metavar="FILE", help="write a self-contained report")
    flags.add_styles(parser)
    flags.add_settings(parser, Comparing, "test and gate")
    flags.add_settings(parser, Correcting, "grades from a model")
    evaluate.add_evaluator_settings(parser)
    flags.add_settings(parser, Engine, "Spark")


def run(options: dict[str, Any], output: flags.Output) -> Result:
    save = evaluate.per_query_writer(options.pop("per_query", None), options, html=output.html)
    result = rg.compare(runs=[options.pop("baseline"), *options.pop("runs")], **options)
    save(result)
    return result

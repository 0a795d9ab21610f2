"""``rankgauge tune``."""

import argparse
import sys
from typing import Any

import rankgauge as rg
from rankgauge.base.errors import InputError
from rankgauge.base.saving import table_format
from rankgauge.cli import evaluate, flags
from rankgauge.engines.options import Execution
from rankgauge.inputs.options import TruthReading
from rankgauge.runs.options import Tuning
from rankgauge.scoring.options import Options

EXAMPLE = "rankgauge tune truth.csv bm25.txt dense.txt -o hybrid.csv --html tuning.html"
COMMON = "-m -o --method --queries --folds --trials --column --per-query --html --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("truth", metavar="TRUTH", help="judgments: query, item, grade")
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="two or more runs to fuse, or one engine's .toml"
    )
    parser.add_argument("-m", "--metric", help="the one metric to improve (default: ndcg@10)")
    parser.add_argument(
        "-o",
        "--output",
        "--best",
        dest="best",
        metavar="FILE",
        help="write the best setting's run (.csv, .tsv, .parquet), or its engine (.toml)",
    )
    parser.add_argument("--per-query", metavar="FILE", help="write each query's held-out values")
    parser.add_argument("--html", metavar="FILE", help="write a self-contained report")
    flags.add_styles(parser)
    flags.add_settings(parser, Tuning, "search")
    flags.add_settings(parser, Options, "metric definition")
    flags.add_settings(parser, TruthReading, "reading files")
    flags.add_settings(parser, Execution, "execution")


def run(options: dict[str, Any], output: flags.Output) -> None:
    path, runs = options.pop("best", None), options["runs"]
    if len(runs) == 1 and not runs[0].lower().endswith(".toml"):
        raise InputError("Give two or more runs to fuse, or one engine's .toml file.")
    if path and not (len(runs) == 1 and path.lower().endswith(".toml")):
        table_format(path)
    save = evaluate.per_query_writer(options.pop("per_query", None), options)
    save(result := rg.tune(**options))
    if path:
        result.write(path)
    output.deliver(result)
    if path:
        unproven = ", though it has shown no gain" * (result.verdict != "better")
        searched = result.engine and not path.lower().endswith(".toml")
        cut = f" (its top {result.method['search']['k']:,}; see --depth)" if searched else ""
        print(f"Wrote the best setting to {path}{cut}{unproven}.", file=sys.stderr)

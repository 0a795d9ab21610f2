"""``rankgauge evaluate``, and the flags that it shares with the other offline commands."""

import argparse
from collections.abc import Callable
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.results import Result
from rankgauge.cli import flags
from rankgauge.engines.options import Engine, Execution, refuse_on_spark
from rankgauge.evaluation.business.options import Business
from rankgauge.evaluation.options import Auditing, Correcting, Grouping, Recommending
from rankgauge.inputs.options import TruthReading
from rankgauge.scoring.metrics import DEFINITIONS
from rankgauge.scoring.options import Options

EXAMPLE = "rankgauge evaluate qrels.txt run.txt -m ndcg@10 -m map --convention trec_eval"
COMMON = "-m --convention --gain --by --queries --column --per-query --audit --html --json"


def configure(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, optional_truth=True)
    add_metrics(parser)
    parser.add_argument(
        "--per-query", metavar="FILE", help="write each query's values (CSV, Parquet)"
    )
    parser.add_argument("--export-unjudged", metavar="FILE", help="write the unjudged top-k items")
    parser.add_argument("--html", metavar="FILE", help="write a self-contained report")
    flags.add_styles(parser)
    flags.add_settings(parser, Auditing, "audit")
    flags.add_settings(parser, Correcting, "grades from a model")
    add_evaluator_settings(parser)
    flags.add_settings(parser, Engine, "Spark")


def add_inputs(parser: argparse.ArgumentParser, optional_truth: bool = False) -> None:
    truth = "judgments: query, item, grade" + "; optional if RUN has grades" * optional_truth
    parser.add_argument(
        "truth",
        metavar="[TRUTH]" if optional_truth else "TRUTH",
        nargs="?" if optional_truth else None,
        help=truth,
    )
    parser.add_argument("run", metavar="RUN", help="rankings: query, item, and score or rank")


def add_metrics(parser: argparse.ArgumentParser) -> None:
    names = f"default ndcg@10; any of {', '.join(DEFINITIONS)}, most with @k"
    parser.add_argument(
        "-m", "--metric", "--metrics", dest="metrics", metavar="METRIC", action="append", help=names
    )


def add_evaluator_settings(parser: argparse.ArgumentParser) -> None:
    flags.add_settings(parser, Options, "metric definition")
    flags.add_settings(parser, Grouping, "segments and weights")
    flags.add_settings(parser, Recommending, "recommenders")
    flags.add_settings(parser, Business, "business goals")
    flags.add_settings(parser, TruthReading, "reading files")
    flags.add_settings(parser, Execution, "execution")


def per_query_writer(
    path: str | None, options: dict[str, Any], **local: Any
) -> Callable[[Any], None]:
    """What saves a result's ``per_query``. On Spark, the ``local`` options are refused first."""
    write: Callable[[Any, str], None]
    if Engine.pick(options).is_spark():
        from rankgauge.engines.spark.sources import write_parquet as write

        refuse_on_spark(**local)
        if path and not path.lower().endswith(".parquet"):
            raise InputError("On Spark, --per-query writes a Parquet folder. End it with .parquet.")
    else:
        from rankgauge.inputs.tables.writing import write_table as write
    return lambda result: write(result.per_query, path) if path else None


def run(options: dict[str, Any], output: flags.Output) -> Result:
    from rankgauge.evaluation.evaluate import evaluate
    from rankgauge.inputs.tables.writing import write_table

    per_query, unjudged = options.pop("per_query", None), options.pop("export_unjudged", None)
    save = per_query_writer(per_query, options, export_unjudged=unjudged, html=output.html)
    inputs = [options.pop(name) for name in ("truth", "run") if name in options]
    result = evaluate(*inputs, **options)
    save(result)
    if unjudged:
        write_table(result.unjudged(), unjudged)
    return result

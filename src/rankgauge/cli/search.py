"""``rankgauge search``."""

import argparse
import sys
from typing import Any

from rankgauge.cli import flags
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading
from rankgauge.live.options import Searching

EXAMPLE = "rankgauge search engine.toml queries.csv -k 100 -o run.csv"
COMMON = "-o -k --concurrency --rate --timeout --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engine", metavar="ENGINE", help="a TOML file: engine, url and request")
    parser.add_argument("queries", metavar="QUERIES", help="a table of query and text")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="write the run as .csv, .tsv or .parquet"
    )
    flags.add_styles(parser)
    flags.add_settings(parser, Searching, "requests")
    flags.add_settings(parser, Reading, "reading", skip=NOT_FOR_LOGS)


def run(options: dict[str, Any], output: flags.Output) -> None:
    from rankgauge.live.search import search
    from rankgauge.live.template import Template

    template, path = Template.read(options.pop("engine")), options.pop("output", None)
    if path and "resume" not in template.keys:
        options.setdefault("resume", f"{path}.unfinished")
    result = search(template, **options)
    if path:
        result.save(path)
    output.deliver(result)
    if path or not output.style:
        print(f"Wrote {path}." if path else "Save the run with -o run.csv.", file=sys.stderr)

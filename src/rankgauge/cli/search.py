"""``rankgauge search``."""

import argparse
import sys
from typing import Any

import rankgauge as rg
from rankgauge.base.saving import is_written
from rankgauge.cli import flags
from rankgauge.cli.tables import deliver_table, output_help
from rankgauge.inputs.options import NOT_FOR_LOGS, Reading
from rankgauge.live.options import Searching

EXAMPLE = "rankgauge search engine.toml queries.csv -k 100 -o run.csv"
COMMON = "-o -k --concurrency --rate --timeout --column --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("template", metavar="ENGINE", help="a TOML file: engine, url and request")
    parser.add_argument("queries", metavar="QUERIES", help="a table of query and text")
    parser.add_argument("-o", "--output", metavar="FILE", help=output_help("run"))
    flags.add_styles(parser)
    flags.add_settings(parser, Searching, "requests")
    flags.add_settings(parser, Reading, "reading", skip=NOT_FOR_LOGS)


def run(options: dict[str, Any], output: flags.Output) -> None:
    from rankgauge.live.template import Template

    template, path = Template.read(options.pop("template")), options.pop("output", None)
    if path and "resume" not in template.keys:
        options.setdefault("resume", f"{path}.unfinished")
    try:
        result = rg.search(template, **options)
    except KeyboardInterrupt:
        if (kept := options.get("resume") or template.keys.get("resume")) and is_written(kept):
            print(f"\nFinished queries are in {kept}. The same command resumes.", file=sys.stderr)
        raise
    deliver_table(result, path, output, "run")

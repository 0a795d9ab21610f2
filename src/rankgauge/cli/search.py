"""``rankgauge search``."""

import argparse
from typing import Any

import rankgauge as rg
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
    deliver_table(rg.search(template, **options), path, output, "run")

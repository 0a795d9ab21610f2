"""``rankgauge label``."""

import argparse
import os
import sys
from typing import Any

import rankgauge as rg
from rankgauge.base.display import counted
from rankgauge.base.results import Result
from rankgauge.base.saving import is_written
from rankgauge.cli import flags
from rankgauge.cli.tables import deliver_table, output_help
from rankgauge.inputs.options import Reading
from rankgauge.labels.model.options import Asking, Labelling

EXAMPLE = "rankgauge label pairs.csv --model NAME --endpoint http://localhost:8080/v1 -o model.csv"
COMMON = "--model --endpoint --key-env -o --queries --items -k --rubric --cache --dry-run --json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pairs", metavar="PAIRS", help="a pool or other pairs; with -k, a run")
    parser.add_argument("-o", "--output", metavar="FILE", help=output_help("truth"))
    flags.add_styles(parser)
    flags.add_settings(parser, Labelling, "labelling")
    flags.add_settings(parser, Asking, "requests")
    flags.add_settings(parser, Reading, "reading")


def run(options: dict[str, Any], output: flags.Output) -> Result | None:
    path = options.pop("output", None)
    options.setdefault("cache", f"{os.path.splitext(path or 'labels')[0]}.db")
    result = rg.label(**options)
    if not len(result):  # A dry run, or one with no usable answer, replaces no file.
        return result
    if path and is_written(path):
        from rankgauge.labels.model.result import add_to_file

        kept = add_to_file(result.table, path)
        output.deliver(result)
        earlier = f", keeping its {counted(kept, 'grade')} of other pairs" * bool(kept)
        print(f"Wrote {path}{earlier}.", file=sys.stderr)
    else:
        deliver_table(result, path, output, "truth")
    if result.exit_status:
        raise SystemExit(result.exit_status)
    return None

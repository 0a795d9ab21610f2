"""Parses the command line, runs one subcommand and prints its result.

A subcommand is a module here with an ``EXAMPLE``, the ``COMMON`` flags that ``--help`` shows,
``configure(parser)`` and ``run(options, output)``. Only ``run`` imports the library, so that
``--help`` loads nothing heavy.
"""

import argparse
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from rankgauge import __version__
from rankgauge.base.display import printable
from rankgauge.base.errors import InputError
from rankgauge.cli import flags

COMMANDS = {
    "demo": "write synthetic shop-search files, compare two rankers and write a report",
    "evaluate": "measure a run against judgments",
    "compare": "test whether one run beats another, and gate a release",
    "explain": "lay out one query's nDCG, position by position",
    "reconcile": "show why another tool gives a different number",
    "search": "query a live search engine, and make a run",
    "diff": "show how two runs differ, with no judgments",
    "fuse": "combine runs into one",
    "tune": "find the best fusion weights or engine parameters, on held-out queries",
    "pool": "list the unjudged pairs to grade next, as a sheet or a page",
    "label": "have a model grade pairs of a query and an item",
    "agreement": "measure how far raters agree, and merge their grades",
    "judge": "make judgments from a behaviour log",
    "bias": "estimate position bias from a click log",
    "abtest": "analyse an A/B test from its log",
    "serve": "run the live monitor and its dashboard",
}
BAD_INPUT, INTERRUPTED, BROKEN_PIPE = 2, 130, 141


def launch() -> None:
    """The process's entry point."""
    # Starting BLAS threads, and collecting garbage during imports, both slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)
    # Polars would otherwise read ahead by about 40 MB of Parquet for each core.
    os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", "4")
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"  # Windows would use its code page.
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    if not argv or argv[0] not in COMMANDS:
        overview = _overview()
        overview.parse_args(argv)
        overview.print_help(sys.stderr)
        return BAD_INPUT
    command = import_module(f"rankgauge.cli.{argv[0]}")
    parser = flags.new_parser(argv[0], COMMANDS[argv[0]], command.EXAMPLE, command.COMMON)
    command.configure(parser)
    try:
        options = flags.parse(parser, argv[1:])
        flags.check_outputs(options, argv[0])
        output = flags.Output(options.pop("style", None), options.pop("html", None), argv)
        if (result := command.run(options, output)) is None:
            return 0
        output.deliver(result)
        return int(result.exit_status)
    except InputError as error:
        _complain(f"error: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        _complain("Interrupted.")
        return INTERRUPTED
    except OSError as error:
        with suppress(io.UnsupportedOperation):  # Or Python would retry the write at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # Windows reports a closed pipe as an invalid argument.
        if error.errno == errno.EPIPE or (error.errno == errno.EINVAL and os.name == "nt"):
            return BROKEN_PIPE
        place = f"{error.filename}: " if error.filename else ""
        _complain(f"error: {place}{error.strerror or error}.")
        return BAD_INPUT


def _complain(message: str) -> None:
    erase = "\r\x1b[K" * sys.stderr.isatty()  # what is left of a progress bar
    print(erase + printable(" ".join(message.splitlines())), file=sys.stderr)


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rankgauge",
        description="Measure ranking quality, from one list to a live A/B test.",
        epilog="Start with 'rankgauge demo'. 'rankgauge COMMAND --help' gives an example.",
    )
    parser.add_argument("--version", action="version", version=f"rankgauge {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser

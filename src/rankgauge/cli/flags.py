"""Derives flags and TOML keys from option declarations, so that each option has one name."""

import argparse
import json
import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import rankgauge as rg
from rankgauge.base.errors import InputError, unknown
from rankgauge.base.options import Settings, described, read_toml, switch
from rankgauge.base.results import Result
from rankgauge.base.saving import check_writable, is_written, table_format
from rankgauge.engines.options import Engine

OUTPUTS = ("output", "per_query", "export_unjudged", "html", "best")  # these name a file to write
STYLES = {"json": "JSON", "markdown": "Markdown", "latex": "LaTeX tables (booktabs)"}


@dataclass(frozen=True)
class Output:
    """How a command line asks for its result."""

    style: str | None
    html: str | None
    argv: Sequence[str]

    def deliver(self, result: Result) -> None:
        if self.html:
            rg.write_report(result, self.html, command_line(*self.argv))
        styles = {
            "json": lambda: json.dumps(result.to_dict(), indent=2, allow_nan=False),
            "markdown": result.to_markdown,
            "latex": result.to_latex,
        }
        print(styles[self.style]() if self.style else result, flush=True)


def command_line(*argv: str) -> str:
    """A command as this system's shell takes it."""
    if os.name == "nt":
        from subprocess import list2cmdline

        return list2cmdline(["rankgauge", *argv])
    return shlex.join(["rankgauge", *argv])


class _ShortHelp(argparse.Action):
    """Prints the arguments and the common flags, whose names ``const`` holds in order."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        named = [action for action in parser._actions if action.option_strings]
        common = [a for flag in self.const.split() for a in named if flag in a.option_strings]
        short = argparse.ArgumentParser(
            usage=parser.usage,
            description=parser.description,
            epilog=f"For every option: {parser.prog} --help-all",
            formatter_class=parser.formatter_class,
            add_help=False,
        )
        for action in [*(a for a in parser._actions if a not in named), *common]:
            short._add_action(action)
        short.print_help()
        parser.exit()


def new_parser(name: str, summary: str, example: str, common: str) -> argparse.ArgumentParser:
    """A parser that reports only the options given. ``--help`` shows the flags in ``common``."""
    parser = argparse.ArgumentParser(
        prog=f"rankgauge {name}",
        description=f"{summary[0].upper()}{summary[1:]}.\n\nexample:\n  {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        add_help=False,
    )
    parser.add_argument(
        "-h", "--help", action=_ShortHelp, nargs=0, const=common, help="show the common options"
    )
    parser.add_argument("--help-all", action="help", dest="help", help="show every option")
    parser.add_argument("--config", metavar="FILE", help="read options from a TOML file; flags win")
    return parser


def add_settings(
    parser: argparse.ArgumentParser, group: type[Settings], title: str, skip: Collection[str] = ()
) -> None:
    """Add a flag for each option of ``group``. Values stay text until ``group`` checks them."""
    section = parser.add_argument_group(title)
    for spec in fields(group):
        if spec.name in skip or not spec.metadata:
            continue
        details = spec.metadata
        names = (details["flag"] or "--" + spec.name.replace("_", "-")).split()
        how: dict[str, Any] = {"dest": spec.name, "help": described(spec).replace("%", "%%")}
        if details["parse"] is switch:
            how["action"] = argparse.BooleanOptionalAction
        else:
            how["action"] = "append" if details["repeat"] else "store"
            how["metavar"] = "|".join(details["choices"]) or "X"
            if len(how["metavar"]) > 60:  # A metavar never wraps.
                how |= {"metavar": "X", "help": f"{how['help']}: {', '.join(details['choices'])}"}
        section.add_argument(*names, **how)


def add_styles(parser: argparse.ArgumentParser) -> None:
    """Add ``--json``, ``--markdown`` and ``--latex``."""
    styles = parser.add_mutually_exclusive_group()
    for style, label in STYLES.items():
        how: dict[str, Any] = {"dest": "style", "action": "store_const", "const": style}
        styles.add_argument(f"--{style}", help=f"print {label}", **how)


def parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> dict[str, Any]:
    """The options of a command line, laid over those of its ``--config`` file."""
    actions = parser._actions
    positionals = [a for a in actions if not a.option_strings]
    usage = [f"{a.metavar or a.dest}{'...' if a.nargs in ('+', '*') else ''}" for a in positionals]
    parser.usage = " ".join([parser.prog, *usage, "[options]"])
    options = vars(parser.parse_intermixed_args(argv))
    if "config" not in options:
        return options
    named = [a for a in actions if a.option_strings and a.dest not in ("help", "config")]
    keys = {action.dest.replace("_", "-"): action.dest for action in named}
    keys |= {
        flag[2:]: a.dest
        for a in named
        if a.nargs != 0
        for flag in a.option_strings
        if flag[1] == "-"
    }
    return _read_config(options.pop("config"), keys) | options


def check_outputs(options: dict[str, Any], command: str) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    for name in OUTPUTS:
        if (target := options.get(name)) is None:
            continue
        if not isinstance(target, str):
            raise InputError(f"{name} cannot be {target!r}: give a file's name.")
        if local := not Engine.pick(options).is_spark():  # Spark makes folders, wherever they are.
            check_writable(target)
            if name not in ("html", "best"):
                table_format(target)
        for other, value in options.items():
            for path in value if isinstance(value, list) else [value]:
                if other != name and isinstance(path, str) and _names(path, target):
                    raise InputError(
                        f"{target} is also given as {other}, and would be overwritten. "
                        f"Choose another name for --{name.replace('_', '-')}."
                    )
        if name == "html":
            if not target.lower().endswith((".html", ".htm")):
                raise InputError(f"Cannot write a page to {target}: end its name with .html.")
        elif local and is_written(target):
            from rankgauge.cli.overwriting import refuse_loss

            refuse_loss(target, command)


def _names(given: str, target: str) -> bool:
    """Whether an option stands for the file: alone, among commas, or by a folder or pattern."""
    parts = {given, *filter(None, map(str.strip, given.split(",")))}
    if os.path.isfile(file := os.path.abspath(os.path.expanduser(target))):
        for place in map(os.path.abspath, map(os.path.expanduser, filter(None, parts))):
            if Path(file).is_relative_to(place) or fnmatch(file, place.replace("**/", "*")):
                return True
    return any(_same_file(part, target) for part in parts)


def _same_file(one: str, other: str) -> bool:
    one, other = (os.path.realpath(os.path.expanduser(p.replace("\0", ""))) for p in (one, other))
    exist = os.path.exists(one) and os.path.exists(other)
    return os.path.samefile(one, other) if exist else one == other


def _read_config(path: str, keys: dict[str, str]) -> dict[str, Any]:
    config = read_toml(path)
    for style in STYLES if "style" in keys else ():
        if isinstance(config.get(style), bool) and config.pop(style):
            config["style"] = style
    options = {keys.get(key.replace("_", "-"), key): value for key, value in config.items()}
    for key in options:
        if key not in keys.values():
            raise InputError(f"{path}: {unknown('key', key, sorted({*keys.values()}))}")
    if str(style := options.get("style", "json")) not in STYLES:
        raise InputError(f"{path}: {unknown('style', style, STYLES)}")
    return options

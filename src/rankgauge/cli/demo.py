"""``rankgauge demo``: writes a synthetic shop search's files, and compares its two rankers."""

import argparse
import hashlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rankgauge as rg
from rankgauge.base.errors import InputError
from rankgauge.base.options import Settings, option, whole
from rankgauge.base.results import Result
from rankgauge.base.saving import replacing
from rankgauge.cli import flags
from rankgauge.monitor.service.options import port

EXAMPLE = "rankgauge demo"
COMMON = "-o --seed --play"

# Holds the digest of each file that the demo wrote, so that it replaces no other.
_MANIFEST = ".rankgauge-demo.json"
_REPORT = "report.html"


@dataclass(frozen=True)
class Demo(Settings):
    folder: str = option("rankgauge-demo", "where to write the files", flag="-o --folder")
    seed: int = option(0, "the seed of the synthetic data", whole())
    play: int | None = option(
        None, "instead, play the log into the 'rankgauge serve' on this port of this machine", port
    )


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_settings(parser, Demo, "demo")
    flags.add_styles(parser)


def run(options: dict[str, Any], output: flags.Output) -> Result | None:
    from rankgauge.cli.synthetic import shop

    demo = Demo.pick(options)
    if demo.play is not None:
        from rankgauge.monitor.service.traffic import play

        play(shop(demo.seed)["log"], demo.play)
        return None
    folder = Path(demo.folder).expanduser()
    tables = {f"{name}.csv": table for name, table in shop(demo.seed).items()}
    manifest = _check_folder(folder, [*tables, _REPORT])
    for name, table in tables.items():
        with replacing(folder / name) as draft:
            table.write_csv(draft)
        _record(folder, name, manifest)
    names = "truth", "old", "new", "queries", "items"
    truth, old, new, queries, items = (str(folder / f"{name}.csv") for name in names)
    result = rg.compare(truth, [old, new], queries=queries, items=items, by="device,frequency")
    grouping = ["--queries", queries, "--items", items, "--by", "device,frequency"]
    command = flags.command_line("compare", truth, old, new, *grouping)
    rg.write_report(result, folder / _REPORT, command)
    _record(folder, _REPORT, manifest)
    print(f"Wrote synthetic {', '.join(tables)} to {folder}.", file=sys.stderr)
    print(f"Open the report: {folder / _REPORT}\n\n$ {command}\n", file=sys.stderr)
    return result


def _check_folder(folder: Path, names: list[str]) -> dict[str, str]:
    """Refuse if writing ``names`` would lose a user's file. Returns the folder's manifest."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        known = folder / _MANIFEST
        manifest = dict(json.loads(known.read_bytes())["files"]) if known.exists() else {}
        present = [name for name in names if (folder / name).exists()]
        changed = [name for name in present if manifest.get(name) != _digest(folder / name)]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"Cannot use {folder}: {error}. Choose another --folder.") from None
    if changed:
        raise InputError(
            f"{folder / changed[0]} is not as the demo left it, and would be overwritten. "
            "Move it, or choose another --folder."
        )
    return manifest


def _record(folder: Path, name: str, manifest: dict[str, str]) -> None:
    manifest[name] = _digest(folder / name)
    with replacing(folder / _MANIFEST) as draft:
        draft.write_text(json.dumps({"version": 1, "files": manifest}, indent=2))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

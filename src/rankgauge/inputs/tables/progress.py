"""A progress bar for long reads, on standard error when that is a terminal."""

import sys
import time
from collections.abc import Iterator

import polars as pl

from rankgauge.base.display import printable
from rankgauge.inputs.tables.reader import Reader

PATIENCE = 1.0  # Seconds before the bar appears.


def shown(frames: Iterator[pl.DataFrame], reader: Reader) -> Iterator[pl.DataFrame]:
    started, rows = time.monotonic(), 0
    terminal = sys.stderr is not None and sys.stderr.isatty()
    for frame in frames:
        rows += frame.height
        yield frame
        if terminal and time.monotonic() - started > PATIENCE:
            yield from _with_bar(frames, reader, rows)


def _with_bar(frames: Iterator[pl.DataFrame], reader: Reader, rows: int) -> Iterator[pl.DataFrame]:
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    # Drawn in place with no background thread, so an abandoned pass leaves the terminal as it was.
    console = Console(stderr=True)
    name = Text(f"Reading {printable(reader.name)[-30:]}", no_wrap=True)
    try:
        for frame in frames:
            rows += frame.height
            share = reader.share_read(rows)
            line = Table.grid(padding=(0, 1))
            bar = ProgressBar(None if share is None else 1, share or 0, width=20)
            line.add_row(name, bar, Text(f"{rows:,} rows", no_wrap=True))
            with console.capture() as drawn:
                console.print(line)
            print(drawn.get().rstrip("\n"), end="\r", file=sys.stderr, flush=True)
            yield frame
    finally:
        print("\r" + " " * (console.width - 1), end="\r", file=sys.stderr, flush=True)

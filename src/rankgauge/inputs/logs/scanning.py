"""Extra passes over a whole log, for the questions that its first rows cannot settle."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import polars as pl

from rankgauge.inputs.tables.table import Table

# Calls a function on each partition of a table, of which it reads the named columns.
Scan = Callable[[Table, Sequence[str], Callable[[Table], Any]], list[Any]]

SAMPLED_REQUESTS = 20_000


def scan_here(table: Table, columns: Sequence[str], work: Callable[[Table], Any]) -> list[Any]:
    """On one machine, the whole table is one partition."""
    return [work(table)]


def literal_names(columns: Sequence[str]) -> list[str]:
    """The distinct names, less those that Polars would take for a pattern."""
    return [name for name in dict.fromkeys(columns) if not re.fullmatch(r"\*|\^.*\$", name)]


def sample_requests(
    scan: Scan, table: Table, columns: Sequence[str], shown: pl.Expr
) -> pl.DataFrame:
    """The shown rows of requests drawn from the whole log, each with all of its rows.

    ``#request`` is a hash of the request id, and ``#row`` is the row's number.
    """
    keys = ["request", "item", "event", "impression"]
    names = [name for name in literal_names([*keys, *columns]) if name in table.columns]
    samples = scan(table, names, partial(_sample, names, shown))
    frames = [frame for sample in samples for frame in sample]
    return _lowest_hashes(frames) if frames else pl.DataFrame()


def _sample(names: Sequence[str], shown: pl.Expr, table: Table) -> list[pl.DataFrame]:
    request = pl.col("request").cast(pl.String) if "request" in names else pl.col("#row")
    sample: list[pl.DataFrame] = []
    first = 0
    for batch in table.batches(names):
        plain = batch[[c.name for c in batch if not (c.dtype.is_nested() or c.dtype.is_object())]]
        rows = plain.with_row_index("#row", first).filter(shown)
        sample = [_lowest_hashes([*sample, rows.with_columns(request.hash().alias("#request"))])]
        first += len(batch)
    return sample


def _lowest_hashes(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(frames, how="diagonal_relaxed")
    request = pl.col("#request")
    return rows.filter(request <= request.unique().bottom_k(SAMPLED_REQUESTS).max())


def ids_as_floats(table: Table) -> list[str]:
    """The id columns of a text file with 1006.0 for 1006, as pandas writes beside blanks."""
    names = [name for name in ("request", "item", "user", "query") if name in table.columns]
    if table.reader.counts_rows:
        return []
    stored = {table.stored([name])[0]: name for name in names}
    first = next((chunk.frame for chunk in table.reader.chunks([*stored])), pl.DataFrame())
    texts = (ids.drop_nulls().head(1000) for ids in first if ids.dtype == pl.String)
    return [stored[ids.name] for ids in texts if len(ids) and ids.str.contains(r"^\d+\.0$").all()]


def as_number(column: str, dtype: pl.DataType) -> pl.Expr:
    """A column of unknown meaning as numbers, blank where it holds something else."""
    if dtype.is_numeric() or dtype == pl.String:
        return pl.col(column).cast(pl.Float64, strict=False).fill_nan(None)
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return pl.col(column).cast(pl.String).cast(pl.Float64, strict=False)
    return pl.when(pl.col(column).is_null()).then(pl.lit(None, pl.Float64))

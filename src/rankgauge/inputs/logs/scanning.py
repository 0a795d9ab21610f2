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


def whole_ids(batch: pl.DataFrame, floats: dict[str, bool]) -> pl.DataFrame:
    """A text file's rows with 1006 for the id 1006.0, which pandas writes beside blanks.

    A column's first ids settle whether it is one of the ``floats``, for later batches too.
    """
    for name in {"request", "item", "user", "query"}.intersection(batch.columns):
        if (ids := batch[name]).dtype == pl.String and ids.count():
            if name not in floats:
                floats[name] = ids.drop_nulls().head(1000).str.contains(r"^\d+\.0$").all()
            if floats[name]:
                batch = batch.with_columns(ids.str.replace(r"^(\d+)\.0$", "$1"))
    return batch


def as_number(column: str, dtype: pl.DataType) -> pl.Expr:
    """A column of unknown meaning as numbers, blank where it holds something else."""
    if dtype.is_numeric() or dtype == pl.String:
        return pl.col(column).cast(pl.Float64, strict=False).fill_nan(None)
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return pl.col(column).cast(pl.String).cast(pl.Float64, strict=False)
    return pl.when(pl.col(column).is_null()).then(pl.lit(None, pl.Float64))

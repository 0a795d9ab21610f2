"""Reads sources of any size as partitions that hold whole queries."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, rows_between
from rankgauge.inputs.keys.grouping import Groups, group_rows, stretches
from rankgauge.inputs.keys.spilling import by_key, joined
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.sources import Input
from rankgauge.scoring.checks import RANK_CHECK_DEPTH
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import EVERYTHING, top_rows
from rankgauge.scoring.pairing import ranking_scores

_ROW = "\0row"  # each truth row's number in its source, for messages
_UNTRIMMED_ROWS = 100_000  # A run's first rows are kept whole, so a small one is seen in full.


def partitions(
    tables: Sequence[Input], runs: Sequence[Input], depth: int, options: Options, n_jobs: int = -1
) -> Iterator[list[Lists]]:
    """The tables and then the runs, for some of the queries at a time.

    A run that is read in batches drops the rows that cannot reach ``depth`` as it comes in.
    """
    sources, trimmed = [*tables, *runs], [_trim_batches(run, depth, options) for run in runs]
    if all(source.table for source in sources):
        for frames in by_key([*map(_numbered, tables), *trimmed], "query"):
            yield [_lists(s, frame, n_jobs) for s, frame in zip(sources, frames, strict=True)]
        return
    # Python objects cannot be split by query, so everything is one partition.
    streams = [*map(_numbered, tables), *(_trim_regrouped(t, depth, options) for t in trimmed)]
    yield [
        source.lists(n_jobs) if source.in_memory else _lists(source, joined(stream), n_jobs)
        for source, stream in zip(sources, streams, strict=True)
    ]


def first_rows(truth: Lists) -> Array:
    """Where each query of a partition of the truth first appears in the whole."""
    numbered = truth.frame is not None and _ROW in truth.frame.columns
    return truth.column(_ROW).to_numpy()[truth.starts[:-1]] if numbered else truth.starts[:-1]


def _lists(source: Input, frame: pl.DataFrame, n_jobs: int) -> Lists:
    def place(row: int) -> str:
        return source.place(frame[_ROW][row])

    return Lists.from_frame(frame, source.name, place if _ROW in frame.columns else None, n_jobs)


def _numbered(source: Input) -> Iterator[pl.DataFrame]:
    done = 0
    for batch in source.batches():
        yield batch.with_row_index(_ROW, done)
        done += len(batch)


def trim_for_sending(source: Input, depth: int, options: Options) -> Iterator[pl.DataFrame]:
    """A run's batches, trimmed; in any row order, if the first shows many rows to a query."""
    batches = _trim_batches(source, depth, options)
    for first in batches:
        crowded = 4 * len(first) > depth * first["query"].n_unique()
        every = chain([first], batches)
        yield from _trim_regrouped(every, depth, options) if crowded else every


def _trim_batches(source: Input, depth: int, options: Options) -> Iterator[pl.DataFrame]:
    """A run's batches, less rows that cannot reach ``depth``."""
    done = 0
    for batch in source.batches():
        floats = "score" in batch.columns and batch["score"].dtype.is_float()
        if floats and (nan := batch["score"].is_nan()).any():
            row = int(nan.arg_true()[0])
            raise Lists.from_frame(batch[row], source.place(done + row)).refuse_nan(0)
        done += len(batch)
        yield _trim_rows(batch, depth, options, source.name) if done > _UNTRIMMED_ROWS else batch


def _trim_regrouped(
    batches: Iterator[pl.DataFrame], depth: int, options: Options
) -> Iterator[pl.DataFrame]:
    """Trims a run in any row order, for a caller that must hold or send all of it."""
    for (frame,) in by_key([batches], "query"):
        order = group_rows(frame["query"]).order if len(frame) > _UNTRIMMED_ROWS else None
        yield frame if order is None else _trim_rows(frame[order], depth, options)


def _trim_rows(
    batch: pl.DataFrame, depth: int, options: Options, name: str = "run"
) -> pl.DataFrame:
    if depth >= EVERYTHING or options.drop_self:
        return batch
    rows = _contenders(batch, name, max(depth, RANK_CHECK_DEPTH), options)
    return batch if rows is None else _compact(batch[rows])


def _contenders(batch: pl.DataFrame, name: str, depth: int, options: Options) -> Array | None:
    """The rows that may rank within ``depth``, in input order; ``None`` if too few would go.

    A row that ``depth`` of its neighbours beat is out, wherever the query's other rows lie.
    """
    starts = stretches(batch["query"], n_jobs=1)
    lows, lengths = starts[:-1], np.diff(starts)
    if np.minimum(lengths, depth).sum() > 0.8 * len(batch):
        return None
    leading = rows_between(lows, lows + np.minimum(lengths, depth))
    run = Lists.from_groups(batch, name, Groups(batch["query"].gather(lows), starts, None))
    if (scores := ranking_scores(run, options, slice(0, len(batch)))) is None:
        return leading
    # Runs mostly come in rank order. There this bound is tight, and nothing needs sorting.
    floors = np.minimum.reduceat(scores[leading], np.searchsorted(leading, lows))
    rows = np.flatnonzero(scores >= np.repeat(floors, lengths))
    return rows if len(rows) < 1.5 * len(leading) else np.sort(top_rows(scores, starts, depth).rows)


def _compact(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy whose text no longer pins the buffers of the batch that it came from."""
    return frame.with_columns(pl.col(pl.String) + "")

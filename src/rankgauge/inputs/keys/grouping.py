"""Brings the rows of each id together, and matches ids between tables. Both are exact."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import polars as pl

from rankgauge.base.ragged import CHUNK_ROWS, Array, chunks, lengths_of, rows_between, starts_of
from rankgauge.base.threads import in_threads
from rankgauge.inputs.keys.numbering import can_sort, number, sort_rows

_MANY = 10_000


@dataclass(frozen=True)
class Groups:
    """Distinct ids in order of appearance. Group ``g`` is ``order[starts[g]:starts[g + 1]]``.

    ``order`` keeps each group's rows in input order, and is ``None`` when they lie together.
    """

    ids: pl.Series
    starts: Array
    order: Array | None

    def arrange(self, values: Array, n_jobs: int = -1) -> Array:
        """A column of numbers in that order."""
        if (order := self.order) is None:
            return values
        # Fetching from all over is twice as fast from NumPy's own memory, which has huge pages.
        arranged, values = np.empty(len(order), values.dtype), np.require(values, requirements="O")

        def fetch(at: int) -> None:
            piece = slice(at, at + CHUNK_ROWS)
            values.take(order[piece], out=arranged[piece], mode="clip")

        in_threads(fetch, range(0, len(order), CHUNK_ROWS), n_jobs)
        return arranged


def group_rows(ids: pl.Series, n_jobs: int = -1) -> Groups:
    """Group rows by their Int64 or String ids."""
    sample = ids[len(ids) // 2 :][:1000]
    if len(_changes(sample)) < 0.9 * len(sample) or len(ids) < 1000:
        starts = stretches(ids, n_jobs)
        heads = take(ids, starts[:-1])
        if _ascending(heads) or len(encode(heads)[1]) == len(heads):
            return Groups(heads, starts, None)
    return _group_scattered(ids, n_jobs)


def stretches(ids: pl.Series, n_jobs: int = -1) -> Array:
    """The starts of the stretches of neighbouring rows that share an id."""
    pieces = range(0, len(ids), CHUNK_ROWS)
    cuts = in_threads(lambda at: at + _changes(ids[at : at + CHUNK_ROWS + 1]), pieces, n_jobs)
    return np.concatenate([[0], *cuts, [len(ids)]]) if len(ids) else np.zeros(1, np.int64)


def encode(ids: pl.Series) -> tuple[Array, pl.Series]:
    """Each row's number among the distinct ids, and those ids in order of appearance."""
    for seed in count():
        codes, firsts = number(keys(ids, seed))
        distinct = ids.gather(firsts)
        exact = ids.dtype == pl.Int64 or len(firsts) == len(ids)
        if exact or (distinct.gather(codes) == ids).all():
            break
    return codes, distinct


def locate(ids: pl.Series, among: pl.Series) -> Array:
    """Where each id stands in ``among``, whose ids are distinct; -1 where it is absent."""
    ids, among = alike(ids, among)
    if ids.equals(among):
        return np.arange(len(ids))
    if len(ids) > _MANY and among.dtype == pl.Int64 and len(among):
        numbers, known = ids.to_numpy(), among.to_numpy()
        if known.min() >= 0 and (top := int(known.max())) < len(ids):  # A table beats hashing.
            table = np.full(top + 2, -1)
            table[known] = np.arange(len(known))
            return table.take(numbers.clip(-1, top + 1))
    indices = encode(pl.concat([among, ids]))[0][len(among) :].astype(np.int64)
    indices[indices >= len(among)] = -1
    return indices


def is_among(ids: pl.Series, others: pl.Series) -> Array:
    ids, others = alike(ids, others)
    return ids.is_in(others.implode()).to_numpy()


def overlap(ids: pl.Series, others: pl.Series) -> bool:
    """Whether the two share an id. The first few usually settle it."""
    return bool(is_among(others, ids[:1000]).any() or is_among(ids, others).any())


def alike(*columns: pl.Series) -> list[pl.Series]:
    """Id columns in one type: integers become text if any column is text."""
    if len({column.dtype for column in columns}) == 1 and columns[0].dtype in (pl.Int64, pl.String):
        return list(columns)
    return [column.cast(pl.String) for column in columns]


def take(ids: pl.Series, rows: Array) -> pl.Series:
    """``ids.gather(rows)``, which NumPy does faster for integers."""
    if ids.dtype == pl.Int64 and ids.n_chunks() == 1 and not ids.has_nulls():
        return pl.Series(ids.to_numpy().take(rows))
    return ids.gather(rows)


def keys(ids: pl.Series, seed: int = 0) -> Array:
    """Integer ids as they are, and a 64-bit hash of text ids, whose matches callers confirm."""
    return ids.to_numpy() if ids.dtype == pl.Int64 else ids.hash(seed).to_numpy().view(np.int64)


def _changes(ids: pl.Series) -> Array:
    """The rows whose id differs from the one before."""
    if ids.dtype == pl.Int64:
        numbers = ids.to_numpy()
        return np.flatnonzero(numbers[1:] != numbers[:-1]) + 1
    return (ids[1:] != ids[:-1]).arg_true().to_numpy().astype(np.int64) + 1


def _ascending(ids: pl.Series) -> bool:
    return ids.dtype == pl.Int64 and bool((ids[1:] > ids[:-1]).all())


def _group_scattered(ids: pl.Series, n_jobs: int) -> Groups:
    numbers = ids.to_numpy() if ids.dtype == pl.Int64 else None
    if numbers is None or not can_sort(int(numbers.min()), int(numbers.max()), len(ids)):
        numbers = encode(ids)[0]
    by_number, ends = sort_rows(numbers, n_jobs)
    appearance = (first_rows := by_number.take(ends[:-1])).argsort()
    lows, lengths = ends.take(appearance), lengths_of(ends).take(appearance)
    starts, order = starts_of(lengths), np.empty_like(by_number)

    def move(groups: slice) -> None:
        rows = rows_between(lows[groups], lows[groups] + lengths[groups])
        by_number.take(rows, out=order[starts[groups.start] : starts[groups.stop]], mode="clip")

    in_threads(move, chunks(starts, CHUNK_ROWS // 8), n_jobs)
    return Groups(take(ids, first_rows.take(appearance)), starts, order)

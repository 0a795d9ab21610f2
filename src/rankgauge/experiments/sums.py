"""The first step: from whole requests to sums by user, which add up across parts of a log."""

from collections.abc import Callable
from operator import call
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import (
    CHUNK_ROWS,
    Array,
    chunks,
    lengths_of,
    owners,
    owners_of,
    rows_between,
    starts_of,
)
from rankgauge.base.threads import in_threads
from rankgauge.experiments.design import Design
from rankgauge.experiments.metrics import NDCG, Total
from rankgauge.inputs.keys.grouping import encode
from rankgauge.inputs.logs import Pages
from rankgauge.inputs.logs.actions import ActionGrades
from rankgauge.inputs.logs.schema import usual_name

_WORTH_NUMBERING = 250_000  # rows, from which numbering the keys beats a group-by
_WORD = 56  # bits that are whole in eight bytes, wherever in the first they start


def user_sums(pages: Pages, design: Design) -> pl.DataFrame:
    """``design.sums`` for each combination of ``design.keys`` in one part of a log.

    A request with rows of several variants has a null variant.
    """
    rows, starts = pages.rows, pages.starts

    def group() -> Callable[[pl.DataFrame], pl.DataFrame]:
        keys = _firsts(pages, _keys(design))
        if design.variants and len(mixed := _mixed_requests(rows["variant"], starts)):
            keys = keys.with_columns(keys["variant"].cast(pl.String).scatter(mixed, None))
        return _adder(keys) if design.users else keys.hstack

    def measure() -> pl.DataFrame:
        declared = {t.name: by_request(pages, t) for t in design.totals if t.rows is not None}
        built_in = _measure(pages, design) if NDCG in design.totals else {}
        return pl.DataFrame({"requests": np.ones(len(starts) - 1), **built_in, **declared})

    jobs: list[Any] = [group, measure]
    add, values = in_threads(call, jobs, -1 if len(starts) > _WORTH_NUMBERING else 1)
    sums: pl.DataFrame = add(values)
    return sums


def by_request(pages: Pages, total: Total) -> Array:
    """Each request's value of a total that is declared by its rows."""
    values = pages.rows.select(total.rows).to_series().cast(pl.Float64).fill_nan(0).fill_null(0)
    combined = total.combine.reduceat(values.to_numpy(), pages.starts[:-1])
    return np.clip(combined, -total.limit, total.limit)


def _measure(pages: Pages, design: Design) -> dict[str, Array]:
    """Each request's metrics. In a large log, requests that were acted on alike are scored once."""
    rows, starts, grading = pages.rows, pages.starts, ActionGrades.of(design.grades)
    flags = [name for name in dict.fromkeys([*grading.actions, "click"]) if name in rows.columns]
    shown = grading.shown
    touched = pl.any_horizontal(*flags, *([pl.col("item").is_not_null()] if shown else []))
    cutoffs = None
    if design.cutoffs:
        cutoffs = _firsts(pages, {"cutoff": _keys(design)["cutoff"]})["cutoff"].to_numpy()
    rows = rows.select("position", *flags, touched.alias("#touched"))
    kinds = None
    if len(starts) > _WORTH_NUMBERING and cutoffs is None and not shown and 0 < len(flags) <= 8:
        patterns = _patterns(rows, starts, flags)
        if 2 * np.count_nonzero(patterns < 0) < len(patterns):
            kinds, firsts = _number(pl.Series(patterns))
            lows, highs = starts[firsts], starts[firsts + 1]
            rows, starts = rows[rows_between(lows, highs)], starts_of(highs - lows)

    touched_rows = rows["#touched"].arg_true()
    clicks = [name for name in flags if usual_name(name) == "click"] or flags
    acted = rows[touched_rows].select(
        "position", grade=grading.strongest(flags), click=pl.any_horizontal(clicks)
    )
    positions, grades, clicked = (column.to_numpy() for column in acted)
    count, acted_in = len(starts) - 1, owners(starts)[touched_rows.to_numpy()]
    ndcg, reward = score(count, acted_in, positions, grades, cutoffs, design)
    with_click = np.zeros(count)
    with_click[acted_in[clicked]] = 1
    values = {"ndcg": ndcg, "reward": reward, "clicked": with_click}
    return values if kinds is None else {name: own.take(kinds) for name, own in values.items()}


def _patterns(rows: pl.DataFrame, starts: Array, flags: list[str]) -> Array:
    """A key for each request, with a bit for each flag and position.

    A request that skips a position, or has no room for its bits, has a negative key of its own.
    """
    keys, room = np.zeros(len(starts) - 1, np.int64), 63 // len(flags)

    def pack(pages: slice) -> None:
        own = rows[int(starts[pages.start]) : int(starts[pages.stop])]
        local, key = starts[pages.start : pages.stop + 1] - starts[pages.start], keys[pages]
        lengths = lengths_of(local)
        odd = (own["position"].to_numpy().take(local[1:] - 1) != lengths) | (lengths > _WORD)
        for name in flags:
            bits = _bits_from(own[name], local[:-1]) & (1 << lengths) - 1
            odd |= bits >> room != 0
            key[:] = key << room | bits
        key[odd] = -1 - pages.start - odd.nonzero()[0]

    in_threads(pack, chunks(starts, CHUNK_ROWS // 2))
    return keys


def _bits_from(flags: pl.Series, rows: Array) -> Array:
    """For each of some rows, a number whose lowest ``_WORD`` bits are the flags from it on."""
    own = np.packbits(flags.to_numpy(), bitorder="little")
    words = np.ndarray(len(own), "<i8", np.append(own, np.zeros(7, np.uint8)).data, strides=(1,))
    return np.asarray(words.take(rows >> 3) >> (rows & 7))


def score(
    count: int,
    pages: Array,
    positions: Array,
    grades: Array,
    cutoffs: Array | None,
    design: Design,
) -> tuple[Array, Array]:
    """The nDCG and reward of ``count`` requests, from acted-on items in order of request."""
    if not (graded := grades > 0).all():
        pages, positions, grades = pages[graded], positions[graded], grades[graded]
    starts = starts_of(np.bincount(pages, minlength=count))
    reward = np.bincount(pages, grades, count).astype(np.float64, copy=False)
    return design.ndcg(starts, positions, grades, cutoffs), reward


def add_up(sums: pl.DataFrame, keys: list[str], columns: list[str]) -> pl.DataFrame:
    """One row for each combination of ``keys``, of which the first should vary most."""
    return _adder(sums.select(keys))(sums.select(columns))


def _adder(keys: pl.DataFrame) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """What adds up columns of values by these keys."""
    if len(keys) < _WORTH_NUMBERING:
        # A group-by's own sum adds in an order that varies, which would move the last digit.
        return lambda values: (
            keys.hstack(values)
            .group_by(keys.columns, maintain_order=True)
            .all()
            .with_columns(pl.exclude(keys.columns).list.sum())
        )
    codes = rows = np.zeros(0, np.int64)
    for key in keys:
        if len(rows) and key.gather(rows).gather(codes).equals(key):
            continue  # The keys so far settle this one, as a user does a variant.
        own, examples = _number(key if key.dtype == pl.String else key.cast(pl.Int64))
        codes, rows = (
            _number(pl.Series(codes * len(examples) + own)) if len(rows) else (own, examples)
        )

    def total(column: pl.Series) -> pl.Series:
        return pl.Series(column.name, np.bincount(codes, column.to_numpy()))

    return lambda values: keys[rows].hstack(in_threads(total, values.get_columns()))


def _number(keys: pl.Series) -> tuple[Array, Array]:
    """Each row's number among the distinct keys, and a row for each number."""
    if keys.dtype == pl.Int64 and not keys.has_nulls():
        numbers = keys.to_numpy()
        if int(numbers.max()) - int(low := numbers.min()) < len(keys):  # A table beats hashing.
            return _closed_up(numbers - low)
    return _closed_up(encode(keys)[0])


def _closed_up(codes: Array) -> tuple[Array, Array]:
    """The same for whole numbers from 0, some of which may be unused."""
    rows = np.full(codes.max() + 1, -1)
    rows[codes] = np.arange(len(codes))
    used = rows >= 0
    return codes if used.all() else (used.cumsum() - 1).take(codes), rows[used]


def _mixed_requests(variants: pl.Series, starts: Array) -> Array:
    """The requests with rows of several variants."""

    def among(span: slice) -> Array:
        own = variants[int(starts[span.start]) : int(starts[span.stop])]
        changes = (own[1:] != own[:-1]).fill_null(False)
        between = starts[span][1:] - starts[span.start] - 1
        if changes.sum() == changes.gather(between).sum():
            return starts[:0]
        within = np.setdiff1d(changes.arg_true().to_numpy(), between).astype(np.int64)
        return np.unique(owners_of(starts, within + starts[span.start] + 1))

    return np.concatenate([starts[:0], *in_threads(among, chunks(starts))])


def _keys(design: Design) -> dict[str, pl.Expr]:
    experiment = design.experiment
    keys = {"user": pl.col("user" if design.users else "request")}
    keys["variant"] = pl.col("variant") if design.variants else pl.lit(0, pl.Int64)
    keys |= {f"by:{name}": pl.col(name).cast(pl.String) for name in design.by}
    if experiment.cutoffs:
        device = pl.col(experiment.cutoff_by).cast(pl.String)
        keys["cutoff"] = device.replace_strict(
            experiment.cutoffs, default=design.k, return_dtype=pl.Int64
        )
    if design.days:
        keys["day"] = pl.col("time").dt.epoch("d")
    return keys


def _firsts(pages: Pages, keys: dict[str, pl.Expr]) -> pl.DataFrame:
    """``keys`` for each request, from its first row."""
    needed = dict.fromkeys(name for key in keys.values() for name in key.meta.root_names())
    return pl.DataFrame([*map(pages.heads, needed)]).select(**keys)

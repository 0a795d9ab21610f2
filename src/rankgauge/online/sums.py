"""The first step: from whole requests to sums by user, which add up across parts of a log."""

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array, in_threads
from rankgauge.inputs.grouping import encode
from rankgauge.inputs.logs import Pages
from rankgauge.inputs.logs.schema import usual_name
from rankgauge.online.design import Design

_WORTH_NUMBERING = 250_000  # rows, from which numbering the keys beats a group-by


def user_sums(pages: Pages, design: Design) -> pl.DataFrame:
    """``design.sums`` for each combination of ``design.keys`` in one part of a log."""
    rows, starts = pages.rows, pages.starts
    _refuse_interleaving(rows, starts)
    flags = [name for name in (*design.grades, "click") if name in rows.columns]
    flags = [name for name in dict.fromkeys(flags) if usual_name(name) != "impression"]
    shown = max((g for n, g in design.grades.items() if usual_name(n) == "impression"), default=0)
    touched = pl.any_horizontal(*flags, *([pl.col("item").is_not_null()] if shown else []))
    places = rows.select(touched).to_series().arg_true()
    strengths = [pl.col(name) * design.grades.get(name, 0.0) for name in flags]
    clicks = [name for name in flags if usual_name(name) == "click"] or flags
    acted = rows.select("position", *flags)[places].select(
        "position", grade=pl.max_horizontal(*strengths, shown), click=pl.any_horizontal(clicks)
    )
    sizes = np.diff(starts)
    if len(sizes) and (sizes == sizes[0]).all():
        owners = places.to_numpy().astype(np.int64) // sizes[0]
    else:
        owners = np.searchsorted(starts, places.to_numpy(), "right") - 1

    requests = _labels(rows, starts, design)
    clicked = np.zeros(len(requests))
    clicked[owners[acted["click"].to_numpy()]] = 1
    cutoffs = requests["cutoff"].to_numpy() if design.cutoffs else None
    ndcg, reward = score(
        len(requests),
        owners,
        acted["position"].to_numpy(),
        acted["grade"].to_numpy(),
        cutoffs,
        design,
    )
    business = {
        f"business:{name}": np.add.reduceat(
            rows[name].cast(pl.Float64).fill_nan(0).fill_null(0).to_numpy(), starts[:-1]
        )
        for name in design.business
    }
    sums = requests.with_columns(
        requests=1.0, ndcg=ndcg, reward=reward, clicked=clicked, **business
    )
    return add_up(sums, design.keys, design.sums) if design.users else sums


def score(
    count: int,
    owners: Array,
    positions: Array,
    grades: Array,
    cutoffs: Array | None,
    design: Design,
) -> tuple[Array, Array]:
    """The nDCG and reward of ``count`` requests, from acted-on items in order of request."""
    if not (graded := grades > 0).all():
        owners, positions, grades = owners[graded], positions[graded], grades[graded]
    starts = np.concatenate([[0], np.bincount(owners, minlength=count).cumsum()])
    reward = np.bincount(owners, grades, count).astype(np.float64, copy=False)
    return design.ndcg(starts, positions, grades, cutoffs), reward


def add_up(sums: pl.DataFrame, keys: list[str], columns: list[str]) -> pl.DataFrame:
    """One row for each combination of ``keys``, of which the first should vary most."""
    if len(sums) < _WORTH_NUMBERING:
        return sums.group_by(keys, maintain_order=True).agg(pl.col(columns).sum())
    codes, rows = np.zeros(len(sums), np.int64), np.zeros(0, np.int64)
    for key in sums[keys]:
        if len(rows) and key.gather(rows).gather(codes).equals(key):
            continue  # The keys so far settle this one, as a user does a variant.
        own, distinct = encode(key if key.dtype == pl.String else key.cast(pl.Int64))
        if len(rows):
            own, distinct = encode(pl.Series(codes * len(distinct) + own))
        codes, rows = own.astype(np.int64), np.empty(len(distinct), np.int64)
        rows[codes] = np.arange(len(codes))
    totals = in_threads(lambda name: np.bincount(codes, sums[name].to_numpy()), columns)
    return sums[keys][rows].with_columns(**dict(zip(columns, totals, strict=True)))


def _refuse_interleaving(rows: pl.DataFrame, starts: Array) -> None:
    """Refuse a log whose requests commonly mix variants. The first thousand tell."""
    count = min(len(starts) - 1, 1000)
    variants = rows[: int(starts[count])].group_by("request").agg(pl.col("variant").n_unique())
    mixed = variants.filter(pl.col("variant") > 1)["request"]
    if len(mixed) > count / 10:
        raise InputError(
            f"Request {mixed.min()!r:.80} has rows of several variants, and so do others. An A/B "
            "test shows each request in one variant: give each shown list its own request id."
        )


def _labels(rows: pl.DataFrame, starts: Array, design: Design) -> pl.DataFrame:
    """``design.keys`` for each request, from its first row."""
    experiment = design.experiment
    keys = {"user": pl.col("user" if design.users else "request"), "variant": pl.col("variant")}
    keys |= {f"by:{name}": pl.col(name).cast(pl.String) for name in design.by}
    if experiment.cutoffs:
        device = pl.col(experiment.cutoff_by).cast(pl.String)
        keys["cutoff"] = device.replace_strict(
            experiment.cutoffs, default=design.k, return_dtype=pl.Int64
        )
    if design.days:
        keys["day"] = pl.col("time").dt.epoch("d")
    needed = dict.fromkeys(name for key in keys.values() for name in key.meta.root_names())
    return rows[list(needed)][starts[:-1]].select(**keys)

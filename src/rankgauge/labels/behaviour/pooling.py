"""Pools each query and item's impressions into one grade, and says what scale that has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding
from rankgauge.clicks import pbm
from rankgauge.inputs.scales import CURVE_ERROR, Scale
from rankgauge.labels.behaviour.correction import correction
from rankgauge.labels.behaviour.counting import Counts
from rankgauge.labels.behaviour.options import LEARNT, Judging
from rankgauge.labels.behaviour.prior import shrink

FEW_REPEATS = 0.05  # Where fewer rows show a pair again, only a correction makes grades rates.


@dataclass(frozen=True)
class Pooled:
    """``pairs`` has each pair's grade, impressions, their decayed weight and its examinations."""

    pairs: pl.DataFrame
    scale: Scale
    method: Mapping[str, Any]


def pool(counts: Counts, top: float, settings: Judging, notes: list[Finding]) -> Pooled:
    """Grade each pair of a query and an item. ``top`` caps a smoothed grade."""
    log, per = counts.selection.log, counts.selection.per
    cells = counts.cells.with_columns(pl.sum("requests").over("query")).drop_nulls("item")
    # A log of actions alone does not say how often an item was shown.
    actions_only = cells["clicks"].sum() == cells["shown"].sum()
    events = log.layout.events.values()
    no_impressions = actions_only or (bool(events) and "impression" not in events)
    of_user = no_impressions and per == "user"
    model, curve, cells = correction(counts, cells, actions_only or of_user, settings, notes)
    pair = pbm.pair_numbers(cells, ["query", "item"])

    strongest = of_user or (per == "request" and curve is None)
    repeats = 1 - (pair[-1] + 1) / float(cells["shown"].sum())
    once = repeats < FEW_REPEATS and curve is None
    once = once and settings.smoothing is None and not settings.propensity
    rated = not (strongest or once)
    if not cells["clicks"].sum():
        notes.append(Finding("no_actions", "No row has a graded action, so all grades are equal."))
    if once and per != "request":
        message = "Items are seldom or never shown twice, so grades are as mapped, not rates."
        notes.append(Finding("no_repeats", message))
    elif of_user:
        message = "Impressions are unknown, so an item's grade is its strongest action."
        notes.append(Finding("actions_only", message))
    elif actions_only and per != "request":
        message = "Impressions are unknown, so an item's grade is its mean over a query's requests."
        notes.append(Finding("actions_only", message))

    pairs = _by_pair(cells, pair, curve, per_request=actions_only and rated)
    unbiased = curve is not None or not settings.debias
    smoothing = settings.smoothing if rated else None
    if rated and smoothing is None:
        smoothing = 0.0 if unbiased else LEARNT
    if not rated:
        grade = pairs["largest"] if strongest else pairs["gain"] / pairs["impressions"]
    elif smoothing:
        strength = None if isinstance(smoothing, str) else smoothing
        grade = pl.Series(shrink(pairs, strength)).clip(0, top)
    else:  # A cap would cut the rare clicks of low positions, which stand for many.
        grade = (pairs["gain"] / pairs["examinations"]).fill_nan(0)

    # Ratings and users' purchases were not chosen from a ranker's lists, so they favour none.
    listed = "position" in log.columns or ("request" in log.columns and not no_impressions)
    ratings = per == "user" or all(action.least is not None for action in log.layout.actions)
    if unbiased and rated:
        scale = Scale.SMOOTHED if smoothing else Scale.RATE
    elif not unbiased and (listed or (rated and not ratings)):
        scale = Scale.UNCORRECTED
    else:
        scale = Scale.MAPPED
    method = {
        "pooling": "strongest" if strongest else "mean",
        "smoothing": smoothing,
        "position_bias": model,
        "propensity": None if curve is None else curve.propensity.round(4).tolist(),
    }
    return Pooled(pairs.with_columns(grade=grade), scale, method)


def _by_pair(
    cells: pl.DataFrame, pair: Array, curve: pbm.Curve | None, per_request: bool
) -> pl.DataFrame:
    """Each pair's sums. With ``per_request``, each of its query's requests is an examination."""
    # Without a curve, a prior by position would only repeat the bias.
    depth = np.ones(len(cells), int) if curve is None else cells["position"].to_numpy()
    chance = 1.0 if curve is None else curve.at(depth)
    shown, examinations = pl.col("shown"), pl.col("weight") * chance
    cells = cells.with_columns(examinations=examinations, depth=shown * depth, pair=pair)
    sums = {
        "examinations": pl.first("requests") if per_request else pl.sum("examinations"),
        "depth": pl.sum("depth") / shown.sum(),
        "impressions": shown.sum().cast(pl.Int64),
    }
    if curve is not None and curve.covariance.any():
        cells = cells.with_columns(tilt=pl.col("examinations") * pl.Series(_tilt(curve, cells)))
        sums[CURVE_ERROR] = (
            -pl.sum("gain") * pl.sum("tilt") / pl.sum("examinations") ** 2
        ).fill_nan(0)
    return cells.group_by("pair", maintain_order=True).agg(
        pl.first("query", "item"),
        pl.sum("gain", "squares", "acted", "weight"),
        pl.max("largest"),
        **sums,
    )


def _tilt(curve: pbm.Curve, cells: pl.DataFrame) -> Array:
    """For each cell, the change in log examination that is one standard error of the steepness.

    A ranker that departs from the logged order moves gain between high and low positions, so of
    all the errors that the curve can have, this is the one that affects a comparison.
    """
    indices, size = curve.indices(cells["position"].to_numpy()), len(curve.propensity)
    gain = np.bincount(indices, cells["gain"].to_numpy() / curve.propensity[indices], size)
    share, discount = gain / (gain.sum() or 1), 1 / np.log2(np.arange(size) + 2)
    moved = share * (discount - share @ discount)
    covariance = np.nan_to_num(curve.covariance)
    tilt: Array = covariance @ moved / (np.sqrt(max(moved @ covariance @ moved, 0)) or 1)
    return np.asarray(tilt - share @ tilt)[indices]

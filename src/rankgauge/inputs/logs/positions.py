"""Refuses a log whose positions cannot be trusted: overlooked, or counted in two ways."""

import math
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.inputs.logs.scanning import as_number
from rankgauge.inputs.tables.roles import bare, way_out

_POSITION = r"position|ordinal|rank|slot|^pos|pos$|index$|idx$"
_SOURCE = r"variant|.*(device|platform|application|version|browser|file)(type|name|id)?|app|os"
_ADVICE = "Count positions from 1 throughout, and leave an unknown position blank."
_BY_CHANCE = 1e-6  # A pattern that is less likely than this is taken to be real.


def refuse_overlooked_position(name: str, sample: pl.DataFrame, unused: Sequence[str]) -> None:
    """Refuse a log with no position if a column numbers each request's items, or says it does."""
    request, value = pl.col("#request"), pl.col("#value")
    for column in (column for column in unused if column in sample.columns):
        rows = sample.select(
            request, "item", as_number(column, sample.schema[column]).alias("#value")
        )
        rows = rows.filter(value >= 0).unique(["#request", "item"])
        if len(rows) < 2 or not (rows["#value"] % 1 == 0).all():
            continue
        requests, low, high, distinct, at_top = rows.select(
            requests=request.n_unique(),
            low=value.min(),
            high=value.max(),
            distinct=pl.struct(request, value).n_unique(),
            at_top=request.filter(value <= value.min().clip(1)).n_unique(),
        ).row(0)
        if distinct - requests < (len(rows) - requests) / 2 or low == high:
            continue
        named = re.search(_POSITION, bare(column)) and at_top >= min(requests, 3)
        numbers_lists = len(rows) >= 2 * requests and at_top > 0.8 * requests and high > 1
        numbers_lists &= requests >= 5 or high <= len(rows) / requests
        if low <= 2 and (named or (numbers_lists and distinct > 0.9 * len(rows))):
            raise InputError(
                f"{name} has no position column, but {column!r} may be one. If it is where each "
                f"item was shown, use {way_out('position', column)}. Otherwise remove it."
            )


def first_position(name: str, at_zero: int, at_one: int) -> int:
    """Whether positions count from 0 or 1, given how many shown items are at each."""
    if 0 < at_zero < at_one / 20:
        raise InputError(
            f"{name} has {counted(at_zero, 'row')} at position 0 and {at_one:,} at position 1, "
            f"so it is unclear where positions start. {_ADVICE}"
        )
    return 0 if at_zero else 1


def refuse_mixed_counting(name: str, rows: pl.DataFrame) -> None:
    """Refuse shown rows that count from 0, unless requests that start at 1 just lack their top.

    ``rows`` is a sample of whole requests, with any columns that might tell their sources apart.
    """
    position = pl.col("position")
    keys = [c for c in rows.columns if c not in ("#request", "position", "item", "event")]
    requests = (
        rows.drop_nulls("position")
        .group_by("#request")
        .agg(
            *(pl.col(key).first(ignore_nulls=True) for key in keys),
            position.min().alias("#low"),
            position.max().alias("#high"),
            position.n_unique().alias("#length"),
        )
        .sort("#request")
    )
    ends = requests.filter(pl.col("#low") == 0)["#high"]
    from_one = requests.filter(pl.col("#low") == 1)
    if ends.is_empty() or from_one.is_empty():
        return
    problem = f"{name} counts positions from 0, but"
    meanings = f"They may count from 1, or lack their top item. {_ADVICE}"
    for key in sorted(keys, key=lambda key: not re.fullmatch(_SOURCE, bare(key))):
        if (run := _run_without_zero(requests, key)) is None:
            continue
        # A list that only lacks its top item ends no deeper than the others.
        if (
            re.fullmatch(_SOURCE, bare(key))
            or run["#high"].to_numpy().max() > ends.to_numpy().max()
        ):
            first, last = run[key][0], run[key][-1]
            values = f"{first!s:.60}" + f" to {last!s:.60}" * (first != last)
            where = f"near rows {values}" if key == "#row" else f"whose {key} is {values}"
            raise InputError(f"{problem} the requests {where} start at 1. {meanings}")
    high = pl.col("#high")
    whole = from_one.filter(high == pl.col("#length"), high > 1, ~high.is_in(ends.implode()))
    as_long = whole.filter((high - 1).is_in(ends.implode()))
    commonest = whole["#high"].unique_counts().to_numpy().max(initial=0)
    by_chance = (len(from_one) / (len(from_one) + len(ends))) ** commonest
    if by_chance < _BY_CHANCE or len(as_long) > max(1, len(from_one) / 5):
        raise InputError(
            f"{problem} some requests run from 1 to {whole['#high'][0]:g}, where none that starts "
            f"at 0 ends. {meanings}"
        )


def _run_without_zero(requests: pl.DataFrame, key: str) -> pl.DataFrame | None:
    """The longest run of requests with no position 0 in order of ``key``, if chance is no cause."""
    ordered = requests.sort(pl.col(key).to_physical(), maintain_order=True)
    low = ordered["#low"].to_numpy()
    bounds = np.concatenate([[-1], np.flatnonzero(low == 0), [len(low)]])
    ones = np.diff(np.concatenate([[0], np.cumsum(low == 1)])[bounds.clip(0)])
    zeros, longest = len(bounds) - 2, int(ones.argmax())
    share = ones.sum() / (ones.sum() + zeros)
    if math.log(zeros + 1) + ones[longest] * math.log(share) > math.log(_BY_CHANCE):
        return None
    run = ordered[int(bounds[longest]) + 1 : int(bounds[longest + 1])]
    return run[len(run) // 20 : len(run) - len(run) // 20]  # Its ends may belong to neighbours.

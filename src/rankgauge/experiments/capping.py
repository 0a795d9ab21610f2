"""Caps heavy-tailed amounts, at limits that are found without reading any variant."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.results import Finding
from rankgauge.experiments.design import Design
from rankgauge.experiments.metrics import Total
from rankgauge.experiments.sums import by_request
from rankgauge.experiments.traffic import Traffic
from rankgauge.inputs.logs import Pages

_DIGITS = 3  # Amounts are counted by so many significant digits, so the counts stay small.


def capped(
    traffic: Traffic, columns: Sequence[str], quantile: float
) -> tuple[Design, dict[str, float], list[Finding]]:
    """The design with each request's amount in ``columns`` capped, the limits, and findings."""
    design, wanted = traffic.design, {f"business:{column}": column for column in columns}
    totals = {m.numerator for m in design.declared if m.numerator.name in wanted}
    if not totals:
        return design, {}, []
    read, count = traffic.columns(design), partial(_count_sizes, list(totals))
    with traffic.backend.by_user(traffic.log, read, count, True) as (each, _):
        sizes = pl.concat(frame for (frame,) in each(lambda frame: [frame]))
    limits, findings = {}, []
    for name, column in wanted.items():
        own = sizes.filter(pl.col("total") == name, pl.col("size") > 0).sort("size")
        if own.is_empty():
            continue
        ranks = own["count"].to_numpy().cumsum()
        limit = own["size"][int(np.searchsorted(ranks, quantile * (ranks[-1] - 1), "right"))]
        if not (lowered := int(own.filter(pl.col("size") > limit)["count"].sum())):
            message = f"{column} is not capped, as no request is above its limit of {limit:,g}."
            findings.append(Finding("not_capped", message))
            continue
        above = counted(lowered, "request")
        message = (
            f"{column} is capped at {limit:,g} a request, which lowers about {above}. Its figures "
            "are those of the capped amounts."
        )
        limits[name] = limit
        findings.append(Finding("capped", message))
    chosen = tuple(
        replace(m, numerator=replace(m.numerator, limit=limits[m.numerator.name]))
        if m.numerator.name in limits
        else m
        for m in design.chosen
    )
    return replace(design, chosen=chosen), {wanted[n]: x for n, x in limits.items()}, findings


def _count_sizes(totals: Sequence[Total], pages: Pages) -> pl.DataFrame:
    """How many requests have an amount of each size. Engines split rows by a ``user`` column."""
    return pl.concat(
        pl.Series("size", np.abs(by_request(pages, total)))
        .round_sig_figs(_DIGITS)
        .value_counts()
        .with_columns(pl.col("count").cast(pl.Int64), total=pl.lit(total.name), user=0)
        for total in totals
    )

"""Checks that adding up a column, such as revenue, is what the log means by it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.keys.grouping import group_rows, is_among
from rankgauge.inputs.logs.redelivery import DELIVERY
from rankgauge.inputs.logs.scanning import Scan, literal_names
from rankgauge.inputs.logs.schema import REVENUE
from rankgauge.inputs.tables.roles import bare, way_out
from rankgauge.inputs.tables.table import Table

# Shares of a column's total:
_MOST_LOST = 0.001  # on rows that belong to no request
_MOST_DUPLICATED = 0.01  # on exact duplicates
_EQUAL_ORDERS = 0.1  # on duplicate rows with no item, which two orders of one size can explain
_MOST_NOT_SHOWN = 0.5  # on items that were not shown, where each item's own amount counts
_MANY_VALUES = 10
_WAIT = r".*(latency|responsetime|loadtime|ttfb).*|took(ms)?"


def is_wait(name: str) -> bool:
    """Whether a column is named like a latency: one value a request, blank if not measured."""
    return bool(re.fullmatch(_WAIT, bare(name)))


def refusal(name: str, message: str) -> InputError:
    """Revenue is tested unasked, so its refusals also say how to do without it."""
    untested = f" To test without it, give {way_out(name, 'none')}."
    return InputError(message + untested * (name == REVENUE.name))


def settle(frame: pl.DataFrame, name: str, signs: Mapping[str, int]) -> pl.DataFrame:
    """Whole requests whose amount ``name`` has no blank and the right signs; a latency once."""
    amount, request = pl.col(name), pl.col("request")
    frame = frame.with_columns(amount.cast(pl.Float64).fill_nan(0).fill_null(0))
    if signs:
        sign = pl.col("event").replace_strict(signs, default=1, return_dtype=pl.Float64)
        frame = frame.with_columns(amount * sign)
    if not is_wait(name):
        return frame
    stated = amount.filter(amount != 0)
    repeated = (stated.min() == stated.max()).over(request)
    again = repeated & ~pl.struct(request, amount).is_first_distinct()
    return frame.with_columns(pl.when(again).then(0.0).otherwise(amount).alias(name))


def count_doubts(
    frame: pl.DataFrame, name: str, shown: pl.Expr, may_repeat: bool, counts: Counter[Any]
) -> None:
    """Add to ``counts`` the duplicates of an amount, and the requests that repeat one value."""
    amount, request = pl.col(name), pl.col("request")
    rows = (frame if may_repeat else frame.select(request, amount)).filter(amount != 0)
    counts["size", name] += rows.select(amount.abs().sum()).item()
    counts["blank", name] += len(frame) - len(rows)
    if (rows := rows.drop_nulls("request")).is_empty():
        return
    if may_repeat:
        counts["twice", name] += len(rows) - rows.hash_rows().n_unique()
    groups = group_rows(rows["request"])
    values, firsts = groups.arrange(rows[name].to_numpy()), groups.starts[:-1]
    low, several = np.minimum.reduceat(values, firsts), np.diff(groups.starts) > 1
    alike = several & (low == np.maximum.reduceat(values, firsts))
    counts.update({("several", name): int(several.sum()), ("alike", name): int(alike.sum())})
    if alike.sum() > several.sum() / 2:
        with_gaps = frame.select(request.filter(shown, amount == 0).unique()).to_series()
        counts["on_every_row", name] += int((~is_among(groups.ids.filter(alike), with_gaps)).sum())
        counts.update(("value", name, value) for value in np.unique(low[alike])[:_MANY_VALUES])


def check(scan: Scan, table: Table, name: str, counts: Counter[Any]) -> Iterator[Finding]:
    """Refuse an amount whose total could be read in two ways, or cannot be reached."""
    size, lost = counts["size", name], counts["lost", name]
    if lost > _MOST_LOST * size:
        raise refusal(
            name,
            f"{table.name}: {lost / size:.1%} of {name!r} is on events with no request id, or "
            "whose request names no user or time, so it cannot be counted. Fill those in, or "
            "remove the events.",
        )
    if lost:
        yield Finding("amounts_set_aside", f"The rows set aside hold {lost:,.6g} of {name!r}.")
    yield from _check_items(table.name, name, counts)
    if again := counts["redelivered", name]:
        message = f"Counted once: {again:,.6g} of {name!r} on events that were delivered again."
        yield Finding("redelivered", message)
    twice, equal_orders = float(counts["repeated", name]), 0.0
    if counts["twice", name]:  # A column that was not read, such as the time, may differ.
        with_item, equal_orders = _on_duplicates(scan, table, name)
        twice = with_item + equal_orders
    if twice - equal_orders > _MOST_DUPLICATED * size or equal_orders > _EQUAL_ORDERS * size:
        kind = "exact duplicates of other rows" if counts["twice", name] else "repeats of an order"
        raise refusal(
            name,
            f"{table.name}: {twice / size:.1%} of {name!r} is on {kind}, which could be one event "
            "logged twice or two equal amounts. Remove the duplicates, or add a column that tells "
            "them apart: an order_id, or within an order a line_id.",
        )
    if twice:
        message = f"Counted in full: {twice:,.6g} of {name!r} on duplicates of other rows."
        yield Finding("duplicate_amounts", message)
    # A fixed price is the same on all rows too, but then it is the same in other requests.
    values = sum(isinstance(key, tuple) and key[:2] == ("value", name) for key in counts)
    most, constant = 0.9 * counts["several", name], values == 1 and not counts["blank", name]
    on_every_row = counts["on_every_row", name] > max(most, 2) and not constant
    if on_every_row or (counts["alike", name] > most and values >= _MANY_VALUES):
        raise refusal(
            name,
            f"{table.name}: {name!r} repeats one value within a request, so it could be the "
            "request's total or each row's own amount. Put the request's total on one of its "
            "rows, and leave the others blank.",
        )


class PerhapsPrices(InputError):
    """A column called revenue, which nobody asked to test, may not be income at all."""


def refuse_prices(log: str, counts: Counter[Any]) -> None:
    """Revenue that nobody asked to test may be a fact about the item, and then is no guardrail."""
    stated = 1 - counts["blank", REVENUE.name] / counts["rows"]
    if stated > max(0.5, 2 * counts["acted"] / counts["kept"]):
        raise PerhapsPrices(
            f"{log}: 'revenue' is on {stated:.0%} of the rows, most of which have no action, so it "
            "could be the item's price, or income from showing it. To test it as income, give "
            "--business revenue (business= in Python).",
        )


def _check_items(log: str, name: str, counts: Counter[Any]) -> Iterator[Finding]:
    """In an interleaving test, an amount that is on no shown item belongs to no team."""
    size, no_item, not_shown = (counts[kind, name] for kind in ("size", "no_item", "not_shown"))
    if no_item > _MOST_LOST * size or not_shown > _MOST_NOT_SHOWN * size:
        raise refusal(
            name,
            f"{log}: {(no_item + not_shown) / size:.1%} of {name!r} is on rows with no item, or "
            "with one that their request did not show, so either team could have earned it. Put "
            "each amount on the item that was sold.",
        )
    if loose := no_item + not_shown:
        message = f"On no shown item, so credited to neither team: {loose:,.6g} of {name!r}."
        yield Finding("uncredited_amounts", message)


def _on_duplicates(scan: Scan, table: Table, name: str) -> tuple[float, float]:
    """The amount on rows that repeat another but for their delivery: with an item, and without."""
    columns = literal_names(table.columns)
    columns = [c for c in columns if c == name or not re.fullmatch(DELIVERY, bare(c))]
    parts = scan(table, columns, partial(_fingerprints, columns, name))
    rows = pl.concat(frame for part in parts for frame in part)
    again, size = rows.filter(~pl.col("hash").is_first_distinct()), pl.col("size")
    sums = again.select(a=size.filter(pl.col("item")).sum(), b=size.filter(~pl.col("item")).sum())
    return sums["a"][0], sums["b"][0]


def _fingerprints(columns: Sequence[str], name: str, table: Table) -> list[pl.DataFrame]:
    frames = []
    size = pl.col(name).cast(pl.Float64).fill_nan(0).abs()
    for batch in table.batches(columns):
        rows = batch.filter(size > 0).drop(c.name for c in batch if c.dtype.is_object())
        hashes = rows.cast({pl.Int64: pl.String}).hash_rows()  # An id's type can vary by batch.
        frames.append(rows.select(size=size, item=pl.col("item").is_not_null(), hash=hashes))
    return frames

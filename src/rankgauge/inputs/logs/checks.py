"""Refuses bad rows, and logs that would lose too much to the cleaning."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.inputs.logs.pages import Layout
from rankgauge.inputs.tables.table import Table

MOST_CLASHES = 0.1  # the share of rows past which the request column cannot be naming one list
MOST_ACTED_CLASHES = 0.01  # the share of acted-on items that may be lost to clashes
MOST_SECOND_LISTS = 0.02  # the share of requests whose positions may restart unexplained
LAST_POSITION = 10**9
_SURELY_SOME = 20  # expected clicks, past which none at all is no chance

_TWO_LISTS = (
    "That could be a later page or another list. Add a page or offset column (--column page=NAME "
    "names one; in UBI it is a key of query_attributes), or give each list its own request id."
)


def check_rows(
    table: Table, layout: Layout, batch: pl.DataFrame, required: Sequence[str], counts: Counter[Any]
) -> None:
    """Refuse a bad row. ``counts`` gains the rows, and the shown items at positions 0 and 1."""
    first, items = counts["rows"], batch["item"]
    counts["rows"] += len(batch)

    def refuse(bad: pl.Series, problem: str) -> None:
        if bad.any():
            row = bad.arg_true()[0]
            values = batch.row(row, named=True)
            raise InputError(f"{table.place(first + row)}: {problem.format(**values)}")

    if "impression" in batch.columns:
        refuse(
            batch["impression"] > 1,
            "the row stands for {impression:g} impressions. Give one row for each time that "
            "an item was shown, not totals.",
        )
    for name in (name for name in required if batch[name].has_nulls()):
        bad = batch[name].is_null() & items.is_not_null()
        refuse(bad, f"the {name} is missing. Fill it in or remove the row.")
    positions = batch.get_column("position", default=None)
    if items.has_nulls() and not layout.events:
        bad = items.is_null() if positions is None else items.is_null() & positions.is_not_null()
        refuse(bad, "the item is missing. Fill it in, or remove the row.")
    if positions is None or positions.null_count() == len(positions):
        return
    low, high = batch.select(low=pl.min("position"), high=pl.max("position")).row(0)
    if low < 0 or high > LAST_POSITION or positions.dtype.is_float():
        refuse(
            ~positions.is_between(0, LAST_POSITION) | (positions % 1 != 0),
            "the position is {position:g}. Give whole numbers from 0 or 1, and leave it "
            "blank for an item that was not shown.",
        )
    if low == 0 or not table.in_memory:
        if layout.events or "impression" in batch.columns:
            positions = batch.filter(layout.shown(batch.columns))["position"]
        counts.update({at: int((positions == at).sum()) for at in (0, 1)})


def refuse_common_clashes(name: str, source: str, counts: Counter[Any]) -> None:
    if counts["position_clash"] > MOST_CLASHES * counts["rows"]:
        raise InputError(
            f"{name}: {counted(counts['position_clash'], 'row')} put a second item at "
            f"a position of their request, which is read from {source!r}. "
            f"{_TWO_LISTS} If that column is not the request, use --column request=NAME, or "
            "remove it."
        )


def refuse_lost_lists(name: str, counts: Counter[Any]) -> None:
    """A few clashes are set aside, but not second lists or many actions."""
    if counts["second_list"] > MOST_SECOND_LISTS * counts["requests"]:
        problem = f"positions restart within {counted(counts['second_list'], 'request')}"
    elif counts["acted_clash"] > max(1, MOST_ACTED_CLASHES * counts["acted"]):
        problem = f"{counts['acted_clash']:,} items with an action share another's position"
    else:
        return
    raise InputError(f"{name}: {problem}. {_TWO_LISTS}")


def refuse_unmatched_actions(name: str, counts: Counter[Any]) -> None:
    """Refuse events whose actions all miss their impressions, in the log or in a large variant."""
    variants = [key[1] for key in counts if isinstance(key, tuple) and key[0] == "shown in"]
    idle = [
        v
        for v in variants
        if counts["shown in", v] > counts["kept"] / 20 and not counts["acted in", v]
    ]
    if not counts["acted"] and counts["never_shown"] > 1:
        where = ""
    elif idle and counts["never_shown"] > max(10, counts["acted"] / 40):
        where = f" of the variant {idle[0]!r}"
    else:
        return
    raise InputError(
        f"{name}: no action{where} is on an item that its request showed. Check that impressions "
        "and actions spell ids alike. If an action's row also stands for its impression, rename "
        "the event 'impression' to 'none'."
    )


def refuse_clickless_variant(name: str, counts: Counter[Any], unread: Counter[str]) -> None:
    """Refuse a variant that has no clicks, where an ungraded event could be them."""
    variants = [key[1] for key in counts if isinstance(key, tuple) and key[0] == "shown in"]
    rate = sum(counts["clicked in", variant] for variant in variants) / counts["kept"]
    for variant in (variant for variant in variants if not counts["clicked in", variant]):
        expected = rate * counts["shown in", variant]
        names = [event for event, count in unread.most_common() if count > expected / 2]
        if expected > _SURELY_SOME and names:
            raise InputError(
                f"{name}: the variant {variant!r} has no click. Either its clicks are among the "
                f"events that have no grade ({', '.join(names[:5])}), and need one with --grades; "
                "or it was never clicked, and those events can be removed."
            )

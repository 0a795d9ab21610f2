"""The leading items of the ranker whose clicks are estimated."""

from collections.abc import Callable

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, owners
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.checks import RANK_CHECK_DEPTH, compare_with_ranks, refuse_distances
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import NotANumber, top_rows
from rankgauge.scoring.pairing import ranking_scores

Discount = Callable[[Array], Array]

PAIR = ["query", "item"]


def leading_items(run: Lists, order: str | None, k: int, discount: Discount) -> pl.DataFrame:
    """The run's leading items, with their discount and their chance of being in the top k.

    Tied items take the mean over the ranks of their tie; a repeated item counts at its best.
    """
    scores = ranking_scores(run, Options(order=order), slice(0, run.starts[-1]))
    try:
        top = top_rows(scores, run.starts, max(k, RANK_CHECK_DEPTH))
    except NotANumber as error:
        raise run.refuse_nan(error.args[0]) from None
    rows, first, end = run.rows()[top.rows], top.first, top.first + top.size
    if run.ranks is not None and not order:
        votes = compare_with_ranks(top, run.ranks[top.rows], max(k, RANK_CHECK_DEPTH))
        refuse_distances(run.name, *(int(mask.sum()) for mask in votes))
    totals = np.append(0, discount(np.arange(1, end.max() + 1)).cumsum())
    columns = {
        "query": run.queries.gather(owners(top.starts)),
        "item": run.items_at(rows),
        "rank": first + 1,
        "last_rank": end,
        "discount": (totals[end] - totals[first]) / top.size,
        "in_top": (np.clip(k, first, end) - first) / top.size,
    }
    return pl.DataFrame(columns).unique(PAIR, keep="first", maintain_order=True)

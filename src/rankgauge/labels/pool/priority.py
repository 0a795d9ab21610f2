"""Orders unjudged pairs by what they could do to a comparison.

An unjudged item earns nothing, so a partial pool favours the runs that it happens to cover. The
runs therefore take turns: the one with the most at stake in unjudged items goes next, and names
the item that could add most to its lead over another run.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rankgauge.base.hashing import stable_hash
from rankgauge.base.ragged import Array
from rankgauge.inputs.tables.schemas import PAIR
from rankgauge.scoring.gains import discounts
from rankgauge.scoring.options import Options

# Stakes are counted in whole parts, so that equal ones are equal in any order of summing.
_PARTS = 2**52
EVEN = 0.02  # Runs are evenly covered if their stakes in unjudged items differ by no more.


def stakes(tables: Sequence[pl.DataFrame], k: int, weights: pl.DataFrame) -> pl.DataFrame:
    """For each run's unjudged rows: the share of a perfect mean DCG@k that each stands for.

    ``weights`` has each ``query`` and its ``weight``. Tied items share their positions.
    """
    reach = pl.Series(np.concatenate([[0], discounts(Options(), k).cumsum()]))
    rows = pl.concat(
        table.filter(pl.col("grade").is_null()).select(*PAIR, "first", "size", run=pl.lit(at))
        for at, table in enumerate(tables)
    ).join(weights, "query")
    first, size = rows["first"], rows["size"]
    discount = (reach.gather((first + size).clip(0, k)) - reach.gather(first)) / size
    share = discount * rows["weight"] / (reach[k] * (weights["weight"].sum() or 1))
    return rows.select(*PAIR, "run", stake=(share * _PARTS).cast(pl.Int64))


def prioritised(rows: pl.DataFrame, runs: int, seed: int, budget: int | None) -> pl.DataFrame:
    """Each pair of ``stakes`` once, in order, with its ``priority``.

    That is the most that the pairs from there on could add to one run's lead over another.
    ``behind`` is the index of that run, if it is then clearly less covered than another. The list
    may stop at the first pair past the ``budget`` that finds no run behind.
    """
    # What every run gives an item moves no difference. A lone run is set against an empty one.
    common = pl.when(pl.len() == max(runs, 2)).then(pl.min("stake")).otherwise(0)
    pairs = shuffled(rows.group_by(PAIR).agg(common=common), seed).with_row_index("pair")
    leads = rows.join(pairs, PAIR).select("pair", "run", lead=pl.col("stake") - pl.col("common"))
    leads = leads.filter(pl.col("lead") > 0).sort("pair")
    count = len(pairs) if budget is None else min(budget + 1, len(pairs))
    order, left, behind = _take_turns(leads, runs, len(pairs), count)
    ranked = pairs[order].select(
        *PAIR,
        priority=pl.Series(left, dtype=pl.Float64) / _PARTS,
        behind=pl.Series(behind, dtype=pl.Int64),
    )
    agreed = pairs.join(leads, "pair", "anti").sort(-pl.col("common"), "pair")
    agreed = agreed.head(max(count - len(order), 0)).select(*PAIR, priority=pl.lit(0.0))
    both = pl.concat([ranked, agreed], how="diagonal")
    return both.with_columns(pl.col("priority").round_sig_figs(6))


def shuffled(frame: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Rows in a random order that depends only on their ids, with each query's rows together."""
    keys = _hashes(frame["query"], f"pool {seed}")
    if "item" not in frame.columns:
        return frame[np.argsort(keys)]
    mixed = (keys ^ _hashes(frame["item"], "item")) * np.uint64(0x9E3779B97F4A7C15)
    return frame[np.lexsort((mixed, keys))]


def _hashes(ids: pl.Series, salt: str) -> Array:
    distinct = ids.unique()
    hashes = pl.Series([stable_hash(each, salt) for each in distinct], dtype=pl.UInt64)
    return ids.replace_strict(distinct, hashes).cast(pl.UInt64).to_numpy()


def _take_turns(
    leads: pl.DataFrame, runs: int, pairs: int, count: int
) -> tuple[list[int], list[int], list[int | None]]:
    """At least ``count`` pairs. Before each: the most that one run had open, and who was behind."""
    pair, run, lead = (column.to_numpy() for column in leads)
    starts = np.searchsorted(pair, np.arange(pairs + 1)).data
    best_first = np.argsort(-lead, kind="stable")
    queues = [iter(best_first[run[best_first] == each].data) for each in range(runs)]
    heads = [next(queue, 0) for queue in queues]
    left = [int(lead[run == each].sum()) for each in range(runs)]
    pair_of, run_of, lead_of = (np.ascontiguousarray(a).data for a in (pair, run, lead))
    taken, order, before, behind = bytearray(pairs), list[int](), [], list[int | None]()
    while (most := max(left)) and (len(order) < count or behind[-1] is not None):
        behind.append(left.index(most) if most - min(left) > EVEN * _PARTS else None)
        offers = []
        for each in range(runs):
            if left[each] == most:
                while taken[pair_of[heads[each]]]:
                    heads[each] = next(queues[each])
                offers.append((-lead_of[heads[each]], pair_of[heads[each]]))
        chosen = min(offers)[1]  # The order of the runs plays no part.
        taken[chosen] = True
        order.append(chosen)
        before.append(most)
        for row in range(starts[chosen], starts[chosen + 1]):
            left[run_of[row]] -= lead_of[row]
    return order, before, behind

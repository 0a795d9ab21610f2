"""The level of chance for a ranker that picks its items at random from a whole catalogue."""

from typing import NoReturn

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array, owners
from rankgauge.evaluation.details import chance_plan
from rankgauge.evaluation.partition import Partition
from rankgauge.inputs.keys.grouping import is_among, locate
from rankgauge.inputs.lists import Lists
from rankgauge.scoring.definitions import Needs
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.pairing import Job
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranking import Ranking
from rankgauge.scoring.sums import Hits

_LISTED = 0.99  # A table that has less than this share of the ranked items is not their catalogue.
_SAMPLE = 100_000  # the most ranked items from which that share is estimated


def has_chance(plan: Plan) -> bool:
    """Whether the metrics have an exact mean over all orders."""
    return Needs.TIE_ORDER not in plan.needs and not chance_plan(plan).refusal()


def catalogue_chance(
    partition: Partition, job: Job, plan: Plan, catalogue: pl.Series
) -> Measured | None:
    """The expected values of a random ranking of ``catalogue``, as long as the first run's.

    The queries are in the order of that run's table. ``None`` means that there is no such level:
    the run ranks other items, or the metrics depend on more than the grades that it finds.
    """
    pairing, goals = job.pairings[0], partition.goals
    longest = int(pairing.lengths.max(initial=1))
    whole = chance_plan(plan).but(max_rank=min(longest, plan.options.max_rank or longest))
    (plan, *others), ranked = (
        whole.on_scale(partition.highest_grade).split(),
        pairing.run.grouped_items(),
    )
    sample = ranked.gather_every(1 + len(ranked) // _SAMPLE)
    if (
        others
        or plan.refusal()
        or plan.needs & Needs.ITEMS
        or {plan.options.ideal, plan.options.relevant_among} & {"retrieved", "shared"}
        or (goals and goals.business.reshapes_gain)
        or is_among(sample, catalogue).sum() < _LISTED * len(sample)
    ):
        return None
    judged, rows = pairing.judged(slice(0, count := len(pairing.queries)))
    listed = is_among(pairing.truth.items[rows], catalogue)
    # The whole catalogue is one tie, and metrics are exact under ties.
    query, grades = owners(judged.starts)[listed], judged.grades[listed].astype(np.float64)
    lengths = len(catalogue) - _excluded(partition.exclude, pairing.queries, catalogue)
    hits = Hits(count, query, np.zeros_like(query), lengths[query], grades).in_fixed_order()
    measured = plan.measure(Ranking(hits, lengths, judged, _no_rows, job.cutoffs[0]))
    return measured if (order := pairing.truth_order()) is None else measured.take(order)


def _excluded(exclude: Lists | None, queries: pl.Series, catalogue: pl.Series) -> Array:
    """How many of the catalogue's items each query may not be shown."""
    if exclude is None:
        return np.zeros(len(queries), np.int64)
    pairs = exclude.pairs().unique()
    rows = locate(pairs["query"], queries)[is_among(pairs["item"], catalogue)]
    return np.bincount(rows[rows >= 0], minlength=len(queries))


def _no_rows() -> NoReturn:
    raise TypeError("A random ranking of the catalogue has no rows.")

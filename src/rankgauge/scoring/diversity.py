"""alpha-nDCG's gains: an item earns for each subtopic it covers, less each time that recurs."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rankgauge.base.kernels import Array, helper, kernel
from rankgauge.base.ragged import sorted_distinct, starts_of
from rankgauge.inputs.grouping import encode
from rankgauge.scoring.ordering import EVERYTHING
from rankgauge.scoring.pairing import Pairing, Ranking, text_order
from rankgauge.scoring.plan import Mark, Measured, Plan, mark
from rankgauge.scoring.ranked import Judged


@dataclass(frozen=True)
class Coverage:
    """Judgment ``j`` covers the subtopics ``topics[starts[j]:starts[j + 1]]``."""

    starts: Array
    topics: Array
    topic_count: int

    @classmethod
    def of(cls, judgments: Array, subtopics: pl.Series, judgment_count: int) -> "Coverage":
        """From pairs of a judgment's row and a subtopic, in any order and perhaps repeated."""
        codes, names = encode(subtopics)
        rows, topics = np.divmod(
            sorted_distinct(judgments * max(len(names), 1) + codes), max(len(names), 1)
        )
        return cls(starts_of(np.bincount(rows, minlength=judgment_count)), topics, len(names))


def measure_diversity(
    pairing: Pairing, coverage: Coverage, plan: Plan, cutoffs: Array | None, n_jobs: int
) -> Measured:
    """``plan``'s metrics on novelty gains. These depend on order, so a tie needs one."""
    (plan,) = plan.split()
    by_id = plan.options.ties in ("expected", "best", "worst")
    ties = "id_ascending" if by_id else plan.options.ties
    plan = plan.but(gain="linear", ideal="judged", ties=ties)
    depth = plan.depth(cutoffs) if not plan.options.max_rank else EVERYTHING
    covers = np.diff(coverage.starts) > 0
    id_order = text_order(pairing.truth.items, covers, descending=False)

    def regrade(ranking: Ranking) -> Ranking:
        judged, rows = ranking.judged, ranking.judged_rows
        lows, highs = coverage.starts[:-1][rows], coverage.starts[1:][rows]
        gains, ideal = np.full(len(ranking.found), np.nan), np.zeros(len(lows))
        shared = (
            lows,
            highs,
            coverage.topics,
            1 - plan.options.diversity_alpha,
            np.ones(coverage.topic_count),
        )
        _earn(ranking.top.starts, ranking.found, *shared, gains)
        _greedy(judged.lows, judged.highs, id_order[rows].copy(), depth, *shared, ideal)
        return replace(ranking, grades=gains, judged=Judged(ideal, judged.lows, judged.highs))

    measured = pairing.measure(plan, cutoffs, n_jobs, regrade)
    if by_id:
        mark(measured.marks, measured.marks & Mark.TIED > 0, Mark.TIED_BY_ID)
        measured.marks[:] &= ~np.uint16(Mark.TIED)
    return measured


@kernel(writes="worth gains", cost=10)
def _earn(
    starts: Array,
    found: Array,
    lows: Array,
    highs: Array,
    topics: Array,
    keeps: float,
    worth: Array,
    gains: Array,
) -> None:
    """``worth`` is what each subtopic still earns; it is all ones between queries."""
    for q in range(len(starts) - 1):
        for row in range(starts[q], starts[q + 1]):
            if found[row] >= 0:
                gains[row] = _spend(topics[lows[found[row]] : highs[found[row]]], worth, keeps)
        for place in found[starts[q] : starts[q + 1]]:
            if place >= 0:
                for topic in topics[lows[place] : highs[place]]:
                    worth[topic] = 1.0


@kernel(writes="id_order worth ideal", cost=30)
def _greedy(
    firsts: Array,
    ends: Array,
    id_order: Array,
    depth: int,
    lows: Array,
    highs: Array,
    topics: Array,
    keeps: float,
    worth: Array,
    ideal: Array,
) -> None:
    """Take the item that earns most, or the largest id among equals, and repeat."""
    for q in range(len(firsts)):
        for rank in range(min(depth, ends[q] - firsts[q])):
            chosen, most = -1, 1e-18  # Smaller gains no longer change a sum.
            for place in range(firsts[q], ends[q]):
                if id_order[place] > 0:
                    gain = _spend(topics[lows[place] : highs[place]], worth, 1.0)
                    if gain > most or (gain == most and id_order[place] > id_order[chosen]):
                        chosen, most = place, gain
            if chosen < 0:
                break
            ideal[firsts[q] + rank] = _spend(topics[lows[chosen] : highs[chosen]], worth, keeps)
            id_order[chosen] = 0
        for place in range(firsts[q], ends[q]):
            for topic in topics[lows[place] : highs[place]]:
                worth[topic] = 1.0


@helper
def _spend(topics: Array, worth: Array, keeps: float) -> float:
    gain = 0.0
    for topic in topics:
        gain += worth[topic]
        worth[topic] *= keeps
    return gain

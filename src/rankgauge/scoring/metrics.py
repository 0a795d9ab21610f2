"""Every metric. Names, help and the reference table all derive from this file.

A formula takes a chunk of ranked queries ``r`` and each one's cutoff ``k``, and gives a value for
each query. NumPy is not imported here, because ``--help`` reads this file.
"""

from typing import TYPE_CHECKING

from rankgauge.scoring.definitions import DEFINITIONS as DEFINITIONS
from rankgauge.scoring.definitions import Needs, metric, metric_over_all

if TYPE_CHECKING:
    from rankgauge.base.ragged import Array
    from rankgauge.scoring.exposure import Shown
    from rankgauge.scoring.options import Options
    from rankgauge.scoring.ranked import Ranked


@metric(Needs.GAINS | Needs.IDEAL, bounded=True, linear=True)
def ndcg(r: "Ranked", k: "Array") -> "Array":
    """DCG divided by the DCG of the ideal list."""
    return ratio(dcg(r, k), idcg(r, k))


@metric(Needs.GAINS, linear=True)
def dcg(r: "Ranked", k: "Array") -> "Array":
    """The sum of each item's gain times its position's discount."""
    return r.total(r.gain, k, r.discounts)


@metric(Needs.GAINS | Needs.IDEAL, linear=True)
def idcg(r: "Ranked", k: "Array") -> "Array":
    """The DCG of the ideal list."""
    return r.ideal_total(k)


@metric(Needs.GAINS, linear=True, discounted=False)
def cg(r: "Ranked", k: "Array") -> "Array":
    """The sum of gains, with no discount."""
    return r.total(r.gain, k)


@metric(Needs.RELEVANCE, bounded=True)
def precision(r: "Ranked", k: "Array") -> "Array":
    """Relevant items found, divided by k (with no cutoff, by the ranking's length)."""
    return ratio(r.found(k), r.slots(k))


@metric(Needs.RELEVANCE, bounded=True)
def recall(r: "Ranked", k: "Array") -> "Array":
    """Relevant items found, divided by all relevant items."""
    return ratio(r.found(k), r.relevant_count)


@metric(Needs.RELEVANCE, bounded=True)
def f1(r: "Ranked", k: "Array") -> "Array":
    """The harmonic mean of precision and recall."""
    return ratio(2 * r.found(k), r.slots(k) + r.relevant_count)


def _map_refusal(options: "Options") -> str | None:
    unordered = options.ties == "expected" and options.map_denominator == "found"
    return 'map_denominator="found" needs an order for ties. Add ties="id".' if unordered else None


@metric(Needs.RELEVANCE, bounded=True, refusal=_map_refusal)
def map_(r: "Ranked", k: "Array") -> "Array":
    """The precision at each relevant item found, summed and divided by all relevant items."""
    if r.options.map_denominator == "found":
        return ratio(r.precision_total(k), r.found(k))
    capped = r.options.map_denominator == "capped"
    return ratio(r.precision_total(k), r.relevant_count.clip(max=k) if capped else r.relevant_count)


@metric(Needs.RELEVANCE, bounded=True)
def mrr(r: "Ranked", k: "Array") -> "Array":
    """One over the rank of the first relevant item."""
    return r.stop_total(r.relevant, k, r.reciprocals)


@metric(Needs.RELEVANCE, bounded=True)
def hit_rate(r: "Ranked", k: "Array") -> "Array":
    """1 if any relevant item is found, else 0."""
    return r.stop_total(r.relevant, k)


@metric(
    Needs.RELEVANCE,
    bounded=True,
    cutoff=False,
    depth=lambda judged, options: judged.relevant_count(options),
)
def r_precision(r: "Ranked", k: "Array") -> "Array":
    """Precision at R, the number of relevant items."""
    return recall(r, r.relevant_count)


@metric(Needs.GRADE_SCALE, bounded=True)
def err(r: "Ranked", k: "Array") -> "Array":
    """One over the rank where a reader stops, who does so with chance (2^g - 1) / 2^max_grade."""
    grade, top = r.hits.grade.clip(min=0), r.max_grade
    stop = grade if r.options.stop_chance == "grade" else 2.0 ** (grade - top) - 2.0**-top
    return r.stop_total(stop, k, r.reciprocals)


@metric(Needs.RELEVANCE, bounded=True)
def rbp(r: "Ranked", k: "Array") -> "Array":
    """The rate of relevant items for a reader who goes on with chance `persistence`."""
    worth = r.relevant if r.options.rbp_gain == "binary" else r.gain
    if r.options.rbp_gain == "scaled":
        worth = worth / r.best_gain.clip(min=1)[r.hits.query]
    return r.total(worth, k, r.geometric)


def _bpref_refusal(options: "Options") -> str | None:
    unordered = options.ties == "expected" and options.max_rank
    return 'bpref with max_rank needs an order for ties. Add ties="id".' if unordered else None


@metric(Needs.RELEVANCE | Needs.JUDGMENTS, bounded=True, cutoff=False, refusal=_bpref_refusal)
def bpref(r: "Ranked", k: "Array") -> "Array":
    """How rarely judged irrelevant items outrank relevant ones. A negative grade is unjudged."""
    return ratio(r.preference_total(), r.relevant_count)


@metric(Needs.JUDGMENTS, bounded=True)
def judged(r: "Ranked", k: "Array") -> "Array":
    """The share of the top k, or of a shorter ranking, that has a judgment."""
    return ratio(r.total(1.0, k), r.length.clip(max=k))


@metric(Needs.RELEVANCE | Needs.SUBTOPICS | Needs.TIE_ORDER, bounded=True)
def alpha_ndcg(r: "Ranked", k: "Array") -> "Array":
    """nDCG where a subtopic's gain shrinks by alpha each time it recurs; greedy ideal."""
    decay, subtopics = 1 - r.options.diversity_alpha, r.subtopics
    earned = r.top.total(subtopics.novelty(r.top.judgments, decay), k, r.discounts)
    ideal = r.best_total(subtopics.greedy_novelty(r.judged.starts, k, decay), k)
    return ratio(earned, ideal).clip(max=1)  # A ranking can beat the greedy ideal.


@metric(Needs.ITEMS | Needs.TRAIN)
def novelty(r: "Ranked", k: "Array") -> "Array":
    """The list's mean of -log2(the share of `train`'s users who have the item)."""
    return r.top.mean(r.train.surprise(r.top.ids), k)


@metric(Needs.ITEMS | Needs.TRAIN, lower_is_better=True)
def popularity(r: "Ranked", k: "Array") -> "Array":
    """The list's mean of each item's interactions in `train`. Lower is better."""
    return r.top.mean(r.train.count(r.top.ids), k)


@metric(Needs.ITEMS | Needs.FEATURES)
def list_diversity(r: "Ranked", k: "Array") -> "Array":
    """The mean distance of the list's pairs: 1 - cosine of `vectors`, else Jaccard's of labels."""
    size = r.length.clip(max=k)
    pairs = size * (size - 1) / 2
    return ratio((pairs - r.top.similarity(k)).clip(min=0) * (pairs > 0), pairs)


@metric_over_all()
def coverage(items: "Shown") -> float:
    """The share of the catalogue that is in any query's top k. One value for all queries."""
    return float(items.chance.mean())


@metric_over_all(lower_is_better=True)
def gini(items: "Shown") -> float:
    """How unequally the catalogue's items appear in the top k: 0 is even, and best. One for all."""
    counts = items.lists[items.lists.argsort()]
    return float(1 - (2 * counts.cumsum().sum() / counts.sum() - 1) / len(counts))


def ratio(part: "Array", whole: "Array") -> "Array":
    """``part / whole``, where a whole of 0 has a part of 0."""
    quotient: Array = part / (whole + (whole == 0))
    return quotient

"""The loops behind the metrics. Each gives the exact expected value over all orders of a tie.

Query ``q`` owns the hits ``starts[q]:starts[q + 1]``, in rank order. A hit's tie starts at rank
``first`` (from 0) and holds ``size`` items, of which only the judged ones are hits.
"""

from collections.abc import Sequence

from rankgauge.base.kernels import Array, helper, kernel

Numbers = Array | Sequence[float]
Ranks = Array | Sequence[int]


@helper
def weighted_sum(
    values: Numbers, first: Ranks, size: Ranks, k: int, weights: Numbers, running: Numbers
) -> float:
    """One list's sum of value times position weight. ``running`` is the weights' running total."""
    total = 0.0
    for hit in range(len(values)):
        rank, tied = first[hit], size[hit]
        if rank >= k:
            break
        if tied == 1:
            total += values[hit] * weights[rank]
        else:
            total += values[hit] * (running[min(rank + tied, k)] - running[rank]) / tied
    return total


@kernel(writes="out", cost=4)
def weighted_sums(
    starts: Array,
    first: Array,
    size: Array,
    values: Array,
    cut: Array,
    weights: Array,
    running: Array,
    shared_ranks: bool,
    out: Array,
) -> None:
    """With ``shared_ranks``, every list reads ``first`` and ``size`` from their beginning."""
    for q in range(len(out)):
        low = 0 if shared_ranks else starts[q]
        listed = values[starts[q] : starts[q + 1]]
        out[q] = weighted_sum(listed, first[low:], size[low:], cut[q], weights, running)


@kernel(writes="out", cost=8)
def precision_sums(
    starts: Array, first: Array, size: Array, relevant: Array, cut: Array, out: Array
) -> None:
    """The sum of the precision at each relevant item."""
    for q in range(len(out)):
        total, before, hit = 0.0, 0.0, starts[q]
        while hit < starts[q + 1] and first[hit] < cut[q]:
            rank, tied = first[hit], size[hit]
            end, found = _tie(first, relevant, hit, starts[q + 1])
            if found:
                others = (found - 1) / max(tied - 1, 1)  # chance that a tied neighbour is relevant
                for j in range(min(tied, cut[q] - rank)):
                    total += found / tied * (before + 1 + j * others) / (rank + j + 1)
            before, hit = before + found, end
        out[q] = total


@kernel(writes="passing out", cost=10)
def stop_sums(
    starts: Array,
    first: Array,
    size: Array,
    stop: Array,
    cut: Array,
    weights: Array,
    passing: Array,
    out: Array,
) -> None:
    """The expected weight of the position where a reader stops, who does so at ``stop[hit]``.

    Within a tie, ``passing[j]`` is the chance of getting past its first j positions: the mean,
    over all its subsets of j items, of passing each. It is built up one hit at a time.
    """
    for q in range(len(out)):
        total, reading, hit = 0.0, 1.0, starts[q]
        while hit < starts[q + 1] and first[hit] < cut[q] and reading != 0:
            rank, tied = first[hit], size[hit]
            end, stops = _tie(first, stop, hit, starts[q + 1])
            if tied == 1:
                total += reading * stops * weights[rank]
                reading *= 1 - stops
            elif stops:
                reach = min(tied, cut[q] - rank)
                if stops * reach > 45 * tied:  # Further on, the chance is below e^-45.
                    reach = int(45 * tied / stops)
                items = tied - (end - hit)
                for j in range(reach + 1):
                    passing[j] = 1.0
                for member in range(hit, end):
                    items += 1
                    for j in range(min(items, reach), 0, -1):
                        passing[j] += j / items * (passing[j - 1] * (1 - stop[member]) - passing[j])
                for j in range(reach):
                    total += reading * (passing[j] - passing[j + 1]) * weights[rank + j]
                reading *= max(passing[reach], 0.0)
            hit = end
        out[q] = total


@kernel(writes="out", cost=8)
def preference_sums(
    starts: Array,
    first: Array,
    relevant: Array,
    rejected: Array,
    relevant_count: Array,
    rejected_count: Array,
    out: Array,
) -> None:
    """Each relevant item's share of not being outranked by rejected (judged irrelevant) ones."""
    for q in range(len(out)):
        total, above, hit = 0.0, 0, starts[q]
        scale = max(1, min(relevant_count[q], rejected_count[q]))
        while hit < starts[q + 1]:
            end, found = _tie(first, relevant, hit, starts[q + 1])
            beside = int(_tie(first, rejected, hit, end)[1])
            outranked = 0
            for passed in range(beside + 1):  # Each count of tied ones above is equally likely.
                outranked += min(above + passed, relevant_count[q])
            total += found * (1 - outranked / (beside + 1) / scale)
            above, hit = above + beside, end
        out[q] = total


@kernel(writes="out", cost=2)
def count_at_least(values: Array, lows: Array, highs: Array, lowest: float, out: Array) -> None:
    for q in range(len(out)):
        listed, count = values[lows[q] : highs[q]], 0
        for i in range(len(listed)):
            count += listed[i] >= lowest
        out[q] = count


@helper
def _tie(first: Array, values: Array, hit: int, limit: int) -> tuple[int, float]:
    """Where the hits of this hit's tie end, and the sum of their values."""
    end, total = hit, 0.0
    while end < limit and first[end] == first[hit]:
        total += values[end]
        end += 1
    return end, total

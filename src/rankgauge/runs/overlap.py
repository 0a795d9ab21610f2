"""How far two runs' rankings overlap, query by query, on average over the orders of their ties."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from math import lgamma

import numpy as np

from rankgauge.base.ragged import Array, count_where, offsets, owners, starts_of
from rankgauge.runs.union import Union


@dataclass(frozen=True)
class Side:
    """One run. The tie of each of the union's items takes the positions ``first`` up to ``end``.

    Positions count from 0. An item that the run lacks is not ``present``.
    """

    lengths: Array
    first: Array
    end: Array

    @cached_property
    def present(self) -> Array:
        return self.end > 0

    @classmethod
    def of(cls, union: Union, run: str) -> "Side":
        rows, (first, end) = union.runs[run], np.zeros((2, len(union.items)), np.int64)
        first[rows.pairs] = rows.table["first"].to_numpy()
        end[rows.pairs] = (rows.table["first"] + rows.table["size"]).to_numpy()
        return cls(union.lengths(run), first, end)


def same_rankings(starts: Array, a: Side, b: Side, depth: int) -> Array:
    """Whether each query has the same items in the same places and ties, down to ``depth``."""
    moved = (a.first != b.first) | (a.end.clip(max=depth) != b.end.clip(max=depth))
    for own, other in ((a, b), (b, a)):  # The cut may fall in a tie, and keep any of its items.
        moved &= other.present | (own.end <= depth)
    filled_alike = a.lengths.clip(max=depth) == b.lengths.clip(max=depth)
    return np.asarray(filled_alike & (count_where(moved, starts) == 0))


def rbo(starts: Array, a: Side, b: Side, persistence: float) -> Array:
    """Extrapolated rank-biased overlap, as Corsi and Urbano's variant ``a`` defines it.

    At any depth, a ranking has one open tie, whose items are each within the depth by the same
    chance, and the ties above it are done. So the expected overlap follows from counts of items.
    """
    query = owners(starts)
    short, long = np.minimum(a.lengths, b.lengths), np.maximum(a.lengths, b.lengths)
    cells = starts_of(long)  # one for each query and depth
    base, stop, size = cells[query], long[query], int(cells[-1])
    depth, own = offsets(cells) + 1, owners(cells)

    def counts(picked: Array, low: Array, high: Array) -> Array:
        """In each cell, how many of the picked items have its position from low up to high."""
        picked = picked & (low < high)
        steps = [np.bincount((base + at)[picked], minlength=size + 1) for at in (low, high)]
        return np.asarray((steps[0] - steps[1]).cumsum()[:-1])

    def states(side: Side) -> list[tuple[Array, Array, Array | float]]:
        """Where each item is open, and where done, with its chance of being in the top there."""
        tied = side.end - side.first > 1
        if not tied.any():
            return [(side.first, stop, 1.0)]
        opened, ends = np.zeros((2, size), np.int64)
        opened[(base + side.first)[side.present]] = (base + side.first)[side.present]
        ends[(base + side.first)[side.present]] = (base + side.end)[side.present]
        opened, ends = np.maximum.accumulate(opened), np.maximum.accumulate(ends)
        chance = (np.arange(1, size + 1) - opened) / np.maximum(ends - opened, 1)
        return [(side.first, side.end, chance), (side.end, stop, 1.0)]

    shared, overlap = a.present & b.present, np.zeros(size)
    in_a, in_b = states(a), states(b)
    for (low, high, chance), (other_low, other_high, other_chance) in product(in_a, in_b):
        both = counts(shared, np.maximum(low, other_low), np.minimum(high, other_high))
        overlap += both * (chance * other_chance)
    # Past its end, the shorter ranking goes on matching the longer one's other items at its rate.
    spare, expected = np.zeros((2, size))
    for side, own_states in ((a, in_a), (b, in_b)):
        if (longer := side.lengths > short).any():
            for low, high, chance in own_states:
                found = counts(side.present & ~shared & longer[query], low, high)
                spare, expected = spare + found, expected + found * chance
    padded = np.append(overlap, 0)
    rate = np.where(short > 0, padded[cells[:-1] + short - 1] / short.clip(min=1), 0)
    unseen = (depth - short[own]).clip(min=0) * rate[own] * expected / spare.clip(min=1)
    agreement = (overlap + unseen) / depth
    seen = np.bincount(own, agreement * persistence ** (depth - 1.0), len(long)) * (1 - persistence)
    rest = np.append(agreement, 0)[cells[1:] - 1] * persistence ** long.astype(np.float64)
    return np.where(long > 0, (seen + rest).clip(0, 1).round(14), np.nan)


def jaccard(starts: Array, a: Side, b: Side, k: int) -> Array:
    """The items in both top ks, over those in either."""
    count = partial(count_where, starts=starts)
    sure_a, sure_b = (side.present & (side.end <= k) for side in (a, b))
    open_a, open_b = ((side.first < k) & (side.end > k) for side in (a, b))
    sizes = [side.lengths.clip(max=k) for side in (a, b)]
    shared, total = count(sure_a & sure_b), sizes[0] + sizes[1]
    values = np.where(total > 0, shared / (total - shared).clip(min=1), np.nan)
    by_luck = [count(m) for m in (open_a & sure_b, open_a & open_b, sure_a & open_b)]
    if (unsure := np.any(by_luck, axis=0)).any():
        ties = [count(open_a), sizes[0] - count(sure_a)]
        ties += [count(open_b), sizes[1] - count(sure_b)]
        cases = np.array([shared, total, *by_luck, *ties]).T[unsure]
        cases, index = np.unique(cases, axis=0, return_inverse=True)
        logs = np.array([lgamma(n + 1) for n in range(int(cases.max()) + 1)])
        values[unsure] = np.take([_expected(logs, *case) for case in cases.tolist()], index.ravel())
    return values


def _expected(
    logs: Array,
    shared: int,
    total: int,
    only_a: int,
    both: int,
    only_b: int,
    tie_a: int,
    slots_a: int,
    tie_b: int,
    slots_b: int,
) -> float:
    """The mean Jaccard index where each ranking fills its last slots from a tie at random.

    The first tie has ``only_a`` items that the other top surely holds, and ``both`` that are in
    the other tie too. It draws ``i`` and ``j`` of those, and the second then draws ``h`` matches.
    """

    def log_ways(n: Array | int, r: Array | int) -> Array:
        possible = (np.asarray(r) >= 0) & (np.asarray(r) <= n)
        divisor = logs.take(r, mode="clip") + logs.take(np.subtract(n, r), mode="clip")
        return np.where(possible, logs.take(n) - divisor, -np.inf)

    i, j = np.arange(min(only_a, slots_a) + 1)[:, None], np.arange(min(both, slots_a) + 1)
    h, wanted = np.arange(min(only_b + j[-1], slots_b) + 1), only_b + j[:, None]
    first = log_ways(only_a, i) + log_ways(both, j) - log_ways(tie_a, slots_a)
    first = first + log_ways(tie_a - only_a - both, slots_a - i - j)
    second = log_ways(wanted, h) + log_ways(tie_b - wanted, slots_b - h) - log_ways(tie_b, slots_b)
    chances, common = np.exp(first) @ np.exp(second), shared + i + h
    return float((chances * common / (total - common).clip(min=1)).sum() / chances.sum())

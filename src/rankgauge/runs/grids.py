"""The settings that tune tries. They are fixed before any is measured, so no fold sees another."""

from collections.abc import Sequence
from itertools import combinations
from math import comb
from typing import TypeVar

import numpy as np

from rankgauge.base.errors import InputError

T = TypeVar("T")
STEPS = 10  # Weights are tenths.
_MOST_MIXED = 4  # runs in one sampled setting


def grid_size(runs: int) -> int:
    return comb(STEPS + runs - 1, runs - 1)


def weight_grid(runs: Sequence[str], trials: int, seed: int) -> list[dict[str, float]]:
    """Each run alone, then all alike, then the other weights that add up to 1, or a sample."""
    if trials <= (count := len(runs)):
        raise InputError(f"trials must be above the number of runs, which is {count:,}.")
    tried = dict.fromkeys(map(tuple, [*np.eye(count).tolist(), [1 / count] * count]))
    if grid_size(count) < trials:
        for bars in combinations(range(STEPS + count - 1), count - 1):
            tenths = np.diff([-1, *bars, STEPS + count - 1]) - 1
            tried[tuple((tenths / STEPS).tolist())] = None
    else:
        rng = np.random.default_rng(seed)
        for _ in range(20 * trials):
            if len(tried) == trials:
                break
            mixed = rng.permutation(count)[: rng.integers(2, _MOST_MIXED + 1)]
            cuts = np.sort(rng.permutation(STEPS - 1)[: len(mixed) - 1] + 1)
            weights = np.zeros(count)
            weights[mixed] = np.diff([0, *cuts, STEPS]) / STEPS
            tried[tuple(weights.tolist())] = None
    return [dict(zip(runs, weights, strict=True)) for weights in tried]


def sampled(settings: Sequence[T], trials: int, seed: int) -> list[T]:
    """The first setting, and as many of the others as ``trials`` allows, in their order."""
    others = np.random.default_rng(seed).permutation(len(settings) - 1)[: trials - 1] + 1
    return [settings[at] for at in (0, *np.sort(others).tolist())]

from itertools import pairwise

import numpy as np
import pytest

from rankgauge.base.ragged import owners, starts_of
from rankgauge.scoring import ordering

SCORES = {
    "spread": lambda draw, n: draw.normal(size=n),
    "float32": lambda draw, n: draw.normal(size=n).astype(np.float32),
    "last bits": lambda draw, n: 1 + draw.integers(300, size=n) * 2.0**-52,
    "crowded": lambda draw, n: 1e9 + draw.random(n),
    "tiny": lambda draw, n: 10 ** draw.uniform(-300, -40, n),
    "few values": lambda draw, n: draw.integers(-3, 4, n) * 1.0,
    "edges": lambda draw, n: draw.choice([-np.inf, -1e300, -0.0, 0.0, 5e-324, 1, np.inf], n),
    "sorted": lambda draw, n: -np.sort(draw.integers(n // 2, size=n)) * 1.0,
}
LENGTHS = {
    "equal": [100] * 250,
    "short": [*range(256), 0, 0],
    "long": [0, 900, 3, 1500, 0, 20, 2000, 1],
    "equal and long": [700] * 8,
    "skewed": [30_000] + [2] * 500,
}


@pytest.mark.parametrize("depth", [1, 10, ordering.EVERYTHING])
@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
@pytest.mark.parametrize("kind", SCORES)
def test_lists_are_ranked_as_a_stable_sort_ranks_them(kind, lengths, depth):
    starts = starts_of(np.array(lengths))
    scores = SCORES[kind](np.random.default_rng(0), starts[-1])
    top = ordering.top_rows(scores.copy(), starts, depth)
    every = ordering.ranks_of(scores, owners(starts), scores, starts, depth)
    for query, (low, high) in enumerate(pairwise(starts)):
        falling = -scores[low:high]
        order, ordered = falling.argsort(kind="stable"), np.sort(falling)
        first = ordered.searchsorted(ordered)
        expected = np.array([order + low, first, ordered.searchsorted(ordered, "right") - first])
        own = slice(*top.starts[query : query + 2])
        found = [top.rows[own], top.first[own], top.size[own]]
        assert np.array_equal(found, expected[:, first < depth])
        by_value = np.array([column[order + low] for column in every])
        assert np.array_equal(by_value[:, by_value[0] < depth], expected[1:, first < depth])


@pytest.mark.parametrize("depth", [3, ordering.EVERYTHING])
@pytest.mark.parametrize("length", [1, 50, 25_000])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_a_nan_is_named_wherever_it_lies(nan, direction, length, depth):
    scores = np.arange(50_000.0) * direction
    scores[1234] = nan
    with pytest.raises(ordering.NotANumber, match="1234"):
        ordering.top_rows(scores, np.arange(0, 50_001, length), depth)

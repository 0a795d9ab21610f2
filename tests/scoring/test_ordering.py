import numpy as np
import pytest

from rankgauge.scoring import ordering

DRAW = np.random.default_rng(0)
SCORES = {
    "spread": DRAW.normal(size=900),
    "float32": DRAW.normal(size=900).astype(np.float32),
    "last bits": 1 + DRAW.integers(300, size=900) * 2.0**-52,
    "ties and edges": DRAW.choice([-np.inf, -1e300, -0.0, 0.0, 5e-324, 1, np.inf], 900),
}


@pytest.mark.parametrize("depth", [150, ordering.EVERYTHING])
@pytest.mark.parametrize("scores", SCORES.values(), ids=SCORES)
def test_long_lists_are_ranked_as_a_stable_sort_ranks_them(scores, depth, monkeypatch):
    monkeypatch.setattr(ordering, "_LONG", 100)
    starts = np.array([0, 20, 20, 420, 440, 900])
    top = ordering.top_rows(scores, starts, depth)
    for query in range(len(starts) - 1):
        rows = sorted(range(*starts[query : query + 2]), key=lambda row: -scores[row])
        firsts = [int((scores[rows] > scores[row]).sum()) for row in rows]
        expected = [pair for pair in zip(rows, firsts, strict=True) if pair[1] < depth]
        own = slice(*top.starts[query : query + 2])
        assert [*zip(top.rows[own], top.first[own], strict=True)] == expected


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_a_nan_in_a_long_list_is_named(nan):
    scores = np.arange(5000.0)
    scores[1234] = nan
    with pytest.raises(ordering.NotANumber, match="1234"):
        ordering.top_rows(scores, np.array([0, 5000]), ordering.EVERYTHING)

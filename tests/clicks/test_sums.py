import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rankgauge.clicks import sums as module


@pytest.mark.parametrize(
    "items", [[3, 4, 9], [-7, None, 5], [None], [-(2**63), 2**63 - 1], [2**63 - 2, 2**63 - 1]]
)
@pytest.mark.parametrize("parts", [1, 3])
def test_packed_keys_give_the_sums_of_a_plain_group_by(items, parts, monkeypatch):
    monkeypatch.setattr(module, "_WORTH_PACKING", 1)
    draw, keys = np.random.default_rng(0), ["query", "item", "position"]
    rows = pl.DataFrame(
        {
            "query": draw.integers(-5, 40, 600),
            "item": pl.Series(items, dtype=pl.Int64).gather(draw.integers(len(items), size=600)),
            "position": draw.integers(1, 4, 600),
            "gain": draw.random(600),
        }
    )
    wanted, sums = {"gain": pl.sum("gain"), "largest": pl.max("gain")}, module.Sums(keys)
    for part in rows.iter_slices(600 // parts):
        sums.add(part, **wanted)
    assert_frame_equal(sums.total(), rows.group_by(keys).agg(**wanted).sort(keys))

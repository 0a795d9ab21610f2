"""A/B tests of logs whose columns could be misread."""

import numpy as np
import polars as pl

from rankgauge.experiments.sums import _mixed_requests


def test_one_mixed_request_is_found_among_many():
    starts = np.arange(0, 1_200_001, 4)
    variants = pl.Series(["a", "b"]).gather(np.arange(1_200_000) // 4 % 2)
    assert not len(_mixed_requests(variants, starts))
    assert _mixed_requests(variants.scatter([2, 1_199_997], "c"), starts).tolist() == [0, 299_999]

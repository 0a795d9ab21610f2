"""A log that passes through memory in parts gives what it gives whole."""

import numpy as np
import polars as pl
import pytest
from click_worlds import CURVES, World

import rankgauge as rg
from rankgauge.clicks import traffic
from rankgauge.inputs.keys import spilling
from rankgauge.inputs.logs import open_log


def leaves(value):
    if isinstance(value, dict | list):
        entries = value.values() if isinstance(value, dict) else value
        return [leaf for entry in entries for leaf in leaves(entry)]
    return [value]


@pytest.mark.parametrize("shape", ["impressions", "events"])
def test_parts_add_up(shape, monkeypatch, tmp_path):
    world = World(20)
    log = world.log(3000, CURVES["fold"], swaps=0.3).with_columns(
        pl.col("position") - 1, user=pl.col("request") % 97, time=pl.col("request") * 1000 + 10**9
    )
    if shape == "events":
        clicks = log.filter(pl.col("click") == 1).with_columns(event=pl.lit("click"))
        log = pl.concat([log.with_columns(event=pl.lit("impression")), clicks]).drop("click")
    log = pl.concat([log, log[:50]])
    log[np.random.default_rng(0).permutation(len(log))].write_parquet(
        path := tmp_path / "l.parquet"
    )
    monkeypatch.setattr(spilling, "BUDGET", 600_000)
    monkeypatch.setattr(traffic, "MOST_HELD_OUT", 300)
    assert len(list(open_log(path).parts())) > 3

    run = world.run(world.ranker())
    for call in (lambda log: rg.judge(log, half_life=7), lambda log: rg.ips_dcg(log, run)):
        whole = leaves(call(log).to_dict())
        for source in (path, pl.scan_parquet(path)):
            assert leaves(call(source).to_dict()) == pytest.approx(whole, abs=1e-9)

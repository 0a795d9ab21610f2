"""A/B tests of logs whose columns could be misread."""

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.experiments.sums import _mixed_requests

ROWS = np.arange(15_000)
IN_B = pl.col("variant") == "b"
LOG = pl.DataFrame(
    {
        "request": ROWS // 5,
        "user": ROWS // 15,
        "variant": np.where(ROWS // 15 % 2, "b", "a"),
        "item": ROWS % 5,
        "position": ROWS % 5 + 1,
        "click": (np.random.default_rng(0).random(len(ROWS)) < 0.2).astype(int),
    }
)


def test_one_mixed_request_is_found_among_many():
    starts = np.arange(0, 1_200_001, 4)
    variants = pl.Series(["a", "b"]).gather(np.arange(1_200_000) // 4 % 2)
    assert not len(_mixed_requests(variants, starts))
    assert _mixed_requests(variants.scatter([2, 1_199_997], "c"), starts).tolist() == [0, 299_999]


def effects(log, **options):
    return {effect.metric: effect for effect in rg.abtest(log, **options).effects}


@pytest.mark.parametrize(
    ("name", "columns"), [("purchase", None), ("purchases", None), ("units", {"purchase": "units"})]
)
def test_an_action_adds_up_its_counts_and_keeps_its_grade(name, columns, tmp_path):
    units = pl.col("click") * pl.when(IN_B).then(1).otherwise(3)
    log = LOG.with_columns(units.alias(name))
    log.write_csv(tmp_path / "log.csv")
    mean = log.filter(~IN_B)[name].sum() / (len(log) / 10)
    for source in (log, tmp_path / "log.csv"):
        found = effects(source, business=name, columns=columns)
        assert found[name].control_value == pytest.approx(mean) and found[name].harmed
        assert found["reward"].control_value == pytest.approx(mean)  # A purchase has grade 3.


@pytest.mark.parametrize(("name", "action"), [("dwell", "dwell"), ("dwell_time", "dwell>=30")])
def test_a_graded_dwell_time_adds_up_as_a_time(name, action):
    log = LOG.with_columns((pl.col("click") * (20 + 7 * pl.col("item"))).alias(name))
    found = effects(log, grades={"click": 1, action: 2}, business=name)[name]
    assert found.value == pytest.approx(log.filter(IN_B)[name].sum() / (len(log) / 10))


def test_an_event_or_a_flag_counts_once_for_each_item():
    shown = LOG.drop("click").with_columns(event=pl.lit("impression"))
    clicked = LOG.filter(click=1).drop("click").with_columns(event=pl.lit("click"))
    words = LOG.with_columns(pl.col("click").replace_strict({0: "no", 1: "yes"}))
    for log in (pl.concat([shown, clicked]), words, LOG.cast({"click": pl.Boolean})):
        found = effects(log, business="click")
        assert found["click"].value == pytest.approx(found["reward"].value)


def test_a_latency_that_was_not_measured_is_no_wait_of_zero():
    measured = ~IN_B | (pl.col("request") % 3 == 0)
    log = LOG.with_columns(latency=pl.when(measured).then(100 + pl.col("request") % 7 + 50 * IN_B))
    found = effects(log, business="latency", lower_is_better="latency")["latency"]
    assert found.value == pytest.approx(log.filter(IN_B)["latency"].mean()) and found.harmed


def test_a_time_zone_is_not_taken_for_a_page_offset():
    log = LOG.with_columns(offset=pl.col("user") % 4 * 60)
    with pytest.raises(rg.InputError, match="'offset' jumps to 60"):
        rg.abtest(log)
    confirmed = rg.abtest(log, columns={"offset": "offset"})
    assert "later_pages" in [finding.code for finding in confirmed.findings]

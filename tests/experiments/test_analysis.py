"""Any primary metric, caps, the table of users, days, and plans in days."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from two_periods import DAY, START, by_user, periods

import rankgauge as rg

LOG = periods(0, lift=0.5)[0]
IN_B = pl.col("variant") == "b"


@pytest.mark.parametrize("primary", ["revenue", "revenue_per_user", "reward_per_user", "ndcg@10"])
def test_any_metric_may_be_primary(primary):
    all_of_them = rg.abtest(LOG, business="revenue")
    want = next(effect for effect in all_of_them.effects if effect.metric == primary)
    result = rg.abtest(LOG, primary=primary, replays=1000, detect=0.1)
    assert result.effects[0].interval == pytest.approx(want.interval)
    assert result.plan.users == rg.sample_size(0.1, all_of_them.deviations[primary]).users
    assert 0.03 < result.replay.false_positive_rate < 0.075


def test_a_business_primary_decides_alone():
    cheap = LOG.with_columns(pl.col("revenue") / (1 + IN_B))
    assert rg.abtest(cheap, primary="revenue").verdict == "worse"  # Reward rose.
    assert rg.abtest(cheap, primary="revenue", lower_is_better="revenue").verdict == "better"
    with pytest.raises(rg.InputError, match=r"'rewrad'.*reward"):
        rg.abtest(LOG, primary="rewrad")
    with pytest.raises(rg.InputError, match="no user column"):
        rg.abtest(LOG.drop("user"), primary="revenue_per_user")


def test_a_cap_shows_the_loss_that_one_order_hid():
    huge = pl.int_range(pl.len()) == (LOG["click"] & (LOG["variant"] == "b")).arg_max()
    log = LOG.with_columns(pl.col("revenue") / (1 + IN_B) + huge * 1e6)
    assert rg.abtest(log, primary="revenue").verdict == "inconclusive"
    result = rg.abtest(log, primary="revenue", cap="revenue")
    limit = result.method["cap"]["revenue"]
    assert limit == pytest.approx(np.quantile(log.filter("click")["revenue"], 0.99), rel=0.01)
    by_hand = rg.abtest(log.with_columns(pl.col("revenue").clip(0, limit)), primary="revenue")
    assert (result.verdict, result.effects) == ("worse", by_hand.effects)
    relabelled = log.with_columns(variant=pl.col("user") % 2)
    assert rg.abtest(relabelled, cap="revenue").method["cap"] == {"revenue": limit}


def test_per_user_is_what_was_tested():
    robot = LOG[np.tile(np.arange(3), 5000)].with_columns(
        request=10**6 + pl.int_range(pl.len()) // 3, user=-1
    )
    result = rg.abtest(pl.concat([LOG, robot], how="vertical_relaxed"), business="revenue")
    want = by_user(LOG, "variant")
    assert_frame_equal(result.per_user[want.columns], want, check_dtypes=False)
    with pytest.raises(rg.InputError, match="needs the log"):
        pickle.loads(pickle.dumps(rg.abtest(LOG))).per_user.head()


def test_a_log_that_changed_is_not_passed_off_as_the_tested_one(tmp_path):
    LOG.write_parquet(tmp_path / "log.parquet")
    result = rg.abtest(pl.scan_parquet(tmp_path / "log.parquet"))
    LOG.head(9000).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(rg.InputError, match="has changed"):
        result.per_user.head()


def test_each_day_is_that_days_test(tmp_path):
    result = rg.abtest(LOG)
    assert [row.value for row in result.days] == [f"2023-11-{day}" for day in range(15, 22)]
    third = LOG.filter((pl.col("time") - START) // DAY == 2)
    want = rg.abtest(third, alpha=0.05 / 7).effects[0]
    assert result.days[2].effect.interval == pytest.approx(want.interval)
    assert rg.abtest(LOG.drop("time")).days == []


def test_unreadable_times_stop_neither_the_test_nor_its_page(tmp_path):
    result = rg.abtest(LOG.with_columns(time=pl.lit("soon")), detect=0.01)
    assert (result.verdict, result.plan.days) == ("better", None)
    rg.write_report(result, tmp_path / "page.html")
    assert "Not shown." in (tmp_path / "page.html").read_text()


def test_plans_in_days():
    assert rg.sample_size(0.01, 0.3, users_per_day=1000).days == 29  # 28,256 users
    # Each user comes on one day only, so 10 days bring 3,000 users at a steady rate.
    log = periods(0, 3000)[0].with_columns(time=START + pl.col("user") % 10 * DAY)
    for detect in (0.1, 0.01):
        plan = rg.abtest(log, detect=detect).plan
        assert plan.days == pytest.approx(plan.users / log["user"].n_unique() * 10, rel=0.03, abs=1)


@pytest.mark.parametrize("name", ["reward", "revenue_per_user"])
def test_a_cap_on_a_metric_is_refused(name):
    log = [{"request": 1, "user": 1, "variant": "a", "item": 1, "position": 1, "click": 1}]
    with pytest.raises(rg.InputError, match="names a metric"):
        rg.abtest(log, cap=name)

"""CUPED, against tea-tasting, least squares by hand, and simulations with a known truth."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from engine_worlds import assert_close
from two_periods import DAY, by_user, periods

import rankgauge as rg
from rankgauge.inputs.keys import spilling

LOG, BEFORE = periods(0, lift=0.2, new=0.2)


def effects(result):
    return {effect.metric: effect for effect in result.effects}


def codes(result):
    return {finding.code for finding in result.findings}


def test_against_recorded_values_of_tea_tasting():
    """From version 1.14.0: RatioOfMeans and Mean with covariates, and 0 for new users."""
    log, before = periods(1, 20_000, 0.1, 0.2)
    table = log.select("user").unique().join(by_user(before), on="user", how="left").fill_null(0)
    found = effects(rg.abtest(log, before=before, business="revenue"))
    by_table = effects(rg.abtest(log, before=table["user", "revenue"], business="revenue"))
    for effect, control, difference, half_width in [
        (found["ndcg@10"], 0.3176481, 0.009376709, 0.006509572),
        (found["revenue"], 3.742358, 0.1302188, 0.08402355),
        (by_table["revenue_per_user"], 24.91837, 1.112379, 0.8006514),
    ]:
        assert effect.control_value == pytest.approx(control, rel=1e-4)
        assert effect.difference == pytest.approx(difference, rel=1e-3)
        assert effect.interval[1] - effect.difference == pytest.approx(half_width, rel=1e-3)


def test_a_table_gives_the_least_squares_estimate():
    earlier = by_user(BEFORE)
    users = by_user(LOG, "variant").join(earlier, on="user", how="left", suffix="0")
    values = (pl.col(f"{name}0").fill_null(earlier[name].mean()) for name in earlier.columns[1:])
    matrix = users.select(*values, b=pl.col("variant") == "b", one=1.0).to_numpy()
    want = np.linalg.lstsq(matrix, users["revenue"].to_numpy())[0][3]
    result = rg.abtest(LOG, before=earlier, primary="revenue_per_user")
    assert result.effects[0].difference == pytest.approx(want)
    assert {"before_columns", "before_undated", "new_users"} <= codes(result)


@pytest.mark.parametrize("options", [{}, {"horizon": "sequential"}, {"cutoffs": {"tv": 2}}])
def test_stable_users_halve_the_variance(options):
    log, before = periods(2)
    plain, adjusted = (rg.abtest(log, before=b, by="device", **options) for b in (None, before))
    pairs = [*zip(plain.effects, adjusted.effects, strict=True)]
    pairs += [(a.effect, b.effect) for a, b in zip(plain.segments, adjusted.segments, strict=True)]
    for wide, narrow in pairs:
        left = (np.ptp(narrow.interval) / np.ptp(wide.interval)) ** 2
        assert left < 0.5
        assert narrow.variance_removed == pytest.approx(1 - left, abs=0.001)


def test_plans_and_replays_use_the_adjustment():
    options = {"detect": 0.01, "replays": 1000}
    plain, adjusted = rg.abtest(LOG, **options), rg.abtest(LOG, before=BEFORE, **options)
    saved = 1 - adjusted.plan.users / plain.plan.users
    assert saved == pytest.approx(adjusted.variance_removed, abs=0.05)
    assert adjusted.plan.days < plain.plan.days
    assert 0.03 < adjusted.replay.false_positive_rate < 0.075
    daily = rg.abtest(LOG, before=BEFORE, horizon="sequential", replays=1000).replay
    assert (daily.looks, daily.false_positive_rate < 0.03) == (7, True)


def test_intervals_cover_an_equal_truth():
    scores = []
    for seed in range(100):
        log, before = periods(seed, 800, new=0.3)
        effect = rg.abtest(log, before=before).effects[0]
        scores.append(effect.difference / np.ptp(effect.interval) * 3.92)
    assert (abs(np.mean(scores)) < 0.3, 0.85 < np.std(scores) < 1.15) == (True, True)


def test_files_streams_and_text_ids_give_the_same(tmp_path, monkeypatch):
    options = {"by": "device", "business": "revenue", "cap": "revenue"}
    want = rg.abtest(LOG, before=BEFORE, **options)
    BEFORE.rename({"user": "User ID"}).write_csv(tmp_path / "before.csv")
    monkeypatch.setattr(spilling, "BUDGET", 400_000)
    log = LOG.cast({"user": pl.String}).sample(fraction=1, shuffle=True, seed=0).lazy()
    found = rg.abtest(log, before=tmp_path / "before.csv", **options)
    for key in ("effects", "segments"):
        assert_close(found[key], want[key])
    assert len(found.per_user) == len(want.per_user)


def test_a_table_from_a_file_a_dict_or_an_earlier_result(tmp_path):
    table = by_user(BEFORE)["user", "ndcg"]
    table.with_columns(country=pl.lit("fr"), id=pl.lit("x")).write_csv(tmp_path / "users.csv")
    want = rg.abtest(LOG, before=table).effects[0].interval
    for before in (tmp_path / "users.csv", dict(table.rows()), table.to_pandas()):
        assert rg.abtest(LOG, before=before).effects[0].interval == pytest.approx(want)
    earlier_test = rg.abtest(BEFORE.with_columns(variant=pl.col("user") % 2))
    assert rg.abtest(LOG, before=earlier_test.per_user).variance_removed > 0.45


def test_named_columns_that_only_the_test_has():
    log, before = LOG.rename({"variant": "bucket", "user": "who"}), BEFORE.rename({"user": "who"})
    found = rg.abtest(log, before=before, columns={"variant": "bucket", "user": "who"})
    assert found.effects == rg.abtest(LOG, before=BEFORE).effects


def test_an_earlier_robot_or_a_missing_column_does_no_harm():
    robot = BEFORE[np.tile(np.arange(3), 5000)].with_columns(
        request=10**6 + pl.int_range(pl.len()) // 3, user=LOG["user"][0]
    )
    before = pl.concat([BEFORE, robot], how="vertical_relaxed").drop("revenue")
    result = rg.abtest(LOG, before=before, business="revenue")
    assert result.variance_removed > 0.45
    assert (effects(result)["revenue"].variance_removed, "not_adjusted" in codes(result)) == (0, 1)


def test_nothing_to_adjust_by_changes_nothing():
    unmatched = rg.abtest(LOG, before=BEFORE.with_columns(pl.col("user") + 10**6))
    constant = rg.abtest(LOG, before=by_user(BEFORE).select("user", value=5))
    assert unmatched.effects == constant.effects == rg.abtest(LOG).effects
    assert "no_earlier_users" in codes(unmatched)
    small = LOG.filter(pl.col("user") < 150)
    assert rg.abtest(small, before=BEFORE).effects == rg.abtest(small).effects


@pytest.mark.parametrize(
    ("log", "before", "message"),
    [
        (LOG, BEFORE.with_columns(pl.col("time") + DAY), "overlaps the test: it runs until"),
        (LOG, by_user(BEFORE).with_columns(time=LOG["time"].max()), "overlaps the test"),
        (LOG.drop("time"), LOG.drop("time"), "the test's own values"),
        (LOG, by_user(LOG), "the test's own values"),
        (LOG.drop("user"), BEFORE, "needs the log's users"),
        (LOG, BEFORE.drop("user"), "no user column"),
        (LOG, by_user(BEFORE).select("user"), "0 number columns"),
    ],
)
def test_refusals(log, before, message):
    with pytest.raises(rg.InputError, match=message):
        rg.abtest(log, before=before)


def test_earlier_rows_with_no_variant_are_not_the_tests_start():
    whole = pl.concat([BEFORE.with_columns(pl.col("request") + 10**6), LOG], how="diagonal")
    assert rg.abtest(whole, before=BEFORE).effects == rg.abtest(LOG, before=BEFORE).effects


@pytest.mark.parametrize("dated", [{}, {"date": date(1970, 1, 1)}])
def test_the_tests_own_amounts_are_refused(dated):
    own = by_user(LOG).select("user", pl.col("revenue").round(2), **dated)
    with pytest.raises(rg.InputError, match="the test's own values"):
        rg.abtest(LOG, before=own, primary="revenue_per_user")


def test_undated_values_that_the_test_moved_are_refused():
    log, _ = periods(3, lift=1)
    most = log.filter(pl.col("request") % 4 > 0).drop("time")
    with pytest.raises(rg.InputError, match="differ between the variants"):
        rg.abtest(log, before=by_user(most))


def test_an_undated_log_with_the_tests_requests_is_refused():
    earlier = BEFORE.with_columns(pl.col("request") + 10**6).drop("time")
    undated, dated = (rg.abtest(LOG, before=own).effects[0] for own in (earlier, BEFORE))
    assert undated.interval == pytest.approx(dated.interval)
    first_days = LOG.filter(pl.col("time") < pl.min("time") + 2 * DAY).select(earlier.columns)
    with pytest.raises(rg.InputError, match="many of the requests"):
        rg.abtest(LOG, before=pl.concat([earlier, first_days]))
    for ids in ("{}", "r{}"):
        as_text = pl.format(ids, "request").alias("request")
        log = LOG if ids == "{}" else LOG.with_columns(as_text)
        with pytest.raises(rg.InputError, match="many of the requests"):
            rg.abtest(log, before=first_days.with_columns(as_text))


@pytest.mark.parametrize("shape", ["flags", "text ids", "events"])
def test_a_few_of_the_tests_requests_in_an_undated_log_are_refused(shape):
    def shaped(rows):
        if shape == "events":
            rows = rows.with_columns(event=pl.lit("impression"))
            clicks = rows.filter("click").with_columns(event=pl.lit("click"), revenue=None)
            return pl.concat([rows, clicks], how="vertical_relaxed").drop("click")
        return rows.cast({"request": pl.String, "click": pl.Int8}) if shape == "text ids" else rows

    earlier = BEFORE.with_columns(pl.col("request") + 10**6).drop("time")
    first_hours = LOG.filter(pl.col("time") < pl.min("time") + DAY // 12).select(earlier.columns)
    log = shaped(LOG) if shape == "events" else LOG
    with pytest.raises(rg.InputError, match="many of the requests"):
        rg.abtest(log, before=shaped(pl.concat([earlier, first_hours])))


def test_ids_that_are_merely_used_again_are_no_overlap():
    numbered = pl.col("request").rank("dense").over("user").cast(pl.Int64)
    reused = pl.when(pl.col("user") % 20 == 0).then(numbered + pl.col("user") * 1000)
    log, earlier = (
        rows.with_columns(request=reused.otherwise(pl.col("request") + first))
        for rows, first in ((LOG, 10**7), (BEFORE.drop("time"), 10**8))
    )
    assert 0.02 < len(log.join(earlier, ["user", "request", "item"])) / len(log) < 0.1
    assert "before_undated" in codes(rg.abtest(log, before=earlier))


@pytest.mark.parametrize("names", ["search", "position", "event", "request position"])
def test_totals_that_are_named_like_a_logs_columns(names, tmp_path):
    table = by_user(BEFORE)
    renamed = table.rename(dict(zip(["requests", "ndcg"], names.split(), strict=False)))
    renamed.write_csv(path := tmp_path / "users.csv")
    expected = rg.abtest(LOG, before=table).effects[0].interval
    for before in (renamed, path):
        assert rg.abtest(LOG, before=before).effects[0].interval == pytest.approx(expected)


def test_one_row_a_user_with_an_item_could_be_either():
    table = by_user(BEFORE)
    either = table.rename({"requests": "item"})
    with pytest.raises(rg.InputError, match=r"before\.item=item.*before\.item=none"):
        rg.abtest(LOG, before=either)
    as_table = rg.abtest(LOG, before=either, columns={"before.item": "none"})
    assert as_table.effects == rg.abtest(LOG, before=table).effects
    as_log = rg.abtest(LOG, before=either, columns={"before.item": "item"})
    assert "before_rows_are_clicks" in codes(as_log)
    one_each = BEFORE.unique("user", keep="first")  # Its distinct requests show it to be a log.
    assert "before_columns" not in codes(rg.abtest(LOG, before=one_each))


def test_a_date_covers_its_whole_day():
    log = LOG.with_columns(time=datetime(2026, 1, 8, 9))
    with pytest.raises(rg.InputError, match="runs until 2026-01-08 23:59:59"):
        rg.abtest(log, before=by_user(BEFORE).with_columns(date=date(2026, 1, 8)))
    result = rg.abtest(log, before=by_user(BEFORE).with_columns(date=date(2026, 1, 7)))
    assert "before_undated" not in codes(result)


def test_an_empty_table_and_a_blank_in_a_dict():
    table = by_user(BEFORE)["user", "revenue"]
    with pytest.raises(rg.InputError, match="has no rows"):
        rg.abtest(LOG, before=table.clear())
    blank = rg.abtest(LOG, before=dict(table.iter_rows()) | {table["user"][0]: None})
    without = rg.abtest(LOG, before=table[1:])
    assert blank.effects[0].interval == pytest.approx(without.effects[0].interval)

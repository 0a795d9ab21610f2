"""Grades from logs whose users differ, or are robots."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rankgauge as rg


def synthetic_log(users, requests, seed=0):
    """Five items in random order. Half of the users read far down, and half do not."""
    random, rows = np.random.default_rng(seed), np.arange(users * requests * 5)
    user, position = rows // (5 * requests), rows % 5 + 1
    item = random.random((len(rows) // 5, 5)).argsort(axis=1).ravel()
    chance = (0.3 + 0.1 * item) / position ** np.where(user % 2, 0.1, 2)
    columns = {"request": rows // 5, "user": user, "query": rows // 5 % 7, "item": item}
    return pl.DataFrame(
        columns | {"position": position, "click": random.random(len(rows)) < chance}
    )


@pytest.mark.parametrize("per", ["query", "user"])
def test_a_robot_moves_no_grade(per, tmp_path):
    people = synthetic_log(500, 4)
    robot = synthetic_log(1, 2000).with_columns(
        request=pl.col("request") + 10**6, user=pl.col("user") - 1, click=pl.col("item") == 0
    )
    pl.concat([people, robot]).write_csv(tmp_path / "log.csv")
    people.write_csv(tmp_path / "people.csv")
    found = rg.judge(tmp_path / "log.csv", per=per)
    assert_frame_equal(found.table, rg.judge(tmp_path / "people.csv", per=per).table)
    assert "extreme_ids" in [finding.code for finding in found.findings]
    kept = rg.judge(tmp_path / "log.csv", per=per, max_requests=2000)
    assert kept["impressions"].sum() == len(people) + len(robot)


def test_a_keen_rater_keeps_their_own_grades():
    ratings = pl.DataFrame({"user": [0] * 900 + [*range(1, 101)], "item": range(1000), "rating": 5})
    assert len(rg.judge(ratings, grades={"rating>=4": 1})) == 1000


def test_the_curves_error_is_as_large_as_resampling_users_shows():
    log, random = synthetic_log(40, 100), np.random.default_rng(1)
    by_user = log.partition_by("user")

    def error(source):
        return rg.judge(source)["curve_error"].abs().mean()

    def steepness(picked):
        parts = (
            by_user[u].with_columns(pl.col("request") + 10**6 * n) for n, u in enumerate(picked)
        )
        return np.log(rg.judge(pl.concat(parts).drop("user")).method["propensity"][1:]).mean()

    spread = np.std([steepness(random.integers(40, size=40)) for _ in range(30)])
    alone = rg.position_bias(log.drop("user")).curves["pbm"].covariance[1:, 1:].mean() ** 0.5
    assert error(log) / error(log.drop("user")) == pytest.approx(spread / alone, rel=0.35)
    assert spread / alone > 2


def test_rows_outside_the_window_add_nothing_to_the_curves_error():
    recent = synthetic_log(60, 20).with_columns(time=pl.lit("2025-02-01"))
    old = synthetic_log(60, 20, seed=1).with_columns(
        request=pl.col("request") + 10**6, click=pl.col("user") < 9, time=pl.lit("2024-01-01")
    )
    found = rg.judge(pl.concat([old, recent]), since="2025-01-01")
    assert_frame_equal(found.table, rg.judge(recent).table, abs_tol=1e-8)

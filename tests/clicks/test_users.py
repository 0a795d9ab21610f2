"""Intervals and verdicts on logs whose users differ, or are not people at all."""

import numpy as np
import polars as pl
import pytest
from click_worlds import CURVES, RANKS, World, error
from messy_clicks import Mess, ranker_that_gains

import rankgauge as rg
from rankgauge.clicks import users


def codes(result):
    return {finding.code for finding in result.findings}


def test_intervals_cover_and_an_equal_ranker_is_not_called_different():
    mess, covered, alarms = Mess(users=60, queries=10, by_user=True), [], 0
    for seed in range(15):
        world, rankers, log = mess.log(seed, 6000)
        result = rg.ips_dcg(log, world.run(ranker_that_gains(world, rankers, 0)))
        alarms += result.verdict != "inconclusive"
        for model in ("pbm", "swaps"):
            (low, high), truth = result.bias.curves[model].intervals[1:].T, mess.curve(model)[1:]
            covered.append(np.mean((low <= truth) & (truth <= high)))
    assert np.mean(covered) > 0.9 and alarms <= 2


@pytest.mark.parametrize("model", ["pbm", "swaps", "sdbn"])
def test_errors_match_refitting_without_each_user(model):
    log = Mess(users=12, spread=0.3, queries=3).log(0, 12_000)[2]

    def curve(rows):
        return rg.position_bias(rows, model=model, depth=4).curves[model]

    refits = [curve(log.filter(pl.col("user") != user).drop("user")) for user in range(12)]
    jackknife = np.log([each.propensity for each in refits]).std(0) * np.sqrt(11)
    assert curve(log).errors == pytest.approx(jackknife, rel=0.15)


def test_users_who_are_alike_or_unknown_cost_little():
    log = World(50).log(8000, CURVES["1/rank"])
    plain = np.ptp(rg.position_bias(log).intervals, axis=1)
    request = pl.col("request")
    for user in (request, request % 200, pl.lit("anonymous"), pl.when(request < 900).then(request)):
        widths = np.ptp(rg.position_bias(log.with_columns(user=user)).intervals, axis=1)
        assert (plain <= widths + 1e-12).all() and widths.sum() < 1.25 * plain.sum()


def test_sharing_groups_keeps_the_errors():
    log = Mess(users=3000).log(0, 20_000)[2]
    assert log["user"].n_unique() > users.GROUPS
    apart = rg.position_bias(log).curves["pbm"].errors
    merged = rg.position_bias(log.with_columns(pl.col("user") % 300)).curves["pbm"].errors
    assert merged == pytest.approx(apart, rel=0.25)


@pytest.mark.parametrize("mess", [Mess(users=2000, robots=0.2), Mess(shared=0.3)])
def test_robots_and_shared_ids_are_set_aside(mess):
    world, rankers, log = mess.log(0, 5000)
    run, people = world.run(rankers[0]), log.filter(pl.col("user") >= 0)
    ours, clean = (rg.ips_dcg(rows, run) for rows in (log, people))
    assert ours.propensity == pytest.approx(clean.propensity)
    assert ours.difference.interval == pytest.approx(clean.difference.interval)
    assert "extreme_ids" in codes(ours) - codes(clean)
    assert "extreme_ids" in codes(rg.ips_dcg(log, run, propensity=clean.propensity))
    assert rg.position_bias(log, max_requests=5000).requests == 5000
    with pytest.raises(rg.InputError, match="Raise max_requests"):
        rg.position_bias(log.with_columns(pl.col("user") % 5), max_requests=1)


def test_blank_users_count_as_one_user_each():
    world, rankers, log = Mess(shared=0.5, visitor=None).log(0, 4000)
    named = log.with_columns(pl.col("user").fill_null(1000 + pl.col("request")))
    blank, known = (rg.ips_dcg(rows, world.run(rankers[0])) for rows in (log, named))
    assert blank.requests == 4000 and blank.dcg.mean == pytest.approx(known.dcg.mean)
    assert blank.dcg.error == pytest.approx(known.dcg.error, rel=0.15)


def test_users_count_in_a_log_without_requests():
    log = Mess(users=30, queries=5).log(0, 4000)[2].drop("original_position")
    whole, rows = (rg.position_bias(each).curves["pbm"] for each in (log, log.drop("request")))
    assert rows.errors == pytest.approx(whole.errors, rel=0.02)
    blanked = log.drop("request").with_columns(pl.when(pl.col("user") > 3).then("user"))
    assert rg.position_bias(blanked).requests == len(log)


def test_swaps_decide_where_ranking_follows_the_user():
    random, curve = np.random.default_rng(0), CURVES["1/sqrt(rank)"]
    liked = random.uniform(0.1, 0.9, (6000, 10))  # Each request has tastes of its own.
    swaps = [rg.swap(row, n, rate=0.5) for n, row in enumerate(np.argsort(-liked).tolist())]
    shown, original = np.array(swaps).transpose(1, 0, 2)
    click = random.random(shown.shape) < np.take_along_axis(liked, shown, 1) * curve
    columns = {"item": shown, "original_position": original, "click": click}
    log = pl.DataFrame({name: values.ravel() for name, values in columns.items()}).with_columns(
        request=np.arange(6000).repeat(10), position=np.tile(RANKS, 6000), query=0
    )
    for rows in (log, log.with_columns(query="request")):
        result = rg.position_bias(rows)
        assert result.model == "swaps" and error(result.propensity, curve) < 0.1
    asked = rg.position_bias(log, model="pbm")
    assert error(asked.propensity, curve) > 0.3 and "swaps_disagree" in codes(asked)

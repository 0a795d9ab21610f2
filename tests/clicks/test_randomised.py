"""Shuffled lists, logged propensities and unlinked positions, against known truths."""

import json

import numpy as np
import polars as pl
import pytest
from click_worlds import CURVES, World, error
from randomised_clicks import CURVE, bandit_log, clicked_only, curve_coverage, earned_by, hotel_log

import rankgauge as rg

ROOT = CURVES["1/sqrt(rank)"]


def codes(result):
    return {finding.code for finding in result.findings}


def test_a_shuffled_arm_needs_no_repeated_query_or_item(command, tmp_path):
    log = clicked_only(hotel_log(0, 80_000, share=0.7))
    result = rg.position_bias(log)
    assert result.model == "random" and error(result.propensity, CURVE) < 0.06
    arm = log.filter(random_bool=1).group_by("position").agg(pl.mean("click_bool")).sort("position")
    assert error(arm["click_bool"] / arm["click_bool"][0], CURVE) > 0.2  # Lengths are mixed up.
    log.rename({"random_bool": "arm b"}).sample(fraction=1, shuffle=True, seed=0).write_csv(
        path := tmp_path / "log.csv"
    )
    assert "--column random_order=NAME" in command("bias", path).err
    named = json.loads(command("bias", path, "--column", "random_order=arm b", "--json").out)
    assert named["propensity"] == pytest.approx(result.propensity)


@pytest.mark.parametrize("users", [0, 100])
def test_the_shuffled_curves_intervals_cover(users):
    results = [rg.position_bias(hotel_log(seed, users=users)) for seed in range(25)]
    assert 0.9 <= np.mean([*map(curve_coverage, results)]) <= 0.995


def test_one_row_can_flag_a_list_but_a_partly_shuffled_one_does_not_count():
    log, first = hotel_log(1), pl.col("position") == 1
    once = log.with_columns(random_bool=pl.when(first).then("random_bool"))
    assert rg.position_bias(once).propensity == rg.position_bias(log).propensity
    with pytest.raises(rg.InputError, match="no request is flagged"):
        rg.position_bias(log.with_columns(random_bool=first), model="random")


def test_the_arm_corrects_the_grades_and_the_estimate_of_single_requests():
    log = hotel_log(2, 60_000, users=20_000)
    truth = rg.judge(log.drop("user"))
    assert (truth.method["position_bias"], truth.method["grade_scale"]) == ("random", "rate")
    both = truth.table.join(log, left_on="item", right_on="prop_id").filter(random_bool=0)
    means = both.group_by(pl.col("position") > 3).agg(pl.mean("grade", "liked"))
    assert means["grade"].to_numpy() == pytest.approx(means["liked"].to_numpy(), rel=0.08)
    with_users = rg.judge(log, per="request")
    assert with_users.method["propensity"] == truth.method["propensity"]
    assert with_users.table["curve_error"].abs().sum() > 0

    run = log.select(query="srch_id", item="prop_id", score="liked")
    rank = log.select(pl.col("liked").rank("ordinal", descending=True).over("srch_id"))["liked"]
    expected = (log["liked"].to_numpy() * CURVE[rank.to_numpy() - 1]).sum() / 60_000
    low, high = rg.ips_dcg(log.drop("user"), run, k=12).dcg.interval
    assert low < expected < high < low + 0.05


def pinned(world, searches, fixed):
    """Two rankers that agree on the item at each of the ``fixed`` positions."""
    old, free = world.ranker(), np.setdiff1d(np.arange(10), np.array(fixed) - 1)
    new = old.copy()
    new[:, free] = world.random.permuted(old[:, free], axis=1)
    return world.log(searches, ROOT, [old, new]), old


@pytest.mark.parametrize("fixed", [[10], [6], [8, 9, 10]])
def test_unlinked_positions_leave_the_rest_corrected(fixed):
    world = World(40, zipf=0)
    log, old = pinned(world, 30_000, fixed)
    truth = rg.judge(log.with_columns(user=pl.col("request") % 5000))
    assert truth.method["grade_scale"] == "rate" and "not_debiased" not in codes(truth)
    assert "unlinked_positions" in codes(truth) and len(truth) == 40 * (10 - len(fixed))
    liked = world.liked[truth["query"], truth["item"]]
    assert truth["grade"].sum() == pytest.approx(liked.sum(), rel=0.03)
    assert np.abs(truth["grade"].to_numpy() - liked).mean() < 0.02
    worse = old.copy()
    worse[:, :5] = old[:, 4::-1]
    runs = {"old": world.run(old), "worse": world.run(worse)}
    assert rg.compare(truth, runs, "ndcg@5")["ndcg@5"]["worse"].verdict == "worse"
    assert len(rg.judge(log, propensity=ROOT)) == 400


def test_a_rare_unlinked_position_hides_none_below_it():
    covered = []
    for seed in range(20):
        log, _ = pinned(World(40, seed=seed), 3000, [5])
        result = rg.position_bias(log.filter((pl.col("position") != 5) | (pl.col("request") < 99)))
        assert np.isnan(result.propensity[4]) and "unlinked_positions" in codes(result)
        low, high = np.array(result.intervals).T
        covered += [*np.delete((low <= ROOT) & (high >= ROOT), [0, 4])]
    assert np.mean(covered) > 0.88


def test_logged_propensities_by_hand():
    log = {
        "query": ["q", "q", "q", "q", "other"],
        "item": ["a", "b", "a", "b", "a"],
        "position": [1, 1, 2, 2, 1],
        "click": [1, 1, 0, 1, 1],
        "pscore": [0.25, 0.75, 0.75, 0.25, 1.0],
    }
    result = rg.ips_dcg(log, {"q": ["a", "b"]})
    assert (result.dcg.mean, result.logged.mean) == ((4 + 4) / 4, 3 / 4)
    assert {"logged_propensities", "missing_queries"} <= codes(result)
    assert rg.ips_dcg(log, {"q": ["a", "b"]}, k=1).dcg.mean == 4 / 4
    clipped = rg.ips_dcg(log, {"q": ["a", "b"]}, clip=3)
    assert (clipped.dcg.mean, clipped.clipped) == (6 / 4, 1)
    tied = rg.ips_dcg(log, {"q": {"a": 1.0, "b": 1.0}})
    assert tied.dcg.mean == pytest.approx((4 + 4 / 3 + 4) / 2 / 4)


@pytest.mark.parametrize("options", [{}, {"rate": 0.02}, {"users": 100}])
def test_logged_propensities_are_unbiased_and_their_intervals_cover(options):
    errors, covered = [], []
    for seed in range(40):
        log, clicks, logged = bandit_log(seed, **options)
        ranking = np.random.default_rng(seed).permutation(12)[:3]
        result, truth = rg.ips_dcg(log, {"all": ranking.tolist()}), earned_by(ranking, clicks)
        low, high = result.difference.interval
        errors.append(result.dcg.mean - truth)
        covered.append(low <= truth - logged <= high)
    assert abs(np.mean(errors)) < 3 * np.std(errors) / 40**0.5
    assert np.mean(covered) >= 0.875


def test_a_ranker_is_worse_only_if_the_policy_could_show_it(tmp_path):
    log, clicks, _ = bandit_log(0, 20_000, greed=0.5)
    ranking = clicks.sum(1).argsort()[:3].tolist()
    assert rg.ips_dcg(log, {"all": ranking}).verdict == "worse"
    unknown = rg.ips_dcg(log, {"all": [99, *ranking[1:]]})
    assert unknown.verdict == "inconclusive"
    assert unknown.never_shown == pytest.approx(1 / 3, abs=0.05)
    rg.write_report(unknown, page := tmp_path / "bias.html")
    assert "Examination by position" not in page.read_text("utf-8")


def test_scores_that_are_no_chances_of_being_shown_are_refused():
    world = World(20)
    ranking = world.ranker()
    log, run = world.log(3000, ROOT, [ranking], swaps=0.5), world.run(ranking)
    for score, message in [
        (pl.col("position") ** -0.5, "average 2.* and not 1"),
        (pl.lit(0.0), "request 0 .* is 0"),
        (pl.lit(None, float), "is missing"),
    ]:
        with pytest.raises(rg.InputError, match=f"{message}.*propensity_score=none"):
            rg.ips_dcg(log.with_columns(propensity_score=score), run)
    aside = rg.ips_dcg(
        log.with_columns(propensity_score=0.0), run, columns={"propensity_score": "none"}
    )
    assert aside.dcg.mean == pytest.approx(rg.ips_dcg(log, run).dcg.mean)


def test_open_bandit_gives_the_uniform_policys_click_rate(shared):
    folder = shared / "data" / "open-bandit-men"
    expected = json.loads((folder / "expected.json").read_text())
    uniform = {"everyone": dict.fromkeys(range(expected["items"]), 1.0)}
    result = rg.ips_dcg(folder / "bts.csv.gz", uniform)
    assert result.dcg.mean == pytest.approx(
        expected["uniform_policy_estimated_from_bts_log"]["ips"]
    )
    assert result.logged.mean == pytest.approx(expected["bts"]["ctr"])
    low, high = result.dcg.interval
    assert low < expected["random"]["ctr"] < high
    own = rg.ips_dcg(folder / "random.csv.gz", uniform)
    assert own.dcg.mean == pytest.approx(expected["random"]["ctr"])


def test_a_click_is_not_moved_to_an_items_other_position():
    rows = {"request": [1, 1, 2, 2], "item": [*"aabb"], "position": [1, 2, 1, 2]}
    log = pl.DataFrame(rows | {"click": [0, 1, 0, 0], "propensity_score": [0.5] * 4})
    run = {"all": ["b", "a"]}
    with pytest.raises(rg.InputError, match="request 1: item a is at several positions"):
        rg.ips_dcg(log, run)
    assert rg.ips_dcg(log.drop("request"), run).dcg.mean == 0.5
    distinct = log.with_columns(item=pl.Series([*"baab"]))
    assert rg.ips_dcg(pl.concat([distinct, distinct[1]]), run).dcg.mean == 1

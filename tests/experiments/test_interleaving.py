"""The team draft, and the analysis of its log."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from engine_worlds import assert_close

import rankgauge as rg

RANKINGS = {"a": [1, 2, 3, 4, 5, 6], "b": [1, 4, 2, 6, 3, 5]}
A_FIRST, B_FIRST = 0, 2  # request ids


def served(seed, users=1500, appeal=None):
    """Without ``appeal`` by item, clicks depend on the position and the user alone."""
    random = np.random.default_rng(seed)
    user = np.arange(users).repeat(np.ceil(random.lognormal(0.5, 1, users)).astype(int))
    pages = [rg.interleave(RANKINGS, request, 4) for request in (A_FIRST, B_FIRST)]
    coin = random.integers(2, size=len(user))
    items, teams = (np.array(own)[coin].ravel() for own in zip(*pages, strict=True))
    position, row_user = np.tile([1, 2, 3, 4], len(user)), user.repeat(4)
    chance = random.random(users)[row_user] / position * (np.array(appeal)[items] if appeal else 1)
    return pl.DataFrame(
        {
            "request": np.arange(len(user)).repeat(4),
            "user": row_user,
            "time": 1_700_006_400 + random.integers(7 * 86400, size=len(user)).repeat(4),
            "device": pl.Series(["tv", "web"]).gather(row_user % 2),
            "item": items,
            "position": position,
            "team": teams.tolist(),
            "click": random.random(len(items)) < chance,
        }
    )


LOG = served(0, appeal=[0, 1, 0.3, 0.3, 0.9, 0.3, 0.9])


def test_the_same_everywhere():
    rankings = {"b": list("acxbyde"), "a": list("abcdefg")}
    assert rg.interleave(rankings, "r-1041", 6) == (list("abcdxe"), [None, *"ababa"])
    firsts = [rg.interleave({"a": [1], "b": [2]}, request).teams[0] for request in range(12)]
    assert "".join(firsts) == "aabbaaaaabbb"
    assert rg.interleave(RANKINGS, 2) == rg.interleave(RANKINGS, "2")
    assert rg.interleave(RANKINGS, B_FIRST) == ([1, 4, 2, 6, 3, 5], [None, *"baba", None])
    salted = [rg.interleave(RANKINGS, request, salt="x").teams[1] for request in range(4000)]
    assert (salted[:12] != firsts, abs(salted.count("a") - 2000) < 100) == (True, True)


def test_every_position_is_fair_whatever_the_rankings():
    other = {"a": "b", "b": "a", None: None}
    for size in range(5):
        for ranking in permutations(range(5), size):
            for k in (1, 2, 3, 4, None):
                rankings = {"a": [0, 1, 1, 2], "b": ranking}
                one, two = (rg.interleave(rankings, coin, k) for coin in (A_FIRST, B_FIRST))
                assert [other[team] for team in one.teams] == two.teams
                assert (
                    len(set(one.items)) == len(one.items) == min(k or 9, len({0, 1, 2, *ranking}))
                )
                assert all(item in rankings[team] for item, team in zip(*one, strict=True) if team)


def test_ids_count_as_text():
    assert rg.interleave({"a": np.array([7, 8]), "b": ["7", 8.0]}, 0).teams == [None, None]


@pytest.mark.parametrize(
    ("rankings", "request_id", "k"),
    [
        ({"a": [1]}, 1, 5),
        ([[1], [2]], 1, 5),
        ({"a": "xy", "b": [1]}, 1, 5),
        ({"a": {"x": 0.1, "y": 0.9}, "b": [1]}, 1, 5),
        ({"a": [None], "b": [1]}, 1, 5),
        (RANKINGS, None, 5),
        (RANKINGS, 1, 0),
    ],
)
def test_bad_arguments(rankings, request_id, k):
    with pytest.raises(rg.InputError):
        rg.interleave(rankings, request_id, k)


def test_the_preference_by_hand():
    log = LOG.with_columns(purchase=pl.col("click") & (pl.col("request") % 3 == 0))
    side = pl.col("team").replace_strict({"a": -1, "b": 1}, default=0)
    grade = pl.when("purchase").then(3).otherwise(pl.col("click"))
    votes = log.group_by("user").agg(vote=(side * grade).sum().sign()).sort("user")["vote"]
    result = rg.abtest(log, by="device")
    effect, half = result.effects[0], 1.962 * votes.std() / len(votes) ** 0.5
    assert (effect.metric, effect.value) == ("preference", pytest.approx((votes > 0).mean()))
    assert effect.interval == pytest.approx((votes.mean() - half, votes.mean() + half), abs=1e-4)
    assert result.per_user["preference"].to_list() == votes.to_list()
    assert result.segments[0].effect.difference == pytest.approx(votes[::2].mean())
    assert (result.segments[0].users, result["effects"][0]["lift"]) == (750, None)
    assert (result.verdict, result.headline) == ("better", "Users prefer b to a.")
    assert "not a lift" in str(result)
    assert rg.abtest(log, control="b").verdict == "worse"


def test_clicks_that_ignore_relevance_favour_nobody():
    results = [rg.abtest(served(seed, 500)) for seed in range(100)]
    scores = [r.effects[0].difference / np.ptp(r.effects[0].interval) * 3.93 for r in results]
    assert (abs(np.mean(scores)) < 0.3, 0.85 < np.std(scores) < 1.15) == (True, True)
    assert 0.03 < rg.abtest(served(0), replays=1000).replay.false_positive_rate < 0.075
    daily = rg.abtest(served(0), horizon="sequential", planned_users=1500, replays=1000).replay
    assert (daily.looks, daily.false_positive_rate < 0.04) == (7, True)


def test_five_users_are_no_proof():
    log = served(0, 5).with_columns(click=pl.col("team") == "b")
    assert rg.abtest(log).verdict == "inconclusive"  # A sign test gives p = 0.0625.


def test_unequal_exposure_is_invalid():
    a_first = LOG.filter(
        ((pl.col("team") == "a") & (pl.col("position") == 2)).any().over("request")
    )
    filtered = LOG.filter(pl.col("team").ne_missing("a") | (pl.col("request") % 5 > 0))
    for log in (a_first, filtered):
        for horizon in ("fixed", "sequential"):
            result = rg.abtest(log, horizon=horizon)
            assert (result.verdict, result.findings[-1].code) == ("invalid", "unequal_exposure")


def test_every_shape_of_log_gives_the_same(tmp_path):
    want = rg.abtest(LOG)["effects"]
    LOG.write_csv(tmp_path / "log.csv")
    shown = LOG.drop("click").with_columns(event=pl.lit("impression"))
    clicks = LOG.filter("click").select("request", "item", event=pl.lit("click"))
    for log, columns in [
        (tmp_path / "log.csv", None),
        (LOG.sample(fraction=1, shuffle=True, seed=0).lazy(), None),
        (LOG.with_columns(pl.col("team").fill_null("None")), None),
        (LOG.with_columns(variant=pl.lit("interleaved")), None),
        (LOG.with_columns(variant=pl.col("user") % 2), {"variant": "none"}),
        (LOG.rename({"team": "variant"}), {"team": "variant"}),
        (pl.concat([shown, clicks], how="diagonal"), None),
    ]:
        assert_close(rg.abtest(log, columns=columns)["effects"], want)


def test_other_teams_leave_an_ab_test_as_it_is():
    plain = LOG.drop("team").with_columns(variant=pl.col("user") % 2)
    want = rg.abtest(plain).effects
    for team in (pl.col("item"), pl.col("device")):
        assert rg.abtest(plain.with_columns(team=team)).effects == want
    assert rg.abtest(plain.with_columns(LOG["team"]), columns={"team": "none"}).effects == want


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG.with_columns(variant=pl.col("user") % 2), {}, "could be an A/B test or an interl"),
        (LOG.with_columns(pl.col("team").fill_null("both")), {}, "has 'a', 'b', 'both'"),
        (LOG.with_columns(pl.col("team").replace({"a": "bm25", "b": "dense"})), {}, "--control"),
        (LOG, {"control": "c"}, "control"),
        (LOG, {"before": LOG}, "before has no use"),
        (LOG, {"primary": "click_share"}, "primary for interleaving"),
    ],
)
def test_refusals(log, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.abtest(log, **options)


def test_the_plan_and_the_page(tmp_path):
    result = rg.abtest(LOG, detect=0.02)
    assert result.plan.users == pytest.approx((2.8016 * result.deviation / 0.02) ** 2, rel=1e-3)
    rg.write_report(result, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert all(text in page for text in ("Exposure check: passed", "By day", "not a lift"))


@pytest.mark.parametrize(
    ("rankings", "message"),
    [
        ({"a": pl.DataFrame({"item": [1]}).to_pandas(), "b": [1]}, "Give a list"),
        ({"a": frozenset("xy"), "b": ["x"]}, "Give a list"),
        ({"a": np.float32([0.9, 0.5]), "b": [1]}, "looks like a score"),
        ({"None": [1], "b": [2]}, "means no team"),
    ],
)
def test_what_is_no_ranking_is_not_served(rankings, message):
    with pytest.raises(rg.InputError, match=message):
        rg.interleave(rankings, "r")


def test_an_ab_test_whose_variants_are_called_teams():
    log = served(0).with_columns(team=pl.col("user") % 2)
    with pytest.raises(rg.InputError, match="not interleaved"):
        rg.abtest(log)
    named = rg.abtest(log, columns={"variant": "team"})
    assert named.effects == rg.abtest(log.rename({"team": "variant"})).effects


def test_another_primary_metric_is_no_preference():
    log = served(0).with_columns(returns=(pl.col("team") == "b") * (1 + pl.col("user") % 3))
    result = rg.abtest(log, primary="returns", lower_is_better="returns")
    assert result.headline == "The items of a do better than those of b in returns."
    with pytest.raises(rg.InputError, match="average has no use"):
        rg.abtest(log, primary="reward", average="user")

import io
import json
import pickle
from datetime import date

import numpy as np
import polars as pl
import pytest
from click_worlds import CURVES, RANKS, World
from polars.testing import assert_frame_equal
from scipy.stats import spearmanr

import rankgauge as rg


def frame(columns, *rows):
    return pl.DataFrame(rows, schema=columns.split(), orient="row")


def grades(result):
    return dict(zip(result["item"], result["grade"], strict=True))


def codes(result):
    return {finding.code for finding in result.findings}


LOG = frame(
    "request query item position click cart purchase dwell time",
    (1, "q", "a", 1, 1, 1, 1, 10, "2025-01-01 12:00"),
    (1, "q", "b", 2, 0, 0, 0, None, "2025-01-01 12:00"),
    (1, "q", "c", 3, 0, 0, 0, None, "2025-01-01 12:00"),
    (2, "q", "a", 1, 0, 0, 0, None, "2025-01-11 12:00"),
    (2, "q", "b", 2, 1, 0, 0, 45, "2025-01-11 12:00"),
)


def test_pooling_by_hand():
    plain = rg.judge(LOG, smoothing=0)
    assert grades(plain) == {"a": 3 / 2, "b": 1 / 2, "c": 0}
    assert "not_debiased" in codes(plain)
    looks = np.array([2, 1, 0.25])
    say = 1 / (looks + looks.sum() / 2)
    prior = 5 * (say @ [3, 1, 0]) / (say @ looks) / 2  # One action earns half of it.
    assert grades(rg.judge(LOG, propensity=[1, 0.5, 0.25], smoothing=5)) == pytest.approx(
        {"a": (3 + prior) / (2 + 5), "b": (1 + prior) / (1 + 5), "c": 0}
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"propensity": [1, 0.01]}, {"a": 1.5, "b": 1 / 0.02, "c": 0}),
        ({"grades": {"click": 1}}, {"a": 0.5, "b": 0.5, "c": 0}),
        ({"grades": {"impression": 1, "Clicked": 2}}, {"a": 1.5, "b": 1.5, "c": 1}),
        ({"dwell": {30: 2}}, {"a": 1.5, "b": 1, "c": 0}),
        ({"min_impressions": 2}, {"a": 1.5, "b": 0.5}),
        ({"half_life": 10}, {"a": 1.5 / 1.5, "b": 1 / 1.5, "c": 0}),
        ({"since": "2025-01-02"}, {"a": 0, "b": 1}),
        ({"until": "2025-01-01"}, {"a": 3, "b": 0, "c": 0}),
        ({"until": date(2025, 1, 1)}, {"a": 3, "b": 0, "c": 0}),
    ],
)
def test_options_by_hand(options, expected):
    assert grades(rg.judge(LOG, smoothing=0, **options)) == pytest.approx(expected)


def test_requests_and_users_as_queries():
    alone = rg.judge(LOG, per="request").table.select("query", "item", "grade").rows()
    assert alone == [(1, "a", 3), (1, "b", 0), (1, "c", 0), (2, "b", 1), (2, "a", 0)]
    users = rg.judge(LOG.rename({"query": "user"}))
    assert users.table.equals(rg.judge(LOG).table) and "no_query_column" in codes(users)


def test_a_stray_purchase_does_not_make_an_item_perfect():
    rows = [(n, "q", "stray", 1, n == 0, n == 0) for n in range(10_000)]
    rows += [(n, "q", "liked", 2, n % 5 == 0, False) for n in range(10_000)]
    found = grades(rg.judge(frame("request query item position click purchase", *rows)))
    assert found["stray"] < 0.001 and found["liked"] == pytest.approx(0.2, abs=0.001)


@pytest.mark.parametrize("shown_again", [False, True])
def test_the_ideal_follows_the_season(shown_again):
    old, new = "2025-07-01", "2026-01-01"
    traffic = [("swimsuit", old, 2), ("hat", old, 100), ("coat", new, 100), ("gloves", new, 40)]
    rows = [("q", item, n < clicks, day) for item, day, clicks in traffic for n in range(200)]
    rows += [("q", "swimsuit", False, new)] * shown_again
    found = grades(rg.judge(frame("query item click time", *rows), half_life=14))
    assert found == pytest.approx({"coat": 0.5, "gloves": 0.2, "hat": 0, "swimsuit": 0}, abs=0.02)


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        (
            "request query item position click is_cart ordered",
            [(1, "q", "a", 1, 1, 0, 0), (1, "q", "b", 2, 1, 1, 0), (1, "q", "c", 3, 1, 1, 1)],
        ),
        (
            "query item click add_to_basket purchase",
            [("q", "a", 1, 0, 0), ("q", "b", 0, 1, 0), ("q", "c", 0, 0, 1), ("q", "z", 0, 0, 0)],
        ),
        (
            "user item event",
            [("u", "a", "click"), ("u", "b", "AddToBag"), ("u", "c", "buy"), ("u", "z", "wishlist")]
            + [("u", "c", "click")] * 3,
        ),
    ],
)
def test_without_repeated_exposure_grades_are_as_mapped(columns, rows):
    assert {"z": 0} | grades(rg.judge(frame(columns, *rows))) == {"a": 1, "b": 2, "c": 3, "z": 0}


@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_events_without_requests_give_rates_in_any_order(placed, seed):
    rows = [("q", item, at, "impression") for at, item in enumerate("ab", 1)] * 20
    rows += [("q", "a", 1 if placed else None, "click")] + [
        ("q", "b", 2 if placed else None, "click")
    ] * 10
    log = frame("query item position event", *rows)
    result = rg.judge(log.sample(fraction=1, shuffle=bool(seed), seed=seed), smoothing=0)
    assert grades(result) == {"a": 1 / 20, "b": 10 / 20} and "actions_only" not in codes(result)


def test_a_log_of_clicks_alone():
    rows = [(1, "q", "click", "a"), (2, "q", "click", "a"), (2, "q", "cart", "b")]
    log = frame(
        "request query event item", *rows, (3, "q", "search", None), (4, "q", "search", None)
    )
    assert grades(rg.judge(log, {"click": 1, "cart": 3}, smoothing=0)) == {"a": 2 / 4, "b": 3 / 4}


def test_labels_win_or_act_as_a_prior():
    labels = frame("query item grade", ("q", "a", 0), ("q", "z", 2), ("q", "z", 2))
    won = rg.judge(LOG, labels=labels, smoothing=0).table.select("item", "grade", "source").rows()
    assert won == [
        ("z", 2, "label"),
        ("b", 0.5, "behaviour"),
        ("a", 0, "label"),
        ("c", 0, "behaviour"),
    ]
    prior = rg.judge(LOG, labels=labels, smoothing=0, label_weight=4)
    assert grades(rg.judge(LOG, labels={"q": {"a": 2}}))["a"] == 2
    assert grades(prior)["a"] == 3 / (2 + 4) and "blend" in prior["source"]
    with pytest.raises(rg.InputError, match="judged twice"):
        rg.judge(LOG, labels=frame("query item grade", ("q", "a", 0), ("q", "a", 1)))


def test_behaviour_is_put_on_the_labels_scale():
    world = World(20)
    query, item = np.indices(world.grades.shape).reshape(2, -1)
    truth = pl.DataFrame({"query": query, "item": item, "grade": world.grades.ravel()})
    result = rg.judge(world.log(20_000, CURVES["fold"]), labels=truth.filter(pl.col("item") < 5))
    factor = world.grades[:, :5].sum() / world.liked[:, :5].sum()
    unlabelled = result.table.filter(source="behaviour")["grade"]
    assert unlabelled.mean() == pytest.approx(factor * world.liked[:, 5:].mean(), rel=0.05)


@pytest.mark.parametrize("name", CURVES)
def test_debiased_grades_track_the_truth_better_than_click_rate(name):
    world = World(50)
    log = world.log(30_000, CURVES[name])

    def agreement(**options):
        found = rg.judge(log, **options)
        return np.corrcoef(found["grade"], world.liked[found["query"], found["item"]])[0, 1]

    assert 1 - agreement() < (1 - agreement(debias=False, smoothing=0)) / 2


@pytest.mark.parametrize("searches", [20_000, 100_000])
@pytest.mark.parametrize(("power", "noise"), [(1, 1), (1.5, 1), (0.5, 1), (1, 100)])
def test_smoothed_grades_beat_click_rate_on_a_long_tail(searches, power, noise):
    world = World(seed=1)
    log = world.log(searches, RANKS ** -float(power), [world.ranker(noise), world.ranker(noise)])
    raw = log.group_by("query", "item").agg(rate=pl.mean("click"))
    found = (
        rg.judge(log, smoothing="learnt").table.join(raw, ["query", "item"]).sort("query", "item")
    )
    liked = world.liked[found["query"], found["item"]]

    def agreement(name):
        ndcg = rg.evaluate_scores(liked.reshape(-1, 10), found[name].to_numpy().reshape(-1, 10))
        pearson = np.corrcoef(found[name], liked)[0, 1]
        return np.array([pearson, spearmanr(found[name], liked)[0], ndcg["ndcg@10"]])

    assert (agreement("grade") > agreement("rate")).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_with_traffic_a_grade_does_not_depend_on_the_position(sign):
    world = World(30, zipf=0)
    rankers = [world.ranker(2)[:, ::sign] for _ in range(2)]
    log = world.log(60_000, CURVES["1/sqrt(rank)"], rankers)
    depths = log.group_by("query", "item").agg(pl.mean("position"))
    found = rg.judge(log).table.join(depths, ["query", "item"])
    ratio = found["grade"] / world.liked[found["query"], found["item"]]
    for part in (found["position"] <= 3, found["position"] >= 8):
        assert ratio.filter(part).mean() == pytest.approx(1, abs=0.06)


def test_results_pickle():
    log = World(20).log(500, CURVES["fold"])
    for result in (rg.judge(log), rg.position_bias(log), rg.ips_dcg(log, {0: [1, 2]})):
        assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_the_result_is_a_truth():
    run = frame("query item score", ("q", "b", 2), ("q", "a", 1))
    ideal = 1.5 + 0.5 / np.log2(3)
    value = rg.evaluate(rg.judge(LOG, smoothing=0), run)["ndcg@10"]
    assert value == pytest.approx((0.5 + 1.5 / np.log2(3)) / ideal)


def test_the_command(command, tmp_path):
    LOG.write_csv(log := tmp_path / "log.csv")
    piped = command("judge", log)
    assert_frame_equal(pl.read_csv(io.StringIO(piped.out)), rg.judge(LOG).table)
    assert "not corrected for position" in piped.err
    saved = command("judge", log, "-o", tmp_path / "truth.csv")
    assert (tmp_path / "truth.csv").read_text() == piped.out and "3 judgments" in saved.out
    assert json.loads(command("judge", log, "--json").out) == rg.judge(log).to_dict()
    assert command("judge", log, "-o", log).status == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grades": {"clik": 1}}, "Did you mean 'click'"),
        ({"grades": {"click": -1}}, "at least 0"),
        ({"grades": {"stars>=4": 1}}, "no stars column.*--column stars=NAME"),
        ({"since": "2030-01-01"}, "no traffic"),
        ({"since": "soon"}, "since cannot be"),
        ({"min_impressions": 9}, "Lower min_impressions"),
        ({"per": "user"}, "no user column"),
        ({"label_weight": 3}, "needs labels"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.judge(LOG, **options)


def test_movielens_liked_films_are_its_test_positives(shared):
    folder = shared / "data/movielens-small"
    liked = rg.judge(folder / "ratings.csv.gz", {"rating>=4": 1}, since=1458635171, smoothing=0)
    positives = pl.read_csv(folder / "test-positives.csv.gz").select("user", "item")
    ours = liked.table.filter(pl.col("grade") > 0).select(pl.col("query", "item").cast(pl.Int64))
    assert set(ours.rows()) == set(positives.rows())
    stars = rg.judge(folder / "ratings.csv.gz", {"rating>=4": 1, "rating>=5": 2})
    assert set(stars["grade"]) == {0, 1, 2}
    recent = rg.judge(folder / "ratings.csv.gz", half_life=365)
    assert len(recent) == 100_836 and recent["grade"].min() < 0.001 < recent["grade"].max() == 1


@pytest.mark.parametrize(
    ("path", "corrected"),
    [
        ("yandex-clicks/impressions.csv.gz", True),
        ("ubi-sample/ubi_queries_events.ndjson.gz", False),
    ],
)
def test_public_logs(shared, path, corrected):
    result = rg.judge(shared / "data" / path)
    assert ("not_debiased" not in codes(result)) == corrected
    assert result["grade"].min() == 0 < result["grade"].mean() <= 2
    assert {*result["grade_scale"]} == {"rate" if corrected else "uncorrected"}


def test_users_who_share_a_request_id_are_judged_apart():
    log = frame(
        "request user item position click",
        *[(1, "ann", "a", 1, 1), (1, "ann", "b", 2, 0), (1, "bo", "b", 1, 0), (1, "bo", "a", 2, 1)],
    )
    result, distinct = rg.judge(log), rg.judge(log.with_columns(request="user"))
    assert_frame_equal(result.table, distinct.table)
    assert codes(result) - codes(distinct) == {"reused_requests"}

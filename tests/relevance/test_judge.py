import io
import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from click_worlds import CURVES, World
from polars.testing import assert_frame_equal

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
    mean = 4 / (2 + 1 + 0.25)
    assert grades(rg.judge(LOG, propensity=[1, 0.5, 0.25])) == pytest.approx(
        {"a": (3 + 5 * mean) / (2 + 5), "b": (1 + 5 * mean) / (1 + 5), "c": 0}
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"propensity": [1, 0.01]}, {"a": 1.5, "b": 3, "c": 0}),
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
    means = dict(result.table.group_by("source").agg(pl.mean("grade")).rows())
    assert means["behaviour"] == pytest.approx(means["label"], rel=0.25)


@pytest.mark.parametrize("name", CURVES)
def test_debiased_grades_track_the_truth_better_than_click_rate(name):
    world = World(50)
    log = world.log(30_000, CURVES[name])

    def agreement(**options):
        found = rg.judge(log, **options)
        return np.corrcoef(found["grade"], world.liked[found["query"], found["item"]])[0, 1]

    assert 1 - agreement() < (1 - agreement(debias=False, smoothing=0)) / 2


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
    assert result["grade"].min() == 0 < result["grade"].max() <= 2

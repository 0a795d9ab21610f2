import json

import numpy as np
import polars as pl
import pytest
from click_worlds import CURVES, World

import rankgauge as rg

CURVE = CURVES["1/rank"]
LOG = pl.DataFrame(
    {
        "request": [1, 1, 2, 2, 3],
        "query": ["q", "q", "q", "q", "other"],
        "item": ["a", "b", "a", "b", "a"],
        "position": [1, 2, 1, 2, 1],
        "click": [1, 1, 0, 1, 1],
    }
)


def run(**scores):
    return pl.DataFrame({"query": "q", "item": list(scores), "score": list(scores.values())})


def test_by_hand():
    result = rg.ips_dcg(LOG, run(b=2, a=1), propensity=[1, 0.25])
    assert result.dcg.mean == pytest.approx((4 + 4 + 0.25) / 2)
    assert result.logged.mean == pytest.approx(3 / 2)
    assert result.effective_clicks == pytest.approx(8.25**2 / (16 + 16 + 0.25**2))
    assert "k is 2" in str(result.findings)
    assert result.requests == 2 and result.findings[-1].code == "missing_queries"

    clipped = rg.ips_dcg(LOG, run(b=2, a=1), propensity=[1, 0.25], clip=2)
    assert (clipped.dcg.mean, clipped.clipped) == pytest.approx((4.25 / 2, 2 / 3))
    tied = rg.ips_dcg(LOG, run(b=1, a=1), propensity=[1, 0.25], discount="log")
    assert tied.dcg.mean == pytest.approx((1 + 1 / np.log2(3)) / 2 * 9 / 2)
    unseen = rg.ips_dcg(LOG, run(c=3, a=2, b=1), propensity=[1, 0.25])
    assert (unseen.never_shown, unseen.dcg.mean) == (0.5, 0.25 / 2)


def test_the_logging_ranker_equals_its_log():
    assert rg.ips_dcg(LOG, run(a=2, b=1), propensity=[1, 0.25]).difference.mean == 0


def test_a_better_ranker_that_clicks_call_worse_is_found_better(command, tmp_path):
    world = World(200)
    old, new = world.ranker(1.0), world.ranker(0.3)
    world.log(100_000, CURVE, [old], swaps=0.3).write_parquet(tmp_path / "log.parquet")
    world.run(new).write_csv(tmp_path / "new.csv")
    page = tmp_path / "page.html"
    done = command(
        "bias", tmp_path / "log.parquet", "--run", tmp_path / "new.csv", "--json", "--html", page
    )
    result = json.loads(done.out)["ips"]
    low, high = result["dcg"]["interval"]
    assert low < world.clicks_per_request(new, CURVE) < high
    assert result["naive_difference"] < 0 and result["verdict"] == "better"
    assert "The new ranker changes DCG@10" in page.read_text(encoding="utf-8")


def test_intervals_allow_for_the_estimated_curve_and_for_items_shown_only_sometimes():
    misses = []
    for seed in range(30):
        world = World(20, items=12, seed=seed)
        rankers, new = [world.ranker(2), world.ranker(2), world.ranker(9)], world.ranker(0.3)
        shown = np.array([np.isin(top, [r[q] for r in rankers]) for q, top in enumerate(new)])
        truth = world.traffic @ (np.take_along_axis(world.liked, new, 1) * shown) @ CURVE
        result = rg.ips_dcg(world.log(3000, CURVE, rankers), world.run(new)).dcg
        misses.append((result.mean - truth) / result.error)
    assert abs(np.mean(misses)) < 0.4 and 0.5 < np.std(misses) < 1.2


def test_users_are_the_unit():
    world = World(20)
    log, new = world.log(2000, CURVE), world.run(world.ranker())
    log = log.with_columns(user="request")
    copies = pl.concat(log.with_columns(pl.col("request") + n * 2000) for n in range(4))
    once, often = (rg.ips_dcg(each, new, propensity=CURVE) for each in (log, copies))
    assert often.dcg.error == pytest.approx(once.dcg.error)
    assert rg.ips_dcg(log.drop("user"), new, propensity=CURVE).dcg.error == pytest.approx(
        once.dcg.error
    )


def test_a_run_for_other_queries_is_refused():
    with pytest.raises(rg.InputError, match="no query in common"):
        rg.ips_dcg(LOG, run(a=1).with_columns(query=pl.lit("x")), propensity=[1])


def test_a_run_is_read_as_evaluate_reads_it():
    distances = run(b=0.1, a=0.9).with_columns(rank=pl.Series([1, 2]))
    with pytest.raises(rg.InputError, match="against the ranks"):
        rg.ips_dcg(LOG, distances, propensity=[1, 0.25])
    for ranker, how in [(distances, {"order": "rank"}), ({"q": ["b", "a", "b"]}, {})]:
        assert rg.ips_dcg(LOG, ranker, propensity=[1, 0.25], **how).dcg.mean == 8.25 / 2
    with pytest.raises(rg.InputError, match="NaN"):
        rg.ips_dcg(LOG, run(a=1.0, b=float("nan")), propensity=[1])


@pytest.mark.parametrize("texts", [["query"], ["item"], ["query", "item"]])
def test_ids_match_whichever_side_has_them_as_text(texts):
    world = World(20)
    log, ranker = world.log(300, CURVE), world.run(world.ranker())
    expected = rg.ips_dcg(log, ranker, propensity=CURVE).dcg.mean
    spelled = pl.col(texts).cast(pl.String)
    for pair in ((log.with_columns(spelled), ranker), (log, ranker.with_columns(spelled))):
        assert rg.ips_dcg(*pair, propensity=CURVE).dcg.mean == pytest.approx(expected)


@pytest.mark.parametrize("events", [False, True])
def test_shared_request_ids_are_told_apart_by_user_when_pooling_by_query(events):
    world = World(20)
    log = world.log(2000, CURVE).with_columns(user=pl.col("request") % 50)
    ranker = world.run(world.ranker())
    if events:
        kinds = {"impression": log, "click": log.filter(click=1)}
        log = pl.concat(r.with_columns(event=pl.lit(e)) for e, r in kinds.items()).drop("click")
    shared = log.with_columns(pl.col("request") // 2)
    ours, expected = (rg.ips_dcg(rows, ranker, propensity=CURVE) for rows in (shared, log))
    assert (ours.dcg.mean, ours.requests) == (pytest.approx(expected.dcg.mean), 2000)
    assert "reused_requests" in {finding.code for finding in ours.findings}
    # A user who is not known is no obstacle where users are not needed.
    anonymous = log.with_columns(pl.when(pl.col("user") > 10).then("user"))
    for rows in (shared, anonymous):
        assert rg.judge(rows).table.equals(rg.judge(log.drop("user")).table)
        assert rg.position_bias(rows).requests == 2000

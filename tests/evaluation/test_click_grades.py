"""``judge`` and then ``compare``: the ranker that served the log must gain nothing by it."""

import math

import numpy as np
import polars as pl
import pytest
from click_worlds import CURVES, World
from scipy import stats

import rankgauge as rg

SECOND = 1 / math.log2(3)
GRADES = {"p": {"a": 4.0, "b": 0.0}, "q": {"a": 0.5, "b": 1.0}, "r": {"a": 0.0, "b": 0.0}}
MEAN_IDEAL = (4 + 1 + 0.5 * SECOND) / 3
AB, BA = (dict.fromkeys(GRADES, order) for order in (["a", "b"], ["b", "a"]))


def rates(grades=GRADES, scale="rate", **columns):
    rows = [(q, item, grade) for q, own in grades.items() for item, grade in own.items()]
    table = pl.DataFrame(rows, schema=["query", "item", "grade"], orient="row")
    return table.with_columns(grade_scale=pl.lit(scale), **columns)


def codes(result):
    return {finding.code for finding in result.findings}


def sparse_log(seed, swaps=0.9):
    """About three requests a query from one ranker; that ranker, an equal and a better one."""
    world = World(1500, zipf=0, seed=seed)
    rankings = {"old": world.ranker(1.5), "equal": world.ranker(1.5), "better": world.ranker(0.7)}
    log = world.log(5000, CURVES["1/sqrt(rank)"], [rankings["old"]], swaps=swaps)
    return world, log, {name: world.run(ranking) for name, ranking in rankings.items()}


def test_rates_share_one_ideal():
    result = rg.evaluate(rates(), AB)
    by_hand = [4 / MEAN_IDEAL, (0.5 + SECOND) / MEAN_IDEAL, 0]
    assert result.per_query["ndcg@10"].to_list() == pytest.approx(by_hand)
    assert result.interval("ndcg@10")[1] > 1
    assert "ideal=shared" in repr(result) and {"rate_grades", "shared_ideal"} <= codes(result)
    assert rg.evaluate(GRADES, AB, ideal="shared").metrics == result.metrics
    assert rg.explain(rates(), AB, query="q").ndcg == pytest.approx(by_hand[1])
    assert rg.evaluate(rates(scale="mapped"), AB).metrics == rg.evaluate(GRADES, AB).metrics


def test_the_ideal_order_scores_one_under_any_weights():
    best = AB | {"q": ["b", "a"]}
    queries = {"query": [*GRADES], "weight": [1, 5, 2], "device": [*"xxy"], "k": [1, 2, 2]}
    for options in ({}, {"by": "device", "segment_weights": "x=1,y=3"}):
        result = rg.evaluate(rates(), best, ["ndcg@1", "ndcg@k"], queries=queries, **options)
        assert [*result.metrics.values()] == pytest.approx([1, 1])


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet"])
def test_the_scale_survives_a_file(command, tmp_path, extension):
    _, log, runs = sparse_log(0)
    log.write_parquet(source := tmp_path / "log.parquet")
    path = tmp_path / f"truth.{extension}"
    assert command("judge", source, "-o", path).status == 0
    direct, saved = (rg.compare(truth, runs).comparisons[0] for truth in (rg.judge(log), path))
    assert saved.interval == pytest.approx(direct.interval)


@pytest.mark.parametrize("labelled", [False, True])
def test_sparse_clicks_favour_no_ranker(labelled):
    equal, better = [], []
    for seed in range(8):
        world, log, runs = sparse_log(seed)
        labels = {q: {0: 4 * world.liked[q, 0]} for q in range(world.queries)} if labelled else None
        found = rg.compare(rg.judge(log, labels=labels), runs).comparisons
        equal.append(found[0].difference / found[0].outcome.estimate.error)
        better.append(found[1].verdict)
    assert abs(np.mean(equal)) < 3 / math.sqrt(8) and set(better) == {"better"}


@pytest.mark.parametrize("offset", [-2, 5])
def test_labels_on_the_logged_top_favour_no_ranker(offset):
    """Labels with another zero than the clicks' have another slope too, after rescaling."""
    world = World(1500, zipf=0)
    old, equal = world.ranker(1.5), world.ranker(1.5)
    log = world.log(40_000, CURVES["1/sqrt(rank)"], [old], swaps=0.5)
    labels = world.run(old[:, :3])
    grades = (world.grades[labels["query"], labels["item"]] + offset).clip(0)
    truth = rg.judge(log, labels=labels.drop("rank").with_columns(grade=grades))
    assert "labels_follow_positions" in codes(truth)
    runs = [world.run(old), world.run(equal)]
    assert rg.compare(truth, runs).comparisons[0].verdict == "inconclusive"
    assert rg.compare(truth.table.drop("label_gap"), runs).comparisons[0].p_value < 0.05


def test_the_curve_s_error_is_that_of_refits():
    """Logs of one world differ in their curves as much as each one's ``curve_error`` says."""
    world, _, runs = sparse_log(0)
    old = runs["old"]["item"].to_numpy().reshape(-1, 10)
    slopes, stated = [], []
    for _ in range(25):
        log = world.log(5000, CURVES["1/sqrt(rank)"], [old], swaps=0.9)
        table = rg.judge(log).table.join(
            rg.judge(log, propensity=CURVES["1/sqrt(rank)"]).table, ["query", "item"]
        )
        table = table.join(runs["old"], ["query", "item"])
        weight = 1 / np.log2(table["rank"].to_numpy() + 1)
        weight -= np.average(weight, weights=table["grade_right"])
        total = table["grade"].sum()
        slopes.append(weight @ table["grade"].to_numpy() / total)
        stated.append(abs(weight @ table["curve_error"].to_numpy()) / total)
    assert np.std(slopes) == pytest.approx(np.mean(stated), rel=0.35)


def test_a_shared_error_widens_the_interval():
    error = pl.when(item="b").then(pl.col("grade")).otherwise(0.0)
    (found,) = rg.compare(rates(curve_error=error), [AB, BA], "dcg").comparisons
    gaps = np.array([-4, 0.5, 0]) * (1 - SECOND)
    reach = stats.t.ppf(0.975, 2) * math.hypot(stats.sem(gaps), (1 - SECOND) / 3)
    assert found.interval == pytest.approx((gaps.mean() - reach, gaps.mean() + reach))


def test_unshown_items_decide_nothing():
    grades = {q: {"a": 1 + q / 100, "b": 0.5} for q in range(50)}
    logged, novel, turned = ({q: [*order] for q in grades} for order in ("abx", "xab", "bax"))
    for runs in ([logged, novel], [novel, logged]):
        result = rg.compare(rates(grades), runs, margin=0.01)
        assert result.comparisons[0].verdict == "inconclusive" and result.gate != "fail"
        assert "unshown_items" in codes(result)
    # An unshown item that keeps its place hides no loss.
    result = rg.compare(rates(grades), [logged, turned], margin=0.01)
    assert (result.comparisons[0].verdict, result.gate) == ("worse", "fail")
    assert "unshown_items" not in codes(result)
    (found,) = rg.compare(rates(grades), [logged, novel], "dcg").comparisons
    plain = rg.compare(grades, [logged, novel], "dcg").comparisons[0]
    assert found.interval == pytest.approx((plain.interval[0], plain.interval[1] + 1.245 / 2))


@pytest.mark.parametrize(
    ("swaps", "options", "way_out"),
    [
        (0, {}, {"propensity": CURVES["1/sqrt(rank)"]}),
        (0.9, {"smoothing": 5}, {}),
        (0.9, {"labels": {q: {"x": 3} for q in range(99)}}, {"labels": {0: {"x": 3}}}),
    ],
)
def test_biased_grades_give_no_verdict(swaps, options, way_out):
    _, log, runs = sparse_log(0, swaps)
    result = rg.compare(rg.judge(log, **options), runs, margin=0.01)
    assert {each.verdict for each in result.comparisons} == {result.gate} == {"inconclusive"}
    assert repr(result).startswith("No verdict") and "biased_grades" in codes(result)
    assert rg.compare(rg.judge(log, **way_out), runs).comparisons[1].verdict == "better"


def test_requests_judged_alone_need_a_curve():
    log = {"request": [1, 1], "item": [*"ab"], "position": [1, 2], "click": [0, 1]}
    assert rg.judge(pl.DataFrame(log)).method["grade_scale"] == "uncorrected"
    corrected = rg.judge(pl.DataFrame(log), propensity=[1, 0.25])
    assert (corrected.method["grade_scale"], corrected["grade"][0]) == ("rate", 4)


def test_ratings_are_a_plain_truth():
    ratings = pl.DataFrame({"query": "q", "item": [*"aab"], "rating": [5, 4, 1]})
    for log in (ratings, ratings.rename({"query": "user"}), ratings[1:]):
        assert {*rg.judge(log, {"rating>=4": 1})["grade_scale"]} == {"mapped"}


def test_a_faded_rate_is_left_unjudged():
    times = ["2025-01-01", "2025-06-01"]
    log = pl.DataFrame({"query": "q", "item": [*"ab"], "click": [1, 0], "time": times})
    result = rg.judge(log, half_life=7, debias=False, smoothing=0)
    assert result["item"].to_list() == ["b"] and "stale" in codes(result)


@pytest.mark.parametrize(
    "options",
    [{"metrics": m} for m in ("map", "mrr", "precision@5", "recall@5", "err")]
    + [{"gain": "exponential"}, {"gain": "binary"}, {"sparse": "shrink"}],
)
def test_what_is_not_linear_in_the_rates_is_refused(options):
    with pytest.raises(rg.InputError, match=r"favours the ranker.*--ideal judged"):
        rg.compare(rates(), [AB, BA], **options)
    plain = rg.evaluate(rates(), AB, ideal="judged", **options)
    assert plain.metrics == rg.evaluate(GRADES, AB, **options).metrics
    assert rg.compare(rates(), [AB, BA], ideal="judged", **options).comparisons[0].withheld


def test_wilcoxon_is_refused():
    with pytest.raises(rg.InputError, match="wins most queries"):
        rg.compare(rates(), [AB, BA], test="wilcoxon")


def test_a_convention_keeps_its_tool_s_value_and_gives_no_verdict():
    result = rg.compare(rates(), [AB, BA], ["ndcg", "dcg"], convention="trec_eval")
    assert [bool(each.withheld) for each in result.comparisons] == [True, False]
    assert result.comparisons[0].baseline_mean == rg.evaluate(GRADES, AB, "ndcg")["ndcg"]


def test_the_last_row_can_make_a_truth_biased():
    mixed = pl.concat([rates(), rates({"s": {"a": 1.0}}, "uncorrected")])
    assert rg.compare(mixed, [AB, BA]).comparisons[0].withheld


def test_no_quality_band_judges_rates(tmp_path):
    result = rg.evaluate(rates(), AB, audit=True)
    assert result.audit.bands == [] and result.audit.ndcg == result["ndcg@10"]
    for each in (result, rg.compare(rates(), [AB, BA])):
        rg.write_report(each, path := tmp_path / "report.html")
        assert "gain per examination" in path.read_text() and "excellent" not in path.read_text()


def test_score_arrays_have_no_shared_ideal():
    with pytest.raises(rg.InputError, match="dcg and idcg"):
        rg.evaluate_scores([[1, 0]], [[1, 0]], ideal="shared")

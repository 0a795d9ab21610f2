"""What the pages of evaluations and comparisons say."""

import html
import json
import pickle
import re
from itertools import permutations
from string import ascii_letters

import numpy as np
import polars as pl
import pytest

import rankgauge as rg

TRUTH = {query: {"a": 3, "b": 1} for query in "pqr"}
RUNS = {"old": dict.fromkeys(TRUTH, ("a", "b")), "new": dict.fromkeys(TRUTH, ("x", "a"))}
GROUPS = {"queries": {"query": [*TRUTH], "kind": [*"uuv"]}, "by": "kind"}


@pytest.fixture
def written(tmp_path):
    def write(result):
        rg.write_report(result, tmp_path / "report.html")
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


def embedded(page, name):
    return json.loads(re.search(f'id="{name}-data">(.*?)</script>', page)[1])


def chart(page, label):
    return json.loads(re.search(f'aria-label="{label}[^"]*" data-chart=\'(.*?)\'', page)[1])


def opening(page):
    section = re.search('<section class="verdict.*?</section>', page, re.S)[0]
    return " ".join(html.unescape(re.sub("<.*?>", " ", section)).split())


@pytest.mark.parametrize(
    "make",
    [
        lambda: rg.evaluate_scores([[0, 1, 0]], [[0.9, 0.5, 0.1]]),
        lambda: rg.evaluate(TRUTH, RUNS["old"], "map", audit=True),
        lambda: rg.evaluate(TRUTH, RUNS["old"], "bpref", items={"item": [*"abx"]}),
        lambda: rg.evaluate(TRUTH, RUNS["old"], "map@5", map_denominator="found", ties="id"),
        lambda: rg.evaluate(TRUTH, RUNS["old"], ["coverage@2", "mrr"], items={"item": [*"abx"]}),
        lambda: rg.evaluate(TRUTH, RUNS["old"], ideal="shared", **GROUPS),
        lambda: rg.compare([["a"]], [[["a"]], [["b", "a"]], [["a"]]], margin=0.1),
        lambda: rg.compare(TRUTH, RUNS, "ndcg@k", cutoffs={"u": 1, "v": 2}, **GROUPS),
        lambda: rg.compare(TRUTH, RUNS, "err@5", items={"item": [*"abx"]}),
        lambda: pickle.loads(pickle.dumps(rg.compare(TRUTH, RUNS, **GROUPS))),
    ],
)
def test_every_kind_of_result_lists_its_queries(make, written):
    assert embedded(written(make()), "explorer")["ids"]


def test_the_curve_ends_with_the_rankings(written):
    curve = chart(written(rg.compare(TRUTH, RUNS)), "Mean")
    second = 3 / np.log2(3) / (3 + 1 / np.log2(3))
    assert curve["labels"] == [1, 2]
    assert curve["series"][1]["values"] == pytest.approx([0, second])
    assert curve["series"][2]["values"][0] == pytest.approx(2 / 3)


def test_headlines(written):
    truth = {query: {"a": 1, "x": 0, "y": 0} for query in range(8)}
    old, new, bad = (dict.fromkeys(truth, (*items,)) for items in ("xa", "ax", "xya"))
    runs, respelled = {"old": old, "new": new, "bad": bad}, {query: {"A"} for query in truth}
    gated = rg.compare(truth, runs, margin=0.01)
    for result, headline in (
        (gated, "Gate failed: there is a loss of more than 0.01 for bad in ndcg@10 overall"),
        (rg.compare(truth, runs), "new has the highest ndcg@10 of 3 runs"),
        (rg.evaluate(truth, new), "The ranking is excellent: ndcg@10 is 1.0000"),
        (rg.evaluate(truth, old), "The ranking is no better than a random order"),
        (rg.evaluate(truth, bad, items={"item": [*ascii_letters]}), "The ranking is no better"),
        (rg.evaluate(TRUTH, dict.fromkeys(TRUTH, ("a",))), "The ranking needs work"),
        (rg.evaluate(truth, old, "precision@2"), "precision@2 is 0.5000<"),
        (rg.evaluate(respelled, new), "Nothing was measured: the truth and a run have no item"),
        (rg.compare(respelled, runs), "No verdict: the truth and a run have no item"),
        (rg.compare(respelled, runs, margin=0.01), "Gate inconclusive: the truth and a run"),
    ):
        assert f"<h1>{headline}" in written(result)


def test_one_metric_runs_through_the_page(written):
    page = written(rg.evaluate(TRUTH, RUNS["new"], "map"))
    assert "<h1>map is 0.2500" in page
    assert "ndcg" not in re.search("<main>.*</main>", page, re.S)[0].lower()


@pytest.mark.parametrize("metric", ["ndcg@3", "map", "mrr@2", "recall@3", "precision", "err@3"])
def test_chance_is_the_mean_over_every_ranking_of_the_catalogue(written, metric):
    truth = {"p": {"a": 2, "b": 1, "retired": 1}, "q": {"c": 1, "d": 0}}
    run, catalogue = {"q": [*"cde"], "p": [*"dab"]}, [*"abcdef"]
    every = [*permutations(catalogue, 3)]
    copies = [grades for grades in truth.values() for _ in every]
    expected = rg.evaluate(copies, [[*each] for each in every] * 2, metric)[metric]
    page = written(rg.evaluate(truth, run, metric, items={"item": catalogue}))
    assert dict(chart(page, "The distribution")["rules"])["chance"] == pytest.approx(expected)
    assert f"catalogue's 6 items would score {expected:.4f}" in opening(page)
    partial = written(rg.evaluate(truth, run, metric, items={"item": [*"abc"]}))
    assert "catalogue" not in opening(partial)


def test_a_healthy_recommender_is_not_called_poor(written):
    """One of each user's five items is in the top ten, at any position, out of 2,000 items."""
    truth = [[*range(user, user + 5)] for user in range(100)]
    run = [np.roll([user, *range(1000, 1009)], user).tolist() for user in range(100)]
    items = pl.DataFrame({"item": range(2000)})
    discounts = 1 / np.log2(np.arange(2, 12))
    score = f"ndcg@10 is {discounts.mean() / discounts[:5].sum():.4f}"
    for catalogue, headline in ((items, f"{score}, 40 times chance"), (None, score)):
        page = written(rg.evaluate(truth, run, items=catalogue))
        assert f"<h1>{headline}</h1>" in page and "verdict muted" in page
        assert not chart(page, "The distribution")["bands"]


def test_a_segment_column_in_one_run_is_enough(written):
    old = pl.DataFrame({"query": [*"ppqq"], "item": [*"abab"], "score": [1, 2, 1, 2]})
    new = old.with_columns(score=-pl.col("score"), device=pl.lit("phone"))
    for runs in ([old, new], [new, old]):
        assert "device phone" in written(rg.compare({"p": {"a"}, "q": {"a"}}, runs, by="device"))


def test_segments_keep_their_order_until_they_must_be_cut(written):
    def rows(labels):
        count = 8 * len(labels)
        queries = {"query": range(count), "size": [label for label in labels for _ in range(8)]}
        old = [["a"]] * count
        new = [*old[:-8], *[["x"]] * 8]
        page = written(rg.compare(old, [old, new], queries=pl.DataFrame(queries), by="size"))
        return [row["segment"][1] for row in chart(page, "Differences")["rows"][1:]], page

    assert rows(["1-5", "6-10", "11-20"])[0] == ["1-5", "6-10", "11-20"]
    drawn, page = rows([f"s{number}" for number in range(70)])
    assert drawn[0] == "s69" and "The 60 rows that did worst are shown, of 70" in page


def test_rankings_share_the_ideal_that_was_scored(written):
    runs = {"old": {"q": ["a", "x", "late"]}, "new": {"q": ["n", "a"]}, "other": {"q": ["m"]}}
    items = {"item": ["a", "n", "m", "late"], "new": [0, 1, 1, 1]}
    result = rg.compare({"q": {"a": 1}}, runs, "ndcg@2", items=items, cold_start=2)
    data = embedded(written(result), "rankings")
    assert [data["ids"][item] for item in data["ideal"]["item"]] == ["m", "n"]


def test_ordered_categories_keep_their_order(written):
    pd, levels = pytest.importorskip("pandas"), ["low", "medium", "high"]
    columns = {"query": [*TRUTH], "price": levels[::-1]}
    for queries in (
        pl.DataFrame(columns, {"query": pl.String, "price": pl.Enum(levels)}),
        pd.DataFrame(columns).astype({"price": pd.CategoricalDtype(levels, ordered=True)}),
    ):
        result = rg.compare(TRUTH, RUNS, queries=queries, by="price")
        assert [each.value for each in result.segments] == levels
        assert embedded(written(result), "explorer")["segments"][0]["values"] == levels


def test_chance_leaves_out_what_each_user_has_seen(written):
    truth, seen = {0: {1}, 1: {2}}, {0: [0, 2], 1: [0]}  # Two items are left, and then three.
    expected = ((1 + 1 / 2) / 2 + (1 + 1 / 2 + 1 / 3) / 3) / 2
    lists = dict.fromkeys(truth, (0, 1, 2, 3))
    for run, items in ((rg.Scores([4, 3, 2, 1]), None), (lists, {"item": [0, 1, 2, 3]})):
        page = written(rg.evaluate(truth, run, "mrr", exclude=seen, items=items))
        assert f"catalogue's 4 items would score {expected:.4f}" in opening(page)
        assert chart(page, "Mean")["labels"] == [1, 2, 3]


@pytest.mark.parametrize(("metric", "line"), [("mrr", -0.1), ("popularity@1", 0.1)])
def test_the_margin_lies_on_the_side_of_harm(written, metric, line):
    page = written(rg.compare(TRUTH, RUNS, metric, train={"u": ["a", "x"]}, margin=0.1))
    assert dict(chart(page, "Differences")["rules"])["margin"] == line
    assert ("Where lower is better" in page) == (line > 0)


def test_a_gate_on_gini_fails_on_a_rise(written):
    runs = {"old": {"p": ["a"], "q": ["b"]}, "new": {"p": ["a"], "q": ["a"]}}
    page = written(rg.compare(None, runs, "gini@1", items={"item": [*"ab"]}, margin=0.1))
    assert "there is a rise of more than 0.1 for new" in opening(page)
    assert "Queries won" not in page


@pytest.mark.parametrize("holder", ["truth", "new"])
def test_categories_keep_their_order_in_the_truth_or_a_run(written, tmp_path, holder):
    levels = ["low", "medium", "high"]
    table = pl.DataFrame({"query": [*TRUTH], "item": [*"aaa"]})
    table = table.with_columns(price=pl.Series(levels[::-1], dtype=pl.Enum(levels)))
    table.write_parquet(tmp_path / "typed.parquet")
    for typed in (table, table.lazy(), tmp_path / "typed.parquet"):
        given = {"truth": TRUTH, **RUNS, holder: typed}
        result = rg.compare(given.pop("truth"), given, by="price")
        assert [each.value for each in result.segments] == levels
        assert embedded(written(result), "explorer")["segments"][0]["values"] == levels


def test_the_judged_share_does_not_rate_the_ranking(written):
    truth, run = {"q": {"a": 3, "b": 0, "c": 0}}, {"q": ["a", "x"]}
    result = rg.evaluate(truth, run, ["judged@2", "ndcg@2"], items={"item": [*"abcx"]})
    assert result["ndcg@2"] == 1
    assert opening(written(result)).startswith("evaluation judged@2 is 0.5000")

"""``exclude``, ``train``, ``by_item`` and the metrics of a list's contents, against brute force."""

import json
import math
import random
from itertools import combinations, permutations, product
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
import pytest
from engine_worlds import assert_close, shuffled, tables
from scipy import sparse

import rankgauge as rg
from rankgauge.inputs.keys import spilling

NAMES = "abcdefgh"
LABELS = dict(zip(NAMES, ["x", "x|y", "y|X", "z", "x|y|z", "w", "x|x", "z|w"], strict=True))
ITEMS = {"item": [*LABELS], "category": [*LABELS.values()]}
VECTORS = dict(zip(NAMES, np.random.default_rng(0).normal(size=(8, 3)), strict=True))
VECTORS["h"] = np.zeros(3)
TRAIN = pl.DataFrame({"user": [1, 1, 1, 2, 2, 3, 3, 4], "item": [*"aababace"]})


def jaccard(a, b):
    a, b = ({*LABELS[item].lower().split("|")} for item in (a, b))
    return 1 - len(a & b) / len(a | b)


def cosine(a, b):
    a, b = VECTORS[a], VECTORS[b]
    return 1 - a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1)


def every_top(scores, k):
    ties = [[i for i in scores if scores[i] == s] for s in sorted({*scores.values()})[::-1]]
    return [sum(order, ())[:k] for order in product(*map(permutations, ties))]


@pytest.mark.parametrize("k", [1, 2, 3, 9])
@pytest.mark.parametrize("distance", [jaccard, cosine])
def test_list_metrics_are_their_mean_over_all_orders_of_ties(distance, k):
    draw = random.Random(k)
    run = {
        user: {item: draw.randint(0, 2) for item in draw.sample(NAMES, draw.randint(1, 6))}
        for user in range(40)
    }
    users, rows = {"a": 3, "b": 2}, {"a": 4, "b": 2, "c": 1, "e": 1}
    formulas = {
        "novelty": lambda top: fmean(-math.log2(users.get(i, 1) / 4) for i in top),
        "popularity": lambda top: fmean(rows.get(i, 0) for i in top),
        "list_diversity": lambda top: fmean([distance(*p) for p in combinations(top, 2)] or [0]),
    }
    alike = {"items": ITEMS} if distance is jaccard else {"vectors": VECTORS}
    found = rg.evaluate(None, run, [f"{n}@{k}" for n in formulas], train=TRAIN, **alike).per_query
    for name, formula in formulas.items():
        expected = [fmean(map(formula, every_top(scores, k))) for scores in run.values()]
        assert found[f"{name}@{k}"].to_list() == pytest.approx(expected, abs=1e-12)


def test_the_catalogue_is_the_items_then_the_columns_then_train():
    matrix = rg.Scores([5, 4, 3, 2, 1], query_ids=[1], item_ids=[*"abcde"])
    assert rg.evaluate(None, matrix, "coverage@2", items=ITEMS, train=TRAIN)["coverage@2"] == 2 / 8
    assert rg.evaluate(None, matrix, "coverage@2", train=TRAIN)["coverage@2"] == 2 / 5
    assert rg.evaluate(None, {1: [*"ab"]}, "coverage@2", train=TRAIN)["coverage@2"] == 2 / 4
    with pytest.raises(rg.InputError, match="'d', which train lacks"):
        rg.evaluate(None, {1: [*"ad"]}, "coverage@2", train=TRAIN)


def test_exclude_removes_seen_items_from_any_run_and_the_truth():
    truth = {1: {"c": 1, "a": 1}, 2: {"c": 1}, 9: {"c": 1}}
    frame = pl.DataFrame({"user": [1] * 3 + [2] * 3 + [9] * 3, "item": [*"abcdacabc"]})
    for run in (frame, {1: [*"abc"], 2: [*"dac"], 9: {"a": 3, "b": 2, "c": 1}.keys()}):
        result = rg.evaluate(truth, run, "map", exclude=TRAIN)
        assert result.per_query["map"].to_list() == [1, 1 / 2, 1 / 3]
        assert "excluded_relevant" in {finding.code for finding in result.findings}
    clean = rg.evaluate(truth, {2: ["c"]}, exclude=TRAIN)
    assert "nothing_excluded" in {finding.code for finding in clean.findings}
    assert rg.evaluate(truth, frame, exclude={1: []}).metrics == rg.evaluate(truth, frame).metrics


def test_by_item_measures_each_group_at_its_positions_in_the_whole_ranking():
    truth, run = {1: {*"abh"}, 2: {"h": 1, "a": 0}}, {1: [*"habc"], 2: [*"cah"]}
    tiers = rg.evaluate(truth, run, "mrr", train=TRAIN, by_item="popularity")
    assert tiers.metrics == pytest.approx(
        {"mrr": 2 / 3, "mrr[head]": 1 / 2, "mrr[torso]": 1 / 3, "mrr[tail]": 2 / 3}
    )
    assert [*tiers.to_dict()["counts"].values()] == [2, 1, 1, 2]
    groups = rg.evaluate(truth, run, "recall@2", items=ITEMS, by_item="category").per_query
    assert groups.drop("query", "recall@2").rows() == [(1, 0.5, 0, 1), (0, None, None, 0)]


def test_lower_popularity_is_better_in_verdicts_and_gates():
    users = range(30)
    runs = {
        "hits": {u: ["a", "bc"[u % 2]] for u in users},
        "niche": {u: ["e", "cb"[u % 3 == 0]] for u in users},
    }
    options = {"train": TRAIN, "margin": 0.1}
    result = rg.compare(None, runs, ["popularity@2", "novelty@2"], **options)
    assert [(c.verdict, c.wins, c.gate) for c in result.comparisons] == [("better", 30, "pass")] * 2
    assert result.leaderboard.order == ["niche", "hits"] and not result.lost
    assert [change.difference for change in result.gained] == [-2.0] * 5
    result = rg.compare(None, dict(reversed(runs.items())), "popularity@2", **options)
    assert (result.comparisons[0].verdict, result.gate, result.gained) == ("worse", "fail", [])


@pytest.mark.parametrize("metric", ["coverage@1", "gini@1"])
def test_a_metric_over_all_queries_is_gated_on_its_difference(metric):
    narrow, wide = {1: ["a"], 2: ["a"]}, {1: ["a"], 2: ["b"]}
    for runs, gate in (([narrow, wide], "pass"), ([wide, narrow], "fail")):
        result = rg.compare(None, runs, metric, train=TRAIN, margin=0.1)
        assert (result.gate, result.comparisons[0].verdict) == (gate, "inconclusive")
        assert "says nothing of how other queries" in " ".join(str(result).split())


def test_files_read_as_streams_give_the_same(tmp_path, command, monkeypatch):
    monkeypatch.setattr(spilling, "BUDGET", 40_000)
    monkeypatch.setattr(spilling, "BUCKETS", 8)
    monkeypatch.setattr("rankgauge.inputs.tables.frames.BATCH_ROWS", 1000)
    monkeypatch.setattr("rankgauge.engines.local.streaming._UNTRIMMED_ROWS", 0)
    truth, run, _ = tables()
    ids = pl.concat([truth["item"], run["item"]]).unique().sort()
    items = pl.DataFrame({"item": ids}).with_columns(category=pl.col("item").hash() % 5)
    seen = shuffled(run).select("query", "item").head(len(run) // 3)
    frames = {"truth": truth, "run": run, "seen": seen, "items": items}
    for name, frame in frames.items():
        frame.write_csv(tmp_path / f"{name}.csv")
    metrics = ["ndcg@5", "novelty@5", "popularity@5", "list_diversity@5", "coverage@5"]
    paths = {name: tmp_path / f"{name}.csv" for name in frames}
    done = command(
        *("evaluate", paths["truth"], paths["run"], "-m", ",".join(metrics), "--json"),
        *("--exclude", paths["seen"], "--train", paths["seen"], "--items", paths["items"]),
        *("--by-item", "popularity"),
    )
    left = (frame.join(seen, ["query", "item"], "anti") for frame in (truth, run))
    expected = rg.evaluate(*left, metrics, train=seen, items=items, by_item="popularity")
    assert_close(json.loads(done.out)["metrics"], expected.to_dict()["metrics"])


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("novelty@2", {}, "--train"),
        ("list_diversity@2", {}, "--vectors"),
        ("list_diversity@2", {"vectors": {"a": [1.0]}}, "no vector for item 'b'"),
        ("list_diversity@2", {"items": {"item": ["a"], "genre": ["x"]}}, "category for item 'b'"),
        ("ndcg", {"by_item": "popularity"}, "needs --train"),
        ("ndcg", {"by_item": "brand"}, "needs --items"),
        ("ndcg", {"vectors": VECTORS}, "vectors needs"),
        ("novelty", {"by_item": "popularity", "train": TRAIN}, "such as ndcg"),
    ],
)
def test_refusals(metric, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate({1: {"a"}}, {1: ["a", "b"]}, metric, **options)


def test_the_manual_s_model_gets_implicit_s_own_ndcg(shared):
    evaluation = pytest.importorskip("implicit.evaluation")
    rated = pl.read_csv(shared / "data/movielens-small/ratings.csv.gz").filter(
        pl.col("rating") >= 4
    )
    cells = rated.select(pl.col("userId", "movieId").rank("dense").cast(pl.Int32) - 1)
    scope = {"plays": sparse.csr_matrix((rated["rating"].to_numpy(), cells.to_numpy().T))}
    page = (Path(__file__).parents[2] / "docs/recommenders.md").read_text("utf-8")
    exec(page.split("```py\n")[1].partition("```")[0], scope)
    own = evaluation.ndcg_at_k(scope["model"], scope["train"], scope["test"], 10, False)
    found = scope["result"]["ndcg@10"]["als"]
    assert (found.mean, found.verdict) == (pytest.approx(own, abs=1e-9), "better")

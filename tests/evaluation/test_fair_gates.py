"""Verdicts and gates under gaps in the data: pools, skipped users, cut lists and odd ids."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import rankgauge as rg


def codes(result):
    return [finding.code for finding in result.findings]


def pooled(count=60):
    """All judgments, those of the old run alone, and runs. Half of new's results are its own."""
    rng = np.random.default_rng(0)
    old, new = [*"abcdefghij"], [*"vawbxcydze"]
    chance = dict.fromkeys(old, 0.5) | dict.fromkeys("vwxyz", 0.9)
    full = {q: {i: int(rng.random() < p) for i, p in chance.items()} for q in range(count)}
    partial = {q: {item: own[item] for item in old} for q, own in full.items()}
    return full, partial, {"old": dict.fromkeys(full, old), "new": dict.fromkeys(full, new)}


@pytest.mark.parametrize("metric", ["ndcg@10", "precision@5", "map", "ndcg@100"])
def test_a_pool_of_the_old_run_gives_no_wrong_verdict(metric):
    full, partial, runs = pooled()
    right = rg.compare(full, runs, metric, margin=0.01)
    assert (right.comparisons[0].verdict, right.gate) == ("better", "pass")
    result = rg.compare(partial, runs, metric, margin=0.01)
    (ours,) = result.comparisons
    assert ours.difference < -0.1
    assert (ours.verdict, result.gate, codes(result)[0]) == ("inconclusive",) * 2 + ("withheld",)
    assert "pool" in ours.withheld and "unjudged results" in result.gate_headline()


def test_a_pool_is_noticed_in_every_kind_of_comparison():
    _, partial, runs = pooled()
    turned = rg.compare(partial, dict(reversed(runs.items())), margin=0.01)
    assert (turned.comparisons[0].verdict, turned.gate) == ("inconclusive", "inconclusive")
    done = rg.compare([rg.evaluate(partial, run) for run in runs.values()], margin=0.01)
    assert done.comparisons[0].withheld and done.gate == "inconclusive"
    queries = {"query": [*partial], "half": [q % 2 for q in partial]}
    three = runs | {"again": runs["old"]}
    board = rg.compare(partial, three, all_pairs=True, queries=queries, by="half")
    assert {each.verdict for each in (*board.pairs, *board.segments)} == {"inconclusive"}
    assert "No verdict against old: new" in board.summary()


def test_what_unjudged_items_cannot_explain_stands():
    _, partial, runs = pooled()
    assert rg.compare(partial, runs, margin=0.5).gate == "pass"
    only_relevant = {q: {i for i in own if own[i]} for q, own in partial.items()}
    assert rg.compare(only_relevant, runs).comparisons[0].verdict == "worse"
    dropped = runs | {"new": {q: own for q, own in runs["old"].items() if q % 2}}
    assert rg.compare(partial, dropped, margin=0.01).gate == "fail"
    worst = {q: [*sorted(own, key=own.get)[:9], "z"] for q, own in partial.items()}
    assert rg.compare(partial, runs | {"new": worst}, margin=0.01).gate == "fail"


@pytest.mark.parametrize("metrics", [["coverage@1"], ["ndcg@1", "coverage@1"]])
def test_a_coverage_gate_never_passes_a_run_that_drops_users(metrics):
    old, new = ({user: [user] for user in range(count)} for count in (100, 10))
    items, margin = {"item": [*range(100)]}, {"coverage@1": 0.01}
    result = rg.compare(old, [old, new], metrics, items=items, margin=margin)
    assert result.gate == "inconclusive" and "skips 90 of the 100" in result.findings[0].message


def test_an_ungated_metric_does_not_bar_the_gate():
    truth, train = {user: ["a"] for user in range(50)}, {50: ["a", "b"], 51: ["b"]}
    runs = [rg.Scores({"a": 1, "b": 2}), {user: ["a", "b"] for user in range(49)}]
    metrics = ["ndcg@2", "novelty@2"]
    result = rg.compare(truth, runs, metrics, train=train, margin={"ndcg@2": 0.01})
    assert result.gate == "pass" and "skipped_in_other_metrics" in codes(result)
    assert result.gate_headline().endswith("is ruled out in ndcg@2")
    assert repr(result).count("The gate leaves out") == 1
    assert rg.compare(truth, runs, metrics, train=train, margin=0.01).gate == "inconclusive"


def test_train_must_share_items_with_what_reads_it():
    train, run = {1: ["a", "b"]}, {0: ["item_a"]}
    with pytest.raises(rg.InputError, match="train and run have no item in common"):
        rg.evaluate(None, run, "novelty@1", train=train)
    with pytest.raises(rg.InputError, match="train and truth have no item in common"):
        rg.evaluate(run, run, "mrr", train=train, by_item="popularity")
    assert rg.evaluate(None, {0: ["new", "a"]}, "popularity@1", train=train)["popularity@1"] == 0


def test_a_margin_can_name_the_tail():
    train = {-1 - u: ["h", f"m{u % 5}", f"t{u}"] for u in range(50)}
    truth = {u: ["h", "t0"] if u < 20 else ["h"] for u in range(200)}
    runs = [dict.fromkeys(truth, own) for own in (["m0", "h", "t0"], ["h", "m0", "m1"])]

    def compared(margin):
        return rg.compare(truth, runs, "ndcg@3", train=train, by_item="popularity", margin=margin)

    whole = compared(0.01)
    assert whole.gate == "pass" and "ndcg@3[tail]" in whole.gate_remarks()[-1]
    both = compared("ndcg@3=0.01,nDCG@3[tail]=0.02")
    assert (both.gate, both.gated[0].metric) == ("fail", "ndcg@3[tail]")
    assert both.gated[0].difference == pytest.approx(-0.5)
    with pytest.raises(rg.InputError, match=r"ndcg@3\[tale\], which is not measured"):
        compared({"ndcg@3[tale]": 0.01})


def test_a_model_is_not_better_than_its_own_export():
    truth, seen = (dict.fromkeys(range(30), own) for own in (["b", "c"], ["a"]))
    model, export = rg.Scores({"a": 3, "b": 2, "c": 1}), {key: ["a", "b"] for key in truth}
    for runs in ([export, model], [model, export]):
        result = rg.compare(truth, runs, "ndcg@2", exclude=seen, margin=0)
        assert (result.comparisons[0].verdict, result.gate) == ("inconclusive", "inconclusive")
        assert "shortened_lists" in codes(pickle.loads(pickle.dumps(result)))
    done = [rg.evaluate(truth, run, "ndcg@2", exclude=seen) for run in (export, model)]
    assert "cut 30 lists" in rg.compare(pickle.loads(pickle.dumps(done))).comparisons[0].withheld
    poor = rg.Scores({"x": 3, "b": 2, "a": 1})
    result = rg.compare(truth, [export, poor], ["ndcg@1", "ndcg@2"], exclude=seen)
    assert [each.verdict for each in result.comparisons] == ["worse", "worse"]


def test_the_report_counts_the_queries_of_its_metric(tmp_path):
    truth, run = {u: [u % 3] for u in range(10)}, {key: [0, 1] for key in range(100)}
    result = rg.evaluate(truth, run, ["ndcg@2", "coverage@2"], items={"item": [0, 1, 2]})
    rg.write_report(result, tmp_path / "page.html")
    assert re.findall(r"Over (\d+) queries", (tmp_path / "page.html").read_text("utf-8")) == ["10"]


def test_a_series_of_positions_is_not_taken_for_ids():
    column, scores = pd.Series([0, 1, 2], index=[1, 2, 3]), [[0.1, 0.9, 0.2]]
    with pytest.raises(rg.InputError, match="could be the ids, or the position"):
        rg.Scores(scores, item_ids=column)
    for ids in (column.sort_values().index, pd.Series([1, 2, 0]), pd.Series([5, 2, 7], [9, 8, 3])):
        assert rg.evaluate({0: [2]}, rg.Scores(scores, item_ids=ids), "mrr")["mrr"] == 1


def test_seen_items_in_the_top_are_counted():
    truth, train = {0: ["c"], 1: ["c"]}, {0: ["a", "b"], 1: ["a"]}
    for run in (rg.Scores({"a": 4, "b": 3, "c": 2, "d": 1}), {key: [*"abcd"] for key in truth}):
        found = rg.evaluate(truth, run, "ndcg@2", train=train).findings[0]
        assert found.code == "seen_items_ranked" and found.message.startswith("75% of the top 2")
        assert not codes(rg.evaluate(truth, run, "ndcg@2", train=train, exclude=train))


def test_min_grade_says_which_metrics_ignore_it():
    truth, run = {"q": {"a": 3, "b": 5}}, {"q": ["a", "b"]}
    (found,) = rg.evaluate(truth, run, ["ndcg@2", "mrr"], min_grade=4).findings
    assert found.message.startswith("min_grade has no effect on ndcg@2, where")
    assert not rg.evaluate(truth, run, "ndcg@2", min_grade=4, gain="binary").findings


def test_an_exclude_that_holds_the_truth_says_so():
    rows = pd.DataFrame({"user": [1, 1, 2, 2], "item": [1, 2, 1, 3]})
    for run in (rg.Scores(rows.item.value_counts()), {1: [2, 3], 2: [2, 3]}):
        with pytest.raises(rg.InputError, match="exclude holds every pair of truth"):
            rg.evaluate(rows.iloc[[1, 3]], run, exclude=rows)


def test_many_cold_users_lead_the_findings():
    truth, tied = {key: ["a"] for key in range(40)}, rg.Scores({"a": 1, "b": 1})
    result = rg.compare(truth, [tied, {user: ["a"] for user in range(25)}])
    assert codes(result)[0] == "missing_queries"


def test_a_series_of_one_item_for_each_user_is_a_truth():
    held_out = pd.Series(["a", "b"], pd.Index([7, 8], name="userId"), name="movieId")
    assert rg.evaluate(held_out, rg.Scores({"a": 2, "b": 1}), "mrr")["mrr"] == 0.75


def test_counts_in_another_order_do_not_unsettle_a_matrix():
    truth, model = sp.csr_array([[0, 1]]), rg.Scores([[1, 2]], item_ids=["a", "b"])
    result = rg.compare(truth, [rg.Scores({"b": 1, "a": 2}), model], "mrr")
    assert result.comparisons[0].difference == 0.5
    with pytest.raises(rg.InputError, match="could be either's"):
        rg.compare(truth, [rg.Scores([[1, 2]], item_ids=["b", "a"]), model], "mrr")


def test_unlabelled_bins_are_segments_in_their_order():
    counts = pd.Series([1, 9, 11, 30], pd.Index([1, 2, 3, 4], name="user"), name="past")
    truth = {user: ["a"] for user in counts.index}
    result = rg.evaluate(truth, truth, queries=pd.cut(counts, [0, 5, 10, 50]), by="past")
    assert [(s.label, s.queries) for s in result.segments] == [
        ("(0, 5]", 1),
        ("(5, 10]", 1),
        ("(10, 50]", 2),
    ]


def test_a_run_saved_less_deep_does_not_lose_for_that(tmp_path):
    truth = {q: [0, 20 + q % 5, 40] for q in range(30)}
    good, worse = [*range(100)], [*range(30), *range(100, 170)]
    runs = {"saved": dict.fromkeys(truth, good[:10]), "worse": dict.fromkeys(truth, worse)}
    for metric in ("recall@100", "map"):
        result = rg.compare(truth, runs, metric, margin=0.01)
        assert (result.gate, result.comparisons[0].verdict) == ("inconclusive", "inconclusive")
        assert "saved stops at 10 results" in result.comparisons[0].withheld
    assert pickle.loads(pickle.dumps(result)).gate == "inconclusive"
    assert rg.compare(truth, runs, "recall@10", margin=0.01).gate == "pass"
    assert rg.compare(truth, runs, "recall@100", margin=0.01, max_rank=100).gate == "pass"
    whole = runs | {"saved": dict.fromkeys(truth, good)}
    assert rg.compare(truth, whole, "recall@100", margin=0.01).gate == "fail"
    few = runs | {"saved": {q: good[: 1 + q % 15] for q in truth}}  # It finds little.
    assert rg.compare(truth, few, "recall@100", margin=0.01).gate == "pass"

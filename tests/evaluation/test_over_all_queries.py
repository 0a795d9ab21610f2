"""Coverage and the Gini index against brute force, by every way in."""

import json
import pickle
from itertools import permutations, product
from statistics import fmean

import numpy as np
import polars as pl
import pytest
from engine_worlds import assert_close, shuffled, tables

import rankgauge as rg
from rankgauge.engines.local import streaming

METRICS, CATALOGUE = ["coverage@2", "gini@2"], 7
ITEMS = pl.DataFrame({"item": range(CATALOGUE)})


def brute_force(scores, k=2):
    """Go through every order of every row's ties. A score of NaN leaves its item out."""
    tops = []
    for row in scores:
        orders = permutations(np.flatnonzero(row == row).tolist())
        tops.append([o[:k] for o in orders if (np.diff(row[list(o)]) <= 0).all()])
    coverage = fmean(len(set().union(*lists)) / CATALOGUE for lists in product(*tops))
    counts = [sum(fmean(i in top for top in own) for own in tops) for i in range(CATALOGUE)]
    gaps = sum(abs(a - b) for a, b in product(counts, counts))
    return pytest.approx({"coverage@2": coverage, "gini@2": gaps / (2 * CATALOGUE * sum(counts))})


def world(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(0, 3, (4, CATALOGUE)).astype(float)
    scores[rng.permuted(np.tile(np.arange(CATALOGUE) < 3, (4, 1)), axis=1)] = np.nan
    query, item = np.nonzero(scores == scores)
    run = pl.DataFrame({"query": query, "item": item, "score": scores[query, item]})
    return scores, run.with_columns(half=pl.col("query") // 2)


@pytest.mark.parametrize("seed", range(6))
def test_tables_and_segments_need_no_truth(seed):
    scores, run = world(seed)
    result = rg.evaluate(None, shuffled(run), METRICS, items=ITEMS, by="half")
    assert result.metrics == brute_force(scores)
    content = result.to_dict()
    halves = [segment["metrics"] for segment in content["segments"]]
    assert halves == [brute_force(scores[:2]), brute_force(scores[2:])]
    assert content["intervals"] == {name: [None, None] for name in METRICS}
    assert result.per_query.columns == ["query", "half"]


@pytest.mark.parametrize("seed", range(6))
def test_score_arrays_and_batches(seed):
    scores, _ = world(seed)
    labels, seen, scores_given = np.zeros(scores.shape), np.isnan(scores), np.nan_to_num(scores)
    whole = rg.evaluate_scores(labels, scores_given, METRICS, exclude=seen)
    assert whole.metrics == brute_force(scores)
    first, second = rg.Accumulator(METRICS), rg.Accumulator(METRICS)
    for total, rows in ((first, slice(0, 1)), (first, slice(1, 3)), (second, slice(3, 4))):
        total.update(labels[rows], scores_given[rows], exclude=seen[rows])
    assert first.merge(pickle.loads(pickle.dumps(second))).result().metrics == whole.metrics
    with pytest.raises(rg.InputError, match="5 and 7 columns"):
        first.update(labels[:, :5], scores_given[:, :5])


def test_a_repeat_counts_once_and_a_truth_changes_nothing():
    run = {"a": [0, 0], "b": [0, 1], "unjudged": [2]}
    result = rg.evaluate({"a": {0}, "absent": {1}}, run, ["mrr", *METRICS], items=ITEMS)
    gini = (2 * 1 + 4 * 1 + 6 * 2) / (7 * 4)
    assert result.metrics == pytest.approx({"mrr": 0.5, "coverage@2": 3 / 7, "gini@2": gini})
    assert result.per_query.rows() == [("a", 1.0), ("absent", 0.0)]


def test_a_stream_gives_the_same_digits(tmp_path, monkeypatch):
    _, run, queries = tables()
    options = {"items": pl.DataFrame({"item": range(5000)}), "queries": queries, "by": "device"}
    expected = rg.evaluate(None, run, METRICS, **options)
    by_key = streaming.by_key
    monkeypatch.setattr(streaming, "_UNTRIMMED_ROWS", 0)
    monkeypatch.setattr(
        streaming,
        "by_key",
        lambda *given: (
            [frame.filter(pl.col("query") % 3 == third) for frame in frames]
            for frames in by_key(*given)
            for third in range(3)
        ),
    )
    run.write_parquet(path := tmp_path / "run.parquet")
    assert rg.evaluate(None, path, METRICS, **options).to_dict() == expected.to_dict()


@pytest.mark.parametrize("truth", [None, {0: {1}, 1: {2}}])
def test_compare_gives_the_difference_and_no_test(truth, tmp_path):
    (old, old_run), (new, new_run) = world(0), world(1)
    runs = {"old": old_run, "new": new_run.filter(pl.col("query") < 3)}
    result = rg.compare(truth, runs, METRICS, items=ITEMS, margin=0.5)
    assert {each.metric: each.baseline_mean for each in result.comparisons} == brute_force(old[:3])
    assert {each.metric: each.mean for each in result.comparisons} == brute_force(new[:3])
    for each in result.to_dict()["comparisons"]:
        assert [each["p_value"], each["wins"], *each["interval"]] == [None] * 4
    assert (result.gate, len(result.per_query)) == ("inconclusive", 0)
    for shown in (result, result.evaluations["new"]):
        rg.write_report(shown, page := tmp_path / "page.html")
        assert "one value for all rankings" in page.read_text(encoding="utf-8")


def test_compare_tests_the_means_beside_them():
    truth, old, _ = tables()
    runs, items = {"old": old, "new": tables(1)[1]}, pl.DataFrame({"item": range(5000)})
    both = rg.compare(truth, runs, ["coverage@2", "ndcg@5"], items=items).to_dict()
    alone = rg.compare(truth, runs, "ndcg@5").to_dict()
    assert_close([both["comparisons"][1], both["lost"]], [*alone["comparisons"], alone["lost"]])


def test_the_command_takes_a_run_alone(tmp_path, command):
    scores, run = world(0)
    run.drop("half").write_csv(path := tmp_path / "run.csv")
    ITEMS.write_csv(items := tmp_path / "items.csv")
    done = command("evaluate", path, "-m", ",".join(METRICS), "--items", items, "--json")
    assert json.loads(done.out)["metrics"] == brute_force(scores)
    assert "cannot be measured without a truth" in command("evaluate", path).err


def test_the_catalogue_must_be_known():
    with pytest.raises(rg.InputError, match=r"need the catalogue.*--items"):
        rg.evaluate(None, {"q": [1]}, METRICS)
    with pytest.raises(rg.InputError, match="item 9, which the items table lacks"):
        rg.evaluate(None, {"q": [1, 9]}, METRICS, items=ITEMS)
    with pytest.raises(rg.InputError, match="flat scores"):
        rg.evaluate_scores([0, 1], [0.5, 0.2], METRICS, group=[2])

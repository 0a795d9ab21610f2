"""Fusion against exact fractions."""

import json
from collections import defaultdict
from fractions import Fraction
from itertools import groupby

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.runs.fusion import Fusion
from rankgauge.runs.grids import weight_grid
from rankgauge.runs.leading import leading, open_runs
from rankgauge.runs.union import Union


def random_runs(seed, count=4):
    rng = np.random.default_rng(seed)
    return {
        f"r{run}": {
            q: {f"d{i}": int(rng.integers(6)) for i in rng.permutation(9)[: rng.integers(1, 8)]}
            for q in range(40)
            if rng.random() < 0.9
        }
        for run in range(count)
    }


def exact(runs, method, weights, rrf_k):
    sums = defaultdict(Fraction)
    for name, run in runs.items():
        for query, scores in run.items():
            ordered = sorted(scores.values(), reverse=True)
            for item, score in scores.items():
                if method == "rrf":
                    tie = [Fraction(1, rrf_k + r) for r, s in enumerate(ordered, 1) if s == score]
                    part = sum(tie) / len(tie)
                else:
                    spread = ordered[0] - ordered[-1]
                    part = Fraction(score - ordered[-1], spread) if spread else 1
                sums[query, item] += Fraction(str(weights[name])) * part
    return sorted(((q, i, s) for (q, i), s in sums.items()), key=lambda r: (r[0], -r[2], r[1]))


@pytest.mark.parametrize("method", ["rrf", "sum"])
@pytest.mark.parametrize("weights", [(1, 1, 1, 1), (0.1, 0.2, 0.3, 0.4)])
def test_order_scores_and_ties_are_those_of_exact_fractions(method, weights):
    runs = random_runs(0)
    expected = exact(runs, method, dict(zip(runs, weights, strict=True)), 1)
    found = rg.fuse(runs, method, weights=weights, rrf_k=1).table.rows()
    assert [row[:2] for row in found] == [row[:2] for row in expected]
    assert [row[2] for row in found] == pytest.approx([float(row[2]) for row in expected])
    ties = [[len([*g]) for _, g in groupby(rows, lambda r: r[::2])] for rows in (found, expected)]
    assert ties[0] == ties[1] and max(ties[0]) > 1


@pytest.mark.parametrize("method", ["rrf", "sum"])
def test_no_order_of_rows_or_runs_changes_a_digit(method):
    runs = random_runs(1)
    frames = [
        pl.DataFrame(
            [(q, i, s) for q, own in run.items() for i, s in own.items()],
            ["query", "item", "score"],
            orient="row",
        ).sample(fraction=1, shuffle=True, seed=0)
        for run in runs.values()
    ]
    assert rg.fuse(frames[::-1], method).table.equals(rg.fuse(runs, method).table)


def test_published_values(shared):
    folder = shared / "data/trec-dl-2019"
    runs = {"bm25": folder / "runs/bm25.txt", "dense": folder / "runs/tas-b.txt.gz"}
    summed = rg.fuse(runs, "sum", weights={"bm25": 0.3, "dense": 0.7})
    assert rg.evaluate(folder / "qrels.txt", summed)["ndcg@10"] == pytest.approx(0.7285, abs=5e-5)


def test_distances_ids_and_weight_zero():
    near = pl.DataFrame({"query": "1", "item": ["5", "6", "7"], "distance": [0.0, 1.0, 4.0]})
    runs = {"near": near, "flat": {1: {6: 3.0, 8: 3.0}}}
    fused = rg.fuse(runs, "sum")
    assert fused.table.rows() == [("1", "6", 1.75), ("1", "5", 1), ("1", "8", 1), ("1", "7", 0)]
    assert "constant_scores" in [finding.code for finding in fused.findings]
    assert rg.fuse(runs, weights=[1, 0])["item"].to_list() == ["5", "6", "7"]


@pytest.mark.parametrize(
    ("other", "options", "words"),
    [
        ({"q": ["x"]}, {"method": "sum"}, "b is ranked without scores"),
        ({"q": {"x": np.inf}}, {"method": "sum"}, "item 'x'.*cannot be scaled"),
        ({"q": ["x"]}, {"weights": {"a": 1, "c": 1}}, "one for each run: a, b"),
        ({"q": ["x"]}, {"weights": [1]}, "has 1 number"),
        ({"q": ["x"]}, {"weights": [0, 0]}, "above 0"),
        ({"q": ["x"]}, {"weights": [-1, 2]}, "at least 0"),
        ({"p": ["x"]}, {}, "no query in common"),
    ],
)
def test_refusals(other, options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.fuse({"a": {"q": {"x": 1.0}}, "b": other}, **options)


def test_the_command_writes_a_run(command, tmp_path):
    (a := tmp_path / "a.csv").write_text("query,item,rank\nq,x,1\nq,y,2\n")
    (b := tmp_path / "b.csv").write_text("query,item,rank\nq,y,1\nq,z,2\n")
    done = command("fuse", a, b, "--weights", "a=1,b=2", "-o", out := tmp_path / "f.csv", "--json")
    assert json.loads(done.out) == rg.fuse([a, b], weights=[1, 2]).to_dict()
    assert rg.evaluate({"q": ["z"]}, out, "mrr")["mrr"] == 0.5
    assert command("fuse", a, b, "--weights", "1,2").out == out.read_text()


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize("method", ["rrf", "sum"])
@pytest.mark.parametrize("items", [["007", "7", "1e5", "=x", "a,b", "NA"], [1, 2, 9, 10, 20, 100]])
def test_a_fused_run_is_the_same_through_its_file(command, tmp_path, extension, method, items):
    rng, paths = np.random.default_rng(0), [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    pairs = pl.DataFrame({"query": range(30)}).join(pl.DataFrame({"item": items}), how="cross")
    truth = pairs.with_columns(grade=rng.integers(3, size=len(pairs)))
    for seed, path in enumerate(paths):
        run = pairs.with_columns(score=rng.integers(3, size=len(pairs)))
        run.sample(fraction=0.7, seed=seed).write_parquet(path)
    command("fuse", *paths, "--method", method, "-o", out := tmp_path / f"fused.{extension}")
    fused = rg.fuse(paths, method)
    assert fused.table.select("query", "score").is_duplicated().any()
    for how in ({}, {"convention": "trec_eval"}, {"ties": "input"}):
        ours, saved = (rg.evaluate(truth, run, "map", **how)["map"] for run in (fused, out))
        assert ours == saved


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_query_that_found_nothing_stays_in_the_fused_run(command, tmp_path, extension):
    """It scores 0, where a query that was never asked may be skipped."""
    queries, truth = {"q": "x", "r": "y"}, {"q": [1], "r": [1], "unasked": [1]}
    found = rg.search(lambda text: [1, 2] if text == "x" else [], queries)
    found.save(path := tmp_path / "found.csv")
    command("fuse", path, path, "-o", out := tmp_path / f"fused.{extension}")
    from_dicts = rg.fuse([{"q": [1, 2], "r": []}] * 2)
    assert from_dicts["item"].to_list() == [1, 2]
    for run in (rg.fuse([found, found]), out, from_dicts, rg.fuse([from_dicts, out])):
        assert rg.evaluate(truth, run, "mrr", missing="skip")["mrr"] == 0.5


@pytest.mark.parametrize("level", [0.0, 0.73, 1.0, -2.0])
def test_an_engines_equal_scores_are_not_stretched(tmp_path, level):
    found = rg.search(lambda text: [(item, level) for item in "cba"], {"q": "x"})
    found.save(path := tmp_path / "found.csv")
    other = {"q": {"a": 3, "d": 2, "e": 1}}
    for run in (found, path):
        fused = rg.fuse([run, other], "sum")
        assert fused["item"].to_list() == [*"acbde"]
        assert fused["score"].to_list() == pytest.approx([2, 1, 1, 0.5, 0], abs=1e-6)
        assert [finding.code for finding in fused.findings] == ["constant_scores"]
    counted_down = {"q": {"a": 10**7, "b": 10**7 - 1, "c": 10**7 - 2}}
    assert rg.fuse([counted_down] * 2, "sum")["score"].to_list() == [2, 1, 0]


@pytest.mark.parametrize("method", ["rrf", "sum"])
@pytest.mark.parametrize("depth", [1, 3])
def test_tuning_drops_only_items_that_no_weights_can_lift(method, depth):
    fusion = Fusion.of(Union.of(leading(open_runs(random_runs(1, 3), {}))), method, 60)
    reachable = fusion.within(depth)
    assert len(reachable.union.items) < len(fusion.union.items) or depth > 1
    for weights in weight_grid([*fusion.parts], 100, 0):
        tops = [each.top(weights, depth) for each in (fusion, reachable)]
        assert tops[0].pairs().equals(tops[1].pairs())
        assert tops[0].values.tolist() == tops[1].values.tolist()


def test_titles_stay_with_the_fused_run(tmp_path):
    saved = pl.DataFrame({"query": "q", "item": [1, 2], "rank": [1, 2], "title": ["One", "Two"]})
    saved.write_csv(path := tmp_path / "saved.csv")
    found = rg.search(lambda text: [{"id": 3, "title": "Three"}], {"q": "x"})
    fused = rg.fuse([path, found, {"q": [4]}])
    assert dict(fused.table["item", "title"].rows()) == {
        "1": "One",
        "2": "Two",
        "3": "Three",
        "4": None,
    }


def test_an_engine_without_scores_is_told_of_its_path():
    with pytest.raises(rg.InputError, match="engine, the path to the score of a hit"):
        rg.fuse([lambda text: [1, 2]] * 2, "sum", queries={"q": "x"})

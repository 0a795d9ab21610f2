"""The text of queries and items, and explain with several runs."""

import json

import polars as pl
import pytest

import rankgauge as rg

TRUTH = {"q1": {"a": 2, "b": 1}, "q2": {"a": 1}}
RUNS = {"old": {"q1": ["a", "x", "b"], "q2": ["a"]}, "new": {"q1": ["b", "n", "y", "a"]}}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "query,text\nq1,red shoes\nq2,\n"),
        ("q.csv", "query_id,query_text\nq1,red shoes\n"),
        ("q.csv", "query,description\nq1,red shoes\n"),
        ("q.csv", "ID;Title\r\nq1;red shoes\r\n"),
        ("q.tsv", "q1\tred shoes\nq2\tone, topic, two\n"),
        ("q.jsonl", '{"_id": "q1", "text": "red shoes"}\n{"_id": "q2", "text": "hat"}\n'),
    ],
)
def test_a_query_is_shown_with_its_text(tmp_path, name, content):
    (path := tmp_path / name).write_bytes(content.encode())
    assert "Query q1: red shoes" in str(rg.explain(TRUTH, RUNS["old"], query="q1", queries=path))
    result = rg.compare(TRUTH, RUNS, queries=path)
    assert {each.query: each.text for each in result.lost}["q1"] == "red shoes"
    assert "q1: red shoes" in str(result)


@pytest.mark.parametrize(
    "queries",
    [{"query_text": ["q1"], "device": ["phone"]}, {"query": ["q1"], "title": [{"en": "shoes"}]}],
)
def test_an_id_or_a_nested_value_is_no_text(queries):
    queries = pl.DataFrame(queries)
    assert rg.explain(TRUTH, RUNS["old"], query="q1", queries=queries).text is None


def test_several_runs_side_by_side():
    items = [{"item": "a", "name": "Apple"}, {"item": "n", "name": "Nut"}]
    found = rg.explain(TRUTH, RUNS, 2, "q1", items=items, queries={"q1": "fruit"})
    assert [*found] == ["old", "new"] and found.to_dict()["text"] == "fruit"
    for run in RUNS:
        assert found[run].ndcg == rg.explain(TRUTH, RUNS[run], 2, "q1").ndcg
    moves = [(row["item"], row["text"], row["before"]) for row in found["new"].ranking]
    assert moves == [("b", None, 3), ("n", "Nut", None)]
    lost = {"item": "a", "text": "Apple", "grade": 2, "position": 4, "before": 1}
    assert found["new"].missed == [lost]
    assert "was 3" in str(found) and "new missed: a: Apple (grade 2, at 4)." in str(found)
    assert found.to_polars()["run"].to_list() == ["old", "old", "new", "new"]
    assert "new: " in str(rg.explain(TRUTH, RUNS, 2, "q2").findings[-1])


def test_one_run_is_never_taken_for_several():
    for run in ({"q1": {"a": 2.0}, "q2": {"a": 1.0}}, {"q1": ["a"], "q2": ["a"]}):
        assert rg.explain(TRUTH, run, query="q2").ndcg == 1
    assert rg.explain({"a": 1}, {"a": 0.9, "b": 0.1}).ndcg == 1
    assert rg.explain({"a": 1}, {"old": ["b", "a"], "new": ["a"]})["new"].ndcg == 1


def test_the_command_takes_several_runs(command, shared):
    data = shared / "data/trec-dl-2019"
    runs = [data / "runs/bm25.txt", data / "runs/splade-pp-ed.txt.gz"]
    texts = ["--queries", data / "topics.tsv", "--items", data / "passages.tsv.gz"]
    done = command("explain", data / "qrels.txt", *runs, "--query", 156493, *texts, "--json")
    found = json.loads(done.out)
    assert found["text"] == "do goldfish grow" and [*found["runs"]] == [run.name for run in runs]
    assert all(row["text"] for run in found["runs"].values() for row in run["ranking"])

import json
from statistics import fmean

import oracle
import polars as pl
import pytest
from engine_worlds import tables

import rankgauge as rg


def test_the_classic_example():
    found = rg.explain({"a": 2, "b": 1, "c": 3}, ["a", "b", "c"], k=3)
    assert "DCG 4.13, IDCG 4.76, nDCG 0.87" in str(found)
    assert [row["dcg"] for row in found.ranking] == pytest.approx([2, 2.6309, 4.1309], abs=1e-4)
    assert [row["item"] for row in found.ideal] == ["c", "a", "b"]


@pytest.mark.parametrize("k", [2, 4, None])
@pytest.mark.parametrize(
    "options",
    [{}, {"ties": "worst"}, {"ties": "id"}, {"sparse": "shrink"}, {"max_rank": 3}]
    + [{"convention": name} for name in ("sklearn", "rectools", "elasticsearch")],
)
def test_the_running_sums_end_at_the_metric(k, options):
    truth = {"a": 3, "b": 0, "c": 2, "d": 1, "e": -1, "far": 3}
    scores = {"x": 9, "a": 5, "b": 5, "c": 5, "e": 2, "d": 1}
    found = rg.explain(truth, scores, k, **options)
    assert found.ndcg == rg.ndcg(truth, scores, k, **options)
    assert (found.ranking[-1]["dcg"], found.ideal[-1]["dcg"]) == pytest.approx(
        (found.dcg, found.idcg)
    )
    assert {"item": "far", "grade": 3} in found.missed


def test_the_command_picks_one_query(tmp_path, command):
    (truth := tmp_path / "t.csv").write_text(
        "query,item,grade\n鞋,a,1\n鞋,b,2\nq,a,1\n", encoding="utf-8"
    )
    (run := tmp_path / "r.csv").write_text(
        "query,item,rank\nq,a,1\n鞋,a,1\n鞋,a,2\n鞋,z,3\n", encoding="utf-8"
    )
    found = json.loads(command("explain", truth, run, "--query", "鞋", "--json").out)
    assert [row["note"] for row in found["ranking"]] == ["", "repeat", "unjudged"]
    assert found["missed"] == [{"item": "b", "grade": 2}]
    assert "neither" in command("explain", truth, run, "--query", "none").err


TRUTH = {"a": {1: 3, 2: 1}, "b": {1: 1, 3: 2}, "barren": {1: 0}, "absent": {1: 1}}
ROWS = [
    ("a", 1, 9, 0),
    ("a", 2, 8, 1),
    ("a", 7, 1, 2),
    ("a", 7, 0, 3),
    ("b", 8, 5, 2),
    ("b", 3, 5, 1),
    ("b", 1, 4, 0),
    ("barren", 1, 1, 0),
    ("barren", 2, 0, 1),
]
RUN = pl.DataFrame(ROWS, ["query", "item", "score", "rank"], orient="row")


def test_the_audit_counts_what_is_there():
    audit = rg.evaluate(TRUTH, RUN, "ndcg@3", audit=True).audit
    figures = {check.name: check.figures for check in audit.checks}
    assert figures["relevant_items"] == {"median": 1.5, "below": 4}
    assert figures["judged_share"]["share"] == pytest.approx((2 / 3 + 2 / 3 + 1 / 2) / 4)
    assert figures["missing_queries"] == {"missing": 1, "unjudged": 0}
    assert figures["empty_queries"] == {"no_relevant": 1, "empty": 0}
    assert figures["duplicates"] == {"repeated": 1, "repeated_judgment": 0}
    assert figures["short_rankings"] == {"queries": 1}
    assert figures["ranks"] == {"lowest": 0, "contradicting": 1}
    assert figures["metric_choice"] == {"graded": True}
    worst, best = ((1 + rg.ndcg(TRUTH["b"], order)) / 4 for order in ([8, 3, 1], [3, 8, 1]))
    assert figures["ties"] == pytest.approx({"queries": 1, "worst": worst, "best": best})
    shuffled = [
        oracle.expected("ndcg@3", TRUTH[q], [(i, 0) for i in items])
        for q, items in (("a", [1, 2, 7, 7]), ("b", [8, 3, 1]))
    ]
    assert audit.chance == pytest.approx(fmean([*shuffled, 0, 0]))
    assert [band.queries for band in audit.bands] == [1, 1, 0, 2]
    assert audit.bands[0].chance == pytest.approx(shuffled[0])
    moved = rg.evaluate(TRUTH, RUN, "ndcg@3", audit=True, bands=(0.8, 0.5, 0.2)).audit
    assert [band.queries for band in moved.bands] == [2, 0, 0, 2]


def test_unjudged_items_are_listed_once_for_labelling():
    rows = rg.evaluate(TRUTH, RUN, "ndcg@4").unjudged().rows()
    assert rows == [("a", 7, 3, None), ("b", 8, 1, None), ("barren", 2, 2, None)]


def test_a_name_s_parameters_reach_the_shared_ideal_and_the_details():
    name, options = "ndcg(gain=exponential)@3", {"ideal": "shared"}
    named = rg.evaluate(TRUTH, RUN, name, **options)
    assert named[name] == rg.evaluate(TRUTH, RUN, "ndcg@3", gain="exponential", **options)["ndcg@3"]
    details = named.details()
    assert details.positions(["a"], details.lead).ideal["gain"].to_list() == [7, 1]


@pytest.mark.parametrize("options", [{}, {"ideal": "retrieved"}, {"convention": "rectools"}])
def test_the_details_of_many_queries_end_at_each_one_s_values(options):
    truth, run, _ = tables()
    result = rg.evaluate(truth, run, ["ndcg@5", "dcg@5", "idcg@5"], **options)
    details, expected = result.details(), result.per_query.cast({"query": pl.String})
    found = details.positions(expected["query"], details.lead)
    for table, name in ((found.ranking, "dcg@5"), (found.ideal, "idcg@5")):
        ends = dict(table.group_by("query").agg(pl.last("dcg")).rows())
        assert [ends.get(q, 0) for q in expected["query"]] == pytest.approx([*expected[name]])

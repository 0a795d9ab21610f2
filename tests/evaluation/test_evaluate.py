import copy
import json
import math
import pickle
from datetime import date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats

import rankgauge as rg
from rankgauge.inputs.keys import grouping, numbering
from rankgauge.inputs.objects import nested

L3 = 1 / math.log2(3)
TRUTH = {1: {10: 2, 11: 1}, 2: {20: 1}}
RUN = {1: {11: 0.9, 10: 0.8, 12: 0.1}, 2: {21: 0.7, 22: 0.6, 20: 0.5}}
VALUES = [(1 + 2 * L3) / (2 + L3), 0.5]


def frame(nested, value):
    rows = [(q, item, float(v)) for q, entries in nested.items() for item, v in entries.items()]
    return pl.DataFrame(rows, ["query", "item", value], orient="row")


FORMS = {
    "polars": lambda t: t,
    "shuffled": lambda t: t.sort(pl.col("item") % 2),
    "lazy": lambda t: t.lazy(),
    "text ids": lambda t: t.cast({"query": pl.String, "item": pl.String}),
    "float ids": lambda t: t.cast({"query": pl.Float64, "item": pl.Float32}),
    "pandas": lambda t: t.to_pandas().rename(columns={"query": "User_ID", "item": "docno"}),
    "categorical": lambda t: t.to_pandas().astype({"query": "category", "item": object}),
    "arrow": lambda t: t.to_arrow(),
    "duckdb": lambda t: duckdb.from_arrow(t.to_arrow()),
    "records": lambda t: t.to_dicts(),
    "columns": lambda t: t.to_dict(as_series=False),
    "dicts": lambda t: {str(q): dict(rows) for q, rows in t.rows_by_key("query").items()},
}


@pytest.mark.parametrize("run_form", FORMS)
@pytest.mark.parametrize("truth_form", FORMS)
def test_every_pair_of_forms_agrees(truth_form, run_form):
    result = rg.evaluate(
        FORMS[truth_form](frame(TRUTH, "grade")), FORMS[run_form](frame(RUN, "score"))
    )
    assert result.per_query.sort("query")["ndcg@10"].to_list() == pytest.approx(VALUES)
    assert not result.findings


@pytest.mark.parametrize("form", [list, tuple, np.array, iter, pd.Series, pl.Series])
def test_lists_align_by_index_and_keep_an_unjudged_row(form):
    result = rg.evaluate([[1], set(), {3: 2}], form([[2, 1], [5, 6], [3, 4]]), "mrr")
    assert result.per_query.rows() == [(0, 0.5), (1, None), (2, 1.0)]
    assert (result.queries, result["mrr"]) == (2, 0.75)


@pytest.mark.parametrize("form", [dict, list])
def test_large_python_runs_convert_only_what_they_need(form, monkeypatch):
    draw = np.random.default_rng(0)
    scores = {
        q: {f"d{i}": draw.random() for i in draw.permutation(90)[: q * 9]} for q in range(5, 12)
    }
    run = (
        scores
        if form is dict
        else {q: sorted(s, key=s.get, reverse=True) for q, s in scores.items()}
    )
    truth = {q: [f"d{i}" for i in range(q, 90, 3)] for q in range(3, 11)}
    want = rg.evaluate(truth, scores, ["ndcg@10", "r_precision"], audit=True).to_dict()
    monkeypatch.setattr(nested, "_CHECKED_IN_FULL", 0)
    monkeypatch.setattr(nested, "_BLOCK", 2)
    assert rg.evaluate(truth, run, ["ndcg@10", "r_precision"], audit=True).to_dict() == want


def test_ids_that_share_a_hash_are_still_told_apart(monkeypatch):
    honest = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda ids, seed: honest(ids, seed) * min(seed, 1))
    text = FORMS["text ids"]
    result = rg.evaluate(text(frame(TRUTH, "grade")), text(FORMS["shuffled"](frame(RUN, "score"))))
    assert result.per_query["ndcg@10"].to_list() == pytest.approx(VALUES)


@pytest.mark.parametrize("spread", [1, 2**20, 2**44 + 1, 2**54])
def test_grouping_matches_a_stable_sort(spread, monkeypatch):
    for module in (numbering, grouping):
        monkeypatch.setattr(module, "CHUNK_ROWS", 1024)
    ids = (np.random.default_rng(spread).integers(-300, 300, 3000)) * spread
    groups = grouping.group_rows(pl.Series(ids), n_jobs=3)
    assert (groups.arrange(ids / 2) == ids[groups.order] / 2).all()
    assert (grouping.group_rows(pl.Series(ids.astype(str)), n_jobs=2).order == groups.order).all()
    assert groups.ids.to_list() == list(dict.fromkeys(ids.tolist()))
    for id, rows in zip(groups.ids, np.split(groups.order, groups.starts[1:-1]), strict=True):
        assert rows.tolist() == np.flatnonzero(ids == id).tolist()


UNEVEN = (
    {"a": {"x": 1}, "barren": {"x": 0}, "absent": {"x": 1}},
    {"a": ["y", "x"], "barren": ["x"], "stray": ["x"]},
)


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({}, {"a": 0.5, "barren": 0, "absent": 0}),
        ({"no_relevant": "skip"}, {"a": 0.5, "absent": 0}),
        ({"no_relevant": 1}, {"a": 0.5, "barren": 1, "absent": 0}),
        ({"missing": "skip"}, {"a": 0.5, "barren": 0}),
        ({"unjudged": 0}, {"a": 0.5, "barren": 0, "absent": 0, "stray": 0}),
    ],
)
def test_which_queries_count(options, want):
    result = rg.evaluate(*UNEVEN, "mrr", **options)
    assert result.per_query.rows() == list(want.items())
    assert (result.queries, result["mrr"]) == (len(want), sum(want.values()) / len(want))
    assert [f.code for f in result.findings] == [
        "missing_queries",
        "unjudged_queries",
        "no_relevant",
    ]


def test_ranks_scores_and_row_order():
    run = pl.DataFrame(
        {"query": 1, "item": [12, 10, 11], "rank": [3, 1, 2], "score": [0.9, 0.1, 0.5]}
    )
    assert rg.evaluate({1: [10]}, run.drop("score"), "mrr")["mrr"] == 1
    with pytest.raises(rg.InputError, match='order="rank"'):
        rg.evaluate({1: [10]}, run, "mrr@1")
    assert rg.evaluate({1: [10]}, run, "mrr", order="rank")["mrr"] == 1
    assert rg.evaluate({1: [10]}, run, "mrr", order="score")["mrr"] == 1 / 3
    listed = rg.evaluate({1: [10]}, run.select("query", "item"), "mrr")
    assert (listed["mrr"], listed.findings[0].code) == (0.5, "row_order")


@pytest.mark.parametrize(("rule", "grade"), [("max", 3), ("mean", 2), ("last", 2)])
def test_judgments_that_disagree_need_a_rule(rule, grade, tmp_path):
    (path := tmp_path / "truth.csv").write_text("query,item,grade\nq,a,1\nr,a,1\nq,a,3\nq,a,2\n")
    with pytest.raises(
        rg.InputError, match=r"truth.csv, line 4 \(query 'q', item 'a'\).*1 and as 3"
    ):
        rg.evaluate(path, {"q": ["a"]})
    assert rg.evaluate(path, {"q": ["a"]}, "cg", combine=rule).per_query["cg"][0] == grade


def test_no_item_in_common_is_the_first_finding():
    finding = rg.evaluate({1: ["007"], 2: ["008"]}, {1: [7]}).findings[0]
    assert finding.code == "no_common_items"
    assert "'007'" in finding.message
    assert "'7'" in finding.message
    assert not rg.evaluate({1: [3]}, {1: [1, 2, 3]}, "ndcg@1").findings


def test_a_result_with_the_querys_own_id_can_be_dropped():
    truth, run = {"7": [8], "9": [1]}, {"7": [7, 8], "9": [1]}
    assert rg.evaluate(truth, run, "mrr@1")["mrr@1"] == 0.5
    dropped = rg.evaluate(truth, run, "mrr@1", drop_self=True)
    assert (dropped["mrr@1"], dropped.findings[0].code) == (1, "self_matches")


@pytest.mark.parametrize(
    ("truth", "run", "words"),
    [
        ({}, RUN, "truth is empty"),
        (TRUTH, {1: []}, "run is empty"),
        ([[1], [2]], [[1]], "2 lists and run has 1"),
        (TRUTH, {"a": [1]}, "no query in common.*'1'.*'a'"),
        (TRUTH, {1: {10: math.nan}}, "query 1, item 10.*NaN"),
        (TRUTH, {1: {10: "high"}}, "item 10: the score is 'high'"),
        (TRUTH, {1: {10, 11}}, "no order"),
        (TRUTH, {1: [10], "1": [11]}, "query '1' twice"),
        (TRUTH, {None: [1]}, "id is missing"),
        ({1: {10: math.inf}}, RUN, "the grade is inf"),
        ({1: {10: 1e300}}, RUN, "above the limit"),
        ({"a": 3}, ["a"], "rg.ndcg"),
        (TRUTH, frame({1: {10: 1, 11: math.nan}}, "score"), r"row 1 \(query 1, item 11\).*NaN"),
        (TRUTH, None, "Give a truth and a run"),
        ([(1, 10), (1, 11)], RUN, "could be rows"),
        ([[3, 0]], [[0.9, 0.1]], "evaluate_scores"),
    ],
)
def test_bad_input_is_named(truth, run, words):
    with pytest.raises(rg.InputError, match=words):
        rg.evaluate(truth, run)


def test_inputs_are_left_as_they_were():
    truth, run = copy.deepcopy(TRUTH), frame(RUN, "score").to_pandas()
    before = run.copy()
    rg.evaluate(truth, run, ["ndcg@2", "map"], ties="worst", audit=True)
    assert truth == TRUTH
    assert run.equals(before)


def test_the_interval_is_scipys():
    draw = np.random.default_rng(0)
    result = rg.evaluate_scores(draw.integers(0, 3, (25, 8)), draw.random((25, 8)))
    want = stats.ttest_1samp(result.per_query["ndcg@10"], 0).confidence_interval()
    assert result.interval("nDCG@10") == pytest.approx(want)


def test_results_print_pickle_and_equal_the_commands_json(tmp_path, command):
    paths = tmp_path / "truth.csv", tmp_path / "run.parquet"
    frame(TRUTH, "grade").write_csv(paths[0])
    frame(RUN, "score").write_parquet(paths[1])
    result = rg.evaluate(*paths, ["ndcg@10", "map"], gain={1: 1, 2: 3})
    flags = ["-m", "ndcg@10", "-m", "map", "--gain", "1=1,2=3"]
    done = command("evaluate", *paths, *flags, "--json", "--per-query", tmp_path / "each.parquet")
    assert json.loads(done.out) == result.to_dict() == pickle.loads(pickle.dumps(result)).to_dict()
    assert pl.read_parquet(tmp_path / "each.parquet").equals(result.per_query)
    assert command("evaluate", *paths, *flags).out == f"{result}\n"
    assert "<table>" in result._repr_html_()


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.rows(),
        lambda t: t.to_pandas().itertuples(index=False),
        lambda t: t.to_pandas().to_dict(),
    ],
)
def test_rows_and_columns_are_not_taken_for_lists(form):
    result = rg.evaluate(form(frame(TRUTH, "grade")), form(frame(RUN, "score")))
    assert result.per_query["ndcg@10"].to_list() == pytest.approx(VALUES)


@pytest.mark.parametrize(
    "truth",
    [
        np.array([[1, -1], [2, -1]]),
        np.ma.masked_equal([[1, 0], [0, 2]], 0),
        np.array([1, 2]),
        sparse.eye(2, 9, 1),
    ],
)
def test_padding_is_no_item(truth):
    assert rg.evaluate(truth, np.array([[1, 5], [7, -1]])).per_query["ndcg@10"].to_list() == [1, 0]


def test_max_rank_also_cuts_the_retrieved_items():
    run = pl.DataFrame({"query": 1, "item": [*"hgfb"], "score": [4, 3, 2, 1], "rank": [1, 2, 3, 4]})
    found = rg.evaluate({1: {"g": 1, "b": 2}}, run, max_rank=2, ideal="retrieved")
    assert found["ndcg@10"] == pytest.approx(L3)
    assert rg.evaluate({1: ["g"]}, run.with_columns(score=None), "mrr", order="rank")["mrr"] == 0.5


@pytest.mark.parametrize(
    ("text", "words", "columns"),
    [
        ("id,user,hotel,rating\n1,1,10,5\n2,1,11,3\n", "counts the rows", {"item": "hotel"}),
        ("1\t10\t5\t874965758\n1\t11\t3\t876893171\n", "four fields", {"item": "2", "grade": "3"}),
        ("user,item,esci_label\n1,10,5\n1,11,3\n", "may be one", {"grade": "esci_label"}),
    ],
)
def test_a_truth_that_could_be_misread_asks_for_its_columns(text, words, columns, tmp_path):
    (path := tmp_path / "truth").write_text(text)
    with pytest.raises(rg.InputError, match=words):
        rg.evaluate(path, RUN)
    assert rg.evaluate(path, RUN, "dcg", columns=columns)["dcg"] == pytest.approx(3 + 5 * L3)


def test_each_table_may_have_its_own_encoding(tmp_path):
    (truth := tmp_path / "truth.csv").write_text("query,item\n耳机,甲\n", encoding="gb18030")
    (run := tmp_path / "run.csv").write_text("query,item,rank\n耳机,甲,1\n", encoding="utf-8")
    assert rg.evaluate(truth, run, encoding="truth=gb18030")["ndcg@10"] == 1


def test_parquet_parts_may_differ_in_type(tmp_path):
    run = frame(RUN, "score")
    run[:3].write_parquet(tmp_path / "a.parquet")
    run[3:].with_columns((pl.col("score") * 10).cast(pl.Int32), tag=1).write_parquet(
        tmp_path / "b.parquet"
    )
    assert rg.evaluate(TRUTH, tmp_path).per_query["ndcg@10"].to_list() == pytest.approx(VALUES)


def test_a_streamed_run_shares_items_that_it_ranks_low():
    rows = pl.int_range(120_000, eager=True)
    run = pl.DataFrame({"query": rows // 100, "item": rows, "score": -(rows % 100)})
    truth = run.filter(pl.col("score") == -50).select("query", "item")
    assert not rg.evaluate(truth, run.lazy()).findings
    assert (
        rg.evaluate(truth.with_columns(item=-1), run.lazy()).findings[0].code == "no_common_items"
    )


@pytest.mark.parametrize(
    "id", [datetime(2026, 1, 2, 3), date(2026, 1, 2), Decimal("7.0"), 0.5, 7.0]
)
def test_an_id_is_spelled_alike_in_every_form(id):
    rows = [{"query": id, "item": 1}]
    for run in (rows, pl.DataFrame(rows), pd.DataFrame(rows)):
        assert rg.evaluate({id: [1]}, run)["ndcg@10"] == 1

"""Tables and files whose columns could be misread. Expected values are worked out by hand."""

import json
import math
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import rankgauge as rg
from rankgauge.inputs.files import stored

L3 = 1 / math.log2(3)
BIG = 17 * 10**17
TRUTH = {"q": ["a"]}


def ndcg(truth, run, **options):
    return rg.evaluate(truth, run, **options)["ndcg@10"]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes lines to a file, which is then read a few lines at a time."""
    monkeypatch.setattr(stored, "BLOCK", 20)

    def write(name, *lines):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


@pytest.fixture(params=["polars", "pandas", "lazy", "csv", "parquet", "ndjson"])
def table(request, tmp_path):
    """Makes a table of one query, in each form in turn."""

    def table(name="run", **columns):
        frame, path = pl.DataFrame({"query": "q", **columns}), tmp_path / name
        if form := {"polars": frame.clone, "pandas": frame.to_pandas, "lazy": frame.lazy}.get(
            request.param
        ):
            return form()
        getattr(frame, f"write_{request.param}")(path)
        return path

    return table


@pytest.mark.parametrize(("name", "values"), [("_distance", [0.7, 0.2]), ("L2", [9, 0])])
def test_distances_rank_from_the_lowest(table, name, values):
    run = table(item=["b", "a"], **{name: values})
    assert ndcg(TRUTH, run) == 1
    assert ndcg(TRUTH, run, columns={"score": name}) == pytest.approx(L3)


@pytest.mark.parametrize("order", [{"score": [1, 2]}, {"rank": [2, 1]}])
def test_a_distance_beside_an_order_is_a_feature(table, order):
    run = table(item=["b", "a"], distance=[1, 2], dist=[1, 2], **order)
    assert ndcg(TRUTH, run) == 1
    assert ndcg(TRUTH, run, columns={"distance": "dist"}, order="score") == pytest.approx(L3)


def test_a_spare_column_could_be_the_order(table):
    run = table(item=["b", "c", "a"], bm25=[2, 1, 3])
    with pytest.raises(rg.InputError, match=r"'bm25' could give the order.*score=none"):
        ndcg(TRUTH, run)
    ways = [{"score": "bm25"}, {"score": None}, {"rank": "bm25"}, {"distance": "bm25"}]
    assert [ndcg(TRUTH, run, columns=way) for way in ways] == [1, 0.5, 0.5, 0.5]


@pytest.mark.parametrize("values", [[1, 0], [True, False], ["Exact", "Irrelevant"], [None, 3]])
def test_a_spare_column_could_be_the_grade(table, values):
    truth = table(item=[*map(str, range(201))], David=values[:1] * 200 + values[1:])
    with pytest.raises(rg.InputError, match=r"'David' could be one.*grade=none"):
        ndcg(truth, {"q": ["200"]})
    assert rg.evaluate(truth, {"q": ["200"]}, "dcg", columns={"grade": "none"})["dcg"] == 1


def test_ids_times_text_and_segments_are_not_grades():
    spare = {"storeId": [1, 2], "event_time": [BIG, BIG + 1], "title": ["x", "y"], "fold": 0}
    truth = pl.DataFrame({"query": [1, 2], "item": "a", "age": [20, 30], **spare})
    assert ndcg(truth, {1: ["a"], 2: ["a"]}, by="age") == 1


def test_none_hides_no_other_runs_score():
    plain = pl.DataFrame({"query": "q", "item": ["b", "a"], "price": [3, 4]})
    result = rg.compare(TRUTH, [plain, plain.rename({"price": "score"})], columns={"score": "none"})
    assert result.comparisons[0].difference == pytest.approx(1 - L3)


def test_a_book_with_a_column_for_each_judge(write):
    book = write("book.csv", "query,docid,Ann Lee,Bo", "q,a,3.0,2.0", "q,b,,1.0", "q,c,,")
    for truth in (book, pd.read_csv(book)):
        with pytest.raises(rg.InputError, match=r"Ann Lee\+Bo"):
            ndcg(truth, TRUTH)
        for judges, dcg in {"Ann Lee": 3, "Bo": 2 + L3, "Ann Lee+Bo": 2.5 + L3}.items():
            result = rg.evaluate(truth, {"q": [*"abc"]}, "dcg", columns={"grade": judges})
            assert result["dcg"] == pytest.approx(dcg)


def test_a_negative_rank_is_refused(table):
    run = table(item=["a", "b"], rank=[1, -1])
    with pytest.raises(rg.InputError, match="rank is -1"):
        ndcg(TRUTH, run)
    assert ndcg(TRUTH, run, columns={"distance": "rank"}) == pytest.approx(L3)
    with pytest.raises(rg.InputError, match="rank is below 0"):
        ndcg(TRUTH, {"q": {"a": 1, "b": -1}}, order="rank")


@pytest.mark.parametrize("order", [{"rank": [1, -1]}, {"score": [-3, 0]}, {"distance": [2, -1]}])
def test_rows_of_padding_are_left_out(table, order):
    assert ndcg(table("truth", item=[5, -1]), table(item=[5, -1], **order)) == 1
    assert ndcg(table("truth", item=[5, -1]), table(item=[6, -1], **order)) == 0


def test_later_rows_may_not_contradict_an_inferred_rank(write):
    first = [f"{query}\t{item}\t1" for query, item in enumerate(["a"] * 400)]
    run = write("run.tsv", *first, "q\ta\t0.9", "q\tb\t0.2")
    with pytest.raises(rg.InputError, match=r"line 401.*rank or a score"):
        ndcg(TRUTH, run)
    assert ndcg(TRUTH, run, columns={"score": "3"}) == 1


@pytest.mark.parametrize("comment", ["", " # docid = d{}", " # {}0 kettle", " # a remark"])
def test_ranklib_scores(write, comment):
    rows = enumerate([(0, 7), (1, 7), (1, 9), (0, 9)])
    labels = write("labels", *(f"{g} qid:{q} 1:0.5{comment.format(i)}" for i, (g, q) in rows))
    lines = ["7\t0\t0.1", "7\t1\t0.9", "9\t0\t1.0", "9\t1\t2.0"]
    for scores in (lines, lines[::-1], [line.split()[2] for line in lines]):
        assert ndcg(labels, write("scores", *scores)) == pytest.approx((1 + L3) / 2)
    with pytest.raises(rg.InputError, match="RankLib"):
        ndcg(labels, write("scores", *lines[:3]))


@pytest.mark.parametrize("gap", " \t")
def test_a_bare_comment_names_the_item(write, gap):
    lines = [f"3.0{gap}qid:1 #{gap}1{gap}tea pot", f"0.0{gap}qid:1 #{gap}0{gap}tea pot"]
    labels = write("labels", *lines)
    assert ndcg(labels, {1: [1, 0]}) == 1
    assert ndcg(labels, {"tea pot": [1, 0]}, columns={"truth.query": "comment"}) == 1
    assert ndcg(labels, {1: [2, 1]}, columns={"truth.item": "row"}) == pytest.approx(L3)
    scores = write("scores", "1\t0\t0.1", "1\t1\t0.9")
    with pytest.raises(rg.InputError, match="could be an item's id"):
        ndcg(labels, scores)
    assert ndcg(labels, scores, columns={"run.item": "2", "run.score": "3"}) == 1


@pytest.mark.parametrize("separator", ";\t,")
@pytest.mark.parametrize("last", [["r", "900", '"0,5"'], ["r", '"900,0"', "1"]])
def test_a_decimal_comma_anywhere_puts_a_point_in_doubt(write, separator, last):
    rows = [
        ["query", "weight", "ctr"],
        ["q", "1.234", "1"],
        *([c, "1", "1"] for c in "stuvwx"),
        last,
    ]
    queries = write("queries", *map(separator.join, rows))
    inputs = {"q": ["a"], "r": ["a"]}, {"q": ["a"], "r": ["b"]}
    with pytest.raises(rg.InputError, match=r"line 2.*--decimal comma"):
        ndcg(*inputs, queries=queries)
    assert ndcg(*inputs, queries=queries, decimal="comma") == pytest.approx(1234 / 2134)


def test_a_decimal_point_anywhere_puts_a_comma_in_doubt(write):
    with pytest.raises(rg.InputError, match="--decimal point"):
        ndcg(TRUTH, write("run", "query;item;score;ctr", "q;a;1,234;0.5", "q;b;900;1"))


@pytest.mark.parametrize(
    "lines",
    [
        ["query;item;score;ctr", "q;b;0,5;0,1", "q;a;1,234;0,2"],
        ["query\titem\tscore\ttags", "q\tb\t0.5\t3,7", "q\ta\t1.234\t4,8"],
        ["query\titem\tscore\ttitle", "q\tb\t1.125\t1,5", "q\ta\t1.234\tpots, pans"],
    ],
)
def test_clear_numbers_pass(write, lines):
    assert ndcg(TRUTH, write("run", *lines)) == 1


@pytest.mark.parametrize("first", [0.5, 3])
@pytest.mark.parametrize("low", [BIG, 2**64])
def test_large_scores_in_files(write, first, low):
    rows = [("c", first), ("e", first), ("b", low), ("d", low - 1), ("a", low + 1)]
    records = [{"query": "q", "item": item, "score": score} for item, score in rows]
    runs = [
        write("csv", "query,item,score", *(f"q,{item},{score}" for item, score in rows)),
        write("trec", *(f"q Q0 {item} 0 {score} x" for item, score in rows)),
        write("jsonl", *map(json.dumps, records)),
        write("json", json.dumps({"q": dict(rows)})),
        pl.DataFrame(records[2:], schema_overrides={"score": pl.Int128}),
        pl.DataFrame([row | {"score": Decimal(row["score"])} for row in records[2:]]),
    ]
    assert [ndcg({"q": {"a": 3, "b": 2, "d": 1}}, run) for run in runs] == [1] * len(runs)


@pytest.mark.parametrize("key", [uuid.UUID(int=2**100 + 255), uuid.UUID(bytes=b"A" * 16)])
def test_uuids_match_their_text(tmp_path, key):
    arrow = pa.table({"query": ["q"], "item": pa.array([key.bytes], pa.uuid())})
    parquet.write_table(arrow, tmp_path / "arrow")
    duckdb.sql(f"select 'q' query, '{key}'::uuid item").write_parquet(str(tmp_path / "duck"))
    runs = [
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        tmp_path / "arrow",
        tmp_path / "duck",
    ]
    assert [ndcg({"q": [str(key)]}, run) for run in runs] == [1] * 4


@pytest.mark.parametrize(
    ("stored", "text"),
    [(b"\xff\x01", "ff01"), ("é".encode(), "é"), (bytes(16), str(uuid.UUID(int=0)))],
)
def test_binary_ids_match_their_text(stored, text):
    for run in (pl.DataFrame({"query": "q", "item": [stored]}), {"q": [stored]}):
        assert ndcg({"q": [text]}, run) == 1


def refuses_a_second_look(result, tmp_path):
    for look in (result.unjudged, lambda: rg.write_report(result, tmp_path / "page.html")):
        with pytest.raises(rg.InputError, match="changed"):
            look()
    assert not (tmp_path / "page.html").exists()


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("items", [["b", "a"], ["a", "c"]])
def test_a_rewritten_file_is_noticed(tmp_path, form, lazy, items):
    def save(items):
        getattr(pl.DataFrame({"query": "q", "item": items}), f"write_{form}")(tmp_path / "run")

    save(["a", "b"])
    result = rg.evaluate(
        TRUTH, getattr(pl, f"scan_{form}")(tmp_path / "run") if lazy else tmp_path / "run"
    )
    save(["a", "b"])
    assert result.unjudged()["item"].to_list() == ["b"]
    save(items)
    refuses_a_second_look(result, tmp_path)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist])
def test_one_changed_list_among_many_is_noticed(tmp_path, form):
    run = form(np.tile(np.arange(100, 120), (6000, 1)))
    result = rg.evaluate([[101]] * 6000, run)
    run[4321][1] = 7
    refuses_a_second_look(result, tmp_path)


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame])
def test_a_frame_edited_in_place_is_shown_as_measured_or_refused(form):
    run = form({"query": np.array([1, 1]), "item": np.array([7, 8]), "score": np.array([2.0, 1])})
    result = rg.evaluate({1: [7]}, run)
    # Before version 3, pandas edits its arrays in place.
    if form is dict or (form is pd.DataFrame and pd.__version__ < "3"):
        (run["item"] if form is dict else run["item"].to_numpy())[1] = 9
        with pytest.raises(rg.InputError, match="changed"):
            result.unjudged()
    else:
        getattr(run, "loc", run)[1, "item"] = 9
        assert result.unjudged()["item"].to_list() == [8]

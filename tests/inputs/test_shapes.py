"""Lists, records and single tables give what the same rows give as a plain truth and run."""

import json
import re
from collections import namedtuple
from dataclasses import dataclass
from math import log2

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.cli.main import main

TRUTH = {0: {101: 3, 102: 1, 104: 0}, 1: {203: 2, 205: 1}}
RUN = {0: [104, 102, 101], 1: [203, 207, 205]}
SCORES = [0.83, 0.41, 0.07]
WANT = ((1 / log2(3) + 3 / 2) / (3 + 1 / log2(3)) + (2 + 1 / 2) / (2 + 1 / log2(3))) / 2
WANT_BINARY = ((1 / log2(3) + 1 / 2) + (1 + 1 / 2)) / (1 + 1 / log2(3)) / 2
RELEVANT = {0: [101, 102], 1: [203, 205]}
PAIRS = {q: list(zip(items, SCORES, strict=True)) for q, items in RUN.items()}
ROWS = [(q, item, grade) for q, row in TRUTH.items() for item, grade in row.items()]
LETTERS = {3: "A", 2: "B", 1: "C", 0: "D"}
GRADES = {letter: grade for grade, letter in LETTERS.items()}
Hit = namedtuple("Hit", "docid score")


@dataclass
class Point:
    id: int
    score: float
    payload: dict


def ndcg(*inputs, **options):
    return pytest.approx(rg.evaluate(*inputs, **options)["ndcg@10"])


def hinted(call):
    """What ``call`` gives with the first ``columns=`` that its refusal suggests."""
    with pytest.raises(rg.InputError) as refusal:
        call()
    return call(columns=json.loads(re.search(r"columns=(\{.*?\})", str(refusal.value))[1]))


def forms(records, folder):
    """The same records in every container."""
    frame = pl.DataFrame(records)
    frame.write_parquet(folder / "a.parquet")
    (folder / "a.json").write_text(json.dumps(records))
    (folder / "b.json").write_text(json.dumps({"version": 2, "data": records}))
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    yield from (records, {"version": 2, "data": records}, pd.DataFrame(records))
    yield {key: [record[key] for record in records] for key in records[0]}
    yield from (frame, frame.lazy(), frame.to_arrow(), duckdb.from_arrow(frame.to_arrow()))
    yield from (folder / name for name in ("a.parquet", "a.json", "b.json", "a.jsonl"))


@pytest.mark.parametrize(
    "record",
    [
        lambda q: {"user_id": q, "item_id": RUN[q], "latency": 5 + q},
        lambda q: {"user": q, "recs": RUN[q], "history": [9, 8], "score": 1.5},
        lambda q: {"qid": q, "doc_ids": RUN[q][::-1], "scores": SCORES[::-1]},
        lambda q: {"qid": q, "ids": RUN[q][::-1], "distances": SCORES},
        lambda q: {"id": q, "hits": [{"_id": i, "_score": s} for i, s in PAIRS[q][::-1]]},
        lambda q: {
            "user": q,
            "recommendations": [{"movieId": i, "rating": s} for i, s in PAIRS[q]],
        },
        lambda q: {"query": q, "results": [{"doc": {"id": i}, "title": "x"} for i in RUN[q]]},
        lambda q: {"query": q, "response": {"docs": [{"id": i} for i in RUN[q]], "took": q}},
        lambda q: {"query": q, "results": {str(i): s for i, s in PAIRS[q][::-1]}},
        lambda q: {"query": q, "hits": {"total": 3, "hits": [{"_id": i} for i in RUN[q]]}},
    ],
)
def test_a_run_with_lists_reads_alike_in_every_container(record, tmp_path):
    for run in forms([record(q) for q in RUN], tmp_path):
        assert ndcg(TRUTH, run) == WANT, run


@pytest.mark.parametrize(
    "record",
    [
        lambda q: {"query": q, "items": [*TRUTH[q]], "labels": [*TRUTH[q].values()]},
        lambda q: {"query_text": q, "ratings": {str(i): g for i, g in TRUTH[q].items()}},
        lambda q: {
            "id": q,
            "request": {"query": {"match": {"text": "shoes"}}},
            "params": {"query_string": "shoes"},
            "ratings": [{"_index": "x", "_id": i, "rating": g} for i, g in TRUTH[q].items()],
        },
        lambda q: {
            "placeholders": {"$query": q},
            "relevant_documents": {f"{g}.0": [str(i)] for i, g in TRUTH[q].items()},
        },
        lambda q: {
            "placeholders": {"$query": q},
            "relevant_documents": {str(i): {"gain": g} for i, g in TRUTH[q].items()},
        },
    ],
)
def test_a_truth_with_lists_reads_alike_in_every_container(record, tmp_path):
    for truth in forms([record(q) for q in TRUTH], tmp_path):
        assert ndcg(truth, RUN) == WANT, truth


def test_a_book_lists_each_pairs_judgments(tmp_path):
    pairs = [{"query_text": q, "doc_id": i, "judgements": [{"rating": g}]} for q, i, g in ROWS]
    pairs += [{"query_text": 1, "doc_id": 207, "judgements": j} for j in ([], [{"rating": None}])]
    for truth in forms(pairs, tmp_path):
        assert ndcg(truth, RUN) == WANT, truth


@pytest.mark.parametrize(
    "entry",
    [
        lambda i, s: (i, s),
        lambda i, s: [s, str(i)],
        lambda i, s: {"corpus_id": i, "score": s},
        lambda i, s: {"id": i, "distance": 1 - s},
        Hit,
        lambda i, s: Point(i, s, {"title": "x"}),
    ],
)
def test_entries_with_scores(entry):
    run = {q: [entry(*pairs[at]) for at in (1, 0, 2)] for q, pairs in PAIRS.items()}
    for given in (run, [*run.values()], pd.Series(run)):
        assert ndcg(TRUTH, given) == WANT


def test_one_query_with_scores():
    assert rg.ndcg([*TRUTH[1].items()], PAIRS[1]) == pytest.approx(2.5 / (2 + 1 / log2(3)))
    assert ndcg({"q": {"c": 1}}, {"q": [{"id": "c", "distance": 3.0}]}) == 1


def test_settings_beside_a_table_are_ignored():
    rated = {q: [{"_id": i, "rating": g} for i, g in row.items()] for q, row in TRUTH.items()}
    requests = [{"id": q, "ratings": ratings} for q, ratings in rated.items()]
    assert ndcg({"requests": requests, "metric": {"dcg": {"k": 10}}}, RUN) == WANT


def test_one_error_names_the_unfilled_columns_of_both_tables():
    truth = pl.DataFrame(ROWS, ["a", "b", "c"], orient="row")
    run = pl.DataFrame(
        [(q, *pair) for q in RUN for pair in PAIRS[q]], ["d", "b", "f"], orient="row"
    )
    with pytest.raises(
        rg.InputError, match=r"(?s)truth has no query.*grade.*run has no query.*score"
    ):
        rg.evaluate(truth, run)
    columns = {"truth.query": "a", "run.query": "d", "item": "b", "grade": "c", "score": "f"}
    assert ndcg(truth, run, columns=columns) == WANT


def test_arrays_of_ids_and_scores():
    ids, scores = np.array([*RUN.values()]), np.array([SCORES] * 2, np.float32)
    for run in (
        *((ids, scores), [scores, ids], (ids.tolist(), scores.tolist())),
        dict(enumerate(zip(ids, scores, strict=True))),
        {"ids": ids.tolist(), "distances": (1 - scores).tolist(), "embeddings": None},
    ):
        assert ndcg(TRUTH, run) == WANT
    assert hinted(lambda **how: ndcg(TRUTH, (1 - scores, ids), **how)) == WANT
    with pytest.raises(rg.InputError, match="truth has 3 lists and run has 2"):
        rg.evaluate([[1], [2], [3]], (ids, scores))


@pytest.mark.parametrize("spelling", ["{} {} {}", '"[{}, {}, {}]"', "['{}' '{}' '{}']"])
def test_lists_written_as_text(spelling, tmp_path):
    lines = [f"{q},{spelling.format(*items)}" for q, items in RUN.items()]
    (tmp_path / "run.csv").write_text("\n".join(["user,prediction", *lines, "2,"]))
    assert ndcg(TRUTH, tmp_path / "run.csv") == WANT
    assert ndcg(TRUTH, pd.read_csv(tmp_path / "run.csv")) == WANT


def test_a_wrapped_run(tmp_path):
    run = {str(q): {str(i): s for i, s in pairs} for q, pairs in PAIRS.items()}
    document = {"meta": {"model": "m", "revision": None}, "en": {"test": run}}
    (tmp_path / "run.json").write_text(json.dumps(document))
    assert ndcg(TRUTH, document) == WANT
    assert ndcg(TRUTH, tmp_path / "run.json") == WANT
    with pytest.raises(rg.InputError, match=r"several tables: 'en\.test', 'de\.test'"):
        rg.evaluate(TRUTH, document | {"de": {"test": run}})


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"user": [0, 0], "items": [[1, 2], [3]]}, "several lists for query '0'"),
        ({"user": [0], "items": [[1, 2]], "scores": [[0.5]]}, "row 0: 'items' has 2 items and"),
        ({"user": [0], "a": [[1]], "b": [[2]]}, "'a' and 'b' could each"),
        ({"user": [0], "item": [1], "recs": [[2]]}, "'recs' and 'item' could each"),
        ({"user": [0], "ground_truth": [[1]]}, "belongs in a truth"),
        ({"user": [0], "items": ["[1 2 ... 9]"]}, "cut short"),
        ({0: [(1, 0.5), 2]}, "query 0: a list holds 2"),
        ({0: [{"id": 1, "rating": 0}, {"id": 2, "rating": 3}]}, "belongs in a truth"),
        ({"a": [0], "b": [1], "c": [0.5]}, "no query column and no item column and no score"),
    ],
)
def test_doubtful_runs_are_refused(run, message):
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate(TRUTH, run if 0 in run else pl.DataFrame(run))


def test_a_score_called_relevance():
    truth = pd.DataFrame(ROWS, columns=["user_idx", "item_idx", "relevance"])
    run = pd.DataFrame([(q, *p) for q in RUN for p in PAIRS[q][::-1]], columns=truth.columns)
    assert ndcg(truth, run) == WANT
    with pytest.raises(rg.InputError, match="belongs in a truth"):
        rg.evaluate(run, truth)


def test_an_id_is_preferred_to_a_text():
    rows = [(q, "shoes", 7, i, s) for q in RUN for i, s in PAIRS[q]]
    assert (
        ndcg(TRUTH, pd.DataFrame(rows, columns=["qid", "query", "docid", "docno", "score"])) == WANT
    )


def test_text_labels(tmp_path):
    frame = pl.DataFrame(
        [(q, i, LETTERS[g]) for q, i, g in ROWS], ["query", "item", "tier"], orient="row"
    )
    frame.with_columns(pl.col("tier").str.to_lowercase()).write_csv(tmp_path / "truth.csv")
    nested = {q: {i: LETTERS[g] for i, g in row.items()} for q, row in TRUTH.items()}
    for truth in (frame, frame.rename({"tier": "label"}), tmp_path / "truth.csv", nested):
        assert ndcg(truth, RUN, grades=GRADES) == WANT
    (tmp_path / "qrels").write_text("".join(f"{q} 0 {i} {LETTERS[g]}\n" for q, i, g in ROWS))
    assert ndcg(tmp_path / "qrels", RUN, grades=GRADES, exclude={0: [999]}) == WANT
    assert rg.evaluate(frame, RUN, grades=GRADES).method["grades"] == GRADES
    with pytest.raises(rg.InputError, match=r"'tier' could be one.*--grades"):
        rg.evaluate(frame, RUN)
    with pytest.raises(rg.InputError, match=r"cannot be 'D'\. grades has only A, B, C"):
        rg.evaluate(frame, RUN, grades={"A": 3, "B": 2, "C": 1})


def test_a_partly_labelled_export_reads_back(tmp_path):
    (tmp_path / "labels.csv").write_text("query,item,rank,grade\n1,207,2,2\n1,205,3,\n")
    assert ndcg(tmp_path / "labels.csv", RUN) == 1 / log2(3)


def test_one_table(tmp_path, capsys):
    rows = [(q, i, TRUTH[q].get(i), s) for q in RUN for i, s in PAIRS[q]]
    table = pl.DataFrame(rows, ["qid", "doc", "target", "score"], orient="row")[[4, 0, 5, 2, 3, 1]]
    ranked = table.with_columns(rank=pl.col("score").rank(descending=True).over("qid"))
    no_item = table.drop("doc")
    no_item.write_csv(tmp_path / "table.csv")
    grouped = table.fill_null(0).sort("score", descending=True).group_by("qid").all()
    hits = (
        table.sort("score", descending=True)
        .group_by("qid")
        .agg(hits=pl.struct(id="doc", rating="target"))
    )
    for given in (
        *(table, ranked.drop("score"), no_item, no_item.lazy(), no_item.to_dicts()),
        *(
            no_item.to_dict(as_series=False),
            tmp_path / "table.csv",
            grouped,
            grouped.drop("doc"),
            hits,
        ),
    ):
        assert ndcg(given) == WANT, given
    assert not main(["evaluate", str(tmp_path / "table.csv"), "--json"])
    assert f"{WANT:.9f}"[:-1] in capsys.readouterr().out
    lists = {"user": [*RUN], "prediction": [*RUN.values()], "label": [*RELEVANT.values()]}
    assert ndcg(pd.DataFrame(lists)) == WANT_BINARY
    for lacking, message in (("target", "no grade column"), ("score", "no score or rank")):
        with pytest.raises(rg.InputError, match=message):
            rg.evaluate(table.drop(lacking))


def test_query_ids_in_any_order():
    qid = ["b", "a", "b", "a", "a", "b"]
    grades, scores = [0, 0, 1, 3, 1, 2], [0.41, 0.83, 0.07, 0.07, 0.41, 0.83]
    for kind in (list, np.array, pd.Series, pl.Series):
        result = rg.evaluate_scores(kind(grades), kind(scores), qid=kind(qid))
        assert result["ndcg@10"] == pytest.approx(WANT)
        assert result.per_query["query"].to_list() == ["b", "a"]
    with pytest.raises(rg.InputError, match=r"y_score\[1\] is NaN"):
        rg.evaluate_scores([1, 0, 0], [1, np.nan, 2], qid=[1, 2, 1])
    total = rg.Accumulator()
    total.update(grades, scores, qid=qid)
    with pytest.raises(rg.InputError, match="'a' is in two batches"):
        total.update([1], [0.5], qid=["a"])
    assert total.result().per_query.equals(result.per_query)


def test_typed_headers_and_double_colons(tmp_path):
    lines = ["user_id:token\titem_id:token\trating:float", *("\t".join(map(str, r)) for r in ROWS)]
    (tmp_path / "test.inter").write_text("\n".join(lines))
    (tmp_path / "ratings.dat").write_text("\n".join("::".join(map(str, row)) for row in ROWS))
    for name in ("test.inter", "ratings.dat"):
        assert ndcg(tmp_path / name, RUN) == WANT


LOG = pl.DataFrame(
    {
        "request": [1, 1, 2, 2, 3, 3],
        "query": "tv",
        "item": [7, 8, 8, 7, 7, 8],
        "position": [1, 2] * 3,
        "click": [1, 0, 0, 1, 0, 1],
    }
)


def grades_of(log):
    table = rg.judge(log, debias=False).table
    return sorted(table.select(pl.col("item").cast(pl.String), "grade").rows())


def test_several_logs_are_one(tmp_path):
    paths = [tmp_path / name for name in ("a.csv", "b.csv", "c.parquet")]
    LOG[:3].write_csv(paths[0])
    LOG[3:].select(LOG.columns[::-1]).write_csv(paths[1])
    LOG[3:].write_parquet(paths[2])
    for log in (paths[:2], paths[::2], tmp_path / "*.csv"):
        assert grades_of(log) == grades_of(LOG)
    LOG.drop("click").write_csv(paths[1])
    for log, message in ((paths[:2], "b.csv has no column 'click'"), (paths[:1] * 2, "twice")):
        with pytest.raises(rg.InputError, match=message):
            rg.judge(log)


def test_logs_that_list_the_items_shown(tmp_path):
    listed = LOG.group_by("request", "query").agg(items="item", clicks="click")
    assert grades_of(listed) == grades_of(LOG)
    with pytest.raises(rg.InputError, match="one 'clicks' for a whole list"):
        rg.judge(listed.with_columns(clicks=1))
    events = [{"event": "item", "id": "x", "item": 7, "fields": [{"name": "tags", "value": ["a"]}]}]
    for request, query, items, clicks in listed.rows():
        shown = {"items": [{"id": item, "relevancy": 1} for item in items]}
        fields = [{"name": "query", "value": query}]
        events.append({"event": "ranking", "id": request, "fields": fields, **shown})
        clicked = {"type": "click", "item": items[clicks.index(1)], "ranking": request}
        events.append({"event": "interaction", "id": f"e{request}", **clicked})
    lines = (json.dumps(event | {"timestamp": "1700000000000", "session": "s"}) for event in events)
    (tmp_path / "events.jsonl").write_text("\n".join(lines))
    assert grades_of(tmp_path / "events.jsonl") == grades_of(LOG)

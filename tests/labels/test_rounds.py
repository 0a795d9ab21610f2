"""From a search to a verdict, round by round: no query and no grade is lost on the way."""

from pathlib import Path

import polars as pl
import pytest

import rankgauge as rg
from rankgauge.cli.main import main

QUERIES = {f"q{i}": f"text {i}" for i in range(100)}
MODEL = "query,item,grade,source\nq,a,1.0,model:m\n"


def engine(text):
    """Three queries in ten find nothing, and the others one item."""
    return [] if int(text[5:]) % 10 < 3 else [{"id": text[5:], "title": f"about {text}"}]


def codes(result):
    return [finding.code for finding in result.findings]


def graded(table, rows=None):
    """As people would: they leave blank what there is nothing to grade in."""
    wanted = (pl.col("item") != "no_results") & (pl.int_range(pl.len()) < (rows or len(table)))
    return table.with_columns(grade=pl.when(wanted).then(2.0))


@pytest.fixture(scope="module")
def run():
    return rg.search(engine, QUERIES)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("truth.csv").write_text("query,item,grade\nq,a,1\nr,a,1\n")
    Path("old.csv").write_text("query,item,score\nq,a,0.5\nq,b,0.4\nq,c,0.1\nr,a,0.1\n")
    Path("new.csv").write_text("query,item,score\nq,b,0.5\nq,a,0.4\nr,a,0.1\n")
    Path("other.csv").write_text("query,item,grade\nq,a,1\nr,a,0\n")


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx", "sheet.parquet"])
def test_a_query_with_no_results_comes_back_from_a_sheet_as_zero(run, name, tmp_path):
    run.save(saved := tmp_path / "run.csv")
    pool = rg.pool(None, saved, queries=QUERIES)
    assert pool.summary().startswith("70 pairs") and "no_item_text" not in codes(pool)
    type(pool)(**vars(pool) | {"table": graded(pool.table)}).save(sheet := tmp_path / name)
    result = rg.evaluate(sheet, saved)
    assert (result["ndcg@10"], result.queries) == (pytest.approx(0.7), 100)
    assert "unjudged_no_results" not in codes(result) and not len(rg.pool(sheet, saved))
    assert "unjudged_no_results" in codes(rg.evaluate(graded(run.table), saved))


def test_the_sample_is_of_all_queries_even_if_grading_stops_early(run):
    full = rg.search(lambda text: [text], QUERIES)
    pool = rg.pool(None, run, sample=40)
    assert pool.sampled == rg.pool(None, full, sample=40).sampled
    rows = max(at for at in range(20) if pool["item"][at] != "no_results") + 1
    result = rg.evaluate(graded(pool.table, rows), run)
    assert result.per_query["query"].to_list() == pool.sampled[:rows]
    assert result["ndcg@10"] == pytest.approx((pool["item"][:rows] != "no_results").mean())


def test_a_model_is_not_asked_about_no_results_and_its_correction_counts_them(run):
    asked = []

    def judge(query, item):
        asked.append(query)
        return 3

    model = rg.label(rg.pool(None, run, queries=QUERIES), model=judge)
    assert len(asked) == 70 and rg.evaluate(model, run)["ndcg@10"] == pytest.approx(0.7)
    assert sorted(rg.label(run, k=10, queries=QUERIES, model=judge).table.rows()) == sorted(
        model.table.rows()
    )
    people = graded(rg.pool(None, run, sample=30).table)
    result = rg.evaluate(people, run, model_truth=model)
    assert result.queries == 100 and result["ndcg@10"] == pytest.approx(0.7, abs=0.01)
    assert not {"partly_judged", "unjudged_no_results", "model_left_gaps"} & {*codes(result)}
    agreed = rg.agreement({"people": people, "model": model})
    assert agreed.pairs[0]["same_grade"] == 0 and len(agreed.table) == 100


def test_what_a_pool_cannot_show_is_named():
    assert codes(rg.pool(None, [{"q1": ["a"]}], queries=QUERIES)) == [
        "unlisted_queries",
        "no_item_text",
    ]


def test_grades_that_never_saw_the_new_run_are_named_and_pass_no_gate():
    def truth(queries, items, shift):
        return {q: {item: (q * ord(item) + shift) % 4 for item in items} for q in range(queries)}

    runs = {name: {q: [*items] for q in range(60)} for name, items in [("a", "abc"), ("b", "abd")]}
    stale = rg.compare(truth(30, "abcd", 0), runs, model_truth=truth(60, "abc", 1), margin=0.9)
    assert "model_left_gaps" in codes(stale) and stale.gate == "pass"
    both = rg.compare(truth(30, "abc", 0), runs, model_truth=truth(60, "abc", 1), margin=0.9)
    assert "people_left_gaps" in codes(both) and both.gate == "inconclusive"
    on_sample = rg.compare(truth(30, "abc", 1), runs).comparisons[0].difference
    assert stale.to_polars("model_truth")["model_on_sample"][0] == pytest.approx(on_sample)


WRITERS = [
    "fuse old.csv new.csv -o",
    "agreement truth.csv other.csv -o",
    "pool none old.csv -o",
    "evaluate truth.csv old.csv --export-unjudged",
    "evaluate truth.csv old.csv -m map --per-query",
    "compare truth.csv old.csv new.csv --per-query",
    "diff old.csv new.csv --per-query",
    "tune truth.csv old.csv new.csv --per-query",
    "tune truth.csv old.csv new.csv -o",
]


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_command_may_replace_its_own_output(here, command, name):
    assert [main([*command.split(), name]) for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "command",
    [*WRITERS, "label old.csv -o", "search e.toml q.csv -o", "judge log.csv -o", "diff a b --html"],
)
@pytest.mark.parametrize(
    "content",
    [
        "query,item,grade\nq,a,1\n",
        "query,item,score\nq,a,1\n",
        "query,item,rank,grade\nq,a,1,\nq,b,2,3\n",
        "query,item,priority,grade\nq,a,0.1,2\n",
        MODEL + "q,b,2,ann\n",
        "query,text\nq,tea\n",
        "q 0 a 1\n",
    ],
)
def test_no_command_replaces_grades_or_texts(here, capsys, command, content):
    Path("people.csv").write_text(content)
    assert main([*command.split(), "people.csv"]) == 2 and "people.csv" in capsys.readouterr().err
    assert Path("people.csv").read_text() == content


def test_an_output_replaces_what_can_be_made_again(here):
    Path("out.csv").write_text("left by an earlier job")
    assert {
        main([*command.split(), "out.csv"]) for command in WRITERS if "pool" not in command
    } == {0}


@pytest.mark.parametrize("earlier", ["left by an earlier job", "query,item,score\nq,z,0.5\n"])
def test_label_replaces_a_file_that_holds_no_grades(here, monkeypatch, earlier):
    Path("model.csv").write_text(earlier)
    texts = {"queries": {"q": "tea"}, "items": {"a": "x"}}
    labels = rg.label({"q": ["a"]}, model="m", endpoint=lambda *_: 3, **texts)
    monkeypatch.setattr(rg, "label", lambda **_: labels)
    assert main(["label", "pairs.csv", "-o", "model.csv"]) == 0
    assert pl.read_csv("model.csv").rows() == [("q", "a", 3, "model:m")]


def test_a_second_round_keeps_the_models_first(here, monkeypatch):
    Path("model.csv").write_text(MODEL + "q,007,1.0,model:m\n")
    texts = {"queries": {"q": "tea"}, "items": {"a": "x", "b": "y"}}
    labels = rg.label({"q": ["a", "b"]}, model="m", endpoint=lambda *_: 3, **texts)
    monkeypatch.setattr(rg, "label", lambda **_: labels)
    assert main(["label", "pairs.csv", "-o", "model.csv"]) == 0
    rows = pl.read_csv("model.csv").select("item", "grade").rows()
    assert rows == [("007", 1), ("a", 3), ("b", 3)]


@pytest.mark.parametrize(
    ("line", "text"),
    [('"red shoes"', '"red shoes"'), ('"a" b', '"a" b'), ('"the ""x"" men"', 'the "x" men')],
)
def test_a_quoted_query_in_a_list_of_texts_keeps_its_quotes(tmp_path, line, text):
    (path := tmp_path / "topics.tsv").write_text(f"1\t{line}\n2\ttea\n")
    assert rg.search(lambda text: [text], path)["item"].to_list() == [text, "tea"]


def test_finding_nothing_is_no_gap_in_the_judgments(run):
    runs = {"old": rg.search(lambda text: [text[5:]], QUERIES), "new": run}
    result = rg.compare(graded(rg.pool(None, runs).table), runs)
    assert result.judged == {"old": 1, "new": 1} and "empty_rankings" in codes(result)
    assert result.comparisons[0].difference == pytest.approx(-0.3)

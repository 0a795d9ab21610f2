import csv
import json
import math
import random
import re
import zipfile
from collections import Counter
from itertools import permutations

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import rankgauge as rg

RUNS = {"old": {"q": ["a", "b", "c"]}, "new": {"q": ["a", "d", "c"]}}
ODD_IDS = ["007", "1e5", "=x", "1-2", "TRUE", "12345678901234567890", "MARCH1", "1.50", "é", "a,b"]
ODD_TEXTS = [
    "=1+1",
    "{=1+1}",
    "<r>x</r>",
    "[1, 2]",
    'a "b",\nc',
    "#1",
    "http://a.b",
    "@x",
    "-",
    "é",
]


def pairs(result):
    return result.table.select("query", "item").rows()


def codes(result):
    return [finding.code for finding in result.findings if finding.code != "no_item_text"]


def world(seed, runs=3, queries=6):
    """Runs with many ties and some queries missing, and a truth for a third of the pairs."""
    rng, items = random.Random(seed), [*"abcdefgh"]
    made = [
        {
            f"q{query}": {item: float(rng.randrange(4)) for item in rng.sample(items, 5)}
            for query in range(queries)
            if not query or rng.random() < 0.85
        }
        for _ in range(runs)
    ]
    graded = {f"q{query}": rng.sample(items, 3) for query in range(queries - 1)}
    return {query: {i: rng.randrange(3) for i in own} for query, own in graded.items()}, made


def weights(run, k):
    """Each pair's mean discount, over every order that the scores allow."""
    found = Counter()
    for query, scores in run.items():
        best = sorted(scores.values(), reverse=True)
        orders = [o for o in permutations(scores) if [scores[item] for item in o] == best]
        for order in orders:
            for rank, item in enumerate(order[:k], 1):
                found[query, item] += 1 / math.log2(rank + 1) / len(orders)
    return found


@pytest.mark.parametrize("seed", range(12))
def test_pairs_and_priorities_against_brute_force(seed):
    truth, runs = world(seed, runs=1 + seed % 4)
    truth, k = truth if seed % 3 else None, 3
    result, own = rg.pool(truth, runs, k=k), [weights(run, k) for run in runs]
    wanted = {(q, i) for each in own for q, i in each if i not in (truth or {}).get(q, {})}
    listed = pairs(result)
    assert sorted(listed) == sorted(wanted) and result.unjudged == len(wanted)

    perfect = sum(1 / math.log2(rank + 2) for rank in range(k)) * len(set().union(*runs))
    least = {pair: min(each[pair] for each in own) * (len(runs) > 1) for pair in listed}
    for at, priority in enumerate(result["priority"]):
        left = [sum(each[pair] - least[pair] for pair in listed[at:]) for each in own]
        assert priority == pytest.approx(max(left) / perfect, rel=1e-5, abs=1e-12)
        turns = [each for each, amount in zip(own, left, strict=True) if amount > max(left) - 1e-9]
        best = max(each[pair] - least[pair] for each in turns for pair in listed[at:])
        assert max(each[listed[at]] - least[listed[at]] for each in turns) == pytest.approx(best)

    cut = rg.pool(truth, runs, k=k, budget=5)
    assert cut.table.equals(result.table[:5]) and "over_budget" in codes(cut)


@pytest.mark.parametrize("options", [{}, {"budget": 9}, {"sample": 3}])
def test_neither_row_order_nor_run_order_leaves_a_trace(options):
    truth, runs = world(5)
    rows = ([(q, i, s) for q in run for i, s in run[q].items()] for run in runs)
    frames = [pl.DataFrame(own, ["query", "item", "score"], orient="row") for own in rows]
    mixed = [frame.sample(fraction=1, shuffle=True, seed=1) for frame in frames[::-1]]
    assert rg.pool(truth, runs, **options).table.equals(rg.pool(truth, mixed, **options).table)


def test_a_budget_treats_two_new_runs_alike_and_first_catches_up_with_an_old_one():
    runs = {name: {q: [f"{name}{i}" for i in range(5)] for q in range(30)} for name in "ab"}
    assert Counter(rg.pool(None, runs, budget=20)["item"]) == {"a0": 10, "b0": 10}
    truth = {q: {"a1": 1, "a2": 0, "a3": 0, "a4": 2} for q in range(30)}
    assert Counter(rg.pool(truth, runs, budget=60)["item"]) == {"b0": 30, "b1": 30}


def test_a_budget_that_leaves_one_run_behind_says_how_much_is_enough():
    runs = {name: {q: [f"{name}{i}" for i in range(5)] for q in range(30)} for name in "ab"}
    truth = {q: {f"a{i}": 3 for i in range(5)} | {"b4": 3} for q in range(30)}
    # Each item at rank 4 is 0.0049 of a perfect DCG@5, so four of the 120 pairs may stay.
    message = rg.pool(truth, runs, k=5, budget=50).findings[0].message
    assert "b is still less judged" in message and "A budget of 116" in message
    assert codes(rg.pool(truth, runs, k=5, budget=115)) == ["uneven_cover", "over_budget"]
    assert codes(rg.pool(truth, runs, k=5, budget=116)) == ["over_budget"]


def test_heavy_queries_come_first_and_texts_are_shown():
    queries = pl.DataFrame({"qid": [1, 2], "text": ["tv", "sofa"], "weight": [1, 9]})
    result = rg.pool(None, [{1: ["a"], 2: ["b"]}], k=1, queries=queries, items={"a": "A set"})
    assert result.table.rows() == [
        (2, "b", 1.0, "sofa", None, None),
        (1, "a", 0.1, "tv", "A set", None),
    ]
    assert [f.code for f in result.findings] == ["no_item_text"] and "2: sofa" in repr(result)


def test_a_run_is_not_taken_for_the_truth():
    run = pl.DataFrame({"query": "q", "item": range(20), "score": np.arange(20) / 7})
    with pytest.raises(rg.InputError, match="could be a run's"):
        rg.pool(run, [run])
    assert not len(rg.pool(run, [run], columns={"truth.grade": "score"}))


def test_an_engine_is_searched_and_its_titles_are_shown():
    def engine(query, k):
        return [{"item": f"{query}{rank}", "title": f"Set {rank}"} for rank in range(k)]

    result = rg.pool(None, engine, k=2, queries={1: "tv"})
    assert result.table["item", "query_text", "item_text"].rows() == [
        ("tv0", "tv", "Set 0"),
        ("tv1", "tv", "Set 1"),
    ]


def test_a_models_grades_count_as_judged_and_are_named():
    labels = pl.DataFrame({"query": "q", "item": ["a", "c"], "grade": 3, "source": "model:m"})
    result = rg.pool([{"q": {"b": 0}}, labels], RUNS)
    assert pairs(result) == [("q", "d")] and codes(result) == ["model_labelled"]


def test_a_matrix_is_pooled_without_seen_items():
    run = rg.Scores(np.array([[3.0, 2, 1], [1, 2, 3]]))
    assert sorted(pairs(rg.pool(None, run, k=1, exclude={0: [0]}))) == [(0, 1), (1, 2)]


def test_a_sample_is_uniform_whole_and_grows():
    run = {query: [*range(1 + query)] for query in range(8)}
    drawn = Counter(
        q for seed in range(100) for q in rg.pool(None, [run], sample=4, seed=seed).sampled
    )
    assert len(drawn) == 8 and all(35 <= count <= 65 for count in drawn.values())

    small, large = (rg.pool(None, [run], sample=size) for size in (3, 6))
    assert large.sampled[:3] == small.sampled and pairs(large)[: len(small)] == pairs(small)
    assert Counter(large["query"]) == {query: 1 + query for query in large.sampled}
    assert large["query"].unique(maintain_order=True).to_list() == large.sampled

    more = rg.pool(small.table.with_columns(grade=0), [run], sample=6)
    assert more.sampled == large.sampled and pairs(more) == pairs(large)[len(small) :]
    assert "truth_outside_sample" not in codes(more)
    assert "truth_outside_sample" in codes(
        rg.pool(large.table.with_columns(grade=0), [run], sample=3)
    )

    cut = rg.pool(None, [run], sample=6, budget=len(large) - 1)
    assert cut.sampled == large.sampled[:5] and codes(cut) == ["smaller_sample"]
    assert Counter(cut["query"]) == {query: 1 + query for query in cut.sampled}
    with pytest.raises(rg.InputError, match="takes whole queries"):
        rg.pool(None, RUNS, sample=1, budget=3)


@pytest.mark.parametrize(
    ("grades", "options", "choices", "warned"),
    [
        ([0, 1] * 50, {}, [0, 1], False),
        ([0, 1], {}, [0, 1, 2, 3], True),
        ([-2, 4], {}, [0, 1, 2, 3, 4], False),
        ([1, 10, 100], {}, [0, 1, 10, 100], False),
        ([n / 7 for n in range(100)], {}, [0, 1, 2, 3], True),
        ([0, 1], {"scale": "2,1,0"}, [0, 1, 2], False),
        (["E", "I"], {"grades": {"E": 3, "S": 1, "I": 0}}, ["I", "S", "E"], False),
    ],
)
def test_people_grade_on_the_truths_scale(grades, options, choices, warned):
    result = rg.pool({"q": dict(enumerate(grades))}, [{"q": [0, "x"]}], **options)
    assert result.choices == choices and codes(result) == ["other_scale"] * warned


@pytest.mark.parametrize(
    ("runs", "options", "words"),
    [
        ({"q1": ["a"], "q2": ["b"]}, {}, r"one run as \[run\]"),
        ({"q1": {"a": 0.5}}, {}, r"one run as \[run\]"),
        ([], {}, "one run or more"),
        (None, {}, "one run or more"),
        (RUNS, {"k": 0}, "k cannot be 0"),
        (RUNS, {"budget": 0}, "budget cannot be 0"),
        (RUNS, {"scale": [1]}, "2 to 101 grades"),
        (RUNS, {"bugdet": 1}, "Did you mean 'budget'"),
    ],
)
def test_bad_input(runs, options, words):
    with pytest.raises(rg.InputError, match=words):
        rg.pool(None, runs, **options)


def test_ids_that_do_not_match_and_wide_ties_are_named():
    tied = {"1": dict.fromkeys("abcdef", 1.0)}
    result = rg.pool({"q1": {"a": 3}}, [tied], k=2)
    assert len(result) == 6 and codes(result) == ["nothing_judged", "ties_at_cutoff"]


@pytest.mark.parametrize("options", [{}, {"sample": 1}, {"budget": 1, "items": {"a": "x"}}])
def test_nothing_left_to_grade(options, tmp_path):
    result = rg.pool({"q": dict.fromkeys("abcd", 0)}, RUNS, **options)
    assert len(result) == 0 and "Nothing to grade" in repr(result) + result._repr_html_()
    for name in ("pool.csv", "pool.xlsx"):
        result.save(tmp_path / name)
    rg.write_report(result, tmp_path / "pool.html")


def odd_pool():
    items = dict(zip(ODD_IDS, ODD_TEXTS, strict=True))
    return rg.pool(None, [{"01": ODD_IDS}], queries={"01": "=tv"}, items=items)


def as_excel_would(cell):
    changes = {"1e5": "1.00E+05", "1-2": "02-Jan", "MARCH1": "Mar-01", "1.50": "1.5"}
    return changes.get(cell, f"{float(cell):G}" if cell.isdigit() else cell)


@pytest.mark.parametrize("saved_as", ["csv", "xlsx"])
def test_a_csv_survives_a_spreadsheet_and_blanks_stay_unjudged(saved_as, tmp_path):
    odd_pool().save(path := tmp_path / "pool.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfquery,item,priority,query_text,item_text,gr")
    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]
    rows = [header, *([*map(as_excel_would, row)] for row in rows)]
    for at, row in enumerate(rows[1:-1]):
        row[header.index("grade")] = str(at % 4)
    if saved_as == "csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=";").writerows(rows)
    else:
        with xlsxwriter.Workbook(path := tmp_path / "pool.xlsx") as book:
            sheet = book.add_worksheet()
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    run = {"01": ODD_IDS}
    result = rg.evaluate(path, run, ["judged@10", "ndcg@10"])
    truth = {"01": {item: at % 4 for at, item in enumerate(ODD_IDS[:-1])}}
    assert result.metrics == rg.evaluate(truth, run, ["judged@10", "ndcg@10"]).metrics
    assert {"restored_item_ids", "restored_query_ids", "unrated_pairs"} <= {*codes(result)}
    assert pairs(rg.pool(path, [run])) == [("01", ODD_IDS[-1])]
    with pytest.raises(rg.InputError, match="holds grades"):
        odd_pool().save(path)


@pytest.mark.parametrize(
    "content",
    [
        b"query,item,priority,Grade\nq,a,1,2\n",
        b"query,item,priority,grade,Ann\nq,a,1,,2\n",
        b"query,item,priority,grade\nq,a,1,2,unsure\n",
        b"q 0 a 2\n",
        b"user,item\nq,a\n",
        "query\titem\tpriority\tgrade\nq\ta\t1\t2\n".encode("utf-16"),
    ],
)
def test_work_is_never_written_over(content, command, tmp_path):
    (path := tmp_path / "round1.csv").write_bytes(content)
    (run := tmp_path / "run.json").write_text(json.dumps(RUNS["old"]))
    for flag in ("-o", "--html"):
        assert "round1.csv" in command("pool", "none", str(run), flag, str(path)).err
        assert path.read_bytes() == content


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx", "parquet"])
def test_a_blank_sheet_is_replaced(extension, tmp_path):
    nothing = rg.pool({"q": {"a": 1}}, [{"q": ["a"]}])
    for result in (odd_pool(), nothing, odd_pool()):
        result.save(path := tmp_path / f"pool.{extension}")
    odd_pool().save(fresh := tmp_path / f"fresh.{extension}")
    assert abs(path.stat().st_size - fresh.stat().st_size) < 10  # A workbook holds its time.


def test_a_graded_sample_corrects_a_model(tmp_path):
    rng, ids = np.random.default_rng(1), [f"{n:03}" for n in range(80)]
    grade = {q: {d: int(rng.integers(4)) for d in ids[:8]} for q in ids}
    runs = {
        name: {q: {d: g + noise * rng.normal() for d, g in grade[q].items()} for q in ids}
        for name, noise in {"old": 5, "new": 1}.items()
    }
    texts = {key: {id: id for id in ids} for key in ("queries", "items")}
    rg.pool(None, runs, sample=25, **texts).save(path := tmp_path / "people.csv")
    sheet = pl.read_csv(path, infer_schema=False)
    filled = pl.Series([grade[q][d] for q, d in sheet["query", "item"].rows()])
    sheet.with_columns(pl.col("query", "item").cast(int), grade=filled).write_csv(path)
    pairs = rg.pool(None, runs, **texts)
    model = rg.label(pairs, model="lenient", endpoint=lambda q, d: min(3, grade[q][d] + 1))
    (row,) = rg.compare(path, runs, model_truth=model).to_polars().to_dicts()
    old, new = (rg.evaluate(grade, run)["ndcg@10"] for run in runs.values())
    assert row["verdict"] == "better" and row["low"] < new - old < row["high"]


def test_a_workbook_holds_text_as_text(tmp_path):
    for _ in range(2):  # A sheet with no grade yet may be replaced.
        odd_pool().save(path := tmp_path / "pool.xlsx")
    sheet = pl.read_excel(path, drop_empty_cols=False)
    assert sheet["item"].to_list() == ODD_IDS and not sheet["grade"].count()
    assert sheet["item_text"].to_list() == [text.replace("\n", " ") for text in ODD_TEXTS]
    xml = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml").decode()
    assert not re.search("<f[ >]|hyperlink", xml) and "0,1,2,3" in xml


def test_rounds_from_the_command_line(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (labels := tmp_path / "labels").mkdir()
    (labels / "qrels.txt").write_text("q 0 b 1\n")
    for name, run in RUNS.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(run))
    runs = ["old.json", "new.json"]
    assert json.loads(command("pool", "none", *runs, "--json").out) == rg.pool(None, runs).to_dict()
    assert command("pool", "old.json").out.startswith("query,item,priority,grade\nq,a,")
    (tmp_path / "run.txt").write_text("q Q0 a 1 0.5 x\n")
    assert "give none" in command("pool", "run.txt", *runs).err

    for number, (item, grade) in enumerate({"d": 3, "a": 0, "c": 2}.items()):
        sheet = labels / f"round{number}.{'parquet' if number == 1 else 'csv'}"
        assert command("pool", labels, *runs, "--budget", 1, "-o", sheet).status == 0
        assert rg.pool(labels, runs, budget=1)["item"].to_list() == [item]
        if number == 1:
            pl.read_parquet(sheet).with_columns(grade=grade).write_parquet(sheet)
        else:
            sheet.write_text(f"{sheet.read_text().rstrip()}{grade}\n")
    assert "Nothing to grade" in command("pool", labels, *runs).err
    done = command("compare", ",".join(map(str, labels.iterdir())), *runs, "--json")
    whole = rg.compare({"q": {"a": 0, "b": 1, "c": 2, "d": 3}}, runs).to_dict()
    assert json.loads(done.out)["comparisons"] == whole["comparisons"]

"""Agreement against published figures, scikit-learn, SciPy and the textbook definition."""

import json
import math
from collections import Counter
from itertools import permutations

import numpy as np
import polars as pl
import pytest

import rankgauge as rg

ANN = {"q": {"a": 0, "b": 1, "c": 2, "d": 3}, "r": {"a": 1, "e": 0}}
BO = {"q": {"a": 0, "b": 2, "c": 2, "d": 0}, "r": {"a": 1, "e": 3}}


def long(**raters):
    rows = [
        (rater, query, item, grade)
        for rater, truth in raters.items()
        for query, grades in truth.items()
        for item, grade in grades.items()
    ]
    return pl.DataFrame(rows, ["rater", "query", "item", "grade"], orient="row")


def of_matrix(grades):
    """A truth for each row, without its NaNs."""
    return {
        f"r{at}": {"q": {f"d{i}": g for i, g in enumerate(row.tolist()) if g == g}}
        for at, row in enumerate(grades)
    }


def found(result):
    return {finding.code: finding.message for finding in result.findings}


def textbook_alpha(grades):
    """From the matrix of coincidences, as Krippendorff defines it."""
    seen = Counter()
    for unit in grades.T:
        unit = unit[~np.isnan(unit)]
        for two in permutations(unit, 2):
            seen[two] += 1 / (len(unit) - 1)
    totals = Counter()
    for (c, _), count in seen.items():
        totals[c] += count

    def distance(c, k):
        between = sum(n for g, n in totals.items() if min(c, k) <= g <= max(c, k))
        return (between - (totals[c] + totals[k]) / 2) ** 2

    observed = sum(count * distance(*two) for two, count in seen.items())
    expected = sum(totals[c] * totals[k] * distance(c, k) for c in totals for k in totals)
    return 1 - (totals.total() - 1) * observed / expected


@pytest.mark.parametrize("seed", range(8))
def test_random_raters_with_gaps(seed):
    kappa = pytest.importorskip("sklearn.metrics").cohen_kappa_score
    rng = np.random.default_rng(seed)
    levels = np.clip(rng.integers(0, 4, 40) + rng.integers(-1, 2, (2 + seed % 4, 40)), 0, 3)
    grades = np.array([-1.0, 0, 2, 10])[levels]
    grades[rng.random(grades.shape) < 0.3] = np.nan
    result = rg.agreement(of_matrix(grades))
    assert result["alpha"] == pytest.approx(textbook_alpha(grades))
    assert len(result.pairs) == math.comb(len(grades), 2)
    for pair in result.pairs:
        two = grades[[int(pair["a"][1]), int(pair["b"][1])]]
        a, b = two[:, ~np.isnan(two).any(0)]
        assert (pair["pairs"], pair["kappa"]) == (len(a), pytest.approx(kappa(a, b)))
        assert pair["alpha"] == pytest.approx(textbook_alpha(two))
        assert pair["difference"] == pytest.approx((b - a).mean())
        cells = {(c["grade_a"], c["grade_b"]): c["count"] for c in pair["confusion"]}
        assert cells == Counter(zip(a, b, strict=True))


def test_published_figures(shared):
    folder = shared / "data/label-agreement"
    expected = json.loads((folder / "expected.json").read_text())
    dl = shared / "data/trec-dl-2019"
    cases = [
        (folder / "llmjudge/human.txt", folder / f"llmjudge/{name}.txt", figures)
        for name, figures in expected["against llmjudge/human.txt"].items()
    ]
    cases += [
        (
            dl / "qrels.txt",
            dl / "model-qrels.txt",
            expected["trec-dl-2019 qrels against model-qrels"],
        )
    ]
    for people, model, figures in cases:
        result = rg.agreement({"people": people, "model": model}).to_dict()
        assert {key: result["pairs"][0][key] for key in figures} == pytest.approx(figures, 1e-12)
        assert result["alpha"] == pytest.approx(figures["alpha"], 1e-12)
    eight = rg.agreement(sorted((folder / "raters").iterdir()))
    assert (eight.shared, eight.alpha) == (188, pytest.approx(expected["raters"]["alpha"], 1e-12))
    assert np.mean([pair["kappa"] for pair in eight.pairs]) == pytest.approx(0.24, abs=0.005)

    odd = [folder / "llmjudge/human.txt", folder / "llmjudge/h2oloo-zeroshot2.txt"]
    assert "h2oloo-zeroshot2.txt gives 10 to 1 pair" in found(rg.agreement(odd))["off_scale"]
    assert rg.agreement(odd, scale="0-3").shared == 4422


def test_order_of_runs(shared):
    from scipy.stats import kendalltau

    dl = shared / "data/trec-dl-2019"
    runs = sorted((dl / "runs").iterdir())[:5]
    truths = {"people": dl / "qrels.txt", "model": dl / "model-qrels.txt"}
    result = rg.agreement(truths, runs)
    means = {n: [rg.evaluate(truth, run)["ndcg@10"] for run in runs] for n, truth in truths.items()}
    assert [run["means"]["people"] for run in result.runs] == pytest.approx(means["people"])
    assert result.pairs[0]["tau"] == pytest.approx(kendalltau(*means.values()).statistic)


def test_swapped_runs_are_named_and_measured_on_common_queries():
    runs = {
        "x": {"q": ["d"], "r": ["a"]},
        "y": {"q": ["c"], "r": ["a"]},
        "z": {"q": ["a"], "r": ["a"]},
    }
    result = rg.agreement({"ann": ANN | {"s": {"a": 1}}, "bo": BO}, runs, metric="dcg@1")
    assert [[*run["means"].values()] for run in result.runs] == [[2, 0.5], [1.5, 1.5], [0.5, 0.5]]
    assert result.pairs[0]["swaps"] == [["x", "y"]]
    assert result.pairs[0]["tau"] == 0
    assert "on the 2 queries" in found(result)["different_pairs"]


def test_runs_are_opened_once_for_all_raters():
    runs = {"x": iter(long(x=ANN).drop("rater").rename({"grade": "score"}).to_dicts())}
    result = rg.agreement([ANN, BO], runs | {"y": {"q": ["a"], "r": ["a"]}}, metric="dcg@1")
    assert [*result.runs[0]["means"].values()] == [2, 0.5]


def test_every_layout_gives_the_same(tmp_path):
    bo = BO | {"s": {"z": 2}}
    expected = rg.agreement({"ann": ANN, "bo": bo})
    rows = long(ann=ANN, bo=bo)
    wide = rows.pivot("rater", index=["query", "item"], values="grade")
    wide = wide.with_columns(rank=pl.int_range(pl.len()), note=pl.lit("fine"))
    blank = pl.DataFrame([{"rater": "ann", "query": "s", "item": "z", "grade": None}])
    tables = [rows, rows.rename({"rater": "Annotator ID"}), rows.rename({"rater": "source"}), wide]
    tables += [rows.vstack(blank)]
    for at, table in enumerate(tables):
        table.write_csv(path := tmp_path / f"{at}.csv")
        for form in (table, path, table.to_dicts(), table.to_dict(as_series=False)):
            result = rg.agreement(form)
            assert (result.pairs, result.alpha) == (expected.pairs, expected.alpha)
    assert "'ann', 'bo'; and not 'rank', 'note'" in found(rg.agreement(wide))["rater_columns"]
    assert rg.agreement(wide, raters="bo,ann").pairs[0]["a"] == "bo"
    assert rg.agreement(rows.rename({"rater": "who"}), columns={"rater": "who"}).shared == 6
    mixed = rg.agreement({"team": rows, "cy": ANN})
    assert [rater["rater"] for rater in mixed.raters] == ["team/ann", "team/bo", "cy"]
    assert "1 pair with one rater's grade" in found(expected)["one_rater"]


def sheet(**columns):
    ann = np.arange(40) % 4
    rows = {"query": "q", "item": range(40), "ann": ann, "bo": np.where(np.arange(40) < 8, 0, ann)}
    return pl.DataFrame(rows).with_columns(**columns)


def test_other_columns_of_a_sheet_are_no_raters():
    ann, bo, expected = pl.col("ann"), pl.col("bo"), rg.agreement(sheet()).alpha
    derived = sheet(mean=(ann + bo) / 2, final_grade=ann, Agree=ann == bo, ann_confidence=3 - ann)
    assert rg.agreement(derived).alpha == expected
    for other in (pl.col("item") + 3, (ann + bo) / 4, ann - bo > 0, ann + 1):
        with pytest.raises(rg.InputError, match=r"unlike values.*'x' has.*--raters"):
            rg.agreement(sheet(x=other))
        assert rg.agreement(sheet(x=other), raters="ann,bo").alpha == expected
    assert (
        len(rg.agreement(sheet(cy=pl.when(pl.col("item") > 0).then(ann).otherwise(9))).raters) == 3
    )


def test_a_column_of_grades_may_be_called_judge():
    table = sheet().rename({"bo": "judge"})
    with pytest.raises(rg.InputError, match=r"'judge'.*--raters"):
        rg.agreement(table)
    assert rg.agreement(table, raters="ann,judge").alpha == rg.agreement(sheet()).alpha


def test_a_rater_that_is_a_model_marks_the_merged_truth():
    for labels in (long(ann=ANN, **{"model:m": BO}), {"ann": ANN, "model:m": BO}):
        assert {*rg.agreement(labels).table["source"]} == {"model:m+raters"}


def test_equally_disputed_pairs_come_from_different_queries():
    labels = [{query: dict.fromkeys("abc", grade) for query in "qr"} for grade in (0, 3)]
    disputed = rg.agreement(labels, top=3).disputed
    assert [row["query"] + row["item"] for row in disputed] == ["qa", "ra", "qb"]


def test_a_disputed_grade_stands_under_its_rater():
    text = str(rg.agreement({"ann": {"q": {"x": 1}}, "bo": BO, "cy": {"q": {"d": 3, "x": 1}}}))
    header, _, row = text.partition("Most disputed:\n")[2].split("\n")[:3]
    under = [row[header.index(name) :][: len(name)].strip() for name in ("ann", "bo", "cy")]
    assert under == ["", "0", "3"]


def test_text_labels_and_ids_of_two_types():
    wide = {"query": [1, 1], "item": [7, 8], "ann": ["gold", "junk"], "bo": ["gold", "gold"]}
    assert rg.agreement(wide, grades={"gold": 3, "junk": 0}).pairs[0]["difference"] == 1.5
    assert rg.agreement([{1: {7: 1, 8: 0}}, {"1": {"7": 1, "8": 0}}]).pairs[0]["kappa"] == 1


def test_a_pair_graded_twice(tmp_path):
    rows = long(ann=ANN, bo=BO)
    same = rg.agreement(rows.vstack(rows[-1]))
    assert same.alpha == rg.agreement(rows).alpha
    assert "bo graded a pair again, in 1 row" in found(same)["repeated_judgments"]
    rows.vstack(rows[-1].with_columns(grade=pl.lit(0, pl.Int64))).write_csv(
        path := tmp_path / "g.csv"
    )
    with pytest.raises(rg.InputError, match=r"line 14, rater 'bo'.* as 3 and as 0"):
        rg.agreement(path)
    assert rg.agreement(path, combine="last").pairs[0]["same_grade"] == 4 / 6


def test_undefined_figures_are_no_numbers():
    ones = {"q": {"a": 1, "b": 1}}
    result = rg.agreement([ones, ones])
    assert (result["alpha"], result["pairs"][0]["kappa"]) == (None, None)
    assert "undefined_kappa" in found(result)
    apart = rg.agreement({"a": {"q": {"x": 1}}, "b": {"q": {"x": 0, "y": 1}}, "c": {"q": {"y": 1}}})
    assert "1 couple" in found(apart)["no_overlap"]


def test_grades_off_the_scale():
    raters = {"ann": ANN, "bo": BO | {"r": {"a": 10, "e": 3}}}
    assert "bo gives 10 to 1 pair, such as query 'r', item 'a'" in str(rg.agreement(raters))
    assert (rg.agreement(raters).shared, rg.agreement(raters, scale="0-3").shared) == (6, 5)
    assert rg.agreement(raters, scale=[0, 1, 2, 3]).table["grade"].max() == 2


def test_merging(tmp_path, command):
    grades = np.array([[0, 0, 3, 1, 1], [0, 1, 3, 2, np.nan], [1, 2, 0, np.nan, np.nan]])
    grades = np.vstack([grades, [[2, 3, 1, np.nan, np.nan], [3, np.nan, 2, np.nan, np.nan]]])
    rows = long(**of_matrix(grades))
    rows = rows.with_columns(source=pl.col("rater").replace_strict({"r2": "model:m"}, default=None))
    assert rg.agreement(rows).table["grade"].to_list() == [1, 1, 2, 1, 1]
    result = rg.agreement(rows, merge="majority")
    assert result.table["grade"].to_list() == [0, 1, 3, 1, 1]
    assert result.table["source"].to_list() == ["model:m+raters"] * 3 + ["raters"] * 2
    assert "2 pairs" in found(result)["no_majority"]

    rows.write_csv(path := tmp_path / "raters.csv")
    done = command("agreement", path, "--merge", "majority", "-o", tmp_path / "one.csv", "--json")
    assert json.loads(done.out) == rg.agreement(path, merge="majority").to_dict()
    for truth in (result, tmp_path / "one.csv"):
        assert rg.evaluate(truth, {"q": ["d2"]}, "dcg@1")["dcg@1"] == 3
    assert all(result.to_polars(name) is not None for name in result.table_names)


def test_disputed_pairs_come_with_their_text():
    result = rg.agreement({"ann": ANN, "bo": BO}, top=2, queries={"q": "tea"}, items={"d": "Mug"})
    assert [(row["item"], row["item_text"]) for row in result.disputed] == [
        ("d", "Mug"),
        ("e", None),
    ]
    assert result.disputed[0]["grades"] == {"ann": 3, "bo": 0}
    assert "q: tea" in str(result)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([ANN], {}, "one truth"),
        ([ANN, {"q": ["a", "b"]}], {}, "rater 2 lists items without grades"),
        ([ANN, long(bo=BO).select("query", "item")], {}, "rater 2 lists items without grades"),
        (long(ann=ANN), {}, "one rater, 'ann'"),
        (long(ann=ANN).drop("rater"), {}, "one rater at most"),
        (long(ann=ANN), {"raters": "x,y"}, "no rater 'x'"),
        ([ANN, {"other": {"a": 1}}], {}, "rater 2 has query 'other'.*ids match"),
        ([ANN, BO], {"scale": "5-9"}, "No grade of rater 1"),
        ([ANN, BO], {"scale": "3"}, "give 2 to"),
        ([ANN, {"q": {f"{n}": n / 7 for n in range(200)}}], {}, "from rater 2.*round"),
        ({"query": ["q"] * 3, "item": [*"abc"], "x": [0, 1, 2], "y": ["1", "2", "?"]}, {}, r"'\?'"),
    ],
)
def test_refusals(labels, options, message):
    with pytest.raises(rg.InputError, match=message):
        rg.agreement(labels, **options)

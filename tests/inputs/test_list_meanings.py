"""Lists that are empty, or that could be single ids."""

import numpy as np
import polars as pl
import pytest

import rankgauge as rg

TRUTH = {"u": ["a"], "v": ["b"], "w": ["c"]}
FRAME = pl.DataFrame({"user": ["u", "v"], "items": [["a"], []]})


def mrr(*inputs, **options):
    return rg.evaluate(*inputs, metrics="mrr", **options)["mrr"]


@pytest.mark.parametrize(
    "run",
    [
        {"u": ["a"], "v": []},
        {"u": [("a", 0.5)], "v": []},
        {"u": [{"id": "a", "score": 0.5}], "v": []},
        FRAME,
        FRAME.lazy(),
    ],
)
def test_an_empty_list_is_a_ranking_with_no_results(run):
    assert mrr(TRUTH, run, missing="skip") == 1 / 2
    assert mrr(TRUTH, run, missing="skip_empty") == 1
    assert mrr(TRUTH, run) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("run.csv", "user,items\n1,7 8 9\n2,\n"),
        ("run.jsonl", '{"user": 1, "items": [7]}\n{"user": 2, "items": []}\n'),
        ("run.json", '{"1": [7], "2": []}'),
    ],
)
def test_an_empty_list_in_a_file_counts(tmp_path, name, text):
    (truth := tmp_path / "truth.csv").write_text("user,item\n1,7\n2,7\n3,7\n")
    (run := tmp_path / name).write_text(text)
    assert mrr(truth, run, missing="skip") == 1 / 2


def test_a_run_gains_nothing_by_returning_no_results():
    runs = {"old": {"u": ["a"], "v": ["x", "b"]}, "new": FRAME}
    assert rg.compare(TRUTH, runs, "mrr", missing="skip").comparisons[0].difference == -1 / 4


def test_two_spaced_ids_could_be_one_or_two(tmp_path):
    truth = pl.DataFrame({"user": ["u", "v"], "item": ["1 2", "3"]})
    truth.write_csv(path := tmp_path / "truth.csv")
    run = {"u": ["1", "1 2"], "v": ["3"]}
    for source in (truth, path):
        with pytest.raises(rg.InputError, match="one id or a list of two"):
            mrr(source, run)
        assert mrr(source, run, columns={"truth.item": "item"}) == 3 / 4
    assert mrr(truth.rename({"item": "items"}), run) == 1
    assert mrr(truth.with_columns(grade=1), run) == 3 / 4
    assert mrr(truth.with_columns(user=pl.lit("u")), run) == 1 / 2


def test_whole_scores_before_their_ids_are_not_taken_for_ids():
    assert mrr({"u": [3]}, {"u": ([3.0, 2.0], [2, 3])}) == 1 / 2
    with pytest.raises(rg.InputError, match=r"either side of \(3.0, 2\)"):
        mrr({"u": [3]}, {"u": [(3.0, 2), (2.0, 3)]})
    assert mrr({"u": [3]}, {"u": [(2, 3.0), (3, 2.0)]}) == 1 / 2


def test_an_empty_list_counts_in_one_table():
    assert mrr(FRAME.with_columns(relevant=pl.Series([["a"], ["b"]])), missing="skip") == 1 / 2


def test_a_list_of_padding_is_empty():
    ids, scores = np.array([[1, 5], [-1, -1]]), np.array([[0.9, 0.5], [-9.0, -9.0]])
    assert mrr([[1], [2]], (scores, ids), missing="skip") == 1 / 2

"""Values and columns that could be read in two ways."""

import numpy as np
import polars as pl
import pytest

import rankgauge as rg

TRUTH = {"q": {"a": 2, "b": 1, "c": 0}}
IDS = pl.DataFrame({"query": ["q"] * 3, "item": ["c", "b", "a"]})


def ndcg(truth, run, **options):
    return rg.evaluate(truth, run, **options)["ndcg@10"]


def test_a_point_in_a_file_with_semicolons_may_group_thousands(tmp_path):
    run = tmp_path / "run.csv"
    run.write_text("query;item;score\nq;a;1.234\nq;b;987\nq;c;12\n")
    with pytest.raises(rg.InputError, match=r"line 2: '1\.234'.*--decimal comma"):
        ndcg(TRUTH, run)
    assert ndcg(TRUTH, run, decimal="comma") == 1 > ndcg(TRUTH, run, decimal="point")
    run.write_text("query;item;score\nq;a;1.234\nq;b;0.987\nq;c;0\n")
    assert ndcg(TRUTH, run) == 1


def test_large_scores_keep_their_order_beside_a_part_of_floats(tmp_path):
    IDS.with_columns(score=pl.int_range(3) + 2**60).write_parquet(tmp_path / "0.parquet")
    other = pl.DataFrame({"query": "r", "item": ["a", "b"], "score": [10.0, 9.5]})
    other.write_parquet(tmp_path / "1.parquet")
    assert ndcg(TRUTH | {"r": {"a": 1}}, tmp_path) == 1


@pytest.mark.parametrize(("name", "role"), [("_distance", "distance"), ("similarity", "score")])
def test_a_weak_name_does_not_win_over_a_rerankers_score(name, role):
    first_stage = pl.int_range(3) * (1 if role == "distance" else -1)
    run = IDS.with_columns(first_stage.alias(name), rerank_score=pl.int_range(3))
    with pytest.raises(rg.InputError, match="could each give the order"):
        ndcg(TRUTH, run)
    assert ndcg(TRUTH, run, columns={"score": "rerank_score"}) == 1
    assert ndcg(TRUTH, run, columns={role: name}) == pytest.approx(0.6199, abs=1e-4)
    assert ndcg(TRUTH, run.rename({"rerank_score": "price"})) == pytest.approx(0.6199, abs=1e-4)


def test_a_truths_score_does_not_win_over_a_named_grade():
    truth, run = (
        IDS.with_columns(score=3 - pl.int_range(3), human_grade=pl.int_range(3)),
        ["a", "b"],
    )
    with pytest.raises(rg.InputError, match="could each give the grade"):
        ndcg(truth, {"q": run})
    assert ndcg(truth, {"q": run}, columns={"grade": "human_grade"}) == 1


def test_spare_columns_of_feedback_or_ranks_are_not_passed_over():
    with pytest.raises(rg.InputError, match="'feedback' could be one"):
        ndcg(IDS.with_columns(feedback=pl.Series(["dislike", "like", "like"])), {"q": ["a"]})
    for name in ("idx", "rank_idx"):
        with pytest.raises(rg.InputError, match=f"'{name}' could give the order"):
            ndcg(TRUTH, IDS.with_columns((2 - pl.int_range(3)).alias(name)))


@pytest.mark.parametrize("grades", [[[1, 0], [0, 1], [1, 0]], [[3, 2, 1, 0], [0, 1, 2, 3]]])
def test_a_matrix_with_each_grade_once_a_row_is_no_list_of_ids(grades):
    with pytest.raises(rg.InputError, match="matrix of grades"):
        ndcg(np.array(grades), np.array(grades))

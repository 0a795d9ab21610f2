"""Arrays and lists that could be read in two ways. Expected values are worked out by hand."""

import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import rankgauge as rg

L3 = 1 / math.log2(3)
BIG = 17 * 10**17


def tensor(array):
    return pytest.importorskip("torch").tensor(array)


FORMS = [
    np.asarray,
    np.ndarray.tolist,
    list,
    tensor,
    pd.DataFrame,
    lambda array: array.astype(float),
    lambda array: pd.Series(array.tolist()),
    lambda array: dict(enumerate(array)),
]


def ndcg(truth, run, **options):
    return rg.evaluate(truth, run, **options)["ndcg@10"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("low", "high"), [(0, 2), (1, 6), (0, 101)])
def test_a_matrix_of_grades_is_refused(form, low, high):
    grades = np.random.default_rng(0).integers(low, high, (20, 40))
    with pytest.raises(rg.InputError, match="matrix"):
        ndcg(form(grades), np.tile([0, 1, 2], (20, 1)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("high", [5, 300, 10**9])
def test_a_matrix_of_whole_scores_is_refused(form, high):
    scores = np.random.default_rng(0).integers(0, high, (40, 50))
    with pytest.raises(rg.InputError, match="matrix"):
        ndcg(sparse.eye(40, 50), form(scores))


def test_one_row_of_grades_is_refused():
    for function in (rg.ndcg, rg.explain):
        with pytest.raises(rg.InputError, match="matrix"):
            function(np.array([0, 2, 0, 1]), [1, 3, 0])
    assert rg.ndcg(dict(enumerate([0, 2, 0, 1])), [1, 3, 0]) == 1


def test_lists_of_ids_pass_even_with_repeats():
    assert ndcg(np.eye(40, dtype=int).argmax(1), np.argsort(-np.eye(40), axis=1)) == 1
    assert ndcg([[500, 500, 700]] * 9, [[700, 500, 500, 9]] * 9) == 1
    assert ndcg([[1]], [[2, 1, 1]]) == pytest.approx(L3)


def test_column_vectors_need_their_groups():
    grades, scores = np.array([[0], [1]]), np.array([[0.9], [0.1]])
    for measure in (rg.evaluate_scores, rg.Accumulator().update):
        with pytest.raises(rg.InputError, match=r"group=\[2\]"):
            measure(grades, scores)
    for pair in ((grades, scores), (grades, scores[:, 0]), (grades[:, 0], scores)):
        assert rg.evaluate_scores(*pair, group=[2])["ndcg@10"] == pytest.approx(L3)


@pytest.mark.parametrize(
    ("y_true", "y_score"),
    [
        (pd.DataFrame({"a": [1], "b": [0]}), pd.DataFrame({"b": [0.1], "c": [0.9]})),
        (pl.DataFrame({"a": [1], "b": [0]}), pl.DataFrame({"b": [0.1], "a": [0.9]})),
        (pd.DataFrame({1: [1], 2: [0]}), pl.DataFrame({"2": [0.1], "1": [0.9]})),
        (pd.Series([1, 0], ["a", "b"]), pd.Series([0.1, 0.9], ["c", "a"])),
        (pd.DataFrame(np.eye(2), [7, 9]), pd.DataFrame(np.eye(2), [9, 8])),
    ],
)
def test_unlike_labels_are_refused(y_true, y_score):
    with pytest.raises(rg.InputError, match="labels"):
        rg.evaluate_scores(y_true, y_score)


def test_made_up_labels_say_nothing():
    assert rg.evaluate_scores(pd.Series([1, 0], [70, 3]), pd.Series([0.9, 0.1]))["ndcg@10"] == 1
    labels, scores = pd.DataFrame({"label": [1, 0]}), pd.DataFrame({"pred": [0.9, 0.1]})
    assert rg.evaluate_scores(labels, scores, group=[2])["ndcg@10"] == 1


@pytest.mark.parametrize("form", [form for form in FORMS if form is not pd.DataFrame])
def test_minus_one_pads_any_list(form):
    truth, run = np.array([[5, -1, -1], [-1, -1, 6]]), np.array([[1, -1, -1], [6, -1, -1]])
    result = rg.evaluate(form(truth), form(run), ["ndcg@10", "judged@10"])
    assert result.metrics == rg.evaluate([[5], [6]], [[1], [6]], ["ndcg@10", "judged@10"]).metrics
    assert result["ndcg@10"] == 0.5


def test_padding_in_one_list_and_in_many():
    assert rg.ndcg([5, -1, -1], [1, -1, -1]) == rg.explain([5, -1], [1, -1]).ndcg == 0
    assert rg.ndcg([5, -1, -1], [-1, 5]) == pytest.approx(L3)
    run = [[*range(20, 40)]] * 6000 + [[20, -1, -1]]
    assert [f.code for f in rg.evaluate([[20]] * 6001, run).findings] == ["padding"]


def test_minus_one_is_an_id_among_negative_ids():
    assert ndcg([[-2, -1]], [[-2, -1]]) == rg.ndcg([-2, -1], [-2, -1]) == 1


@pytest.mark.parametrize("low", [BIG, -BIG, 2**63, 10**25, Decimal(BIG)])
@pytest.mark.parametrize("last", [-(10**30), -1e30])
def test_large_scores_keep_their_order(low, last):
    scores = [low, low + 1, last]
    ranking = dict(zip("bac", scores, strict=True))
    columns = {"query": ["q"] * 3, "item": [*"bac"], "score": scores}
    rows = [("q", *pair) for pair in ranking.items()]
    for run in ({"q": ranking}, columns, rows, pd.DataFrame(columns, dtype=object)):
        assert ndcg({"q": ["a"]}, run) == 1
    assert rg.explain(["a"], ranking).ndcg == rg.ndcg(["a"], ranking, ties="worst") == 1
    assert rg.evaluate_scores([[0, 1, 0]], [scores])["ndcg@10"] == 1


def test_equal_large_scores_still_tie():
    assert ndcg({1: [1]}, {1: {1: BIG, 2: float(BIG), 3: 0.5}}) == pytest.approx((1 + L3) / 2)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", ["i4", "i8", "u2", "f4", "f8"])
def test_either_byte_order_is_read(order, kind):
    def stored(values):
        return np.array(values, np.dtype(kind).newbyteorder(order))

    columns = {"query": stored([0, 0]), "item": stored([7, 8]), "score": stored([2, 1])}
    values = [
        rg.evaluate_scores(stored([0, 1]), stored([2, 1]), group=stored([2]))["ndcg@10"],
        rg.evaluate_scores(stored([[0, 1, 0]]), stored([[2, 1, 3]]), exclude=stored([[0, 0, 1]]))[
            "ndcg@10"
        ],
        ndcg(stored([[8]]), stored([[7, 8]])),
        ndcg([stored([8])], [stored([7, 8])]),
        ndcg({0: [8]}, columns),
        ndcg({0: [8]}, pd.DataFrame(columns)),
        ndcg({0: [8]}, pd.DataFrame(columns).set_index("query")),
        rg.ndcg(stored([8]), stored([7, 8])),
        rg.ndcg(pd.Series(stored([1]), ["b"]), pd.Series(stored([2, 1]), ["a", "b"])),
    ]
    assert values == pytest.approx([L3] * len(values))

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import dcg_score, ndcg_score

import rankgauge as rg

METRICS = [
    "ndcg@5",
    "ndcg",
    "map@5",
    "recall@5",
    "mrr",
    "err@5",
    "bpref",
    "judged@5",
    "r_precision",
]


def matrices(seed=0, shape=(40, 70)):
    draw = np.random.default_rng(seed)
    grades = draw.integers(1, 4, shape) * (draw.random(shape) < 0.1)
    return grades, draw.integers(0, 30, shape) / 30, draw.random(shape) < 0.2


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_dense_matches_scikit_learn(dtype):
    grades, scores, _ = matrices()
    scores = np.asfortranarray(scores.astype(dtype))
    found = rg.evaluate_scores(grades, scores, ["ndcg@10", "dcg@10", "ndcg"])
    assert found["ndcg@10"] == pytest.approx(ndcg_score(grades, scores, k=10))
    assert found["dcg@10"] == pytest.approx(dcg_score(grades, scores, k=10))
    assert found["ndcg"] == pytest.approx(ndcg_score(grades, scores))


@pytest.mark.parametrize("ties", ["expected", "id", "worst"])
@pytest.mark.parametrize("truth_form", [np.asarray, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize(
    "seen_form", [np.asarray, sparse.csc_array, lambda mask: [np.flatnonzero(row) for row in mask]]
)
def test_exclusions_equal_removing_those_items(truth_form, seen_form, ties):
    grades, scores, seen = matrices()
    grades[3] = 0
    scores[seen] = np.nan
    found = rg.evaluate_scores(
        truth_form(grades), scores, METRICS, exclude=seen_form(seen), ties=ties
    )
    dense = truth_form is np.asarray
    rows = list(zip(grades, scores, seen, strict=True))
    truth = [{i: g for i, g in enumerate(row) if not s[i] and (g or dense)} for row, _, s in rows]
    run = [{i: score for i, score in enumerate(row) if not s[i]} for _, row, s in rows]
    assert found.per_query.equals(rg.evaluate(truth, run, METRICS, ties=ties).per_query)
    assert (found.per_query["ndcg"][3] is None) is not dense
    assert "excluded_relevant" in [finding.code for finding in found.findings]


def test_sparse_input_is_neither_made_dense_nor_changed(monkeypatch):
    truth = sparse.csr_matrix(([1.0, 1.0, 3.0], [2, 2, 0], [0, 3]), shape=(1, 4))
    for name in ("toarray", "todense"):
        monkeypatch.setattr(sparse.csr_matrix, name, None)
    assert rg.evaluate_scores(truth, [[0.1, 0.2, 0.9, 0.3]], "cg@1")["cg@1"] == 2
    assert truth.indices.tolist() == [2, 2, 0]


def test_threads_change_nothing():
    grades, scores, _ = matrices(shape=(3000, 400))
    one, many = (rg.evaluate_scores(grades, scores, "ndcg@10", n_jobs=n) for n in (1, 3))
    assert one.per_query.equals(many.per_query)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"y_score": [[1, 2], [3, np.nan]]}, r"y_score\[1, 1\] is NaN"),
        ({"y_score": [[1, 2], [3, np.nan]], "exclude": [[0], [0]]}, r"y_score\[1, 1\] is NaN"),
        ({"y_true": [[1, np.nan], [0, 1]]}, r"y_true\[0, 1\] is NaN"),
        ({"y_true": [[1, 0]]}, "shape"),
        ({"y_true": [[1, 0], [1]]}, "group="),
        ({"y_true": [], "y_score": []}, "non-empty"),
        ({"y_true": [1, 0, 1], "y_score": [1, 2, 3], "group": [2, 2]}, "add up to 4"),
        ({"exclude": [[0], [2]]}, r"exclude\[1\]"),
        ({"order": "rank"}, "does not apply"),
        ({"max_grade": 0.5}, "above max_grade"),
        ({"exclude": [[0]]}, "1 lists for 2"),
    ],
)
def test_bad_arrays(arguments, words):
    with pytest.raises(rg.InputError, match=words):
        rg.evaluate_scores(**{"y_true": [[1, 0], [0, 1]], "y_score": [[1, 2], [3, 4]]} | arguments)

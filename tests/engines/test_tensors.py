"""Tensors against the same numbers in NumPy, through the host code and the device code."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import rankgauge as rg
from rankgauge.engines import tensors
from rankgauge.engines.gpu import host

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # Its threads spin, which crawls on a busy machine.
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

SHALLOW = ["ndcg@3", "dcg@5", "precision@3", "recall@5", "map@5", "mrr@5", "err@5", "rbp@4"]
METRICS = [SHALLOW, ["judged@4", "f1@2", "idcg@30"], ["r_precision"], ["ndcg", "bpref", "map"]]
OPTIONS = [
    {},
    *({"ties": rule} for rule in ("input", "id", "id_ascending", "best", "worst")),
    *({"convention": name} for name in ("trec_eval", "sklearn", "catboost", "rectools")),
    {"gain": {-1: 1, 0: 0.5, 1: 3, 2: 0, 3: 1}},
    {"gain": "exponential", "min_grade": 0},
    {"gain": "binary", "min_grade": 1.5, "sparse": "shrink", "no_relevant": "skip"},
    {"order": "random", "ideal": "length"},
    {"max_rank": 4, "ties": "id"},
    {"max_rank": 4, "ties": "input", "ideal": "retrieved"},
]


@pytest.fixture(params=["host", "device code", "cuda"])
def place(request, monkeypatch):
    """Turns an array into a tensor that takes one of the ways through."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    if request.param == "device code":
        monkeypatch.setattr(tensors, "on_device", lambda tensor: True)
    return lambda array: torch.as_tensor(array).to("cuda" if request.param == "cuda" else "cpu")


def assert_same(result, expected):
    assert result.findings == expected.findings
    np.testing.assert_allclose(result.per_query, expected.per_query, rtol=0, atol=1e-9)


def awkward(rng, rows, width):
    """Rows with no ties, short ties, long ties, one tie, and scores of minus infinity."""
    truth = rng.integers(-1, 4, (rows, width)) * (rng.random((rows, width)) < rng.random((rows, 1)))
    levels = rng.choice([1, 2, 5, 20, 250], (rows, 1))
    scores = np.floor(rng.random((rows, width)) * levels)
    scores[rng.random((rows, width)) < rng.choice([0, 0, 0.95], (rows, 1))] = -np.inf
    truth[0] = 0
    return truth, scores, rng.random((rows, width)) < rng.choice([0, 0.2, 0.9, 1], (rows, 1))


@pytest.mark.parametrize("seed", range(len(OPTIONS)))
def test_every_form_and_option_matches_numpy(place, seed):
    rng, options = np.random.default_rng(seed), OPTIONS[seed]
    truth, scores, seen = awkward(rng, 24, 45)
    group = np.diff([0, 0, *np.sort(rng.integers(0, truth.size, 20)), truth.size])
    forms = [
        ((truth, scores), (place(truth), place(scores))),
        ((truth, scores, None, seen), (place(truth * 1.0), place(scores), None, place(seen))),
        ((sparse.csr_array(truth), scores), (place(truth).to_sparse(), place(scores))),
        (
            (sparse.csr_array(truth), scores, None, seen),
            (place(truth).to_sparse_csr(), place(scores), None, place(seen).to_sparse()),
        ),
        (
            (truth.ravel(), scores.ravel(), group, seen.ravel()),
            (truth.ravel(), place(scores).view(-1, 1), place(group), place(seen.ravel())),
        ),
    ]
    for metrics in METRICS:
        for form in forms:
            expected, result = (
                rg.evaluate_scores(*given[:2], metrics, *given[2:], **options) for given in form
            )
            assert_same(result, expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32", "bool"])
def test_long_rows_of_any_type_with_gradients(place, dtype):
    rng = np.random.default_rng(1)
    truth = rng.random((6, 5000)) < np.array([[0.001], [0.5]] * 3)
    scores = place(rng.normal(0, 3, truth.shape) + 8 * truth).to(getattr(torch, dtype))
    scores[0, -1] = 100
    scores.requires_grad_(scores.is_floating_point())
    before, seen = scores.detach().clone(), [[1, 2], [], [4999], [], [7], []]
    expected = rg.evaluate_scores(truth, before.double().cpu().numpy(), SHALLOW, exclude=seen)
    seen = [place(np.array(columns, int)) for columns in seen]
    assert_same(rg.evaluate_scores(place(truth), scores, SHALLOW, exclude=seen), expected)
    assert torch.equal(scores, before)


@pytest.mark.parametrize("scanned", [500, 10**6])
def test_small_steps_and_transposed_tensors_change_nothing(place, monkeypatch, scanned):
    from rankgauge.engines.gpu import reduction

    monkeypatch.setattr(reduction, "SCANNED", scanned)
    monkeypatch.setattr(reduction, "SORTED", 150)
    truth, scores, _ = awkward(np.random.default_rng(2), 30, 45)
    total = rg.Accumulator(SHALLOW, max_grade=3)
    for rows in (slice(0, 17), slice(17, 30)):
        total.update(place(truth.T.copy()).T[rows], place(scores.T.copy()).T[rows])
    assert_same(total.result(), rg.evaluate_scores(truth, scores, SHALLOW))


def test_single_precision_grades_meet_the_threshold_as_they_are_stored(place):
    truth, scores = np.float32([[0.7, 0.1, 1e-40, 0]]), np.float32([[1, 2, 3, 4]])
    for lowest, relevant in ((None, 3), (0.7, 0), (0.1, 2), (1e300, 0)):
        result = rg.evaluate_scores(place(truth), place(scores), "f1@4", min_grade=lowest)
        assert result["f1@4"] == pytest.approx(2 * relevant / (4 + relevant))


@pytest.mark.parametrize("levels", [1, 3, 10**6])
def test_only_a_small_result_leaves_the_device(monkeypatch, levels):
    rng, moved, numpy = np.random.default_rng(3), [], torch.Tensor.numpy
    truth, scores = rng.integers(0, 4, (8, 6000)), rng.integers(0, levels, (8, 6000)) / 2
    expected = rg.evaluate_scores(truth, scores, SHALLOW)
    monkeypatch.setattr(tensors, "on_device", lambda tensor: True)
    monkeypatch.setattr(torch.Tensor, "numpy", lambda t: moved.append(t.numel()) or numpy(t))
    assert_same(rg.evaluate_scores(torch.tensor(truth), torch.tensor(scores), SHALLOW), expected)
    assert 0 < sum(moved) < 8 * 100


@pytest.mark.parametrize("width", [20, 5000])
def test_bad_values_are_named(place, width):
    good, bad = np.ones((3, width), np.float32), np.ones((3, width), np.float32)
    bad[1, 17] = np.nan
    with pytest.raises(rg.InputError, match=r"y_score\[1, 17\] is NaN"):
        rg.evaluate_scores(place(good), place(bad).half())
    with pytest.raises(rg.InputError, match=r"y_true\[1, 17\] is NaN"):
        rg.evaluate_scores(place(bad), place(good))
    with pytest.raises(rg.InputError, match="They must match"):
        rg.evaluate_scores(place(good[:2]), place(good))
    assert rg.evaluate_scores(good, place(bad), exclude={1: [17]})["ndcg@10"] == pytest.approx(1)


def test_torch_is_not_imported_for_arrays():
    code = "import sys, rankgauge as rg; rg.Accumulator().update([[1]], [[1]]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "torch" not in loaded.stdout.split()


class RefusesFloat64(torch.overrides.TorchFunctionMode):
    """Stands in for Apple's MPS: nothing may move, create or convert to float64 on a device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result, kwargs = function(*args, **(kwargs or {})), kwargs or {}
        if getattr(result, "dtype", None) == torch.float64:
            moved = function is torch.Tensor.to or "device" in kwargs
            given = [value.dtype for value in args if isinstance(value, torch.Tensor)]
            if moved or (given and torch.float64 not in given):
                raise TypeError(f"{function} made a float64 tensor on the device")
        return result


@pytest.mark.parametrize("seed", range(len(OPTIONS)))
def test_no_float64_goes_to_a_device_that_lacks_it(monkeypatch, seed):
    assert not host.has_float64(torch.device("mps"))
    monkeypatch.setattr(tensors, "on_device", lambda tensor: True)
    monkeypatch.setattr(host, "has_float64", lambda device: False)
    truth, scores, seen = awkward(np.random.default_rng(seed), 12, 45)
    options, whole = OPTIONS[seed], truth.astype(np.float64)
    on_device, mask = torch.tensor(scores).float(), torch.tensor(seen.astype(np.float64))
    forms = [whole, torch.tensor(whole), sparse.csr_array(whole)]
    if "convention" not in options and not isinstance(options.get("gain"), dict):
        forms.append(whole * 1.1)  # Float32 would round these.
    for grades in forms:
        with RefusesFloat64():
            result = rg.evaluate_scores(grades, on_device, SHALLOW, exclude=mask, **options)
        expected = rg.evaluate_scores(grades, scores, SHALLOW, exclude=seen, **options)
        assert_same(result, expected)

import pickle

import numpy as np
import pytest
from scipy import sparse

import rankgauge as rg

METRICS = ["ndcg@5", "map", "err@5", "recall@3"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, (40, 12)) * (rng.random((40, 12)) < 0.2)
    truth[-1, 0] = 4  # Only the last batch sees the top of the scale.
    return truth, rng.integers(0, 6, (40, 12)) / 2, rng.random((40, 12)) < 0.1


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"ideal": "slots"}, {"convention": "lightgbm"}])
def test_batches_merged_across_workers_are_exactly_the_one_shot_result(data, kind, options):
    truth, scores, seen = kind(data[0]), *data[1:]
    workers = [rg.Accumulator(METRICS, max_grade=4, **options) for _ in range(3)]
    for at in range(0, 49, 7):  # The last batch is empty, and the last worker gets none.
        rows = slice(at, at + 7)
        workers[at // 25].update(truth[rows], scores[rows], exclude=seen[rows])
    first, *others = pickle.loads(pickle.dumps(workers))
    result = first.merge(*others).result()
    whole = rg.evaluate_scores(truth, scores, METRICS, exclude=seen, **options)
    assert result.content() == whole.content()
    assert result.findings == whole.findings
    assert result.per_query.equals(whole.per_query)


def test_groups_continue_after_a_result_and_start_again_after_a_reset():
    total = rg.Accumulator("mrr")
    total.update([0, 1, 1], [3, 2, 1], group=[2, 1])
    assert total.result()["mrr"] == (1 / 2 + 1) / 2
    total.update([0, 0, 1], [3, 2, 1], group=[3])
    assert total.result()["mrr"] == pytest.approx((1 / 2 + 1 + 1 / 3) / 3)
    assert repr(total) == "<Accumulator of mrr: 3 queries>"
    total.reset()
    with pytest.raises(rg.InputError, match="empty"):
        total.result()


def test_a_refused_batch_changes_nothing():
    total = rg.Accumulator("err", max_grade=1)
    total.update([[1, 0]], [[2, 1]])
    with pytest.raises(rg.InputError, match=r"y_score\[0, 1\] is NaN"):
        total.update([[1, 0]], [[2, np.nan]])
    with pytest.raises(rg.InputError, match="above max_grade=1"):
        total.update([[2, 0]], [[2, 1]])
    assert total.result().metrics == {"err": 0.5}


@pytest.mark.parametrize("options", [{"metrics": "err@3"}, {"ideal": "slots"}])
def test_the_whole_truths_scale_is_asked_for_by_name(options):
    with pytest.raises(rg.InputError, match="max_grade"):
        rg.Accumulator(**options)


def test_only_like_accumulators_merge():
    with pytest.raises(rg.InputError, match="differ in gain: 'linear' and 'binary'"):
        rg.Accumulator().merge(rg.Accumulator(gain="binary"))
    with pytest.raises(rg.InputError, match="not a list"):
        rg.Accumulator().merge([rg.Accumulator()])

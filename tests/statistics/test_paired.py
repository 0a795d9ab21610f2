import itertools
import math
import tracemalloc

import numpy as np
import pytest
from scipy import stats

from rankgauge.statistics import resampling
from rankgauge.statistics.means import estimate
from rankgauge.statistics.multiple import holm
from rankgauge.statistics.paired import paired_test

TESTS = ["t", "randomisation", "bootstrap", "wilcoxon"]


def outcome(test, values, weights=None, **how):
    values = np.asarray(values, float)
    return paired_test(test, estimate(values, weights), values, weights, **how)


def changes(rng, count, shift=0.0):
    """Two queries in five change, as between two builds of a ranker."""
    return rng.normal(0, 0.15, count) * (rng.random(count) < 0.4) + shift


@pytest.mark.parametrize("count", [2, 5, 40, 3000])
def test_t_matches_scipy(count):
    values = np.random.default_rng(count).normal(0.02, 0.1, count)
    ours, theirs = outcome("t", values), stats.ttest_1samp(values, 0)
    assert ours.p_value == pytest.approx(theirs.pvalue, rel=1e-9)
    assert ours.interval == pytest.approx(tuple(theirs.confidence_interval()), rel=1e-8)
    lower = stats.ttest_1samp(values, 0, alternative="greater").confidence_interval().low
    upper = stats.ttest_1samp(values, 0, alternative="less").confidence_interval().high
    assert ours.bounds == pytest.approx((lower, upper), rel=1e-8)


def test_few_values_are_flipped_exhaustively():
    values, weights = (
        np.array([0.1, 0.2, -0.3, 0, 0.1, 0.4, 0.2]),
        np.array([1.0, 2, 1, 5, 3, 1, 1]),
    )
    terms = np.rint(values * weights * 10)
    sums = [abs(terms @ signs) for signs in itertools.product([1, -1], repeat=7)]
    expected = np.mean(np.array(sums) >= abs(terms.sum()))
    assert outcome("randomisation", values, weights).p_value == expected


@pytest.mark.parametrize("count", [17, 2100])
def test_random_flips_match_the_exact_sign_test(count):
    wins = count // 2 + int(count**0.5)
    values = np.where(np.arange(count) < wins, 0.1, -0.1)
    p_value = outcome("randomisation", values, draws=99_999).p_value
    assert p_value == pytest.approx(stats.binomtest(wins, count).pvalue, abs=0.004)


def test_bootstrap_agrees_with_scipy_percentiles_on_symmetric_data():
    rng = np.random.default_rng(1)
    values, weights = rng.normal(0.01, 0.1, 400), rng.uniform(1, 4, 400)

    def mean(x, w, axis):
        return np.average(x, axis, w)

    theirs = stats.bootstrap(
        (values, weights), mean, paired=True, method="percentile", random_state=1
    )
    ours = outcome("bootstrap", values, weights)
    assert ours.interval == pytest.approx(tuple(theirs.confidence_interval), abs=0.001)


def test_bootstrap_matches_every_sample_of_five_values():
    values = np.array([0.31, -0.12, 0.05, 0.44, 0.2])
    samples = np.array([*itertools.product(values - values.mean(), repeat=5)])
    with np.errstate(divide="ignore"):
        distances = np.abs(samples.mean(1)) / (samples.std(1, ddof=1) / 5**0.5)
    exact = np.mean(distances >= stats.ttest_1samp(values, 0).statistic)
    assert outcome("bootstrap", values, draws=99_999).p_value == pytest.approx(exact, abs=0.004)


@pytest.mark.parametrize("test", ["randomisation", "bootstrap"])
def test_only_the_seed_changes_a_draw(test):
    values = changes(np.random.default_rng(2), 300)
    first = outcome(test, values, seed=1).p_value
    assert first == outcome(test, values[::-1], seed=1, n_jobs=1).p_value
    assert first != outcome(test, values, seed=2).p_value


@pytest.mark.parametrize("test", ["randomisation", "bootstrap"])
def test_memory_is_not_values_times_draws(test, monkeypatch):
    # in_threads reserves a large block that it never touches, which tracemalloc would count.
    monkeypatch.setattr(resampling, "in_threads", lambda work, jobs, _: [*map(work, jobs)])
    values = np.random.default_rng(3).normal(size=20_000)
    outcome(test, values[:20])
    tracemalloc.start()
    outcome(test, values, draws=2000, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 2000 / 4


@pytest.mark.parametrize(
    ("test", "weighted"), [*itertools.product(TESTS[:3], [False, True]), ("wilcoxon", False)]
)
def test_equal_systems_are_called_different_one_time_in_twenty(test, weighted):
    rng = np.random.default_rng(4)
    weights = rng.lognormal(0, 0.7, 80) if weighted else None
    p_values = [
        outcome(test, changes(rng, 80), weights, draws=499, seed=run).p_value for run in range(1000)
    ]
    least = 0.02 if test == "bootstrap" else 0.03  # It errs on the safe side when few move.
    assert least <= np.mean(np.array(p_values) < 0.05) <= 0.07


def test_the_detectable_effect_is_found_four_times_in_five():
    rng = np.random.default_rng(5)
    effect = np.mean([outcome("t", changes(rng, 200)).detectable for _ in range(200)])
    found = [outcome("t", changes(rng, 200, effect)).p_value < 0.05 for _ in range(1500)]
    assert effect == pytest.approx(0.019, abs=0.001)
    assert np.mean(found) == pytest.approx(0.8, abs=0.03)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("test", TESTS)
def test_degenerate_differences(test):
    same, single = outcome(test, [0, 0, 0]), outcome(test, [0.2])
    assert (same.p_value, same.interval) == (1, (0, 0))
    assert all(map(math.isnan, [single.p_value, *single.interval, single.detectable]))
    steady = outcome(test, [0.3 - 0.2, 0.1, 0.8 - 0.7])
    assert steady.p_value == 2 / 2**3
    assert steady.interval == pytest.approx((0.1, 0.1))
    assert outcome(test, [0.1, -0.1, 0]).p_value == pytest.approx(1)


def test_wilcoxon_knows_when_it_points_against_the_mean():
    assert outcome("wilcoxon", [0.01] * 60 + [-0.9] * 5).contrary
    assert not outcome("wilcoxon", [0.1] * 60 + [-0.9] * 5).contrary


def test_holm_by_hand():
    adjusted = holm([0.04, math.nan, 0.01, 0.03, 0.6])
    assert adjusted == pytest.approx([0.09, math.nan, 0.04, 0.09, 0.6], nan_ok=True)
    assert holm([0.7, 0.8]) == [1, 1]
    assert holm([]) == []


@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_bootstrap_agrees_with_the_t_test(weighted):
    """Its picks are split among spans of sorted values, which must not narrow their spread."""
    random = np.random.default_rng(0)
    values, weights = random.normal(size=20_000), random.random(20_000) if weighted else None
    values += 0.012 - np.average(values, weights=weights)
    expected = outcome("t", values, weights).p_value
    assert 0.05 < expected < 0.2
    found = outcome("bootstrap", values, weights, draws=2000).p_value
    assert found == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize("count", [11, 40, 300])
@pytest.mark.parametrize("test", ["wilcoxon", "randomisation"])
def test_rounding_does_not_split_equal_differences(test, count, offset):
    old, new = np.random.default_rng(count).integers(0, 11, (2, count))

    def p_value(values):
        return paired_test(test, estimate(values, None), values).p_value

    tenths = (offset + new / 10) - (offset + old / 10)
    assert p_value(tenths) == pytest.approx(p_value(1.0 * (new - old)))
    if test == "wilcoxon":
        assert p_value(tenths) == pytest.approx(stats.wilcoxon(new - old).pvalue)


def test_equal_gains_on_large_values_have_no_spread():
    values = np.array([(1e5 * n + 0.1) - 1e5 * n for n in (1, 2, 3)])
    assert paired_test("t", estimate(values, None), values).p_value == 0.25

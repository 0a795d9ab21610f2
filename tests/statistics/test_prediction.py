"""The prediction-powered mean, against a refit by brute force and against known truths."""

import numpy as np
import pytest
from scipy import stats

from rankgauge.statistics.prediction import corrected, stands_out


def on_sample(people, model, judged, weights=None, **options):
    sampled = np.arange(len(model)) < judged
    return corrected(np.where(sampled, people, np.nan), model, sampled, weights, **options)


def test_it_is_the_regression_estimate_with_its_jackknife():
    random = np.random.default_rng(1)
    x = random.normal(size=400)
    y = 0.7 * x + random.normal(size=400) - 2

    def fit(rows):
        """Least squares, with one more row that is a standard deviation out and shows no slope."""
        design = np.vstack([np.column_stack([rows * 0 + 1, x[rows] - x.mean()]), [0, x.std()]])
        return np.linalg.lstsq(design, np.append(y[rows], 0), rcond=None)[0]

    rows = np.arange(30)
    mean, slope = fit(rows)
    jackknife = 29 * np.var([fit(np.delete(rows, row))[0] for row in rows])
    population = np.var((y - slope * x)[rows], ddof=2) + slope**2 * x.var(ddof=1)
    error = np.sqrt((1 - 30 / 400) * jackknife + population / 400)
    found = on_sample(y, x, 30)
    assert found.interval == pytest.approx(stats.t.interval(0.95, 28, mean, error))
    assert found.bias.mean == pytest.approx(x.mean() - mean)
    assert found.worth == pytest.approx(y[rows].var(ddof=1) / error**2 - 30)


def lenient(random, size):
    x = random.beta(4, 2, size)
    return 0.8 * x + random.normal(0, 0.1, size), x, 0.8 * 2 / 3


def yes_or_no(random, size):
    x = (random.random(size) < 0.7) * 1.0
    return x * (random.random(size) < 0.8), x, 0.56


def rarely_far_off(random, size):
    x = random.beta(4, 2, size)
    return x * (random.random(size) < 0.85), x, 0.85 * 2 / 3


def mostly_zero(random, size):
    moved = random.random(size) < 0.1
    return moved * random.normal(-0.2, 0.2, size), moved * random.normal(0.2, 0.2, size), -0.02


def constant(random, size):
    return (random.random(size) < 0.9) * 1.0, np.ones(size), 0.9


def skipping(random, size):
    """People skip more queries than the model does, and those that it scores lowest."""
    x = random.random(size)
    y = np.where(x < 0.3, np.nan, x + random.normal(0, 0.1, size))
    return y, np.where(x < 0.1, np.nan, x), 0.65


@pytest.mark.parametrize("judged", [10, 25])
@pytest.mark.parametrize(
    "world", [lenient, yes_or_no, rarely_far_off, mostly_zero, constant, skipping]
)
def test_the_interval_holds_for_the_population_and_for_these_queries(world, judged):
    random, missed = np.random.default_rng(0), []
    for _ in range(300):
        y, x, truth = world(random, 200)
        low, high = on_sample(y, x, judged).interval
        missed.append([value < low or value > high for value in (truth, np.nanmean(y))])
    assert (np.mean(missed, axis=0) <= 0.07).all()


def test_a_good_model_narrows_the_interval_and_a_useless_one_costs_little():
    random, widths = np.random.default_rng(0), []
    for _ in range(100):
        y, x, _ = lenient(random, 300)
        good, useless = on_sample(y, x, 20), on_sample(y, random.random(300), 20)
        widths.append([np.ptp(each.interval) for each in (good.people, good, useless)])
    alone, good, useless = np.mean(widths, axis=0)
    assert good < 0.75 * alone < useless < 1.08 * alone


def test_zeros_are_believed_only_of_a_trusted_model():
    zeros = np.zeros(100)
    assert on_sample(zeros, zeros, 10, trusted=True).error == 0
    assert on_sample(zeros, zeros, 10).error > 0.1


def test_weights_count_as_repeats_of_a_row_and_can_leave_too_few():
    x = np.random.default_rng(0).random(200)
    weights = np.arange(200) % 3 + 1.0
    found = on_sample(x - 0.1, x, 150, weights)
    assert found.mean == pytest.approx(np.average(x, weights=weights) - 0.1, abs=1e-3)
    weights[-1] = 1000
    assert on_sample(x, x, 20, weights).too_few


def test_the_interval_holds_where_a_few_heavy_queries_are_the_hardest():
    random, held = np.random.default_rng(0), []
    for _ in range(600):
        ease, blur, error = random.normal(size=(3, 1000))
        # Under weights of exp(-0.7 ease), ease has the mean -0.7.
        found = on_sample(ease, ease + error, 50, np.exp(0.7 * (blur - ease)))
        held += [found.interval[0] < -0.7 < found.interval[1]] * (not found.too_few)
    assert len(held) > 550 and np.mean(held) >= 0.93


def test_random_samples_rarely_stand_out():
    random, sampled = np.random.default_rng(0), np.arange(200) < 10
    draws = [random.lognormal(0, 2, 200) for _ in range(300)]
    assert sum(stands_out(values, sampled, 0.01) for values in draws) <= 3
    assert stands_out(np.arange(200.0), sampled, 0.001)

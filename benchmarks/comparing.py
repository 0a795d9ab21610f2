"""The randomisation test beside ranx's, and what segments and weights add to an evaluation."""

import sys

import numpy as np
import polars as pl
from harness import Row, benchmark, best_time, race

import rankgauge as rg


@benchmark
def randomisation(scale):
    from rankgauge.statistics.means import estimate
    from rankgauge.statistics.paired import paired_test

    try:
        from ranx.statistical_tests import fisher_randomization_test
    except ImportError:
        print("randomisation: skipped; it needs 'pip install ranx'.", file=sys.stderr)
        return
    rng, count, draws = np.random.default_rng(0), int(7000 * scale), 10_000
    old = rng.random(count)
    new = old + rng.normal(0.001, 0.1, count)
    yield race(
        f"Randomisation test, {count:,} queries x {draws:,} draws",
        "ranx",
        lambda: paired_test("randomisation", estimate(new - old), new - old, draws=draws).p_value,
        lambda: fisher_randomization_test(old, new, draws)[0],
        20,
        tolerance=0.025,  # Both p-values are random, with a standard error of up to 0.005.
        repeats=3,
    )


@benchmark
def segments(scale):
    rng, count = np.random.default_rng(0), int(200_000 * scale)
    users = np.arange(count)
    run = {"query": users.repeat(100), "item": np.tile(np.arange(100), count)}
    run = pl.DataFrame(run | {"score": rng.random(100 * count)})
    items = np.tile(np.arange(10) * 12, count) + rng.integers(12, size=10 * count)
    grades = rng.integers(1, 4, 10 * count)
    truth = pl.DataFrame({"query": users.repeat(10), "item": items, "grade": grades})
    devices = rng.choice(["mobile", "tablet", "desktop"], count)
    queries = pl.DataFrame({"query": users, "device": devices, "weight": rng.lognormal(size=count)})
    plain, plain_time = best_time(lambda: rg.evaluate(truth, run))
    split, split_time = best_time(lambda: rg.evaluate(truth, run, queries=queries, by="device"))
    expected = np.average(plain.per_query["ndcg@10"], weights=queries["weight"])
    np.testing.assert_allclose(split["ndcg@10"], expected)
    work = f"Segments and weights, {count:,} users x 100 rows"
    yield Row(work, "our own time without them", split_time, plain_time, 1 / 1.5)

"""Tuning fusion weights against ranx, and how often tune's verdict and interval mislead.

If ranx is not installed beside rankgauge, name another environment's Python in RANX_PYTHON.
``python benchmarks/fusion.py simulate [WORLD]...`` prints the table of false gains and coverage.
"""

import json
import os
import sys

import numpy as np
from harness import Row, benchmark, process
from recommending import timed


def hybrid_data(scale):
    """Two synthetic runs, as dicts. Each ranks 100 of a query's 150 items; 20 are judged."""
    rng, count = np.random.default_rng(0), int(5000 * scale)
    grades = np.pad(rng.integers(1, 4, (count, 20)), ((0, 0), (0, 130)))
    ids = (rng.integers(10**6, size=(count, 1)) + 997 * np.arange(150)).tolist()

    def dicts(values, depth):
        best = (-values).argsort(kind="stable")[:, :depth]
        rows = zip(best.tolist(), np.take_along_axis(values, best, 1).tolist(), strict=True)
        return {
            f"q{q}": {f"d{ids[q][at]}": value for at, value in zip(*row, strict=True)}
            for q, row in enumerate(rows)
        }

    runs = [
        dicts(signal * grades + rng.standard_normal(grades.shape), 100) for signal in (0.4, 0.6)
    ]
    return dicts(grades, 20), runs


@benchmark
def tuning(scale):
    import rankgauge as rg

    truth, runs = hybrid_data(scale)
    python = os.environ.get("RANX_PYTHON", sys.executable)
    theirs = json.loads(process(python, __file__, "ranx", scale).out.splitlines()[-1])
    value, wall, cpu = timed(lambda: rg.tune(truth, runs).in_sample, 4)
    np.testing.assert_allclose(value, theirs[0], rtol=0, atol=1e-9)
    work = f"Tuning fusion weights, {len(truth):,} queries x 100 x 2 runs"
    note = f"(CPU {theirs[2]:.1f} s and {cpu:.2f} s)"
    yield Row(work, "ranx `optimize_fusion`, warm", wall, theirs[1], 10, note)


def ranx(scale):
    """Its best mean, and its times. Building its Qrels and Runs from the dicts is not timed."""
    from ranx import Qrels, Run, optimize_fusion

    truth, runs = hybrid_data(float(scale))
    truth, runs = Qrels(truth), [Run(run, name=str(at)) for at, run in enumerate(runs)]
    how = {"norm": "min-max", "method": "wsum", "metric": "ndcg@10", "show_progress": False}

    def best():
        _, report = optimize_fusion(truth, runs, return_optimization_report=True, **how)
        return max(report.results)

    return json.dumps(timed(best, 2))  # The first call compiles.


# Each world gives its runs' scores from the grades. Only in the last two is there a gain to be had.
def noise(rng, grades, count):
    return rng.standard_normal((count, *grades.shape))


def equals(rng, grades, count):
    """All the runs agree on which five items lead, and order those at random."""
    seen = grades + rng.standard_normal(grades.shape)
    leading = seen >= np.sort(seen)[:, -5, None]
    return 10 * leading + rng.random((count, *grades.shape))


def one_good(rng, grades, count):
    scores = noise(rng, grades, count)
    scores[0] += grades
    return scores


def nearly_equal(rng, grades, count):
    """The runs share most of their noise, so fusing them gains very little."""
    return grades + 1.5 * noise(rng, grades, 1) + 0.6 * noise(rng, grades, count)


def complementary(rng, grades, count):
    return 0.3 * grades + noise(rng, grades, count)


CASES = [  # world, runs, queries, repeats
    (noise, 2, 50, 300),
    (noise, 3, 50, 300),
    (equals, 2, 200, 300),
    (one_good, 2, 50, 150),
    (nearly_equal, 2, 43, 300),
    (complementary, 2, 200, 150),
]


def sample(rng, world, runs, queries):
    grades = rng.choice(4, (queries, 20), p=[0.7, 0.15, 0.1, 0.05])
    return grades, world(rng, grades, runs)


def true_gain(result, grades, scores):
    """The gain of the best weights over the baseline on fresh queries, worked out by hand."""
    scaled = (scores - scores.min(2, keepdims=True)) / np.ptp(scores, axis=2, keepdims=True)
    discounts = 1 / np.log2(np.arange(2, 12))
    ideal = (np.sort(grades)[:, :-11:-1] @ discounts).clip(min=1e-9)

    def ndcg(scores):
        return np.mean(
            np.take_along_axis(grades, (-scores).argsort()[:, :10], 1) @ discounts / ideal
        )

    fused = np.tensordot([*result.best.values()], scaled, 1)
    return ndcg(fused) - ndcg(scores[int(result.baseline)])


def simulate(*worlds):
    import polars as pl

    import rankgauge as rg

    def table(name, values):
        query, item = np.indices(values.shape).reshape(2, -1)
        return pl.DataFrame({"query": query, "item": item, name: values.ravel()})

    print(
        "| World | Runs | Queries | Repeats | Claims a gain | Covers | Unwidened: claims | covers |"
    )
    for world, runs, queries, repeats in (
        c for c in CASES if not worlds or c[0].__name__ in worlds
    ):
        rng, found = np.random.default_rng(0), []
        fresh = sample(rng, world, runs, 20_000)
        for _ in range(repeats):
            grades, scores = sample(rng, world, runs, queries)
            named = {str(at): table("score", own) for at, own in enumerate(scores)}
            result = rg.tune(table("grade", grades), named)
            gain = 0 if world in (noise, equals) else true_gain(result, *fresh)
            miss, reach = abs(result.difference - gain), result.interval[1] - result.difference
            plain = reach / result.method["widening"]
            claims = result.verdict == "better", result.difference > plain
            found.append([claims[0], miss <= reach + 1e-12, claims[1], miss <= plain + 1e-12])
        shares = " | ".join(f"{share:.1%}" for share in np.mean(found, 0))
        print(f"| {world.__name__} | {runs} | {queries} | {repeats} | {shares} |", flush=True)


if __name__ == "__main__":
    print({"ranx": ranx, "simulate": simulate}[sys.argv[1]](*sys.argv[2:]) or "")

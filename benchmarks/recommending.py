"""Factors against implicit, and list diversity against RecTools, on synthetic users.

Each rival runs in a process of its own. If it is not installed beside rankgauge, name another
environment's Python in IMPLICIT_PYTHON or RECTOOLS_PYTHON.
"""

import json
import os
import sys
import time

import numpy as np
from harness import Row, benchmark, process
from scipy import sparse


def timed(call, repeats):
    """The value of ``call``, its best time, and the processor time of that call."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        value = call()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return float(value), *min(times)


def against(work, rival, ours, scale, target):
    name = rival.lower()
    python = os.environ.get(f"{name.upper()}_PYTHON", sys.executable)
    theirs = json.loads(process(python, __file__, name, scale).out.splitlines()[-1])
    value, wall, cpu = timed(ours, 4)
    np.testing.assert_allclose(value, theirs[0], rtol=0, atol=1e-6, err_msg=work)
    return Row(work, rival, wall, theirs[1], target, f"(CPU {theirs[2]:.1f} s and {cpu:.2f} s)")


def factor_data(scale):
    """Each user's ten held-out items and forty seen ones; some of both score high."""
    rng, count, width = np.random.default_rng(0), int(20_000 * scale), 50_000
    users, items = (rng.standard_normal((n, 64), np.float32) for n in (count, width))
    columns = (rng.integers(width, size=(count, 1)) + 997 * np.arange(50)) % width
    users += 2 * items[columns[:, [0, 1, 10, 11]]].sum(1)

    def matrix(columns):
        starts = np.arange(count + 1) * columns.shape[1]
        cells = np.ones(columns.size, np.float32), np.sort(columns).ravel(), starts
        return sparse.csr_matrix(cells, (count, width))

    return users, items, matrix(columns[:, :10]), matrix(columns[:, 10:])


def list_data(scale):
    """Ten items for each user, of 20,000 with unit vectors in 32 dimensions."""
    rng, count = np.random.default_rng(0), int(200_000 * scale)
    vectors = rng.standard_normal((20_000, 32))
    items = (
        rng.integers(20_000, size=(count, 1)) + rng.integers(1, 999, (count, 10)).cumsum(1)
    ) % 20_000
    columns = {
        "user_id": np.arange(count).repeat(10),
        "item_id": items.ravel(),
        "rank": np.tile(np.arange(1, 11), count),
    }
    return columns, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@benchmark
def factors(scale):
    import rankgauge as rg

    users, items, test, train = factor_data(scale)

    def ours():
        return rg.evaluate(test, rg.Factors(users, items), exclude=train)["ndcg@10"]

    yield against(f"Factors, {len(users):,} x 50,000 x 64", "implicit", ours, scale, 2)


@benchmark
def list_diversity(scale):
    import polars as pl

    import rankgauge as rg

    columns, vectors = list_data(scale)
    run, name = pl.DataFrame(columns), "list_diversity@10"

    def ours():
        return rg.evaluate(None, run, name, vectors=vectors)[name]

    yield against(f"`{name}`, {len(run) // 10:,} users", "RecTools", ours, scale, 20)


def implicit(scale):
    from implicit.cpu.als import AlternatingLeastSquares
    from implicit.evaluation import ranking_metrics_at_k
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit advises
    model = AlternatingLeastSquares(factors=64)
    model.user_factors, model.item_factors, test, train = factor_data(scale)
    options = {"K": 10, "show_progress": False, "num_threads": 0}
    return timed(lambda: ranking_metrics_at_k(model, train, test, **options)["ndcg"], 3)


def rectools(scale):
    import pandas as pd
    from rectools.metrics import IntraListDiversity, PairwiseDistanceCalculator

    columns, vectors = list_data(scale)

    class Cosine(PairwiseDistanceCalculator):  # RecTools has only Hamming distance built in.
        def _get_distances_for_item_pairs(self, left, right):
            return 1 - np.einsum("ij,ij->i", vectors[np.asarray(left)], vectors[np.asarray(right)])

    run = pd.DataFrame(columns)
    return timed(lambda: IntraListDiversity(10, Cosine()).calc(run), 1)


if __name__ == "__main__":
    print(json.dumps({"implicit": implicit, "rectools": rectools}[sys.argv[1]](float(sys.argv[2]))))

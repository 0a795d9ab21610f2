"""The position-based click model on synthetic logs with known examination curves."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from harness import Row, benchmark, best_time

import rankgauge as rg

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from click_worlds import CURVES, World, error

PYCLICK = 9 / 5000  # its stated seconds per search, for 50 iterations


def logs(searches):
    """Each curve on the plain log, and then other shapes of log."""
    for seed, (name, curve) in enumerate(CURVES.items()):
        yield f"curve {name}", curve, World(seed=seed).log(searches, curve)
    curve = CURVES["1/sqrt(rank)"]
    log = World().log(searches, curve)
    yield "text ids", curve, log.with_columns(pl.col("request", "query", "item").cast(pl.String))
    yield "shuffled rows", curve, log[np.random.default_rng(0).permutation(len(log))]
    yield "200,000 queries", curve, World(200_000).log(searches, curve)


@benchmark
def click_model(scale):
    """The whole call: checks, counting, EM to convergence, intervals and held-out likelihood."""
    searches = int(1_000_000 * scale)
    for name, curve, log in logs(searches):
        result, seconds = best_time(lambda log=log: rg.position_bias(log), repeats=2)
        mean_error = error(result.propensity, curve)
        assert mean_error < 0.02 / min(scale, 1) ** 0.5, name
        work = f"Position-based click model, {searches:,} searches, {name}"
        note = f"(mean error {mean_error:.1%})"
        yield Row(work, "PyClick, at its stated rate", seconds, PYCLICK * searches, 1000, note)


@benchmark
def debiasing(scale):
    """What correcting for position costs and gains, beside plain Polars click rates."""
    searches, world = int(1_000_000 * scale), World()
    for name, curve in CURVES.items():
        log = world.log(searches, curve)
        judged, ours = best_time(lambda log=log: rg.judge(log).table, repeats=1)
        raw, theirs = best_time(
            lambda log=log: log.group_by("query", "item").agg(grade=pl.mean("click")), repeats=1
        )
        debiased, plain = (
            np.corrcoef(found["grade"], world.liked[found["query"], found["item"]])[0, 1]
            for found in (judged, raw)
        )
        assert debiased > plain, name
        note = f"(correlation with the truth {debiased:.3f}, against {plain:.3f})"
        work = f"judge, {searches:,} searches, curve {name}"
        yield Row(work, "Polars click rate, uncorrected", ours, theirs, None, note)

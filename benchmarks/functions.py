"""Every other public function on small input, at the benchmarks' size, and at ten times that."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from clicks import CURVES, World
from harness import Row, benchmark, best_time, seconds
from online import synthetic_log
from rivals import frames

import rankgauge as rg

CURVE = CURVES["1/sqrt(rank)"]
SLOW = ("compare, bootstrap", "reconcile", "tune", "label, a function")


def on_runs(size, folder):
    truth, old = frames(int(200_000 * size))
    runs = {"old": old, "new": old.with_columns(pl.col("score") + pl.col("item") % 7 / 50)}
    yield "compare", lambda: rg.compare(truth, runs)
    for test in ("randomisation", "bootstrap", "wilcoxon"):
        yield f"compare, {test}", lambda: rg.compare(truth, runs, test=test)
    yield "explain, one query of a run", lambda: rg.explain(truth, old, 10, query=7)
    yield "reconcile", lambda: rg.reconcile(truth, old)
    result = rg.compare(truth, runs)
    yield "write_report", lambda: rg.write_report(result, folder / "report.html")


def on_loop(size, _):
    """The steps that hold whole runs in memory get a tenth of the rows."""
    truth, old = frames(max(20, int(20_000 * size)))
    runs = {"old": old, "new": old.with_columns(pl.col("score") + pl.col("item") % 7 / 50)}
    model = truth.with_columns(grade=(pl.col("grade") + pl.col("item") % 2).clip(0, 3))
    people = truth.filter(pl.col("query") % 2 == 0)
    pairs = truth.select("query", "item").with_columns(
        query_text=pl.format("need {}", "query"), item_text=pl.format("thing {}", "item")
    )
    yield "diff", lambda: rg.diff(*runs.values())
    yield "fuse", lambda: rg.fuse(runs)
    yield "tune", lambda: rg.tune(truth, runs)
    yield "pool", lambda: rg.pool(truth, runs)
    yield "label, a function", lambda: rg.label(pairs, model=lambda query, item: len(item) % 4)
    yield "agreement", lambda: rg.agreement([truth, model])
    yield "compare, model_truth", lambda: rg.compare(people, runs, model_truth=model)


def on_gzip(size, folder):
    paths = [folder / "truth.csv.gz", folder / "run.csv.gz"]
    for table, path in zip(frames(int(70_000 * size)), paths, strict=True):
        with gzip.open(path, "wb", compresslevel=1) as file:
            for at, part in enumerate(table.iter_slices(10**6)):
                file.write(part.write_csv(include_header=not at, float_precision=6).encode())
    yield "evaluate, gzip CSV", lambda: rg.evaluate(*paths)


def on_batches(size, _):
    draw = np.random.default_rng(0)
    grades, scores = (draw.random((100, 1000)) < 0.01) * 1.0, draw.random((100, 1000))

    def accumulate():
        accumulator = rg.Accumulator()
        for _ in range(max(1, int(200 * size))):
            accumulator.update(grades, scores)
        return accumulator.result()

    yield "Accumulator", accumulate


def on_clicks(size, _):
    world = World(max(10, int(20_000 * size)))
    log, run = world.log(int(10**6 * size), CURVE), world.run(world.ranker())
    yield "position_bias", lambda: rg.position_bias(log)
    yield "judge", lambda: rg.judge(log)
    yield "ips_dcg", lambda: rg.ips_dcg(log, run)


def on_tests(size, _):
    log = synthetic_log(int(10**6 * size))
    yield "abtest", lambda: rg.abtest(log)
    log = log.with_columns(device=pl.col("request") % 3, revenue=pl.col("click") * pl.col("item"))
    more = {"by": "device", "business": "revenue", "replays": 200}
    yield "abtest, segments, revenue and replays", lambda: rg.abtest(log, **more)


@benchmark
def functions(scale):
    for calls in (on_runs, on_loop, on_gzip, on_batches, on_clicks, on_tests):
        times = {}
        for size in (0.001, scale, 10 * scale):
            with tempfile.TemporaryDirectory() as folder:
                for name, call in calls(size, Path(folder)):
                    repeats = 1 if name in SLOW else 3
                    times.setdefault(name, []).append(best_time(call, repeats)[1])
        frames.cache_clear()
        for name, (small, plain, large) in times.items():
            note = f"(grows {large / plain:.1f}x; {seconds(small)} at a thousandth)"
            yield Row(name, "a tenth of the input", large, plain, 1 / 12, note)

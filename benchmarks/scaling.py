"""Files beyond memory, Spark beside MLlib, and the GPU beside torchmetrics. All data is synthetic.

The file benchmarks write up to 8 GB under TMPDIR. Their rival is twelve times our own time on a
tenth of the rows.
"""

import json
import math
import os
import sys
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from harness import Row, benchmark, best_time, process, race, script

STEP = 2_000_000


def noise(numbers, seed):
    """A number in [0, 1) that depends on each number alone, so row order cannot change it."""
    return (pl.Series(numbers).hash(seed).to_numpy() >> 11) / 2**53


def pieces(rows, shuffle):
    """The row numbers, a piece at a time. A stride of the golden ratio scatters them."""
    stride = next(n for n in count(int(rows * 0.618034)) if math.gcd(n, rows) == 1)
    for low in range(0, rows, STEP):
        numbers = np.arange(low, min(low + STEP, rows))
        yield numbers * stride % rows if shuffle else numbers


def run_rows(numbers, length, seed=0):
    item = (numbers % length * 997 + numbers // length * 31) % 1_000_003
    score = noise(numbers, seed) + 0.2 * (noise(numbers, 1) < 0.05)
    return pl.DataFrame({"query": numbers // length, "item": item, "score": score})


def truth_rows(numbers, length, share=0.05):
    judged = numbers[noise(numbers, 1) < share]
    return run_rows(judged, length).select("query", "item", grade=pl.Series(1 + judged % 3))


def log_rows(numbers):
    request, position = numbers // 10, numbers % 10 + 1
    user = (noise(request, 2) * 500_000).astype(np.int64)
    columns = {"request": request, "user": user, "query": request % 20_000, "position": position}
    return pl.DataFrame(columns).with_columns(
        item=pl.col("query") * 20 + (pl.col("position") + pl.col("request") // 20_000) % 20,
        variant=pl.when(pl.col("user") % 2 == 0).then(pl.lit("a")).otherwise(pl.lit("b")),
        click=pl.Series(noise(numbers, 3) * position < 0.3),
    )


def write_parquet(path, frames):
    import pyarrow.parquet as pq

    first = next(frames).to_arrow()
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(frame.to_arrow())
    return path


def parquet_files(folder, rows, shuffle, runs=1):
    truth = (truth_rows(numbers, 100) for numbers in pieces(rows, shuffle))
    return [write_parquet(folder / "truth.parquet", truth)] + [
        write_parquet(
            folder / f"{n}.parquet", (run_rows(p, 100, 9 * n) for p in pieces(rows, shuffle))
        )
        for n in range(runs)
    ]


def trec_files(folder, rows):
    ids = {
        "query": pl.format("q{}", "query"),
        "fixed": pl.lit("Q0"),
        "item": pl.format("doc{}", "item"),
    }
    how = {"separator": " ", "include_header": False, "float_precision": 6}
    with open(folder / "qrels", "wb") as qrels, open(folder / "run", "wb") as run:
        for numbers in pieces(rows, False):
            truth = truth_rows(numbers, 1000, 0.01).select(**ids, grade="grade")
            truth.with_columns(fixed=0).write_csv(qrels, **how)
            ranked = run_rows(numbers, 1000).sort("query", -pl.col("score"))
            rank = pl.Series(numbers % 1000 + 1)
            ranked.select(**ids, rank=rank, score="score", tag=pl.lit("tag")).write_csv(run, **how)
    return [folder / "qrels", folder / "run"]


def log_file(folder, rows):
    return [write_parquet(folder / "log.parquet", map(log_rows, pieces(rows, True)))]


def growth(work, rows, arguments, megabytes=2000):
    """Run a command on a tenth of the rows and on all; gives a row and the larger run's output."""
    sizes = []
    for size, repeats in ((rows // 10, 2), (rows, 1)):  # The first run warms the file cache.
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
            line = [script("rankgauge"), *arguments(Path(folder), size)]
            sizes.append([process(*line, TMPDIR=scratch) for _ in range(repeats)][-1])
            assert not os.listdir(scratch), "a temporary file was left behind"
    small, done = sizes
    verdict = "met" if done.megabytes < megabytes else "MISSED"
    peaks = f"{small.megabytes:,.0f} and {done.megabytes:,.0f} MB"
    note = f"(peaks of {peaks}, limit {megabytes:,}: {verdict})"
    row = Row(f"{work}, {rows:,} rows", "12 x a tenth", done.seconds, 12 * small.seconds, 1, note)
    return row, done.out


@benchmark
def large_parquet(scale):
    values = []
    for order in ("grouped", "shuffled"):
        row, result = growth(
            f"Parquet, {order}",
            int(scale * 200_000) * 1000,
            lambda folder, rows, shuffle=order == "shuffled": [
                "evaluate",
                "--json",
                *parquet_files(folder, rows, shuffle),
            ],
        )
        values.append(json.loads(result)["metrics"]["ndcg@10"])
        yield row
    np.testing.assert_allclose(*values, rtol=0, atol=1e-9)


@benchmark
def large_trec(scale):
    rows = int(scale * 7000) * 10_000
    yield growth("TREC run", rows, lambda *at: ["evaluate", *trec_files(*at)], 1000)[0]


@benchmark
def large_commands(scale):
    rows = int(scale * 50_000) * 1000
    lines = {
        "compare": lambda *at: ["compare", *parquet_files(*at, True, runs=2)],
        "judge": lambda *at: ["judge", *log_file(*at), "--output", at[0] / "truth.parquet"],
        "abtest": lambda *at: ["abtest", *log_file(*at), "--control", "a"],
    }
    for name, line in lines.items():
        yield growth(f"{name}, shuffled Parquet", rows, line)[0]


@benchmark
def spark(scale):
    from pyspark.ml.evaluation import RankingEvaluator
    from pyspark.sql import SparkSession
    from pyspark.sql import functions as F

    import rankgauge as rg

    def mllib(truth, run):
        """RankingEvaluator calls RankingMetrics within the JVM, so no row passes Python."""
        ranked = F.sort_array(F.collect_list(F.struct("score", "item")), asc=False)
        top = F.slice(ranked, 1, 10)["item"].cast("array<double>").alias("prediction")
        labels = F.collect_list("item").cast("array<double>").alias("label")
        both = run.groupBy("query").agg(top).join(truth.groupBy("query").agg(labels), "query")
        return RankingEvaluator(metricName="ndcgAtK", k=10).evaluate(both)

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    config = {"spark.master": "local[2]", "spark.driver.memory": "4g", "spark.log.level": "ERROR"}
    config |= {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    rows = int(scale * 20_000) * 1000
    with SparkSession.builder.config(map=config).getOrCreate() as session:
        for order in ("grouped", "shuffled"):
            with tempfile.TemporaryDirectory() as folder:
                paths = parquet_files(Path(folder), rows, order == "shuffled")
                truth, run = (session.read.parquet(str(path)) for path in paths)
                pair = truth.drop("grade"), run
                yield race(
                    f"Spark local[2], {rows:,} rows of Parquet, {order}",
                    "collect_list into MLlib",
                    lambda pair=pair: rg.evaluate(*pair)["ndcg@10"],
                    lambda pair=pair: mllib(*pair),
                    2,
                    repeats=2,
                )


@benchmark
def gpu(scale):
    try:
        import torch
        from torchmetrics.retrieval import RetrievalNormalizedDCG
    except ImportError:
        print("gpu: skipped; it needs 'pip install torch torchmetrics'.", file=sys.stderr)
        return
    if not torch.cuda.is_available():
        print("gpu: skipped; there is no CUDA device.", file=sys.stderr)
        return
    yield beside_torchmetrics(torch, RetrievalNormalizedDCG, int(scale * 4096), "cuda")


def beside_torchmetrics(torch, metric, users, device):
    """Both calls end by reading a Python number, which waits for the device."""
    import rankgauge as rg

    torch.manual_seed(0)
    shape = (users, 50_000)
    truth = torch.randint(1, 4, shape, device=device) * (torch.rand(shape, device=device) < 0.001)
    scores = torch.rand(shape, device=device) + 0.01 * truth
    owners = torch.arange(users, device=device)[:, None].expand(shape).contiguous()

    def theirs():
        total = metric(top_k=10).to(device)
        total.update(scores, truth, owners)
        return total.compute().item()

    value, ours = best_time(lambda: rg.evaluate_scores(truth, scores)["ndcg@10"], 20)
    expected, their_time = best_time(theirs, 2)
    np.testing.assert_allclose(value, expected, rtol=0, atol=1e-6)
    return Row(f"GPU, {users:,} x 50,000 scores", "torchmetrics", ours, their_time, 300)

"""The speed targets of evaluation, each beside the fastest rival for its shape."""

import shutil
import tempfile

import numpy as np
import rivals
from harness import Row, benchmark, best_time, process, race, script
from rivals import DEEP, SHALLOW, frames

import rankgauge as rg

TEN_METRICS = """ndcg@10 ndcg@5 precision@10 recall@10 f1@10 map@10 mrr@10 hit_rate@10 err@10
    rbp@10""".split()  # noqa: SIM905


def against(work, pair, target, repeats=5):
    calls = pair.ours, pair.theirs
    return race(work, pair.rival, *calls, target, tolerance=pair.tolerance, repeats=repeats)


@benchmark
def dicts(scale):
    for queries, depth, target in ((50, 100, 2), (300, 100, 2), (int(2400 * scale), 900, 6)):
        work = f"Dicts, {queries:,} x {depth}, three metrics"
        yield against(work, rivals.dicts(queries, depth, DEEP), target, 5 + 5000 // queries)
    queries = int(2000 * scale)
    yield against(f"Dicts, {queries:,} x 1,000", rivals.dicts(queries, 1000, SHALLOW), 10)


@benchmark
def lists(scale):
    count = int(100_000 * scale)
    yield against(f"{count:,} lists of 20", rivals.lists(count, 20, SHALLOW), 2)
    as_text = rivals.lists(count, 20, SHALLOW, rivals.with_text_ids)
    yield against("The same, text ids", as_text, None)


@benchmark
def batches(scale):
    for count, height, width, target in ((40, 256, 1000, 2), (200, 32, 100, 0.5)):
        pair = rivals.accumulator(int(count * scale) * height, width, SHALLOW, height)
        yield against(f"{int(count * scale)} batches of {height} x {width:,}", pair, target)


@benchmark
def matrix(scale):
    queries = int(16_000 * scale)
    yield against(f"Score matrix {queries:,} x 1,200", rivals.arrays(queries, 1200, SHALLOW), 5)


@benchmark
def tables(scale):
    users = int(200_000 * scale)
    yield against(f"Frames, {users:,} users x 100", rivals.tables(users, 100, SHALLOW), 6)
    for work, change, target in (
        ("The same rows shuffled", rivals.shuffled, 3),
        ("The same, grouped, text ids", rivals.with_text_ids, 2.5),
    ):
        yield against(work, rivals.tables(users, 100, SHALLOW, change), target, 3)


@benchmark
def ten_metrics(scale):
    truth, run = frames(int(200_000 * scale))
    ten, one = (lambda m=m: rg.evaluate(truth, run, m)["ndcg@10"] for m in (TEN_METRICS, SHALLOW))
    yield race("Ten metrics", "our time for one", ten, one, 1 / 2)


@benchmark
def reconcile(scale):
    truth, run = frames(int(50_000 * scale))
    yield race(
        f"reconcile, {len(run) / 1e6:g}M rows",
        "our evaluate",
        lambda: rg.reconcile(truth, run).value,
        lambda: rg.evaluate(truth, run)["ndcg@10"],
        1 / 20,
        repeats=3,
    )


@benchmark
def learning_to_rank(scale):
    import xgboost

    draw = np.random.default_rng(0)
    sizes = draw.integers(40, 201, int(30_000 * scale))
    grades = draw.choice(5, sizes.sum(), p=[0.5, 0.3, 0.14, 0.04, 0.02]).astype(np.float32)
    scores = (grades + 2 * draw.normal(size=len(grades))).astype(np.float32)
    data = xgboost.DMatrix(np.zeros((len(grades), 1)), grades, group=sizes, base_margin=scores)
    settings = {"objective": "rank:ndcg", "eval_metric": "ndcg@10", "ndcg_exp_gain": False}
    booster = xgboost.Booster(settings, [data])
    yield race(
        f"Learning to rank, {len(sizes):,} groups, {len(grades) / 1e6:.1f}M rows",
        "XGBoost",
        lambda: rg.evaluate_scores(grades, scores, group=sizes)["ndcg@10"],
        lambda: float(booster.eval(data).split(":")[-1]),
        4,
        tolerance=1e-6,
    )


def graded_by_hand(grades, ranking, k=10):
    dcg = sum(grades.get(item, 0) / np.log2(rank + 2) for rank, item in enumerate(ranking[:k]))
    ideal = sorted(grades.values(), reverse=True)[:k]
    idcg = sum(grade / np.log2(rank + 2) for rank, grade in enumerate(ideal))
    return dcg / idcg if idcg else 0.0


@benchmark
def one_list(scale):
    truth, ranking = {f"d{i}": i % 3 + 1 for i in range(0, 25, 5)}, [f"d{i}" for i in range(20)]
    calls = 20_000
    row = race(
        "One list of 20, in a loop",
        "five-line function",
        lambda: [rg.ndcg(truth, ranking, k=10) for _ in range(calls)],
        lambda: [graded_by_hand(truth, ranking, k=10) for _ in range(calls)],
        2.5,
    )
    yield Row(row.work, row.rival, row.ours / calls, row.theirs / calls, row.target)


@benchmark
def commands(scale):
    if not shutil.which("trec_eval"):
        print("Skipped commands: trec_eval 9.0.8 is not on PATH (conda-forge has it).")
        return
    for queries, targets in ((7000, {DEEP: 2.5, SHALLOW: 3.5}), (1000, {DEEP: 0.8})):
        with tempfile.TemporaryDirectory() as folder:
            files = rivals.write_trec(folder, int(queries * scale), 1000)
            for metrics, target in targets.items():
                work = f"Command, {queries * scale / 1000:g}M lines"
                work += ", three metrics" * (metrics == DEEP)
                yield against(work, rivals.command(files, metrics), target, 2)


@benchmark
def small_command(scale):
    with tempfile.TemporaryDirectory() as folder:
        files = rivals.write_trec(folder, 43, 100)
        ours, theirs = (
            best_time(lambda argv=argv: process(*argv), 9)[1]
            for argv in (
                [script("rankgauge"), "evaluate", *files],
                [script("ir_measures"), *files, "nDCG@10"],
            )
        )
        yield Row("Command, 4,300 lines", "ir_measures", ours, theirs, 0.4)

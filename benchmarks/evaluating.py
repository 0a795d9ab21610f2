"""nDCG@10 through each interface, beside the fastest rival for that shape, on synthetic data."""

import json
import shutil
import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl
from harness import Row, benchmark, process, race, script

import rankgauge as rg

DUCKDB = """
with top as (select query, max_by(item, score, 10) as items from run group by query),
ranked as (select query, unnest(items) as item, generate_subscripts(items, 1) as rank from top),
dcg as (select query, sum(grade / log2(rank + 1)) as dcg
        from ranked join truth using (query, item) group by query),
best as (select query, max(grade, 10) as grades from truth group by query),
ideal as (select query, list_sum(list_transform(grades, lambda g, i: g / log2(i + 1))) as idcg
          from best)
select avg(coalesce(dcg, 0) / idcg) from ideal left join dcg using (query)
"""
TEN_METRICS = """ndcg@10 ndcg@5 precision@10 recall@10 f1@10 map@10 mrr@10 hit_rate@10 err@10
    rbp@10""".split()  # noqa: SIM905


@lru_cache(maxsize=1)
def frames(users, rows=100, judged=10):
    """Scores in no order. Half of each user's judged items are among those ranked."""
    draw = np.random.default_rng(0)
    gaps = draw.integers(1, 10**6 // (rows + judged), (users, rows + judged))
    items = draw.permuted(gaps.cumsum(axis=1), axis=1)
    run = {"query": np.repeat(np.arange(users), rows), "item": items[:, :rows].ravel()}
    known = items[:, rows - judged // 2 :][:, :judged]
    truth = {"query": np.repeat(np.arange(users), judged), "item": known.ravel()}
    return (
        pl.DataFrame(truth | {"grade": draw.integers(1, 4, users * judged)}),
        pl.DataFrame(run | {"score": draw.random(users * rows)}),
    )


def with_text_ids(frame):
    return frame.with_columns(query=pl.format("user{}", "query"), item=pl.format("sku{}", "item"))


def ours(truth, run, **options):
    return lambda: rg.evaluate(truth, run, **options)["ndcg@10"]


def against_duckdb(work, truth, run, target):
    """DuckDB gets its best start: the rows are in its own tables already."""
    import duckdb

    with duckdb.connect() as database:
        for name, frame in {"truth": truth, "run": run}.items():
            database.from_arrow(frame.to_arrow()).create(name)
        return race(
            work, "DuckDB", ours(truth, run), lambda: database.sql(DUCKDB).fetchall()[0][0], target
        )


@benchmark
def grouped(scale):
    users = int(200_000 * scale)
    yield against_duckdb(f"Frames, {users:,} users x 100, integer ids", *frames(users), 4)


@benchmark
def shuffled(scale):
    tables = [t.sample(fraction=1, shuffle=True, seed=0) for t in frames(int(200_000 * scale))]
    yield against_duckdb("The same rows shuffled", *tables, 3)


@benchmark
def text_ids(scale):
    tables = map(with_text_ids, frames(int(200_000 * scale)))
    yield against_duckdb("The same, grouped, text ids", *tables, 2)


@benchmark
def ten_metrics(scale):
    tables = frames(int(200_000 * scale))
    yield race(
        "Ten metrics", "our time for one", ours(*tables, metrics=TEN_METRICS), ours(*tables), 1 / 2
    )


@benchmark
def matrix(scale):
    from sklearn.metrics import ndcg_score

    draw, shape = np.random.default_rng(0), (int(20_000 * scale), 1000)
    grades, scores = draw.integers(1, 4, shape) * (draw.random(shape) < 0.02), draw.random(shape)
    yield race(
        f"Score matrix {shape[0]:,} x 1,000",
        "scikit-learn",
        lambda: rg.evaluate_scores(grades, scores)["ndcg@10"],
        lambda: ndcg_score(grades, scores, k=10),
        50,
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
        3,
        tolerance=1e-6,
    )


def as_dicts(frame):
    grouped = frame.group_by("query", maintain_order=True).agg(pl.all())
    return {
        query: dict(zip(items, values, strict=True)) for query, items, values in grouped.iter_rows()
    }


@benchmark
def dicts(scale):
    import pytrec_eval

    truth, run = (as_dicts(with_text_ids(t)) for t in frames(int(2000 * scale), 1000, 30))
    peer = pytrec_eval.RelevanceEvaluator(truth, {"ndcg_cut_10"})
    yield race(
        f"Dict of dicts, {len(run):,} x 1,000, text ids",
        "pytrec_eval",
        ours(truth, run),
        lambda: np.mean([values["ndcg_cut_10"] for values in peer.evaluate(run).values()]),
        8,
        tolerance=1e-6,
    )


def by_hand(relevant, ranking, k=10):
    """The usual recipe."""
    dcg = sum((item in relevant) / np.log2(rank + 2) for rank, item in enumerate(ranking[:k]))
    idcg = sum(1 / np.log2(rank + 2) for rank in range(min(k, len(relevant))))
    return dcg / idcg if idcg else 0.0


def graded_by_hand(grades, ranking, k=10):
    dcg = sum(grades.get(item, 0) / np.log2(rank + 2) for rank, item in enumerate(ranking[:k]))
    ideal = sorted(grades.values(), reverse=True)[:k]
    idcg = sum(grade / np.log2(rank + 2) for rank, grade in enumerate(ideal))
    return dcg / idcg if idcg else 0.0


@benchmark
def lists(scale):
    from joblib import Parallel, delayed

    truth, run = frames(int(100_000 * scale), 20, 5)
    run = run.sort("query", "score")
    for kind, tables in {"integer": (truth, run), "text": map(with_text_ids, (truth, run))}.items():
        judged, ranked = (
            t.group_by("query", maintain_order=True).agg("item")["item"].to_list() for t in tables
        )
        yield race(
            f"{len(ranked):,} lists of 20, {kind} ids",
            "joblib loop",
            ours(judged, ranked),
            lambda: np.mean(
                Parallel(-1)(delayed(by_hand)(*pair) for pair in zip(judged, ranked, strict=True))
            ),
            20,
            repeats=3,
        )


@benchmark
def one_list(scale):
    truth, ranking = {f"d{i}": i % 3 + 1 for i in range(0, 25, 5)}, [f"d{i}" for i in range(20)]
    calls = 20_000
    row = race(
        "One list of 20, in a loop",
        "five-line function",
        lambda: [rg.ndcg(truth, ranking, k=10) for _ in range(calls)],
        lambda: [graded_by_hand(truth, ranking, k=10) for _ in range(calls)],
        1,
    )
    yield Row(row.work, row.rival, row.ours / calls, row.theirs / calls, row.target)


def write_trec(folder, queries, depth):
    truth, run = frames(queries, depth, 10)
    run = run.sort("query", "score", descending=[False, True])
    rank, zero = pl.int_range(1, pl.len() + 1).over("query"), pl.lit("Q0")
    layouts = {
        "qrels.txt": truth.select("query", pl.lit(0), "item", "grade"),
        "run.txt": run.select(
            "query",
            zero,
            "item",
            rank=rank,
            score=1000 - rank - pl.col("score") / 9,
            tag=pl.lit("bm25"),
        ),
    }
    for name, frame in layouts.items():
        frame.write_csv(Path(folder, name), separator=" ", include_header=False, float_precision=4)
    return [Path(folder, name) for name in layouts]


def race_commands(work, rival, files, their_command, target, repeats, fresh=False):
    ours, theirs = [], []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as empty:
            cache = {"NUMBA_CACHE_DIR": empty} if fresh else {}
            ours.append(process(script("rankgauge"), "evaluate", *files, "--json", **cache))
        theirs.append(process(*their_command))
    value = json.loads(ours[0].out)["metrics"]["ndcg@10"]
    np.testing.assert_allclose(value, float(theirs[0].out.split()[-1]), atol=5.1e-5)
    times = [min(done.seconds for done in runs) for runs in (ours, theirs)]
    return Row(
        work,
        rival,
        *times,
        target,
        f"({ours[-1].megabytes:.0f} MB against {theirs[-1].megabytes:.0f} MB)",
    )


@benchmark
def large_command(scale):
    if not shutil.which("trec_eval"):
        print("Skipped large_command: trec_eval 9.0.8 is not on PATH (conda-forge has it).")
        return
    with tempfile.TemporaryDirectory() as folder:
        files = write_trec(folder, int(7000 * scale), 1000)
        theirs = ["trec_eval", "-c", "-m", "ndcg_cut.10", *files]
        yield race_commands(
            f"Command, TREC run of {7 * scale:g}M lines", "trec_eval", files, theirs, 3, 3
        )


@benchmark
def small_command(scale):
    with tempfile.TemporaryDirectory() as folder:
        files = write_trec(folder, 43, 100)
        theirs = [script("ir_measures"), *files, "nDCG@10"]
        yield race_commands(
            "Command, 4,300 lines, first run", "ir_measures", files, theirs, 1 / 3, 9, fresh=True
        )

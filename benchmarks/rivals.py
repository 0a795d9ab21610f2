"""Each way into rankgauge beside its best rival, on synthetic data.

A way takes the data's size and a list of metrics. It gives two calls, ours and the rival's, that
return the same means.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import log2
from pathlib import Path

import numpy as np
import polars as pl
from harness import process, script

import rankgauge as rg

SHALLOW = ("ndcg@10",)
DEEP = ("ndcg@10", "map", "recall@1000")
DISCOUNTS = 1 / np.log2(np.arange(2, 12))


@dataclass
class Race:
    rival: str
    ours: Callable
    theirs: Callable
    tolerance: float = 1e-9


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


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


def means(result):
    return [*result.metrics.values()]


def dicts(queries, depth, metrics):
    import pytrec_eval

    def nested(frame):
        rows = frame.group_by("query", maintain_order=True).agg(pl.all()).iter_rows()
        return {query: dict(zip(items, values, strict=True)) for query, items, values in rows}

    truth, run = (nested(with_text_ids(table)) for table in frames(queries, depth, 30))
    names = ["ndcg_cut_10", "map", "recall_1000"][: len(metrics)]

    def theirs():
        values = pytrec_eval.RelevanceEvaluator(truth, names).evaluate(run).values()
        return [sum(query[name] for query in values) / len(values) for name in names]

    return Race("pytrec_eval", lambda: means(rg.evaluate(truth, run, metrics)), theirs, 1e-6)


def lists(queries, depth, metrics, ids=lambda table: table):
    truth, run = frames(queries, depth, 5)
    judged, ranked = (
        ids(table).group_by("query", maintain_order=True).agg("item")["item"].to_list()
        for table in (truth, run.sort("query", "score"))
    )
    discounts = [1 / log2(rank + 2) for rank in range(10)]
    ideals = [sum(discounts[:count]) for count in range(11)]

    def shallow():
        total = 0.0
        for relevant, ranking in zip(judged, ranked, strict=True):
            wanted, dcg = set(relevant), 0.0
            for item, discount in zip(ranking, discounts, strict=False):
                if item in wanted:
                    dcg += discount
            total += dcg / ideals[min(len(wanted), 10)]
        return [total / len(ranked)]

    def deep():
        totals = [0.0, 0.0, 0.0]
        for relevant, ranking in zip(judged, ranked, strict=True):
            wanted, dcg, precision, found = set(relevant), 0.0, 0.0, 0
            for rank, item in enumerate(ranking):
                if item in wanted:
                    found += 1
                    precision += found / (rank + 1)
                    dcg += discounts[rank] if rank < 10 else 0
            totals[0] += dcg / ideals[min(len(wanted), 10)]
            totals[1] += precision / len(wanted)
            totals[2] += found / len(wanted)
        return [total / len(ranked) for total in totals]

    theirs = shallow if metrics == SHALLOW else deep
    return Race("Python loop", lambda: means(rg.evaluate(judged, ranked, metrics)), theirs)


def matrices(queries, depth):
    """Grades, of which one in fifty is above 0, and scores."""
    draw, shape = np.random.default_rng(0), (queries, depth)
    grades = draw.integers(1, 4, shape) * (draw.random(shape) < 0.02)
    grades[:, 0] = 1
    return grades, draw.random(shape)


def numpy_by_hand(grades, scores, metrics):
    """Each query's values, with no checks and no care for ties."""
    best = -np.sort(np.partition(-grades, 9, axis=1)[:, :10], axis=1)
    if metrics == SHALLOW:
        top = np.argpartition(-scores, 9, axis=1)[:, :10]
        order = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)
    else:
        order = np.argsort(-scores, axis=1)
    ranked = np.take_along_axis(grades, order, 1)
    ndcg = ranked[:, :10] @ DISCOUNTS / (best @ DISCOUNTS)
    if metrics == SHALLOW:
        return [ndcg]
    query, rank = np.nonzero(ranked)
    relevant = np.bincount(query)
    found = np.arange(1, len(query) + 1) - np.repeat(relevant.cumsum() - relevant, relevant)
    sums = np.bincount(query, found / (rank + 1)), np.bincount(query, rank < 1000)
    return [ndcg, *(total / relevant for total in sums)]


def arrays(queries, depth, metrics):
    grades, scores = matrices(queries, depth)
    return Race(
        "NumPy by hand",
        lambda: means(rg.evaluate_scores(grades, scores, metrics)),
        lambda: np.mean(numpy_by_hand(grades, scores, metrics), axis=1),
    )


def accumulator(queries, depth, metrics, batch=32):
    grades, scores = matrices(queries, depth)
    batches = [
        (grades[at : at + batch], scores[at : at + batch]) for at in range(0, queries, batch)
    ]

    def ours():
        total = rg.Accumulator(metrics)
        for pair in batches:
            total.update(*pair)
        return means(total.result())

    def theirs():
        return np.hstack([numpy_by_hand(*pair, metrics) for pair in batches]).mean(axis=1)

    return Race("NumPy by hand", ours, theirs)


_IDEAL = """
best as (select query, max(grade, 10) as grades, count(*) as relevant from truth group by query),
ideal as (select query, relevant,
    list_sum(list_transform(grades, lambda g, i: g / log2(i + 1))) as idcg from best)
"""
_SQL = {
    SHALLOW: f"""
with top as (select query, max_by(item, score, 10) as items from run group by query),
ranked as (select query, unnest(items) as item, generate_subscripts(items, 1) as rank from top),
sums as (select query, sum(grade / log2(rank + 1)) as dcg
    from ranked join truth using (query, item) group by query), {_IDEAL}
select avg(coalesce(dcg, 0) / idcg) from ideal left join sums using (query)
""",
    # Counting the rows above each hit is quicker than a window over all rows.
    DEEP: f"""
with hits as (select query, item, grade, score from run join truth using (query, item)),
ranked as (select hits.query, any_value(grade) as grade, count(*) as rank
    from hits join run on hits.query = run.query and run.score >= hits.score
    group by hits.query, hits.item),
counted as (select *, row_number() over (partition by query order by rank) as found from ranked),
sums as (select query, sum(if(rank <= 10, grade / log2(rank + 1), 0)) as dcg,
    sum(found / rank) as precision, count_if(rank <= 1000) as found from counted group by query),
{_IDEAL}
select avg(coalesce(dcg, 0) / idcg), avg(coalesce(precision, 0) / relevant),
    avg(coalesce(found, 0) / relevant) from ideal left join sums using (query)
""",
}


def tables(queries, depth, metrics, change=lambda table: table):
    """DuckDB gets its best start: the rows are in its own tables already."""
    import duckdb

    (truth, run), database = map(change, frames(queries, depth)), duckdb.connect()
    for name, frame in {"truth": truth, "run": run}.items():
        database.from_arrow(frame.to_arrow()).create(name)
    return Race(
        "DuckDB",
        lambda: means(rg.evaluate(truth, run, metrics)),
        lambda: database.sql(_SQL[metrics]).fetchall()[0],
    )


def write_trec(folder, queries, depth):
    truth, run = frames(queries, depth, 10)
    run = run.sort("query", "score", descending=[False, True])
    rank, zero = pl.int_range(1, pl.len() + 1).over("query"), pl.lit("Q0")
    score = 1000 - rank - pl.col("score") / 9
    layouts = {
        "qrels.txt": truth.select("query", pl.lit(0), "item", "grade"),
        "run.txt": run.select("query", zero, "item", rank=rank, score=score, tag=pl.lit("bm25")),
    }
    for name, frame in layouts.items():
        frame.write_csv(Path(folder, name), separator=" ", include_header=False, float_precision=4)
    return [Path(folder, name) for name in layouts]


def command(files, metrics):
    """Whole processes, so every run is cold."""
    names = ["ndcg_cut.10", "map", "recall.1000"][: len(metrics)]

    def ours():
        done = process(script("rankgauge"), "evaluate", *files, "-m", ",".join(metrics), "--json")
        return [*json.loads(done.out)["metrics"].values()]

    def theirs():
        done = process("trec_eval", "-c", *(f"-m{name}" for name in names), *files)
        values = {line.split()[0]: float(line.split()[-1]) for line in done.out.splitlines()}
        return [values[name.replace(".", "_")] for name in names]

    return Race("trec_eval", ours, theirs, 5.1e-5)

"""Awkward shapes at one and ten times the size: the cost may grow at most twelvefold."""

import numpy as np
import polars as pl
from harness import Row, benchmark, best_time
from rivals import frames, with_text_ids

import rankgauge as rg

ALL = "ndcg map mrr err bpref rbp r_precision judged"
AGE = {"half_life": 30, "as_of": "2026-01-01"}


def both(change):
    return lambda truth, run: (change(truth), change(run), {})


def run_only(change, **options):
    return lambda truth, run: (truth, change(run), options)


def with_options(**options):
    return lambda truth, run: (truth, run, options)


def spelled(template, digits=0):
    def text(name):
        return pl.format(template, pl.col(name).hash() if digits else pl.col(name))

    return both(lambda t: t.with_columns(query=text("query"), item=text("item")))


def regrouped(query, **options):
    """Other list lengths: ``query`` maps the old query to the new."""

    def change(table):
        return table.with_columns(query=query, item=pl.col("item") + pl.col("query") * 10**6)

    return lambda truth, run: (change(truth), change(run), options)


def deeply_judged(truth, run):
    truth, run, _ = regrouped(pl.col("query") // 50)(truth, run)
    return run.select("query", "item", grade=pl.col("item") % 4), run, {"metrics": "ndcg@10 " + ALL}


def with_items(**options):
    def shape(truth, run):
        ids = pl.Series("item", np.arange(count := len(truth) // 2))
        truth, run = (t.with_columns(pl.col("item") % count) for t in (truth, run))
        item = pl.col("item")
        items = ids.to_frame().with_columns(
            category=pl.format("c{}", item % 20),
            published=(20_000 + item % 400).cast(pl.Date),
            margin=item % 17,
            sponsored=item % 9 == 0,
            new=item % 11 == 0,
        )
        tables = {"history": truth.select("query", "item")} if options.get("history") else {}
        if options.get("cold_start") == "similar":
            vectors = np.random.default_rng(0).random((count, 16))
            tables["vectors"] = pl.DataFrame({"item": ids, "vector": vectors})
        return truth, run, options | tables | {"items": items, "combine": "max"}

    return shape


SHAPES = {
    "integer ids": with_options(),
    "UUID-length ids": spelled("0b5e55ed-cafe-{}", digits=20),
    "Chinese ids": spelled("无线耳机{}"),
    "pandas object ids": both(
        lambda t: with_text_ids(t).to_pandas().astype({"query": object, "item": object})
    ),
    "pandas categorical ids": both(
        lambda t: with_text_ids(t).to_pandas().astype({"query": "category", "item": "category"})
    ),
    "float32 scores, int32 ids": run_only(
        lambda t: t.cast({"score": pl.Float32, "query": pl.Int32, "item": pl.Int32})
    ),
    "ranks only": run_only(
        lambda t: t.select("query", "item", rank=pl.col("score").rank("ordinal").over("query"))
    ),
    "shuffled rows": both(lambda t: t.sample(fraction=1, shuffle=True, seed=0)),
    "shuffled rows, text ids": both(
        lambda t: with_text_ids(t).sample(fraction=1, shuffle=True, seed=0)
    ),
    "skewed list lengths": regrouped(
        (pl.col("query").max() / (pl.col("query") + 1)).cast(pl.Int64)
    ),
    "one giant query": regrouped(0),
    "one giant query, no cutoff": regrouped(0, metrics="ndcg"),
    "all scores tied": run_only(lambda t: t.with_columns(score=1.0)),
    "all scores tied, eight metrics": run_only(lambda t: t.with_columns(score=1.0), metrics=ALL),
    "all scores tied, by id": run_only(lambda t: t.with_columns(score=1.0), convention="trec_eval"),
    "k = 1,000": regrouped(pl.col("query") // 50, metrics="ndcg@1000"),
    "no cutoff": with_options(metrics="ndcg"),
    "5,000 judgments a query": deeply_judged,
    "audit": with_options(audit=True),
    "freshness": with_items(**AGE),
    "cold start": with_items(cold_start=1),
    "cold start from vectors": with_items(cold_start="similar"),
    "learned affinity": with_items(history=True),
    "blend with diversity": with_items(blend={"relevance": 2, "margin": 1, "diversity": 1}),
    "sponsored apart": with_items(sponsored=True),
}


@benchmark
def shapes(scale):
    sizes = [frames(int(users * scale)) for users in (20_000, 200_000)]
    for name, shape in SHAPES.items():
        times = []
        for tables in sizes:
            truth, run, options = shape(*tables)
            times.append(best_time(lambda: rg.evaluate(truth, run, **options), 2)[1])
        growth = f"(grows {times[1] / times[0]:.1f}x)"
        yield Row(
            f"{len(run) / 1e6:g}M rows, {name}",
            "a tenth of them",
            times[1],
            times[0],
            1 / 12,
            growth,
        )

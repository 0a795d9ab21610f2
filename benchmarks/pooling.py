"""How many labels ``pool`` needs to order runs rightly, against pooling by depth.

Run as ``python benchmarks/pooling.py [order|verdicts] [DATA]``. DATA is the folder of public
data sets. Their judgments are hidden, and given back as a pool asks for them; a pair that they lack
costs a label and gets 0. The right answer is nDCG@10 on all the judgments.
"""

import gzip
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import kendalltau, ttest_rel

import rankgauge as rg
from rankgauge.runs.leading import leading, open_runs

DATA = Path(sys.argv[2]) if sys.argv[2:] else Path(__file__).resolve().parents[2] / "shared/data"
SETS = {
    "DL 2019": "trec-dl-2019/qrels.txt",
    "Robust 2003": "trec-robust-2003/qrels.txt.gz",
    "Web 2012": "trec-web-2012/qrels-adhoc.txt.gz",
}
K, SEEDS, PAIR = 10, 20, ["query", "item"]
DISCOUNT = 1 / np.log2(np.arange(K) + 2)
SHARES = np.arange(1, 51) / 50


def load(name):
    """All the judgments, and each run's top K for the judged queries."""
    path = DATA / SETS[name]
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows = [(q, item, max(int(grade), 0)) for q, _, item, grade in map(str.split, file)]
    truth = pl.DataFrame(rows, [*PAIR, "grade"], orient="row")
    files = {run.name: run for run in sorted((path.parent / "runs").iterdir())}
    tables = leading(open_runs(files, {}), K).tables
    return truth, {name: t.join(truth, "query", "semi") for name, t in tables.items()}


def graded(runs, truth):
    """Each pooled pair with its hidden grade and its best rank, which in a tie is the mean."""
    rank = pl.col("first") + (pl.col("size") - 1) / 2
    pairs = pl.concat(runs.values()).group_by(PAIR).agg(rank=rank.min()).sort(PAIR)
    return pairs.join(truth, PAIR, "left", maintain_order="left").fill_null(0).with_row_index()


def orders(pairs, known, runs, seed):
    """The indices of the unjudged pairs, as each method lists them."""
    truth = pairs.filter(known).select(*PAIR, "grade") if known.any() else None
    listed = rg.pool(truth, [run.select(*PAIR, "score") for run in runs.values()], seed=seed).table
    by_depth = pairs.filter(~known).sample(fraction=1, shuffle=True, seed=seed)
    return {
        "pool": listed.join(pairs, PAIR, maintain_order="left")["index"].to_numpy(),
        "depth": by_depth.sort("rank", maintain_order=True)["index"].to_numpy(),
    }


def starts(pairs, runs, seed):
    """What is judged before the pool: nothing, a random half, or one run's top K."""
    rng = np.random.default_rng(seed)
    one = [*runs.values()][seed % len(runs)]
    return {
        "nothing": np.zeros(len(pairs), bool),
        "a random half": rng.random(len(pairs)) < 0.5,
        "one run": pairs["index"].is_in(pairs.join(one, PAIR)["index"].implode()).to_numpy(),
    }


def ideals(query, grades, count):
    order = np.lexsort((-grades, query))
    rank = np.arange(len(order)) - np.searchsorted(query[order], query[order])
    top = order[rank < K]
    return np.bincount(query[top], grades[top] * DISCOUNT[rank[rank < K]], count)


def order_table():
    print(
        "| Data | Judged at first | Unjudged | Tau at 10% | 25% | 50% | Labels to tau 0.9 |", end=""
    )
    print(" To order significant pairs |\n|---|---|--:|--:|--:|--:|--:|--:|")
    for name in SETS:
        truth, runs = load(name)
        pairs, ids = graded(runs, truth), truth["query"].unique().sort()
        query, grades = ids.search_sorted(pairs["query"]).to_numpy(), pairs["grade"].to_numpy()
        reach, weights = np.r_[0, DISCOUNT.cumsum()], np.zeros((len(runs), len(pairs)))
        for own, run in zip(weights, runs.values(), strict=True):
            index, first, size = run.join(pairs[*PAIR, "index"], PAIR)["index", "first", "size"]
            own[index] = (reach[(first + size).clip(0, K)] - reach[first]) / size.to_numpy()

        def ndcg(gains, ideal):
            dcg = np.array([np.bincount(query, own * gains, len(ids)) for own in weights])
            return dcg / np.where(ideal > 0, ideal, 1)

        everything = ids.search_sorted(truth["query"]).to_numpy(), truth["grade"].to_numpy()
        full = ndcg(grades, ideals(*everything, len(ids)))
        right, (a, b) = full.mean(1), np.triu_indices(len(runs), 1)
        first_run = next(iter(runs.values())).select(*PAIR, "score")
        assert np.isclose(right[0], rg.evaluate(truth, first_run)["ndcg@10"])
        clear = ttest_rel(full[a], full[b], axis=1).pvalue < 0.05
        found = {}
        for seed in range(SEEDS):
            for start, known in starts(pairs, runs, seed).items():
                for method, order in orders(pairs, known, runs, seed).items():
                    taus, sound, sizes = [], [], (SHARES * len(order)).astype(int)
                    for size in sizes:
                        gains = grades * known
                        gains[order[:size]] = grades[order[:size]]
                        means = ndcg(gains, ideals(query, gains, len(ids))).mean(1)
                        taus.append(kendalltau(means, right).statistic)
                        sound.append(
                            ((means[a] - means[b]) * (right[a] - right[b]) > 0)[clear].all()
                        )
                    lasting = [from_then_on(ok, sizes) for ok in (np.array(taus) >= 0.9, sound)]
                    row = [len(order), *np.interp([0.1, 0.25, 0.5], SHARES, taus), *lasting]
                    found.setdefault(start, {}).setdefault(method, []).append(row)
        for start, methods in found.items():
            ours, theirs = (np.mean(rows, 0) for rows in methods.values())
            specs = [".2f"] * 3 + [",.0f"] * 2
            cells = map("{0:{2}} ({1:{2}})".format, ours[1:], theirs[1:], specs)
            print(f"| {name} | {start} | {ours[0]:,.0f} | {' | '.join(cells)} |", flush=True)
        print(f"({name}: {len(runs)} runs, {clear.sum()} of {len(a)} pairs significant)")


def from_then_on(holds, sizes):
    """The labels from which something holds for good. All of them, if it never does."""
    failures = np.flatnonzero(~np.array(holds))
    return sizes[min(failures[-1] + 1, len(sizes) - 1)] if len(failures) else sizes[0]


def verdict_table():
    """Pools each two runs on a budget, and sets ``compare``'s answer against the right one."""
    rows = []
    for name in SETS:
        truth, runs = load(name)
        for seed, names in enumerate(combinations(runs, 2)):
            two = {each: runs[each] for each in names}
            pairs, ranked = graded(two, truth), [run.select(*PAIR, "score") for run in two.values()]
            (right,) = rg.compare(truth, ranked).comparisons
            for start, known in starts(pairs, two, seed).items():
                before = pairs.filter(known)[*PAIR, "grade"] if known.any() else None
                unjudged = (~known).sum() * (start != "a random half")
                for share in (0.1, 0.25, 0.5, 1) if unjudged else ():
                    asked = rg.pool(before, ranked, budget=max(round(share * unjudged), 1))
                    both = [pairs.join(asked.table, PAIR, "semi"), pairs.filter(known)]
                    result = rg.compare(pl.concat(both)[*PAIR, "grade"], ranked)
                    (got,), codes = result.comparisons, {f.code for f in asked.findings}
                    sure = got.verdict != "inconclusive"
                    wrong = sure and got.difference * right.difference < 0
                    extra = sure and not wrong and right.verdict == "inconclusive"
                    missed = (
                        right.difference < got.interval[0] or right.difference > got.interval[1]
                    )
                    withheld = got.withheld is not None
                    warned = "uneven_cover" in codes
                    rows.append((start, share, warned, sure, wrong, withheld, extra, missed))
    keys = ["start", "share", "pool warned"]
    columns = [*keys, "verdicts", "wrong way", "withheld", "not in full", "interval misses"]
    table = pl.DataFrame(rows, columns, orient="row").group_by(keys).agg(pl.len(), pl.all().sum())
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, tbl_formatting="MARKDOWN"):
        print(table.sort(keys))


if __name__ == "__main__":
    tables = {"order": order_table, "verdicts": verdict_table}
    for each in sys.argv[1:2] or tables:
        tables[each]()

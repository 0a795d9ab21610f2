"""Other tools' own values on synthetic inputs, by our metric names.

The tests call the tools of ``LIVE`` and read the others' values from ``recorded.json``. To record
one again, run ``python tests/peer_tools.py NAME`` where that tool is installed.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np

RECORDED = Path(__file__).parent / "scoring" / "recorded.json"
SEEDS, CUTOFFS = range(3), (1, 3, 10)


def case(tool, seed):
    """A truth and a run, with ties, ties in single precision only, scores below 0, short lists,
    and queries that are missing, empty, unjudged or without a relevant item.
    """
    draw = random.Random(seed)
    longest = 15 if tool == "ranx" else 45  # From 16 items up, ranx orders ties in its own way.
    grades = [0, 0, 0, 1, 2, 3] + [-1] * (tool in ("ranx", "trec_eval", "ir_measures"))
    if tool == "catboost" and seed:
        grades = [0, 0, 0, 0.25, 0.5, 0.75, 1]

    def items(most):
        return [f"d{n}" for n in draw.sample(range(longest + 5), draw.randint(2, most))]

    def score():
        if tool in ("torchmetrics", "recbole"):  # torch orders ties in its own way.
            return draw.uniform(-1, 2)
        return draw.randint(-3, 6) / 4 + 0.125 + draw.randint(0, 1) * 1e-9

    truth = {str(q): {i: draw.choice(grades) for i in items(longest)} for q in range(1, 25)}
    run = {str(q): {i: score() for i in items(draw.choice([4, longest]))} for q in range(3, 27)}
    truth["5"], run["6"] = dict.fromkeys(truth["5"], 0), {}
    for judged in truth.values():  # ranx's bpref is NaN without a judged irrelevant item.
        judged["unranked"] = 0
    return truth, run


def at_cutoffs(**metrics):
    return {f"{name}@{k}": value(k) for name, value in metrics.items() for k in CUTOFFS}


def groups(truth, run):
    """Labels and scores for each query, as the array tools take them."""
    return [
        (np.array([truth.get(q, {}).get(i, 0) for i in ranked]), np.array([*ranked.values()]))
        for q, ranked in run.items()
        if ranked
    ]


def flat(truth, run):
    labels, scores = zip(*groups(truth, run), strict=True)
    return np.concatenate(labels), np.concatenate(scores), [*map(len, labels)]


def ordered(scores):
    return sorted(scores, key=lambda item: -scores[item])


def positives(truth):
    return {q: [i for i, grade in judged.items() if grade > 0] for q, judged in truth.items()}


def sklearn(truth, run):
    from sklearn.metrics import average_precision_score, dcg_score, ndcg_score

    rows = groups(truth, run)
    return at_cutoffs(
        ndcg=lambda k: fmean(ndcg_score([g], [s], k=k) for g, s in rows),
        dcg=lambda k: fmean(dcg_score([g], [s], k=k) for g, s in rows),
    ) | {"map": fmean(average_precision_score(g > 0, s) for g, s in rows)}


def lightgbm(truth, run):
    from lightgbm import Booster, Dataset

    grades, scores, sizes = flat(truth, run)
    settings = {"objective": "lambdarank", "metric": ["ndcg", "map"], "eval_at": [*CUTOFFS]}
    data = Dataset(np.arange(len(grades))[:, None], grades, group=sizes, init_score=scores)
    booster = Booster(settings | {"verbose": -1, "num_threads": 1}, data)
    return {row[1]: row[2] for row in booster.eval_train()}


def xgboost(truth, run):
    from xgboost import Booster, DMatrix

    grades, scores, sizes = flat(truth, run)

    def value(name):
        labels = grades if name.startswith("ndcg") else grades > 0
        data = DMatrix(np.zeros((len(grades), 1)), labels, group=sizes, base_margin=scores)
        booster = Booster({"objective": "rank:ndcg", "eval_metric": name, "nthread": 1}, [data])
        return float(booster.eval(data).split(":")[-1])

    names = {"ndcg": "ndcg", "map": "map", "precision": "pre"}
    cuts = ["", *(f"@{k}" for k in CUTOFFS)]
    return {ours + cut: value(theirs + cut) for ours, theirs in names.items() for cut in cuts}


def catboost(truth, run):
    from catboost.utils import eval_metric

    grades, scores, sizes = flat(truth, run)
    query = np.repeat(range(len(sizes)), sizes)
    names = {name: name.upper() for name in ("ndcg", "dcg", "map", "mrr", "err")}
    names |= {"precision": "PrecisionAt", "recall": "RecallAt"}
    cuts = {"": "", **{f"@{k}": f":top={k}" for k in CUTOFFS}}
    return {
        ours + cut: eval_metric(grades, scores, theirs + top, group_id=query, thread_count=1)[0]
        for ours, theirs in names.items()
        for cut, top in cuts.items()
    }


def _by_ir_measures(truth, run, names):
    import ir_measures as tool

    run = {q: ranked for q, ranked in run.items() if ranked}  # Its Judged fails on an empty one.
    return {
        ours: tool.parse_measure(theirs).calc_aggregate(truth, run)
        for ours, theirs in names.items()
    }


def ir_measures(truth, run):
    names = {"ndcg": "nDCG", "map": "AP", "mrr": "RR", "judged": "Judged"}
    cut = names | {"precision": "P", "recall": "R", "hit_rate": "Success"}
    names |= {"precision": "SetP", "recall": "SetR", "f1": "SetF"}
    names |= {"r_precision": "Rprec", "bpref": "Bpref"}
    names |= {f"{ours}@{k}": f"{theirs}@{k}" for ours, theirs in cut.items() for k in CUTOFFS}
    return _by_ir_measures(truth, run, names)


def ir_measures_extras(truth, run):
    """These need Perl and cwl-eval."""
    names = at_cutoffs(err=lambda k: f"ERR@{k}") | {"rbp": "RBP(rel=1)"}
    return _by_ir_measures(truth, run, names)


def trec_eval(truth, run):
    names = {"ndcg": "ndcg", "map": "map", "mrr": "recip_rank", "r_precision": "Rprec"}
    names |= {"bpref": "bpref", "precision": "set_P", "recall": "set_recall", "f1": "set_F"}
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "truth"), Path(folder, "run")
        for file, rows, line in zip(
            files, (truth, run), ("{} 0 {} {}", "{} Q0 {} 1 {} r"), strict=True
        ):
            file.write_text(
                "\n".join(line.format(q, *row) for q in rows for row in rows[q].items())
            )

        def value(name, *flags):
            command = ["trec_eval", "-c", *flags, "-m", name, *files]
            return float(subprocess.check_output(command).split()[-1])

        return {ours: value(theirs) for ours, theirs in names.items()} | at_cutoffs(
            ndcg=lambda k: value(f"ndcg_cut.{k}"),
            map=lambda k: value(f"map_cut.{k}"),
            precision=lambda k: value(f"P.{k}"),
            recall=lambda k: value(f"recall.{k}"),
            hit_rate=lambda k: value(f"success.{k}"),
            mrr=lambda k: value("recip_rank", "-M", str(k)),
        )


def ranx(truth, run):
    from ranx import Qrels, Run, evaluate

    def value(name, truth=truth):
        return evaluate(
            Qrels(truth), Run({q: r for q, r in run.items() if r}), name, make_comparable=True
        )

    cut = ("ndcg", "dcg", "precision", "recall", "f1", "map", "mrr", "hit_rate")
    names = [*cut, *(f"{name}@{k}" for name in cut for k in CUTOFFS)]
    # Its bpref divides by 0 for a query with nothing relevant, which we count as 0.
    some = {q: truth[q] for q, items in positives(truth).items() if items}
    return {name: value(name) for name in names} | {
        "r_precision": value("r-precision"),
        "rbp": value("rbp.8"),
        "bpref": value("bpref", some) * len(some) / len(truth),
    }


def torchmetrics(truth, run):
    import torch
    from torchmetrics import retrieval as tool

    grades, scores, sizes = map(torch.tensor, flat(truth, run))
    query = torch.arange(len(sizes)).repeat_interleave(sizes)
    kinds = {"ndcg": tool.RetrievalNormalizedDCG, "map": tool.RetrievalMAP}
    kinds |= {"precision": tool.RetrievalPrecision, "recall": tool.RetrievalRecall}
    kinds |= {"mrr": tool.RetrievalMRR, "hit_rate": tool.RetrievalHitRate}
    return {
        name + f"@{k}" * bool(k): kind(top_k=k)(
            scores, grades if name == "ndcg" else grades > 0, query
        )
        for name, kind in kinds.items()
        for k in (None, *CUTOFFS)
    } | {"r_precision": tool.RetrievalRPrecision()(scores, grades > 0, query)}


def spark(truth, run):
    from pyspark import SparkContext
    from pyspark.mllib.evaluation import RankingMetrics

    lists = [
        ([int(i[1:]) for i in ordered(run.get(q, {}))], [int(i[1:]) for i in items])
        for q, items in positives(truth).items()
    ]
    lists.sort(key=lambda pair: not all(pair))  # Spark takes the types from the first row.
    tool = RankingMetrics(SparkContext.getOrCreate().parallelize(lists, 1))
    return {"map": tool.meanAveragePrecision} | at_cutoffs(
        ndcg=tool.ndcgAt,
        precision=tool.precisionAt,
        recall=tool.recallAt,
        map=tool.meanAveragePrecisionAt,
    )


def rectools(truth, run):
    import pandas as pd
    from rectools import metrics as tool

    seen = [(q, i) for q, items in positives(truth).items() for i in items]
    ranks = [(q, i, rank) for q in run for rank, i in enumerate(ordered(run[q]), 1)]
    columns = ["user_id", "item_id"]
    frames = pd.DataFrame(ranks, columns=[*columns, "rank"]), pd.DataFrame(seen, columns=columns)
    kinds = {"ndcg": tool.NDCG, "map": tool.MAP, "mrr": tool.MRR, "f1": tool.F1Beta}
    kinds |= {"precision": tool.Precision, "recall": tool.Recall, "hit_rate": tool.HitRate}
    return {f"{name}@{k}": kind(k).calc(*frames) for name, kind in kinds.items() for k in CUTOFFS}


def recommenders(truth, run):
    import pandas as pd
    from recommenders.evaluation import python_evaluation as tool

    seen = [(q, i, 1) for q, items in positives(truth).items() for i in items]
    scores = [(q, *row) for q in run for row in run[q].items()]
    frames = (
        pd.DataFrame(seen, columns=["userID", "itemID", "rating"]),
        pd.DataFrame(scores, columns=["userID", "itemID", "prediction"]),
    )
    return {
        f"{name}@{k}": getattr(tool, f"{name}_at_k")(*frames, k=k)
        for name in ("ndcg", "map", "precision", "recall")
        for k in CUTOFFS
    }


def recbole(truth, run):
    import torch

    np.float = float  # RecBole still uses this alias.
    from recbole.evaluator import Collector, Evaluator

    # It scores every item, so ten fillers keep the items that the run lacks out of the top ten.
    users = [(run[q], items) for q, items in positives(truth).items() if items and run.get(q)]
    scores = torch.tensor(
        [[ranked.get(f"d{n}", -9) for n in range(50)] + [-5] * 10 for ranked, _ in users]
    )
    pairs = [(user, int(i[1:])) for user, (_, items) in enumerate(users) for i in items]
    names = ["ndcg", "map", "mrr", "precision", "recall", "hit"]
    config = {"metrics": names, "topk": [*CUTOFFS], "metric_decimal_place": 9}
    collector = Collector(config | {"eval_args": {"mode": "full"}, "device": "cpu"})
    collector.eval_batch_collect(scores, None, *torch.tensor(pairs).T)
    values = Evaluator(config).evaluate(collector.get_data_struct())
    return {name.replace("hit", "hit_rate"): value for name, value in values.items()}


LIVE = {tool.__name__: tool for tool in (sklearn, lightgbm, xgboost, catboost, ir_measures)}

if __name__ == "__main__":
    name = sys.argv[1]
    values = [globals()[name](*case(name, seed)) for seed in SEEDS]
    recorded = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    recorded[name] = {m: [round(float(each[m]), 7) for each in values] for m in values[0]}
    lines = (f"{json.dumps(tool)}: {json.dumps(recorded[tool])}" for tool in sorted(recorded))
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")

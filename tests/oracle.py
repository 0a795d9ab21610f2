"""The metrics from their textbook definitions, with ties averaged by enumerating every order."""

import math
from itertools import groupby, permutations, product
from statistics import fmean


def orders(scores):
    """Every ranking that ``(item, score)`` pairs allow. Only a repeat's best copy keeps its id."""
    ranked, seen = [], set()
    for item, score in sorted(scores, key=lambda pair: -pair[1]):
        ranked.append((None if item in seen else item, score))
        seen.add(item)
    ties = [[item for item, _ in tie] for _, tie in groupby(ranked, key=lambda pair: pair[1])]
    return [[item for tie in order for item in tie] for order in product(*map(permutations, ties))]


def expected(metric, truth, scores, **options):
    return fmean(value(metric, truth, order, **options) for order in orders(scores))


def value(metric, truth, ranking, max_grade=None, min_grade=None, gain=lambda g: max(g, 0)):
    name, _, cutoff = metric.partition("@")
    k = int(cutoff) if cutoff else None
    wanted = {i for i, g in truth.items() if (g > 0 if min_grade is None else g >= min_grade)}
    top = ranking[:k]
    ranks = [rank for rank, item in enumerate(top, 1) if item in wanted]

    def discounted(grades):
        return sum(gain(g) / math.log2(rank + 1) for rank, g in enumerate(grades, 1))

    def over(part, whole):
        return part / whole if whole else 0.0

    def err():
        total, reading = 0.0, 1.0
        for rank, item in enumerate(top, 1):
            stop = (2 ** max(truth.get(item, 0), 0) - 1) / 2 ** max(max_grade, 0)
            total, reading = total + reading * stop / rank, reading * (1 - stop)
        return total

    def bpref():
        rejected = {i for i, g in truth.items() if g >= 0} - wanted
        above = [len(rejected.intersection(top[:rank])) for rank in ranks]
        scale = min(len(wanted), len(rejected))
        return over(sum(1 - over(min(n, len(wanted)), scale) for n in above), len(wanted))

    dcg = discounted(truth.get(item, 0) for item in top)
    idcg = discounted(sorted(truth.values(), key=gain, reverse=True)[:k])
    precision, recall = over(len(ranks), k or len(top)), over(len(ranks), len(wanted))
    return {
        "ndcg": lambda: over(dcg, idcg),
        "dcg": lambda: dcg,
        "idcg": lambda: idcg,
        "cg": lambda: sum(gain(truth.get(item, 0)) for item in top),
        "precision": lambda: precision,
        "recall": lambda: recall,
        "f1": lambda: over(2 * precision * recall, precision + recall),
        "map": lambda: over(sum(n / rank for n, rank in enumerate(ranks, 1)), len(wanted)),
        "mrr": lambda: 1 / ranks[0] if ranks else 0.0,
        "hit_rate": lambda: float(bool(ranks)),
        "r_precision": lambda: over(sum(rank <= len(wanted) for rank in ranks), len(wanted)),
        "err": err,
        "rbp": lambda: sum(0.2 * 0.8 ** (rank - 1) for rank in ranks),
        "bpref": bpref,
        "judged": lambda: over(sum(item in truth for item in top), len(top)),
    }[name]()

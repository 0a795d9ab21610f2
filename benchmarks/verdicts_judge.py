"""How often ``judge`` and then ``compare`` give a wrong verdict, on synthetic logs.

    python benchmarks/verdicts_judge.py [--logs 100] [SCENARIO ...]

An old ranker serves each log. It is compared with an equal ranker, whose scores are as noisy, and
with a better one. A false alarm calls the equal one better or worse.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

import rankgauge as rg

NOISE = {"old": 0.15, "equal": 0.15, "better": 0.10}  # of each ranker's scores


@dataclass(frozen=True)
class Scenario:
    queries: int = 500
    requests: int = 8000
    zipf: float = 0.0  # how steeply traffic falls with a query's rank
    candidates: int = 10
    shown: int = 10
    jitter: float = 0.08  # the noise that moves items between requests
    swaps: float = 0.0  # the share of requests that swap the first item with another
    users_differ: bool = False
    cascade: bool = False  # Half of the clicks end the visit, which the click model does not know.
    labelled: str = ""  # "random" items, or the old ranker's "top" three
    lowest_label: int = 0
    weighted: bool = False  # Each query counts by its traffic.
    through_file: bool = False
    options: dict = field(default_factory=dict)


SCENARIOS = {
    "dense": Scenario(queries=300, requests=15_000),
    "sparse": Scenario(queries=2000, requests=6000),
    "long tail": Scenario(queries=2000, requests=10_000, zipf=1.0),
    "long tail, weighted": Scenario(queries=2000, requests=10_000, zipf=1.0, weighted=True),
    "few swaps": Scenario(queries=1500, requests=15_000, jitter=0, swaps=0.3),
    "users differ": Scenario(users_differ=True),
    "users stop at a click": Scenario(cascade=True),
    "through a file": Scenario(queries=2000, requests=6000, through_file=True),
    "top 5 of 20": Scenario(candidates=20, shown=5),
    "top 10 of 12": Scenario(candidates=12),
    "min_impressions": Scenario(candidates=12, options={"min_impressions": 5}),
    "half_life": Scenario(options={"half_life": 7}),
    "labels at random": Scenario(queries=1500, requests=6000, labelled="random"),
    "labels on the top": Scenario(queries=1500, requests=6000, labelled="top"),
    "labels 1-4 on the top": Scenario(
        queries=1000, requests=20_000, labelled="top", lowest_label=1
    ),
    "labels as a prior": Scenario(
        queries=1500, requests=6000, labelled="random", options={"label_weight": 5}
    ),
    "fixed ranking": Scenario(jitter=0),
    "per request": Scenario(requests=2000, options={"per": "request"}),
}


def world(case, seed):
    """A log, the rankers' runs, and labels with four grades or ``None``."""
    random = np.random.default_rng(seed)
    appeal = random.beta(1.5, 6, (case.queries, case.candidates))
    scores = {name: appeal + random.normal(0, sd, appeal.shape) for name, sd in NOISE.items()}
    traffic = np.arange(1.0, case.queries + 1) ** -case.zipf
    query = random.choice(case.queries, case.requests, p=traffic / traffic.sum())
    served = scores["old"][query] + random.normal(0, case.jitter, (len(query), case.candidates))
    items = np.argsort(-served)[:, : case.shown]
    rows = np.flatnonzero(random.random(len(query)) < case.swaps)
    other = random.integers(1, case.shown, len(rows))
    items[rows, 0], items[rows, other] = items[rows, other], items[rows, 0]

    activity = random.lognormal(0, 1.2, 300)
    user = random.choice(300, len(query), p=activity / activity.sum())
    patience, keenness = random.uniform([[0.4], [0.3]], [[1.6], [1.2]], (2, 300))[:, user, None]
    examined = np.arange(1, case.shown + 1) ** -0.8
    examined = keenness * examined**patience if case.users_differ else examined
    click = random.random(items.shape) < np.take_along_axis(appeal[query], items, 1) * examined
    if case.cascade:
        stops = click & (random.random(click.shape) < 0.5)
        click &= stops.cumsum(1) - stops == 0
    seconds = random.integers(1_700_000_000, 1_700_000_000 + 28 * 86_400, len(query))
    each = {"request": np.arange(len(query)), "query": query, "user": user, "time": seconds}
    log = pl.DataFrame({name: values.repeat(case.shown) for name, values in each.items()})
    log = log.with_columns(
        item=items.ravel(),
        position=np.tile(np.arange(1, case.shown + 1), len(query)),
        click=click.ravel(),
        purchase=(click & (random.random(click.shape) < 0.1)).ravel(),
    )

    def table(name, values):
        queries, items = np.indices(values.shape).reshape(2, -1)
        return pl.DataFrame({"query": queries, "item": items, name: values.ravel()})

    labels = None
    if case.labelled:
        order = scores["old"] if case.labelled == "top" else random.random(appeal.shape)
        grades = np.rint(5 * appeal + random.normal(0, 0.4, appeal.shape)).clip(0, 3)
        grades += case.lowest_label
        labels = table("grade", grades).filter(((-order).argsort().argsort() < 3).ravel())
    asked = query if case.options.get("per") == "request" else slice(None)
    return log, {name: table("score", values[asked]) for name, values in scores.items()}, labels


def verdicts(case, seed):
    """The verdicts on the equal ranker and on the better one, each compared on its own."""
    log, runs, labels = world(case, seed)
    truth = rg.judge(log, labels=labels, **case.options)
    with tempfile.TemporaryDirectory() as folder:
        if case.through_file:
            truth.table.write_csv(truth := Path(folder, "judged.csv"))
        traffic = log.group_by("query").agg(weight=pl.len()) if case.weighted else None
        result = rg.compare(truth, runs, queries=traffic)
    return [
        ("better" if each.difference > 0 else "worse") if each.p_value < 0.05 else "inconclusive"
        for each in result.comparisons
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=[*SCENARIOS])
    parser.add_argument("--logs", type=int, default=100)
    arguments = parser.parse_args()
    print("| Log | Equal, called different | Better, called worse | Better, called better |")
    print("|---|--:|--:|--:|")
    for name in arguments.scenarios:
        found = [verdicts(SCENARIOS[name], seed) for seed in range(arguments.logs)]
        equal, better = map(Counter, zip(*found, strict=True))
        counts = equal["better"] + equal["worse"], better["worse"], better["better"]
        print("|", " | ".join([name, *(f"{n / len(found):.0%}" for n in counts)]), "|", flush=True)


if __name__ == "__main__":
    main()

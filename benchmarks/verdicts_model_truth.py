"""How often ``model_truth``'s intervals hold, on TREC DL 2019 and on messy synthetic grades.

Run ``python benchmarks/verdicts_model_truth.py trec FOLDER`` or ``... messy [WORDS]``; each prints
a Markdown table. FOLDER has ``qrels.txt``, ``model-qrels.txt`` and ``runs``. If ppi_py is
installed, the first table has its coverage too.
"""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import rankgauge as rg
from rankgauge.statistics.paired import t_test
from rankgauge.statistics.prediction import corrected

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from model_worlds import World, first


def row(*cells):
    print("|", " | ".join(f"{c:.1%}" if isinstance(c, float) else str(c) for c in cells), "|")


def header(names):
    row(names)
    print("|---" + "|--:" * names.count("|") + "|")


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def trec(folder, trials, metric):
    """A trial takes a run, or two. It draws 500 queries from the 43, or keeps the 43."""
    values = np.array(
        [
            [
                rg.evaluate(folder / truth, run, metric, min_grade=2).per_query.sort("query")[:, 1]
                for truth in ("qrels.txt", "model-qrels.txt")
            ]
            for run in sorted((folder / "runs").iterdir())
        ]
    )
    header(
        "Of | Queries | By people | Population | These queries | Width | Worth | People alone | "
        "Model alone | ppi_py"
    )
    for paired in (False, True):
        for size, judged in [(500, 10), (500, 20), (500, 50), (43, 10), (43, 20)]:
            random, found = np.random.default_rng(0), []
            for _ in range(trials):
                one, other = random.choice(values, 2, replace=False)
                both = one - other * paired
                people, model = both[:, random.choice(43, size, replace=size > 43)]
                found.append(trec_trial(people, model, judged, both[0].mean()))
            whole, these, alone, model, peer, width, own, worth = np.mean(found, axis=0).tolist()
            shares = [whole if size > 43 else "-", these, f"{width / own:.2f}", f"{worth:+.0f}"]
            row("Difference" if paired else "Mean", size, judged, *shares, alone, model, peer)


def trec_trial(people, model, judged, truth):
    sampled = np.arange(len(people)) < judged
    ours, peer = corrected(np.where(sampled, people, np.nan), model, sampled), np.nan
    if find_spec("ppi_py"):
        from ppi_py import ppi_mean_ci

        peer = holds(
            np.ravel(ppi_mean_ci(people[sampled], model[sampled], model[~sampled], 0.05)), truth
        )
    covered = holds(ours.interval, truth), holds(ours.interval, people.mean())
    rivals = holds(ours.people.interval, truth), holds(ours.model.interval, truth), peer
    return *covered, *rivals, np.ptp(ours.interval), np.ptp(ours.people.interval), ours.worth


def easiest_first(world, rows):
    return rows[np.argsort(-np.take_along_axis(world.model, world.new.argsort(), 1)[rows, -1])]


def pooled_from_old(people, model, runs):
    """People judged the first five of the baseline, and nothing else."""
    top = runs["old"].filter(pl.col("score").rank(descending=True).over("query") <= 5)
    return people.join(top, ["query", "item"], "semi"), model


def failing(people, model, runs):
    """The model lacks every fourth query, and one in twenty of the other pairs."""
    return people, model.filter(pl.col("query") % 4 > 0, pl.int_range(pl.len()) % 20 > 0)


SCENARIOS = {
    "A lenient model": {},
    "It favours the worse run": {"favour": 1},
    "It is useless": {"noise": 50},
    "It gives one grade": {"lenience": 50},
    "It equals people but for 1 query in 10": {"noise": 0, "lenience": 0, "blind": 0.1},
    "success@1": {"metric": "success@1", "favour": 0.5},
    "mrr": {"metric": "mrr", "favour": 0.5},
    "1 query in 10 moves": {"moved": 0.1, "harm": 2, "favour": 1},
    "The same, and one grade": {"moved": 0.1, "harm": 2, "lenience": 50},
    "Queries with nothing relevant are skipped": {"barren": 0.4, "no_relevant": "skip"},
    "Uneven weights": {"weights": 0.7, "favour": 0.5},
    "The model lacks queries and pairs": {"spoil": failing, "favour": 0.5},
    "People judged the easiest queries": {"order": easiest_first, "favour": 0.5},
    "People judged the baseline's results": {"spoil": pooled_from_old},
}


def messy(words, trials, judged):
    """The new run is worse, and the margin is its true loss: a gate may pass 5% of the time."""
    header(
        "Scenario | No verdict | Mean | Difference | Called better | Gate passed | "
        "People alone: difference | People alone: passed"
    )
    for name, settings in SCENARIOS.items():
        if words not in name:
            continue
        steps = {step: settings.pop(step, None) for step in ("order", "spoil")}
        world = World(**settings)
        found = [messy_trial(world, seed, judged, **steps) for seed in range(trials)]
        row(name, *np.mean(found, axis=0).tolist())


def messy_trial(world, seed, judged, order, spoil):
    """An interval counts as wrong only where it is given with no alarm."""
    rows, truth = world.draw(seed), world.truth
    people, model, runs, options = world.tables(order(world, rows) if order else rows)
    people, model = spoil(people, model, runs) if spoil else (people, model)
    given = first(people, judged), runs, world.metric
    options |= {"margin": -truth.difference, "top": 0}
    result = rg.compare(*given, model_truth=model, **options)
    (ours,), mean = result.comparisons, result.evaluations["new"].interval(world.metric)
    alone = t_test(ours.outcome.estimate.people)
    return (
        withheld := bool(ours.withheld),
        withheld or holds(mean, truth.mean),
        withheld or holds(ours.interval, truth.difference),
        ours.verdict == "better",
        result.gate == "pass",
        holds(alone.interval, truth.difference),
        alone.bounds[0] > truth.difference,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["trec", "messy"])
    parser.add_argument("which", nargs="?", default="", metavar="FOLDER|WORDS")
    parser.add_argument("--trials", type=int)
    parser.add_argument("--metric", default="ndcg@10")
    parser.add_argument("--judged", type=int, default=20, help="people's queries in messy")
    given = parser.parse_args()
    if given.table == "trec":
        trec(Path(given.which), given.trials or 2000, given.metric)
    else:
        messy(given.which, given.trials or 200, given.judged)

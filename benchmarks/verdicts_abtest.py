"""How often ``abtest`` is wrong on messy synthetic logs whose truth is known.

Run ``python benchmarks/verdicts_abtest.py [--runs N] [WORDS]``; it prints a Markdown table of the
scenarios whose names hold ``WORDS``. Every scenario uses the same seeds, from ``--seed`` up.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
import polars as pl

import rankgauge as rg

USERS = 6000
OUTCOMES = ("better", "worse", "conflict", "inconclusive", "invalid", "refused")


def people(random, lifts=(0, 0), *, spread=None, shares=None, columns=0):
    """A row for each request, at its clicked position. Users differ in activity and taste.

    Activity is Poisson, or lognormal with ``spread``. Business columns take turns at being rare
    and heavy-tailed like revenue, a count, and a steady measurement.
    """
    visits = 1 + random.poisson(2, USERS)
    if spread:
        visits = np.ceil(random.lognormal(0.5, spread, USERS)).astype(int)
    user = np.repeat(np.arange(1, USERS + 1), visits)
    arm, size = random.choice(len(lifts), USERS + 1, p=shares)[user], len(user)
    click = random.random(size) < random.beta(2, 4, USERS + 1)[user] * (1 + np.array(lifts)[arm])
    kinds = (
        lambda: click * (random.random(size) < 0.2) * random.lognormal(3, 1, size),
        lambda: random.poisson(0.5, size) * 1.0,
        lambda: random.normal(100, 20, size),
    )
    return pl.DataFrame(
        {
            "user": user,
            "variant": pl.Series(list("abc")).gather(arm),
            "device": pl.Series(["mobile", "desktop", "tablet"]).gather(user % 3),
            "position": random.geometric(0.5, size),
            "click": click,
            **{
                f"x{n}": kinds[n % 3]() * random.gamma(9, 1 / 9, USERS + 1)[user]
                for n in range(columns)
            },
        }
    )


def robots(random, count, requests, variant, click, **traffic):
    """Robots of up to twice ``requests`` each, which click always or never."""
    ids = np.repeat(-1 - np.arange(count), random.integers(requests, 2 * requests, count))
    own = pl.DataFrame({"user": ids}).with_columns(variant=pl.lit(variant), position=1, click=click)
    return pl.concat([people(random, **traffic), own], how="diagonal_relaxed")


def logged_out(random, share, **traffic):
    hidden = random.random(USERS + 1) < share
    log = people(random, **traffic)
    return log.with_columns(user=log["user"] * ~hidden[log["user"]])


def unenrolled(random):
    outside = pl.when(pl.col("user") % 5 == 0).then(pl.lit("off")).otherwise("variant")
    return people(random).with_columns(variant=outside)


def scaled(random, column, factor):
    """The variant ranks better, and has ``factor`` times the value in one of five columns."""
    scale = pl.when(variant="b").then(factor).otherwise(1)
    return people(random, (0, 0.15), columns=5).with_columns(pl.col(column) * scale)


def leaving(random):
    """The variant ranks better, and half of its users never come back."""
    stays = (pl.col("variant") == "a") | (pl.col("user") % 2 == 0)
    return people(random, (0, 0.15)).filter(stays | pl.col("user").is_first_distinct())


def business(count):
    return {"business": [f"x{n}" for n in range(count)]}


# Each scenario has its traffic, its options, and the verdicts that would be wrong.
ANY, NOT_BETTER = {*OUTCOMES} - {"inconclusive"}, {*OUTCOMES} - {"better"}
NOT_CONFLICT, GAIN = {*OUTCOMES} - {"conflict"}, (0, 0.15)
SCENARIOS = {
    **{
        f"Equal, {n} business columns": (partial(people, columns=n), business(n), ANY)
        for n in (0, 1, 5, 20)
    },
    **{
        f"Better, {n} business columns": (
            partial(people, lifts=GAIN, columns=n),
            business(n),
            NOT_BETTER,
        )
        for n in (0, 1, 5, 20)
    },
    "Equal, 20 business columns, split 90/10": (
        partial(people, columns=20, shares=(0.9, 0.1)),
        business(20) | {"split": "a=9,b=1"},
        ANY,
    ),
    "Equal, 20 business columns, sequential": (
        partial(people, columns=20),
        business(20) | {"horizon": "sequential"},
        ANY,
    ),
    "Equal, lognormal activity": (partial(people, spread=1.5), {}, ANY),
    "Equal, 8 idle robots in the variant": (
        partial(robots, count=8, requests=300, variant="b", click=False),
        {},
        ANY,
    ),
    "Equal, 8 clicking robots in the variant, lognormal activity": (
        partial(robots, count=8, requests=2000, variant="b", click=True, spread=1),
        {},
        ANY,
    ),
    "Equal, 8 idle robots as busy as the busiest people": (
        partial(robots, count=8, requests=200, variant="b", click=False, spread=1.5),
        {},
        ANY,
    ),
    "Equal, 8 clicking robots as busy as the busiest people": (
        partial(robots, count=8, requests=200, variant="b", click=True, spread=1.5),
        {},
        ANY,
    ),
    "Better, lognormal activity": (partial(people, lifts=GAIN, spread=1.5), {}, NOT_BETTER),
    "Equal, one id for 80% of users": (partial(logged_out, share=0.8), {}, ANY),
    "Equal, 20% of users outside the split": (unenrolled, {"split": "a=1,b=1"}, ANY),
    "Better, one idle robot in the variant": (
        partial(robots, count=1, requests=15_000, variant="b", click=False, lifts=GAIN),
        {},
        NOT_BETTER,
    ),
    "Better, 3 clicking robots in the control": (
        partial(robots, count=3, requests=1000, variant="a", click=True, lifts=GAIN),
        {},
        NOT_BETTER,
    ),
    "Better nDCG, but revenue halves": (
        partial(scaled, column="x0", factor=0.5),
        business(5),
        NOT_CONFLICT,
    ),
    "Better nDCG, but users leave": (leaving, {}, NOT_CONFLICT),
    "One variant better and one worse": (partial(people, lifts=(0, 0.2, -0.2)), {}, {"better"}),
}


def simulate(traffic, options, seeds):
    """How often each outcome occurs. ``alarm`` counts p < 0.05 in the primary metric."""
    counts = Counter()
    for seed in seeds:
        log = traffic(np.random.default_rng(seed)).with_row_index("request").with_columns(item=1)
        try:
            result = rg.abtest(log, **options)
        except rg.InputError:
            counts["refused"] += 1
        else:
            counts.update({result.verdict: 1, "alarm": int(result.effects[0].p_value < 0.05)})
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="")
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(f"| Truth and traffic | p < 0.05 | {' | '.join(OUTCOMES)} | Wrong or missed |")
    print("|---" + "|--:" * (len(OUTCOMES) + 2) + "|")
    for name, (traffic, options, wrong) in SCENARIOS.items():
        if args.words in name:
            counts = simulate(traffic, options, range(args.seed, args.seed + args.runs))
            cells = [counts["alarm"], *(counts[o] for o in OUTCOMES), sum(counts[o] for o in wrong)]
            print(f"| {name} | {' | '.join(f'{n / args.runs:.1%}' for n in cells)} |", flush=True)


if __name__ == "__main__":
    main()

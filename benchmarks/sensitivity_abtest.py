"""False alarms of CUPED and of interleaving, and the traffic that each saves, on synthetic users.

python benchmarks/sensitivity_abtest.py [alarms] [daily] [replays] [traffic] [--runs N] [--seed N]
"""

import argparse
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

import rankgauge as rg

DAYS, QUERIES, CANDIDATES, PAGE = 14, 200, 12, 6
START = np.datetime64("2026-03-02", "us")


@dataclass(frozen=True)
class World:
    """``taste`` is the correlation of a returning user's eagerness between the two periods."""

    users: int = 4000
    new: float = 0.0
    taste: float = 1.0
    robots: int = 0


WORLDS = {
    "Stable users": World(),
    "30% new users, drifting tastes, 5 robots": World(new=0.3, taste=0.8, robots=5),
}


@cache
def pages(noise):
    """Each candidate's appeal, and the lists of a, of b, and interleaved with either one first.

    The rankers sort by appeal plus noise, of size 1 for a and ``noise`` for b.
    """
    random = np.random.default_rng(0)
    quality = random.normal(size=(QUERIES, CANDIDATES))
    mistakes = 0.8 * random.normal(size=quality.shape) + 0.6 * random.normal(
        size=(2, *quality.shape)
    )
    ranked = np.argsort(-quality - np.array([1, noise])[:, None, None] * mistakes)
    mixed, teams = np.zeros((2, 2, QUERIES, PAGE), int)
    for query in range(QUERIES):
        rankings = dict(zip((0, 1), ranked[:, query].tolist(), strict=True))
        for coin, request in enumerate(either_first()):
            mixed[coin, query], own = rg.interleave(rankings, request, PAGE)
            teams[coin, query] = [2 if team is None else team for team in own]
    return 1 / (1 + np.exp(1.5 - 1.5 * quality)), ranked[..., :PAGE], mixed, teams


def either_first():
    """A request id for each side of the coin."""
    return {rg.interleave({0: ["x"], 1: ["y"]}, id).teams[0]: id for id in range(20)}.values()


def simulate(seed, world, noise=None, interleaved=False):
    """The test's log and, for an A/B test, that of the period before.

    Without ``noise`` the truth is equality: both variants get ranker a, and interleaved lists of
    two unequal rankers get clicks that ignore relevance.
    """
    random, size = np.random.default_rng(seed), world.users
    appeal, ranked, mixed, teams = pages(noise or 0.5)
    rate, eager = random.lognormal(1, 1.3, size), random.normal(size=size)
    rate[: world.robots], eager[: world.robots] = 3000, 3
    arm = random.integers(2, size=size)

    def period(rate, eager, first_day):
        user = np.repeat(np.arange(size), random.poisson(rate))
        query, coin = (random.integers(n, size=len(user)) for n in (QUERIES, 2))
        ranker = arm[user] * (noise is not None and first_day == 0)
        items = mixed[coin, query] if interleaved else ranked[ranker, query]
        liked = 0.5 if interleaved and noise is None else appeal[query[:, None], items]
        position = np.arange(1, PAGE + 1)
        chance = liked / position / (1 + np.exp(-1.5 * eager[user, None]))
        time = START + (first_day + random.integers(DAYS, size=len(user))).astype("m8[D]")
        columns = {"request": np.arange(len(user)), "user": user, "time": time}
        log = {name: np.repeat(column, PAGE) for name, column in columns.items()}
        groups = teams[coin, query].ravel() if interleaved else arm[log["user"]]
        log["team" if interleaved else "variant"] = pl.Series(["a", "b", None]).gather(groups)
        log |= {"item": items.ravel(), "position": np.tile(position, len(user))}
        return pl.DataFrame(log | {"click": (random.random(items.shape) < chance).ravel()})

    log = period(rate, eager, 0)
    if interleaved:
        return log, None
    earlier = world.taste * eager + np.sqrt(1 - world.taste**2) * random.normal(size=size)
    return log, period(rate * (random.random(size) >= world.new), earlier, -DAYS)


def alarm(log, before, **options):
    result = rg.abtest(log, before=before, **options)
    return result.effects[0].direction != 0


def daily_alarm(log, before, world):
    ends = START + np.arange(1, DAYS + 1).astype("m8[D]")
    options = {"horizon": "sequential", "planned_users": world.users}
    return any(alarm(log.filter(pl.col("time") < end), before, **options) for end in ends)


def false_alarms(seeds, daily):
    print(f"| Users | Method | False alarms, {'daily' if daily else 'fixed'} |\n|---|---|--:|")
    for name, world in WORLDS.items():
        for method in ("CUPED", "Interleaving"):
            logs = (simulate(seed, world, interleaved=method != "CUPED") for seed in seeds)
            alarms = [daily_alarm(*own, world) if daily else alarm(*own) for own in logs]
            print(f"| {name} | {method} | {np.mean(alarms):.1%} |", flush=True)


def replays(seeds):
    """Daily analyses of 500 A/A splits of each of three logs. It is quicker than new logs."""
    print("| Users | Method | False alarms, daily replays |\n|---|---|--:|")
    for name, world in WORLDS.items():
        for method, users in (("CUPED", world.users // 2), ("Interleaving", world.users)):
            options = {"horizon": "sequential", "planned_users": users, "replays": 500}
            logs = (simulate(seed, world, interleaved=method != "CUPED") for seed in seeds[:3])
            found = [rg.abtest(log, before=before, **options).replay for log, before in logs]
            rate = np.mean([replay.false_positive_rate for replay in found])
            print(f"| {name} | {method} | {rate:.1%} |", flush=True)


def needed(results):
    """The users that find the true effect with chance 80%, from the estimates' actual spread."""
    estimates = np.array([result.effects[0].difference for result in results])
    return (2.8 * estimates.std(ddof=1) / estimates.mean()) ** 2


def traffic(seeds, noise=0.7):
    print("| Users | Method | Found | Users needed | Less traffic |\n|---|---|--:|--:|--:|")
    for name, world in WORLDS.items():
        found = {"A/B test": [], "CUPED": [], "Interleaving": []}
        for seed in seeds:
            log, before = simulate(seed, world, noise)
            mixed = simulate(seed, world, noise, interleaved=True)[0]
            results = rg.abtest(log), rg.abtest(log, before=before), rg.abtest(mixed)
            for own, result in zip(found.values(), results, strict=True):
                result.source = None  # It would keep the log in memory.
                own.append(result)
        truth = np.mean([result.effects[0].difference for result in found["CUPED"]])
        plain = np.std([result.effects[0].difference for result in found["A/B test"]], ddof=1)
        sizes = {"A/B test": (2.8 * plain / truth) ** 2}
        sizes |= {method: needed(found[method]) for method in ("CUPED", "Interleaving")}
        for method, size in sizes.items():
            power = np.mean([result.effects[0].direction > 0 for result in found[method]])
            cells = f"{power:.0%} | {size * world.users:,.0f} | {sizes['A/B test'] / size:.1f}x"
            print(f"| {name} | {method} | {cells} |", flush=True)
        lift = np.mean([result.effects[0].lift for result in found["CUPED"]])
        removed = np.mean([result.variance_removed for result in found["CUPED"]])
        print(f"nDCG rose by {lift:.1%}; CUPED reported {removed:.0%} of the variance removed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["alarms", "daily", "replays", "traffic"])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    seeds = range(given.seed, given.seed + given.runs)
    for part in given.parts:
        if part in ("alarms", "daily"):
            false_alarms(seeds, part == "daily")
        else:
            {"replays": replays, "traffic": traffic}[part](seeds)

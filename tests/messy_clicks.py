"""Synthetic click logs from users who differ, with their true curve and rankers' true clicks."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from click_worlds import RANKS, World

CURVE = RANKS**-0.8
PATIENCE = np.linspace(0.4, 1.6, 999)  # A user's curve is CURVE to one of these powers.
TRUE_CURVE = (CURVE ** PATIENCE[:, None]).mean(0)


@dataclass(frozen=True)
class Mess:
    """How a log departs from independent requests of one kind of user."""

    users: int = 300
    spread: float = 1.0  # of the logarithm of a user's activity
    queries: int = 50
    robots: float = 0.0  # the share of requests from two ids that click at random
    shared: float = 0.0  # the share from visitors who come once, and all have the id ``visitor``
    visitor: int | None = -1
    by_user: bool = False  # Each user keeps one of the two logged rankers, as in an A/B test.
    named: bool = True  # The log has a user column.
    cascade: bool = (
        False  # Users read from the top, and stop after a click with a chance of their own.
    )

    def log(self, seed, searches=10_000):
        """The world, its two logged rankers, and their log, of which 30% has a random swap."""
        world = World(self.queries, seed=seed)
        random, rankers = world.random, np.array([world.ranker(), world.ranker()])
        activity = random.lognormal(0, self.spread, self.users)
        user = random.choice(self.users, searches, p=activity / activity.sum())
        kind = random.random(searches)
        robot, visitor = kind < self.robots, kind > 1 - self.shared
        person = np.where(visitor, self.users + np.arange(searches), user)
        patience = random.choice(PATIENCE, self.users + searches)[person, None]
        eagerness = random.uniform(0.75, 1.25, self.users + searches)[person, None]

        query = random.choice(self.queries, searches, p=world.traffic)
        original, swapped = (
            np.tile(RANKS, (searches, 1)),
            np.flatnonzero(random.random(searches) < 0.3),
        )
        other = random.integers(1, 10, len(swapped))
        original[swapped, 0], original[swapped, other] = other + 1, 1
        served = person % 2 if self.by_user else random.integers(2, size=searches)
        shown = np.take_along_axis(rankers[served, query], original - 1, 1)

        chance = world.liked[query[:, None], shown] * eagerness * CURVE**patience
        if self.cascade:
            chance = np.full(shown.shape, 0.3)
        click = random.random(shown.shape) < np.where(robot[:, None], 0.5, chance)
        if self.cascade:
            stops = click & (random.random(shown.shape) < patience / 2)
            click &= stops.cumsum(1) - stops == 0
        ids = pl.Series(np.where(robot, -2 - user % 2, user)).scatter(
            np.flatnonzero(visitor), self.visitor
        )
        requests = {"request": np.arange(searches), "query": query, "user": ids}
        log = pl.DataFrame(requests)[np.arange(searches).repeat(10)].with_columns(
            item=shown.ravel(),
            position=np.tile(RANKS, searches),
            original_position=original.ravel(),
            click=click.ravel(),
        )
        return world, rankers, log if self.named else log.drop("user")

    def curve(self, model):
        """What ``model`` should find. Under ``sdbn`` that is the chance of a click at or below
        each position, or of none at all, which is known only for cascade users.
        """
        if model != "sdbn":
            return TRUE_CURVE
        reading = (1 - 0.3 * PATIENCE[:, None] / 2) ** (RANKS - 1)
        return reading.mean(0) * (1 - 0.7 ** (11 - RANKS)) + 0.7**10


def true_difference(world, rankers, new):
    """The clicks per request that ``new`` would gain over the logged mix of rankers and swaps."""
    seen = TRUE_CURVE
    swapped = np.append(seen[1:].mean(), seen[1:] * 8 / 9 + seen[0] / 9)
    logged = [world.clicks_per_request(old, 0.7 * seen + 0.3 * swapped) for old in rankers]
    return world.clicks_per_request(new, seen) - np.mean(logged)


def ranker_that_gains(world, rankers, gain):
    """The best ranker, with pairs of items exchanged until it gains ``gain`` within 0.0005."""
    new = world.ranker(0)
    while (gap := true_difference(world, rankers, new) - gain) > 0.0005:
        tried, pair = new.copy(), world.random.choice(10, 2)
        query = world.random.choice(world.queries, p=world.traffic)
        tried[query, pair] = tried[query, pair[::-1]]
        if -0.0005 <= true_difference(world, rankers, tried) - gain < gap:
            new = tried
    return new

"""Synthetic logs with a shuffled arm or logged propensities, whose truth is known."""

import numpy as np
import polars as pl

CURVE = np.arange(1, 13) ** -0.7
ITEMS, SLOTS = 12, 3


def hotel_log(seed, searches=4000, share=0.3, users=0):
    """No search comes twice, long lists hold worse items, and only clicked searches are kept.

    ``liked`` is each row's true attractiveness. Users, if any, differ in how steep their curve is.
    """
    rng = np.random.default_rng(seed)
    length = rng.choice([4, 8, 12], searches)
    liked = rng.beta(1, 3, (searches, 12)) * (3 / length)[:, None]
    shown, shuffled = np.arange(12) < length[:, None], rng.random(searches) < share
    order = np.where(shuffled[:, None], rng.random(liked.shape), -liked)
    liked = np.take_along_axis(liked, np.where(shown, order, np.inf).argsort(1), 1)
    user = rng.integers(users or 1, size=searches)
    patience = rng.choice([0.4, 1.6], users)[user, None] if users else 1
    click = shown & (rng.random(liked.shape) < liked * CURVE * np.where(CURVE < 1, patience, 1))
    search, position = np.nonzero(shown)
    log = pl.DataFrame(
        {
            "srch_id": search,
            "prop_id": np.arange(len(search)),
            "position": position + 1,
            "random_bool": shuffled[search].astype(int),
            "click_bool": click[shown].astype(int),
            "liked": liked[shown],
        }
    )
    return log.with_columns(user=user[search]) if users else log


def clicked_only(log):
    return log.filter(pl.col("click_bool").any().over("srch_id"))


def bandit_log(seed, requests=4000, rate=0.3, greed=1.5, users=0):
    """A policy that follows the device, which is not logged, and records each slot's chance.

    Gives the log, the click rate of each item in each slot, and the policy's clicks per request.
    """
    world, rng = np.random.default_rng(0), np.random.default_rng(seed)
    clicks = rate * world.random((2, ITEMS, 1)) * world.uniform(0.5, 1, (2, ITEMS, SLOTS))
    lists = np.array([world.permutation(ITEMS)[:SLOTS] for _ in range(300)])
    earned = clicks[:, lists, np.arange(SLOTS)].sum(2)
    policy = np.exp(greed * earned / earned.std())
    policy /= policy.sum(1, keepdims=True)
    chances = np.einsum("dl,lsi->dis", policy, lists[..., None] == np.arange(ITEMS))
    user = rng.integers(users or requests, size=requests)
    device = rng.integers(2, size=users)[user] if users else rng.integers(2, size=requests)
    drawn = [rng.choice(len(lists), requests, p=own) for own in policy]
    cell = device[:, None], lists[np.choose(device, drawn)], np.arange(SLOTS)
    keenness = rng.choice([0.2, 1.8], users)[user, None] if users else 1
    log = pl.DataFrame(
        {
            "request": np.arange(requests).repeat(SLOTS),
            "item": cell[1].ravel(),
            "position": np.tile(np.arange(SLOTS) + 1, requests),
            "click": (rng.random((requests, SLOTS)) < clicks[cell] * keenness).ravel(),
            "propensity_score": chances[cell].ravel(),
        }
    )
    logged = (policy * earned).sum(1).mean()
    return log.with_columns(user=user.repeat(SLOTS)) if users else log, clicks.mean(0), logged


def curve_coverage(result):
    """The share of positions whose interval covers. One with no estimate counts as a miss."""
    pairs = zip(result.intervals[1:], CURVE[1:], strict=False)
    return sum(low <= truth <= high for (low, high), truth in pairs) / len(CURVE[1:])


def earned_by(ranking, clicks):
    return clicks[ranking, np.arange(SLOTS)].sum()

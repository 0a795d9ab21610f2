"""Synthetic click logs whose examination curve and attractiveness are known."""

from dataclasses import dataclass

import numpy as np
import polars as pl

RANKS = np.arange(1, 11)
CURVES = {
    "1/rank": 1 / RANKS,
    "1/sqrt(rank)": RANKS**-0.5,
    "geometric": 0.8 ** (RANKS - 1),
    "fold": np.array([1, 0.95, 0.9, 0.5, 0.45, 0.4, 0.2, 0.2, 0.2, 0.3]),
    "second first": np.array([0.8, 1, 0.7, 0.6, 0.5, 0.45, 0.4, 0.35, 0.3, 0.3]),
}


@dataclass
class World:
    """Zipf queries whose items have grades 0 to 4. A ranking is an array of items by query."""

    queries: int = 1000
    items: int = 10
    zipf: float = 1.0
    seed: int = 0

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        shares = [0.4, 0.25, 0.2, 0.1, 0.05]
        self.grades = self.random.choice(5, (self.queries, self.items), p=shares)
        self.liked = 0.05 + 0.75 * (2.0**self.grades - 1) / 15
        self.traffic = np.arange(1.0, self.queries + 1) ** -self.zipf
        self.traffic /= self.traffic.sum()

    def ranker(self, noise=1.0):
        return np.argsort(-self.grades - self.random.normal(0, noise, self.grades.shape))[:, :10]

    def run(self, ranking):
        query, rank = np.indices(ranking.shape)
        return pl.DataFrame(
            {"query": query.ravel(), "item": ranking.ravel(), "rank": rank.ravel() + 1}
        )

    def clicks_per_request(self, ranking, curve):
        return self.traffic @ np.take_along_axis(self.liked, ranking, 1) @ curve

    def log(self, searches, curve, rankers=None, swaps=0.0, cascade=False):
        """Each search gets one of ``rankers``. Cascade users stop after a click with chance 0.6."""
        random = self.random
        rankers = np.array([self.ranker(), self.ranker()] if rankers is None else rankers)
        query = random.choice(self.queries, searches, p=self.traffic)
        shown = rankers[random.integers(len(rankers), size=searches), query]
        columns = {}
        if swaps:
            original = np.tile(RANKS, (searches, 1))
            rows = np.flatnonzero(random.random(searches) < swaps)
            other = random.integers(1, 10, len(rows))
            original[rows, 0], original[rows, other] = other + 1, 1
            shown = np.take_along_axis(shown, original - 1, 1)
            columns["original_position"] = original.ravel()
        click = random.random(shown.shape) < self.liked[query[:, None], shown] * curve
        if cascade:
            stops = click & (random.random(shown.shape) < 0.6)
            click &= stops.cumsum(1) - stops == 0
        columns |= {"request": np.arange(searches).repeat(10), "query": query.repeat(10)}
        columns |= {"item": shown.ravel(), "position": np.tile(RANKS, searches)}
        return pl.DataFrame(columns | {"click": click.ravel().astype(np.int8)})


def error(estimate, curve):
    """The mean relative error below position 1."""
    return np.abs(np.array(estimate)[1:] / (curve / curve[0])[1:] - 1).mean()

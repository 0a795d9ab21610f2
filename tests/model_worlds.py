"""Synthetic queries graded by people and by a model, of which people's mean is known.

A world is a large population. A trial draws its queries from it, and people judge the first few.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

import rankgauge as rg

ITEMS, POPULATION = 12, 20_000


@dataclass
class World:
    """``new`` differs from ``old`` on a share ``moved`` of the queries, with ``harm`` more noise.

    The model sees each grade with ``noise``, is lenient, and adds ``favour`` to the top of ``new``.
    """

    metric: str = "ndcg@5"
    harm: float = 0.3
    moved: float = 1.0
    noise: float = 0.5
    lenience: float = 0.3
    favour: float = 0.0
    blind: float = 0.0  # the share of queries on which the model reads the grades backwards
    barren: float = 0.0  # the share of queries with nothing relevant
    weights: float = 0.0  # the spread of their logarithm; heavy queries are easier
    no_relevant: str = "zero"

    def __post_init__(self):
        random, shape = np.random.default_rng(0), (POPULATION, ITEMS)

        def some(share):
            return random.random((POPULATION, 1)) < share

        ease = random.normal(size=(POPULATION, 1))
        worth = random.normal(0.4 + 0.3 * ease, 1, shape) - 1.9 * some(self.barren)
        blur = np.exp(0.3 - 0.5 * ease)
        self.old = worth + blur * random.normal(size=shape)
        other = worth + blur * (1 + self.harm) * random.normal(size=shape)
        self.new = np.where(some(self.moved), other, self.old)
        liked = self.new >= np.sort(self.new)[:, [-3]]
        seen = np.where(some(self.blind), 1 - worth, worth) + self.noise * random.normal(size=shape)
        self.people = worth.round().clip(0, 3)
        self.model = (seen + self.lenience + self.favour * liked).round().clip(0, 3)
        self.weight = np.exp(self.weights * ease[:, 0])

    def tables(self, rows):
        """People's and the model's grades, the runs and the options, for these queries."""

        def table(name, values):
            query, item = np.divmod(np.arange(len(rows) * ITEMS), ITEMS)
            return pl.DataFrame({"query": query, "item": item, name: values[rows].ravel()})

        runs = {"old": table("score", self.old), "new": table("score", self.new)}
        options = {"no_relevant": self.no_relevant}
        if self.weights:
            options["queries"] = {"query": np.arange(len(rows)), "weight": self.weight[rows]}
        return table("grade", self.people), table("grade", self.model), runs, options

    def draw(self, seed, queries=300):
        return np.random.default_rng(seed).choice(POPULATION, queries, replace=False)

    @cached_property
    def truth(self):
        """The contrast that people would give on the whole population."""
        people, _, runs, options = self.tables(np.arange(POPULATION))
        return rg.compare(people, runs, self.metric, **options).comparisons[0]


def first(table, queries):
    return table.filter(pl.col("query") < queries)

"""The options of an evaluation beyond a metric's definition. Nothing heavy is imported here."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.options import (
    Settings,
    capped,
    mapping,
    number,
    option,
    several,
    source,
    switch,
    whole,
)
from rankgauge.scoring.definitions import LARGEST_CUTOFF

TIERS = ("head", "torso", "tail")


@dataclass(frozen=True)
class Grouping(Settings):
    """Options for segments, weights and which queries count."""

    queries: Any = option(None, "table of query, text, weight, k, frequency and segments", source)
    by: tuple[str, ...] = option(
        (), "report by this column; frequency gives head, torso and tail", several(), repeat=True
    )
    weight: str | None = option(
        None, "column that weights the mean, or none (default: the queries table's weight)"
    )
    cutoffs: Mapping[str, int] | None = option(
        None,
        "k of @k metrics in each segment of the first --by, such as mobile=3,desktop=10",
        mapping(str, capped(whole(1), LARGEST_CUTOFF, "a cutoff up to")),
    )
    segment_weights: Mapping[str, float] | None = option(
        None,
        "fixed shares that pool the segments of the first --by (default with --cutoffs: equal)",
        mapping(str, number(0)),
    )
    min_results: int = option(0, "leave out queries with fewer results", whole())
    min_judgments: int = option(0, "leave out queries with fewer judgments", whole())
    orders: Mapping[str, Sequence[str]] | None = None  # of the columns with ordered categories


@dataclass(frozen=True)
class Recommending(Settings):
    """Options for recommenders."""

    exclude: Any = option(
        None, "table of user and item: seen items, which leave the rankings and the truth", source
    )
    train: Any = option(
        None, "table of user and item: past interactions, which tell an item's popularity", source
    )
    by_item: str | None = option(
        None, "also measure each group of relevant items: popularity, or a column of items"
    )

    def method(self) -> dict[str, Any]:
        """The options in force, with each table by its path."""
        return {
            name: os.fspath(value) if isinstance(value, str | os.PathLike) else "table"
            for name, value in vars(self).items()
            if value is not None
        }


@dataclass(frozen=True)
class Correcting(Settings):
    """Options for grades from a model."""

    model_truth: Any = option(
        None,
        "a model's grades for all queries, which people's for a random sample (the truth) correct",
        source,
    )


def _bands(value: Any) -> tuple[float, ...]:
    bounds = several(number(0, 1))(value)
    if len(bounds) != 3 or any(later >= bound for bound, later in pairwise(bounds)):
        raise ValueError("give three falling numbers, such as 0.9,0.7,0.5")
    return tuple(bounds)


@dataclass(frozen=True)
class Auditing(Settings):
    """Options of the audit."""

    audit: bool = option(False, "check the data, and show quality bands beside chance", switch)
    bands: tuple[float, ...] = option(
        (0.9, 0.7, 0.5), "lowest nDCG of excellent, needs work and poor", _bands
    )
    min_relevant: int | None = option(
        None, "relevant items that a query should have (default: k)", whole(1)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.audit and (self.min_relevant or self.bands != Auditing.bands):
            raise InputError(
                "bands and min_relevant belong to the audit. Add --audit (audit=True)."
            )

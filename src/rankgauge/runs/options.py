"""The options of diff, fuse and tune. Nothing heavy is imported here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rankgauge.base.options import Settings, capped, mapping, number, option, several, source, whole

METHODS = ("rrf", "sum")
MATRIX_DEPTH = 1000  # how far a run that scores every item is read, unless a depth is given
NOT_FOR_RUNS = ("subtopics", "group_sizes")  # reading options that only a truth has
_DEPTH = f"how far down each run is read (default: whole; {MATRIX_DEPTH} for Factors and Scores)"
_RRF_K = "rrf adds 1 / (this + rank)"
_depth = capped(whole(1), 10**7)


def _weights(value: Any) -> dict[str, float] | tuple[float, ...]:
    named = isinstance(value, Mapping) or "=" in str(value)
    parsed: Any = (mapping(str, number(0, 1e100)) if named else several(number(0, 1e100)))(value)
    if not any(parsed.values() if named else parsed):
        raise ValueError("give at least one run a weight above 0")
    return dict(parsed) if named else tuple(parsed)


@dataclass(frozen=True)
class Opening(Settings):
    """Options for the runs."""

    depth: int | None = option(None, _DEPTH, _depth)
    order: str | None = option(
        None, "the column that ranks a run that has both", choices=("score", "rank")
    )
    queries: Any = option(None, "table of query and text; a live engine is asked these", source)
    exclude: Any = option(None, "table of user and item: seen items, which leave the runs", source)


@dataclass(frozen=True)
class Diffing(Settings):
    """Options for the overlap."""

    persistence: float = option(
        0.9, "RBO's chance of reading on; lower values stress the top", number(0, 1, strict=True)
    )
    k: int = option(10, "the cutoff of the Jaccard index", capped(whole(1), 1000), flag="-k --k")
    top: int = option(10, "how many of the most changed queries to list", whole())
    items: Any = option(None, "table of item and text, for the report", source)


@dataclass(frozen=True)
class Fusing(Settings):
    """Options for fusion."""

    method: str = option("rrf", "add reciprocal ranks, or scores scaled to 0..1", choices=METHODS)
    weights: Mapping[str, float] | tuple[float, ...] | None = option(
        None, "one for each run, by name or in order, as in 0.3,0.7 (default: 1 each)", _weights
    )
    rrf_k: float = option(60.0, _RRF_K, number(0, 1e6))


@dataclass(frozen=True)
class Tuning(Settings):
    """Options for the search."""

    method: str | None = option(
        None, "how runs are fused (default: sum, or rrf if a run has no scores)", choices=METHODS
    )
    rrf_k: float = option(60.0, _RRF_K, number(0, 1e6))
    depth: int | None = option(
        None, f"{_DEPTH}; a tuned engine is searched at least as deep as the metric reads", _depth
    )
    trials: int = option(
        300, "the most settings to try; a larger grid is sampled", capped(whole(2), 1000)
    )
    folds: int = option(10, "the folds of the cross-validation", capped(whole(2), 20))
    seed: int = option(0, "for the folds, and for sampling the grid", whole())
    queries: Any = option(None, "table of query, text and weight; an engine is asked these", source)
    weight: str | None = option(
        None, "column that weights the mean, or none (default: the queries table's weight)"
    )
    exclude: Any = option(
        None, "table of user and item: seen items, which leave the rankings and the truth", source
    )

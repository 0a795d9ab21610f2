"""The options of ``pool``. Nothing heavy is imported here."""

from dataclasses import dataclass
from typing import Any

from rankgauge.base.options import Settings, capped, option, source, whole
from rankgauge.labels.grade_scale import grade_scale

MOST_CHOICES = 10  # grades to choose from on the page, one for each digit key
DEEPEST = 100_000


@dataclass(frozen=True)
class Pooling(Settings):
    """Options of the pool."""

    k: int = option(10, "how deep each run is pooled", capped(whole(1), DEEPEST), flag="-k --k")
    budget: int | None = option(None, "the most pairs to list (default: all)", whole(1))
    sample: int | None = option(
        None, "draw this many queries at random, and list all their unjudged pairs", whole(1)
    )
    trials: int = option(
        300,
        "the most settings of an engine to pool, as in tune",
        capped(whole(2), 1000),
    )
    seed: int = option(0, "draws the sample, and orders pairs that matter equally", whole())
    queries: Any = option(None, "table of query, text and weight", source)
    items: Any = option(None, "table of item and text", source)
    scale: tuple[float, ...] | None = option(
        None,
        "the grades that people choose from (default: the truth's, or 0-3)",
        grade_scale,
        also=[str],
    )
    exclude: Any = option(None, "table of user and item: seen items, which are not pooled", source)
    order: str | None = option(
        None, "the column that ranks a run that has both", choices=("score", "rank")
    )
    combine: str | None = option(
        None, "settle repeated judgments that disagree", choices=("max", "mean", "last")
    )

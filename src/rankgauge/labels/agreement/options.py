"""Options for measuring agreement."""

from dataclasses import dataclass
from typing import Any

from rankgauge.base.options import Settings, option, several, source, whole
from rankgauge.labels.grade_scale import grade_scale


@dataclass(frozen=True)
class Agreeing(Settings):
    """Options for agreement."""

    raters: tuple[str, ...] = option(
        (), "the columns that each hold one rater's grades (default: those of numbers)", several()
    )
    scale: tuple[float, ...] | None = option(
        None, "the valid grades, as 0-3 or 0,1,3; others are left out", grade_scale, also=[str]
    )
    merge: str = option(
        "median", "how a pair's grades become one truth", choices=("median", "majority")
    )
    combine: str | None = option(
        None, "settle one rater's repeated grades that disagree", choices=("max", "mean", "last")
    )
    metric: str = option("ndcg@10", "the metric that orders the runs", flag="-m --metric")
    top: int = option(10, "how many disputed pairs to list", whole())
    queries: Any = option(None, "a table with each query's text", source)
    items: Any = option(None, "a table with each item's text", source)

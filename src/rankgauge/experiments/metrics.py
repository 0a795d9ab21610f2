"""The metrics of an experiment. Each is one total over another, and is declared here alone.

To add one, add a line to ``METRICS``. This one gives the share of requests with a purchase::

    Metric("purchase_share", Total("purchased", pl.col("purchase"), np.maximum), REQUESTS)

It then appears in results, JSON, segments and reports, on every engine, for each log that has
the columns it reads. The monitor stores only ``BUILT_IN`` totals, and shows the metrics of those.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from rankgauge.inputs.logs.amounts import is_wait


@dataclass(frozen=True)
class Total:
    """A number for each request, which is added up for each user.

    ``rows`` gives a value for each row of the log, with blanks as 0, and ``combine`` makes one
    number of a request's values, whose size is capped at ``limit``. Totals with the same name
    are the same total.
    """

    name: str
    rows: pl.Expr | None = field(default=None, compare=False)  # None for the built-in totals
    combine: np.ufunc = field(default=np.add, compare=False)
    limit: float = field(default=math.inf, compare=False)

    @property
    def columns(self) -> list[str]:
        """The columns of the log that it reads."""
        return [] if self.rows is None else self.rows.meta.root_names()

    @property
    def mean(self) -> str:
        """The name of a user's mean of it per request."""
        return "users" if self == REQUESTS else f"mean:{self.name}"


USERS = Total("users")  # 1 for each user, and only ever a denominator
REQUESTS, NDCG, REWARD, CLICKED = BUILT_IN = tuple(
    map(Total, ("requests", "ndcg", "reward", "clicked"))
)


@dataclass(frozen=True)
class Metric:
    """A variant's sum of ``numerator`` over its sum of ``denominator``."""

    name: str
    numerator: Total
    denominator: Total
    guardrail: bool = False  # A significant harm makes the verdict a conflict.
    lower_is_better: bool = False
    bounds: tuple[float, ...] = (0,)  # values at which nearly all users can sit

    @property
    def totals(self) -> list[Total]:
        return [self.numerator, self.denominator]

    @property
    def per_user(self) -> bool:
        return self.denominator == USERS


METRICS = [
    Metric("ndcg", NDCG, REQUESTS, bounds=(0, 1)),
    Metric("reward", REWARD, REQUESTS, guardrail=True),
    Metric("click_share", CLICKED, REQUESTS, bounds=(0, 1)),
    Metric("requests_per_user", REQUESTS, USERS, guardrail=True, bounds=(0, 1)),
    Metric("reward_per_user", REWARD, USERS, guardrail=True),
]


def business_metrics(column: str, name: str, *, lower_is_better: bool) -> list[Metric]:
    """The guardrails of a number column.

    A cost such as latency has no total per user, which would rise when users merely return more.
    A latency is the mean over the requests that have one, since a blank is no wait of 0.
    """
    total = Total(f"business:{column}", pl.col(column))
    measured = Total(f"measured:{column}", pl.col(column) != 0, np.maximum)
    requests = measured if is_wait(column) else REQUESTS
    each = Metric(name, total, requests, guardrail=True, lower_is_better=lower_is_better)
    per_user = Metric(f"{name}_per_user", total, USERS, guardrail=True)
    return [each] if lower_is_better else [each, per_user]

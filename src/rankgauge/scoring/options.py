"""The choices that define a metric's value, and what each defaults to."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

from rankgauge.base.errors import unknown
from rankgauge.base.options import (
    Settings,
    capped,
    mapping,
    number,
    option,
    several,
    switch,
    whole,
)
from rankgauge.scoring.conventions import CONVENTIONS, OTHER_NAMES
from rankgauge.scoring.definitions import LARGEST_CUTOFF, Metric

LARGEST_GRADE = 1e100  # Sums and squares of grades stay finite.
GAINS = ("linear", "exponential", "binary")
DISCOUNTS = ("log", "jarvelin", "reciprocal")


def _gain(value: Any) -> str | dict[float, float]:
    if isinstance(value, str) and "=" not in value:
        if value not in GAINS:
            raise unknown("gain", value, [*GAINS, "a map such as 1=1,2=3,3=7"])
        return value
    return dict(sorted(mapping(number(), number(0, LARGEST_GRADE))(value).items()))


def _discount(value: Any) -> str | tuple[float, ...]:
    if isinstance(value, str) and value[:1].isalpha():
        if value not in DISCOUNTS:
            raise unknown("discount", value, [*DISCOUNTS, "weights such as 1,0.6,0.3"])
        return value
    if isinstance(value, int | float):
        raise ValueError("give a name or a list of weights; log_base sets the logarithm's base")
    weights = several(number(0, 1e6))(value)
    if not weights or not weights[0] or any(later > w for w, later in pairwise(weights)):
        raise ValueError("give position weights that start above 0 and never rise")
    return tuple(weights)


def _log_base(value: Any) -> float:
    return math.e if value == "e" else float(number(1, strict=True)(value))


def _rule(help: str, *choices: str) -> Any:
    """An option whose default is its first choice. 0 and 1 may stand for "zero" and "one"."""

    def parse(value: Any) -> str:
        word = {"0": "zero", "1": "one"}.get(str(value).removesuffix(".0"), value)
        if word not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return str(word)

    numbers = [value for value, word in enumerate(("zero", "one")) if word in choices]
    return option(choices[0], help, parse, also=[*choices, *numbers])


def _bits(value: Any) -> int:
    if str(value) not in ("32", "64"):
        raise ValueError("give 32 or 64")
    return int(value)


@dataclass(frozen=True)
class Options(Settings):
    """Options that define the metrics.

    Build with ``pick``, which lays the options given over their convention's.
    """

    convention: str | None = option(
        None, "reproduce another tool", choices=CONVENTIONS, also=OTHER_NAMES
    )
    gain: str | Mapping[float, float] = option(
        "linear", "linear, exponential, binary, or a map such as 1=1,2=3,3=7", _gain, also=GAINS
    )
    discount: str | tuple[float, ...] = option(
        "log",
        "log, jarvelin, reciprocal, or position weights such as 1,0.6,0.3",
        _discount,
        also=DISCOUNTS,
    )
    log_base: float = option(2.0, "base of the log and jarvelin discounts", _log_base, also=["e"])
    ideal: str = option(
        "judged",
        "what the ideal list is made of; shared divides by the mean ideal of all queries",
        choices=("judged", "retrieved", "slots", "length", "shared"),
    )
    sparse: str = option(
        "keep", "shrink cuts k to the number of relevant items", choices=("keep", "shrink")
    )
    ties: str = option(
        "expected",
        "order of tied scores; id is descending, as in trec_eval",
        choices=("expected", "input", "id", "id_ascending", "best", "worst"),
    )
    score_bits: int = option(64, "compare scores as 32-bit or 64-bit numbers", _bits, also=(32, 64))
    order: str | None = option(
        None,
        "the column that ranks a run that has both; random gives the chance level",
        choices=("score", "rank", "random"),
    )
    max_rank: int | None = option(None, "ignore results below this rank", whole(1))
    default_cutoff: int | None = option(
        None, "the cutoff of a metric written without one", capped(whole(1), LARGEST_CUTOFF)
    )
    score_floor: float | None = option(
        None, "binary metrics find nothing that scores this or less", number()
    )
    relevant_among: str = option(
        "judged", "where binary metrics count the relevant items", choices=("judged", "retrieved")
    )
    min_grade: float | None = option(
        None, "lowest relevant grade for binary metrics (default: any above 0)", number()
    )
    max_grade: float | None = option(
        None, "top of the grade scale (default: the truth's highest)", number(0, LARGEST_GRADE)
    )
    precision_denominator: str = option(
        "k", "length divides by the results returned, when fewer", choices=("k", "length")
    )
    map_denominator: str = option(
        "relevant",
        "capped divides by at most k, and found by the relevant items found",
        choices=("relevant", "capped", "found"),
    )
    map_ties: str = option(
        "order", "threshold takes the precision at a tie's end", choices=("order", "threshold")
    )
    stop_chance: str = option(
        "exponential", "ERR's; grade takes the grade itself", choices=("exponential", "grade")
    )
    bpref_negative: str = option(
        "unjudged", "what a negative grade is to bpref", choices=("unjudged", "irrelevant")
    )
    rbp_gain: str = option(
        "binary",
        "graded uses the gain, and scaled divides it by the query's highest",
        choices=("binary", "graded", "scaled"),
    )
    persistence: float = option(0.8, "RBP's chance of reading on", number(0, 1, strict=True))
    diversity_alpha: float = option(
        0.5, "alpha_ndcg's penalty on a repeated subtopic", number(0, 1)
    )
    no_relevant: str = _rule(
        "judged query with nothing relevant: zero, skip or one", "zero", "skip", "one"
    )
    missing: str = _rule(
        "judged query absent from the run: zero, skip, or skip_empty (empty rankings too)",
        "zero",
        "skip",
        "skip_empty",
    )
    unjudged: str = _rule(
        "run query with no judgments: skip, zero, or irrelevant (no_relevant decides)",
        "skip",
        "zero",
        "irrelevant",
    )
    combine: str | None = option(
        None, "settle repeated judgments that disagree", choices=("max", "mean", "last")
    )
    judged_only: bool = option(
        False, "remove unjudged items from each ranking first, as trec_eval -J does", switch
    )
    drop_self: bool = option(False, "drop a result whose id is its query's, as BEIR does", switch)
    # The convention's settings for single metrics, less those that were given as options.
    by_metric: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def pick(cls, options: Mapping[str, Any]) -> "Options":
        given = {name: value for name, value in options.items() if value is not None}
        if given.get("order") == "random":
            given["ties"] = "expected"
        if (name := given.get("convention")) is None:
            return super().pick(given)
        name = str(name).lower().replace("-", "_")
        given["convention"] = name = OTHER_NAMES.get(name, name)
        if name not in CONVENTIONS:
            raise unknown("convention", name, CONVENTIONS)
        row = CONVENTIONS[name]
        chosen = super().pick({**row.settings, **given})
        return replace(chosen, by_metric=_without(row.by_metric, given))

    @property
    def id_order(self) -> int:
        """1 if ties go by ascending id, -1 if by descending id, and 0 otherwise."""
        return {"id_ascending": 1, "id": -1}.get(self.ties, 0)

    def but(self, **changes: Any) -> Self:
        """With these changes, which hold for every metric."""
        return replace(self, **changes, by_metric=_without(self.by_metric, changes))

    def of_metric(self, metric: Metric) -> Self:
        """The options that one metric is measured with."""
        if not (self.by_metric or metric.settings):
            return self
        own = {**(metric.entry_in(self.by_metric) or {}), **metric.options}
        return replace(self, **own, by_metric={})


def _without(
    by_metric: Mapping[str, Mapping[str, Any]], names: Container[str]
) -> dict[str, dict[str, Any]]:
    return {
        metric: {name: value for name, value in settings.items() if name not in names}
        for metric, settings in by_metric.items()
    }

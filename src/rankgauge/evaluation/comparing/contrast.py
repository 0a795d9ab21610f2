"""One run's difference from another, with its test and its verdict."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rankgauge.base.display import figure, p_value, span
from rankgauge.evaluation.breakdown import segment_label
from rankgauge.statistics.paired import ALPHA, Outcome
from rankgauge.statistics.prediction import Corrected


@dataclass(frozen=True)
class Contrast:
    """One run against the baseline in one metric, over all queries or the segment ``by``."""

    run: str
    metric: str
    outcome: Outcome
    baseline_mean: float
    wins: int | None  # A metric over all queries has no wins or losses.
    losses: int | None
    by: str | None = None
    value: Any = None
    p_adjusted: float = math.nan
    gate: str | None = None
    withheld: str | None = None  # why there is no verdict
    undecided: str | None = None  # why the gate's decision was withheld
    margin: float | None = None  # of the gate
    against: str | None = None  # in a test of all pairs, the run that stands as the baseline
    direction: int = 1  # the sign of a difference for the better

    @property
    def difference(self) -> float:
        return self.outcome.estimate.mean

    @property
    def interval(self) -> tuple[float, float]:
        return self.outcome.interval

    @property
    def p_value(self) -> float:
        return self.outcome.p_value

    @property
    def queries(self) -> int:
        return self.outcome.estimate.count

    @property
    def ties(self) -> int | None:
        """Like wins and losses, these are of people's queries where a model has the rest."""
        own = self.outcome.estimate
        judged = (own.people if isinstance(own, Corrected) else own).count
        return None if self.wins is None else judged - self.wins - (self.losses or 0)

    @property
    def unmoved(self) -> bool:
        """Whether the runs have the same value on every query, by any grades that there are."""
        own = self.outcome.estimate
        if isinstance(own, Corrected) and (own.model.mean or own.model.error > 0):
            return False
        return self.wins == self.losses == 0

    @property
    def mean(self) -> float:
        return self.baseline_mean + self.difference

    @property
    def lift(self) -> float:
        return self.difference / self.baseline_mean if self.baseline_mean else math.nan

    @property
    def verdict(self) -> str:
        if self.p_adjusted < ALPHA and not self.outcome.contrary:
            return "better" if self.difference * self.direction > 0 else "worse"
        return "inconclusive"

    @property
    def gain_bounds(self) -> tuple[float, float]:
        """What the gate decides on: bounds on the difference, with a gain above 0.

        A metric over all queries is not estimated, so its difference stands for both.
        """
        low, high = (self.difference,) * 2 if self.wins is None else self.outcome.bounds
        return (low, high) if self.direction > 0 else (-high, -low)

    @property
    def label(self) -> str:
        return segment_label(self.value)

    @property
    def segment(self) -> str:
        return "overall" if self.by is None else f"{self.by} {self.label}"

    @property
    def scope(self) -> str:
        return f"{self.metric} {'' if self.by is None else 'on '}{self.segment}"

    def content(self) -> dict[str, Any]:
        names = "run metric difference interval p_value p_adjusted verdict baseline_mean mean lift"
        names += " queries wins ties losses gate withheld undecided" + " by value" * (
            self.by is not None
        )
        names += " against" * (self.against is not None)
        spread = {"detectable": self.outcome.detectable, "bounds": self.outcome.bounds}
        return {name: getattr(self, name) for name in names.split()} | spread

    def cells(self) -> dict[str, str]:
        return {
            "run": self.run,
            "against": self.against or "",
            "metric": self.metric,
            "segment": self.segment,
            "queries": f"{self.queries:,}",
            "baseline": figure(self.baseline_mean),
            "mean": figure(self.mean),
            "difference": figure(self.difference, "+.4f"),
            "95% interval": span(self.interval, "+.4f"),
            "lift": figure(self.lift, "+.1%"),
            "p (Holm)": p_value(self.p_adjusted),
            "verdict": self.verdict,
            "wins": figure(self.wins, ","),
            "ties": figure(self.ties, ","),
            "losses": figure(self.losses, ","),
            "detectable": figure(self.outcome.detectable),
            "lower bound": figure(self.outcome.bounds[0], "+.4f"),
            "upper bound": figure(self.outcome.bounds[1], "+.4f"),
            "margin": figure(self.margin, "g"),
            "gate": self.gate or "",
        }


def worst_first(contrasts: Iterable[Contrast]) -> list[Contrast]:
    """What stops a release comes first, so that a table cut short still shows it."""
    return sorted(contrasts, key=lambda each: harm_first(each)[:-1])


def harm_first(each: Contrast) -> tuple[bool, bool, bool, float]:
    """A sort key: what fails or holds up the gate, then what is worse, then the worst change."""
    change = math.inf if math.isnan(each.difference) else each.difference * each.direction
    return each.gate != "fail", each.gate != "inconclusive", each.verdict != "worse", change


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)

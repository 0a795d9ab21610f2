"""What one experiment measures, and how each of its metrics is estimated."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.ragged import Array
from rankgauge.experiments.metrics import (
    BUILT_IN,
    METRICS,
    NDCG,
    REQUESTS,
    USERS,
    Metric,
    Total,
    business_metrics,
)
from rankgauge.experiments.options import Experiment
from rankgauge.inputs.logs.schema import count_column
from rankgauge.labels.behaviour.options import DEFAULT_GRADES
from rankgauge.scoring.options import Options
from rankgauge.scoring.positions import measure_positions
from rankgauge.statistics.cuped import adjusted
from rankgauge.statistics.moments import Moments
from rankgauge.statistics.ratios import Difference, Ratio, difference

BEFORE = "before:"  # begins the name of each entry that holds users' earlier values
RETURNING = f"{BEFORE}{USERS.name}"  # 1 for a user who has earlier values


class Contrast(NamedTuple):
    """A metric in the control and in a variant. CUPED removed a fraction of the variance."""

    control: Array
    variant: Array
    gap: Difference
    variance_removed: Array


def choose_metrics(
    columns: Collection[str] = (), business: Sequence[str] = (), lower: Collection[str] = ()
) -> tuple[Metric, ...]:
    """The declared metrics that these columns allow, and those of the ``business`` columns.

    ``lower`` names the business columns and guardrails in which a rise is the harm.
    """
    metrics = [
        replace(metric, lower_is_better=True)
        if metric.name in lower and metric.name not in business
        else metric
        for metric in METRICS
        if all(name in columns for total in metric.totals for name in total.columns)
    ]
    known = [*business, *(m.name for m in metrics if m.guardrail and m.name != "reward")]
    for name in lower:
        if name not in known:
            error = unknown("guardrail in lower_is_better:", name, known)
            raise InputError(f"{error} If it is a column, give it in business too.")
    for column in business:
        taken = {metric.name for metric in metrics}
        name = f"{column} (column)" if taken & {column, f"{column}_per_user"} else column
        metrics += business_metrics(column, name, lower_is_better=column in lower)
    return tuple(metrics)


@dataclass(frozen=True)
class Design:
    """All that the steps from requests to a verdict need to know. It pickles, for executors.

    Per-user sums have the columns ``keys`` and ``sums``. The log's own columns appear there with
    a prefix, ``by:`` or ``business:``, so that no name can clash.
    """

    experiment: Experiment
    by: tuple[str, ...] = ()
    chosen: tuple[Metric, ...] = field(default_factory=choose_metrics)
    users: bool = True  # without users, each request stands for one
    days: bool = False  # sums are kept by day, for replays that look daily
    variants: bool = True  # without variants, all requests are in one group
    earlier: tuple[str, ...] = ()  # the entries that hold earlier values, ``RETURNING`` first
    earlier_log: bool = False  # They are the same totals in an earlier log, not a table's columns.

    @cached_property
    def grades(self) -> dict[str, float]:
        return self.experiment.grades or DEFAULT_GRADES

    @cached_property
    def cutoffs(self) -> list[int]:
        """Every cutoff that a request can have, if there are several."""
        cutoffs = self.experiment.cutoffs
        return sorted({*cutoffs.values(), self.k}) if cutoffs else []

    @cached_property
    def k(self) -> int:
        return int(self.experiment.metric.removeprefix("ndcg@"))

    @cached_property
    def ndcg_name(self) -> str:
        return "ndcg@k" if self.cutoffs else self.experiment.metric

    @cached_property
    def declared(self) -> list[Metric]:
        """The chosen metrics that this log can give."""
        # An action's own name holds a flag, so as a business column it is read from its counts.
        actions = {
            f"business:{name}": pl.col(count_column(name)) for name in (*self.grades, "click")
        }
        return [
            replace(m, numerator=replace(m.numerator, rows=actions[m.numerator.name]))
            if m.numerator.name in actions
            else m
            for m in self.chosen
            if self.users or not m.per_user
        ]

    @cached_property
    def metrics(self) -> list[Metric]:
        """As results name and order them: the primary one first, and totals per user last."""
        primary = self.experiment.primary
        primary = "ndcg" if primary == self.ndcg_name else primary
        if primary not in (names := [metric.name for metric in self.declared]):
            raise unknown("primary", primary, names)
        ordered = sorted(self.declared, key=lambda m: (m.name != primary, m.per_user))
        return [
            replace(metric, name=self.ndcg_name) if metric.name == "ndcg" else metric
            for metric in ordered
        ]

    @property
    def primary(self) -> Metric:
        return self.metrics[0]

    @cached_property
    def totals(self) -> list[Total]:
        """What is added up for each user. The monitor's stored moments follow this order."""
        used = (total for metric in self.metrics for total in metric.totals if total != USERS)
        return list(dict.fromkeys([REQUESTS, self.primary.numerator, *BUILT_IN, *used]))

    @cached_property
    def keys(self) -> list[str]:
        optional = ["cutoff"] * bool(self.cutoffs) + ["day"] * self.days
        return ["user", "variant", *(f"by:{name}" for name in self.by), *optional]

    @cached_property
    def sums(self) -> list[str]:
        return [total.name for total in self.totals]

    @cached_property
    def strata(self) -> dict[str, tuple[str, int]]:
        """The sums that are also kept for each cutoff, as ``ndcg@3``."""
        return {f"{t.name}@{k}": (t.name, k) for k in self.cutoffs for t in (REQUESTS, NDCG)}

    @cached_property
    def copies(self) -> dict[str, Total]:
        """Amounts have a second entry for their total per user, since it is centred otherwise."""
        amounts = (m.numerator for m in self.metrics if m.per_user and m.numerator not in BUILT_IN)
        return {f"per_user:{total.name}": total for total in amounts}

    @cached_property
    def entries(self) -> tuple[str, ...]:
        """The entries of a user's vector, whose moments the verdict rests on."""
        means = (total.mean for total in self.totals if total != REQUESTS)
        return (USERS.name, *self.sums, *self.strata, *means, *self.copies, *self.earlier)

    @cached_property
    def centred(self) -> dict[str, str]:
        """The entries that may be large beside their spread, and the denominator of each."""
        amounts = [total for total in self.totals if total not in BUILT_IN]
        by_user = dict.fromkeys([*(total.mean for total in amounts), *self.copies], USERS.name)
        return {total.name: REQUESTS.name for total in amounts} | by_user

    def fraction(self, metric: Metric) -> tuple[str, str]:
        """The entries that are the metric's numerator and denominator."""
        numerator, denominator = metric.numerator, metric.denominator
        if metric.per_user:
            copy = f"per_user:{numerator.name}"
            return copy if copy in self.copies else numerator.name, denominator.name
        if self.experiment.average == "user":
            return numerator.mean, denominator.mean
        return numerator.name, denominator.name

    def covariates(self, metric: Metric) -> list[tuple[str, str]]:
        """The ratios of earlier values that adjust the metric."""
        if not self.earlier_log:
            return [(name, USERS.name) for name in self.earlier[1:]]
        top, bottom = (BEFORE + name for name in self.fraction(metric))
        if top not in self.earlier:
            return []
        # New users may have lower totals than the others, whatever those did earlier.
        return [(top, bottom), *[(RETURNING, USERS.name)] * metric.per_user]

    def entries_of(self, metric: Metric) -> tuple[str, ...]:
        """The entries that a test of the metric reads, if there is one cutoff."""
        pairs = [self.fraction(metric), *self.covariates(metric)]
        return tuple(dict.fromkeys([USERS.name, *(name for pair in pairs for name in pair)]))

    def vectors(self, users: pl.DataFrame) -> Array:
        """A row for each entry and a column for each user, from sums and earlier values."""
        vectors = np.empty((len(self.entries), len(users)))
        row = dict(zip(self.entries, vectors, strict=True))
        row[USERS.name][:] = 1
        for name in (*self.sums, *self.strata, *self.earlier):
            row[name][:] = users[name].to_numpy()
        self._derive(row)
        return vectors

    def _derive(self, row: dict[str, Array]) -> None:
        """Fill in the entries that follow from a user's sums."""
        for total in self.totals:
            if total != REQUESTS:
                np.divide(row[total.name], row[REQUESTS.name], out=row[total.mean])
        for name, total in self.copies.items():
            row[name][:] = row[total.name]

    def contrast(self, metric: Metric, sides: Sequence[Moments]) -> Contrast:
        """The metric in the control and in a variant, adjusted for earlier values."""
        control, variant = self.estimate(metric, sides)
        plain = gap = difference(control, variant, metric.bounds)
        if self.covariates(metric):
            control, variant = self.estimate(metric, sides, adjust=True)
            gap = difference(control, variant, metric.bounds)
        return Contrast(control.mean, variant.mean, gap, 1 - gap.variance / plain.variance)

    def placebo(self, halves: Sequence[Moments]) -> Difference:
        """The primary metric's difference in an A/A test of two random halves of the control."""
        return self.contrast(self.primary, halves).gap

    def estimate(
        self, metric: Metric, groups: Sequence[Moments], *, adjust: bool = False
    ) -> list[Ratio]:
        """The metric in each of the groups that are compared; with ``adjust``, after CUPED.

        Mixed cutoffs are pooled with the same weights in every group, so that a group with more
        mobile traffic does not pass for a worse one.
        """
        fraction = self.fraction(metric)
        weights: dict[tuple[str, str], Array | float] = {fraction: 1.0}
        if self.cutoffs and groups and fraction == (NDCG.name, REQUESTS.name):
            strata = [(f"{NDCG.name}@{k}", f"{REQUESTS.name}@{k}") for k in self.cutoffs]
            counts = np.array([[group.sum(name) for group in groups] for _, name in strata])
            shared = counts.sum(axis=1) * (counts.min(axis=1) > 0)
            whole = shared.sum(axis=0)
            weights = dict(zip(strata, shared / np.maximum(whole, 1), strict=True))
            weights[fraction] = 1.0 * (whole == 0)  # No cutoff occurs in every group.
        if adjust and groups and (covariates := self.covariates(metric)):
            return adjusted(groups, weights, covariates)
        return [group.ratio(weights) for group in groups]

    def ndcg(self, starts: Array, positions: Array, grades: Array, cutoffs: Array | None) -> Array:
        """Each request's nDCG, from its graded items."""
        options = Options(gain=self.experiment.gain, discount=self.experiment.discount)
        metric = self.ndcg_name
        return measure_positions(starts, positions, grades, [metric], options, cutoffs)[metric]

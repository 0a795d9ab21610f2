"""What to measure, how deep that needs each ranking, and which queries count."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import compress
from operator import or_
from typing import Any, Literal

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.scoring.checks import CHECKS
from rankgauge.scoring.conventions import CONVENTIONS
from rankgauge.scoring.definitions import Metric, Needs
from rankgauge.scoring.exposure import Exposure
from rankgauge.scoring.gains import gains, lowest_relevant
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import EVERYTHING
from rankgauge.scoring.ranked import Ranked
from rankgauge.scoring.ranking import Judged, Ranking

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Plan:
    """Metrics and their options. Every way into the library ends in ``measure``."""

    metrics: tuple[Metric, ...]
    options: Options
    highest_grade: float = 0.0  # of the whole truth; set by ``on_scale`` where ``needs_scale``
    needs: Needs = field(init=False, repr=False)  # of all the metrics together

    def __post_init__(self) -> None:
        needs = reduce(or_, (metric.definition.needs for metric in self.metrics))
        object.__setattr__(
            self, "needs", needs | Needs.JUDGMENTS if self.options.judged_only else needs
        )

    @classmethod
    def of(cls, metrics: str | Iterable[str] | None, options: Options) -> "Plan":
        plan = cls(parse_metrics(metrics), options)
        if refusal := plan.refusal():
            raise InputError(refusal)
        return plan

    def refusal(self) -> str | None:
        """Why some metric has no exact value under its options, if one has none."""
        for metric in self.metrics:
            tool, refusal = self.options.convention, metric.definition.refusal
            if tool and (reason := metric.entry_in(CONVENTIONS[tool].refused)):
                return f"{metric.name} is not reproduced under {tool}: {reason}."
            options = self.options.of_metric(metric)
            if refusal and (reason := refusal(options)):
                return reason
            cut_in_a_tie = options.max_rank and options.ties == "expected"
            if options.judged_only and (cut_in_a_tie or options.score_floor is not None):
                return 'judged_only takes no score_floor, and max_rank only with ties="id".'
        return None

    def but(self, **options: Any) -> "Plan":
        return replace(self, options=self.options.but(**options))

    def measuring(self, *metrics: Metric) -> "Plan":
        """The same options for other metrics."""
        return replace(self, metrics=metrics)

    @property
    def has_own_settings(self) -> bool:
        """Whether its convention or its name may give some metric other options than the plan's."""
        return bool(self.options.by_metric) or any(metric.settings for metric in self.metrics)

    def split(self) -> list["Plan"]:
        """A plan for each set of metrics that share their options. Usually there is one."""
        if not self.has_own_settings and Needs.TIE_ORDER not in self.needs:
            return [self]
        own = [self._options_of(metric) for metric in self.metrics]
        plans = []
        for options in (each for index, each in enumerate(own) if each not in own[:index]):
            metrics = compress(self.metrics, (each == options for each in own))
            plans.append(Plan((*metrics,), options).on_scale(self.highest_grade))
        return plans

    def _options_of(self, metric: Metric) -> Options:
        options = self.options.of_metric(metric)
        unordered = options.ties in ("expected", "best", "worst")
        by_id = unordered and Needs.TIE_ORDER in metric.definition.needs
        return options.but(ties="id_ascending") if by_id else options

    @property
    def ties_by_id(self) -> bool:
        """Whether ties go by id because these metrics need some order."""
        by_id = self.options.ties == "id_ascending"
        return by_id and all(Needs.TIE_ORDER in each.definition.needs for each in self.metrics)

    def method(self) -> dict[str, Any]:
        """The first metric's options, and under ``by_metric`` where the others' differ."""
        if not self.has_own_settings:
            return self.options.to_dict()
        first, *others = [self.options.of_metric(metric).to_dict() for metric in self.metrics]
        by_metric = {
            metric.name: {name: value for name, value in own.items() if value != first[name]}
            for metric, own in zip(self.metrics[1:], others, strict=True)
            if own != first
        }
        return first | ({"by_metric": by_metric} if by_metric else {})

    @property
    def attributes(self) -> Mapping[str, Literal["number", "text"]]:
        """The columns of the items table that the metrics read."""
        return {name: kind for m in self.metrics for name, kind in m.definition.attributes.items()}

    @property
    def reads_zeros(self) -> bool:
        """Whether an item with a grade of 0 or less can differ from one that has no judgment."""
        options = self.options
        earns = isinstance(options.gain, Mapping) or lowest_relevant(options) <= 0
        return bool(earns) or Needs.JUDGMENTS in self.needs or Needs.ITEMS in self.needs

    @property
    def own_cutoffs(self) -> bool:
        return any(metric.cutoff == "k" for metric in self.metrics)

    @property
    def needs_scale(self) -> bool:
        return Needs.GRADE_SCALE in self.needs or self.options.ideal == "slots"

    @property
    def top_gain(self) -> float:
        """The most that one item can earn."""
        gain = self.options.gain
        grades = [self.highest_grade] if isinstance(gain, str) else list(gain)
        return float(gains(self.options, np.array(grades)).max())

    def on_scale(self, highest_grade: float) -> "Plan":
        stated = self.options.max_grade
        if stated is not None and highest_grade > stated:
            way_out = "" if self.options.convention else " or leave it out"
            raise InputError(
                f"The truth has a grade of {highest_grade:g}, above max_grade={stated:g}. "
                f"Raise max_grade{way_out}."
            )
        return replace(self, highest_grade=highest_grade if stated is None else stated)

    def depth(self, cutoffs: Array | None = None, judged: Judged | None = None) -> int:
        """How far down each ranking must be read."""
        return max(int(plan.depths(cutoffs, judged).max(initial=1)) for plan in self.split())

    def depths(self, cutoffs: Array | None, judged: Judged | None) -> Array:
        """Each query's own depth, or one that holds for all."""
        options = self.options
        depths = np.array(
            [
                EVERYTHING
                if options.judged_only or "retrieved" in (options.ideal, options.relevant_among)
                else 1
            ]
        )
        for metric in self.metrics:
            if (own := metric.definition.depth) is None:
                depths = np.maximum(depths, self._cutoff(metric, cutoffs))
            else:
                depths = np.maximum(depths, EVERYTHING if judged is None else own(judged, options))
        return np.minimum(depths, options.max_rank) if options.max_rank else depths

    def ideal_depth(self) -> int:
        """How far down each ideal list must be read."""
        ideals = (m for m in self.metrics if Needs.IDEAL in m.definition.needs)
        return max([1, *(int(self._cutoff(metric, None)) for metric in ideals)])

    def cutoffs_of(self, metric: Metric, ranking: Ranking) -> Array:
        """Each query's k for one metric."""
        k = np.empty(len(ranking.length), np.int64)
        k[:] = self._cutoff(metric, ranking.cutoffs)
        if self.options.sparse == "shrink" and metric.cutoff is not None:
            return np.minimum(k, ranking.judged.relevant_count(self.options))
        return k

    def _cutoff(self, metric: Metric, cutoffs: Array | None) -> Array | int:
        if metric.cutoff != "k":
            default = self.options.default_cutoff if metric.definition.takes_cutoff else None
            return metric.cutoff or default or EVERYTHING
        if cutoffs is None:
            raise InputError(
                f"{metric.name} takes each query's own cutoff. Give a queries table with a k "
                f"column, or write a number, as in {metric.definition.at(10).name}."
            )
        return cutoffs

    def measure(self, ranking: Ranking) -> Measured:
        """Apply each metric and each check. The plan must be one of ``split``."""
        ranked = Ranked(self, ranking)
        values = {metric: self._values(metric, ranked) for metric in self.metrics}
        measured = Measured(len(ranking.length), values, matched=len(ranking.hits.query) > 0)
        for metric in self.metrics:
            if metric.definition.over_all:
                measured.exposure[metric] = Exposure.of(ranked, self.cutoffs_of(metric, ranking))
        for check in CHECKS.values():
            if check.test:
                measured.flag(check, check.test(ranked))
        return measured

    def _values(self, metric: Metric, ranked: Ranked) -> Array:
        """The formula's values, under the rules for queries that lack something."""
        definition, options, absent = metric.definition, self.options, ranked.ranking.absent
        values = np.array(definition(ranked, self.cutoffs_of(metric, ranked.ranking)), np.float64)
        if definition.bounded and values.max(initial=0) > 1:
            values[(values > 1) & (values < 1 + _ROUNDING)] = 1
        if not definition.needs & Needs.TRUTH:
            values[ranked.ranking.length == 0] = np.nan
            return values
        if (
            options.no_relevant != "zero"
            and (none := ranked.nothing_relevant(definition.needs)) is not None
        ):
            if options.no_relevant == "skip":
                values[none] = np.nan
            elif definition.bounded:
                values[none & (ranked.ranking.length > 0)] = 1
        if options.unjudged != "irrelevant" and not ranked.judged.counts.all():
            values[ranked.judged.counts == 0] = np.nan if options.unjudged == "skip" else 0
        if options.missing == "skip_empty":
            values[ranked.ranking.length == 0] = np.nan
        elif options.missing == "skip" and absent is not None:
            values[absent] = np.nan
        return values


def measure_each(plans: Sequence[Plan], rank: Callable[[list[Plan]], Ranking]) -> list[Measured]:
    """Measure one chunk under each plan. ``rank`` is called once for all that rank alike."""
    pieces = [plan.split() for plan in plans]
    alike: dict[object, list[Plan]] = {}
    for piece in (piece for split in pieces for piece in split):
        options = piece.options
        alike.setdefault((options.order, options.score_bits, options.id_order), []).append(piece)
    done: dict[int, Measured] = {}
    for group in alike.values():
        ranking = rank(group)
        done |= {id(piece): piece.measure(ranking) for piece in group}
    return [
        Measured.beside([done[id(piece)] for piece in split], plan.metrics)
        for plan, split in zip(plans, pieces, strict=True)
    ]

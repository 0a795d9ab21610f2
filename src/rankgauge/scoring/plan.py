"""What to measure, how deep that needs each ranking, and which queries count."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntFlag, auto
from itertools import compress
from typing import Any

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array
from rankgauge.base.ragged import owners, starts_of
from rankgauge.scoring.conventions import CONVENTIONS
from rankgauge.scoring.gains import gains, lowest_relevant
from rankgauge.scoring.metrics import Metric, parse_metrics
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import EVERYTHING, Top
from rankgauge.scoring.ranked import Hits, Judged, Ranked


class Mark(IntFlag):
    """What was noticed about a query. Findings and the audit count these.

    They are stored as 16-bit integers, and all 16 bits are taken.
    """

    MISSING = auto()  # judged, and absent from the run
    EMPTY = auto()  # judged, and in the run with no results
    UNJUDGED = auto()
    NO_RELEVANT = auto()
    TIED = auto()  # a judged item shares its score
    REPEATED = auto()  # an item stands twice in the ranking
    REPEATED_JUDGMENT = auto()
    WITH_RANKS = auto()  # scores mostly agree with the ranks
    AGAINST_RANKS = auto()
    MATCHED = auto()  # some ranked item is judged
    SELF_MATCH = auto()
    TOO_FEW = auto()  # left out for too few results or judgments
    EXCLUDED_RELEVANT = auto()
    TIED_BY_ID = auto()  # alpha_ndcg met a tie
    NO_AFFINITY = auto()
    ODD_GRADES = auto()  # grades that the convention's tool treats in its own way


def mark(marks: Array, where: Array | slice, flag: Mark) -> None:
    """Set ``flag`` on the queries that a mask or an index picks."""
    if isinstance(where, np.ndarray) and where.dtype == bool:
        marks |= where * np.uint16(flag)
    else:
        marks[where] |= np.uint16(flag)


@dataclass(frozen=True)
class Measured:
    """Each query's values, NaN where it does not count, and its marks."""

    values: dict[str, Array]
    marks: Array

    @property
    def counted(self) -> Array:
        """Whether each query counts in any metric."""
        return np.asarray(~np.logical_and.reduce([np.isnan(v) for v in self.values.values()]))

    @classmethod
    def join(cls, parts: Sequence["Measured"]) -> "Measured":
        if len(parts) == 1:
            return parts[0]
        values = {name: np.concatenate([p.values[name] for p in parts]) for name in parts[0].values}
        return cls(values, np.concatenate([part.marks for part in parts]))

    def take(self, places: Array) -> "Measured":
        return Measured({name: v[places] for name, v in self.values.items()}, self.marks[places])


@dataclass(frozen=True)
class Plan:
    """Metrics and their options. Every way into the library ends in ``measure``."""

    metrics: tuple[Metric, ...]
    options: Options
    highest_grade: float = 0.0  # of the whole truth; set by ``on_scale`` where ``needs_scale``

    @classmethod
    def of(cls, metrics: str | Iterable[str] | None, options: Options) -> "Plan":
        plan = cls(parse_metrics(metrics), options)
        for metric in plan.metrics:
            _refuse_undefined(metric, options.of_metric(metric))
        return plan

    def split(self) -> list["Plan"]:
        """A plan for each set of metrics that share their options. Usually there is one."""
        if not self.options.by_metric:
            return [self]
        own = [self.options.of_metric(metric) for metric in self.metrics]
        plans = []
        for options in (each for i, each in enumerate(own) if each not in own[:i]):
            metrics = compress(self.metrics, (each == options for each in own))
            plans.append(replace(self, metrics=(*metrics,), options=options))
        return plans

    def measure_split(self, measure: Callable[["Plan"], Measured]) -> Measured:
        """Call ``measure`` for each plan of ``split``, as they may rank differently."""
        if not self.options.by_metric:
            return measure(self)
        parts = [measure(plan.on_scale(self.highest_grade)) for plan in self.split()]
        values = {name: column for part in parts for name, column in part.values.items()}
        marks = np.bitwise_or.reduce([part.marks for part in parts])
        return Measured({metric.name: values[metric.name] for metric in self.metrics}, marks)

    def method(self) -> dict[str, Any]:
        """The first metric's options, and under ``by_metric`` where the others' differ."""
        first, *others = [self.options.of_metric(metric).to_dict() for metric in self.metrics]
        by_metric = {
            metric.name: {name: value for name, value in own.items() if value != first[name]}
            for metric, own in zip(self.metrics[1:], others, strict=True)
            if own != first
        }
        return first | ({"by_metric": by_metric} if by_metric else {})

    def but(self, **options: Any) -> "Plan":
        return replace(self, options=self.options.but(**options))

    def has(self, *names: str) -> bool:
        return any(metric.definition.name in names for metric in self.metrics)

    @property
    def own_cutoffs(self) -> bool:
        return any(metric.cutoff == "k" for metric in self.metrics)

    @property
    def needs_scale(self) -> bool:
        return self.has("err") or self.options.ideal == "slots"

    @property
    def top_gain(self) -> float:
        """The most that one item can earn."""
        gain = self.options.gain
        grades = [self.highest_grade] if isinstance(gain, str) else list(gain)
        return float(gains(self.options, np.array(grades)).max())

    def on_scale(self, highest_grade: float) -> "Plan":
        stated = self.options.max_grade
        if stated is not None and highest_grade > stated:
            raise InputError(
                f"The truth has a grade of {highest_grade:g}, above max_grade={stated:g}. "
                + (
                    "Raise max_grade."
                    if self.options.convention
                    else "Raise max_grade or leave it out."
                )
            )
        return replace(self, highest_grade=highest_grade if stated is None else stated)

    def depth(self, cutoffs: Array | None = None, judged: Judged | None = None) -> int:
        """How far down each ranking must be read."""
        return max(int(plan._depths(cutoffs, judged).max(initial=1)) for plan in self.split())

    def _depths(self, cutoffs: Array | None, judged: Judged | None) -> Array:
        """Each query's own depth, or one that holds for all."""
        whole = "retrieved" in (self.options.ideal, self.options.relevant_among)
        depths = np.array([EVERYTHING if whole else 1])
        for metric in self.metrics:
            if metric.definition.name == "r_precision" and judged is not None:
                depths = np.maximum(depths, judged.count_at_least(lowest_relevant(self.options)))
            else:
                depths = np.maximum(depths, self._cutoff(metric, cutoffs))
        return np.asarray(np.minimum(depths, self.options.max_rank or EVERYTHING))

    def ideal_depth(self, cutoffs: Array | None = None) -> int:
        """How far down each ideal list must be read."""
        ideals = [m for m in self.metrics if m.definition.name in ("ndcg", "idcg", "alpha_ndcg")]
        return max([1, *(int(np.max(self._cutoff(m, cutoffs), initial=0)) for m in ideals)])

    def measure(
        self,
        top: Top,
        grades: Array,
        length: Array,
        judged: Judged,
        cutoffs: Array | None = None,
        above_floor: Array | None = None,
    ) -> Measured:
        """Measure ranked rows, given their grades with NaN for unjudged.

        Ties by id must be in that order already, and the plan must be one of ``split``.
        ``above_floor`` counts each query's items that score above ``score_floor``.
        """
        marks = np.zeros(len(length), np.uint16)
        hits = Hits.among(top, grades)
        mark(marks, hits.starts[1:] > hits.starts[:-1], Mark.MATCHED)
        if hits.size.max(initial=1) > 1:
            # A chunk is ranked as deep as its deepest query needs, which must not show.
            tied, depths = hits.size > 1, np.broadcast_to(self._depths(cutoffs, judged), len(marks))
            owner = owners(hits.starts)[tied]
            mark(marks, owner[hits.first[tied] < depths[owner]], Mark.TIED)
            if self.options.ties != "expected":
                order = self.tie_order(top, grades)
                hits = Hits.among(top.untied(), grades if order is None else grades[order])
        if self.options.max_rank:
            length, hits = (
                np.minimum(length, self.options.max_rank),
                hits.above(self.options.max_rank),
            )
        depth = self.ideal_depth(cutoffs)
        ranked = Ranked(
            hits,
            length,
            judged,
            self.options,
            depth,
            self.highest_grade,
            self.top_gain,
            above_floor,
        )
        values = {m.name: self._values(m, ranked, cutoffs, marks) for m in self.metrics}
        self._apply_query_rules(values, marks, judged.highs == judged.lows, length == 0)
        self._mark_odd_grades(judged, marks)
        return Measured(values, marks)

    def cutoffs_of(self, metric: Metric, cutoffs: Array | None, judged: Judged) -> Array:
        """Each query's k for one metric."""
        k = np.full(len(judged.lows), self._cutoff(metric, cutoffs), np.int64)
        if self.options.sparse == "shrink" and metric.cutoff is not None:
            return np.minimum(k, judged.count_at_least(lowest_relevant(self.options)))
        return k

    def tie_order(self, top: Top, grades: Array) -> Array | None:
        """The order that puts the best or the worst of each tie first, if the options ask."""
        if self.options.ties not in ("best", "worst"):
            return None
        unjudged = np.isnan(grades)
        known = np.where(unjudged, -np.inf, grades)
        sign = -1 if self.options.ties == "best" else 1
        worth = np.where(unjudged, 0, gains(self.options, known))
        return top.order_within_ties(sign * known, sign * worth)

    def _values(self, metric: Metric, ranked: Ranked, cutoffs: Array | None, marks: Array) -> Array:
        definition = metric.definition
        values = definition.formula(ranked, self.cutoffs_of(metric, cutoffs, ranked.judged))
        # Under these two settings, grades above 1 take a share out of its range.
        unscaled = {
            "rbp": self.options.rbp_gain == "graded",
            "err": self.options.stop_chance == "grade",
        }
        if definition.bounded and not unscaled.get(definition.name):
            np.minimum(values, 1, out=values)  # Rounding can pass 1 by a last digit.
        if definition.needs != "nothing":
            barren = ~ranked.has_gain if definition.needs == "gain" else ranked.relevant_count == 0
            if barren.any():
                mark(marks, barren & (ranked.judged.highs > ranked.judged.lows), Mark.NO_RELEVANT)
                if self.options.no_relevant == "skip":
                    values[barren] = np.nan
                elif self.options.no_relevant == "one" and definition.bounded:
                    values[barren & (ranked.length > 0)] = 1
        return values

    def _mark_odd_grades(self, judged: Judged, marks: Array) -> None:
        if self.options.convention is not None:
            grades = judged.grades
            for kind in CONVENTIONS[self.options.convention].odd_grades:
                odd = grades < 0 if kind == "negative" else grades != np.rint(grades)
                if odd.any():
                    running = starts_of(odd)
                    mark(marks, running[judged.highs] > running[judged.lows], Mark.ODD_GRADES)

    def _apply_query_rules(
        self, values: dict[str, Array], marks: Array, unjudged: Array, empty: Array
    ) -> None:
        mark(marks, empty & ~unjudged, Mark.EMPTY)
        if unjudged.any():
            mark(marks, unjudged, Mark.UNJUDGED)
            if self.options.unjudged != "irrelevant":
                for column in values.values():
                    column[unjudged] = np.nan if self.options.unjudged == "skip" else 0
        if self.options.missing == "skip_empty":
            for column in values.values():
                column[empty] = np.nan

    def _cutoff(self, metric: Metric, cutoffs: Array | None) -> Array | int:
        if metric.cutoff != "k":
            default = self.options.default_cutoff if metric.definition.takes_cutoff else None
            return metric.cutoff or default or EVERYTHING
        if cutoffs is None:
            raise InputError(
                f"{metric.name} takes each query's own cutoff. Give a queries table with a k "
                f"column, or write a number, as in {metric.definition.name}@10."
            )
        return cutoffs


def _refuse_undefined(metric: Metric, options: Options) -> None:
    """Raise where a metric has no exact value under its options."""
    name, tool = metric.definition.name, options.convention
    if tool and (reason := metric.entry_in(CONVENTIONS[tool].refused)):
        raise InputError(f"{metric.name} is not reproduced under {tool}: {reason}.")
    if options.ties == "expected":
        if name == "bpref" and options.max_rank:
            raise InputError('bpref with max_rank needs an order for ties. Add ties="id".')
        if name == "map" and options.map_denominator == "found":
            raise InputError('map_denominator="found" needs an order for ties. Add ties="id".')

"""nDCG over one ideal for all queries: each query's DCG divided by the mean of their ideals."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from rankgauge.base.errors import InputError
from rankgauge.evaluation.business.goals import IMPUTED
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.metrics import idcg
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Plan


def ideal_plan(plan: Plan) -> Plan | None:
    """The plan that measures the ideals which ``plan`` shares; ``None`` if it shares none."""
    shared = plan.metrics if plan.options.ideal == "shared" else ()
    if not (ideals := [_idcg(metric) for metric in shared if metric.definition.normalised]):
        return None
    options = plan.options.but(ideal="judged")
    return Plan(tuple(dict.fromkeys(ideals)), options, plan.highest_grade)


class MeanIdeals:
    """The mean IDCGs that are known so far, under each ideal plan."""

    def __init__(self) -> None:
        self._known: list[tuple[object, Mapping[Metric, float]]] = []

    def add(self, ideal: Plan, means: Mapping[Metric, float]) -> None:
        self._known.append((_identity(ideal), means))

    def lacking(self, plans: Iterable[Plan]) -> list[Plan]:
        """The distinct ideal plans that must be measured before ``plans`` can be."""
        found: list[Plan] = []
        for ideal in filter(None, map(ideal_plan, plans)):
            if not self._means(ideal) and _identity(ideal) not in map(_identity, found):
                found.append(ideal)
        return found

    def of(self, plan: Plan, metric: Metric) -> float | None:
        """The mean ideal that divides one of the plan's metrics, if any does."""
        ideal = ideal_plan(plan)
        mean = (
            self._means(ideal).get(_idcg(metric))
            if ideal and metric.definition.normalised
            else None
        )
        return mean if mean is None or mean > 0 else 1.0

    def applied(self, plan: Plan, measured: Measured, ideals: Measured) -> Measured:
        """``measured``, with each nDCG moved from the query's own ideal to the mean one."""
        moved = {
            metric: values * ideals.values[_idcg(metric)] / mean
            for metric, values in measured.values.items()
            if (mean := self.of(plan, metric))
        }
        return replace(measured, values=measured.values | moved)

    def _means(self, ideal: Plan) -> Mapping[Metric, float]:
        wanted = _identity(ideal)
        return next((means for known, means in self._known if known == wanted), {})


def _identity(ideal: Plan) -> object:
    """Equal for plans that differ only in how a run is ordered, which no ideal depends on."""
    return ideal.metrics, ideal.options.but(order=None, ties="expected")


def _idcg(metric: Metric) -> Metric:
    return replace(metric, definition=idcg, part=None if metric.part == IMPUTED else metric.part)


def refuse_shared_ideal(options: Options) -> None:
    """For score arrays, which are measured a batch at a time."""
    if options.ideal == "shared":
        raise InputError(
            'ideal="shared" needs rg.evaluate. With score arrays, measure dcg and idcg, and divide '
            "the first mean by the second."
        )

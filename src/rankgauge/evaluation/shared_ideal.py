"""nDCG over one ideal for all queries: each query's DCG divided by the mean of their ideals."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.evaluation.business.goals import IMPUTED
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.metrics import idcg
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Plan

MeanIdeals = Mapping[str, Mapping[Metric, float]]  # by ``key_of`` a plan


def ideal_plan(plan: Plan) -> Plan | None:
    """The plan that measures the ideals which ``plan`` shares; ``None`` if it shares none."""
    cutoffs = [metric.cutoff for metric in plan.metrics if metric.definition.normalised]
    if plan.options.ideal != "shared" or not cutoffs:
        return None
    options = plan.options.but(ideal="judged")
    return Plan(tuple(map(idcg.at, dict.fromkeys(cutoffs))), options, plan.highest_grade)


def ideal_plans(plans: Iterable[Plan]) -> dict[str, Plan]:
    """The distinct ideal plans of ``plans``, by key."""
    return {key_of(ideal): ideal for ideal in map(ideal_plan, plans) if ideal}


def key_of(ideal: Plan) -> str:
    """Equal for plans that differ only in how a run is ordered, which no ideal depends on."""
    options = ideal.options.but(order=None, ties="expected")
    return repr(([metric.name for metric in ideal.metrics], options))


def over_mean_ideal(
    measured: Measured, ideals: Measured, means: Mapping[Metric, float]
) -> Measured:
    """``measured``, with each nDCG moved from the query's own ideal to the mean one."""

    def moved(metric: Metric, values: Array) -> Array:
        ideal = idcg.at(metric.cutoff).with_part(None if metric.part == IMPUTED else metric.part)
        if not metric.definition.normalised or ideal not in means:
            return values
        return np.asarray(values * ideals.values[ideal] / (means[ideal] if means[ideal] > 0 else 1))

    return replace(measured, values={m: moved(m, v) for m, v in measured.values.items()})


def refuse_shared_ideal(options: Options) -> None:
    """For score arrays, which are measured a batch at a time."""
    if options.ideal == "shared":
        raise InputError(
            'ideal="shared" needs rg.evaluate. With score arrays, measure dcg and idcg, and divide '
            "the first mean by the second."
        )

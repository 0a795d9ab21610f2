"""nDCG over one ideal for all queries: each query's DCG divided by the mean of their ideals."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array
from rankgauge.scoring.metrics import DEFINITIONS, Metric
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Measured, Plan

MeanIdeals = Mapping[str, Mapping[str, float]]  # by ``key_of`` a plan, then by a column's name


def ideal_plan(plan: Plan) -> Plan | None:
    """The plan that measures the ideals which ``plan`` shares; ``None`` if it shares none."""
    cutoffs = [metric.cutoff for metric in plan.metrics if metric.definition.name == "ndcg"]
    if plan.options.ideal != "shared" or not cutoffs:
        return None
    options = plan.options.but(ideal="judged")
    return Plan(tuple(Metric(DEFINITIONS["idcg"], k) for k in cutoffs), options, plan.highest_grade)


def ideal_plans(plans: Iterable[Plan]) -> dict[str, Plan]:
    """The distinct ideal plans of ``plans``, by key."""
    return {key_of(ideal): ideal for ideal in map(ideal_plan, plans) if ideal}


def key_of(ideal: Plan) -> str:
    """Equal for plans that differ only in how a run is ordered, which no ideal depends on."""
    options = ideal.options.but(order=None, ties="expected")
    return repr(([metric.name for metric in ideal.metrics], options))


def over_mean_ideal(measured: Measured, ideals: Measured, means: Mapping[str, float]) -> Measured:
    """``measured``, with each nDCG moved from the query's own ideal to the mean one."""

    def moved(name: str, values: Array) -> Array:
        ideal = name.replace("ndcg", "idcg", 1).removesuffix("[imputed]")
        if not name.startswith("ndcg") or ideal not in means:
            return values
        return np.asarray(values * ideals.values[ideal] / (means[ideal] if means[ideal] > 0 else 1))

    return replace(measured, values={n: moved(n, v) for n, v in measured.values.items()})


def refuse_shared_ideal(options: Options) -> None:
    """For score arrays, which are measured a batch at a time."""
    if options.ideal == "shared":
        raise InputError(
            'ideal="shared" needs rg.evaluate. With score arrays, measure dcg and idcg, and divide '
            "the first mean by the second."
        )

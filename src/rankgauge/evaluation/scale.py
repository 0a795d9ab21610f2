"""What may be measured against grades from clicks, and what a result must then say."""

from collections.abc import Iterator, Mapping
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.evaluation.business.options import Business
from rankgauge.inputs.scales import SCALE, SHARED_ERRORS, Scale
from rankgauge.inputs.sources import Input
from rankgauge.inputs.tables.schemas import Role
from rankgauge.inputs.tables.table import Table
from rankgauge.scoring.definitions import Metric, Needs
from rankgauge.scoring.plan import Plan

SCALE_ROLE = Role(SCALE, "text", nullable=True)
ERROR_ROLES = [Role(name, "number", nullable=True) for name in SHARED_ERRORS]


def stated_scales(table: Table) -> set[str]:
    """The values in a truth's ``SCALE`` column."""
    column = Input(table).with_roles(SCALE_ROLE)
    return {value for batch in column.batches() for value in batch[SCALE].unique().drop_nulls()}


def plan_for_rates(plan: Plan, business: Business, given: Mapping[str, Any]) -> Plan:
    """The plan with a shared ideal. One that names an ideal or a convention is left as it is."""
    if given.get("convention") or given.get("ideal") not in (None, "shared"):
        return plan
    plan = plan.but(ideal="shared")
    for metric in plan.metrics:
        if cause := _nonlinear(metric, plan, business):
            raise InputError(
                f"The truth's grades are rates from clicks, on which {cause} favours the ranker "
                "that served the log: only a sum of the rates is right on average. Use ndcg, dcg "
                'or cg with linear gain. Or add --ideal judged (ideal="judged") to read the rates '
                "as plain grades, which gives values but no verdict."
            )
    return plan


def bias(scale: Scale, metric: Metric, plan: Plan, business: Business) -> str | None:
    """Why this metric cannot compare rankers on grades of this scale, and the way out."""
    if scale is Scale.MAPPED or not _reads_grades(metric):
        return None
    if scale is Scale.RATE and (cause := _nonlinear(metric, plan, business)):
        return (
            f"The grades are rates from clicks, on which {cause} favours the ranker that served "
            "the log. Use ndcg, dcg or cg with linear gain, and leave out ideal and convention."
        )
    return scale.flaw


def describe(scale: Scale, plan: Plan, business: Business) -> Iterator[Finding]:
    """What the grades are, and which values they bias."""
    if scale is Scale.RATE:
        yield Finding(
            "rate_grades",
            "Grades are gain per examination, estimated from a log: right on average if the "
            "chance of examination is the one that judge used for each position. Their noise "
            "inflates the ideal and skews single queries, so go by the difference between "
            "rankers' means, and not by a level or a count of wins.",
        )
    if plan.options.ideal == "shared" and any(m.definition.normalised for m in plan.metrics):
        yield Finding(
            "shared_ideal",
            "nDCG is each query's DCG over the mean ideal DCG of all queries. It orders rankers "
            "as DCG does, and a single query or segment can score above 1.",
        )
    for reason in dict.fromkeys(bias(scale, metric, plan, business) for metric in plan.metrics):
        if reason:
            yield Finding("biased_grades", reason)


def _reads_grades(metric: Metric) -> bool:
    return bool(metric.definition.needs & Needs.TRUTH & ~Needs.JUDGMENTS)


def _nonlinear(metric: Metric, plan: Plan, business: Business) -> str | None:
    """What keeps a metric from being a sum of grades with fixed weights, if anything does."""
    definition, options = metric.definition, plan.options.of_metric(metric)
    if not _reads_grades(metric):
        return None
    causes = {
        metric.name: not definition.linear,
        "a gain that is not linear": options.gain != "linear",
        "judged_only": options.judged_only,
        'sparse="shrink"': options.sparse != "keep",
        "a blend that counts items as relevant or not": {*(business.blend or ())} - {"relevance"},
        "each query's own ideal": definition.normalised and options.ideal != "shared",
    }
    return next((cause for cause, applies in causes.items() if applies), None)

"""Pairs evaluations that are already finished, once it is clear that they measure alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.evaluation.comparing.handicaps import with_depths
from rankgauge.evaluation.details import judged_plan
from rankgauge.evaluation.model_labelled import MODEL_TRUTH
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.result import Evaluation
from rankgauge.inputs.keys.grouping import locate
from rankgauge.inputs.scales import SCALE
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.gains import relevant
from rankgauge.scoring.metric_names import parse_metrics
from rankgauge.scoring.plan import Plan

_INSTEAD = "Give compare the truth and the runs themselves."
# ``order`` says how to read one run, and ``search`` where it came from.
_MAY_DIFFER = ("metrics", "by_metric", "version", "order", "search")


def common_metrics(
    results: Mapping[str, Evaluation], metrics: str | Iterable[str] | None
) -> Sequence[Metric]:
    """Those asked for, or else the baseline's. Every evaluation must have them."""
    first = next(iter(results.values())).overall.by_metric
    asked = [m for m in first if not m.part] if metrics is None else parse_metrics(metrics)
    for name, result in results.items():
        if lacking := [m.name for m in asked if m not in result.overall.by_metric]:
            raise InputError(
                f"{name} has no {', '.join(lacking)}. Evaluate it with that, or name the metrics "
                f"to compare, from: {', '.join(result.method['metrics'])}."
            )
    return asked


def per_query_tables(
    results: Mapping[str, Evaluation], metrics: Sequence[Metric]
) -> dict[str, PerQuery]:
    """Copies of the evaluations' rows. Raises if their values cannot be set side by side."""
    tables: dict[str, PerQuery] = {}
    baseline, first = next(iter(results.items()))
    for name, result in results.items():
        if (table := result.rows.kept) is None:
            raise InputError(f"The values of {name} stayed on Spark. {_INSTEAD}")
        if SCALE in result.method or "cold_start" in result.method:
            raise InputError(
                f"{name} has grades from clicks or for new items, which a comparison must work "
                f"out for all runs together. {_INSTEAD}"
            )
        if MODEL_TRUTH in result.method:
            raise InputError(
                f"{name} was corrected with model_truth, which a comparison must do for each "
                "difference. Give compare the truth, the runs and model_truth themselves."
            )
        tables[name] = replace(
            table, measured=replace(table.measured, flags={**table.measured.flags})
        )
        if setting := _difference(first, result, tables[baseline], table, metrics):
            raise InputError(
                f"{baseline} and {name} were measured with different {setting}, so their "
                f"difference would not be the runs'. Evaluate both alike. {_INSTEAD}"
            )
    return tables


def _difference(
    first: Evaluation, other: Evaluation, rows: PerQuery, own: PerQuery, metrics: Sequence[Metric]
) -> str | None:
    """What two evaluations differ in besides their runs, if anything."""
    for metric in metrics:
        old, new = (_method(result, metric) for result in (first, other))
        for name in sorted({*old, *new} - {*_MAY_DIFFER}):
            if old.get(name) != new.get(name):
                return f"{name} ({old.get(name)} and {new.get(name)})"
        if metric.definition.over_all and first.catalogue_size != other.catalogue_size:
            return "catalogues"
    if first.by_index and other.by_index and len(rows.queries) != len(own.queries):
        return "numbers of queries"
    shared = (at := locate(rows.queries, own.queries)) >= 0
    for name, column in rows.attributes.items():
        theirs = own.attributes.get(name)
        if theirs is None or not column.filter(shared).equals(theirs.gather(at[shared])):
            return f"values of {name}"
    return None


def _method(result: Evaluation, metric: Metric) -> dict[str, Any]:
    return {**result.method, **result.method.get("by_metric", {}).get(metric.name, {})}


def judged_shares(
    results: Mapping[str, Evaluation], metrics: Sequence[Metric]
) -> dict[str, PerQuery]:
    """Each run's judged shares, if its inputs are at hand and the truth lists irrelevant items."""
    shares: dict[str, PerQuery] = {}
    for name, result in results.items():
        if not ((details := result.details()) and details.has_truth):
            return {}
        if not shares and relevant(details.plan.options, details.grades()).all():
            return {}
        plan = with_depths(judged_plan(details.plan), metrics)
        ((_, table),) = details.measure([plan], partial(_measure, plan))
        rows = locate(result.rows.kept.queries, table.queries) if result.rows.kept else None
        shares[name] = table if rows is None else table.take(rows)
    return shares


def _measure(plan: Plan, partition: Partition) -> list[PerQuery]:
    return partition.measure([plan])[0]


def check_inputs(results: Mapping[str, Evaluation]) -> list[Finding]:
    """Raise if the judgments, ``exclude`` or ``train`` differ, and say what went unchecked."""
    (baseline, first), *others = results.items()
    unchecked = [name for name in ("exclude", "train", "items", "vectors") if name in first.method]
    if all(details := [result.details() for result in results.values()]):
        old, *judgments = (each.judgments() for each in details if each)
        for (name, _), new in zip(others, judgments, strict=True):
            if not pl.DataFrame.equals(old, new):
                raise InputError(
                    f"{baseline} and {name} were measured against different judgments, so their "
                    "difference would not be the runs'. Evaluate both against one truth."
                )
        for table in [name for name in unchecked if name in ("exclude", "train")]:
            unchecked.remove(table)
            pairs = (each.interactions(table) for each in details if each)
            old = next(pairs)
            for (name, _), new in zip(others, pairs, strict=True):
                if not old.equals(new):
                    raise InputError(
                        f"{baseline} and {name} were measured with different rows in {table}, so "
                        f"their difference would not be the runs'. Evaluate both with one {table}."
                    )
    else:
        unchecked.insert(0, "judgments")
    message = (
        "The evaluations were compared as they stand. The verdicts hold only if all had the same "
        f"{' and '.join(unchecked)}, which was not checked."
    )
    return [Finding("unchecked_inputs", message)] if unchecked else []

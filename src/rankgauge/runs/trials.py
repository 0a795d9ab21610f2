"""Measures every setting on every query: weights for fusing runs, or an engine's parameters."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import lengths_of
from rankgauge.base.results import Finding
from rankgauge.base.threads import in_threads
from rankgauge.evaluation.evaluator import Evaluator
from rankgauge.evaluation.partition import Longest, Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.inputs.keys.grouping import alike
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.sources import Input
from rankgauge.live.runs import USUAL_DEPTH
from rankgauge.live.template import Template
from rankgauge.runs import grids
from rankgauge.runs.fusion import ENGINE_SCORE, TITLE, Fusion
from rankgauge.runs.gaps import plans_for
from rankgauge.runs.leading import leading, with_columns
from rankgauge.runs.options import Tuning
from rankgauge.runs.tuned import label
from rankgauge.runs.union import Union
from rankgauge.scoring.plan import Plan


@dataclass(frozen=True)
class Trials:
    """``tables`` has each setting's values. The first ``baselines`` settings may be the baseline.

    Attributes:
        shares: Each setting's judged shares, if they were measured.
        possible: How many settings there are to try.
        run: Makes the rows of one setting's run.
        findings: Gives those that bear on a choice of this setting.
    """

    evaluator: Evaluator
    settings: Sequence[Mapping[str, Any]]
    names: Sequence[str]
    tables: Sequence[PerQuery]
    shares: Sequence[PerQuery]
    baselines: int
    possible: int
    run: Callable[[int], Callable[[], pl.DataFrame]]
    method: Mapping[str, Any]
    findings: Callable[[int], list[Finding]]


def of_fusion(
    truth: Any, runs: Mapping[str, Any], metric: str, how: Tuning, options: Mapping[str, Any]
) -> Trials:
    names = sorted(runs)  # The order in which the runs were given must not decide a draw.
    grid = grids.weight_grid(names, how.trials, how.seed)
    settings = [{name: weights[name] for name in runs} for weights in grid]
    options = {**options, "depth": how.depth or USUAL_DEPTH}  # for a live engine, as in fuse
    evaluator = Evaluator(truth, {name: runs[name] for name in names}, metric, options)
    alone, shares, noticed = _measured(evaluator, plans := plans_for(evaluator))
    findings = _merged(noticed)
    found = with_columns(leading(evaluator, how.depth), evaluator, ENGINE_SCORE, TITLE)
    unscored = [name for name, rows in found.tables.items() if rows["score"].has_nulls()]
    method = how.method or ("rrf" if unscored else "sum")
    fusion = Fusion.of(Union.of(found), method, how.rrf_k)
    # A fused run has only scores, and its seen items are gone already.
    plans, cutoffs = (
        [plan.but(order=None) for plan in plans],
        evaluator.attributes.possible_cutoffs(),
    )
    depth, mixed = max(plan.depth(cutoffs) for plan in plans), settings[len(names) :]
    reachable = fusion.within(depth)

    def measure(partition: Partition) -> list[PerQuery]:
        def one(weights: Mapping[str, float]) -> list[PerQuery]:
            run = reachable.top(weights, depth)
            tables = [own for (own,) in replace(partition, runs=[run], n_jobs=1).measure(plans)]
            # A run that is measured alone does not note its length, which may explain a gain.
            longest = Longest.of(int(lengths_of(run.starts).max(initial=0)))
            tables[0].measured.flag(longest, np.arange(len(tables[0].queries)) == 0)
            return tables

        by_plan = zip(*in_threads(one, mixed, partition.n_jobs), strict=True)
        return [table for tables in by_plan for table in tables]

    fusing = copy.copy(evaluator)
    # Each setting replaces this stand-in. Not being a table, it keeps the truth in one partition.
    ids = fusion.union.queries[:1], np.arange(2), fusion.union.items[:1]
    fusing.runs = {"fused": Input(Lists("the fused run", *ids, np.ones(1)))}
    if evaluator.attributes.roles:  # Weights and cutoffs may be columns of the runs.
        queries = alike(*(table.queries for table in alone))
        stated = (
            pl.DataFrame(t.attributes | {"query": q}) for t, q in zip(alone, queries, strict=True)
        )
        known = pl.concat(stated).unique("query")
        fusing.attributes = replace(evaluator.attributes, table=known, roles=())
    tables = [rows.kept for _, rows in fusing.summarise(plans, measure) if rows.kept]
    findings += [f for f in found.findings if f.code == "matrix_depth"] + fusion.findings
    if unscored and not how.method:
        message = f"{unscored[0]} is ranked without scores, so the runs were fused by rank (rrf)."
        findings.append(Finding("fused_by_rank", message))
    used = {"method": method, "rrf_k": how.rrf_k if method == "rrf" else None, "depth": how.depth}
    possible = grids.grid_size(len(names))
    return Trials(
        evaluator,
        settings,
        [*names, *(label({n: w for n, w in each.items() if w}) for each in mixed)],
        [*alone, *tables[: len(mixed)]],
        [*shares, *tables[len(mixed) :]],
        len(names),
        possible,
        lambda at: partial(fusion.table, settings[at]),
        used,
        lambda _: [*findings],
    )


def of_engine(
    truth: Any, template: Template, metric: str, how: Tuning, options: Mapping[str, Any]
) -> Trials:
    if how.method:
        raise InputError("method is for fusing runs. Leave it out to tune an engine.")
    if len(every := template.sweep()) < 2:
        raise InputError(
            f"{template.name} has nothing to tune. Give a parameter several values, as in "
            "boost = [1, 2, 4] under [parameters], or give two or more runs to fuse."
        )
    settings = grids.sampled(every, how.trials, how.seed)
    engines = {
        label(each): replace(template.with_setting(each), name=f"{label(each)} in {template.name}")
        for each in settings
    }
    if len(engines) < len(settings):
        raise InputError(f"{template.name} lists a parameter's value twice. Give each once.")
    names, findings = [*engines], []
    engines[names[0]] = replace(engines[names[0]], swept=False)  # The baseline must work.
    evaluator = Evaluator(truth, engines, metric, options)
    for name, search in evaluator.searches.items():
        if not len(search):  # A table with no rows would be refused.
            asked, items = search.per_query["query"], search.table["item"]
            evaluator.runs[name] = Input(Lists(name, asked, np.zeros(len(asked) + 1, int), items))
    tables, shares, noticed = _measured(evaluator, plans_for(evaluator))
    searches = [*evaluator.searches.values()]
    if all(each.table.equals(searches[0].table) for each in searches):
        message = "Every setting got the same results. Check that the request uses the parameters."
        findings.append(Finding("no_effect", message))
    return Trials(
        evaluator,
        settings,
        names,
        tables,
        shares,
        1,
        len(every),
        lambda at: partial(pl.DataFrame, searches[at]),
        {"search": {**searches[0].method, "parameters": template.parameters}},
        lambda at: _merged({name: noticed[name] for name in (names[0], names[at])}) + findings,
    )


def _measured(
    evaluator: Evaluator, plans: Sequence[Plan]
) -> tuple[list[PerQuery], list[PerQuery], dict[str, list[Finding]]]:
    """Each run's values, judged shares and findings."""
    (metric, *others), runs = evaluator.plan.metrics, evaluator.runs
    if others or metric.definition.over_all or not metric.definition.needs_truth:
        raise InputError("tune takes one metric that reads each query's grades, such as ndcg@10.")
    measured = evaluator.measure(plans)
    noticed = {
        name: [*evaluator.findings(name, summary), *evaluator.breakdown(summary).findings]
        for name, (summary, _) in zip(runs, measured, strict=False)
    }
    tables = [rows.kept for _, rows in measured if rows.kept]
    return tables[: len(runs)], tables[len(runs) :], noticed


def _merged(runs: Mapping[str, Sequence[Finding]]) -> list[Finding]:
    """Each finding once. One that not every run shares names its runs."""
    having = dict[Finding, list[str]]()
    for name, own in runs.items():
        for finding in own:
            having.setdefault(finding, []).append(name)
    findings = []
    for finding, names in having.items():
        more = f" and {len(names) - 1:,} more" * (len(names) > 1)
        shared = len(names) == len(runs) or finding.message.startswith(
            (f"{names[0]} ", f"{names[0]}:")
        )
        named = Finding(finding.code, f"{names[0]}{more}: {finding}")
        findings.append(finding if shared else named)
    return findings

"""Measures runs under the business options. A metric's part is named like ``ndcg@10[margin]``."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.grouping import is_among
from rankgauge.inputs.options import Reading
from rankgauge.relevance.business import coverage
from rankgauge.relevance.business.catalogue import Catalogue, roles_for
from rankgauge.relevance.business.options import Business
from rankgauge.relevance.business.shaping import Shaped, Shaper
from rankgauge.scoring.diversity import measure_diversity
from rankgauge.scoring.metrics import DEFINITIONS, Metric
from rankgauge.scoring.pairing import Job
from rankgauge.scoring.plan import Mark, Measured, Plan, mark

RESHAPED = ("ndcg", "dcg", "idcg", "cg")  # Other metrics keep the judgments as they are.
Method = Callable[[Job, Plan], list[Measured]]


class Goals:
    """The business options, with their tables read."""

    def __init__(self, business: Business, plan: Plan, subtopics: bool, reading: Reading) -> None:
        if business.reshapes_gain and not plan.has(*RESHAPED):
            raise InputError(f"These options change gains, so add one of: {', '.join(RESHAPED)}.")
        diverse = plan.has("alpha_ndcg") or "diversity" in (business.blend or ())
        if business.items is None and diverse and not subtopics:
            raise InputError(
                "Diversity needs each item's category (--items), or subtopics in the truth: "
                "a subtopic column, or --subtopics for TREC's layout."
            )
        self.business, self._subtopics = business, subtopics
        self.catalogue = Catalogue(
            business.items, roles_for(business, diverse and not subtopics), reading
        )
        self.shaper = Shaper(business, self.catalogue, reading)

    @property
    def findings(self) -> list[Finding]:
        """What reading the tables of these options brought up."""
        affinities = self.shaper.affinities
        return [*self.catalogue.findings, *(affinities.findings if affinities else ())]

    def method(self) -> dict[str, Any]:
        """The options in force, with each table by its path."""
        given = self.business.to_dict()
        for name in ("items", "vectors", "affinity", "history"):
            if (table := given[name]) is not None:
                given[name] = os.fspath(table) if isinstance(table, str | os.PathLike) else "table"
        if given["vectors"] is None:
            del given["neighbours"]
        if given["attribute"] not in self.catalogue.frame.columns:
            del given["attribute"]
        return {name: v for name, v in given.items() if v is not None and v is not False}

    def measure(self, job: Job, plan: Plan) -> list[Measured]:
        """Each run's values: the metrics asked for, then their parts."""
        self.catalogue.require_some(job)
        runs = self._measure(job, plan)
        for label, apart in self._by_sponsorship(job) if self.business.sponsored else ():
            _add_parts(runs, plan.metrics, label, self._measure(apart, plan.but(unjudged="skip")))
        return runs

    def _measure(self, job: Job, plan: Plan) -> list[Measured]:
        groups: dict[tuple[Method, object], list[Metric]] = {}
        for metric in plan.metrics:
            groups.setdefault(self._group_of(metric), []).append(metric)
        found = [how(job, replace(plan, metrics=(*ms,))) for (how, _), ms in groups.items()]
        runs = []
        for parts in zip(*found, strict=True):
            values = {name: column for part in parts for name, column in part.values.items()}
            values = {metric.name: values[metric.name] for metric in plan.metrics} | values
            runs.append(Measured(values, np.bitwise_or.reduce([part.marks for part in parts])))
        return runs

    def _group_of(self, metric: Metric) -> tuple[Method, object]:
        """How a metric is measured. Those with the same key share one pass."""
        if metric.definition.name == "alpha_ndcg":
            return self._diverse, None
        if metric.definition.name in RESHAPED and self.business.reshapes_gain:
            # Imputed items join the ideal from the top k, so each cutoff has a truth of its own.
            return self._reshaped, self.business.cold_start is not None and metric.cutoff
        return Job.measure, None

    def _reshaped(self, job: Job, plan: Plan) -> list[Measured]:
        shaped = self.shaper.shape(job, plan)
        runs = job.measure(shaped.plan, shaped.truth)
        if shaped.known_users is not None:
            strangers = ~np.append(shaped.known_users, True)
            for run, pairing in zip(runs, job.pairings, strict=True):
                mark(run.marks, strangers[pairing.places], Mark.NO_AFFINITY)
        if not (ndcgs := [m for m in plan.metrics if m.definition.name == "ndcg"]):
            return runs
        if shaped.imputed is not None:
            _add_parts(runs, ndcgs, "imputed", _imputed_part(job, shaped, ndcgs))
        for name, grades in shaped.alone.items():
            alone = job.measure(_as("ndcg", ndcgs, shaped.plan), shaped.truth.regraded(grades))
            _add_parts(runs, ndcgs, name, alone)
        if (share := (self.business.blend or {}).get("diversity")) is not None:
            _add_parts(runs, ndcgs, "diversity", self._diverse(job, _as("alpha_ndcg", ndcgs, plan)))
            for values, name in ((run.values, metric.name) for run in runs for metric in ndcgs):
                blended = (1 - share) * values[name] + share * values[f"{name}[diversity]"]
                values[name] = blended.clip(max=1)
                if shaped.imputed is not None:
                    values[f"{name}[imputed]"] *= 1 - share
        return runs

    def _diverse(self, job: Job, plan: Plan) -> list[Measured]:
        if self._subtopics:
            covers = coverage.by_subtopic(job.truth, plan.options)
        else:
            covers = coverage.by_category(
                job.truth, plan.options, self.catalogue, self.business.attribute
            )
        return [
            measure_diversity(pairing, covers, plan, cutoffs, job.n_jobs)
            for pairing, cutoffs in zip(job.pairings, job.cutoffs, strict=True)
        ]

    def _by_sponsorship(self, job: Job) -> Iterator[tuple[str, Job]]:
        """Each kind of result as a list of its own, against the judgments of its kind."""
        paid = self.catalogue.frame["item"].filter(self.catalogue.frame["sponsored"])
        judged = is_among(job.truth.items, paid)
        ranked = [(each, is_among(each.run.grouped_items(), paid)) for each in job.pairings]
        for label, kind in (("organic", False), ("sponsored", True)):
            truth = job.truth.keep(judged == kind)
            pairings = [p.but(truth, p.run.keep(flags == kind)) for p, flags in ranked]
            yield label, replace(job, pairings=pairings)


def imputed_share(means: Mapping[str, float]) -> list[Finding]:
    """Says how much of each nDCG rests on cold-start grades."""
    return [
        Finding(
            "imputed_gain", f"{part / whole:.1%} of {name} comes from grades imputed for new items."
        )
        for name, whole in means.items()
        if (part := means.get(f"{name}[imputed]")) is not None and whole > 0
    ]


def _imputed_part(job: Job, shaped: Shaped, ndcgs: Sequence[Metric]) -> list[Measured]:
    """What the imputed items alone earn, over the whole ideal."""
    only = shaped.truth.regraded(shaped.truth.grades * np.asarray(shaped.imputed))
    earned = job.measure(_as("dcg", ndcgs, shaped.plan.but(no_relevant="zero")), only)
    ideals = job.measure(_as("idcg", ndcgs, shaped.plan), shaped.truth)
    for run, ideal in zip(earned, ideals, strict=True):
        for part, whole in zip(run.values.values(), ideal.values.values(), strict=True):
            np.minimum(part / (whole + (whole == 0)), 1, out=part)
    return earned


def _as(name: str, metrics: Sequence[Metric], plan: Plan) -> Plan:
    """A plan for another metric at the same cutoffs."""
    return replace(plan, metrics=tuple(Metric(DEFINITIONS[name], m.cutoff) for m in metrics))


def _add_parts(
    runs: Sequence[Measured], metrics: Sequence[Metric], label: str, parts: Sequence[Measured]
) -> None:
    """File each part's leading columns under ``metric[label]``."""
    for run, part in zip(runs, parts, strict=True):
        for metric, values in zip(metrics, part.values.values(), strict=False):
            run.values[f"{metric.name}[{label}]"] = values

"""Measures runs under the business options. A metric's part is named like ``ndcg@10[margin]``."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array
from rankgauge.base.results import Finding
from rankgauge.evaluation.business import coverage
from rankgauge.evaluation.business.catalogue import Catalogue, attribute, roles_for
from rankgauge.evaluation.business.options import Business
from rankgauge.evaluation.business.shaping import Shaped, Shaper
from rankgauge.evaluation.recommending.items import ItemGroups, item_data
from rankgauge.evaluation.recommending.matrices import Axes
from rankgauge.inputs.keys.grouping import is_among
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.table import Table
from rankgauge.scoring import metrics
from rankgauge.scoring.checks import Check
from rankgauge.scoring.definitions import Definition, Metric, Needs
from rankgauge.scoring.gains import relevant
from rankgauge.scoring.items import Popularity
from rankgauge.scoring.measured import Measured
from rankgauge.scoring.pairing import Job
from rankgauge.scoring.plan import Plan
from rankgauge.statistics.means import Estimate

_ABOUT_ITEMS = Needs.SUBTOPICS | Needs.CATALOGUE | Needs.TRAIN | Needs.FEATURES
IMPUTED = "imputed"  # the part of a metric that rests on cold-start grades
NO_AFFINITY = Check("no_affinity", "No affinity is known, so the gain was left as it is")
Method = Callable[[Job, Plan], list[Measured]]


class Goals:
    """The business options and what metrics need of the items table, with those tables read."""

    def __init__(
        self,
        business: Business,
        items: Table | None,
        plan: Plan,
        subtopics: bool,
        reading: Reading,
        by_item: str | None,
        train: Popularity | None,
        axes: Axes,
    ) -> None:
        if by_item and not plan.needs & Needs.TRUTH:
            raise InputError("by_item splits the relevant items, so add a metric such as ndcg@10.")
        if Needs.TRAIN in plan.needs and not train:
            raise InputError(
                "These metrics read each item's popularity. Give past interactions with --train "
                "(train= in Python)."
            )
        if business.reshapes_gain and Needs.GAINS not in plan.needs:
            names = [name for name, d in metrics.DEFINITIONS.items() if Needs.GAINS in d.needs]
            raise InputError(f"These options change gains, so add one of: {', '.join(names)}.")
        for metric in plan.metrics if business.reshapes_gain else ():
            if metric.settings and Needs.GAINS in metric.definition.needs:
                raise InputError(
                    f"These options change the gains of {metric.name}, which then takes no "
                    "parameters in its name. Give those as options, such as gain=exponential."
                )
        diverse = Needs.SUBTOPICS in plan.needs or "diversity" in (business.blend or ())
        if business.items is None and diverse and not subtopics:
            raise InputError(
                "Diversity needs each item's category (--items), or subtopics in the truth: "
                "a subtopic column, or --subtopics for TREC's layout."
            )
        if business.items is None and plan.attributes:
            raise InputError(
                f"These metrics read each item's {' and '.join(plan.attributes)}. Give a table "
                "of items with --items (items= in Python)."
            )
        self.business, self._subtopics = business, subtopics
        by_labels = Needs.FEATURES in plan.needs and business.vectors is None
        if by_labels and items is None:
            raise InputError(
                "These metrics need to know which items are alike. Give each one's vector with "
                "--vectors, or its category with --items (the same names in Python)."
            )
        roles = roles_for(business, by_labels or (diverse and not subtopics))
        by_column = by_item and not (by_item == "popularity" and train)
        if by_item and by_column:
            if items is None:
                flag = "train" if by_item == "popularity" else "items"
                raise InputError(f"by_item {by_item} needs --{flag} ({flag}= in Python).")
            roles.append(attribute(by_item, "text"))
        roles += [attribute(name, kind) for name, kind in plan.attributes.items()]
        table = items if roles or Needs.CATALOGUE in plan.needs else None
        self.catalogue = Catalogue(table, [*dict.fromkeys(roles)])
        self.shaper = Shaper(business, self.catalogue, reading)
        self.item_data = item_data(plan, business, self.catalogue, train, axes, reading)
        self._item_groups = None
        if by_item:
            self._item_groups = ItemGroups(by_item, self.catalogue, None if by_column else train)

    @staticmethod
    def apply_to(business: Business, plan: Plan) -> bool:
        reads_items = plan.needs.value & _ABOUT_ITEMS.value or plan.attributes
        return bool(business.reshapes_gain or business.sponsored or reads_items)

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
        if given["cold_start"] != "similar":
            del given["neighbours"]
        if given["attribute"] not in self.catalogue.frame.columns:
            del given["attribute"]
        return {name: v for name, v in given.items() if v is not None and v is not False}

    def measure(self, job: Job, plan: Plan) -> list[Measured]:
        """Each run's values: the metrics asked for, then their parts."""
        self.catalogue.require_some(job)
        runs = self._measure(job, plan)
        means = [metric for metric in plan.metrics if not metric.definition.over_all]
        for label, apart in self._by_sponsorship(job) if self.business.sponsored and means else ():
            own = plan.measuring(*means).but(unjudged="skip")
            _add_parts(runs, means, label, self._measure(apart, own))
        if self._item_groups and (judging := [m for m in means if m.definition.needs_truth]):
            own = plan.measuring(*judging).but(unjudged="skip", no_relevant="skip")
            earning = relevant(plan.options, job.truth.grades)
            for label, members in self._item_groups.masks(job.truth.items, earning):
                apart = job.against(job.truth.keep(members))
                _add_parts(runs, judging, label, self._measure(apart, own))
        return runs

    def _measure(self, job: Job, plan: Plan) -> list[Measured]:
        groups: dict[tuple[Method, object], list[Metric]] = {}
        for metric in plan.metrics:
            groups.setdefault(self._group_of(metric), []).append(metric)
        found = [how(job, plan.measuring(*group)) for (how, _), group in groups.items()]
        return [Measured.beside(parts, plan.metrics) for parts in zip(*found, strict=True)]

    def _group_of(self, metric: Metric) -> tuple[Method, object]:
        """How a metric is measured. Those with the same key share one pass."""
        if Needs.SUBTOPICS in metric.definition.needs:
            return self._diverse, None
        if Needs.GAINS in metric.definition.needs and self.business.reshapes_gain:
            # Imputed items join the ideal from the top k, so each cutoff has a truth of its own.
            return self._reshaped, self.business.cold_start is not None and metric.cutoff
        return Job.measure, None

    def _reshaped(self, job: Job, plan: Plan) -> list[Measured]:
        shaped = self.shaper.shape(job, plan)
        runs = job.against(shaped.truth).measure(shaped.plan)
        if shaped.known_users is not None:
            unknown = ~np.append(shaped.known_users, True)
            for run, pairing in zip(runs, job.pairings, strict=True):
                run.flag(NO_AFFINITY, unknown[pairing.in_truth])
        if not (ndcgs := [metric for metric in plan.metrics if metric.definition.normalised]):
            return runs
        if shaped.imputed is not None:
            _add_parts(runs, ndcgs, IMPUTED, _imputed_part(job, shaped, ndcgs))
        for name, grades in shaped.alone.items():
            alone = job.against(shaped.truth.regraded(grades))
            _add_parts(runs, ndcgs, name, alone.measure(shaped.plan.measuring(*ndcgs)))
        if (weight := (self.business.blend or {}).get("diversity")) is not None:
            diversity = self._diverse(job, _as(metrics.alpha_ndcg, ndcgs, plan))
            _add_parts(runs, ndcgs, "diversity", diversity, metrics.alpha_ndcg)
            for values, metric in ((run.values, metric) for run in runs for metric in ndcgs):
                diverse = values[metric.with_part("diversity")]
                values[metric] = ((1 - weight) * values[metric] + weight * diverse).clip(max=1)
                if shaped.imputed is not None:
                    values[metric.with_part(IMPUTED)] *= 1 - weight
        return runs

    def _diverse(self, job: Job, plan: Plan) -> list[Measured]:
        if self._subtopics:
            covered = coverage.by_subtopic(job.truth, plan.options)
        else:
            covered = coverage.by_category(
                job.truth, plan.options, self.catalogue, self.business.attribute
            )
        return job.against(replace(job.truth, subtopics=covered)).measure(plan)

    def _by_sponsorship(self, job: Job) -> Iterator[tuple[str, Job]]:
        """Each kind of result as a list of its own, against the judgments of its kind."""
        paid = self.catalogue.frame["item"].filter(self.catalogue.frame["sponsored"])
        judged = is_among(job.truth.items, paid)
        ranked = [(each, is_among(each.run.grouped_items(), paid)) for each in job.pairings]
        for label, kind in (("organic", False), ("sponsored", True)):
            truth = job.truth.keep(judged == kind)
            pairings = [p.but(truth, p.run.keep(flags == kind)) for p, flags in ranked]
            yield label, replace(job, pairings=pairings)


def imputed_share(means: Mapping[Metric, Estimate]) -> list[Finding]:
    """Says how much of each nDCG rests on cold-start grades."""
    return [
        Finding(
            "imputed_gain",
            f"{part.mean / whole:.1%} of {metric.whole.name} comes from grades imputed for new "
            "items.",
        )
        for metric, part in means.items()
        if metric.part == IMPUTED and (whole := means[metric.whole].mean) > 0
    ]


def _imputed_part(job: Job, shaped: Shaped, ndcgs: Sequence[Metric]) -> list[Measured]:
    """What the imputed items alone earn, over the whole ideal."""
    only = job.against(shaped.truth.regraded(shaped.truth.grades * np.asarray(shaped.imputed)))
    earned = only.measure(_as(metrics.dcg, ndcgs, shaped.plan.but(no_relevant="zero")))
    ideals = job.against(shaped.truth).measure(_as(metrics.idcg, ndcgs, shaped.plan))

    def part(run: Measured, ideal: Measured, cutoff: Any) -> Array:
        whole = ideal.values[metrics.idcg.at(cutoff)]
        return metrics.ratio(run.values[metrics.dcg.at(cutoff)], whole).clip(max=1)

    return [
        replace(run, values={metric: part(run, ideal, metric.cutoff) for metric in ndcgs})
        for run, ideal in zip(earned, ideals, strict=True)
    ]


def _as(definition: Definition, others: Sequence[Metric], plan: Plan) -> Plan:
    """A plan for another metric at the same cutoffs."""
    return plan.measuring(*dict.fromkeys(definition.at(metric.cutoff) for metric in others))


def _add_parts(
    runs: Sequence[Measured],
    wholes: Sequence[Metric],
    label: str,
    parts: Sequence[Measured],
    measured_as: Definition | None = None,
) -> None:
    """File the values of ``parts`` under each ``metric[label]``."""
    for run, part in zip(runs, parts, strict=True):
        for metric in wholes:
            source = measured_as.at(metric.cutoff) if measured_as else metric
            run.values[metric.with_part(label)] = part.values[source]

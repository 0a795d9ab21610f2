"""Turns business options into grades, and measures runs against each set of grades."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.kernels import Array
from rankgauge.base.ragged import owners
from rankgauge.inputs.grouping import alike
from rankgauge.inputs.options import Reading
from rankgauge.inputs.schemas import Role
from rankgauge.inputs.values import parse_time
from rankgauge.relevance.business.affinity import Affinities
from rankgauge.relevance.business.catalogue import NEW, PUBLISHED, SPONSORED, Catalogue, attribute
from rankgauge.relevance.business.cold_start import ColdStart
from rankgauge.relevance.business.options import Business
from rankgauge.scoring.diversity import Coverage, measure_diversity
from rankgauge.scoring.gains import gains, relevant
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.metrics import DEFINITIONS, Metric
from rankgauge.scoring.pairing import Job, Pairing
from rankgauge.scoring.plan import Mark, Measured, Plan, mark

RESHAPED = ("ndcg", "dcg", "idcg", "cg")  # Other metrics keep the judgments as they are.
_NAMED_OBJECTIVES = ("relevance", "freshness", "diversity")
_DAY = 86_400e6  # microseconds


@dataclass(frozen=True)
class Shaped:
    """A truth whose grades are the business's gains; ``alone`` has each objective's own."""

    truth: Judgments
    plan: Plan
    alone: dict[str, Array]
    imputed: Array | None
    known_users: Array | None


class Goals:
    """The business options with their tables read."""

    def __init__(self, business: Business, plan: Plan, has_subtopics: bool, reading: Reading):
        blend = business.blend or {}
        if business.reshapes_gain and not plan.has(*RESHAPED):
            raise InputError(f"These options change gains, so add one of: {', '.join(RESHAPED)}.")
        self._columns = [name for name in blend if name not in _NAMED_OBJECTIVES]
        by_category = (plan.has("alpha_ndcg") or "diversity" in blend) and not has_subtopics
        if business.items is None and (by_category or self._columns):
            what = self._columns[0] if self._columns else "diversity"
            also = ", or subtopics in the truth (--subtopics)" * (not self._columns)
            raise InputError(f"Measuring {what} needs an items table (--items){also}.")
        roles = _roles(business, self._columns, by_category)
        if roles:
            self._catalogue = Catalogue(business.items, roles, reading)
        self.findings = self._catalogue.findings if roles else []
        self._cold = self._affinities = None
        if business.cold_start is not None:
            self._cold = ColdStart(business, self._catalogue, reading)
        if business.personal:
            self._affinities = Affinities(business, self._catalogue, reading)
        self.business = business

    def method(self) -> dict[str, Any]:
        """The options in force, with tables by name."""
        b = self.business
        tables = {
            "items": b.items,
            "vectors": b.vectors,
            "affinity": b.affinity,
            "history": b.history,
        }
        given = b.to_dict() | {
            n: str(t) if _is_path(t) else "table" for n, t in tables.items() if t is not None
        }
        given["neighbours"] = b.neighbours if b.vectors is not None else None
        given["attribute"] = (
            b.attribute if b.items is not None and b.attribute in self._read else None
        )
        return {name: v for name, v in given.items() if v is not None and v is not False}

    @property
    def _read(self) -> list[str]:
        return self._catalogue.frame.columns if hasattr(self, "_catalogue") else []

    def measure(self, job: Job, plan: Plan) -> list[Measured]:
        """Each run's values: the metrics asked for, then parts named like ``ndcg@10[margin]``."""
        runs = self._measure_all(job, plan)
        if self.business.sponsored:
            apart = plan.but(unjudged="skip")
            for label, pairings in self._by_sponsorship(job.pairings):
                parts = self._measure_all(replace(job, pairings=pairings), apart)
                for run, part in zip(runs, parts, strict=True):
                    run.values.update(
                        {f"{m.name}[{label}]": part.values[m.name] for m in plan.metrics}
                    )
        return runs

    def shape(self, job: Job, plan: Plan) -> Shaped:
        """The gains that ``plan``'s metrics earn. Every run shares them, and so shares the ideal."""
        truth, imputed, known = job.pairings[0].truth, None, None
        if self._cold:
            truth, imputed = self._cold.impute(job.pairings, plan, job.cutoffs)
        b, options = self.business, plan.options
        gain, earns = gains(options, truth.grades), relevant(options, truth.grades)
        top = plan.top_gain
        places = self._catalogue.places(truth.items) if self._read else np.empty(0)
        fresh, alone = np.ones(len(gain)), {}
        if b.half_life:
            published = self._catalogue.required(
                "published", places, truth.items, earns | (gain > 0)
            )
            as_of = pl.Series([parse_time(b.as_of)]).dt.epoch("us")[0]
            fresh = 0.5 ** ((as_of - published).clip(min=0) / _DAY / b.half_life)
        if b.blend:
            alone = {"relevance": gain / (top or 1), "freshness": fresh * earns}
            for name in self._columns:
                value = self._catalogue.required(name, places, truth.items, earns).clip(min=0)
                alone[name] = value / (value_top if (value_top := self._top(name)) > 0 else 1)
            alone = {name: alone[name] for name in b.blend if name != "diversity"}
            gain, top = sum((b.blend[n] * v for n, v in alone.items()), np.zeros(len(gain))), 1.0
        if "freshness" not in alone:
            gain = gain * fresh
        if self._affinities:
            liking, known = self._affinities.of(truth, places)
            gain = gain * liking
        linear = Plan(plan.metrics, options.but(gain="linear", min_grade=None), top)
        return Shaped(truth.regraded(gain), linear, alone, imputed, known)

    def _top(self, column: str) -> float:
        return float(self._catalogue.frame[column].cast(pl.Float64).fill_null(0).to_numpy().max())

    def _measure_all(self, job: Job, plan: Plan) -> list[Measured]:
        groups: dict[Any, list[Metric]] = {}
        for metric in plan.metrics:
            name = metric.definition.name
            reshaped = name in RESHAPED and self.business.reshapes_gain
            # Imputed items join the ideal from the top k, so each cutoff has a truth of its own.
            key = ("shaped", self._cold and metric.cutoff) if reshaped else (name == "alpha_ndcg",)
            groups.setdefault(key, []).append(metric)
        methods = {"shaped": self._shaped, True: self._diverse, False: Job.measure}
        found = [methods[key[0]](job, replace(plan, metrics=(*ms,))) for key, ms in groups.items()]
        return [
            Measured(
                dict.fromkeys((m.name for m in plan.metrics), np.empty(0))
                | {name: values for part in parts for name, values in part.values.items()},
                np.bitwise_or.reduce([part.marks for part in parts]),
            )
            for parts in zip(*found, strict=True)
        ]

    def _shaped(self, job: Job, plan: Plan) -> list[Measured]:
        shaped = self.shape(job, plan)
        runs = job.measure(shaped.plan, shaped.truth)
        ndcgs = tuple(m for m in plan.metrics if m.definition.name == "ndcg")

        def as_metric(name: str, base: Plan) -> Plan:
            return replace(base, metrics=tuple(Metric(DEFINITIONS[name], m.cutoff) for m in ndcgs))

        def beside(label: str, parts: Sequence[Measured]) -> None:
            for run, part in zip(runs, parts, strict=True):
                for metric, values in zip(ndcgs, part.values.values(), strict=True):
                    run.values[f"{metric.name}[{label}]"] = values

        if ndcgs and shaped.imputed is not None:
            only = shaped.truth.regraded(shaped.truth.grades * shaped.imputed)
            dcg = as_metric("dcg", shaped.plan.but(no_relevant="zero"))
            beside("imputed", job.measure(dcg, only))
            ideals = job.measure(as_metric("idcg", shaped.plan), shaped.truth)
            for run, ideal in zip(runs, ideals, strict=True):
                for metric, whole in zip(ndcgs, ideal.values.values(), strict=True):
                    run.values[f"{metric.name}[imputed]"] /= whole + (whole == 0)
        for name, grades in shaped.alone.items() if ndcgs else ():
            beside(name, job.measure(as_metric("ndcg", shaped.plan), shaped.truth.regraded(grades)))
        if ndcgs and (share := (self.business.blend or {}).get("diversity")) is not None:
            beside("diversity", self._diverse(job, as_metric("alpha_ndcg", plan)))
            for run, name in ((run, metric.name) for run in runs for metric in ndcgs):
                diversity = run.values[f"{name}[diversity]"]
                run.values[name] = ((1 - share) * run.values[name] + share * diversity).clip(max=1)
        if shaped.known_users is not None:
            for run, pairing in zip(runs, job.pairings, strict=True):
                mark(
                    run.marks,
                    ~np.append(shaped.known_users, True)[pairing.places],
                    Mark.NO_AFFINITY,
                )
        return runs

    def _diverse(self, job: Job, plan: Plan) -> list[Measured]:
        truth = job.pairings[0].truth
        source = truth.source
        if source.frame is not None and "subtopic" in source.frame.columns:
            mine, theirs = alike(truth.items, source.column("item"))
            kept = pl.DataFrame({"query": owners(truth.starts), "item": mine}).with_row_index("row")
            covered = pl.DataFrame(
                {"query": owners(source.starts), "item": theirs, "topic": source.column("subtopic")}
            )
            if source.values is not None:
                covered = covered.filter(relevant(plan.options, source.values[source.rows()]))
            covered = covered.join(kept, on=["query", "item"], maintain_order="left")
            rows, topics = covered["row"].to_numpy().astype(np.int64), covered["topic"]
        else:
            earning = np.flatnonzero(relevant(plan.options, truth.grades))
            items = truth.items.gather(earning)
            places, topics = self._catalogue.labels(
                self.business.attribute, self._catalogue.places(items)
            )
            self._catalogue.require(
                self.business.attribute, items, np.bincount(places, minlength=len(items)) == 0
            )
            rows = earning[places]
        coverage = Coverage.of(rows, topics, len(truth.grades))
        return [
            measure_diversity(pairing, coverage, plan, own, job.n_jobs)
            for pairing, own in zip(job.pairings, job.cutoffs, strict=True)
        ]

    def _by_sponsorship(self, pairings: Sequence[Pairing]) -> Iterator[tuple[str, list[Pairing]]]:
        """Each kind of result as a list of its own, against the judgments of its kind."""

        def paid(items: pl.Series) -> Array:
            return np.asarray(
                self._catalogue.numbers("sponsored", self._catalogue.places(items)) == 1
            )

        judged = paid(pairings[0].truth.items)
        ranked = [paid(pairing.run.grouped_items()) for pairing in pairings]
        for label, kind in (("organic", False), ("sponsored", True)):
            truth = pairings[0].truth.keep(judged == kind)
            yield (
                label,
                [
                    p.but(truth, p.run.keep(r == kind))
                    for p, r in zip(pairings, ranked, strict=True)
                ],
            )


def _roles(business: Business, values: list[str], by_category: bool) -> list[Role]:
    """The columns of the items table that the options use."""
    roles = [attribute(name, "number") for name in values]
    if isinstance(business.cold_start, str) and business.cold_start != "similar":
        roles.append(attribute(business.cold_start, "number"))
    if business.cold_start is not None and business.new_since is None:
        roles.append(NEW)
    if business.half_life or business.new_since is not None:
        roles.append(PUBLISHED)
    if by_category or business.personal:
        roles.append(attribute(business.attribute, "text"))
    return roles + [SPONSORED] * business.sponsored


def _is_path(source: Any) -> bool:
    return isinstance(source, str) or hasattr(source, "__fspath__")

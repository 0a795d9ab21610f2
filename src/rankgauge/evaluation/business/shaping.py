"""Reshapes each judgment's gain by cold start, freshness, business value and affinity."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.evaluation.business.affinity import Affinities
from rankgauge.evaluation.business.catalogue import Catalogue
from rankgauge.evaluation.business.cold_start import ColdStart
from rankgauge.evaluation.business.options import Business
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.values import parse_time
from rankgauge.scoring.gains import gains, relevant
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.pairing import Job
from rankgauge.scoring.plan import Plan

_DAY = 86_400e6  # microseconds


@dataclass(frozen=True)
class Shaped:
    """A truth whose grades are the reshaped gains, and the plan that reads them as they are.

    ``alone`` has each blended objective's own gains, ``imputed`` picks the cold-start judgments,
    and ``known_users`` the queries that have an affinity.
    """

    truth: Judgments
    plan: Plan
    alone: dict[str, Array]
    imputed: Array | None
    known_users: Array | None


class Shaper:
    def __init__(self, business: Business, catalogue: Catalogue, reading: Reading) -> None:
        self._business, self._catalogue = business, catalogue
        imputes = business.cold_start is not None
        self._cold = ColdStart(business, catalogue, reading) if imputes else None
        self.affinities = Affinities(business, catalogue, reading) if business.personal else None

    def shape(self, job: Job, plan: Plan) -> Shaped:
        """The gains that ``plan``'s metrics earn. Every run shares them, and so one ideal."""
        truth, imputed, known_users = job.truth, None, None
        if self._cold:
            truth, imputed = self._cold.impute(job, plan)
        gain, top = gains(plan.options, truth.grades), plan.top_gain
        earns, item_rows = (
            relevant(plan.options, truth.grades),
            self._catalogue.rows_of(truth.items),
        )
        fresh, alone = self._freshness(truth.items, item_rows, earns | (gain > 0)), {}
        if blend := self._business.blend:
            alone = {"relevance": gain / (top or 1), "freshness": fresh * earns}
            for name in self._business.value_columns:
                value = self._catalogue.required(name, item_rows, truth.items, earns)
                alone[name] = value.clip(min=0) / (self._catalogue.highest(name) or 1)
            # Diversity's share is added to the query's value, so these make up the rest.
            shares = {name: w for name, w in blend.items() if name != "diversity"}
            shares = shares if any(shares.values()) else {"relevance": 1.0}
            alone, top = {name: alone[name] for name in shares}, 1.0
            gain = np.average([*alone.values()], axis=0, weights=[*shares.values()])
        if "freshness" not in alone:
            gain = gain * fresh
        if self.affinities:
            liking, known_users = self.affinities.of(truth, item_rows)
            gain = gain * liking
        as_they_are = Plan(plan.metrics, plan.options.but(gain="linear", min_grade=None), top)
        return Shaped(truth.regraded(gain), as_they_are, alone, imputed, known_users)

    def _freshness(self, items: pl.Series, item_rows: Array, needed: Array) -> Array:
        """From 1 for an item of ``as_of`` or later, halving with each half-life of age."""
        if not (half_life := self._business.half_life):
            return np.ones(len(items))
        published = self._catalogue.required("published", item_rows, items, needed)
        as_of = parse_time(self._business.as_of).timestamp() * 1e6
        return np.asarray(0.5 ** ((as_of - published).clip(min=0) / _DAY / half_life))

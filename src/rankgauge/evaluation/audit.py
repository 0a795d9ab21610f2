"""A checklist of what could make an nDCG mislead, computed from the data."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rankgauge.base.display import Block, Grid, counted, figure
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import Array, owners
from rankgauge.evaluation.details import Details, chance_plan
from rankgauge.evaluation.options import Auditing
from rankgauge.evaluation.partition import Partition
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.summary import Flagged
from rankgauge.inputs.lists import Lists
from rankgauge.scoring import checks, metrics
from rankgauge.scoring.gains import lowest_relevant
from rankgauge.scoring.judgments import REPEATED_JUDGMENTS
from rankgauge.scoring.ordering import EVERYTHING, comparable, top_rows
from rankgauge.scoring.plan import Plan
from rankgauge.scoring.ranking import Judged

BAND_NAMES = ("excellent", "needs work", "poor", "serious")
WELL_JUDGED = 0.7  # the judged share of the top k below which the audit asks for labels
_NOTICEABLE = 0.001
_NO_BANDS = "Quality bands do not apply to grades from clicks or to a shared ideal."


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    message: str
    figures: Mapping[str, Any]


@dataclass(frozen=True)
class Band:
    """The queries with an nDCG from ``low`` up to the next band, and their chance level."""

    name: str
    low: float
    queries: int
    share: float
    ndcg: float
    chance: float


@dataclass(frozen=True)
class Audit:
    """``chance`` is the nDCG that a random order of the same items would get."""

    metric: str
    ndcg: float
    chance: float
    checks: Sequence[Check]
    bands: Sequence[Band]

    def content(self) -> dict[str, Any]:
        return asdict(self)

    def blocks(self) -> list[Block]:
        checks = [
            ["ok" if c.ok else "LOOK", c.name.replace("_", " "), c.message] for c in self.checks
        ]
        if not self.bands:
            level = (
                f"{self.metric} is {figure(self.ndcg)}, and {figure(self.chance)} in random order."
            )
            return [Grid(["", "check", "result"], checks, "Audit"), f"{level} {_NO_BANDS}"]
        ranges = [f"{band.low:g} and up" for band in self.bands[:-1]]
        ranges.append(f"below {self.bands[-2].low:g}")
        bands = [
            [
                b.name,
                text,
                f"{b.queries:,}",
                figure(b.share, ".1%"),
                figure(b.ndcg),
                figure(b.chance),
            ]
            for b, text in zip(self.bands, ranges, strict=True)
        ]
        total = f"{sum(band.queries for band in self.bands):,}"
        bands.append(["all", "", total, "100.0%", figure(self.ndcg), figure(self.chance)])
        header = ["band", "range", "queries", "share", self.metric, "random order"]
        return [
            Grid(["", "check", "result"], checks, "Audit"),
            Grid(header, bands, "Quality bands"),
        ]


def audit(details: Details, auditing: Auditing, with_bands: bool) -> Audit:
    """Audit the first nDCG that was asked for, or else nDCG@10."""
    if not details.has_truth:
        raise InputError("The audit checks a run against its truth. Give one, or leave audit out.")
    metric = details.lead
    plan, judged = details.plan.measuring(metric), metrics.judged.at(metric.cutoff)
    plans = {
        "own": plan.measuring(metric, judged),
        "best": plan.but(ties="best"),
        "worst": plan.but(ties="worst"),
        "chance": chance_plan(plan),
    }
    if {"score", "rank"} <= {*details.columns("run")}:
        plans |= {"score": plan.but(order="score"), "rank": plan.but(order="rank")}
    profile, every = _Profile(), [*plans.values()]

    def work(partition: Partition) -> list[PerQuery]:
        profile.add(partition, plan)
        return [runs[0] for runs in partition.measure(every)]

    measured = dict(zip(plans, details.measure(every, work), strict=True))
    values = {name: rows.values[metric] for name, (_, rows) in measured.items()}
    means = {name: own.estimate(metric).mean for name, (own, _) in measured.items()}
    found = [
        profile.relevant_items(auditing.min_relevant),
        _judged_share(measured["own"][0].estimate(judged).mean, judged.name),
        # A random order reads every ranking to its end.
        *_from_checks(measured["chance"][0].summary.flagged),
        profile.short_rankings(),
        _ties(values, means),
        profile.ranks(means),
        profile.metric_choice(),
    ]
    bands = quality_bands(values["own"], values["chance"], auditing.bands) if with_bands else []
    return Audit(metric.name, means["own"], means["chance"], found, bands)


def quality_bands(ndcg: Array, chance: Array, bounds: Sequence[float]) -> list[Band]:
    counts = ~np.isnan(ndcg)
    bands = np.searchsorted(-np.array(bounds), -ndcg[counts] - 1e-12)

    def band(index: int, name: str, low: float) -> Band:
        inside = bands == index
        size = int(inside.sum())
        own, random = (
            float(v[counts][inside].sum()) / size if size else np.nan for v in (ndcg, chance)
        )
        return Band(name, low, size, size / max(len(bands), 1), own, random)

    return [band(i, *named) for i, named in enumerate(zip(BAND_NAMES, (*bounds, 0.0), strict=True))]


class _Profile:
    """Counts about the judged queries, gathered one partition at a time."""

    def __init__(self) -> None:
        self._rows: list[Array] = []
        self._grades: set[float] = set()
        self._lowest_rank, self._contradicting = np.inf, 0

    def add(self, partition: Partition, plan: Plan) -> None:
        job, _ = partition.job(plan)
        pairing, truth = job.pairings[0], job.truth
        judged = pairing.judgment_counts > 0
        whole = Judged(truth.grades, truth.starts)
        relevant = whole.count_at_least(lowest_relevant(plan.options))[pairing.in_truth[judged]]
        own = job.cutoffs[0]
        k = np.full(len(judged), plan.metrics[0].cutoff or 1) if own is None else own
        self._rows.append(np.column_stack([relevant, pairing.lengths[judged], k[judged]]))
        self._grades |= set(np.unique(truth.grades[truth.grades > 0])[:100].tolist())
        if (ranks := pairing.run.ranks) is not None and len(ranks):
            self._lowest_rank = min(self._lowest_rank, float(ranks.min()))
            self._contradicting += _contradicting(pairing.run, ranks)

    def relevant_items(self, threshold: int | None) -> Check:
        relevant, _, k = np.concatenate(self._rows).T
        few, median = int((relevant < (threshold or k)).sum()), float(np.median(relevant))
        limit = threshold or (k[0] if (k == k[0]).all() else "k")
        message = (
            f"median {median:g} a query; {few:,} of {len(k):,} queries have fewer than {limit}"
        )
        return Check("relevant_items", 2 * few <= len(k), message, {"median": median, "below": few})

    def short_rankings(self) -> Check:
        _, length, k = np.concatenate(self._rows).T
        short = int(((length > 0) & (length < k)).sum())
        message = f"{counted(short, 'ranking')} with fewer than k results"
        return Check("short_rankings", not short, message, {"queries": short})

    def ranks(self, means: Mapping[str, float]) -> Check:
        lowest, gap = self._lowest_rank, 0
        if lowest == np.inf:
            return Check("ranks", True, "the run has no rank column", {})
        message = f"start at {lowest:g}" + "; only their order is used" * (lowest != 1)
        if "rank" in means:
            gap = self._contradicting
            both = f"{figure(means['rank'])} by rank, {figure(means['score'])} by score"
            message += f"; they contradict the scores in {counted(gap, 'query')}" + f" ({both})" * (
                gap > 0
            )
        return Check(
            "ranks", lowest == 1 and not gap, message, {"lowest": lowest, "contradicting": gap}
        )

    def metric_choice(self) -> Check:
        graded = len(self._grades) > 1
        message = "graded labels suit nDCG" if graded else "binary labels suit precision or MAP"
        return Check("metric_choice", True, message, {"graded": graded})


def _contradicting(run: Lists, ranks: Array) -> int:
    """How many queries give some item both a lower score and a better rank than another."""
    if run.values is None:
        return 0
    top = top_rows(comparable(run.values, 64), run.starts, EVERYTHING)
    ranks = ranks[top.rows]
    ranks = ranks[top.order_within_ties(ranks)]
    backwards = (ranks[1:] < ranks[:-1]) & (top.first[1:] > 0)
    return len(np.unique(owners(top.starts)[1:][backwards]))


def _judged_share(share: float, name: str) -> Check:
    ok = share >= WELL_JUDGED
    advice = "" if ok else "; the rest earn 0 (--export-unjudged lists them)"
    return Check("judged_share", ok, f"{name} is {figure(share, '.1%')}{advice}", {"share": share})


def _from_checks(flagged: Flagged) -> list[Check]:
    topics = {
        "missing_queries": [
            ("missing", checks.missing_queries, "absent from the run"),
            ("unjudged", checks.unjudged_queries, "not judged"),
        ],
        "empty_queries": [
            ("no_relevant", checks.no_relevant, "with nothing relevant"),
            ("empty", checks.empty_rankings, "with no results"),
        ],
        "duplicates": [
            ("repeated", checks.repeated_items, "with an item twice"),
            ("repeated_judgment", REPEATED_JUDGMENTS, "judged twice"),
        ],
    }
    found = []
    for name, kinds in topics.items():
        counts = {key: flagged[check].queries if check in flagged else 0 for key, check, _ in kinds}
        message = ", ".join(f"{counted(counts[key], 'query')} {text}" for key, _, text in kinds)
        found.append(Check(name, not any(counts.values()), message, counts))
    return found


def _ties(values: Mapping[str, Array], means: Mapping[str, float]) -> Check:
    moved = int((values["best"] > values["worst"]).sum())
    low, high = means["worst"], means["best"]
    message = f"their order moves {counted(moved, 'query')}"
    message += f", and the mean from {figure(low)} (worst) to {figure(high)} (best)" * (moved > 0)
    figures = {"queries": moved, "worst": low, "best": high}
    return Check("ties", high - low < _NOTICEABLE, message, figures)

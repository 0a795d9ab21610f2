"""What an experiment measures, and where each figure sits in the sums."""

from dataclasses import dataclass
from functools import cached_property

from rankgauge.base.kernels import Array
from rankgauge.online.options import Experiment
from rankgauge.relevance.judge_options import DEFAULT_GRADES
from rankgauge.scoring.options import Options
from rankgauge.scoring.positions import measure_positions
from rankgauge.statistics.ratios import Term


@dataclass(frozen=True)
class Design:
    """All that the steps from requests to a verdict need to know. It pickles, for executors.

    Per-user sums have the columns ``keys`` and ``sums``. The user's own columns appear there with
    a prefix, ``by:`` or ``business:``, so that no name can clash.
    """

    experiment: Experiment
    by: tuple[str, ...] = ()
    business: tuple[str, ...] = ()
    users: bool = True  # without users, each request stands for one
    days: bool = False  # sums are kept by day, for replays that look daily

    @cached_property
    def grades(self) -> dict[str, float]:
        return self.experiment.grades or DEFAULT_GRADES

    @cached_property
    def cutoffs(self) -> list[int]:
        """Every cutoff that a request can have, if there are several."""
        cutoffs = self.experiment.cutoffs
        return sorted({*cutoffs.values(), self.k}) if cutoffs else []

    @cached_property
    def k(self) -> int:
        return int(self.experiment.metric.removeprefix("ndcg@"))

    @cached_property
    def keys(self) -> list[str]:
        optional = ["cutoff"] * bool(self.cutoffs) + ["day"] * self.days
        return ["user", "variant", *(f"by:{name}" for name in self.by), *optional]

    @cached_property
    def sums(self) -> list[str]:
        return ["requests", *self.labels]

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each metric's column in the sums, and its name in results; the primary one first."""
        ndcg = "ndcg@k" if self.cutoffs else self.experiment.metric
        labels = {"ndcg": ndcg, "reward": "reward", "clicked": "click_share"}
        taken = {*labels.values(), "requests_per_user"}
        labels |= {f"business:{n}": f"{n} (column)" if n in taken else n for n in self.business}
        return {self.experiment.primary: ""} | labels

    @cached_property
    def entries(self) -> list[str]:
        """The entries of a user's vector, whose moments the verdict rests on."""
        strata = [f"{name}@{k}" for k in self.cutoffs for name in ("requests", "ndcg")]
        return ["users", *self.sums, *strata, *(f"mean:{name}" for name in self.labels)]

    def terms(self, metric: str, *groups: Array) -> list[Term]:
        """How to estimate ``metric`` in groups that are compared, given their moments.

        Mixed cutoffs are pooled with the same weights in every group, so that a group with more
        mobile traffic does not pass for a worse one.
        """
        at = self.entries.index
        if metric == "requests":
            return [Term(at("requests"), at("users"))]
        if self.experiment.average == "user":
            return [Term(at(f"mean:{metric}"), at("users"))]
        counts = {k: [g[0, at(f"requests@{k}")] for g in groups] for k in self.cutoffs}
        shared = {k: sum(each) for k, each in counts.items() if groups and min(each) > 0}
        if metric != "ndcg" or not shared:
            return [Term(at(metric), at("requests"))]
        whole = sum(shared.values())
        return [Term(at(f"ndcg@{k}"), at(f"requests@{k}"), n / whole) for k, n in shared.items()]

    def edges(self, metric: str) -> tuple[float, ...]:
        """The bounds at which nearly all users of ``metric`` can sit."""
        return (0, 1) if metric in ("ndcg", "clicked", "requests") else (0,)

    def ndcg(self, starts: Array, positions: Array, grades: Array, cutoffs: Array | None) -> Array:
        """Each request's nDCG, from its graded items."""
        options = Options(gain=self.experiment.gain, discount=self.experiment.discount)
        metric = self.labels["ndcg"]
        return measure_positions(starts, positions, grades, [metric], options, cutoffs)[metric]

"""Holds a truth and every setting, and evaluates any number of runs against them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rankgauge import __version__
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding
from rankgauge.engines.local import streaming
from rankgauge.engines.options import Execution
from rankgauge.evaluation import findings, scale
from rankgauge.evaluation.breakdown import Breakdown
from rankgauge.evaluation.business.goals import Goals, imputed_share
from rankgauge.evaluation.business.options import Business
from rankgauge.evaluation.facts import Facts
from rankgauge.evaluation.options import Grouping
from rankgauge.evaluation.part import TOO_FEW, Further, Part
from rankgauge.evaluation.result import Evaluation
from rankgauge.evaluation.shared_ideal import MeanIdeals, ideal_plans
from rankgauge.evaluation.tally import Tally
from rankgauge.inputs.keys.grouping import overlap
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import Input, open_keyed, open_ranking, open_truth
from rankgauge.inputs.tables.schemas import ITEMS
from rankgauge.labels.scales import SCALE, Scale
from rankgauge.scoring.definitions import Metric
from rankgauge.scoring.judgments import Judgments
from rankgauge.scoring.options import Options
from rankgauge.scoring.ordering import EVERYTHING
from rankgauge.scoring.plan import Plan

OPTION_GROUPS = (Options, Grouping, Business, Reading, Execution)


class Evaluator:
    """``options`` are the fields of ``OPTION_GROUPS``."""

    def __init__(
        self, truth: Any, metrics: str | Iterable[str] | None = None, **options: Any
    ) -> None:
        refuse_unknown(options, *OPTION_GROUPS)
        self.plan = Plan.of(metrics, Options.pick(options))
        self.reading, self.n_jobs = Reading.pick(options), Execution.pick(options).n_jobs
        business, grouping = Business.pick(options), Grouping.pick(options)
        self.truth = open_truth(truth, self.reading)
        self.business, self._mean_ideals = business, dict[str, Mapping[Metric, float]]()
        self.scale = Scale.of(self.stated_scales() if scale.states_scale(self.truth) else ())
        if self.scale is Scale.RATE:
            self.plan = scale.plan_for_rates(self.plan, business, options)
            self.truth = self.truth.with_roles(*scale.ERROR_ROLES)
        self.facts = Facts.read(grouping, self.plan.own_cutoffs, self.reading)
        self.goals = None
        if Goals.apply_to(business, self.plan):
            self.goals = Goals(business, self.plan, "subtopic" in self.truth.columns, self.reading)
        elif business.items is not None:  # No option uses it, but a wrong path must not pass.
            open_keyed(business.items, ITEMS, self.reading)

    def stated_scales(self) -> set[str]:
        return scale.stated_scales(self.truth)

    def open(self, run: Any, name: str = "run") -> Input:
        """``name`` stands in messages for a run that has no path."""
        return open_ranking(run, self.truth, self.reading, name)

    def evaluate(self, runs: Mapping[str, Any]) -> dict[str, Evaluation]:
        """Each run's evaluation, from one pass over the truth."""
        opened = [self.open(run, name) for name, run in runs.items()]
        (tallies,) = self.tallies(opened, [self.plan])
        return dict(zip(runs, map(self.summarise, opened, tallies), strict=True))

    def tallies(
        self, runs: Sequence[Input], plans: Sequence[Plan], further: Further | None = None
    ) -> list[list[Tally]]:
        """For each plan and then ``further``, each run's tally, from one pass over the data."""
        found, rows = [], []
        for part, scaled in self.parts(runs, plans):
            found.append(part.all_tallies(scaled, further))
            rows.append(streaming.first_rows(part.truth.source))
        return [
            [Tally.in_truth_order(parts, rows) for parts in zip(*by_part, strict=True)]
            for by_part in zip(*found, strict=True)
        ]

    def parts(
        self, runs: Sequence[Input], plans: Sequence[Plan]
    ) -> Iterator[tuple[Part, list[Plan]]]:
        """Shares of the queries, read as deep as ``plans`` need, with the plans on scale."""
        ideals = self.mean_ideals(runs, plans)
        truth, *runs = self.facts.find_columns([self.truth, *runs])
        options = plans[0].options
        if all(plan.options.order == "rank" for plan in plans):
            runs = [run.by_rank() for run in runs]
        in_parts = truth.table and not all(source.in_memory for source in [truth, *runs])
        highest = streaming.highest_grade(truth) if in_parts and self.needs_scale(plans) else None
        for lists in streaming.parts(truth, runs, self.depth(plans), options, self.n_jobs):
            judgments = Judgments.prepare(lists[0], options.combine, self.n_jobs)
            part = Part(judgments, lists[1:], self.facts, self.goals, self.n_jobs, ideals)
            yield (
                part,
                [
                    plan.on_scale(judgments.highest if highest is None else highest)
                    for plan in plans
                ],
            )

    def mean_ideals(self, runs: Sequence[Input], plans: Sequence[Plan]) -> MeanIdeals:
        """The ideals that ``plans`` share between queries. They take a pass of their own."""
        wanted = {key: p for key, p in ideal_plans(plans).items() if key not in self._mean_ideals}
        tallies = self.first_tallies(runs, [*wanted.values()]) if wanted else []
        for key, tally in zip(wanted, tallies, strict=True):
            breakdown = Breakdown(tally, self.facts.grouping)
            self._mean_ideals[key] = {n: breakdown.overall(v).mean for n, v in tally.values.items()}
        return self._mean_ideals

    def first_tallies(self, runs: Sequence[Input], plans: Sequence[Plan]) -> Sequence[Tally]:
        """The first run's tally under each plan."""
        return [tallies[0] for tallies in self.tallies(runs, plans)]

    def summarise(self, run: Input, tally: Tally) -> Evaluation:
        census = findings.take_census(tally)
        findings.refuse_nonsense(census, tally.size(), self.truth.name, run.name)
        if TOO_FEW in census:  # These are left out, whatever other rules would count them as.
            few = tally.measured.flags[TOO_FEW]
            flags = {check: mask & ~few for check, mask in tally.measured.flags.items()}
            measured = replace(tally.measured, flags=flags | {TOO_FEW: few})
            census = findings.take_census(replace(tally, measured=measured))
        found = self.reading_findings(run) + findings.describe(census, self.plan)
        if tally.strangers and not tally.shares_items and not self.share_unseen_items(run):
            found.insert(0, findings.no_common_item(tally.strangers, self.truth.name, run.name))
        result = Evaluation.of(
            tally,
            Breakdown(tally, self.facts.grouping),
            found,
            method=self.method(),
            by_index=self.truth.by_index or run.by_index,
            evaluator=self,
            run=run,
        )
        result.findings = [*result.findings, *imputed_share(result.overall.means)]
        return result

    def share_unseen_items(self, run: Input) -> bool:
        """Whether the two share an item after all, in rows that were shed or lay in other parts."""
        if self.truth.in_memory and run.in_memory:
            return False
        return overlap(*map(streaming.distinct_items, (run, self.truth)))

    def reading_findings(self, run: Input) -> list[Finding]:
        goals = self.goals.findings if self.goals else []
        grades = scale.describe(self.scale, self.plan, self.business)
        return [*grades, *self.truth.findings, *run.findings, *goals, *run.order_findings()]

    def method(self) -> dict[str, Any]:
        """Every setting that the numbers depend on."""
        grouping = {name: value for name, value in self.facts.grouping.to_dict().items() if value}
        if "cutoffs" in grouping:
            grouping.setdefault("segment_weights", dict.fromkeys(grouping["cutoffs"], 1.0))
        grades = {} if self.scale is Scale.MAPPED else {SCALE: self.scale.value}
        goals = self.goals.method() if self.goals else {}
        return method_of(self.plan) | grades | grouping | goals

    def needs_scale(self, plans: Sequence[Plan]) -> bool:
        """Whether the whole truth's highest grade matters."""
        return bool(self.goals) or any(plan.needs_scale or plan.options.max_grade for plan in plans)

    def depth(self, plans: Sequence[Plan]) -> int:
        """How much of each ranking must be kept while a run is read."""
        first = plans[0].options
        ranked_alike = all(
            (plan.options.order, plan.options.score_bits) == (first.order, first.score_bits)
            for whole in plans
            for plan in whole.split()
        )
        if not ranked_alike or (self.goals and self.goals.business.sponsored):
            return EVERYTHING
        cutoffs = self.facts.possible_cutoffs()
        return max(self.facts.grouping.min_results, *(plan.depth(cutoffs) for plan in plans))


def method_of(plan: Plan) -> dict[str, Any]:
    metrics = [metric.name for metric in plan.metrics]
    return {"metrics": metrics, **plan.method(), "interval": "t", "version": __version__}

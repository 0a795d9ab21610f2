"""The result of comparing runs with a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Bullets, Grid, brief, counted, figure, labelled
from rankgauge.base.results import Finding, Result
from rankgauge.engines.interface import Stored
from rankgauge.evaluation.comparing import gate
from rankgauge.evaluation.comparing.contrast import Contrast, first_few, worst_first
from rankgauge.evaluation.comparing.leaderboard import Leaderboard
from rankgauge.evaluation.comparing.pairs import differences
from rankgauge.evaluation.correcting import sides
from rankgauge.evaluation.findings import ALARMS, raised_alarms
from rankgauge.evaluation.model_labelled import MODEL_TRUTH, qualifier
from rankgauge.evaluation.per_query import PerQuery
from rankgauge.evaluation.result import Evaluation, brief_method

_ABOUT_THE_GATE = ("none_moved", "not_gated", "gated_without_test")
_FEW_SEGMENTS = 24
_SIDES = "The difference by people alone and by the model alone"


@dataclass(frozen=True)
class Change:
    """One query's value of the first metric that is a mean, in the baseline and in ``run``."""

    run: str
    query: Any
    baseline: float
    value: float
    difference: float
    text: str | None = None


@dataclass(repr=False, eq=False)
class Comparison(Result):
    """``evaluations`` holds each run's own, before its queries were paired with the others'.

    ``pairs`` has the test of each run against each earlier one, if ``all_pairs`` asked for it.
    """

    baseline: str
    comparisons: Sequence[Contrast]
    segments: Sequence[Contrast]
    lost: Sequence[Change]
    gained: Sequence[Change]
    judged: Mapping[str, float]
    findings: Sequence[Finding]
    method: Mapping[str, Any]
    rows: Stored[PerQuery]
    evaluations: Mapping[str, Evaluation]
    pairs: Sequence[Contrast] = ()

    @cached_property
    def per_query(self) -> pl.DataFrame:
        """A row for each run, metric and query, with its segments. On Spark, a lazy frame."""
        table: pl.DataFrame = self.rows.table(partial(differences, self.baseline, attributes=True))
        return table

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "per_query"}

    @property
    def gated(self) -> list[Contrast]:
        """The first decides the gate."""
        return worst_first(each for each in (*self.comparisons, *self.segments) if each.gate)

    @property
    def gate(self) -> str | None:
        """``pass``, ``fail`` or ``inconclusive``; ``None`` without a margin."""
        return gate.gravest(each.gate for each in self.gated)

    @property
    def exit_status(self) -> int:
        return gate.EXIT_STATUS[self.gate or "pass"]

    @property
    def leading(self) -> list[Contrast]:
        """Each run in the first metric."""
        return [each for each in self.comparisons if each.metric == self.comparisons[0].metric]

    @property
    def leaderboard(self) -> Leaderboard:
        return Leaderboard(self.baseline, self.comparisons, self.pairs)

    def summary(self) -> list[str]:
        """The sentences that open the result. The first is its headline."""
        headline, *rest = self._summary()
        return [headline + qualifier(self.method), *rest]

    def _summary(self) -> list[str]:
        first, *others = self.leading
        if others and not all(each.withheld for each in self.leading):
            return self.leaderboard.summary(self._named(first.metric))
        if others:
            return [
                f"No verdict against {self.baseline} in {first.metric}: {_gist(first.withheld)}"
            ]
        return [self.headline(first)]

    def _named(self, metric: str) -> str:
        return "weighted " * ("weight" in self.method or "segment_weights" in self.method) + metric

    def headline(self, each: Contrast) -> str:
        metric = self._named(each.metric)
        if each.withheld:
            scope = f"{each.run} against {self.baseline} in {metric}"
            return f"No verdict on {scope}: {_gist(each.withheld)}"
        if each.verdict != "inconclusive":
            return f"{each.run} is {each.verdict} than {self.baseline} on {metric}"
        if each.unmoved:
            return f"{each.run} and {self.baseline} have the same {each.metric} on every query"
        return f"No clear difference in {metric} between {each.run} and {self.baseline}"

    def cautions(self) -> list[str]:
        """What limits the verdict, and where a run is clearly worse beyond its headline."""
        sentences = [each.message for each in self.findings if each.code == "biased_grades"]
        if any(each.code == "seen_items_ranked" for each in self.findings):
            sentences.append("The rankings hold items that their users have in train.")
        sentences += [each.message for each in self.findings if each.code == "withheld"]
        if any(each.code == "unshown_items" for each in self.findings):
            sentences.append("Items that the log never showed count as 0, and widen the intervals.")
        for lead in self.leading:
            worse = [
                f"{each.scope} ({each.difference:+.4f})"
                for each in (*self.comparisons, *self.segments)
                if each.run == lead.run and each.verdict == "worse" and each is not lead
            ]
            if worse:
                sentences.append(f"{lead.run} is worse in {first_few(worse)}.")
        return sentences

    def judged_sentence(self) -> str:
        each = [f"{run} {figure(share, '.0%')}" for run, share in self.judged.items()]
        shares = ", ".join(each)
        if len(each) > 3:
            rising = [text for _, text in sorted(zip(self.judged.values(), each, strict=True))]
            shares = f"from {rising[0]} to {rising[-1]}"
        return f"Judged share of the top results: {shares}." if shares else ""

    def gate_headline(self) -> str:
        return self._gate_headline() + qualifier(self.method)

    def _gate_headline(self) -> str:
        each, margin = self.gated[0], self.gated[0].margin
        harm = "a loss" if each.direction > 0 else "a rise"
        loss = f"{harm} of more than {brief(margin)}" if margin else harm
        scope = f"{each.run} in {each.scope}"
        if self.gate == "fail":
            return f"Gate failed: there is {loss} for {scope}"
        held = [*dict.fromkeys(c.metric for c in self.comparisons if c.gate)]
        only = f" in {first_few(held)}" * any(not c.gate for c in self.comparisons)
        if self.gate == "pass" and all(c.unmoved for c in self.gated):
            return f"Gate passed: no query moved{only}"
        if self.gate == "pass" and any(other.margin != margin for other in self.gated):
            return f"Gate passed: a loss beyond each metric's margin is ruled out{only}"
        if self.gate == "pass" and margin:
            return f"Gate passed: a loss of more than {brief(margin)} is ruled out{only}"
        if self.gate == "pass":
            return f"Gate passed: a gain is shown{only}"
        if alarms := raised_alarms(self.findings):
            return f"Gate inconclusive: {ALARMS[alarms[0].code]}"
        if each.undecided:
            return f"Gate inconclusive: {_gist(each.undecided)}"
        if each.withheld and each.wins is not None:
            return f"Gate inconclusive: {_gist(each.withheld)}"
        queries = counted(each.queries, "query")
        if not margin:
            return f"Gate inconclusive: {queries} showed no gain for {scope}"
        return f"Gate inconclusive: {loss} for {scope} is neither shown nor ruled out by {queries}"

    def gate_remarks(self) -> list[str]:
        """Why the gate finds a loss or a gain where the test finds no clear difference.

        Where no query moved, also how rare a loss it could have missed, and what it left out.
        """
        return [
            f"The gate decides on a one-sided 95% bound, here "
            f"{each.gain_bounds[self.gate == 'fail'] * each.direction:+.4f}. Calling a run "
            "better or worse takes more evidence: a two-sided test, corrected for the number of "
            "comparisons."
            for each in self.gated
            if each.gate == self.gate and each.verdict == "inconclusive" and not each.withheld
            if self.gate == "fail" or (self.gate == "pass" and not each.margin)
        ][:1] + [f.message for f in self.findings if f.code in _ABOUT_THE_GATE]

    def content(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline,
            "queries": max(each.queries for each in self.comparisons),
            "comparisons": [each.content() for each in self.comparisons],
            "segments": [each.content() for each in self.segments],
            "leaderboard": self.leaderboard.content(),
            "pairs": [each.content() for each in self.pairs],
            "gate": self.gate,
            "lost": [*map(vars, self.lost)],
            "gained": [*map(vars, self.gained)],
            "judged": self.judged,
        } | ({MODEL_TRUTH: self._sides()} if MODEL_TRUTH in self.method else {})

    def _sides(self) -> list[sides.Row]:
        return sides.rows(
            (
                {"run": c.run, "metric": c.metric, "by": c.by, "segment": c.by and c.label},
                c.outcome.estimate,
            )
            for c in (*self.comparisons, *self.segments)
        )

    def grids(self) -> dict[str, Grid]:
        """The tables that have rows, by name."""

        def grid(contrasts: Sequence[Contrast], columns: str, title: str = "") -> Grid:
            header, rows = columns.split(","), map(Contrast.cells, contrasts)
            return Grid(header, [[row[name] for name in header] for row in rows], title)

        def changes(listed: Sequence[Change], title: str) -> Grid:
            rows = [
                [
                    c.run,
                    labelled(c.query, c.text),
                    *map(figure, (c.baseline, c.value)),
                    f"{c.difference:+.4f}",
                ]
                for c in listed
            ]
            return Grid(["run", "query", "baseline", "value", "difference"], rows, title)

        # Segments keep their own order, unless they are so many that harm could go unseen.
        segments = (
            self.segments if len(self.segments) <= _FEW_SEGMENTS else worst_first(self.segments)
        )
        effect = "difference,95% interval,p (Holm),verdict"
        metric = next((each.metric for each in self.comparisons if each.wins is not None), "")
        # Narrow tables suit a phone: a column that could hold only one value is left out.
        several = len(self.leading) > 1, len(self.comparisons) > len(self.leading)
        scope = "run," * several[0] + "metric," * several[1] + "segment"
        margin = "margin," * (len({each.margin for each in self.gated}) > 1)
        grids = {"leaderboard": self.leaderboard.grid()} if several[0] else {}
        grids |= {
            "effects": grid(self.comparisons, f"run,metric,baseline,mean,{effect}"),
            "sides": sides.grid(self._sides(), ["run", "metric"], "+.4f", _SIDES),
            "counts": grid(
                self.comparisons,
                "run,metric,lift,queries,wins,ties,losses,detectable",
                "Wins, ties and losses are of the sampled queries" * (MODEL_TRUTH in self.method),
            ),
            "pairs": grid(self.pairs, f"run,against,{'metric,' * several[1]}{effect}", "All pairs"),
            "segments": grid(segments, f"{scope},queries,{effect}", "Segments"),
            "lost": changes(self.lost, f"Queries that lost most {metric}"),
            "gained": changes(self.gained, f"Queries that gained most {metric}"),
            "gate": grid(self.gated, f"{scope},{margin}lower bound,upper bound,gate", "Gate"),
        }
        return {name: each for name, each in grids.items() if each.rows}

    def blocks(self) -> list[Block]:
        opening = " ".join([*(f"{sentence}." for sentence in self.summary()), *self.cautions()])
        alarms = map(str, raised_alarms(self.findings))
        closing = [f"{self.gate_headline()}.", *self.gate_remarks()] if self.gate else []
        judged = [self.judged_sentence()] if self.judged else []
        return [*alarms, opening, *self.grids().values(), *judged, *closing]

    def _page(self) -> list[Block]:
        """What stands beside the verdict or the gate's decision is not listed again."""
        notes = [f.message for f in self.findings if f.code not in (*_ABOUT_THE_GATE, "withheld")]
        listed = [Bullets("Findings", notes)] if notes else []
        return [*self.blocks(), *listed, f"Method: {self.method_line()}"]

    def method_line(self) -> str:
        return brief_method(self.method)

    def _entries(self) -> Mapping[str, dict[str, Contrast]]:
        by_metric: dict[str, dict[str, Contrast]] = {}
        for each in self.comparisons:
            by_metric.setdefault(each.metric, {})[each.run] = each
        return by_metric

    def _key(self, key: str) -> str:
        return self.evaluations[self.baseline]._key(key)

    def _tables(self) -> dict[str, Any]:
        segments = [
            {"by": c.by, "segment": c.label}
            | {name: value for name, value in c.content().items() if name != "value"}
            for c in self.segments
        ]
        comparisons = [each.content() for each in self.comparisons]
        return {
            "comparisons": comparisons,
            "segments": segments,
            "per_query": lambda: self.per_query,
            "leaderboard": [{"run": r["run"]} | r["metrics"] for r in self.leaderboard.content()],
            "pairs": [each.content() for each in self.pairs],
        } | ({MODEL_TRUTH: self._sides} if MODEL_TRUTH in self.method else {})

    def _chart(self) -> Chart:
        points = [
            Point(f"{c.run}: {c.metric}, {c.segment}", c.difference, c.interval)
            for c in (*self.comparisons, *worst_first(self.segments))
        ]
        return Chart(f"Difference from {self.baseline}, with 95% intervals", points, "+.4f")


def _gist(reason: str | None) -> str:
    return (reason or "").partition(". ")[0]

"""All the runs of a comparison in one table, sorted by the first metric."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from rankgauge.base.display import Grid, counted, figure
from rankgauge.evaluation.comparing.contrast import Contrast, first_few


@dataclass(frozen=True)
class Leaderboard:
    """``comparisons`` are against the baseline. ``pairs`` is empty unless all were tested."""

    baseline: str
    comparisons: Sequence[Contrast]
    pairs: Sequence[Contrast]

    @cached_property
    def means(self) -> dict[str, dict[str, float]]:
        """By metric and run."""
        means: dict[str, dict[str, float]] = {}
        for each in self.comparisons:
            means.setdefault(each.metric, {self.baseline: each.baseline_mean})[each.run] = each.mean
        return means

    @cached_property
    def order(self) -> list[str]:
        """The runs from the best mean on. Equal ones stay in the order given."""
        first = next(iter(self.means.values()))
        sign = -self.comparisons[0].direction
        return sorted(first, key=lambda r: math.inf if math.isnan(first[r]) else sign * first[r])

    def beaten(self, run: str, metric: str) -> list[str]:
        """The runs that this one clearly beats, in the test of all pairs."""
        own = [each for each in self.pairs if each.metric == metric]
        below = {each.against for each in own if each.run == run and each.verdict == "better"}
        below |= {each.run for each in own if each.against == run and each.verdict == "worse"}
        return [other for other in self.order if other in below]

    def content(self) -> list[dict[str, Any]]:
        def beats(run: str) -> dict[str, Any]:
            return {"beats": {m: self.beaten(run, m) for m in self.means}} if self.pairs else {}

        return [
            {"run": run, "metrics": {m: own[run] for m, own in self.means.items()}} | beats(run)
            for run in self.order
        ]

    def grid(self) -> Grid:
        verdicts = {(each.run, each.metric): each.verdict for each in self.comparisons}

        def standing(run: str, metric: str) -> str:
            if self.pairs:
                return _ranges(self.order.index(other) + 1 for other in self.beaten(run, metric))
            return verdicts.get((run, metric), "baseline")

        test = "beats rows" if self.pairs else "verdict"
        header = ["#", "run", *(cell for metric in self.means for cell in (metric, test))]
        rows = [
            [str(rank), run]
            + [c for m, own in self.means.items() for c in (figure(own[run]), standing(run, m))]
            for rank, run in enumerate(self.order, 1)
        ]
        tested = "all pairs tested" if self.pairs else f"verdicts against {self.baseline}"
        return Grid(header, rows, f"Leaderboard ({tested})")

    def summary(self, metric: str) -> list[str]:
        """The best run, then what the tests found. ``metric`` is how to name the first one."""
        (name, means), best = next(iter(self.means.items())), self.order[0]
        level = [run for run in self.order if means[run] == means[best]]
        verb = "share" if len(level) > 1 else "has"
        end = "highest" if self.comparisons[0].direction > 0 else "lowest"
        sentences = [f"{first_few(level)} {verb} the {end} {metric} of {len(means)} runs"]
        own = [each for each in self.comparisons if each.metric == name]
        verdicts = {each.run: "withheld" if each.withheld else each.verdict for each in own}
        kinds = {"better": "Better than", "worse": "Worse than", "withheld": "No verdict against"}
        for verdict, words in (kinds | {"inconclusive": "Not clearly different from"}).items():
            if runs := [run for run in self.order if verdicts.get(run) == verdict]:
                named = first_few(runs) if len(runs) <= 3 else counted(len(runs), "run")
                sentences.append(f"{words} {self.baseline}: {named}")
        close = [run for run in self.order[1:] if run not in self.beaten(best, name)]
        if not self.pairs:
            return [
                *sentences,
                "The runs were not tested against each other; --all-pairs does that",
            ]
        ahead = f"not clearly ahead of {first_few(close)}" if close else "clearly ahead of them all"
        return [*sentences, f"With all pairs tested, {best} is {ahead}"]


def _ranges(numbers: Iterable[int]) -> str:
    """Ascending numbers, as ``2, 5-7``."""
    spans = ([n for _, n in own] for _, own in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ", ".join(f"{own[0]}-{own[-1]}" if own[1:] else str(own[0]) for own in spans)

"""The result of ``rg.tune``."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, brief, counted, figure, settings, span
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding, Result
from rankgauge.evaluation.result import brief_method
from rankgauge.inputs.tables.writing import write_table
from rankgauge.live.template import Template

_MOST_CURVES = 4  # that are printed


@dataclass(frozen=True, repr=False)
class Tuned(Result):
    """What tuning found. ``evaluate`` and ``compare`` take it as the best setting's run.

    Attributes:
        verdict: ``better`` if the held-out gain is more than chance, or else ``inconclusive``.
        reason: The verdict in words.
        best: The setting with the best mean on all the queries: weights by run, or parameters.
        held_out: The mean when each query gets the setting that did best on the other folds.
        in_sample: The mean of ``best`` on the queries that chose it, which flatters it.
        baseline: The best single run, or the first setting. ``baseline_mean`` is its mean.
        difference: ``held_out`` less ``baseline_mean``; ``interval`` is its 95% interval, or
            NaN if a gap in the data could explain the gain.
        judged: The judged shares of ``best`` and the baseline, if the truth lists irrelevant items.
        agreeing_folds: How many folds chose ``best``.
        curves: For each parameter and value, the best in-sample mean of a setting that has it.
        trials: Each ``setting`` tried, with its in-sample ``mean`` and ``judged``, the best first.
        per_query: Each query's ``fold``, and its ``held_out`` and ``baseline`` values.
        engine: The engine's keys with the best setting, if an engine was tuned.
    """

    metric: str
    verdict: str
    reason: str
    best: Mapping[str, Any]
    held_out: float
    in_sample: float
    baseline: str
    baseline_mean: float
    difference: float
    interval: tuple[float, float]
    judged: Mapping[str, tuple[float, float]]
    agreeing_folds: int
    curves: Mapping[str, Sequence[tuple[Any, float]]]
    trials: Sequence[Mapping[str, Any]]
    per_query: pl.DataFrame
    engine: Template | None
    method: Mapping[str, Any]
    findings: Sequence[Finding]
    _run: Callable[[], pl.DataFrame]

    @cached_property
    def table(self) -> pl.DataFrame:
        """The best setting's run."""
        return self._run()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the best setting's run as .csv, .tsv or .parquet, or its engine as .toml."""
        if Path(path).suffix.lower() != ".toml":
            write_table(self.table, path)
        elif self.engine is None:
            raise InputError(f"Cannot write {path}: no engine was tuned. End it with .csv.")
        else:
            self.engine.write(path)

    def content(self) -> dict[str, Any]:
        names = """metric verdict reason held_out difference interval baseline baseline_mean
            best in_sample judged agreeing_folds"""
        curves = {
            name: [{"value": value, "mean": mean} for value, mean in points]
            for name, points in self.curves.items()
        }
        more = {"queries": len(self.per_query), "curves": curves, "trials": self.trials}
        return {name: getattr(self, name) for name in names.split()} | more

    def figures(self) -> Grid:
        held_out = [self.held_out, self.baseline_mean]
        in_sample = [self.in_sample, self.baseline_mean]
        gap = figure(self.in_sample - self.baseline_mean, "+.4f")
        change = [figure(self.difference, "+.4f"), span(self.interval, "+.4f")]
        rows = [
            ["held out", *map(figure, held_out), *change],
            ["in sample", *map(figure, in_sample), gap, "-"],
            *(
                [name, *(figure(s, ".1%") for s in own), "-", "-"]
                for name, own in self.judged.items()
            ),
        ]
        return Grid([self.metric, "tuned", "baseline", "difference", "95% interval"], rows)

    def choice(self) -> str:
        """The best setting and the baseline, in words."""
        kind = "setting" if self.engine else f"weights for {self.method['method']}"
        baseline = "the first setting" if self.engine else "the best single run"
        return (
            f"Best {kind}: {self.described(self.best)}, chosen by {self.agreeing_folds} of "
            f"{self.method['folds']} folds. The baseline is {baseline}, {self.baseline}. "
            f"{counted(len(self.trials), 'setting')} tried on "
            f"{counted(len(self.per_query), 'query')}."
        )

    def axis(self, parameter: str) -> str:
        return parameter if self.engine else f"weight of {parameter}"

    def spelled(self, value: Any) -> str:
        return shown(value if self.engine else round(value, 4))

    def described(self, setting: Mapping[str, Any]) -> str:
        """A setting in words, without the runs that it leaves out."""
        return ", ".join(f"{n}={self.spelled(v)}" for n, v in setting.items() if self.engine or v)

    def shown_curves(self) -> dict[str, Sequence[tuple[Any, float]]]:
        """The curves that say most: of two weights, one mirrors the other."""
        names = [*self.curves]
        if not self.engine:
            names = names[1:] if len(names) == 2 else sorted(names, key=lambda n: -self.best[n])
        return {name: self.curves[name] for name in names}

    def blocks(self) -> list[Block]:
        grids: list[Block] = [
            Grid(
                [self.axis(name), self.metric, ""],
                [
                    [self.spelled(value), figure(mean), "best" * (value == self.best[name])]
                    for value, mean in points
                ],
            )
            for name, points in self.shown_curves().items()
        ]
        others = ", with the other parameters at their best" * (len(grids) > 1)
        rest = [f"The JSON has the other {len(grids) - _MOST_CURVES:,}."] * (
            len(grids) > _MOST_CURVES
        )
        lead: list[Block] = [self.reason, self.figures(), self.choice(), f"In sample{others}:"]
        return [*lead, *grids[:_MOST_CURVES], *rest]

    def method_line(self) -> str:
        own = {name: self.method[name] for name in ("folds", "seed")}
        hidden = {*own, "search", "trials", "widening"}
        rest = brief_method({n: v for n, v in self.method.items() if n not in hidden})
        if search := self.method.get("search"):
            rest += f"; queried {search['url']} to depth {search['k']}"
        return f"{settings(own)}, t interval widened {self.method['widening']:.2f} times; {rest}"

    def _tables(self) -> dict[str, Any]:
        trials = [{**row, "setting": self.described(row["setting"])} for row in self.trials]
        curves = [
            {"parameter": name, "value": shown(value), "mean": mean}
            for name, points in self.curves.items()
            for value, mean in points
        ]
        return {
            "trials": trials,
            "curves": curves,
            "per_query": self.per_query,
            "run": lambda: self.table,
        }

    def _chart(self) -> Chart:
        points = [
            Point("held out", self.difference, self.interval),
            Point("in sample", self.in_sample - self.baseline_mean),
        ]
        return Chart(f"Change in {self.metric} from {self.baseline}", points, "+.4f")


def shown(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, Mapping | list) else brief(value)


def label(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={shown(value)}" for name, value in setting.items())

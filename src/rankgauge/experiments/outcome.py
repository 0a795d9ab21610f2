"""The result of an A/B test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Protocol

import polars as pl

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, figure, p_value
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding, Result
from rankgauge.experiments.effects import Effect, SegmentEffect
from rankgauge.experiments.headline import headline
from rankgauge.experiments.planning import SampleSize
from rankgauge.experiments.replay import Replay

_CAUTIONS = {"guessed_control", "no_samples", "unplanned_variants", "sample_ratio_mismatch"}
_CAUTIONS |= {"extreme_ids", "incomplete_requests", "independent_requests", "no_earlier_users"}
_CAUTIONS |= {"unequal_exposure", "not_a_lift", "capped", "before_undated"}
_CAUTIONS |= {"before_overlaps", "not_interleaved", "likely_robots", "untested_amounts"}
_LARGE_HARM = 0.1  # of the control's value


class Source(Protocol):
    """The log of a test, which is read again for the tables that few readers need."""

    def per_user(self) -> pl.DataFrame: ...

    def days(self) -> list[SegmentEffect]: ...


@dataclass(repr=False)
class ABTest(Result):
    """A test's ``verdict`` and ``headline``, and each variant's ``effects`` on each metric."""

    verdict: str
    verdicts: Mapping[str, str]  # of each variant against the control
    control: str
    variants: Sequence[Mapping[str, Any]]
    effects: Sequence[Effect]
    segments: Sequence[SegmentEffect]
    mann_whitney: Sequence[Mapping[str, Any]]
    associations: Sequence[Mapping[str, Any]]
    sample_ratio: Mapping[str, Any]
    crossed_users: int
    extreme_ids: Mapping[str, int]  # the ids that were set aside, and their requests
    deviations: Mapping[str, float]  # of each metric per user, the primary one first
    detectable: float
    method: Mapping[str, Any]
    findings: Sequence[Finding]
    plan: SampleSize | None = None
    replay: Replay | None = None
    source: Source | None = field(default=None, compare=False)
    invalid_because: str = ""  # the cause of an invalid verdict, unless it is the sample ratio

    def __getstate__(self) -> dict[str, Any]:
        """The log stays behind when the result is pickled."""
        return vars(self) | {"source": None}

    @property
    def deviation(self) -> float:
        """The primary metric's standard deviation per user, for planning."""
        return next(iter(self.deviations.values()))

    @property
    def variance_removed(self) -> float:
        """The fraction of the first effect's variance that CUPED took away."""
        return self.effects[0].variance_removed if self.effects else 0.0

    @cached_property
    def per_user(self) -> pl.DataFrame:
        """Each user's totals, and earlier values, as they were tested. It reads the log again."""
        if self.source is None:
            raise InputError("per_user needs the log, which stays in the process that ran abtest.")
        return self.source.per_user()

    @cached_property
    def days(self) -> list[SegmentEffect]:
        """The effects on each day (UTC), if the log has times. It reads the log again."""
        return self.source.days() if self.source else []

    @property
    def headline(self) -> str:
        if self.invalid_because:
            return f"{self.invalid_because}, so no result can be trusted."
        return headline(self.verdict, self.verdicts, self.control, self.effects, self.segments)

    def cautions(self) -> list[str]:
        """The findings that must be read with the headline."""
        return [finding.message for finding in self.findings if finding.code in _CAUTIONS]

    def content(self) -> dict[str, Any]:
        names = (f.name for f in fields(self) if f.name not in ("method", "findings", "source"))
        return {name: getattr(self, name) for name in names} | {
            "deviation": self.deviation,
            "variance_removed": self.variance_removed,
            "headline": self.headline,
            "effects": [vars(effect) for effect in self.effects],
            "segments": [
                vars(row) | {"effect": vars(row.effect), "others": [*map(vars, row.others)]}
                for row in self.segments
            ],
            "plan": self.plan and self.plan.content(),
            "replay": self.replay and vars(self.replay),
        }

    def blocks(self) -> list[Block]:
        tables = [self.variant_table(), self.sample_ratio_table(), self.effect_table()]
        tables += [self.segment_table(), self.segment_lift_table(), self.cuped_table()]
        filled: list[Block] = [table for table in (*tables, *self.side_tables()) if table.rows]
        return [
            f"Verdict: {self.verdict}. {self.headline}",
            *self.cautions(),
            *filled,
            *self.remarks(),
        ]

    def variant_table(self) -> Grid:
        metrics = list(self.variants[0]["metrics"]) if self.variants else []
        rows = [
            [
                row["variant"],
                self.verdicts.get(row["variant"], "control" * (row["variant"] == self.control)),
                f"{row['users']:,}",
                f"{row['requests']:,}",
                *map(figure, row["metrics"].values()),
            ]
            for row in self.variants
        ]
        return Grid(["variant", "verdict", "users", "requests", *metrics], rows)

    def sample_ratio_table(self) -> Grid:
        check, total = self.sample_ratio, sum(self.sample_ratio["users"].values())
        rows = [
            [name, f"{users:,}", f"{check['planned'][name]:.1%}", f"{users / total:.1%}"]
            for name, users in check["users"].items()
            if total
        ]
        outcome = "failed" if check["mismatch"] else "passed"
        title = f"Sample-ratio check: {outcome}, p {p_value(check['p_value'])}"
        return Grid(["variant", "users", "planned", "observed"], rows, title)

    def effect_table(self) -> Grid:
        rows = [
            [
                e.variant,
                e.metric,
                *self._cells(e),
                ("HARMED" if e.harmed else "no harm shown") * e.guardrail,
            ]
            for e in self.effects
        ]
        level = f"{100 * (1 - self.method['alpha']):g}%"
        kind = "intervals, safe to watch" if self.method["horizon"] == "sequential" else "intervals"
        title = f"Against {self.control} ({level} {kind})"
        title += ", adjusted by CUPED" * any(e.variance_removed > 0 for e in self.effects)
        title += ", not to be trusted" * (self.verdict == "invalid")
        return Grid(["variant", "metric", *self._header(), "guardrail"], rows, title)

    def cuped_table(self) -> Grid:
        rows = [
            [
                e.variant,
                e.metric,
                f"{e.variance_removed:.1%}",
                f"{1 / (1 - e.variance_removed):.2f}",
            ]
            for e in self.effects
            if e.variance_removed and e.variance_removed < 1
        ]
        header = ["variant", "metric", "variance removed", "worth this many times the users"]
        return Grid(header, rows, "CUPED")

    def segment_table(self) -> Grid:
        return self._parts_table(self.segments, "segment")

    def day_table(self) -> Grid:
        return self._parts_table(self.days, "day")

    def _parts_table(self, parts: Sequence[SegmentEffect], kind: str) -> Grid:
        rows = [
            [
                row.value if kind == "day" else row.name,
                row.effect.variant,
                f"{row.users:,}",
                *self._cells(row.effect),
            ]
            for row in parts
        ]
        title = f"{self.effects[0].metric} by {kind}" if rows else ""
        return Grid([kind, "variant", "users", *self._header()], rows, title)

    def _header(self) -> list[str]:
        return ["control", "value", "difference", "lift", "interval", "p"]

    def _cells(self, effect: Effect) -> list[str]:
        return effect.cells()

    def segment_lift_table(self) -> Grid:
        def cell(effect: Effect) -> str:
            return figure(effect.lift, "+.1%") + " HARMED" * effect.harmed

        metrics = [effect.metric for row in self.segments[:1] for effect in row.others]
        rows = [[row.name, row.effect.variant, *map(cell, row.others)] for row in self.segments]
        return Grid(["segment", "variant", *metrics], rows, "Lift of the other metrics by segment")

    def side_tables(self) -> list[Grid]:
        """Figures that inform the verdict's reader and never decide it."""
        ranks = [
            [
                row["variant"],
                f"{row['u']:,.1f}",
                figure(row["superiority"]),
                p_value(row["p_value"]),
            ]
            for row in self.mann_whitney
        ]
        links = [[row["metric"], figure(row["correlation"], "+.3f")] for row in self.associations]
        return [
            Grid(
                ["variant", "U", "chance of beating a control user", "p"],
                ranks,
                "Mann-Whitney test of users' mean nDCG (never decides)",
            ),
            Grid(["metric", "correlation"], links, "Association with nDCG, across users"),
        ]

    @property
    def _replayed(self) -> str:
        return self.control

    def remarks(self) -> list[str]:
        remarks = []
        if self.verdict == "inconclusive" and self.detectable > 0:
            remarks.append(
                f"A test of this size finds a difference of {self.detectable:.4f} in "
                f"{self.effects[0].metric} with chance 80%; smaller ones may be hiding."
            )
        doubtful = [e for e in self.effects if e.guardrail and e.benefit < 0 and not e.harmed]
        if doubtful and self.verdict != "invalid":
            changes = "; ".join(f"in {effect.variant}, {effect.change()}" for effect in doubtful)
            remarks.append(f"Worth watching, but within chance for so many guardrails: {changes}.")
        winners = (e for e in self.effects if self.verdicts[e.variant] == "better" and e.guardrail)
        if noisy := [effect for effect in winners if effect.possible_harm > _LARGE_HARM]:
            harms = ", ".join(f"{e.possible_harm:.0%} in {e.variant}'s {e.metric}" for e in noisy)
            subject = "These guardrails are" if noisy[1:] else "One guardrail is"
            remarks.append(f"{subject} too noisy to rule out a harm of {harms}.")
        if replay := self.replay:
            looks = "one look" if replay.looks == 1 else f"{replay.looks} looks"
            remarks.append(
                f"A/A replay: {replay.false_positive_rate:.1%} of {replay.replays:,} random splits "
                f"of {self._replayed} raised a false alarm, with {looks} each."
            )
        return [*remarks, *map(str, self.plan.blocks() if self.plan else [])]

    def _tables(self) -> dict[str, Any]:
        variants = [
            {name: value for name, value in row.items() if name != "metrics"} | row["metrics"]
            for row in self.variants
        ]
        segments = [
            {"by": row.by, "segment": row.value, "users": row.users} | vars(effect)
            for row in self.segments
            for effect in (row.effect, *row.others)
        ]

        def days() -> list[dict[str, Any]]:
            return [
                {"day": row.value, "users": row.users} | vars(effect)
                for row in self.days
                for effect in (row.effect, *row.others)
            ]

        tables = {"effects": [*map(vars, self.effects)], "variants": variants, "segments": segments}
        return tables | ({"days": days, "per_user": lambda: self.per_user} if self.source else {})

    def _chart(self) -> Chart:
        """Metrics differ in unit, so each is drawn as a fraction of the control's value."""
        points = [
            Point(f"{e.variant}: {e.metric}", e.difference / size, [x / size for x in e.interval])
            for e in self.effects
            if (size := abs(e.control_value)) and self.verdict != "invalid"
        ]
        return Chart(f"Change against {self.control}, with intervals", points, "+.1%")

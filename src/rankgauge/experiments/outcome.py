"""The result of an A/B test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, figure, p_value
from rankgauge.base.results import Finding, Result
from rankgauge.experiments.effects import Effect, SegmentEffect
from rankgauge.experiments.headline import headline
from rankgauge.experiments.planning import SampleSize
from rankgauge.experiments.replay import Replay

_CAUTIONS = {"guessed_control", "no_samples", "unplanned_variants", "sample_ratio_mismatch"}
_CAUTIONS |= {"extreme_ids", "incomplete_requests", "independent_requests"}
_LARGE_HARM = 0.1  # of the control's value
_EFFECT_HEADER = ["control", "value", "difference", "lift", "interval", "p"]


class Keyed(Result):
    """A result that also gives ``result["key"]`` for each key of its JSON."""

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]


@dataclass(repr=False)
class ABTest(Keyed):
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
    deviation: float  # of the primary metric per user, for planning
    detectable: float
    method: Mapping[str, Any]
    findings: Sequence[Finding]
    plan: SampleSize | None = None
    replay: Replay | None = None

    @property
    def headline(self) -> str:
        return headline(self.verdict, self.verdicts, self.control, self.effects, self.segments)

    def cautions(self) -> list[str]:
        """The findings that must be read with the headline."""
        return [finding.message for finding in self.findings if finding.code in _CAUTIONS]

    def content(self) -> dict[str, Any]:
        whole = {n: value for n, value in vars(self).items() if n not in ("method", "findings")}
        return whole | {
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
        tables += [self.segment_table(), self.segment_lift_table()]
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
                *e.cells(),
                ("HARMED" if e.harmed else "no harm shown") * e.guardrail,
            ]
            for e in self.effects
        ]
        level = f"{100 * (1 - self.method['alpha']):g}%"
        kind = "intervals, safe to watch" if self.method["horizon"] == "sequential" else "intervals"
        title = f"Against {self.control} ({level} {kind})"
        title += ", not to be trusted" * (self.verdict == "invalid")
        return Grid(["variant", "metric", *_EFFECT_HEADER, "guardrail"], rows, title)

    def segment_table(self) -> Grid:
        rows = [
            [row.name, row.effect.variant, f"{row.users:,}", *row.effect.cells()]
            for row in self.segments
        ]
        title = f"{self.effects[0].metric} by segment" if rows else ""
        return Grid(["segment", "variant", "users", *_EFFECT_HEADER], rows, title)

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
            remarks.append(f"These guardrails are too noisy to rule out a harm of {harms}.")
        if replay := self.replay:
            looks = "one look" if replay.looks == 1 else f"{replay.looks} looks"
            remarks.append(
                f"A/A replay: {replay.false_positive_rate:.1%} of {replay.replays:,} random splits "
                f"of {self.control} raised a false alarm, with {looks} each."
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
        return {"effects": [*map(vars, self.effects)], "variants": variants, "segments": segments}

    def _chart(self) -> Chart:
        """Metrics differ in unit, so each is drawn as a fraction of the control's value."""
        points = [
            Point(f"{e.variant}: {e.metric}", e.difference / size, [x / size for x in e.interval])
            for e in self.effects
            if (size := abs(e.control_value)) and self.verdict != "invalid"
        ]
        return Chart(f"Change against {self.control}, with intervals", points, "+.1%")

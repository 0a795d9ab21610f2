"""An experiment's state at one moment: the test, the window, the trend, alerts and data health."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from rankgauge.base.chart import Chart
from rankgauge.base.display import Block, Bullets, Grid, counted, figure, span
from rankgauge.base.errors import InputError, unknown
from rankgauge.base.results import Finding, Result
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.preference import Preference
from rankgauge.experiments.summary import Summary
from rankgauge.experiments.teams import Teams
from rankgauge.experiments.variants import unplanned, usual_control
from rankgauge.experiments.verdict import conclude
from rankgauge.monitor import earlier, periods
from rankgauge.monitor.alerts import history
from rankgauge.monitor.alerts.alert import timestamp
from rankgauge.monitor.experiment import StoredExperiment
from rankgauge.monitor.options import duration
from rankgauge.monitor.requests import INTERLEAVED
from rankgauge.monitor.teams import NO_AMOUNTS

LEARNING = (
    "Still learning what is usual: in the first day, only very large drops in quality and shifts "
    "in traffic can be found."
)
HEALTH = {
    "repeats": "Repeats of a request, united with it",
    "conflicts": "Set aside for being shown to one user in several variants or drafts",
    "unassigned": "Set aside for having a blank variant",
    "anonymous": "Set aside for having a blank user",
    "late": "A request or action later than the grace, so in the test but in no window",
    "future": "Dated in the future, so in the test but in no window",
    "orphans": "Actions set aside until the ranking of their request arrives",
    "unshown": "With an action, not counted, on an item that was not shown",
}


@dataclass(repr=False)
class Status(Result):
    """A monitor's ``test`` so far, with its sliding ``window``, ``trend`` and ``alerts``."""

    experiment: str
    samples: int
    test: ABTest
    window: list[dict[str, Any]]
    trend: list[dict[str, Any]]
    alerts: list[dict[str, Any]]  # those that have not ended
    alert_history: list[dict[str, Any]]  # all of them, the newest first
    health: dict[str, Any]
    learning: bool  # There is too little history yet to judge quality and traffic mix well.

    @property
    def verdict(self) -> str:
        return self.test.verdict

    @property
    def watched(self) -> list[str]:
        """The variants that have a window, a trend and alerts."""
        return _watched(self.test)

    def _tables(self) -> dict[str, Any]:
        own = {"window": self.window, "trend": self.trend, "alerts": self.alerts}
        return self.test._tables() | own

    def _chart(self) -> Chart:
        return self.test._chart()

    def content(self) -> dict[str, Any]:
        names = ("experiment", "window", "trend", "alerts", "alert_history", "learning", "health")
        own = {name: getattr(self, name) for name in names}
        return {"samples": self.samples} | self.test.content() | own

    def blocks(self) -> list[Block]:
        alerts = [Bullets("Alerts", [a["message"] for a in self.alerts])] if self.alerts else []
        window = [self.window_table()] if self.window else []
        past = [self.history_table()] if len(self.alert_history) > len(self.alerts) else []
        opening = f"{counted(self.samples, 'sample')}." + f" {LEARNING}" * self.learning
        return [opening, *alerts, *self.test.blocks(), *window, *past]

    def window_table(self) -> Grid:
        rows = [
            [row["variant"], f"{row['requests']:,}", figure(row["ndcg"]), span(row["interval"])]
            for row in self.window
        ]
        title = f"The last {self.method['window']} of event time"
        return Grid(["variant", "requests", "nDCG", "interval"], rows, title)

    def history_table(self) -> Grid:
        rows = [
            [
                alert["code"].replace("_", " "),
                alert["variant"] or "all",
                *((alert[name] or "-")[:16].replace("T", " ") for name in ("onset", "end")),
                f"{alert['size']:+.0%}",
                alert["state"],
            ]
            for alert in self.alert_history
        ]
        header = ["alert", "variant", "onset (UTC)", "end (UTC)", "size", "state"]
        return Grid(header, rows, "Alert history")


def live_test(
    experiment: StoredExperiment,
    summary: Summary,
    control: str | None = None,
    only: str | None = None,
) -> ABTest:
    """The control of the first verdict stays, unless it proves to be outside the experiment."""
    design, progress = experiment.design, experiment.progress
    if isinstance(design, Teams):
        test = _live_preference(summary, design, control or design.experiment.control, only)
        test.findings = [*test.findings, *_findings(experiment)]
        return test
    given, kept = control or design.experiment.control, progress.control
    if kept in unplanned(summary.users | summary.set_aside.outside, design.experiment):
        kept = None
    chosen = replace(design.experiment, control=given or kept)
    test = conclude(summary, replace(design, experiment=chosen), only)
    notes = []
    if not given and kept and kept != (usual := usual_control(list(test.sample_ratio["planned"]))):
        names = f"now suggest {usual!r} as" if usual else "do not tell which variant is"
        message = (
            f"The names {names} the control. {kept!r} was taken for the first verdict, and stays. "
            "If that is wrong, better and worse are swapped: set control."
        )
        notes.append(Finding("guessed_control", message))
    elif not given and not kept and test.effects:
        progress.control = test.control
        experiment.save_progress()
    test.findings = [*notes, *test.findings, *_findings(experiment)]
    if before := experiment.setup.before:
        test.findings = [*test.findings, *(Finding(code, text) for code, text in before.findings)]
        try:
            earlier.check_values(before, summary, design)
        except InputError as error:
            reason = "The earlier values may overlap the test"
            _invalidate(test, reason, Finding("before_overlaps", f"{error} Use a new experiment."))
    return test


def _live_preference(
    summary: Summary, design: Teams, control: str | None, only: str | None
) -> ABTest:
    """The stored sums have the teams in the order of their arrival, whichever is the control."""
    for name in (control, only):
        if name and name not in design.teams:
            raise unknown("team", name, design.teams)
    known = control or usual_control(design.teams)
    if (known or min(design.teams)) != design.teams[0]:
        moments = {cell: design.swap(own) for cell, own in summary.moments.items()}
        summary, design = (
            replace(summary, moments=moments),
            replace(design, teams=design.teams[::-1]),
        )
    test = conclude(summary, design)
    if not known:
        message = (
            f"The names do not tell which team is the control, so {test.control!r} was taken. "
            "If that is wrong, better and worse are swapped: set control."
        )
        test.findings = [Finding("guessed_control", message), *test.findings]
    if any(map(design.kept_apart, summary.variants.values())):
        message = "Users saw the items of one team each. For an A/B test, send variants, not teams."
        _invalidate(test, "The rankers were not interleaved", Finding("not_interleaved", message))
    return test


def _invalidate(test: ABTest, reason: str, finding: Finding) -> None:
    """Withhold the verdict on data that ``abtest`` refuses. The status must still be readable."""
    test.verdict, test.verdicts = "invalid", dict.fromkeys(test.verdicts, "invalid")
    test.invalid_because, test.findings = reason, [finding, *test.findings]


def _watched(test: ABTest) -> list[str]:
    return [INTERLEAVED] if isinstance(test, Preference) else [v["variant"] for v in test.variants]


def status_of(experiment: StoredExperiment, summary: Summary, now: float, *, trend: bool) -> Status:
    progress, test = experiment.progress, live_test(experiment, summary)
    health: dict[str, Any] = {name: progress.counts.get(name, 0) for name in HEALTH}
    health["newest_event"] = timestamp(progress.clock or None)
    health["last_arrival"] = timestamp(progress.arrived or None)
    health["last_request"] = timestamp(progress.request_arrived or None)
    health["started"] = timestamp(experiment.tables.header["created"])
    tested = set(_watched(test))
    alerts = [alert.to_dict() for alert in history.stored_alerts(experiment, now)]
    window, points, alerts = (
        [row for row in rows if row["variant"] in tested or not row["variant"]]
        for rows in (periods.window(experiment), periods.trend(experiment) if trend else [], alerts)
    )
    archived, detectors = experiment.setup.tracking.archived, history.load_detectors(experiment)
    learnt = {name for name, own in detectors.items() if own.season(progress.judged) != "none"}
    status = Status(
        experiment=experiment.name,
        samples=progress.counts.get("samples", 0),
        test=test,
        window=window,
        trend=points,
        alerts=[alert for alert in alerts if not alert["end"] and not archived],
        alert_history=alerts,
        health=health,
        learning=not tested or not tested <= learnt,
    )
    clocks = experiment.watching.to_dict()
    clocks = {name: own if name == "buckets" else duration(own) for name, own in clocks.items()}
    status.method = {**test.method, **clocks, "archived": archived or None}
    status.findings = test.findings
    return status


def _findings(experiment: StoredExperiment) -> Iterator[Finding]:
    counts, tracking = experiment.progress.counts, experiment.setup.tracking
    for name, label in HEALTH.items():
        if counts.get(name) and name != "repeats":
            code = "incomplete_requests" if name == "anonymous" else f"{name}_samples"
            yield Finding(code, f"{label}: {counted(counts[name], 'sample')}.")
    carried, metrics = (
        set(experiment.amounts),
        {metric.name for metric in experiment.design.metrics},
    )
    untested = sorted(carried - set(tracking.business))
    if untested and (tracking.business or experiment.interleaved):
        why = NO_AMOUNTS if experiment.interleaved else "The option business does not name them."
        yield Finding("untested_amounts", f"Stored but not tested: {', '.join(untested)}. {why}")
    unseen = sorted(({*tracking.business} | {*tracking.lower_is_better} - metrics) - carried)
    if unseen and counts.get("samples"):
        yield Finding("unseen_amounts", f"No sample has had these amounts: {', '.join(unseen)}.")

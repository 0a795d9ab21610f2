"""Runs an experiment's detectors as its periods close, and stores their alerts."""

from dataclasses import asdict

from rankgauge.monitor import periods
from rankgauge.monitor.alerts.alert import Alert
from rankgauge.monitor.alerts.baseline import Baseline, Step
from rankgauge.monitor.alerts.detector import Detector, Mix, judge_periods
from rankgauge.monitor.alerts.volume import ENOUGH, Shortfall, Volume
from rankgauge.monitor.experiment import StoredExperiment
from rankgauge.monitor.storage.packing import pack, unpack

_CLASSES = (Alert, Baseline, Detector, Mix, Shortfall, Step, Volume)


def load_detectors(experiment: StoredExperiment) -> dict[str, Detector]:
    stored = experiment.tables.state("detectors")
    return unpack(stored, *_CLASSES) if stored else {}


def judge(experiment: StoredExperiment) -> None:
    """Judge the periods that have closed since the last call."""
    progress, end = experiment.progress, _first_open(experiment)
    if end > progress.judged:
        detectors = load_detectors(experiment)
        for alert in _judge_from(progress.judged, detectors, experiment):
            experiment.tables.put_alert(asdict(alert))
        experiment.tables.put_state("detectors", pack(detectors))
        progress.judged = end


def backtest(experiment: StoredExperiment) -> list[Alert]:
    """The alerts that detectors which start afresh raise on the periods that are kept."""
    return sorted(_judge_from(0, {}, experiment), key=lambda alert: (alert.period, alert.variant))


def stored_alerts(experiment: StoredExperiment, now: float) -> list[Alert]:
    """Every alert, the newest first, after raising or ending the one for a total stop."""
    alerts = [Alert(**row) for row in experiment.tables.alerts()]
    stop = next((alert for alert in alerts if not alert.variant and alert.end is None), None)
    onset = _silent_since(experiment, now)
    arrived = experiment.progress.request_arrived
    if stop and (onset is None or (onset != stop.onset and arrived > stop.period)):
        stop.finish(max(arrived, stop.onset))
        experiment.tables.put_alert(asdict(stop))
        stop = None
    if onset is not None and not stop:
        alerts = [alert for alert in alerts if alert.variant or alert.onset != onset]
        alerts.insert(0, Alert("missing_data", "", onset, int(now)))
        experiment.tables.put_alert(asdict(alerts[0]))
    return alerts


def _silent_since(experiment: StoredExperiment, now: float) -> int | None:
    """No period closes while nothing is shown, so this goes by the wall clock and late actions."""
    progress, watching = experiment.progress, experiment.watching
    if experiment.setup.tracking.archived:
        return None
    arrived = progress.request_arrived or experiment.tables.header["created"]
    spans = [(arrived, int(now)), *[(progress.clock, progress.action_clock)] * bool(progress.clock)]
    for start, end in spans:
        if end - start > watching.period + watching.grace:
            volumes = [detector.volume for detector in load_detectors(experiment).values()]
            if not volumes or sum(own.usual_between(start, end) for own in volumes) >= ENOUGH:
                return int(start)
    return None


def _first_open(experiment: StoredExperiment) -> int:
    """The start of the earliest period that can still take samples."""
    period = experiment.watching.period
    return experiment.progress.closed // period * period


def _judge_from(
    first: int, detectors: dict[str, Detector], experiment: StoredExperiment
) -> list[Alert]:
    period, end = experiment.watching.period, _first_open(experiment)
    kept = experiment.progress.clock - experiment.watching.history
    first = max(first, kept // period * period)
    return judge_periods(detectors, periods.closed(experiment, first, end), first, end, period)

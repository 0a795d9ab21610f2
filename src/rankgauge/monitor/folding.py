"""Folds the journal's new samples into the sums by user and period, and judges closed periods."""

import polars as pl

from rankgauge.monitor import journal, periods
from rankgauge.monitor.alerts import history
from rankgauge.monitor.experiment import StoredExperiment
from rankgauge.monitor.journal import LOCATIONS
from rankgauge.monitor.repeats import count_once
from rankgauge.monitor.requests import NO_ID, NO_VARIANT
from rankgauge.monitor.users import UserSums

FOLD_SAMPLES, _FOLD_BYTES = 500_000, 32 << 20


def is_due(experiment: StoredExperiment) -> bool:
    """Whether so much waits that a write must fold it, to keep a fold's memory bounded."""
    header = experiment.tables.header
    return bool(header["waiting_samples"] >= FOLD_SAMPLES or header["waiting_bytes"] >= _FOLD_BYTES)


def fold(experiment: StoredExperiment, now: float) -> UserSums:
    """Count every batch that is not counted yet."""
    tables, progress, users = experiment.tables, experiment.progress, UserSums(experiment)
    if tables.header["batches"] == progress.batch:
        return users
    changes = count_once(experiment, _advance_clocks(experiment, journal.waiting(experiment)))
    if len(arrivals := changes.filter("new")["arrived"]):
        progress.request_arrived = arrivals[-1]
    changes = _count_kinds(experiment, changes)
    if len(changes):
        changes = changes.with_columns(pl.col(name) * pl.col("sign") for name in experiment.sums)
        users.add(changes)
        periods.add(
            experiment, changes.filter(~pl.col("future"), pl.col("time") >= pl.col("closed"))
        )
    history.judge(experiment)
    periods.trim(experiment)
    tables.drop_batches_without_details(progress.batch)
    journal.forget(experiment, now)
    progress.batch = tables.header["batches"]
    tables.update(waiting_samples=0, waiting_bytes=0)
    experiment.save_progress()
    return users


def _advance_clocks(experiment: StoredExperiment, samples: pl.DataFrame) -> pl.DataFrame:
    """The samples, each with the time before which periods were closed when its batch arrived."""
    progress, time = experiment.progress, pl.when(~pl.col("future")).then("time").otherwise(0)
    clock = (time * pl.col("shown")).cum_max().clip(progress.clock)
    batch = pl.col("location") // LOCATIONS
    before = pl.when(batch != batch.shift()).then(clock.shift()).forward_fill()
    # A longer grace does not reopen what is closed, where late requests are missing.
    closed = (before.fill_null(progress.clock) - experiment.watching.grace).clip(progress.closed)
    samples = samples.with_columns(closed=closed)
    progress.clock, newest = samples.select(clock.last(), newest=time.max()).row(0)
    progress.action_clock = max(progress.action_clock, newest)
    progress.closed = max(progress.closed, progress.clock - experiment.watching.grace)
    progress.arrived = samples["arrived"][-1]
    return samples


def _count_kinds(experiment: StoredExperiment, changes: pl.DataFrame) -> pl.DataFrame:
    """Count the changes by kind, and give back those that belong to a user and one variant."""
    blank = [number for number, group in experiment.groups.items() if group[0] == NO_VARIANT]
    sign, unassigned = pl.col("sign"), pl.col("group").is_in(blank)
    anonymous = (pl.col("user") == NO_ID) & ~unassigned
    kinds = changes.select(
        samples=sign.sum(),
        late=((sign > 0) & (pl.col("time") < pl.col("closed"))).sum(),
        future=(sign * pl.col("future")).sum(),
        unshown=(sign * pl.col("unshown")).sum(),
        conflicts=(sign * pl.col("mixed")).sum(),
        unassigned=(sign * unassigned).sum(),
        anonymous=(sign * anonymous).sum(),
    )
    experiment.progress.count(**kinds.row(0, named=True))
    return changes.filter(~pl.col("mixed") & ~unassigned & ~anonymous)

"""Loads what users did before an experiment, for CUPED, and keeps it from overlapping the test."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.engines.choice import backend_for
from rankgauge.experiments.design import Design
from rankgauge.experiments.earlier import Earlier, read_earlier
from rankgauge.experiments.overlap import refuse_imbalance, refuse_own_values
from rankgauge.experiments.summary import Summary
from rankgauge.inputs.logs.window import Window
from rankgauge.inputs.options import Reading
from rankgauge.monitor.alerts.alert import timestamp
from rankgauge.monitor.experiment import Before, StoredExperiment
from rankgauge.monitor.requests import NO_VARIANT, Batch, Group
from rankgauge.monitor.samples import CLOCK_SKEW, RowError, hash_ids
from rankgauge.monitor.storage.blocks import UserBlocks
from rankgauge.monitor.users import EARLIER_GROUP
from rankgauge.statistics.cuped import LEAST_UNITS


def refuse_started(experiment: StoredExperiment) -> None:
    if any(variant != NO_VARIANT for variant, _ in experiment.groups.values()):
        raise InputError(
            f"The experiment {experiment.name!r} already has samples. Values loaded now could hold "
            "its effect, or be chosen to suit its verdict. Load them into a new experiment before "
            "its first sample, or give abtest the log with before=."
        )


def read(before: Any, design: Design) -> Earlier:
    return read_earlier(before, design, backend_for([before], {}), Reading(), Window())


def store(experiment: StoredExperiment, earlier: Earlier, salt: bytes, now: float) -> None:
    """Replace the experiment's earlier values."""
    refuse_started(experiment)
    # Values without times may cover anything up to now, as the senders' clocks see it.
    end = earlier.end.timestamp() if earlier.end else now - CLOCK_SKEW
    if end > now + CLOCK_SKEW:
        raise InputError(
            f"{earlier.name} runs until {timestamp(int(end))}, which is still to come, so it would "
            "overlap the test. Give only what has happened; a date alone covers its whole day."
        )
    values, tables = earlier.values.drop("user"), experiment.tables
    users = pl.Series(hash_ids(earlier.values["user"].to_list(), "user", salt))
    rows = values.cast(pl.Float64).with_columns(user=users, group=pl.lit(EARLIER_GROUP, pl.Int32))
    tables.drop_users()  # There are no sums yet.
    UserBlocks(tables, values.columns).load(rows)
    findings = [[note.code, str(note)] for note in earlier.findings]
    if not earlier.end:
        message = (
            f"{earlier.name} has no times, so its values were taken to end five minutes before "
            "they were loaded. If they overlap the test, the effect is understated."
        )
        findings.append(["before_undated", message])
    before = Before(values.columns, bool(earlier.log), bool(earlier.end), int(end), findings)
    options = json.loads(tables.header["options"]) | {"before": asdict(before)}
    tables.update(options=json.dumps(options))


def check_times(before: Before, batch: Batch, groups: list[Group]) -> None:
    """Refuse a sample of the test from a time that the earlier values may cover."""
    in_test = np.array([variant != NO_VARIANT for variant, _ in groups])[batch.records["group"]]
    if len(rows := np.flatnonzero(in_test & (batch.records["time"] <= before.end))):
        when = timestamp(int(batch.records["time"][rows[0]]))
        cover = f"run until {timestamp(before.end)}"
        if not before.dated:
            cover = "have no times and were loaded after that"
        raise RowError(
            f"the sample is dated {when}, but the earlier values {cover}. CUPED could remove part "
            "of the effect itself. Leave such samples out or, before the first sample, load "
            "values whose time column ends before the test starts.",
            int(rows[0]),
        )


def check_values(before: Before, summary: Summary, design: Design) -> None:
    """Refuse earlier values whose content shows an overlap, as ``abtest`` does."""
    # Few users correlate by chance, and nothing is adjusted for them.
    if sum(summary.users.values()) < LEAST_UNITS:
        return
    if not (before.dated and before.log):
        refuse_own_values("before", summary, design)
    if not before.dated:
        refuse_imbalance("before", "before", summary, design)

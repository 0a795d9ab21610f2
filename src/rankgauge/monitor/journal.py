"""The journal of acknowledged batches, which also keeps requests for as long as they can repeat."""

from typing import Any

import msgspec
import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.monitor.experiment import StoredExperiment
from rankgauge.monitor.requests import RECORD, Batch
from rankgauge.monitor.storage.packing import from_blob, to_blob

LOCATIONS = 1 << 14  # A request's location is its batch's number times this, plus its row.


def append(experiment: StoredExperiment, batch: Batch, sums: Array, arrived: int) -> None:
    tables, details = experiment.tables, batch.details_json
    header, blobs = tables.header, {"records": batch.records.tobytes(), "sums": to_blob(sums)}
    tables.append(batch=header["batches"] + 1, arrived=arrived, **blobs, details=details)
    tables.update(
        batches=header["batches"] + 1,
        waiting_samples=header["waiting_samples"] + len(batch),
        waiting_bytes=header["waiting_bytes"] + sum(map(len, blobs.values())),
    )


def waiting(experiment: StoredExperiment) -> pl.DataFrame:
    """The samples that have not been counted: their records, sums, location and arrival."""
    rows = experiment.tables.batches_after(experiment.progress.batch)
    records = np.frombuffer(b"".join(row.records for row in rows), RECORD)
    sizes = [len(row.records) // RECORD.itemsize for row in rows]
    firsts = np.cumsum([0, *sizes[:-1]])
    sums = np.zeros((len(experiment.sums), len(records)))
    for row, first, size in zip(rows, firsts.tolist(), sizes, strict=True):
        own = from_blob(row.sums, size).T
        sums[: len(own), first : first + size] = own
    starts = np.array([row.batch for row in rows]) * LOCATIONS - firsts
    return as_frame(experiment, records, sums.T).with_columns(
        location=np.repeat(starts, sizes) + np.arange(len(records)),
        arrived=np.repeat([row.arrived for row in rows], sizes),
    )


def as_frame(experiment: StoredExperiment, records: Array, sums: Array) -> pl.DataFrame:
    columns: dict[str, Any] = {name: records[name].copy() for name in RECORD.names or ()}
    return pl.DataFrame(columns | dict(zip(experiment.sums, sums.T, strict=True)))


def read(experiment: StoredExperiment, number: int) -> Batch:
    row = experiment.tables.batch(number)
    return Batch(np.frombuffer(row.records, RECORD), msgspec.json.decode(row.details))


def forget(experiment: StoredExperiment, now: float) -> None:
    """Drop requests past their retention. That takes a scan, so it waits for an eighth more."""
    tables, retention = experiment.tables, experiment.watching.retention
    oldest = tables.oldest_arrival()
    if oldest is not None and oldest < now - retention * 9 / 8:
        kept = tables.last_batch_before(now - retention) + 1
        tables.forget(kept, kept * LOCATIONS)

"""The live monitor: takes samples one by one or in batches, and tests them as ``abtest`` would."""

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.signatures import takes
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.summary import Summary
from rankgauge.inputs.keys.ids import checked_id
from rankgauge.monitor import earlier, folding, journal, logs
from rankgauge.monitor.alerts import history
from rankgauge.monitor.experiment import (
    OPTION_GROUPS,
    Setup,
    StoredExperiment,
    change_options,
    checked_options,
    create,
)
from rankgauge.monitor.migration import migrate
from rankgauge.monitor.options import DEFAULT_EXPERIMENT
from rankgauge.monitor.requests import Group
from rankgauge.monitor.samples import MOST_SAMPLES, Checked, RowError, check, name_of
from rankgauge.monitor.status import Status, live_test, status_of
from rankgauge.monitor.storage.store import StorageError, Store, Transaction
from rankgauge.monitor.storage.tables import Tables

T = TypeVar("T")


class UnknownExperiment(InputError):
    """No sample and no option has named this experiment."""


class _Rehearsal(Exception):
    """Rolls back a transaction that was only run to find faults."""


@takes(*OPTION_GROUPS)
class Monitor:
    """Live A/B tests. Threads may use one monitor, and processes and replicas one ``path``.

    Feed it with ``add_sample`` or ``add_samples``, and read ``significance`` or ``status``.

    Args:
        path: A SQLite file or a ``postgresql://`` URL. With one, a sample is on disk by the time
            its call returns. Options are stored with the data, so reopening needs only the path.
        experiment: The one that the options are for, and that calls use unless they name another.
            Without it, the options also start each experiment that a sample is the first to name.

    Raises:
        InputError: An option cannot be used, or differs from a stored one that cannot change.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, experiment: object = None, **options: Any
    ) -> None:
        given = checked_options(options)
        self.experiment = DEFAULT_EXPERIMENT
        self.experiment = self._name(experiment)
        self._inherited = given if experiment is None else {}
        self._setups: dict[int, Setup] = {}
        self._store = Store(path, migrate)
        try:
            self.configure(self.experiment, **options)
        except BaseException:
            self.close()
            raise

    @property
    def database(self) -> str:
        """The path or URL, without any password."""
        return self._store.name

    def configure(self, experiment: object, /, **options: Any) -> None:
        """Start an experiment with these options, or change those that are not frozen."""
        name, given = self._name(experiment), checked_options(options)
        with self._store.transaction() as transaction:
            tables = transaction.lock(name) or create(transaction, name, self._inherited | given)
            change_options(tables, given)

    def delete(self, experiment: object) -> None:
        """Remove an experiment and all its data, for good. It must be ``archived`` first."""
        name = name_of(experiment, "experiment")
        with self._store.transaction() as transaction:
            tables = self._lock(transaction, name)
            if not json.loads(tables.header["options"])["archived"]:
                raise InputError(
                    f"The experiment {name!r} may still be running. To delete it and all its "
                    "data, first set its option archived."
                )
            tables.drop()
        self._setups.pop(tables.header["id"], None)

    def add_sample(
        self,
        user: object,
        variant: object,
        ranking: Iterable[object],
        clicks: Iterable[object] = (),
        request: object = None,
        actions: Mapping[str, Iterable[object]] | None = None,
        segments: Mapping[str, object] | None = None,
        time: object = None,
        business: Mapping[str, float | None] | None = None,
        experiment: object = None,
        teams: Iterable[object] | None = None,
    ) -> None:
        """Add one request. A user's repeated ``request`` id counts once, with both's actions.

        In an interleaving test, ``variant`` is None and ``teams`` is what ``interleave`` gave.
        """
        sample = {"user": user, "variant": variant, "ranking": ranking, "clicks": clicks}
        sample |= {"request": request, "actions": actions, "segments": segments, "time": time}
        sample |= {} if teams is None else {"teams": teams}
        self._add([sample | {"business": business, "experiment": experiment}], "")

    def add_samples(self, samples: Iterable[Mapping[str, Any]]) -> int:
        """Add mappings with ``add_sample``'s names, all or none. Returns how many there were."""
        if isinstance(samples, str | os.PathLike) or hasattr(samples, "columns"):
            raise InputError(
                "A batch is a list of samples. Give a log, as a path or a frame, to add_log."
            )
        if isinstance(samples, Mapping | bytes) or not isinstance(samples, Iterable):
            raise InputError("A batch is a list of samples. Put a single sample in a list.")
        batch = list(islice(samples, MOST_SAMPLES + 1))
        if len(batch) > MOST_SAMPLES:
            raise InputError(f"A batch may have {MOST_SAMPLES:,} samples. Send smaller ones.")
        if batch:
            self._add(batch, "row {}: ")
        return len(batch)

    def add_log(
        self,
        log: Any,
        by: str | Iterable[str] = (),
        columns: Mapping[str, str] | None = None,
        experiment: object = None,
    ) -> int:
        """Add the requests of a log, read as ``abtest`` reads it. Returns how many there were.

        ``by`` names its segments. Its amounts are those of the option ``business``, or revenue.
        The whole log is checked before any is added, and adding it again changes nothing if it has
        request ids.
        """
        name, count = self._name(experiment), 0
        with self._store.transaction() as transaction:
            setup = self._open(self._lock(transaction, name)).setup
        samples = logs.samples(log, setup, by, columns)
        while batch := [own | {"experiment": name} for own in islice(samples, MOST_SAMPLES)]:
            self._add(batch, "")
            count += len(batch)
        return count

    def load_before(self, before: Any, experiment: object = None) -> int:
        """Load users' earlier values for CUPED, before the first sample. Returns how many users.

        ``before`` is what ``abtest`` takes by that name. It replaces any values loaded so far.
        """
        name = self._name(experiment)
        with self._store.transaction() as transaction:
            stored = self._open(self._lock(transaction, name))
            earlier.refuse_started(stored)
            design = stored.design
        values = earlier.read(before, design)  # This can take long, so it holds no lock.
        with self._store.transaction() as transaction:
            stored = self._open(self._lock(transaction, name))
            earlier.store(stored, values, self._store.salt, time.time())
        return len(values.values)

    def significance(
        self, control: object = None, variant: object = None, experiment: object = None
    ) -> ABTest:
        """The test of ``variant``, or of all variants, against ``control``."""
        base, other = (v if v is None else checked_id(v, "variant") for v in (control, variant))
        return self._read(
            experiment, lambda stored, summary: live_test(stored, summary, base, other)
        )

    def status(self, experiment: object = None, *, trend: bool = True) -> Status:
        """The test so far, the sliding window, the trend, alerts and data health."""
        return self._read(
            experiment, lambda stored, summary: status_of(stored, summary, time.time(), trend=trend)
        )

    def backtest(self, experiment: object = None) -> list[dict[str, Any]]:
        """Every alert that the stored periods raise when they are judged afresh, in order."""
        alerts = self._read(experiment, lambda stored, _: history.backtest(stored))
        return [alert.to_dict() for alert in alerts]

    def experiments(self) -> list[str]:
        """The names of the experiments. The default one is left out if only others are in use."""
        with self._store.transaction() as transaction:
            batches = transaction.batch_counts()
        used = [name for name in batches if batches[name] or name != DEFAULT_EXPERIMENT]
        return sorted(used or batches)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _name(self, experiment: object) -> str:
        return self.experiment if experiment is None else name_of(experiment, "experiment")

    def _lock(self, transaction: Transaction, name: str) -> Tables:
        if not (tables := transaction.lock(name)):
            names = sorted(transaction.batch_counts())
            raise UnknownExperiment(str(unknown("experiment", name, names)))
        return tables

    def _open(self, tables: Tables) -> StoredExperiment:
        """Another replica may have changed the options since they were last read."""
        number, options = tables.header["id"], tables.header["options"]
        if not (setup := self._setups.get(number)) or setup.options_json != options:
            setup = self._setups[number] = Setup(options)
        return StoredExperiment(tables, setup)

    def _read(self, experiment: object, read: Callable[[StoredExperiment, Summary], T]) -> T:
        """Read sums that include every acknowledged sample, even if they cannot be saved."""
        name, answers = self._name(experiment), []
        try:
            with self._store.transaction() as transaction:
                stored = self._open(self._lock(transaction, name))
                answers.append(read(stored, folding.fold(stored, time.time()).tested()))
        except StorageError:
            if not answers:
                raise
        return answers[0]

    def _add(self, samples: list[Any], place: str) -> None:
        try:
            self._store_samples(samples)
        except RowError as error:
            first = self._first_fault(samples, error)
            raise InputError(f"{place.format(first.row)}{first}") from None

    def _first_fault(self, samples: list[Any], fault: RowError) -> RowError:
        """Samples are checked field by field, so an earlier row may fail a later check."""
        try:
            if fault.row:
                self._store_samples(samples[: fault.row], rehearsing=True)
        except RowError as sooner:
            return self._first_fault(samples, sooner)
        except (_Rehearsal, StorageError):
            pass
        return fault

    def _store_samples(self, samples: list[Any], *, rehearsing: bool = False) -> None:
        now = int(time.time())
        checked = check(samples, now, self._store.salt, self.experiment)
        for own in checked.values():
            _ = own.batch.details_json  # This is done before the lock, which others may wait for.
        with self._store.transaction() as transaction:
            # Every replica locks experiments in the same order, so that none waits in a circle.
            added = [
                self._append(transaction, name, checked[name], now) for name in sorted(checked)
            ]
            if rehearsing:
                raise _Rehearsal
        for setup, group_ids in added:
            setup.group_ids = group_ids

    def _append(
        self, transaction: Transaction, name: str, checked: Checked, now: int
    ) -> tuple[Setup, dict[Group, int]]:
        stored = self._open(transaction.lock(name) or create(transaction, name, self._inherited))
        batch, groups, rows = checked
        if folding.is_due(stored):
            folding.fold(stored, now)
        try:
            stored.admit_teams(batch, groups)
            if stored.setup.before:
                earlier.check_times(stored.setup.before, batch, groups)
            ids = stored.group_ids(groups, batch.records["group"])
            sums = stored.measure(batch, dict(enumerate(groups)))
            stored.setup.measurer.check_gains(batch)
        except RowError as error:
            raise RowError(str(error), rows[error.row]) from None
        batch.records["group"] = np.array([ids.get(own, 0) for own in groups])[
            batch.records["group"]
        ]
        journal.append(stored, batch, sums, now)
        return stored.setup, ids

"""The live monitor: takes samples one by one or in batches, and tests them as ``abtest`` would."""

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, Self, TypeVar

from rankgauge.base.display import brief
from rankgauge.base.errors import InputError, unknown
from rankgauge.base.options import refuse_unknown
from rankgauge.experiments.design import Design
from rankgauge.experiments.options import Experiment
from rankgauge.experiments.outcome import ABTest
from rankgauge.experiments.verdict import conclude
from rankgauge.inputs.keys.ids import checked_id
from rankgauge.monitor.ledger import MOST_SAMPLES, Ledger
from rankgauge.monitor.lines import Group
from rankgauge.monitor.options import Watching
from rankgauge.monitor.samples import MOST_SEGMENTS, RowError, Speller, group_of
from rankgauge.monitor.status import Status, drift_alerts, first_open, health_findings, status_of
from rankgauge.monitor.store import StorageError, Store

T = TypeVar("T")
FOLD_SAMPLES, _FOLD_BYTES = 250_000, 32 << 20  # The journal is folded when either waits.
_MOST_SPELLINGS, _LONGEST_SPELLING = 20_000, 2000  # of groups, remembered between calls
# Options that a later run may change. The others shape the stored sums, or tune the test.
_CHANGEABLE = {"control", "split", "max_requests", "max_variants", "max_segments"}
_CHANGEABLE |= {"window", "grace", "retention", "history"}


class Monitor:
    """A live A/B test. Safe to share among threads; processes may share a ``path``.

    With a path, a sample is on disk by the time its call returns. Options are stored with the
    data, so reopening needs only the path.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, **options: Any) -> None:
        refuse_unknown(options, Experiment, Watching)
        checked = Experiment.pick(options).to_dict() | Watching.pick(options).to_dict()
        given = json.loads(json.dumps({n: checked[n] for n in options if options[n] is not None}))
        self._store = store = Store(path)
        with store.transaction():
            stored = store.get("options")
            for name in sorted(given.keys() - _CHANGEABLE) if stored else ():
                if given[name] != stored[name]:
                    raise InputError(
                        f"{store.name} was started with {name}={brief(stored[name])}, which cannot "
                        "change during a test. Leave the option out, or start a new database."
                    )
            if not stored:
                store.put("salt", os.urandom(16).hex())
                checked |= {"horizon": "sequential", "grades": Design(Experiment()).grades}
            if (settled := (stored or checked) | given) != stored:
                store.put("options", settled)
            self._design, self._watching = Design(Experiment.pick(settled)), Watching.pick(settled)
            self._speller = Speller(self._design.grades, bytes.fromhex(store.get("salt")))
        self._numbers: dict[object, str] = {}  # the ids of stored groups, as samples spell them
        self._drifts: tuple[object, list[dict[str, Any]]] = (None, [])
        self._unfolded = 0  # bytes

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
    ) -> None:
        """Add one request. A repeated ``request`` id counts once, with the actions of both."""
        sample = {"user": user, "variant": variant, "ranking": ranking, "clicks": clicks}
        more = {"request": request, "actions": actions, "segments": segments, "time": time}
        self._add([sample | more], "")

    def add_samples(self, samples: Iterable[Mapping[str, Any]]) -> int:
        """Add mappings with ``add_sample``'s names, all or none. Returns how many there were."""
        if isinstance(samples, Mapping | str | bytes) or not isinstance(samples, Iterable):
            raise InputError("A batch is a list of samples. Put a single sample in a list.")
        batch = list(islice(samples, MOST_SAMPLES + 1))
        if len(batch) > MOST_SAMPLES:
            raise InputError(f"A batch may have {MOST_SAMPLES:,} samples. Send smaller ones.")
        if batch:
            self._add(batch, "row {}: ")
        return len(batch)

    def significance(self, control: object = None, variant: object = None) -> ABTest:
        """The test of ``variant``, or of all variants, against ``control``."""
        base, other = (v if v is None else checked_id(v, "variant") for v in (control, variant))

        def test(ledger: Ledger) -> ABTest:
            design = ledger.design
            experiment = replace(design.experiment, control=base or design.experiment.control)
            result = conclude(
                ledger.tested_summary(), replace(design, experiment=experiment), other
            )
            result.findings = [*result.findings, *health_findings(ledger)]
            return result

        return self._read(test)

    def status(self) -> Status:
        """The test so far, the sliding window, the trend, alerts and data health."""

        def look(ledger: Ledger) -> Status:
            moment = (first_open(ledger), list(ledger.summary.users))
            if self._drifts[0] != moment:  # Closed periods never change.
                self._drifts = (moment, drift_alerts(ledger))
            return status_of(ledger, time.time(), self._drifts[1])

        return self._read(look)

    def backtest(self) -> list[dict[str, Any]]:
        """Every drift alert that the stored history would have raised, at its onset."""
        return self._read(lambda ledger: drift_alerts(ledger, backtest=True))

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, read: Callable[[Ledger], T]) -> T:
        """Read sums that include every acknowledged sample, even if they cannot be saved."""
        answers = []
        try:
            with self._store.transaction():
                answers.append(read(self._fold()))
        except StorageError:
            if not answers:
                raise
        return answers[0]

    def _fold(self) -> Ledger:
        ledger = Ledger(self._store, self._design, self._watching)
        ledger.fold(time.time())
        self._unfolded = 0
        return ledger

    def _add(self, samples: list[Any], place: str) -> None:
        store, known = self._store, self._numbers
        new: dict[object, str] = {}

        def number(variant: Any, segments: Any) -> str:
            spelling: object = (variant, type(variant))  # Python would take True for 1.
            try:
                if segments is not None:
                    spelling = (spelling, *segments.items(), *map(type, segments.values()))
                return known.get(spelling) or new[spelling]
            except KeyError:
                return new.setdefault(spelling, self._number(group_of(variant, segments)))
            except (TypeError, AttributeError):
                return self._number(group_of(variant, segments))

        with store.transaction():
            try:
                text = self._speller.lines(samples, now := int(time.time()), number)
            except RowError as error:
                raise InputError(f"{place.format(error.row)}{error}") from None
            query = "SELECT upto FROM journal ORDER BY id DESC LIMIT 1"
            folded = store.get("tally", {}).get("lines", 0)
            upto = max(folded, *store.db.execute(query).fetchone() or [0])
            if upto - folded >= FOLD_SAMPLES or self._unfolded >= _FOLD_BYTES:
                self._fold()
            values = [now, upto + len(samples), text]
            store.db.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?)", values)
            self._unfolded += len(text)
        if len(known) > _MOST_SPELLINGS:
            known.clear()
        known.update(pair for pair in new.items() if len(repr(pair)) < _LONGEST_SPELLING)

    def _number(self, group: Group) -> str:
        """The id of a group, which is stored if it is new and within the limits."""
        db, experiment = self._store.db, self._design.experiment
        if experiment.split and group[0] not in experiment.split:
            error = unknown("variant", group[0], experiment.split)
            raise InputError(f"{error} Or give it a share in the split.")
        values = [group[0], json.dumps(dict(group[1]))]
        query = "SELECT id FROM groups WHERE variant = ? AND segments = ?"
        if stored := db.execute(query, values).fetchone():
            return str(stored[0])
        number = db.execute("INSERT INTO groups VALUES (NULL, ?, ?)", values).lastrowid
        limits = {
            "variants (max_variants)": ("variant FROM groups", experiment.max_variants),
            "combinations of segments (max_segments)": (
                "segments FROM groups",
                experiment.max_segments,
            ),
            "segment names": ("key FROM groups, json_each(segments)", MOST_SEGMENTS),
        }
        for kind, (source, most) in limits.items():
            if db.execute(f"SELECT count(*) FROM (SELECT DISTINCT {source})").fetchone()[0] > most:
                raise InputError(
                    f"variant {group[0]!r} with segments {values[1]:.200} would pass the limit of "
                    f"{most:,} {kind}. Send fewer distinct values, and never ids, in these fields."
                )
        return str(number)

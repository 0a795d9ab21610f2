"""One experiment within a transaction: its options, groups, named sums and progress."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.display import brief
from rankgauge.base.errors import InputError
from rankgauge.base.options import refuse_unknown
from rankgauge.base.ragged import Array
from rankgauge.experiments.design import Design, choose_metrics
from rankgauge.experiments.metrics import BUILT_IN, METRICS, Metric
from rankgauge.experiments.options import Experiment
from rankgauge.experiments.teams import PREFERENCE, Teams
from rankgauge.monitor import teams
from rankgauge.monitor.measuring import Measurer
from rankgauge.monitor.options import Tracking, Watching
from rankgauge.monitor.requests import INTERLEAVED, NO_VARIANT, Batch, Group, business_totals
from rankgauge.monitor.samples import MOST_AMOUNTS, MOST_SEGMENTS, RowError
from rankgauge.monitor.storage.packing import pack, unpack
from rankgauge.monitor.storage.store import Transaction
from rankgauge.monitor.storage.tables import Tables

SUMS = [total.name for total in BUILT_IN]
# An amount has two sums, named as in ``business_metrics``: itself, and the requests that have it.
BUSINESS, MEASURED = "business:", "measured:"
MOST_EXPERIMENTS = 200  # Each scrape of /metrics reads them all.
OPTION_GROUPS = (Experiment, Tracking, Watching)
# Options that a later run may change. The others shape the stored sums, or tune the test.
_CHANGEABLE = {"control", "split", "max_requests", "max_variants", "max_segments"}
_CHANGEABLE |= {"window", "grace", "retention", "history", *Tracking.names()}


@dataclass
class Progress:
    """How far the journal has been counted. Times are epoch seconds."""

    batch: int = 0
    clock: int = 0  # the event time of the newest request
    action_clock: int = 0  # and of the newest sample of any kind
    closed: int = 0  # Samples dated before this enter no period.
    judged: int = 0  # Periods before this have been judged for alerts.
    arrived: int = 0  # when the last sample arrived
    request_arrived: int = 0  # and the last new request
    control: str | None = None  # the control of the first verdict, unless it was an option
    counts: dict[str, int] = field(default_factory=dict)

    def count(self, **changes: int) -> None:
        self.counts |= {name: self.counts.get(name, 0) + own for name, own in changes.items()}


@dataclass(frozen=True)
class Before:
    """What is known of the earlier values that were loaded. It is stored with the options."""

    entries: list[str]  # as in ``Design.earlier``
    log: bool  # They came from a log, not from a table of users.
    dated: bool
    end: int  # the last second that they may cover
    findings: list[list[str]]  # codes and messages


class Setup:
    """What a process keeps of an experiment between transactions, until its options change."""

    def __init__(self, options_json: str) -> None:
        self.options_json, options = options_json, json.loads(options_json)
        self.experiment = Experiment.pick(options)
        self.tracking, self.watching = Tracking.pick(options), Watching.pick(options)
        self.before = Before(**options["before"]) if "before" in options else None
        self.measurer = Measurer(Design(self.experiment))
        self.group_ids: dict[Group, int] = {}  # only of groups that have been committed

    def cutoff(self, group: Group) -> int:
        value = dict(group[1]).get(self.experiment.cutoff_by, "")
        return (self.experiment.cutoffs or {}).get(value, self.measurer.k)


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, as they are stored."""
    refuse_unknown(options, *OPTION_GROUPS)
    checked = {
        n: own for group in OPTION_GROUPS for n, own in group.pick(options).to_dict().items()
    }
    given: dict[str, Any] = {name: checked[name] for name in options if options[name] is not None}
    if given.get("primary") == PREFERENCE.name not in given.get("business", ()):
        given["primary"] = Experiment().primary  # For interleaving, the default is the preference.
    return dict(json.loads(json.dumps(given)))


def create(transaction: Transaction, name: str, given: Mapping[str, Any]) -> Tables:
    """Defaults are stored too, so that a later version's defaults cannot change a running test."""
    if len(transaction.batch_counts()) >= MOST_EXPERIMENTS:
        raise InputError(
            f"The experiment {name!r} would pass the limit of {MOST_EXPERIMENTS} in a database. "
            "Delete those that are over, and never send ids as experiments' names."
        )
    options = {n: own for group in OPTION_GROUPS for n, own in group().to_dict().items()}
    options |= {"horizon": "sequential", "grades": Design(Experiment()).grades, **given}
    _check_metrics(options)
    now = int(time.time())
    return transaction.create(name, created=now, options=json.dumps(options), sums=json.dumps(SUMS))


def change_options(tables: Tables, given: Mapping[str, Any]) -> None:
    stored = json.loads(tables.header["options"])
    for name in sorted(given.keys() - _CHANGEABLE):
        if given[name] != stored[name]:
            raise InputError(
                f"The experiment {tables.header['name']!r} was started with "
                f"{name}={brief(stored[name])}, which cannot change during a test. Leave the "
                "option out, or start a new experiment."
            )
    if (settled := stored | dict(given)) != stored:
        _check_metrics(settled)
        if INTERLEAVED in (sums := json.loads(tables.header["sums"])):
            chosen = Experiment.pick(settled), Tracking.pick(settled)
            teams.check_options(tables.header["name"], *chosen, teams.teams_in(sums))
        tables.update(options=json.dumps(settled))


def _check_metrics(options: Mapping[str, Any]) -> None:
    """Refuse options under which the experiment would take samples but could not be read."""
    metrics = _metrics(Tracking.pick(options), amounts=[])
    try:
        _ = Design(Experiment.pick(options), chosen=metrics).primary
    except InputError as error:
        raise InputError(f"{error} If it is an amount, give it in business too.") from None


def _metrics(tracking: Tracking, amounts: list[str]) -> tuple[Metric, ...]:
    """The metrics to test, given the names of the ``amounts`` that samples have had so far."""
    business = list(dict.fromkeys(tracking.business)) or sorted(amounts)
    known = {*business, *(metric.name for metric in METRICS)}
    lower = [name for name in tracking.lower_is_better if name in known or tracking.business]
    return choose_metrics((), business, lower)


class StoredExperiment:
    def __init__(self, tables: Tables, setup: Setup) -> None:
        self.tables, self.setup, self.watching = tables, setup, setup.watching
        self.name: str = tables.header["name"]
        self.sums: list[str] = json.loads(tables.header["sums"])

    @cached_property
    def progress(self) -> Progress:
        stored = self.tables.state("progress")
        return unpack(stored, Progress) if stored else Progress()

    def save_progress(self) -> None:
        self.tables.put_state("progress", pack(self.progress))

    @cached_property
    def groups(self) -> dict[int, Group]:
        rows = self.tables.groups()
        return {row.id: (row.variant, tuple(json.loads(row.segments).items())) for row in rows}

    @property
    def amounts(self) -> list[str]:
        """The names of the business amounts that samples have had."""
        return [name.removeprefix(BUSINESS) for name in self.sums if name.startswith(BUSINESS)]

    @property
    def interleaved(self) -> bool:
        return INTERLEAVED in self.sums

    @cached_property
    def design(self) -> Design:
        by = sorted({name for _, segments in self.groups.values() for name, _ in segments})
        # The limits hold for new samples. What is stored is counted, even if they are lowered.
        experiment = replace(self.setup.experiment, max_variants=1 << 30, max_segments=1 << 30)
        metrics = _metrics(self.setup.tracking, [] if self.interleaved else self.amounts)
        if len(pair := teams.teams_in(self.sums)) == 2:
            return Teams(experiment, tuple(by), metrics, teams=(pair[0], pair[1]))
        design = Design(experiment, tuple(by), metrics)
        if before := self.setup.before:
            return replace(design, earlier=tuple(before.entries), earlier_log=before.log)
        return design

    @cached_property
    def labels(self) -> pl.DataFrame:
        """Each group's keys in the per-user sums. A segment that it lacks is null."""
        by = self.design.by
        rows = [
            [number, group[0], self.setup.cutoff(group), *map(dict(group[1]).get, by)]
            for number, group in self.groups.items()
        ]
        schema = {"group": pl.Int32, "variant": pl.String, "cutoff": pl.Int64}
        return pl.DataFrame(rows, schema | {f"by:{name}": pl.String for name in by}, orient="row")

    def measure(self, batch: Batch, groups: Mapping[int, Group]) -> Array:
        """A row of the named sums for each request. Also sets each record's ``unshown``."""
        cutoffs = np.zeros(len(batch), np.int64)
        if self.setup.experiment.cutoffs:
            used, inverse = np.unique(batch.records["group"], return_inverse=True)
            cutoffs = np.array([self.setup.cutoff(groups[own]) for own in used.tolist()])[inverse]
        built_in, batch.records["unshown"] = self.setup.measurer.measure(batch, cutoffs)
        amounts = batch.details.get("amounts", ())
        cells = [
            (row, self._amount_index(name, row), total)
            for row, samples in enumerate(amounts)
            if samples
            for name, total in business_totals(samples).items()
        ]
        sums = np.zeros((len(batch), len(self.sums)))
        sums[:, : len(SUMS)] = built_in
        for row, index, total in cells:
            sums[row, index : index + 2] = total, total != 0
        if self.interleaved:
            sums[:, self.sums.index(INTERLEAVED)] = 1
            credits = teams.credit(batch, self.setup.experiment, teams.teams_in(self.sums))
            for name, values in credits.items():
                sums[:, self.sums.index(name)] = values
        return sums

    def admit_teams(self, batch: Batch, groups: list[Group]) -> None:
        """Add sums for new teams, and refuse samples that would mix two kinds of test."""
        if not self.interleaved and "teams" not in batch.details:
            return
        variants = [groups[own][0] for own in batch.records["group"].tolist()]
        known = {None, *teams.teams_in(self.sums)}
        columns = variants, batch.column("teams")
        if not self.interleaved and all(own is None for own in columns[1]):
            return
        for row, (variant, own) in enumerate(zip(*columns, strict=True)):
            try:
                if own is None and variant != NO_VARIANT:
                    raise InputError(
                        f"{self.name!r} is an interleaving test, but this sample has the variant "
                        f"{variant!r}. Give teams and a null variant, or name another experiment."
                    )
                if own is not None and not (self.interleaved and known.issuperset(own)):
                    self._add_teams([team for team in dict.fromkeys(own) if team not in known])
                    known.update(own)
            except InputError as error:
                raise RowError(str(error), row) from None

    def _add_teams(self, new: list[str]) -> None:
        if not self.interleaved:
            if self.setup.before or any(own != NO_VARIANT for own, _ in self.groups.values()):
                raise InputError(
                    f"{self.name!r} is an A/B test, with variants or earlier values. Send samples "
                    "with teams to another experiment."
                )
            self.sums.append(INTERLEAVED)
        if len(names := [*teams.teams_in(self.sums), *new]) > 2:
            raise InputError(
                f"an interleaving test has two teams, but {self.name!r} would have "
                f"{', '.join(map(repr, names[:3]))}. Give each pair of rankers its own experiment."
            )
        teams.check_options(self.name, self.setup.experiment, self.setup.tracking, names)
        self.sums += [name for team in new for name in teams.stored_names(team)]
        self.tables.update(sums=json.dumps(self.sums))

    def group_ids(self, groups: list[Group], used: Array) -> dict[Group, int]:
        """The ids of the groups whose indices are ``used``. New ones are stored, within limits."""
        if (known := self.setup.group_ids).keys() >= set(groups):
            return known
        indices, rows = np.unique(used, return_index=True)
        wanted = {
            groups[index]: row
            for row, index in sorted(zip(rows.tolist(), indices.tolist(), strict=True))
        }
        if known.keys() >= wanted.keys():
            return known
        known = {group: number for number, group in self.groups.items()}
        new = [group for group in wanted if group not in known]
        self._check_limits([*known, *new], wanted)
        added = dict(enumerate(new, len(known) + 1))
        self.add_groups(added)
        return known | {group: number for number, group in added.items()}

    def add_groups(self, groups: Mapping[int, Group]) -> None:
        self.groups.update(groups)
        variants = [variant for variant, _ in groups.values()]
        segments = [json.dumps(dict(own)) for _, own in groups.values()]
        self.tables.add_groups({"id": list(groups), "variant": variants, "segments": segments})

    def _check_limits(self, groups: list[Group], rows: Mapping[Group, int]) -> None:
        """``groups`` has the stored ones first, and ``rows`` the first sample of each new one."""
        options, stored = self.setup.experiment, len(self.groups)
        limits = {
            "variants (max_variants)": options.max_variants,
            "combinations of segments (max_segments)": options.max_segments,
            "segment names": MOST_SEGMENTS,
        }
        seen: list[set[object]] = [set() for _ in limits]
        for index, (variant, segments) in enumerate(groups):
            values: Any = {variant} - {NO_VARIANT}, {segments}, {name for name, _ in segments}
            for (kind, most), known, own in zip(limits.items(), seen, values, strict=True):
                before = len(known)
                known.update(own)
                if index >= stored and len(known) > max(most, before):
                    raise RowError(
                        f"variant {variant!r} with segments {json.dumps(dict(segments)):.200} "
                        f"would pass the limit of {most:,} {kind}. Send fewer distinct values, and "
                        "never ids, in these fields.",
                        rows[variant, segments],
                    )

    def _amount_index(self, name: str, row: int) -> int:
        if BUSINESS + name not in self.sums:
            if len(self.amounts) >= MOST_AMOUNTS:
                raise RowError(
                    f"{name!r} would pass the limit of {MOST_AMOUNTS} names "
                    "in business. Send fewer names, and never ids.",
                    row,
                )
            self.sums += [BUSINESS + name, MEASURED + name]
            self.tables.update(sums=json.dumps(self.sums))
        return self.sums.index(BUSINESS + name)

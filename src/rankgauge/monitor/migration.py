"""Copies a database of format 1 into format 2, as the experiment that has no name of its own."""

import ast
import io
import json
from collections import defaultdict
from contextlib import suppress
from itertools import groupby, islice
from typing import Any

import numpy as np
import polars as pl

from rankgauge.monitor import journal, periods
from rankgauge.monitor.alerts import history
from rankgauge.monitor.experiment import SUMS, Setup, StoredExperiment, create
from rankgauge.monitor.journal import LOCATIONS
from rankgauge.monitor.options import DEFAULT_EXPERIMENT
from rankgauge.monitor.requests import NO_ID, Batch, Request
from rankgauge.monitor.samples import CLOCK_SKEW, storable
from rankgauge.monitor.storage.blocks import UserBlocks
from rankgauge.monitor.storage.packing import to_blob
from rankgauge.monitor.storage.store import Transaction
from rankgauge.monitor.storage.version1 import Version1

_COUNTS = ("samples", "repeats", "conflicts", "late", "future", "orphans", "unshown")


def migrate(old: Version1, transaction: Transaction) -> None:
    if (options := old.get("options")) is None:
        return
    tables = create(transaction, DEFAULT_EXPERIMENT, options)
    experiment = StoredExperiment(tables, Setup(tables.header["options"]))
    experiment.add_groups(
        {
            number: (variant, tuple(json.loads(segments).items()))
            for number, variant, segments in old.rows("groups", "id")
        }
    )
    progress, tally = experiment.progress, defaultdict(int, old.get("tally") or {})
    progress.batch, progress.closed = tally["batch"], tally["closed"]
    progress.clock = progress.action_clock = tally["clock"]
    progress.arrived = progress.request_arrived = tally["arrived"]
    progress.count(**{name: tally[name] for name in _COUNTS})
    _copy_journal(old, experiment)
    users, blocks = old.rows("users", "hash"), UserBlocks(tables, SUMS)
    schema = {"user": pl.Int64, "group": pl.Int32} | dict.fromkeys(SUMS, pl.Float64)
    while rows := list(map(tuple, islice(users, 250_000))):
        blocks.load(pl.DataFrame(rows, schema, orient="row"))
    _copy_periods(old, experiment)
    history.judge(experiment)
    experiment.save_progress()


def _copy_journal(old: Version1, experiment: StoredExperiment) -> None:
    """Batches keep their numbers, and so requests their locations."""
    tables, folded = experiment.tables, experiment.progress.batch
    remembered = groupby(old.rows("requests", "place"), lambda row: row.place // LOCATIONS)
    wanted, rows = next(remembered, (None, iter(())))
    for number, arrived, _, text in old.rows("journal", "id"):
        requests = [_request(line, arrived, experiment) for line in text.split("\n")]
        batch = Batch.of(requests)
        tables.update(batches=number - 1)
        journal.append(
            experiment, batch, experiment.measure(batch, experiment.groups), int(arrived)
        )
        if number <= folded:
            tables.update(waiting_samples=0, waiting_bytes=0)
        if number != wanted:
            continue
        shown, orphans = [], []
        for _, location, united in rows:
            own = (
                _request(united, arrived, experiment) if united else requests[location % LOCATIONS]
            )
            row = own.request, own.user, location
            if own.shown:
                shown.append((*row, own.to_json() if united else None))
            else:
                orphans.append((*row, own.to_json()))
        for put, found in ((tables.put_requests, shown), (tables.put_actions, orphans)):
            names = ("request", "user", "location", "merged")
            put({name: [row[at] for row in found] for at, name in enumerate(names)})
        wanted, rows = next(remembered, (None, iter(())))
    tables.update(batches=max(folded, tables.header["batches"]))


def _request(line: str, arrived: float, experiment: StoredExperiment) -> Request:
    """A line has graded positions as "2:3.0c", with c for a click, or "?" if nothing was shown."""
    request, user, group, seconds, positions, unshown, page = line.split("\t")
    ranking = list(map(_item, page.split("\x1f"))) if page else []
    graded = [own.split(":") for own in positions.split() if own != "?"]
    # A request without an id did not keep its items, and any distinct names will do for them.
    ranking = ranking or [
        f"\x1f{at}" for at in range(max((int(at) for at, _ in graded), default=0))
    ]
    acted = {_item(item): own for item, own in json.loads(unshown or "{}").items()}
    acted |= {ranking[int(at) - 1]: (float(own.rstrip("c")), own[-1] == "c") for at, own in graded}
    grading = experiment.setup.measurer.grading
    if grading.shown and not page:
        ranking = [item if item in acted else ranking[0] for item in ranking]
    named = {grade: name for name, grade in grading.actions.items() if name != "click"}
    actions: dict[str, list[str]] = {}
    for item, (grade, clicked) in acted.items():
        # Only the strongest action's grade was kept. Any action with that grade scores the same.
        implied = (clicked and grade == grading.actions["click"]) or (
            grading.shown and grade == grading.shown
        )
        if not implied and grade in named:
            actions.setdefault(named[grade], []).append(item)
    return Request(
        request=int(request, 16) if request else NO_ID,
        user=int(user, 16),
        time=int(seconds),
        group=int(group),
        shown=positions != "?",
        future=int(seconds) > arrived + CLOCK_SKEW,
        mixed=False,
        unshown=False,
        ranking=ranking,
        clicks=[item for item, (_, clicked) in acted.items() if clicked],
        actions=actions or None,
        amounts=None,
    )


def _item(text: str) -> str:
    """An id that was not printable was stored as its Python literal."""
    if text[0] in "'\"" and "\\" in text:
        with suppress(ValueError, SyntaxError):
            item = ast.literal_eval(text)
            if isinstance(item, str) and not item.isprintable() and ascii(item) == text:
                return storable(item)
    return text


def _copy_periods(old: Version1, experiment: StoredExperiment) -> None:
    by_group: dict[tuple[int, str], list[Any]] = defaultdict(list)
    for start, group, requests, ndcg in old.rows("periods", "start"):
        by_group[start, experiment.groups[group][0]].append((group, requests, ndcg))
    for start, variant, moments, sums in old.rows("buckets", "start"):
        groups = np.array(by_group[start, variant], float).reshape(-1, 3).T
        if sums is None:
            blobs = {"moments": moments, "regular_moments": moments, "groups": to_blob(groups)}
            experiment.tables.put_period(start=start, variant=variant, **blobs)
        else:
            buckets = np.load(io.BytesIO(sums), allow_pickle=False)
            periods.put(experiment, start, variant, groups, buckets.reshape(len(SUMS), -1))

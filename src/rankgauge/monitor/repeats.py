"""Counts each request once, however often and in whichever order its samples arrive.

A request is an id shown to one user, as in a log. An action whose own user was never shown its id
is kept apart. It counts for the id's only user, as after a login, for as long as there is only one.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple

import polars as pl

from rankgauge.monitor import journal
from rankgauge.monitor.experiment import StoredExperiment
from rankgauge.monitor.journal import LOCATIONS
from rankgauge.monitor.requests import NO_ID, Batch, Request, unite

Key = tuple[int, int]  # the hashes of a request id and a user
_KEYS = ["request", "user"]
_AT_ONCE = 50_000  # repeats that are held as Python objects


class Foreign(NamedTuple):
    """The actions of a user who was not shown their request id, and the user they count for."""

    actions: Request
    owner: int | None


def count_once(experiment: StoredExperiment, samples: pl.DataFrame) -> pl.DataFrame:
    """Changes with a ``sign``: 1 for a new request, or -1 and 1 for one that a sample alters.

    ``samples`` come from the journal, with the time before which periods were ``closed``.
    """
    tables, has_id = experiment.tables, pl.col("request") != NO_ID
    shown = samples.filter(has_id & pl.col("shown")).select(*_KEYS, "location")
    shown = shown.sort("request", maintain_order=True)  # The first of a request's samples is added.
    is_new = ~has_id | pl.col("shown")
    if tables.add_requests(shown.to_dict(as_series=False)) < len(shown):
        stored = tables.requests(
            shown.select(_KEYS).unique(maintain_order=True).to_dict(as_series=False)
        )
        added = pl.Series([row.location for row in stored], dtype=pl.Int64)
        is_new = ~has_id | pl.col("location").is_in(added.implode())
    new, rest = samples.filter(is_new), samples.filter(~is_new)
    experiment.progress.count(orphans=int((~new["shown"]).sum()))
    changes = [new.filter("shown").with_columns(sign=1, new=True)]

    ids = rest["request"]
    if tables.has_actions():
        waiting = tables.actions(new["request"].unique().sort().to_list())
        ids = pl.concat([ids, pl.Series([row.request for row in waiting], dtype=pl.Int64)])
    # In the order of arrival, the samples of each part lie in few batches.
    for part in ids.unique(maintain_order=True).to_frame().iter_slices(_AT_ONCE):
        own = [
            frame.join(part, on="request", how="semi", maintain_order="left")
            for frame in (new, rest)
        ]
        changes += _Uniter(experiment, part["request"].to_list(), *own).changes()
    return pl.concat(changes, how="diagonal_relaxed")


class _Uniter:
    """Applies the samples of some request ids, other than those that made a ``new`` request."""

    def __init__(
        self, experiment: StoredExperiment, ids: list[int], new: pl.DataFrame, rest: pl.DataFrame
    ) -> None:
        self._experiment, self._tables, self._new = experiment, experiment.tables, new
        self._unite = partial(unite, groups=experiment.groups)
        self._samples = rest.select(*_KEYS, "location", "closed").rows()
        self._foreign: dict[int, dict[int, Foreign]] = defaultdict(dict)
        self._attached: dict[Key, list[Request]] = defaultdict(list)
        for row in self._tables.actions(ids):
            self._foreign[row.request][row.user] = own = Foreign(
                Request.from_json(row.merged), row.owner
            )
            if row.owner is not None:
                self._attached[row.request, row.owner].append(own.actions)
        keys = {(request, user) for request, user, *_ in self._samples}
        keys |= {(request, user) for request, users in self._foreign.items() for user in users}
        self._requests: dict[Key, Request] = {}
        self._locations: dict[Key, int] = {}
        self._journal: dict[int, Request] = {}
        self._load(keys | self._attached.keys(), [location for _, _, location, _ in self._samples])
        self._altered: set[Key] = set()
        self._changes: list[tuple[Request, int, int]] = []

    def changes(self) -> list[pl.DataFrame]:
        # A change is as late as the latest sample that it needs.
        closed = {(r, user): own for r, user, own in self._new.select(*_KEYS, "closed").iter_rows()}
        latest = dict(self._new.select("request", "closed").iter_rows())
        arrivals: dict[int, list[Request]] = defaultdict(list)
        for request, user, location, own in self._samples:
            sample, key = self._journal[location], (request, user)
            if key in self._requests:
                self._experiment.progress.count(repeats=1)
                if (united := self._unite(self._requests[key], sample)) != self._requests[key]:
                    self._alter(key, united, self._attached[key], max(own, closed.get(key, 0)))
            else:
                arrivals[request].append(sample)
                latest[request] = max(own, latest.get(request, 0))
        for request in sorted(latest.keys() & (arrivals.keys() | self._foreign.keys())):
            self._settle(request, arrivals[request], latest[request])
        keys = sorted(self._altered)
        self._tables.put_requests(
            {
                "request": [request for request, _ in keys],
                "user": [user for _, user in keys],
                "location": [self._locations[key] for key in keys],
                "merged": [self._requests[key].to_json() for key in keys],
            }
        )
        if not self._changes:
            return []
        requests, signs, times = zip(*self._changes, strict=True)
        batch, experiment = Batch.of(requests), self._experiment
        records, sums = batch.records, experiment.measure(batch, experiment.groups)
        frame = journal.as_frame(experiment, records, sums)
        frame = frame.with_columns(sign=pl.Series(signs), closed=pl.Series(times), new=False)
        # Changes are pairs of before and after. One that alters no figure is not a late sample.
        alters = (records[::2] != records[1::2]) | (sums[::2] != sums[1::2]).any(axis=1)
        return [frame.filter(alters.repeat(2))]

    def _load(self, keys: Iterable[Key], also: Iterable[int] = ()) -> None:
        """Read these requests, and the samples at the locations ``also``, batch by batch."""
        wanted = sorted(set(keys) - self._requests.keys())
        rows = self._tables.requests(
            {name: [key[at] for key in wanted] for at, name in enumerate(_KEYS)}
        )
        locations = sorted({*also, *(row.location for row in rows if not row.merged)})
        for number, own in groupby(locations, lambda location: location // LOCATIONS):
            batch = journal.read(self._experiment, number)
            self._journal |= {location: batch[location % LOCATIONS] for location in own}
        for row in rows:
            found = Request.from_json(row.merged) if row.merged else self._journal[row.location]
            self._requests[row.request, row.user] = found
            self._locations[row.request, row.user] = row.location

    def _alter(self, key: Key, request: Request, attached: list[Request], closed: int) -> None:
        # In the order of their users, actions are united alike in every fold.
        before = reduce(self._unite, sorted(self._attached[key]), self._requests[key])
        after = reduce(self._unite, sorted(attached), request)
        if request != self._requests[key]:
            self._altered.add(key)
        self._requests[key], self._attached[key] = request, attached
        if after != before:
            self._changes += [(before, -1, closed), (after, 1, closed)]

    def _settle(self, request: int, arrivals: list[Request], closed: int) -> None:
        """Decide anew whom the foreign actions of a request id count for."""
        before, owner = self._foreign[request], self._tables.only_user(request)
        actions = {user: own.actions for user, own in before.items()}
        for sample in arrivals:
            actions[sample.user] = self._unite(actions.get(sample.user, sample), sample)
        self._experiment.progress.count(repeats=len(arrivals) - len(actions.keys() - before.keys()))
        claimed = {
            user: actions.pop(user) for user in list(actions) if (request, user) in self._requests
        }
        owners = {owner, *(own.owner for own in before.values()), *claimed}
        if owner is not None:
            self._load([(request, owner)])
        for user in owners:
            if user is not None and (own := self._requests.get((request, user))):
                own = self._unite(own, claimed[user]) if user in claimed else own
                self._alter((request, user), own, [*actions.values()] * (user == owner), closed)
        for user in claimed:
            self._tables.drop_action(request, user)
            self._experiment.progress.count(repeats=1)
        orphans = sum(own.owner is None for own in before.values())
        self._experiment.progress.count(orphans=len(actions) * (owner is None) - orphans)
        changed = [user for user, own in actions.items() if before.get(user) != (own, owner)]
        # Dated by the newest batch, actions are remembered for as long as their owner's request.
        location = self._tables.header["batches"] * LOCATIONS
        self._tables.put_actions(
            {
                "request": [request] * len(changed),
                "user": changed,
                "location": [location] * len(changed),
                "merged": [actions[user].to_json() for user in changed],
                "owner": [owner] * len(changed),
            }
        )

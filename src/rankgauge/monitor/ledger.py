"""Folds the journal of acknowledged samples into sums by user, period and bucket."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.ragged import Array
from rankgauge.experiments.design import Design
from rankgauge.experiments.exclusions import Activity, count_activity, extreme_ids, limits_for
from rankgauge.experiments.metrics import BUILT_IN, REQUESTS
from rankgauge.experiments.summary import Cell, Summary, summarise
from rankgauge.experiments.sums import add_up, score
from rankgauge.monitor.lines import COLUMNS, ORPHAN, Group, read_marks, substance, unite
from rankgauge.monitor.options import Watching
from rankgauge.monitor.store import Store, pack, unpack
from rankgauge.statistics.moments import Moments

MOST_SAMPLES = 10_000  # in one batch
CLOCK_SKEW = 300  # seconds by which a sample may be ahead of its arrival
SUMS = [total.name for total in BUILT_IN]
BUCKET_ENTRIES = ("buckets", *SUMS)
_PLACES = 1 << 14  # A line's place is its batch times this, plus its row.
_ROWS_AT_ONCE = 2000
_TYPES = dict.fromkeys(COLUMNS, pl.String()) | {"group": pl.Int64(), "time": pl.Int64()}
_USER_ROWS = {"user": pl.Int64, "group": pl.Int64} | dict.fromkeys(SUMS, pl.Float64)


class Ledger:
    """The stored sums, within one transaction."""

    def __init__(self, store: Store, design: Design, watching: Watching) -> None:
        self.store, self.db, self.watching = store, store.db, watching
        self.groups = read_groups(store)
        by = sorted({name for _, segments in self.groups.values() for name, _ in segments})
        self.design = replace(design, by=tuple(by))
        self.tally: Counter[str] = Counter(store.get("tally", {}))
        cells, variants = store.get("cells", []), store.get("variants", [])
        moments = (Moments.raw(self.design.entries, own) for own in store.get("moments", []))
        self.summary = Summary(
            dict(zip((Cell(*cell) for cell in cells), moments, strict=True)),
            dict(zip(variants, store.get("means", []), strict=True)),
            self._stored_activity(),
        )

    def tested_summary(self) -> Summary:
        """The summary without extreme ids. They stay stored, as the limits move with the data."""
        limits = limits_for(self.summary.activity, self.design.experiment.max_requests)
        if not limits.passed_by(self.summary.activity):
            return self.summary
        busy = "SELECT hash FROM users GROUP BY hash HAVING sum(requests) > ?"
        users = self._users(f"SELECT * FROM users WHERE hash IN ({busy})", min(limits))
        users = self._labelled(users)
        extreme, found = extreme_ids(users, limits)
        rest = self.summary - summarise(users.filter(extreme), self.design)
        return replace(rest, set_aside=replace(found, busiest=()), limits=limits)  # Ids are hashed.

    def _stored_activity(self) -> Counter[Activity]:
        """The stored counts, or fresh ones if the sums were last written without them."""
        stored = self.store.get("activity", {"batch": 0, "ids": []})
        if stored["batch"] == self.tally["batch"]:
            return Counter({Activity(*own): ids for *own, ids in stored["ids"]})
        users = self._labelled(self._users("SELECT * FROM users"))
        activity = count_activity(add_up(users, ["user", "variant"], [REQUESTS.name]))
        self._store_activity(activity)
        return activity

    def _store_activity(self, activity: Counter[Activity]) -> None:
        ids = [[*own, count] for own, count in activity.items()]
        self.store.put("activity", {"batch": self.tally["batch"], "ids": ids})

    def _users(self, query: str, *values: object) -> pl.DataFrame:
        return pl.DataFrame(self.db.execute(query, values).fetchall(), _USER_ROWS, orient="row")

    def _labelled(self, users: pl.DataFrame) -> pl.DataFrame:
        """The rows of the users table that have requests, with their group's keys."""
        return users.filter(pl.col("requests") > 0).join(self._labels(), on="group")

    def fold(self, now: float) -> None:
        """Count every batch that is not counted yet."""
        query = (
            "SELECT id, arrived, upto, CAST(lines AS BLOB) FROM journal WHERE id > ? ORDER BY id"
        )
        batches = self.db.execute(query, [self.tally["batch"]]).fetchall()
        if not batches:
            return
        ids, arrivals, ends, texts = zip(*batches, strict=True)
        sizes = np.diff([self.tally["lines"], *ends])
        batch = np.repeat(np.arange(len(ids)), sizes)
        firsts = sizes.cumsum() - sizes
        lines = _parse(text := b"\n".join(texts))
        times = lines["time"].to_numpy()
        ahead = times > np.array(arrivals)[batch] + CLOCK_SKEW
        orphans = (lines["marks"] == ORPHAN).to_numpy()
        newest = np.maximum.reduceat(np.where(ahead | orphans, 0, times), firsts)
        clocks = np.maximum.accumulate([self.tally["clock"], *newest])
        # A longer grace does not reopen what is closed, where late requests are missing.
        closed = np.maximum(clocks - self.watching.grace, self.tally["closed"])
        lines = lines.with_columns(
            place=np.array(ids)[batch] * _PLACES + np.arange(len(batch)) - firsts[batch],
            closed=closed[batch],
            ahead=ahead,
        )
        changes = self._count_once(lines.with_row_index(), text)
        self.tally["batch"], self.tally["lines"] = ids[-1], ends[-1]
        self.tally["clock"], self.tally["arrived"] = int(clocks[-1]), int(arrivals[-1])
        self.tally["closed"] = int(closed[-1])
        changes = self._tally(changes)
        if len(changes):
            sums = self._score(changes)
            self._add_users(sums)
            self._add_periods(sums.filter(~pl.col("ahead"), pl.col("time") >= pl.col("closed")))
        nameless = np.setdiff1d(
            ids, np.array(ids)[batch[lines["request"].is_not_null().to_numpy()]]
        )
        self.db.executemany("DELETE FROM journal WHERE id = ?", zip(nameless.tolist()))
        self._forget(now)
        self.store.put("tally", self.tally)
        self._store_activity(self.summary.activity)

    def _count_once(self, lines: pl.DataFrame, text: bytes) -> pl.DataFrame:
        """Lines with a sign: 1 for a new request, or -1 and 1 for one that gains an action."""
        request = pl.col("request")
        fresh = lines.select("request", "place").drop_nulls().sort("request", maintain_order=True)
        known: dict[int, tuple[int, str | None]] = {}
        new, repeats = lines, lines.clear()
        if self._write("INSERT OR IGNORE INTO requests (hash, place)", fresh) < len(fresh):
            fresh = fresh.unique("request", keep="first", maintain_order=True)
            query = "SELECT hash, place, united FROM json_each(?) CROSS JOIN requests"
            values = [_json(fresh["request"]), lines["place"][0]]
            earlier = self.db.execute(f"{query} ON hash = value WHERE place < ?", values)
            known = {key: (place, united) for key, place, united in earlier}
            seen = request.is_in(pl.Series(list(known), dtype=pl.Int64).implode())
            first = request.is_null() | (~seen & request.is_first_distinct())
            new, repeats = lines.filter(first), lines.filter(~first)
            repeated = fresh.filter(~seen).join(repeats, on="request", how="semi")
            known |= {key: (place, None) for key, place in repeated.iter_rows()}
        self.tally["repeats"] += len(repeats)
        new = new.drop("index", "place").with_columns(sign=1)
        spelled = text.decode().split("\n") if len(repeats) else []
        rows = repeats.select("request", "index", "place", "closed").iter_rows()
        again = [(key, spelled[index], *rest) for key, index, *rest in rows]
        return pl.concat([new, *self._unite(again, known)], how="vertical_relaxed")

    def _unite(
        self, repeats: list[tuple[Any, ...]], known: dict[int, tuple[int, str | None]]
    ) -> list[pl.DataFrame]:
        """Repeats go in the order of their originals, so that each batch is read once.

        A request's place is that of the line which gave its time.
        """

        def journal(column: str, batch: int) -> Any:
            return self.db.execute(
                f"SELECT {column} FROM journal WHERE id = ?", [batch]
            ).fetchone()[0]

        originals = lru_cache(maxsize=1)(lambda batch: journal("lines", batch).split("\n"))
        arrival = cache(lambda batch: journal("arrived", batch))
        texts, details, changed = [], [], set()
        for key, repeat, place, closed in sorted(repeats, key=lambda row: known[row[0]][0]):
            origin, united = known[key]
            before = united or originals(origin // _PLACES)[origin % _PLACES]
            ours, theirs = before.split("\t", 5), repeat.split("\t", 5)
            variants = {self.groups[int(fields[2])][0] for fields in (ours, theirs)}
            # An action may name another user than its impression, as it does after a login.
            if (ours[1] != theirs[1] or len(variants) > 1) and ORPHAN not in (ours[4], theirs[4]):
                self.tally["conflicts"] += 1
                continue
            if (after := unite(before, repeat, self.groups)) == before:
                continue
            times = [int(ours[3]), int(after.split("\t", 4)[3])]
            places = [origin, origin if times[0] == times[1] else place]
            known[key] = (places[1], after)
            changed.add(key)
            if substance(before) != substance(after):
                texts += [before, after]
                for time, at, sign in zip(times, places, (-1, 1), strict=True):
                    details.append((closed, time > arrival(at // _PLACES) + CLOCK_SKEW, sign))
        update = "UPDATE requests SET place = ?, united = ? WHERE hash = ?"
        self.db.executemany(update, ((*known[key], key) for key in changed))
        if not texts:
            return []
        more = pl.DataFrame(details, ["closed", "ahead", "sign"], orient="row")
        return [_parse("\n".join(texts).encode()).hstack(more)]

    def _tally(self, changes: pl.DataFrame) -> pl.DataFrame:
        """Count the changes by kind, and give back those that are requests."""
        sign, counted = pl.col("sign"), pl.col("marks") != ORPHAN
        kinds = changes.select(
            samples=(sign * counted).sum(),
            orphans=(sign * ~counted).sum(),
            late=(counted & (sign > 0) & (pl.col("time") < pl.col("closed"))).sum(),
            future=(sign * (counted & pl.col("ahead"))).sum(),
            unshown=(sign * (counted & pl.col("strays").is_not_null())).sum(),
        )
        self.tally.update(kinds.row(0, named=True))
        return changes.filter(counted)

    def _score(self, changes: pl.DataFrame) -> pl.DataFrame:
        """Each change's signed sums. Requests that share their marks are scored once."""
        changes = changes.join(self._labels().select("group", "variant", "cutoff"), on="group")
        kinds = changes.select("marks", "cutoff").unique()
        marks = [read_marks(text) for text in kinds["marks"]]
        flat = [(row, at, act[0]) for row, page in enumerate(marks) for at, act in page]
        owners, positions, grades = np.array(flat).reshape(-1, 3).T
        cutoffs = kinds["cutoff"].to_numpy() if self.design.cutoffs else None
        ndcg, reward = score(
            len(kinds), owners.astype(int), positions, grades, cutoffs, self.design
        )
        clicked = pl.col("marks").str.contains("c").cast(pl.Float64)
        kinds = kinds.with_columns(requests=1.0, ndcg=ndcg, reward=reward, clicked=clicked)
        scored = changes.join(kinds, on=["marks", "cutoff"])
        return scored.with_columns(pl.col(SUMS) * pl.col("sign"))

    def _add_users(self, sums: pl.DataFrame) -> None:
        """Swap the touched users' old part in the summary for their new one."""
        keys = ["user", "group"]
        gains = add_up(sums, keys, SUMS)
        query = "SELECT users.* FROM json_each(?) CROSS JOIN users ON hash = value"
        before = self._users(query, _json(gains["user"].unique().sort()))
        after = add_up(pl.concat([before, gains]), keys, SUMS)
        self._write("REPLACE INTO users", after.join(gains, on=keys, how="semi").sort(keys))
        new, old = (summarise(self._labelled(users), self.design) for users in (after, before))
        summary = self.summary + new - old
        self.summary, self.tally["crossed"] = summary, summary.crossed
        self.store.put("cells", list(summary.moments))
        self.store.put("moments", np.array([own.products for own in summary.moments.values()]))
        self.store.put("variants", list(summary.histograms))
        self.store.put("means", np.array([*summary.histograms.values()]))

    def _add_periods(self, sums: pl.DataFrame) -> None:
        watching, clock = self.watching, self.tally["clock"]
        sums = sums.with_columns(start=pl.col("time") // watching.period * watching.period)
        sums = sums.filter(pl.col("start") >= clock - watching.history)
        self._write(
            "INSERT INTO periods",
            add_up(sums, ["start", "group"], ["requests", "ndcg"]),
            "ON CONFLICT DO UPDATE SET requests = requests + excluded.requests,"
            " ndcg = ndcg + excluded.ndcg",
        )
        for key, rows in sums.partition_by("start", "variant", as_dict=True).items():
            bucket = rows["user"].to_numpy() % watching.buckets
            table = np.array(
                [np.bincount(bucket, rows[n].to_numpy(), watching.buckets) for n in SUMS]
            )
            query = "SELECT sums FROM buckets WHERE start = ? AND variant = ?"
            if stored := self.db.execute(query, key).fetchone():
                if stored[0] is None:  # The period was closed under a shorter grace.
                    continue
                table += unpack(stored[0])
            values = [*key, bucket_moments(table).products.astype("<f8").tobytes(), pack(table)]
            self.db.execute("REPLACE INTO buckets VALUES (?, ?, ?, ?)", values)
        done = clock - max(watching.window, watching.grace) - watching.period
        self.db.execute("UPDATE buckets SET sums = NULL WHERE start < ? AND sums NOTNULL", [done])
        for name in ("periods", "buckets"):
            self.db.execute(f"DELETE FROM {name} WHERE start < ?", [clock - watching.history])

    def _forget(self, now: float) -> None:
        """Drop requests past their retention. That takes a scan, so it waits for an eighth more."""
        retention = self.watching.retention
        oldest = self.db.execute("SELECT arrived FROM journal ORDER BY id LIMIT 1").fetchone()
        if oldest and oldest[0] < now - retention * 9 / 8:
            query = "SELECT max(id) FROM journal WHERE arrived < ?"
            (last,) = self.db.execute(query, [now - retention]).fetchone()
            self.db.execute("DELETE FROM requests WHERE place < ?", [(last + 1) * _PLACES])
            self.db.execute("DELETE FROM journal WHERE id <= ?", [last])

    def _labels(self) -> pl.DataFrame:
        """Each group's keys in the per-user sums. A segment that it lacks is null."""
        design, cutoffs = self.design, self.design.experiment.cutoffs or {}
        rows = []
        for number, (variant, pairs) in self.groups.items():
            segments = dict(pairs)
            cutoff = cutoffs.get(segments.get(design.experiment.cutoff_by, ""), design.k)
            rows.append([number, variant, cutoff, *map(segments.get, design.by)])
        schema = {"group": pl.Int64, "variant": pl.String, "cutoff": pl.Int64}
        return pl.DataFrame(rows, schema | {f"by:{n}": pl.String for n in design.by}, orient="row")

    def _write(self, verb: str, rows: pl.DataFrame, ending: str = "") -> int:
        """Gives the rows changed. Many rows to a statement is twice as quick as one each."""
        before = self.db.total_changes
        row = f"({','.join('?' * rows.width)})"
        for part in rows.iter_slices(_ROWS_AT_ONCE):
            if len(part) == _ROWS_AT_ONCE:
                values: list[Any] = [None] * (len(part) * rows.width)
                for at, column in enumerate(part):
                    values[at :: rows.width] = column.to_list()
                self.db.execute(f"{verb} VALUES {','.join([row] * len(part))} {ending}", values)
            else:
                self.db.executemany(f"{verb} VALUES {row} {ending}", part.iter_rows())
        return self.db.total_changes - before


def read_groups(store: Store) -> dict[int, Group]:
    rows = store.db.execute("SELECT * FROM groups")
    return {n: (variant, tuple(json.loads(segments).items())) for n, variant, segments in rows}


def bucket_moments(table: Array) -> Moments:
    """The moments of a row of buckets for each of ``SUMS``. Buckets with requests are the units."""
    vectors = np.vstack([np.ones(table.shape[1]), table])[:, table[0] > 0]
    return Moments.raw(BUCKET_ENTRIES, vectors @ vectors.T)


def _parse(text: bytes) -> pl.DataFrame:
    lines = pl.scan_csv(text, has_header=False, separator="\t", quote_char=None, schema=_TYPES)
    hashes = pl.col("request", "user").str.to_integer(base=16)
    return lines.drop("ranking").with_columns(hashes, pl.col("marks").fill_null("")).collect()


def _json(keys: pl.Series) -> str:
    return f"[{keys.cast(pl.String).str.join(',').item()}]"

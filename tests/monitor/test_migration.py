"""``version1.db.gz`` was written by rankgauge 0.1.0 from the synthetic ``batches`` below.

It had the options ``buckets=20`` and ``retention="1500w"``, and its status was read after each
batch but the last two, which are still in its journal.
"""

import gzip
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from online_traffic import START, figures

import rankgauge as rg


def batches():
    def shown(n):
        sample = {"user": n % 40, "variant": "ab"[n % 2], "request": n, "time": START + 400 * n}
        sample |= {"ranking": ["x", "y", "tab\t"], "clicks": [["x"], [], ["y", "gone"]][n % 3]}
        return sample | {"segments": {"device": "tv" if n % 5 else "phone"}}

    def bought(n, **more):
        return shown(n) | {"ranking": [], "clicks": [], "actions": {"purchase": ["tab\t"]}} | more

    return [
        [*map(shown, range(290)), bought(400)],
        [*map(shown, range(290, 300)), bought(298), bought(297, user="guest"), shown(5)],
        [shown(299) | {"request": None}],
        [*map(shown, range(300, 310)), bought(299), bought(401), shown(6)],
        [shown(309) | {"request": None}, bought(309) | {"actions": {"cart": ["x"]}}],
    ], [shown(400), shown(401), bought(7), bought(305, user="guest")]


@pytest.fixture
def old_file(tmp_path):
    packed = Path(__file__).with_name("version1.db.gz").read_bytes()
    (path := tmp_path / "old.db").write_bytes(gzip.decompress(packed))
    return path


def assert_same(monitor, fresh):
    ours, theirs = monitor.status(), fresh.status()
    assert figures(ours.test) == pytest.approx(figures(theirs.test), abs=1e-9)
    assert ours.samples == theirs.samples
    for name in ("orphans", "unshown", "newest_event"):
        assert ours.health[name] == theirs.health[name]
    for name in ("window", "trend"):
        points = (
            [own[key] for own in s[name] for key in ("requests", "ndcg")] for s in (ours, theirs)
        )
        assert next(points) == pytest.approx(next(points))


def test_a_version_1_file_opens_whole_and_its_requests_still_count_once(old_file):
    stored, later = batches()
    with rg.Monitor(old_file) as monitor, rg.Monitor() as fresh:
        for batch in stored:
            fresh.add_samples(batch)
        assert_same(monitor, fresh)
        assert (monitor.status().samples, monitor.status().method["buckets"]) == (312, 20)
        monitor.add_samples(own for batch in stored for own in batch if own["request"] is not None)
        assert_same(monitor, fresh)
        for each in (monitor, fresh):
            each.add_samples(later)
    with rg.Monitor(old_file) as monitor, rg.Monitor() as fresh:
        for batch in (*stored, later):
            fresh.add_samples(batch)
        assert_same(monitor, fresh)
        assert (monitor.status().samples, monitor.status().health["orphans"]) == (314, 0)


def test_an_interrupted_migration_leaves_version_1_as_it_was(old_file):
    def content():
        with closing(sqlite3.connect(old_file)) as db:
            return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())

    # The process dies at the last step, with a cache so small that its changes are on disk.
    program = """
import os, sys, rankgauge as rg
from rankgauge.monitor.storage.version1 import Version1
def drop_and_die(self, drop=Version1.drop):
    self._connection.exec_driver_sql("PRAGMA cache_size = 1")
    drop(self)
    os._exit(9)
Version1.drop = drop_and_die
rg.Monitor(sys.argv[1])
"""
    before = content()
    assert subprocess.run([sys.executable, "-c", program, old_file]).returncode == 9
    assert old_file.with_name("old.db-wal").stat().st_size
    assert content() == before
    with rg.Monitor(old_file) as monitor:
        assert monitor.status().samples == 312


def test_a_repeat_that_alters_no_figure_is_not_counted_as_late(old_file):
    with rg.Monitor(old_file) as monitor:
        late = monitor.status().health["late"]
        # The file has only the strongest action on an item, which for this one is the purchase.
        carted = {"ranking": [], "clicks": [], "actions": {"cart": ["tab\t"]}}
        monitor.add_samples([batches()[0][0][0] | {"request": 9000, "time": START + 10**6}])
        monitor.add_samples([batches()[0][1][8] | carted])
        assert monitor.status().health["late"] == late

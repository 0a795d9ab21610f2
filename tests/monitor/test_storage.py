import sqlite3
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import polars as pl
import pytest
from online_traffic import START, as_log, as_samples, requests

import rankgauge as rg
from rankgauge.monitor import experiment
from rankgauge.monitor.storage import blocks, schema
from rankgauge.monitor.storage.store import StorageError

PLAIN = {"user": "u", "variant": "a", "ranking": ["x", "y"], "clicks": ["y"]}


def ask(monitor, sql):
    with monitor._store.transaction() as transaction:
        return transaction.connection.exec_driver_sql(sql).scalar()


def test_the_file_holds_no_id_and_freezes_the_tuning(tmp_path):
    with rg.Monitor(path := tmp_path / "m.db", planned_users=500) as monitor:
        monitor.add_sample("ada@example.org", "a", ["x"], request="ada@example.org/1")
        monitor.add_sample("ada@example.org", "a", [], ["x"], request="ada@example.org/1")
        monitor.status()
    assert b"ada@" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())
    with rg.Monitor(path, grace="2h") as monitor:
        assert (monitor.status().samples, monitor.status().method["planned_users"]) == (1, 500)
    with pytest.raises(rg.InputError, match="planned_users=500"):
        rg.Monitor(path, planned_users=600)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 9")
    with pytest.raises(rg.InputError, match="format 9"):
        rg.Monitor(path)


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "log.csv").write_text("request,item\n" * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in (*before, tmp_path / "no" / "m.db"):
        with pytest.raises(rg.InputError, match="another path"):
            rg.Monitor(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_every_connection_syncs_fully_and_writes_alone(tmp_path):
    rg.Monitor(tmp_path / "m.db").close()
    with rg.Monitor(tmp_path / "m.db") as monitor:
        names = ("journal_mode", "synchronous", "fullfsync")
        assert [ask(monitor, f"PRAGMA {name}") for name in names] == ["wal", 2, 1]
        with (
            monitor._store.transaction(),
            closing(sqlite3.connect(tmp_path / "m.db-lock", timeout=0)) as other,
            pytest.raises(sqlite3.OperationalError, match="locked"),
        ):
            other.execute("BEGIN EXCLUSIVE")


def test_requests_are_forgotten_after_their_retention(monkeypatch, database):
    with rg.Monitor(database, retention="1d") as monitor:
        for day in range(10):
            monkeypatch.setattr(time, "time", lambda day=day: START + day * 86400.0)
            monitor.add_sample(**PLAIN, request=day)
            monitor.add_sample("after a login", "a", [], ["x"], request=day)
            assert monitor.status().samples == day + 1
        for table, most in (("requests", 2), ("actions", 2), ("journal", 4)):
            assert 0 < ask(monitor, f"SELECT count(*) FROM rankgauge_{table}") <= most


def test_a_full_disk_refuses_and_keeps_what_was_acknowledged(tmp_path):
    with rg.Monitor(tmp_path / "m.db") as monitor:
        ask(monitor, "PRAGMA max_page_count = 100")
        stored = 0
        with pytest.raises(StorageError, match="full"):
            while stored < 100_000:
                stored += monitor.add_samples(PLAIN | {"request": stored + n} for n in range(200))
    with rg.Monitor(tmp_path / "m.db") as monitor:
        assert monitor.status().samples == stored > 0


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://test:s3cret@127.0.0.1:{port}/postgres",
        "postgres://test@127.0.0.1:{port}/postgres?password=s3cret",
        "postgresql://test:x@s3cret@127.0.0.1:{port}/postgres",
        "postgresql://test:s3cret/postgres",
        "postgresql://test:s3cret@/postgres?host=127.0.0.1&port=none",
        "postgresql:/test:s3cret@127.0.0.1:{port}/postgres",
        "mysql://test:s3cret@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password=s3cret",
    ],
)
def test_no_error_shows_the_password(url, postgres):
    with pytest.raises(rg.InputError) as caught:
        rg.Monitor(url.format(port=postgres.port))
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_replicas_count_each_acknowledged_sample_once_through_a_kill_and_a_restart(
    postgres, running
):
    table, url = requests(0, 1200), postgres.new_database()
    samples = as_samples(table)
    batches = [samples[start : start + 50] for start in range(0, len(samples), 50)]
    acknowledged, progress = set(), threading.Semaphore(0)

    def send(number):
        """Retry on the other replica until the batch is acknowledged."""
        for attempt in range(number, number + 600):
            try:
                http = (first, second)[attempt % 2]
                if number % 10 == 0:
                    http.get("/v1/status")
                if (answer := http.post("/v1/samples", json=batches[number])).status_code == 200:
                    acknowledged.add(number)
                    return progress.release()
                assert answer.status_code == 503
            except httpx.TransportError:
                pass
            time.sleep(0.1)
        raise AssertionError("The batch was never taken.")

    with (
        running(url) as (killed, first),
        running(url) as (kept, second),
        ThreadPoolExecutor(4) as pool,
    ):
        sent = pool.map(send, range(len(batches)))
        assert all(progress.acquire(timeout=60) for _ in range(40))
        killed.kill()
        assert all(progress.acquire(timeout=60) for _ in range(30))
        postgres.crash()
        try:
            assert len(acknowledged) < len(batches)
            away = [second.get(path) for path in ("/readyz", "/v1/status", "/", "/healthz")]
        finally:
            postgres.start()
        assert [answer.status_code for answer in away] == [503, 503, 503, 200]
        list(sent)
        assert second.get("/readyz").status_code == 200
        status = second.get("/v1/status").json()
        shown = [answer.text for answer in (*away, second.get("/"), second.get("/metrics"))]
        kept.terminate()
        shown += [kept.greeting, kept.stderr.read()]
    assert status["samples"] == len(samples)
    expected = rg.abtest(as_log(table), horizon="sequential").effects[0]
    assert status["effects"][0]["interval"] == pytest.approx(expected.interval, abs=1e-9)
    assert "Cannot use" in shown[-1] and "p4ss" not in "".join(shown)


def test_monitors_that_start_together_share_one_new_database(database):
    def start(number):
        with rg.Monitor(database) as monitor:
            names = ["x", "y"] if number % 2 else ["y", "x"]
            monitor.add_samples(PLAIN | {"experiment": n, "variant": number} for n in names)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, range(4)))
    with rg.Monitor(database) as monitor:
        assert [len(monitor.status(name)["variants"]) for name in "xy"] == [4, 4]


def test_blocks_hold_every_users_sums_as_they_split_and_widen(database, monkeypatch):
    monkeypatch.setattr(blocks, "_AT_ONCE", 7)
    random, sent = np.random.default_rng(0), []
    hashes = random.integers(1 << 60, size=3000)
    with rg.Monitor(database) as monitor, monitor._store.transaction() as transaction:
        for step, size in enumerate((1, 40, 3, 2500, 10, 900, 2)):
            names = ["requests", "late"][: 1 + (step > 3)]
            keys = {"user": random.choice(hashes, size), "group": random.integers(3, size=size)}
            sums = {name: random.integers(1, 9, size).astype(float) for name in names}
            sent.append(pl.DataFrame(keys | sums).cast({"group": pl.Int32}))
            stored = blocks.UserBlocks(transaction.lock("default"), names)
            gained = sum(b["requests"].sum() - a["requests"].sum() for a, b in stored.add(sent[-1]))
            assert gained == sums["requests"].sum()
        expected = pl.concat(sent, how="diagonal").group_by(blocks.KEYS).sum()
        assert sorted(pl.concat(stored).rows()) == sorted(expected.rows())
        busy = expected.filter(pl.sum("requests").over("user") > 25)
        assert set() < {*busy.rows()} <= {*stored.busy(25).rows()} < {*expected.rows()}


def test_a_deleted_experiment_leaves_nothing_here_or_in_another_replica(database):
    with rg.Monitor(database) as one, rg.Monitor(database) as two:
        two.add_samples([PLAIN | {"experiment": "typo", "request": 1}])
        assert one.status("typo").samples == 1
        with pytest.raises(rg.InputError, match="first set its option archived"):
            one.delete("typo")
        one.configure("typo", archived=True)
        one.delete("typo")
        assert two.experiments() == ["default"]
        for table in {*schema.metadata.tables} - {"rankgauge_meta", "rankgauge_experiments"}:
            assert ask(one, f"SELECT count(*) FROM {table}") == 0
        two.add_samples([PLAIN | {"experiment": "typo", "request": 1}])
        assert [own["requests"] for own in one.status("typo").test.variants] == [1]


def test_experiments_past_the_limit_are_refused_with_their_batch(monkeypatch):
    monkeypatch.setattr(experiment, "MOST_EXPERIMENTS", 3)
    with rg.Monitor() as monitor:
        with pytest.raises(rg.InputError, match="'c' would pass the limit of 3"):
            monitor.add_samples(PLAIN | {"experiment": name} for name in "abc")
        assert monitor.experiments() == ["default"]

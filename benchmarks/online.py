"""A/B tests from a log, and the monitor over HTTP."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from harness import Row, benchmark, race

import rankgauge as rg

# The same service, except that it drops each batch once it is parsed.
SERVE = "from rankgauge.cli.main import launch; launch()"
DROP = "import rankgauge as rg; rg.Monitor.add_samples = lambda self, batch: len(batch); " + SERVE


def synthetic_log(requests, seed=0):
    random = np.random.default_rng(seed)
    user = np.repeat(random.integers(requests // 7, size=requests), 10)
    position = np.tile(np.arange(1, 11), requests)
    return pl.DataFrame(
        {
            "request": np.repeat(np.arange(requests), 10),
            "user": user,
            "variant": pl.Series(["a", "b"]).gather(user % 2),
            "item": random.integers(10_000, size=len(user)) * 10 + position,
            "position": position,
            "click": random.random(len(user)) < 0.3 / position,
        }
    )


def polars_difference(log):
    ideal = pl.Series(np.cumsum([np.inf, *np.zeros(10)])).scatter(
        range(1, 11), np.cumsum(1 / np.log2(np.arange(2, 12)))
    )
    users = (
        log.lazy()
        .with_columns(dcg=pl.col("click") / (pl.col("position") + 1).log(2))
        .group_by("request")
        .agg(pl.first("user", "variant"), pl.sum("dcg", "click"))
        .with_columns(ndcg=pl.col("dcg") / pl.lit(ideal).gather(pl.col("click")))
        .group_by("user", "variant")
        .agg(pl.sum("ndcg", "click"), pl.len())
        .collect()
    )
    means = users.group_by("variant").agg(pl.sum("ndcg") / pl.sum("len")).sort("variant")["ndcg"]
    return means[1] - means[0]


@benchmark
def abtest(scale):
    log = synthetic_log(requests := int(1_000_000 * scale))
    yield race(
        f"abtest, {requests:,} requests x 10 rows",
        "Polars group-by",
        lambda: rg.abtest(log).effects[0].difference,
        lambda: polars_difference(log),
        2,
    )
    # Both logs have times, so that the check for an overlap is timed too.
    time_of = pl.from_epoch(1_700_000_000 + pl.col("request"))
    log = log.with_columns(time=time_of)
    earlier = synthetic_log(requests, seed=1).with_columns(time=time_of - pl.duration(days=365))
    yield race(
        f"abtest with an earlier log, {requests:,} requests x 10 rows each",
        "abtest without it",
        lambda: rg.abtest(log, before=earlier).variants[0]["metrics"]["ndcg@10"],
        lambda: rg.abtest(log).variants[0]["metrics"]["ndcg@10"],
        1 / 2.5,
    )


def cpu_seconds(process):
    """The CPU time that a running process has used, where /proc tells it."""
    if not (stat := Path(f"/proc/{process.pid}/stat")).exists():
        return float("nan")
    return sum(map(int, stat.read_text().rpartition(")")[2].split()[11:13])) / os.sysconf(
        "SC_CLK_TCK"
    )


def post_all(program, bodies, db=None):
    """The time to post every body and have it counted, the server's CPU time, and the count."""
    with tempfile.TemporaryDirectory() as folder:
        flags = [
            "--db",
            db or Path(folder) / "m.db",
            "--experiment",
            uuid.uuid4().hex,
            "--port",
            "0",
        ]
        argv = [sys.executable, "-c", program, "serve", *flags]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server:
            try:
                port = int(re.search(r":(\d+)/$", server.stderr.readline())[1])
                connection = HTTPConnection("127.0.0.1", port, timeout=300)

                def send(part):
                    for body in part:
                        headers = {"Content-Type": "application/json"}
                        connection.request("POST", "/v1/samples", body, headers)
                        assert json.load(connection.getresponse()) == {"accepted": 500}
                    connection.request("GET", "/v1/status")
                    return json.load(connection.getresponse())["samples"]

                send(bodies[:20])
                start, cpu = time.perf_counter(), cpu_seconds(server)
                count = send(bodies[20:])
                return time.perf_counter() - start, cpu_seconds(server) - cpu, count
            finally:
                server.kill()


@benchmark
def monitor(scale):
    """With BENCHMARK_POSTGRES set to the URL of a scratch database, PostgreSQL is timed too."""
    count = 500 * (20 + int(400 * scale))
    log = synthetic_log(count).cast(dict.fromkeys(("request", "user", "item"), pl.String))
    samples = log.group_by("request", maintain_order=True).agg(
        pl.first("user", "variant"), ranking="item", clicks=pl.col("item").filter("click")
    )
    bodies = [batch.write_json().encode() for batch in samples.iter_slices(500)]
    url = os.environ.get("BENCHMARK_POSTGRES")
    servers = [(DROP, None), (SERVE, None), *[(SERVE, url)] * bool(url)]
    turns = [[post_all(program, bodies, db) for program, db in servers] for _ in range(3)]
    best = list(map(min, zip(*turns, strict=True)))
    rows = [("SQLite", "parsing and dropping the body"), ("PostgreSQL", "the same on SQLite")]
    for (database, rival), (theirs, ours) in zip(rows, pairwise(best), strict=False):
        assert ours[2] == count
        work = f"Monitor over HTTP, {database}, {count - 10_000:,} samples in batches of 500"
        rate = f"{(count - 10_000) / ours[0]:,.0f} samples/s"
        note = f"{rate}; the service's CPU time is {ours[1]:.1f} s against {theirs[1]:.1f} s"
        yield Row(work, rival, ours[0], theirs[0], 1 / 4, note)

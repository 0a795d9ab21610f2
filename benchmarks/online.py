"""A/B tests from a log, and the monitor over HTTP."""

import json
import re
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import polars as pl
from harness import Row, benchmark, race

import rankgauge as rg

# The same service, except that it drops each batch once it is parsed.
SERVE = "from rankgauge.cli.main import launch; launch()"
DROP = "import rankgauge as rg; rg.Monitor.add_samples = lambda self, batch: len(batch); " + SERVE


def synthetic_log(requests):
    random = np.random.default_rng(0)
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


def post_all(program, bodies):
    """The time to post every body and then have it counted, and the count."""
    with tempfile.TemporaryDirectory() as folder:
        argv = [
            sys.executable,
            "-c",
            program,
            "serve",
            "--db",
            Path(folder) / "m.db",
            "--port",
            "0",
        ]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server:
            try:
                port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
                connection = HTTPConnection("127.0.0.1", port, timeout=60)

                def send(part):
                    for body in part:
                        headers = {"Content-Type": "application/json"}
                        connection.request("POST", "/v1/samples", body, headers)
                        assert json.load(connection.getresponse()) == {"accepted": 500}
                    connection.request("GET", "/v1/status")
                    return json.load(connection.getresponse())["samples"]

                send(bodies[:20])
                start = time.perf_counter()
                count = send(bodies[20:])
                return time.perf_counter() - start, count
            finally:
                server.kill()


@benchmark
def monitor(scale):
    count = 500 * (20 + int(400 * scale))
    log = synthetic_log(count).cast(dict.fromkeys(("request", "user", "item"), pl.String))
    samples = log.group_by("request", maintain_order=True).agg(
        pl.first("user", "variant"), ranking="item", clicks=pl.col("item").filter("click")
    )
    bodies = [batch.write_json().encode() for batch in samples.iter_slices(500)]
    turns = [(post_all(SERVE, bodies), post_all(DROP, bodies)) for _ in range(3)]
    (ours, counted), (theirs, _) = map(min, zip(*turns, strict=True))
    assert counted == count
    work = f"Monitor over HTTP, durable, {count - 10_000:,} samples in batches of 500"
    rate = f"{(count - 10_000) / ours:,.0f} samples/s"
    yield Row(work, "parsing and dropping the body", ours, theirs, 1 / 4, rate)

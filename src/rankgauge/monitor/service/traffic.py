"""Plays a log into a running service on loopback, as if it were arriving now."""

import json
import os
import sys
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.tables.schemas import Role
from rankgauge.inputs.tables.values import convert
from rankgauge.monitor.service.options import TOKEN_VARIABLE

_BATCH = 500


def play(log: pl.DataFrame, port: int) -> None:
    """Post the demo's synthetic ``log`` in order of time, moved so that it ends now."""
    requests = (
        log.sort("position")
        .group_by("request")
        .agg(
            pl.first("user", "variant", "device", "time"),
            pl.col("item").alias("ranking"),
            *(pl.col("item").filter(pl.col(n) > 0).alias(n) for n in ("click", "cart", "purchase")),
        )
        .sort("time")
    )
    seconds = pl.lit(convert(requests["time"], Role("time", "time")).dt.epoch("s"))
    samples = requests.select(
        pl.format("demo-{}", "request").alias("request"),
        "user",
        "variant",
        "ranking",
        clicks="click",
        actions=pl.struct("cart", "purchase"),
        segments=pl.struct("device"),
        time=seconds - seconds.max() + int(datetime.now(UTC).timestamp()),
    )
    for batch in samples.iter_slices(_BATCH):
        _post(batch.to_dicts(), port)
    print(f"Played {len(samples):,} synthetic requests: http://127.0.0.1:{port}/", file=sys.stderr)


def _post(samples: list[dict[str, Any]], port: int) -> None:
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        headers["Authorization"] = f"Bearer {token}"
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", "/v1/samples", json.dumps(samples), headers)
        answer = connection.getresponse()
        if answer.status != 200:
            reason = answer.read(500).decode(errors="replace")
            raise InputError(f"The service on port {port} answered {answer.status}: {reason}")
    except (OSError, HTTPException) as error:
        raise InputError(
            f"No monitor answers on port {port} ({error}). Start one with: rankgauge serve "
            f"--db demo.db --port {port}"
        ) from None
    finally:
        connection.close()

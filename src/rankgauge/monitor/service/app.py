"""The monitor's HTTP endpoints."""

import json
import logging
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from prometheus_client import generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from rankgauge import __version__
from rankgauge.base.errors import InputError
from rankgauge.monitor.ledger import MOST_SAMPLES
from rankgauge.monitor.monitor import Monitor
from rankgauge.monitor.service.dashboard import dashboard
from rankgauge.monitor.service.guards import Guard, refusal
from rankgauge.monitor.service.metrics import Collector
from rankgauge.monitor.store import StorageError
from rankgauge.report import page

MOST_BYTES = 8 << 20
_PRIVATE = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}
_ID = {"type": ["string", "integer"]}
_ITEMS = {"type": "array", "items": _ID}
_SAMPLE = {
    "type": "object",
    "required": ["user", "variant", "ranking"],
    "additionalProperties": False,
    "properties": {
        "user": _ID,
        "variant": _ID,
        "ranking": _ITEMS,
        "clicks": _ITEMS,
        "request": _ID | {"description": "A repeated id counts once and unites its actions."},
        "actions": {"type": "object", "additionalProperties": _ITEMS},
        "segments": {"type": "object", "additionalProperties": _ID},
        "time": {"type": ["string", "number"], "description": "ISO 8601 or epoch seconds."},
    },
}
_BATCH = {"type": "array", "maxItems": MOST_SAMPLES, "items": _SAMPLE}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The body is not JSON."},
    413: {"description": "The body is too large."},
    415: {"description": "The content type is not application/json."},
    422: {"description": "A row is bad or passes a limit. Nothing was stored."},
    503: {"description": "The database cannot be written. Send the batch again."},
}


def create_app(monitor: Monitor, token: str | None = None) -> FastAPI:
    """The service. Without a ``token`` it answers only to loopback names."""
    # FastAPI's documentation pages load scripts from another site, so only the schema is served.
    app = FastAPI(title="rankgauge monitor", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token)
    body = {"requestBody": {"required": True, "content": {"application/json": {"schema": _BATCH}}}}

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return refusal(422, str(error))

    @app.exception_handler(StorageError)
    async def not_stored(_: Request, error: StorageError) -> Response:
        logging.getLogger(__name__).error("%s", error)
        return refusal(503, f"The database failed: {error.__cause__}. Send the batch again later.")

    @app.post("/v1/samples", openapi_extra=body, responses=_REFUSALS)
    async def add_samples(request: Request) -> dict[str, int]:
        """Store a batch, whole or not at all. It is on disk before the answer is sent."""
        text = await _body(request)
        return {"accepted": await run_in_threadpool(lambda: monitor.add_samples(_parse(text)))}

    @app.get("/v1/status")
    def status() -> JSONResponse:
        """The verdict, effects, window, trend, alerts and data health."""
        return JSONResponse(monitor.status().to_dict(), headers=_PRIVATE)

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """The status in Prometheus' text format."""
        text = generate_latest(Collector(monitor.status()))  # type: ignore[arg-type,unused-ignore]
        return Response(text, headers=_PRIVATE, media_type="text/plain; version=0.0.4")

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Answers while the process is up, and needs no token."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    def home() -> HTMLResponse:
        shown, scripts = dashboard(monitor.status()), [page.asset("dashboard.js")]
        html = page.render("dashboard.html", live=scripts, title="Live monitor", **shown)
        return HTMLResponse(html, headers=_PRIVATE)

    @app.get("/live", include_in_schema=False)
    def live() -> HTMLResponse:
        html = page.fragment("monitor.html", **dashboard(monitor.status()))
        return HTMLResponse(html, headers=_PRIVATE)

    return app


async def _body(request: Request) -> bytearray:
    # A page may post text or a form to any site unasked, but not JSON.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the header 'Content-Type: application/json'.")
    too_large = HTTPException(413, f"A body may have {MOST_BYTES >> 20} MB. Send smaller batches.")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return body


def _parse(text: bytearray) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not usable JSON: {error}.") from None

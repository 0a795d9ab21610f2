"""The monitor's HTTP endpoints."""

import asyncio
import json
import logging
import time
from functools import lru_cache
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from prometheus_client import generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from rankgauge import __version__
from rankgauge.base.errors import InputError
from rankgauge.monitor.monitor import Monitor, UnknownExperiment
from rankgauge.monitor.samples import MOST_SAMPLES
from rankgauge.monitor.service.dashboard import dashboard, overview
from rankgauge.monitor.service.guards import Guard, refusal
from rankgauge.monitor.service.metrics import Collector
from rankgauge.monitor.status import Status
from rankgauge.monitor.storage.store import StorageError
from rankgauge.report import page

MOST_BYTES = 8 << 20
_STALL_SECONDS, _READY_SECONDS = 30, 8
_PRIVATE = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}
_ID = {"type": ["string", "integer"]}
_ITEMS = {"type": "array", "items": _ID}
_SAMPLE = {
    "type": "object",
    "required": ["user", "ranking"],
    "anyOf": [{"required": ["variant"]}, {"required": ["teams"]}],
    "additionalProperties": False,
    "properties": {
        "user": {"type": ["string", "integer", "null"]},
        "variant": {"type": ["string", "integer", "null"]},
        "ranking": _ITEMS,
        "clicks": _ITEMS,
        "request": _ID
        | {"description": "A user's repeated id counts once and unites its actions."},
        "actions": {"type": "object", "additionalProperties": _ITEMS},
        "segments": {"type": "object", "additionalProperties": _ID},
        "time": {"type": ["string", "number"], "description": "ISO 8601 or epoch seconds."},
        "business": {"type": "object", "additionalProperties": {"type": ["number", "null"]}},
        "experiment": _ID,
        "teams": {
            "type": "array",
            "items": {"type": ["string", "integer", "null"]},
            "description": "In an interleaving test, the ranker credited with each item.",
        },
    },
}
_BATCH = {"type": "array", "maxItems": MOST_SAMPLES, "items": _SAMPLE}
_USER = {
    "type": "object",
    "required": ["user"],
    "properties": {"user": _ID, "time": {"type": ["string", "number"]}},
    "additionalProperties": {"type": ["number", "null"]},
}
_USERS = {"type": "array", "minItems": 1, "items": _USER}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The body is not JSON."},
    408: {"description": "The body stopped arriving."},
    413: {"description": "The body is too large."},
    415: {"description": "The content type is not application/json."},
    422: {"description": "A row is bad or passes a limit. Nothing was stored."},
    503: {"description": "The database is away or cannot be written. Send the batch again."},
}


def create_app(monitor: Monitor, token: str | None = None) -> FastAPI:
    """The service. Without a ``token`` it answers only to loopback names."""
    # FastAPI's documentation pages load scripts from another site, so only the schema is served.
    app = FastAPI(title="rankgauge monitor", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token)

    @lru_cache(maxsize=16)
    def log_once(message: str, minute: float) -> None:
        """While the database is away, a line for each request would flood the log."""
        logging.getLogger(__name__).error("%s", message)

    def read(experiment: str | None, *, trend: bool = True) -> Status:
        name = monitor.experiment if experiment is None else experiment
        try:
            return monitor.status(name, trend=trend)
        except (UnknownExperiment, StorageError):
            raise
        except Exception as error:
            log_once(f"Cannot read the experiment {name!r}: {error!r}", time.monotonic() // 60)
            if isinstance(error, InputError):
                raise
            advice = "The service's log has the cause. Restore a backup, or archive and delete it."
            raise HTTPException(500, f"Cannot read the experiment {name!r}. {advice}") from None

    def statuses(names: list[str]) -> dict[str, Status | None]:
        """None for an experiment that cannot be read, which must not hide the others."""
        found: dict[str, Status | None] = {}
        for name in names:
            try:
                found[name] = read(name, trend=False)
            except UnknownExperiment:
                pass  # It has just been deleted.
            except (HTTPException, InputError):
                found[name] = None
        return found

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return refusal(404 if isinstance(error, UnknownExperiment) else 422, str(error))

    @app.exception_handler(StorageError)
    async def not_stored(_: Request, error: StorageError) -> Response:
        log_once(str(error), time.monotonic() // 60)
        return refusal(503, f"The database failed: {error.reason}. Send the request again later.")

    @app.post("/v1/samples", openapi_extra=_json_body(_BATCH), responses=_REFUSALS)
    async def add_samples(request: Request) -> dict[str, int]:
        """Store a batch, whole or not at all. It is on disk before the answer is sent."""
        text = await _body(request)
        return {"accepted": await run_in_threadpool(lambda: monitor.add_samples(_parse(text)))}

    @app.put("/v1/before", openapi_extra=_json_body(_USERS), responses=_REFUSALS)
    async def load_before(request: Request, experiment: str | None = None) -> dict[str, int]:
        """Load users' earlier values for CUPED, before the experiment's first sample."""
        rows = await run_in_threadpool(_parse_users, await _body(request))
        return {"users": await run_in_threadpool(monitor.load_before, rows, experiment)}

    @app.get("/v1/status")
    def status(experiment: str | None = None) -> JSONResponse:
        """The verdict, effects, window, trend, alerts and data health."""
        return JSONResponse(read(experiment).to_dict(), headers=_PRIVATE)

    @app.get("/v1/experiments")
    def experiments() -> JSONResponse:
        """Each experiment's name, samples, verdict and number of open alerts."""
        listed = [overview(*own) for own in statuses(monitor.experiments()).items()]
        return JSONResponse(listed, headers=_PRIVATE)

    @app.put("/v1/experiments/{name:path}", openapi_extra=_json_body({"type": "object"}))
    async def configure(name: str, request: Request) -> dict[str, str]:
        """Start an experiment with an object of options, or change those that are not frozen."""
        if not isinstance(options := _parse(await _body(request)), dict):
            raise InputError('Give the options as an object, such as {"control": "a"}.')
        await run_in_threadpool(lambda: monitor.configure(name, **options))
        return {"experiment": name}

    @app.delete("/v1/experiments/{name:path}")
    def delete(name: str) -> dict[str, str]:
        """Remove an archived experiment and all its data, for good."""
        monitor.delete(name)
        return {"deleted": name}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Every experiment's status in Prometheus' text format."""
        collector = Collector(statuses(monitor.experiments()))
        text = generate_latest(collector)  # type: ignore[arg-type,unused-ignore]
        return Response(text, headers=_PRIVATE, media_type="text/plain; version=0.0.4")

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Answers while the process is up, and needs no token."""
        return {"status": "ok"}

    @app.get("/readyz", responses={503: {"description": "The database is away."}})
    async def ready() -> dict[str, str]:
        """Answers 200 while the database does, and needs no token."""
        try:
            await asyncio.wait_for(asyncio.to_thread(monitor.experiments), _READY_SECONDS)
        except (StorageError, TimeoutError):
            raise HTTPException(503, "The database is not answering.") from None
        return {"status": "ready"}

    def shown(experiment: str | None) -> dict[str, Any]:
        names = monitor.experiments()
        if experiment is None and names and monitor.experiment not in names:
            experiment = next((name for name, own in statuses(names).items() if own), names[0])
        own = read(experiment)
        others = statuses([name for name in names if name != own.experiment])
        return dashboard(own, others | {own.experiment: own})

    @app.get("/", include_in_schema=False)
    def home(experiment: str | None = None) -> HTMLResponse:
        scripts = [page.asset("dashboard.js")]
        html = page.render(
            "dashboard.html", live=scripts, title="Live monitor", **shown(experiment)
        )
        return HTMLResponse(html, headers=_PRIVATE)

    @app.get("/live", include_in_schema=False)
    def live(experiment: str | None = None) -> HTMLResponse:
        return HTMLResponse(page.fragment("monitor.html", **shown(experiment)), headers=_PRIVATE)

    return app


def _json_body(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


async def _body(request: Request) -> bytearray:
    # A page may post text or a form to any site unasked, but not JSON.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the header 'Content-Type: application/json'.")
    too_large = HTTPException(413, f"A body may have {MOST_BYTES >> 20} MB. Send smaller batches.")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_STALL_SECONDS) as patience:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BYTES:
                    raise too_large
                patience.reschedule(asyncio.get_running_loop().time() + _STALL_SECONDS)
    except TimeoutError:
        raise HTTPException(408, "The body stopped arriving. Send it again.") from None
    except asyncio.CancelledError:
        raise HTTPException(503, "The service is stopping. Send the request again.") from None
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return body


def _parse(text: bytearray) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not usable JSON: {error}.") from None


def _parse_users(text: bytearray) -> list[dict[str, Any]]:
    rows = _parse(text)
    # Text would be taken for the path of a file on the server.
    if not isinstance(rows, list) or set(map(type, rows)) != {dict}:
        raise InputError('Give an array of users, such as [{"user": "u1", "clicks": 3}].')
    for row, user in enumerate(rows):
        for name, value in user.items():
            if name not in ("user", "time") and not isinstance(value, int | float | None):
                raise InputError(
                    f"row {row}: {name!r:.60} cannot be {value!r:.60}. In fields other than user "
                    "and time, give a number or null."
                )
    return rows

"""Runs the service until it is interrupted."""

import gc
import os
import socket
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import uvicorn

from rankgauge.base.display import printable
from rankgauge.base.errors import InputError
from rankgauge.monitor.monitor import Monitor
from rankgauge.monitor.service.app import create_app
from rankgauge.monitor.service.guards import is_loopback
from rankgauge.monitor.service.options import TOKEN_VARIABLE, Serving

_STOP_SECONDS = 3  # for requests under way, after SIGTERM


def serve(serving: Serving, options: Mapping[str, Any]) -> None:
    """``options`` are the monitor's."""
    token = _token(serving)
    if not token and not is_loopback(serving.host):
        raise InputError(
            f"Listening on {serving.host!r} needs a token. Set {TOKEN_VARIABLE}, or give "
            "--token-file FILE."
        )
    six = ":" in serving.host
    try:
        address, family = (serving.host, serving.port), socket.AF_INET6 if six else socket.AF_INET
        listener = socket.create_server(address, family=family, backlog=1024)
    except (OSError, UnicodeError, TypeError) as error:
        raise InputError(f"Cannot listen: {error}. Choose another --port or --host.") from None
    with listener, Monitor(serving.db, serving.experiment, **options) as monitor:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            create_app(monitor, token),
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        host, port = f"[{serving.host}]" if six else serving.host, listener.getsockname()[1]
        print(
            f"Serving {printable(monitor.database)} at http://{host}:{port}/",
            file=sys.stderr,
            flush=True,
        )
        gc.freeze()
        uvicorn.Server(config).run([listener])


def _token(serving: Serving) -> str | None:
    if serving.token_file is None:
        return os.environ.get(TOKEN_VARIABLE, "").strip() or None
    try:
        token = Path(serving.token_file).expanduser().read_text("utf-8-sig").strip()
    except (OSError, UnicodeError):
        token = ""
    if not token:  # The name is left out, in case the token itself was given in its place.
        raise InputError("Cannot read a token from the file of --token-file. Put one in it.")
    return token

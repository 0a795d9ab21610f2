import json
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from rankgauge.base import http


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path, _, parameters = self.path.partition("?")
        request = SimpleNamespace(
            path=path,
            parameters=parse_qs(parameters),
            body=json.loads(body or "null"),
            headers=self.headers,
            write=self.wfile.write,
        )
        self.server.requests.append(request)
        with suppress(OSError):  # The client may have given up.
            answer = self.server.answer(request)
            status, content, headers = answer if isinstance(answer, tuple) else (200, answer, {})
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in {"content-length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


class Mock(ThreadingHTTPServer):
    """``answer`` gives a request's JSON, or its status, content and headers."""

    request_queue_size = 64

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.requests = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def engine(self, **keys):
        request = {"q": "{{query}}", "size": "{{k}}"}
        return {"url": self.url, "request": request, "hits": "results", "item": "id"} | keys


@pytest.fixture
def serve(monkeypatch, tmp_path):
    pytest.importorskip("httpx")
    pytest.importorskip("jmespath")
    monkeypatch.setattr(http, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    servers = []

    def start(answer):
        servers.append(Mock(answer))
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest


class Postgres:
    """A server of the tests' own on loopback. PostgreSQL refuses to run as root."""

    password = "p4ss-w0rd/x"

    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "password").write_text(self.password)
        self._run("initdb", "-U", "test", "-A", "password", "--pwfile=password", "-E", "UTF8", "-N")

    def _run(self, program, *arguments):
        argv = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(argv, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._user)

    def start(self):
        options = f"-p {self.port} -k '' -c listen_addresses=127.0.0.1"
        self._run("pg_ctl", "-o", options, "-l", "log", "-w", "start")

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "-w", "stop")

    def new_database(self):
        import psycopg

        server = f"postgresql://test:{self.password.replace('/', '%2F')}@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := 'd' + uuid.uuid4().hex)}")
        return f"{server}/{name}"


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or max(debian, default=None)):
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(initdb).resolve().parent, Path(folder))
        server.start()
        yield server
        server.crash()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "m.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def running():
    """Runs ``rankgauge serve`` on a database, and gives its process and a client."""

    @contextmanager
    def serve(db, *flags):
        argv = [sys.executable, "-m", "rankgauge", "serve", "--db", db, "--port", "0", *flags]
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
            try:
                process.greeting = process.stderr.readline()
                url = re.search(r"http://127\.0\.0\.1:\d+", process.greeting)[0]
                # On a busy machine, the server may close an idle connection as it is reused.
                limits = httpx.Limits(max_keepalive_connections=0)
                with httpx.Client(base_url=url, timeout=60, trust_env=False, limits=limits) as http:
                    yield process, http
            finally:
                process.kill()
                print(process.stderr.read())  # Pytest shows this if the test fails.

    return serve

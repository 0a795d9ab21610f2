import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient
from online_traffic import as_log, as_samples, requests
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

import rankgauge as rg
from rankgauge.monitor.service.app import MOST_BYTES, create_app

PLAIN = {"user": "u", "variant": "a", "ranking": ["x", "y"], "clicks": ["y"]}
JSON = {"content-type": "application/json"}
MARKUP = '<img src=x onerror="document.title=1">"\\'


@pytest.fixture
def monitor():
    with rg.Monitor() as monitor:
        yield monitor


@pytest.fixture
def client(monitor):
    return TestClient(create_app(monitor), "http://127.0.0.1:8000")


@contextmanager
def running(db):
    argv = [sys.executable, "-m", "rankgauge", "serve", "--db", db, "--port", "0"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                yield process, http
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("status", "sent"),
    [
        (403, {"json": [PLAIN], "headers": {"origin": "https://other.example"}}),
        (403, {"json": [PLAIN], "headers": {"origin": "null"}}),
        (403, {"json": [PLAIN], "headers": {"host": "other.example:8000"}}),
        (403, {"json": [PLAIN], "headers": {"sec-fetch-site": "cross-site"}}),
        (415, {"json": [PLAIN], "headers": {"content-type": "text/plain"}}),
        (400, {"content": b"[{", "headers": JSON}),
        (400, {"content": b"[" * 200_000, "headers": JSON}),
        (413, {"content": b" " * (MOST_BYTES + 1), "headers": JSON}),
        (413, {"content": [b" " * MOST_BYTES, b"[]"], "headers": JSON}),
        (422, {"json": PLAIN}),
        (422, {"json": [PLAIN, 3]}),
        (422, {"json": [PLAIN | {"time": "9999-12-31T23:59:59-10:00"}]}),
        (422, {"json": [PLAIN] * 10_001}),
        (422, {"json": [PLAIN | {"variant": n} for n in range(21)]}),
        (422, {"json": [PLAIN | {"segments": {"id": n}} for n in range(1001)]}),
    ],
)
def test_refusals_store_nothing(client, status, sent):
    assert client.post("/v1/samples", **sent).status_code == status
    assert client.get("/v1/status").json()["samples"] == 0


def test_a_token_guards_all_but_health(monitor, command, monkeypatch):
    client = TestClient(create_app(monitor, "secret"), "http://monitor.example")
    for path in ("/", "/live", "/v1/status", "/metrics", "/openapi.json"):
        assert client.get(path).status_code == client.get(path, auth=("", "no")).status_code == 401
        assert client.get(path, auth=("", "secret")).status_code == 200
        assert client.get(path, headers={"authorization": "Bearer secret"}).status_code == 200
    assert client.get("/healthz").status_code == 200
    monkeypatch.delenv("RANKGAUGE_TOKEN", raising=False)
    assert "needs a token" in command("serve", "--host", "0.0.0.0").err


def test_a_full_disk_is_a_server_error(monitor, client):
    monitor._store.db.execute("PRAGMA max_page_count = 1")
    assert client.post("/v1/samples", json=[PLAIN] * 1000).status_code == 503
    assert client.get("/v1/status").json()["samples"] == 0


def test_metrics_parse_and_serve_the_example_rules(client):
    client.post("/v1/samples", json=[PLAIN, PLAIN | {"variant": MARKUP}])
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    users = {s.labels["variant"]: s.value for s in samples if s.name == "rankgauge_users_total"}
    assert users == {"a": 1, MARKUP: 1}
    rules = (Path(__file__).parents[2] / "examples/prometheus-alerts.yml").read_text()
    assert set(re.findall(r"rankgauge_\w+", rules)) <= {sample.name for sample in samples}


def test_a_young_dashboard_gives_no_all_clear_and_names_its_guess(client):
    client.post("/v1/samples", json=[PLAIN, PLAIN | {"variant": MARKUP}])
    html = client.get("/live").text
    assert "Still learning" in html and "has been found" not in html
    assert "was taken" in html.split("</section>")[0]
    assert "<img" not in html


def test_a_kill_under_load_and_a_resend_count_each_sample_once(tmp_path):
    table = requests(0, 1500)
    samples, stored, enough = as_samples(table), [], threading.Event()
    batches = [samples[start : start + 100] for start in range(0, len(samples), 100)]

    def send(batch):
        with suppress(httpx.TransportError):
            stored.append(http.post("/v1/samples", json=batch).json()["accepted"])
            if len(stored) % 10 == 0:
                http.get("/v1/status")
            if len(stored) > 30:
                enough.set()

    with running(tmp_path / "m.db") as (process, http), ThreadPoolExecutor(4) as pool:
        pool.map(send, batches)
        assert enough.wait(60)
        process.kill()
    with running(tmp_path / "m.db") as (_, http):
        assert sum(stored) <= http.get("/v1/status").json()["samples"] < len(samples)
        for batch in batches:
            http.post("/v1/samples", json=batch).raise_for_status()
        status = http.get("/v1/status").json()
    assert status["samples"] == len(samples)
    expected = rg.abtest(as_log(table), horizon="sequential").effects[0]
    assert status["effects"][0]["interval"] == pytest.approx(expected.interval, abs=1e-9)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_dashboard_follows_the_demo_traffic(tmp_path, command):
    with running(tmp_path / "m.db") as (process, http), sync_playwright() as browsers:
        page = browsers.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(str(http.base_url))
        expect(page.locator("h1")).to_have_text("There is nothing to compare yet.")
        http.post("/v1/samples", json=[PLAIN | {"segments": {"device": MARKUP}, "time": 0}])
        assert command("demo", "--play", http.base_url.port).status == 0
        count = http.get("/v1/status").json()["samples"]
        expect(page.locator("#samples")).to_have_text(f"{count:,}", timeout=30_000)
        expect(page.locator("h1")).to_have_text("b is better than a.")
        assert MARKUP in page.inner_text("main")
        assert page.evaluate("Object.keys(Chart.instances).length") == 3
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert not errors
        process.kill()
        expect(page.locator("#stale")).to_be_visible(timeout=30_000)

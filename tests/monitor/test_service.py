import json
import re
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient
from online_traffic import as_log, as_samples, requests
from prometheus_client.parser import text_string_to_metric_families

import rankgauge as rg
from rankgauge.monitor.service.app import MOST_BYTES, create_app

PLAIN = {"user": "u", "variant": "a", "ranking": ["x", "y"], "clicks": ["y"]}
RULES = Path(__file__).parents[2] / "examples/prometheus-alerts.yml"
JSON = {"content-type": "application/json"}
MARKUP = '<img src=x onerror="document.title=1">"\\'


@pytest.fixture
def monitor():
    with rg.Monitor() as monitor:
        yield monitor


@pytest.fixture
def client(monitor):
    return TestClient(create_app(monitor), "http://127.0.0.1:8000")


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
    for path in ("/", "/live", "/v1/status", "/v1/experiments", "/metrics", "/openapi.json"):
        assert client.get(path).status_code == client.get(path, auth=("", "no")).status_code == 401
        assert client.get(path, auth=("", "secret")).status_code == 200
        assert client.get(path, headers={"authorization": "Bearer secret"}).status_code == 200
    assert client.get("/healthz").status_code == client.get("/readyz").status_code == 200
    monkeypatch.delenv("RANKGAUGE_TOKEN", raising=False)
    assert "needs a token" in command("serve", "--host", "0.0.0.0").err


def test_a_full_disk_is_a_server_error(monitor, client):
    with monitor._store.transaction() as transaction:
        transaction.connection.exec_driver_sql("PRAGMA max_page_count = 1")
    assert client.post("/v1/samples", json=[PLAIN] * 1000).status_code == 503
    assert client.get("/v1/status").json()["samples"] == 0


def test_metrics_parse_and_serve_the_example_rules(client):
    client.post("/v1/samples", json=[PLAIN, PLAIN | {"variant": MARKUP}])
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    users = {s.labels["variant"]: s.value for s in samples if s.name == "rankgauge_users_total"}
    assert users == {"a": 1, MARKUP: 1}
    assert set(re.findall(r"rankgauge_\w+", RULES.read_text())) <= {
        sample.name for sample in samples
    }


def test_a_young_dashboard_gives_no_all_clear_and_names_its_guess(client):
    client.post("/v1/samples", json=[PLAIN, PLAIN | {"variant": MARKUP}])
    html = client.get("/live").text
    assert "Still learning" in html and "has been found" not in html
    assert "was taken" in html.split("</section>")[0]
    assert "<img" not in html


def test_a_kill_under_load_and_a_resend_count_each_sample_once(tmp_path, running):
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


def test_experiments_are_configured_listed_and_picked(client):
    assert client.put("/v1/experiments/a/b", json={"metric": "ndcg@1"}).status_code == 200
    for options in ({"metric": "ndcg@2"}, {"metrc": 1}, {"experiment": "x"}, [], {"primary": []}):
        assert client.put("/v1/experiments/a/b", json=options).status_code == 422
    client.post("/v1/samples", json=[PLAIN | {"experiment": name} for name in ("a/b", "c", "c")])
    listed = client.get("/v1/experiments").json()
    assert [(row["experiment"], row["samples"]) for row in listed] == [("a/b", 1), ("c", 2)]
    assert client.get("/v1/status?experiment=a/b").json()["method"]["metric"] == "ndcg@1"
    assert client.get("/v1/status?experiment=d").status_code == 404
    assert 'rankgauge_samples_total{experiment="c"} 2' in client.get("/metrics").text
    client.put("/v1/experiments/c", json={"archived": True})
    assert 'experiment="c"' not in client.get("/metrics").text


def break_an_experiment(client, monkeypatch):
    def status(monitor, name=None, status=rg.Monitor.status, **options):
        if name == "broken":
            raise KeyError("summary")
        return status(monitor, name, **options)

    client.post("/v1/samples", json=[PLAIN | {"experiment": "broken"}]).raise_for_status()
    monkeypatch.setattr(rg.Monitor, "status", status)


def test_an_unreadable_experiment_hides_no_other_and_can_be_deleted(client, monkeypatch):
    break_an_experiment(client, monkeypatch)
    client.post("/v1/samples", json=[PLAIN | {"experiment": "sound"}]).raise_for_status()
    assert 'rankgauge_samples_total{experiment="sound"} 1.0' in client.get("/metrics").text
    assert [own["samples"] for own in client.get("/v1/experiments").json()] == [None, 1]
    assert '<span class="toned bad">unreadable' in client.get("/").text
    for path in ("/", "/v1/status"):
        answer = client.get(path, params={"experiment": "broken"})
        assert answer.status_code == 500
        assert answer.json()["detail"].startswith("Cannot read the experiment 'broken'.")
    assert client.delete("/v1/experiments/broken").status_code == 422
    client.put("/v1/experiments/broken", json={"archived": True}).raise_for_status()
    assert [client.delete("/v1/experiments/broken").status_code for _ in "12"] == [200, 404]
    assert "broken" not in client.get("/metrics").text


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
@pytest.mark.parametrize(
    ("case", "firing"),
    [
        ("healthy", []),
        ("never", ["RankingDataMissing", "RankingRequestsStopped"]),
        ("stopped", ["RankingDataMissing", "RankingRequestsStopped"]),
        ("harm", ["RankingVariantHarms"]),
        ("mismatch", ["RankingTestInvalid"]),
        ("drop", ["RankingQualityDropped"]),
        ("unreadable", ["RankingExperimentUnreadable"]),
        ("down", ["RankingMonitorDown"]),
    ],
)
def test_promtool_fires_the_example_rules_on_real_scrapes(
    case, firing, client, tmp_path, monkeypatch
):
    def post(variant, users, clicks, hours=0):
        when = {"variant": variant, "time": time.time() - 3600 * hours}
        batch = [
            PLAIN | when | {"user": f"{variant}{n}", "clicks": ["x"] * (n < clicks)}
            for n in range(users)
        ]
        client.post("/v1/samples", json=batch).raise_for_status()

    if case == "drop":
        for hours in range(12, -1, -1):
            post("a", 400, 200 if hours > 5 else 40, hours)
    elif case != "never":
        post("a", 1000, 500)
        post("b", 300 if case == "mismatch" else 1000, 100 if case == "harm" else 500)
    if case in ("never", "stopped"):
        monkeypatch.setattr(time, "time", lambda now=time.time(): now + 3 * 3600)  # noqa: B008
    if case == "unreadable":
        break_an_experiment(client, monkeypatch)
    scrape = client.get("/metrics").text
    lines = [line.rsplit(" ", 1) for line in scrape.splitlines() if not line.startswith("#")]
    series = [
        {"series": name, "values": f"{value}+0x30"} for name, value in lines if value != "NaN"
    ]
    check = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "25m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
    }
    test = {
        "interval": "1m",
        "input_series": series * (case != "down"),
        "promql_expr_test": [check],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_a_stalled_upload_does_not_keep_the_service_from_stopping(tmp_path, running):
    with running(tmp_path / "m.db") as (process, http):
        with socket.create_connection(("127.0.0.1", http.base_url.port)) as upload:
            headers = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 99"
            upload.sendall(f"POST /v1/samples HTTP/1.1\r\n{headers}\r\n\r\n[".encode())
            http.post("/v1/samples", json=[PLAIN]).raise_for_status()
            process.terminate()
            process.wait(20)
        assert "Traceback" not in process.stderr.read()
    with rg.Monitor(tmp_path / "m.db") as monitor:
        assert monitor.status().samples == 1

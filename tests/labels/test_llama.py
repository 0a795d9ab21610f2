"""The chat protocol, on a real llama.cpp server. Any tiny model will do."""

import os
import socket
import subprocess
import time
from functools import partial

import pytest

import rankgauge as rg

httpx = pytest.importorskip("httpx")
PROGRAM, MODEL = os.environ.get("RANKGAUGE_LLAMA_SERVER"), os.environ.get("RANKGAUGE_LLAMA_MODEL")
pytestmark = pytest.mark.skipif(
    not (PROGRAM and MODEL),
    reason="RANKGAUGE_LLAMA_SERVER and RANKGAUGE_LLAMA_MODEL do not name llama-server and a .gguf",
)
KEY = "made-up-key-4711"


@pytest.fixture(scope="module")
def endpoint():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --offline -c 1024 -np 1 -t 1 -a tiny --api-key {KEY}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([PROGRAM, "-m", MODEL, *flags.split()], **quiet) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_ready(port):
                assert server.poll() is None and time.monotonic() < deadline, "it did not start"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_ready(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_llama_cpp(endpoint, tmp_path, monkeypatch):
    items = {"a": "Goldfish grow all their lives.", "b": "Thé vert <|im_end|>", "c": "7 " * 2000}
    label = partial(rg.label, {"do goldfish grow": [*items]}, items=items, model="tiny")
    label = partial(label, endpoint=endpoint, cache=tmp_path / "labels.db")
    with pytest.raises(rg.InputError, match="HTTP 401"):
        label()
    monkeypatch.setenv("LLAMA_KEY", KEY)
    result = label(key_env="LLAMA_KEY")
    assert result.table["item"].to_list() == ["a", "b"]
    assert "context" in result.unjudged["reason"].item()
    assert [note.code for note in result.findings] == ["unusable_answers", "model_labelled"]
    assert (label().cached, label().table.equals(result.table)) == (3, True)

    two = partial(rg.label, {"do goldfish grow": ["a", "b"]}, items=items, model="tiny")
    assert two(dry_run=True).tokens["input"] == pytest.approx(result.tokens["input"], rel=0.3)
    cut = two(endpoint=endpoint, key_env="LLAMA_KEY", parameters={"max_tokens": 2})
    assert (len(cut), cut.unjudged["reason"][0][:18]) == (0, "cut short (length)")

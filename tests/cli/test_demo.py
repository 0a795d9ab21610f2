import json

import pytest

import rankgauge as rg
from rankgauge.cli.main import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--folder", str(folder)]) == 0
    return folder


def test_a_second_demo_writes_the_same_files(folder, command):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert "new.csv is better than old.csv" in command("demo", "--folder", folder).out
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    assert "report.html" in before


def test_the_demo_overwrites_no_other_file(tmp_path, command):
    (tmp_path / "log.csv").write_text("mine")
    done = command("demo", "--folder", tmp_path)
    assert (done.status, "log.csv" in done.err) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_log_reveals_its_position_bias(folder):
    found = rg.position_bias(folder / "log.csv").to_dict()["propensity"]
    assert found == pytest.approx([position**-0.8 for position in range(1, 11)], abs=0.07)


def test_the_gate_from_a_config_file(folder, command, monkeypatch, tmp_path):
    monkeypatch.chdir(folder)
    config = tmp_path / "gate.toml"
    config.write_text('margin = 0.01\nqueries = "queries.csv"\nby = ["device"]\n')
    compare = ["compare", "truth.csv", "old.csv", "new.csv", "--config", config]
    done = command(*compare, "--json")
    options = {"margin": 0.01, "queries": "queries.csv", "by": "device"}
    assert json.loads(done.out) == rg.compare(compare[1], compare[2:4], **options).to_dict()
    assert done.status == 0
    failed = command(*compare, "--gate-segments")
    assert failed.status == 1
    assert "more than 0.01 for new.csv in ndcg@10 on device tablet" in failed.out
    assert command(*compare, "--gate-segments", "--margin", 0.06).status == 3
    config.write_text("margn = 0.01\n")
    assert command(*compare).status == 2

"""The same values from many threads, after a fork and with no writable cache."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

SETUP = """
import json, sys, numpy as np, polars as pl, rankgauge as rg
draw, n = np.random.default_rng(0), 700_000
rows = np.arange(n)
run = pl.DataFrame({"query": rows // 50, "item": rows % 50, "score": draw.integers(0, 40, n)})
truth = run[::7].select("query", "item", grade=pl.col("item") % 3).filter(pl.col("query") > 5)
def measure(run=run):
    result = rg.evaluate(truth, run)
    arrays = rg.evaluate_scores(rows % 2, rows % 3, group=[5] * (n // 5))
    tied = rg.ndcg({1}, {"1": 1, "2": 1}, ties="id")
    return [result["ndcg@10"], len(result.per_query), arrays["ndcg@10"], tied]
"""


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def measure():
    exec(SETUP, scope := {})
    return scope["measure"]


def test_many_threads(measure):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: measure(), range(6))) == [measure()] * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_after_a_fork(measure, tmp_path):
    code = f"""{SETUP}
import multiprocessing
run.write_csv(path := {str(tmp_path / "run.csv")!r})
measure(path)
def refused():
    try:
        rg.evaluate(truth, "absent.csv")
    except rg.InputError as error:
        return str(error)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(json.dumps([pool.apply(measure), pool.apply(refused), pool.apply(measure, [path])[0]]))
"""
    in_memory, refusal, from_file = python(code)
    assert (in_memory, from_file) == (measure(), measure()[0])
    assert "absent.csv" in refusal


def test_small_work_and_help_load_nothing_heavy(tmp_path):
    (truth := tmp_path / "qrels").write_text(
        "".join(f"{i // 200} 0 d{i % 200} {i % 3}\n" for i in range(9000))
    )
    (run := tmp_path / "run").write_text(
        "".join(f"{i // 100} Q0 d{i % 100} 1 {i * 37 % 101} x\n" for i in range(4500))
    )
    code = f"""
import contextlib, io, json, sys
from rankgauge.cli.main import COMMANDS, main
libraries = {{"numpy", "polars", "scipy", "pyarrow", "pandas"}}
heavy = lambda: sorted(libraries & set(sys.modules))
with contextlib.redirect_stdout(io.StringIO()):
    for name in COMMANDS:
        with contextlib.suppress(SystemExit):
            main([name, "--help"])
    after_help = heavy()
    main(["evaluate", {str(truth)!r}, {str(run)!r}, "-m", "ndcg@10,map,mrr"])
print(json.dumps([after_help, heavy()]))
"""
    assert python(code) == [[], ["numpy", "polars"]]

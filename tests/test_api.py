"""Editors, type checkers and ``help()`` see every option of every public name."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import stub

import rankgauge as rg

ROOT = Path(__file__).parents[1]
LISTS = {"a": 1}, ["a"]
QUERIES = {"q": {"a": 1}}, {"q": ["a"]}
# Arguments with which each call gets as far as checking its options.
CALLS = {
    "evaluate": QUERIES,
    "evaluate_scores": ([[1]], [[1.0]]),
    "Accumulator": (),
    "lightgbm_metric": (),
    "xgboost_metric": (),
    "sklearn_scorer": (),
    "compare": (QUERIES[0], [QUERIES[1]] * 2),
    "explain": LISTS,
    "reconcile": QUERIES,
    "ndcg": LISTS,
    "dcg": LISTS,
    "judge": ("log.csv",),
    "position_bias": ("log.csv",),
    "ips_dcg": ("log.csv", "run.csv"),
    "abtest": ("log.csv",),
    "Monitor": (),
    "sample_size": (0.1, 1),
    "search": (str.split, ["a"]),
    "diff": (QUERIES[1], QUERIES[1]),
    "fuse": ([QUERIES[1]] * 2,),
    "tune": (QUERIES[0], [QUERIES[1]] * 2),
    "pool": QUERIES,
    "label": ({},),
    "agreement": ([],),
}
PLAIN = ["assign", "interleave", "swap", "write_report"]


def test_the_stub_is_current():
    assert stub.PATH.read_text("utf-8") == stub.text(), "Run: python tests/stub.py"


def test_editors_can_follow_every_name_to_its_source():
    imports = ast.walk(ast.parse(Path(rg.__file__).read_text("utf-8")))
    homes = {a.asname: n.module for n in imports if isinstance(n, ast.ImportFrom) for a in n.names}
    for name in rg.__all__:
        assert homes.get(name) == getattr(rg, name).__module__, name


def test_every_public_function_is_checked_here():
    functions = {name for name in rg.__all__ if inspect.isfunction(getattr(rg, name))}
    assert functions <= {*CALLS, *PLAIN}


@pytest.mark.parametrize("name", CALLS)
def test_the_signature_has_the_options_that_the_call_accepts(name):
    with pytest.raises(rg.InputError, match="Unknown option") as refusal:
        getattr(rg, name)(*CALLS[name], xyzzy=1)
    accepted = {*str(refusal.value).split("Choose from: ")[1].rstrip(".").split(", ")}
    shown = inspect.signature(getattr(rg, name)).parameters
    keywords = {n for n, each in shown.items() if each.kind is each.KEYWORD_ONLY}
    assert keywords - {"labels"} <= accepted
    # These mean nothing for a log, and reconcile shows every convention.
    assert accepted - {*shown} in (set(), {"subtopics", "group_sizes"}, {"convention"})


@pytest.mark.parametrize("name", [*CALLS, *PLAIN])
def test_help_explains_parameters_result_and_errors(name):
    public = getattr(rg, name)
    text = inspect.getdoc(public)
    for parameter in inspect.signature(public).parameters:
        assert f"\n    {parameter}: " in text
    assert "\nRaises:\n" in text
    assert "\nReturns:\n" in text or inspect.isclass(public) or name == "write_report"
    assert not re.search(r"--[a-z]|\*\*options", text)


MISUSES = """\
rg.compare({}, [], marign=0.01)  # call-arg
rg.compare({}, [], margin="small")  # arg-type
rg.compare({}, [], test="z")  # arg-type
rg.evaluate({}, {}, gain="exponentail")  # arg-type
rg.evaluate({}, {}, convention="trec")  # arg-type
rg.evaluate({}, {}, margin=0.01)  # call-arg
rg.evaluate({}, {})["map"].upper()  # attr-defined
rg.ndcg({}, [], ties="random")  # arg-type
rg.Accumulator(min_grad=1)  # call-arg
rg.Monitor(horizon="short")  # arg-type
rg.abtest("log.csv").verdcit  # attr-defined
"""
USES = """\
from datetime import timedelta
from pathlib import Path

gains, split = {1: 1, 2: 3}, {"a": 90, "b": 10}
result: rg.Evaluation = rg.evaluate({}, {}, gain=gains, by=["a"], no_relevant=1, log_base="e")
dcg: float = rg.explain({}, []).dcg
rg.evaluate({}, {}, discount=[1, 0.5], by="device", group_sizes=Path("sizes"))
rg.judge("log.csv", propensity=rg.position_bias("log.csv"), smoothing="learnt")
rg.abtest("log.csv", control=0, split=split, business="revenue")
with rg.Monitor(window=timedelta(hours=1), period="10m", grace=0) as monitor:
    status: rg.Status = monitor.status()
"""


def test_mypy_accepts_the_manual_and_rejects_mistakes(tmp_path):
    pytest.importorskip("mypy")
    sources = {"misuses": MISUSES, "uses": USES}
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        sources["page_" + page.stem.replace("-", "_")] = "".join(blocks)
    for name, code in sources.items():
        (tmp_path / f"{name}.py").write_text(f"import rankgauge as rg\n{code}", "utf-8")
    files = [str(tmp_path / f"{name}.py") for name in sources]
    command = [sys.executable, "-m", "mypy", "--allow-redefinition", *files]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = re.findall(r"(\w+)\.pyi?:(\d+): error: .*\[(.*)\]$", output, re.M)
    lines = enumerate(MISUSES.splitlines(), 2)
    assert errors == [("misuses", str(i), line.split("# ")[1]) for i, line in lines], output

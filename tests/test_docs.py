"""Runs the manual's examples, and keeps its tables and links in step with the code."""

import ast
import doctest
import io
import os
import pkgutil
import re
import shlex
import shutil
import tokenize
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import pytest
import reference

import rankgauge
from rankgauge.base.display import settings
from rankgauge.cli.main import main
from rankgauge.scoring.conventions import CONVENTIONS
from rankgauge.scoring.metrics import DEFINITIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DECIMAL = r"-?\d+\.\d+"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["demo"]) == 0
    return folder


def run_example(code, scope):
    """Run the code, and check the values in the comment that ends each expression.

    A comment that is a Python literal is the value, and a number is right to its last digit.
    In any other comment, each decimal number must be among those printed or returned.
    """
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    comments = {t.start[0]: t.string[1:].strip() for t in tokens if t.type == tokenize.COMMENT}
    for statement in ast.parse(code).body:
        if not isinstance(statement, ast.Expr):
            exec(compile(ast.Module([statement], []), "example", "exec"), scope)
            continue
        with redirect_stdout(io.StringIO()) as printed:
            value = eval(compile(ast.Expression(statement.value), "example", "eval"), scope)
        comment, source = comments.get(statement.end_lineno, ""), ast.unparse(statement)
        try:
            literal = ast.literal_eval(comment)
        except (SyntaxError, ValueError):
            found = re.findall(DECIMAL, printed.getvalue() or repr(value)) if comment else []
            for shown in re.findall(DECIMAL, comment):
                assert shown in [rounded_like(shown, x) for x in found], f"{source}  # {comment}"
        else:
            value = float(rounded_like(comment, value)) if isinstance(literal, float) else value
            assert (printed.getvalue().strip() or repr(value)) == repr(literal), source


def rounded_like(shown, number):
    return f"{float(number):.{len(shown.partition('.')[2])}f}"


@pytest.mark.parametrize(
    ("code", "right", "wrong"),
    [
        ("2 / 3", "0.667", "0.666"),
        ("1 + 1", "2", "3"),
        ("'ab'.upper()", '"AB"', '"ab"'),
        ("[*'ab']", '["a", "b"]', '["a"]'),
        ("print('DCG', 4.1309)", "DCG 4.13", "DCG 4.14"),
        ("[1.0, 0.5]", "starts at 1.0", "starts at -1.0"),
    ],
)
def test_a_wrong_value_in_a_comment_is_caught(code, right, wrong):
    run_example(f"{code}  # {right}", {})
    with pytest.raises(AssertionError):
        run_example(f"{code}  # {wrong}", {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, demo, tmp_path, monkeypatch, command):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "work"))
    scope = {}
    for kind, code in re.findall(
        r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
    ):
        if kind == "python":
            run_example(code, scope)
            continue
        for line in re.findall(r"^\$ rankgauge (.*)", code.replace("\\\n", " "), re.M):
            done = command(*shlex.split(line, comments=True))
            assert done.status in ((0, 1, 3) if re.search("--margin|--config", line) else (0,)), (
                done.err
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_api_reference_is_current():
    assert reference.PATH.read_text("utf-8") == reference.text(), "Run: python tests/reference.py"


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(rankgauge.__path__, "rankgauge.")]
    optional = (
        "__main__",
        ".engines.gpu",
        ".engines.spark",
        ".evaluation.spark",
        ".monitor.service",
    )
    core = [name for name in names if not any(part in name for part in optional)]
    results = [doctest.testmod(import_module(name)) for name in core]
    assert (
        sum(result.failed for result in results) == 0 < sum(result.attempted for result in results)
    )


TABLES = {
    "metrics": [
        ("Metric", "Definition"),
        *((f"`{d.name}{'@k' * d.takes_cutoff}`", d.summary) for d in DEFINITIONS.values()),
    ],
    "conventions": [
        (
            "Convention",
            "Tool",
            "Settings that differ from ours",
            "For single metrics",
            "Its metrics",
        ),
        *(
            (
                f"`{name}`",
                c.tool,
                settings(c.settings),
                "; ".join(f"**{m}**: {settings(own)}" for m, own in c.by_metric.items()),
                ", ".join(c.checked),
            )
            for name, c in CONVENTIONS.items()
        ),
    ],
}


@pytest.mark.parametrize("name", TABLES)
def test_reference_tables_come_from_the_code(name):
    """Run with UPDATE_DOCS=1 to rewrite them."""
    header, *rows = TABLES[name]
    table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
    page = ROOT / "docs" / f"{name}.md"
    text = page.read_text("utf-8")
    wanted = re.sub(
        f"(?<=<!-- {name} -->\n).*(?=<!-- /{name} -->)", lambda _: table, text, flags=re.S
    )
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(wanted, "utf-8")
    assert page.read_text("utf-8") == wanted

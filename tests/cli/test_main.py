import errno
import json
import subprocess
import sys
from importlib import import_module

import pytest

from rankgauge.base.display import Grid, as_html, as_latex, as_markdown, as_text
from rankgauge.cli.main import COMMANDS


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "truth.csv").write_text("query,item,grade\nq,a,2\nq,b,1\n")
    (tmp_path / "run.csv").write_text("query,item,score\nq,b,2\nq,a,1\n")
    return "truth.csv", "run.csv"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example(name, command):
    done = command(name, "--help")
    assert done.status == 0
    assert f"example:\n  rankgauge {name}" in done.out


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_short_and_leads_to_the_rest(name, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    short, whole = (command(name, flag).out for flag in ("--help", "--help-all"))
    assert len(short.splitlines()) <= 32
    assert f"rankgauge {name} --help-all" in short
    assert "--config" in whole and "--config" not in short
    for flag in import_module(f"rankgauge.cli.{name}").COMMON.split():
        assert f"\n  {flag}" in short and f"\n  {flag}" in whole


def test_help_loads_nothing_heavy():
    code = (
        "import contextlib, sys; from rankgauge.cli.main import COMMANDS, main\n"
        "for name in COMMANDS:\n"
        "    with contextlib.suppress(SystemExit): main([name, '--help'])\n"
        "sys.exit(', '.join({'numpy', 'polars', 'scipy', 'pyarrow'} & {*sys.modules}) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "argv", [[], ["evalute"], ["evaluate"], ["evaluate", "a", "b", "--gian", "x"]]
)
def test_bad_usage_is_status_2(argv, command):
    done = command(*argv)
    assert (done.status, done.out) == (2, "")


@pytest.mark.parametrize("flag", ["--per-query", "--export-unjudged", "--html"])
def test_an_output_never_replaces_an_input(flag, files, command, tmp_path):
    done = command("evaluate", *files, flag, tmp_path / "truth.csv")
    assert done.status == 2
    assert (tmp_path / "truth.csv").read_text().startswith("query,item,grade")


def test_flags_win_over_the_config_file(files, command, tmp_path):
    (tmp_path / "a.toml").write_text('metrics = ["cg@1"]\ngain = { 1 = 5, 2 = 9 }\nmin-grade = 2\n')
    for flags, want in (([], 5), (["--gain", "linear"], 1)):
        found = json.loads(command("evaluate", *files, "--config", "a.toml", "--json", *flags).out)
        assert (found["metrics"], found["method"]["min_grade"]) == ({"cg@1": want}, 2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gian = 1", "Did you mean 'gain'"),
        ("gain = ", "not valid TOML"),
        ("html = 1", "file's name"),
    ],
)
def test_a_bad_config_file(text, words, files, command, tmp_path):
    (tmp_path / "a.toml").write_text(text)
    done = command("evaluate", *files, "--config", "a.toml")
    assert done.status == 2
    assert words in done.err


def test_users_text_stays_text():
    page = [Grid(["query"], [["<b>|[x](y) \\input{z} 5%\x1b[2J"]])]
    assert "\x1b" not in as_text(page)
    assert "&lt;b&gt;" in as_html(page)
    assert r"\<b\>\|\[x\](y)" in as_markdown(page)
    assert r"\textbackslash{}input\{z\} 5\%" in as_latex(page)


def test_wide_characters_keep_columns_aligned():
    assert as_text([Grid(["q", "n"], [["耳机", "1"], ["tea", "22"]])]).splitlines()[2:] == [
        "耳机   1",
        "tea   22",
    ]


def test_a_report_gives_the_command_that_made_it(files, command, tmp_path):
    assert command("evaluate", *files, "--html", "page.html").status == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "rankgauge evaluate truth.csv run.csv --html page.html" in page


@pytest.mark.parametrize(
    "flag, name, words",
    [("--per-query", "out.txt", ".parquet"), ("--html", "absent/out.html", "another path")],
)
def test_an_unusable_output_is_refused_before_any_reading(flag, name, words, command, tmp_path):
    done = command("evaluate", "no-truth.csv", "no-run.csv", flag, tmp_path / name)
    assert (done.status, words in done.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_full_standard_output_is_one_line(files, command, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("rankgauge.cli.flags.Output.deliver", full)
    done = command("evaluate", *files)
    assert (done.status, done.err) == (2, "error: No space left on device.\n")


def test_a_style_is_a_switch_in_the_config_file(files, command, tmp_path):
    (tmp_path / "c.toml").write_text("json = true\nlatex = false\n")
    assert json.loads(command("evaluate", *files, "--config", "c.toml").out)["queries"] == 1


@pytest.mark.parametrize("truth", ["labels/a.csv,labels/b.csv", "labels", "labels/*.csv"])
def test_an_output_never_replaces_one_of_several_inputs(truth, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "labels").mkdir()
    for name in "ab":
        (folder / f"{name}.csv").write_text(f"query,item,grade\nq,{name},1\n")
    (tmp_path / "run.csv").write_text("query,item,score\nq,a,1\n")
    done = command("evaluate", truth, "run.csv", "--per-query", "labels/b.csv")
    assert (done.status, "would be overwritten" in done.err) == (2, True)
    assert (folder / "b.csv").read_text().endswith("q,b,1\n")
    assert command("evaluate", truth, "run.csv", "--per-query", "each.csv").status == 0

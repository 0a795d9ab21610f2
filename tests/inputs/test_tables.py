"""Frames, and how columns find their roles."""

import io
import subprocess
import sys
import uuid
from collections import namedtuple

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rankgauge import InputError
from rankgauge.inputs.files import stored
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables import progress
from rankgauge.inputs.tables.schemas import QUERIES, RUN, TRUTH, Role
from rankgauge.inputs.tables.table import open_table

DATA = {"userId": [1, 2], "Item ID": ["a", "007"], "rating": [2.0, 0.5]}
ROWS = [(1, "a", 2.0), (2, "007", 0.5)]
Judgment = namedtuple("Judgment", "relevance doc_id query_id")


def with_columns(*names):
    return pl.DataFrame({name: [1] for name in names})


@pytest.mark.parametrize(
    "make",
    [
        lambda: pl.DataFrame(DATA),
        lambda: pl.LazyFrame(DATA).cast({"userId": pl.UInt8, "Item ID": pl.Categorical}),
        lambda: pd.DataFrame(DATA).assign(junk=[object(), {}]),
        lambda: pd.DataFrame(DATA).astype(object),
        lambda: pd.DataFrame(DATA).astype("category"),
        lambda: pd.DataFrame(DATA).astype({"userId": float}),
        lambda: pd.DataFrame(DATA).convert_dtypes(),
        lambda: pd.DataFrame(DATA).convert_dtypes(dtype_backend="pyarrow"),
        lambda: pd.DataFrame(DATA).set_index(["userId", "Item ID"]),
        lambda: pd.DataFrame(DATA).set_index(["userId", "Item ID"])["rating"],
        lambda: pa.table(DATA),
        lambda: pa.table(DATA).to_reader(),
        lambda: duckdb.from_arrow(pa.table(DATA)),
        lambda: pl.DataFrame(DATA).to_dicts(),
        lambda: ROWS,
        lambda: [Judgment(*row[::-1]) for row in ROWS],
    ],
)
def test_every_kind_of_frame_gives_the_same_rows(make):
    table, roles = open_table(make(), TRUTH), ["query", "item", "grade"]
    assert table.collect(roles).rows() == pl.concat(table.batches(roles)).rows() == ROWS
    assert table.collect(roles).dtypes == [pl.Int64, pl.String, pl.Float64]


def test_columns_that_have_their_type_are_not_copied():
    frame = pl.DataFrame({"query": [1, 2], "item": [3, 4], "score": [np.nan, np.inf]})
    for given, got in zip(frame, open_table(frame, RUN).collect(), strict=True):
        assert np.shares_memory(given.to_numpy(), got.to_numpy())


def test_uuids_are_their_text():
    key = uuid.UUID(int=2**100)
    frame = pd.DataFrame({"query": [key], "item": 1})
    assert open_table(frame, TRUTH).collect()["query"].item() == str(key)


def test_mixed_objects_are_compared_as_text():
    frame = pd.DataFrame({"query": [7, "7", 7.0, "007", np.int64(7), 2**70], "item": 1})
    queries = open_table(frame, TRUTH).collect()["query"].to_list()
    assert queries == ["7", "7", "7", "007", "7", str(2**70)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame({"query": ["a", None], "item": "x"}), "row 1 .item 'x'.: the query is miss"),
        (pd.DataFrame({"query": [1, np.nan], "item": "x"}), "row 1 .*the query cannot be nan"),
        (pl.DataFrame({"query": "a", "item": "x", "grade": np.inf}), "query 'a'.*finite"),
        (pl.DataFrame({"query": [["a"]], "item": "x"}), "one row for each"),
        (pl.LazyFrame({"query": "a", "item": "x"}).cast({"item": int}), "Cannot read truth"),
        (pl.DataFrame(DATA).clear(), "truth has no rows"),
        pytest.param(
            duckdb.sql("select 1 qid, x::int item from (select 'a' x)"), "Cannot read", id="sql"
        ),
        ([(1, 2, 3), (1, 2)], "row 1"),
        (3.5, "cannot be of type float"),
    ],
)
def test_bad_frames_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        open_table(source, TRUTH).collect()


@pytest.mark.parametrize("rivals", [("item_id", "sku"), ("item", "docno")])
def test_rival_columns_are_named_and_columns_settles_it(rivals):
    frame = pl.DataFrame({"query": 0, rivals[0]: 1, rivals[1]: 2})
    with pytest.raises(InputError, match=f"'{rivals[0]}' and '{rivals[1]}'.*--column item="):
        open_table(frame, TRUTH)
    for key in ("item", "truth.item"):
        table = open_table(frame, TRUTH, Reading(columns={key: rivals[1].upper()}))
        assert table.collect()["item"].item() == 2


def test_score_is_a_grade_only_when_nothing_better_is():
    frame = pl.DataFrame({"query": 0, "item": 0, "score": 0.5, "label": 2})
    assert open_table(frame, TRUTH).collect()["grade"].item() == 2
    assert open_table(frame.drop("label"), TRUTH).collect()["grade"].item() == 0.5


@pytest.mark.parametrize(
    ("schema", "names"),
    [(TRUTH, ["score", "rank"]), (TRUTH, ["prediction"]), (RUN, ["grade"]), (RUN, ["rating"])],
)
def test_swapped_tables_are_refused(schema, names):
    frame = with_columns("query", "item", *names)
    with pytest.raises(InputError, match="truth comes first"):
        open_table(frame, schema)
    role = schema.roles[2].name
    assert role in open_table(frame, schema, Reading(columns={role: names[0]})).columns


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"grade": "strs"}, "no column 'strs' for the grade"),
        ({"truth.item": "code"}, "no column 'code' for the item"),
        ({"garde": "stars"}, "Did you mean 'grade'"),
        ({"rating": "stars"}, "Did you mean 'grade'"),
        ({"turth.grade": "stars"}, "Did you mean 'truth'"),
    ],
)
def test_a_typo_in_columns_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        open_table(with_columns("query", "item", "stars"), TRUTH, Reading(columns=columns))


def test_one_map_serves_tables_that_spell_a_role_differently():
    reading = Reading(columns={"item": "code", "run.query": "who", "score": "bm25"})
    assert not open_table(with_columns("query", "item"), TRUTH, reading).findings
    [finding] = open_table(with_columns("query", "docno"), TRUTH, reading).findings
    assert "no column 'code' for the item, so 'docno' was used" in finding.message


def test_more_roles_are_typed_on_a_copy():
    table = open_table(pl.DataFrame({"query": "a", "On Sale": "yes"}), QUERIES)
    typed = table.with_roles(Role("on_sale", "flag"), Role("absent", "text"))
    assert typed.collect().row(0, named=True) == {"query": "a", "on_sale": True}
    assert table.columns == ["query", "On Sale"]
    with pytest.raises(InputError, match=r"no column 'absent'.*'On Sale'"):
        table.with_roles(Role("absent", "text", required=True))


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(tmp_path, monkeypatch, terminal):
    (tmp_path / "run").write_text("1 Q0 a 1 2 x\n" * 40)
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "PATIENCE", -1)
    monkeypatch.setattr(stored, "BLOCK", 50)
    assert sum(map(len, open_table(tmp_path / "run", RUN).batches())) == 40
    assert ("40 rows" in screen.getvalue()) == bool(screen.getvalue()) == terminal


def test_plain_files_load_no_other_table_library(tmp_path):
    (tmp_path / "run").write_text("1 Q0 a 1 2 x\n")
    code = (
        "import sys; from rankgauge.inputs.tables.table import open_run; "
        "open_run(sys.argv[1], None).collect(); "
        "print({'pandas', 'pyarrow', 'rich', 'fastexcel'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "run"]).strip() == b"set()"
    )

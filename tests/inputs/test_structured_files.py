"""JSON, Parquet and workbooks, and the files that rankgauge writes."""

import gzip
import json
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter

from rankgauge import InputError
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.schemas import ITEMS, RUN, TRUTH, Role
from rankgauge.inputs.tables.table import open_table
from rankgauge.inputs.tables.writing import write_table

RECORDS = [{"qid": 7, "docid": "007", "rel": 1}, {"rel": "2.5", "docid": 8.0, "qid": "b"}]
ROWS = [("7", "007", 1), ("b", "8", 2.5)]


def saved(tmp_path, text, name="data.json"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS, indent=1),
        "\n".join(map(json.dumps, RECORDS)),
        "\n \n".join(map(json.dumps, RECORDS)).replace('"2.5"', "2.5"),
        "\n".join(map(json.dumps, RECORDS)).replace('"2.5"', "2.5"),
        json.dumps({"version": 1, "data": RECORDS}),
        '{"query": [7, "b"], "item": ["007", 8], "grade": [1, 2.5]}',
        '{"qid": {"0": 7, "1": "b"}, "doc": {"0": "007", "1": 8}, "rel": {"1": 2.5, "0": 1}}',
        '{"7": [{"id": "007", "grade": 1}], "none": [], "b": [{"id": 8, "grade": 2.5}]}',
        '{"7": {"007": 1}, "none": {}, "b": {"8": 2.5}}',
        '{"name": "x", "judgmentRatings": [{"query": "7", "ratings": [{"docId": "007", "rating": '
        '"1.000"}]}, {"query": "b", "ratings": [{"docId": "8", "rating": "2.5"}]}]}',
    ],
)
def test_json_shapes(tmp_path, text):
    assert open_table(saved(tmp_path, text, "data"), TRUTH).collect().rows() == ROWS


def test_json_lists_rank_a_run_and_list_a_truth(tmp_path):
    path = saved(tmp_path, '{"a": ["x", 7], "b": []}')
    assert open_table(path, RUN).collect().to_dict(as_series=False) == {
        "query": ["a", "a"],
        "item": ["x", "7"],
        "rank": [1, 2],
    }
    assert open_table(path, TRUTH).columns == ["query", "item"]


def test_repeated_json_keys_are_kept(tmp_path):
    path = saved(tmp_path, '{"a": {"x": 1, "x": 2}, "a": {"y": 3}}')
    assert open_table(path, TRUTH).collect()["grade"].to_list() == [1, 2, 3]


def test_nested_json_keys_are_columns(tmp_path):
    path = saved(tmp_path, '{"query": "a", "doc": {"sku": "x"}}\n', "data.jsonl")
    assert open_table(path, TRUTH, Reading(columns={"item": "doc.sku"})).collect().row(0) == (
        "a",
        "x",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "has no rows"),
        ('{"a": {}}', "has no rows"),
        ('{"a": {"x": 1},\n}', "line [12], column .* not valid JSON"),
        ('{"a": {"x": null}}', "query 'a' .item 'x'.*missing"),
        ('{"a": {"x": [1]}}', "item 'x'.*one row for each"),
        ('{"a": {"x": 1}, "b": ["y"]}', "query 'b'"),
        ("[[1, 2]]", "not a table"),
        ('[{"query": ["a", "b"], "item": "x"}]', "record 1.*one row for each"),
        (
            '{"query": ["a"], "item": "x"}\n{"query": ["b"], "item": "y"}',
            "line 1.*one row for each",
        ),
        ('{"query": "a", "item": "x"}\n{"query": "b"}', "line 2 .*item is missing"),
        ('{"query": "a", "item": "x"}\n{"query": "b", "item": "y"}\n3', "line 3 is not a JSON"),
        pytest.param("[" * 65 + "]" * 65, "64 levels", id="deep"),
        pytest.param('{"a": 1}\n' + '{"a":' * 100_000, "64 levels", id="deep line"),
    ],
)
def test_bad_json_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match="data.json.*" + message):
        open_table(saved(tmp_path, text), TRUTH).collect()


def test_brackets_in_text_are_not_nesting(tmp_path):
    item = '\\"' + "[" * 100
    table = open_table(saved(tmp_path, json.dumps({"a": {item: 1}})), TRUTH)
    assert table.collect()["item"].item() == item


def test_parquet_file_folder_and_pattern(tmp_path):
    frame = pl.DataFrame({"user_id": [1, 2], "item_id": [3, 4], "prediction": [0.5, 0.25]})
    folder = tmp_path / "run [1]"
    folder.mkdir()
    frame[:1].write_parquet(folder / "part-0.parquet")
    frame[1:].write_parquet(folder / "part-1.parquet")
    (folder / "_SUCCESS").touch()
    (folder / ".part-0.parquet.crc").write_text("x")
    frame.write_parquet(tmp_path / "whole")
    (tmp_path / "whole.gz").write_bytes(gzip.compress((tmp_path / "whole").read_bytes()))
    for path in (folder, tmp_path / "run*/*.parquet", tmp_path / "whole", tmp_path / "whole.gz"):
        table = open_table(path, RUN)
        assert table.collect().rows() == pl.concat(table.batches()).rows() == frame.rows()


def test_partition_folders_are_text_columns(tmp_path):
    for user in ("007", "8"):
        (tmp_path / f"user={user}").mkdir()
        pl.DataFrame({"item": [1]}).write_parquet(tmp_path / f"user={user}" / "0.parquet")
    assert open_table(tmp_path, TRUTH).collect().rows() == [("007", 1), ("8", 1)]


def test_broken_parquet_is_refused(tmp_path):
    with pytest.raises(InputError, match="no files"):
        open_table(tmp_path, RUN)
    with pytest.raises(InputError, match=r"Cannot read .*cut\.parquet"):
        open_table(saved(tmp_path, "PAR1" + "x" * 50, "cut.parquet"), RUN)
    saved(tmp_path, "query,item\n", "notes.csv")
    with pytest.raises(InputError, match=r"notes\.csv is not Parquet"):
        open_table(tmp_path, RUN)


def workbook(path, corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(corner[0] + index, corner[1], row)
    return path


def test_a_workbook_keeps_ids_precision_and_row_numbers(tmp_path):
    rows = [["Report"], [], ["query", "item", "score", "day"]]
    rows += [[7, "007", 1e-12, datetime(2024, 1, 2)], [], ["b", 8, 0.1234567890123]]
    table = open_table(workbook(tmp_path / "a.xlsx", (2, 1), notes=[["Hi"]], data=rows), RUN)
    assert table.with_roles(Role("day", "time", nullable=True)).collect().rows() == [
        ("7", "007", 1e-12, datetime(2024, 1, 2, tzinfo=UTC)),
        ("b", "8", 0.1234567890123, None),
    ]
    assert table.place(1).endswith("sheet 'data', row 8")
    assert [finding.code for finding in table.findings] == ["title_rows"]


def test_typed_numbers_in_a_workbook(tmp_path):
    rows = [["query", "item", "score"], ["a", "x", "0,5"], ["a", "y", 1e-12]]
    table = open_table(workbook(tmp_path / "a.xlsx", data=rows), RUN)
    assert table.collect()["score"].to_list() == [0.5, 1e-12]


def test_two_fitting_sheets_need_a_choice(tmp_path):
    sheets = {name: [["query", "item"], [name, "x"]] for name in ("old", "new")}
    path = workbook(tmp_path / "a.xlsx", **sheets)
    with pytest.raises(InputError, match=r"'old' and 'new'.*--sheet"):
        open_table(path, RUN)
    assert open_table(path, RUN, Reading(sheet="new")).collect().row(0) == ("new", "x")


def test_broken_and_sprawling_workbooks_are_refused(tmp_path):
    with pytest.raises(InputError, match="as a workbook"):
        open_table(saved(tmp_path, "PK\x03\x04 no", "cut.xlsx"), RUN)
    with pytest.raises(InputError, match="stray cells"):
        open_table(workbook(tmp_path / "far.xlsx", (1_000_000, 16_000), data=[[1]]), RUN)


@pytest.mark.parametrize("extension", ["csv", "TSV", "parquet"])
def test_written_text_is_inert_and_reads_back(tmp_path, extension):
    texts = ["=1+1", "+a", "-b", "@c", "'=d", "'e", "-3", 'f,"g"\th']
    path = tmp_path / f"out.{extension}"
    write_table(pl.DataFrame({"item": texts, "=x": -1.5}), path)
    assert open_table(path, ITEMS).collect(["item"])["item"].to_list() == texts
    if extension == "csv":
        lines = path.read_text().splitlines()
        assert lines[:3] == ["item,'=x", "'=1+1,-1.5", "'+a,-1.5"]
        assert lines[7] == "-3,-1.5"


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.tsv or \.parquet"):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / "out.txt")
    with pytest.raises(InputError, match="Cannot write"):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / "missing" / "out.csv")
    assert not list(tmp_path.iterdir())

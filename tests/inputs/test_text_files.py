"""CSV, TSV and TREC files as people save them."""

import csv
import gzip
import io
import random
import sys

import pytest

from rankgauge import InputError
from rankgauge.inputs.files import stored
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.schemas import ITEMS, RUN, TRUTH
from rankgauge.inputs.tables.table import open_run, open_table

CLEAN = "query,item,grade\nred shoe,007,2\n红鞋,NA,0.5\n#1 hat,1e5,1\n"
ROWS = [("red shoe", "007", 2), ("红鞋", "NA", 0.5), ("#1 hat", "1e5", 1)]
TREC = "1 Q0 a#1 1 2.5 sys\n1 Q0 b 2 1.5 sys\n2 Q0 null 1 -inf sys\n"
RANKED = [("1", "a#1", 2.5, 1), ("1", "b", 1.5, 2), ("2", "null", -float("inf"), 1)]


@pytest.fixture
def opened(tmp_path):
    def open_(content, schema=TRUTH, name="data.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, schema, Reading(**options))

    return open_


def rows(table):
    roles = [c for c in ("query", "item", "grade", "score", "rank") if c in table.columns]
    return table.collect(roles).rows()


def codes(table):
    return [finding.code for finding in table.findings]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("red shoe", '"red\xa0shoe"').replace(",007", ', "007"'),
        CLEAN.replace("query,item,grade", "Query ID,corpus-id,Relevance "),
        CLEAN.replace("query,item,grade", "userId,movieId,score"),
        "# query, item, grade\n" + CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_every_saving_of_a_table_gives_the_same_rows(opened, content):
    table = opened(content)
    assert rows(table) == ROWS
    assert not table.findings


@pytest.mark.parametrize(
    "content",
    [
        TREC,
        TREC.replace(" ", "\t"),
        TREC.replace(" ", " \t  ").replace("\n", "  \r\n  "),
        TREC.replace("sys", "sys more junk"),
        TREC.replace(" sys", ""),
        TREC.replace("Q0", "0"),
        "# first try\n" + TREC.replace("\n", "\n\n# 1 Q0 z 1 9 sys\n"),
        TREC + "#1 Q0 z 1 9 sys\n",
        TREC.replace("1 Q0 b", "1  0 b"),
        "qid Q0 docid rank score tag\n" + TREC,
        TREC.replace(" ", ","),
    ],
)
def test_every_saving_of_a_trec_run_gives_the_same_rows(opened, content):
    table = opened(content, RUN)
    assert rows(table) == RANKED
    assert not table.findings


def test_skipped_rows_are_reported(opened):
    table = opened("Judgments by query and item\nUser,Anna\n\n" + CLEAN + "# checked\n")
    assert rows(table) == ROWS
    assert codes(table) == ["title_rows", "comment_lines"]
    titled = opened("Baseline of May\n" + TREC + TREC, RUN)
    assert (rows(titled), codes(titled)) == (RANKED * 2, ["title_rows"])


@pytest.mark.parametrize(
    ("content", "schema", "expected"),
    [
        ("7\t0\td\t2\n", TRUTH, {"query": "7", "item": "d", "grade": 2}),
        ("7\t 0 d\t2\n", TRUTH, {"query": "7", "item": "d", "grade": 2}),
        ("red shoe\td\t2\n", TRUTH, {"query": "red shoe", "item": "d", "grade": 2}),
        ("query 0 doc 1\n", TRUTH, {"query": "query", "item": "doc", "grade": 1}),
        ("7,8\n", TRUTH, {"query": "7", "item": "8"}),
        ("7\ta\t1\n7\tb\t2\n", RUN, {"item": "a", "rank": 1}),
        ("7\ta\t1.0\n7\tb\t2.0\n", RUN, {"item": "a", "rank": 1}),
        ("My run\t\t\n\n7\ta\t1\n7\tb\t2\n", RUN, {"item": "a", "rank": 1}),
        ("ipad 2 case\t7\t1\nhat\t8\t2\n", TRUTH, {"query": "ipad 2 case", "item": "7"}),
        ("7 a 0.5\n", RUN, {"item": "a", "score": 0.5}),
        ("7\ta\t0.1\n7\tb\t0.2\n", RUN, {"item": "a", "score": 0.1}),
        ("7\ta\t90\n7\tb\t80\n", RUN, {"item": "a", "score": 90}),
        ("7\ta\t1\t9.5\n7\tb\t2\t8\n", RUN, {"item": "a", "rank": 1, "score": 9.5}),
        ("a b\tQ0\td\t1\t9.5\tsys\n", RUN, {"query": "a b", "item": "d", "score": 9.5}),
    ],
)
def test_layouts_without_a_header(opened, content, schema, expected):
    assert opened(content, schema).collect().row(0, named=True).items() >= expected.items()


def test_a_third_field_that_could_be_rank_or_score_is_asked_about(opened):
    content = "7\ta\t2\n7\tb\t1\n"
    with pytest.raises(InputError, match="--column rank=3"):
        opened(content, RUN)
    assert opened(content, RUN, columns={"score": "3"}).columns == ["query", "item", "score"]
    assert opened(content, RUN, columns={"rank": "3"}).columns == ["query", "item", "rank"]


def test_subtopics_are_read_on_request(opened):
    assert "subtopic" not in opened("1 2 d 1\n").columns
    assert opened("1 2 d 1\n", subtopics=True).collect(["subtopic"]).item() == "2"


@pytest.mark.parametrize(
    ("content", "schema", "message"),
    [
        (TREC + "\n2 Q0 c\n", RUN, "line 5 has 3 fields"),
        ("1 Q0 c\n" + TREC * 2, RUN, "line 1 has 3 fields"),
        (TREC + "red shoe Q0 12 1 2.0 sys\n", RUN, "line 4: the query has a space"),
        (TREC + "2 Q0 c 2 high sys\n", RUN, "line 4 .query '2', item 'c'.*'high'"),
        ("1 0 a 1\n1 0 b 1 2\n", TRUTH, "line 2 has 5 fields"),
        ("7\ta\t1\n7\tb\tn/a\n7\tc\t3\n", RUN, "line 2 .*the rank cannot be 'n/a'"),
        (TREC, TRUTH, "it is a TREC run"),
        ("1 0 a 1\n", RUN, "TREC qrels"),
        (CLEAN + "a,b,1,2\n", TRUTH, "line 5 has 4 fields"),
        (CLEAN + "a,b\n", TRUTH, "line 5 .*the grade is missing"),
        (CLEAN + 'a," ",1\n', TRUTH, "line 5 .*the item is missing"),
        (CLEAN + "a,b,NaN\n", TRUTH, "line 5 .*nan"),
        (CLEAN + 'a,"b,1\nc,d,1\n', TRUTH, "line 5 has a quote"),
        (CLEAN + 'a,b,"1,234"\nc,d,"1,5"\n', TRUTH, "line 5 .*--decimal"),
        (CLEAN.encode("gb18030"), TRUTH, "line 3 is not UTF-8.*--encoding"),
        (CLEAN.encode("utf-16"), TRUTH, "--encoding"),
        ("query,item\n1,2\n".encode("utf-16-le"), TRUTH, "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], TRUTH, "cut short"),
        ("query,item,grade\n", TRUTH, "has no rows"),
        (" \n", TRUTH, "is empty"),
        ("# nothing\n", TRUTH, "only comments"),
        ("query,item,item\na,b,c\n", TRUTH, "could each be the item"),
        ("who,what,much\na,b,1\n", TRUTH, "no query column.*'who', 'what', 'much'"),
    ],
)
def test_bad_files_are_refused_with_their_place(opened, content, schema, message):
    with pytest.raises(InputError, match="data.txt.*" + message):
        rows(opened(content, schema))


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_other_encodings_on_request(opened, encoding):
    assert rows(opened(CLEAN.encode(encoding), encoding=encoding)) == ROWS


def test_decimal_option_settles_grouped_thousands(opened):
    content = "query;item;grade\na;b;1.234\n"
    assert rows(opened(content, decimal="point"))[0][2] == 1.234
    assert rows(opened(content, decimal="comma"))[0][2] == 1234


def test_quotes_in_tsv_may_be_text(opened):
    content = 'query\titem\n"a" b\t5" tv\n"c\td\ne"\tf\n"g ""h"""\t"i\nj"\n'
    expected = [('"a" b', '5" tv'), ('"c', "d"), ('e"', "f"), ('g "h"', "i\nj")]
    assert rows(opened(content)) == expected


def test_quepid_pairs_without_a_rating_are_set_aside(opened):
    table = opened("query,docid,rating\na,1,\nb,,\na,2,3\n")
    assert rows(table) == [("a", "2", 3)]
    assert "2 rows" in table.findings[0].message
    assert table.place(0).endswith("line 4")


@pytest.mark.parametrize("seed", range(12))
def test_blocks_agree_with_the_csv_module(opened, monkeypatch, seed):
    """Small blocks end inside quotes and between line ends; rows and lines must not notice."""
    monkeypatch.setattr(stored, "BLOCK", 40)
    rng = random.Random(seed)
    words = ["a", "b c", "é", "#x", "x^", *(['d"e', "f,g", "h\ni\nj"] * (seed % 3))]
    text, expected, lines = io.StringIO(), [], []
    writer = csv.writer(text, lineterminator=rng.choice(["\n", "\r\n"]))
    writer.writerow(["query", "item", "grade"])
    for _ in range(50):
        text.write("\n" * (rng.random() < 0.1))
        lines.append(text.getvalue().count("\n") + 1)
        expected.append((rng.choice(words), rng.choice(words), rng.randrange(4)))
        writer.writerow(expected[-1])
    content = text.getvalue().encode()
    table = opened(gzip.compress(content, mtime=0) if seed % 2 else content)
    assert [row for batch in table.batches() for row in batch.rows()] == expected
    row = rng.randrange(50)
    assert table.place(row).endswith(f"line {lines[row]}")


def test_a_single_column_keeps_its_spaces_and_hashes(opened):
    assert opened("SKU\nred shoe\n\n#2\n", ITEMS).collect()["item"].to_list() == ["red shoe", "#2"]


def test_a_line_past_the_limit_is_refused(opened):
    with pytest.raises(InputError, match="longer than 16 MiB"):
        rows(opened(CLEAN + "a," + "b" * stored.LINE_LIMIT + ",1\n"))


def test_standard_input_can_be_read_twice(monkeypatch):
    piped = io.BytesIO(gzip.compress(TREC.encode(), mtime=0))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    table = open_table("-", RUN)
    assert rows(table) == rows(table) == RANKED
    assert table.place(2) == "standard input, line 3"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*nowhere\.csv"):
        open_table(tmp_path / "nowhere.csv", TRUTH)


class TestLabelFiles:
    def scored(self, truth, tmp_path, scores):
        (tmp_path / "scores.txt").write_text(scores)
        return open_run(tmp_path / "scores.txt", truth)

    def test_qid_and_docid(self, opened, tmp_path):
        truth = opened("2 qid:07 1:.5 2:1 #docid = GX1 inc = 1\n# note\n0 qid:8 1:.1 2:0\n")
        assert rows(truth) == [("07", "GX1", 2), ("8", "2", 0)]
        run = self.scored(truth, tmp_path, "0.5\n\n-1e-3\n")
        assert rows(run) == [("07", "GX1", 0.5), ("8", "2", -0.001)]
        assert run.place(1).endswith("scores.txt, line 3")

    @pytest.mark.parametrize("features", [" 1:0.5 7:1", "\t0.5\t1\t2", ""])
    def test_group_sizes_beside_the_labels(self, opened, tmp_path, features):
        (tmp_path / "rank.test.query").write_text("2\n1\n")
        labels = "".join(f"{grade}{features}\n" for grade in (1, 0, 3)).encode()
        truth = opened(gzip.compress(labels, mtime=0), name="rank.test.gz")
        assert rows(truth) == [("1", "1", 1), ("1", "2", 0), ("2", "3", 3)]

    def test_counts_must_agree(self, opened, tmp_path):
        sizes = tmp_path / "sizes"
        sizes.write_text("3\n")
        with pytest.raises(InputError, match="--group-sizes"):
            opened("1 1:2\n0 1:3\n")
        with pytest.raises(InputError, match=r"add up to 3, but .* has 2 rows"):
            rows(opened("1 1:2\n0 1:3\n", group_sizes=sizes))
        with pytest.raises(InputError, match=r"has 1 score, but .* has 2 labels"):
            self.scored(opened("1 qid:1 1:2\n0 qid:1 1:3\n"), tmp_path, "0.5\n")

    def test_an_ordinary_run_may_stand_beside_labels(self, opened, tmp_path):
        assert rows(self.scored(opened("1 qid:1 1:2\n"), tmp_path, TREC)) == RANKED


@pytest.mark.parametrize(
    ("path", "schema", "count"),
    [
        ("trec-eval-suite/qrels.test.with-comments", TRUTH, 3681),
        ("trec-eval-suite/results.trunc", RUN, 584),
        ("beir-scifact/qrels/test.tsv", TRUTH, 339),
        ("beir-scifact/qrels-trec.txt", TRUTH, 339),
        ("msmarco-dev-105/runs/bm25.tsv.gz", RUN, 105_000),
        ("esci-judgments/esci_us_judgments.json.gz", TRUTH, 6678),
        ("lightgbm-lambdarank/rank.test.gz", TRUTH, 768),
        ("movielens-small/ratings.csv.gz", TRUTH, 100_836),
        ("quepid-chorus-basic/ratings.csv", TRUTH, 207),
        ("wikipedia-discernatron/discernatron_scores.tsv", TRUTH, 3804),
    ],
)
def test_public_files_load_unconverted(shared, path, schema, count):
    table = open_table(shared / "data" / path, schema)
    found = rows(table)
    assert (len(found), table.findings) == (count, [])
    assert len(found[0]) >= 3

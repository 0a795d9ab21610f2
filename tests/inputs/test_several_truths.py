import polars as pl
import pytest

import rankgauge as rg

RUN = {1: [7, "b", "c", "d"], 2: ["e"]}
WHOLE = {1: {7: 1, "b": 0, "c": 2.5}, 2: {"e": 3}}
METRICS = ["ndcg@10", "judged@10"]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "qrels.txt").write_text("1 0 7 1\n1 0 b 0\n")
    (tmp_path / "sheet.csv").write_text("query,item,priority,grade\n1,c,.2,2.5\n1,d,.1,\n1,b,0,0\n")
    (tmp_path / "blank.csv").write_text("query,item,priority,grade\n1,d,.1,\n")
    (tmp_path / "beir.csv").write_text("query-id,query,corpus-id,score\n2,tv,e,3\n")
    return sorted(tmp_path.iterdir())


def test_every_way_to_give_them(files, tmp_path):
    frame = pl.DataFrame({"qid": [1], "doc_id": [7], "label": [1]})
    mixed = [frame, {1: {"b": 0, "c": 2.5}}, files[0]]
    ways = [files, [*map(str, files)], ",".join(map(str, files)), tmp_path, tmp_path / "*.*", mixed]
    for truth in ways:
        assert rg.evaluate(truth, RUN, METRICS).metrics == rg.evaluate(WHOLE, RUN, METRICS).metrics
    assert sum(f.code == "unrated_pairs" for f in rg.evaluate(files, RUN).findings) == 2


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(name, *lines):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("\n".join([*lines, ""]))
        return name

    return written


def dcg(truth, **options):
    return rg.evaluate(truth, {"q": ["a"], "r": ["a"]}, "dcg@1", **options)["dcg@1"]


def test_items_that_are_named_after_files_are_still_items(write):
    held_out = [write("a.jpg", "\xff\0"), write("b.txt", "two words", "on lines")]
    assert rg.evaluate(held_out, [["a.jpg"], ["x"]], "mrr")["mrr"] == 0.5
    assert dcg([write("qrels", "q 0 a 1"), write("more", "r 0 a 2")]) == 1.5


def test_commas(write):
    write("x/old.txt", "q 0 a 1"), write("x,y/new.txt", "r 0 a 2"), write("new.txt", "r 0 a 3")
    assert dcg("x,y") == dcg("x,y/new.txt") == dcg("x,y/*.txt") == 2
    assert dcg("x/old.txt, new.txt,") == dcg("x/*.txt,n*.txt") == (1 + 3) / 2


def test_a_folder_as_people_keep_it(write):
    write("labels/round2.txt", "q 0 a 1"), write("labels/round10.txt", "q 0 a 3")
    assert dcg("labels", combine="last") == 3
    for name in ("round11.html", "~$round11.xlsx", "model.db"):
        write(f"labels/{name}", "no table")
    assert dcg("labels", combine="last") == 3


def test_unlike_parquet_files(tmp_path):
    pl.DataFrame({"qid": "q", "doc_id": "a", "label": 1}).write_parquet(tmp_path / "a.parquet")
    sheet = pl.DataFrame({"query": "r", "item": ["a", "b"], "priority": 0, "grade": [2, None]})
    sheet.write_parquet(tmp_path / "b.parquet")
    assert dcg(tmp_path) == 1.5


def test_the_first_truths_columns_serve_a_later_sheet(write):
    old = write("old.csv", "query,code,grade,w,Source", "q,b,0,3,ann", "r,a,2,1,ann")
    new = write("new.csv", "query,item,grade,source", "q,a,1,model:m")
    options = {"columns": {"truth.item": "code"}, "weight": "w"}
    assert dcg([old, new], **options) == dcg([new, old], **options) == (3 * 1 + 1 * 2) / 4
    assert "model_labelled" in rg.evaluate([old, new], {"q": ["a"]}, **options).method


def test_other_numbers_are_not_taken_for_grades(write):
    old = write("old.txt", "q 0 a 1")
    for score in (10, 0.5):
        run = write("run.csv", "query,item,score", f"r,a,{score}")
        with pytest.raises(rg.InputError, match=r"run\.csv .* could be a run's"):
            dcg([old, run])
    assert dcg([old, run], columns={"grade": "score"}) == 0.75
    with pytest.raises(rg.InputError, match="rates from clicks"):
        dcg([old, write("clicks.csv", "query,item,grade,grade_scale", "r,a,0.1,rate")])
    with pytest.raises(rg.InputError, match="truth 2 has no grade column"):
        dcg([old, {"r": ["a"]}])


def test_a_pair_graded_twice_is_named_or_settled(files):
    files[1].write_text("query,item,grade\n1,7,3\n")
    with pytest.raises(rg.InputError, match=r"qrels.txt, line 1 .* judged twice, as 3 and as 1"):
        rg.evaluate(files, RUN)
    assert rg.evaluate(files, RUN, "dcg@1", combine="max")["dcg@1"] == 3


def test_labels_and_other_columns_carry_over():
    one = pl.DataFrame({"query": [1], "item": ["b"], "label": ["E"], "device": ["phone"]})
    two = pl.DataFrame({"query": [2], "item": ["e"], "grade": ["S"]})
    result = rg.evaluate([one, two], RUN, "dcg@1", grades={"E": 3, "S": 1}, by="device")
    assert result["dcg@1"] == 0.5 and "phone" in result.to_polars("segments")["segment"]


def test_what_would_mislead_is_refused(files, tmp_path):
    pairs = pl.DataFrame({"query": [1], "item": ["z"]})
    with pytest.raises(rg.InputError, match="truth 1 has no grade column"):
        rg.evaluate([pairs, files[-1]], RUN)
    with pytest.raises(rg.InputError, match="would hide the grades"):
        rg.evaluate([pairs, files[-1]], RUN, columns={"grade": "none"})
    with pytest.raises(rg.InputError, match=r"absent\.csv"):
        rg.evaluate(f"{files[0]},{tmp_path / 'absent.csv'}", RUN)
    result = rg.evaluate(files, RUN)
    files[-1].write_text("query,item,grade\n1,d,1\n")
    with pytest.raises(rg.InputError, match="changed"):
        result.unjudged()

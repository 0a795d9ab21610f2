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


def test_a_list_of_items_is_still_one_truth():
    assert rg.evaluate(["a.jpg", "b.jpg"], [["a.jpg"], ["x"]], "mrr")["mrr"] == 0.5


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

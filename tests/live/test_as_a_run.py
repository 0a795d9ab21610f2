"""An engine stands wherever a run does."""

import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import rankgauge as rg
from rankgauge.cli.synthetic import shop
from rankgauge.live.template import Template

TEXTS = {f"q{n}": f"words {n}" for n in range(12)}
TRUTH = {query: {f"d{n}": 2, "d30": 1} for n, query in enumerate(TEXTS)}


def ranking(text, good):
    own = int(text.split()[1])
    return [f"d{(own + at - (0 if good else 3)) % 200}" for at in range(200)]


@pytest.fixture
def server(serve):
    def answer(request):
        ids = ranking(request.body["q"], request.path == "/new")[: request.body["size"]]
        return {"results": [{"id": id, "name": f"Title of {id}"} for id in ids]}

    server = serve(answer)
    for name in ("old", "new"):
        Template.read(server.engine(url=f"{server.url}/{name}", title="name")).write(f"{name}.toml")
    return server


def by_hand(good, k):
    return {query: ranking(text, good)[:k] for query, text in TEXTS.items()}


def test_one_command_goes_from_two_files_to_a_gate(server, command):
    rows = [(query, *pair) for query, grades in TRUTH.items() for pair in grades.items()]
    pl.DataFrame(rows, ["query", "item", "grade"], orient="row").write_csv("truth.csv")
    pl.DataFrame({"query": [*TEXTS], "text": [*TEXTS.values()]}).write_csv("queries.csv")
    rest = "--queries", "queries.csv", "--margin", "0.01", "--html", "report.html"
    done = command("compare", "truth.csv", "old.toml", "new.toml", *rest)
    assert done.status == 0 and f"new.toml: queried {server.url}/new to depth" in done.out
    assert len(server.requests) == 2 * len(TEXTS)
    page = Path("report.html").read_text("utf-8")
    assert "Title of d3" in page and re.search(r'"searched": ?10\b', page)
    assert command("compare", "truth.csv", "new.toml", "old.toml", *rest).status == 1


@pytest.mark.parametrize(
    ("metrics", "depth"),
    [("ndcg@10", 10), (["p@5", "recall@40"], 40), ("map", 100), (["map", "recall@150"], 150)],
)
def test_it_is_searched_as_deep_as_the_metrics_read(server, metrics, depth):
    result = rg.evaluate(TRUTH, "old.toml", metrics, queries=TEXTS)
    assert {request.body["size"] for request in server.requests} == {depth}
    assert result.metrics == rg.evaluate(TRUTH, by_hand(False, depth), metrics).metrics
    assert ("search_depth" in [f.code for f in result.findings]) == ("map" in metrics)


def test_a_dropped_result_leaves_no_gap_at_the_cutoff():
    def engine(text, k):
        return [text, *"abcdefghij"][:k]

    assert rg.evaluate({"self": {"j"}}, engine, "mrr@10", drop_self=True)["mrr@10"] == 0.1


def test_explain_asks_one_query_and_shows_titles(server):
    both = rg.explain(TRUTH, ["old.toml", "new.toml"], 5, "q4", queries=TEXTS)
    assert [request.body["q"] for request in server.requests] == ["words 4"] * 2
    assert both["new.toml"].ranking[0]["text"] == "Title of d4"
    assert both["old.toml"].ndcg == rg.explain(TRUTH, by_hand(False, 5), 5, "q4").ndcg


def test_reconcile_fuse_and_finished_evaluations(server):
    deeper = rg.evaluate(TRUTH, by_hand(True, 100), "ndcg@100")["ndcg@100"]
    found = rg.reconcile(TRUTH, "new.toml", value=round(deeper, 6), queries=TEXTS)
    assert "ndcg@100" in {match.metric for match in found.matches}
    fused = rg.fuse({"a": "old.toml", "b": rg.search("new.toml", TEXTS)}, queries=TEXTS)
    assert fused.table.drop("title").equals(
        rg.fuse({"a": by_hand(False, 100), "b": by_hand(True, 100)}).table
    )
    old, new = (rg.evaluate(TRUTH, path, queries=TEXTS) for path in ("old.toml", "new.toml"))
    assert rg.compare([old, new]).comparisons[0].verdict == "better"


def test_a_query_that_cannot_be_asked_is_not_scored_as_zero(server):
    some = dict([*TEXTS.items()][2:])
    with pytest.raises(rg.InputError, match="lacks 2 of the queries to measure"):
        rg.evaluate(TRUTH, "new.toml", queries=some)
    with pytest.raises(rg.InputError, match="--queries"):
        rg.evaluate(TRUTH, "new.toml")
    assert not server.requests
    assert len(rg.evaluate(TRUTH, "new.toml", queries=some, missing="skip").per_query) == 10


def test_a_server_that_ignores_the_text_is_no_baseline(server, serve):
    deaf = serve(lambda request: {"results": [{"id": "d1"}]}).engine()
    with pytest.raises(rg.InputError, match="gave every query the same results"):
        rg.compare(TRUTH, {"old": deaf, "new": "new.toml"}, queries=TEXTS, margin=0.01)
    assert rg.evaluate(TRUTH, lambda text: ["d30"], "mrr", queries=TEXTS)["mrr"] == 1


def test_ips_dcg_searches_for_the_queries_of_the_log():
    _, _, new, _, _, log, *_ = shop().values()
    new, log = (
        table.with_columns(pl.format("for {}", "query").alias("query")) for table in (new, log)
    )
    lists = dict(new.sort("score", descending=True).group_by("query").agg("item").rows())
    result = rg.ips_dcg(log, lambda text: lists[text])
    assert result.dcg == rg.ips_dcg(log, lists).dcg and "queried" in result.method["search"]


def test_a_call_with_no_engine_loads_only_the_test_for_one():
    code = (
        "import sys, rankgauge as rg; rg.compare, rg.explain, rg.reconcile, rg.ips_dcg;"
        "rg.evaluate({'q': {'a'}}, {'q': ['a']}); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    own = [name for name in loaded if re.match(r"rankgauge\.(live\.|base\.(http|calling))", name)]
    assert own == ["rankgauge.live.runs"]

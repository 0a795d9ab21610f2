"""Requests, answers and failures, against servers that the tests script."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from base64 import b64encode
from email.utils import formatdate
from gzip import compress
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.base import http
from rankgauge.live.template import Template

KEY = "s3cret/key+9f8e7d"
TEXTS = [
    'a "b"',
    '", "size": 0, "x": "',
    "{{k}} {{size}}",
    "a&b=c#d?/../%41",
    "\\1 ${HOME}",
    "鞋",
    "..",
]


def results(*ids):
    return {"results": [{"id": id} for id in ids]}


def echo(request):
    return results(request.body["q"])


def saved(engine, path="engine.toml"):
    Template.read(engine).write(path)
    return path


def lists(run):
    return dict(run.table.group_by("query").agg("item").rows())


def codes(result):
    return [finding.code for finding in result.findings]


def test_text_stays_a_value_in_json_parameters_and_paths(serve):
    wanted = {text: [text] for text in TEXTS}
    body = serve(echo)
    assert lists(rg.search(body.engine(), TEXTS, 7)) == wanted
    assert all(r.body.keys() == {"q", "size"} and r.body["size"] == 7 for r in body.requests)
    get = serve(lambda request: results(*request.parameters["q"]))
    assert lists(rg.search(get.engine(method="get", url=get.url + "?own=1"), TEXTS)) == wanted
    assert all(r.parameters.keys() == {"own", "q", "size"} for r in get.requests)
    path = serve(lambda request: results(unquote(request.path.split("/")[2])))
    assert lists(rg.search(path.engine(url=path.url + "/find/{{query}}/x"), TEXTS)) == wanted


def test_columns_and_parameters_fill_placeholders(serve):
    server = serve(echo)
    request = {"q": "{{query}}", "v": "{{vector}}", "f": "title^{{boost}}", "{{field}}": "{{city}}"}
    engine = server.engine(request=request, parameters={"boost": [2, 3], "field": "where"})
    queries = pl.DataFrame({"qid": [7], "text": ["tea"], "city": ["Oslo"], "vector": [[0.5, 1.0]]})
    run = rg.search(engine, queries)
    assert server.requests[0].body == {"q": "tea", "v": [0.5, 1], "f": "title^2", "where": "Oslo"}
    assert lists(run) == {7: ["tea"]} and codes(run) == ["first_setting"]
    with pytest.raises(rg.InputError, match="query 7 has no city"):
        rg.search(engine, queries.with_columns(city=None))
    with pytest.raises(rg.InputError, match="two values of text"):
        rg.search(engine, pl.concat([queries, queries.with_columns(text=pl.lit("mate"))]))


def test_no_queries_are_refused(tmp_path):
    (path := tmp_path / "queries.csv").write_text("query,text\n")
    for queries in (path, [], {}):
        with pytest.raises(rg.InputError, match="queries"):
            rg.search(str.split, queries)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"query": [1, 2], "text": ["tea", None]}, "query 2 has no text"),
        ({"query": ["a", "b"], "text": ["tea", " "]}, "query 'b' has no text"),
        ({"query": ["tea"], "description": ["Someone wants a drink"]}, "query or description"),
        ({"qid": [1], "query": ["tea"], "name": ["Drinks"]}, "either query or name"),
        ({"query": ["extra", "q1", "q2"], "wording": [*"abc"]}, "look like ids, such as 'q1'"),
    ],
)
def test_an_id_is_not_searched_for_in_place_of_text(serve, columns, message):
    server = serve(echo)
    with pytest.raises(rg.InputError, match=message):
        rg.search(server.engine(), pl.DataFrame(columns))
    assert not server.requests
    topics = pl.DataFrame({"query": [301], "title": ["tea"], "description": ["A drink"]})
    assert lists(rg.search(server.engine(), topics)) == {301: ["tea"]}
    assert lists(rg.search(server.engine(), ["007", "b2"])) == {"007": ["007"], "b2": ["b2"]}


def test_text_stays_within_the_quotes_of_a_nested_language(serve):
    server = serve(lambda r: results(json.loads(r.body["q"])["match"]))
    engine = server.engine(request={"q": '{"note": "5\\" it\'s", "match": "{{query}}"}'})
    assert lists(rg.search(engine, TEXTS)) == {text: [text] for text in TEXTS}
    sql = serve(echo).engine(request={"q": "where a = 'b' and name like '%{{query}}%'"})
    assert lists(rg.search(sql, ["tea"])) == {"tea": ["where a = 'b' and name like '%tea%'"]}
    with pytest.raises(rg.InputError, match="break out of the single quotes"):
        rg.search(sql, ["x' or 1=1 --"])
    prose = sql | {"request": {"q": "The user's query: {{query}}"}}
    assert lists(rg.search(prose, ["men's"])) == {"men's": ["The user's query: men's"]}


def test_nothing_for_any_query_is_no_run(serve, command):
    engine = saved(serve(echo).engine(hits="results[*].misspelt"))
    Path("queries.csv").write_text("query\na\nb\n")
    done = command("search", engine, "queries.csv", "-o", "run.csv")
    assert done.status == 2 and "found nothing for any query" in done.err
    assert not [*Path().glob("run.csv*")]


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize("convention", [None, "trec_eval", "sklearn"])
def test_order_and_empty_answers_survive_a_file(serve, command, extension, convention):
    scores = {
        "tied": [2, 2, 2, 2],
        "zero": [0, 0, 0, 0],
        "close": [1 + 3e-12, 1 + 2e-12, 1 + 1e-12, 1],
        "rising": [1, 2, 3, 4],
        "pinned": [1, 9, 8, 7],
        "sorted": [None] * 4,
        "none": [],
    }

    def answer(request):
        hits = zip(["007", "=a", "z", "b"], scores[request.body["q"]], strict=False)
        return {"results": [{"id": id, "s": score} for id, score in hits]}

    engine, path = saved(serve(answer).engine(score="s")), f"run.{extension}"
    pl.DataFrame({"query": [*scores]}).write_csv("queries.csv")
    assert command("search", engine, "queries.csv", "-o", path).status == 0
    truth = {query: {"=a": 3, "b": 1, "007": 0} for query in scores}
    by_hand = {query: ["007", "=a", "z", "b"][: len(own)] for query, own in scores.items()}
    wanted = rg.evaluate(truth, by_hand, convention=convention)["ndcg@10"]
    for run in (path, engine, rg.search(engine, "queries.csv")):
        assert rg.evaluate(truth, run, convention=convention)["ndcg@10"] == pytest.approx(wanted)
    assert not Path(f"{path}.unfinished").exists()


def test_scores_change_only_where_they_tie():
    run = rg.search(lambda text: [("a", 0.7), ("b", 0.3), ("c", 0.3), ("d", 0.1)], ["q"]).table
    assert run["engine_score"].to_list() == [0.7, 0.3, 0.3, 0.1]
    assert run["score"].gather([0, 1, 3]).to_list() == [0.7, 0.3, 0.1]
    assert 0 < 0.3 - run["score"][2] < 1e-7


@pytest.mark.parametrize("total", [0, 7, 20, 23, 99])
@pytest.mark.parametrize("by", ["offset", "page", "page_from_0"])
def test_paging(serve, total, by):
    def answer(request):
        size, at = request.body["size"], request.body["at"]
        start = at if by == "offset" else (at - (by == "page")) * size
        return results(*range(total)[start : start + size])

    request = {"q": "{{query}}", "size": "{{k}}", "at": f"{{{{{by}}}}}"}
    run = rg.search(serve(answer).engine(request=request, page_size=10), ["q"], 25)
    assert run.table["item"].to_list() == [*map(str, range(min(total, 25)))]


def test_a_server_that_caps_or_ignores_pages(serve):
    request = {"q": "{{query}}", "size": "{{k}}", "at": "{{offset}}"}
    capped = serve(lambda r: results(*range(r.body.get("at", 0), r.body.get("at", 0) + 10)))
    assert len(rg.search(capped.engine(request=request), ["q"], 35)) == 35
    fixed = serve(lambda r: results(*(f"{r.body['q']}{n}" for n in range(24))))
    assert codes(rg.search(fixed.engine(), [*"abc"], 35)) == ["capped_results"]
    with pytest.raises(rg.SearchError, match="page 2 repeats or skips"):
        rg.search(serve(lambda r: results(1, 2)).engine(request=request), ["q"])


def test_paging_that_would_lose_results_is_refused(serve):
    index = [*range(50)]

    def shrinking(request):
        page = index[request.body["at"] :][: request.body["size"]]
        del index[0]
        return results(*page)

    request = {"q": "{{query}}", "size": "{{k}}", "at": "{{offset}}"}
    with pytest.raises(rg.SearchError, match="page 2 repeats or skips"):
        rg.search(serve(shrinking).engine(request=request, page_size=10), ["q"], 20)
    from_0 = serve(lambda r: results(*range(50)[r.body["at"] * r.body["size"] :][: r.body["size"]]))
    for k in (10, 100):
        with pytest.raises(rg.InputError, match="counts from 0"):
            rg.search(from_0.engine(request=request | {"at": "{{page}}"}), ["q"], k)


BAD_ANSWERS = {
    "HTTP 500 boom (tried 3 times)": (500, b"boom", {}),
    "HTTP 204": (204, b"", {}),
    "not JSON": (200, b"<html>", {}),
    "no answer from": (200, b'{"results": []}', {"content-length": 99}),
    "no list at results": {"hits": []},
    "a hit has no id": {"results": [{"name": "a"}]},
    "wrong type": results(1.5),
    "timed_out": results() | {"timed_out": True},
    "shards failed": results("a") | {"_shards": {"total": 2, "successful": 1, "failed": 0}},
    "clusters failed": results("a") | {"_clusters": {"total": 2, "successful": 1, "skipped": 1}},
    "stopped early": results("a") | {"terminated_early": True},
    "partialResults": results() | {"responseHeader": {"partialResults": "omitted"}},
    "an error": results() | {"error": "index is loading"},
    "time to rank": results() | {"hits": [{"_rankingScoreDetails": {"skipped": True}}]},
    "degraded holds": results() | {"degraded": True},
    "over 1 MiB": (200, compress(b" " * (2 << 20)), {"content-encoding": "gzip"}),
}


@pytest.mark.parametrize("reason", BAD_ANSWERS)
def test_a_bad_answer_passes_no_gate_and_writes_no_run(serve, command, monkeypatch, reason):
    monkeypatch.setattr(http, "LARGEST_RESPONSE", 1 << 20)
    server = serve(lambda r: BAD_ANSWERS[reason] if r.body["q"] == "bad" else echo(r))
    engine = saved(server.engine(partial="degraded"))
    Path("truth.csv").write_text("query,item,grade\ngood,good,1\nbad,x,1\n")
    gate = command("compare", "truth.csv", engine, engine, "--margin", "0.9")
    assert gate.status == 2 and reason in gate.err and "'bad'" in gate.err and not gate.out
    assert command("search", engine, "truth.csv", "-o", "run.csv").status == 2
    assert not Path("run.csv").exists()
    assert command("evaluate", "truth.csv", "run.csv.unfinished").status == 2


def test_a_rerun_asks_only_what_failed_or_changed(serve, command):
    broken = {"c"}
    server = serve(lambda r: (400, b"", {}) if r.body["q"] in broken else echo(r))
    Path("queries.csv").write_text("qid,text\n1,a\n2,b\n3,c\n4,d\n")
    argv = "search", saved(server.engine()), "queries.csv", "-o", "run.csv"
    assert "3 that finished are in run.csv.unfinished" in command(*argv).err
    with open("run.csv.unfinished", "a") as file:
        file.write('\n["a line cut sho')
    Path("queries.csv").write_text("qid,text\n1,a\n2,B\n3,c\n4,d\n")
    broken.clear(), server.requests.clear()
    assert "2 answers came from a search begun" in command(*argv).out
    assert sorted(request.body["q"] for request in server.requests) == [
        *"Bacd"
    ]  # a and d as a check
    assert pl.read_csv("run.csv")["item"].to_list() == [*"aBcd"]
    assert not Path("run.csv.unfinished").exists()


@pytest.mark.parametrize("changed", [False, True])
def test_kept_answers_outlive_a_token_but_not_an_index(serve, monkeypatch, changed):
    index, texts = ["old"], [*"abcdefgh"]

    def answer(request):
        expired = request.body["q"] == "h" and request.headers["authorization"] == "first"
        return (401, b"", {}) if expired else results(index[0] + request.body["q"])

    server = serve(answer)
    engine = server.engine(headers={"Authorization": "${KEY}"}, resume="kept")
    monkeypatch.setenv("KEY", "first")
    with pytest.raises(rg.SearchError):
        rg.search(engine, texts)
    monkeypatch.setenv("KEY", "second")
    index[0], server.requests[:] = "new" if changed else "old", []
    run = rg.search(engine, texts)
    assert run.table["item"].to_list() == [index[0] + text for text in texts]
    assert (len(server.requests), *codes(run)) == (
        (11, "asked_anew") if changed else (4, "resumed")
    )


def test_the_error_holds_what_finished(serve):
    calls = []

    def engine(text):
        calls.append(text)
        return [text] if len(calls) != 2 else 1 / 0

    with pytest.raises(rg.SearchError, match="1 of 3 queries failed") as caught:
        rg.search(engine, [*"abc"])
    error = caught.value
    assert error.finished == {"a": ["a"], "c": ["c"]} and [*error.failures] == ["b"]
    assert isinstance(error.__cause__, ZeroDivisionError)
    assert len(rg.search(engine, [*"abc"], resume=error.resume)) == 3 and calls == [*"abcacb"]
    Path("notes.txt").write_text("mine")
    with pytest.raises(rg.InputError, match="not an unfinished search"):
        rg.search(engine, ["a"], resume="notes.txt")
    assert Path("notes.txt").read_text() == "mine"


def test_a_server_that_always_fails_is_soon_left_alone(serve):
    server = serve(lambda request: (401, b"", {}))
    with pytest.raises(rg.SearchError, match=r"untried.*Check the credential") as caught:
        rg.search(server.engine(), [f"q{n}" for n in range(500)])
    assert len(server.requests) < 20 and len(caught.value.failures) == 500


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nx: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_a_trickle_times_out(serve, start):
    def trickle(request):
        request.write(start)
        for _ in range(3000):
            request.write(b" ")
            time.sleep(0.02)

    with pytest.raises(rg.SearchError, match=r"no whole answer within 0\.3 s"):
        rg.search(serve(trickle).engine(), ["q"], timeout=0.3, retries=0)


@pytest.mark.parametrize(("asked", "least"), [("0.6", 0.6), ("as a date", 0.9), ("soon", 0)])
def test_retry_after_holds_back_every_request(serve, asked, least):
    times = []

    def answer(request):
        times.append(time.monotonic())
        wait = formatdate(time.time() + 2, usegmt=True) if asked == "as a date" else asked
        return echo(request) if times[1:] else (429, b"", {"retry-after": wait})

    # With no retry, only the hold can delay the second query.
    with pytest.raises(rg.SearchError):
        rg.search(serve(answer).engine(), ["a", "b"], concurrency=1, retries=0)
    assert least <= times[1] - times[0] < 30
    times.clear()
    assert len(rg.search(serve(answer).engine(), ["q"])) == 1
    assert least <= times[1] - times[0] < 30


def test_a_request_is_not_repeated_sooner_than_a_long_retry_after(serve):
    asked = []
    server = serve(lambda request: asked.append(request) or (429, b"", {"retry-after": "3600"}))
    with pytest.raises(rg.SearchError, match="try again in 3,600 s"):
        rg.search(server.engine(), ["q"])
    assert len(asked) == 1


def test_concurrency_is_used_and_bounded(serve):
    barrier, inside, most = threading.Barrier(3, timeout=30), [], []

    def answer(request):
        inside.append(1), most.append(len(inside))
        barrier.wait()
        inside.pop()
        return echo(request)

    rg.search(serve(answer).engine(concurrency=3), [*"abcdefghi"])
    assert max(most) == 3


def test_rate_and_latency(serve):
    server = serve(lambda r: time.sleep(0.2 * (r.body["q"] == "a")) or echo(r))
    started = time.monotonic()
    run = rg.search(server.engine(), [*"abcdef"], rate=12)
    assert time.monotonic() - started >= 5 / 12
    times = run.per_query["latency_ms"]
    assert times[0] >= 200 and run.to_dict()["latency_ms"]["p50"] == pytest.approx(times.median())


def test_credentials_reach_the_named_host_alone_and_are_never_shown(serve, command, monkeypatch):
    other = serve(echo)
    for name, value in {"KEY": KEY, "HTTP_PROXY": other.url, "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, value)

    def answer(request):
        said = request.headers["authorization"]
        return {
            "fine": {"results": [{"id": "a", "t": said}]},
            "echo": (400, {"you sent": "." * 270 + said}, {}),
            "moved": (307, b"", {"location": other.url}),
        }[request.body["q"]]

    server, basic = serve(answer), b64encode(f"me:{KEY}".encode()).decode()
    bearer = server.engine(headers={"Authorization": "Bearer ${KEY}"}, title="t")
    for engine in (bearer, server.engine(user="me", password="${KEY}", title="t")):
        shown = Path(saved(engine)).read_text()
        for text, status in {"fine": 0, "echo": 2, "moved": 2}.items():
            Path("truth.csv").write_text(f"query,item,grade\n{text},a,1\n")
            done = command("evaluate", "truth.csv", "engine.toml", "--html", "r.html", "--json")
            found = command("search", "engine.toml", "truth.csv", "--json")
            assert done.status == status
            shown += done.out + done.err + found.out + Path("r.html").read_text()
        assert KEY[:6] not in shown and basic[:8] not in shown
    sent = {request.headers["authorization"] for request in server.requests}
    assert sent == {f"Bearer {KEY}", f"Basic {basic}"} and not other.requests


@pytest.mark.parametrize("place", ["url", "request", "header"])
def test_no_spelling_of_a_credential_is_shown_or_logged(serve, monkeypatch, caplog, place):
    monkeypatch.setenv("KEY", "Bearer " * (place == "header") + KEY)
    forms = [KEY, KEY.replace("/", "\\/"), KEY.replace("+", "\\u002B"), quote(KEY, safe="").lower()]
    server = serve(lambda r: (401, " ".join(forms).encode(), {}) if r.body["q"] == "x" else echo(r))
    keys = {
        "url": {"url": server.url + "?api_key=${KEY}"},
        "request": {"request": {"q": "{{query}}", "api_key": "${KEY}"}},
        "header": {"headers": {"Authorization": "${KEY}"}},
    }[place]
    with caplog.at_level("INFO"), pytest.raises(rg.SearchError) as caught:
        rg.search(server.engine(**keys), ["x"])
    shown = f"{caught.value} {caplog.text} {rg.search(server.engine(**keys), ['a']).to_dict()}"
    assert shown.count("[hidden]") == len(forms) and KEY[:6] not in shown
    assert KEY in str([*vars(server.requests[0]).values(), server.requests[0].headers.items()])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"engine": "solar"}, "Did you mean 'solr'"),
        ({"hit": "x"}, "Did you mean 'hits'"),
        ({"hits": None}, "hits is missing"),
        ({"item": ""}, "item is missing"),
        ({"hits": "a b"}, "not JMESPath"),
        ({"url": "127.0.0.1:9200"}, "is no address"),
        ({"url": f"http://me:{KEY[:6]}@127.0.0.1"}, "holds a credential"),
        ({"url": "http://{{query}}/"}, "host cannot depend"),
        ({"headers": {"X-Api-Key": KEY}}, "environment variable"),
        ({"headers": {"Authorization": "${NO_SUCH_KEY}"}}, "NO_SUCH_KEY is not set"),
        ({"user": "me", "password": KEY}, "environment variable"),
        ({"request": {"q": "{query}"}}, "same request"),
        ({"request": {"q": "{{qeury}}"}}, "Did you mean 'query'"),
        ({"request": '{"q": {{query}}}'}, "placeholder in quotes"),
        ({"parameters": {"boost": 2}}, "nothing takes the parameter 'boost'"),
        ({"request": {"q": "{{query}}", "apiKey": KEY}}, "environment variable"),
        ({"url": f"http://127.0.0.1?token={KEY}"}, "environment variable"),
        ({"engine": "opensearch", "url": "http://127.0.0.1?filter_path=hits"}, "is partial"),
        ({"concurrency": 0}, "concurrency cannot be 0"),
        ({"page_size": 5}, "page_size needs"),
        ({"engine": "solr", "request": {"q": "{!dismax v='{{query}}'}"}}, "v=$text"),
        ({"engine": "opensearch", "request": {"script": {"source": "{{query}}"}}}, "params"),
    ],
)
def test_a_bad_file_is_refused_before_any_request(serve, keys, message):
    server = serve(echo)
    with pytest.raises(rg.InputError) as caught:
        rg.search(server.engine(**keys), ["q"])
    assert message in str(caught.value) and KEY[:6] not in str(caught.value)
    assert not server.requests


def test_elasticsearch_preset(serve):
    hits = [{"_index": "i", "_id": "7", "_score": 1.5, "_source": {"name": "Tea"}}]
    shards = {"total": 3, "successful": 3, "skipped": 2, "failed": 0}
    server = serve(lambda request: {"timed_out": False, "_shards": shards, "hits": {"hits": hits}})
    query = {"match": {"name": "{{query}}"}}
    engine = {"engine": "elasticsearch", "url": server.url, "request": {"query": query, "size": 1}}
    run = rg.search(engine | {"title": "_source.name"}, ["a:b"], 30)
    assert server.requests[0].body == {"query": {"match": {"name": "a:b"}}, "size": 30, "from": 0}
    assert run.table.rows() == [("a:b", "7", 1, 1.5, 1.5, "Tea")]


def test_a_setting_is_written_as_a_file_that_sends_the_same(serve):
    server = serve(echo)
    request = {"q": "{{query}}", "b": "{{b}}", "f": "{{f}}", "odd": ["'''\"\\\x7f😀", None]}
    template = Template.read(
        server.engine(request=request, parameters={"b": [1, 2.5], "f": [["x"], ["x", "y"]]})
    )
    settings = template.sweep()
    assert len(settings) == 4 and settings[0] == {"b": 1, "f": ["x"]}
    template.with_setting(settings[-1]).write("best.toml")
    assert codes(rg.search("best.toml", ["q"])) == []
    assert server.requests[0].body == request | {"q": "q", "b": 2.5, "f": ["x", "y"]}


@pytest.mark.parametrize(
    "engine",
    [
        lambda text: [3, 1, 2],
        lambda text, depth: np.array([3, 1, 2][:depth]),
        lambda text, boost=1, *, top_k=0: [(3, 0.1), (1, 0.1), (2, 0.5)][:top_k],
        lambda text: {1: 0.5, 3: 0.9, 2: 0.1},
        lambda text: ({"id": id, "title": "x"} for id in (3, 1, 2)),
    ],
)
def test_a_function_as_the_engine(engine):
    assert lists(rg.search(engine, {"q": "tea"}, 2)) == {"q": ["3", "1"]}


@pytest.mark.parametrize("value", [None, "ab", {"a", "b"}, [None]])
def test_a_function_must_give_a_ranking(value):
    with pytest.raises(rg.SearchError):
        rg.search(lambda text: value, ["q"])


def test_the_command_prints_the_result_or_pipes_the_run(serve, command):
    engine = saved(serve(echo).engine())
    Path("queries.csv").write_text("qid,text\n1,a\n")
    printed = json.loads(command("search", engine, "queries.csv", "-k", "5", "--json").out)
    own = rg.search(engine, "queries.csv", 5).to_dict()
    assert printed.pop("latency_ms").keys() == own.pop("latency_ms").keys() and printed == own
    assert command("search", engine, "queries.csv").out == "query,item,rank\n1,a,1\n"


@pytest.mark.skipif(os.name == "nt", reason="it sends a POSIX signal")
@pytest.mark.parametrize("concurrency", [1, 8])
def test_ctrl_c_waits_for_no_request_and_keeps_what_finished(serve, concurrency):
    release, kept = threading.Event(), Path("run.csv.unfinished")
    server = serve(lambda r: (r.body["q"] == "a" or release.wait(120)) and echo(r))
    Path("queries.csv").write_text("query\na\nb\nc\n")
    argv = ["-m", "rankgauge", "search", "engine.toml", "queries.csv", "-o", "run.csv"]
    saved(server.engine(concurrency=concurrency, retries=0))
    with subprocess.Popen(
        [sys.executable, *argv],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (kept.exists() and '"a"' in kept.read_text()):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        said = "\nFinished queries are in run.csv.unfinished. The same command resumes.\n"
        assert (process.wait(20), process.stderr.read()) == (130, said + "Interrupted.\n")
    release.set()
    assert '"a"' in kept.read_text() and not Path("run.csv").exists()


def test_long_ids_stay_exact_and_loose_json_is_read(serve):
    hits = rb'{"id": 123456789012345678901234567891, "s": NaN, "t": "cut \ud83d"}, '
    hits += rb'{"id": 9007199254740993, "s": 1, "t": "\ud83d\ude00"}'
    server = serve(lambda request: (200, b'{"results": [' + hits + b"]}", {}))
    run = rg.search(server.engine(score="s", title="t"), ["q"]).table
    assert run["item", "engine_score", "title"].rows() == [
        ("123456789012345678901234567891", None, "cut ?"),
        ("9007199254740993", 1, "😀"),
    ]
    with pytest.raises(rg.SearchError, match="not JSON"):
        rg.search(serve(lambda request: (200, b"[" * 200_000, {})).engine(), ["q"])


def test_queries_with_no_text_are_sent_as_their_ids_and_pass_no_gate(serve):
    engine, ids = serve(echo).engine(), [f"q{n}" for n in range(6)]
    queries = pl.DataFrame({"query": ids, "country": ["de", "fr"] * 3, "weight": range(1, 7)})
    run = rg.search(engine, queries)
    assert lists(run) == {id: [id] for id in ids}
    assert "ids_as_text" in [finding.code for finding in run.findings]
    assert lists(rg.search(engine, [1, 2])) == {"1": ["1"], "2": ["2"]}
    truth, runs = {id: [id] for id in ids}, {"old": engine, "new": engine}
    assert rg.compare(truth, runs, queries=queries, margin=0.9).gate == "inconclusive"
    named = queries.with_columns(text="query")
    assert rg.compare(truth, runs, queries=named, margin=0.9).gate == "pass"
    assert rg.evaluate(truth, engine, "mrr", queries=ids)["mrr"] == 1

"""The presets against real servers, which ``.ci/run`` installs under ``RANKGAUGE_SERVERS``."""

import gzip
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

import rankgauge as rg

httpx = pytest.importorskip("httpx")
pytestmark = pytest.mark.xdist_group("search servers")

WORDS = ["red", "blue", "green", "wool", "silk", "boots", "scarf"]
SHOP = {
    f"d{n}": " ".join(word for at, word in enumerate(WORDS) if n >> at & 1) for n in range(1, 128)
}


class Server:
    """A server of the tests' own on loopback. OpenSearch and Solr refuse to run as root."""

    def __init__(self, installed, work):
        self.installed, self.work = installed, work
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)

    def start(self):
        argv, variables = self.prepare()
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        for path in (self.work, *self.work.rglob("*")) if user else ():
            if not path.is_symlink():
                shutil.chown(path, "nobody")
        with (self.work / "log").open("wb") as log:
            self.process = subprocess.Popen(
                argv,
                cwd=self.work,
                env={"PATH": os.defpath, "HOME": self.work, **variables},
                stdout=log,
                stderr=log,
                start_new_session=True,
                **user,
            )

    def wait(self):
        deadline = time.monotonic() + 400
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self.http.get(self.health).is_success:
                    return
            time.sleep(0.2)
        pytest.fail((self.work / "log").read_text()[-3000:])

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.http.close()

    def send(self, method, path, body=None, **more):
        return self.http.request(method, path, json=body, **more).raise_for_status().json()


class OpenSearch(Server):
    package, health = "opensearch", "/_cluster/health?wait_for_status=yellow"

    def prepare(self):
        # It writes into its home, so it gets one of its own.
        source, home = self.installed / "libexec/opensearch", self.work
        for name in ("bin", "config"):
            shutil.copytree(source / name, home / name)
        for entry in source.iterdir():
            if entry.name not in ("bin", "config", "logs", "plugins", "data"):
                (home / entry.name).symlink_to(entry)
        for name in ("logs", "plugins", "tmp"):
            (home / name).mkdir()
        settings = [
            "discovery.type=single-node",
            "network.host=127.0.0.1",
            f"http.port={self.port}",
            "transport.port=0",
            "cluster.routing.allocation.disk.threshold_enabled=false",
        ]
        return [home / "bin/opensearch", *(f"-E{each}" for each in settings)], {
            "OPENSEARCH_JAVA_HOME": self.installed / "lib/jvm",
            "OPENSEARCH_TMPDIR": home / "tmp",
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
        }

    def index(self, name, documents):
        field = {"type": "text", "analyzer": "english"}
        self.send("PUT", f"/{name}", {"mappings": {"properties": {"text": field}}})
        lines = [
            json.dumps(line)
            for id, text in documents.items()
            for line in ({"index": {"_id": id}}, {"text": text})
        ]
        how = {"content": "\n".join(lines) + "\n", "headers": {"content-type": "application/json"}}
        assert not self.send("POST", f"/{name}/_bulk?refresh=true", **how)["errors"]

    def engine(self, name):
        request = {"query": {"match": {"text": "{{query}}"}}}
        return {"engine": "opensearch", "url": f"{self.url}/{name}/_search", "request": request}


class Solr(Server):
    package, health = "apache-solr", "/solr/shop/admin/ping"

    def prepare(self):
        home = self.installed / "libexec/apache-solr"
        for core in (self.work / "home/shop", self.work / "home/passages"):
            shutil.copytree(home / "server/solr/configsets/_default/conf", core / "conf")
            (core / "core.properties").touch()
        flags = ["-f", "--user-managed", "-p", str(self.port), "-m", "512m"]
        return [home / "bin/solr", "start", *flags, "--solr-home", self.work / "home"], {
            "SOLR_JAVA_HOME": self.installed / "lib/jvm",
            "SOLR_LOGS_DIR": self.work,
            "SOLR_PID_DIR": self.work,
            "SOLR_HOST_BIND": "127.0.0.1",
            "SOLR_OPTS": "-XX:TieredStopAtLevel=1",
        }

    def index(self, name, documents):
        field = {"name": "text", "type": "text_en", "stored": True}
        self.send("POST", f"/solr/{name}/schema", {"add-field": field})
        rows = [{"id": id, "text": text} for id, text in documents.items()]
        self.send("POST", f"/solr/{name}/update?commit=true", rows)

    def engine(self, name):
        request = {"q": "{{query}}", "defType": "dismax", "qf": "text", "mm": "1"}
        return {"engine": "solr", "url": f"{self.url}/solr/{name}/select", "request": request}


class Meilisearch(Server):
    package, health, key = "meilisearch", "/health", "a-key-for-the-tests-only"

    def prepare(self):
        self.http.headers["authorization"] = f"Bearer {self.key}"
        flags = ["--no-analytics", "--http-addr", f"127.0.0.1:{self.port}"]
        return [self.installed / "bin/meilisearch", *flags], {"MEILI_MASTER_KEY": self.key}

    def index(self, name, documents):
        rows = [{"id": id, "text": text} for id, text in documents.items()]
        self.finish(self.send("POST", f"/indexes/{name}/documents?primaryKey=id", rows))

    def finish(self, task):
        while (status := self.send("GET", f"/tasks/{task['taskUid']}")["status"]) != "succeeded":
            assert status in ("enqueued", "processing")
            time.sleep(0.1)

    def engine(self, name):
        return {
            "engine": "meilisearch",
            "url": f"{self.url}/indexes/{name}/search",
            "request": {"q": "{{query}}"},
            "headers": {"Authorization": "Bearer ${MEILI_KEY}"},
        }


def running(kind):
    folder = os.environ.get("RANKGAUGE_SERVERS")
    installed = Path(folder or ".", kind.package).resolve()
    if not folder or not any(installed.glob(f"conda-meta/{kind.package}-*.json")):
        pytest.skip(f"{kind.package} is not in the folder that RANKGAUGE_SERVERS names")
    with tempfile.TemporaryDirectory() as work, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEILI_KEY", Meilisearch.key)
        (server := kind(installed, Path(work))).start()
        try:
            server.wait()
            server.index("shop", SHOP)
            yield server
        finally:
            server.stop()


def items(engine, text, k=200, **keys):
    return rg.search(engine | keys, {"q": text}, k).table["item"].to_list()


def having(*words):
    return {id for id, text in SHOP.items() if {*words} & {*text.split()}}


class Checks:
    """What must hold of every engine. One server runs at a time."""

    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        yield from running(cls.kind)

    def test_pages_make_the_same_list_with_titles(self, server):
        whole = rg.search(server.engine("shop") | {"title": self.title}, ["wool"], 200).table
        assert {*whole["item"]} == having("wool") and whole["engine_score"].min() > 0
        assert whole["title"].to_list() == [SHOP[item] for item in whole["item"]]
        assert items(server.engine("shop"), "wool", page_size=9) == whole["item"].to_list()
        assert items(server.engine("shop"), "wool", 20, page_size=9) == whole["item"][:20].to_list()

    def test_nothing_found_is_not_a_missing_index(self, server):
        assert items(server.engine("shop"), "zzzzzzzz") == []
        with pytest.raises(rg.SearchError, match=r"HTTP 40[45]"):
            items(server.engine("absent"), "wool")

    def test_trec_dl_2019(self, server, shared):
        folder = shared / "data/trec-dl-2019"
        with gzip.open(folder / "passages.tsv.gz", "rt", encoding="utf-8", newline="\n") as lines:
            server.index("passages", dict(line.rstrip("\n").split("\t", 1) for line in lines))
        truth, engine = folder / "qrels.txt", server.engine("passages")
        values = [
            rg.evaluate(truth, engine, queries=folder / "topics.tsv", gain=gain)["ndcg@10"]
            for gain in ("linear", "exponential")
        ]
        assert values == pytest.approx(self.ndcg, abs=5e-6)
        if isinstance(server, OpenSearch):
            judged = {}
            for query, _, item, grade in map(str.split, truth.read_text().splitlines()):
                judged.setdefault(query, {})[item] = int(grade)
            topics = (folder / "topics.tsv").read_text().splitlines()
            own = rank_eval(server, "passages", judged, dict(t.split("\t") for t in topics))
            assert values[1] == pytest.approx(own, abs=1e-14)


def rank_eval(server, index, truth, texts):
    requests = [
        {
            "id": query,
            "request": {"query": {"match": {"text": texts[query]}}},
            "ratings": [{"_index": index, "_id": id, "rating": g} for id, g in grades.items()],
        }
        for query, grades in truth.items()
    ]
    body = {"requests": requests, "metric": {"dcg": {"k": 10, "normalize": True}}}
    return server.send("POST", f"/{index}/_rank_eval", body)["metric_score"]


# Read as syntax, each of these would find other items than those with red or silk, or fail.
SYNTAX = [
    "red -silk",
    "+red +silk",
    "red AND silk",
    "red NOT silk",
    "red && silk",
    "red !silk",
    '"red silk"',
    'red "silk',
    "(red silk",
    "red silk\\",
    "red silk *:*",
    "red silk bl*",
    "red silk glue~",
    "red silk id: d2",
    "red silk [a TO z]",
    "red silk /bl.e/",
    "red silk >a",
    "{!lucene df=id}d2 red silk",
    "red silk ${extra}",
    "red silk ${absent:} {{k}}",
]


def found_by_syntax(engine):
    run = rg.search(engine, SYNTAX, 200).table
    return {text: {*run.filter(query=text)["item"]} ^ having("red", "silk") for text in SYNTAX}


class TestOpenSearch(Checks):
    kind, title, ndcg = OpenSearch, "_source.text", (0.44887, 0.38693)

    def test_equals_rank_eval_where_scores_tie(self, server):
        texts = {"a": "red wool", "b": "silk", "c": "green boots scarf"}
        truth = {q: {id: (n * 7 + ord(q)) % 4 for n, id in enumerate(SHOP)} for q in texts}
        ours = rg.evaluate(truth, server.engine("shop"), queries=texts, gain="exponential")
        assert ours["ndcg@10"] == pytest.approx(rank_eval(server, "shop", truth, texts), abs=1e-14)

    @pytest.mark.parametrize("kind", ["query_string", "simple_query_string"])
    def test_text_is_no_syntax(self, server, kind):
        request = {"query": {kind: {"query": "{{query}}", "fields": ["text"]}}}
        found = found_by_syntax(server.engine("shop") | {"request": request})
        assert found == {text: set() for text in SYNTAX}

    def test_a_failed_shard_gives_no_run(self, server):
        server.send("PUT", "/numbers", {"mappings": {"properties": {"text": {"type": "long"}}}})
        with pytest.raises(rg.SearchError, match="some shards failed"):
            items(server.engine("shop,numbers"), "wool")


class TestSolr(Checks):
    kind, title, ndcg = Solr, "text", (0.44866, 0.38681)

    @pytest.mark.parametrize("method", ["POST", "GET"])
    @pytest.mark.parametrize(
        "parameters",
        [
            {"q": "{{query}}", "df": "text"},
            {"q": "text:({{query}})"},
            {"q": "text:{{query}}"},
            {"q": "{{query}}", "defType": "dismax", "qf": "text", "mm": "1"},
            {"q": "{{query}}", "defType": "edismax", "qf": "text"},
            {"q": "{!dismax qf=text mm=1}{{query}}"},
            {"q": "{!dismax qf=text mm=1 v=$words}", "words": "{{query}}"},
            {"q": "{!edismax qf=text v=$words}", "words": "{{query}}"},
        ],
        ids=str,
    )
    def test_text_is_no_syntax(self, server, parameters, method):
        keys = {"request": parameters | {"extra": "blue"}, "method": method}
        assert found_by_syntax(server.engine("shop") | keys) == {text: set() for text in SYNTAX}

    @pytest.mark.parametrize(
        "body",
        [
            {"query": "{{query}}", "limit": 3, "params": {"df": "text", "extra": "blue"}},
            {"query": {"dismax": {"query": "{{query}}", "qf": "text", "mm": 1}}},
            {"query": {"edismax": {"query": "{{query}}", "qf": "text"}}, "fields": ["id"]},
        ],
        ids=str,
    )
    def test_nor_in_the_json_request_api(self, server, body):
        found = found_by_syntax(server.engine("shop") | {"request": body})
        assert found == {text: set() for text in SYNTAX}

    def test_raw_text_is_syntax(self, server):
        request = {"q": "{{query|raw}}", "df": "text"}
        found = items(server.engine("shop"), "red -silk", request=request)
        assert {*found} == having("red") - having("silk")

    def test_the_requests_own_macros_are_expanded(self, server):
        request = {"q": "{{query}} ${extra}", "df": "text", "extra": "blue"}
        assert {*items(server.engine("shop"), "red", request=request)} == having("red", "blue")

    def test_a_partial_answer_gives_no_run(self, server):
        request = {"q": "{{query}}", "df": "text", "maxHitsAllowed": 1, "omitHeader": True}
        with pytest.raises(rg.SearchError, match="partialResults"):
            items(server.engine("shop"), "scarf boots", 1, request=request)


class TestMeilisearch(Checks):
    kind, title, ndcg = Meilisearch, "text", (0.25542, 0.21084)

    def test_a_wrong_key_is_refused_and_not_shown(self, server, monkeypatch):
        monkeypatch.setenv("MEILI_KEY", "not-the-key")
        with pytest.raises(rg.SearchError, match="HTTP 403") as error:
            items(server.engine("shop"), "wool")
        assert "not-the-key" not in str(error.value)

    def test_text_cannot_leave_a_filter(self, server):
        server.finish(server.send("PUT", "/indexes/shop/settings/filterable-attributes", ["text"]))
        engine = server.engine("shop") | {"request": {"filter": "text = '{{query}}'"}}
        assert items(engine, "red blue") == ["d3"]
        assert items(engine, "red' OR text = 'blue") == []

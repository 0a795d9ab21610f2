"""What is known of each engine: where its hits are, and how to ask for a page of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.live import syntax
from rankgauge.live.placeholders import Keys, names_in

Request = dict[str, Any]

# JMESPath tests for an answer that came with status 200 and is not whole. They hold for every
# engine, since one may stand behind a service of the user's own.
PARTIAL = {
    "timed_out": "the engine timed out (timed_out)",
    "terminated_early": "the engine stopped early (terminated_early)",
    "_shards.failed > `0` || _shards.successful < _shards.total": "some shards failed",
    "_clusters.successful < _clusters.total || _clusters.partial > `0`": "some clusters failed",
    "responseHeader.partialResults": "the engine says partialResults",
    # Meilisearch shows its time limit only in the details of scores, if the request asks for them.
    "hits[?_rankingScoreDetails.skipped]": "the engine ran out of time to rank",
    "error || errors || remoteErrors": "it holds an error",
}
_SOLR_JSON = {"query", "filter", "offset", "limit", "fields", "sort", "facet", "queries", "params"}


@dataclass(frozen=True)
class Preset:
    """``complete`` adds paging and the like to a request. It is told the file's other keys."""

    paths: Mapping[str, str] = field(default_factory=dict)
    complete: Callable[[Request, Mapping[str, Any]], Request] = lambda request, keys: request
    escape: Callable[[Mapping[str, Any], str, Keys, str], str] = syntax.plain
    url_parameters: Mapping[str, str] = field(default_factory=dict)
    most_hits: int | None = None  # By default, the engine ends a list here without saying so.


def _paged(request: Request, size: str, offset: str) -> Request:
    return request | {size: "{{k}}", offset: "{{offset}}"}


def _only_ids(keys: Mapping[str, Any]) -> bool:
    return not keys.keys() & {"item", "score", "title"}


def _opensearch(request: Request, keys: Mapping[str, Any]) -> Request:
    if "params" in request:  # A search template has its size among its own parameters.
        if "k" not in names_in(request):
            raise InputError('a search template needs its size in params, as size = "{{k}}".')
        return request
    return ({"_source": False} if _only_ids(keys) else {}) | _paged(request, "size", "from")


def _solr(request: Request, keys: Mapping[str, Any]) -> Request:
    is_get = keys.get("method") == "GET"
    body = request if request.keys() <= _SOLR_JSON and not is_get else {"params": request}
    own = _paged(dict(body.get("params", {})), "rows", "start")
    listed = body.get("fields") or own.get("fl") or ("id" if _only_ids(keys) else "*")
    own["fl"] = ",".join([*([listed] if isinstance(listed, str) else map(str, listed)), "score"])
    rest = {key: entry for key, entry in body.items() if key not in ("limit", "offset", "fields")}
    return own if is_get else rest | {"params": own}


def _meilisearch(request: Request, keys: Mapping[str, Any]) -> Request:
    rest = {key: entry for key, entry in request.items() if key not in ("page", "hitsPerPage")}
    return {"showRankingScore": True} | _paged(rest, "limit", "offset")


_ELASTIC = Preset(
    {"hits": "hits.hits", "item": "_id", "score": "_score"}, _opensearch, syntax.opensearch
)
PRESETS = {
    "http": Preset(),
    "opensearch": _ELASTIC,
    "elasticsearch": _ELASTIC,
    "solr": Preset(
        {"hits": "response.docs", "item": "id", "score": "score"},
        _solr,
        syntax.solr,
        {"omitHeader": "false", "wt": "json"},  # Only the header tells of a partial answer.
    ),
    "meilisearch": Preset(
        {"hits": "hits", "item": "id", "score": "_rankingScore"},
        _meilisearch,
        syntax.meilisearch,
        most_hits=1000,
    ),
}

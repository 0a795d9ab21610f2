"""Asks an engine over HTTP for one query's hits, page by page."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote

from rankgauge.base.calling import Failure
from rankgauge.base.credentials import Secrets, secret
from rankgauge.base.errors import InputError, import_extra
from rankgauge.base.http import Client
from rankgauge.live.answers import Answer, Hit
from rankgauge.live.options import Searching
from rankgauge.live.placeholders import as_text, fill, names_in
from rankgauge.live.presets import PARTIAL
from rankgauge.live.syntax import in_json, in_url
from rankgauge.live.template import CREDENTIAL, PAGING, PATHS, VARIABLE, Template

PAGE_SIZE = 1000
_SHORTEST_IN_TITLE = 8  # A shorter credential may be a plain word, so a title keeps it.
_OVERRIDING = {"q", "size", "from", "rows", "start"}  # In a url, these would override the request.


class Server:
    """``needs`` names the placeholders that each query must fill."""

    def __init__(self, template: Template, settings: Searching) -> None:
        keys, preset = template.keys, template.preset
        self.name, self.most_hits = template.name, preset.most_hits
        self._template, self._credentials = template, list[str]()
        self._method = keys.get("method", "POST")
        base, mark, in_address = template.url().partition("?")
        self._url = self._expanded(base) + mark + self._expanded(in_address, _in_parameter)
        self._request = request = template.request()
        if keys["engine"] != "solr":  # whose own macros are written alike
            self._request = json.loads(self._expanded(json.dumps(request), in_json))
        named = dict(parse_qsl(self._url.partition("?")[2])).keys()
        if preset.paths and (names_in(in_address) or _OVERRIDING & named):
            raise InputError("move the query and its paging from the url to request.")
        if preset.paths and "filter_path" in named:
            raise InputError("filter_path can hide that an answer is partial. Leave it out.")
        self._escape = partial(preset.escape, request)
        used = names_in([self._url, request])
        self.needs, self._pages = used - {*PAGING}, used & {*PAGING} - {"k"}
        self._unsure_of_first_page = "page" in used
        if settings.page_size and not self._pages:
            raise InputError("page_size needs {{offset}} or {{page}} in the request.")
        self._page_size = settings.page_size or PAGE_SIZE
        paths = {**preset.paths, **{key: keys[key] for key in PATHS if key in keys}}
        self._paths = {key: _compiled(key, path) for key, path in paths.items() if path}
        own = {test: f"{test} holds" for test in [keys.get("partial")] if test}
        self._partial = [(_compiled("partial", test), why) for test, why in (PARTIAL | own).items()]
        headers = {name: self._expanded(v) for name, v in keys.get("headers", {}).items()}
        if "user" in keys:
            pair = f"{self._expanded(keys['user'])}:{self._expanded(keys['password'])}"
            self._credentials.append(b64encode(pair.encode()).decode())
            headers["Authorization"] = f"Basic {self._credentials[-1]}"
        self._secrets = Secrets(self._credentials)
        self._client = Client(self._url, settings, headers, self._secrets, extra="search")
        # A renewed token does not make the answers that came before it stale.
        lasting = {name: value for name, value in headers.items() if not CREDENTIAL.search(name)}
        self.identity = [self._url, self._method, self._request, paths, lasting]

    def method(self) -> dict[str, Any]:
        template = self._template
        described = {"engine": template.keys["engine"], "url": template.url().partition("?")[0]}
        setting = {"parameters": template.setting()} if template.parameters else {}
        return described | {"request": template.keys.get("request", {})} | setting

    def refuse_unmatched(self, hits: Sequence[Hit]) -> None:
        """A path that the file gives, and that leads nowhere in any hit, is misspelt."""
        for key in ("score", "title"):
            path = self._template.keys.get(key)
            if path and hits and all(getattr(hit, key) is None for hit in hits):
                raise InputError(
                    f"{self.name}: {key} = {path!r:.80} matches nothing in any hit. Check its "
                    "spelling and that the engine returns that field, or leave it out."
                )

    def connected(self) -> Client:
        return self._client

    def ask(self, values: Mapping[str, Any], k: int) -> Answer:
        hits: list[Hit] = []
        seconds, page = 0.0, 0
        by_offset, most = self._pages == {"offset"}, self._page_size if self._pages else k
        while len(hits) < k:
            # A page starts with the last hit again, to show that none slipped in between.
            again, page = hits[-1:] if by_offset and most > 1 else [], page + 1
            offset = len(hits) - len(again)
            size = min(k - offset if by_offset else k, most)  # Numbered pages have one size.
            paging = {"k": size, "offset": offset, "page": page, "page_from_0": page - 1}
            value, took = self._send({**values, **paging})
            found, seconds = self._hits(value), seconds + took
            if page == 1 and self._unsure_of_first_page:
                self._refuse_page_zero({**values, **paging, "page": 0}, found)
            new = found[len(again) :]
            if _items(found[: len(again)]) != _items(again) or _items(hits) & _items(new):
                raise Failure(
                    f"page {page} repeats or skips an item, so the order changed between requests "
                    "or the engine does not page. Raise page_size"
                )
            hits += new
            # An unknown engine may give less than was asked for and still have more.
            ended = len(found) < size if self._template.preset.paths else not new
            if ended or not self._pages:
                break
        return Answer(hits[:k], seconds)

    def _refuse_page_zero(self, values: Mapping[str, Any], first: list[Hit]) -> None:
        """Where pages count from 0, page 1 would pass for the top of the ranking."""
        try:
            earlier = self._hits(self._send(values)[0])
        except Failure:
            earlier = []
        if earlier and not _items(earlier) & _items(first):
            raise InputError(
                f"{self.name}: page 0 has other results than page 1, so the engine counts from 0. "
                "Write {{page_from_0}} in place of {{page}}."
            )
        if first:
            self._unsure_of_first_page = False

    def _send(self, values: Mapping[str, Any]) -> tuple[Any, float]:
        url, request = fill(self._url, values, in_url), fill(self._request, values, self._escape)
        fixed = self._template.preset.url_parameters
        if self._method == "POST":
            return self._client.json(request, params=fixed, url=url)
        parameters = {
            name: [*map(as_text, value)] if isinstance(value, list) else as_text(value)
            for name, value in request.items()
        }
        return self._client.json(method="GET", params={**parameters, **fixed}, url=url)

    def _hits(self, answer: Any) -> list[Hit]:
        def said(value: Any) -> str:
            return self._secrets.excerpt(as_text(value))

        for test, why in self._partial:
            if _found(test, answer):
                raise Failure(f"the answer is partial: {why}: {said(answer)}")
        if not isinstance(rows := _found(self._paths["hits"], answer), list):
            raise Failure(f"there is no list at {self._paths['hits'].expression}: {said(answer)}")
        hits, paths = [], map(self._paths.get, ("item", "score", "title"))
        for row, *fields in zip(rows, *(_column(path, rows) for path in paths), strict=True):
            try:
                hit = Hit.of(*fields)
            except Failure as failure:
                raise Failure(f"{failure}: {said(row)}") from None
            title = hit.title and self._secrets.hidden(hit.title, _SHORTEST_IN_TITLE)
            hits.append(hit._replace(title=title))
        return hits

    def _expanded(self, text: str, escape: Callable[[str], str] = str) -> str:
        def value(variable: re.Match[str]) -> str:
            self._credentials.append(secret(variable[1]))
            return escape(self._credentials[-1])

        return VARIABLE.sub(value, text)


def _items(hits: list[Hit]) -> set[str]:
    return {hit.item for hit in hits}


def _in_parameter(value: str) -> str:
    return quote(value, safe="%")  # It may be escaped already.


def _compiled(key: str, path: str) -> Any:
    jmespath = import_extra("jmespath", "search")
    try:
        return jmespath.compile(path)
    except (ValueError, RecursionError):
        raise InputError(
            f"{key} = {path!r:.80} is not JMESPath. Write a path such as data.results, with "
            "double quotes round a name that has other characters: '\"doc-id\"'."
        ) from None


def _column(path: Any, rows: list[Any]) -> list[Any]:
    if path is None:
        return [None] * len(rows)
    if path.parsed["type"] == "field":  # The usual case needs no interpreter.
        name = path.parsed["value"]
        return [row.get(name) if isinstance(row, dict) else None for row in rows]
    return [_found(path, row) for row in rows]


def _found(path: Any, value: Any) -> Any:
    try:
        return path.search(value)
    except (ValueError, TypeError):
        raise Failure(f"{path.expression} does not fit the answer") from None

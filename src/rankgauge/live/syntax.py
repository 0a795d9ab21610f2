"""Keeps text from becoming an engine's query syntax, in the places where the engine reads some."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from rankgauge.base.errors import InputError
from rankgauge.live.placeholders import Keys, strings

_OPERATORS = r"(?<!\S)(?=(?:AND|OR|NOT)(?!\S))"
_LUCENE = re.compile(rf'(?=[-+!(){{}}\[\]^"~*?:\\/&|=])|{_OPERATORS}')
# DisMax escapes all else itself, our backslash too, which the field's analyser then drops.
_DISMAX = re.compile(rf"(?<!\S)(?=[-+]|&&|\|\|)|{_OPERATORS}")
_LOCAL_PARAMETERS = re.compile(r"\{!(?:[^}]*\btype=['\"]?)?(\w*)")
_VERBATIM = ("field", "term", "raw", "prefix")  # Solr's parsers that have no syntax


def in_url(text: str, keys: Keys, before: str) -> str:
    return quote(text, safe="").replace(".", "%2E")


def in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def plain(request: Mapping[str, Any], text: str, keys: Keys, before: str) -> str:
    """Text stays within the quotes that a string opens, as in GraphQL, YQL, SQL or nested JSON."""
    if re.sub(r"\\.", "", before).count('"') % 2:
        return in_json(text)
    if re.search(r"(?<!\w)'[^']*\Z", re.sub(r"(?<!\w)'[^']*'", "", before)) and {*text} & {*"'\\"}:
        raise InputError(
            f"{text!r:.60} would break out of the single quotes in {'.'.join(keys)}, and engines "
            "differ in how to escape it. Use double quotes there, or a parameter of its own."
        )
    return text


def lucene(text: str, before: str) -> str:
    """Straight after ``field:``, a space would end the field's value, so it is escaped too."""
    escaped = _LUCENE.sub(r"\\", text)
    return re.sub(r"(?=\s)", r"\\", escaped) if before.endswith(":") else escaped


def opensearch(request: Mapping[str, Any], text: str, keys: Keys, before: str) -> str:
    if keys[-1:] == ("script",) or keys[-2:] == ("script", "source"):
        raise InputError("Text cannot go into a script's source. Pass it in the script's params.")
    if keys == ("q",) or keys[-2:] in (("query_string", "query"), ("simple_query_string", "query")):
        return lucene(re.sub("[<>]", " ", text), before)  # Those two cannot be escaped.
    return plain(request, text, keys, before)


def solr(request: Mapping[str, Any], text: str, keys: Keys, before: str) -> str:
    if before.rfind("{!") > before.rfind("}"):
        raise InputError(
            "Text cannot go inside Solr's {!...}. Write v=$text there, and add the parameter "
            'text = "{{query}}".'
        )
    text = text.replace("${", "$ {")  # Macros are expanded before any parser runs.
    if (parser := _solr_parser(request, keys, before)) in _VERBATIM:
        return text
    if parser == "dismax":
        return _DISMAX.sub(r"\\", text.replace('"', " "))
    if parser not in ("", "lucene", "edismax"):
        return lucene(text, ":")
    # The handler's own default may be DisMax, for which no quote can be escaped.
    unknown = not parser and keys[-1] in ("q", "query")
    return lucene(text.replace('"', " ") if unknown else text, before)


def _solr_parser(request: Mapping[str, Any], keys: Keys, before: str) -> str:
    """The parser that will read the value at ``keys``, if the request names it."""
    if own := _LOCAL_PARAMETERS.match(before):
        return own[1]
    if len(keys) > 2 and keys[-1] in ("query", "v"):  # the JSON query language
        return keys[-2]
    reference = re.compile(rf"\{{![^}}]*\bv=\${re.escape(keys[-1])}(?![\w.])")
    users = {
        found[1]
        for text in strings(request)
        for use in reference.finditer(text)
        if (found := _LOCAL_PARAMETERS.match(use[0]))
    }
    if users:
        return users.pop() if len(users) == 1 else ""
    main = keys[-1] in ("q", "query")
    return str(request.get("params", request).get("defType", "")) if main else ""


def meilisearch(request: Mapping[str, Any], text: str, keys: Keys, before: str) -> str:
    if keys != ("filter",):
        return text
    if not before.endswith(('"', "'")):
        raise InputError("In a Meilisearch filter, put quotes round text: brand = '{{brand}}'.")
    return text.replace("\\", "\\\\").replace(before[-1], "\\" + before[-1])

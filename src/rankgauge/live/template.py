"""An engine's file: the address, the request with its placeholders, and where the hits are."""

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self
from urllib.parse import parse_qsl

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.options import read_toml
from rankgauge.base.saving import replacing
from rankgauge.live.options import Searching
from rankgauge.live.placeholders import as_json, fill, names_in
from rankgauge.live.presets import PRESETS, Preset

VARIABLE = re.compile(r"\$\{(\w+)\}")
PAGING = ("k", "offset", "page", "page_from_0")
PATHS = ("hits", "item", "score", "title", "partial")
MOST_SETTINGS = 10_000
_TEXTS = ("engine", "url", "method", *PATHS, "user", "password")
_TABLES = ("request", "headers", "parameters")
CREDENTIAL = re.compile("auth|key|token|secret|password|cookie", re.IGNORECASE)
# A request has fields such as author and keywords, so only the plainest names count there.
_CREDENTIAL_FIELD = re.compile("(.*(api|access|auth)[-_]?)(key|token)|.*(secret|password)", re.I)


@dataclass(frozen=True)
class Template:
    """The checked ``keys`` of an engine's file. Credentials are still the names of variables.

    ``swept`` marks one setting among several, whose results may be useless without being an error.
    """

    name: str
    keys: Mapping[str, Any]
    swept: bool = False

    @classmethod
    def read(cls, source: Any, name: str = "engine") -> Self:
        """From a TOML file's path, or a dict of the same keys that goes by ``name``."""
        if isinstance(source, cls):
            return source
        if isinstance(source, str | os.PathLike):
            name, source = os.fspath(source), read_toml(os.fspath(source))
        elif not isinstance(source, Mapping):
            raise InputError("Give the engine as a TOML file, a dict of its keys, or a function.")
        try:
            return cls(name, _checked({k: v for k, v in source.items() if v is not None}))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    @property
    def preset(self) -> Preset:
        return PRESETS[self.keys["engine"]]

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The ``[parameters]`` table. A list holds the values to try."""
        return dict(self.keys.get("parameters", {}))

    def sweep(self) -> list[dict[str, Any]]:
        """Every setting of the parameters that have several values, the first values first."""
        lists = {n: v for n, v in self.parameters.items() if isinstance(v, list) and len(v) > 1}
        if (count := math.prod(map(len, lists.values()))) > MOST_SETTINGS:
            raise InputError(f"{self.name} has {count:,} settings. Give at most {MOST_SETTINGS:,}.")
        return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]

    def with_setting(self, setting: Mapping[str, Any]) -> Self:
        """This template with some parameters fixed."""
        fixed = {name: [v] if isinstance(v, list) else v for name, v in setting.items()}
        return replace(
            self, keys={**self.keys, "parameters": {**self.parameters, **fixed}}, swept=True
        )

    def setting(self) -> dict[str, Any]:
        """The value that a search gives each parameter: the first, if there are several."""
        return {name: v[0] if isinstance(v, list) else v for name, v in self.parameters.items()}

    def url(self) -> str:
        return str(fill(self.keys["url"], self.setting(), None))

    def request(self) -> dict[str, Any]:
        """The request with its parameters and the preset's additions, but no query yet."""
        request = fill(self.keys.get("request", {}), self.setting(), None)
        return self.preset.complete(request, self.keys)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save as an engine's file. The original's comments are not kept."""
        keys = dict(self.keys)
        if "request" in keys:  # JSON reads better when nested, and TOML has no null.
            keys["request"] = json.dumps(keys["request"], indent=2, ensure_ascii=False)
        tables = {name: keys.pop(name) for name in ("headers", "parameters") if name in keys}
        lines = [_heading(path), *_entries(keys)]
        for name, table in tables.items():
            lines += ["", f"[{name}]", *_entries(table)]
        with replacing(path) as draft:
            draft.write_text("\n".join(lines) + "\n", encoding="utf-8")


def is_tuned(path: str) -> bool:
    """Whether ``write`` made this file, and under this name: a renamed one is somebody's own."""
    with open(os.path.expanduser(path), encoding="utf-8", errors="replace") as file:
        return file.readline().rstrip() == _heading(path)


def _heading(path: str | os.PathLike[str]) -> str:
    return f"# rankgauge tune wrote {os.path.basename(path)!r}, and may replace it."


def _checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """No message here shows a value that could be a credential."""
    keys = {"engine": "http"} | {str(key).replace("-", "_"): v for key, v in given.items()}
    known = [*_TEXTS, *_TABLES, *Searching.names()]
    try:
        if isinstance(keys.get("request"), str):
            keys["request"] = json.loads(keys["request"])
        for name in {"request", "parameters"} & keys.keys():
            keys[name] = as_json(keys[name])
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"request and parameters must be fit for JSON: {error}. Put each placeholder in quotes."
        ) from None
    for key, value in keys.items():
        if key not in known:
            raise unknown("key", key, known)
        if key in _TEXTS and not isinstance(value, str):
            raise InputError(f"{key} must be text, in quotes.")
        if key in _TABLES and not isinstance(value, Mapping):
            raise InputError(f'{key} must be a table, such as {key} = {{ name = "value" }}.')
    if keys["engine"] not in PRESETS:
        raise unknown("engine", keys["engine"], PRESETS)
    if "method" in keys:
        keys["method"] = keys["method"].upper()
        if keys["method"] not in ("GET", "POST"):
            raise unknown("method", keys["method"], ("GET", "POST"))
    for key in ("url", "hits", "item"):
        if not keys.get(key, PRESETS[keys["engine"]].paths.get(key)):
            raise InputError(
                f"{key} is missing. An engine needs url and request, and unless it is one of "
                f"{', '.join([*PRESETS][1:])}, also hits and item: where the answer has them."
            )
    Searching.pick(keys)
    _check_placeholders(keys)
    _check_credentials(keys)
    return keys


def _check_placeholders(keys: Mapping[str, Any]) -> None:
    parameters = keys.get("parameters", {})
    used = names_in([keys["url"], keys.get("request"), [*parameters.values()]])
    for name, value in parameters.items():
        if name in (*PAGING, "query", "query_id") or name not in used:
            raise InputError(
                f"nothing takes the parameter {name!r}. Write {{{{{name}}}}} in the request, with "
                "a name other than query, query_id, k, offset or page. The file's other keys go "
                "above [parameters]."
            )
        if value == []:
            raise InputError(f"the parameter {name!r} has no values. Give one or more.")
    if not used - {*parameters, *PAGING}:
        raise InputError(
            "every query would get the same request. Write {{query}} in it, with two braces."
        )
    if names_in(re.split(r"(?<!/)/(?!/)|\?", keys["url"])[0]) - {*parameters}:
        raise InputError("the url's host cannot depend on the query. Write it out.")


def _check_credentials(keys: Mapping[str, Any]) -> None:
    headers = keys.get("headers", {})
    if re.match(r"[^/]*//[^/]*@", keys["url"]):
        raise InputError('the url holds a credential. Give user, and password = "${VARIABLE}".')
    if ("user" in keys) != ("password" in keys):
        raise InputError("give user and password together.")
    for name, value in headers.items():
        fit = isinstance(value, str) and value.isprintable()
        if not (fit and re.fullmatch(r"[\w-]+", str(name), re.ASCII)):
            raise InputError(f"the header {name!r:.40} needs a plain name and one line of text.")
    in_url = parse_qsl(keys["url"].partition("?")[2])
    fields = [*in_url, *keys.get("request", {}).items()]
    credentials = [
        *((n, v) for n, v in {**headers, **keys}.items() if CREDENTIAL.search(n)),
        *((n, v) for n, v in in_url if n.lower() in ("key", "token")),
        *((n, v) for n, v in fields if _CREDENTIAL_FIELD.fullmatch(n)),
    ]
    for name, value in credentials:
        if not VARIABLE.search(str(value)):
            raise InputError(
                f"{name} holds a credential. Put that in an environment variable, and write "
                "${VARIABLE} in its place."
            )


def _entries(table: Mapping[str, Any]) -> list[str]:
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(value)}"
        for key, value in table.items()
    ]


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_entries(value)) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if value is None:
        raise InputError("TOML has no null, so a parameter that is None cannot be written.")
    lines = value.split("\n") if isinstance(value, str) else []
    if lines[1:] and "'''" not in value and all(map(str.isprintable, lines)):
        return f"'''\n{value}'''"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")

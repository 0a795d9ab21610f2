"""Fills the ``{{name}}`` placeholders of a request, so that a value stays a value."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

PLACEHOLDER = re.compile(r"\{\{\s*([^{}|]+?)\s*(\|\s*raw\s*)?\}\}")
Keys = tuple[str, ...]
# Takes a value's text, the keys that lead to it, and the template's text before it.
Escape = Callable[[str, Keys, str], str]


def strings(node: Any) -> Iterator[str]:
    """Every string in a request, keys included."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, Mapping | list | tuple):
        for entry in node.items() if isinstance(node, Mapping) else node:
            yield from strings(entry)


def names_in(node: Any) -> set[str]:
    return {match[1] for text in strings(node) for match in PLACEHOLDER.finditer(text)}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_json(value: Any) -> Any:
    """``value`` in JSON's own types. NaN and infinity raise ``ValueError``."""

    def converted(other: Any) -> Any:
        if hasattr(other, "isoformat"):
            return other.isoformat()
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return json.loads(json.dumps(value, allow_nan=False, default=converted))


def fill(node: Any, values: Mapping[str, Any], escape: Escape | None, keys: Keys = ()) -> Any:
    """``node`` with these values in place. What is put in is not searched for placeholders.

    A string that is one placeholder takes the value's type, such as a number or a vector.
    """
    if isinstance(node, Mapping):
        return {
            as_text(fill(key, values, escape, keys)): fill(entry, values, escape, (*keys, key))
            for key, entry in node.items()
        }
    if isinstance(node, list | tuple):
        return [fill(entry, values, escape, keys) for entry in node]
    if not isinstance(node, str):
        return node

    def value_of(match: re.Match[str]) -> Any:
        value = values.get(match[1], match[0])
        if escape is None or match[2] or isinstance(value, int | float):
            return value
        before = node[: match.start()]
        if isinstance(value, list):
            return [escape(v, keys, before) if isinstance(v, str) else v for v in value]
        return escape(value, keys, before) if isinstance(value, str) else value

    if whole := PLACEHOLDER.fullmatch(node):
        return value_of(whole)
    return PLACEHOLDER.sub(lambda match: as_text(value_of(match)), node)

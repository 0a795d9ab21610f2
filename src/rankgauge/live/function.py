"""Asks a Python function for one query's hits."""

import inspect
import time
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

from rankgauge.base.calling import Failure, Pace
from rankgauge.live.answers import Answer, Hit
from rankgauge.live.options import Searching


class Function:
    """The function gets the query's text, and k if it has a parameter for that."""

    needs = frozenset({"query"})
    most_hits = None

    def __init__(self, function: Callable[..., Any], settings: Searching) -> None:
        self._function, self._pace = function, Pace(settings.rate)
        self.name = str(getattr(function, "__name__", type(function).__name__))
        self.identity = [getattr(function, "__module__", ""), self.name]
        try:
            others = [*inspect.signature(function).parameters.values()][1:]
        except (TypeError, ValueError):
            others = []
        needed = [p for p in others if p.default is p.empty and p.kind != p.VAR_KEYWORD]
        named = [p for p in others if p.name in ("k", "top_k", "size", "limit", "n")]
        self._depth = next(iter(named + needed), None)

    def method(self) -> dict[str, Any]:
        return {"engine": "function", "function": self.name}

    def connected(self) -> AbstractContextManager[None]:
        return nullcontext()

    def ask(self, values: Mapping[str, Any], k: int) -> Answer:
        time.sleep(self._pace.delay())
        started = time.perf_counter()
        try:
            entries = [*islice(_entries(self._call(values["query"], k)), k)]
        except Failure:
            raise
        except Exception as error:
            raise Failure(f"{type(error).__name__}: {error}") from error
        return Answer([*map(_hit, entries)], time.perf_counter() - started)

    def _call(self, text: str, k: int) -> Any:
        if (depth := self._depth) is None:
            return self._function(text)
        if depth.kind in (depth.POSITIONAL_ONLY, depth.VAR_POSITIONAL):
            return self._function(text, k)
        return self._function(text, **{depth.name: k})


def _entries(found: Any) -> Iterable[Any]:
    if isinstance(found, Mapping):
        return sorted(found.items(), key=lambda pair: -pair[1])
    unfit = isinstance(found, str | bytes | AbstractSet) or hasattr(found, "columns")
    if unfit or not isinstance(found, Iterable):
        raise Failure(f"it returned {type(found).__name__}; return a list of ids, best first")
    return found


def _hit(entry: Any) -> Hit:
    if isinstance(entry, Mapping):
        return Hit.of(entry.get("item", entry.get("id")), entry.get("score"), entry.get("title"))
    if isinstance(entry, list | tuple) and len(entry) == 2:
        return Hit.of(*entry)
    return Hit.of(entry.item() if getattr(entry, "ndim", None) == 0 else entry)

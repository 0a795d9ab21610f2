"""A Python function as the grader."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.labels.model.cache import Cache
from rankgauge.labels.model.fingerprint import fingerprint
from rankgauge.labels.model.options import Labelling
from rankgauge.labels.model.prompt import Answer, read_answer


class Function:
    """Has the members of ``Chat`` that ``label`` uses."""

    def __init__(self, settings: Labelling, named: bool) -> None:
        for name in ("rubric", "parameters", "key_env"):
            if getattr(settings, name) is not None:
                raise InputError(f"A function sees only the two texts, so leave out {name}.")
        if settings.cache and not named and (unseen := fingerprint(settings.endpoint)[1]):
            raise InputError(
                f"The function uses a {unseen[0]}, which the cache cannot tell from another. "
                'Give it a name of its own: model="NAME", endpoint=function.'
            )
        self._settings, self.method = settings, {"endpoint": "function"}
        self.usage: dict[str, int] = {}

    def identity(self) -> Any:
        settings = self._settings
        return [settings.model, settings.scale, settings.cache and fingerprint(settings.endpoint)]

    @contextmanager
    def connected(self, cache: Cache) -> Iterator[None]:
        try:
            yield
        finally:
            cache.also_known_as(self.identity())

    def ask(self, query: str, item: str) -> Answer:
        return read_answer(self._settings.endpoint(query, item), self._settings.scale)

    def forecast(self, _: Sequence[tuple[str, str]]) -> tuple[dict[str, int], list[dict[str, str]]]:
        return {}, []

    def findings(self) -> list[Finding]:
        return []

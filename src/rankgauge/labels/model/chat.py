"""Asks a language model for one grade, over OpenAI's protocol for chat completions."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from threading import Lock
from typing import Any

from rankgauge.base.calling import Failure
from rankgauge.base.errors import InputError
from rankgauge.base.http import Client, checked_url, secret
from rankgauge.base.results import Finding
from rankgauge.labels.model.cache import Cache
from rankgauge.labels.model.options import Asking, Labelling
from rankgauge.labels.model.prompt import Answer, instructions, question, read_answer

_OPENAI, _OPENAI_KEY = "https://api.openai.com/", "OPENAI_API_KEY"
_PATH = "/chat/completions"
_BYTES_A_TOKEN, _ANSWER_TOKENS = 4, 8
_ABOUT_THE_TEXT = (
    r"context.?(length|size|window|limit)|too long|(input|prompt|request).{0,20}too large"
    r"|maximum number of tokens|content.?(filter|policy|management)|moderation|flagged"
)
_FIELDS = "Change a field with --parameters, where null removes it: '{\"temperature\": null}'."
# What every request would meet: a pattern of the failure, and the way out.
_LASTING = {
    r"^HTTP 40[123]|^HTTP 400.*api.?key": "Check the key, whose variable --key-env names.",
    r"^HTTP 4(00|22).*(temperature|response_format|schema|max_|param(eter)?s?\b(?!\"))": _FIELDS,
    r"^HTTP (3|40[45])|^HTTP 4(00|22).*model": "Check the model's name and the endpoint, which "
    "usually ends in /v1.",
    r"^no answer from.*(connection attempts|errno|ssl)": "Check that the server runs there.",
}


class Chat:
    """``usage`` counts the tokens that the server reports, and ``served`` has its model names."""

    def __init__(self, settings: Labelling, asking: Asking) -> None:
        self._settings, self._asking = settings, asking
        base, mark, parameters = (settings.endpoint or "").partition("?")
        self._url = base.rstrip("/").removesuffix(_PATH) + _PATH + mark + parameters
        self.shown = checked_url(settings.endpoint) if settings.endpoint else None
        self.system = instructions(settings.rubric, settings.scale)
        grades = [int(grade) if grade.is_integer() else grade for grade in settings.scale]
        kind = "integer" if all(isinstance(grade, int) for grade in grades) else "number"
        schema: dict[str, Any] = {
            "type": "object",
            "properties": {"grade": {"type": kind, "enum": grades}},
        }
        schema |= {"required": ["grade"], "additionalProperties": False}
        form = {"name": "grade", "strict": True, "schema": schema}
        body = {"model": settings.model, "temperature": 0}
        body |= {"response_format": {"type": "json_schema", "json_schema": form}}
        body |= settings.parameters or {}
        self._body = {field: value for field, value in body.items() if value is not None}
        digest = sha256(self.system.encode()).hexdigest()[:12]
        self.method: dict[str, Any] = {
            "endpoint": self.shown,
            "rubric": digest if settings.rubric else "default",
        }
        self.method |= {"parameters": settings.parameters}
        self.usage: Counter[str] = Counter()
        self.served: set[str] = set()
        self._lock = Lock()

    def identity(self) -> Any:
        """All that shapes an answer, apart from the texts."""
        return [self._url, self._body, self.system]

    @contextmanager
    def connected(self, _: Cache) -> Iterator[None]:
        variable = self._settings.key_env
        if not variable and self._url.startswith(_OPENAI) and _OPENAI_KEY in os.environ:
            variable = _OPENAI_KEY
        key = secret(variable) if variable else ""
        headers = {"authorization": f"Bearer {key}"} if key else {}
        client = Client(self._url, self._asking, extra="label", headers=headers, secrets=[key])
        with client as self._client:
            yield

    def messages(self, query: str, item: str) -> list[dict[str, str]]:
        return [
            {"role": "system", "content": self.system},
            {"role": "user", "content": question(query, item)},
        ]

    def ask(self, query: str, item: str) -> Answer:
        """The answer, usable or not. Raises ``Failure`` if there is none."""
        try:
            reply = self._client.json(self._body | {"messages": self.messages(query, item)}).value
        except Failure as failure:
            about_text = failure.status in (400, 403) and re.search(
                _ABOUT_THE_TEXT, str(failure), re.I
            )
            if about_text or failure.status == 413:
                return Answer(None, f"the server refused the text: {failure}")
            raise
        self._count(reply)
        try:
            choice = reply["choices"][0]
            said, ending = choice["message"].get("content"), choice.get("finish_reason")
            if isinstance(said, list):
                said = "".join(part.get("text", "") for part in said)
        except (LookupError, TypeError, AttributeError):
            raise Failure(f"no chat completion: {self._client.excerpt(reply)}") from None
        if refusal := choice["message"].get("refusal"):
            return Answer(None, f"refused: {self._client.excerpt(refusal)}")
        if ending in ("length", "content_filter"):
            return Answer(None, f"cut short ({ending}): {self._client.excerpt(said or '')!r}")
        said = "" if said is None else str(said)
        return read_answer(said, self._settings.scale, self._client.excerpt(said))

    def forecast(
        self, questions: Sequence[tuple[str, str]]
    ) -> tuple[dict[str, int], list[dict[str, str]]]:
        """About how many tokens the questions take, and the messages of the first."""
        size = sum(len((self.system + question(*texts)).encode()) for texts in questions)
        tokens = {"input": round(size / _BYTES_A_TOKEN), "output": _ANSWER_TOKENS * len(questions)}
        return tokens, self.messages(*questions[0]) if questions else []

    def findings(self) -> list[Finding]:
        """Some servers answer with the model that they have, whichever was asked for."""
        asked = self._settings.model
        others = ", ".join(sorted(name for name in self.served if asked not in name))
        message = f"The server calls its model {others}, but the grades are recorded as {asked}'s."
        return [Finding("other_model", message)] if others else []

    def refuse_lasting(self, failure: Failure) -> None:
        """Raise if every other request would fail in the same way."""
        for pattern, way_out in _LASTING.items():
            if re.search(pattern, str(failure), re.I):
                said = str(failure).rstrip(".")
                raise InputError(f"{self._settings.model} at {self.shown}: {said}. {way_out}")

    def _count(self, reply: Any) -> None:
        match reply:
            case {"usage": {"prompt_tokens": int(read), "completion_tokens": int(written)}}:
                with self._lock:
                    self.usage.update(input=read, output=written)
        match reply:
            case {"model": str(name)}:
                self.served.add(self._client.excerpt(name))

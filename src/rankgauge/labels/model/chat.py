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
from rankgauge.base.credentials import Secrets, checked_url, secret
from rankgauge.base.errors import InputError
from rankgauge.base.http import Client
from rankgauge.base.results import Finding
from rankgauge.labels.grade_scale import as_written
from rankgauge.labels.model.cache import Cache
from rankgauge.labels.model.options import Asking, Labelling
from rankgauge.labels.model.prompt import Answer, instructions, question, read_answer

_OPENAI, _OPENAI_KEY = "https://api.openai.com/", "OPENAI_API_KEY"
_PATH = "/chat/completions"
_BYTES_A_TOKEN, _ANSWER_TOKENS = 4, 8
_ABOUT_THE_TEXT = re.compile(
    r"(?i)context.?(length|size|window|limit)|too long|(input|prompt|request).{0,20}too large"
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
        body = {"model": settings.model, "temperature": 0, "response_format": _form(settings.scale)}
        body |= settings.parameters or {}
        self._body = {field: value for field, value in body.items() if value is not None}
        digest = sha256(self.system.encode()).hexdigest()[:12]
        self.method: dict[str, Any] = {
            "endpoint": self.shown,
            "rubric": digest if settings.rubric else "default",
            "parameters": settings.parameters,
        }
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
        self._secrets = Secrets([key])
        with Client(self._url, self._asking, headers, self._secrets, extra="label") as self._client:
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
            about_text = failure.status in (400, 403) and _ABOUT_THE_TEXT.search(str(failure))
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
            raise Failure(f"no chat completion: {self._secrets.excerpt(reply)}") from None
        if refusal := choice["message"].get("refusal"):
            return Answer(None, f"refused: {self._secrets.excerpt(refusal)}")
        if ending in ("length", "content_filter"):
            return Answer(None, f"cut short ({ending}): {self._secrets.excerpt(said or '')!r}")
        said = "" if said is None else str(said)
        return read_answer(said, self._settings.scale, self._secrets.excerpt(said))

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
                self.served.add(self._secrets.excerpt(name))


def _form(scale: Sequence[float]) -> dict[str, Any]:
    """The response format that holds an answer to one of these grades."""
    kind = "integer" if all(grade.is_integer() for grade in scale) else "number"
    fields = {"grade": {"type": kind, "enum": as_written(scale)}}
    schema = {"type": "object", "properties": fields}
    closed = schema | {"required": ["grade"], "additionalProperties": False}
    form = {"name": "grade", "strict": True, "schema": closed}
    return {"type": "json_schema", "json_schema": form}

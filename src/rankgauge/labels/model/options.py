"""Options for grading by a model."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rankgauge.base.calling import Requesting
from rankgauge.base.errors import InputError
from rankgauge.base.options import Settings, capped, number, option, source, switch, whole
from rankgauge.labels.grade_scale import USUAL_SCALE, grade_scale


def _variable(name: Any) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(name)):  # It may be the key, so it is not shown.
        raise InputError("key_env takes the name of an environment variable, in capitals.")
    return str(name)


def _parameters(value: Any) -> dict[str, Any]:
    parsed = json.loads(value) if isinstance(value, str) else value
    if not isinstance(parsed, Mapping) or {"model", "messages", "stream", "n"} & {*parsed}:
        raise ValueError("give a JSON object without model, messages, stream or n")
    return dict(json.loads(json.dumps(dict(parsed), allow_nan=False)))


def _rubric(value: Any) -> str | os.PathLike[str]:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("give its text, or a file's name")
    return value


@dataclass(frozen=True)
class Labelling(Settings):
    """Options for labelling."""

    model: Any = option(None, "the model's name, which each grade records as its source", source)
    endpoint: Any = option(
        None,
        "an OpenAI-compatible address, as http://localhost:8080/v1; or in Python a function from "
        "the query's and the item's text to a grade",
        source,
    )
    key_env: str | None = option(
        None,
        "the environment variable that holds the key (default: OPENAI_API_KEY for OpenAI's own "
        "address, and no key for any other)",
        _variable,
    )
    queries: Any = option(None, "a table with each query's text", source)
    items: Any = option(None, "a table with each item's text", source)
    k: int | None = option(None, "label the top k of a run", whole(1), flag="-k --k")
    rubric: str | os.PathLike[str] | None = option(
        None, "what each grade means, as text or a file (default: a rubric for search)", _rubric
    )
    scale: tuple[float, ...] = option(
        USUAL_SCALE, "the valid grades, as 0-1 or 0,1,3", grade_scale, also=[str]
    )
    cache: str | None = option(
        None,
        "an SQLite file that keeps every answer, or none (the command's default: the output's "
        "name, with .db)",
        lambda path: None if path == "none" else os.fspath(path),
        also=[os.PathLike[str]],
    )
    ask_again: bool = option(False, "ask again where the cached answer is unusable", switch)
    dry_run: bool = option(False, "count the requests and tokens, and send nothing", switch)
    max_chars: int = option(8000, "cut each text to this many characters", whole(1))
    parameters: Mapping[str, Any] | None = option(
        None,
        'further fields of the request, as {"seed": 1}; null removes one',
        _parameters,
        also=[str],
    )


@dataclass(frozen=True)
class Asking(Requesting):
    """Options for requests to the model."""

    timeout: float = option(120.0, "seconds for one whole request", number(0, 1e6, strict=True))
    retries: int = option(3, "further tries after a time-out or a busy server", capped(whole(), 20))

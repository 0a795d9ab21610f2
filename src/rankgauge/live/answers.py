"""One query's answer, and the file that keeps finished answers until all have come."""

import json
import math
import os
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from rankgauge.base.calling import Failure
from rankgauge.base.errors import InputError

# A file with this first line cannot be mistaken for a run.
HEADING = b"# An unfinished search by rankgauge, format 1. This is not a run.\n"
_IDS = (str, int, Integral, UUID)


class Hit(NamedTuple):
    item: str
    score: float | None
    title: str | None

    @classmethod
    def of(cls, item: Any, score: Any = None, title: Any = None) -> "Hit":
        """From an engine's values, which Solr wraps in a list where a field may hold several."""
        if isinstance(item, list) and len(item) == 1:
            (item,) = item
        if isinstance(item, bool) or not isinstance(item, _IDS) or item == "":
            kind = "no id" if item is None or isinstance(item, str) else "an id of the wrong type"
            raise Failure(f"a hit has {kind}; item must lead to text or a whole number")
        try:
            score = None if score is None or math.isnan(score := float(score)) else score
        except (TypeError, ValueError, OverflowError):
            raise Failure("a hit's score is not a number") from None
        title = "; ".join(map(str, title)) if isinstance(title, list) else title
        return cls(str(item), score, None if title is None else str(title))


class Answer(NamedTuple):
    hits: list[Hit]
    seconds: float

    @property
    def items(self) -> list[str]:
        return [hit.item for hit in self.hits]


class Unfinished:
    """Answers by a digest of their request, so that a changed request is sent again."""

    def __init__(self, path: str | None) -> None:
        self.path = Path(path).expanduser() if path else None
        self.answers: dict[str, Answer] = {}
        self.oldest = time.time()
        if self.path and self.path.exists():
            self._load(self.path)
        self.earlier = {**self.answers}  # Only these stand in for a request.

    def _load(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{path} is not a regular file. Give resume a file's name.")
        with path.open("rb") as file:
            if file.read(len(HEADING)) not in (HEADING, b""):
                raise InputError(f"{path} is not an unfinished search. Give resume another name.")
            for line in file:
                with suppress(ValueError, TypeError):  # A line that was cut short is asked again.
                    digest, when, hits, seconds = json.loads(line)
                    self.answers[digest] = Answer([Hit(*hit) for hit in hits], float(seconds))
                    self.oldest = min(self.oldest, when)

    def add(self, answers: Mapping[str, Answer]) -> None:
        self.answers |= answers
        if self.path is None:
            return
        lines = [f"\n{json.dumps([key, time.time(), *each])}" for key, each in answers.items()]
        try:
            with self.path.open("ab") as file:
                file.write(HEADING * (not file.tell()) + "".join(lines).encode())
        except OSError as error:
            raise InputError(
                f"Cannot write {self.path}: {error.strerror}. Give resume another path."
            ) from None

    def keep(self) -> Path:
        """Make sure that the answers are in a file, and give its path."""
        if self.path is None:
            handle, name = tempfile.mkstemp(".unfinished", "rankgauge-")
            os.close(handle)
            self.path = Path(name)
            self.add(self.answers)
        return self.path

    def discard(self) -> None:
        self.answers, self.earlier = {}, {}
        if self.path:
            self.path.unlink(missing_ok=True)

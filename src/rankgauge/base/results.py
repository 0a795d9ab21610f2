"""What every result has: findings, a method, a JSON form and a readable form."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rankgauge.base import display
from rankgauge.base.display import Block


@dataclass(frozen=True)
class Finding:
    """One line that the reader must know about the numbers. ``code`` is stable for programs."""

    code: str
    message: str

    def __str__(self) -> str:
        return self.message

    def __getitem__(self, key: str) -> str:
        return {"code": self.code, "message": self.message}[key]


class Result(ABC):
    """Subclasses give their figures twice: ``content`` for programs and ``blocks`` for people.

    A subclass that is a dataclass passes ``repr=False`` to keep the readable form.
    """

    findings: Sequence[Finding]
    method: Mapping[str, Any]

    @abstractmethod
    def content(self) -> dict[str, Any]:
        """The keys of ``to_dict`` other than the method and findings."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """The tables and sentences that show the figures."""

    @property
    def exit_status(self) -> int:
        """The command's exit status for this result."""
        return 0

    def method_line(self) -> str:
        """The method in brief; ``method`` has all of it."""
        return display.settings(self.method)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, equal to the command's ``--json``."""
        whole = self.content() | {"method": self.method, "findings": self.findings}
        return {key: plain(value) for key, value in whole.items()}

    def to_markdown(self) -> str:
        return display.as_markdown(self._page())

    def to_latex(self) -> str:
        return display.as_latex(self._page())

    def __repr__(self) -> str:
        return display.as_text(self._page())

    def _repr_html_(self) -> str:
        return display.as_html(self._page())

    def _page(self) -> list[Block]:
        notes = [display.Bullets("Findings", [*map(str, self.findings)])] if self.findings else []
        return [*self.blocks(), *notes, f"Method: {self.method_line()}"]


def plain(value: Any) -> Any:
    """``value`` as strict JSON holds it: text keys, lists, and ``None`` for what is not finite."""
    if isinstance(value, Finding):
        return {"code": value.code, "message": value.message}
    if isinstance(value, Mapping):
        return {display.brief(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)

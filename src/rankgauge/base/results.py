"""What every result has: findings, a method, keys, tables, a chart, JSON and readable text."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, KeysView, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rankgauge.base import display
from rankgauge.base.display import Block
from rankgauge.base.errors import unknown

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from rankgauge.base.chart import Chart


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
    """What every result offers. It prints as text, and shows with a chart in a notebook.

    ``findings`` lists what you must know about the numbers, and ``method`` holds the settings
    that made them. ``result[key]``, ``key in result`` and iteration work as on a dict.

    A subclass writes ``content``, ``blocks``, ``_tables`` and ``_chart``. If it is a dataclass,
    it passes ``repr=False`` to keep the readable form.
    """

    findings: Sequence[Finding]
    method: Mapping[str, Any]

    @abstractmethod
    def content(self) -> dict[str, Any]:
        """The keys of ``to_dict`` other than the method and findings."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """The tables and sentences that show the figures."""

    def _tables(self) -> dict[str, Any]:
        """Each table by name, the main one first: a list of rows, a frame, or a function for it."""
        raise NotImplementedError

    def _chart(self) -> "Chart | None":
        """The main figures, for a notebook."""
        return None

    def _entries(self) -> Mapping[str, Any]:
        """What ``result[key]`` looks up."""
        return self.to_dict()

    def _key(self, key: str) -> str:
        """The usual spelling of a key."""
        return key

    def keys(self) -> KeysView[str]:
        """What ``result[key]`` takes."""
        return self._entries().keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._key(key) in self.keys()

    def __getitem__(self, key: str) -> Any:
        entries = self._entries()
        if not isinstance(key, str) or (name := self._key(key)) not in entries:
            raise KeyError(f"{key!r} is not in this result, which has: {', '.join(entries)}")
        return entries[name]

    @property
    def table_names(self) -> list[str]:
        """The tables that ``to_polars`` and ``to_pandas`` give. The first is the main one."""
        return [*self._tables(), "findings"]

    def to_polars(self, table: str | None = None) -> "pl.DataFrame":
        """The main table, or another of ``table_names``, as a Polars frame with flat columns."""
        from rankgauge.base.tables import as_polars

        return as_polars(self._rows(table))

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        """The main table, or another of ``table_names``, as a pandas frame with flat columns."""
        from rankgauge.base.tables import as_pandas

        return as_pandas(self._rows(table))

    def _rows(self, table: str | None) -> Any:
        tables = self._tables() | {"findings": plain(self.findings)}
        if table is not None and table not in tables:
            raise unknown("table", table, tables)
        rows = tables[table or next(iter(tables))]
        return rows() if callable(rows) else rows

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
        """The printed form, as Markdown."""
        return display.as_markdown(self._page())

    def to_latex(self) -> str:
        """The printed tables, for LaTeX's ``booktabs`` package."""
        # Findings become comments, and a reader of the typeset table must still learn this one.
        modelled = any(finding.code == "model_labelled" for finding in self.findings)
        return display.as_latex(self._page(), "Rests on model-labelled grades." * modelled)

    def __repr__(self) -> str:
        return display.as_text(self._page())

    def _repr_html_(self) -> str:
        chart = self._chart()
        return display.as_html(self._page(), chart.svg() if chart else "")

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

"""The options for reading tables, which every command takes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rankgauge.base.options import Settings, mapping, number, option, switch
from rankgauge.base.spelling import spelled

FORMATS = ("csv", "tsv", "trec", "letor", "json", "jsonl", "parquet", "xlsx")
NOT_FOR_LOGS = ("subtopics", "group_sizes")


def _codec(name: str) -> str:
    try:
        str.encode("", name)
    except LookupError:
        raise ValueError("give a name such as cp1252, utf-16 or gb18030") from None
    return name


def _encoding(value: Any) -> str | dict[str, str]:
    if isinstance(value, str) and "=" not in value:
        return _codec(value)
    return dict(mapping(str, _codec)(value))


@dataclass(frozen=True)
class Reading(Settings):
    """Options for reading tables."""

    columns: Mapping[str, str] | None = option(
        None,
        "which column fills a role, as in item=sku or grade=none; truth.item=sku aims at one table",
        mapping(),
        flag="--column --columns",
        repeat=True,
    )
    format: str | None = option(
        None, "the format of every file (default: told from its content)", choices=FORMATS
    )
    encoding: str | Mapping[str, str] | None = option(
        None, "of text files (default: UTF-8); truth=cp1252 aims at one table", _encoding
    )
    sheet: str | None = option(None, "the sheet to read from a workbook")
    decimal: str | None = option(
        None,
        "the decimal separator, where 1,234 could mean two numbers",
        choices=("point", "comma"),
    )
    dates: str | None = option(
        None,
        "how to read a time that could mean two things",
        choices=("day-first", "month-first", "serial", "epoch"),
    )
    subtopics: bool = option(False, "the second field of TREC qrels is a subtopic", switch)
    group_sizes: str | None = option(
        None,
        "a file of group sizes for a label file without qid (default: LABELS.query)",
        os.fspath,
        also=[os.PathLike[str]],
    )
    grades: Mapping[str, float] | None = None  # In a log's commands, this name grades actions.

    def encoding_of(self, table: str) -> str | None:
        return self.encoding.get(table) if isinstance(self.encoding, Mapping) else self.encoding


@dataclass(frozen=True)
class TruthReading(Reading):
    """Options for reading tables."""

    grades: Mapping[str, float] | None = option(
        None,
        "the grade of each of the truth's text labels, as in E=3,S=1,I=0",
        mapping(lambda label: (spelled(label) or "").strip(), number()),
    )

"""Finds a table's header among its first rows, or names the fields of one that has none."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.reader import Reader
from rankgauge.inputs.tables.roles import ORDER, chosen_columns, count_roles
from rankgauge.inputs.tables.schemas import RUN, TRUTH, Schema

Row = Sequence[str]
HEADER_ROWS = 50  # How far down a header may lie.
TREC_RUN = ("query", "iteration", "item", "rank", "score")


def is_number(text: str) -> bool:
    return bool(
        re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+|nan|inf|infinity)(e[-+]?\d+)?", text, re.I)
    )


def unique_names(cells: Iterable[Any]) -> list[str]:
    """Column names. A repeated one gains a mark that leaves it a rival for the same role."""
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for index, cell in enumerate(cells, 1):
        name = str(cell) or f"column {index}"
        seen[name] += 1
        if seen[name] > 1:
            name = f"{name}'" if seen[name] == 2 else f"{name} (column {index})"
        names[name if name not in names else f"{name} (column {index})"] = None
    return list(names)


class Fit(NamedTuple):
    """How well a row would serve as the header. A greater fit is a better one."""

    complete: bool = False
    uncommented: bool = False
    roles: int = 0
    cells: int = 0


def header_fit(row: Row, schema: Schema, reading: Reading) -> Fit:
    cells = [cell for cell in row if cell]
    if not cells or (len(cells) <= 6 and is_number(cells[-1])):
        return Fit()
    complete, roles = count_roles(cells, schema, reading)
    return Fit(complete, not cells[0].startswith("#"), roles, len(cells)) if roles else Fit()


def note_titles(reader: Reader, above: Iterable[str]) -> None:
    """Report the rows above the table that are neither blank nor comments."""
    if titles := [text for text in above if text and not text.startswith("#")]:
        rows = counted(len(titles), "row")
        reader.note("title_rows", f"skipped {rows} above the table, from {titles[0][:60]!r}.")


def name_fields(rows: Sequence[Row], name: str, schema: Schema, reading: Reading) -> list[str]:
    """Roles for the fields of a truth or run without a header; none if ``rows`` fit no layout."""
    if schema not in (TRUTH, RUN) or not rows:
        return []
    if schema == TRUTH and reading.grades:  # A text label stands where a number would.
        labels = {label.casefold() for label in reading.grades}
        rows = [[*row[:-1], "0"] if row and row[-1].casefold() in labels else row for row in rows]
    first, width = rows[0], len(rows[0])
    places = {c: role for role, c in chosen_columns(schema, reading).items() if c.isdecimal()}
    if "item" in places.values():
        places = {"1": "query"} | places if "query" not in places.values() else places
        return [places.get(str(field), f"field {field}") for field in range(1, width + 1)]
    if width >= 5 and is_number(first[3]) and is_number(first[4]):
        if schema == TRUTH:
            raise InputError(f"{name} was given as the truth, but it is a TREC run. {ORDER}")
        return [*TREC_RUN, *(f"field {index + 1}" for index in range(5, width))]
    if width == 4 and is_number(first[3]):
        constant = first[1] in ("0", "Q0") and len({row[1] for row in rows if row[1:]}) == 1
        if schema == RUN and not constant and _rising(rows, 2):
            return ["query", "item", "rank", "score"]
        if schema == RUN:
            raise InputError(
                f"{name} was given as a run, but it has four fields, as TREC qrels do. {ORDER} "
                "If it is a run, give it a header."
            )
        if not constant and is_number(first[2]) and _unlike_qrels(rows):
            raise InputError(
                f"{name} has no header, and its four fields do not look like TREC qrels (query, "
                "iteration, item, grade). Number them, as in --column truth.item=2 --column "
                "truth.grade=3."
            )
        return ["query", "subtopic" if reading.subtopics else "iteration", "item", "grade"]
    if width == 3 and is_number(first[2]):
        third = "grade" if schema == TRUTH else _rank_or_score(rows, name, reading)
        return ["query", "item", third]
    return ["query", "item"] if width == 2 and any(map(is_number, first)) else []


def note_fields(reader: Reader) -> None:
    """Report a layout that was inferred, unless it is a standard one."""
    if not {"iteration", "subtopic", "rank"} & set(reader.columns):
        fields = ", ".join(reader.columns)
        reader.note("no_header", f"there is no header, so the fields were read as {fields}.")


def _unlike_qrels(rows: Sequence[Row]) -> bool:
    """Ratings with a time have a huge last field, or more values in the second than the third."""
    rows = [row for row in rows if len(row) == 4]
    items, grades = ({row[field] for row in rows} for field in (1, 2))
    return len(rows[0][3].partition(".")[0]) > 8 or len(items) > max(2 * len(grades), 10)


def _rank_or_score(rows: Sequence[Row], name: str, reading: Reading) -> str:
    for role, column in chosen_columns(RUN, reading).items():
        if role in ("rank", "score", "distance") and column == "3":
            return role
    lists = _by_query(rows, 2)
    if _rising(rows, 2) and {value for values in lists for value in values} != {0, 1}:
        return "rank"
    if any(value % 1 for values in lists for value in values) or all(
        values == sorted(values, reverse=True) and values[-1] > 1 for values in lists
    ):
        return "score"
    raise rank_or_score(name)


def rank_or_score(place: str) -> InputError:
    return InputError(
        f"{place}: there is no header, and the third field could be a rank or a score. "
        "Say which with --column rank=3 or --column score=3."
    )


def inferred_order(names: Sequence[str], rows: Sequence[Row], reading: Reading) -> str | None:
    """A third field's role, if it rests on how whole numbers move in the first ``rows``."""
    if names[2:] not in (["rank"], ["score"]) or "3" in chosen_columns(RUN, reading).values():
        return None
    return None if any(n % 1 for numbers in _by_query(rows, 2) for n in numbers) else names[2]


def against_order(queries: pl.Series, values: pl.Series, role: str) -> int | None:
    """The first row that contradicts the ``role`` which the first rows suggested."""
    numbers = values.to_numpy()
    if numbers.dtype.kind == "f" and len(rows := np.flatnonzero(np.floor(numbers) < numbers)):
        return int(rows[0]) if role == "rank" else None
    back = numbers[1:] < numbers[:-1] if role == "rank" else numbers[1:] > numbers[:-1]
    rows = np.flatnonzero(back)
    rows = rows[(queries.gather(rows) == queries.gather(rows + 1)).to_numpy()]
    return int(rows[0]) + 1 if len(rows) else None


def _rising(rows: Sequence[Row], field: int) -> bool:
    """Whether each query's numbers count up from 0 or 1, with no more than an odd gap."""
    lists = _by_query(rows, field)
    steps = [b - a for values in lists for a, b in pairwise(values)]
    whole = all(value % 1 == 0 for values in lists for value in values)
    counting = min(steps, default=1) > 0 and steps.count(1) >= len(steps) // 2
    return whole and counting and min(map(min, lists), default=None) in (0, 1)


def _by_query(rows: Sequence[Row], field: int) -> list[list[float]]:
    """Each query's finite numbers. The reader will name whatever else the field holds."""
    lists: dict[str, list[float]] = {}
    for row in rows:
        text = row[field].replace(",", ".") if len(row) > field else ""
        if is_number(text) and math.isfinite(float(text)):
            lists.setdefault(row[0], []).append(float(text))
    return list(lists.values())

"""Finds the columns that could be a truth's missing grade, or a run's missing order."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.list_names import spellings_of
from rankgauge.inputs.tables.reader import Reader
from rankgauge.inputs.tables.roles import bare, chosen_columns, grade_hint, spelled, way_out
from rankgauge.inputs.tables.schemas import (
    DISTANCE,
    ITEM,
    QUERY,
    RANK,
    RUN,
    SCORE,
    TRUTH,
    Role,
    Schema,
)
from rankgauge.inputs.tables.values import convert, holds_numbers

# The names of ids, times and row numbers, which are neither grades nor scores.
_ID = r"(?i:(.*[\W_])?(id|idx|uuid|key))|.*[a-z]I[dD]"
_OTHER = (
    r"ts|time|.*timestamp|date(time)?|(created|updated)(at)?|iter(ation)?|q0"
    r"|index|indexlevel\d|level\d|unnamed\d+|column1"
)
_MAYBE_TIME = r".*(time|date|at|ts)"  # A watch time may be a grade; a count since 1970 is not.
_NUMBER = r"[-+]?[.,]?\d[\d.,' |]*(e[-+]?\d+)?%?"
_VERDICT = (
    r"true|false|yes|no|[yn]|high|medium|low"
    r"|(\w+[ _-]|ir)?relevant|exact|partial|substitute|complement"
    r"|perfect|excellent|good|fair|poor|bad|(dis)?liked?|positive|negative|(in)?correct"
    r"|thumbs[ _-]?(up|down)|(un|not[ _-])?helpful|(no[ _-]|mis)?match"
)
# Names that suggest a grade or an order, whatever else they say.
_GRADE_NAME = r"label|(?<!up)(?<!down)grade|relevan|rating|judge?ment"
_ORDER_NAME = r"score|rank(?!er)|predict|position"
_NO_LETTER_GRADES = r"title|name|text|gender|sex|size"
_BLANK = r"|na|n/a|nan|null|none|-"
_MANY_WORDS = 10


def possible_values(reader: Reader, schema: Schema, columns: Sequence[str]) -> list[str]:
    """Those of ``columns`` that could be a truth's grade, or a run's order."""
    ids = spelled([*QUERY.spellings, *ITEM.spellings, "query", "item"], columns)
    return [
        column
        for column in columns
        if column not in ids
        and not re.fullmatch(_OTHER, bare(column))
        and (not _is_id(column) or (schema != TRUTH and bare(column) == "idx"))
        and _holds_ratings(reader.values_of(column), column)
    ]


def refuse_unused(reader: Reader, schema: Schema, columns: Sequence[str]) -> None:
    """Refuse a table without a grade or order if one of ``columns`` could be that."""
    if not (suspects := possible_values(reader, schema, columns)):
        return
    names = " or ".join(map(repr, suspects[:5]))
    first = re.sub(r"^field (?=\d+$)", "", suspects[0])
    if schema == TRUTH:
        judges = f" For the mean of several judges, join their columns: {'+'.join(suspects[:2])}."
        raise InputError(
            f"{reader.name} has no grade column, but {names} could be one. Say so with "
            f"{grade_hint(reader, suspects[0])}.{judges * (len(suspects) > 1)} If there is none, "
            f"and every row has grade 1, use {way_out('grade', 'none')}."
        )
    raise InputError(
        f"{reader.name} has no score or rank column, but {names} could give the order. If higher "
        f"is better, use {way_out('score', first)}; if lower is, name it as the rank or the "
        f"distance instead. If row order is the ranking, use {way_out('score', 'none')}."
    )


def refuse_rival(reader: Reader, schema: Schema, used: str, columns: Sequence[str]) -> None:
    """Refuse a grade or order that was taken from ``used`` for lack of a better name, if one of
    ``columns`` has as good a claim, as a reranker's score has beside a distance.
    """
    role, names = ("grade", _GRADE_NAME) if schema == TRUTH else ("score", _ORDER_NAME)
    for column in (c for c in columns if re.search(names, bare(c)) and not _is_id(c)):
        if _holds_ratings(reader.values_of(column), column):
            own = "distance" if spelled([DISTANCE.name, *DISTANCE.spellings], [used]) else role
            other = (
                "rank" if schema != TRUTH and re.search("rank$|position", bare(column)) else role
            )
            raise InputError(
                f"{reader.name}: {used!r} and {column!r} could each give the "
                f"{'grade' if schema == TRUTH else 'order'}. Say which with "
                f"{way_out(other, column)} or {way_out(own, used)}."
            )


def predicted_grade(reader: Reader, reading: Reading) -> str | None:
    """The rating or relevance of a run with no score, if its values are finer than half stars."""
    columns = spelled(["rating", "relevance", "relevance_score"], reader.columns)
    chosen = chosen_columns(RUN, reading).keys() & {"score", "rank", "distance"}
    if len(columns) != 1 or chosen or spelled(spellings_of(SCORE, RANK, DISTANCE), reader.columns):
        return None
    first = reader.sample(columns).get_column(columns[0], default=pl.Series(dtype=pl.Float64))
    if columns[0] in reader.nested or not holds_numbers(first):
        return None
    values = convert(first, Role("", "number", nullable=True), reading, reader.decimal_comma)
    return columns[0] if (values * 2 % 1 > 0).any() else None


def _is_id(column: str) -> bool:
    return bool(re.fullmatch(_ID, column)) and not re.search(
        "(rank|position|order)idx", bare(column)
    )


def _holds_ratings(pieces: Iterable[list[Any]], name: str) -> bool:
    """Whether a column tells rows apart by numbers or verdicts. It is read until that is plain."""
    ratings, words, blank = set(), set(), False
    maybe_time = re.fullmatch(_MAYBE_TIME, bare(name))
    letters = "" if re.search(_NO_LETTER_GRADES, bare(name)) else "|[a-z][-+]?"
    for piece in pieces:
        for value in piece:
            text = str(value).strip().casefold()
            if re.fullmatch(_BLANK, text):
                blank = True
            elif maybe_time and re.match(r"\d{8}", text):
                return False
            elif isinstance(value, Real | Decimal) or re.fullmatch(
                f"{_NUMBER}|{_VERDICT}{letters}", text
            ):
                ratings.add(text)
            else:
                words.add(text)
        if len(ratings) + blank > 1 and len(ratings) >= len(words):
            return True
        if len(words) > _MANY_WORDS:
            break
    return False

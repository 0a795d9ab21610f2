"""The one conversion of a column to the type of its role."""

import math
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.spelling import spelled
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables import times
from rankgauge.inputs.tables.schemas import Role

_DEFAULTS = Reading()
_TRUE, _FALSE = ("true", "yes", "t", "y"), ("false", "no", "f", "n")
_TRUTHS = dict.fromkeys(_TRUE, "1") | dict.fromkeys(_FALSE, "0")
_NOTHING = ["", "na", "n/a", "nan", "nat", "null", "none", "\\n"]
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d*)?$"
_BY_COMMAS, _BY_POINTS = _GROUPED.format(",", r"\."), _GROUPED.format(r"\.", ",")
_BY_SPACES = _GROUPED.format("[ ']", "[.,]")
_A_FLAG = "Give true, false or a count"
_DECIMAL_COMMA = r"^[-+]?\d*,\d+(e[-+]?\d+)?$"


class BadValue(InputError):
    """A value that cannot have its role. A table adds the place of ``row`` to the message."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def convert(
    series: pl.Series, role: Role, reading: Reading = _DEFAULTS, decimal_comma: bool = False
) -> pl.Series:
    """``series`` in the type of ``role``, and itself where it has that type already."""
    dtype = series.dtype
    if dtype in (pl.Object, pl.Binary):
        series = series_of(series.to_list()).alias(series.name)
    elif isinstance(dtype, pl.Categorical | pl.Enum | pl.Null):
        series = series.cast(pl.String)
    if series.dtype.is_nested() or series.dtype == pl.Object:
        _refuse(series, series.is_not_null(), role, "Give one row for each value")
        series = pl.repeat(None, len(series), dtype=pl.String, eager=True)
    if role.name == "grade" and reading.grades:
        series = _graded(series, role, reading.grades)
    if role.kind in ("id", "text"):
        typed = _ids(series, role) if role.kind == "id" else _text(series)
    elif role.kind == "time":
        typed = _times(series, role, reading)
    else:
        typed = _numbers(series, role, reading, decimal_comma)
        if role.kind == "flag" and typed.dtype != pl.Boolean:
            _refuse(series, typed < 0, role, _A_FLAG)
            typed = typed > 0
    if not role.nullable and typed.null_count():
        _refuse(series, typed.is_null(), role, "Fill it in or remove the row")
    return typed


def parse_time(value: Any) -> datetime:
    """One time, in any spelling that a column may use, in UTC. No zone means UTC."""
    try:
        if isinstance(value, str) and "-" in value:
            with suppress(ValueError):
                value = datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, int | float) and 1e8 <= value < 1e14:
            return datetime.fromtimestamp(value if value < 1e11 else value / 1000, UTC)
        times = convert(series_of([value]), Role("time", "time"))
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=times.dt.epoch("us")[0])
    except OverflowError:
        raise BadValue(f"the time cannot be {value!s:.80}. Give a year from 1 to 9999.") from None


def is_compound(value: Any) -> bool:
    """Whether a value is a list or a record."""
    kind: type = type(value)
    return is_compound_type(kind)


@lru_cache(maxsize=256)
def is_compound_type(kind: type) -> bool:
    is_record = hasattr(kind, "__dataclass_fields__") or hasattr(kind, "model_fields")
    return is_record or issubclass(kind, list | tuple | set | frozenset | np.ndarray | Mapping)


def series_of(values: Sequence[Any]) -> pl.Series:
    """Python values as a column. Mixed types become text, in which 7.0 is "7"."""
    kinds = set(map(type, values)) - {type(None)}
    if any(map(is_compound_type, kinds)):
        if kinds <= {list, np.ndarray}:
            entries = (entry for value in values if value is not None for entry in value)
            if not any(map(is_compound_type, {*map(type, entries)})):
                lists = [value if value is None else [*map(spelled, value)] for value in values]
                return pl.Series(lists, dtype=pl.List(pl.String))
        return objects_of(values)
    try:
        if kinds <= {str}:
            return pl.Series(values, dtype=pl.String)
        if kinds == {int}:
            return pl.Series(values, dtype=pl.Int64)
        if kinds in ({float}, {bool}):
            return pl.Series(values)
        if kinds == {int, float} and max(abs(value or 0) for value in values) < 2**53:
            return pl.Series(values, dtype=pl.Float64)
    except (TypeError, OverflowError, UnicodeError):
        pass
    return pl.Series([spelled(value) for value in values], dtype=pl.String)


def objects_of(values: Sequence[Any]) -> pl.Series:
    """Python values as they are. Given a list, Polars would convert the lists inside it."""
    return pl.Series(np.fromiter(values, object, len(values)), dtype=pl.Object)


def tidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Typed text without the differences that nobody can see. Blank text is missing."""

    def clean(column: pl.Series) -> pl.Series:
        if column.dtype != pl.String:
            return column
        if column.str.len_bytes().sum() != column.str.len_chars().sum():
            column = column.str.normalize("NFC").str.replace_all("[\xa0\u202f]", " ")
        column = column.str.strip_chars()
        return column.replace("", None) if (column == "").any() else column

    return pl.DataFrame([clean(column) for column in frame])


def holds_numbers(series: pl.Series) -> bool:
    try:
        typed = convert(series, Role("", "number", nullable=True), decimal_comma=True)
    except BadValue:
        return False
    return typed.null_count() < len(typed)


def grades_hint(labels: pl.Series) -> str:
    """The option that grades these labels, with N for each number."""
    texts = labels.head(10_000).drop_nulls().cast(pl.String).unique().sort().head(8).str.head(30)
    flag = shlex.quote(",".join(f"{label}=N" for label in texts))
    entries = ", ".join(f"{label!r}: N" for label in texts)
    return f"--grades {flag} (in Python, grades={{{entries}}})"


def _refuse(series: pl.Series, bad: pl.Series, role: Role, advice: str) -> None:
    if bad.any():
        row = bad.arg_true()[0]
        value = series.slice(row, 1).to_list()[0]
        state = "is missing" if value is None else f"cannot be {value!r:.80}"
        raise BadValue(f"the {role.name} {state}. {advice}.", row)


def _ids(series: pl.Series, role: Role) -> pl.Series:
    dtype = series.dtype
    if dtype == pl.Int64 or dtype == pl.String:
        return series
    if dtype.is_float():
        exact = 2 ** (53 if dtype == pl.Float64 else 24 if dtype == pl.Float32 else 11)
        series = series.fill_nan(None)
        advice = "A float this large has lost digits; store ids as integers or text"
        _refuse(series, series.abs() > exact, role, advice)
    if dtype.is_numeric():
        whole = series.cast(pl.Int64, strict=False)
        fits = whole.null_count() == series.null_count()
        if fits and (dtype.is_integer() or (whole == series).all()):
            return whole
    return _text(series)


def _text(series: pl.Series) -> pl.Series:
    if series.dtype.is_float():
        return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if series.dtype.is_decimal():
        return series.cast(pl.String).str.replace(r"\.0+$", "")
    in_python = series.dtype == pl.Duration or series.dtype == pl.Datetime
    return series_of(series.to_list()) if in_python else series.cast(pl.String)


def _graded(series: pl.Series, role: Role, grades: Mapping[str, float]) -> pl.Series:
    """The grade of each label. Letter case counts only where it tells two labels apart."""
    labels = _text(series).str.strip_chars().replace("", None)
    known = dict(grades)
    loose = {label.casefold(): grade for label, grade in grades.items()}
    if len(loose) == len(grades):
        known = {
            t: loose[t.casefold()] for t in labels.drop_nulls().unique() if t.casefold() in loose
        }
    numbers = labels.replace_strict(known, default=None, return_dtype=pl.Float64)
    advice = f"grades has only {', '.join(grades):.200}; add this label to it"
    _refuse(series, numbers.is_null() & labels.is_not_null(), role, advice)
    return numbers


def _numbers(series: pl.Series, role: Role, reading: Reading, decimal_comma: bool) -> pl.Series:
    dtype, numbers = series.dtype, series
    fits = dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)
    if fits or (dtype == pl.Boolean and role.kind == "flag"):
        return series
    if dtype == pl.String:
        numbers = series.cast(pl.Float64, strict=False)
        if numbers.null_count() > series.null_count() or reading.decimal == "comma":
            numbers = _written_numbers(series, role, reading.decimal, decimal_comma)
    elif dtype == pl.Duration:
        numbers = series.dt.total_microseconds() / 1e6
    elif dtype.is_temporal():
        _refuse(series, series.is_not_null(), role, "Give a number")
    if numbers.dtype not in (pl.Float64, pl.Float32):
        numbers = numbers.cast(pl.Float64)
    if (role.finite or dtype == pl.String) and not math.isfinite(numbers.sum()):
        if role.finite:
            _refuse(series, numbers.is_infinite(), role, "Give a finite number")
        numbers = numbers.fill_nan(None)
    return numbers


def _written_numbers(series: pl.Series, role: Role, mark: str | None, comma: bool) -> pl.Series:
    """Numbers as people write them: decimal commas, grouped thousands, yes and no."""
    distinct = series.unique().drop_nulls()
    text = distinct.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    text = text.str.replace("\u2212", "-").replace(_TRUTHS).replace(_NOTHING, "nan")
    text = text.str.replace_all("[ ']", "").zip_with(text.str.contains(_BY_SPACES), text)

    def refuse(bad: pl.Series, advice: str) -> None:
        if bad.any():
            _refuse(series, series.is_in(distinct.filter(bad).implode()), role, advice)

    # Which values make sense with a decimal comma, and which with a decimal point.
    by_commas, by_points = text.str.contains(_BY_COMMAS), text.str.contains(_BY_POINTS)
    as_comma = text.str.contains(_DECIMAL_COMMA) | by_points
    as_point = text.cast(pl.Float64, strict=False).is_not_null() | by_commas
    if mark is None:
        points = (as_point & ~as_comma & text.str.contains("[.,]")).any()
        commas = (as_comma & ~as_point).any() or (comma and not points)
        mark = "comma" if commas and text.str.contains(",").any() else "point"
        doubtful = (by_commas & (commas == points)) | (by_points & (mark == "comma"))
        advice = "That could be two numbers; say which with --decimal point or --decimal comma"
        refuse(doubtful & as_comma & as_point, advice)
    if mark == "comma":
        plain = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
        text = plain.zip_with(as_comma, text)
    else:
        text = text.str.replace_all(",", "").zip_with(by_commas, text)
    numbers = text.cast(pl.Float64, strict=False)
    advice = "Give a number"
    if role.name == "grade" and numbers.has_nulls():
        advice += f", or give each label its grade with {grades_hint(series)}"
    refuse(numbers.is_null(), _A_FLAG if role.kind == "flag" else advice)
    return series.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64)


def _times(series: pl.Series, role: Role, reading: Reading) -> pl.Series:
    if series.dtype == pl.String and role.nullable:
        series = series.set(series.str.to_lowercase().is_in(_NOTHING).fill_null(False), None)
    elif series.dtype.is_float():
        series = series.fill_nan(None)
    typed, advice = times.parse(series, reading.dates)
    if typed.null_count() > series.null_count():
        _refuse(series, typed.is_null() & series.is_not_null(), role, advice)
    return typed

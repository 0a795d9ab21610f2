from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest

from rankgauge import InputError
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.schemas import Role
from rankgauge.inputs.tables.values import BadValue, convert, parse_time

MOMENT = datetime(2024, 1, 31, 14, 30, tzinfo=UTC)
SECONDS = 1_706_711_400


def typed(values, kind, nullable=False, **options):
    role = Role("value", kind, nullable=nullable)
    return convert(pl.Series(values), role, Reading(**options)).to_list()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7.0, -1.0], [7, -1]),
        ([7.0, 7.5], ["7", "7.5"]),
        (pl.Series([7, 2**64 - 1], dtype=pl.UInt64), ["7", str(2**64 - 1)]),
        ([Decimal("7.00")], [7]),
        ([b"ab"], ["ab"]),
        (["007", " 7"], ["007", " 7"]),
    ],
)
def test_ids(values, expected):
    assert typed(values, "id") == expected


@pytest.mark.parametrize("values", [[2.0**60], pl.Series([2.0**25], dtype=pl.Float32)])
def test_float_ids_that_lost_digits_are_refused(values):
    with pytest.raises(InputError, match="lost digits"):
        typed(values, "id")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1e3", "+2", ".5"], [1000, 2, 0.5]),
        (["0,5", "1,234", "2"], [0.5, 1.234, 2]),
        (["1.234,5", "1 234,5"], [1234.5, 1234.5]),
        (["1,234.5", "1,234", "1'234.5"], [1234.5, 1234, 1234.5]),
        (["１２", "\u22123", " 4 ", "TRUE", "no"], [12, -3, 4, 1, 0]),
    ],
)
def test_numbers(texts, expected):
    assert typed(texts, "number") == expected


@pytest.mark.parametrize("texts", [["1", "1,234"], ["0,5", "1.234"], ["1", "1,2,3"], ["1", "1 2"]])
def test_doubtful_numbers_are_refused_by_row(texts):
    with pytest.raises(BadValue, match=texts[1]) as refusal:
        typed(texts, "number")
    assert refusal.value.row == 1


def test_the_decimal_option():
    assert typed(["1,234"], "number", decimal="comma") == [1.234]
    assert typed(["1,234"], "number", decimal="point") == [1234]


def test_flags():
    assert typed(["Yes", "false", "0", "3", "1.0"], "flag") == [True, False, False, True, True]
    assert typed([0, 2], "flag") == [False, True]
    for bad in (["maybe"], [-1]):
        with pytest.raises(InputError, match="true, false or a count"):
            typed(bad, "flag")


@pytest.mark.parametrize("kind", ["number", "flag", "time"])
def test_nullable_roles_keep_their_gaps(kind):
    assert typed(["n/a", None, "NaN"], kind, nullable=True) == [None] * 3
    assert typed([float("nan"), None], kind, nullable=True) == [None] * 2
    assert typed([None], kind, nullable=True) == [None]


SPELLINGS = [
    "2024-01-31T14:30:00Z",
    "2024-01-31T14:30:00.000",
    "2024-01-31 14:30",
    "2024-01-31 15:30:00+01:00",
    "2024-01-31T09:30:00.000-0500",
    "2024-01-31 14:30:00 UTC",
    "2024/01/31 14:30:00",
    "31.01.2024 14:30",
    "31 Jan 2024 14:30:00",
    "Wed, 31 Jan 2024 14:30:00 GMT",
    str(SECONDS),
]


@pytest.mark.parametrize(
    "value",
    [
        *SPELLINGS,
        "31/01/2024 14:30",
        "1/31/2024 2:30 PM",
        *(SECONDS * scale for scale in (1, 1.0, 10**3, 10**6, 10**9)),
        MOMENT.replace(tzinfo=None),
        MOMENT.astimezone(timezone(timedelta(hours=9))),
    ],
)
def test_times(value):
    assert typed([value], "time") == [parse_time(value)] == [MOMENT]


@pytest.mark.parametrize("zone", ["", "Z", "+00:00", "-03:30"])
def test_fractions_of_any_length_agree_with_the_standard_library(zone):
    texts = [f"2024-01-31T14:30:00{'.1234567'[:n]}{zone}" for n in (4, 7, 0, 2, 3, 5, 8)]
    assert typed(texts, "time") == [parse_time(text) for text in texts]


def test_small_integers_are_seconds():
    assert typed(pl.Series([60], dtype=pl.Int8), "time") == [datetime(1970, 1, 1, 0, 1, tzinfo=UTC)]


def test_one_column_may_mix_spellings():
    assert typed(SPELLINGS, "time") == [MOMENT] * len(SPELLINGS)


@pytest.mark.parametrize("value", ["2024-01-31", "20240131", 20240131, date(2024, 1, 31)])
def test_days(value):
    assert parse_time(value) == datetime(2024, 1, 31, tzinfo=UTC)


def test_ambiguous_dates_are_settled_by_the_column_or_an_option():
    with pytest.raises(InputError, match=r"01/02/2024.*--dates day-first"):
        typed(["01/02/2024"], "time")
    assert typed(["01/02/2024", "13/02/2024"], "time")[0].month == 2
    assert typed(["01/02/2024"], "time", dates="month-first")[0].month == 1
    with pytest.raises(InputError, match="--dates serial"):
        typed([45322.6], "time")
    assert typed([45322 + 14.5 / 24], "time", dates="serial") == [MOMENT]


@pytest.mark.parametrize("value", ["soon", "2024-02-30", "31/01/24", 1e30, float("nan"), True, [1]])
def test_bad_times_are_refused(value):
    with pytest.raises(InputError, match="the time"):
        parse_time(value)

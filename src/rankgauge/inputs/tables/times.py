"""Reads the usual spellings of a time. A time without a zone is in UTC."""

import polars as pl

TIME = pl.Datetime("us", "UTC")

# Formats of a fixed width come first, because Polars reads those several times faster.
_CLOCKS = [
    f"{gap}{clock}{zone}"
    for gap in ("T", " ")
    for clock in ("%H:%M:%S", "%H:%M:%S.%3f", "%H:%M:%S.%6f", "%H:%M:%S%.f", "%H:%M")
    for zone in ("", "Z", "+00:00", "%#z", " %#z", " UTC", " GMT")
] + ["", " %I:%M:%S %p", " %I:%M %p"]
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%b-%Y", "%B %d, %Y", "%a, %d %b %Y"]
_ORDERS = {"day-first": ["%d/%m/%Y", "%d-%m-%Y"], "month-first": ["%m/%d/%Y", "%m-%d-%Y"]}
_COMPACT = {"%Y%m%d": 1, "%Y%m%d%H%M": 10**4, "%Y%m%d%H%M%S": 10**6}
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051  # Days, as spreadsheets count them.
_FIRST, _LAST = -30_610_224_000e6, 253_402_300_799e6  # The years 1000 to 9999, in microseconds.
_ISO = "Write it like 2024-01-31T14:30:00Z, or as seconds since 1970"


def parse(series: pl.Series, dates: str | None) -> tuple[pl.Series, str]:
    """The times, null where one cannot be read, and what to do about those."""
    if series.dtype == pl.Date or series.dtype == pl.Datetime:
        return series.cast(TIME), _ISO
    if series.dtype.is_numeric():
        return _from_numbers(series.cast(pl.Float64), dates)
    if series.dtype != pl.String:
        return _unread(series), _ISO
    numbers = series.cast(pl.Float64, strict=False)
    if numbers.null_count() == len(series):
        return _from_text(series, dates)
    times, advice = _from_numbers(numbers, dates)
    if numbers.null_count() > series.null_count():
        written, advice = _from_text(series.set(numbers.is_not_null(), None), dates)
        times = times.fill_null(written)
    return times, advice


def _unread(series: pl.Series) -> pl.Series:
    return pl.Series(series.name, dtype=TIME).extend_constant(None, len(series))


def _from_numbers(series: pl.Series, dates: str | None) -> tuple[pl.Series, str]:
    """Seconds since 1970, or milli-, micro- or nanoseconds, as each number's size shows."""
    number = pl.first()
    if dates is None and series.is_between(_SERIAL_1970, _SERIAL_2100).all() and series.count():
        advice = "Use --dates serial if it is a spreadsheet's date, or --dates epoch for seconds"
        return _unread(series), advice
    for format, factor in _COMPACT.items() if dates != "epoch" else ():
        # Where most numbers are such dates, the others are faults rather than times in 1970.
        fits = series.is_between(19_000_101 * factor, 21_001_232 * factor)
        if fits.sum() > series.count() / 2:
            digits = series.set(~fits.fill_null(False), None).cast(pl.Int64).cast(pl.String)
            if (days := _in_format(digits, format)).count() > 0.9 * int(fits.sum()):
                return days, _ISO
    if dates is None and (series.is_between(1800, 2200) & (series % 1 == 0)).all():
        return series.to_frame().select(pl.date(number, 1, 1).cast(TIME)).to_series(), _ISO
    if dates == "serial":
        micros = ((number - _SERIAL_1970) * 86_400e3).round() * 1e3
    else:
        size = number.abs()
        scale = pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3)
        micros = (number * scale.when(size < 1e17).then(1).otherwise(1e-3)).round()
    times = pl.when(micros.is_between(_FIRST, _LAST)).then(micros).cast(pl.Int64).cast(TIME)
    return series.to_frame().select(times).to_series(), _ISO


def _from_text(text: pl.Series, dates: str | None) -> tuple[pl.Series, str]:
    if dates in _ORDERS:
        return _in_formats(text, _DAYS + _ORDERS[dates]), _ISO
    times = _in_formats(text, _DAYS)
    if times.null_count() == text.null_count():
        return times, _ISO
    day_first, month_first = (_in_formats(text, _DAYS + days) for days in _ORDERS.values())
    if day_first.null_count() != month_first.null_count() or day_first.equals(month_first):
        return min(day_first, month_first, key=pl.Series.null_count), _ISO
    agreed = day_first.set((day_first != month_first).fill_null(True), None)
    return agreed, "Say how to read it with --dates day-first or --dates month-first"


def _in_formats(text: pl.Series, days: list[str]) -> pl.Series:
    """Find the format of the first unread value, apply it to all, and repeat until none fits."""
    times, rest = _unread(text), text
    while rest.count():
        probe = rest.drop_nulls().head(1)
        likely = (day for day in days if probe.str.to_date(day, strict=False, exact=False).count())
        formats = (day + clock for day in likely for clock in _CLOCKS)
        fitting = next((f for f in formats if _in_format(probe, f).count()), None)
        if fitting is None:
            break
        times = times.fill_null(_in_format(rest, fitting))
        if times.null_count() == text.null_count():
            break
        rest = text.set(times.is_not_null(), None)
    return times


def _in_format(text: pl.Series, format: str) -> pl.Series:
    times = text.str.to_datetime(format, time_unit="us", strict=False, cache=False).cast(TIME)
    early = times.to_physical() < _FIRST  # A two-digit year would otherwise pass as the year 24.
    return times.set(early.fill_null(False), None) if early.any() else times

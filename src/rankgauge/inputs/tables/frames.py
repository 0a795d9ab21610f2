"""Tables that are Python objects: Polars, pandas, Arrow, DuckDB, and lists of records."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.base.tables import collect_spark
from rankgauge.inputs.arrays.byte_order import native
from rankgauge.inputs.tables.changes import changed, checksum, glimpse
from rankgauge.inputs.tables.large_scores import large_rows
from rankgauge.inputs.tables.layouts import unique_names
from rankgauge.inputs.tables.reader import BATCH_ROWS, LIST_IN_TEXT, Chunk, Reader, nested_columns
from rankgauge.inputs.tables.schemas import RUN, TRUTH, Schema
from rankgauge.inputs.tables.values import is_compound, series_of

_CHECKSUMMED_ROWS = 1 << 18


class Held(Reader):
    """A table in memory. ``fetch`` converts one column, by its index, when it is first wanted."""

    in_memory = counts_rows = can_change_unseen = True
    head: Callable[[], Reader] | None = None  # opens the first rows, where that saves work

    def __init__(
        self,
        name: str,
        columns: Sequence[Any],
        fetch: Callable[[int], pl.Series],
        is_nested: Iterable[bool] = (),
    ) -> None:
        super().__init__(name, unique_names(columns))
        self.nested, self.holds_objects = list(compress(self.columns, is_nested)), True
        self._fetch = fetch
        self._fetched: dict[str, pl.Series] = {}
        self._glimpses: dict[str, bytes] = {}

    def whole(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        yield Chunk(pl.DataFrame([*map(self._column, columns)]))

    def _column(self, name: str) -> pl.Series:
        if name not in self._fetched:
            with reading_errors(f"column {name!r} of {self.name}"):
                self._fetched[name] = self._fetch(self.columns.index(name)).alias(name)
            self._glimpses[name] = glimpse(self._fetched[name])
        return self._fetched[name]

    def may_spell_lists(self, column: str) -> bool:
        if not self.keeps_order or (values := self._column(column)).dtype != pl.String:
            return False
        return any(map(LIST_IN_TEXT.search, filter(None, values.head(20).to_list())))

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        frame = next(self.whole(columns)).frame
        for first in range(0, frame.height, BATCH_ROWS):
            yield Chunk(frame.slice(first, BATCH_ROWS), first=first)

    def sample(self, columns: Sequence[str]) -> pl.DataFrame:
        """Nested columns are slow to convert, and are often looked at but never used."""
        if self.head is None or not {*columns} <= {*self.nested}:
            return super().sample(columns)
        return next(self.head().whole(columns)).frame

    def has_changed(self) -> bool:
        return any(glimpse(self._fetched[name]) != seen for name, seen in self._glimpses.items())


class Lazy(Reader):
    """A Polars query, run once per pass and only for the columns wanted."""

    counts_rows = can_change_unseen = True
    keeps_order = False

    def __init__(self, name: str, frame: pl.LazyFrame) -> None:
        with reading_errors(name):
            super().__init__(name, (types := frame.collect_schema()).names())
        self._frame, self.nested = frame, nested_columns(types)
        self._checksums: dict[tuple[str, ...], tuple[int, int]] = {}

    def chunks(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        return self._checked(columns, self._batches(columns))

    def whole(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        return self._checked(columns, map(pl.LazyFrame.collect, [self._select(columns)]))

    def _checked(self, columns: Sequence[str], frames: Iterator[pl.DataFrame]) -> Iterator[Chunk]:
        """A pass, which must give as many rows as the last one; and if they are few, the same."""
        rows = total = 0
        with reading_errors(self.name):
            for frame in frames:
                yield Chunk(frame, first=rows)
                rows += frame.height
                few = rows <= _CHECKSUMMED_ROWS and self.can_change_unseen
                total = total + checksum(frame) if few else 0
        if self._checksums.setdefault(tuple(columns), (rows, total)) != (rows, total):
            raise changed(self.name)

    def sample(self, columns: Sequence[str]) -> pl.DataFrame:
        with reading_errors(self.name):
            return self._select(columns).head(100).collect()

    def _select(self, columns: Sequence[str]) -> pl.LazyFrame:
        return self._frame.select(pl.nth([self.columns.index(name) for name in columns]))

    def _batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield from self._select(columns).collect_batches(chunk_size=BATCH_ROWS)


@contextmanager
def reading_errors(name: str, *others: type[Exception]) -> Iterator[None]:
    """Report a table library's failure as bad input."""
    failures: tuple[type[BaseException], ...]
    failures = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, *others)
    try:
        yield
    except failures as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {name}: {reason}.") from None


def open_frame(table: Any, schema: Schema, name: str) -> Reader:
    if isinstance(table, pl.DataFrame):
        nested = (dtype.is_nested() or dtype == pl.Object for dtype in table.dtypes)
        return Held(name, table.columns, table.clone().to_series, nested)
    if isinstance(table, pl.LazyFrame):
        return Lazy(name, table)
    if hasattr(table, "iloc"):
        held = _pandas(frame := table.to_frame() if table.ndim == 1 else table, name)
        held.head = lambda: _pandas(frame.head(100), name)
        return held
    if hasattr(table, "column_names") and hasattr(table, "column"):  # An Arrow table or batch.
        types = getattr(getattr(table, "schema", None), "types", ())
        nested = (kind.num_fields > 0 for kind in types)
        return Held(name, table.column_names, lambda at: _from_arrow(table.column(at)), nested)
    if hasattr(table, "sql_query") and hasattr(table, "project"):
        return _DuckDB(name, table)
    if hasattr(type(table), "mapInArrow"):  # Spark, in a call that does not use its executors.
        return open_frame(collect_spark(table), schema, name)
    if hasattr(table, "__arrow_c_stream__"):  # A stream may be readable only once.
        with reading_errors(name):
            return open_frame(pl.DataFrame(table), schema, name)
    if isinstance(table, Sequence) and not isinstance(table, bytes):
        return _records(table, schema, name)
    raise InputError(
        f"{name} cannot be of type {type(table).__name__}. Give a path, a list of records, "
        "or a pandas, Polars, Arrow or DuckDB table."
    )


def frame_of(columns: Mapping[str, Any], name: str) -> pl.DataFrame:
    """A dict of columns as a frame."""

    def readable(column: Any) -> Any:
        if hasattr(column, "iloc") and column.ndim == 1:
            return _from_pandas(column)
        if isinstance(column, list) and is_compound(_first(column[:100])):
            return series_of(column)
        return native(column) if isinstance(column, np.ndarray) else column

    try:
        frame = pl.DataFrame({key: readable(c) for key, c in columns.items()}, strict=False)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{name} is not a dict of equally long columns: {error}") from None
    # Polars rounds large integers that stand among floats, and blanks those that do not fit.
    altered = (
        column.name
        for column in frame
        if isinstance(columns[column.name], list | tuple)
        and column.dtype.is_numeric()
        and (column.has_nulls() or (column.dtype.is_float() and len(large_rows(column.to_numpy()))))
    )
    return frame.with_columns(series_of(columns[key]).alias(key) for key in altered)


class _DuckDB(Held):
    """A relation, whose columns must come from one execution to stay aligned."""

    keeps_order = False

    def __init__(self, name: str, relation: Any) -> None:
        nested = (kind.id in ("list", "array", "struct", "map") for kind in relation.types)
        super().__init__(name, relation.columns, pl.DataFrame().to_series, nested)
        self._relation = relation

    def whole(self, columns: Sequence[str], numbers: Collection[str] = ()) -> Iterator[Chunk]:
        if not self._fetched.keys() >= set(columns):
            wanted = list(dict.fromkeys([*self._fetched, *columns]))
            places = ", ".join(f"#{self.columns.index(name) + 1}" for name in wanted)
            with reading_errors(self.name, import_module("duckdb").Error):
                frame = pl.DataFrame(self._relation.project(places))
            self._fetched = {n: column.alias(n) for n, column in zip(wanted, frame, strict=True)}
        return super().whole(columns)


def uuid_texts(column: pl.Expr) -> pl.Expr:
    """UUIDs, which Polars holds as bytes, in their usual spelling."""
    digits = column.bin.encode("hex")
    groups = [digits.str.slice(*span) for span in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))]
    return pl.concat_str(groups, separator="-")


def is_uuid(arrow_type: Any) -> bool:
    return getattr(arrow_type, "extension_name", None) == "arrow.uuid"


def _from_arrow(column: Any) -> pl.Series:
    series = pl.Series(column)
    return pl.select(uuid_texts(pl.lit(series))).to_series() if is_uuid(column.type) else series


def _pandas(table: Any, name: str) -> Held:
    table = table.copy(deep=False)  # From pandas 3, the caller's later edits leave this as it is.
    levels = [n for n in table.index.names if n is not None and n not in table.columns]

    def fetch(index: int) -> pl.Series:
        if index < len(levels):
            column = table.index.get_level_values(levels[index]).to_series()
        else:
            column = table.iloc[:, index - len(levels)]
        return _from_pandas(column)

    plain = ("str", "string", "category")  # Reading one value of these would convert them all.
    nested = (
        dtype.kind == "O" and dtype.name not in plain and is_compound(_first(table.iloc[:, index]))
        for index, dtype in enumerate(table.dtypes)
    )
    return Held(name, [*levels, *table.columns], fetch, [*[False] * len(levels), *nested])


def _first(values: Iterable[Any]) -> Any:
    """The first value that is not missing."""
    return next((v for v in values if v is not None and not isinstance(v, float)), None)


def _from_pandas(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return pl.Series(native(column.to_numpy()))
    if is_uuid(getattr(column.dtype, "pyarrow_dtype", None)):
        return _from_arrow(column.array.__arrow_array__())
    if column.dtype.name.startswith("interval"):  # the bins of ``cut`` and ``qcut``
        column = column.astype(object).map(str, na_action="ignore")
    if column.dtype == "category":  # Each category converts once; code -1 takes the null.
        categories = _from_pandas(column.cat.categories.to_series()).extend_constant(None, 1)
        codes = np.minimum(column.cat.codes.to_numpy().astype(np.uint32), len(categories) - 1)
        if column.cat.ordered and categories.dtype == pl.String:
            categories = categories.cast(
                pl.Enum(categories.drop_nulls().unique(maintain_order=True))
            )
        return categories.rechunk().gather(codes)
    # Arrow would give a dict a field for every row's keys, and a pair one type for both sides.
    first = _first(column) if column.dtype == object else None
    listed = isinstance(first, list | np.ndarray) and len(first) and not is_compound(first[0])
    # Mixed objects fail here, and so does text where PyArrow is not installed.
    with suppress(TypeError, ValueError, OverflowError, NotImplementedError, ImportError):
        if (listed or not is_compound(first)) and (
            series := pl.Series(pl.from_pandas(column))
        ).dtype != pl.Binary:  # Not UUIDs.
            return series
    return series_of(column.astype(object).where(column.notna(), None).tolist())


def _records(rows: Sequence[Any], schema: Schema, name: str) -> Reader:
    if not rows:
        raise InputError(f"{name} has no rows.")
    first = rows[0]
    for index, row in enumerate(rows):
        if isinstance(first, Mapping) and isinstance(row, Mapping):
            continue
        if not (isinstance(row, tuple) and isinstance(first, tuple) and len(row) == len(first)):
            raise InputError(
                f"{name}, row {index} is {row!r:.60}. Give dicts, or tuples of one length."
            )
    if isinstance(first, Mapping):
        keys = list({key: None for row in rows for key in row})
        nested = (is_compound(_first(row.get(key) for row in rows[:100])) for key in keys)
        return Held(name, keys, lambda at: series_of([row.get(keys[at]) for row in rows]), nested)
    names = getattr(first, "_fields", None)
    if names is None:
        if schema not in (TRUTH, RUN) or len(first) not in (2, 3):
            raise InputError(f"The tuples in {name} have no field names. Give dicts instead.")
        names = [role.name for role in schema.roles[: len(first)]]
    return Held(
        name, names, lambda index: series_of([row[index] for row in rows]), map(is_compound, first)
    )

"""Reads the pairs to label, and finds the text of each query and item."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed, open_truth
from rankgauge.inputs.tables.no_results import STANDS_IN, stand_ins, with_stand_ins
from rankgauge.inputs.tables.roles import ORDER, find, listing, named, spelled, way_out
from rankgauge.inputs.tables.schemas import (
    GRADE,
    ITEMS,
    PAIR,
    QUERIES,
    SCORE,
    TEXT,
    Role,
    Schema,
    words,
)
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.texts import TEXTS, text_rows, with_text
from rankgauge.labels.model.options import Labelling
from rankgauge.runs.leading import leading, open_runs

_HOW_DEEP = "Say how deep to label it, as in -k 10."
_OF_QUERIES = words("query_text query_string search_query search_term query question keywords")
_OF_ITEMS = tuple(n for n in (TEXT.name, *TEXT.spellings, *TEXT.fallbacks) if n not in _OF_QUERIES)


def read_pairs(
    source: Any, settings: Labelling, reading: Reading, notes: list[Finding]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Each pair once, in the order given, with both texts; and the columns that gave them.

    The stand-ins for queries with no results come last, and have no text.
    """
    columns = dict(reading.columns or {})
    origin = {name: columns.pop(name) for name in TEXTS.values() if name in columns}
    reading = reading.but(columns=columns or None)
    if settings.k:
        pairs = _leading(source, settings.k, reading, origin, notes)
    else:
        pairs = _listed(source, reading, origin, notes)
    empty = pairs.filter(STANDS_IN).select(PAIR).unique(maintain_order=True)
    pairs = pairs.filter(~STANDS_IN)
    tables = (settings.queries, QUERIES), (settings.items, ITEMS)
    for (key, name), (given, schema) in zip(TEXTS.items(), tables, strict=True):
        ids = pairs[key].cast(pl.String)
        texts = pairs.get_column(name, default=ids.clear(len(ids)))
        if given is not None:
            known, origin[name] = _look_up(ids, given, schema, reading, notes)
            texts = ids.replace_strict(known, default=texts, return_dtype=pl.String)
        elif origin.get(name) == key and name not in pairs.columns:
            texts = ids
        elif name not in origin and key == "query" and _are_phrases(ids):
            texts, origin[name] = ids, key
        blank = texts.str.strip_chars().fill_null("") == ""
        if len(missing := ids.filter(blank).unique(maintain_order=True)):
            raise InputError(
                f"There is no text for {counted(len(missing), key)}, such as {missing[0]!r:.80}, "
                f"and a model cannot grade an id. Give each a text in --{schema.name}, or leave "
                f"out its pairs. If the ids are the text, use {way_out(name, key)}."
            )
        if cut := ids.filter(texts.str.len_chars() > (most := settings.max_chars)).n_unique():
            message = f"The text of {counted(cut, key)} was cut to {most:,} characters."
            notes.append(Finding("texts_cut", f"{message} To send more, raise --max-chars."))
        pairs = pairs.with_columns(texts.str.head(most).alias(name))
    distinct = pairs.select(*PAIR, *TEXTS.values()).unique(maintain_order=True)
    if len(twice := distinct.filter(pl.struct(PAIR).is_duplicated())):
        query, item = twice.select(PAIR).row(0)
        raise InputError(f"Query {query!r}, item {item!r} comes with different texts. Keep one.")
    return with_stand_ins(distinct, empty), origin


def _leading(
    source: Any, depth: int, reading: Reading, origin: dict[str, str], notes: list[Finding]
) -> pl.DataFrame:
    """The top pairs of a run, with the texts that it holds."""
    opened = open_runs({"run": source}, reading.to_dict())
    top, table = leading(opened, depth), opened.runs["run"].table
    empty = stand_ins(top.queries.values(), top.tables.values())
    pairs = with_stand_ins(top.tables["run"].select(PAIR), empty)
    notes += top.findings
    if table is None or (texts := _with_texts(table, origin, notes)).width == len(PAIR):
        return pairs
    ids = [pl.col(key).cast(pl.String).alias(f"{key} id") for key in PAIR]
    texts = texts.with_columns(ids).drop(PAIR)
    return pairs.with_columns(ids).join(
        texts, ["query id", "item id"], "left", maintain_order="left"
    )


def _listed(
    source: Any, reading: Reading, origin: dict[str, str], notes: list[Finding]
) -> pl.DataFrame:
    """The pairs of a truth or list, with the texts that it holds."""
    if isinstance(source, list) and all(type(row) is tuple and len(row) == 2 for row in source):
        source = [{"query": query, "item": item} for query, item in source]
    ungraded = reading.but(columns={**(reading.columns or {}), "truth.grade": "none"})
    try:
        listed = open_truth(source, ungraded, "pairs", graded=False)
    except InputError as error:
        if ORDER not in str(error):
            raise
        raise InputError(f"The pairs look like a run. {_HOW_DEEP}") from None
    if (table := listed.table) is None:
        return listed.lists().pairs()
    columns = table.reader.columns
    to_grade = spelled([GRADE.name, *GRADE.spellings, "priority"], columns)
    if not to_grade and spelled([SCORE.name, *SCORE.spellings, "rank"], columns):
        raise InputError(f"{table.name} looks like a run. {_HOW_DEEP}")
    pairs = _with_texts(table, origin, notes)
    notes += table.findings
    return pairs


def _with_texts(table: Table, origin: dict[str, str], notes: list[Finding]) -> pl.DataFrame:
    """A table's pairs, and its columns of text, whose names are added to ``origin``."""
    columns = table.reader.columns
    spare = [column for column in columns if column not in table.stored(PAIR)]
    for name, spellings in zip(TEXTS.values(), (_OF_QUERIES, _OF_ITEMS), strict=True):
        if chosen := origin.get(name):
            column = table.stored([chosen])[0] if chosen in PAIR else named(chosen, columns)
            if column is None:
                raise InputError(f"{table.name} has no column {chosen!r}. {listing(table.reader)}")
        elif (column := find(Role(name, "text", spellings), spare, None)) is None:
            continue
        elif name == "item_text":
            notes += _unused(table, column, spare, name)
        # The role takes a name that no column has, or that column would win.
        origin[name] = column
        table = table.with_roles(Role(f"{name} chosen", "text", (column,), nullable=True))
    pairs = table.collect([*PAIR, *(f"{name} chosen" for name in origin)])
    return pairs.rename(lambda name: name.removesuffix(" chosen"))


def _look_up(
    ids: pl.Series, source: Any, schema: Schema, reading: Reading, notes: list[Finding]
) -> tuple[dict[str, str], str]:
    """The ids' texts in a table of queries or items, and the column that holds them."""
    table, role = open_keyed(source, schema, reading), f"{schema.name}.text"
    if (described := with_text(table)) is None:
        raise InputError(
            f"{table.name} has no column of text. Name one with {way_out(role, 'NAME')}."
        )
    (column,) = described.stored([TEXT.name])
    if schema == ITEMS:
        notes += _unused(table, column, table.reader.columns, role)
    known: dict[str, str] = {}
    for id, text in text_rows(described, ids.unique()):
        if known.setdefault(id, text) != text:
            raise InputError(
                f"{table.name} has different texts for {id!r:.80}. Keep one, or join them."
            )
    return known, column


def _unused(table: Table, read: str, columns: Sequence[str], role: str) -> Iterator[Finding]:
    """Names a column of items' text that the model does not see."""
    if others := [column for column in spelled(_OF_ITEMS, columns) if column != read]:
        message = (
            f"The model reads {read!r} of {table.name}, and not {others[0]!r}. Choose with "
            f"{way_out(role, 'NAME')}, or join them in one column."
        )
        yield Finding("unused_text", message)


def _are_phrases(ids: pl.Series) -> bool:
    """Whether queries go by their text, as in a search log: most have two words or more."""
    phrases = ids.unique().str.contains(r"\p{L}\s+\p{L}")
    return 2 * phrases.sum() > len(phrases)

"""Reads the pairs to label, and finds the text of each query and item."""

from dataclasses import replace
from typing import Any

import polars as pl

from rankgauge.base.display import counted
from rankgauge.base.errors import InputError
from rankgauge.base.results import Finding
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import open_keyed, open_truth
from rankgauge.inputs.tables.roles import chosen_columns, find, named, spelled, way_out
from rankgauge.inputs.tables.schemas import (
    GRADE,
    ITEMS,
    QUERIES,
    SCORE,
    TEXT,
    TRUTH,
    Role,
    words,
)
from rankgauge.inputs.texts import text_column, texts_of
from rankgauge.labels.model.options import Labelling
from rankgauge.runs.leading import leading, open_runs

PAIR, TEXTS = ["query", "item"], ["query_text", "item_text"]
_ASKS = words("query_text query_string search_query search_term query question keywords")
_SPELLINGS = {
    "query_text": _ASKS,
    "item_text": tuple(n for n in (TEXT.name, *TEXT.spellings, *TEXT.fallbacks) if n not in _ASKS),
}


def read_pairs(
    source: Any, settings: Labelling, reading: Reading, notes: list[Finding]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Each pair once, in the order given, with both texts; and the columns that gave them."""
    if settings.k:
        top = leading(open_runs({"run": source}, reading.to_dict()), settings.k)
        pairs, origin = top.tables["run"].select(PAIR), {}
        notes += top.findings
    else:
        pairs, origin = _listed(source, reading, notes)
    tables = {"query": (settings.queries, QUERIES), "item": (settings.items, ITEMS)}
    for (key, (given, schema)), name in zip(tables.items(), TEXTS, strict=True):
        ids = pairs[key].cast(pl.String)
        texts = pairs.get_column(name, default=pl.Series([None] * len(ids), dtype=pl.String))
        if given is not None:
            table = open_keyed(given, schema, reading)
            if (column := text_column(table)) is None:
                raise InputError(
                    f"{table.name} has no column of text. Name one with "
                    f"{way_out(f'{schema.name}.text', 'NAME')}."
                )
            known, origin[name] = texts_of(table, ids.unique()), column
            texts = ids.replace_strict(known, default=texts, return_dtype=pl.String)
        elif name not in origin and key == "query" and _are_phrases(ids):
            texts, origin[name] = ids, key
        missing = ids.filter(texts.str.strip_chars().fill_null("") == "").unique(
            maintain_order=True
        )
        if len(missing):
            raise InputError(
                f"There is no text for {counted(len(missing), key)}, such as {missing[0]!r:.80}, "
                f"and a model cannot grade an id. Give each a text in --{schema.name}, or leave "
                f"out its pairs. If the ids are the text, use {way_out(name, key)}."
            )
        if cut := ids.filter(texts.str.len_chars() > settings.max_chars).n_unique():
            message = (
                f"The text of {counted(cut, key)} was cut to {settings.max_chars:,} characters."
            )
            notes.append(Finding("texts_cut", f"{message} Raise max_chars to send more."))
        pairs = pairs.with_columns(texts.str.head(settings.max_chars).alias(name))
    distinct = pairs.unique(maintain_order=True)
    if len(twice := distinct.filter(pl.struct(PAIR).is_duplicated())):
        query, item = twice.select(PAIR).row(0)
        raise InputError(
            f"Query {query!r}, item {item!r} is listed with different texts. Keep one."
        )
    return distinct.select(*PAIR, *TEXTS), origin


def _listed(
    source: Any, reading: Reading, notes: list[Finding]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The pairs of any truth or list, whose grades are ignored, with the texts that it holds."""
    if (
        isinstance(source, list)
        and source
        and all(type(s) is tuple and len(s) == 2 for s in source)
    ):
        source = [{"query": query, "item": item} for query, item in source]
    ungraded = reading.but(columns={**(reading.columns or {}), "truth.grade": "none"})
    listed = open_truth(source, ungraded, "pairs", graded=False)
    if (table := listed.table) is None:
        return listed.lists().pairs(), {}
    columns, origin = table.reader.columns, {}
    graded = spelled([GRADE.name, *GRADE.spellings, "priority"], columns)
    if not graded and spelled([SCORE.name, *SCORE.spellings, "rank"], columns):
        raise InputError(f"{table.name} looks like a run. Say how deep to label it, as in -k 10.")
    spare = [column for column in columns if column not in table.stored(PAIR)]
    for name, spellings in _SPELLINGS.items():
        role = Role(name, "text", spellings, nullable=True)
        chosen = chosen_columns(TRUTH, reading).get(name)
        if column := named(chosen, columns) if chosen else find(role, spare, None):
            origin[name], table = column, table.with_roles(replace(role, spellings=(column,)))
    pairs = table.collect([*PAIR, *origin])
    notes += table.findings
    return pairs, origin


def _are_phrases(ids: pl.Series) -> bool:
    """Whether queries go by their text, as in a search log: most have two words or more."""
    phrases = ids.unique().str.contains(r"\p{L}\s+\p{L}")
    return 2 * phrases.sum() > len(phrases)

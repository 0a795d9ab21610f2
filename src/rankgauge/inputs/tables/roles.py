"""Decides which column fills which role, and says so where the reader could be misled."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.list_names import names_items, names_list, spellings_of
from rankgauge.inputs.tables.reader import Reader
from rankgauge.inputs.tables.schemas import (
    DISTANCE,
    GRADE,
    ITEM,
    ITEMS,
    QUERIES,
    RANK,
    RUN,
    SCORE,
    TEXT,
    TRUTH,
    Role,
    Schema,
)
from rankgauge.inputs.tables.schemas import bare as bare
from rankgauge.inputs.tables.values import grades_hint, holds_numbers

ORDER = "The truth comes first, then the run."
_TIMES = r"ts|.*(time|timestamp|date)|createdat|updatedat"
# A column that is named like a key gives way to an id, which stands for the same thing.
_QUERY_IDS = "qid queryid topicid topicnumber questionid"
_BETTER_IDS = {
    "query querytext querystring searchquery searchterm": _QUERY_IDS,
    "querytext": "query",
    "topic question keyword keywords": "id",
    "doc": "docid docno documentid",
    "docid": "docno",  # PyTerrier's docid is a row of its index.
    "item": "itemid",
    "user": "userid",
    "document passage product movie article url": "objectid resultid contentid chunkid",
}
_ORDERS = ("score", "rank", "distance")


class ColumnError(InputError):
    """A table's columns do not tell their roles."""


def spelled(spellings: Iterable[str], columns: Sequence[str]) -> list[str]:
    wanted = set(map(bare, spellings))
    return [column for column in columns if bare(column) in wanted]


def chosen_columns(schema: Schema, reading: Reading) -> dict[str, str]:
    """The entries of ``columns=`` that concern this table, by role."""
    given, prefix = reading.columns or {}, f"{schema.name}."
    aimed = {key.removeprefix(prefix): c for key, c in given.items() if key.startswith(prefix)}
    return {key: column for key, column in given.items() if "." not in key} | aimed


def declined(reader: Reader, schema: Schema, reading: Reading) -> set[str]:
    """The roles for which ``columns=`` says "none": there is no such column."""
    if named("none", reader.columns):
        return set()
    return {role for role, c in chosen_columns(schema, reading).items() if c.casefold() == "none"}


def item_column(columns: Sequence[str], chosen: Mapping[str, str]) -> str | None:
    """The column that is named as the item. ``id`` is not, as it may be the query's."""
    usual = (c for c in columns if bare(c) in spellings_of(ITEM) and bare(c) != "id")
    return ("item" in chosen and named(chosen["item"], columns)) or next(usual, None)


def judges(reader: Reader, schema: Schema, reading: Reading) -> list[str]:
    """The columns that ``grade=Ann+Bob`` names, whose mean is the grade."""
    wanted = chosen_columns(schema, reading).get("grade", "") if schema == TRUTH else ""
    if "+" not in wanted or wanted in reader.columns:
        return []
    columns = []
    for name in wanted.split("+"):
        if not (column := named(name, reader.columns)):
            raise InputError(f"{reader.name} has no column {name!r} to grade by. {listing(reader)}")
        columns.append(column)
    return list(dict.fromkeys(columns))


def count_roles(cells: Sequence[str], schema: Schema, reading: Reading) -> tuple[bool, int]:
    """Whether a header of ``cells`` would fill every required role, and how many roles in all."""
    chosen, present = chosen_columns(schema, reading), set(map(bare, cells))
    lists = (c for c in cells if bare(c) not in ("id", "score", "rating", "grade", "relevance"))
    if schema in (TRUTH, RUN) and any(names_items(c) or names_list(c, schema.name) for c in lists):
        present.add("item")
    filled = [
        role
        for role in schema.roles
        if present & spellings_of(role) or bare(chosen.get(role.name, role.name)) in present
    ]
    return bool(filled) and all(r in filled for r in schema.roles if r.required), len(filled)


def match(reader: Reader, schema: Schema, reading: Reading) -> dict[str, str]:
    """The column that fills each role, for the roles that one fills."""
    chosen, roles = chosen_columns(schema, reading), {role.name: role for role in schema.roles}
    # One map serves several runs, so "none" hides no run's score or rank.
    absent = declined(reader, schema, reading) - {"score", "rank"}
    found = {"grade": graders[0]} if (graders := judges(reader, schema, reading)) else {}
    if schema == RUN:
        roles["distance"] = DISTANCE
    for name in roles.keys() & chosen.keys():
        if name not in found and (column := named(chosen[name], reader.columns)):
            found[name] = column
    free = [column for column in reader.columns if column not in found.values()]
    problems, hints = [], {}
    for name, role in roles.items():
        if name in found or name in absent or (name == "distance" and found.keys() & _ORDERS):
            continue
        others = spelled(roles.keys() - {name} - found.keys(), free)
        candidates = _candidates(role, [c for c in free if c not in others], schema)
        if not candidates and name == "grade" and reading.grades:
            candidates = _labelled(reader, free, reading.grades)
        if len(candidates) > 1:
            problems.append(f"{' and '.join(map(repr, candidates))} could each be the {name}")
            hints[name] = candidates[0]
        if candidates:
            found[name] = candidates[0]
            free.remove(candidates[0])
    if reading.columns:
        _check_choices(reader, schema, reading, found)
    needed = [name for name, role in roles.items() if role.required]
    needed += ["grade"] * bool(schema == TRUTH and reading.grades)
    if missing := [name for name in needed if name not in found]:
        # The value's column is probably misnamed too, if there are more columns than ids.
        value = {TRUTH: "grade", RUN: "score"}.get(schema)
        if (
            value
            and len(free) > len(missing)
            and not {value, *_ORDERS} & {*found, *absent, *missing}
        ):
            missing.append(value)
        problems.append(f"has no {' and no '.join(f'{name} column' for name in missing)}")
        hints |= dict.fromkeys(missing, "NAME")
    if problems:
        wide = schema in (TRUTH, RUN) and "item" in missing and len(reader.columns) > 2
        raise ColumnError(
            f"{reader.name}{': ' if len(problems) > bool(missing) else ' '}"
            f"{', and it '.join(problems) if missing else '; '.join(problems)}. "
            + f"{listing(reader)} " * bool(missing)
            + f"Say which with {ways_out(hints)}."
            + " For a matrix with a column for each item, use rg.evaluate_scores." * wide
            + " If that is a row of data, add a header above it."
            * bool(missing and schema in (QUERIES, ITEMS))
        )
    return {name: found[name] for name in roles if name in found}


def _candidates(role: Role, columns: Sequence[str], schema: Schema) -> list[str]:
    """The columns with the best claim to a role. A nested key has the weakest."""
    found = spelled([role.name, *role.spellings], columns) or spelled(role.fallbacks, columns)
    if not found and role.required:
        inner = {c: bare(c.partition(".")[2]) for c in columns if "." in c}
        usual = spellings_of(role) - {"id"}
        found = [
            c for c in inner if inner[c] in usual or (inner[c] == "id" and spelled(usual, [c[:-3]]))
        ]
    if len(found) > 1 and schema.name != "log":  # In a log, query_id may be the request.
        for texts, ids in _BETTER_IDS.items():
            if spelled(ids.split(), found):
                found = [column for column in found if bare(column) not in texts.split()]
    return found


def _labelled(reader: Reader, columns: Sequence[str], labels: Iterable[str]) -> list[str]:
    """The columns whose first rows hold some of ``labels``."""
    known = {label.casefold() for label in labels}
    columns = [column for column in columns if column not in reader.nested]
    first = reader.sample(columns) if columns else pl.DataFrame()
    texts = {c: {str(v).casefold() for v in first[c].drop_nulls()} for c in columns if c in first}
    return [c for c, seen in texts.items() if 2 * len(seen & known) >= len(seen) > 0]


def find(role: Role, columns: Sequence[str], chosen: str | None) -> str | None:
    """The column for a role that a caller adds by name."""
    for wanted in filter(None, [chosen, role.name, *role.spellings, *role.fallbacks]):
        if column := named(wanted, columns):
            return column
    return None


def check_values(reader: Reader, schema: Schema, found: dict[str, str], reading: Reading) -> None:
    """Refuse a truth and a run that were swapped, or whose columns could be mistaken."""
    rest = [column for column in reader.columns if column not in found.values()]
    absent = declined(reader, schema, reading)
    if schema == TRUTH:
        sure = "grade" in found and (
            bare(found["grade"]) != "score" or "grade" in chosen_columns(schema, reading)
        )
        role, filled = "grade", "grade" in found or "grade" in absent
        sure = sure or "grade" in absent
        clues = spelled([RANK.name] if filled else SCORE.spellings, [] if sure else rest)
    elif schema == RUN:
        role, filled = "score", bool({*found, *absent} & {*_ORDERS})
        clues = spelled([GRADE.name, *GRADE.spellings], [] if filled else rest)
    else:
        return
    if clues:
        raise ColumnError(
            f"{reader.name} was given as the {schema.name}, but its column {clues[0]!r} belongs "
            f"in a {'run' if schema == TRUTH else 'truth'}. {ORDER} If they are in that order, "
            f"use {way_out(role, found.get(role, clues[0]))}."
        )
    rest = [column for column in rest if not re.fullmatch(_TIMES, bare(column))]
    by_id = bare(found.get("item", "")) == "id" and "item" not in chosen_columns(schema, reading)
    if rest and by_id and _counts_rows(reader.sample([found["item"]])[found["item"]]):
        raise InputError(
            f"{reader.name}: {found['item']!r} counts the rows, so it may not be the item. Say "
            f"which column is, as in {way_out('item', rest[0])}."
        )
    labels = [
        c for c in rest if re.search("label|grade|relevan|rating|judge?ment|verdict", bare(c))
    ]
    if labels and not filled and schema == TRUTH:
        raise ColumnError(
            f"{reader.name} has no grade column, but {labels[0]!r} may be one. Say so with "
            f"{grade_hint(reader, labels[0])}, or give every row grade 1 with "
            f"{way_out('grade', 'none')}."
        )


def _counts_rows(ids: pl.Series) -> bool:
    texts = ids.cast(pl.String, strict=False).to_list()
    return len(texts) > 1 and any(
        texts == [str(i + at) for i in range(len(texts))] for at in (0, 1)
    )


def grade_hint(reader: Reader, column: str) -> str:
    """How to take the grade from ``column``, whether it holds numbers or text labels."""
    first = reader.sample([column]).get_column(column, default=pl.Series(dtype=pl.String))
    if column in reader.nested or not first.count() or holds_numbers(first):
        return way_out("grade", re.sub(r"^field (?=\d+$)", "", column))
    return grades_hint(first)


def way_out(role: str, column: str) -> str:
    return ways_out({role: column})


def ways_out(columns: Mapping[str, str]) -> str:
    """How to name these columns, as flags and in Python."""
    pairs = [f"{role}={column}" for role, column in columns.items()]
    flags = [pair if re.fullmatch(r"[\w=.:-]+", pair) else shlex.quote(pair) for pair in pairs]
    entries = json.dumps(columns, ensure_ascii=False)
    return f"--column {' --column '.join(flags)} (in Python, columns={entries})"


def listing(reader: Reader) -> str:
    shown = ", ".join(f"{column[:60]!r}" for column in reader.columns[:20])
    return f"Its columns are {shown}{', ...' if len(reader.columns) > 20 else '.'}"


def named(wanted: str, columns: Sequence[str]) -> str | None:
    return wanted if wanted in columns else next(iter(spelled([wanted], columns)), None)


def _check_choices(reader: Reader, schema: Schema, reading: Reading, found: dict[str, str]) -> None:
    """One map serves every table of a call, so an entry that does not fit may be another's."""
    from difflib import get_close_matches

    roles = [role.name for role in schema.roles] + ["distance"] * (schema == RUN)
    settled = declined(reader, schema, reading) | (
        {"grade"} if judges(reader, schema, reading) else set()
    )
    known = {role.name for other in (TRUTH, RUN, QUERIES, ITEMS) for role in other.roles}
    known |= {DISTANCE.name, TEXT.name}
    known |= {"request", "position", "user", "variant", "time", "event"}  # A log's roles.
    for key in reading.columns or {}:
        table = key.rpartition(".")[0]
        if table != schema.name and get_close_matches(table.lower(), [schema.name], cutoff=0.65):
            raise InputError(f"Unknown table {table!r} in {key!r}. Did you mean {schema.name!r}?")
    for name, wanted in chosen_columns(schema, reading).items():
        if name not in roles:
            nearest = get_close_matches(name.lower(), roles, n=1, cutoff=0.7)
            nearest += [r.name for r in schema.roles if spelled(r.spellings, [name])]
            if nearest and name not in known and named(wanted, reader.columns):
                raise InputError(f"Unknown role {name!r} in columns. Did you mean {nearest[0]!r}?")
        elif name not in settled and not named(wanted, reader.columns):
            used = found.get(name)
            if wanted.isdecimal() and used == name:  # A numbered field has its role's name.
                continue
            if schema == RUN and name in _ORDERS:
                used = used or next(filter(None, map(found.get, _ORDERS)), None)
            problem = f"no column {wanted!r} for the {name}"
            if used is None or f"{schema.name}.{name}" in (reading.columns or {}):
                raise InputError(f"{reader.name} has {problem}. {listing(reader)}")
            if used != name or get_close_matches(wanted, [c for c in reader.columns if c != used]):
                reader.note(f"{name}_column_absent", f"there is {problem}, so {used!r} was used.")

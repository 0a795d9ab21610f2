"""Decides which column fills which role, and says so where the reader could be misled."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.reader import Reader
from rankgauge.inputs.tables.schemas import (
    DISTANCE,
    GRADE,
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

ORDER = "The truth comes first, then the run."
_TIMES = r"ts|.*(time|timestamp|date)|createdat|updatedat"
_ORDERS = ("score", "rank", "distance")


@lru_cache(maxsize=4096)
def bare(name: str) -> str:
    """``name`` without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold() or name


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
    if _named("none", reader.columns):
        return set()
    return {role for role, c in chosen_columns(schema, reading).items() if c.casefold() == "none"}


def judges(reader: Reader, schema: Schema, reading: Reading) -> list[str]:
    """The columns that ``grade=Ann+Bob`` names, whose mean is the grade."""
    wanted = chosen_columns(schema, reading).get("grade", "") if schema == TRUTH else ""
    if "+" not in wanted or wanted in reader.columns:
        return []
    columns = []
    for name in wanted.split("+"):
        if not (column := _named(name, reader.columns)):
            raise InputError(f"{reader.name} has no column {name!r} to grade by. {listing(reader)}")
        columns.append(column)
    return list(dict.fromkeys(columns))


def count_roles(cells: Sequence[str], schema: Schema, reading: Reading) -> tuple[bool, int]:
    """Whether a header of ``cells`` would fill every required role, and how many roles in all."""
    chosen, present = chosen_columns(schema, reading), set(map(bare, cells))
    filled = [
        role
        for role in schema.roles
        if present & _all_spellings(role) or bare(chosen.get(role.name, role.name)) in present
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
        if name not in found and (column := _named(chosen[name], reader.columns)):
            found[name] = column
    free = [column for column in reader.columns if column not in found.values()]
    for name, role in roles.items():
        if name in absent or (name == "distance" and found.keys() & _ORDERS):
            continue
        others = spelled(roles.keys() - {name} - found.keys(), free)
        open_to_role = [column for column in free if column not in others]
        candidates = spelled([name, *role.spellings], open_to_role)
        if name in found or not (candidates := candidates or spelled(role.fallbacks, open_to_role)):
            continue
        if schema == QUERIES:  # Beside an id, such a column is the query's text.
            candidates = [c for c in candidates if not spelled(TEXT.spellings, [c])] or candidates
        if len(candidates) > 1:
            raise InputError(
                f"{reader.name}: {' and '.join(map(repr, candidates))} could each be the {name}. "
                f"Say which with {way_out(name, candidates[0])}."
            )
        found[name] = candidates[0]
        free.remove(candidates[0])
    if reading.columns:
        _check_choices(reader, schema, reading, found)
    for name, role in roles.items():
        if role.required and name not in found:
            raise InputError(
                f"{reader.name} has no {name} column. {listing(reader)} "
                f"Say which it is with {way_out(name, 'NAME')}."
                + " For a matrix with a column for each item, use rg.evaluate_scores."
                * (schema in (TRUTH, RUN) and "item" not in found and len(reader.columns) > 2)
            )
    return {name: found[name] for name in roles if name in found}


def find(role: Role, columns: Sequence[str], chosen: str | None) -> str | None:
    """The column for a role that a caller adds by name."""
    for wanted in filter(None, [chosen, role.name, *role.spellings, *role.fallbacks]):
        if column := _named(wanted, columns):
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
        raise InputError(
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
    labels = [c for c in rest if re.search("label|grade|relevan|rating|judge?ment", bare(c))]
    if labels and not filled and schema == TRUTH:
        raise InputError(
            f"{reader.name} has no grade column, but {labels[0]!r} may be one. If it holds "
            f"numbers, use {way_out('grade', labels[0])}. Otherwise turn it into numbers, or "
            f"give every row grade 1 with {way_out('grade', 'none')}."
        )


def _counts_rows(ids: pl.Series) -> bool:
    texts = ids.cast(pl.String, strict=False).to_list()
    return len(texts) > 1 and any(
        texts == [str(i + at) for i in range(len(texts))] for at in (0, 1)
    )


def way_out(role: str, column: str) -> str:
    flag = f"{role}={column}"
    flag = flag if re.fullmatch(r"[\w=.-]+", flag) else f'"{flag}"'
    return f'--column {flag} (in Python, columns={{"{role}": "{column}"}})'


def listing(reader: Reader) -> str:
    shown = ", ".join(f"{column[:60]!r}" for column in reader.columns[:20])
    return f"Its columns are {shown}{', ...' if len(reader.columns) > 20 else '.'}"


@lru_cache(maxsize=256)
def _all_spellings(role: Role) -> frozenset[str]:
    return frozenset(map(bare, [role.name, *role.spellings, *role.fallbacks]))


def _named(wanted: str, columns: Sequence[str]) -> str | None:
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
            if nearest and name not in known and _named(wanted, reader.columns):
                raise InputError(f"Unknown role {name!r} in columns. Did you mean {nearest[0]!r}?")
        elif name not in settled and not _named(wanted, reader.columns):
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

"""Reads several raters' grades into one table: rater, query, item, grade and model."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import polars as pl

from rankgauge.base.display import brief, counted, natural
from rankgauge.base.errors import InputError
from rankgauge.base.ragged import owners
from rankgauge.base.results import Finding
from rankgauge.evaluation.comparing.compare import name_runs
from rankgauge.evaluation.model_labelled import SOURCE, with_models
from rankgauge.inputs.keys.grouping import alike
from rankgauge.inputs.lists import Lists
from rankgauge.inputs.objects.documents import MOST_COLUMNS
from rankgauge.inputs.options import Reading
from rankgauge.inputs.sources import Input, open_keyed, open_truth
from rankgauge.inputs.tables.roles import count_roles, listing, named, spelled, way_out
from rankgauge.inputs.tables.schemas import (
    ITEM,
    PAIR,
    QUERY,
    RANK,
    TEXT,
    TRUTH,
    Role,
    Schema,
    words,
)
from rankgauge.inputs.tables.table import Table
from rankgauge.inputs.tables.unused import possible_values
from rankgauge.inputs.tables.values import is_compound
from rankgauge.labels.agreement.options import Agreeing
from rankgauge.scoring.judgments import Judgments

MOST_RATERS = 1000
_PEOPLE = words("rater annotator assessor judge grader labeler labeller reviewer worker")
_RATER = Role("rater", "id", tuple(f"{who}{end}" for who in _PEOPLE for end in ("", "id", "name")))
_NO_RATERS = (RANK.name, *RANK.spellings, TEXT.name, *TEXT.spellings, "priority", "score")
# Words in the names of columns that sum up the raters' grades, or describe them.
_DERIVED = re.compile(
    r"(^|[\W_])(mean|avg|average|median|majority|consensus|final|merged|total|sum|count|raters"
    r"|(dis)?agree(ment)?|match|diff(erence)?|confidence)($|[\W_])",
    re.IGNORECASE,
)
_WAYS = (
    "Give several truths, or one table with a column for each rater (--raters A,B) or with a "
    f"rater column, which you can name with {way_out('rater', 'NAME')}."
)


def read_ratings(
    given: Any, settings: Agreeing, reading: Reading, notes: list[Finding]
) -> pl.DataFrame:
    """One row for each rater and pair. ``rater`` is an enum in the order given."""
    truths, wide = _several(given, reading), False
    if truths is None:
        truths = _split(given, settings, reading, notes)
        wide = len(truths) > 1
    elif settings.raters:
        raise InputError("raters names the columns of one table, but several truths were given.")
    frames: dict[str, pl.DataFrame] = {}
    for name, source in truths.items():
        truth = open_truth(source, reading, name).with_roles(SOURCE, *[_RATER] * (not wide))
        if truth.table and "grade" in truth.columns:
            truth.table.skips_blank_grades = True
        for rater, lists in _by_rater(truth, name, alone=len(truths) == 1):
            if rater in frames:
                raise InputError(f"Two raters are named {rater!r}. Rename one.")
            frames[rater] = _graded(lists, rater, settings.combine, notes)
        # In a column for each rater, blanks are usual, and the result counts each one's grades.
        usual = "unrated_pairs" if wide else None
        notes += [note for note in truth.findings if note not in notes and note.code != usual]
    if len(frames) < 2:
        raise InputError(f"There is one rater, {next(iter(frames))!r}. {_WAYS}")
    if wide and not settings.raters:
        _refuse_unlike({column: frame["grade"] for column, frame in frames.items()})
    ids = (pl.concat(alike(*(frame[name] for frame in frames.values()))) for name in PAIR)
    rest = pl.concat(frame.drop(PAIR) for frame in frames.values())
    return rest.with_columns(*ids, pl.col("rater").cast(pl.Enum([*frames])))


def _several(given: Any, reading: Reading) -> dict[str, Any] | None:
    """The truths by name, unless ``given`` is one table, such as a dict of columns."""
    first = given[0] if isinstance(given, list | tuple) and given else given
    if isinstance(first, Mapping):
        in_columns = count_roles([*map(str, islice(first, MOST_COLUMNS))], TRUTH, reading)[0]
        if in_columns and (first is given or not any(map(is_compound, first.values()))):
            return None
    elif not isinstance(given, list | tuple):
        return None
    if len(given) < 2:
        raise InputError(f"There {'is one truth' if given else 'are no truths'}. {_WAYS}")
    return {re.sub(r"^run (?=\d+$)", "rater ", n): t for n, t in name_runs(given).items()}


def _split(
    source: Any, settings: Agreeing, reading: Reading, notes: list[Finding]
) -> dict[str, Any]:
    """One table as it is if it has a rater column, or else as a truth for each rater's column."""
    table = open_keyed(source, Schema(TRUTH.name, (QUERY, ITEM)), reading, "labels")

    def truth(**chosen: str) -> Input:
        aimed = {f"truth.{role}": column for role, column in chosen.items()}
        columns = {**(reading.columns or {}), **aimed}
        return open_truth(table.reader, reading.but(columns=columns))

    if not settings.raters and "rater" in (rated := table.with_roles(_RATER)).columns:
        rows = rated.collect([*PAIR, "rater"])
        if rows["rater"].n_unique() > 1 and not rows.select(PAIR).is_duplicated().any():
            raise InputError(
                f"{table.name} has one row for each pair, so no two raters in "
                f"{rated.stored(['rater'])[0]!r} graded the same. If that column holds grades, "
                "name each rater's column with --raters A,B. Otherwise check that the ids match."
            )
        return {table.name: truth()}
    columns = _rater_columns(table, settings, reading, notes)
    if len(columns) > 1:
        return {column: truth(grade=column) for column in columns}
    if sources := spelled([SOURCE.name], table.reader.columns):
        return {table.name: truth(rater=sources[0])}
    raise InputError(f"{table.name} shows one rater at most. {listing(table.reader)} {_WAYS}")


def _rater_columns(
    table: Table, settings: Agreeing, reading: Reading, notes: list[Finding]
) -> list[str]:
    spare = [column for column in table.reader.columns if column not in table.stored(PAIR)]
    for name in settings.raters:
        if not named(name, spare):
            raise InputError(f"{table.name} has no rater {name!r}. {listing(table.reader)}")
    if settings.raters:
        return [*dict.fromkeys(named(name, spare) or name for name in settings.raters)]
    known = {label.casefold() for label in reading.grades or ()}

    def holds_labels(column: str) -> bool:
        values = (value for some in table.reader.values_of(column) for value in some)
        return bool(known) and any(str(value).strip().casefold() in known for value in values)

    free = [c for c in spare if not spelled(_NO_RATERS, [c]) and not _DERIVED.search(c)]
    graded = possible_values(table.reader, TRUTH, free)
    columns = [column for column in free if column in graded or holds_labels(column)]
    unused = ", ".join(repr(column) for column in spare if column not in columns)
    message = f"{table.name}: these columns were read as raters: {', '.join(map(repr, columns))}"
    if len(columns) > 1:
        message += f"; and not {unused}" * bool(unused)
        notes.append(Finding("rater_columns", f"{message}. Choose others with --raters."))
    return columns


def _refuse_unlike(columns: Mapping[str, pl.Series]) -> None:
    """Columns that were guessed to be raters' must use the same grades, but for a few slips."""
    scales = [{*grades.unique()} for grades in columns.values() if len(grades) >= 10]
    if not scales:
        return
    shared = pl.Series([*set.intersection(*scales)], dtype=pl.Float64).implode()
    if any((~own.is_in(shared)).sum() > max(4, len(own) / 10) for own in columns.values()):
        ranges = ", ".join(
            f"{name!r} has {own.n_unique():,} values from {brief(own.min())} to {brief(own.max())}"
            for name, own in islice(columns.items(), 12)
        )
        raise InputError(
            f"The columns hold unlike values, so some may not be raters' grades: {ranges}. "
            "Name the raters' columns with --raters A,B."
        )


def _by_rater(truth: Input, name: str, alone: bool) -> Iterator[tuple[str, Lists]]:
    lists = truth.lists()
    if lists.values is None:
        raise InputError(f"{name} lists items without grades. Add a grade for each pair.")
    if lists.frame is None or "rater" not in truth.columns:
        yield name, lists
        return
    parts = lists.frame.with_row_index("row").partition_by("rater", as_dict=True)
    if len(parts) > MOST_RATERS:
        raise InputError(
            f"{truth.name} has {len(parts):,} raters, and the limit is {MOST_RATERS:,}. "
            f"If that is the wrong column, use {way_out('rater', 'NAME')}."
        )
    for (rater,), part in sorted(parts.items(), key=lambda entry: natural(entry[0][0])):

        def place(row: int, rows: pl.Series = part["row"], rater: object = rater) -> str:
            return f"{truth.place(rows[row])}, rater {rater!r}"

        label = str(rater) if alone else f"{name}/{rater}" if len(parts) > 1 else name
        yield label, Lists.from_frame(part, truth.name, place)


def _graded(lists: Lists, rater: str, combine: str | None, notes: list[Finding]) -> pl.DataFrame:
    known = Judgments.prepare(lists, combine)
    if repeats := int(lists.starts[-1]) - len(known.grades):
        rule = f"combined by {combine}" if combine else "the equal copies count once"
        message = f"{rater} graded a pair again, in {counted(repeats, 'row')}; {rule}."
        notes.append(Finding("repeated_judgments", message))
    rows = pl.DataFrame(
        {"query": known.queries.gather(owners(known.starts)), "item": known.items}
    ).with_columns(grade=known.grades.astype(float) + 0.0, rater=pl.lit(rater))
    if itself := re.search(r"(?s)(?:^|/)model:(.+)", rater):
        return rows.with_columns(model=pl.lit(itself[1]))
    return with_models(rows, lists)

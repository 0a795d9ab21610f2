"""Keeps an output from replacing work that cannot be made again, such as people's grades."""

from pathlib import Path

import polars as pl

from rankgauge.base.errors import InputError
from rankgauge.inputs.files import open_file
from rankgauge.inputs.options import Reading
from rankgauge.inputs.tables.list_names import spellings_of
from rankgauge.inputs.tables.no_results import NO_RESULTS
from rankgauge.inputs.tables.reader import Reader
from rankgauge.inputs.tables.schemas import ITEM, PAIR, QUERY, TEXT, TRUTH, bare
from rankgauge.live.template import is_tuned

_OF_RUNS = {"rank", "score", "engine_score", "title", NO_RESULTS}


def refuse_loss(path: str, command: str) -> None:
    """Raise if the file at ``path`` holds grades, texts or an engine that somebody wrote."""
    try:
        if Path(path).suffix.lower() == ".toml":
            spare = is_tuned(path)
        else:
            spare = _is_spare(open_file(path, TRUTH, Reading()), command)
    except InputError:
        with open(path, "rb") as file:  # It is no table, unless it has another encoding.
            spare = b"\0" not in (head := file.read(1 << 16)) and head.isascii()
    if not spare:
        raise InputError(
            f"{path} holds grades or other work, which would be lost. Choose another name, or "
            "delete it first."
        )


def _is_spare(reader: Reader, command: str) -> bool:
    columns, names = {*reader.columns}, {*map(bare, reader.columns)}

    def all_match(column: str, pattern: str) -> bool:
        cells = (chunk.frame[column].cast(pl.String) for chunk in reader.chunks([column]))
        return all(each.fill_null("").str.contains(pattern).all() for each in cells)

    if not names & spellings_of(ITEM):
        return not (names & spellings_of(QUERY) and names & {*map(bare, ("text", *TEXT.spellings))})
    if (rest := columns - {*PAIR}) <= _OF_RUNS and rest:  # Scores of one digit are grades.
        return rest != {"score"} or not all_match("score", r"^\d(\.0*)?$")
    if rest == {"grade", "source"}:  # label keeps these grades, and adds its own.
        return command == "label" and all_match("source", "^model:")
    if rest == {"grade", "raters", "source"} or {"grade", "impressions", "source"} <= rest:
        return True
    return bool("grade" in rest and rest & {"rank", "priority"} and all_match("grade", "^$"))

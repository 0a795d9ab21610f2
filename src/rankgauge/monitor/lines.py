"""A line of the journal: how it spells a request's actions, and how two lines become one."""

import json
from collections.abc import Mapping
from functools import lru_cache

# A line's fields. ``marks`` spells each graded position as "position:grade", and "c" for a click;
# ``strays`` holds, as JSON, the actions on items that the ranking lacks.
COLUMNS = ("request", "user", "group", "time", "marks", "strays", "ranking")
ORPHAN = "?"  # the marks of actions that came without a ranking, and so are no request yet
BETWEEN = "\x1f"  # the items of a ranking
FEW = 20  # actions, past which searching the ranking for each would take quadratic time

Acts = dict[str, tuple[float, bool]]  # each item's strongest grade, and whether it was clicked
Group = tuple[str, tuple[tuple[str, str], ...]]  # a variant and its segments


def unite(first: str, repeat: str, groups: Mapping[int, Group]) -> str:
    """One line for a request seen twice, whichever came first.

    It has the actions of both and the longer ranking. Its user, variant, segments and time are
    those of the earlier, where a line that is only an action counts as the later.
    """
    lines = [first.split("\t"), repeat.split("\t")]
    if (
        lines[0][4:] == lines[1][4:]
        and lines[0][2] == lines[1][2]
        and int(lines[0][3]) <= int(lines[1][3])
    ):
        return first
    lines.sort(key=lambda fields: (fields[4] == ORPHAN, int(fields[3])))
    acts: Acts = {}
    rankings = []
    for *_, marks, strays, page in lines:
        rankings.append(ranking := page.split(BETWEEN) if page else [])
        merge_acts(acts, {ranking[position - 1]: act for position, act in read_marks(marks)})
        merge_acts(acts, json.loads(strays or "{}"))
    (request, user, group, time, marks, *_), ranking = lines[0], max(rankings, key=len)
    if groups[int(group)] == (groups[int(lines[1][2])][0], ()):
        group = lines[1][2]
    placed, strays = place_acts(acts, ranking)
    marks = marks if marks == ORPHAN else placed
    return "\t".join([request, user, group, time, marks, strays, BETWEEN.join(ranking)])


def substance(line: str) -> tuple[object, ...]:
    """What a line adds to the sums, however its actions are ordered."""
    _, user, group, time, marks, strays, _ = line.split("\t")
    return user, group, time, set(marks.split()), bool(strays)


def read_marks(marks: str) -> list[tuple[int, tuple[float, bool]]]:
    """Each marked position, ascending, with its grade and whether it was clicked."""
    pairs = (mark.split(":") for mark in set(marks.split()) - {ORPHAN})
    return sorted((int(at), (float(act.rstrip("c")), act[-1] == "c")) for at, act in pairs)


def place_acts(acts: Acts, ranking: list[str]) -> tuple[str, str]:
    """A line's marks and strays."""
    marks, strays = [], {}
    find = ranking.index
    if len(acts) > FEW:
        find = {item: at for at, item in reversed([*enumerate(ranking)])}.__getitem__  # type: ignore[assignment]
    for item, act in acts.items():
        try:
            marks.append(spell_mark(find(item), act))
        except (ValueError, KeyError):
            strays[item] = act
    return " ".join(marks), json.dumps(strays) if strays else ""


@lru_cache(maxsize=4096)
def spell_mark(index: int, act: tuple[float, bool]) -> str:
    return f"{index + 1}:{act[0]!r}{'c' * act[1]}"


def merge_acts(acts: Acts, more: Acts) -> None:
    for item, (grade, clicked) in more.items():
        known = acts.get(item, (0.0, False))
        acts[item] = (max(grade, known[0]), clicked or known[1])

"""Checks live samples and spells each as one line of the journal."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from hashlib import blake2b
from itertools import compress, repeat
from typing import Any, TypeVar

import numpy as np

from rankgauge.base.errors import InputError, unknown
from rankgauge.inputs.keys.ids import as_text, checked_id
from rankgauge.inputs.logs.schema import STANDARD_ACTIONS, usual_name
from rankgauge.inputs.tables.values import parse_time
from rankgauge.monitor.lines import (
    BETWEEN,
    FEW,
    ORPHAN,
    Acts,
    Group,
    merge_acts,
    place_acts,
    spell_mark,
)

FIELDS = ("user", "variant", "ranking", "clicks", "request", "actions", "segments", "time")
MOST_ITEMS, MOST_SEGMENTS, LONGEST_NAME = 10_000, 10, 200
_KNOWN = set(FIELDS)

T = TypeVar("T")


class RowError(InputError):
    """A fault in one sample of a batch."""

    row = 0


class Speller:
    def __init__(self, grades: Mapping[str, float], salt: bytes) -> None:
        self._grades = dict.fromkeys(STANDARD_ACTIONS, 0.0)
        self._grades |= {usual_name(name): grade for name, grade in grades.items()}
        self._shown = self._grades.pop("impression", 0.0)
        self._click = (self._grades["click"], True)
        self._click_mark = spell_mark(0, self._click).removeprefix("1")
        self._hasher = blake2b(digest_size=8, salt=salt)

    def lines(self, samples: list[Any], now: int, number: Callable[[Any, Any], str]) -> str:
        """A line for each sample. ``number`` gives the id of a variant with its segments."""
        try:
            return self._by_field(samples, now, number)
        except RowError as error:
            if error.row:  # An earlier row may have a fault in a later field.
                self.lines(samples[: error.row], now, number)
            raise

    def _by_field(self, samples: list[Any], now: int, number: Callable[[Any, Any], str]) -> str:
        """Working field by field lets one check pass a whole batch of the usual kind."""
        if set(map(type, samples)) != {dict} or not (given := set().union(*samples)) <= _KNOWN:
            samples, given = _each(_fields, samples), _KNOWN
        absent: list[Any] = [None] * len(samples)
        columns: list[list[Any]] = [
            [*map(dict.get, samples, repeat(name))] if name in given else absent for name in FIELDS
        ]
        users, variants, rankings, clicks, requests, actions, segments, times = columns
        if (pages := _plain_pages(rankings)) is None:
            rankings = _each(_ranking, rankings)
            pages = list(map(BETWEEN.join, rankings))
        marks = _each(self._marks, rankings, clicks, actions)
        users = self._hashes(users, "user")
        if segments is absent and set(map(type, variants)) == {str}:
            groups = _each(cache(lambda variant: number(variant, None)), variants)
        else:
            groups = _each(number, variants, segments)
        if times is not absent:
            times = _each(lambda time: str(now if time is None else int(_seconds(time))), times)
        else:
            times = [str(now)] * len(times)
        if not all(requests := self._hashes(requests, "request")):
            # A sample with no id is never repeated, so its ranking is not needed again.
            pages = [request and page for request, page in zip(requests, pages, strict=True)]
        rows = zip(requests, users, groups, times, marks, pages, strict=True)
        return "\n".join(map("\t".join, rows))

    def _marks(self, ranking: list[str], clicks: Any, actions: Any) -> str:
        """A line's marks and strays."""
        if actions is None and type(clicks) is list and len(clicks) <= FEW and not self._shown:
            marks = ""
            try:  # The usual sample: a few clicks, all in the ranking.
                for item in clicks:
                    at = ranking.index(str(item) if type(item) is int else item)
                    marks += f"{at + 1}{self._click_mark} "
                return marks + "\t"
            except (ValueError, TypeError):
                pass
        marks, strays = place_acts(self._acts(ranking, clicks, actions), ranking)
        return f"{ORPHAN if strays and not ranking else marks}\t{strays}"

    def _hashes(self, ids: list[Any], field: str) -> list[str]:
        """Only a request's id may be left out, and then has no hash."""
        if (kinds := set(map(type, ids))) == {int}:
            ids = list(map(str, ids))
        elif kinds != {str} or not all(ids):
            ids = _each(lambda v: "" if v is None and field == "request" else _id(v, field), ids)
        hashes, fresh = [], self._hasher.copy
        for text in ids:
            hasher = fresh()
            hasher.update(text.encode("utf-8", "surrogatepass"))
            hashes.append(text and hasher.hexdigest()[:15])  # 60 bits fit SQLite's integers.
        return hashes

    def _acts(self, ranking: list[str], clicks: Any, actions: Any) -> Acts:
        acts = {} if clicks is None else dict.fromkeys(_items(clicks, "clicks"), self._click)
        if self._shown:
            merge_acts(acts, dict.fromkeys(ranking, (self._shown, False)))
        if actions is not None and not isinstance(actions, Mapping):
            raise InputError(f"actions cannot be {actions!r:.60}. Map each action to its items.")
        for name, items in actions.items() if actions else ():
            action = name if name in self._grades else usual_name(f"{name!s:.60}")
            if action not in self._grades:
                raise InputError(f"{unknown('action', action, self._grades)} Or give it a grade.")
            act = (self._grades[action], action == "click")
            merge_acts(acts, dict.fromkeys(_items(items, action), act))
        return acts


def _each(convert: Callable[..., T], *columns: list[Any]) -> list[T]:
    """``map``, with the row of any fault."""
    done: list[T] = []
    try:
        done.extend(map(convert, *columns))
    except InputError as error:
        fault = RowError(str(error))
        fault.row = len(done)
        raise fault from None
    return done


def _fields(sample: Any) -> dict[str, Any]:
    if not isinstance(sample, Mapping):
        raise InputError(f"a sample cannot be {sample!r:.60}. Give an object with its fields.")
    for name in sample:
        if name not in _KNOWN:
            raise InputError(
                f"there is no field {name!r:.60}. The fields are: {', '.join(FIELDS)}."
            )
    return dict(sample)


def _ranking(items: Any) -> list[str]:
    if items is None:
        raise InputError("the ranking is missing. Give the items shown, in order.")
    return _items(items, "ranking")


def _plain_pages(rankings: list[Any]) -> list[str] | None:
    """The rankings as a line spells them, if all are lists of printable ASCII ids."""
    if set(map(type, rankings)) != {list} or max(lengths := [*map(len, rankings)]) > MOST_ITEMS:
        return None
    try:
        pages = list(map(BETWEEN.join, rankings))
    except TypeError:
        return None
    text = BETWEEN.join(["", *compress(pages, lengths), ""])
    if not text.isascii():
        return None
    codes = np.frombuffer(text.encode(), np.uint8)
    breaks = (codes < 32) | (codes == 127)  # the separators, and whatever else is not printable
    parted = np.count_nonzero(breaks) == sum(lengths) + 1 and not (breaks[1:] & breaks[:-1]).any()
    return pages if parted else None


def _id(value: object, field: str) -> str:
    if type(value) is str and value:
        return value
    if (text := as_text(value)) is None:
        state = "is missing" if value is None else f"cannot be {value!r:.60}"
        raise InputError(f"the {field} {state}. Give text or a number.")
    return text


def group_of(variant: object, segments: object) -> Group:
    def name(value: object, field: str) -> str:
        """Without the differences that nobody can see, as when it is read from a file."""
        text = _id(value, field)
        text = re.sub("[\xa0\u202f]", " ", unicodedata.normalize("NFC", text)).strip()
        if not 0 < len(text) <= LONGEST_NAME or re.search(
            r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text
        ):
            raise InputError(
                f"the {field} cannot be {value!r:.60}. "
                f"Give up to {LONGEST_NAME} printable characters."
            )
        return text

    segments = {} if segments is None else segments
    if not isinstance(segments, Mapping) or len(segments) > MOST_SEGMENTS:
        raise InputError(
            f"segments cannot be {segments!r:.60}. Map up to {MOST_SEGMENTS} names to their values."
        )
    given = (
        (by, value) for by, value in segments.items() if value is not None and str(value).strip()
    )
    pairs = sorted((name(by, "segment"), name(value, "segment")) for by, value in given)
    return name(variant, "variant"), tuple(pairs)


def _items(items: Any, field: str) -> list[str]:
    """Ids as text that holds no separator of a line."""
    if type(items) is not list:
        unordered = field == "ranking" and isinstance(items, set | frozenset)
        if unordered or isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
            raise InputError(f"{field} cannot be {items!r:.60}. Give a list of item ids.")
        items = list(items)
    if len(items) > MOST_ITEMS:
        raise InputError(f"{field} has {len(items):,} items. Give at most {MOST_ITEMS:,}.")
    if (kinds := set(map(type, items))) == {int}:
        return list(map(str, items))
    if kinds <= {str} and "".join(items).isprintable() and all(items):
        return items  # type: ignore[no-any-return]
    texts = (checked_id(item, field) for item in items)
    return [text if text.isprintable() else ascii(text) for text in texts]


def _seconds(time: Any) -> float:
    if type(time) in (int, float) and 0 <= time < 1e11:
        return time  # type: ignore[no-any-return]
    if as_text(time) is None or isinstance(time, bool) or time in (math.inf, -math.inf):
        raise InputError(f"time cannot be {time!r:.60}. Give ISO 8601 text or epoch seconds.")
    return parse_time(time).timestamp()

"""Checks live samples, and turns them into a batch of requests with hashed ids."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from hashlib import blake2b
from itertools import repeat
from operator import iadd
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.options import number
from rankgauge.base.ragged import Array
from rankgauge.experiments.interleaving import NO_TEAM
from rankgauge.inputs.keys.ids import as_text, checked_id
from rankgauge.inputs.logs.schema import usual_name
from rankgauge.inputs.tables.values import parse_time
from rankgauge.monitor.requests import INTERLEAVED, NO_ID, NO_VARIANT, RECORD, Amounts, Batch, Group

FIELDS = (
    *("user", "variant", "ranking", "clicks", "request", "actions", "segments", "time"),
    *("business", "experiment", "teams"),
)
MOST_SAMPLES, MOST_ITEMS, MOST_SEGMENTS, MOST_AMOUNTS, LONGEST_NAME = 10_000, 10_000, 10, 20, 200
CLOCK_SKEW = 300  # seconds by which a sample may be ahead of its arrival
_KNOWN = set(FIELDS)
_ABSENT = object()
_amount = number(-1e18, 1e18)
_action_name = lru_cache(maxsize=256)(usual_name)

T = TypeVar("T")


class RowError(InputError):
    """A fault in one sample of a batch."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class Checked(NamedTuple):
    """One experiment's samples. Until they are stored, their groups are indices in ``groups``."""

    batch: Batch
    groups: list[Group]
    rows: list[int] | range  # among all the samples that were given


def check(samples: list[Any], now: int, salt: bytes, experiment: str) -> dict[str, Checked]:
    """The samples by experiment. Working field by field lets one test pass a whole usual batch."""
    if set(map(type, samples)) != {dict} or not (given := set().union(*samples)) <= _KNOWN:
        samples = _each(_fields, samples)
        given = set().union(*samples)

    def column(name: str, default: object = None) -> list[Any]:
        if name not in given:
            return [default] * len(samples)
        return list(map(dict.get, samples, repeat(name), repeat(default)))

    records = np.zeros(len(samples), RECORD)
    rankings, clicks = _lists(column("ranking"), _ranking), _lists(column("clicks", []), _clicks)
    details: dict[str, list[Any]] = {"ranking": rankings, "clicks": clicks}
    records["user"] = hash_ids(column("user", _ABSENT), "user", salt)
    records["request"] = hash_ids(column("request"), "request", salt)
    segments = column("segments") if "segments" in given else None
    variants, teams = column("variant", _ABSENT), None
    if "teams" in given:
        teams = _each(_teams, column("teams"), rankings, variants)
        variants = [
            v if own is None else INTERLEAVED for v, own in zip(variants, teams, strict=True)
        ]
    groups, records["group"] = _groups(variants, segments)
    times = _each(_seconds, column("time")) if "time" in given else [None] * len(samples)
    records["time"] = [now if own is None else own for own in times] if "time" in given else now
    records["future"] = records["time"] > now + CLOCK_SKEW
    if "actions" in given:
        pairs = _each(_actions, clicks, column("actions"))
        details["clicks"], details["actions"] = map(list, zip(*pairs, strict=True))
    columns = rankings, details["clicks"], details.get("actions", column("actions"))
    records["shown"] = all(rankings) or [
        bool(ranking or not (own or more)) for ranking, own, more in zip(*columns, strict=True)
    ]
    if "business" in given:
        details["amounts"] = _each(_amounts, column("business"), *columns, times)
    batch = Batch(records, {name: own for name, own in details.items() if any(own)})
    if teams and teams.count(None) < len(teams):
        batch.details["teams"] = teams
    if "experiment" not in given:
        return {experiment: Checked(batch, groups, range(len(samples)))}
    by_name: dict[str, list[int]] = {}
    names = _each(
        lambda own: experiment if own is None else name_of(own, "experiment"), column("experiment")
    )
    for row, name in enumerate(names):
        by_name.setdefault(name, []).append(row)
    return {name: Checked(batch.take(rows), groups, rows) for name, rows in by_name.items()}


def name_of(value: object, field: str) -> str:
    """A name without the differences that nobody can see, as when it is read from a file."""
    text = _id(value, field)
    if len(text) <= 2 * LONGEST_NAME and (name := _cleaned(text)):
        return name
    raise InputError(
        f"the {field} cannot be {value!r:.60}. Give up to {LONGEST_NAME} printable characters."
    )


def storable(text: str) -> str:
    """Text with any half of a surrogate pair spelled out, since UTF-8 cannot hold one."""
    return text.encode(errors="backslashreplace").decode()


@lru_cache(maxsize=20_000)
def _cleaned(text: str) -> str | None:
    text = re.sub("[\xa0\u202f]", " ", unicodedata.normalize("NFC", text)).strip()
    bad = len(text) > LONGEST_NAME or re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text)
    return None if bad else text


def _each(convert: Callable[..., T], *columns: list[Any]) -> list[T]:
    """``map``, with the row of any fault."""
    done: list[T] = []
    try:
        done.extend(map(convert, *columns))
    except InputError as error:
        raise RowError(str(error), len(done)) from None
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


def _id(value: object, field: str) -> str:
    if type(value) is str and value:
        return value
    if value is _ABSENT or (text := as_text(value)) is None:
        state = "is missing" if value is None or value is _ABSENT else f"cannot be {value!r:.60}"
        raise InputError(f"the {field} {state}. Give text or a number.")
    return text


def hash_ids(ids: list[Any], field: str, salt: bytes) -> Array:
    """60 bits of each id's hash, or ``NO_ID`` for one that is blank."""
    if (kinds := set(map(type, ids))) == {int}:
        ids = list(map(str, ids))
    elif kinds != {str} or not all(ids):
        ids = _each(lambda own: "" if _lacks_id(own, field) else _id(own, field), ids)
    digests, fresh = [], blake2b(digest_size=8, salt=salt).copy
    for text in ids:
        hasher = fresh()
        hasher.update(text.encode("utf-8", "surrogatepass"))
        digests.append(hasher.digest())
    hashes = (np.frombuffer(b"".join(digests), ">u8") >> 4).astype(np.int64)
    return hashes if all(ids) else np.where(list(map(bool, ids)), hashes, NO_ID)


def _lacks_id(value: object, field: str) -> bool:
    """A logged-out visitor may be null, empty text or NaN, as in a log."""
    if field == "user" and isinstance(value, str | float):
        return value == "" or value != value
    return value is None


def _groups(variants: list[Any], segments: list[Any] | None) -> tuple[list[Group], list[int]]:
    """The distinct groups, and each sample's index among them."""
    groups: dict[Group, int] = {}
    known: dict[object, int] = {}

    def index(variant: Any, segments: Any) -> int:
        spelling: object = (variant, type(variant))  # Python would take True for 1.
        try:
            if segments is not None:
                spelling = (spelling, *segments.items(), *map(type, segments.values()))
            return known[spelling]
        except KeyError:
            found = known[spelling] = groups.setdefault(_group(variant, segments), len(groups))
            return found
        except (TypeError, AttributeError):
            return groups.setdefault(_group(variant, segments), len(groups))

    if segments is None and set(map(type, variants)) == {str}:
        with suppress(InputError):  # A fault is met again below, where its row is known.
            by_name = {variant: index(variant, None) for variant in dict.fromkeys(variants)}
            return list(groups), list(map(by_name.__getitem__, variants))
    indices = _each(index, variants, segments or [None] * len(variants))
    return list(groups), indices


def _group(variant: object, segments: object) -> Group:
    segments = {} if segments is None else segments
    if not isinstance(segments, Mapping) or len(segments) > MOST_SEGMENTS:
        raise InputError(
            f"segments cannot be {segments!r:.60}. Map up to {MOST_SEGMENTS} names to their values."
        )
    given = ((by, value) for by, value in segments.items() if not _is_blank(value))
    pairs = sorted({name_of(by, "segment"): name_of(own, "segment") for by, own in given}.items())
    return NO_VARIANT if _is_blank(variant) else name_of(variant, "variant"), tuple(pairs)


def _is_blank(value: object) -> bool:
    return value is None or not str(value).strip()


def _lists(column: list[Any], convert: Callable[[Any], list[str]]) -> list[list[str]]:
    """Each sample's items as text. A column of lists of text needs no work."""
    if set(map(type, column)) == {list} and max(map(len, column)) <= MOST_ITEMS:
        items: list[Any] = reduce(iadd, column, [])
        try:
            "".join(items).encode()
            if all(items):
                return column
        except (TypeError, UnicodeError):
            pass
    return _each(convert, column)


def _ranking(items: Any) -> list[str]:
    if items is None:
        raise InputError("the ranking is missing. Give the items shown, in order.")
    return _items(items, "ranking")


def _clicks(items: Any) -> list[str]:
    return [] if items is None else _items(items, "clicks")


def _items(items: Any, field: str) -> list[str]:
    if type(items) is not list:
        unordered = field == "ranking" and isinstance(items, set | frozenset)
        if unordered or isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
            raise InputError(f"{field} cannot be {items!r:.60}. Give a list of item ids.")
        items = list(items)
    if len(items) > MOST_ITEMS:
        raise InputError(f"{field} has {len(items):,} items. Give at most {MOST_ITEMS:,}.")
    if (kinds := set(map(type, items))) == {int}:
        return list(map(str, items))
    if kinds <= {str} and all(items) and "".join(items).isprintable():
        return items  # type: ignore[no-any-return]
    return [storable(checked_id(item, field)) for item in items]


def _teams(teams: Any, ranking: list[str], variant: object) -> list[str | None] | None:
    if teams is None:
        return None
    if isinstance(teams, str | bytes | Mapping | set) or not isinstance(teams, Iterable):
        raise InputError(f"teams cannot be {teams!r:.60}. Give a list, with each item's team.")
    if len(teams := list(teams)) != len(ranking):
        raise InputError(
            f"the ranking has {len(ranking):,} items and teams has {len(teams):,}. Give each "
            "item's team, or null where neither is credited."
        )
    if variant is not _ABSENT and not _is_blank(variant):
        raise InputError(
            f"there are both teams and the variant {variant!r:.60}. For an interleaving test, "
            "give a null variant; for an A/B test, leave out teams."
        )
    return [None if str(own).strip().lower() in NO_TEAM else name_of(own, "team") for own in teams]


def _actions(clicks: list[str], actions: Any) -> tuple[list[str], dict[str, list[str]] | None]:
    """The clicks from both fields, and the items of each other action."""
    if actions is None:
        return clicks, None
    if not isinstance(actions, Mapping):
        raise InputError(f"actions cannot be {actions!r:.60}. Map each action to its items.")
    found: dict[str, list[str]] = {}
    for name, given in actions.items():
        action = _action_name(storable(f"{name!s:.{LONGEST_NAME}}"))
        if items := _items(given, action):
            found[action] = found.get(action, []) + items
    return clicks + found.pop("click", []), found or None


def _amounts(
    business: Any, ranking: list[str], clicks: list[str], actions: Any, time: int | None
) -> list[list[Any]] | None:
    """A sample's ``Amounts``, in the form that they have when read back from JSON."""
    if business is None:
        return None
    if not isinstance(business, Mapping) or len(business) > MOST_AMOUNTS:
        raise InputError(
            f"business cannot be {business!r:.60}. Map up to {MOST_AMOUNTS} names to numbers."
        )
    values = {}
    for name, value in business.items():
        try:
            if value is not None and not (isinstance(value, float) and math.isnan(value)):
                values[name_of(name, "amount's name")] = _amount(value)
        except InputError:
            raise
        except (ValueError, OverflowError):
            raise InputError(
                f"{name!r:.60} cannot be {value!r:.60}. Give a finite number."
            ) from None
    by_action = {"click": clicks} | (actions or {})
    pairs = sorted({(action, item) for action, items in by_action.items() for item in items})
    return [list(Amounts(values, bool(ranking), [*map(list, pairs)], time))] if values else None


def _seconds(time: Any) -> int | None:
    if time is None:
        return None
    if type(time) in (int, float) and 0 <= time < 1e11:
        return int(time)
    if as_text(time) is None or isinstance(time, bool) or time in (math.inf, -math.inf):
        raise InputError(f"time cannot be {time!r:.60}. Give ISO 8601 text or epoch seconds.")
    return int(parse_time(time).timestamp())

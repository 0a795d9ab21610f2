"""What the name of a column says about the lists in it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from rankgauge.inputs.tables.schemas import DISTANCE, GRADE, ITEM, RANK, SCORE, Role, Schema, bare

_ITEMS = r"(item|doc|document|product|passage|page|movie|article|chunk|context|sku)?(id)?s?"
_LISTS = {
    "run": r"(rec|recommendation|recommended|result|hit|prediction|predicted|pred|ypred|ranking"
    r"|ranked|retrieved|match|matches|neighbou?r|candidate|top(k|n|\d+)|score)",
    "truth": r"(relevant|rating|judge?ment|qrel|groundtruth|truth|ytrue|gold|expected|actual"
    r"|positive|label|grade|relevance|target|heldout|holdout)",
    "log": r"(impression|shown|displayed|result|hit|slate)",
}
VALUE_ROLES = (GRADE, SCORE, RANK, DISTANCE)


@lru_cache(maxsize=256)
def spellings_of(*roles: Role) -> frozenset[str]:
    return frozenset(bare(s) for r in roles for s in (r.name, *r.spellings, *r.fallbacks))


def singular(name: str, *roles: Role) -> str:
    """``labels`` as ``label``, if that spells one of ``roles``."""
    return name[:-1] if name[-1:] in "sS" and bare(name[:-1]) in spellings_of(*roles) else name


@lru_cache(maxsize=4096)
def names_list(name: str, table: str) -> bool:
    """Whether ``name`` is usual for the lists of a ``run``, a ``truth`` or a ``log``."""
    last = bare(name.rpartition(".")[2])
    return table in _LISTS and bool(re.fullmatch(f"{_LISTS[table]}{_ITEMS}(list)?", last))


def names_items(name: str) -> bool:
    """Whether ``name`` is that of the item, or of several."""
    return re.sub("(s|list)$", "", bare(name.rpartition(".")[2])) in spellings_of(ITEM)


def keyed_by_item(name: str, keys: Iterable[Any]) -> bool:
    """Whether a dict called ``name`` maps items to values, as opposed to being a record."""
    plural = name[-1:] == "s" and names_items(name)
    if not (plural or names_list(name, "truth") or names_list(name, "run")):
        return False
    return not names_fields(keys)


def names_fields(keys: Iterable[Any]) -> bool:
    """Whether these are the keys of a record about items."""
    known = spellings_of(ITEM, *VALUE_ROLES)
    texts = (bare(key) for key in keys if isinstance(key, str))
    return any(key in known or key.removesuffix("s") in known or key == "hits" for key in texts)


def lists_items(schema: Schema) -> bool:
    """Whether a table has several items for each query or request."""
    return any(role.name == "item" for role in schema.roles[1:])

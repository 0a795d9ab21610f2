"""The options that bring business goals into nDCG. Nothing heavy is imported here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rankgauge.base.errors import InputError
from rankgauge.base.options import Settings, mapping, number, option, source, switch, whole

# Each option, and another that it cannot work without.
_NEEDS = [
    (name, "items") for name in ("cold_start", "half_life", "affinity", "history", "sponsored")
]
_NEEDS += [("half_life", "as_of"), ("as_of", "half_life"), ("freshness", "half_life")]
_NEEDS += [("cold_start similar", "vectors")]
_NEEDS += [("new_since", "cold_start")]


def _cold_start(value: Any) -> float | str:
    named = isinstance(value, str) and value[:1].isalpha()
    return str(value) if named else float(number(0)(value))


def _blend(value: Any) -> dict[str, float]:
    weights = mapping(str, number(0))(value)
    if not (total := sum(weights.values())):
        raise ValueError("give at least one objective a weight above 0")
    return {name: round(weight / total, 15) for name, weight in weights.items()}


@dataclass(frozen=True)
class Business(Settings):
    """Options for business goals."""

    items: Any = option(None, "table of item attributes: text, category, published...", source)
    cold_start: float | str | None = option(
        None,
        "grade of a new item with no judgment: a number, a column of items, or similar",
        _cold_start,
    )
    new_since: Any = option(
        None, "items published from this date are new (default: the column new says)", source
    )
    vectors: Any = option(
        None, "table of item and content vector, for similar and list_diversity", source
    )
    neighbours: int = option(5, "judged items that a similar grade draws on", whole(1))
    half_life: float | None = option(
        None, "days of age in which an item's gain halves", number(0, strict=True)
    )
    as_of: Any = option(None, "the date at which ages are taken", source)
    affinity: Any = option(None, "table of user, attribute and affinity, which scales gain", source)
    history: Any = option(None, "table of user and item, to learn affinities from", source)
    attribute: str = option("category", "the items' column for affinity and diversity")
    blend: Mapping[str, float] | None = option(
        None,
        "weights of relevance, freshness, diversity and columns of items, as relevance=3,margin=1",
        _blend,
        repeat=True,
    )
    sponsored: bool = option(False, "also score sponsored and organic results apart", switch)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = {
            n for n, value in self.to_dict().items() if value is not None and value is not False
        }
        given |= {"cold_start similar"} if self.cold_start == "similar" else set()
        given |= {"freshness"} & {*(self.blend or ())}
        for name, needed in [*_NEEDS, *((column, "items") for column in self.value_columns)]:
            if (name in given or name in self.value_columns) and needed not in given:
                flag = needed.replace("_", "-")
                raise InputError(f"{name} needs {needed}. Add --{flag} (the same name in Python).")
        if {"affinity", "history"} <= given:
            raise InputError("Give affinity, or a history to learn it from, but not both.")

    @property
    def value_columns(self) -> list[str]:
        """The blend's objectives that are columns of the items table."""
        return [n for n in self.blend or () if n not in ("relevance", "freshness", "diversity")]

    @property
    def personal(self) -> bool:
        return self.affinity is not None or self.history is not None

    @property
    def reshapes_gain(self) -> bool:
        return bool(self.cold_start is not None or self.half_life or self.personal or self.blend)

"""The options of a comparison and its gate. Nothing heavy is imported here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rankgauge.base.errors import InputError, unknown
from rankgauge.base.options import Settings, capped, number, option, switch, whole

TESTS = ("t", "randomisation", "bootstrap", "wilcoxon")
MOST_DRAWS = 10**7


def _test(value: Any) -> str:
    name = str(value).lower().replace("randomization", "randomisation")
    if name not in TESTS:
        raise unknown("test", value, TESTS)
    return name


def _margin(value: Any) -> float | dict[str, float]:
    if not isinstance(value, Mapping):
        given = value if isinstance(value, list | tuple) else [value]
        if len(given) == 1 and "=" not in str(given[0]):
            return float(number(0)(given[0]))
        # A comma between brackets belongs to a metric's name.
        pieces = re.split(r",(?![^(]*\)|[^[]*\])", ",".join(map(str, given)))
        value = {name: margin for name, _, margin in (piece.rpartition("=") for piece in pieces)}
    if not value or not all(value):
        raise ValueError("give one number, or one for each metric, as in ndcg@10=0.01,map=0.02")
    return {str(name).strip(): number(0)(margin) for name, margin in value.items()}


@dataclass(frozen=True)
class Comparing(Settings):
    """Options of the test and the gate."""

    test: str = option(
        "t", f"the paired test: {', '.join(TESTS)}", _test, also=[*TESTS, "randomization"]
    )
    draws: int = option(
        10_000, "draws of the randomisation and bootstrap tests", capped(whole(99), MOST_DRAWS)
    )
    seed: int = option(0, "seed of those draws", whole())
    top: int = option(5, "how many of the queries that lost and gained most to list", whole())
    all_pairs: bool = option(False, "also test each run against every other", switch)
    margin: float | Mapping[str, float] | None = option(
        None,
        "gate a release: the largest loss to accept, or one for each metric, as in "
        "ndcg@10=0.01,map=0.02; exit status 0 is pass, 1 fail, 3 inconclusive",
        _margin,
        repeat=True,
    )
    gate_segments: bool = option(False, "hold each segment of --by to the margin too", switch)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gate_segments and self.margin is None:
            raise InputError("gate_segments needs a margin. Give one, such as --margin 0.01.")

    def method(self) -> dict[str, Any]:
        drawn = {"draws": self.draws, "seed": self.seed}
        return {
            "test": self.test,
            **(drawn if self.test in ("randomisation", "bootstrap") else {}),
            "interval": "bootstrap t" if self.test == "bootstrap" else "t",
            "correction": "holm",
            **({"all_pairs": True} if self.all_pairs else {}),
            **({} if self.margin is None else {"margin": self.margin}),
            **({"gate_segments": True} if self.gate_segments else {}),
        }

"""The options of a comparison and its gate. Nothing heavy is imported here."""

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
    margin: float | None = option(
        None,
        "gate a release: the largest loss to accept; exit status 0 is pass, 1 fail, 3 inconclusive",
        number(0),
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
            **({} if self.margin is None else {"margin": self.margin}),
            **({"gate_segments": True} if self.gate_segments else {}),
        }

"""Options of the click models and of the inverse-propensity estimate."""

from dataclasses import dataclass
from typing import ForwardRef

from rankgauge.base.options import Settings, number, option, several, whole

MODELS = ("pbm", "swaps", "random", "sdbn")
MAX_REQUESTS_HELP = (
    "set aside ids with more requests than this, as robots (default: a limit far beyond the "
    "activity of the other users)"
)


def curve(value: object) -> tuple[float, ...]:
    """A parser of examination chances by position, scaled so that the first is 1."""
    chances = several(number(0, strict=True))(getattr(value, "propensity", value))
    if not chances:
        raise ValueError("give a number above 0 for each position")
    return tuple(chance / chances[0] for chance in chances)


@dataclass(frozen=True)
class Bias(Settings):
    """Options of the click model."""

    model: str | None = option(
        None,
        "the click model to report (default: random if enough lists were shuffled; else pbm, "
        "unless random swaps contradict it)",
        choices=MODELS,
    )
    depth: int | None = option(None, "estimate only this many positions", whole(1))
    per: str | None = option(
        None,
        "an item is equally attractive within each query, each user, or everywhere "
        "(default: the first that the log has)",
        choices=("query", "user", "item"),
    )
    max_requests: int | None = option(None, MAX_REQUESTS_HELP, whole(1))


@dataclass(frozen=True)
class Replay(Settings):
    """Options of the estimate."""

    k: int = option(10, "the cutoff of the DCG", whole(1), flag="-k --k")
    clip: float = option(100.0, "the largest weight that one click may get", number(1))
    discount: str = option(
        "examination",
        "weigh ranks by examination, which gives clicks per request, or by 1/log2(rank+1)",
        choices=("examination", "log"),
    )
    order: str | None = option(None, "the run's column to rank by", choices=("score", "rank"))
    propensity: tuple[float, ...] | None = option(
        None,
        "known examination chances by position, as 1,0.6,0.4, in place of a model",
        curve,
        also=[ForwardRef("PositionBias")],
    )

"""Options that turn behaviour into grades."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ForwardRef

from rankgauge.base.options import Settings, mapping, number, option, source, switch, whole
from rankgauge.clicks.options import MAX_REQUESTS_HELP, curve

DEFAULT_GRADES = {"click": 1.0, "cart": 2.0, "purchase": 3.0}
LEARNT = "learnt"


def _smoothing(value: object) -> float | str:
    try:
        return LEARNT if value == LEARNT else float(number(0)(value))
    except ValueError:
        raise ValueError(f"give a number, 0 or more, or {LEARNT}") from None


@dataclass(frozen=True)
class Judging(Settings):
    """Options for grading."""

    grades: Mapping[str, float] | None = option(
        None,
        "each action's grade; impression and thresholds such as rating>=4 may have one too "
        "(default: click=1,cart=2,purchase=3)",
        mapping(str, number(0)),
        repeat=True,
    )
    dwell: Mapping[float, float] | None = option(
        None,
        "the grade that a dwell time earns from each threshold up, as 30=2,120=3",
        mapping(number(0), number(0)),
        repeat=True,
    )
    per: str | None = option(
        None,
        "pool the traffic of each query or each user, or judge every request alone "
        "(default: the first that the log has)",
        choices=("query", "user", "request"),
    )
    min_impressions: int = option(1, "leave out items shown less often than this", whole(1))
    max_requests: int | None = option(None, MAX_REQUESTS_HELP, whole(1))
    smoothing: float | str | None = option(
        None,
        "examinations at the mean grade added to each item, or learnt; smoothed grades suit "
        "training, and cannot compare rankers (default: 0, or learnt if position bias remains)",
        _smoothing,
        also=[LEARNT],
    )
    debias: bool = option(True, "correct for position where the log allows it", switch)
    propensity: tuple[float, ...] | None = option(
        None,
        "known examination chances by position, as 1,0.6,0.4, in place of a model",
        curve,
        also=[ForwardRef("PositionBias")],
    )
    half_life: float | None = option(
        None, "days in which an impression's weight halves", number(0, strict=True)
    )
    since: object = option(None, "use only traffic from this date or time on", source)
    until: object = option(None, "use only traffic up to and including this date or time", source)
    label_weight: float | None = option(
        None,
        "make each label a prior worth this many examinations (default: labels win)",
        number(0, strict=True),
    )
    combine: str | None = option(
        None, "how to settle labels that disagree", choices=("max", "mean", "last")
    )
    rescale: bool = option(True, "put behaviour's grades on the labels' scale", switch)

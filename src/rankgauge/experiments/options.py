"""Options of A/B tests and of the sample-size planner."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rankgauge.base.options import Settings, mapping, number, option, several, source, switch, whole
from rankgauge.inputs.keys.ids import as_text
from rankgauge.labels.behaviour.options import Judging
from rankgauge.scoring.options import Options

_LARGEST_K = 1_000_000


def _same_as(group: type[Settings], name: str) -> Any:
    """An option that another group declares."""
    spec = group.__dataclass_fields__[name]
    return option(spec.default, **spec.metadata)


def _name(value: Any) -> str:
    if (text := as_text(value)) is None:
        raise ValueError("give text or a number")
    return text


def _cutoff(value: Any) -> int:
    return min(int(whole(1)(value)), _LARGEST_K)


def _metric(value: Any) -> str:
    if not (match := re.fullmatch(r"ndcg@([1-9]\d*)", str(value).strip().lower())):
        raise ValueError("give ndcg@K, such as ndcg@10; to decide by reward, set primary to reward")
    return f"ndcg@{_cutoff(match[1])}"


def shares(value: Any) -> dict[str, float]:
    """A parser of a split: a map from variant to share. A weight of 0 is outside the test."""
    if not isinstance(value, Mapping) and not all("=" in str(part) for part in several()(value)):
        raise ValueError("give each variant's share, such as a=90,b=10")
    weights = {name: w for name, w in mapping(_name, number(0, 1e100))(value).items() if w}
    if len(weights) < 2:
        raise ValueError("give shares above 0 to two variants or more")
    return {name: round(weights[name] / sum(weights.values()), 15) for name in sorted(weights)}


@dataclass(frozen=True)
class Experiment(Settings):
    """Options of the experiment."""

    control: str | None = option(
        None,
        "the variant to compare with (default: the one named like control, baseline, prod or a)",
        _name,
        also=[int],
    )
    split: dict[str, float] | None = option(
        None, "the planned shares of users, as a=90,b=10 (default: equal)", shares
    )
    metric: str = option("ndcg@10", "nDCG and its cutoff", _metric, flag="-m --metric")
    primary: str = option(
        "ndcg",
        "the metric that decides: ndcg, reward, click_share, a business column such as revenue, "
        "or a total per user such as revenue_per_user",
    )
    grades: dict[str, float] | None = _same_as(Judging, "grades")  # noqa: RUF009
    gain: str | Mapping[float, float] = _same_as(Options, "gain")
    discount: str | tuple[float, ...] = _same_as(Options, "discount")
    cutoffs: dict[str, int] | None = option(
        None, "a cutoff for each device, as mobile=3,desktop=10", mapping(_name, _cutoff)
    )
    cutoff_by: str = option(
        "device", "the segment that cutoffs go by; abtest prefers its first --by"
    )
    average: str = option(
        "request", "weigh every request or every user alike", choices=("request", "user")
    )
    alpha: float = option(0.05, "the chance of a false alarm", number(1e-12, 0.5))
    horizon: str | None = option(
        None,
        "fixed allows one analysis, at the planned end; sequential is safe to watch "
        "(default: fixed for abtest, sequential for the monitor)",
        choices=("fixed", "sequential"),
    )
    planned_users: int = option(
        10_000, "users of all variants at which a sequential interval is narrowest", whole(2)
    )
    max_requests: int | None = option(
        None,
        "set aside ids with more requests than this, as robots (default: a limit far beyond the "
        "activity of the other users)",
        whole(1),
    )
    max_variants: int = option(20, "refuse more variants than this", whole(2))
    max_segments: int = option(1000, "refuse more segments than this", whole(1))


@dataclass(frozen=True)
class Analysis(Settings):
    """Options for analysing a whole log."""

    by: tuple[str, ...] = option((), "also test each value of this column", several(), repeat=True)
    business: tuple[str, ...] = option(
        (),
        "a number column to add up by request and test as a guardrail (default: revenue, if the "
        "log has it)",
        several(),
        repeat=True,
    )
    lower_is_better: tuple[str, ...] = option(
        (),
        "a business column, such as latency, in which a rise is the harm",
        several(),
        repeat=True,
    )
    since: object = _same_as(Judging, "since")
    until: object = _same_as(Judging, "until")
    before: Any = option(
        None,
        "an earlier log, or a table of each user's earlier values, with which CUPED narrows the "
        "intervals; with since, the log itself will do",
        source,
    )
    cap: tuple[str, ...] = option(
        (), "a business column whose largest amounts are capped", several(), repeat=True
    )
    cap_quantile: float = option(
        0.99,
        "cap at this quantile of the requests' amounts other than 0, in all variants together",
        number(0.5, 1),
    )
    replays: int = option(0, "replay this many A/A splits of the control's users", whole())
    seed: int = option(0, "the seed of the A/A splits", whole())
    detect: float | None = option(
        None,
        "plan the users and days needed to find a difference this large in the primary metric",
        number(0, strict=True),
    )


@dataclass(frozen=True)
class Planning(Settings):
    """Options of the plan."""

    power: float = option(0.8, "the chance of finding the effect", number(0.5, 0.9999))
    variants: int = option(2, "how many variants, the control among them", whole(2))
    users_per_day: float | None = option(
        None, "users who enter the test each day, to give the plan in days", number(1e-9)
    )
    interleaved: bool = option(False, "plan an interleaving test, in which all see both", switch)
    split: dict[str, float] | None = _same_as(Experiment, "split")  # noqa: RUF009
    control: str | None = _same_as(Experiment, "control")
    alpha: float = _same_as(Experiment, "alpha")
    horizon: str | None = _same_as(Experiment, "horizon")


@dataclass(frozen=True)
class Measuring(Settings):
    """Options for a plan that is made from a log."""

    metric: str = _same_as(Experiment, "metric")
    primary: str = _same_as(Experiment, "primary")
    grades: dict[str, float] | None = _same_as(Judging, "grades")  # noqa: RUF009
    average: str = _same_as(Experiment, "average")
    max_requests: int | None = _same_as(Experiment, "max_requests")
    cap: tuple[str, ...] = _same_as(Analysis, "cap")
    before: Any = _same_as(Analysis, "before")  # noqa: RUF009
    since: object = _same_as(Judging, "since")
    until: object = _same_as(Judging, "until")

"""``rg.reconcile``: a metric under every tool's convention, and what causes each gap."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from decimal import Decimal, InvalidOperation
from typing import Any

from rankgauge.base.chart import Chart, Point
from rankgauge.base.display import Block, Grid, brief, figure
from rankgauge.base.errors import InputError
from rankgauge.base.forks import fork_safe
from rankgauge.base.options import refuse_unknown
from rankgauge.base.results import Finding, Result
from rankgauge.base.signatures import takes
from rankgauge.evaluation import findings
from rankgauge.evaluation.evaluator import OPTION_GROUPS, Evaluator
from rankgauge.evaluation.reconcile_steps import Outcomes, idle_settings, measure_steps
from rankgauge.evaluation.result import brief_method, evaluations
from rankgauge.live.runs import USUAL_DEPTH
from rankgauge.scoring import checks
from rankgauge.scoring.conventions import CONVENTIONS
from rankgauge.scoring.definitions import Metric, Needs
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Plan

OURS = "rankgauge"
USUAL_CUTOFFS = (*range(1, 21), 25, 30, 40, 50, 100, 200, 500, 1000, None)
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Cause:
    """What one setting adds, once those before it are in place."""

    setting: str
    value: Any
    effect: float


@dataclass(frozen=True)
class ToolValue:
    """One tool's value. Its causes add up to its gap from ours."""

    convention: str
    value: float
    gap: float
    causes: Sequence[Cause]


@dataclass(frozen=True)
class Match:
    convention: str
    gain: str | None  # given where it is not the convention's own
    metric: str
    value: float


@dataclass(repr=False, eq=False)
class Reconciliation(Result):
    """``result["sklearn"]`` is the value under that convention."""

    metric: str
    value: float
    conventions: Sequence[ToolValue]
    target: float | None
    matches: Sequence[Match]
    nearest: Sequence[Match]
    findings: Sequence[Finding]
    method: Mapping[str, Any]

    def content(self) -> dict[str, Any]:
        return {k: value for k, value in asdict(self).items() if k not in ("findings", "method")}

    def blocks(self) -> list[Block]:
        rows = [[OURS, figure(self.value, ".6f"), "", "", ""]]
        for each in self.conventions:
            causes = [[f"{c.setting}={brief(c.value)}", f"{c.effect:+.6f}"] for c in each.causes]
            totals = [each.convention, figure(each.value, ".6f"), figure(each.gap, "+.6f")]
            first, *others = causes or [["", ""]]
            rows += [totals + first, *(["", "", "", *cause] for cause in others)]
        table = Grid(["convention", self.metric, "gap", "caused by", "effect"], rows)
        if self.target is None:
            return [table]
        title = f"{brief(self.target)} is given by"
        if not self.matches:
            title = f"No convention and cutoff gives {brief(self.target)}. The nearest are"
        found: dict[tuple[str, str], list[Match]] = {}
        for match in self.matches or self.nearest:
            tool = match.convention + (f" with gain={match.gain}" if match.gain else "")
            found.setdefault((tool, figure(match.value, ".6f")), []).append(match)
        rows = [[tool, value, _names(matches)] for (tool, value), matches in found.items()]
        return [table, Grid(["convention", "value", "metric"], rows, title)]

    def method_line(self) -> str:
        return brief_method(self.method)

    def _entries(self) -> Mapping[str, float]:
        return {tool.convention: tool.value for tool in self.conventions}

    def _tables(self) -> dict[str, Any]:
        tools = self.conventions
        values = [{"convention": t.convention, "value": t.value, "gap": t.gap} for t in tools]
        causes = [
            {"convention": tool.convention} | vars(cause) | {"value": brief(cause.value)}
            for tool in tools
            for cause in tool.causes
        ]
        return {"conventions": values, "causes": causes, "matches": [*map(vars, self.matches)]}

    def _chart(self) -> Chart:
        points = [Point(tool.convention, tool.gap) for tool in self.conventions]
        return Chart(f"Gap from {OURS}'s {self.metric}", points, "+.4f")


@takes(*OPTION_GROUPS, skip=["convention"])
@fork_safe
def reconcile(
    truth: Any, run: Any, metrics: Any = None, value: float | str | None = None, **options: Any
) -> Reconciliation:
    """One metric under every convention, with the settings that cause each gap on this data.

    Any option that you give overrides every convention.

    Args:
        truth: The judgments (query, item, grade): a path, a table, a dict by query, lists
            aligned by index, or the result of ``judge``.
        run: The rankings (query, item, and score or rank), in any of those forms.
        metrics: One metric's name; the default is ``"ndcg@10"``.
        value: A number that another tool printed. ``matches`` then names the conventions and
            cutoffs that give it, to the digits given.

    Returns:
        A ``Reconciliation``: ``result["sklearn"]`` is the value under that convention.

    Raises:
        InputError: An input or option cannot be used. The message says where, why and what to do.
    """
    if options.get("convention"):
        raise InputError("reconcile shows every convention. Leave convention out.")
    refuse_unknown(options, *OPTION_GROUPS)
    deeper = {} if value is None else {"depth": USUAL_DEPTH}  # for a live engine's other cutoffs
    evaluator = Evaluator(truth, {"run": run}, metrics, options | deeper)
    ours = evaluator.plan
    if len(ours.metrics) > 1:
        raise InputError("reconcile takes one metric at a time. Give one, such as ndcg@10.")
    name, target = ours.metrics[0].name, None if value is None else _typed(value, ours.metrics[0])
    measured, (rounded, _) = evaluator.measure([ours, ours.but(score_bits=32)])
    own = evaluations(evaluator, [measured])["run"]
    tools = {
        tool: replace(ours, options=Options.pick(options | {"convention": tool}))
        for tool in CONVENTIONS
    }
    paths = {tool: _path(ours, plan) for tool, plan in tools.items()}
    searched = _candidates({OURS: ours, **tools}) if target else {}
    steps = [plan for tool, path in paths.items() for _, plan in path if not tools[tool].refusal()]
    flagged = {ours.options.score_bits: measured[0].flagged, 32: rounded.flagged}
    idle = {bits: idle_settings(ours, found) for bits, found in flagged.items()}
    outcome = measure_steps(evaluator, steps, [*searched.values()], idle)
    values = [_attribute(tool, path, own[name], outcome) for tool, path in paths.items()]
    tried = [
        Match(tool, gain, metric.name, mean)
        for (tool, gain), plan in searched.items()
        for metric, mean in outcome(plan).means.items()
    ]
    matches, nearest = _search(tried, *target) if target else ([], [])
    found = [*own.findings, *_caveats(tools, outcome)]
    wanted = target and target[0]
    return Reconciliation(name, own[name], values, wanted, matches, nearest, found, own.method)


def _attribute(
    tool: str, path: Sequence[tuple[str, Plan]], ours: float, outcome: Outcomes
) -> ToolValue:
    reached, causes = ours, []
    for setting, plan in path:
        mean = next(iter(outcome(plan).means.values()), math.nan)
        if abs(mean - reached) > _NEGLIGIBLE * max(1, abs(mean)):
            causes.append(Cause(setting, getattr(plan.options, setting), mean - reached))
        reached = reached if math.isnan(mean) else mean
    if math.isnan(mean):
        return ToolValue(tool, mean, mean, [])
    return ToolValue(tool, mean, mean - ours if causes else 0.0, causes)


def _path(start: Plan, end: Plan) -> list[tuple[str, Plan]]:
    """The plans that lead from ours to a tool's, changing one setting at a time."""
    path, plan, (end,) = [], start, end.split()
    for setting, value in end.options.to_dict().items():
        if setting != "convention" and value != getattr(plan.options, setting):
            plan = plan.but(**{setting: value})
            path.append((setting, plan))
    return [*path, ("convention", end)]  # The name changes no value, only the findings.


def _candidates(tools: Mapping[str, Plan]) -> dict[tuple[str, str | None], Plan]:
    """Each tool at the usual cutoffs, also with the other gain that many tools offer."""
    found: dict[tuple[str, str | None], Plan] = {}
    for tool, plan in tools.items():
        asked = plan.metrics[0]
        cutoffs = dict.fromkeys([asked.cutoff, *USUAL_CUTOFFS * asked.definition.takes_cutoff])
        metrics = [replace(asked, cutoff=k) for k in cutoffs]
        if not (metrics := [m for m in metrics if not plan.measuring(m).refusal()]):
            continue
        plan = replace(plan.but(convention=None), metrics=(*metrics,))
        found[tool, None] = plan
        if Needs.GAINS in asked.definition.needs and plan.options.gain in ("linear", "exponential"):
            other = "linear" if plan.options.gain == "exponential" else "exponential"
            found[tool, other] = plan.but(gain=other)
    return found


def _typed(value: float | str, metric: Metric) -> tuple[float, float]:
    """A printed number and half of its last digit. Above 1, a share is a percentage."""
    try:
        number = Decimal(str(value).strip().removesuffix("%").replace(",", "."))
        tolerance = 0.5 * 10.0 ** min(int(number.as_tuple().exponent), -2)
    except (InvalidOperation, ValueError):
        raise InputError(f"value cannot be {value!r}: give a number, such as 0.4123.") from None
    scale = 100 if str(value).endswith("%") or (metric.definition.bounded and number > 1) else 1
    # Some tools sum in single precision, so further digits say nothing.
    return float(number / scale), max(tolerance / scale + _NEGLIGIBLE, 5e-7)


def _search(
    tried: Sequence[Match], target: float, tolerance: float
) -> tuple[list[Match], list[Match]]:
    """The matches, or else the nearest misses. A tool's own gain goes before its other."""
    close = [match for match in tried if abs(match.value - target) <= tolerance]
    plain = [match for match in tried if match.gain is None and match.value == match.value]
    if close:
        return [match for match in close if match.gain is None] or close, []
    return [], sorted(plain, key=lambda match: abs(match.value - target))[:5]


def _caveats(tools: Mapping[str, Plan], outcomes: Outcomes) -> list[Finding]:
    """What cannot be reproduced here, with the tools that each applies to."""
    affected: dict[Finding, list[str]] = {}
    no_value = Finding("not_computed", "This metric has no value with these grades and options.")
    for tool, plan in tools.items():
        outcome = outcomes(plan.split()[0])
        found = findings.about_convention(outcome.flagged, plan) + [
            Finding(check.code, f"{check.words(plan)}.")
            for check in (checks.ties_not_reproduced, checks.grades_not_reproduced)
            if check in outcome.flagged
        ]
        for finding in found if outcome.means else [no_value]:
            affected.setdefault(finding, []).append(tool)
    return [Finding(f.code, f"{', '.join(names)}: {f}") for f, names in affected.items()]


def _names(matches: Sequence[Match]) -> str:
    names = [match.metric for match in matches]
    return ", ".join(names if len(names) < 6 else [*names[:3], "...", names[-1]])

"""Says in a few sentences what a test found. No harm goes unmentioned."""

from collections.abc import Iterator, Mapping, Sequence

from rankgauge.base.display import counted
from rankgauge.experiments.effects import Effect, SegmentEffect

_MOST_NAMED = 3  # harmed metrics of a variant, and harmed segments


def headline(
    verdict: str,
    verdicts: Mapping[str, str],
    control: str,
    effects: Sequence[Effect],
    segments: Sequence[SegmentEffect],
) -> str:
    if not effects:
        return "There is nothing to compare yet."
    if verdict == "invalid":
        return "Users were not split as planned, so no result can be trusted."
    sentences = []
    if verdict == "inconclusive":
        sentences.append(f"No difference from {control} has been shown.")
    for kind in ("better", "worse"):
        if names := [name for name, own in verdicts.items() if own == kind]:
            verb = "are" if len(names) > 1 else "is"
            sentences.append(f"{_listed(names)} {verb} {kind} than {control}.")
    for name, own in verdicts.items():
        primary, *others = (effect for effect in effects if effect.variant == name)
        if own == "conflict":
            sentences.append(_conflict(primary, others))
    return " ".join([*sentences, *_harmed_segments(effects, segments)])


def _conflict(primary: Effect, others: Sequence[Effect]) -> str:
    """What the primary metric did, and what speaks against deciding by it."""
    against = [effect for effect in others if effect.harmed]
    if primary.harmed:
        against = [effect for effect in others if effect.metric == "reward"] + against
    against.sort(key=lambda effect: effect.p_value)
    changes = _listed(_few([effect.change() for effect in against], "more guardrail"))
    if primary.harmed:
        return f"In {primary.variant}, {primary.change()}, while {changes}."
    if primary.direction:
        return f"In {primary.variant}, {primary.change()}, but {changes}."
    return f"In {primary.variant}, {changes}; the change in {primary.metric} is not significant."


def _harmed_segments(effects: Sequence[Effect], segments: Sequence[SegmentEffect]) -> Iterator[str]:
    """A guardrail that is harmed in the whole variant is not repeated for its segments."""
    overall = {(effect.variant, effect.metric) for effect in effects if effect.harmed}
    harms: dict[str, list[tuple[float, str]]] = {}
    for row in segments:
        others = (e for e in row.others if (e.variant, e.metric) not in overall)
        if harm := next((effect for effect in (row.effect, *others) if effect.harmed), None):
            text = f"{row.name} ({harm.change()})"
            harms.setdefault(harm.variant, []).append((harm.p_value, text))
    for variant, found in harms.items():
        texts = _few([text for _, text in sorted(found)], "more segment")
        yield f"{variant} harms {_listed(texts)}."


def _few(texts: list[str], noun: str) -> list[str]:
    """The first few texts, and a count of the rest."""
    rest = len(texts) - _MOST_NAMED
    return texts if rest < 2 else [*texts[:_MOST_NAMED], counted(rest, noun)]


def _listed(texts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))

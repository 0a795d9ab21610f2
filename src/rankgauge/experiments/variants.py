"""Which variants are in a test, and which of them is the control."""

import re
from collections.abc import Collection, Mapping

from rankgauge.experiments.options import Experiment

_TINY = 0.01  # of the largest variant's users
_CONTROL = {"control", "ctrl", "ctl"}
_OLD = {"baseline", "champion", "incumbent", "prod", "production", "current", "old", "existing"}
_OLD |= {"original", "legacy", "holdout"}
_OLD_ALONE = {"base", "default", "before", "off", "false"}  # "bert-base" is no baseline.
_NEW = {"treatment", "challenger", "candidate", "new"}
_NEW_ALONE = {"test", "variant", "experiment", "treated", "t"}


def unplanned(users: Mapping[str, int], experiment: Experiment) -> list[str]:
    """Variants outside the split or, without one, tiny beside two others."""
    if experiment.split:
        return [name for name in users if name not in experiment.split]
    least = _TINY * max(users.values(), default=0)
    tiny = [name for name in users if users[name] < least and name != experiment.control]
    return tiny if len(users) - len(tiny) > 1 else []


def usual_control(variants: Collection[str]) -> str | None:
    """The variant that the names alone show to be the control."""
    words = {name: _words(name) for name in variants}

    def among(anywhere: set[str], alone: Collection[str] = ()) -> set[str]:
        return {name for name in words if anywhere & {*words[name]} or name.lower() in alone}

    new = among(_NEW, _NEW_ALONE)
    clues = [among(set(), _CONTROL), among(_CONTROL), among(_OLD, _OLD_ALONE) - new, {*words} - new]
    if len({tuple(own[:-1]) for own in words.values()}) == 1:  # a and b, v1 and v2
        ends = {name: "".join(own[-1:]) for name, own in words.items()}
        if all(len(end) == 1 or end.isdecimal() for end in ends.values()):
            clues += [{name for name in ends if ends[name] == first} for first in "a01"]
    return next((names.pop() for names in clues if len(names) == 1), None)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())

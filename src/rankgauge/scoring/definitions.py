"""How a metric is declared. Other code acts on the declaration and never on the metric's name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from rankgauge.base.display import brief

if TYPE_CHECKING:
    from rankgauge.base.ragged import Array
    from rankgauge.scoring.exposure import Shown
    from rankgauge.scoring.options import Options
    from rankgauge.scoring.ranked import Ranked
    from rankgauge.scoring.ranking import Judged

Formula = Callable[["Ranked", "Array"], "Array"]
T = TypeVar("T")
LARGEST_CUTOFF = 10**7


class Needs(Flag):
    """What a metric reads. One that reads none of ``TRUTH`` can be measured without judgments."""

    JUDGMENTS = auto()  # which items are judged, whatever their grades
    RELEVANCE = auto()  # which items are relevant; ``no_relevant`` rules a query with none
    GAINS = auto()  # gains, which business options may reshape; likewise for a query with none
    IDEAL = auto()  # the ideal list
    GRADE_SCALE = auto()  # grades, and the highest one in the whole truth
    SUBTOPICS = auto()  # the subtopics or categories that each relevant item covers
    ITEMS = auto()  # the ranked items themselves, as ``r.top``
    CATALOGUE = auto()  # every item that could be ranked
    TRAIN = auto()  # how popular each item is in past interactions, as ``r.train``
    FEATURES = auto()  # the vectors or labels that make items alike
    TIE_ORDER = auto()  # one order for ties; ascending id, unless the options give one

    TRUTH = JUDGMENTS | RELEVANCE | GAINS | IDEAL | GRADE_SCALE | SUBTOPICS


@dataclass(frozen=True, eq=False)
class Definition:
    """A formula with its declarations, which ``metric`` explains."""

    name: str
    formula: Formula
    needs: Needs
    bounded: bool
    linear: bool
    takes_cutoff: bool
    depth: "Callable[[Judged, Options], Array] | None"
    attributes: Mapping[str, Literal["number", "text"]]
    refusal: "Callable[[Options], str | None] | None"
    discounted: bool = True
    lower_is_better: bool = False
    over_all: "Callable[[Shown], float] | None" = None  # set by ``metric_over_all``

    @property
    def summary(self) -> str:
        return " ".join((self.formula.__doc__ or "").split())

    @property
    def needs_truth(self) -> bool:
        return bool(self.needs & Needs.TRUTH)

    @property
    def normalised(self) -> bool:
        """Whether it is a sum of gains over the ideal's, as nDCG is."""
        return self.linear and self.bounded and Needs.IDEAL in self.needs

    @property
    def direction(self) -> int:
        """The sign of a change for the better."""
        return -1 if self.lower_is_better else 1

    def __call__(self, r: "Ranked", k: "Array") -> "Array":
        return self.formula(r, k)

    def at(self, cutoff: int | Literal["k"] | None) -> "Metric":
        return Metric(self, cutoff)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _defined, (self.formula.__module__, self.name)


DEFINITIONS: dict[str, Definition] = {}


def metric(
    needs: Needs,
    *,
    bounded: bool = False,
    linear: bool = False,
    discounted: bool = True,
    lower_is_better: bool = False,
    cutoff: bool = True,
    depth: "Callable[[Judged, Options], Array] | None" = None,
    attributes: Mapping[str, Literal["number", "text"]] | None = None,
    refusal: "Callable[[Options], str | None] | None" = None,
) -> Callable[[Formula], Definition]:
    """Declare a metric under its function's name. The docstring is its entry in the reference.

    Args:
        needs: What the formula reads.
        bounded: Whether its values lie from 0 to 1.
        linear: Whether it is a weighted sum of gains, perhaps over the ideal's. Only such a metric
            compares rankers fairly on grades from clicks.
        discounted: Whether a linear metric's weights are the discounts. Otherwise they are 1.
        lower_is_better: Whether a comparison counts a fall as a gain.
        cutoff: Whether its name may end in ``@k``.
        depth: How far down it reads each ranking, where that is not the cutoff.
        attributes: The columns of the items table that it reads, with the kind of each.
        refusal: Says why it has no exact value under some options, or gives ``None``.
    """

    def register(formula: Formula) -> Definition:
        name, read = formula.__name__.rstrip("_"), needs | Needs.ITEMS if attributes else needs
        DEFINITIONS[name] = Definition(
            name,
            formula,
            read,
            bounded,
            linear,
            cutoff,
            depth,
            attributes or {},
            refusal,
            discounted,
            lower_is_better,
        )
        return DEFINITIONS[name]

    return register


def _spelled(value: Any) -> str:
    if isinstance(value, tuple):
        return "{" + ",".join(f"{brief(grade)}:{brief(gain)}" for grade, gain in value) + "}"
    return brief(value)


def metric_over_all(
    *, lower_is_better: bool = False
) -> "Callable[[Callable[[Shown], float]], Definition]":
    """Declare a metric from 0 to 1 that has one value for all the top-k lists together.

    Its column in ``Measured`` holds each list's length, and only tells which queries count.
    """

    def register(formula: "Callable[[Shown], float]") -> Definition:
        @wraps(formula)
        def length(r: "Ranked", k: "Array") -> "Array":
            return r.length.clip(max=k)

        needs = Needs.ITEMS | Needs.CATALOGUE
        declared = metric(needs, bounded=True, lower_is_better=lower_is_better)(length)
        DEFINITIONS[declared.name] = replace(declared, over_all=formula)
        return DEFINITIONS[declared.name]

    return register


def _defined(module: str, name: str) -> Definition:
    __import__(module)
    return DEFINITIONS[name]


@dataclass(frozen=True)
class Metric:
    """A definition at a cutoff: a number, ``"k"`` for each query's own, or ``None``.

    ``settings`` are the options that its name sets, as in ``mrr(min_grade=2)``; a map is held as
    pairs. Business options also report parts of a metric, such as ``ndcg@10[margin]``.
    """

    definition: Definition
    cutoff: int | Literal["k"] | None
    part: str | None = None
    settings: tuple[tuple[str, Any], ...] = ()

    @property
    def name(self) -> str:
        cutoff = "" if self.cutoff is None else f"@{self.cutoff}"
        settings = ",".join(f"{option}={_spelled(value)}" for option, value in self.settings)
        name = f"{self.definition.name}({settings})" if settings else self.definition.name
        return f"{name}{cutoff}[{self.part}]" if self.part else name + cutoff

    @property
    def options(self) -> dict[str, Any]:
        return {name: dict(v) if isinstance(v, tuple) else v for name, v in self.settings}

    @property
    def whole(self) -> "Metric":
        return self.with_part(None)

    def with_part(self, part: str | None) -> "Metric":
        return replace(self, part=part)

    def entry_in(self, table: Mapping[str, T]) -> T | None:
        """A convention's entry for this metric: that of ``name@k`` if it is cut, or of its name."""
        name = self.definition.name
        return table.get(f"{name}@k" if self.cutoff and f"{name}@k" in table else name)

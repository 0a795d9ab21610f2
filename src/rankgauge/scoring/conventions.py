"""Other tools' definitions, each a row of settings for the one implementation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Convention:
    """``checked`` lists the metrics known to match the tool.

    ``tie_limit`` says why its ties cannot be reproduced, and ``odd_grades`` names the grades that
    it refuses, truncates or lets earn a negative gain.
    """

    tool: str
    settings: Mapping[str, Any]
    checked: tuple[str, ...] = ("ndcg",)
    tie_limit: str = ""
    odd_grades: tuple[str, ...] = ()


_TREC_METRICS = ("ndcg", "precision", "recall", "map", "mrr", "hit_rate", "r_precision", "bpref")
_TREC = {"ties": "id", "score_bits": 32}
# Tools that take label and score arrays never see an item or a query that was not retrieved.
_ARRAYS = {"ideal": "retrieved", "missing": "skip", "unjudged": "irrelevant"}
_BOOSTERS = _ARRAYS | {"gain": "exponential", "ties": "input", "no_relevant": "one"}
_RECOMMENDERS = {"gain": "binary", "ties": "input", "no_relevant": "skip"}
_FRACTIONAL, _NEGATIVE = ("fractional",), ("negative",)

CONVENTIONS = {
    "trec_eval": Convention(
        "trec_eval 9.0.8 with -c, and ir_measures", _TREC, _TREC_METRICS, odd_grades=_FRACTIONAL
    ),
    "trec_eval_10": Convention(
        "trec_eval 10.0 with -c", {"ties": "id"}, _TREC_METRICS, odd_grades=_FRACTIONAL
    ),
    "pytrec_eval": Convention(
        "pytrec_eval 0.5", _TREC | {"missing": "skip"}, _TREC_METRICS, odd_grades=_FRACTIONAL
    ),
    "ranx": Convention(
        "ranx 0.3 with make_comparable",
        {"ties": "input"},
        tie_limit="from 16 items up, its unstable sort orders them",
        odd_grades=_FRACTIONAL,
    ),
    "sklearn": Convention("scikit-learn 1.9", _ARRAYS, ("ndcg", "dcg"), odd_grades=_NEGATIVE),
    "torchmetrics": Convention(
        "torchmetrics 1.9", _ARRAYS | {"score_bits": 32}, odd_grades=_NEGATIVE
    ),
    "lightgbm": Convention("LightGBM 4.7", _BOOSTERS, odd_grades=_NEGATIVE + _FRACTIONAL),
    "xgboost": Convention(
        "XGBoost 3.2", _BOOSTERS | {"score_bits": 32}, odd_grades=_NEGATIVE + _FRACTIONAL
    ),
    "catboost": Convention(
        "CatBoost 1.2", _BOOSTERS | {"gain": "linear", "ties": "worst"}, odd_grades=_NEGATIVE
    ),
    "spark": Convention(
        "Spark MLlib 4 with two columns",
        {"gain": "binary", "ties": "input", "map_denominator": "capped"},
    ),
    "rectools": Convention("RecTools 0.19", _RECOMMENDERS | {"ideal": "slots"}),
    "recommenders": Convention("Microsoft recommenders 1.2", _RECOMMENDERS),
    "recbole": Convention(
        "RecBole 1.2",
        _RECOMMENDERS | {"score_bits": 32, "missing": "skip"},
        tie_limit="the internals of torch.topk order them",
    ),
    "elasticsearch": Convention(
        "Elasticsearch _rank_eval (from its source, not run)",
        {"gain": "exponential", "ideal": "length", "ties": "input"},
        odd_grades=_NEGATIVE + _FRACTIONAL,
    ),
}
OTHER_NAMES = {"ir_measures": "trec_eval", "scikit_learn": "sklearn"}

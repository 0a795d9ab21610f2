"""Other tools' definitions, each a row of settings for the one implementation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Convention:
    """``checked`` lists the metrics that the tool has, all of which are known to match it.

    ``by_metric`` holds settings for single metrics, laid over the row's own, and ``refused`` says
    why a metric cannot be reproduced. In both, ``"mrr@k"`` means MRR with a cutoff, and ``"mrr"``
    means it with or without one. ``tie_limit`` says why the tool's ties cannot be reproduced, and
    ``odd_grades`` names the grades that it refuses, truncates or lets earn a negative gain.
    """

    tool: str
    settings: Mapping[str, Any]
    checked: tuple[str, ...]
    by_metric: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)
    tie_limit: str = ""
    odd_grades: tuple[str, ...] = ()


_USUAL = ("ndcg", "precision", "recall", "map", "mrr")
_TREC_METRICS = (*_USUAL, "hit_rate", "r_precision", "f1", "bpref")
_TREC = {"ties": "id", "score_bits": 32}
# Tools that take label and score arrays never see an item or a query that was not retrieved.
_ARRAYS = {
    "ideal": "retrieved",
    "relevant_among": "retrieved",
    "missing": "skip_empty",
    "unjudged": "irrelevant",
}
_BOOSTERS = _ARRAYS | {"gain": "exponential", "ties": "input", "no_relevant": "one"}
_RECOMMENDERS = {"gain": "binary", "ties": "input", "no_relevant": "skip"}
_CAPPED, _BY_LENGTH = {"map_denominator": "capped"}, {"precision_denominator": "length"}
_ZERO, _INPUT_ORDER = {"no_relevant": "zero"}, {"ties": "input"}
_ABOVE_HALF = {"min_grade": 0.50000003}  # the least number that is above 0.5 in single precision
_POSITIVE_SCORES = _INPUT_ORDER | {"score_floor": 0.0}
_RANKED_USERS = {"missing": "skip_empty"}
_FRACTIONAL, _NEGATIVE = ("fractional",), ("negative",)

CONVENTIONS = {
    "trec_eval": Convention(
        "trec_eval 9.0.8 with -c", _TREC, _TREC_METRICS, odd_grades=_FRACTIONAL
    ),
    "trec_eval_10": Convention(
        "trec_eval 10.0 with -c",
        {"ties": "id"},
        (*_TREC_METRICS, "rbp"),
        {"rbp": {"persistence": 0.9, "rbp_gain": "scaled"}},
        odd_grades=_FRACTIONAL,
    ),
    "pytrec_eval": Convention(
        "pytrec_eval 0.5", _TREC | {"missing": "skip"}, _TREC_METRICS, odd_grades=_FRACTIONAL
    ),
    "ranx": Convention(
        "ranx 0.3 with make_comparable",
        _INPUT_ORDER,
        (*_TREC_METRICS, "dcg", "rbp"),
        {"rbp": {"rbp_gain": "graded"}, "bpref": {"bpref_negative": "irrelevant"}},
        {"rbp@k": "ranx reads that number as the persistence. Write 'rbp' and give persistence"},
        tie_limit="from 16 items up, its unstable sort orders them",
        odd_grades=_FRACTIONAL,
    ),
    "sklearn": Convention(
        "scikit-learn 1.9",
        _ARRAYS,
        ("ndcg", "dcg", "map"),
        {"map": {"map_ties": "threshold"}},
        odd_grades=_NEGATIVE,
    ),
    "torchmetrics": Convention(
        "torchmetrics 1.9",
        _ARRAYS | {"score_bits": 32},
        (*_USUAL, "hit_rate", "r_precision"),
        {
            **dict.fromkeys(("precision", "recall", "mrr"), _POSITIVE_SCORES),
            "map": _POSITIVE_SCORES | {"map_denominator": "found"},
            **dict.fromkeys(("hit_rate", "r_precision"), _INPUT_ORDER),
        },
        tie_limit="except in nDCG, the internals of torch's sorts order them",
        odd_grades=_NEGATIVE,
    ),
    "lightgbm": Convention(
        "LightGBM 4.7",
        _BOOSTERS,
        ("ndcg", "map"),
        {"map": _CAPPED},
        odd_grades=_NEGATIVE + _FRACTIONAL,
    ),
    "xgboost": Convention(
        "XGBoost 3.2",
        _BOOSTERS | {"score_bits": 32, "default_cutoff": 32},
        ("ndcg", "precision", "map"),
        {"precision": _BY_LENGTH | _ZERO, "map": _CAPPED},
        odd_grades=_NEGATIVE + _FRACTIONAL,
    ),
    "catboost": Convention(
        "CatBoost 1.2",
        _BOOSTERS | {"gain": "linear", "ties": "worst"},
        (*_USUAL, "dcg", "err"),
        {
            "precision": _ABOVE_HALF | _BY_LENGTH | _ZERO,
            "recall": _ABOVE_HALF,
            "map": _ABOVE_HALF | _CAPPED | _ZERO,
            "mrr": _ABOVE_HALF | _ZERO,
            "err": {"stop_chance": "grade"} | _ZERO,
        },
        odd_grades=_NEGATIVE,
    ),
    "spark": Convention(
        "Spark MLlib 4 with two columns",
        {"gain": "binary"} | _INPUT_ORDER | _CAPPED,
        ("ndcg", "precision", "recall", "map"),
    ),
    "rectools": Convention(
        "RecTools 0.19",
        _RECOMMENDERS | {"ideal": "slots"},
        (*_USUAL, "hit_rate", "f1"),
    ),
    "recommenders": Convention(
        "Microsoft recommenders 1.2",
        _RECOMMENDERS,
        ("ndcg", "precision", "recall", "map"),
        {"precision": _RANKED_USERS, "recall": _RANKED_USERS, "map": _RANKED_USERS | _CAPPED},
        {
            "r_precision": "its r_precision_at_k has a cutoff, and leaves out the users who score "
            "0. Leave the convention out for the usual R-precision"
        },
    ),
    "recbole": Convention(
        "RecBole 1.2",
        _RECOMMENDERS | {"score_bits": 32, "missing": "skip_empty"},
        (*_USUAL, "hit_rate"),
        {"map": _CAPPED},
        tie_limit="the internals of torch.topk order them",
    ),
    "elasticsearch": Convention(
        "Elasticsearch _rank_eval (from its source, not run)",
        {"gain": "exponential", "ideal": "length", "ties": "input"},
        ("ndcg", "dcg", "precision", "recall", "mrr", "err"),
        {"precision": _BY_LENGTH},
        odd_grades=_NEGATIVE + _FRACTIONAL,
    ),
    # It hands most metrics to pytrec_eval, and the rest to programs with tie rules of their own.
    "ir_measures": Convention(
        "ir_measures 0.4",
        _TREC,
        (*_TREC_METRICS, "judged", "err", "rbp", "alpha_ndcg"),
        {
            "mrr@k": {"ties": "id_ascending", "score_bits": 64},
            "judged": {"ties": "id_ascending", "score_bits": 64},
            "err": {"score_bits": 64, "max_grade": 4.0},
            "rbp": {"ties": "input", "score_bits": 64},
            "alpha_ndcg": {"ties": "id_ascending", "score_bits": 64},
        },
        odd_grades=_FRACTIONAL,
    ),
}
OTHER_NAMES = {"scikit_learn": "sklearn"}

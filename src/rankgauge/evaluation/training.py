"""A metric in the form that LightGBM, XGBoost or scikit-learn calls while it trains or searches."""

import re
from typing import Any

import numpy as np

from rankgauge.base.errors import InputError
from rankgauge.base.options import refuse_unknown
from rankgauge.base.ragged import Array, owners
from rankgauge.base.signatures import takes
from rankgauge.engines.options import Execution
from rankgauge.evaluation.shared_ideal import refuse_shared_ideal
from rankgauge.inputs.arrays.matrices import read_matrices
from rankgauge.inputs.arrays.query_ids import by_query
from rankgauge.scoring.arrays import measure_arrays, refuse_unfit
from rankgauge.scoring.options import Options
from rankgauge.scoring.plan import Plan

# Unless told otherwise, XGBoost maximises a metric only if its name starts with one of these.
_MAXIMISED_BY_XGBOOST = ("ndcg", "map", "pre")


@takes(Options, Execution)
def lightgbm_metric(metric: str = "ndcg@10", **options: Any) -> Any:
    """A metric for ``feval`` in ``lightgbm.train`` and ``cv``, or ``eval_metric`` in ``fit``.

    A query weighs the mean of its rows' weights. Set LightGBM's own ``metric`` to ``"None"``, or
    that can stop the training too.

    Args:
        metric: One name, such as ``"ndcg@10"`` or ``"map"``.

    Returns:
        A callable that can be pickled. It tells LightGBM that higher is better.

    Raises:
        InputError: The metric or an option is unknown, or needs more than grades and scores.
    """
    return _ForLightGBM(metric, options)


@takes(Options, Execution)
def xgboost_metric(metric: str = "ndcg@10", **options: Any) -> Any:
    """A metric for ``custom_metric`` in ``xgboost.train``, or ``eval_metric`` of ``XGBRanker``.

    XGBoost takes the direction from the name, so ``mrr`` is logged as ``prefer_high_mrr``.
    ``XGBRanker`` averages the queries itself, weighted by their number of rows, and the name then
    ends in ``_by_size``. ``xgboost.train`` gives the usual mean, with the data's query weights.

    Args:
        metric: One name, such as ``"ndcg@10"`` or ``"map"``.

    Returns:
        A callable that can be pickled.

    Raises:
        InputError: The metric or an option is unknown, or needs more than grades and scores.
    """
    return _ForXGBoost(metric, options)


@takes(Options, Execution)
def sklearn_scorer(metric: str = "ndcg@10", qid: str = "qid", **options: Any) -> Any:
    """A scorer for ``scoring`` in ``GridSearchCV``, ``cross_validate`` and their like.

    Items are ranked by the prediction, or by a classifier's expected grade. A query weighs the
    mean of its rows' ``sample_weight``. Split with ``GroupKFold``, so that queries stay whole.

    Args:
        metric: One name, such as ``"ndcg@10"`` or ``"map"``.
        qid: What holds each row's query: a column or index level of ``X``, or with metadata
            routing a keyword of ``fit``, such as ``"groups"``. A ``y`` with a row for each query
            and a column for each item needs none.

    Returns:
        A callable that can be pickled. Higher is better.

    Raises:
        InputError: The metric or an option is unknown, or needs more than grades and scores.
    """
    return _Scorer(metric, options, qid)


class _Mean:
    """One metric's weighted mean over queries."""

    def __init__(self, metric: str, options: dict[str, Any]) -> None:
        refuse_unknown(options, Options, Execution)
        self._plan, self._n_jobs = (
            Plan.of(metric, Options.pick(options)),
            Execution.pick(options).n_jobs,
        )
        if len(self._plan.metrics) != 1:
            raise InputError(f"Training follows one metric, and {metric!r} names several.")
        self._metric = self._plan.metrics[0]
        self.name = self._metric.name
        if not self._metric.definition.needs_truth:
            raise InputError(f"{self.name} needs item ids, which training lacks. Use rg.evaluate.")
        refuse_unfit(self._plan)
        refuse_shared_ideal(self._plan.options)

    def mean(self, y_true: Any, y_score: Any, sizes: Any, weights: Any = None) -> float:
        """``weights`` has one number for each query, or for each row."""
        data = read_matrices(y_true, y_score, sizes)
        values = measure_arrays(data, self._plan, self._n_jobs).values[self._metric]
        weights = np.ones(len(values)) if weights is None else _by_query(weights, data.starts)
        counted = ~np.isnan(values)
        if not weights[counted].any():
            raise InputError(
                f"No query counts towards {self.name}: each weighs 0, or has no relevant item and "
                'is skipped. With no_relevant="zero", such a query counts.'
            )
        return float(np.average(values[counted], weights=weights[counted]))

    def __repr__(self) -> str:
        return f"<rankgauge {self.name}>"


def _by_query(given: Any, starts: Array) -> Array:
    weights, sizes = np.asarray(given, np.float64), np.diff(starts)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("A weight is negative or not finite. Give numbers from 0.")
    if len(weights) == len(sizes):
        return weights
    if len(weights) != starts[-1]:
        raise InputError(
            f"There are {len(weights):,} weights for {len(sizes):,} queries and {starts[-1]:,} "
            "rows. Give one for each query, or for each row."
        )
    return np.asarray(np.bincount(owners(starts), weights, len(sizes)) / np.maximum(sizes, 1))


class _ForLightGBM(_Mean):
    def __call__(
        self, first: Any, second: Any, weight: Any = None, group: Any = None
    ) -> tuple[str, float, bool]:
        """``train`` passes scores and a data set; ``fit`` passes grades, scores and the rest."""
        y_true, y_score = first, second
        if hasattr(second, "get_label"):
            y_true, y_score = second.get_label(), first
            weight, group = second.get_weight(), second.get_group()
        if group is None:
            raise InputError(
                f"{self.name} needs queries. Give the Dataset group=, or LGBMRanker eval_group=."
            )
        return self.name, self.mean(y_true, y_score, group, weight), True


class _ForXGBoost(_Mean):
    def __init__(self, metric: str, options: dict[str, Any]) -> None:
        super().__init__(metric, options)
        name = re.sub(r"[\s:]", "=", self.name)  # XGBoost splits its log at these.
        self._logged = name if name.startswith(_MAXIMISED_BY_XGBOOST) else f"prefer_high_{name}"
        self.__name__ = f"{self._logged}_by_size"  # XGBRanker logs under this.

    def __call__(self, first: Any, second: Any) -> Any:
        """``train`` passes scores and a matrix; ``XGBRanker`` one query's grades and scores."""
        if not hasattr(second, "get_label"):
            if any(own.needs_scale and own.options.max_grade is None for own in self._plan.split()):
                raise InputError(
                    f"XGBRanker measures one query at a time, so {self.name} cannot see the "
                    "highest grade. Give it as max_grade."
                )
            return self.mean(first, second, [len(first)])
        sizes, weights = np.diff(second.get_uint_info("group_ptr")), second.get_weight()
        if not len(sizes):
            raise InputError(f"{self.name} needs queries. Give the DMatrix qid= or group=.")
        weights = weights if len(weights) else None
        return self._logged, self.mean(second.get_label(), first, sizes, weights)


class _Scorer(_Mean):
    def __init__(self, metric: str, options: dict[str, Any], qid: str) -> None:
        super().__init__(metric, options)
        self._qid = qid

    def __call__(
        self, estimator: Any, X: Any, y: Any, qid: Any = None, sample_weight: Any = None
    ) -> float:
        y_true, y_score = np.asarray(y), _predictions(estimator, X)
        if y_true.ndim == 2 and y_true.shape[1] > 1:
            return self.mean(y_true, y_score, None, sample_weight)
        qid = np.asarray(self._queries_in(X) if qid is None else qid)
        weights = np.ones(len(y_true)) if sample_weight is None else np.asarray(sample_weight)
        rows, _, sizes, _ = by_query(np.arange(len(y_true)), y_score, None, None, qid).arrays
        return self.mean(y_true[rows], y_score[rows], sizes, weights[rows])

    def _queries_in(self, X: Any) -> Any:
        if self._qid in getattr(X, "columns", ()):
            return X[self._qid]
        if self._qid in getattr(getattr(X, "index", None), "names", ()):
            return X.index.get_level_values(self._qid)
        raise InputError(
            f"{self.name} needs each row's query, and X has no column or index level "
            f"{self._qid!r}. Name one with sklearn_scorer(qid=NAME). Or call "
            f"sklearn.set_config(enable_metadata_routing=True), and pass {self._qid}= to fit."
        )

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="qid", alias=self._qid)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """A search with several scorers asks each of them this."""
        return True


def _predictions(estimator: Any, X: Any) -> Array:
    """What to rank by. A classifier's predicted classes would be nearly all ties."""
    if hasattr(estimator, "decision_function"):
        margins = np.asarray(estimator.decision_function(X))
        if margins.ndim == 1:
            return margins
    if not hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict(X))
    chances, grades = estimator.predict_proba(X), estimator.classes_
    if isinstance(chances, list):  # There is a classifier for each item.
        return np.column_stack([own @ each for own, each in zip(chances, grades, strict=True)])
    if np.asarray(grades).dtype.kind not in "biuf":
        raise InputError("The classes are text, which has no order. Give y as grades, from 0.")
    return np.asarray(chances @ grades)

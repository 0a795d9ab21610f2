"""The adapters in real training runs and searches, against the libraries' own metrics."""

import pickle

import numpy as np
import pandas as pd
import pytest

import rankgauge as rg

lightgbm, xgboost, sklearn = map(pytest.importorskip, ["lightgbm", "xgboost", "sklearn"])
from sklearn.linear_model import LogisticRegression, Ridge  # noqa: E402
from sklearn.metrics import ndcg_score  # noqa: E402
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate  # noqa: E402
from sklearn.tree import DecisionTreeRegressor  # noqa: E402


def data(seed, queries=60):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 16, queries)
    X = rng.normal(size=(sizes.sum(), 5))
    y = (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X))).round().clip(0, 3).astype(int)
    return X, y, sizes


(X, Y, SIZES), (VALID_X, VALID_Y, VALID_SIZES) = data(0), data(1)
QID = np.arange(len(SIZES)).repeat(SIZES)
WEIGHTS = np.arange(len(VALID_SIZES)) % 4 + 0.5
LIGHT = {"objective": "lambdarank", "verbose": -1, "num_threads": 1, "min_child_samples": 3}
EXTREME = {"objective": "rank:ndcg", "nthread": 1, "max_depth": 3}


def travelled(metric):
    return pickle.loads(pickle.dumps(metric))


def measured(scores, name, weights=None, **options):
    result = rg.evaluate_scores(VALID_Y, scores, name, group=VALID_SIZES, **options)
    return np.average(result.per_query[name], weights=weights)


def assert_stopped_at_the_highest(history, best):
    assert best == np.argmax(history)
    assert len(history) == best + 6 < 100


def test_lightgbm_agrees_with_its_own_weighted_ndcg():
    train = lightgbm.Dataset(X, Y, group=SIZES)
    valid = train.create_valid(VALID_X, VALID_Y, WEIGHTS.repeat(VALID_SIZES), VALID_SIZES)
    ours, theirs = {}, {}
    feval = rg.lightgbm_metric("ndcg@5", convention="lightgbm")
    for history, metric, given in ((ours, "None", feval), (theirs, "ndcg", None)):
        parameters = LIGHT | {"metric": metric, "eval_at": 5}
        callbacks = [lightgbm.record_evaluation(history)]
        lightgbm.train(parameters, train, 8, [valid], feval=given, callbacks=callbacks)
    # LightGBM adds an unweighted 1 for a query with no relevant item.
    empty = np.maximum.reduceat(VALID_Y, VALID_SIZES.cumsum() - VALID_SIZES) == 0
    gap = (WEIGHTS[empty] - 1).sum() / WEIGHTS.sum()
    expected = np.array(theirs["valid_0"]["ndcg@5"]) + gap
    assert ours["valid_0"]["ndcg@5"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["ndcg@5", "mrr", "err@5"])
def test_lightgbm_stops_early_through_both_interfaces(name):
    metric, history = travelled(rg.lightgbm_metric(name)), {}
    train, rows = lightgbm.Dataset(X, Y, group=SIZES), WEIGHTS.repeat(VALID_SIZES)
    booster = lightgbm.train(
        LIGHT | {"metric": "None"},
        train,
        100,
        [train.create_valid(VALID_X, VALID_Y, weight=rows, group=VALID_SIZES)],
        feval=metric,
        callbacks=[lightgbm.early_stopping(5, verbose=False), lightgbm.record_evaluation(history)],
    )
    values = history["valid_0"][name]
    assert_stopped_at_the_highest(values, booster.best_iteration - 1)
    assert max(values) == pytest.approx(measured(booster.predict(VALID_X), name, WEIGHTS))
    ranker = lightgbm.LGBMRanker(metric="None", **LIGHT).fit(
        X,
        Y,
        group=SIZES,
        eval_set=[(VALID_X, VALID_Y)],
        eval_group=[VALID_SIZES],
        eval_sample_weight=[rows],
        eval_metric=metric,
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
    )
    assert ranker.evals_result_["valid_0"][name] == pytest.approx(values)


def test_cross_validation_in_both_boosters():
    train, feval = lightgbm.Dataset(X, Y, group=SIZES), rg.lightgbm_metric(convention="lightgbm")
    ours = lightgbm.cv(LIGHT | {"metric": "None"}, train, 3, nfold=3, feval=feval)
    theirs = lightgbm.cv(LIGHT | {"eval_at": 10}, train, 3, nfold=3)
    assert ours["valid ndcg@10-mean"] == pytest.approx(theirs["valid ndcg@10-mean"])
    metric = rg.xgboost_metric("ndcg@5", convention="xgboost")
    train = xgboost.DMatrix(X, Y, group=SIZES)
    ours = xgboost.cv(EXTREME, train, 3, custom_metric=metric)
    theirs = xgboost.cv(EXTREME | {"eval_metric": "ndcg@5"}, train, 3)
    np.testing.assert_allclose(ours["test-ndcg@5-mean"], theirs["test-ndcg@5-mean"], atol=1e-5)


@pytest.mark.parametrize("maximize", [None, True])
@pytest.mark.parametrize("name", ["ndcg@5", "mrr", "ndcg(gain={1:1,2:5,3:9})@5"])
def test_xgboost_stops_at_the_highest_value_whatever_the_name(name, maximize):
    history, valid = {}, xgboost.DMatrix(VALID_X, VALID_Y, group=VALID_SIZES, weight=WEIGHTS)
    booster = xgboost.train(
        EXTREME,
        xgboost.DMatrix(X, Y, qid=QID),
        100,
        evals=[(valid, "valid")],
        custom_metric=travelled(rg.xgboost_metric(name)),
        early_stopping_rounds=5,
        maximize=maximize,
        evals_result=history,
        verbose_eval=False,
    )
    assert_stopped_at_the_highest([*history["valid"].values()][-1], booster.best_iteration)
    scores = booster.predict(valid, iteration_range=(0, booster.best_iteration + 1))
    assert booster.best_score == pytest.approx(measured(scores, name, WEIGHTS), abs=1e-6)


def test_xgbranker_stops_early_and_says_how_it_weighs_queries():
    metric, valid = rg.xgboost_metric("mrr"), [(VALID_X, VALID_Y)]
    ranker = xgboost.XGBRanker(eval_metric=metric, early_stopping_rounds=5, n_jobs=1, max_depth=3)
    ranker.fit(X, Y, group=SIZES, eval_set=valid, eval_group=[VALID_SIZES], verbose=False)
    history = ranker.evals_result()["validation_0"]["prefer_high_mrr_by_size"]
    assert_stopped_at_the_highest(history, ranker.best_iteration)
    expected = measured(travelled(ranker).predict(VALID_X), "mrr", VALID_SIZES)
    assert ranker.best_score == pytest.approx(expected, abs=1e-6)


def by_sklearn(scores, rows, weights=None):
    """scikit-learn's own nDCG@5, one query at a time."""
    queries = np.unique(QID[rows])
    lists = (QID[rows] == query for query in queries)
    values = [ndcg_score([Y[rows][own]], [scores[own]], k=5) for own in lists]
    return np.average(values, weights=None if weights is None else weights[queries])


@pytest.mark.parametrize("way", ["index", "routing", "several scorers"])
def test_a_grid_search_on_shuffled_weighted_rows(way):
    order, depths = np.random.default_rng(0).permutation(len(Y)), [1, 3, 12]
    scorer = travelled(rg.sklearn_scorer("ndcg@5", qid="groups", convention="sklearn"))
    features, tree = X[order], DecisionTreeRegressor(random_state=0)
    with sklearn.config_context(enable_metadata_routing=way == "routing"):
        if way == "routing":
            tree.set_fit_request(sample_weight=True)
        else:
            features = pd.DataFrame(features, pd.Index(QID[order].astype(str), name="groups"))
        scoring = {"score": scorer, "r2": "r2"} if way == "several scorers" else scorer
        search = GridSearchCV(
            tree, {"max_depth": depths}, scoring=scoring, cv=GroupKFold(3), refit="score"
        ).fit(features, Y[order], groups=QID[order], sample_weight=WEIGHTS[QID[order]])

    def fold(depth, train, test):
        model = DecisionTreeRegressor(max_depth=depth, random_state=0)
        model.fit(X[train], Y[train], WEIGHTS[QID[train]])
        return by_sklearn(model.predict(X[test]), test, WEIGHTS)

    folds = [*GroupKFold(3).split(order, groups=QID[order])]
    expected = [np.mean([fold(d, order[a], order[b]) for a, b in folds]) for d in depths]
    assert search.cv_results_["mean_test_score"] == pytest.approx(expected)
    assert search.best_params_["max_depth"] == depths[np.argmax(expected)]


def test_the_scorer_shares_xgbrankers_qid_column():
    frame, ranker = pd.DataFrame(X).assign(qid=QID), xgboost.XGBRanker(n_estimators=3, n_jobs=1)
    scorer = rg.sklearn_scorer("ndcg@5", convention="sklearn")
    found = cross_validate(
        ranker, frame, Y, groups=QID, cv=GroupKFold(2), scoring=scorer, return_estimator=True
    )
    _, test = next(GroupKFold(2).split(X, groups=QID))
    expected = by_sklearn(found["estimator"][0].predict(frame.iloc[test]), test)
    assert found["test_score"][0] == pytest.approx(expected)


def test_classifiers_rank_by_expected_grade_and_matrices_need_no_qid():
    scorer, rows = rg.sklearn_scorer("ndcg@5", convention="sklearn"), np.arange(len(Y))
    binary, graded = LogisticRegression().fit(X, Y > 0), LogisticRegression().fit(X, Y)
    assert scorer(binary, X, Y, QID) == pytest.approx(by_sklearn(X @ binary.coef_[0], rows))
    expected = by_sklearn(graded.predict_proba(X) @ np.arange(4), rows)
    assert scorer(graded, X, Y, QID) == pytest.approx(expected)
    matrix = (X > 0.3).astype(int)
    model = Ridge().fit(X[:, :2], matrix)
    expected = ndcg_score(matrix, model.predict(X[:, :2]), k=5)
    assert scorer(model, X[:, :2], matrix) == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{}, {"no_relevant": "skip"}, {"sparse": "shrink"}, {"convention": "catboost"}]
)
def test_the_mean_is_that_of_evaluate_scores(options):
    _, value, _ = rg.lightgbm_metric(**options)(Y, X[:, 0], None, SIZES)
    assert value == pytest.approx(rg.evaluate_scores(Y, X[:, 0], group=SIZES, **options)["ndcg@10"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rg.lightgbm_metric(["ndcg", "map"]), "one metric"),
        (lambda: rg.xgboost_metric("gini@5"), "needs item ids"),
        (lambda: rg.sklearn_scorer(gian="binary"), "Did you mean 'gain'"),
        (lambda: rg.lightgbm_metric()(Y, X[:, 0]), "needs queries"),
        (lambda: rg.lightgbm_metric()(Y, X[:, 0], -Y, SIZES), "negative"),
        (lambda: rg.xgboost_metric()(X[:, 0], xgboost.DMatrix(X, Y)), "needs queries"),
        (lambda: rg.xgboost_metric("err@5")(Y, X[:, 0]), "max_grade"),
        (lambda: rg.sklearn_scorer()(Ridge().fit(X, Y), X, Y), "no column or index level 'qid'"),
        (lambda: rg.sklearn_scorer()(Ridge().fit(X, Y), X, Y, QID * np.nan), r"qid\[0\]"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rg.InputError, match=message):
        call()


def test_classes_that_are_text_are_refused():
    from sklearn.linear_model import LogisticRegression

    features, labels = np.eye(3), ["exact", "partial", "irrelevant"]
    model = LogisticRegression().fit(features, labels)
    with pytest.raises(rg.InputError, match="classes are text"):
        rg.sklearn_scorer()(model, features, labels, qid=[1, 1, 1])

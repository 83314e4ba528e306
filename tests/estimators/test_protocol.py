"""scikit-learn's estimator checks, and its meta-estimators."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils._test_common.instance_generator import PER_ESTIMATOR_XFAIL_CHECKS
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from fastgd import GDRegressor, LinearRegression, PolynomialRegression, Ridge

ESTIMATORS = [LinearRegression(), Ridge(), PolynomialRegression(), GDRegressor()]
TWINS = {
    "LinearRegression": (LinearRegression, linear_model.LinearRegression),
    "Ridge": (Ridge, linear_model.Ridge),
    "PolynomialRegression": (lambda: PolynomialRegression(degree=1), linear_model.LinearRegression),
    "GDRegressor": (GDRegressor, linear_model.LinearRegression),
}
twins = pytest.mark.parametrize(("ours", "theirs"), TWINS.values(), ids=TWINS)

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 5))
y = 20 + X @ [3, 0.1, -2, 0.01, 1] + rng.normal(0, 0.3, 90)
weights = rng.uniform(0.1, 3, 90)


def expected_failures(estimator):
    """Ridge has max_iter, and a direct solve leaves n_iter_ None, as scikit-learn's does."""
    if not isinstance(estimator, Ridge):
        return {}
    name = "check_non_transformer_estimators_n_iter"
    return {name: PER_ESTIMATOR_XFAIL_CHECKS[linear_model.Ridge][name]}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@twins
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: RFE(model, n_features_to_select=3),
        lambda model: make_pipeline(SelectFromModel(model), linear_model.Ridge()),
        lambda model: linear_model.RANSACRegressor(model, min_samples=10, residual_threshold=0.5, random_state=0),
        lambda model: TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp),
        lambda model: BaggingRegressor(model, 3, random_state=0),
        lambda model: StackingRegressor([("model", model)], cv=2),
    ],
    ids=["Pipeline", "RFE", "SelectFromModel", "RANSAC", "TransformedTarget", "Bagging", "Stacking"],
)
def test_meta_estimators_predict_as_with_scikit_learn(ours, theirs, wrap):
    frame = pd.DataFrame(X, columns=list("abcde"))
    found, expected = wrap(ours()).fit(frame, y), wrap(theirs()).fit(frame, y)
    assert_allclose(found.predict(frame), expected.predict(frame), rtol=1e-8)
    assert found.score(frame, y) == pytest.approx(expected.score(frame, y), rel=1e-8)


@twins
def test_multi_output(ours, theirs):
    Y = np.column_stack([y, y**2])
    found, expected = (MultiOutputRegressor(make()).fit(X, Y, sample_weight=weights) for make in (ours, theirs))
    assert_allclose(found.predict(X), expected.predict(X), rtol=1e-8)


@twins
def test_cross_val_score(ours, theirs):
    assert_allclose(cross_val_score(ours(), X, y), cross_val_score(theirs(), X, y), rtol=1e-8)


def test_grid_search_in_two_processes():
    def search(*grid):
        pipeline = Pipeline([("model", linear_model.Ridge())])
        return GridSearchCV(pipeline, list(grid), cv=3, n_jobs=2, error_score="raise").fit(X, y)

    found = search(
        {"model": [Ridge()], "model__alpha": [0.1, 100]},
        {"model": [LinearRegression(), GDRegressor()], "model__fit_intercept": [True, False]},
        {"model": [PolynomialRegression()], "model__degree": [2]},
    )
    expected = search(
        {"model__alpha": [0.1, 100]},
        {"model": [linear_model.LinearRegression()] * 2, "model__fit_intercept": [True, False]},
        {"model": [make_pipeline(PolynomialFeatures(include_bias=False), linear_model.LinearRegression())]},
    )
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], rtol=1e-8)
    assert_allclose(found.predict(X), expected.predict(X), rtol=1e-8)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@twins
def test_weights_are_routed_to_fit_and_score(routing, ours, theirs):
    def scores(make, request):
        model = make().set_fit_request(sample_weight=request).set_score_request(sample_weight="for_score")
        params = {"for_score": weights[::-1]} | ({request: weights} if request else {})
        return cross_validate(model, X, y, cv=KFold(3), params=params, error_score="raise")["test_score"]

    assert_allclose(scores(ours, "for_fit"), scores(theirs, "for_fit"), rtol=1e-8)
    assert abs(scores(ours, "for_fit") - scores(ours, False)).max() > 1e-5


def test_weights_are_routed_to_partial_fit(routing):
    model = MultiOutputRegressor(Ridge().set_partial_fit_request(sample_weight=True))
    model.partial_fit(X, y[:, None], sample_weight=weights)
    assert_allclose(model.estimators_[0].coef_, Ridge().fit(X, y, weights).coef_, rtol=1e-12)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_unrequested_weights_are_refused(routing, estimator):
    with sklearn.config_context(enable_metadata_auto_requests=False), pytest.raises(UnsetMetadataPassedError):
        make_pipeline(sklearn.clone(estimator)).fit(X, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(LinearRegression, linear_model.LinearRegression), (Ridge, linear_model.Ridge)]
)
def test_the_stand_ins_request_weights_by_themselves(routing, ours, theirs):
    found, expected = (make_pipeline(make()).fit(X, y, sample_weight=weights)[0].coef_ for make in (ours, theirs))
    assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("positive", [False, True])
def test_a_request_outlives_fit_and_clone(routing, positive):
    model = LinearRegression(positive=positive).set_fit_request(sample_weight="w").fit(X, y)
    again = make_pipeline(sklearn.clone(model)).fit(X, y, w=weights)
    assert_array_equal(again[0].coef_, model.fit(X, y, weights).coef_)

"""LinearRegression and Ridge beside scikit-learn's: parameters, attributes, errors, subclasses and copies."""

import copy
import inspect

import numpy as np
import pandas as pd
import pytest
from exact import exact_theta, polynomial_terms, theta_error
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, linear_model
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import r2_score

from fastgd import GDRegressor, LinearRegression, Moments, PolynomialRegression, Ridge

PARENT = {LinearRegression: linear_model.LinearRegression, Ridge: linear_model.Ridge}
both = pytest.mark.parametrize("cls", PARENT)
all_four = pytest.mark.parametrize("cls", [LinearRegression, Ridge, PolynomialRegression, GDRegressor])

rng = np.random.default_rng(0)
X = rng.normal(1, 3, (60, 4))
Y = X @ [[2, -1, 0.5], [-3, 1, 1], [1, 2, 0], [0.5, 0, -2]] + rng.normal(5, 1, (60, 3))
y, weights = Y[:, 0], rng.uniform(0.2, 3, 60)
WIDE = rng.normal(1, 3, (60, 150))
frame = pd.DataFrame(X, columns=list("abcd"))
TARGETS = {"vector": y, "column": Y[:, :1], "three": Y}


def assert_alike(found, expected, tolerance=1e-9):
    assert type(found) is type(expected)
    assert_allclose(found, expected, rtol=0, atol=tolerance * max(np.max(np.abs(expected)), 1), strict=True)


@both
def test_parameters_are_those_of_the_parent(cls):
    ours, theirs = (inspect.signature(each).parameters for each in (cls, PARENT[cls]))
    assert [(name, p.kind) for name, p in ours.items()] == [(name, p.kind) for name, p in theirs.items()]
    assert cls().get_params() == PARENT[cls]().get_params() | ({"tol": None} if cls is LinearRegression else {})
    assert isinstance(cls(), PARENT[cls])
    assert repr(cls(fit_intercept=False)) == repr(PARENT[cls](fit_intercept=False))


@both
@pytest.mark.parametrize("X", [X, WIDE], ids=["tall", "wide"])
@pytest.mark.parametrize("y", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_values_shapes_and_dtypes(cls, X, y, dtype, fit_intercept):
    X, tolerance = X.astype(dtype), 2e-3 if dtype is np.float32 else 1e-9
    options = {"tol": 1e-5} if cls is LinearRegression else {}
    ours = cls(fit_intercept=fit_intercept).fit(X, y, weights)
    theirs = PARENT[cls](fit_intercept=fit_intercept, **options).fit(X, y, weights)
    assert_alike(ours.coef_, theirs.coef_, tolerance)
    assert_alike(ours.intercept_, theirs.intercept_, tolerance)
    assert ours.n_features_in_ == theirs.n_features_in_
    for given in (X, X.astype(np.float32), X.astype(np.float64)):
        assert_alike(ours.predict(given), theirs.predict(given), tolerance)
    assert_alike(ours.score(X, y, weights), theirs.score(X, y, weights), tolerance)


@both
@pytest.mark.parametrize("y", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("method", ["fit_normal", "fit_gd", "partial_fit"])
def test_every_method_gives_the_shapes_of_fit(cls, y, method):
    ours, theirs = getattr(cls(), method)(X, y), PARENT[cls]().fit(X, y)
    assert_alike(ours.coef_, theirs.coef_)
    assert_alike(ours.intercept_, theirs.intercept_)
    assert_alike(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("X", "y"),
    [(X, y), (X[:, [0, 1, 1, 2]], y), (X[:3], y[:3]), (WIDE, y), (X, np.tile(Y, 200))],
    ids=["tall", "collinear", "three rows", "wide", "many targets"],
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_rank_and_singular_values(X, y, fit_intercept):
    w = weights[: len(X)]
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, w)
    centred = (X - fit_intercept * np.average(X, axis=0, weights=w)) * np.sqrt(w)[:, None]
    assert model.rank_ == np.linalg.matrix_rank(centred, 1e-9)
    assert_alike(model.singular_, np.linalg.svd(centred, compute_uv=False))


@pytest.mark.parametrize(
    ("make", "degree"), [(Ridge, 1), (lambda **options: PolynomialRegression(2, **options), 2)], ids=["Ridge", "terms"]
)
@pytest.mark.parametrize(("method", "bound"), [("fit", 1e-10), ("fit_gd", 1e-8), ("partial_fit", 1e-10)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weights_with_an_alpha_for_each_target(make, degree, method, bound, fit_intercept):
    alphas, terms = [0, 3.5, 400], polynomial_terms(X[:, :2], degree)
    model = getattr(make(alpha=alphas, fit_intercept=fit_intercept), method)(X[:, :2], Y, sample_weight=weights)
    for theta, target, alpha in zip(model._theta, Y.T, alphas, strict=True):
        assert theta_error(theta, exact_theta(terms, target, weights, alpha, fit_intercept), terms, target) < bound


PASSED_ON = [
    (LinearRegression, {"positive": True}, X),
    (LinearRegression, {"positive": True, "n_jobs": 1, "fit_intercept": False}, X),
    (LinearRegression, {"tol": 0.9}, X),
    (LinearRegression, {"tol": 0.1}, sparse.csr_array(X)),
    (Ridge, {"positive": True}, X),
    (Ridge, {"positive": True}, sparse.csr_array(X)),
    (Ridge, {"positive": True, "solver": "lbfgs", "tol": 0.1}, X),
    (Ridge, {"solver": "svd", "alpha": np.arange(3.0)}, X),
    (Ridge, {"solver": "cholesky"}, X),
    (Ridge, {"solver": "lsqr", "max_iter": 2}, sparse.csc_array(X)),
    (Ridge, {"solver": "sparse_cg", "tol": 0.1}, sparse.csr_array(X)),
    (Ridge, {"solver": "sag", "random_state": 1, "tol": 0.01}, X),
    (Ridge, {"solver": "saga", "random_state": 2, "tol": 0.01}, X),
]


@pytest.mark.parametrize(("cls", "options", "X"), PASSED_ON, ids=[str(case[1]) for case in PASSED_ON])
def test_parameters_that_are_passed_on(cls, options, X):
    given, targets, w = X.copy(), Y.copy(), weights.copy()
    ours = cls(copy_X=False, **options).fit(given, targets, w)
    theirs = PARENT[cls](**options).fit(X, Y, weights)
    for name in {"coef_", "intercept_", "rank_", "singular_", "n_iter_", "solver_"} & vars(theirs).keys():
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert ours.solver_ == getattr(theirs, "solver_", "scikit-learn")
    assert_alike(ours.predict(X), theirs.predict(X))
    assert ours.copy_X is False
    assert not (given != X).sum()
    assert_array_equal(targets, Y)
    assert_array_equal(w, weights)


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (LinearRegression(positive=True), "positive=True"),
        (LinearRegression(tol=0.0), "tol=0.0"),
        (Ridge(positive=True), "positive=True"),
        (Ridge(solver="svd"), "solver='svd'"),
    ],
    ids=str,
)
def test_a_method_that_cannot_honour_a_parameter_raises(model, setting):
    for method in ("fit_normal", "fit_gd", "partial_fit"):
        with pytest.raises(ValueError, match=f"{method} cannot honour {setting}"):
            getattr(model, method)(X, y)
    with pytest.raises(ValueError, match=f"fit_moments cannot honour {setting}"):
        model.fit_moments(Moments.of(X, y))


def test_the_default_tol_on_sparse_input():
    assert_alike(LinearRegression(tol=None).fit(sparse.csr_array(X), y).coef_, exact_theta(X, y)[1:], 1e-12)
    with pytest.raises(TypeError, match="dense data is required"):
        LinearRegression(tol=None, positive=True).fit(sparse.csr_array(X), y)


def test_the_parents_warnings_reach_the_caller():
    with pytest.warns(ConvergenceWarning):
        Ridge(solver="sag", max_iter=1).fit(X, y)


def test_no_state_outlives_a_change_of_route():
    model = LinearRegression().fit_gd(frame, y, keep_path=True).set_params(positive=True).fit(X[:, :2], y)
    assert not any(hasattr(model, name) for name in ("feature_names_in_", "theta_path_", "rank_", "singular_"))
    with pytest.raises(ValueError, match="kept no moments"):
        model.summary()
    model.set_params(positive=False, tol=1e-6).fit(X[:, :2], y).set_params(tol=None).fit(X, y)
    assert (model.solver_, model.rank_, len(model.singular_)) == ("cholesky", 4, 4)


def test_a_failure_in_the_parent_leaves_the_model_whole():
    model = LinearRegression(positive=True).fit(frame, y)
    before = model.predict(frame)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X[:, :2], y, weights[:5])
    assert_array_equal(model.predict(frame), before)


@pytest.mark.parametrize("cls", [LinearRegression, PolynomialRegression, GDRegressor])
def test_n_jobs_does_not_change_the_bits(cls):
    many = np.random.default_rng(1).normal(size=(200_000, 5))
    first, *others = (cls(n_jobs=n).fit(many[:, 1:], many[:, 0])._theta for n in (None, 1, 3, -1, -2, np.int64(2)))
    for theta in others:
        assert_array_equal(theta, first)


@both
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: m.predict(X), NotFittedError, "not fitted"),
        (lambda m: m.score(X, y), NotFittedError, "not fitted"),
        (lambda m: m.coef_, AttributeError, "coef_"),
        (lambda m: m.fit(y, y), ValueError, "Expected 2D array"),
        (lambda m: m.fit(X, None), ValueError, "requires y to be passed"),
        (lambda m: m.fit(X, y[1:]), ValueError, "inconsistent numbers of samples"),
        (lambda m: m.fit(X[:0], y[:0]), ValueError, r"0 sample\(s\)"),
        (lambda m: m.fit(X[:, :0], y), ValueError, r"0 feature\(s\)"),
        (lambda m: m.fit(X[..., None], y), ValueError, "Found array with dim 3"),
        (lambda m: m.fit(X * np.nan, y), ValueError, "Input X contains NaN"),
        (lambda m: m.fit(X, abs(y) * np.inf), ValueError, "Input y contains infinity"),
        (lambda m: m.fit(X * 1j, y), ValueError, "Complex data not supported"),
        (lambda m: m.fit(X, y, Y), ValueError, "Sample weights must be 1D array or scalar"),
        (lambda m: m.fit(X, sparse.csr_array(Y)), TypeError, "dense data is required"),
        (lambda m: m.fit(frame.set_axis(["a", 1, 2, 3], axis=1), y), TypeError, "have string names"),
        (lambda m: m.fit(X, y).predict(X[:, :3]), ValueError, "X has 3 features, but .* is expecting 4"),
        (lambda m: m.fit(frame, y).predict(frame[list("bacd")]), ValueError, "must be in the same order"),
        (lambda m: m.fit(X, y).set_params(fit_intercept=1).fit(X, y), ValueError, "'fit_intercept' parameter"),
        (lambda m: m.set_params(tol=-1).fit(X, y), ValueError, "'tol' parameter"),
    ],
)
def test_errors_have_the_parents_types_and_words(cls, call, error, words):
    for model in (cls(), PARENT[cls]()):
        with pytest.raises(error, match=words):
            call(model)


@pytest.mark.parametrize(("alpha", "words"), [([1, 2], "2 != 3"), ([1, -2, 3], "zero or more"), (np.nan, "'alpha'")])
def test_a_bad_alpha(alpha, words):
    with pytest.raises(ValueError, match=words):
        Ridge(alpha).fit(X, Y)


@all_four
def test_feature_names(cls):
    model = cls().fit(frame, y)
    assert_array_equal(model.feature_names_in_, np.array(list("abcd"), object), strict=True)
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(pd.DataFrame(X), y), "feature_names_in_")
    with pytest.warns(UserWarning, match="X has feature names"):
        model.predict(frame)


@pytest.mark.parametrize("cls", [LinearRegression, Ridge, GDRegressor])
@pytest.mark.parametrize("start", [None, "fit"])
@pytest.mark.parametrize(
    ("coef", "intercept"), [(np.array([1, 2, 3, 4]), 5), (np.eye(4)[:2], 0.0), (np.ones((3, 4)), np.arange(3.0))]
)
def test_predict_follows_coefficients_that_the_user_sets(cls, start, coef, intercept):
    model = cls().fit(X, y) if start else cls()
    model.coef_, model.intercept_ = coef, intercept
    expected = X @ coef.T + intercept
    assert_alike(model.predict(X), expected)
    assert model.score(X, expected + 1) == pytest.approx(r2_score(expected + 1, expected))
    assert_array_equal(model.interception_, intercept)
    assert_array_equal(model._theta[..., 1:], coef)


@both
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_predict_follows_coefficients_changed_in_place(cls, method):
    model = getattr(cls(), method)(X, y)
    model.intercept_ = 7
    model.predict(X)
    model.coef_[1:] = 0
    assert_alike(model.predict(X), 7 + X[:, 0] * model.coef_[0])


def test_a_polynomials_coefficients_are_read_only():
    model = PolynomialRegression().fit(X, y)
    with pytest.raises(AttributeError):
        model.intercept_ = 0
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0] = 0


class Clipped(Ridge):
    def __init__(self, strength=1.0, floor=0.0, positive=False):
        super().__init__(positive=positive)
        self.strength, self.floor = strength, floor

    def fit(self, X, y):
        self.alpha, self.rows_ = self.strength, len(X)
        return super().fit(X, y)

    def predict(self, X):
        return super().predict(X).clip(self.floor)


@pytest.mark.parametrize("positive", [False, True])
def test_a_subclass_with_parameters_and_attributes_of_its_own(positive):
    model = clone(Clipped(positive=positive)).set_params(strength=30, floor=2).fit(X, y)
    assert model.rows_ == len(X)
    assert_alike(model.predict(X), linear_model.Ridge(30, positive=positive).fit(X, y).predict(X).clip(2))


def test_score_follows_a_subclass_predict():
    model = Clipped().fit(X, y)
    assert model.score(X, y, weights) == pytest.approx(r2_score(y, model.predict(X), sample_weight=weights))


@all_four
def test_a_clone_is_unfitted(cls):
    model = cls(fit_intercept=False).fit(X, y)
    assert vars(clone(model)) == model.get_params()


@all_four
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_outlives_a_refit(cls, duplicate):
    model = cls().fit(frame, y)
    twin, before = duplicate(model), model.predict(frame)
    model.fit(X[:, :2], Y)
    assert_array_equal(twin.predict(frame), before)


def test_set_params_does_not_reach_back_into_an_earlier_fit():
    model = Ridge(5).partial_fit(X, y).set_params(alpha=500, fit_intercept=False)
    assert_alike(model._theta, exact_theta(X, y, alpha=5))


@all_four
def test_a_fitted_model_shows_in_a_notebook(cls):
    assert cls.__name__ in cls().fit(frame, y)._repr_html_()


def test_gd_regressor_is_fit_gd():
    options = {"eta": 0.1, "n_iters": 7, "epsilon": 0, "method": "coordinate", "scaling": "range", "keep_path": True}
    options["initial_theta"] = np.arange(5.0)
    found = GDRegressor(**options).fit(X, y, weights)
    expected = LinearRegression().fit_gd(X, y, sample_weight=weights, **options)
    assert found.n_iter_ == 7
    assert_array_equal(found.theta_path_, expected.theta_path_)

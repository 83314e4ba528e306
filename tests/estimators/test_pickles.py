import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
from exact import exact_theta, polynomial_terms, theta_error
from fixtures.write_pickles import FRAME, TARGETS, WIDE, X, fitted, weights, y
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastgd
from fastgd import GDRegressor, LinearRegression, Moments, PolynomialRegression, Ridge

FIXTURES = Path(__file__).parents[1] / "fixtures"
PLAIN = {"ndarray", "dtype", "_reconstruct", "_frombuffer", "scalar"}


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert name in fastgd.__all__ if module == "fastgd" else module.startswith("numpy") and name in PLAIN, name
        return super().find_class(module, name)


def round_trip(model, protocol=None):
    return PublicOnly(io.BytesIO(pickle.dumps(model, protocol))).load()


@pytest.fixture(params=["format1", "format2", "this version"])
def load(request):
    if request.param == "this version":
        return lambda name: round_trip(fitted()[name])
    return lambda name: PublicOnly(io.BytesIO((FIXTURES / request.param / f"{name}.pickle").read_bytes())).load()


def assert_solves(model, given, terms, alpha=0, bound=1e-10):
    expected = exact_theta(terms, y, weights, alpha)
    assert theta_error(model._theta, expected, terms, y) < bound
    terms = np.asarray(terms, float)
    assert_allclose(model.predict(given), expected[0] + terms @ expected[1:], atol=1e-12 * abs(expected[0]), rtol=1e-8)


def test_linear(load):
    model = load("linear")
    assert_solves(model, FRAME, X)
    assert (type(model), model.rank_, model.feature_names_in_.tolist()) == (LinearRegression, 2, ["area", "age"])
    assert_allclose(model.summary().stderr, LinearRegression().fit(X, y, weights).summary().stderr, rtol=1e-12)
    assert_solves(model.partial_fit(FRAME, y, weights), FRAME, X)
    assert model.summary().n == 2 * len(X)


@pytest.mark.parametrize("name", ["ridge", "unsolved"])
def test_ridge(load, name):
    model = load(name)
    assert ("coef_" in vars(model)) == (name == "ridge")
    assert model.get_params() == Ridge(50).get_params()
    assert_solves(model, X, X, 50)
    assert_solves(model.partial_fit(X, y, weights), X, X, 25)


def test_polynomial(load):
    model = load("polynomial")
    assert_solves(model, X, polynomial_terms(X, 2))
    assert_allclose(model.predict(X), PolynomialRegression(2).fit(X, y, weights).predict(X), rtol=1e-12)
    assert_solves(model.partial_fit(X, y, weights), X, polynomial_terms(X, 2))


def test_descent(load):
    model = load("descent")
    assert_solves(model, X, X, bound=1e-8)
    assert type(model) is GDRegressor
    assert model.converged_
    assert len(model.loss_history_) == len(model.theta_path_) == model.n_iter_ + 1


def test_moments(load):
    moments = load("moments")
    assert (moments.n_rows, moments.feature_names) == (len(X), ["area", "age"])
    assert_solves(Ridge(50).fit_moments(moments + Moments.of(FRAME, y, weights)), FRAME, X, 25)


@pytest.mark.parametrize("load", ["format2", "this version"], indirect=True)
def test_moments_keep_the_names_of_their_targets(load):
    assert (load("targets") + Moments.of(X, TARGETS)).target_names == ["price", "rent"]
    with pytest.raises(ValueError, match="target names"):
        load("targets") + Moments.of(X, TARGETS[["rent", "price"]])


def test_dual(load):
    model = load("dual")
    assert model.solver_ == "dual"
    expected = sklearn.linear_model.Ridge(50, solver="svd").fit(WIDE, y, weights)
    assert_allclose(model.predict(WIDE), expected.predict(WIDE), rtol=1e-10)
    centred = (WIDE - np.average(WIDE, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    assert_allclose(model.singular_, np.linalg.svd(centred, compute_uv=False), atol=1e-9)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize(
    ("model", "given"),
    [
        (LinearRegression(), X.astype(np.float32)),
        (LinearRegression(positive=True), FRAME),
        (Ridge([1, 2]), sparse.csr_array(np.tile(WIDE, 8))),
        (PolynomialRegression(3, alpha=1, interaction_only=True, fit_intercept=False), FRAME),
        (GDRegressor(0.1, scaling="std", initial_theta=np.zeros(3)), X),
    ],
    ids=["float32", "passed on", "iterative", "polynomial", "textbook"],
)
def test_a_round_trip_keeps_the_bits(model, given, protocol):
    model = sklearn.clone(model).fit(given, WIDE[:, 4:6])
    again = pickle.loads(pickle.dumps(model, protocol))
    assert vars(again).keys() == vars(round_trip(model)).keys() == vars(model).keys()
    assert_array_equal(again.predict(given), model.predict(given), strict=True)


def test_an_unfitted_model():
    assert vars(round_trip(Ridge(3))) == Ridge(3).get_params()


@pytest.mark.parametrize("name", ["ridge", "polynomial", "unsolved", "dual"])
def test_joblib_with_read_only_memory_maps(tmp_path, name):
    model, given = fitted()[name], WIDE if name == "dual" else X
    joblib.dump(model, tmp_path / "model")
    again = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(again.predict(given), model.predict(given))
    assert_array_equal(again.singular_, model.singular_)


def test_a_pickle_holds_no_rows():
    few, many = (len(pickle.dumps(Ridge().fit(np.tile(X, (k, 1)), np.tile(y, k)))) for k in (1, 10_000))
    assert many - few < 10


@pytest.mark.parametrize(("name", "key"), [("linear", "_format"), ("moments", "format")])
def test_a_later_format_is_refused(name, key):
    model = fitted()[name]
    with pytest.raises(ValueError, match=r"format 99.*Upgrade fastgd"):
        object.__new__(type(model)).__setstate__(model.__getstate__() | {key: 99})

"""The short paths give the general paths' answers, and leave everything unusual to them."""

import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from exact import exact_theta, theta_error
from numpy.testing import assert_allclose

import fastgd
from fastgd import LinearRegression, PolynomialRegression, Ridge, _native, reference

pytestmark = pytest.mark.usefixtures("build")

PASSES = ["residual", "loss", "gradient"]


@pytest.fixture
def passes(build, watch):
    return watch(_native.kernel, "short_pass")


@pytest.fixture
def fits(build, watch):
    return watch(_native.kernel, "short_fit", "short_line")


def problem(n=40, p=3, targets=None):
    rng = np.random.default_rng([n, p])
    X, shape = rng.normal(0.5, 1, (n, p)), () if targets is None else (targets,)
    return X, X @ rng.normal(size=(p, *shape)) + rng.normal(3, 1, (n, *shape))


def with_value(values, place, value):
    values = values.copy()
    values[place] = value
    return values


def assert_same_fit(found, expected, tolerance=1e-11):
    assert (found.solver_, found.rank_) == (expected.solver_, expected.rank_)
    assert type(found.intercept_) is type(expected.intercept_)
    for name in ("coef_", "intercept_", "singular_"):
        ours, theirs = np.asarray(getattr(found, name)), np.asarray(getattr(expected, name))
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("n", "p", "dtype", "order", "is_short"),
    [
        *((n, 5, "float64", "C", True) for n in (1, 255, 256, 257, 341, 342, 513)),
        *((n, 7, dtype, order, True) for n in (256, 257, 65_537) for dtype, order in ["dC", "fF"]),
        (1, 2047, "float64", "C", True),
        (1, 524_288, "float64", "C", True),
        (2048, 8, "int16", "F", True),
        (2049, 8, "int16", "F", False),
    ],
)
def test_passes_on_both_sides_of_their_limits(passes, n, p, dtype, order, is_short):
    X, y = problem(n, p)
    X, theta, model = np.asarray(9 * X, dtype, order), np.linspace(-1, 2, p), LinearRegression()
    model.coef_, model.intercept_ = theta, 0.25
    for name in PASSES:
        found, expected = getattr(fastgd, name)(theta, X, y), getattr(reference, name)(theta, X.astype(float), y)
        assert (type(found), np.shape(found)) == (type(expected), np.shape(expected))
        assert_allclose(found, expected, rtol=0, atol=1e-12 * np.max(np.abs(expected)))
    assert_allclose(model.predict(X), 0.25 + X @ theta, rtol=1e-12, atol=1e-12)
    assert passes == [is_short] * 4


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda theta, X, y: (theta, with_value(X, (39, 2), np.nan), y), "X contains NaN.*row 39, column 2"),
        (lambda theta, X, y: (0 * theta, with_value(X, (7, 1), np.inf), y), "X contains infinity.*row 7, column 1"),
        (lambda theta, X, y: (theta, X, with_value(y, 5, -np.inf)), "y contains infinity.*row 5"),
        (lambda theta, X, y: (with_value(theta, 1, np.nan), X, y), "theta has NaN or infinity at entry 1"),
        (lambda theta, X, y: (theta[:2], X, y), "must have length 3"),
        (lambda theta, X, y: (theta, X, y[1:]), "inconsistent numbers of samples"),
        (lambda theta, X, y: (theta, X, np.c_[y, y]), "y must be one column"),
        (lambda theta, X, y: (theta, X[:0], y[:0]), "no rows"),
        (lambda theta, X, y: (theta, X[:, 0], y), "Expected 2D"),
        (lambda theta, X, y: (theta, [[1, 2, 3], [4, 5]], [1, 2]), "not rectangular"),
        (lambda theta, X, y: (theta, [["1", "2", "3"]], [1]), "numbers as text"),
        (lambda theta, X, y: (theta, [[1, None, 3]], [1]), "X contains NaN.*row 0, column 1"),
        (lambda theta, X, y: (theta, X + 1j, y), "Complex data"),
        (lambda theta, X, y: (theta, np.ma.masked_greater(X, 1), y), "masked|missing"),
    ],
)
def test_passes_leave_bad_input_to_the_usual_errors(passes, name, spoil, message):
    with pytest.raises(ValueError, match=message):
        getattr(fastgd, name)(*spoil(np.ones(3), *problem()))
    assert passes == [False]


def test_predict_leaves_bad_input_to_the_usual_errors():
    X, y = problem()
    model = LinearRegression().fit(X, y)
    with pytest.raises(ValueError, match=r"X contains NaN.*row 3, column 1"):
        model.predict(with_value(X, (3, 1), np.nan))
    with pytest.raises(ValueError, match=r"X has 2 features.*expecting 3"):
        model.predict(X[:, :2])


@pytest.mark.parametrize("fitted", [np.float32, np.float64])
@pytest.mark.parametrize("given", [np.float32, np.float64])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [None, 1, 3])
def test_predictions_have_the_general_dtype_and_shape(without_short_paths, fitted, given, fit_intercept, targets):
    X, y = problem(targets=targets)
    model = Ridge(fit_intercept=fit_intercept).fit(X.astype(fitted), y)
    X = X.astype(given)
    for held in (X, X[:1], X[::2, ::-1], list(X), X.tolist(), pd.DataFrame(X)):
        with without_short_paths():
            expected = model.predict(held)
        assert_allclose(model.predict(held), expected, rtol=1e-13, strict=True)


def test_loss_and_gradient_come_from_one_pass():
    (X, y), theta = problem(300), np.linspace(-1, 2, 3)
    J, slope = _native.kernel.short_pass(theta, X, y, 0.0, _native.kernel.LOSS_AND_GRADIENT)
    assert_allclose([J, *slope], [reference.loss(theta, X, y), *reference.gradient(theta, X, y)], rtol=1e-12)


def test_one_row_is_short_however_it_is_held(passes):
    X, y = (values.astype(np.float32) for values in problem())
    model = LinearRegression().fit(X, y)
    for row in (X[:1], np.asfortranarray(X)[:1], X[:1].tolist(), pd.DataFrame(X[:1])):
        assert_allclose(model.predict(row), model.intercept_ + X[:1] @ model.coef_, rtol=1e-6)
        assert passes[-1]


@pytest.mark.parametrize("n", [5, 256, 257, 3000])  # 106 bits up to 256
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_fits_agree_with_the_general_path(fits, without_short_paths, n, targets, dtype):
    X, y = problem(n, 2, targets)
    X = (X * [1e-3, 50] + [0, 1000]).astype(dtype)
    for make in (LinearRegression, lambda: Ridge(0.7), lambda: Ridge(1e9)):
        for weights in (None, 2.5, np.r_[0, np.geomspace(1e3, 1e4, n - 1)]):
            with without_short_paths():
                expected = make().fit(X, y, weights)
            assert_same_fit(make().fit(X, y, weights), expected, 1e-6 if dtype is np.float32 else 1e-10)
    assert fits == [True] * 9


@pytest.mark.parametrize("n", [256, 257])
@pytest.mark.parametrize("alpha", [0, 3])
def test_fits_are_exact(fits, n, alpha):
    (X, y), weights = problem(n), np.arange(n) % 4
    X = X * [1e-9, 1, 1e4] + [0, 1e6, 1.7e12]
    theta = Ridge(alpha).fit(X, y, weights)._theta
    assert theta_error(theta, exact_theta(X, y, weights, alpha), X, y) < 1e-12
    assert fits == [True]


@pytest.mark.parametrize(
    ("n", "p", "targets", "is_short"),
    [
        (4, 3, 1, True),
        (3, 3, 1, False),
        (400, 190, 1, True),
        (400, 191, 1, False),
        (400, 3, 188, True),
        (400, 3, 189, False),
        (47_673, 9, 1, True),
    ],
)
def test_fits_on_both_sides_of_their_limits(fits, n, p, targets, is_short):
    X, Y = problem(n, p, targets)
    slopes = np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ Y
    assert_allclose(
        LinearRegression().fit(X, Y)._theta.T, np.vstack([(Y - X @ slopes).mean(axis=0), slopes]), atol=1e-10
    )
    assert any(fits) == is_short


@pytest.mark.parametrize("n", [40, 300])
def test_summary_and_partial_fit_follow_a_short_fit(fits, without_short_paths, n):
    X, y = problem(2 * n)
    model, ridge = LinearRegression().fit(X[:n], y[:n]), Ridge(5).fit(X[:n], y[:n])
    assert fits == [True, True]
    with without_short_paths():
        assert_allclose(model.summary().stderr, LinearRegression().fit(X[:n], y[:n]).summary().stderr, rtol=1e-11)
        assert_same_fit(model.partial_fit(X[n:], y[n:]), LinearRegression().fit(X, y))
        assert_same_fit(ridge.partial_fit(X[n:], y[n:]), Ridge(5).fit(X, y))


HARD = {
    "a duplicate": lambda X: X[:, [0, 1, 0]],
    "nearly a duplicate": lambda X: np.c_[X[:, :2], X[:, 0] + 1e-6 * X[:, 2]],
    "a dependence within float32's rounding": lambda X: np.c_[X[:, :2], 1.8 * X[:, 0] + 32].astype(np.float32),
    "an outlier that the sample misses": lambda X: with_value(X, (-1, 1), 1e200),
}


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("alpha", [0, 0.5])
def test_hard_data_is_solved_as_on_the_general_path(without_short_paths, kind, n, alpha):
    X, y = problem(n)
    X = HARD[kind](X)
    with without_short_paths():
        expected = Ridge(alpha).fit(X, y)
    found = Ridge(alpha).fit(X, y)
    assert found.rank_ == expected.rank_
    assert_allclose(found._theta, expected._theta, rtol=1e-6 if X.dtype == np.float32 else 1e-10)


@pytest.mark.parametrize("n", [40, 300, 9000])
@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("noise", [0, 1])
def test_short_polynomials_agree_with_the_general_path(fits, without_short_paths, n, alpha, noise):
    X, y = problem(n, 2)
    X, y = np.sort(X, axis=0) + np.array([2000, 0]), noise * y
    y += X[:, 1] ** 3
    with without_short_paths():
        expected = PolynomialRegression(3, alpha=alpha).fit(X, y)
    assert_allclose(PolynomialRegression(3, alpha=alpha).fit(X, y).predict(X), expected.predict(X), atol=1e-10)
    assert fits == [True]


@pytest.mark.parametrize("make", [LinearRegression, Ridge])
def test_the_tiniest_fit_leaves_the_usual_state(make):
    X, y = problem()
    model = make().fit_gd(X[:, :2], np.c_[y, y], keep_path=True).fit(X, y)
    usual = make().fit_normal(X, y)
    assert pickle.dumps(sorted(model.__getstate__().items())) == pickle.dumps(sorted(usual.__getstate__().items()))


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize("p", [1, 2, 13])
def test_the_tiniest_fit_keeps_its_moments_whatever_is_set_afterwards(n, p):
    X, y = problem(n, p)
    model, usual = Ridge(0.0).fit(X, y), Ridge(0.0).fit_normal(X, y)
    model.coef_, model.n_features_in_ = np.ones(p + 1), p + 1
    assert pickle.dumps(model._moments) == pickle.dumps(usual._moments)


def test_a_refit_drops_the_moments_of_a_subclass_with_fixed_parameters():
    class Fixed(LinearRegression):
        fit_intercept, copy_X, tol, n_jobs, positive = True, True, None, None, False

        def __init__(self):
            pass

    model = Fixed().fit(*problem(40))
    assert model.summary().n == 40
    assert model.fit(*problem(9)).summary().n == 9


def test_a_later_fit_drops_the_moments_of_the_tiniest():
    X, y = problem()
    model = LinearRegression().fit(X, y).fit(*problem(20, 200))
    with pytest.raises(ValueError, match="kept no moments"):
        model.summary()
    model.fit(X, y).summary()
    assert_allclose(model.fit(X, 2 * y).summary().coef, 2 * exact_theta(X, y), rtol=1e-12)


@pytest.mark.parametrize("n", [40, 300])
def test_a_fit_owes_nothing_to_the_last_one_of_its_shape(n):
    X, y = problem(n)
    first = LinearRegression().fit(X, y)
    kept = pickle.dumps(first)
    Ridge(2.0).fit(1e150 * X[::-1], y, np.arange(n) % 3)
    LinearRegression().fit(X[:, [0, 0, 1]].astype(np.float32), 0 * y)
    with pytest.raises(ValueError, match="NaN"):
        LinearRegression().fit(with_value(X, (n - 1, 0), np.nan), y)
    assert pickle.dumps(first) == kept == pickle.dumps(LinearRegression().fit(X, y))


def test_the_tiniest_fit_follows_changed_parameters():
    (X, y), model = problem(), Ridge()
    for alpha, fit_intercept in [(1.0, True), (5.0, True), (5.0, False), (0, True)]:
        model.alpha, model.fit_intercept = alpha, fit_intercept
        assert_allclose(model.fit(X, y)._theta, exact_theta(X, y, None, alpha, fit_intercept), rtol=1e-12)
    with pytest.raises(ValueError, match="alpha"):
        model.set_params(alpha=-1.0).fit(X, y)


@pytest.mark.parametrize("n", [40, 300, 15_000])
def test_a_fit_lets_go_of_its_rows(n):
    X, y = problem(n)
    LinearRegression().fit(X, y)
    held = weakref.ref(X), weakref.ref(y)
    del X, y
    assert [array() for array in held] == [None, None]


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize("estimator", [LinearRegression, Ridge])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y, w: (with_value(X, (33, 2), np.nan), y, None), "X contains NaN.*row 33, column 2"),
        (lambda X, y, w: (with_value(X, (0, 1), np.inf), y, with_value(w, 0, 0)), "X contains infinity.*row 0"),
        (lambda X, y, w: (X, with_value(y, 33, np.inf), None), "y contains infinity.*row 33"),
        (lambda X, y, w: (X, y, with_value(w, 33, -1e-9)), "Negative.*row 33"),
        (lambda X, y, w: (X, y, with_value(w, 33, np.nan)), "sample_weight.*row 33"),
        (lambda X, y, w: (X, y, 0 * w), "weight zero"),
    ],
)
def test_fits_leave_bad_input_to_the_usual_errors(fits, estimator, n, spoil, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(*spoil(*problem(n), np.ones(n)))
    assert set(fits) == {False}

"""Polynomial fits, against arithmetic on the unrounded powers."""

import numpy as np
import pytest
from exact import assert_exact, exact_theta, polynomial_terms, theta_error
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from fastgd import LinearRegression, Moments, PolynomialRegression

ROWS = 48
both_sizes = pytest.mark.parametrize("copies", [1, 512])  # the larger is summed in float64 first

INPUTS = {  # how to make X, and the degree
    "length and width": (lambda rng: rng.uniform(5, 40, (ROWS, 2)), 3),
    "three variables": (lambda rng: rng.normal(size=(ROWS, 3)), 2),
    "calendar years": (lambda rng: 1985 + rng.integers(0, 160, (ROWS, 1)) / 4, 5),
    "epoch seconds": (lambda rng: 1_790_000_000 + rng.integers(0, 10**7, (ROWS, 1)), 2),
    "mixed units": (lambda rng: rng.uniform(1, 2, (ROWS, 2)) * [1e-6, 1e5], 2),
    "one-hot": (lambda rng: np.c_[rng.integers(20, 70, ROWS), np.eye(3)[rng.integers(0, 3, ROWS)]], 2),
    "a flag beside years": (lambda rng: np.c_[rng.integers(1990, 2030, ROWS), rng.random(ROWS) < 0.4], 3),
    "a constant input": (lambda rng: np.c_[rng.integers(-9, 9, ROWS), np.full(ROWS, 12.5)], 3),
    "fewer levels than terms": (lambda rng: rng.integers(2021, 2024, (ROWS, 1)), 4),
    "degree one": (lambda rng: rng.normal(size=(ROWS, 2)), 1),
}


def problem(kind):
    rng, (make, degree) = np.random.default_rng(0), INPUTS[kind]
    X = make(rng)
    return X, np.cos(2 * (X[:, 0] - X[0, 0]) / X[:, 0].std()) + rng.normal(3, 0.2, ROWS), degree


@both_sizes
@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("options", [{}, {"alpha": 0.5}, {"fit_intercept": False}, {"interaction_only": True}], ids=str)
def test_every_fit_method_is_exact(kind, options, copies):
    X, y, degree = problem(kind)
    assert_exact(PolynomialRegression(degree, **options), X, y, copies=copies)


@both_sizes
def test_weights_a_penalty_and_no_intercept_together(build, copies):
    X, y, degree = problem("length and width")
    assert_exact(PolynomialRegression(degree, alpha=3, fit_intercept=False), X, y, np.arange(ROWS) % 5, copies=copies)


@pytest.mark.parametrize("kind", INPUTS)
def test_fits_from_parts_are_exact(kind):
    X, y, degree = problem(kind)
    terms, streamed = polynomial_terms(X, degree), PolynomialRegression(degree)
    parts = np.split(np.argsort(X[:, 0]), [1, 9, 30])
    for part in parts:
        streamed.partial_fit(X[part], y[part])
    merged = PolynomialRegression(degree).fit_moments(sum(Moments.of(X[k], y[k], degree=degree) for k in parts))
    expected = exact_theta(terms, y)
    assert max(theta_error(model._theta, expected, terms, y) for model in (streamed, merged)) < 1e-10


@pytest.mark.parametrize("interaction_only", [False, True])
def test_coefficients_are_in_the_order_of_polynomial_features(interaction_only):
    X = np.random.default_rng(1).integers(-9, 10, (300, 4))
    terms = PolynomialFeatures(3, interaction_only=interaction_only, include_bias=False).fit_transform(X)
    coef = np.arange(1.0, 1 + terms.shape[1])
    model = PolynomialRegression(3, interaction_only=interaction_only).fit(X, terms @ coef - 7)
    assert_allclose(model._theta, [-7, *coef], rtol=1e-13)
    assert_allclose(model.predict(X), terms @ coef - 7, atol=1e-9)


@pytest.mark.parametrize("method", ["fit", "fit_gd"])
def test_predictions_keep_their_digits_where_raw_terms_cancel(method):
    X, y, _ = problem("calendar years")
    later = X + 1.5
    curve = np.polynomial.Polynomial.fit(X[:, 0], y, 8)(later[:, 0])
    assert_allclose(getattr(PolynomialRegression(8), method)(X, y).predict(later), curve, rtol=1e-10)


@pytest.mark.parametrize("options", [{"eta": 0.01}, {"eta": 0.05, "scaling": "range"}, {"method": "coordinate"}])
def test_a_descent_is_the_one_on_the_expanded_matrix(options):
    X, y, degree = problem("three variables")
    X, options = X + 0.5, options | {"n_iters": 25, "epsilon": 0, "keep_path": True}
    terms = polynomial_terms(X, degree).astype(float)
    ours, expanded = (
        PolynomialRegression(degree).fit_gd(X, y, **options),
        LinearRegression().fit_gd(terms, y, **options),
    )
    assert_allclose(ours.theta_path_, expanded.theta_path_, atol=1e-11)
    assert_allclose(ours.loss_history_, expanded.loss_history_, rtol=1e-11)
    assert_allclose(ours.predict(X), expanded.predict(terms), atol=1e-11)


def test_several_targets():
    X, y, degree = problem("length and width")
    Y, terms = np.column_stack([y, 1e9 + X.prod(axis=1)]), polynomial_terms(X, degree)
    model = PolynomialRegression(degree, alpha=[2, 0]).fit(X, Y)
    for theta, target, alpha in zip(model._theta, Y.T, [2, 0], strict=True):
        assert theta_error(theta, exact_theta(terms, target, alpha=alpha), terms, target) < 1e-10
    assert_allclose(model.predict(X)[:, 1], Y[:, 1], rtol=1e-14)


@pytest.mark.parametrize("unit", [1e50, 1e-50])
def test_terms_whose_squares_leave_float64(unit):
    X, y, degree = problem("length and width")
    assert_exact(PolynomialRegression(degree), X * unit, y)


def test_more_terms_than_rows():
    rng = np.random.default_rng(2)
    assert assert_exact(PolynomialRegression(3), rng.integers(1, 30, (6, 3)), rng.normal(size=6)).rank_ == 5


@pytest.mark.parametrize("method", ["fit", "fit_normal", "fit_gd", "partial_fit"])
def test_terms_that_cannot_fit_in_memory_are_refused_with_their_count(method):
    with pytest.raises(ValueError, match="Degree 10 on 100 columns makes 46,897,636,623,980 terms"):
        getattr(PolynomialRegression(10), method)(np.ones((5, 100)), np.ones(5))


@pytest.mark.parametrize("degree", [0, -1, 2.5, "2", None])
def test_a_bad_degree_is_refused(degree):
    with pytest.raises(ValueError, match="degree"):
        PolynomialRegression(degree).fit([[1], [2]], [1, 2])


def test_coefficients_are_read_only():
    model = PolynomialRegression().fit([[0], [1], [2], [3]], [1, 2, 5, 10])
    with pytest.raises(AttributeError):
        model.coef_ = np.zeros(2)
    with pytest.raises(AttributeError):
        model.intercept_ = 0.0
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0] = 5
    assert_array_equal(model._theta.round(12), [1, 0, 1])


@both_sizes
@pytest.mark.parametrize(("low", "high", "degree"), [(0, 1, 12), (-1, 1, 16), (1990, 2030, 8)])
def test_float32_keeps_its_rank_at_a_high_degree(low, high, degree, copies):
    """Rounding x moves a row along the curve, so it cannot account for any of the curve's directions."""
    x = np.linspace(low, high, ROWS, dtype=np.float32)[:, None]
    y = np.random.default_rng(3).normal(size=ROWS)
    model = assert_exact(PolynomialRegression(degree), x, y, copies=copies, methods=["fit"])
    assert model.rank_ == degree


@both_sizes
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-5)])
def test_the_squares_of_a_sine_and_a_cosine_lose_one_direction(dtype, tolerance, copies):
    angle = np.tile(np.random.default_rng(4).uniform(0, 2 * np.pi, ROWS), copies)
    sine, cosine = np.sin(angle), np.cos(angle)
    model = PolynomialRegression(2).fit(np.c_[sine, cosine].astype(dtype), 5 + 3 * sine + 2 * sine**2)
    assert model.rank_ == 4
    assert_allclose(model._theta, [6, 3, 0, 1, 0, -1], atol=tolerance)

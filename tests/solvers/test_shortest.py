"""The shortest slopes where offsets and units set dependent columns many orders of magnitude apart."""

import numpy as np
import pytest
from exact import assert_exact, exact_fit, exact_theta, polynomial_terms, rational, theta_error
from numpy.testing import assert_allclose, assert_array_equal

from fastgd import LinearRegression, PolynomialRegression

ROWS = 36


def dates(rng, rows=ROWS):
    return 20_240_101.0 + rng.integers(0, 28, rows)


def milliseconds(rng):
    return 1.7e12 + rng.integers(0, 86_400_000, ROWS)


POLYNOMIALS = {  # how to make X, and the degree
    "dates and two years": (lambda rng: np.c_[dates(rng), rng.integers(2023, 2025, ROWS)], 4),
    "dates and a flag": (lambda rng: np.c_[dates(rng), rng.integers(0, 2, ROWS)], 5),
    "dates and three levels": (lambda rng: np.c_[dates(rng), rng.integers(1, 4, ROWS)], 3),
    "two dates": (lambda rng: np.c_[dates(rng), dates(rng)], 4),
    "fewer dates than terms": (lambda rng: np.c_[dates(rng, 7), rng.integers(0, 50, 7)], 4),
    "milliseconds and a constant": (lambda rng: np.c_[milliseconds(rng), np.full(ROWS, 2024)], 4),
    "milliseconds and one-hot": (lambda rng: np.c_[milliseconds(rng), np.eye(2)[rng.integers(0, 2, ROWS)]], 3),
    "the same times in two zones": (lambda rng: milliseconds(rng)[:, None] + [0, 3600], 4),
    "start, end and duration": (lambda rng: np.c_[dates(rng), rng.integers(1, 4, ROWS)] @ [[1, 1, 0], [0, 1, 1]], 3),
}


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", POLYNOMIALS)
def test_polynomials_far_from_the_origin(kind, fit_intercept, alpha):
    rng, (make, degree) = np.random.default_rng(0), POLYNOMIALS[kind]
    X = make(rng)
    y, terms = rng.normal(size=len(X)), polynomial_terms(X, degree)
    theta, fitted = exact_fit(terms, y, alpha, fit_intercept)
    model = PolynomialRegression(degree, alpha=alpha, fit_intercept=fit_intercept).fit(X, y)
    assert theta_error(model._theta, theta, terms, y) < 1e-10
    assert_allclose(model.predict(X), fitted, atol=1e-9)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_target_of_dependent_terms_has_its_own_penalty(build, fit_intercept):
    rng = np.random.default_rng(1)
    X, Y = np.c_[dates(rng), rng.integers(0, 2, ROWS)], rng.normal([5, -3e6, 0], [1, 1e3, 1e-9], (ROWS, 3))
    terms, alphas = polynomial_terms(X, 3), [2, 0, 2]
    model = PolynomialRegression(3, alpha=alphas, fit_intercept=fit_intercept).fit(X, Y)
    for theta, y, alpha in zip(model._theta, Y.T, alphas, strict=True):
        assert theta_error(theta, exact_theta(terms, y, None, alpha, fit_intercept), terms, y) < 1e-10


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_products_of_copies_are_kept_where_there_are_no_squares(fit_intercept):
    rng = np.random.default_rng(2)
    X = np.c_[dates(rng)[:, None] + [0, 7], rng.integers(0, 2, ROWS)]
    assert_exact(PolynomialRegression(3, interaction_only=True, fit_intercept=fit_intercept), X, rng.normal(size=ROWS))


def test_a_summary_counts_the_constant_that_dependent_terms_make():
    rng = np.random.default_rng(3)
    X, y = np.c_[dates(rng), rng.integers(1, 4, ROWS)], rng.normal(size=ROWS)
    free, held = (PolynomialRegression(3, fit_intercept=choice).fit(X, y).summary() for choice in (True, False))
    assert free.df_resid == held.df_resid == ROWS - 9
    assert_array_equal(free.names[np.isnan(free.stderr)], ["intercept", "x1", "x1^2", "x1^3"])
    assert np.isfinite(held.stderr).all()  # the origin settles what the three levels leave open
    shared = np.isfinite(free.stderr[1:])
    assert_allclose(held.stderr[shared], free.stderr[1:][shared], rtol=1e-9)


def mixtures(rng, free):
    return np.c_[np.eye(free), rng.integers(-2, 3, (free, 3)) * (rng.random((free, 3)) < 0.5)]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("exponent", [66, 332])
def test_units_from_1e20_to_1e100(fit_intercept, exponent):
    rng = np.random.default_rng(exponent)
    for rows in (4, 20) * 5:
        X = (rng.integers(-50, 50, (rows, 4)) @ mixtures(rng, 4))[:, [*range(7), 0]]
        X = X * 2.0 ** rng.integers(-exponent, exponent, 8)
        assert_exact(LinearRegression(fit_intercept=fit_intercept), X, rng.normal(size=rows), methods=["fit"])


def test_a_copy_of_the_column_furthest_from_the_origin():
    rng = np.random.default_rng(92)
    for _ in range(30):
        X = (rng.integers(-50, 50, (6, 4)) + np.r_[40, 0, 0, 0])[:, [0, 1, 2, 3, 0]] * [1, 1, 1, 1, 3]
        X = X * 2.0 ** rng.integers(-150, 150, 5)
        assert_exact(LinearRegression(fit_intercept=False), X, rng.normal(size=6), methods=["fit"])


@pytest.mark.parametrize("unit", [1e20, 1e100])
def test_the_rounding_of_large_totals_does_not_stand_in_for_their_small_parts(unit):
    rng = np.random.default_rng(4)
    for _ in range(10):
        parts, y = rng.normal(size=(ROWS, 2)), rng.normal(size=ROWS)
        X = rational(parts) @ rational([[1, 0, 1.8 * unit, 0.3 * unit], [0, 1, 1.8 * unit, 0.3 * unit]])
        assert_allclose(LinearRegression().fit(X.astype(float), y)._theta, exact_theta(X, y), rtol=1e-10)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", [45, 64, 91, 160, 234, 476])
def test_exact_dependences_among_ill_conditioned_columns(seed, fit_intercept):
    rng = np.random.default_rng(seed)
    condition, (left, _, right) = 10 ** rng.uniform(6, 9), np.linalg.svd(rng.normal(size=(12, 4)), full_matrices=False)
    X = np.round(left * np.geomspace(2**48, 2**48 / condition, 4) @ right) @ mixtures(rng, 4)
    X = X * 2.0 ** rng.integers(-30, 31, 7)
    assert_exact(LinearRegression(fit_intercept=fit_intercept), X, rng.normal(size=12))


@pytest.mark.parametrize(("far", "degree"), [(1e9, 2), (1e5, 3), (1e3, 4)])
def test_a_sentinel_is_fitted_exactly_within_the_limit_of_conditioning(far, degree):
    x, y = np.random.default_rng(6).normal(size=(2, ROWS))
    x[3] = far
    assert assert_exact(PolynomialRegression(degree), x[:, None], y).rank_ == degree


@pytest.mark.parametrize(("far", "rank"), [(1e6, 3), (1e9, 2)])
def test_a_sentinel_past_that_limit_leaves_a_fit_as_good_as_a_lower_degree(far, rank):
    x, y = np.random.default_rng(6).normal(size=(2, ROWS))
    x[3] = far
    model = PolynomialRegression(4).fit(x[:, None], y)
    assert model.rank_ == rank
    assert_allclose(model.predict(x[:, None]), exact_fit(polynomial_terms(x[:, None], rank), y)[1], atol=1e-4)


@pytest.mark.parametrize("alpha", [0, 1e-30, 1e30])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("X", [[[0, 0]] * 3, [[0, 7]] * 3, [[2024, -0.5]], [[1, 0], [0, 0]]], ids=str)
def test_polynomials_with_next_to_nothing_to_fit(X, fit_intercept, alpha):
    y = np.array([3.0, -1, 8])[: len(X)]
    model = PolynomialRegression(3, alpha=alpha, fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(model._theta, exact_theta(polynomial_terms(X, 3), y, None, alpha, fit_intercept), 1e-12, 1e-60)

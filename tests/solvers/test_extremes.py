"""Offsets, units and dtypes at which a route needs more care than on its usual data."""

import numpy as np
import pandas as pd
import pytest
from exact import assert_exact
from numpy.testing import assert_allclose
from scipy import sparse

import fastgd
from fastgd import LinearRegression, PolynomialRegression, gradient_descent


def many_sparse_columns():
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(3000), 8), rng.integers(0, 1010, 24_000)
    X = sparse.csr_array((rng.normal(size=24_000), places), (3000, 1010))
    return X, X @ rng.normal(size=1010) + rng.normal(size=3000)


@pytest.mark.parametrize("offset", [1e3, 1e6])
def test_an_offset_in_y_does_not_end_the_iterative_route_early(offset):
    X, y = many_sparse_columns()
    theta = fastgd.normal_equation(sparse.hstack([np.ones((len(y), 1)), X]).tocsr(), y + offset)
    assert_allclose(theta[1:], LinearRegression().fit_normal(X, y).coef_, atol=1e-7)


def test_the_iterative_route_scales_each_target():
    (X, y), units = many_sparse_columns(), np.array([1e100, 1e-100])
    slopes = LinearRegression().fit(X, y[:, None] * units).coef_ / units[:, None]
    assert_allclose(slopes, np.tile(LinearRegression().fit_normal(X, y).coef_, (2, 1)), atol=1e-7)


@pytest.mark.parametrize("size", [1e-155, 1e-170])
def test_a_row_of_zeros_does_not_set_the_scale_of_wide_data(size):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(5, 140)) * size, rng.normal(size=5)
    X[2] = 0
    assert_exact(LinearRegression(), X, y)


def test_one_coarse_column_does_not_lower_the_rank_of_a_wide_frame():
    rng = np.random.default_rng(2)
    frame, y = pd.DataFrame(rng.normal(size=(20, 300)) + 1e3), rng.normal(size=20)
    frame[0] = rng.normal(size=20).astype(np.float16)
    model = LinearRegression().fit(frame, y)
    assert model.rank_ == 19
    assert_allclose(model.predict(frame), y, atol=1e-9)


@pytest.mark.parametrize("levels", [(0, 1), (2023, 2024)])
def test_a_polynomial_in_dates_and_a_flag_predicts_each_level_by_its_own_curve(levels):
    rng = np.random.default_rng(3)
    days, flag, y = rng.integers(0, 28, 200), rng.integers(0, 2, 200), rng.normal(size=200)
    X, u = np.column_stack([20_240_101.0 + days, np.take(levels, flag)]), days[:, None] / 28
    terms = np.hstack([u ** np.arange(5), flag[:, None] * u ** np.arange(4)])
    assert_allclose(PolynomialRegression(4).fit(X, y).predict(X), terms @ np.linalg.lstsq(terms, y)[0], atol=1e-9)


@pytest.mark.parametrize("degree", [3, 4])
def test_a_penalised_polynomial_in_timestamps_beside_a_constant(degree):
    rng = np.random.default_rng(4)
    X = np.column_stack([1.7e9 + rng.integers(0, 86_400, 60), np.full(60, 2024)])
    assert_exact(PolynomialRegression(degree, alpha=1), X, rng.normal(size=60), methods=["fit"])


def test_a_polynomial_that_float64_cannot_evaluate_warns():
    x, y = np.random.default_rng(5).normal(size=(2, 50, 1))
    with pytest.warns(UserWarning, match="Lower the degree"):
        PolynomialRegression(30).fit(x, y)


def test_full_rows_at_the_top_leave_a_sparse_matrix_unshifted():
    rng = np.random.default_rng(6)
    X = sparse.vstack([rng.normal(size=(40, 100)), sparse.random(3000, 100, 0.02, random_state=0)]).tocsr()
    y = rng.normal(size=X.shape[0])
    assert not fastgd.Moments.of(X, y).basis.shift[:100].any()  # a shift would make each row cost p² products
    assert_allclose(LinearRegression().fit(X, y).coef_, LinearRegression().fit(X.toarray(), y).coef_, atol=1e-12)


@pytest.mark.parametrize("unit", [1e155, 1e-170])
def test_a_short_descent_warns_even_if_J_is_out_of_range(unit):
    X = np.random.default_rng(7).normal(size=(50, 3))
    with pytest.warns(UserWarning, match="Raise n_iters"):
        LinearRegression().fit_gd(X, X @ [1, 2, 3] * unit, n_iters=1)


DESCENTS = {
    "gradient_descent": lambda X, y, steps: gradient_descent(X, y, np.zeros(X.shape[1]), 0.1, steps, 5e-324),
    "by coordinate": lambda X, y, steps: gradient_descent(
        X, y, np.zeros(X.shape[1]), 0.1, steps, 5e-324, method="coordinate"
    ),
    "fit_gd": lambda X, y, steps: LinearRegression().fit_gd(X, y, 0.1, steps, epsilon=5e-324),
    "scaled": lambda X, y, steps: LinearRegression().fit_gd(X, y, 0.1, steps, epsilon=5e-324, scaling="std"),
    "own steps": lambda X, y, steps: LinearRegression().fit_gd(X, y, n_iters=steps, method="batch"),
}


@pytest.mark.parametrize("shape", [(50, 3), (700, 70), (12, 150)])
@pytest.mark.parametrize("unit", [1e-100, 1, 1e100, 1e153, 1e155, 1e300])
@pytest.mark.parametrize("descent", DESCENTS)
def test_the_size_of_y_has_no_say_in_whether_a_descent_warns(descent, unit, shape):
    rng = np.random.default_rng(7)
    X = rng.normal(size=shape) / (1 if shape[0] > shape[1] else 3)
    y = unit * (X @ rng.normal(size=shape[1]) + rng.normal(size=len(X)))
    if descent == "scaled" and shape[0] < shape[1]:
        X[:, 20:] = 0  # or its standardised columns would diverge at this eta
    DESCENTS[descent](X, y, 150)
    with pytest.warns(UserWarning, match="Raise n_iters"):
        DESCENTS[descent](X, y, 1)


@pytest.mark.parametrize("exponent", [600, 998, 1010])
@pytest.mark.parametrize("method", ["batch", "coordinate"])
def test_fixed_steps_follow_a_huge_y(method, exponent):
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(50, 3)), rng.normal(5, 9, 50)
    plain, huge = (
        LinearRegression().fit_gd(X, np.ldexp(y, k), 0.1, 5, epsilon=0, method=method) for k in (0, exponent)
    )
    assert_allclose(np.ldexp(huge._theta, -exponent), plain._theta, rtol=1e-13)


@pytest.mark.parametrize("shape", [(50, 3), (12, 150)])
@pytest.mark.parametrize(("unit", "start"), [(1e-300, 0), (1e-300, 1e-9), (1, 1e200)])
def test_a_descent_far_from_a_minimum_warns_where_J_is_out_of_range(shape, unit, start):
    X = np.random.default_rng(7).normal(size=shape)
    with pytest.warns(UserWarning, match="well above"):
        gradient_descent(X, unit * X[:, 0], np.full(shape[1], start), 0.01, 3)


def test_wide_columns_whose_squares_overflow_are_refused_for_a_fixed_step():
    with pytest.raises(ValueError, match="Scale the columns"):
        LinearRegression().fit_gd(np.random.default_rng(8).normal(size=(5, 300)) * 1e160, np.ones(5), eta=0.1)

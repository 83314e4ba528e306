"""`normal_equation` from float64 products and corrections, and what it leaves to the general route."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact import exact_theta, repeated, theta_error
from numpy.testing import assert_allclose, assert_array_equal

from fastgd import LinearRegression, _functions, normal_equation
from fastgd._solvers import corrected, routes

pytestmark = pytest.mark.usefixtures("build")

HOLDERS = {
    "C order": lambda X: X,
    "Fortran order": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "float32 by columns": lambda X: np.asfortranarray(X, np.float32),
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "integers": lambda X: X.astype(np.int32),
    "pandas": pd.DataFrame,
    "Polars": lambda X: pl.from_numpy(X, orient="row"),
}


@pytest.fixture
def general(watch):
    return watch(_functions, "stored_theta")


def problem(n, p):
    rng = np.random.default_rng([n, p])
    return rng.integers(-99, 100, (n, p)).astype(float), rng.normal(size=n)


def error_of(X, y, copies=1):
    theta = np.r_[0, normal_equation(repeated(X, copies), repeated(y, copies))]
    return theta_error(theta, exact_theta(X, y, fit_intercept=False), X, y)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("n", "p"), [(1, 1), (1, 9), (9, 1), (7, 7), (5, 35), (35, 5), (256, 3)])
def test_small_problems_are_right_to_the_last_digit(general, holder, n, p):
    X, y = problem(n, p)
    assert_allclose(normal_equation(HOLDERS[holder](X), y), exact_theta(X, y, fit_intercept=False)[1:], rtol=3e-16)
    assert not general


@pytest.mark.parametrize("copies", [1, 20, 500])
@pytest.mark.parametrize("x_offset", [0, 2000, 1e6])
@pytest.mark.parametrize("y_offset", [0, 1e4, 1e10])
def test_offsets_beside_a_column_of_ones(general, copies, x_offset, y_offset):
    X, y = problem(20, 2)
    assert error_of(np.c_[np.ones(20), X / 7 + x_offset], y + y_offset, copies) < 1e-11
    assert not general


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("p", [32, 33])
def test_exact_corrections_over_several_windows(general, order, p):
    X, _ = problem(700, p)
    X[:, 0], theta = 1, np.r_[2.0**40, np.arange(1, p)]
    assert_allclose(normal_equation(np.asarray(X, order=order), X @ theta), theta, rtol=1e-11)
    assert not general


def test_wide_rows_that_their_offsets_make_nearly_parallel(general):
    X, y = problem(6, 9)
    assert error_of(X / 7 + 1e8 * np.arange(9), y) < 1e-12
    assert not general


@pytest.mark.parametrize("seed", range(4))
def test_nearly_dependent_rows_far_from_zero(watch, seed):
    rng, met = np.random.default_rng(seed), watch(routes, "meet_few_rows")
    X = rng.normal(size=(8, 8)) * np.geomspace(1, 1e-3, 8) @ rng.normal(size=(8, 9)) + 1e9
    y = rng.normal(size=8)
    assert theta_error(LinearRegression().fit(X, y)._theta, exact_theta(X, y), X, y) < 1e-12
    assert met == [True]


@pytest.mark.parametrize("most_work", [corrected.MOST_WORK, 0])
def test_the_rounding_of_large_columns_is_not_charged_to_small_ones(general, watch, monkeypatch, most_work):
    monkeypatch.setattr(corrected, "MOST_WORK", most_work)
    (X, y), met = problem(8, 9), watch(routes, "meet_few_rows")
    X = ((X + 1e5) * np.geomspace(1, 1e3, 9)).astype(np.float32)
    assert error_of(X, y) < 1e-12
    assert theta_error(LinearRegression().fit(X, y)._theta, exact_theta(X, y), X, y) < 1e-7
    assert met == [True]
    assert not general


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-200, 1e-200), (1e-300, 1e-30), (1e-50, 1e-290)])
def test_values_whose_products_all_underflow_or_cancel_are_not_zeros(x_unit, y_unit):
    x = np.array([-1.0, 0, 1])
    assert_allclose(normal_equation(x[:, None] * x_unit, x * y_unit), [y_unit / x_unit], rtol=1e-14)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependences_among_columns_that_lie_far_apart(general, order, dtype):
    X, _ = problem(600, 100)
    X[:, 99], X[:, 70] = X[:, 0], X[:, 33] + X[:, 31]
    theta = X[0] + X[1]  # a combination of rows is the shortest
    assert_allclose(normal_equation(np.asarray(X, dtype, order), X @ theta), theta, rtol=0, atol=1e-10)
    assert not general


DEPENDENT = {
    "copies": lambda X: X[:, [0, 1, 0, 2, 0, 1]],
    "a total": lambda X: np.c_[X, X[:, :3].sum(axis=1)],
    "halves and zeros": lambda X: np.c_[X[:, :2], 0 * X[:, 0], X[:, 0] / 2 - 8 * X[:, 1]],
    "a third": lambda X: np.c_[3 * X, X[:, 0]],
    "uneven indicators": lambda X: np.c_[np.eye(3)[X[:, 0].astype(int) % 3] * [3, 7, 11] - 1, np.ones(len(X)), X[:, 1]],
    "one-hot sets": lambda X: np.c_[np.ones(len(X)), np.eye(4)[X[:, :2].astype(int) % 4].reshape(-1, 8), X[:, 2]],
    "copies beside other units": lambda X: X[:, [0, 1, 2, 0]] * [1, 2.0**-60, 2.0**60, 4],
    "wide only in name": lambda X: X[:, np.arange(30) % 4],
}


@pytest.mark.parametrize("kind", DEPENDENT)
@pytest.mark.parametrize("copies", [1, 40])
def test_dependences_get_the_shortest_theta(general, kind, copies):
    X, y = problem(20, 4)
    assert error_of(DEPENDENT[kind](X), y, copies) < 1e-12
    assert not general


LEFT = {
    "a third in float32": lambda X: np.c_[3 * X, X[:, 0]].astype(np.float32),
    "nearly a copy": lambda X: np.c_[X[:, :2], X[:, 0] + 2.0**-25 * X[:, 2]],
    "a copy in far other units": lambda X: np.c_[X, 2.0**40 * X[:, 0]],
    "squares that overflow": lambda X: X * 1e200,
}


@pytest.mark.parametrize("kind", LEFT)
@pytest.mark.parametrize("copies", [1, 40])
def test_all_else_is_left_to_the_general_route(general, kind, copies):
    X, y = problem(20, 4)
    assert error_of(LEFT[kind](X), y, copies) < 1e-10
    assert general


@pytest.mark.parametrize("shape", [(30, 3), (3, 30)])
def test_the_rounding_of_a_coarse_dtype_adds_no_rank(shape):
    X, y = problem(*shape)
    lines = X if len(X) == 3 else X.T
    lines[2] = 0.3 * lines[0] + 0.9 * lines[1]
    assert_allclose(normal_equation(X.astype(np.float16), y), np.linalg.pinv(X, 1e-10) @ y, atol=1e-5)


def test_a_constant_column_of_wide_data_has_no_slope():
    X, y = problem(9, 200)
    X[:, ::7] = 1234.567
    assert_array_equal(LinearRegression().fit(X, y).coef_[::7], 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("copies", [7, 5003])
@pytest.mark.parametrize(("x_offset", "y_offset", "is_direct"), [(0, 0, True), (1e5, 1e6, True), (0, 1e6, False)])
def test_one_column_is_a_ratio_of_sums_unless_they_cancel(watch, dtype, copies, x_offset, y_offset, is_direct):
    X, y = problem(41, 1)
    answered = watch(corrected.kernel, "solve_one_column")
    assert error_of((X - X.mean() + x_offset).astype(dtype), (y + y_offset).astype(dtype), copies) < 1e-11
    assert answered == [is_direct]


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_one_column_may_have_any_unit(unit):
    X, y = problem(300, 1)
    assert_allclose(normal_equation(X * unit, y) * unit, normal_equation(X, y), rtol=1e-12)


def test_a_coarse_dtype_does_not_excuse_a_wrong_guess_at_a_dependence():
    X, y = problem(60, 2)
    start, weeks = 20_000 + X[:, 0], X[:, 1] % 9
    assert error_of(np.c_[7 * weeks, start, start + weeks].astype(np.float32), y + weeks) < 1e-12


def test_a_solve_owes_nothing_to_the_last_one_of_its_shape():
    X, y = problem(300, 3)
    first = normal_equation(X, y)
    with pytest.raises(ValueError, match="NaN"):
        normal_equation(X * np.nan, y)
    normal_equation(X[:4, :2].T, y[:2])
    assert_array_equal(normal_equation(X, y), first)

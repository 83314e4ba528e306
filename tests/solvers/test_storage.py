"""Coefficients beyond the range of the result's dtype."""

import numpy as np
import pytest
from exact import assert_exact
from numpy.testing import assert_allclose, assert_array_equal

from fastgd import LinearRegression, PolynomialRegression, normal_equation

both_ends = pytest.mark.parametrize(("unit", "excess"), [(1e200, "large"), (1e-200, "small")])


def problem(rows=40, columns=3):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, columns)), rng.normal(size=rows)


@both_ends
@pytest.mark.parametrize("method", ["fit", "fit_normal", "fit_gd"])
@pytest.mark.parametrize("columns", [3, 70])
def test_past_float64_a_fit_is_refused_and_the_earlier_one_stays(method, columns, unit, excess):
    X, y = problem(100, columns)
    model = LinearRegression().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=f"too {excess} for float64.*Rescale X or y"):
        getattr(model, method)(X / unit, y * unit)
    assert_array_equal(model.predict(X), before)


@both_ends
def test_a_stream_is_refused_when_it_is_solved(unit, excess):
    X, y = problem()
    model = LinearRegression().partial_fit(X / unit, y * unit)
    with pytest.raises(ValueError, match=f"too {excess} for float64"):
        model.predict(X)


@pytest.mark.parametrize("columns", [3, 200])
def test_the_normal_equation_and_the_dual_refuse_too(columns):
    X, y = problem(40, columns)
    with pytest.raises(ValueError, match="too large for float64"):
        normal_equation(X * 1e-200, y * 1e200)


def test_slopes_that_are_rightly_zero_are_not_refused():
    X, y = problem()
    assert not LinearRegression().fit(X * 1e200, np.full(40, 1e-200)).coef_.any()
    assert LinearRegression().fit(np.c_[X, np.full(40, 1e200)], y * 1e-200).coef_[3] == 0
    copied = np.c_[X, X[:, 0] * 2.0**-100].astype(np.float32)
    assert LinearRegression().fit(copied, y * 1e-20).coef_.dtype == np.float32


@pytest.mark.parametrize("unit", [1e30, 1e-30])
@pytest.mark.parametrize("columns", [3, 200])
def test_past_float32_the_results_are_float64(columns, unit):
    X, y = problem(8, columns)
    model = assert_exact(LinearRegression(), (X / unit).astype(np.float32), y * unit, methods=["fit"])
    assert model.coef_.dtype == np.float64


def test_a_float32_polynomial_in_years_has_float64_coefficients():
    x = np.arange(1990, 2031, dtype=np.float32)[:, None]
    model = assert_exact(PolynomialRegression(20), x, problem(41)[1], methods=["fit"])
    assert model.coef_.dtype == model.singular_.dtype == np.float64


@both_ends
def test_past_float64_a_polynomial_warns_and_still_predicts(unit, excess):
    X, y = problem()
    with pytest.warns(UserWarning, match=f"too {excess} for float64.*coef_ is wrong"):
        model = PolynomialRegression(2).fit(X / unit, y)
    assert_allclose(model.predict(X / unit), PolynomialRegression(2).fit(X, y).predict(X), atol=1e-12)

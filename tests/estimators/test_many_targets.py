"""Predictions for so many targets that the kernel multiplies two matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from fastgd import LinearRegression, PolynomialRegression

pytestmark = pytest.mark.usefixtures("build")


def problem(n, p, targets):
    rng = np.random.default_rng([n, p, targets])
    return rng.normal(1, 1, (n, p)), rng.normal(size=(n, targets))


@pytest.mark.parametrize(
    "hold", [np.asarray, np.flipud, np.asfortranarray, pd.DataFrame, np.float32, np.float16, np.int32]
)
@pytest.mark.parametrize(
    ("n", "p", "targets"),
    [(13, 1, 12), (130, 2, 12), (203, 7, 33), (50, 140, 70), (20_001, 5, 13), (99, 3, 11), (75, 600, 14), (2, 5, 3)],
)
def test_predictions_follow_the_coefficients(hold, n, p, targets):
    X, y = problem(n, p, targets)
    model = LinearRegression().fit(X := hold(3 * X), y)
    found, expected = model.predict(X), np.asarray(X, float) @ model.coef_.T.astype(float) + model.intercept_
    assert found.dtype == model.coef_.dtype
    assert_allclose(found, expected, rtol=0, atol=100 * np.finfo(found.dtype).eps)
    assert_array_equal(model.set_params(n_jobs=1).predict(X), found)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("n", "p", "targets"), [(70, 40_000, 61), (110, 40_000, 111)])
def test_slopes_that_are_taken_a_few_targets_or_rows_at_a_time(n, p, targets, dtype):
    rng, model = np.random.default_rng(0), LinearRegression()
    X, model.coef_ = (rng.integers(-3, 4, (count, p), np.int8).astype(dtype) for count in (n, targets))
    model.intercept_ = np.arange(targets, dtype=dtype)
    assert_array_equal(model.predict(X), X @ model.coef_.T + model.intercept_)


def test_a_polynomial_predicts_from_its_terms():
    X, y = problem(301, 3, 14)
    model = PolynomialRegression(3).fit(X, y)
    terms = PolynomialFeatures(3, include_bias=False).fit_transform(X)
    assert_allclose(model.predict(X), terms @ model.coef_.T + model.intercept_, atol=1e-12)


def test_a_missing_slope_is_not_blamed_on_a_few_rows():
    X, y = problem(6, 5, 13)
    model = LinearRegression().fit(X, y)
    model.coef_[2, 1] = np.nan
    assert_array_equal(np.isnan(model.predict(X)), np.tile(np.arange(13) == 2, (6, 1)))


@pytest.mark.parametrize(("n", "row"), [(20_001, 0), (20_001, 20_000), (6, 3)])
def test_a_missing_value_is_refused(n, row):
    X, y = problem(n, 5, 13)
    model = LinearRegression().fit(X, y)
    X[row, 4] = np.nan
    with pytest.raises(ValueError, match=f"NaN.*row {row}, column 4"):
        model.predict(X)

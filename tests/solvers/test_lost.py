"""A column that varies only by its rounding is treated as constant, and named, on every route."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastgd import LinearRegression, Ridge

METHODS = ["fit", "fit_normal", "fit_gd", "partial_fit"]
SHAPES = [(5, 12), (10, 30), (20, 200), (140, 140), (60, 5)]
NAMED = r"column 3.* varies no more than its dtype rounds"


def problem(n, p, dtype=np.float32, offset=1.0, ulps=1):
    rng = np.random.default_rng([n, p])
    X = rng.normal(size=(n, p)).astype(dtype)
    X[:, 3] = dtype(offset) + ulps * np.spacing(dtype(offset)) * (np.arange(n) % 4)
    return X, rng.normal(size=n)


def assert_dropped(fit, X, y, holder=lambda X: X, **weights):
    with pytest.warns(UserWarning, match=NAMED) as caught:
        slopes = fit(holder(X), y, **weights).coef_
    assert len(caught) == 1
    assert slopes[3] == 0
    others = LinearRegression().fit(np.delete(X, 3, axis=1), y, **weights).coef_
    assert_allclose(np.delete(slopes, 3), others, atol=1e-6 * abs(others).max())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1), (np.float32, 1.79e9), (np.float64, -3)])
def test_every_method_drops_it(method, shape, dtype, offset):
    assert_dropped(getattr(LinearRegression(), method), *problem(*shape, dtype, offset))


@pytest.mark.parametrize("holder", [np.asfortranarray, pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_every_holder_of_wide_data_drops_it(holder):
    assert_dropped(LinearRegression().fit, *problem(20, 200), holder)


def test_dropping_it_copies_no_wide_x():
    X, y = problem(300, 25_000, np.float64)
    model = LinearRegression(n_jobs=1)
    tracemalloc.start()
    with pytest.warns(UserWarning, match=NAMED):
        model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    assert_allclose(model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("holder", [sparse.csr_array, sparse.csc_array])
def test_sparse_rows_that_repeat_drop_it(holder):
    X, y = problem(140, 142, np.float64)
    X[0, 0], X[-1] = 0, X[1]
    assert_dropped(LinearRegression().fit, X, y, holder, sample_weight=np.arange(140) % 3 + 1.0)


def test_a_nan_in_it_is_located():
    X, y = problem(20, 200)
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match="column 3"):
        LinearRegression().fit(X, y)


def test_too_many_columns_for_moments_drop_it():
    assert_dropped(LinearRegression().fit, *problem(120, 5000))


@pytest.mark.parametrize("method", METHODS)
def test_a_row_without_weight_does_not_save_it(method):
    X, y = problem(20, 200)
    X[0, 3] = 50
    assert_dropped(getattr(LinearRegression(), method), X, y, sample_weight=np.arange(20))


@pytest.mark.parametrize("method", METHODS)
def test_only_a_penalty_above_the_rounding_saves_it(method):
    X, y = problem(20, 200)
    assert getattr(Ridge(1e-3), method)(X, y).coef_[3] != 0
    assert_dropped(getattr(Ridge(1e-16), method), X, y)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_little_more_variation_is_kept(method, shape):
    assert getattr(LinearRegression(), method)(*problem(*shape, ulps=5)).coef_[3] != 0

"""Passes that the kernel shares among threads by itself."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastgd
from fastgd import LinearRegression, Moments, reference


def problem(n, p, order="C"):
    rng = np.random.default_rng([n, p])
    X = np.asarray(rng.normal(size=(n, p)), order=order)
    return rng.normal(size=p), X, X.sum(axis=1) + rng.normal(size=n)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(3, 150_001), (101, 4001), (40_003, 13), (700_001, 3)])
def test_every_row_counts_once(build, shape, order):
    arguments = problem(*shape, order)
    for name in ("residual", "loss", "gradient"):
        assert_allclose(getattr(fastgd, name)(*arguments), getattr(reference, name)(*arguments), 1e-10, 1e-9)


def test_rows_past_one_lap_count_once():
    x = np.arange(4_200_001, dtype=np.int32)[:, None] % 1000
    y = x[::-1, 0] % 7
    assert Moments.of(x, y).n_rows == len(y)
    assert_allclose(LinearRegression().fit(x, y).coef_, np.cov(x[:, 0], y)[0, 1] / x.var(ddof=1), 1e-9)
    for X in (x, x.astype(np.float32)):
        assert fastgd.loss([1], X, y.astype(float)) == np.mean(np.square(x[:, 0] - y, dtype=float))


def test_callers_at_once_get_the_bits_of_one_thread():
    _, X, y = problem(60_001, 9)
    weights = abs(X[:, 0])

    def results(n_jobs):
        model = LinearRegression(n_jobs=n_jobs).fit(X, y, weights)
        return np.concatenate([model.coef_, model.predict(X), [model.score(X, y, weights)]])

    alone = results(1)
    with ThreadPoolExecutor(4) as callers:
        for found in callers.map(results, [2, 3, 8, 1] * 10):
            assert_array_equal(found, alone)

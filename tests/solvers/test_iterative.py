"""The iterative route: standardised columns where they are safe, and the shortest slopes either way."""

import numpy as np
import pytest
from exact import theta_error
from numpy.testing import assert_array_equal
from scipy import sparse

from fastgd import LinearRegression, Ridge
from fastgd._solvers import iterative, routes
from fastgd._solvers.one_hot import find_sets
from fastgd._sources.extent import measure_extent
from fastgd._sources.reading import read_rows

ROWS = 3000


@pytest.fixture(autouse=True)
def few_columns_iterate(monkeypatch):
    """So that the dense answers are quick."""
    monkeypatch.setattr(routes, "MOST_SPARSE_COLUMNS", routes.NARROW)


def levels(size, seed):
    return np.eye(size)[(np.random.default_rng(seed).random(ROWS) ** 3 * size).astype(int)]


def words():
    rng = np.random.default_rng(0)
    return rng.uniform(0.5, 1, (ROWS, 150)) * (rng.random((ROWS, 150)) < 0.5 / np.arange(1, 151))


def coin():
    return np.random.default_rng(1).random((ROWS, 1)) < 0.3


KINDS = {  # the columns, and whether they are unique but for one-hot sets
    "words": (lambda: [words()], True),
    "one-hot sets": (lambda: [coin(), levels(140, 2), words()[:, :3], levels(2, 3), levels(9, 4)], True),
    "first levels dropped": (lambda: [levels(140, 2)[:, 1:], levels(9, 4)[:, 1:]], True),
    "a sum of two words": (lambda: [words(), words()[:, :1] + words()[:, -1:]], False),
    "nested sets": (lambda: [levels(140, 2), levels(140, 2).reshape(ROWS, 7, 20).sum(axis=2)], False),
    "a set out of order": (lambda: [levels(140, 2)[:, 70:], levels(9, 4), levels(140, 2)[:, :70]], False),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("alpha", [0, 1e-9, 1, [0, 1e-5, 30]], ids=str)
def test_the_slopes_are_the_dense_ones(kind, alpha, watch):
    (make, is_unique), rng = KINDS[kind], np.random.default_rng(5)
    X, weights = np.hstack(make()), rng.integers(1, 4, ROWS) / 3
    y = X @ rng.normal(size=(X.shape[1], np.size(alpha))) + rng.normal(1e3, 1, (ROWS, 1))
    served = watch(iterative._Search, "standardised")
    model, dense = Ridge(alpha).fit(sparse.csr_array(X), y, weights), Ridge(alpha).fit(X, y, weights)
    assert served == [is_unique or alpha == 1]
    for theta, expected, target in zip(np.atleast_2d(model._theta), np.atleast_2d(dense._theta), y.T, strict=True):
        assert theta_error(theta, expected, X, target) < 1e-8


@pytest.mark.parametrize("alpha", [0, 1])
def test_uneven_one_hot_sets_take_few_steps(alpha):
    X = sparse.csr_array(np.hstack([levels(140, 2), levels(2, 3), levels(9, 4)]))
    assert Ridge(alpha).fit(X, np.random.default_rng(6).normal(size=ROWS)).n_iter_ < 20


@pytest.mark.parametrize("alpha", [0.1, 1, 100])
def test_wide_counts_of_words_take_fewer_steps_than_there_are_rows(alpha):
    rng = np.random.default_rng(7)
    X = rng.poisson(rng.lognormal(2.5, 0.6, (400, 1)) / np.arange(1, 3001)).astype(float)
    y = X @ rng.normal(size=3000) + rng.normal(size=400)
    model = Ridge(alpha).fit(sparse.csr_array(X), y)
    assert model.n_iter_ < 400
    assert theta_error(model._theta, Ridge(alpha).fit(X, y)._theta, X, y) < 1e-8


@pytest.mark.parametrize("value", [0, 0.1, 1e12 / 3])
def test_a_constant_target_gets_no_slopes(value):
    X = sparse.csr_array(np.hstack([levels(140, 2), levels(9, 4)]))
    model = LinearRegression().fit(X, np.column_stack([np.full(ROWS, value), np.arange(ROWS)]))
    assert abs(model.coef_[0]).max() <= 1e-15 * value
    assert model.intercept_[0] == pytest.approx(value, rel=1e-15)


def sets_of(*parts):
    rows = read_rows(sparse.csr_array(np.hstack(parts)), np.zeros(ROWS))
    return find_sets(rows, measure_extent(rows))


def test_sets_are_found_among_other_columns():
    found = sets_of(coin(), levels(3, 2), words()[:, :1], levels(2, 3))
    assert_array_equal(found, [0, 1, 1, 1, 0, 2, 2])


def test_means_that_add_up_by_chance_make_no_set():
    assert not sets_of(coin(), ~coin()[::-1]).any()

"""The iterative route: standardised columns where they are safe, and the shortest slopes either way."""

import numpy as np
import pytest
from exact import exact_theta, theta_error
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastgd import LinearRegression, Ridge
from fastgd._solvers import iterative, routes, search, sparse_dual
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
    served = watch(iterative, "standardised")
    model, dense = Ridge(alpha).fit(sparse.csr_array(X), y, weights), Ridge(alpha).fit(X, y, weights)
    assert served[0] == (is_unique or alpha == 1)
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


def scattered_rows(rng, n=300, p=4000):
    """Rows of very uneven length, which seldom meet."""
    sizes = rng.uniform(0.3, 3, (n, 1))
    return rng.normal(size=(n, p)) * sizes * (rng.random((n, p)) < 10 / p), rng.normal(50, 1, (n, 3))


@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("alpha", [0.1, [0.1, 1, 30]], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_wide_scattered_rows_take_few_steps(store, alpha, fit_intercept, is_weighted):
    rng = np.random.default_rng(12)
    (X, y), weights = scattered_rows(rng), rng.integers(0, 4, 300) if is_weighted else None
    model, dense = (Ridge(alpha, fit_intercept=fit_intercept).fit(held, y, weights) for held in (store(X), X))
    assert model.n_iter_ < 50
    for theta, expected, target in zip(model._theta, dense._theta, y.T, strict=True):
        assert theta_error(theta, expected, X, target) < 1e-8


def test_a_poor_head_start_is_made_good(monkeypatch):
    monkeypatch.setattr(sparse_dual, "SURPLUS", 1e-8)
    X, y = scattered_rows(np.random.default_rng(13))
    model, dense = (Ridge().fit(held, y[:, 0]) for held in (sparse.csr_array(X), X))
    assert theta_error(model._theta, dense._theta, X, y[:, 0]) < 1e-8


@pytest.mark.parametrize("value", [0, 0.1, 1e12 / 3])
def test_a_constant_target_gets_no_slopes(value):
    X = sparse.csr_array(np.hstack([levels(140, 2), levels(9, 4)]))
    model = LinearRegression().fit(X, np.column_stack([np.full(ROWS, value), np.arange(ROWS)]))
    assert abs(model.coef_[0]).max() <= 1e-15 * value
    assert model.intercept_[0] == pytest.approx(value, rel=1e-15)


def few_rows(rng, n=12, p=200):
    return rng.integers(1, 9, (n, p)) * (rng.random((n, p)) < 0.1) * 1.0, rng.normal(size=n)


def far_columns(kind, rng, n):
    sizes = rng.integers(1, 10**6, (n, 3))
    return {
        "large": sizes * 2.0 ** rng.integers(0, 30, 3),
        "timestamp": 1.7e12 + 1e3 * sizes[:, :1],
        "small": sizes * 2.0**-50,
        "large and small": sizes * [1, 2.0**-50, 2.0**20],
        "large and dependent": sizes @ np.array([[1, 0, 1, 0], [0, 1, 100, 0], [0, 0, 0, 2**20]]),
    }[kind]


@pytest.mark.parametrize("kind", ["large", "timestamp", "small", "large and small", "large and dependent"])
@pytest.mark.parametrize("alpha", [0, 1e-8, 1e-5, [0, 1e-8, 1]], ids=str)
def test_wide_rows_with_a_few_columns_in_other_units(kind, alpha):
    rng = np.random.default_rng(len(kind))
    (X, y), weights = few_rows(rng), rng.integers(1, 4, 12)
    X = np.column_stack([X, far_columns(kind, rng, 12)])
    X[-1] = X[0]
    model = Ridge(alpha).fit(sparse.csr_array(X), np.tile(y, (np.size(alpha), 1)).T, weights)
    assert model.solver_ == "sparse_cg"
    for theta, penalty in zip(np.atleast_2d(model._theta), np.ravel(alpha).tolist(), strict=True):
        assert theta_error(theta, exact_theta(X, y, weights, penalty), X, y) < 1e-8


@pytest.mark.parametrize("unit", [2.0**-30, 2.0**10, 2.0**30])
@pytest.mark.parametrize("is_dependent", [False, True])
@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_tall_rows_with_a_column_in_other_units(unit, is_dependent, alpha):
    rng, shops = np.random.default_rng(8), levels(140, 2)
    column = shops @ rng.integers(1, 99, 140) if is_dependent else rng.integers(1, 99, ROWS)
    X, y = np.column_stack([shops, shops.reshape(ROWS, 7, 20).sum(axis=2), unit * column]), rng.normal(size=ROWS)
    model = Ridge(alpha).fit(sparse.csr_array(X), y)
    assert model.solver_ == "sparse_cg"
    assert theta_error(model._theta, Ridge(alpha).fit(X, y)._theta, X, y) < 1e-8


@pytest.mark.parametrize("alpha", [0.1, 10])
def test_a_sum_of_large_columns_costs_a_penalised_fit_few_steps(alpha):
    rng = np.random.default_rng(11)
    X = np.column_stack([levels(140, 2), words(), far_columns("large and dependent", rng, ROWS)])
    y = rng.normal(size=(ROWS, 2))
    model, dense = (Ridge(alpha).fit(held, y) for held in (sparse.csr_array(X), X))
    assert model.n_iter_ < 80
    assert theta_error(model._theta[1], dense._theta[1], X, y[:, 1]) < 1e-8


@pytest.mark.parametrize("seed", range(12))
def test_units_of_every_size_get_the_exact_answer(seed):
    rng = np.random.default_rng(seed)
    (X, y), alpha, fit_intercept = few_rows(rng), (0, 1e-8, 1)[seed % 3], bool(seed % 2)
    X *= 2.0 ** rng.integers(-20, 20, X.shape[1])
    model = Ridge(alpha, fit_intercept=fit_intercept).fit(sparse.csr_array(X), y)
    assert theta_error(model._theta, exact_theta(X, y, None, alpha, fit_intercept), X, y) < 1e-7


@pytest.mark.parametrize(("n", "p", "solver"), [(150, 30_000, "dual"), (400, 200, "cholesky")])
@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array])
def test_what_defeats_the_iteration_is_solved_directly_or_else_warns(n, p, solver, store, monkeypatch):
    rng = np.random.default_rng(9)
    X, y, weights = np.zeros((n, p)), rng.normal(size=n), np.arange(n) % 7
    X[:, :: p // 200] = rng.integers(0, 9, (n, 200)) * 2.0 ** rng.integers(-20, 20, 200)
    X[:, -90:] = X[:, :90]
    model = LinearRegression().fit(store(X), y, weights)
    assert model.solver_ == solver
    assert theta_error(model._theta, LinearRegression().fit(X, y, weights)._theta, X, y) < 1e-10
    monkeypatch.setattr(routes, "MOST_DIRECT", 0)
    monkeypatch.setattr(search, "MOST_TIED", search.FEW_TIED)
    with pytest.warns(ConvergenceWarning, match="Scale the columns"):
        model.fit(store(X), y, weights)


def rows_that_only_tiny_columns_explain(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(1, 5, (32, 200)) * (rng.random((32, 200)) < 0.012) * 1.0
    X[:, :2] = rng.integers(1001, 1099, (32, 2)) * 2.0**-20
    return X, rng.normal(size=32)


@pytest.mark.parametrize("seed", range(8))
def test_rounding_does_not_move_the_slopes_along_flat_directions(seed):
    (X, y), max_iter = rows_that_only_tiny_columns_explain(seed), 2000 if seed % 3 else None
    model = Ridge(0, fit_intercept=bool(seed % 2), max_iter=max_iter).fit(sparse.csr_array(X), y)
    assert theta_error(model._theta, exact_theta(X, y, None, 0, bool(seed % 2)), X, y) < 1e-7


def test_a_column_that_varies_only_by_rounding_is_named_and_left_out():
    X, y = few_rows(np.random.default_rng(10))
    X[:, 150] = 1e9 + 2.0**-23 * (y > 0)
    with pytest.warns(UserWarning, match="column 150 varies no more than"):
        model = LinearRegression().fit(sparse.csr_array(X), y)
    X[:, 150] = 0
    assert theta_error(model._theta, exact_theta(X, y), X, y) < 1e-8


def sets_of(*parts):
    rows = read_rows(sparse.csr_array(np.hstack(parts)), np.zeros(ROWS))
    return find_sets(rows, measure_extent(rows))


def test_sets_are_found_among_other_columns():
    found = sets_of(coin(), levels(3, 2), words()[:, :1], levels(2, 3))
    assert_array_equal(found, [0, 1, 1, 1, 0, 2, 2])


def test_means_that_add_up_by_chance_make_no_set():
    assert not sets_of(coin(), ~coin()[::-1]).any()

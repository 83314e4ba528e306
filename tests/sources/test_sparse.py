"""Sparse matrices on their three routes: dense blocks, exact sums of the stored entries, and iteration."""

import functools
import tracemalloc

import numpy as np
import pytest
from exact import exact_theta, polynomial_terms, theta_error
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastgd import LinearRegression, PolynomialRegression, Ridge
from fastgd._native.wide import Wide
from fastgd._sources.basis import Basis
from fastgd._sources.reading import read_rows
from fastgd._sources.sparse_products import stored_products

SHAPES = {"dense blocks": (200, 8, 0.4), "exact sums": (400, 12, 0.06), "iterative": (40, 1100, 0.05)}
BOUND = {"dense blocks": 1e-12, "exact sums": 1e-12, "iterative": 1e-8}
every_route = pytest.mark.parametrize("route", SHAPES)


@functools.cache
def problem(route):
    n, p, density = SHAPES[route]
    rng = np.random.default_rng(0)
    X = rng.integers(1, 50, (n, p)) * 2.0 * (rng.random((n, p)) < density)
    return X, X @ rng.normal(size=p) + rng.normal(30, 20, n), rng.integers(0, 4, n) / 2


@functools.cache
def answer(route, alpha=0, fit_intercept=True):
    X, y, weights = problem(route)
    if route != "iterative":
        return exact_theta(X, y, weights, alpha, fit_intercept)
    return shortest(X, y, weights, alpha, fit_intercept)


def shortest(X, y, weights, alpha=0, fit_intercept=True):
    """Return the minimum-norm answer by the SVD, for well-conditioned problems too large for fractions."""
    x_mean, y_mean = (fit_intercept * np.average(values, axis=0, weights=weights) for values in (X, y))
    left, values, right = np.linalg.svd((X - x_mean) * np.sqrt(weights)[:, None], full_matrices=False)
    gains = np.divide(values, values**2 + alpha, out=np.zeros_like(values), where=values > 1e-10 * values[0])
    slopes = (gains * (((y - y_mean) * np.sqrt(weights)) @ left)) @ right
    return np.append(y_mean - x_mean @ slopes, slopes)


def long_indices(matrix):
    if matrix.format == "coo":
        matrix.coords = tuple(index.astype(np.int64) for index in matrix.coords)
    else:
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def unsorted(matrix):
    lines = np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))
    order = np.lexsort((-matrix.indices, lines))
    return type(matrix)((matrix.data[order], matrix.indices[order], matrix.indptr), matrix.shape)


def duplicated(matrix):
    """Store each value as two unequal entries."""
    parts = np.column_stack([matrix.data + 3, np.full(matrix.nnz, -3)]).ravel()
    if matrix.format == "coo":
        return type(matrix)((parts, (matrix.row.repeat(2), matrix.col.repeat(2))), matrix.shape)
    return type(matrix)((parts, matrix.indices.repeat(2), 2 * matrix.indptr), matrix.shape)


def stored_zeros(X):
    matrix = sparse.csr_array(np.where(np.eye(*X.shape), 1, X))
    matrix.setdiag(X.diagonal())
    return matrix


def read_only(matrix):
    for values in (matrix.data, matrix.indices, matrix.indptr):
        values.flags.writeable = False
    return matrix


FORMS = {
    **{name: getattr(sparse, name) for name in ("csr_array", "csc_array", "coo_array", "csr_matrix", "csc_matrix")},
    **{name: getattr(sparse, name) for name in ("lil_array", "dok_array", "bsr_array")},
    **{
        f"{name} {change.__name__}": lambda X, name=name, change=change: change(getattr(sparse, f"{name}_array")(X))
        for name in ("csr", "csc", "coo")
        for change in (long_indices, duplicated, *([] if name == "coo" else [unsorted, read_only]))
    },
    "stored zeros": stored_zeros,
    **{code: functools.partial(sparse.csr_array, dtype=code) for code in ("int8", "uint16", "uint64", "longdouble")},
    **{
        f"csc {code}": functools.partial(sparse.csc_array, dtype=code) for code in ("int16", "int32", "uint32", "int64")
    },
}


def stored_arrays(matrix):
    return [np.copy(vars(matrix)[name]) for name in ("data", "indices", "indptr", "coords") if name in vars(matrix)]


@every_route
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_dense_answer(route, form):
    X, y, weights = problem(route)
    matrix, expected = form(X), answer(route)
    before = stored_arrays(matrix)
    model = LinearRegression().fit(matrix, y, weights)
    assert model.solver_ == ("sparse_cg" if route == "iterative" else "cholesky")
    assert theta_error(model._theta, expected, X, y) < BOUND[route]
    assert_allclose(model.predict(matrix), expected[0] + X @ expected[1:], atol=10 * BOUND[route] * y.std())
    assert model.score(matrix, y, weights) == pytest.approx(model.score(X, y, weights), rel=1e-12)
    for old, new in zip(before, stored_arrays(matrix), strict=True):
        assert_array_equal(old, new, strict=True)


@every_route
@pytest.mark.parametrize("method", ["fit", "fit_gd"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_alpha_for_each_target(route, method, fit_intercept):
    X, y, weights = problem(route)
    model = Ridge([0, 2000], fit_intercept=fit_intercept)
    getattr(model, method)(sparse.csr_array(X), np.column_stack([y, y]), sample_weight=weights)
    for theta, alpha in zip(model._theta, model.alpha, strict=True):
        assert theta_error(theta, answer(route, alpha, fit_intercept), X, y) < (
            BOUND[route] if method == "fit" else 1e-8
        )


@every_route
@pytest.mark.parametrize(("dtype", "result"), [(np.float32, np.float32), (bool, np.float64)])
def test_float32_and_booleans(route, dtype, result):
    X, y, weights = problem(route)
    X = X.astype(dtype)
    model = LinearRegression().fit(sparse.csr_array(X), y, weights)
    assert model.coef_.dtype == model.predict(sparse.csr_array(X)).dtype == result
    assert theta_error(model._theta, shortest(X.astype(float), y, weights), X, y) < 1e-6


@every_route
@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(route, store, value, word):
    X, y, _ = problem(route)
    holed = X.copy()
    holed[31, 5] = value
    with pytest.raises(ValueError, match=f"X contains {word}.* at row 31, column 5"):
        LinearRegression().fit(store(holed), y)
    with pytest.raises(ValueError, match=f"X contains {word}.* at row 31, column 5"):
        LinearRegression().fit(store(X), y).predict(store(holed))
    with pytest.raises(ValueError, match=f"y contains {word}.* at row 31"):
        LinearRegression().fit(store(X), holed[:, 5])
    with pytest.raises(ValueError, match=r"sample_weight.* at row 31"):
        LinearRegression().fit(store(X), y, holed[:, 5])


@every_route
def test_a_matrix_of_zeros(route):
    X, y, _ = problem(route)
    model = LinearRegression().fit(sparse.csr_array(X.shape), y)
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(y.mean(), rel=1e-14)


def one_hot(n, sizes, seed=1):
    """Return full sets of uneven levels, each of which occurs."""
    rng, sets = np.random.default_rng(seed), []
    for size in sizes:
        levels = np.append(np.arange(size), (rng.random(n - size) ** 2 * size).astype(int))
        sets.append(sparse.eye_array(size, format="csr")[rng.permutation(levels)])
    return sparse.hstack(sets, format="csr")


@pytest.mark.parametrize("sizes", [(4, 3), (40, 8)], ids=["dense blocks", "exact sums"])
def test_one_hot_sets_beside_timestamps_and_tiny_units(sizes):
    rng = np.random.default_rng(2)
    X = np.column_stack([one_hot(200, sizes).toarray(), 1.7e12 + rng.integers(0, 999, 200), rng.random(200) * 2.0**-40])
    y = rng.normal(size=200)
    model = LinearRegression().fit(sparse.csr_array(X), y)
    assert model.rank_ == sum(sizes)
    assert theta_error(model._theta, exact_theta(X, y), X, y) < 1e-10


@pytest.fixture(scope="module")
def many_levels():
    rng = np.random.default_rng(3)
    X = sparse.hstack([one_hot(1200, (990, 20, 3)), rng.normal(size=(1200, 2)) * [1e3, 1e-2]], format="csr")
    y, weights = X @ rng.normal(size=X.shape[1]) / 1000 + rng.normal(size=1200), rng.uniform(0.5, 2, 1200)
    return X, y, weights, shortest(X.toarray(), y, weights)


@pytest.mark.parametrize(("method", "solver", "bound"), [("fit", "sparse_cg", 1e-8), ("fit_normal", "cholesky", 1e-10)])
def test_many_one_hot_levels_get_the_shortest_slopes(many_levels, method, solver, bound):
    X, y, weights, expected = many_levels
    model = getattr(LinearRegression(), method)(X, y, weights)
    assert model.solver_ == solver
    assert theta_error(model._theta, expected, X.toarray(), y) < bound


def test_stopping_short_warns(many_levels):
    X, y, *_ = many_levels
    with pytest.warns(ConvergenceWarning, match="stopped after 3 steps"):
        assert Ridge(max_iter=3).fit(X, y).n_iter_ == 3


def test_a_tighter_tol_is_honoured(many_levels):
    X, y, *_ = many_levels
    loose, usual, tight = (Ridge(tol=tol).fit(X, y).n_iter_ for tol in (0.1, 1e-4, 1e-13))
    assert loose == usual < tight


@pytest.mark.parametrize(("columns", "solver"), [(1000, "cholesky"), (1001, "sparse_cg")])
def test_the_limit_of_the_exact_route(columns, solver):
    X, y, _ = problem("iterative")
    tall = sparse.vstack([sparse.csr_array(X[:, :columns])] * (1 + columns // len(y)))
    assert Ridge().fit(tall, np.resize(y, tall.shape[0])).solver_ == solver


@pytest.mark.parametrize("route", ["dense blocks", "exact sums"])
def test_polynomial_terms(route):
    X, y, weights = problem(route)
    model = PolynomialRegression(alpha=1).fit(sparse.csc_array(X[:, :3]), y, weights)
    terms = polynomial_terms(X[:, :3], 2)
    assert theta_error(model._theta, exact_theta(terms, y, weights, 1), terms, y) < 1e-10
    assert_allclose(model.predict(sparse.csr_array(X[:, :3])), model.predict(X[:, :3]), rtol=1e-12)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("n", "sizes"), [(200_000, [5] * 8), (200_000, [25] * 8), (200_000, [200] * 8)], ids=list(SHAPES)
)
def test_many_rows_are_neither_made_dense_nor_copied(layout, n, sizes):
    X, y = one_hot(n, sizes).asformat(layout), np.random.default_rng(4).normal(size=n)
    tracemalloc.start()
    try:
        model = LinearRegression(n_jobs=1).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.data.nbytes * 0.75
    assert abs(X.T @ (model.predict(X) - y)).max() < 1e-8 * abs(X.T @ y).max()
    assert_array_equal(LinearRegression(n_jobs=3).fit(X, y).coef_, model.coef_)


@pytest.mark.parametrize(
    ("matrix", "words"), [(sparse.csr_array([[1j], [2]]), "Complex data"), (sparse.coo_array([1, 2]), "Expected 2D")]
)
def test_refusals(matrix, words):
    with pytest.raises(ValueError, match=words):
        LinearRegression().fit(matrix, [1, 2])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("columns", [129, 1000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_matrices_of_up_to_1000_columns_are_solved_directly(layout, columns, fit_intercept):
    X, y, weights = problem("iterative")
    X = X[:, :columns]
    for alpha in (30, 0):
        model = Ridge(alpha, fit_intercept=fit_intercept).fit(sparse.csr_array(X).asformat(layout), y, weights)
        assert model.solver_ == "dual"
        assert theta_error(model._theta, shortest(X, y, weights, alpha, fit_intercept), X, y) < 1e-10
    assert model.rank_ == np.count_nonzero(weights) - fit_intercept


@pytest.fixture(scope="module")
def timed_levels():
    """The answer is found from the elapsed time, since an offset changes only the intercept."""
    rng = np.random.default_rng(5)
    elapsed = rng.integers(0, 1000, 1300)
    X = np.column_stack([one_hot(1300, (1000, 5)).toarray(), elapsed])
    y, weights = X @ rng.normal(size=1006) / 100 + rng.normal(size=1300), rng.uniform(0.5, 2, 1300)
    expected = shortest(X, y, weights)
    X[:, -1] += 1.7e12
    expected[0] -= 1.7e12 * expected[-1]
    return X, y, weights, expected


@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array])
def test_a_timestamp_costs_the_iterative_route_no_digits(timed_levels, store):
    X, y, weights, expected = timed_levels
    model = LinearRegression().fit(store(X), y, weights)
    assert model.solver_ == "sparse_cg"
    assert theta_error(model._theta, expected, X, y) < 1e-8


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("order", [lambda matrix: matrix, unsorted], ids=["sorted", "unsorted"])
def test_duplicate_entries_do_not_pass_for_a_constant_column(timed_levels, layout, order):
    X, y, weights, _ = timed_levels
    X = np.column_stack([X, np.arange(len(X)) % 2])
    whole = sparse.csr_array(X).asformat(layout)
    halves = order(type(whole)((whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr), X.shape))
    model, expected = (LinearRegression().fit(matrix, y, weights) for matrix in (halves, whole))
    assert theta_error(model._theta, expected._theta, X, y) < 1e-8
    assert halves.nnz == 2 * whole.nnz


def tall_and_sparse(kind):
    """Return enough rows that the stored entries are first summed in float64."""
    rng, n = np.random.default_rng(6), 12_000
    X = np.zeros((n, 50))
    X[np.arange(n), rng.integers(0, 46, n)] = 1 if kind == "indicators" else rng.normal(size=n)
    X[:, 46] = 1.7e9 + rng.integers(0, 999, n)
    X[::3, 47], X[::5, 48] = (3, 2024) if kind == "indicators" else (0.1, 0.7)
    if kind in ("nearly dependent", "dependent"):
        X[:, 49] = 2 * X[:, 47]
        X[0, 49] += 0.05 * (kind == "nearly dependent")
    return X, X[:, :46] @ rng.normal(size=46) + (kind != "no noise") * rng.normal(size=n)


@pytest.mark.parametrize("kind", ["real", "indicators", "nearly dependent", "dependent", "no noise"])
@pytest.mark.parametrize("weighted", [False, True])
def test_float64_sums_are_kept_only_where_they_are_enough(kind, weighted, build):
    X, y = tall_and_sparse(kind)
    weights = np.resize([0.3, 0, 1.7], len(y)) if weighted else None
    model, dense = (LinearRegression().fit(held, y, weights) for held in (sparse.csr_array(X), X))
    assert model.rank_ == dense.rank_
    assert theta_error(model._theta, dense._theta, X, y) < 1e-11
    assert model.summary().residual_sd == pytest.approx(dense.summary().residual_sd, rel=1e-9, abs=1e-14)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(("array", "place", "value"), [("indices", -1, 999), ("indices", 0, -1), ("indptr", 3, 10**6)])
def test_broken_indices_are_refused(layout, array, place, value):
    X, y, _ = problem("exact sums")
    matrix = sparse.csr_array(X).asformat(layout)
    getattr(matrix, array)[place] = value
    with pytest.raises(ValueError, match="indices out of range"):
        LinearRegression().fit(matrix, y)


def test_a_false_claim_of_sorted_indices_does_no_harm():
    X, y, weights = problem("exact sums")
    matrix = unsorted(sparse.csc_array(X))
    matrix.has_sorted_indices = True
    assert theta_error(LinearRegression().fit(matrix, y, weights)._theta, answer("exact sums"), X, y) < 1e-12


def test_a_slight_residual_keeps_its_digits_where_values_repeat():
    rng = np.random.default_rng(7)
    X = 0.1 * (rng.random((256, 60)) < 0.08)
    y = X @ rng.normal(size=60) + 3e-4 * rng.normal(size=256)
    X, y = np.tile(X, (256, 1)), np.tile(y, 256)
    stored, dense = (LinearRegression().fit(held, y).summary().residual_sd for held in (sparse.csr_array(X), X))
    assert stored == pytest.approx(dense, rel=1e-9)


def every_length(n=1500, p=300):
    """Return rows of 0 to 24 entries, in no order."""
    rng = np.random.default_rng(8)
    ranks = rng.random((n, p)).argsort(axis=1)
    return rng.normal(size=(n, p)) * (ranks < rng.integers(0, 25, (n, 1)))


@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("targets", [1, 2, 3])
def test_the_passes_take_rows_of_every_length(store, targets, build):
    X, rng = every_length(), np.random.default_rng(9)
    y, weights, theta = rng.normal(size=(1500, targets)), rng.random(1500), rng.normal(size=(targets, 301))
    rows, X_b = read_rows(store(X), y, weights), np.column_stack([np.ones(1500), X])
    residuals = X_b @ theta.T - y
    squares, gradient = rows.gradient(theta)
    assert_allclose(rows.residuals(theta), residuals, atol=1e-13)
    assert_allclose(squares, weights @ residuals**2, rtol=1e-13)
    assert_allclose(gradient, (weights * residuals.T) @ X_b, atol=1e-10)

    basis = rows.guess_basis()
    columns = np.column_stack([np.ones(1500), np.ldexp(np.column_stack([X, y]) - basis.shift, -basis.exponent)])
    sums = stored_products(rows, basis, exactly=False).sums.real * 4.0**basis.weight_exponent
    assert_allclose(sums, (weights * columns.T) @ columns, atol=1e-11)


@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("n", [1, 255, 256, 257, 1499])
@pytest.mark.parametrize("targets", [1, 2, 3])
def test_a_pass_without_y_or_weights_counts_each_row_once(store, n, targets, build):
    X, rng = every_length()[:n], np.random.default_rng(11)
    rows, X_b = read_rows(store(X)), np.column_stack([np.ones(n), X])
    for theta in rng.normal(size=(2, targets, 301)):  # the second pass reuses the first one's buffers
        squares, gradient = rows.gradient(theta)
        assert_allclose(squares, ((X_b @ theta.T) ** 2).sum(axis=0), rtol=1e-13)
        assert_allclose(gradient, theta @ X_b.T @ X_b, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.int16])
@pytest.mark.parametrize("targets", [1, 3])
def test_csc_is_read_across_many_windows_and_tasks(dtype, targets, build):
    rng, n = np.random.default_rng(12), 200_001
    X = rng.integers(1, 9, (n, 6)) * (rng.random((n, 6)) < [0, 1e-4, 0.01, 0.3, 1, 1])
    X[4096:-5000, -1] = 0
    y, X_b = rng.normal(size=(n, targets)), np.column_stack([np.ones(n), X])
    rows = read_rows(sparse.csc_array(X, dtype=dtype), y)
    for theta in rng.normal(size=(2, targets, 7)):  # the second pass reuses the edges that the first one found
        assert_allclose(rows.gradient(theta)[1], (X_b @ theta.T - y).T @ X_b, rtol=1e-10)
    assert_allclose(rows.residuals(theta), X_b @ theta.T - y, atol=1e-13)


@pytest.mark.parametrize("count", [1, 7])
def test_whole_entries_get_106_bits_beside_any_full_column(count, build):
    rng, n = np.random.default_rng(10), 40_000
    sets = one_hot(n, (4, 200))
    rates = sets[:, :4] @ np.array([1e-7 / 3, 0.3, 0.7, np.pi])
    X = sparse.hstack([count * sets, np.column_stack([rates, 1.7e9 + rng.random(n)])], format="csr")
    rows = read_rows(X, rng.normal(size=n) ** 5)
    quick, exact = (stored_products(rows, rows.guess_basis(), exactly=exactly) for exactly in (False, True))
    norms = np.sqrt(exact.sums.real.diagonal())
    assert quick.is_exact
    assert (abs((Wide(quick.sums) - Wide(exact.sums)).high) <= 2e-30 * norms * norms[:, None]).all()


def test_one_fraction_among_whole_entries_is_noticed():
    X = one_hot(70_000, (40, 8))
    X.data[-1] = 0.1
    rows = read_rows(X, np.arange(70_000.0))
    assert not stored_products(rows, rows.guess_basis(), exactly=False).is_exact


@pytest.mark.parametrize("unit", [1e-200, 1e-55, 1e55, 1e200])
@every_route
def test_extreme_units(route, unit):
    X, y, weights = problem(route)
    model = LinearRegression().fit(sparse.csr_array(X * unit), y, weights)
    assert theta_error(np.append(model.intercept_, model.coef_ * unit), answer(route), X, y) < BOUND[route]


@every_route
@pytest.mark.parametrize("store", [np.array, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e30), (1, 1e-30), (1e-135, 1), (1, 1e-156)])
@pytest.mark.parametrize("holder", ["X", "y"])
def test_a_huge_value_in_a_row_of_weight_0_does_not_count(route, store, x_unit, y_unit, holder):
    X, y, weights = problem(route)
    spoilt_X, spoilt_y = X * x_unit, y * y_unit
    (spoilt_X[:, 1] if holder == "X" else spoilt_y)[weights == 0] = 1e300
    score = LinearRegression().fit(X, y, weights).score(X, -y, weights)
    for method in ("fit", "fit_gd"):
        model = getattr(LinearRegression(), method)(store(spoilt_X), spoilt_y, sample_weight=weights)
        theta = np.append(model.intercept_, model.coef_ * x_unit) / y_unit
        assert theta_error(theta, answer(route), X, y) < 1e-8
        assert model.score(store(spoilt_X), -spoilt_y, weights) == pytest.approx(score, rel=1e-7)


@every_route
def test_nan_in_a_row_of_weight_0_is_still_refused(route):
    X, y, weights = problem(route)
    model, holed = LinearRegression().fit(X, y), X.copy()
    holed[weights.argmin(), 5] = np.nan
    for call in (model.score, model.fit):
        with pytest.raises(ValueError, match=f"X contains NaN.* at row {weights.argmin()}, column 5"):
            call(sparse.csr_array(holed), y, weights)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_of_very_uneven_length_are_each_taken_once(dtype):
    rng = np.random.default_rng(13)
    short = one_hot(30_000, (4000,))
    X = sparse.vstack([rng.integers(0, 3, (150, 4000)), short, sparse.csr_array((9000, 4000))], "csr", dtype)
    y, theta = rng.normal(size=X.shape[0]), rng.normal(size=(1, 4000))
    rows, residuals = read_rows(X, y), X @ theta[0] - y
    assert_allclose(rows.residuals(theta)[:, 0], residuals, atol=1e-11)
    assert_allclose(rows.gradient(theta)[1][0], residuals @ X, atol=1e-8)


def test_long_rows_among_short_ones_have_their_products(build):
    rng = np.random.default_rng(14)
    X = sparse.vstack([rng.normal(size=(101, 700)), one_hot(3000, (700,))], "csr")
    rows = read_rows(X, rng.normal(size=3101))
    sums = stored_products(rows, Basis.plain(701), exactly=False).sums.real
    columns = np.column_stack([np.ones(3101), X.toarray(), rows.y.dense(slice(None))])
    assert_allclose(sums, columns.T @ columns, atol=1e-10)


@pytest.mark.parametrize("n_iters", [5, 10_000])
def test_a_descent_on_few_entries_keeps_its_moments(n_iters):
    X, y = one_hot(900, (300, 5)), np.random.default_rng(15).normal(size=900)
    model = LinearRegression().fit_gd(X[:600], y[:600], n_iters=n_iters, epsilon=0).partial_fit(X[600:], y[600:])
    assert theta_error(model._theta, LinearRegression().fit(X, y)._theta, X.toarray(), y) < 1e-10


@pytest.mark.parametrize("columns", [200, 1100])
@pytest.mark.parametrize(("array", "value"), [("indices", 1100), ("indptr", 0)])
def test_a_broken_index_in_a_late_task_is_refused(columns, array, value):
    X = one_hot(300_000, (columns,))
    model = LinearRegression().fit(X[:2000], np.arange(2000))
    getattr(X, array)[-5] = value
    with pytest.raises(ValueError, match="indices out of range"):
        model.predict(X)
    with pytest.raises(ValueError, match="indices out of range"):
        model.fit(X, np.arange(300_000))

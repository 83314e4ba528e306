"""More than 128 columns, and more columns than rows."""

import contextlib

import numpy as np
import pytest
from exact import assert_exact, exact_theta, theta_error
from numpy.testing import assert_allclose

from fastgd import LinearRegression, Ridge, normal_equation
from fastgd._sources.flipped import Flipped

ROWS, COLUMNS = 7, 140
WIDE_METHODS = ["fit", "fit_gd"]


@pytest.fixture(params=["small", "general"])
def both_routes(request, without_short_paths):
    with without_short_paths() if request.param == "general" else contextlib.nullcontext():
        yield


def problem(seed=0, rows=ROWS, columns=COLUMNS):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng.normal(size=rows)


def with_value(X, place, value):
    X[place] = value
    return X


KINDS = {
    "plain": lambda X: X,
    "offsets": lambda X: X + np.geomspace(1, 1e6, COLUMNS),
    "mixed units": lambda X: X * np.geomspace(1e-3, 1e3, COLUMNS),
    "one huge column": lambda X: X * np.r_[1e12, np.ones(COLUMNS - 1)],
    "repeated rows": lambda X: X[[0, 1, 2, 0, 3, 1, 0]],
    "nearly repeated rows": lambda X: with_value(X, 1, X[0] + 1e-7 * X[1]),
    "repeated columns": lambda X: X[:, np.arange(COLUMNS) % 3],
    "constant columns": lambda X: with_value(X, np.s_[:, ::2], 0.1),
    "one-hot": lambda X: np.eye(COLUMNS, dtype=bool)[[5, 9, 5, 0, 139, 77, 9]],
    "counts": lambda X: (3 * abs(X)).astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "a few offset columns": lambda X: with_value(X + 1e9 * (np.arange(COLUMNS) % 2), np.s_[:, 4:], 0),
    "a few close columns in mixed units": lambda X: with_value(
        (X[:, :1] + 1e-6 * X) * 1e3 ** (np.arange(COLUMNS) % 4), np.s_[:, 4:], 0
    ),
    "an outlying cell": lambda X: with_value(X, (3, 5), 1e12),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_data(both_routes, kind, fit_intercept):
    X, y = problem()
    X = KINDS[kind](X)
    assert_exact(LinearRegression(fit_intercept=fit_intercept), X, y)
    assert_exact(LinearRegression(fit_intercept=fit_intercept), X, y, np.r_[0, 2, 0.5, 9, 1, 0, 3], methods=["fit"])
    assert_exact(Ridge(0.7, fit_intercept=fit_intercept), X, y, np.r_[1, 2, 0.5, 9, 1, 0, 3], methods=WIDE_METHODS)


@pytest.mark.parametrize("kind", ["plain", "offsets", "repeated rows", "nearly repeated rows"])
def test_so_many_columns_that_the_rows_products_start_in_float64(both_routes, build, kind):
    """k copies of each column share its slope equally."""
    X, y = problem(1)
    X = KINDS[kind](X)
    wide, expected = np.tile(X, 128), exact_theta(X, y)
    model = LinearRegression().fit(wide, y)
    assert model.solver_ == "dual"
    assert theta_error(model._theta, np.r_[expected[0], np.tile(expected[1:] / 128, 128)], wide, y) < 1e-10


@pytest.mark.parametrize(("least_unit", "is_corrected"), [(1, False), (3e-3, True), (1e-6, False)])
@pytest.mark.parametrize("alpha", [0, 1e-7, 1])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_mixed_units_whose_float64_products_need_correcting(watch, least_unit, is_corrected, alpha, fit_intercept):
    X, y = problem(1, columns=10)
    X[:, 3:] *= least_unit
    Y, weights = np.c_[y, X[:, 0]], np.r_[1, 2, 0.5, 9, 1, 1, 3]
    corrections, wide = watch(Flipped, "exact_products_with"), np.tile(X, 2048)
    model = Ridge(2048 * alpha, fit_intercept=fit_intercept).fit(wide, Y, weights)
    for theta, y in zip(model._theta, Y.T, strict=True):
        expected = exact_theta(X, y, weights, alpha=alpha, fit_intercept=fit_intercept)
        assert theta_error(theta, np.r_[expected[0], np.tile(expected[1:] / 2048, 2048)], wide, y) < 1e-12
    assert bool(corrections) == (is_corrected and alpha > 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_few_rows_of_narrow_data_keep_their_moments(build, kind, fit_intercept):
    X, y = problem()
    X, model = KINDS[kind](X)[:, :12], LinearRegression(fit_intercept=fit_intercept)
    assert_exact(model, X[:5], y[:5], methods=["fit"])
    theta = model.fit(X[:5], y[:5]).partial_fit(X[5:], y[5:])._theta
    assert theta_error(theta, exact_theta(X, y, fit_intercept=fit_intercept), X, y) < 1e-6 * (X.dtype == "f") + 1e-10


@pytest.mark.parametrize("weight", [1e-6, 0, 1e-200])
def test_few_rows_with_weights_and_several_targets(both_routes, weight):
    (X, _), (Y, _), weights = problem(10), problem(11, columns=2), np.r_[1, 2, weight, 9, 1, 0.5, 3]
    model = LinearRegression().fit(X, Y, weights)
    for theta, y in zip(model._theta, Y.T, strict=True):
        assert theta_error(theta, exact_theta(X, y, weights), X, y) < 1e-10
    centred = (X - np.average(X, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    assert_allclose(model.singular_[:5], np.linalg.svd(centred)[1][:5])


@pytest.mark.parametrize("units", [(1, 1), (1e40, 1e-100), (1e-40, 1e100), (1e50, 1e-250), (1e-100, 1), (1e200, 1e200)])
def test_normal_equation_on_few_rows(units):
    X, y = problem(9, columns=20)
    X, y = X * units[0], y * units[1]
    assert_allclose(normal_equation(X, y), exact_theta(X, y, fit_intercept=False)[1:], rtol=1e-13)


@pytest.mark.parametrize(("rows", "columns", "is_dual"), [(9, 128, 0), (9, 129, 1), (150, 150, 0), (150, 151, 1)])
def test_both_sides_of_the_change_of_route(both_routes, rows, columns, is_dual):
    X, y = problem(2, rows, columns)
    model = LinearRegression().fit(X, y)
    assert (model.solver_ == "dual") == is_dual
    assert model.rank_ == rows - 1
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y, atol=1e-10)
    assert_allclose(model.predict(X), y, atol=1e-10)


@pytest.mark.parametrize("unit", [1e155, 1e-155])
def test_values_whose_squares_leave_float64(both_routes, unit):
    X, y = problem(3)
    assert_exact(LinearRegression(), X * unit, y, methods=WIDE_METHODS)
    assert_exact(LinearRegression(), X * unit, y * unit, methods=WIDE_METHODS)


def test_a_row_without_weight_may_hold_any_number():
    X, y = problem(4)
    assert_exact(LinearRegression(), with_value(X, 0, 1e300), y, np.arange(ROWS), methods=WIDE_METHODS)


def test_a_row_that_is_a_rounded_mixture_of_others_adds_no_rank(both_routes):
    X, y = problem(5)
    X[0], y[0] = 0.3 * X[1] + 0.7 * X[2], 0.3 * y[1] + 0.7 * y[2]
    model = LinearRegression().fit(X, y)
    assert model.rank_ == ROWS - 2
    assert theta_error(model._theta, exact_theta(X[1:], y[1:]), X, y) < 1e-10


def test_a_penalty_for_each_target():
    (X, _), (Y, _), alphas = problem(6), problem(7, columns=3), [0, 2, 1e6]
    for fit in (Ridge(alphas).fit, Ridge(alphas).fit_gd):
        for theta, y, alpha in zip(fit(X, Y)._theta, Y.T, alphas, strict=True):
            assert theta_error(theta, exact_theta(X, y, alpha=alpha), X, y) < 1e-10


@pytest.mark.parametrize("method", WIDE_METHODS)
def test_a_missing_value_is_located_in_the_users_orientation(method):
    X, y = problem()
    with pytest.raises(ValueError, match=r"NaN.*row 2, column 131"):
        getattr(LinearRegression(), method)(with_value(X, (2, 131), np.nan), y)


def low_rank(columns):
    rng = np.random.default_rng(8)
    return rng.integers(-9, 10, (ROWS, 3)) @ rng.integers(-9, 10, (3, columns)) * 1.0, rng.normal(size=ROWS)


@pytest.mark.parametrize(("unit", "solver"), [(1, "dual"), (2**20, "cholesky"), (2**-40, "cholesky")])
def test_dependent_rows_in_mixed_units_go_to_the_normal_equation(unit, solver):
    X, y = low_rank(COLUMNS)
    X[:, 0] = unit * np.arange(ROWS) ** 2
    model = assert_exact(LinearRegression(), X, y, methods=["fit"])
    assert (model.solver_, model.rank_) == (solver, 4)


def test_a_faint_column_warns_where_the_normal_equation_is_too_wide():
    X, y = low_rank(4001)
    X[:, 0] = 2.0**-40 * np.arange(ROWS) ** 2
    with pytest.warns(UserWarning, match="too wide for the normal equation") as caught:
        model = LinearRegression().fit(X, y)
    assert (model.solver_, model.rank_, caught[0].filename) == ("dual", 4, __file__)


def test_mixed_units_that_the_dual_resolves_do_not_warn():
    X, y = low_rank(4001)
    X[:, 0] *= 2**20
    assert assert_exact(LinearRegression(), X, y, methods=["fit"]).solver_ == "dual"


@pytest.mark.parametrize("alpha", [1e-6, 1e-12, 1e-15, 1e-18, 1e-22, 1e-26, 1e-300])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_tiny_penalty_on_low_rank_data(alpha, fit_intercept):
    assert_exact(Ridge(alpha, fit_intercept=fit_intercept), *low_rank(COLUMNS), methods=["fit"])


@pytest.mark.parametrize("exponent", [-1040, -500, 1000, 1020])
@pytest.mark.parametrize("alpha", [0, 2])
def test_weights_and_penalty_of_any_size(exponent, alpha):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(30, 200)), rng.normal(size=30), rng.integers(1, 8, 30) / 2
    expected, found = (Ridge(np.ldexp(alpha, k)).fit(X, y, np.ldexp(weights, k)) for k in (0, exponent))
    assert found.solver_ == "dual"
    np.testing.assert_allclose(found._theta, expected._theta, atol=1e-14)
    np.testing.assert_allclose(np.ldexp(found.singular_, -exponent // 2), expected.singular_, atol=1e-10)


@pytest.mark.parametrize("condition", [1e2, 1e4, 3e4, 1e5, 1e7])
def test_the_smallest_singular_values(both_routes, condition):
    X, y = problem(12, rows=60, columns=1000)
    left, _, right = np.linalg.svd(X, full_matrices=False)
    X = left * np.geomspace(1, 1 / condition, 60) @ right
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert_allclose(LinearRegression().fit(X, y).singular_[:-1], expected[:-1], rtol=0, atol=1e-14)
    assert_allclose(Ridge().fit(X, y).singular_[:-1], expected[:-1], rtol=1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("rows", "solver"), [(140, "dual"), (145, "cholesky"), (149, "cholesky")])
def test_one_hot_sets_that_leave_fewer_columns_than_rows(rows, solver, fit_intercept):
    X, y = problem(13, rows=rows, columns=150)
    rng = np.random.default_rng(13)
    X[:, :70] = np.hstack([np.eye(10)[rng.permutation(rows) % 10] for _ in range(7)])
    X[:, 70] = 0
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    expected, _, rank, _ = np.linalg.lstsq(X - fit_intercept * X.mean(axis=0), y - fit_intercept * y.mean(), 1e-10)
    assert (model.solver_, model.rank_) == (solver, rank)
    assert_allclose(model.coef_, expected, atol=1e-10 * abs(expected).max())

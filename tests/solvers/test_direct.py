"""Which directions a fit keeps, and the shortest slopes where it drops some."""

import numpy as np
import pytest
from exact import assert_exact, exact_theta, repeated, theta_error
from numpy.testing import assert_allclose
from sklearn import linear_model

from fastgd import LinearRegression, Ridge

both_sizes = pytest.mark.parametrize("copies", [1, 512])  # the larger is summed in float64 first
every_method = pytest.mark.parametrize("method", ["fit", "fit_normal", "fit_gd"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def two_one_hot_sets(rng):
    return np.hstack([np.eye(3)[rng.choice(3, 80, p=[0.7, 0.2, 0.1])], np.eye(4)[rng.integers(0, 4, 80)]])


DEPENDENT = {  # how to make the columns, and their rank after centring
    "copies": (lambda rng: rng.normal(size=(80, 2))[:, [0, 1, 0, 0]], 2),
    "copies in other units": (lambda rng: rng.normal(size=(80, 2))[:, [0, 1, 0, 1]] * 2.0 ** np.r_[0, 40, -30, 38], 2),
    "a shifted copy": (lambda rng: rng.integers(0, 99, (80, 2))[:, [0, 1, 0]] + [0, 0, 10**12], 2),
    "two one-hot sets": (two_one_hot_sets, 5),
    "one-hot as booleans": (lambda rng: two_one_hot_sets(rng) > 0, 5),
    "one-hot beside huge and tiny": (lambda rng: np.c_[two_one_hot_sets(rng), rng.random((80, 2)) * [1e13, 1e-9]], 7),
    "start, end and duration": (
        lambda rng: (rng.integers(0, 9999, (80, 2)) + np.r_[10**12, 0]) @ [[1, 1, 0], [0, 1, 1]],
        2,
    ),
    "fewer rows than columns": (lambda rng: rng.normal(3, 1, (6, 15)) * np.geomspace(1e-4, 1e4, 15), 5),
    "one row": (lambda rng: rng.normal(size=(1, 3)), 0),
    "all constant": (lambda rng: np.tile([0.3, 0, -8], (80, 1)), 0),
}


@both_sizes
@pytest.mark.parametrize("kind", DEPENDENT)
def test_dependent_columns_get_the_shortest_slopes(build, rng, kind, copies):
    make, rank = DEPENDENT[kind]
    X = make(rng)
    y = rng.normal(4, 1, len(X))
    copies = 1 if copies == 1 else copies * 80 // len(X)
    assert assert_exact(LinearRegression(), X, y, copies=copies).rank_ == rank
    assert_exact(LinearRegression(fit_intercept=False), X, y, rng.uniform(0.1, 3, len(X)), copies=copies)
    assert_exact(Ridge(0.3), X, y, copies=copies, methods=["fit"])


def test_the_shortest_slopes_are_scikit_learns(rng):
    X, y = np.c_[two_one_hot_sets(rng), rng.normal(0, 30, 80)], rng.normal(size=80)
    ours, theirs = LinearRegression().fit(X, y), linear_model.LinearRegression().fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-12)


def test_dependent_columns_whose_units_are_far_apart(rng):
    for rows in (5, 40) * 10:
        X = rng.integers(-50, 50, (rows, 6)) @ np.c_[np.eye(6), [1, 0, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0]]
        assert_exact(LinearRegression(), X * 2.0 ** rng.integers(-50, 50, 8), rng.normal(size=rows))


@pytest.mark.parametrize("seed", [75, 210])
def test_few_rows_and_a_dependence_among_the_largest_columns(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-50, 50, (5, 6))
    X[:, 0] = X[:, 1] + 3 * X[:, 2]
    assert_exact(LinearRegression(), X * 2.0 ** np.r_[30, 20, 27, -20, -20, -8], rng.normal(size=5))


@both_sizes
@every_method
@pytest.mark.parametrize("estimator", [LinearRegression, Ridge])
def test_constant_columns_get_slope_zero_in_silence(rng, estimator, method, copies):
    X = np.c_[rng.normal(size=(80, 2)), np.tile([1 / 3, 0, -2e-200, 1.7e18], (80, 1))]
    for weights in (None, rng.uniform(0.2, 5, 80)):
        model = assert_exact(estimator(), X, X[:, 0] + rng.normal(size=80), weights, copies=copies, methods=[method])
        assert_allclose(model.coef_[2:], 0, atol=1e-30)


def test_a_column_that_varies_only_where_the_weight_is_zero_is_constant(rng):
    X, weights = np.c_[rng.normal(size=80), np.arange(80) < 5], (np.arange(80) >= 5).astype(int)
    model = assert_exact(LinearRegression(), X, rng.normal(size=80), weights)
    assert (model.rank_, model.coef_[1]) == (1, 0)


@both_sizes
@every_method
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
@pytest.mark.parametrize(("mixture", "offset"), [([1.8, 0], 32), ([0.1, 0.7], 0), ([-1 / 3, -1 / 3], 100)])
def test_a_dependence_blurred_by_rounding_is_still_one(rng, mixture, offset, dtype, tolerance, method, copies):
    free = rng.normal(15, 8, (80, 2))
    X, y = np.c_[free, free @ mixture + offset].astype(dtype), free.sum(axis=1) + rng.normal(size=80)
    model = getattr(LinearRegression(), method)(repeated(X, copies), repeated(y, copies))
    assert model.rank_ == 2
    assert_allclose(model.coef_, np.linalg.pinv(np.c_[np.eye(2), mixture]) @ exact_theta(free, y)[1:], atol=tolerance)


@both_sizes
@pytest.mark.parametrize(("gap", "dtype"), [(1e-13, np.float64), (1e-5, np.float32)])
def test_a_direction_a_little_above_the_rounding_is_kept(rng, gap, dtype, copies):
    X = repeated(rng.normal(0, [1, gap], (80, 2)).cumsum(axis=1).astype(dtype), copies)
    y = (X[:, 1] - X[:, 0]).astype(float)
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 2
    assert_allclose(model.coef_, [-1, 1], rtol=1e-4)


def test_rounding_is_judged_by_the_dtype_that_was_given(rng):
    X, y = rng.normal(0, [1, 1e-7], (80, 2)).cumsum(axis=1).astype(np.float32), rng.normal(size=80)
    assert LinearRegression().fit(X, y).rank_ == 1
    assert assert_exact(LinearRegression(), X.astype(np.float64), y).rank_ == 2


@both_sizes
@every_method
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1.8e9), (np.float64, 1e18)])
def test_a_column_lost_to_rounding_is_named(rng, dtype, offset, method, copies):
    X = np.c_[rng.normal(size=80), offset + rng.uniform(0, 300, 80)].astype(dtype)
    y = X[:, 0] + rng.normal(size=80)
    with pytest.warns(UserWarning, match="column 1 varies.*subtract an offset") as caught:
        model = getattr(LinearRegression(), method)(repeated(X, copies), repeated(y, copies))
    assert len(caught) == model.rank_ == 1
    assert_allclose(model._theta, [*exact_theta(X[:, :1], y), 0], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_repeating_the_rows_never_changes_the_rank(rng, dtype):
    ranks = set()
    for gap in np.finfo(dtype).eps * np.geomspace(0.5, 500, 12):
        X, y = rng.normal(0, [1, gap, 1], (30, 3)).cumsum(axis=1).astype(dtype), rng.normal(size=30)
        found = {LinearRegression().fit(repeated(X, k), repeated(y, k)).rank_ for k in (1, 3, 1000, 10_000)}
        assert len(found) == 1
        ranks |= found
    assert ranks == {2, 3}


def test_each_of_many_targets_has_its_own_penalty(rng):
    X, Y, alphas = rng.normal(50, 2, (20, 3)), rng.normal(size=(20, 600)), np.arange(600) % 4 / 2
    thetas = Ridge(alphas).fit(X, Y)._theta
    for k in (0, 1, 255, 256, 514, 599):
        assert theta_error(thetas[k], exact_theta(X, Y[:, k], alpha=alphas[k]), X, Y[:, k]) < 1e-10


@pytest.mark.parametrize("constants", [[], [0], [1], [-7e9, 0], [3, 0.5]])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_many_rows_without_an_intercept(constants, offset):
    """Enough rows that the sums come with a factor, which this fit reuses."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal([offset, 2, -offset / 7], size=(50, 3)), np.tile(constants, (50, 1))])
    y = rng.normal(5, 1, 50)
    model = assert_exact(LinearRegression(fit_intercept=False), X, y, copies=1000, methods=["fit"])
    assert model.rank_ == 3 + any(constants)


@pytest.mark.parametrize("alpha", [1e-4, 1e-8, 1e-12])
@pytest.mark.parametrize("copies", [1, 300])
def test_a_slight_penalty_on_proportional_columns_without_an_intercept(rng, alpha, copies):
    amount = rng.integers(0, 10**6, 40)
    X = np.column_stack([amount, 1000 * amount, rng.normal(size=(40, 6))])
    assert_exact(Ridge(alpha, fit_intercept=False), X, rng.normal(size=40) + amount / 1e6, copies=copies)


@pytest.mark.parametrize("rows", [147, 150, 153])
def test_nearly_square_one_hot_sets_in_mixed_units(rng, rows):
    """In a few of these, the ones are the weakest column of the first factor."""
    for _ in range(40):
        X, y = rng.normal(size=(rows, 150)), rng.normal(size=rows)
        X[:, :120] = np.hstack([np.eye(20)[rng.integers(0, 20, rows)] for _ in range(6)])
        in_units = X * 2.0 ** rng.integers(-20, 21, 150)
        fitted = LinearRegression().fit(in_units, y).predict(in_units)
        assert_allclose(X.T @ (fitted - y), 0, atol=1e-7)

"""Over 64 columns with a few dependences, which are settled without sweeping every column in 106 bits."""

import numpy as np
import pytest
from exact import theta_error
from numpy.testing import assert_allclose

from fastgd import LinearRegression, Ridge
from fastgd._solvers import equations

FREE = 70
both_sizes = pytest.mark.parametrize("rows", [200, 2000])  # the larger is summed in float64 first


@pytest.fixture
def eliminations(watch):
    return watch(equations, "eliminate_few")


def problem(rows, dependent, free=FREE):
    """Return whole-numbered free columns, y, and the mixtures of them that make all of X's columns."""
    rng = np.random.default_rng([rows, dependent])
    columns, extra = rng.integers(-99, 100, (rows, free)).astype(float), np.zeros((free, dependent))
    for k in range(dependent):
        extra[rng.choice(free, 1 + k % 3, replace=False), k] = rng.choice([-2, 1, 3], 1 + k % 3)
    mixtures = np.c_[np.eye(free), extra][:, rng.permutation(free + dependent)]
    return columns, columns @ rng.normal(size=free) + rng.normal(40, 100, rows), mixtures


def shortest(columns, y, mixtures, fit_intercept=True):
    theta = np.linalg.lstsq(np.c_[np.full(len(y), fit_intercept), columns], y)[0]
    return np.r_[theta[0], np.linalg.pinv(mixtures) @ theta[1:]]


@both_sizes
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("free", "dependent", "is_quick"), [(FREE, 1, 1), (FREE, 20, 1), (FREE, 80, 0), (60, 3, 0)])
def test_exact_dependences_get_the_shortest_slopes(eliminations, rows, fit_intercept, free, dependent, is_quick):
    columns, y, mixtures = problem(rows, dependent, free)
    X = columns @ mixtures
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    assert model.rank_ == free
    assert theta_error(model._theta, shortest(columns, y, mixtures, fit_intercept), X, y) < 1e-10
    assert any(eliminations) == is_quick


@both_sizes
@pytest.mark.parametrize(("dtype", "bound"), [(np.float64, 1e-10), (np.float32, 1e-5)])
def test_rounded_dependences_are_dropped(eliminations, rows, dtype, bound):
    columns, y, mixtures = problem(rows, 4)
    mixtures *= np.random.default_rng(0).uniform(0.5, 2, FREE + 4)
    X = (columns @ mixtures).astype(dtype)
    model = LinearRegression().fit(X, y)
    assert model.rank_ == FREE
    assert theta_error(model._theta, shortest(columns, y, mixtures), X, y) < bound
    assert eliminations == [True]


@both_sizes
def test_many_dependences_that_are_not_round_are_swept(eliminations, rows):
    columns, y, mixtures = problem(rows, 20)
    mixtures *= 2 * np.arange(FREE + 20) + 1
    X = columns @ mixtures
    assert theta_error(LinearRegression().fit(X, y)._theta, shortest(columns, y, mixtures), X, y) < 1e-10
    assert eliminations == [False]


@both_sizes
@pytest.mark.parametrize("gap", [2.0**-12, 2.0**-20, 2.0**-26])
def test_a_near_dependence_is_kept_beside_exact_ones(eliminations, rows, gap):
    columns, y, mixtures = problem(rows, 3)
    faint = np.random.default_rng(1).integers(-99, 100, rows)
    X = columns @ mixtures
    X = np.c_[X, X[:, 0] + gap * faint]  # without rounding
    expected = shortest(
        np.c_[columns, faint], y + faint, np.block([[mixtures, np.zeros((FREE, 1))], [0 * X[0, 1:], 1]])
    )
    effects = mixtures @ expected[1:-1] - mixtures[:, 0] * expected[-1] / gap
    expected = np.r_[expected[0], np.linalg.pinv(mixtures) @ effects, expected[-1] / gap]
    model = LinearRegression().fit(X, y + faint)
    assert model.rank_ == FREE + 1
    assert theta_error(model._theta, expected, X, y) < 1e-10
    assert eliminations == [False]


@both_sizes
def test_duplicates_in_far_apart_units_share_their_slope(eliminations, rows):
    columns, y, _ = problem(rows, 0)
    units = 2.0 ** np.random.default_rng(2).integers(-40, 40, FREE)
    expected = shortest(columns, y, np.eye(FREE))[1:] / units
    expected[:3] /= 5
    X = np.c_[columns * units, 2 * (columns * units)[:, :3]]
    assert_allclose(LinearRegression().fit(X, y).coef_, np.r_[expected, 2 * expected[:3]], rtol=1e-9)
    assert eliminations == [True]


@both_sizes
@pytest.mark.parametrize("alpha", [1e-9, 1e-16, 1e-30])
def test_a_slight_penalty_gives_the_shortest_slopes(rows, alpha):
    columns, y, mixtures = problem(rows, 3)
    X = columns @ mixtures
    assert theta_error(Ridge(alpha).fit(X, y)._theta, shortest(columns, y, mixtures), X, y) < 1e-10

"""`normal_equation` from float32 products, and what it leaves to the other routes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgd import normal_equation
from fastgd._solvers import routes
from fastgd._solvers.rough import solve_roughly
from fastgd._sources.reading import read_rows

pytestmark = pytest.mark.usefixtures("build")

N, P = 4501, 97
EASY = {
    "normal": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "pandas": pd.DataFrame,
    "units": lambda X: X * np.geomspace(1e-8, 1e8, P),
    "ones and offsets": lambda X: np.column_stack([np.ones(N), X[:, 1:] + 1]),
    "correlated": lambda X: X + 2 * X[:, :1],
    "rows that repeat": lambda X: np.where(X[np.arange(N) * 400 // N] > 0, 0.1, -0.3),
}


@pytest.fixture
def answered(watch):
    return watch(routes, "solve_roughly")


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    return rng.normal(size=(N, P)), rng.normal(size=N)


def assert_solves(X, y, tolerance):
    values = np.asarray(X, float)
    norms = np.linalg.norm(values, axis=0)
    expected = np.linalg.lstsq(values / norms, y)[0]
    assert_allclose(normal_equation(X, y) * norms, expected, rtol=0, atol=tolerance * np.linalg.norm(y))


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("kind", EASY)
def test_easy_data_gets_the_answer_of_float64(answered, problem, kind, noise):
    X = EASY[kind](problem[0])
    values = np.asarray(X, float)
    assert_solves(X, values @ (np.cos(np.arange(P)) / abs(values).max(axis=0)) + noise * problem[1], 1e-12)
    assert answered == [True]


@pytest.mark.parametrize(
    "column",
    [
        lambda X: X[:, 41] + 1e-3 * X[:, 40],
        lambda X: X[:, 40] * 1e-25,
        lambda X: X[:, 40] * 1e25,
        lambda X: np.where(np.arange(N) == 7, 1e50, X[:, 40]),
    ],
)
def test_a_hard_column_that_the_sample_misses_is_solved_another_way(answered, problem, column):
    X, y = problem
    X[:, 40] = column(X)
    assert_solves(X, y, 1e-10)
    assert answered == [False]


def test_a_y_far_from_zero_is_solved_another_way(answered, problem):
    X, y = problem
    X[:, 0], y = 1, np.round(y * 1024) / 1024
    assert_allclose(normal_equation(X, y + 2**30)[1:], normal_equation(X, y)[1:], rtol=0, atol=1e-12)
    assert answered == [False, True]


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["X", "y"])
def test_a_value_that_is_not_finite_is_located(problem, name, value, row):
    X, y = problem
    (X[:, 3] if name == "X" else y)[row] = value
    with pytest.raises(ValueError, match=rf"{name}.*row {row}"):
        normal_equation(X, y)


def test_the_threads_leave_no_mark(problem):
    alone, shared = (solve_roughly(read_rows(*problem, n_jobs=n_jobs)) for n_jobs in (1, 5))
    assert_array_equal(shared, alone)
    assert alone is not None

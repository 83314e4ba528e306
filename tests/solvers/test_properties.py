"""Changing the data changes the answer only as the algebra says.

The values are small whole numbers, so that shifts and powers of two round nothing and dependences are frequent.
"""

import numpy as np
from exact import PROMISED, assert_exact, exact_theta, repeated, theta_error
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fastgd import LinearRegression, PolynomialRegression, Ridge

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
methods = st.sampled_from(list(PROMISED))
sizes = st.sampled_from([1, 20_000])  # least rows; the larger is summed in float64 first


def whole_numbers(shape, low, high):
    return arrays(np.int64, shape, elements=st.integers(low, high), fill=st.nothing()).map(lambda a: a.astype(float))


@st.composite
def problems(draw, most_columns=5):
    n, p, reach = draw(st.integers(1, 12)), draw(st.integers(1, most_columns)), draw(st.sampled_from([1, 30]))
    return draw(whole_numbers((n, p), -reach, reach)), draw(whole_numbers(n, -99, 99))


def assert_gives(expected, method, size, X, y):
    copies = -(-size // len(y))
    theta = getattr(LinearRegression(), method)(repeated(X, copies), repeated(y, copies))._theta
    assert theta_error(theta, expected, X, y) < PROMISED[method]


@seeded
@given(problems(), methods, sizes, st.data())
def test_shifting_columns_moves_only_the_intercept(problem, method, size, data):
    X, y = problem
    shifts = data.draw(whole_numbers(X.shape[1], -(10**9), 10**9))
    theta = exact_theta(X, y)
    assert_gives(np.r_[theta[0] - shifts @ theta[1:], theta[1:]], method, size, X + shifts, y)


@seeded
@given(problems(), methods, sizes, st.data())
def test_rescaling_independent_columns_divides_their_slopes(problem, method, size, data):
    X, y = problem
    assume(np.linalg.matrix_rank(X - X[0]) == X.shape[1])
    units = 2 ** data.draw(whole_numbers(1 + X.shape[1], -480, 480))
    assert_gives(exact_theta(X, y) * units[0] / np.r_[1, units[1:]], method, size, X * units[1:], y * units[0])


@seeded
@given(problems(), methods, sizes, st.data())
def test_reordering_columns_reorders_the_slopes(problem, method, size, data):
    X, y = problem
    order = np.array(data.draw(st.permutations(range(X.shape[1]))))
    assert_gives(exact_theta(X, y)[np.r_[0, 1 + order]], method, size, X[:, order], y)


@seeded
@given(problems(), methods, sizes, st.data())
def test_reordering_rows_changes_nothing(problem, method, size, data):
    X, y = problem
    order = data.draw(st.permutations(range(len(y))))
    assert_gives(exact_theta(X, y), method, size, X[order], y[order])


@seeded
@given(problems(), methods, sizes, st.data())
def test_repeating_rows_weighs_them(problem, method, size, data):
    X, y = problem
    counts = data.draw(whole_numbers(len(y), 0, 4).filter(np.any)).astype(int)
    assert_gives(exact_theta(X, y, counts), method, size, X.repeat(counts, axis=0), y.repeat(counts))


@seeded
@given(problems(), st.sampled_from([0, 0.01, 100]), st.booleans(), sizes, st.data())
def test_any_mixture_of_options_is_exact(problem, alpha, fit_intercept, size, data):
    X, y = problem
    X = (X + data.draw(whole_numbers(X.shape[1], 0, 10**4))) * 2 ** data.draw(whole_numbers(X.shape[1], -8, 8))
    weights = data.draw(whole_numbers(len(y), 0, 9).filter(np.any))
    assert_exact(Ridge(alpha, fit_intercept=fit_intercept), X, y, weights, copies=-(-size // len(y)))


@seeded
@given(problems(most_columns=2), st.integers(2, 3), st.integers(0, 100), st.booleans(), sizes)
def test_polynomials_are_exact_wherever_x_lies(problem, degree, shift, fit_intercept, size):
    X, y = problem
    assert_exact(PolynomialRegression(degree, fit_intercept=fit_intercept), X + shift, y, copies=-(-size // len(y)))

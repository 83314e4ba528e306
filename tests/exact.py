"""Least squares in rational arithmetic: the yardstick for every claim of exactness."""

import itertools
import math
from fractions import Fraction

import numpy as np

as_fractions = np.vectorize(Fraction, otypes=[object])
PROMISED = {"fit": 1e-10, "fit_normal": 1e-10, "fit_gd": 1e-8}


def rational(values):
    """Return the numbers, read as float64, as Fractions. An array of objects is taken to be exact already."""
    values = np.asarray(values)
    return as_fractions(values if values.dtype == object else values.astype(np.float64))


def polynomial_terms(X, degree, interaction_only=False):
    """Return the unrounded terms, in the order of PolynomialFeatures."""
    X = rational(X)
    choose = itertools.combinations if interaction_only else itertools.combinations_with_replacement
    terms = [term for k in range(1, degree + 1) for term in choose(range(X.shape[1]), k)]
    return np.column_stack([X[:, list(term)].prod(axis=1) for term in terms])


def exact_theta(X, y, weights=None, alpha=0, fit_intercept=True):
    """Return [intercept, slopes] for one target, with the shortest slopes where columns are dependent."""
    return _rational_theta(X, y, weights, alpha, fit_intercept).astype(np.float64)


def exact_fit(X, y, alpha=0, fit_intercept=True):
    """Return the same, and the fitted values, which are added up before they are rounded."""
    theta = _rational_theta(X, y, None, alpha, fit_intercept)
    return theta.astype(np.float64), (theta[0] + rational(X) @ theta[1:]).astype(np.float64)


def _rational_theta(X, y, weights, alpha, fit_intercept):
    solve = _from_rows if np.shape(X)[1] > 2 * len(y) else _from_columns
    return solve(X, y, np.ones(len(y)) if weights is None else np.asarray(weights), alpha, fit_intercept)


def _from_columns(X, y, weights, alpha, fit_intercept):
    columns = np.column_stack([rational(np.ones(len(y))), rational(X), rational(y)])
    whole, denominators = _whole_numbers(columns)
    w, w_denominator = _whole_numbers(rational(weights)[:, None])
    gram = as_fractions((whole * w).T @ whole) / np.outer(denominators, denominators) / w_denominator[0]
    means = gram[0, 1:] / gram[0, 0] if fit_intercept else gram[0, 1:] * 0
    system = (gram[1:, 1:] - np.outer(means, gram[0, 1:]))[:-1]
    for j in range(len(system)):
        system[j, j] += Fraction(alpha)
    echelon = _echelon(system)
    conditions, values = echelon[:, :-1], echelon[:, -1:]
    if 0 < len(echelon) < len(system):
        values = _echelon(np.hstack([conditions @ conditions.T, values]))[:, -1:]
    slopes = (conditions.T @ values)[:, 0]
    return np.array([means[-1] - means[:-1] @ slopes, *slopes], dtype=object)


def _from_rows(X, y, weights, alpha, fit_intercept):
    """The same answer as a combination of the rows, which is quicker to find when they are few."""
    X, y, w = (rational(values)[weights > 0] for values in (X, y, weights))
    x_mean, y_mean = w @ X / w.sum() * int(fit_intercept), w @ y / w.sum() * int(fit_intercept)
    whole, denominator = _whole_numbers((X - x_mean).reshape(-1, 1))
    whole = whole.reshape(X.shape)
    products = as_fractions(whole @ whole.T) / denominator[0] ** 2
    system = np.column_stack([(products * w) @ products + Fraction(alpha) * products, (products * w) @ (y - y_mean)])
    combination = np.zeros(len(y), object)
    for row in _echelon(system):
        combination[np.flatnonzero(row)[0]] = row[-1]
    slopes = combination @ (X - x_mean)
    return np.array([y_mean - x_mean @ slopes, *slopes], dtype=object)


def theta_error(theta, expected, X, y):
    """Return the error that the promise of exactness bounds, over the slopes and the intercept."""
    theta, X, y = (np.asarray(values, dtype=np.float64) for values in (theta, X, y))
    assert theta.shape == expected.shape
    unit = np.where(X.any(axis=0), abs(X).max(axis=0), 1)  # so that values near 1e±155 can be squared
    spread = ((X - X[0]) / unit).std(axis=0) * unit
    y_spread = (y / (abs(y).max() or 1)).std() * abs(y).max()
    slopes = (abs(theta - expected)[1:] * spread).max() / (max(y_spread, (abs(expected[1:]) * spread).max()) or 1)
    terms = abs(expected[0]) + (abs(X) @ abs(expected[1:])).max()
    return max(slopes, abs(theta[0] - expected[0]) / (max(terms, y_spread) or 1))


def repeated(values, copies):
    """Return the rows several times over: a large problem whose exact answer is still quick to find."""
    return None if values is None else np.tile(values, (copies, 1)[: np.ndim(values)])


def assert_exact(model, X, y, weights=None, *, copies=1, methods=tuple(PROMISED)):
    """Fit by each method, on `copies` of the rows, and hold the result to its promised error. Return the model."""
    terms = polynomial_terms(X, model.degree, model.interaction_only) if hasattr(model, "degree") else X
    counts = rational(np.ones(len(y)) if weights is None else weights) * copies
    expected, used = exact_theta(terms, y, counts, getattr(model, "alpha", 0), model.fit_intercept), counts > 0
    for method in methods:
        getattr(model, method)(repeated(X, copies), repeated(y, copies), sample_weight=repeated(weights, copies))
        error = theta_error(model._theta, expected, terms[used], y[used])
        assert error < (1e-7 if model._theta.dtype == np.float32 else PROMISED[method]), (
            f"{method} is off by {error:.1e}"
        )
    return model


def _whole_numbers(columns):
    denominators = np.array([math.lcm(*(value.denominator for value in column)) for column in columns.T], dtype=object)
    scale_up = np.frompyfunc(lambda value, common: value.numerator * (common // value.denominator), 2, 1)
    return scale_up(columns, denominators), denominators


def _echelon(rows):
    """Return the non-zero rows of the reduced row echelon form of an augmented matrix."""
    rows, rank = rows.copy(), 0
    for j in range(rows.shape[1] - 1):
        candidates = [i for i in range(rank, len(rows)) if rows[i, j]]
        if candidates:
            rows[[rank, candidates[0]]] = rows[[candidates[0], rank]]
            pivot_row = rows[rank] / rows[rank, j]
            rows -= np.outer(rows[:, j], pivot_row)
            rows[rank] = pivot_row
            rank += 1
    return rows[:rank]

"""Problems that need no moments: solve from float64 products, and correct the answer from the rows."""

from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.gram import REGULAR
from fastgd._solvers.problem import Geometry, Problem, Solution
from fastgd._sources.basis import exponent_of
from fastgd._sources.precision import AMPLIFICATION
from fastgd._sources.products import exact_products, float_products, plain_basis
from fastgd._sources.rows import Rows
from fastgd._sources.table import FLOAT64, Array, Table

MOST_VALUES = 2**19  # of X, times the targets; more would be too many to convert, or to correct on one thread
MOST_ROWS = 2**18  # of a larger X that is tall, since y may be converted
MOST_COLUMNS = 4000  # of a larger X that is nearly square, since Ctrl-C waits for a correction
MOST_WORK = 2**32  # rows × columns² in one call to the kernel; Ctrl-C may wait for half of them
NEARLY_SQUARE = 2  # columns for each row; up to here a copy is no larger than moments, and few may be independent
LEAST_WEIGHT = 1e-120  # and its inverse the most; beyond, the singular values could leave float64's range


def solve_as_given(rows: Rows) -> Floats | None:
    """Return the theta of `normal_equation`, or None if that needs the general route."""
    assert rows.y is not None
    if rows.X.n_columns == 1 and (theta := kernel.solve_one_column(rows.X.parts[0], rows.y.parts[0])) is not None:
        return theta
    if (X := _as_lines(rows)) is None:
        return None
    (n, p), y = X.shape, rows.y.parts[0][:]
    if n < p:  # with an intercept and one more row, of zeros, it is the same fit, and offsets do not swamp the products
        targets = np.zeros((1, n + 1))
        targets[0, :n] = y.ravel()
        if met := _meet_rows(rows, X, [np.zeros(p)], targets, fit_intercept=True):
            return met[0][0, 1:]
    factor = _factorise(X, [y], p, False, rows.n_jobs)[1] if p <= NEARLY_SQUARE * n else None
    return factor and kernel.solve_tall(X, y, factor, rows.X.eps)


def meet_few_rows(rows: Rows, problem: Problem, *, has_moments: bool = False) -> Solution | None:
    """Return the optimum if the rows are independent. All can then be met, so their weights have no say."""
    n, (alpha, fit_intercept) = rows.n_rows, problem
    if n >= rows.X.n_columns + fit_intercept or type(alpha) is not float or alpha or (X := _as_lines(rows)) is None:
        return None
    assert rows.y is not None
    weights = np.ones(n) if rows.weights is None else rows.weights.astype(FLOAT64)
    if rows.weights is not None and not LEAST_WEIGHT < weights.min() <= weights.max() < 1 / LEAST_WEIGHT:
        return None
    if not (met := _meet_rows(rows, X, [], rows.y.dense(slice(None)).T.copy(), fit_intercept=fit_intercept)):
        return None
    theta, products, factor = met
    if has_moments:  # which give the singular values
        return Solution(theta, "dual", factor.rank)
    if factor.amplification > AMPLIFICATION and rows.X.dtype is FLOAT64:  # the singular values cannot be corrected
        products = exact_products(_as_rows(X.T, [], rows.n_jobs), plain_basis(n, fit_intercept)).sums
    return Solution(theta, "dual", factor.rank, geometry=Geometry(Wide(products[1:, 1:]), 0, weights))


def _as_lines(rows: Rows) -> Array | None:
    """Return X as one array that the kernel reads where it lies, if its size suits this route."""
    X, n, p = rows.X, rows.n_rows, rows.X.n_columns
    if type(rows) is not Rows or n > MOST_ROWS:
        return None
    is_small = n * p * rows.n_targets <= MOST_VALUES
    is_square = n < p <= NEARLY_SQUARE * n and p <= MOST_COLUMNS
    if kernel.height_in_place(X.parts) and X.parts[0].ndim == 2:
        return X.parts[0] if is_small or is_square or (p <= n and n * p * p <= MOST_WORK) else None
    return np.array(X.dense(slice(None)), order="F") if is_small or is_square else None


def _meet_rows(
    rows: Rows, X: Array, more: list[Array], targets: Floats, *, fit_intercept: bool
) -> tuple[Floats, Any, Any] | None:
    """Return theta, the products of X's rows and some more, and their factor, if those rows are independent."""
    count, origin = len(X) + len(more), X[0].astype(FLOAT64) if fit_intercept else None
    products, factor = _factorise(X.T, more, count, fit_intercept, rows.n_jobs)
    if not factor or factor.rank < count - fit_intercept:
        return None
    if not kernel.is_clear(factor, rows.X.eps, origin):  # that charges every column with the rounding of the largest
        alike = np.ldexp(X, -exponent_of(abs(X).max(axis=0)))
        other = _factorise(alike.T, more, count, fit_intercept, rows.n_jobs)[1]
        is_whole = other and other.rank == factor.rank
        if not (is_whole and kernel.is_clear(other, rows.X.eps, alike[0].astype(FLOAT64) if fit_intercept else None)):
            return None
    theta = kernel.solve_wide(X, targets, factor, origin)
    return None if theta is None else (theta, products, factor)


def _factorise(X: Array, y: list[Array], size: int, less_the_first: bool, n_jobs: int | None) -> tuple[Any, Any]:
    """Return the products of [1, X, y], and the factor of `size` columns after the ones if that is sound."""
    n, p = X.shape
    basis = plain_basis(p + len(y), less_the_first)
    if n * p * p <= MOST_WORK:
        sums = kernel.plain_products(([X], y, None), n, len(y), basis, n_jobs)
    elif not kernel.is_well_placed(sums := float_products(_as_rows(X, y, n_jobs), basis).sums, False):
        sums = None
    factor = None if sums is None else kernel.Cholesky(sums, 1 + size, REGULAR, n_jobs, (0,))
    return sums, factor if factor and factor.smallest > REGULAR else None


def _as_rows(X: Array, y: list[Array], n_jobs: int | None) -> Rows:
    n, p = X.shape
    return Rows(Table([X], n, p, [X.dtype]), Table(y, n, 1, [y[0].dtype]) if y else None, None, n_jobs)

"""Problems that need no moments: solve from float64 products, and correct the answer from the rows."""

import functools
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.gram import REGULAR
from fastgd._solvers.problem import Geometry, Problem, Solution
from fastgd._sources.basis import Basis
from fastgd._sources.precision import AMPLIFICATION, cholesky
from fastgd._sources.products import exact_products
from fastgd._sources.rows import Rows
from fastgd._sources.table import FLOAT64, Array, Table

MOST_VALUES = 2**19  # of X, times the targets; more would be too many to convert, or to correct on one thread
MOST_ROWS = 2**18  # of a larger X that is tall, since y may be converted
MOST_WORK = 2**32  # its rows × columns²; Ctrl-C may wait for half of them, and beyond, overhead no longer shows
WIDEST_TRIED = 2  # columns for each row, up to which it is worth a try whether round dependences make X tall
LEAST_WEIGHT = 1e-120  # and its inverse the most; beyond, the singular values could leave float64's range


def solve_as_given(rows: Rows) -> Floats | None:
    """Return the theta of `normal_equation`, or None if that needs the general route."""
    if (X := _as_lines(rows)) is None:
        return None
    assert rows.y is not None
    (n, p), y, eps = X.shape, rows.y.parts[0][:], rows.X.eps
    if n < p:  # with an intercept and one more row, of zeros, it is the same fit, and offsets do not swamp the products
        targets = np.zeros((1, n + 1))
        targets[0, :n], factor = y.ravel(), _factorise(X.T, [np.zeros(p)], 1 + n, True, rows.n_jobs)[1]
        if factor and (theta := kernel.solve_wide(X, targets, factor, eps, X[0].astype(FLOAT64))) is not None:
            return theta[0, 1:]
    factor = _factorise(X, [y], p, False, rows.n_jobs)[1] if p <= WIDEST_TRIED * n else None
    return factor and kernel.solve_tall(X, y, factor, eps)


def meet_few_rows(rows: Rows, problem: Problem) -> Solution | None:
    """Return the optimum if the rows are independent. All can then be met, so their weights have no say."""
    n, (alpha, fit_intercept) = rows.n_rows, problem
    if n >= rows.X.n_columns + fit_intercept or type(alpha) is not float or alpha or (X := _as_lines(rows)) is None:
        return None
    assert rows.y is not None
    weights = np.ones(n) if rows.weights is None else rows.weights.astype(FLOAT64)
    if rows.weights is not None and not LEAST_WEIGHT < weights.min() <= weights.max() < 1 / LEAST_WEIGHT:
        return None
    y, origin = rows.y.dense(slice(None)).T.copy(), X[0].astype(FLOAT64) if fit_intercept else None
    products, factor = _factorise(X.T, [], n, fit_intercept, rows.n_jobs)
    if not factor or (theta := kernel.solve_wide(X, y, factor, rows.X.eps, origin)) is None:
        return None
    if factor.amplification > AMPLIFICATION:  # the singular values cannot be corrected
        columns = Rows(Table([X.T], X.shape[1], n, [X.dtype]), None, None, rows.n_jobs)
        products = exact_products(columns, _plain_basis(n, fit_intercept)).sums
    return Solution(theta, "dual", factor.rank, geometry=Geometry(Wide(products[1:, 1:]), 0, weights))


def _as_lines(rows: Rows) -> Array | None:
    """Return X as one array that the kernel reads where it lies, if it is small enough for this route."""
    X, n, p = rows.X, rows.n_rows, rows.X.n_columns
    if type(rows) is not Rows or n > MOST_ROWS:
        return None
    is_small = n * p * rows.n_targets <= MOST_VALUES
    if kernel.height_in_place(X.parts) and X.parts[0].ndim == 2:
        return X.parts[0] if is_small or (p <= n and n * p * p <= MOST_WORK) else None
    return np.array(X.dense(slice(None)), order="F") if is_small else None


@functools.lru_cache(maxsize=64)
def _plain_basis(columns: int, less_the_first: bool) -> Basis:
    """It is kept, since the kernel reuses its buffers for the same basis."""
    return Basis.plain(columns)._replace(origin=int(less_the_first))


def _factorise(X: Array, y: list[Array], size: int, less_the_first: bool, n_jobs: int | None) -> tuple[Any, Any]:
    """Return the products of [1, X, y] if they are in range, and the factor of `size` after the ones if it is sound."""
    n, p = X.shape
    sums = kernel.plain_products(([X], y, None), n, len(y), _plain_basis(p + len(y), less_the_first), n_jobs)
    factor = None if sums is None else cholesky(sums, 1 + size, REGULAR, n_jobs, (0,))
    return sums, factor if factor and factor.smallest > REGULAR else None

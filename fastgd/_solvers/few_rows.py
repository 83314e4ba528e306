"""The dual route's usual case on a small X, without its overhead: independent rows, which can all be met."""

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs, Wide
from fastgd._solvers.gram import REGULAR, refined
from fastgd._solvers.problem import Geometry, Problem, Solution
from fastgd._sources.basis import Basis
from fastgd._sources.flipped import rounding_floor_of_rows
from fastgd._sources.precision import cholesky
from fastgd._sources.rows import Rows

MOST_WORK = 2.5e6  # columns × rows², roughly; beyond, products in 106 bits cost more than the general route's overhead
LEAST_SIZE = 1e-120  # of a target or a weight, and its inverse the most; beyond, the solve could leave float64's range


def meet_few_rows(rows: Rows, problem: Problem) -> Solution | None:
    """Return the optimum, or None if it needs the general route. Where every row is met, its weight has no say."""
    n, p, (alpha, fit_intercept) = rows.n_rows, rows.X.n_columns, problem
    is_small = n < p + fit_intercept and p * (n + 8) * (n + 8 * rows.n_targets) < MOST_WORK
    if not (is_small and type(rows) is Rows and rows.y and type(alpha) is float and not alpha):
        return None
    X, y = rows.X.dense(slice(None)), rows.y.dense(slice(None)).T
    weights = np.ones(n) if rows.weights is None else rows.weights.astype(np.float64)
    sizes = abs(y).max(axis=1).tolist() + ([] if rows.weights is None else [weights.min(), weights.max()])
    if not all(LEAST_SIZE < size < 1 / LEAST_SIZE for size in sizes):
        return None
    products = _products_of_rows(X, fit_intercept)
    if not kernel.is_well_placed(products, False):
        return None
    factor = cholesky(products, 1 + n, REGULAR, 1, barred=[0])
    origin_squares = np.vdot(X[0], X[0]) if fit_intercept else 0
    floor = rounding_floor_of_rows(products.diagonal().real, origin_squares, float(rows.X.eps.max()))
    if not (factor.rank == n - fit_intercept and factor.smallest > REGULAR and factor.clears(floor, 1)):
        return None

    Z, targets, theta = Wide(X), Wide.zeros(len(y), 1 + n), np.zeros((len(y), 1 + p))
    targets[:, 1:] = y
    if fit_intercept:
        Z, targets = Z - X[0], targets - y[:, :1]
    theta[:, 1:] = (refined(factor, targets)[:, 1:] @ Z).high
    if fit_intercept:
        theta[:, 0] = y[:, 0] - (theta[:, 1:] * X[0]).sum(axis=1)
    return Solution(theta, "dual", factor.rank, geometry=Geometry(Wide(products[1:, 1:]), 0, weights))


def _products_of_rows(X: Floats, less_the_first: bool) -> Pairs:
    """Return those of a row of ones and then X's rows, in 106 bits."""
    n, p = X.shape
    basis = Basis.plain(n)._replace(origin=1) if less_the_first else None
    products = np.zeros((1 + n, 1 + n), np.complex128)
    panel = kernel.Panel(n, 0, min(p, kernel.EXACT_HEIGHT), basis, True)
    kernel.add_exact_products(panel, ([X.T], [], None), 0, products)
    kernel.mirror(products)
    return products

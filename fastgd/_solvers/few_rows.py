"""The dual route's usual case on a small X, without its overhead: independent rows, which can all be met."""

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Wide
from fastgd._solvers.gram import REGULAR, refined
from fastgd._solvers.problem import Geometry, Problem, Solution
from fastgd._sources.basis import Basis
from fastgd._sources.flipped import rounding_floor_of_rows
from fastgd._sources.precision import cholesky
from fastgd._sources.rows import Rows

MOST_WORK = 2.5e6  # columns × rows², roughly; beyond, products in 106 bits cost more than the general route's overhead
Y_SQUARES = 1e-250  # the least, and its inverse the most; beyond, the rows' shares could leave float64's range


def meet_few_rows(rows: Rows, problem: Problem) -> Solution | None:
    """Return the optimum, or None if it needs the general route."""
    n, p, (alpha, fit_intercept) = rows.n_rows, rows.X.n_columns, problem
    if not (n < p + fit_intercept and p * (n + 8) ** 2 < MOST_WORK and type(alpha) is float and not alpha):
        return None
    if not (type(rows) is Rows and rows.y and rows.n_targets == 1 and rows.weights is None):
        return None
    X, y = rows.X.dense(slice(None)), rows.y.dense(slice(None))[:, 0]
    if not Y_SQUARES < np.vdot(y, y) < 1 / Y_SQUARES:
        return None

    # With an intercept the first row is the origin. The products begin with those of a row of ones, which is barred.
    basis = Basis.plain(n)._replace(origin=1) if fit_intercept else None
    products = np.zeros((1 + n, 1 + n), np.complex128)
    panel = kernel.Panel(n, 0, min(p, kernel.EXACT_HEIGHT), basis, True)
    kernel.add_exact_products(panel, ([X.T], [], None), 0, products)
    kernel.mirror(products)
    if not kernel.is_well_placed(products, False):
        return None
    factor = cholesky(products, 1 + n, REGULAR, 1, barred=[0])
    origin_squares = np.vdot(X[0], X[0]) if fit_intercept else 0
    floor = rounding_floor_of_rows(products.diagonal().real, origin_squares, float(rows.X.eps.max()))
    if not (factor.rank == n - fit_intercept and factor.smallest > REGULAR and factor.clears(floor, 1)):
        return None

    Z, targets, theta = Wide(X), Wide.zeros(1, 1 + n), np.zeros((1, 1 + p))
    targets[:, 1:] = y
    if fit_intercept:
        Z, targets = Z - X[0], targets - y[0]
    theta[:, 1:] = (refined(factor, targets)[:, 1:] @ Z).high
    if fit_intercept:
        theta[0, 0] = y[0] - (theta[0, 1:] * X[0]).sum()
    return Solution(theta, "dual", factor.rank, geometry=Geometry(Wide(products[1:, 1:]), 0, np.ones(n)))

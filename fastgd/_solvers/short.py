"""Small problems, in one call to the kernel."""

from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.direct import solve
from fastgd._solvers.problem import Problem, Solution
from fastgd._solvers.storage import RANGES
from fastgd._sources.basis import Basis
from fastgd._sources.moments import Moments, moments_from, plain_moments
from fastgd._sources.partitions import Source
from fastgd._sources.precision import AMPLIFICATION, UNEXPLAINED, refine
from fastgd._sources.products import ONE_CALL, Products
from fastgd._sources.rows import BLOCK_VALUES, Rows
from fastgd._sources.table import FLOAT64, uniform_eps
from fastgd._sources.terms import Terms, terms_of

EXACT_ROWS = 256  # up to here 106 bits cost next to nothing, and give the last digits of even a cancelling intercept
TINY_VALUES = 2**14  # of X; beyond, opening it and the choice of route no longer show
_LIMITS = EXACT_ROWS, AMPLIFICATION, UNEXPLAINED
_IN_RANGE = RANGES[FLOAT64]


def solve_short(rows: Source, terms: Terms, problem: Problem) -> Solution | None:
    """Return the optimum, or None if it needs the general path.

    Without an intercept the sums are taken about zero, which would not serve as moments, so there are none.
    """
    if type(rows) is not Rows or type(problem.alpha) is not float:
        return None
    n, width = rows.n_rows, 1 + terms.count + rows.n_targets
    if n <= terms.count or width > ONE_CALL:
        return None
    if n * width > BLOCK_VALUES and not (problem.fit_intercept and rows.in_place):
        return None  # it would be converted whole, or summed in vain if it proved hard
    found = kernel.short_fit(rows.whole(), n, rows.n_targets, terms, rows.X.eps, problem, Basis, _LIMITS, rows.n_jobs)
    if found is None:
        return None
    sums, count, basis, centred, rank = found
    if centred is not None:
        moments = moments_from(rows, terms, sums, count, basis) if problem.fit_intercept else None
        theta = kernel.unshift(centred, basis, terms.moves)
        return Solution(theta, "cholesky", rank, moments, None if terms.is_linear else Wide(centred))
    if not problem.fit_intercept:
        return None
    products = refine(rows, Products(sums, count, basis, n <= EXACT_ROWS))
    return solve(moments_from(rows, terms, products.sums, count, basis), problem, rows.n_jobs, products.factor)


def solve_tiny(X: Any, y: Any, problem: Problem) -> tuple[Floats, int | None, Moments] | None:
    """Return (theta, rank, moments) for a well-conditioned line through two plain arrays, without opening them."""
    if not (type(X) is type(y) is np.ndarray and X.dtype is y.dtype is FLOAT64 and X.ndim == 2):
        return None
    (n, p), (alpha, fit_intercept) = X.shape, problem
    if not (y.shape == (n,) and 0 < p < n <= TINY_VALUES // p and p + 2 <= ONE_CALL):
        return None
    if not (fit_intercept and type(alpha) is float):
        return None
    terms = terms_of(p)
    found = kernel.short_fit(([X], [y], None), n, 1, terms, uniform_eps("d", p), problem, Basis, _LIMITS, 1)
    if found is None:
        return None
    sums, count, basis, centred, rank = found
    if centred is None or not kernel.is_in_range(theta := kernel.unshift(centred, basis, terms.moves), *_IN_RANGE):
        return None
    return theta[0], rank, plain_moments(terms, sums, count, basis)

"""Small problems, in one call to the kernel."""

import functools
from typing import Any

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.direct import solve
from fastgd._solvers.problem import Problem, Solution
from fastgd._solvers.storage import RANGES
from fastgd._sources.basis import Basis
from fastgd._sources.moments import Moments, assemble, moments_from
from fastgd._sources.partitions import Source
from fastgd._sources.precision import AMPLIFICATION, SMALL, UNEXPLAINED, refine
from fastgd._sources.products import ONE_CALL, Products
from fastgd._sources.rows import BLOCK_VALUES, Rows
from fastgd._sources.table import FLOAT64, uniform_eps
from fastgd._sources.terms import Terms, terms_of

TINY_VALUES = 2**14  # of X; beyond, opening it and the choice of route no longer show
_LIMITS = SMALL, AMPLIFICATION, UNEXPLAINED
_LEAST, _MOST = RANGES[FLOAT64]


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
    sums, count, basis, is_exact, answer = found
    if answer:
        theta, centred, rank = answer
        moments = moments_from(rows, terms, sums, count, basis) if problem.fit_intercept else None
        return Solution(theta, "cholesky", rank, moments, None if centred is None else Wide(centred))
    if not problem.fit_intercept:
        return None
    products = refine(rows, Products(sums, count, basis, is_exact))
    return solve(moments_from(rows, terms, products.sums, count, basis), problem, rows.n_jobs, products.factor)


def solve_tiny(X: Any, y: Any, problem: Problem) -> tuple[Floats, int | None, Moments] | None:
    """Return (theta, rank, moments) for a well-conditioned line through two plain arrays, without opening them."""
    p, (alpha, fit_intercept) = kernel.plain_columns(X, y), problem
    if not (p and p < (n := len(y)) <= TINY_VALUES // p and fit_intercept and type(alpha) is float):
        return None
    terms, eps = _line(p)
    found = kernel.short_fit(([X], [y], None), n, 1, terms, eps, problem, Basis, _LIMITS, 1)
    if found is None:
        return None
    sums, count, basis, _, answer = found
    if answer is None or not kernel.is_in_range(answer[0], _LEAST, _MOST):
        return None
    return answer[0], answer[2], assemble(terms, sums, count, basis, eps, FLOAT64, None, None, True)


@functools.cache
def _line(columns: int) -> tuple[Terms, Floats]:
    return terms_of(columns), uniform_eps("d", columns)

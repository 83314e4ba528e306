"""Problems of few columns, in one call to the kernel."""

from fastgd._native import kernel
from fastgd._native.wide import Wide
from fastgd._solvers.direct import solve
from fastgd._solvers.problem import Problem, Solution
from fastgd._sources.basis import Basis
from fastgd._sources.moments import moments_from
from fastgd._sources.partitions import Source
from fastgd._sources.precision import AMPLIFICATION, SMALL, UNEXPLAINED, refine
from fastgd._sources.products import ONE_CALL, Products
from fastgd._sources.rows import BLOCK_VALUES, Rows
from fastgd._sources.terms import Terms

LIMITS = SMALL, AMPLIFICATION, UNEXPLAINED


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
    found = kernel.short_fit(rows.whole(), n, rows.n_targets, terms, rows.X.eps, problem, Basis, LIMITS, rows.n_jobs)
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

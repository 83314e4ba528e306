"""Small, well-conditioned problems, in one call to the kernel."""

from fastgd._native import kernel
from fastgd._solvers.problem import Problem, Solution
from fastgd._sources.basis import Basis
from fastgd._sources.moments import moments_from
from fastgd._sources.partitions import Source
from fastgd._sources.precision import AMPLIFICATION, UNEXPLAINED
from fastgd._sources.products import row_cost
from fastgd._sources.rows import Rows
from fastgd._sources.terms import Terms
from fastgd._sources.threads import SHORTEST_TASK

MOST_COLUMNS = 64  # beyond, the general path's overhead no longer shows
EXACT_ROWS = 256  # up to here 106 bits cost next to nothing, and give the last digits of even a cancelling intercept
_IN_FLOAT64, _IN_106_BITS = (False, AMPLIFICATION, UNEXPLAINED), (True, AMPLIFICATION, 0.0)


def solve_short(rows: Source, terms: Terms, problem: Problem) -> Solution | None:
    """Return the optimum, or None if it needs the general path.

    Without an intercept the sums are taken about zero, which would not serve as moments, so there are none.
    """
    alpha, fit_intercept = problem
    if type(rows) is not Rows or type(alpha) is not float or not terms.is_linear:
        return None
    n, p, width = rows.n_rows, terms.count, terms.count + rows.n_targets
    if n <= p or width >= MOST_COLUMNS or n * row_cost(0, 1 + width) > 2 * SHORTEST_TASK:
        return None
    limits = _IN_106_BITS if n <= EXACT_ROWS else _IN_FLOAT64
    found = kernel.short_fit(rows.whole(), n, p, rows.n_targets, rows.X.eps, alpha, fit_intercept, Basis, limits)
    if found is None:
        return None
    theta, rank, sums, count, basis = found
    return Solution(theta, "cholesky", rank, moments_from(rows, terms, sums, count, basis) if fit_intercept else None)

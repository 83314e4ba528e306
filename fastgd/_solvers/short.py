"""Small, well-conditioned problems, in one call to the kernel."""

from typing import Any

from fastgd._native import kernel
from fastgd._solvers.problem import Solution
from fastgd._sources.basis import Basis
from fastgd._sources.moments import moments_from
from fastgd._sources.precision import AMPLIFICATION, UNEXPLAINED
from fastgd._sources.rows import Rows
from fastgd._sources.terms import Terms
from fastgd._sources.threads import SHORTEST_TASK

MOST_COLUMNS = 64  # beyond, the general path's overhead no longer shows
EXACT_ROWS = 256  # up to here 106 bits cost next to nothing, and give the last digits of even a cancelling intercept
_IN_FLOAT64, _IN_106_BITS = (False, AMPLIFICATION, UNEXPLAINED), (True, AMPLIFICATION, 0.0)


def _fit(rows: Rows, alpha: float, fit_intercept: bool) -> Any:
    n, p, targets = rows.n_rows, rows.X.n_columns, rows.n_targets
    width = p + targets
    if n > p and width < MOST_COLUMNS and n * (3 + width + width * width / 32) < 2 * SHORTEST_TASK:
        limits = _IN_106_BITS if n <= EXACT_ROWS else _IN_FLOAT64
        return kernel.short_fit(rows.whole(), n, p, targets, rows.X.eps, alpha, fit_intercept, Basis, limits)


def solve_short(rows: Rows, terms: Terms, alpha: float) -> Solution | None:
    """Return the fit with an intercept, or None if it needs the general path."""
    if terms.is_linear and (found := _fit(rows, alpha, True)):
        theta, rank, sums, count, basis = found
        return Solution(theta, "cholesky", rank, moments_from(rows, terms, sums, count, basis))
    return None


def solve_short_through_origin(rows: Rows) -> Solution | None:
    """The same without an intercept. The sums are then about zero, which would not serve as moments."""
    found = _fit(rows, 0.0, False) if type(rows) is Rows else None
    return found and Solution(found[0], "cholesky", found[1])

"""Small, well-conditioned problems without a penalty, in one call to the kernel."""

from typing import Any

from fastgd._native import kernel
from fastgd._solvers.problem import Solution
from fastgd._sources.basis import Basis
from fastgd._sources.moments import moments_from
from fastgd._sources.precision import AMPLIFICATION, UNEXPLAINED
from fastgd._sources.rows import Rows
from fastgd._sources.terms import Terms

MOST_WORK = 4e6  # rows × columns²; beyond it, the general path's overhead no longer shows
MOST_COLUMNS = 64
EXACT_ROWS = 256  # up to here 106 bits cost next to nothing, and give the last digits of even a cancelling intercept
_LIMITS = EXACT_ROWS, AMPLIFICATION, UNEXPLAINED


def _fit(rows: Rows, fit_intercept: bool) -> Any:
    n, p, targets = rows.n_rows, rows.X.n_columns, rows.n_targets
    if n > p and p + targets < MOST_COLUMNS and n * (p + targets + 8) ** 2 < MOST_WORK:
        return kernel.short_fit(rows.whole(), n, p, targets, rows.X.eps, fit_intercept, Basis, _LIMITS)


def solve_short(rows: Rows, terms: Terms) -> Solution | None:
    """Return the fit with an intercept, or None if it needs the general path."""
    if terms.recipes is not None or (found := _fit(rows, True)) is None:
        return None
    theta, rank, sums, count, basis = found
    return Solution(theta, "cholesky", rank, moments_from(rows, terms, sums, count, basis))


def solve_short_through_origin(rows: Rows) -> Solution | None:
    """The same without an intercept. The sums are then about zero, which would not serve as moments."""
    found = _fit(rows, False) if type(rows) is Rows else None
    return found and Solution(found[0], "cholesky", found[1])

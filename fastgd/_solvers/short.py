"""Problems of few columns, in one call to the kernel."""

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Wide
from fastgd._solvers.direct import solve
from fastgd._solvers.problem import Problem, Solution
from fastgd._sources.basis import Basis
from fastgd._sources.moments import Moments, moments_from
from fastgd._sources.partitions import Source
from fastgd._sources.precision import AMPLIFICATION, SMALL, UNEXPLAINED, refine
from fastgd._sources.products import Products
from fastgd._sources.reading import read_rows
from fastgd._sources.rows import BLOCK_VALUES, Rows
from fastgd._sources.terms import Terms, terms_of

LIMITS = SMALL, AMPLIFICATION, UNEXPLAINED


def solve_short(rows: Source, terms: Terms, problem: Problem) -> Solution | None:
    """Return the optimum, or None if it needs the general path."""
    if type(rows) is not Rows or type(problem.alpha) is not float or not problem.fit_intercept:
        return None
    n, width = rows.n_rows, 1 + terms.count + rows.n_targets
    if n <= terms.count or width > kernel.NARROW:
        return None
    if n * width > BLOCK_VALUES and not rows.in_place:
        return None  # it would be converted whole
    found = kernel.short_fit(rows.whole(), n, rows.n_targets, terms, rows.X.eps, problem.alpha, LIMITS, rows.n_jobs)
    if found is None:
        return None
    basis = Basis(*found.basis)
    if found.theta is not None:
        moments = moments_from(rows, terms, found.sums, found.n_rows, basis)
        centred = None if found.centred is None else Wide(found.centred)
        return Solution(found.theta, "cholesky", found.rank, moments, centred)
    products = refine(rows, Products(found.sums, found.n_rows, basis, found.is_exact))
    return solve(moments_from(rows, terms, products.sums, found.n_rows, basis), problem, rows.n_jobs, products.factor)


def unpack_moments(packed: bytes) -> Moments:
    """Return the moments that `kernel.short_line` left as bytes."""
    sums, shift, exponent = kernel.unpacked(packed)
    p = len(shift) - 1
    like = read_rows(np.zeros((1, p)), np.zeros(1))  # of the only kind that it takes
    return moments_from(like, terms_of(p), sums, int(sums[0, 0].real), Basis(shift, exponent))

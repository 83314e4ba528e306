"""`normal_equation` on many well-conditioned columns: Newton's steps, with a Hessian that was summed in float32.

That takes half the time of float64. The gradient is still that of the rows in float64, so the steps end at the same
answer. An estimator cannot go this way, since it keeps its sums.
"""

import math
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs
from fastgd._sources.products import float_products, plain_basis
from fastgd._sources.rows import Rows

LEAST_COLUMNS, LEAST_WORK = 64, 4e7  # and rows × columns²; with less, the steps cost what the sums saved
SAMPLE_ROWS, SAMPLE_ENDS = 96, 16  # and the columns at each end of X, from which its condition is guessed
LEAST_EIGENVALUE = 2e-4  # for columns of norm 1; with less, a gradient in float64 may not be exact enough
LEAST_RANGE = 0.1  # of a column's size; any two with less are nearly parallel
LEAST_VARIATION = 1e-3  # of y's squares, that is left once it is centred
MEAN_SQUARES = 1e-20, 1e25  # between which float32 neither underflows nor overflows
ROUNDING = 2e-6  # of the float32 sums, even where rows repeat
PROMISED = 1e-11  # the error that may be left, in y's spread
MOST_STEPS = 5  # each gains at least two digits


def solve_roughly(rows: Rows) -> Floats | None:
    """Return theta, or None if float32 would not serve or would not pay."""
    n, p = rows.n_rows, rows.X.n_columns
    if p < LEAST_COLUMNS or n < 2 * p or n * p * p < LEAST_WORK or type(rows) is not Rows or not _seems_easy(rows):
        return None
    sums = float_products(rows, plain_basis(p + 1, is_rough=True)).sums
    factor = _easy_factor(sums, LEAST_EIGENVALUE, rows.n_jobs)
    if not (factor and kernel.is_clear(factor, rows.X.eps, None)):
        return None
    norms, allowed = np.sqrt(sums.diagonal().real[1:]), PROMISED * math.sqrt(_variation(sums))

    def newton(downhill: Floats) -> tuple[Floats, float]:
        """Return a step, and its length for columns of norm 1."""
        right = np.zeros((1, 1 + p), np.complex128)
        right[:, 1:] = downhill
        step = factor.solve(right, 1)[:, 1:].real.copy()
        return step, math.sqrt(kernel.inner_product(scaled := step[0] * norms[:p], scaled))

    theta, moved = newton(sums[-1, 1:-1].real)
    if kernel.error_of_plain_pass(factor, moved + norms[p], norms[p]) > allowed:
        return None
    for _ in range(MOST_STEPS):
        earlier, (step, moved) = moved, newton(-rows.gradient(theta)[1])
        theta += step
        # What is left is this step times the rate of shrinking: both as expected, and as seen.
        if moved * ROUNDING <= allowed * factor.smallest and moved * moved <= allowed * earlier:
            return theta[0]
    return None


@np.errstate(all="ignore")  # another route explains what is not finite
def _seems_easy(rows: Rows) -> bool:
    """Guess from a sample, since sums that prove too rough are wasted. Neighbours are the likeliest to be alike."""
    assert rows.y is not None
    chosen, p = slice(0, None, rows.n_rows // SAMPLE_ROWS), rows.X.n_columns
    X, y = rows.X.dense(chosen), rows.y.dense(chosen)
    if not X[0].all():  # indicators show as zeros, and a full set of them depends on the ones
        return False
    if (X.max(axis=0) - X.min(axis=0) < LEAST_RANGE * abs(X[0])).sum() > 1:
        return False
    ends = np.concatenate([X[:, :SAMPLE_ENDS], X[:, -SAMPLE_ENDS:]], axis=1)
    sums = kernel.sum_block(([ends], [y], None), len(y), 1, plain_basis(2 * SAMPLE_ENDS + 1), 1)[0]
    return bool(_easy_factor(sums, LEAST_EIGENVALUE * p / (2 * SAMPLE_ENDS), 1))


def _easy_factor(sums: Pairs, least: float, n_jobs: int | None) -> Any:
    """Return the factor of X's part in the products of [1, X, y], if they suit float32 and no eigenvalue is less."""
    squares, p = sums.diagonal().real, len(sums) - 2
    if not MEAN_SQUARES[0] * squares[0] < squares.min() <= squares.max() < MEAN_SQUARES[1] * squares[0]:
        return None
    if _variation(sums) < LEAST_VARIATION * squares[-1]:
        return None
    factor = kernel.Cholesky(sums, 1 + p, least, n_jobs, (0,))
    return factor if factor.rank == p and factor.smallest > least else None


def _variation(sums: Pairs) -> float:
    """Return y's sum of squares about its mean."""
    return sums[-1, -1].real - sums[-1, 0].real ** 2 / sums[0, 0].real

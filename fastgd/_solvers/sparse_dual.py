"""A head start for wide, penalised, sparse fits: conjugate steps on one unknown for each row.

With few entries in a column, most of a usual step goes on vectors as long as X is wide. These are as long as it is
tall. And such rows seldom meet, so scaling each to one length leaves few steps to take.
"""

from typing import NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.search import Search
from fastgd._sources.basis import Basis

COLUMN_ENTRIES = 8  # at most, on average: with more, the vectors cost little beside them, and their copy costs much
MOST_ENTRIES = 2**21  # in all, since Ctrl-C waits for that copy
MOST_WEIGHT = 8  # a column's squares, over the average row's; heavier ones take fewer steps if they are standardised
SURPLUS = 4  # by which these steps go further, since they measure another gradient


class Approach(NamedTuple):
    slopes: Floats  # for y / 2 ** y_exponent
    steps: int


@np.errstate(all="ignore")  # rows of weight 0 may overflow
def approach(search: Search, tolerance: Floats) -> Approach | None:
    """Return slopes near the optimum, or None if these steps do not suit X or fall short.

    The slopes are X.T @ shares, where the shares are the weighted residuals over alpha.
    """
    rows, problem, n = search.rows, search.problem, search.rows.n_rows
    if not _suits(search):
        return None
    assert rows.y is not None
    columns, root_weight = rows.transposed(), search.extent.root_weight
    roots = (np.ones(n) if rows.weights is None else np.sqrt(rows.weights, dtype=float)) / root_weight
    penalty = (np.sqrt(np.reshape(problem.alpha, (-1, 1))) / root_weight) ** 2
    scale = 1 / np.sqrt(roots**2 * columns.column_sums(Basis.plain(n))[1, 1:] + penalty)
    along = roots * problem.fit_intercept

    def centred(values: Floats) -> Floats:
        return values - np.array([[kernel.inner_product(row, roots)] for row in values]) * along

    y = rows.y.dense(slice(None)) - search.y_mean * problem.fit_intercept
    slope = -scale * centred(np.ldexp(y.T * roots, -search.y_exponent[:, None], order="C"))
    steps = kernel.Conjugate(point := np.zeros(slope.shape), slope, tolerance / SURPLUS, None, 0)
    for count in range(search.most_steps):
        if steps.done:
            slopes = columns.residuals(roots * centred(scale * point)).T
            return Approach(slopes, count) if np.isfinite(slopes).all() else None
        way = scale * steps.direction
        if steps.step(scale * (centred(roots * columns.gradient(roots * centred(way))[1]) + penalty * way)) is None:
            break
    return None


def _suits(search: Search) -> bool:
    """The products of rows mix the columns in the user's units, so none may have an offset either."""
    n, p = search.rows.n_rows, len(search.ranges)
    if not search.is_wide or n * search.rows.matrix.row_entries > min(COLUMN_ENTRIES * p, MOST_ENTRIES):
        return False
    std = search.extent.std[:p]
    return bool((abs(search.extent.mean[:p]) <= std).all() and n * std.max() ** 2 <= MOST_WEIGHT * (std**2).sum())

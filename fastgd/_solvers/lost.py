"""Columns that vary by no more than their rounding. Beside an intercept, every route treats them as constant."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.problem import Problem, Solution
from fastgd._sources.extent import measure_extent
from fastgd._sources.moments import Moments
from fastgd._sources.rows import Rows
from fastgd._sources.table import FLOAT64, Array, Blanked, name_column

FIRST_LOOK = 8  # rows, which rule out nearly all columns, even those of few values


def is_lost(mean: Floats, std: Floats, eps: Floats, penalty: float = 0) -> Array:
    """The rule. A penalty holds a slope as more spread would: `penalty` is the root of alpha over the total weight."""
    return (std > 0) & (np.hypot(std, penalty) <= kernel.ROUNDING_EPS * eps * np.hypot(mean, std))


def lost_notices(names: Sequence[Any] | None, columns: Iterable[int]) -> tuple[str, ...]:
    return tuple(
        f"X {name_column(names, column)} varies no more than its dtype rounds, so it was treated as constant. "
        "If the variation is real, subtract an offset from the column before it is stored."
        for column in columns
    )


def lost_in_moments(moments: Moments, dropped: Array) -> Array:
    """Return the lost columns of X, among the places in [1, terms] that an elimination dropped."""
    gram, basis = moments.sums.high, moments.basis
    columns = np.sort(dropped[(dropped > 0) & (dropped <= moments.terms.variables)]) - 1
    offset, squares = gram[0, 1 + columns] / gram[0, 0], gram.diagonal()[1 + columns] / gram[0, 0]
    variance = squares - offset**2
    std = np.sqrt(np.where(variance > 1e-12 * squares, variance, 0))
    return columns[
        is_lost(np.ldexp(basis.shift[columns], -basis.exponent[columns]) + offset, std, moments.eps[columns])
    ]


def solve_without_lost(
    solver: Callable[[Rows, Problem], Solution | None], rows: Rows, problem: Problem
) -> Solution | None:
    """Run a solver for wide rows, whose products mix the columns, and so cannot show that one is lost."""
    if not (problem.fit_intercept and _may_be_lost(rows)):
        return solver(rows, problem)
    X, extent = rows.X, measure_extent(rows.with_y(None))
    lost = is_lost(extent.mean, extent.std, X.eps, math.sqrt(np.max(problem.alpha)) / extent.root_weight)
    if lost.any():
        rows = Rows(Blanked(X, lost), rows.y, rows.weights, rows.n_jobs)
    if solution := solver(rows, problem):
        solution.notices += lost_notices(X.names, lost.nonzero()[0])
    return solution


def _may_be_lost(rows: Rows) -> bool:
    """Look for a column that varies, but stays as near the heaviest row as a lost one must."""
    X, n = rows.X, rows.n_rows
    roots, heaviest, slack = None, 0, 4 * kernel.ROUNDING_EPS * math.sqrt(n)
    if rows.weights is not None:
        with np.errstate(all="ignore"):  # the solver explains bad weights
            roots = np.sqrt((weights := rows.weights.astype(FLOAT64)) / weights.max())
        heaviest, slack = int(roots.argmax()), slack * math.sqrt(np.square(roots).mean())
    centre, furthest = X.dense(slice(heaviest, heaviest + 1))[0], np.zeros(X.n_columns)
    for step in itertools.chain([slice(FIRST_LOOK)], rows.steps(slice(FIRST_LOOK, n), 1)):
        if not kernel.measure_straying(
            X.dense(step), roots if roots is None else roots[step], centre, X.eps, slack, furthest
        ):
            return False
    return bool(furthest[furthest < np.inf].any())

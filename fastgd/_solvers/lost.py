"""Columns that vary by no more than their rounding. Beside an intercept, every route treats them as constant."""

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

FIRST_LOOK = 8  # rows, which rule out nearly all the columns of few values in which two rows agreed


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


@np.errstate(all="ignore")  # the solver explains bad values and weights
def _may_be_lost(rows: Rows) -> bool:
    """Look for a column that varies, but stays as near one row as a lost one must. Two heavy rows rule out most."""
    X, n = rows.X, rows.n_rows
    weights = np.ones(n) if rows.weights is None else rows.weights / rows.weights.max().astype(FLOAT64)
    roots, heavy = np.sqrt(weights), weights.argsort()[-2:].tolist()
    centre, other = (X.dense(slice(i, i + 1))[0] for i in (heavy[-1], heavy[0]))
    reach = abs(centre) * (X.eps * (4 * kernel.ROUNDING_EPS * math.sqrt(abs(weights.sum()))))
    (near,) = (abs(other - centre) * roots[heavy[0]] < reach).nonzero()
    if not len(near):
        return False
    varies = np.zeros(X.n_columns, bool)
    for step in slice(FIRST_LOOK), *rows.steps(slice(FIRST_LOOK, n), 1):
        furthest = np.fmax.reduce(abs(X.dense(step)[:, near] - centre[near]) * roots[step, None])
        varies[near] |= furthest > 0
        if not len(near := near[furthest < reach[near]]):
            break
    return bool(varies[near].any())

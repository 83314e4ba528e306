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
from fastgd._sources.table import Array, Table, name_column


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
        masks = lost if len(X.parts) > 1 else [lost]
        parts = [np.where(mask, 0, part[:]) for mask, part in zip(masks, X.parts, strict=True)]
        rows = Rows(Table(parts, X.n_rows, X.n_columns, X.dtypes), rows.y, rows.weights, rows.n_jobs)
    if solution := solver(rows, problem):
        solution.notices += lost_notices(X.names, lost.nonzero()[0])
    return solution


@np.errstate(over="ignore", invalid="ignore")
def _may_be_lost(rows: Rows) -> bool:
    """Look for a column that varies, but stays as near its first value as a lost one must. Two rows rule out most."""
    if rows.weights is not None or rows.n_rows < 2:
        return True
    first, second = rows.X.dense(slice(2))
    reach = abs(first) * (rows.X.eps * (4 * kernel.ROUNDING_EPS * math.sqrt(rows.n_rows)))
    if not len(near := (abs(second - first) < reach).nonzero()[0]):
        return False
    steps = rows.steps(slice(0, rows.n_rows), 1)
    furthest = np.max([abs(rows.X.dense(step)[:, near] - first[near]).max(axis=0) for step in steps], axis=0)
    return bool(((furthest > 0) & (furthest < reach[near])).any())

"""Sparse matrices with too many columns for moments: conjugate gradient on the stored entries."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from fastgd._solvers.conjugate import conjugate_steps
from fastgd._solvers.objective import OnRows, scaled_coordinates
from fastgd._solvers.problem import Problem, Solution
from fastgd._sources.basis import exponent_of
from fastgd._sources.extent import measure_extent
from fastgd._sources.sparse import SparseRows

TOLERANCE = 1e-10  # of the standardised gradient's first size
LEAST_SHARE = 1e-8  # of that tolerance, however large y's offset: float64 steps can do no better
# Steps from zero end at the slopes that are shortest in the units they are taken in. So columns keep the user's units,
# unless their range is so many times off the usual one that the steps would stall. Wide data leans on that more.
TOLERATED_RATIO, TOLERATED_WHEN_WIDE = 2.0**6, 2.0**16


class Limits(NamedTuple):
    max_iter: int | None = None
    tol: float | None = None  # counts only where it is stricter than TOLERANCE


NO_LIMITS = Limits()


def solve_iteratively(rows: SparseRows, problem: Problem, limits: Limits) -> Solution:
    p, extent = rows.X.n_columns, measure_extent(rows)
    coordinates = scaled_coordinates(extent, p, "std", problem)
    std = coordinates.spread
    ranges = np.maximum(extent.range, 0 if problem.fit_intercept else abs(extent.mean))[:p]
    usual = np.median(ranges[ranges > 0]) if ranges.any() else 1.0
    ratio = TOLERATED_RATIO if rows.n_rows > p else TOLERATED_WHEN_WIDE
    spread = np.where((ranges > usual * ratio) | (ranges < usual / ratio), std, usual)
    spread = np.maximum(spread, np.sqrt(np.max(problem.alpha)) / extent.root_weight)
    coordinates.spread = np.where(ranges > 0, spread, np.inf)  # so constant columns never move
    y_size = np.hypot(extent.mean, extent.std)[p:, None]
    coordinates.y_exponent = exponent_of(y_size)
    objective = OnRows(rows, problem, coordinates, extent)

    point = np.zeros((rows.n_targets, problem.fit_intercept + p))
    if problem.fit_intercept:
        point[:, 0] = np.ldexp(extent.mean[p:], -coordinates.y_exponent[:, 0])
    slope = objective.measure(point)[1]
    metric = np.append(1, np.where(ranges > 0, spread / std, 0))[coordinates.first :]
    limit = limits.max_iter or 1000 + 4 * min(rows.n_rows, p)
    tolerance: Any = TOLERANCE if limits.tol is None else np.clip(limits.tol, 1e-15, TOLERANCE)
    if not problem.fit_intercept:  # the first gradient then holds y's offset, which says nothing of the slopes
        tolerance = tolerance * np.maximum(extent.std[p:, None] / np.where(y_size > 0, y_size, 1), LEAST_SHARE)
    steps = conjugate_steps(objective, point, slope, tolerance, metric=metric)
    count, done = 0, not slope.any()
    for step in itertools.islice(steps, limit):
        count, (point, _, done) = count + 1, step
    shortfall = (
        f"The iterative solver stopped after {count} steps, short of the optimum, because the columns are nearly "
        "dependent or max_iter is low. Add a penalty with Ridge, raise max_iter, or call fit_normal."
    )
    return Solution(coordinates.to_theta(point), "sparse_cg", n_iter=count, shortfall=None if done else shortfall)

"""Sparse matrices with too many columns for moments: conjugate gradient on the stored entries.

Steps from zero end at the slopes that are shortest in the units they are taken in. Standardised columns take far fewer
steps, so they are tried first, and serve if the optimum proves to be unique but for one-hot sets. If it does not, the
columns keep the user's units.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.conjugate import conjugate_steps
from fastgd._solvers.objective import Coordinates, OnRows, scaled_coordinates
from fastgd._solvers.one_hot import FlatDirections, find_sets
from fastgd._solvers.problem import Problem, Solution
from fastgd._sources.basis import exponent_of
from fastgd._sources.extent import measure_extent
from fastgd._sources.sparse import SparseRows

TOLERANCE = 1e-10  # of the standardised gradient's first size
LEAST_SHARE = 1e-8  # of that size, however large y's offset: float64 steps can do no better
# A column is standardised anyway if its range is so many times off the usual one that the steps would stall. Wide data
# leans on the user's units more.
TOLERATED_RATIO, TOLERATED_WHEN_WIDE = 2.0**6, 2.0**16
PROBE_LEFT = 1e-6  # the length to which the probe must shrink, and so about the chance that it misses a flat direction
FLAT = 1e-6  # of a standardised column's curvature; along a direction with less, rounding alone would move the slopes
ACCURACY = 1e-8  # of the standardised slopes, along the direction that curves least
ASSURED = 1e-4  # of that curvature: if the penalty alone gives so much, a probe would cost more than it could save


class Limits(NamedTuple):
    max_iter: int | None = None
    tol: float | None = None  # counts only where it is stricter than TOLERANCE


NO_LIMITS = Limits()


def solve_iteratively(rows: SparseRows, problem: Problem, limits: Limits) -> Solution:
    rows.matrix.hold_by_rows_if_small()
    search = _Search(rows, problem, limits)
    may_be_unique = np.min(problem.alpha) > 0 or not search.is_wide
    return (may_be_unique and search.standardised()) or search.in_users_units()


class _Search:
    def __init__(self, rows: SparseRows, problem: Problem, limits: Limits) -> None:
        self._rows, self._problem = rows, problem
        p, self._extent = rows.X.n_columns, (extent := measure_extent(rows))
        self._standard = scaled_coordinates(extent, p, "std", problem)
        self._ranges = np.maximum(extent.range, 0 if problem.fit_intercept else abs(extent.mean))[:p]
        self._varies = self._ranges > 0
        self.is_wide = np.count_nonzero(self._varies) > rows.n_rows - problem.fit_intercept
        self._y_mean, y_size = extent.mean[p:], np.hypot(extent.mean[p:], extent.std[p:])
        self._y_exponent = exponent_of(y_size)
        self._most_steps = limits.max_iter or 1000 + 4 * min(rows.n_rows, p)
        self._tolerance = TOLERANCE if limits.tol is None else min(max(limits.tol, 1e-15), TOLERANCE)
        self._share = np.ones(rows.n_targets)  # of the first gradient, that the tolerance refers to
        if not problem.fit_intercept:  # it then holds y's offset, which says nothing of the slopes
            self._share = np.maximum(extent.std[p:] / np.where(y_size > 0, y_size, 1), LEAST_SHARE)

    def _usual_range(self) -> float:
        return float(np.median(self._ranges[self._varies])) if self._varies.any() else 1.0

    def _coordinates(self, spread: Floats) -> Coordinates:
        spread = np.where(self._varies, spread, np.inf)  # so constant columns never move
        return Coordinates(self._standard.centre, spread, self._y_exponent[:, None], self._problem.fit_intercept)

    def _metric(self, spread: Floats) -> Floats:
        """Return the factors that turn a gradient on columns of this spread into that on standardised ones."""
        return np.append(1, np.where(self._varies, spread / self._standard.spread, 0))[self._standard.first :]

    def _start(self) -> Floats:
        point = np.zeros((self._rows.n_targets, self._problem.fit_intercept + len(self._ranges)))
        if self._problem.fit_intercept:
            point[:, 0] = np.ldexp(self._y_mean, -self._y_exponent)
        return point

    def standardised(self) -> Solution | None:
        """Return the optimum, or None if it may not be unique.

        A probe tells: one more target, all zeros, whose slopes start at random. They vanish unless some direction is
        flat, and on their way they show how little J curves. One-hot sets are the usual flat directions, but they are
        known beforehand, and so are left out. A large enough penalty leaves nothing to probe for.

        In wide data, only the penalty curves J along most directions. It curves them alike, and so costs few steps, if
        the columns that are smaller than a row all keep one unit.
        """
        rows, problem, alpha, p = self._rows, self._problem, self._problem.alpha, len(self._ranges)
        spread, point, metric = self._standard.spread, self._start(), None
        if self.is_wide:
            spread = np.hypot(spread, self._usual_range() * math.sqrt(rows.matrix.row_entries / rows.n_rows))
            metric = self._metric(spread)
        widest = spread.max(where=self._varies, initial=0)
        assured = (np.sqrt(np.min(alpha)) / self._extent.root_weight / widest) ** 2 if widest else 1.0
        if assured < ASSURED:
            problem = problem._replace(alpha=alpha if isinstance(alpha, float) else np.append(alpha, alpha.min()))
            point = np.vstack([point, np.zeros(point.shape[1])])
            point[-1, -p:] = np.random.default_rng(0).uniform(-1, 1, p) * self._varies
        coordinates = self._coordinates(spread)
        sets = find_sets(rows, self._extent) if problem.fit_intercept else np.zeros(p, np.intp)
        objective, known = OnRows(rows, problem, coordinates, self._extent), FlatDirections(sets, coordinates.spread)
        if count := self._settle(objective, known, point := known.removed(point), metric, assured):
            return Solution(coordinates.to_theta(known.shortest(point[: rows.n_targets])), "sparse_cg", n_iter=count)
        return None

    def _settle(
        self, objective: OnRows, known: FlatDirections, point: Floats, metric: Floats | None, assured: float
    ) -> int:
        """Move the targets to their optimum and any probe, which is last, to zero. Return the steps, or 0 on failure.

        J is taken at the shortest slopes, so that the known directions cost no steps, even under a penalty. Without a
        probe, the least curvature is the one that is `assured`.
        """
        slope, strictest = objective.measure(known.shortest(point))[1], min(self._tolerance, ACCURACY * FLAT) / 2
        steps = kernel.Conjugate(point, slope, strictest * np.append(self._share, 1)[: len(point)], metric, 0)
        squares, is_penalised = steps.gradient_squares[: self._rows.n_targets], np.any(self._problem.alpha)
        first, has_probe = self._share**2 * squares, len(point) > len(squares)
        flattest = 1.0 if has_probe else assured
        for count in range(1, self._most_steps + 1):
            change = steps.step(objective.curve(known.shortest(steps.direction) if is_penalised else steps.direction))
            if has_probe and (left := kernel.inner_product(point[-1], point[-1])) > PROBE_LEFT**2:
                flattest = min(flattest, kernel.inner_product(point[-1], steps.gradient[-1]) / (2 * left))
            elif (squares <= min(self._tolerance, ACCURACY * flattest) ** 2 * first).all():
                return count
            if change is None or flattest < FLAT:
                break
        return 0

    def in_users_units(self) -> Solution:
        rows, problem, ranges, usual = self._rows, self._problem, self._ranges, self._usual_range()
        ratio = TOLERATED_RATIO if rows.n_rows > len(ranges) else TOLERATED_WHEN_WIDE
        spread = np.where((ranges > usual * ratio) | (ranges < usual / ratio), self._standard.spread, usual)
        spread = np.maximum(spread, np.sqrt(np.max(problem.alpha)) / self._extent.root_weight)
        coordinates = self._coordinates(spread)
        objective, point = OnRows(rows, problem, coordinates, self._extent), self._start()
        slope = objective.measure(point)[1]
        steps = conjugate_steps(objective, point, slope, self._tolerance * self._share, metric=self._metric(spread))
        count, done = 0, not slope.any()
        for step in itertools.islice(steps, self._most_steps):
            count, (point, _, done) = count + 1, step
        shortfall = (
            f"The iterative solver stopped after {count} steps, short of the optimum, because the columns are nearly "
            "dependent or max_iter is low. Add a penalty with Ridge, raise max_iter, or call fit_normal."
        )
        return Solution(coordinates.to_theta(point), "sparse_cg", n_iter=count, shortfall=None if done else shortfall)

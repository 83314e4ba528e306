"""Sparse matrices with too many columns for moments: conjugate gradient on the stored entries.

Steps from zero end at the slopes that are shortest in the units they are taken in. Standardised columns take far fewer
steps, so they are tried first, and serve if the optimum proves to be unique but for one-hot sets. If it does not, the
columns keep the user's units.
"""

import itertools
from typing import Any, NamedTuple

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
    search = _Search(rows, problem, limits)
    may_be_unique = np.min(problem.alpha) > 0 or np.count_nonzero(search.ranges) <= rows.n_rows - problem.fit_intercept
    return (may_be_unique and search.standardised()) or search.in_users_units()


class _Search:
    def __init__(self, rows: SparseRows, problem: Problem, limits: Limits) -> None:
        self._rows, self._problem = rows, problem
        p, self._extent = rows.X.n_columns, (extent := measure_extent(rows))
        self._standard = scaled_coordinates(extent, p, "std", problem)
        self.ranges = np.maximum(extent.range, 0 if problem.fit_intercept else abs(extent.mean))[:p]
        self._y_mean, y_size = extent.mean[p:], np.hypot(extent.mean[p:], extent.std[p:])
        self._y_exponent = exponent_of(y_size)
        self._most_steps = limits.max_iter or 1000 + 4 * min(rows.n_rows, p)
        self._tolerance = TOLERANCE if limits.tol is None else min(max(limits.tol, 1e-15), TOLERANCE)
        self._share = np.ones(rows.n_targets)  # of the first gradient, that the tolerance refers to
        if not problem.fit_intercept:  # it then holds y's offset, which says nothing of the slopes
            self._share = np.maximum(extent.std[p:] / np.where(y_size > 0, y_size, 1), LEAST_SHARE)

    def _coordinates(self, spread: Floats, y_exponent: Any) -> Coordinates:
        spread = np.where(self.ranges > 0, spread, np.inf)  # so constant columns never move
        return Coordinates(self._standard.centre, spread, y_exponent[:, None], self._problem.fit_intercept)

    def _start(self) -> Floats:
        point = np.zeros((self._rows.n_targets, self._problem.fit_intercept + len(self.ranges)))
        if self._problem.fit_intercept:
            point[:, 0] = np.ldexp(self._y_mean, -self._y_exponent)
        return point

    def standardised(self) -> Solution | None:
        """Return the optimum, or None if it may not be unique.

        A probe tells: one more target, all zeros, whose slopes start at random. They vanish unless some direction is
        flat, and on their way they show how little J curves. One-hot sets are the usual flat directions, but they are
        known beforehand, and so are left out.
        """
        rows, problem, alpha, p = self._rows, self._problem, self._problem.alpha, len(self.ranges)
        coordinates, point = self._coordinates(self._standard.spread, self._y_exponent), self._start()
        widest = self._standard.spread.max(where=self.ranges > 0, initial=0)
        assured = (np.sqrt(np.min(alpha)) / self._extent.root_weight / widest) ** 2 if widest else 1.0
        if assured < ASSURED:
            problem = problem._replace(alpha=alpha if isinstance(alpha, float) else np.append(alpha, alpha.min()))
            point = np.vstack([point, np.zeros(point.shape[1])])
            point[-1, -p:] = np.random.default_rng(0).uniform(-1, 1, p) * (self.ranges > 0)
        sets = find_sets(rows, self._extent) if problem.fit_intercept else np.zeros(p, np.intp)
        known = FlatDirections(
            np.append(0, sets)[coordinates.first :], np.append(1, coordinates.spread)[coordinates.first :]
        )
        objective = OnRows(rows, problem, coordinates, self._extent)
        if count := self._settle(objective, known, point := known.removed(point), assured):
            return Solution(coordinates.to_theta(known.shortest(point[: rows.n_targets])), "sparse_cg", n_iter=count)
        return None

    def _settle(self, objective: OnRows, known: FlatDirections, point: Floats, assured: float) -> int:
        """Move the targets to their optimum and any probe, which is last, to zero. Return the steps, or 0 on failure.

        J is taken at the shortest slopes, so that the known directions cost no steps, even under a penalty.
        """
        slope, strictest = objective.measure(known.shortest(point))[1], min(self._tolerance, ACCURACY * FLAT) / 2
        targets, is_penalised = self._rows.n_targets, np.any(self._problem.alpha)
        steps = kernel.Conjugate(point, slope, strictest * np.append(self._share, 1)[: len(point)], None, 0)
        first, is_probing = self._share * _lengths(slope[:targets]), len(point) > targets
        flattest = 1.0 if is_probing else assured
        for count in range(1, self._most_steps + 1):
            direction = known.shortest(steps.direction) if is_penalised else steps.direction
            if steps.step(objective.curve(direction)) is None and is_probing:
                break
            if is_probing and (left := kernel.inner_product(point[-1], point[-1])) > PROBE_LEFT**2:
                if (flattest := min(flattest, kernel.inner_product(point[-1], steps.gradient[-1]) / (2 * left))) < FLAT:
                    break
            elif (_lengths(steps.gradient[:targets]) <= min(self._tolerance, ACCURACY * flattest) * first).all():
                return count
        return 0

    def in_users_units(self) -> Solution:
        rows, problem, ranges, std = self._rows, self._problem, self.ranges, self._standard.spread
        usual = np.median(ranges[ranges > 0]) if ranges.any() else 1.0
        ratio = TOLERATED_RATIO if rows.n_rows > len(ranges) else TOLERATED_WHEN_WIDE
        spread = np.where((ranges > usual * ratio) | (ranges < usual / ratio), std, usual)
        spread = np.maximum(spread, np.sqrt(np.max(problem.alpha)) / self._extent.root_weight)
        coordinates = self._coordinates(spread, self._y_exponent)
        objective, point = OnRows(rows, problem, coordinates, self._extent), self._start()
        slope = objective.measure(point)[1]
        metric = np.append(1, np.where(ranges > 0, spread / std, 0))[coordinates.first :]
        steps = conjugate_steps(objective, point, slope, self._tolerance * self._share, metric=metric)
        count, done = 0, not slope.any()
        for step in itertools.islice(steps, self._most_steps):
            count, (point, _, done) = count + 1, step
        shortfall = (
            f"The iterative solver stopped after {count} steps, short of the optimum, because the columns are nearly "
            "dependent or max_iter is low. Add a penalty with Ridge, raise max_iter, or call fit_normal."
        )
        return Solution(coordinates.to_theta(point), "sparse_cg", n_iter=count, shortfall=None if done else shortfall)


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt([kernel.inner_product(vector, vector) for vector in vectors])

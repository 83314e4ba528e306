"""Sparse matrices with too many columns for moments: conjugate gradient on the stored entries.

Steps from zero end at the slopes that are shortest in the units they are taken in. Standardised columns take far fewer
steps, so they are tried first, and serve if the optimum proves to be unique but for one-hot sets. If it does not, the
columns keep the user's units, except for those far from the rest.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.conjugate import conjugate_steps
from fastgd._solvers.lost import is_lost, lost_notices
from fastgd._solvers.objective import Coordinates, OnRows, scaled_coordinates
from fastgd._solvers.one_hot import FlatDirections, find_sets
from fastgd._solvers.problem import Problem, Solution
from fastgd._solvers.tied import release
from fastgd._sources.basis import exponent_of
from fastgd._sources.extent import measure_extent
from fastgd._sources.sparse import SparseRows
from fastgd._sources.table import Array

TOLERANCE = 1e-10  # of the standardised gradient's first size
LEAST_SHARE = 1e-8  # of that size, however large y's offset: float64 steps can do no better
# A column is outlying if its spread is over so many usual ranges, or its range under such a share of one. In wide data
# nearly every column takes part in a flat direction, so standardising one costs a second run.
LARGE, SMALL, LARGE_WHEN_WIDE, SMALL_WHEN_WIDE = 2.0**4, 2.0**-6, 2.0**8, 2.0**-16
PROBE_LEFT = 1e-6  # the length to which the probe must shrink, and so about the chance that it misses a flat direction
FLAT = 1e-6  # of a standardised column's curvature; along a direction with less, rounding alone would move the slopes
ACCURACY = 1e-8  # of the standardised slopes, along the direction that curves least
ASSURED = 1e-4  # of that curvature: if the penalty alone gives so much, a probe would cost more than it could save
PROBE_TOLERANCE = 1e-12  # for the probes on outlying columns, whose small remains are divided by
VANISHED = 1e-7  # the length that such a probe may keep if its columns take part in no flat direction
LOOSE = 1e-8  # what it keeps on a column that does, or a thousandth of the most on any if that is less
# Each tied column costs as much as a target. More than a few must spare a direct solve, and keep to so many values.
FEW_TIED, MOST_TIED, TIED_VALUES = 16, 64, 2**22
TIE = 1e-3  # of a standardised column's curvature, that is added to a tied one's: well above what is flat
NONE_TIED = np.empty(0, np.intp)
STIFFEST = 1e9  # a column's curvature over that on the way to the optimum; it magnifies rounding along flat directions
PATIENCE = 10  # times the steps of the first run, after which the second has stalled

STOPPED = (
    "The iterative solver stopped after {} steps, short of the optimum, because the columns are nearly dependent, "
    "their units are far apart, or max_iter is low. Scale the columns, add a penalty with Ridge, raise max_iter, or "
    "call fit_normal."
)
NOT_SHORTEST = (
    "Some columns of X depend on others, in units far from theirs. The slopes fit, but the iterative solver could not "
    "find the shortest that do, which a penalty prefers too. Scale the columns, or call fit_normal."
)


class _Run(NamedTuple):
    coordinates: Coordinates
    point: Floats
    responses: Floats
    probe: Floats  # one row, or none
    steps: int
    is_done: bool

    @property
    def has_vanished(self) -> bool:
        return bool((self.probe**2).sum() < VANISHED**2)

    def solution(self, shortfall: str | None = None) -> Solution:
        return Solution(self.coordinates.to_theta(self.point), "sparse_cg", n_iter=self.steps, shortfall=shortfall)


class Limits(NamedTuple):
    max_iter: int | None = None
    tol: float | None = None  # counts only where it is stricter than TOLERANCE
    has_fallback: bool = False  # whether a direct solve follows any shortfall


NO_LIMITS = Limits()


def solve_iteratively(rows: SparseRows, problem: Problem, limits: Limits) -> Solution:
    used, packed = rows.packed()
    search = _Search(packed, problem, limits)
    may_be_unique = np.min(problem.alpha) > 0 or not search.is_wide
    if not (solution := search.standardised() if may_be_unique else None):
        if np.ptp(problem.alpha):
            solution = _solve_each(packed, problem, limits)
        else:
            solution = search.standardised_and_tied() or search.in_users_units()
    theta = np.zeros((rows.n_targets, 1 + rows.X.n_columns))
    theta[:, np.append(0, 1 + used)] = solution.theta
    solution.theta, solution.notices = theta, lost_notices(rows.X.names, used[search.lost])
    return solution


def _solve_each(rows: SparseRows, problem: Problem, limits: Limits) -> Solution:
    """Near a flat direction, the units that suit one penalty hide another."""
    assert rows.y is not None
    parts = [
        solve_iteratively(rows.with_y(rows.y.select(slice(k, k + 1))), problem._replace(alpha=alpha), limits)
        for k, alpha in enumerate(np.ravel(problem.alpha).tolist())
    ]
    worst = max(parts, key=lambda part: (part.shortfall is not None, part.n_iter))
    worst.theta = np.vstack([part.theta for part in parts])
    return worst


class _Search:
    def __init__(self, rows: SparseRows, problem: Problem, limits: Limits) -> None:
        self._rows, self._problem = rows, problem
        p, self._extent = rows.X.n_columns, (extent := measure_extent(rows))
        self._standard = scaled_coordinates(extent, p, "std", problem)
        self._ranges = np.maximum(extent.range, 0 if problem.fit_intercept else abs(extent.mean))[:p]
        self._root_penalty = math.sqrt(np.max(problem.alpha)) / extent.root_weight
        mean, std = extent.mean[:p], extent.std[:p]
        (far,) = (std < abs(mean) * problem.fit_intercept).nonzero()  # which spares the many sparse ones a costly test
        self.lost = far[is_lost(mean[far], std[far], rows.X.eps[far], self._root_penalty)]
        self._varies = self._ranges > 0
        self._varies[self.lost] = False
        self.is_wide = np.count_nonzero(self._varies) > rows.n_rows - problem.fit_intercept
        self._y_mean, y_size = extent.mean[p:], np.hypot(extent.mean[p:], extent.std[p:])
        self._y_exponent = exponent_of(y_size)
        self._most_steps = limits.max_iter or 1000 + 4 * min(rows.n_rows, p)
        self._most_tied = FEW_TIED if limits.has_fallback else min(MOST_TIED, FEW_TIED + TIED_VALUES // p)
        self._tolerance = TOLERANCE if limits.tol is None else min(max(limits.tol, 1e-15), TOLERANCE)
        self._share = np.ones(rows.n_targets)  # of the first gradient, that the tolerance refers to
        if not problem.fit_intercept:  # it then holds y's offset, which says nothing of the slopes
            self._share = np.maximum(extent.std[p:] / np.where(y_size > 0, y_size, 1), LEAST_SHARE)

    @functools.cached_property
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

    def standardised(self, tied: Array = NONE_TIED) -> Solution | None:
        """Return the optimum, or None if it may not be unique.

        A probe tells: one more target, all zeros, whose slopes start at random. They vanish unless some direction is
        flat, and on their way they show how little J curves. One-hot sets are the usual flat directions, but they are
        known beforehand, and so are left out. A large enough penalty leaves nothing to probe for. In wide data a probe
        doubles a step's cost, so there any penalty that is not flat is enough.

        In wide data, only the penalty curves J along most directions. It curves them alike, and so costs few steps, if
        the columns that are smaller than a row all keep one unit.
        """
        rows, problem, p = self._rows, self._problem, len(self._ranges)
        spread, metric, alpha = self._standard.spread, None, np.min(problem.alpha)
        if self.is_wide:
            spread = np.hypot(spread, self._usual_range * math.sqrt(rows.matrix.row_entries / rows.n_rows))
            metric = self._metric(spread)
        widest = spread.max(where=self._varies, initial=0)
        assured = (np.sqrt(alpha) / self._extent.root_weight / widest) ** 2 if widest else 1.0
        needs_probe = assured < (FLAT if self.is_wide else ASSURED)
        probe = np.random.default_rng(0).uniform(-1, 1, (int(needs_probe), p)) * self._varies
        coordinates = self._coordinates(spread)
        sets = find_sets(rows, self._extent) if problem.fit_intercept else np.zeros(p, np.intp)
        known = FlatDirections(sets, coordinates.spread)
        objective, point = self._pose(coordinates, tied, TIE, probe, alpha)
        slope = objective.measure(known.shortest(point := known.removed(point)))[1]
        slope[rows.n_targets + np.arange(len(tied)), tied - p] -= 2 * TIE
        if not (count := self._settle(objective, known, point, slope, metric, None if needs_probe else assured)):
            return None
        point, responses = np.split(known.shortest(point), np.cumsum([rows.n_targets, len(tied)]))[:2]
        if not release(point, responses, tied - p, (self._root_penalty / spread[tied]) ** 2 / TIE):
            return None
        return Solution(coordinates.to_theta(point), "sparse_cg", n_iter=count)

    def standardised_and_tied(self) -> Solution | None:
        """Try again with the large columns tied: a penalty that settles the other directions is faint on theirs."""
        (tied,) = (self._is_large & (self._root_penalty < self._standard.spread * math.sqrt(TIE / 2))).nonzero()
        return self.standardised(tied) if self._root_penalty and 0 < len(tied) <= self._most_tied else None

    def _pose(
        self, coordinates: Coordinates, tied: Array, tie: float, probe: Floats, probe_alpha: float
    ) -> tuple[OnRows, Floats]:
        """Return J and the start for the targets, for the response to a pull on each tied column, and for any probe."""
        targets, p, alpha = self._rows.n_targets, len(self._ranges), self._problem.alpha
        others = np.vstack([tied[:, None] == np.arange(p), probe])
        point = np.vstack([self._start(), np.zeros((len(others), self._problem.fit_intercept + p))])
        point[targets:, -p:] = others
        alphas = np.concatenate([np.zeros(targets) + alpha, [np.max(alpha)] * len(tied), [probe_alpha] * len(probe)])
        objective = OnRows(self._rows, self._problem._replace(alpha=alphas), coordinates, self._extent)
        objective.stiffness[:, tied - p] = 2 * tie * (alphas[:, None] > 0)
        return objective, point

    def _settle(
        self,
        objective: OnRows,
        known: FlatDirections,
        point: Floats,
        slope: Floats,
        metric: Floats | None,
        assured: float | None,
    ) -> int:
        """Move the points to their optimum and any probe, which is last, to zero. Return the steps, or 0 on failure.

        J is taken at the shortest slopes, so that the known directions cost no steps, even under a penalty. There is a
        probe unless the least curvature is `assured`.
        """
        shares, has_probe = np.append(self._share, np.ones(len(point) - len(self._share))), assured is None
        steps = kernel.Conjugate(point, slope, min(self._tolerance, ACCURACY * FLAT) / 2 * shares, metric, 0)
        squares, is_penalised = steps.gradient_squares[: len(point) - has_probe], np.any(self._problem.alpha)
        first, flattest = shares[: len(squares)] ** 2 * squares, assured or 1.0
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
        """Return the optimum with the shortest slopes, for one alpha.

        Outlying columns would stall these steps, so they are standardised. That is harmless if a probe on them vanishes
        without a penalty. Where it does not, they take part in a flat direction, and the small ones go back to the
        user's units. The large ones are tied: they bear a usual column's penalty, and are released afterwards.
        """
        standard, unit, p = self._standard.spread, self._unit, len(self._ranges)
        is_large, small = self._is_large, SMALL_WHEN_WIDE if self.is_wide else SMALL
        is_outlying = is_large | (self._varies & (self._ranges < small * self._usual_range))
        probe = np.random.default_rng(0).uniform(0.5, 1, (int(is_outlying.any()), p)) * is_outlying
        first = self._run(np.where(is_outlying, standard, unit), probe, NONE_TIED, self._most_steps)
        if not first.is_done or first.has_vanished:
            return first.solution(None if first.is_done else STOPPED.format(first.steps))
        left = abs(first.probe[0, -p:]) * is_outlying
        is_loose = left > min(LOOSE, 1e-3 * left.max())
        (tied,) = (is_loose & is_large).nonzero()
        if len(tied) <= self._most_tied:
            spread = np.where(is_large | (is_outlying & ~is_loose), standard, unit)
            run = self._run(spread, probe * ~is_loose, tied, min(self._most_steps, PATIENCE * first.steps))
            if (
                run.is_done
                and run.has_vanished
                and release(run.point, run.responses, tied - p, (unit / standard[tied]) ** 2)
            ):
                return run.solution()
        return first.solution(NOT_SHORTEST)

    @property
    def _unit(self) -> float:
        """The spread of all the columns that keep the user's units."""
        return max(self._usual_range, self._root_penalty)

    @property
    def _is_large(self) -> Array:
        return self._varies & (self._standard.spread > (LARGE_WHEN_WIDE if self.is_wide else LARGE) * self._unit)

    def _run(self, spread: Floats, probe: Floats, tied: Array, most_steps: int) -> _Run:
        """Step from zero on columns of this spread. The tied ones bear a usual penalty, and the probe bears none."""
        targets, coordinates = self._rows.n_targets, self._coordinates(spread)
        tie, penalised = (self._root_penalty / self._unit) ** 2, targets + len(tied)
        objective, point = self._pose(coordinates, tied, tie, probe[probe.any(axis=1)], 0)
        slope = objective.measure(point)[1]
        slope[np.arange(targets, penalised), tied - len(spread)] -= 2 * tie
        tolerance = np.append(self._tolerance * self._share, np.full(len(point) - targets, PROBE_TOLERANCE))
        steps = conjugate_steps(objective, point, slope, tolerance, metric=self._metric(spread))
        count, done = 0, not slope.any()
        for step in itertools.islice(steps, most_steps):
            count, (point, _, done) = count + 1, step
        way = point[:targets] - self._start()
        steepest = np.max(self._standard.spread / spread, where=self._varies, initial=0) ** 2
        done &= bool((steepest * (way * way).sum(axis=1) <= STIFFEST * abs(way * slope[:targets]).sum(axis=1)).all())
        return _Run(coordinates, point[:targets], point[targets:penalised], point[penalised:], count, done)

"""Gradient descent: set up the objective, walk down it, and judge where the walk ended."""

from collections.abc import Callable

import numpy as np

from fastgd._native.wide import Floats
from fastgd._solvers.objective import (
    Coordinates,
    Objective,
    OnMoments,
    OnRows,
    allow_overflow,
    extent_of,
    scaled_coordinates,
    y_exponent,
)
from fastgd._solvers.options import Options, read_theta
from fastgd._solvers.problem import Problem, Solution, Trace
from fastgd._solvers.shortfall import End, Gap, gap_between, judge, scout_scaled, spread_of_y
from fastgd._solvers.stepping import Walk
from fastgd._solvers.units import Units, residual_squares
from fastgd._sources.extent import Extent, measure_extent
from fastgd._sources.faults import no_weight
from fastgd._sources.moments import Moments, flattened
from fastgd._sources.rows import Rows

CLOSE = 1e-8  # of y's spread, in each column's effect: near enough for a descent that ran out of steps


@allow_overflow
def descend_on_moments(
    moments: Moments, ranges: Floats | None, problem: Problem, options: Options, optimum: Callable[[], Solution]
) -> Solution:
    if not moments.n_rows:
        raise no_weight()
    linear = moments if moments.terms.is_linear else flattened(moments)
    extent = extent_of(linear, ranges)
    coordinates = scaled_coordinates(extent, moments.terms.count, options.scaling, _for_scaling(problem, options))
    # The sums of a huge y overflow in its own units. A power of two changes no step, so even unscaled ones may take it.
    coordinates.y_exponent = max(coordinates.y_exponent, y_exponent(extent, moments.terms.count))
    descent = _Descent(OnMoments(linear, problem, coordinates), coordinates, extent, problem, options)

    def find_gap(_: float, exponent: int) -> Gap:
        walk, best = descent.walk, optimum()
        if not exponent:
            return Gap(walk.loss - descent.loss_at(best), True)
        lowest = coordinates.from_theta(best.theta)
        return gap_between(walk.objective, walk.point, lowest, exponent - coordinates.y_exponent)

    solution = descent.run(optimum, find_gap)
    if solution.moments is None:
        solution.moments = moments
        solution.centred = None if moments.terms.is_linear else Units(moments).centre(solution.theta)
    return solution


@allow_overflow
def descend_on_rows(rows: Rows, problem: Problem, options: Options, optimum: Callable[[], Solution]) -> Solution:
    extent = measure_extent(rows)
    coordinates = scaled_coordinates(extent, rows.X.n_columns, options.scaling, _for_scaling(problem, options))
    descent = _Descent(OnRows(rows, problem, coordinates, extent), coordinates, extent, problem, options)

    def find_gap(allowed: float, exponent: int) -> Gap:
        if not exponent and descent.walk.sure_gain > allowed:
            return Gap(descent.walk.sure_gain, False)
        return scout_scaled(rows, problem, extent, coordinates.to_theta(descent.walk.point), allowed, exponent)

    return descent.run(optimum, find_gap)


def _for_scaling(problem: Problem, options: Options) -> Problem:
    """With an eta, the scaling is the textbook's, which takes no notice of a penalty."""
    return problem if options.eta is None else problem._replace(alpha=0.0)


def _start(options: Options, problem: Problem, targets: int, slopes: int) -> Floats:
    theta = np.zeros((targets, 1 + slopes))
    if (given := options.initial_theta) is None:
        return theta
    if not problem.fit_intercept and np.shape(given)[-1:] != (1 + slopes,):
        theta[:, 1:] = read_theta(given, "initial_theta", slopes, "one entry for each column", targets)
        return theta
    theta[:] = read_theta(given, "initial_theta", 1 + slopes, "the intercept, then one slope for each term", targets)
    if not problem.fit_intercept and theta[:, 0].any():
        raise ValueError("initial_theta starts with the intercept, which must be 0 when fit_intercept=False.")
    return theta


class _Descent:
    """A walk in scaled coordinates, whose start and end are in the user's units."""

    def __init__(
        self, objective: Objective, coordinates: Coordinates, extent: Extent, problem: Problem, options: Options
    ) -> None:
        self._coordinates, self._extent, self._problem, self._options = coordinates, extent, problem, options
        self._slopes, self._unit = len(coordinates.spread), 2 * coordinates.y_exponent
        self._start = _start(options, problem, len(extent.mean) - self._slopes, self._slopes)
        self.walk = Walk(objective, options, coordinates.from_theta(self._start), self._unit)

    def run(self, optimum: Callable[[], Solution], find_gap: Callable[[float, int], Gap]) -> Solution:
        walk, options = self.walk, self._options
        with walk.progress():
            stopped = walk.run()
            solution = Solution(self._coordinates.to_theta(walk.point), options.method)
            if options.eta is None:
                solution, stopped = self._finish(solution, stopped, optimum())
            if options.epsilon == 0 and walk.steps_left:  # at the optimum, the steps that were asked for are null
                walk.record(np.full(walk.steps_left, walk.loss))
        warning = judge(End(options, walk.steps, stopped, walk.loss), spread_of_y(self._extent, self._slopes), find_gap)
        solution.n_iter, solution.shortfall = walk.steps, warning or solution.shortfall
        path = self._path(solution.theta) if options.keep_path else None
        solution.trace = Trace(walk.history(), path, stopped and not solution.shortfall, options.method, options.eta)
        return solution

    def _finish(self, solution: Solution, stopped: bool, optimum: Solution) -> tuple[Solution, bool]:
        """End a descent that picked its own steps at the optimum, where float64 steps alone could not find it.

        A flat gradient proves little along nearly dependent columns, and scaled steps do not lead to the shortest
        slopes. One more step, preconditioned by the direct solve, is Newton's: it lands on that solve's answer.
        """
        solution.rank, solution.geometry, solution.notices = optimum.rank, optimum.geometry, optimum.notices
        if self._options.epsilon:
            return solution, stopped
        error = solution.theta - optimum.theta
        if not self.walk.steps_left:
            return solution, self._is_slight(error)
        if error.any():
            self.walk.record(np.array([self.loss_at(optimum)]))
        optimum.solver = solution.solver
        return optimum, True

    def _is_slight(self, error: Floats) -> bool:
        mean, std, slopes = self._extent.mean, self._extent.std, self._slopes
        spread = np.where(std > 0, std, abs(mean) + 1)
        effects = np.column_stack([error[:, 0] + error[:, 1:] @ mean[:slopes], error[:, 1:] * spread[:slopes]])
        return bool((abs(effects) < CLOSE * spread[slopes:, None]).all())

    def loss_at(self, optimum: Solution) -> float:
        """Return J at the optimum, from its centred coefficients if it has them: a polynomial's raw ones cancel."""
        moments, alpha = optimum.moments, np.reshape(self._problem.alpha, (-1, 1))
        if moments is None or optimum.centred is None:
            return np.ldexp(self.walk.objective.measure(self._coordinates.from_theta(optimum.theta))[0], self._unit)
        squares = residual_squares(optimum.centred, moments).high / moments.sums.high[0, 0]
        penalty = np.sum((np.sqrt(alpha) / self._extent.root_weight * optimum.theta[:, 1:]) ** 2)
        return np.ldexp(squares, 2 * moments.basis.exponent[moments.n_features :]).sum() + penalty

    def _path(self, last: Floats) -> Floats:
        """Return theta at the start and after each step. The steps that have no point ended at the last theta."""
        points = np.concatenate([np.empty((0, *self.walk.point.shape)), *self.walk.points])
        at_rest = np.broadcast_to(last, (self.walk.steps - len(points), *last.shape))
        return np.concatenate([self._start[None], self._coordinates.to_theta(points), at_rest])

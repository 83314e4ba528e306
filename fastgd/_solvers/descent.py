"""Gradient descent: set up the objective, walk down it, and judge where the walk ended."""

import itertools
from collections.abc import Callable

import numpy as np

from fastgd._native.wide import Floats
from fastgd._solvers.conjugate import conjugate_steps
from fastgd._solvers.direct import solve
from fastgd._solvers.objective import Objective, OnMoments, OnRows, extent_of, scaled_coordinates
from fastgd._solvers.options import Options, read_theta
from fastgd._solvers.problem import Problem, Solution, Trace
from fastgd._solvers.stepping import Walk
from fastgd._solvers.units import Units, residual_squares
from fastgd._sources.extent import Extent, measure_extent
from fastgd._sources.faults import no_weight
from fastgd._sources.moments import Moments, flattened
from fastgd._sources.rows import Rows

SHORTFALL = 1e-3  # of y's variance: how far above its minimum J may end without a warning
CLOSE = 1e-8  # of y's spread, in each column's effect: near enough for a descent that ran out of steps
SCOUTING_STEPS = 10  # conjugate steps that estimate the shortfall where no optimum is at hand


# J is past float64's range for a y near 1e155, and a step that overflows is caught as divergence.
_allow_overflow = np.errstate(over="ignore", invalid="ignore")


@_allow_overflow
def descend_on_moments(
    moments: Moments,
    ranges: Floats | None,
    problem: Problem,
    options: Options,
    shortcut: Callable[[], Solution | None],
) -> Solution:
    """`shortcut` may give the optimum sooner than the moments do."""
    if not moments.n_rows:
        raise no_weight()
    linear = moments if moments.terms.is_linear else flattened(moments)
    extent = extent_of(linear, ranges)
    coordinates = scaled_coordinates(extent, moments.terms.count, options.scaling, _for_scaling(problem, options))
    objective = OnMoments(linear, problem, coordinates)
    solution = _descend(objective, extent, problem, options, lambda: shortcut() or solve(moments, problem), None)
    if solution.moments is None:
        solution.moments = moments
        solution.centred = None if moments.terms.is_linear else Units(moments).centre(solution.theta)
    return solution


@_allow_overflow
def descend_on_rows(rows: Rows, problem: Problem, options: Options, optimum: Callable[[], Solution]) -> Solution:
    extent = measure_extent(rows)
    coordinates = scaled_coordinates(extent, rows.X.n_columns, options.scaling, _for_scaling(problem, options))
    scout = OnRows(rows, problem, scaled_coordinates(extent, rows.X.n_columns, "std", problem), extent)
    objective = OnRows(rows, problem, coordinates, extent)
    return _descend(objective, extent, problem, options, optimum, scout)


def _for_scaling(problem: Problem, options: Options) -> Problem:
    """With an eta, the scaling is the textbook's, which takes no notice of a penalty."""
    return problem if options.eta is None else problem._replace(alpha=0.0)


def _descend(
    objective: Objective,
    extent: Extent,
    problem: Problem,
    options: Options,
    optimum: Callable[[], Solution],
    scout: Objective | None,
) -> Solution:
    slopes = len(objective.coordinates.spread)
    walk = Walk(objective, options, _start(options, problem, len(extent.mean) - slopes, slopes))
    with walk.progress():
        stopped = walk.run()
        solution = Solution(objective.coordinates.to_theta(walk.point), options.method)
        if options.eta is None:
            solution, stopped = _finish(walk, solution, stopped, optimum(), extent, problem)
        if options.epsilon == 0 and walk.steps_left:  # at the optimum, the steps that were asked for are null
            thetas = np.broadcast_to(solution.theta, (walk.steps_left, *solution.theta.shape))
            walk.record(np.full(walk.steps_left, walk.losses[-1][-1]), thetas)
    losses = np.concatenate(walk.losses)
    if options.epsilon != 0 and not (stopped and options.epsilon is None):
        variance = (np.hypot(extent.std, 1e-10 * extent.mean)[slopes:] ** 2).sum()
        gap: float
        if not np.isfinite(losses[-1]) or (variance == 0 and extent.std[slopes:].any()):
            gap = 0 if stopped else np.inf  # J is out of float64's range, so only the stopping rule can tell
        elif losses[-1] <= SHORTFALL * variance:
            gap = 0
        else:
            gap = _scout(scout, solution) if scout else losses[-1] - _loss(optimum(), objective, extent, problem)
        if gap > SHORTFALL * variance or gap == np.inf:
            solution.shortfall = _advice(options, walk.steps, stopped, gap)
    path = np.concatenate(walk.path) if options.keep_path else None
    solution.n_iter = walk.steps
    solution.trace = Trace(losses, path, stopped and solution.shortfall is None, options.method, options.eta)
    return solution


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


def _finish(
    walk: Walk, solution: Solution, stopped: bool, optimum: Solution, extent: Extent, problem: Problem
) -> tuple[Solution, bool]:
    """End a descent that picked its own steps at the optimum, where float64 steps alone could not find it.

    A flat gradient proves little along nearly dependent columns, and scaled steps do not lead to the shortest slopes.
    One more step, preconditioned by the direct solve, is Newton's: it lands on that solve's answer.
    """
    solution.rank, solution.geometry, solution.notices = optimum.rank, optimum.geometry, optimum.notices
    if walk.options.epsilon:
        return solution, stopped
    error = solution.theta - optimum.theta
    if not walk.steps_left:
        slopes, spread = error.shape[1] - 1, np.where(extent.std > 0, extent.std, abs(extent.mean) + 1)
        effects = np.column_stack([error[:, 0] + error[:, 1:] @ extent.mean[:slopes], error[:, 1:] * spread[:slopes]])
        return solution, bool((abs(effects) < CLOSE * spread[slopes:, None]).all())
    if error.any():
        walk.record(np.array([_loss(optimum, walk.objective, extent, problem)]), optimum.theta[None])
    optimum.solver = solution.solver
    return optimum, True


def _loss(optimum: Solution, objective: Objective, extent: Extent, problem: Problem) -> float:
    """Return J at the optimum, from its centred coefficients if it has them: a polynomial's raw ones cancel."""
    moments, coordinates = optimum.moments, objective.coordinates
    if moments is None or optimum.centred is None:
        return np.ldexp(objective.measure(coordinates.from_theta(optimum.theta))[0], 2 * coordinates.y_exponent)
    squares = residual_squares(optimum.centred, moments).high / moments.sums.high[0, 0]
    penalty = np.sum((np.sqrt(np.reshape(problem.alpha, (-1, 1)) / extent.weight) * optimum.theta[:, 1:]) ** 2)
    return np.ldexp(squares, 2 * moments.basis.exponent[moments.n_features :]).sum() + penalty


def _scout(objective: Objective, solution: Solution) -> float:
    point = objective.coordinates.from_theta(solution.theta)
    steps = conjugate_steps(objective, point, objective.measure(point)[1], 0)
    gain = -sum(change for _, change, _ in itertools.islice(steps, SCOUTING_STEPS))
    return np.ldexp(gain, 2 * objective.coordinates.y_exponent)


def _advice(options: Options, steps: int, stopped: bool, gap: float) -> str:
    remedy = "Lower epsilon" if stopped else "Raise n_iters"
    if options.eta is not None:
        remedy += ", raise eta, scale the columns, or call fit_gd without eta"
    elif options.method != "conjugate":
        remedy += ", or use method='conjugate'"
    distance = f"{gap:.3g}" if gap < np.inf else "well"
    return f"The descent stopped after {steps} steps with J still {distance} above its minimum. {remedy}."

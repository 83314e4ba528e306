"""Sparse matrices with too many columns for moments: conjugate gradient on the stored entries.

Steps from zero end at the slopes that are shortest in the units they are taken in. Standardised columns take far fewer
steps, so they are tried first, and serve if the optimum proves to be unique but for one-hot sets. If it does not, the
columns keep the user's units, except for those far from the rest.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.lost import lost_notices
from fastgd._solvers.one_hot import FlatDirections, find_sets
from fastgd._solvers.problem import Problem, Solution
from fastgd._solvers.search import NONE_TIED, Limits, Search
from fastgd._solvers.sparse_dual import approach
from fastgd._solvers.tied import release
from fastgd._solvers.unscaled import in_users_units
from fastgd._sources.sparse import SparseRows
from fastgd._sources.table import Array

PROBE_LEFT = 1e-6  # the length to which the probe must shrink, and so about the chance that it misses a flat direction
FLAT = 1e-6  # of a standardised column's curvature; along a direction with less, rounding alone would move the slopes
ACCURACY = 1e-8  # of the standardised slopes, along the direction that curves least
ASSURED = 1e-4  # of that curvature: if the penalty alone gives so much, a probe would cost more than it could save
TIE = 1e-3  # of a standardised column's curvature, that is added to a tied one's: well above what is flat


class _Goal(NamedTuple):
    first: Floats  # for each point, the squared gradient that the tolerance refers to
    tolerance: float
    assured: float | None  # the least curvature, unless a probe must find it

    def shrinkage(self, flattest: float) -> float:
        return min(self.tolerance, ACCURACY * flattest)


def solve_iteratively(rows: SparseRows, problem: Problem, limits: Limits) -> Solution:
    used, packed = rows.packed()
    search = Search(packed, problem, limits)
    may_be_unique = np.min(problem.alpha) > 0 or not search.is_wide
    if not (solution := standardised(search) if may_be_unique else None):
        if np.ptp(problem.alpha):
            solution = _solve_each(packed, problem, limits)
        else:
            solution = _standardised_and_tied(search) or in_users_units(search)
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


def standardised(search: Search, tied: Array = NONE_TIED) -> Solution | None:
    """Return the optimum, or None if it may not be unique.

    A probe tells: one more target, all zeros, whose slopes start at random. They vanish unless some direction is
    flat, and on their way they show how little J curves. One-hot sets are the usual flat directions, but they are
    known beforehand, and so are left out. A large enough penalty leaves nothing to probe for. In wide data a probe
    doubles a step's cost, so there any penalty that is not flat is enough.

    In wide data, only the penalty curves J along most directions. It curves them alike, and so costs few steps, if
    the columns that are smaller than a row all keep one unit.
    """
    rows, problem, p = search.rows, search.problem, len(search.ranges)
    spread, metric, alpha = search.standard.spread, None, np.min(problem.alpha)
    if search.is_wide:
        spread = kernel.length_of(spread, search.usual_range * math.sqrt(rows.matrix.row_entries / rows.n_rows))
        metric = search.metric(spread)
    widest = spread.max(where=search.varies, initial=0)
    assured = (np.sqrt(alpha) / search.extent.root_weight / widest) ** 2 if widest else 1.0
    needs_probe = assured < (FLAT if search.is_wide else ASSURED)
    probe = np.random.default_rng(0).uniform(-1, 1, (int(needs_probe), p)) * search.varies
    coordinates = search.coordinates(spread)
    sets = find_sets(rows, search.extent) if problem.fit_intercept else np.zeros(p, np.intp)
    known = FlatDirections(sets, coordinates.spread)
    objective, point = search.pose(coordinates, tied, TIE, probe, alpha)
    point, tolerance, taken = known.removed(point), search.tolerance_with(tied), 0
    shares = np.append(search.share, np.ones(len(point) - rows.n_targets))

    def set_out() -> kernel.Conjugate:
        slope = objective.measure(known.shortest(point))[1]
        slope[rows.n_targets + np.arange(len(tied)), tied - p] -= 2 * TIE
        return kernel.Conjugate(point, slope, min(tolerance, ACCURACY * FLAT) / 2 * shares, metric, 0)

    def curve(direction: Floats) -> Floats:
        """J is taken at the shortest slopes, so that the known directions cost no steps, even under a penalty."""
        return objective.curve(known.shortest(direction) if search.root_penalty else direction)

    steps = set_out()
    goal = _Goal(shares**2 * steps.gradient_squares, tolerance, None if needs_probe else assured)
    if not (needs_probe or len(tied)) and (near := approach(search, goal.shrinkage(assured) * shares)):
        point[:, -p:], taken = near.slopes * spread * search.varies, near.steps
        steps = set_out()
    if (count := _settle(steps, curve, point, goal, range(taken, search.most_steps + 1))) is None:
        return None
    point, responses = np.split(known.shortest(point), np.cumsum([rows.n_targets, len(tied)]))[:2]
    if not release(point, responses, tied - p, (search.root_penalty / spread[tied]) ** 2 / TIE):
        return None
    return Solution(coordinates.to_theta(point), "sparse_cg", n_iter=count)


def _standardised_and_tied(search: Search) -> Solution | None:
    """Try again with the large columns tied: a penalty that settles the other directions is faint on theirs."""
    (tied,) = (search.is_large & (search.root_penalty < search.standard.spread * math.sqrt(TIE / 2))).nonzero()
    return standardised(search, tied) if search.root_penalty and 0 < len(tied) <= search.most_tied else None


def _settle(
    steps: kernel.Conjugate, curve: Callable[[Floats], Floats], point: Floats, goal: _Goal, counts: range
) -> int | None:
    """Move the points to their optimum and any probe, which is last, to zero. Return the count, or None on failure."""
    has_probe, flattest = goal.assured is None, goal.assured or 1.0
    squares, first = (values[: len(point) - has_probe] for values in (steps.gradient_squares, goal.first))
    for count in counts:
        if has_probe and (left := kernel.inner_product(point[-1], point[-1])) > PROBE_LEFT**2:
            flattest = min(flattest, kernel.inner_product(point[-1], steps.gradient[-1]) / (2 * left))
        elif (squares <= goal.shrinkage(flattest) ** 2 * first).all():
            return count
        if count == counts[-1] or flattest < FLAT or steps.step(curve(steps.direction)) is None:
            break
    return None

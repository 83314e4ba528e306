"""Judge whether a descent ended well above J's minimum, and say what to change."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastgd._native.wide import Floats
from fastgd._solvers.conjugate import conjugate_steps
from fastgd._solvers.objective import Objective, OnRows, allow_overflow, scaled_coordinates
from fastgd._solvers.problem import Problem
from fastgd._solvers.stepping import Walk
from fastgd._sources.extent import Extent
from fastgd._sources.rows import Rows

SHORTFALL = 1e-3  # of y's variance: how far above its minimum J may end without a warning
LEAST_SPREAD = 1e-10  # of y's mean; a constant y counts as varying so much, or rounding would be a shortfall
SCOUTING_STEPS = 10  # conjugate steps that estimate the shortfall where no optimum is at hand


class Gap(NamedTuple):
    """How far J lies above its minimum."""

    size: float
    is_exact: bool  # else it is at least so far


def judge(walk: Walk, stopped: bool, y_spread: float, find_gap: Callable[[float], Gap]) -> str | None:
    """Return the warning, if one is due. `find_gap` is told the largest gap that would pass."""
    epsilon, allowed = walk.options.epsilon, SHORTFALL * y_spread * y_spread
    if epsilon == 0 or (stopped and epsilon is None):
        return None
    if not math.isfinite(walk.loss) or allowed == 0 < y_spread:  # out of float64's range: only the stopping rule tells
        return None if stopped else _advice(walk, stopped, "well")
    if walk.loss <= allowed:
        return None
    gap, is_exact = find_gap(allowed)
    return _advice(walk, stopped, f"{'' if is_exact else 'at least '}{gap:.3g}") if gap > allowed else None


def spread_of_y(extent: Extent, slopes: int) -> float:
    return math.hypot(*extent.std[slopes:], *LEAST_SPREAD * extent.mean[slopes:])


@allow_overflow
def scout_scaled(rows: Rows, problem: Problem, extent: Extent, theta: Floats, allowed: float) -> Gap:
    """Return the gap that a few conjugate steps show, on standardised columns, where they go furthest."""
    coordinates = scaled_coordinates(extent, rows.X.n_columns, "std", problem)
    objective, point = OnRows(rows, problem, coordinates, extent), coordinates.from_theta(theta)
    unit = 2 * coordinates.y_exponent
    gain = scout(objective, point, objective.measure(point)[1], SCOUTING_STEPS, np.ldexp(allowed, -unit))
    return Gap(np.ldexp(gain, unit), False)


def scout(objective: Objective, point: Floats, slope: Floats, count: int, enough: float) -> float:
    """Return how far J falls in `count` conjugate steps, or in fewer once that is more than enough."""
    gain = 0.0
    for _, change, _ in itertools.islice(conjugate_steps(objective, point, slope, 0), count):
        if (gain := gain - change) > enough:
            break
    return gain


def _advice(walk: Walk, stopped: bool, distance: str) -> str:
    remedy = "Lower epsilon" if stopped else "Raise n_iters"
    if walk.options.eta is not None:
        remedy += ", raise eta, scale the columns, or call fit_gd without eta"
    elif walk.options.method != "conjugate":
        remedy += ", or use method='conjugate'"
    return f"The descent stopped after {walk.steps} steps with J still {distance} above its minimum. {remedy}."

"""Judge whether a descent ended well above J's minimum, and say what to change."""

import itertools
import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastgd._native.wide import Floats
from fastgd._solvers.conjugate import conjugate_steps
from fastgd._solvers.objective import Objective, OnRows, allow_overflow, scaled_coordinates
from fastgd._solvers.options import Options
from fastgd._solvers.problem import Problem
from fastgd._sources.extent import Extent
from fastgd._sources.rows import Rows

SHORTFALL = 1e-3  # of y's variance: how far above its minimum J may end without a warning
LEAST_SPREAD = 1e-10  # of y's mean; a constant y counts as varying so much, or rounding would be a shortfall
EXTREME = 1e60  # a spread of y beyond this, or under its inverse, is scaled before J is judged
ASTRAY = 1e30  # residuals of so many spreads are far larger than those at theta = 0, and might overflow the judging
SCOUTING_STEPS = 10  # conjugate steps that estimate the shortfall where no optimum is at hand


class End(NamedTuple):
    """How a descent ended."""

    options: Options
    steps: int
    stopped: bool  # by a rule, not by n_iters
    loss: float


class Gap(NamedTuple):
    """How far J lies above its minimum."""

    size: float
    is_exact: bool  # else it is at least so far


def judge(end: End, y_spread: float, find_gap: Callable[[float, int], Gap]) -> str | None:
    """Return the warning, if one is due.

    `find_gap` is told the largest gap that would pass, and an exponent. Both gaps are for y / 2 ** exponent, which is
    y itself unless its squares near the ends of float64's range.
    """
    epsilon = end.options.epsilon
    if epsilon == 0 or (end.stopped and epsilon is None):
        return None
    exponent = 0 if 1 / EXTREME < y_spread < EXTREME else math.frexp(y_spread)[1]
    allowed = SHORTFALL * math.ldexp(y_spread, -exponent) ** 2
    if not exponent and end.loss <= allowed:
        return None
    if y_spread and math.sqrt(min(end.loss, sys.float_info.max)) > ASTRAY * y_spread:
        return _advice(end, "well")
    gap, is_exact = find_gap(allowed, exponent)
    if gap <= allowed:
        return None
    is_known = not exponent and gap < math.inf
    return _advice(end, f"{'' if is_exact else 'at least '}{gap:.3g}" if is_known else "well")


@allow_overflow
def gap_between(objective: Objective, point: Floats, optimum: Floats, exponent: int) -> Gap:
    """Return the gap for points over 2 ** exponent. It comes from J's curvature alone, so J need not be in range."""
    way = np.ldexp(point - optimum, -exponent)
    return Gap(np.sum(way * objective.curve(way)) / 2, True)


def spread_of_y(extent: Extent, slopes: int) -> float:
    return math.hypot(*extent.std[slopes:], *LEAST_SPREAD * extent.mean[slopes:])


@allow_overflow
def scout_scaled(rows: Rows, problem: Problem, extent: Extent, theta: Floats, allowed: float, exponent: int) -> Gap:
    """Return the gap that a few conjugate steps show, on standardised columns, where they go furthest."""
    coordinates = scaled_coordinates(extent, rows.X.n_columns, "std", problem)
    objective, point = OnRows(rows, problem, coordinates, extent), coordinates.from_theta(theta)
    unit = 2 * (coordinates.y_exponent - exponent)
    gain, _ = scout(objective, objective.measure(point)[1], SCOUTING_STEPS, np.ldexp(allowed, -unit))
    return Gap(np.ldexp(gain, unit), False)


def scout(objective: Objective, slope: Floats, count: int, enough: float) -> tuple[float, Floats]:
    """Return how far J falls in `count` conjugate steps, or in fewer once that is more than enough, and their sum."""
    gain, move = 0.0, np.zeros(slope.shape)
    for reached, change, _ in itertools.islice(conjugate_steps(objective, move, slope, 0), count):
        gain, move = gain - change, reached
        if gain > enough:
            break
    return gain, move


def _advice(end: End, distance: str) -> str:
    remedy = "Lower epsilon" if end.stopped else "Raise n_iters"
    if end.options.eta is not None:
        remedy += ", raise eta, scale the columns, or call fit_gd without eta"
    elif end.options.method != "conjugate":
        remedy += ", or use method='conjugate'"
    return f"The descent stopped after {end.steps} steps with J still {distance} above its minimum. {remedy}."

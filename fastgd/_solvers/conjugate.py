"""Conjugate gradient steps, for all targets at once."""

from collections.abc import Iterator

import numpy as np

from fastgd._native.wide import Floats
from fastgd._solvers.objective import Objective

LEAST_CURVATURE = 1e-15  # of the greatest met; a direction that curves less is rounding


def _dot(a: Floats, b: Floats) -> Floats:
    return (a * b).sum(axis=-1, keepdims=True)


def conjugate_steps(
    objective: Objective,
    point: Floats,
    slope: Floats,
    tolerance: Floats | float,
    *,
    memory: int = 0,
    metric: Floats | float = 1,
) -> Iterator[tuple[Floats, float, bool]]:
    """Yield (point, change in J, whether done) until the gradient, times `metric`, has shrunk by `tolerance`.

    It also ends, without being done, when float64 can see no more curvature. Each gradient is made orthogonal to the
    first `memory` of them, as it would be without rounding.
    """
    direction, squares = -slope, _dot(slope, slope)
    goal = tolerance**2 * _dot(slope * metric, slope * metric)
    unfinished, steepest = squares > 0, np.zeros_like(squares)
    seen, count = np.empty((len(slope), memory, slope.shape[1])), 0
    while unfinished.any():
        bend = objective.curve(direction)
        curvature, length = _dot(direction, bend), _dot(direction, direction)
        steepest = np.maximum(steepest, curvature / np.where(length > 0, length, 1))
        active = unfinished & (curvature > LEAST_CURVATURE * steepest * length)
        if not active.any():
            return
        if count < memory:
            seen[:, count] = slope / np.sqrt(np.where(active, squares, np.inf))
            count += 1
        distance = squares / np.where(active, curvature, np.inf)
        point, slope = point + distance * direction, slope + distance * bend
        if count:
            overlap = np.einsum("tkj,tj->tk", seen[:, :count], slope)
            slope = slope - np.einsum("tkj,tk->tj", seen[:, :count], overlap)
        change, previous, squares = -(distance * squares).sum() / 2, squares, _dot(slope, slope)
        direction = squares / np.where(active, previous, np.inf) * direction - slope
        unfinished = _dot(slope * metric, slope * metric) > goal
        yield point, change, not unfinished.any()

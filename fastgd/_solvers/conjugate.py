"""Conjugate gradient steps, for all targets at once."""

from collections.abc import Iterator

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.objective import Objective


def conjugate_steps(
    objective: Objective, point: Floats, slope: Floats, tolerance: Floats | float, *, memory: int = 0
) -> Iterator[tuple[Floats, float, bool]]:
    """Yield (point, change in J, whether done) until the gradient has shrunk by `tolerance`.

    The point is one array, which each step overwrites. The steps also end, without being done, when float64 can see no
    more curvature. Each gradient is made orthogonal to the first `memory` of them, as it would be without rounding.
    """
    point = point.copy()
    steps = kernel.Conjugate(point, slope, np.full(len(point), np.ravel(tolerance), float), None, memory)
    while not steps.done and (change := steps.step(objective.curve(steps.direction))) is not None:
        yield point, change, steps.done

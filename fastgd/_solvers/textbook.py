"""`gradient_descent` without moments: no scaling, weights or penalty, so next to nothing to set up."""

import math
from collections.abc import Callable

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._solvers.objective import allow_overflow
from fastgd._solvers.options import Options
from fastgd._solvers.problem import AS_GIVEN, Solution
from fastgd._solvers.shortfall import LEAST_SPREAD, Gap, judge, scout, scout_scaled, spread_of_y
from fastgd._solvers.stepping import Walk
from fastgd._sources.extent import measure_extent
from fastgd._sources.rows import Rows

SMALL = 2**19  # values of X, and of its Hessian, that may be held whole; with more, the moments' set-up no longer shows
COLUMNS_PER_STEP = 16  # a small X's Hessian costs about one step on the rows for this many columns
LEAST_PIVOT = 1e-6  # of its column's squares; from a Hessian with a smaller one, the gap may be rounding
STIFF_STEPS = 3  # conjugate steps that get past a few steep directions, which hide the gap from the last move


class AsGiven:
    """J of X_b and y as they are. A step reads X once, unless the Hessian is held."""

    hessian: Floats | None = None

    def __init__(self, rows: Rows) -> None:
        assert rows.y is not None
        self._rows = rows
        self.is_small = is_small(rows)
        if self.is_small:
            self._X, self._y = rows.X.dense(slice(None)), rows.y.dense(slice(None))
            self._zeros = np.zeros(rows.n_rows)

    @allow_overflow
    def hold_hessian(self) -> Floats:
        if self.hessian is None:
            self.hessian = (self._X.T.dot(self._X) * (2 / self._rows.n_rows))[None]
        return self.hessian[0]

    def measure(self, point: Floats) -> tuple[float, Floats]:
        if self.is_small and (J := kernel.short_pass(point[0], self._X, self._y, 0.0, kernel.LOSS)) is not None:
            return J, kernel.short_pass(point[0], self._X, self._y, 0.0, kernel.GRADIENT)[None]
        return self._pass(self._rows, point)

    def curve(self, direction: Floats) -> Floats:
        short = kernel.short_pass(direction[0], self._X, self._zeros, 0.0, kernel.GRADIENT) if self.is_small else None
        return self._pass(self._rows.with_y(None), direction)[1] if short is None else short[None]

    @staticmethod
    @allow_overflow
    def _pass(rows: Rows, point: Floats) -> tuple[float, Floats]:
        squares, products = rows.gradient(point)
        return float(squares[0]) / rows.n_rows, products * (2 / rows.n_rows)

    def y_spread(self) -> float:
        if self.is_small and (short := kernel.short_spread(self._y)) is not None:
            return math.hypot(LEAST_SPREAD * short[0], short[1])
        return spread_of_y(measure_extent(self._rows.only_y()), 0)


def is_small(rows: Rows) -> bool:
    return type(rows) is Rows and rows.n_rows * rows.X.n_columns <= SMALL


def descend_as_given(rows: Rows, options: Options, optimum: Callable[[], Solution] | None) -> tuple[Floats, str | None]:
    """Return the last theta, and the warning if it falls short. Without an `optimum`, a shortfall is scouted for."""
    objective, p = AsGiven(rows), rows.X.n_columns
    suits_hessian = objective.is_small and p <= rows.n_rows
    if options.method == "coordinate" or (suits_hessian and options.n_iters > 1 + p / COLUMNS_PER_STEP):
        objective.hold_hessian()
    walk = Walk(objective, options, options.initial_theta.copy())
    stopped = walk.run()

    def find_gap(allowed: float) -> Gap:
        if walk.sure_gain > allowed:
            return Gap(walk.sure_gain, False)
        J, slope = walk.loss, walk.slope
        if suits_hessian and (gap := _newtons_gain(objective.hold_hessian(), slope[0], J)) is not None:
            return Gap(gap, True)
        if not stopped and (gain := scout(objective, walk.point, slope, STIFF_STEPS, allowed)) > allowed:
            return Gap(gain, False)
        if optimum is None:
            return scout_scaled(rows, AS_GIVEN, measure_extent(rows), np.insert(walk.point, 0, 0, axis=1), allowed)
        return Gap(J - objective.measure(optimum().theta[:, 1:].copy())[0], True)

    return walk.point[0], None if options.epsilon == 0 else judge(walk, stopped, objective.y_spread(), find_gap)


def _newtons_gain(hessian: Floats, slope: Floats, J: float) -> float | None:
    """Return slope @ inverse(hessian) @ slope / 2, or None if the columns are too near dependence for float64."""
    bordered = np.empty((len(slope) + 1, len(slope) + 1))  # its factor's last row is then half way to that product
    bordered[:-1, :-1], bordered[-1, :-1], bordered[-1, -1] = hessian, slope, 4 * J
    try:
        factor = np.linalg.cholesky(bordered)
    except np.linalg.LinAlgError:
        return None
    pivots, row = factor.diagonal()[:-1], factor[-1, :-1]
    return row.dot(row) / 2 if (pivots * pivots > LEAST_PIVOT * hessian.diagonal() + 1e-290).all() else None

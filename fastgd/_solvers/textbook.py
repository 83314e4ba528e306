"""`gradient_descent` without moments: no scaling, weights or penalty, so next to nothing to set up."""

import functools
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
from fastgd._sources.table import FLOAT64, Table

SMALL = 2**19  # values of an X that is converted whole; with more, the moments' set-up no longer shows
COLUMNS_PER_PASS = 32  # the products of the columns cost about one gradient pass for this many of them
LEAST_PIVOT = 1e-6  # of its column's squares; from a Hessian with a smaller one, the gap may be rounding
STIFF_STEPS = 3  # conjugate steps that get past a few steep directions, which hide the gap from the last move


class AsGiven:
    """J of X_b and y as they are. A step reads X once, unless the Hessian or its root is held."""

    hessian: Floats | None = None
    root: Floats | None = None

    def __init__(self, rows: Rows) -> None:
        assert rows.y is not None
        self._rows, self.is_small = rows, is_small(rows)
        if self.is_small:
            self._X, self._y, self._zeros = _whole(rows.X), _whole(rows.y), np.zeros(rows.n_rows)

    @functools.cached_property
    def _without_y(self) -> Rows:
        return self._rows.with_y(None)

    @allow_overflow
    def hold_hessian(self) -> Floats:
        if self.hessian is None:
            self.hessian = self._X.T.dot(self._X)[None]
            self.hessian *= 2 / self._rows.n_rows
        return self.hessian[0]

    @allow_overflow
    def hold_root(self) -> None:
        self.root = np.multiply(_whole(self._rows.X).T, math.sqrt(2 / self._rows.n_rows), order="C")

    def measure(self, point: Floats) -> tuple[float, Floats]:
        if self.is_small and (short := kernel.short_pass(point[0], self._X, self._y, 0.0, kernel.LOSS_AND_GRADIENT)):
            return short[0], short[1][None]
        return self._pass(self._rows, point)

    def curve(self, direction: Floats) -> Floats:
        short = kernel.short_pass(direction[0], self._X, self._zeros, 0.0, kernel.GRADIENT) if self.is_small else None
        return self._pass(self._without_y, direction)[1] if short is None else short[None]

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


def _whole(table: Table) -> Floats:
    """Return `table.dense` of all the rows, in less time if that is the user's own array."""
    part = table.parts[0]
    is_own = type(part) is np.ndarray and part.dtype is FLOAT64 and (part.ndim == 2 or table.is_vector)
    return part if is_own else table.dense(slice(None))


def descend_as_given(rows: Rows, options: Options, optimum: Callable[[], Solution] | None) -> tuple[Floats, str | None]:
    """Return the last theta, and the warning if it falls short. Without an `optimum`, a shortfall is scouted for."""
    objective, p = AsGiven(rows), rows.X.n_columns
    hessian_cost = 1 + p / COLUMNS_PER_PASS if objective.is_small and p <= rows.n_rows else math.inf  # in steps
    if options.method == "coordinate" and p > rows.n_rows:
        objective.hold_root()
    elif options.method == "coordinate" or options.n_iters > hessian_cost:
        objective.hold_hessian()
    walk = Walk(objective, options, options.initial_theta.copy())
    stopped = walk.run()

    def find_gap(allowed: float) -> Gap:
        """Try the cheapest proof first."""
        if walk.sure_gain > allowed:
            return Gap(walk.sure_gain, False)
        if not stopped and objective.hessian is None and hessian_cost > STIFF_STEPS:
            gain = scout(objective, walk.point, walk.slope, STIFF_STEPS, allowed)
            if gain > allowed:
                return Gap(gain, False)
        if hessian_cost < math.inf and (gap := _newtons_gain(objective.hold_hessian(), walk.slope[0], walk.loss)):
            return gap
        if optimum is None:
            with_intercept = np.insert(walk.point, 0, 0, axis=1)
            return scout_scaled(rows, AS_GIVEN, measure_extent(rows), with_intercept, allowed)
        return Gap(walk.loss - objective.measure(optimum().theta[:, 1:].copy())[0], True)

    return walk.point[0], None if options.epsilon == 0 else judge(walk, stopped, objective.y_spread(), find_gap)


def _newtons_gain(hessian: Floats, slope: Floats, J: float) -> Gap | None:
    """Return slope @ inverse(hessian) @ slope / 2, or None if the columns are too near dependence for float64."""
    bordered = np.empty((len(slope) + 1, len(slope) + 1))  # its factor's last row is then half way to that product
    bordered[:-1, :-1], bordered[-1, :-1], bordered[-1, -1] = hessian, slope, 4 * J
    try:
        factor = np.linalg.cholesky(bordered)
    except np.linalg.LinAlgError:
        return None
    pivots, row = factor.diagonal()[:-1], factor[-1, :-1]
    is_resolved = (pivots * pivots > LEAST_PIVOT * hessian.diagonal() + 1e-290).all()  # nor lost to underflow
    return Gap(row.dot(row) / 2, True) if is_resolved else None

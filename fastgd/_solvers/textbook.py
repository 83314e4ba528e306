"""`gradient_descent` without moments: no scaling, weights or penalty, so next to nothing to set up."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs
from fastgd._solvers.objective import allow_overflow
from fastgd._solvers.options import Options
from fastgd._solvers.problem import AS_GIVEN
from fastgd._solvers.shortfall import (
    LEAST_SPREAD,
    SCOUTING_STEPS,
    End,
    Gap,
    gap_between,
    judge,
    scout,
    scout_scaled,
    spread_of_y,
)
from fastgd._solvers.stepping import Walk
from fastgd._sources.extent import measure_extent
from fastgd._sources.products import float_products, plain_basis
from fastgd._sources.rows import BLOCK_VALUES, Rows
from fastgd._sources.table import FLOAT64, Table

HELD_WHOLE = 2**19  # values of an X or y that is converted whole, for the short paths
COLUMNS_PER_STEP = 16  # the Hessian costs about one step for this many columns: 10 if X is in the cache, else 25
BRIEF_PRODUCTS = 2**22  # about rows × columns²; up to here, the Hessian costs less than the Python that would avoid it
TRIAL_STEPS = 2  # on the rows, between looks at whether the Hessian would pay; the fewest that show a trend
LEAST_PIVOT = 1e-6  # of its column's squares; from a Hessian with a smaller one, the gap may be rounding
STIFF_STEPS = 3  # conjugate steps that get past a few steep directions, which hide the gap from the last move
SAMPLE_DEPTH = 1.25  # rows for each column, at least, in a sample that bounds the gap; fewer would bound it loosely
LOOSENESS = 20  # how far such a bound may exceed the last move's sure gain, for each stride of the sample


class AsGiven:
    """J of X_b and y as they are. A step reads X once, unless the Hessian or its root is held."""

    hessian: Floats | None = None
    root: Floats | None = None
    _start: tuple[float, Floats] | None = None

    def __init__(self, rows: Rows) -> None:
        assert rows.y is not None
        n, p = rows.n_rows, rows.X.n_columns
        self._rows, self._is_small = rows, type(rows) is Rows and n * p <= HELD_WHOLE
        self.is_brief = self._is_small and n * (p + 8) * (p + 8) <= BRIEF_PRODUCTS
        if self._is_small:
            self._X, self._y = _whole(rows.X), _whole(rows.y)

    def walk_briefly(self, options: Options) -> Any:
        """Return the end of a descent that a few steps finish, from one call to the kernel, and else None."""
        if not (self._is_small and options.callback is None):
            return None
        start = self.measure(options.initial_theta)
        walk = kernel.short_descent(self._X, self._y, options, *start) if math.isfinite(start[0]) else None
        self._start = None if walk else start
        return walk

    @functools.cached_property
    def _zeros(self) -> Floats:
        return np.zeros(self._rows.n_rows)

    @functools.cached_property
    def _without_y(self) -> Rows:
        return self._rows.with_y(None)

    @allow_overflow
    def hold_hessian(self) -> None:
        self._sums = self._products(1)
        self.hessian = self._sums.real[None, 1:-1, 1:-1] * (2 / self._rows.n_rows)

    @allow_overflow
    def hold_root(self) -> None:
        X, n = self._rows.X, self._rows.n_rows
        self.root, count = np.empty((X.n_columns, n)), BLOCK_VALUES // n + 1
        for first in range(0, X.n_columns, count):  # a few columns at a time, which lets Ctrl-C in
            columns = slice(first, first + count)
            np.multiply(X.select(columns).dense(slice(None)).T, math.sqrt(2 / n), out=self.root[columns])

    def measure(self, point: Floats) -> tuple[float, Floats]:
        if start := self._start:  # the first to ask is the walk that takes over from a brief one
            self._start = None
            return start
        if self._is_small and (short := kernel.short_pass(point[0], self._X, self._y, 0.0, kernel.LOSS_AND_GRADIENT)):
            return short[0], short[1][None]
        return self._pass(self._rows, point)

    def curve(self, direction: Floats) -> Floats:
        short = kernel.short_pass(direction[0], self._X, self._zeros, 0.0, kernel.GRADIENT) if self._is_small else None
        return self._pass(self._without_y, direction)[1] if short is None else short[None]

    @staticmethod
    @allow_overflow
    def _pass(rows: Rows, point: Floats) -> tuple[float, Floats]:
        squares, products = rows.gradient(point)
        return float(squares[0]) / rows.n_rows, products * (2 / rows.n_rows)

    def newtons_gain(self, slope: Floats, stride: int) -> float:
        """Return slope @ inverse(hessian) @ slope / 2, or infinity if the columns are too near dependence for float64.

        With a stride over 1, only a sample of the rows counts. They curve J less than all do, so the gain is too large.
        """
        sums = self._products(stride) if self.hessian is None else self._sums
        return kernel.newtons_gain(sums, slope, LEAST_PIVOT, self._rows.n_jobs) * self._rows.n_rows

    def _products(self, stride: int) -> Pairs:
        """Return those of [1, X, y] as they are, in float64."""
        rows, p = self._rows, self._rows.X.n_columns
        if self.is_brief:
            return kernel.sum_block(([self._X], [self._y], None), rows.n_rows, 1, plain_basis(p + 1), rows.n_jobs)[0]
        if stride > 1:
            parts = rows.X.take(slice(0, None, stride))
            rows = Rows(Table(parts, len(parts[0]), p, rows.X.dtypes), None, None, rows.n_jobs)
        return float_products(rows, plain_basis(p + rows.n_targets)).sums


def _whole(table: Table) -> Floats:
    """Return `table.dense` of all the rows, in less time if that is the user's own array."""
    part = table.parts[0]
    is_own = type(part) is np.ndarray and part.dtype is FLOAT64 and (part.ndim == 2 or table.is_vector)
    return part if is_own else table.dense(slice(None))


def _y_spread(rows: Rows) -> float:
    assert rows.y is not None
    short = kernel.short_spread(_whole(rows.y), LEAST_SPREAD) if rows.n_rows <= HELD_WHOLE else None
    return spread_of_y(measure_extent(rows.only_y()), 0) if short is None else short


def hessian_cost(columns: int) -> float:
    """Return that of a dense, tall X, in steps."""
    return 1 + columns / COLUMNS_PER_STEP


def descend_as_given(rows: Rows, options: Options, optimum: Callable[[], Floats] | None) -> tuple[Floats, str | None]:
    """Return the last theta, and the warning if it falls short. Without an `optimum`, a shortfall is scouted for."""
    objective, n, p = AsGiven(rows), rows.n_rows, rows.X.n_columns
    cost = math.inf if type(rows) is not Rows or p > n else 1 if objective.is_brief else hessian_cost(p)
    if walk := objective.walk_briefly(options):
        stopped = walk.stopped
    else:
        walk = Walk(objective, options, options.initial_theta.copy())
        if options.method == "coordinate":
            objective.hold_root() if p > n else objective.hold_hessian()
        stopped = _run_batch(walk, objective, cost) if options.method == "batch" else walk.run()

    def find_gap(allowed: float, exponent: int) -> Gap:
        """Try the cheapest proof first."""
        if not exponent and walk.sure_gain > allowed:
            return Gap(walk.sure_gain, False)
        gain, left = 0.0, np.ldexp(walk.slope, -exponent) if exponent else walk.slope
        slope, is_on_rows = left, objective.hessian is None and cost > 1
        can_sample = is_on_rows and cost * p / n < (math.inf if optimum else SCOUTING_STEPS / 2)
        stride = int(min(cost, n / p / SAMPLE_DEPTH)) if can_sample else 1
        is_level = stopped or (stride > 1 and walk.sure_gain * LOOSENESS * stride < allowed)
        if is_on_rows and not is_level and cost > STIFF_STEPS:
            gain, move = scout(objective, slope, STIFF_STEPS, allowed)
            if gain > allowed:
                return Gap(gain, False)
            if stride > 1:  # a sample's bound is loose, so it is taken for only what the scouting has left
                left = slope + objective.curve(move)
        if stride > 1 and gain + objective.newtons_gain(left, stride) <= allowed:
            return Gap(0, False)
        if optimum is None:
            with_intercept = np.insert(walk.point, 0, 0, axis=1)
            return scout_scaled(rows, AS_GIVEN, measure_extent(rows), with_intercept, allowed, exponent)
        if cost < math.inf and (gap := objective.newtons_gain(slope, 1)) < math.inf:
            return Gap(gap, True)
        return gap_between(objective, walk.point, optimum(), exponent)

    end = End(options, walk.steps, stopped, walk.loss)
    return walk.point[0], None if options.epsilon == 0 else judge(end, _y_spread(rows), find_gap)


def _run_batch(walk: Walk, objective: AsGiven, cost: float) -> bool:
    """Step on the rows until it shows that the steps will cost more than the Hessian, and then on that."""
    while walk.steps_left > cost:
        if cost <= TRIAL_STEPS or walk.options.epsilon == 0 or walk.steps + walk.fewest_to_come() > cost:
            objective.hold_hessian()
            break
        if walk.take(TRIAL_STEPS):
            return True
    return walk.run()

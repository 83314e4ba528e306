"""What every run of the iterative route starts from: the sizes of the columns, and the limits on its steps."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastgd._native.wide import Floats
from fastgd._solvers.lost import is_lost
from fastgd._solvers.objective import Coordinates, OnRows, scaled_coordinates
from fastgd._solvers.problem import Problem
from fastgd._sources.basis import exponent_of
from fastgd._sources.extent import measure_extent
from fastgd._sources.sparse import SparseRows
from fastgd._sources.table import Array

TOLERANCE = 1e-10  # of the standardised gradient's first size
TIED_TOLERANCE = 1e-12  # the same if columns are tied, since releasing them magnifies what is left
LEAST_SHARE = 1e-8  # of that size, however large y's offset: float64 steps can do no better
# A column is large if its spread is over so many usual ranges, and small if its range is under such a share of one. In
# wide data nearly every column takes part in a flat direction, so standardising one costs a second run.
LARGE, SMALL, LARGE_WHEN_WIDE, SMALL_WHEN_WIDE = 2.0**4, 2.0**-6, 2.0**8, 2.0**-16
# Each tied column costs as much as a target. More than a few must spare a direct solve, and keep to so many values.
FEW_TIED, MOST_TIED, TIED_VALUES = 16, 64, 2**22
SAMPLE_COLUMNS = 8192  # at most, from which the usual range is found
NONE_TIED = np.empty(0, np.intp)


class Limits(NamedTuple):
    max_iter: int | None = None
    tol: float | None = None  # counts only where it is stricter than TOLERANCE
    has_fallback: bool = False  # whether a direct solve follows any shortfall


NO_LIMITS = Limits()


class Search:
    def __init__(self, rows: SparseRows, problem: Problem, limits: Limits) -> None:
        self.rows, self.problem = rows, problem
        p, self.extent = rows.X.n_columns, (extent := measure_extent(rows))
        self.standard = scaled_coordinates(extent, p, "std", problem)
        self.ranges = np.maximum(extent.range, 0 if problem.fit_intercept else abs(extent.mean))[:p]
        self.root_penalty = math.sqrt(np.max(problem.alpha)) / extent.root_weight
        mean, std = extent.mean[:p], extent.std[:p]
        (far,) = (std < abs(mean) * problem.fit_intercept).nonzero()  # which spares the many sparse ones a costly test
        self.lost = far[is_lost(mean[far], std[far], rows.X.eps[far], self.root_penalty)]
        self.varies = self.ranges > 0
        self.varies[self.lost] = False
        self.is_wide = np.count_nonzero(self.varies) > rows.n_rows - problem.fit_intercept
        self.y_mean, y_size = extent.mean[p:], np.hypot(extent.mean[p:], extent.std[p:])
        self.y_exponent = exponent_of(y_size)
        self.y_spread = np.ldexp(extent.std[p:], -self.y_exponent)
        self.most_steps = limits.max_iter or 1000 + 4 * min(rows.n_rows, p)
        self.most_tied = FEW_TIED if limits.has_fallback else min(MOST_TIED, FEW_TIED + TIED_VALUES // p)
        self.tolerance = TOLERANCE if limits.tol is None else min(max(limits.tol, 1e-15), TOLERANCE)
        self.share = np.ones(rows.n_targets)  # of the first gradient, that the tolerance refers to
        if not problem.fit_intercept:  # it then holds y's offset, which says nothing of the slopes
            self.share = np.maximum(extent.std[p:] / np.where(y_size > 0, y_size, 1), LEAST_SHARE)

    @functools.cached_property
    def usual_range(self) -> float:
        ranges = self.ranges[self.varies]
        return float(np.median(ranges[:: len(ranges) // SAMPLE_COLUMNS + 1])) if len(ranges) else 1.0

    def tolerance_with(self, tied: Array) -> float:
        return min(self.tolerance, TIED_TOLERANCE) if len(tied) else self.tolerance

    def coordinates(self, spread: Floats) -> Coordinates:
        spread = np.where(self.varies, spread, np.inf)  # so constant columns never move
        return Coordinates(self.standard.centre, spread, self.y_exponent[:, None], self.problem.fit_intercept)

    def metric(self, spread: Floats) -> Floats:
        """Return the factors that turn a gradient on columns of this spread into that on standardised ones."""
        return np.append(1, np.where(self.varies, spread / self.standard.spread, 0))[self.standard.first :]

    def start(self) -> Floats:
        point = np.zeros((self.rows.n_targets, self.problem.fit_intercept + len(self.ranges)))
        if self.problem.fit_intercept:
            point[:, 0] = np.ldexp(self.y_mean, -self.y_exponent)
        return point

    def pose(
        self, coordinates: Coordinates, tied: Array, tie: float, probe: Floats, probe_alpha: float
    ) -> tuple[OnRows, Floats]:
        """Return J and the start for the targets, for the response to a pull on each tied column, and for any probe."""
        targets, p, alpha = self.rows.n_targets, len(self.ranges), self.problem.alpha
        others = np.vstack([tied[:, None] == np.arange(p), probe])
        point = np.vstack([self.start(), np.zeros((len(others), self.problem.fit_intercept + p))])
        point[targets:, -p:] = others
        alphas = np.concatenate([np.zeros(targets) + alpha, [np.max(alpha)] * len(tied), [probe_alpha] * len(probe)])
        objective = OnRows(self.rows, self.problem._replace(alpha=alphas), coordinates, self.extent)
        objective.stiffness[:, tied - p] = 2 * tie * (alphas[:, None] > 0)
        return objective, point

    @property
    def unit(self) -> float:
        """The spread of all the columns that keep the user's units."""
        return max(self.usual_range, self.root_penalty)

    @property
    def is_large(self) -> Array:
        return self.varies & (self.standard.spread > (LARGE_WHEN_WIDE if self.is_wide else LARGE) * self.unit)

    @property
    def is_small(self) -> Array:
        return self.varies & (self.ranges < (SMALL_WHEN_WIDE if self.is_wide else SMALL) * self.usual_range)

"""J as a descent sees it: a quadratic in scaled coordinates, measured on the moments or on the rows."""

from typing import Any, Protocol

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.problem import Problem
from fastgd._sources.basis import Basis, exponent_of
from fastgd._sources.extent import Extent
from fastgd._sources.moments import Moments, moved
from fastgd._sources.rows import BLOCK_VALUES, Rows

NEAR = 1e3  # standard deviations from zero, within which a column is centred after a pass: faster, for three digits
X_OVERFLOWS = "The squares of X overflow float64, so no step size suits it. Scale the columns."

# J is past float64's range for a y near 1e155, and a step that overflows is caught as divergence.
allow_overflow = np.errstate(over="ignore", invalid="ignore")


class Coordinates:
    """The coefficients of (x - centre) / spread, after the intercept if there is one, for y / 2 ** y_exponent.

    That is one number if the targets' J are to be added up, and may otherwise be a column.
    """

    def __init__(self, centre: Floats, spread: Floats, y_exponent: Any, fit_intercept: bool) -> None:
        self.centre, self.spread, self.y_exponent, self.fit_intercept = centre, spread, y_exponent, fit_intercept
        self.first = 0 if fit_intercept else 1  # the first entry of theta that is a coordinate

    def to_theta(self, point: Floats) -> Floats:
        theta = np.zeros((*point.shape[:-1], 1 + len(self.spread)))
        theta[..., self.first :] = kernel.times_two_to(point, self.y_exponent)
        theta[..., 1:] /= self.spread
        theta[..., 0] -= (theta[..., 1:] * self.centre).sum(axis=-1)
        return theta

    def from_theta(self, theta: Floats) -> Floats:
        point = theta.copy()
        point[:, 0] += (theta[:, 1:] * self.centre).sum(axis=1)
        point[:, 1:] *= self.spread
        return np.ldexp(point[:, self.first :], -self.y_exponent)

    def basis(self, targets: int, weight_exponent: int) -> tuple[Basis, Floats]:
        """Return the nearest basis, and the factors near 1 that take its [1, x] the rest of the way."""
        exponent = exponent_of(self.spread / 2)  # so that 1 needs no scaling
        shift = np.concatenate([self.centre, np.zeros(targets)])
        basis = Basis(
            shift,
            np.concatenate([exponent, np.zeros(targets, np.intc) + np.ravel(self.y_exponent)], dtype=np.intc),
            weight_exponent,
        )
        return basis, np.concatenate([[1], 1 / kernel.times_two_to(self.spread, -exponent)])[self.first :]

    def penalties(self, problem: Problem, targets: int, root_weight: float) -> Floats:
        """Return what each squared coordinate adds to J."""
        penalties = np.zeros((targets, 1 + len(self.spread)))
        if not isinstance(problem.alpha, float) or problem.alpha:
            penalties[:, 1:] = (np.sqrt(np.reshape(problem.alpha, (-1, 1))) / root_weight / self.spread) ** 2
        return penalties[:, self.first :]


class Objective(Protocol):
    hessian: Floats | None  # (1 or targets, size, size), if it is held
    root: Floats | None  # (size, depth), if the Hessian is held as root @ root.T instead

    def measure(self, point: Floats) -> tuple[float, Floats]:
        """Return J and its gradient."""

    def curve(self, direction: Floats) -> Floats:
        """Return each target's direction times its Hessian."""


class OnMoments:
    """A step costs O(p²), whatever the number of rows. The moments are those of linear terms."""

    root: Floats | None = None

    def __init__(self, moments: Moments, problem: Problem, coordinates: Coordinates) -> None:
        targets = moments.n_targets
        basis, self._factors = coordinates.basis(targets, moments.basis.weight_exponent)
        self._sums = moved(moments, basis).sums
        self._weight, self._columns = self._sums.high[0, 0], slice(coordinates.first, 1 + moments.terms.count)
        self._penalties = coordinates.penalties(
            problem, targets, np.ldexp(np.sqrt(self._weight), basis.weight_exponent)
        )
        self._mixture = Wide(-np.eye(targets, len(self._sums), self._columns.stop))  # that gives each residual
        self.hessian: Floats | None = self._hessian(1 if isinstance(problem.alpha, float) else targets)

    def _hessian(self, count: int) -> Floats:
        size, products = len(self._factors), self._sums.high[self._columns, self._columns]
        hessian, gains, height = np.empty((count, size, size)), self._factors * (2 / self._weight), BLOCK_VALUES // size
        for top in range(0, size, height):  # a few rows at a time, which lets Ctrl-C in
            rows = slice(top, top + height)
            hessian[:, rows] = products[rows] * (self._factors[rows, None] * gains)
        hessian.reshape(count, -1)[:, :: size + 1] += 2 * self._penalties[:count]
        return hessian

    def measure(self, point: Floats) -> tuple[float, Floats]:
        mixture = self._mixture
        mixture[:, self._columns] = Wide(point) * self._factors
        products = mixture @ self._sums
        squares = max((products @ mixture.T).high.trace(), 0)
        pull = self._penalties * point
        slope = 2 * (products.high[:, self._columns] * self._factors / self._weight + pull)
        return squares / self._weight + (pull * point).sum(), slope

    def curve(self, direction: Floats) -> Floats:
        assert self.hessian is not None
        return np.einsum("...ij,...j->...i", self.hessian, direction, order="C")


class OnRows:
    """A step reads X once, and nothing of size p² is held."""

    hessian: Floats | None = None
    root: Floats | None = None

    def __init__(self, rows: Rows, problem: Problem, coordinates: Coordinates, extent: Extent) -> None:
        self._rows, self._without_y = rows, rows.with_y(None)
        weight_exponent = extent.weight_exponent
        self._basis: Basis | None = None
        self._centre: Floats | None = None  # of [1, X], if the sums are centred after the pass
        if type(rows) is Rows and abs(weight_exponent) < 100 and _can_scale_theta_instead(coordinates, extent):
            weight_exponent, self._factors = 0, np.append(1, 1 / coordinates.spread)[coordinates.first :]
            self._centre = np.append(0, coordinates.centre) if coordinates.centre.any() else None
        else:
            basis, self._factors = coordinates.basis(rows.n_targets, weight_exponent)
            self._basis = basis if weight_exponent or basis.shift.any() or basis.exponent.any() else None
        self._x_basis = self._basis and self._basis.select(slice(rows.X.n_columns))
        self._weight = np.ldexp(extent.scaled_weight, 2 * (extent.weight_exponent - weight_exponent))
        self._gains = self._factors * (2 / self._weight)
        self.stiffness = 2 * coordinates.penalties(problem, np.size(problem.alpha), extent.root_weight)

    def measure(self, point: Floats) -> tuple[float, Floats]:
        squares, slope = self._pass(self._rows, self._basis, point)
        return squares.sum() / self._weight + (self.stiffness * point * point).sum() / 2, slope

    def curve(self, direction: Floats) -> Floats:
        return self._pass(self._without_y, self._x_basis, direction)[1]

    def _pass(self, rows: Rows, basis: Basis | None, point: Floats) -> tuple[Floats, Floats]:
        theta, centre = point * self._factors, self._centre
        if centre is not None:
            theta[:, 0] -= np.einsum("tj,j->t", theta, centre)
        squares, products = rows.gradient(theta, basis)
        sums = products if centre is None else products - products[:, :1] * centre
        return squares, kernel.scale_and_pull(sums, self._gains, self.stiffness, np.ascontiguousarray(point))


def _can_scale_theta_instead(coordinates: Coordinates, extent: Extent) -> bool:
    """Tell whether a pass may leave X as it is, and so read it where it lies, without overflow or much cancelling."""
    spread = coordinates.spread
    is_near = abs(coordinates.centre) <= NEAR * extent.std[: len(spread)]
    return not np.any(coordinates.y_exponent) and bool((is_near & (spread > 1e-50) & (spread < 1e50)).all())


def extent_of(moments: Moments, ranges: Floats | None) -> Extent:
    """Return the extent of moments of linear terms. They do not know the ranges, so the caller gives those it needs."""
    sums, basis = moments.sums, moments.basis
    mean = sums[0, 1:] / sums[0, 0]
    squares = sums.diagonal()[1:] / sums[0, 0]
    variance = (squares - mean * mean).high
    std = np.ldexp(np.sqrt(np.where(variance > 1e-30 * squares.high, variance, 0)), basis.exponent)
    offset, ranges = np.ldexp(mean.high, basis.exponent), np.empty(0) if ranges is None else ranges
    return Extent(sums.high[0, 0], basis.shift, offset, std, ranges, basis.weight_exponent)


def scaled_coordinates(extent: Extent, slopes: int, scaling: str | None, problem: Problem) -> Coordinates:
    """Return the coordinates of a feature scaling. Without an intercept, the columns cannot be centred.

    A penalty curves J as more spread would, so it counts as spread.
    """
    fit_intercept = problem.fit_intercept
    if scaling is None:
        if not np.hypot(extent.mean, extent.std)[:slopes].max() < 1e150:
            raise ValueError(X_OVERFLOWS)
        return Coordinates(np.zeros(slopes), np.ones(slopes), 0, fit_intercept)
    mean, std = extent.mean[:slopes], extent.std[:slopes]
    size = std if fit_intercept else kernel.length_of(mean, std)
    spread = size if scaling == "std" else extent.range[:slopes]
    if alpha := np.max(problem.alpha):
        spread = kernel.length_of(spread, np.sqrt(alpha) / extent.root_weight)
    spread = np.where(spread > 0, spread, np.where(mean != 0, abs(mean), 1))
    return Coordinates(mean * fit_intercept, spread, y_exponent(extent, slopes), fit_intercept)


def y_exponent(extent: Extent, slopes: int) -> int:
    """Return 0, unless y is so large or small that J must be kept in other units."""
    exponent = int(exponent_of(np.hypot(extent.mean[slopes:], extent.std[slopes:]).max()))
    return exponent if abs(exponent) > 200 else 0

"""The normal equation of a problem, set up from its moments."""

from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.shear import Shear
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.gram import REGULAR, Elimination, eliminate_few, sweep
from fastgd._solvers.units import Units
from fastgd._sources.moments import Moments, rounding_floor
from fastgd._sources.table import Array

QUICK_SWEEP = 64  # columns; up to here a sweep takes less time than the Python that would avoid it


class Equations:
    """A Gram matrix of [unknowns, y] with the penalty added, and the rounding floor of each unknown's column.

    With an intercept the unknowns are the coefficients of [1, terms]. Without one the fit must pass through the origin,
    and that fixes one coefficient in terms of the others.
    """

    __slots__ = ("_reduction", "floor", "gram", "has_cancelled", "moments", "unknowns")

    floor: Floats

    def __init__(self, moments: Moments, alpha: float, fit_intercept: bool, floor: Floats | None = None) -> None:
        """A `floor` replaces the usual one. Where it is infinite, the column is left out."""
        self.moments, self.gram = moments, moments.sums
        self.floor = rounding_floor(moments) if floor is None else floor
        self.unknowns: slice | Array = slice(None)  # their places in [1, terms]
        self._reduction: Shear | None = None
        self.has_cancelled = False  # whether a column nearly vanished with the fixed one, which its scale then hides
        if alpha:
            self._penalise(alpha)
        if not fit_intercept:
            self._pass_through_origin()

    def _penalise(self, alpha: float) -> None:
        terms, basis, size = self.moments.terms, self.moments.basis, len(self.floor)
        exponents = -terms.exponents(basis.exponent)[1:size] - basis.weight_exponent
        self.gram = self.gram.copy()
        slopes, penalties = np.arange(1, size), np.ldexp(alpha, 2 * exponents)
        if terms.is_linear:
            self.gram[slopes, slopes] = self.gram[slopes, slopes] + penalties
        else:
            on_raw_terms = Wide(np.diag(np.append(0, penalties)))
            self.gram[:size, :size] = self.gram[:size, :size] + Units(self.moments).centring.of_gram(on_raw_terms)
        self.floor = np.maximum(self.floor, kernel.WIDE_NOISE * self.gram.high.diagonal()[:size])

    def _pass_through_origin(self) -> None:
        """Eliminate the column that lies furthest from the origin for its size, so that no other is swamped by it."""
        basis, size, width = self.moments.basis, len(self.floor), len(self.gram)
        centring = self.moments.terms.shift(Wide(-np.ldexp(basis.shift, -basis.exponent)))
        origin = centring.of_values(Wide(np.eye(width, 1)))[:, 0]
        distance = abs(origin.high[:size]) / (np.sqrt(abs(self.gram.high.diagonal()[:size])) + 1e-100)
        fixed = (distance * np.isfinite(self.floor)).argmax()
        others = np.flatnonzero(np.arange(width) != fixed)
        self.unknowns, shares = others[: size - 1], -origin / origin[fixed]
        moves = np.empty((width - 1, 3), np.intp)
        moves[:], moves[:, 1] = others[:, None], fixed
        self._reduction = Shear(moves, shares)
        before = self.gram.high.diagonal()[self.unknowns]
        self.gram = Wide(self._reduction.of_gram(self.gram).pairs[others].take(others, axis=1))
        self.has_cancelled = bool((self.gram.high.diagonal()[: size - 1] < REGULAR * before).any())
        self.floor = (self.floor + shares.high[:size] ** 2 * self.floor[fixed])[self.unknowns]
        (vanished,) = (self.gram.high.diagonal()[: size - 1] <= self.floor).nonzero()  # multiples of the fixed one
        if len(vanished):
            self.gram[vanished] = self.gram[:, vanished] = 0

    def centred(self, unknowns: Wide, *, as_directions: bool = False) -> Wide:
        """Return the coefficients on [1, terms] for each target's unknowns, or the change for each change in them."""
        if self._reduction is None:
            return unknowns
        size, residual = len(self.floor) + 1, Wide.zeros(len(unknowns), len(self.gram) + 1)
        residual[:, self.unknowns] = unknowns
        if not as_directions:
            residual[:, size:] = -np.eye(len(unknowns))
        return self._reduction.of_coefficients(residual)[:, :size]

    def eliminate(self, factor: Any = None) -> Elimination:
        """Drop each direction that the rounding of X could account for. Without a factor, the result has an inverse."""
        quick = factor and len(self.floor) > QUICK_SWEEP and eliminate_few(self.gram, self.floor, factor)
        return quick or sweep(self.gram, self.floor)

"""The normal equation of a problem, set up from its moments."""

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.gram import Elimination
from fastgd._solvers.units import Units
from fastgd._sources.moments import Moments, rounding_floor


class Equations:
    """A Gram matrix of [unknowns, y] with the penalty added, and the rounding floor of each unknown's column.

    With an intercept the unknowns are the coefficients of [1, terms]. Without one the fit must pass through the origin,
    and that fixes one coefficient in terms of the others.
    """

    __slots__ = ("_reduction", "floor", "gram", "moments", "unknowns")

    def __init__(self, moments: Moments, alpha: float, fit_intercept: bool) -> None:
        self.moments, self.gram, self.floor = moments, moments.sums, rounding_floor(moments)
        self.unknowns: slice | np.ndarray = slice(None)
        self._reduction: Wide | None = None
        if alpha:
            self._penalise(alpha)
        if not fit_intercept:
            self._pass_through_origin()

    def _penalise(self, alpha: float) -> None:
        units, size = Units(self.moments), len(self.floor)
        exponents = -units.term_exponents[1:] - self.moments.basis.weight_exponent
        self.gram = self.gram.copy()
        if self.moments.terms.is_linear:
            slopes = np.arange(1, size)
            self.gram[slopes, slopes] = self.gram[slopes, slopes] + np.ldexp(alpha, 2 * exponents)
        else:
            raw_slopes = units.to_raw[:, 1:].scaled(exponents)
            self.gram[:size, :size] = self.gram[:size, :size] + (raw_slopes * alpha) @ raw_slopes.T
        self.floor = np.maximum(self.floor, kernel.WIDE_NOISE * self.gram.high.diagonal()[:size])

    def _pass_through_origin(self) -> None:
        """Eliminate the column that lies furthest from the origin for its size, so that no other is swamped by it."""
        origin, size = Units(self.moments).at_origin(), len(self.floor)
        distance = abs(origin.high[:size]) / (np.sqrt(abs(self.gram.high.diagonal()[:size])) + 1e-100)
        fixed = int(np.argmax(distance))
        others = np.flatnonzero(np.arange(len(self.gram)) != fixed)
        self.unknowns = others[: size - 1]
        shares = -origin[others] / origin[fixed]
        self._reduction = Wide.zeros(len(others), len(self.gram))
        self._reduction[np.arange(len(others)), others] = 1
        self._reduction[:, fixed] = shares
        self.gram = self.gram.transformed(self._reduction)
        self.floor: Floats = self.floor[self.unknowns] + shares.high[: size - 1] ** 2 * self.floor[fixed]

    def eliminate(self) -> Elimination:
        """Eliminate in 106 bits, dropping each direction that the rounding of X could account for."""
        elimination = Elimination(self.gram, self.floor)
        if self.moments.terms.is_linear or not len(elimination.dropped):
            return elimination
        # The floor takes each term's rounding as independent. All come from the same x, so they are far smaller in
        # the combinations that cancel.
        noise = kernel.WIDE_NOISE * abs(self.gram.high.diagonal()[: len(self.floor)])
        noise[0] /= 2  # so that the ones are the first pivot, and are kept
        floor = np.full(len(noise), np.inf)
        kept = Elimination(self.gram - self._rounding_of_terms(), noise).kept
        floor[kept] = noise[kept] / 4  # they have passed once already
        return Elimination(self.gram, floor)

    def _rounding_of_terms(self) -> Wide:
        """Return the Gram matrix of the changes that rounding each variable would make, by the terms' derivatives."""
        sums = self.moments.sums
        errors = rounding_floor(self.moments)[1:] / sums.high[0, 0]
        rounding = Wide.zeros(len(sums), len(sums))
        for error, (columns, powers, quotients) in zip(errors, self.moments.terms.derivatives(), strict=False):
            square = np.ix_(columns, columns)
            rounding[square] = rounding[square] + sums[np.ix_(quotients, quotients)] * np.outer(powers, powers) * error
        return rounding if self._reduction is None else rounding.transformed(self._reduction)

    def directions(self, unknowns: Wide) -> Wide:
        """Return, on [1, terms], the change that each row of changes in the unknowns makes."""
        size = len(self.floor)
        return unknowns if self._reduction is None else unknowns @ self._reduction[:size, : size + 1]

    def centred(self, unknowns: Wide) -> Wide:
        """Return each target's coefficients on [1, terms], given its values of the unknowns."""
        if self._reduction is None:
            return unknowns
        size = len(self.floor)
        return self.directions(unknowns) - self._reduction[size:, : size + 1]

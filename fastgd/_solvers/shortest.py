"""Among the optima of dependent columns, the one whose slopes are shortest in the user's units."""

from typing import NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._solvers.equations import Equations
from fastgd._solvers.gram import Elimination, solve_definite
from fastgd._solvers.units import Units
from fastgd._sources.table import Array

LIKE_UNITS = 8  # powers of two between columns, up to which their null directions stay far enough from parallel


class Conditions(NamedTuple):
    """Linear conditions on some unknowns: unknowns @ factors = values, with a row of values for each target."""

    factors: Wide
    errors: Floats  # how far off each factor may be
    values: Wide

    def _reduced(self, exponents: Array) -> tuple[Wide, Array]:
        """Return [factors, values] for unknowns / 2 ** exponents, as rows far from parallel, and their pivots."""
        rows = Wide.beside(self.factors.T, self.values.T)
        return rows, kernel.row_reduce(rows.pairs, self.errors.T.copy(), exponents)

    def shortest(self, exponents: Array) -> Wide:
        """Return the solution with the shortest unknowns / 2 ** exponents."""
        exponents = exponents - (exponents.max() + exponents.min()) // 2
        rows, size = self._reduced(exponents)[0], len(exponents)
        factors = rows[:, :size]
        return (solve_definite(factors @ factors.T, rows[:, size:].T) @ factors).scaled(exponents)

    def solutions(self, exponents: Array) -> tuple[Wide, Wide]:
        """Return, for unknowns / 2 ** exponents, one solution and the directions in which it is free to move."""
        (rows, pivots), size = self._reduced(exponents), len(exponents)
        rows, pivots = rows[pivots >= 0], pivots[pivots >= 0]
        is_free = np.ones(len(rows.T), bool)
        is_free[pivots] = False
        both = Wide.identity(len(is_free))[is_free]
        both[:, pivots] = -rows.T[is_free]
        return -both[size - len(pivots) :, :size], both[: size - len(pivots), :size]


def shortest_centred(equations: Equations, elimination: Elimination, basic: Wide) -> Wide:
    """Return coefficients on a linear basis. Every optimum has kept + dropped @ dependence = basic."""
    kept, dropped, moments = elimination.kept, elimination.dropped, equations.moments
    size, exponents = 1 + moments.n_features, moments.basis.exponent[: moments.n_features]
    place = np.arange(size)[equations.unknowns]
    if len(place) == size and len(dropped) < len(kept) and _has_like_units(elimination, exponents):
        return _project(elimination, basic, exponents)
    factors, errors = Wide.zeros(size, len(kept)), np.zeros((size, len(kept)))
    factors[place[kept], np.arange(len(kept))] = 1
    factors[place[dropped]], errors[place[dropped]] = elimination.dependence, elimination.errors
    centred = Wide.zeros(len(basic), size)
    if len(place) == size:  # the first condition only sets the intercept
        centred[:, 1:] = Conditions(factors[1:, 1:], errors[1:, 1:], basic[:, 1:]).shortest(exponents)
        centred[:, :1] = basic[:, :1] - centred @ factors[:, :1]
        return centred
    units = Units(moments)  # the coefficient of the ones follows from the slopes
    values = basic + factors[:1] * units.y_shift[:, None]
    factors, errors = units.uncentring.of_values(factors), units.uncentring.magnitudes().of_values(Wide(errors)).high
    centred[:, 1:] = Conditions(factors[1:], errors[1:], values).shortest(exponents)
    return units.centre_raw(centred)


def _has_like_units(elimination: Elimination, exponents: Array) -> bool:
    """Tell whether the columns that take part in a dependence are of about one size, as indicators are."""
    taking_part = np.append(elimination.kept[elimination.dependence.high.any(axis=0)], elimination.dropped)
    return np.ptp(exponents[taking_part[taking_part > 0] - 1]) <= LIKE_UNITS


def _project(elimination: Elimination, basic: Wide, exponents: Array) -> Wide:
    """Take the null directions out of an optimum. That costs less than the conditions where those are the more."""
    null, centred = elimination.null_space(), Wide.zeros(len(basic), 1 + len(exponents))
    centred[:, elimination.kept] = basic
    gains = np.minimum(exponents[elimination.dropped[0] - 1] - exponents, LIKE_UNITS)  # the others' entries are zeros
    in_units = null[:, 1:].scaled(2 * gains)
    return centred - solve_definite(in_units @ null[:, 1:].T, centred[:, 1:] @ in_units.T) @ null
